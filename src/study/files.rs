//! Finds the very files that a run's metrics name.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::Xxh3;

use super::run::stem_of;
use crate::json::{Object, at};
use crate::paths::{self, Artifacts};

/// `files` in a metrics file. Older ones have only paths that are relative to an unknown folder.
#[derive(Clone, Serialize, Deserialize)]
pub struct Files {
    pub output: Option<NamedFile>,
    pub input: Option<NamedFile>,
    pub labels: Option<NamedFile>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct NamedFile {
    /// From the folder of the metrics file.
    path: String,
    /// Of its bytes, to know it again if it is moved.
    digest: String,
}

impl Files {
    pub fn of(metrics: &Object) -> Option<Self> {
        Self::deserialize(at(metrics, "files")).ok()
    }
}

impl NamedFile {
    pub fn new(artifacts: &Artifacts, file: &Path) -> Option<Self> {
        let from_metrics = Artifacts {
            log: artifacts.metrics.clone(),
            ..artifacts.clone()
        };
        Some(Self {
            path: from_metrics.seen_from_log(file),
            digest: digest(file)?,
        })
    }

    /// Where it was, as seen from the metrics file now.
    pub fn place(&self, metrics: &Path) -> PathBuf {
        paths::stored(&paths::resolved(
            &metrics.with_file_name("").join(&self.path),
        ))
        .into()
    }
}

fn digest(file: &Path) -> Option<String> {
    let mut reader = BufReader::with_capacity(
        1 << 16,
        File::open(Some(file).filter(|file| file.is_file())?).ok()?,
    );
    let mut hasher = Xxh3::new();
    while let bytes @ [_, ..] = reader.fill_buf().ok()? {
        hasher.update(bytes);
        let read = bytes.len();
        reader.consume(read);
    }
    Some(format!("{:016x}", hasher.digest()))
}

/// Where the output that a metrics file names is now, or else where it was.
pub fn locate_output(metrics: &Path, stored: &str, files: Option<&Files>) -> PathBuf {
    let own_name = format!("{}.csv", stem_of(metrics));
    let stored = if stored.is_empty() { &own_name } else { stored };
    let named = files.and_then(|files| files.output.as_ref());
    let found = places(metrics, stored, named, "output").next();
    found
        .or(named.map(|file| file.place(metrics)))
        .unwrap_or_else(|| stored.into())
}

/// The files that `stored` can mean, likeliest first. `home` is their usual folder in a data root.
pub fn places<'a>(
    metrics: &Path,
    stored: &str,
    named: Option<&'a NamedFile>,
    home: &str,
) -> impl Iterator<Item = PathBuf> + use<'a> {
    let folder = metrics.parent().unwrap_or(Path::new(""));
    let name = stored.rsplit(['/', '\\']).next().unwrap_or_default();
    let exact = match named {
        Some(file) => Some(file.place(metrics)),
        None => working_folder(metrics)
            .filter(|_| Path::new(stored).is_relative())
            .map(|start| paths::stored(&paths::resolved(&start.join(stored))).into()),
    };
    let by_path = [
        folder.join(stored),
        sibling(&sibling(folder, ""), stored),
        sibling(folder, stored),
    ];
    let by_name = [folder.join(name), sibling(folder, home).join(name)];
    // A copied project keeps the absolute paths of the original, so its own files go first.
    let guesses = if Path::new(stored).is_relative() {
        [&by_path[..], &by_name].concat()
    } else {
        [&by_name[..], &by_path].concat()
    };
    let is_same =
        move |path: &PathBuf| named.is_none_or(|file| digest(path).as_ref() == Some(&file.digest));
    let guesses = guesses.into_iter().chain([stored.into()]).filter(is_same);
    exact
        .into_iter()
        .chain(guesses)
        .filter(|path| path.is_file())
}

/// The log that belongs to a metrics file, or where it would be.
pub fn log_of(metrics: &Path) -> PathBuf {
    let (folder, name) = (
        metrics.parent().unwrap_or(Path::new("")),
        format!("{}.log", stem_of(metrics)),
    );
    Some(sibling(folder, "logs").join(&name))
        .filter(|log| log.is_file())
        .unwrap_or_else(|| folder.join(name))
}

/// The folder in which the run was started, if its log says.
fn working_folder(metrics: &Path) -> Option<PathBuf> {
    #[derive(Deserialize)]
    struct FirstRecord {
        working_folder: String,
    }
    let (log, mut line) = (
        Some(log_of(metrics)).filter(|log| log.is_file())?,
        String::new(),
    );
    BufReader::new(File::open(&log).ok()?.take(1 << 20))
        .read_line(&mut line)
        .ok()?;
    let first: FirstRecord = serde_json::from_str(&line).ok()?;
    Some(log.with_file_name("").join(first.working_folder))
}

fn sibling(folder: &Path, name: &str) -> PathBuf {
    if folder.file_name().is_some() {
        folder.with_file_name(name)
    } else {
        folder.join("..").join(name)
    }
}
