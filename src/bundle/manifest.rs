//! `manifest.json`. It holds nothing that is not checked, so that no change to it goes unnoticed.

use std::collections::{BTreeMap, HashSet};
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use sha2::{Digest as _, Sha256};

use crate::figures::hex;
use crate::paths::names;

pub const MANIFEST: &str = "manifest.json";
const FORMAT: &str = "labelmill-bundle";
const VERSION: u64 = 1;
const MAX_BYTES: u64 = 64 << 20;

#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Manifest {
    format: String,
    format_version: u64,
    pub runs: Vec<Member>,
    pub files: Vec<Listed>,
}

/// Which of the files are one run's.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Member {
    pub output: String,
    pub metrics: String,
    pub settings: String,
    pub log: Option<String>,
    pub input: Option<String>,
    pub labels: Option<String>,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Listed {
    pub path: String,
    pub size: u64,
    pub sha256: String,
}

impl Manifest {
    pub(super) fn new(runs: Vec<Member>, files: Vec<Listed>) -> Self {
        Self {
            format: FORMAT.to_owned(),
            format_version: VERSION,
            runs,
            files,
        }
    }

    pub(super) fn of_folder(folder: &Path) -> Result<Self> {
        let path = folder.join(MANIFEST);
        ensure!(path.is_file(), "it has no {MANIFEST}, so it is no bundle");
        Self::read(File::open(path)?)
    }

    pub(super) fn read(source: impl Read) -> Result<Self> {
        let read = || -> Result<Self> {
            let mut json = Vec::new();
            source.take(MAX_BYTES + 1).read_to_end(&mut json)?;
            ensure!(json.len() as u64 <= MAX_BYTES, "it is larger than 64 MiB");
            let outline: BTreeMap<String, &serde_json::value::RawValue> =
                serde_json::from_slice(&json)?;
            let version = outline
                .get("format_version")
                .map_or("none", |version| version.get());
            ensure!(
                version == VERSION.to_string(),
                "its format version is {version}; a newer labelmill may read it"
            );
            let manifest: Self = serde_json::from_slice(&json)?;
            manifest.check().map(|()| manifest)
        };
        read().with_context(|| format!("{MANIFEST} is not valid"))
    }

    fn check(&self) -> Result<()> {
        ensure!(self.format == FORMAT, "its format is not {FORMAT}");
        ensure!(!self.runs.is_empty(), "it lists no run");
        let mut seen = HashSet::from([MANIFEST.to_owned()]);
        for Listed { path, .. } in &self.files {
            check_name(path)?;
            ensure!(seen.insert(names::folded(path)), "{path} is a duplicate");
        }
        let listed: HashSet<_> = self.files.iter().map(|file| &file.path).collect();
        for Member {
            output,
            metrics,
            settings,
            log,
            input,
            labels,
        } in &self.runs
        {
            for name in [output, metrics, settings]
                .into_iter()
                .chain(log)
                .chain(input)
                .chain(labels)
            {
                ensure!(
                    listed.contains(name),
                    "a run names {name}, which is not among the files"
                );
            }
        }
        Ok(())
    }
}

/// Whether a folder has a manifest of ours, valid or not.
pub fn is_in(folder: &Path) -> bool {
    let path = folder.join(MANIFEST);
    path.is_file() && File::open(path).is_ok_and(is_ours)
}

pub fn is_ours(manifest: impl Read) -> bool {
    let mut json = Vec::new();
    let _ = manifest.take(MAX_BYTES).read_to_end(&mut json);
    memchr::memmem::find(&json, FORMAT.as_bytes()).is_some()
}

/// A name must stay inside the bundle, and mean the same file on every system.
pub fn check_name(name: &str) -> Result<()> {
    let is_absolute = name.starts_with(['/', '\\']) || name.get(1..2) == Some(":");
    ensure!(!is_absolute, "{name:?} is an absolute path");
    ensure!(
        name.split(['/', '\\']).all(|part| part != ".."),
        "{name:?} leads out of the bundle with .."
    );
    ensure!(
        name.split('/').all(|part| names::portable(part) == part),
        "{name:?} is not a safe file name"
    );
    Ok(())
}

#[derive(Debug, PartialEq, Eq)]
pub struct Digest {
    pub size: u64,
    pub sha256: String,
}

pub fn digest(path: &Path) -> Result<Digest> {
    let read = || pour(File::open(path)?, |_| Ok(()));
    read().with_context(|| format!("cannot read {}", path.display()))
}

/// Hands all of `source` to `sink`, a piece at a time.
pub fn pour(mut source: impl Read, mut sink: impl FnMut(&[u8]) -> Result<()>) -> Result<Digest> {
    let (mut hash, mut size, mut buffer) = (Sha256::new(), 0, vec![0; 1 << 16]);
    loop {
        let piece = match source.read(&mut buffer) {
            Ok(0) => break,
            Ok(length) => &buffer[..length],
            Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
            Err(error) => return Err(error.into()),
        };
        hash.update(piece);
        size += piece.len() as u64;
        sink(piece)?;
    }
    Ok(Digest {
        size,
        sha256: hex(&hash.finalize()),
    })
}
