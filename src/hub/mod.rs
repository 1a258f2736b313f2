//! A shared leaderboard: releases of data sets, uploaded runs that are scored again, and the client that uploads.

mod board;
mod entry;
mod page;
mod publish;
mod release;
mod routes;

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow};
use serde::Serialize;
use serde::de::DeserializeOwned;

pub use self::entry::Entry;
pub use self::publish::Upload;
pub use self::release::Release;
use crate::job::usage;
use crate::study::Run;
use crate::{ErrorKind, OrKind, Result, Server, Tokens, paths};

const MAX_UPLOAD_BYTES: usize = 256 << 20;

/// The folder of a hub. Every change is one rename, so it can be changed while it is served.
#[derive(Clone, Debug)]
pub struct Hub {
    folder: PathBuf,
}

impl Hub {
    /// The folder is made when it is first written to.
    pub fn new(folder: impl Into<PathBuf>) -> Self {
        let folder = folder.into();
        Self { folder }
    }

    /// Who may upload.
    pub fn tokens(&self) -> Tokens {
        Tokens::new(self.folder.join("tokens"))
    }

    /// Releases the rows, gold answers and scorer of a finished run as a data set. A release never changes.
    pub fn release(&self, name: &str, version: &str, run: &Run) -> Result<Release> {
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "._-".contains(c);
        let is_name = |text: &str| (1..=60).contains(&text.len()) && text.chars().all(is_plain);
        if !is_name(name) || !is_name(version) {
            return Err(usage(
                "a name and a version each have up to 60 letters, digits, dots, hyphens and underscores",
            ));
        }
        let release = Release::of(name, version, run).or_kind(ErrorKind::Input)?;
        for other in self.releases()? {
            let has_name = other.id().eq_ignore_ascii_case(&release.id());
            let is_equal = other.digest == release.digest && other.scorer == release.scorer;
            let why = match (has_name, is_equal) {
                (false, false) => continue,
                (true, true) => return Ok(other),
                (true, false) => {
                    "is released already with other rows or another scorer; give a new version"
                }
                (false, true) => "holds these rows and this scorer already",
            };
            return Err(ErrorKind::Input.error(format!("{} {why}", other.id())));
        }
        let file = format!("releases/{}.json", release.id());
        write_json(&self.folder.join(file), &release)?;
        Ok(release)
    }

    /// By name and version.
    pub fn releases(&self) -> Result<Vec<Release>> {
        Ok(read_all(&self.folder.join("releases"))?)
    }

    /// Every upload, the private ones too.
    pub fn entries(&self) -> Result<Vec<Entry>> {
        Ok(read_all(&self.folder.join("entries"))?)
    }

    /// Deletes an upload.
    pub fn remove(&self, id: &str) -> Result<()> {
        let missing = || usage(format!("no upload has the ID {id}"));
        self.entry(id).ok_or_else(missing)?;
        for ending in ["json", "right", "zip"] {
            fs::remove_file(self.file_of(id, ending))?;
        }
        Ok(())
    }

    /// Serves the leaderboard and takes uploads, until the process ends.
    pub fn serve(self, server: Server) -> Result<()> {
        // What a killed server was receiving.
        let _ = fs::remove_dir_all(self.incoming());
        fs::create_dir_all(self.incoming())
            .with_context(|| format!("cannot write to {}", self.folder.display()))?;
        server.run(routes::router(self), routes::LIMITS)
    }

    fn incoming(&self) -> PathBuf {
        self.folder.join("incoming")
    }

    fn entry(&self, id: &str) -> Option<Entry> {
        let is_id = id.bytes().all(|byte| byte.is_ascii_hexdigit());
        is_id.then(|| read_json(&self.file_of(id, "json")).ok())?
    }

    /// `json` is the entry, `zip` its bundle, and `right` its count of right samples for each task.
    fn file_of(&self, id: &str, ending: &str) -> PathBuf {
        self.folder.join(format!("entries/{id}.{ending}"))
    }
}

fn read_json<T: DeserializeOwned>(path: &Path) -> anyhow::Result<T> {
    let read = || anyhow::Ok(serde_json::from_slice(&fs::read(path)?)?);
    read().map_err(|why| anyhow!("cannot read {}: {why}", path.display()))
}

fn write_json(path: &Path, value: &impl Serialize) -> anyhow::Result<()> {
    paths::replace(path, |out| Ok(serde_json::to_writer(out, value)?))
}

fn read_all<T: DeserializeOwned>(folder: &Path) -> anyhow::Result<Vec<T>> {
    let found = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut files: Vec<_> = found.map(|entry| entry.path()).collect();
    files.retain(|file| file.extension().is_some_and(|ending| ending == "json"));
    files.sort();
    files.iter().map(|file| read_json(file)).collect()
}
