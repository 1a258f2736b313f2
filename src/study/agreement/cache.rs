//! What earlier refreshes learnt, so that finishing a run reads only what is new.
//!
//! Everything here can be deleted: an entry is filed under the size and time of the file it came from.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{Read, Seek, Write};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::digest::{digest, unpack};
use super::facts::Facts;
use crate::paths;
use labelmill_stats::agreement::Agreement;

const FOLDER: &str = ".labelmill-cache";
/// Also the lock, so it is written in place; a torn one is just an empty cache.
const INDEX: &str = "agreement-2.json";
const RATINGS: &str = "ratings";

#[derive(Default, Serialize, Deserialize)]
struct Index {
    facts: BTreeMap<String, Facts>,
    fingerprints: BTreeMap<String, String>,
    groups: BTreeMap<String, Agreement>,
}

/// The default one is in memory alone.
#[derive(Default)]
pub struct Cache {
    home: Option<(PathBuf, File)>,
    old: Index,
    /// What this refresh used, and the next will find.
    new: Index,
    ratings: BTreeMap<String, Vec<u8>>,
}

impl Cache {
    /// Waits until no other process is refreshing this folder.
    pub fn lock(metrics_folder: &Path) -> Result<Self> {
        let path = metrics_folder.join(FOLDER).join(INDEX);
        let folder = paths::make_parent(&path)?.to_owned();
        let open = File::options()
            .read(true)
            .write(true)
            .create(true)
            .truncate(false)
            .open(&path);
        let mut file = open.with_context(|| format!("cannot write {}", path.display()))?;
        // Some network drives have no locks. Each file is still replaced whole there.
        if let Err(error) = file.lock() {
            tracing::debug!("cannot lock {}: {error}", path.display());
        }
        let mut bytes = Vec::new();
        if file.read_to_end(&mut bytes).is_ok_and(|size| size == 0) {
            let _ = fs::write(folder.join(".gitignore"), "*\n");
        }
        let old = serde_json::from_slice(&bytes).unwrap_or_default();
        Ok(Self {
            home: Some((folder, file)),
            old,
            ..Self::default()
        })
    }

    pub fn facts(&mut self, metrics: &Path) -> Option<Facts> {
        self.old.facts.remove(&stamp(metrics, ""))
    }

    pub fn remember(&mut self, metrics: &Path, facts: &Facts) {
        self.new.facts.insert(stamp(metrics, ""), facts.clone());
    }

    pub fn fingerprint(&mut self, run: &Facts) -> Result<String> {
        let key = output_key(run);
        if let Some(known) = self.old.fingerprints.remove(&key) {
            self.new.fingerprints.insert(key.clone(), known);
        }
        match self.new.fingerprints.get(&key) {
            Some(known) => Ok(known.clone()),
            None => self.read(run, key),
        }
    }

    pub fn agreement(&mut self, runs: &[&Facts]) -> Result<Agreement> {
        let keys: Vec<String> = runs.iter().map(|run| output_key(run)).collect();
        let group = hash(&keys.concat());
        let found = match self
            .old
            .groups
            .remove(&group)
            .or_else(|| self.new.groups.remove(&group))
        {
            Some(known) => known,
            None => {
                for (run, key) in runs.iter().zip(&keys) {
                    self.load_ratings(run, key)?;
                }
                Agreement::among(keys.iter().map(|key| unpack(&self.ratings[key])).collect())
            }
        };
        self.new.groups.insert(group, found.clone());
        Ok(found)
    }

    fn ratings_path(&self, key: &str) -> Option<PathBuf> {
        Some(self.home.as_ref()?.0.join(key).with_extension(RATINGS))
    }

    fn load_ratings(&mut self, run: &Facts, key: &str) -> Result<()> {
        if self.ratings.contains_key(key) {
            return Ok(());
        }
        let stored = self
            .ratings_path(key)
            .and_then(|path| fs::read(path).ok())
            .unwrap_or_default();
        match stored.split_first_chunk() {
            Some((check, ratings)) if u64::from_le_bytes(*check) == xxh3_64(ratings) => {
                self.ratings.insert(key.into(), ratings.to_vec());
            }
            _ => drop(self.read(run, key.into())?),
        }
        Ok(())
    }

    /// Reads the output itself, and gives its fingerprint.
    fn read(&mut self, run: &Facts, key: String) -> Result<String> {
        tracing::debug!("reading {} for agreement", run.csv.display());
        let found = digest(run)?;
        if let Some(path) = self.ratings_path(&key) {
            // If this fails, the output is read again next time.
            let _ = fs::write(
                path,
                [&xxh3_64(&found.ratings).to_le_bytes(), &found.ratings[..]].concat(),
            );
        }
        self.ratings.insert(key.clone(), found.ratings);
        self.new.fingerprints.insert(key, found.fingerprint.clone());
        Ok(found.fingerprint)
    }

    pub fn save(self) -> Result<()> {
        let Some((folder, mut file)) = self.home else {
            return Ok(());
        };
        for path in fs::read_dir(folder)?.filter_map(|entry| Some(entry.ok()?.path())) {
            let key = path.file_stem().unwrap_or_default().to_string_lossy();
            if path.extension().is_some_and(|kind| kind == RATINGS)
                && !self.new.fingerprints.contains_key(&*key)
            {
                let _ = fs::remove_file(&path);
            }
        }
        file.set_len(0)?;
        file.rewind()?;
        Ok(file.write_all(&serde_json::to_vec(&self.new)?)?)
    }
}

fn output_key(run: &Facts) -> String {
    stamp(
        &run.csv,
        &format!(
            "{:?}",
            (
                &run.shown.run_stem,
                &run.columns,
                run.raw_cells,
                &run.question
            )
        ),
    )
}

/// Changes whenever the file, or the way to read it, does.
fn stamp(path: &Path, reading: &str) -> String {
    let state = fs::metadata(path).ok().map(|file| {
        (
            file.len(),
            file.modified()
                .ok()
                .and_then(|time| time.duration_since(SystemTime::UNIX_EPOCH).ok()),
        )
    });
    hash(&format!("{:?} {state:?} {reading}", paths::resolved(path)))
}

fn hash(text: &str) -> String {
    format!("{:016x}", xxh3_64(text.as_bytes()))
}
