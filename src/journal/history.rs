//! What a log says of the runs so far, read from its last checkpoint on.

use std::collections::{BTreeMap, HashMap};
use std::ops::ControlFlow;
use std::path::Path;

use anyhow::{Result, bail};
use serde_json::{Map, Value, json};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::entry::{FORMAT_VERSION, Kind, LogRecord};
use super::reader::LogReader;
use super::totals::Totals;
use crate::job::Configuration;

#[derive(Debug, Default)]
pub struct History {
    /// The latest of each.
    pub run_config: Option<Map<String, Value>>,
    pub model_details: Option<Map<String, Value>>,
    pub argv: Option<Vec<String>>,
    /// What the stored paths are relative to, from the log's folder.
    pub working_folder: Option<String>,
    /// The latest settings are labelmill's, and so complete.
    pub is_ours: bool,
    pub totals: Totals,
    pub notes: BTreeMap<String, Value>,
    /// Results from this byte on may be missing from the CSV.
    pub results_from: u64,
    /// Replies from this byte on may not have been used yet.
    pub pending_from: u64,
    pub metadata_at: u64,
}

impl History {
    pub fn embedding_usage(&self) -> super::EmbeddingUsage {
        super::EmbeddingUsage::of(self.notes.get(super::EmbeddingUsage::NOTE).cloned())
    }

    /// The dollars that count against a budget.
    pub fn budgeted_cost(&self) -> f64 {
        self.totals.budgeted_cost() + self.embedding_usage().usd()
    }

    /// Reads a log; one that does not exist has an empty history.
    pub fn read(path: &Path) -> Result<Self> {
        let mut history = Self::default();
        if !path.exists() {
            return Ok(history);
        }
        let log = LogReader::open(path)?;
        let mut from = 0;
        if let Some((at, checkpoint)) = log.last_checkpoint()? {
            from = at;
            history.totals = checkpoint.totals;
            history.notes = checkpoint.notes;
            history.results_from = at.saturating_sub(checkpoint.results_back);
            history.pending_from = at.saturating_sub(checkpoint.pending_back);
            history.find_settings(&log, at.saturating_sub(checkpoint.metadata_back))?;
        }
        let mut version = log.at(0)?.and_then(|entry| entry.format_version);
        log.scan(from, |at, entry| {
            version = version.max(entry.format_version);
            history.totals.add_entry(&entry);
            history.take_settings(at, entry);
            ControlFlow::Continue(())
        })?;
        if let Some(version) = version.filter(|version| *version > FORMAT_VERSION) {
            bail!(
                "{} has format version {version}, which is newer than this labelmill; upgrade",
                path.display()
            );
        }
        Ok(history)
    }

    /// The settings are at `place`, unless an editor has changed the log's line ends.
    fn find_settings(&mut self, log: &LogReader, place: u64) -> Result<()> {
        log.scan(place, |at, entry| {
            if self.take_settings(at, entry) {
                ControlFlow::Continue(())
            } else {
                ControlFlow::Break(())
            }
        })?;
        if self.run_config.is_none() {
            log.each(|at, entry| _ = self.take_settings(at, entry))?;
        }
        Ok(())
    }

    fn take_settings(&mut self, at: u64, entry: LogRecord) -> bool {
        match entry.record_type {
            Kind::RunMetadata => {
                (self.metadata_at, self.is_ours) = (at, entry.format_version.is_some());
                self.working_folder = entry.working_folder;
                self.run_config = entry.run_config.or(self.run_config.take());
                self.model_details = entry.model_details.or(self.model_details.take());
                self.argv = entry.argv.or(self.argv.take());
            }
            Kind::RunCommand => self.argv = entry.argv.or(self.argv.take()),
            _ => return false,
        }
        true
    }
}

/// Each configuration that answered rows, in order of first use, with the number of slots whose
/// latest answer is its own. This reads the whole log.
pub fn segments(path: &Path) -> Result<Vec<Value>> {
    let mut configurations: Vec<Configuration> = Vec::new();
    let (mut current, mut latest) = (0, HashMap::new());
    LogReader::open(path)?.each(|_, entry| match (&entry.run_config, &entry.example_id) {
        (Some(config), _) => {
            let new = Configuration::of(config);
            let known = configurations.iter().position(|known| {
                Configuration::is_same(&known.full_fingerprint(), &new.full_fingerprint())
            });
            current = known.unwrap_or(configurations.len());
            match known {
                Some(at) => configurations[at] = new,
                None => configurations.push(new),
            }
        }
        (_, Some(id))
            if entry.final_prediction.is_some() && entry.stage != crate::record::Slot::GRADING =>
        {
            // With row numbers for IDs, an inserted row gives an old ID to another text.
            let text = entry
                .text_hash
                .filter(|_| !entry.replaces)
                .map(|hash| hash.0);
            let answers: &mut Vec<_> = latest
                .entry(xxh3_64_with_seed(id.as_bytes(), entry.sample_index.into()))
                .or_default();
            answers.retain(|(old, _): &(Option<u64>, usize)| {
                old.is_some() && text.is_some() && *old != text
            });
            answers.push((entry.text_hash.map(|hash| hash.0), current));
        }
        _ => {}
    })?;
    let mut rows = vec![0; configurations.len() + 1];
    latest
        .into_values()
        .flatten()
        .for_each(|(_, configuration)| rows[configuration] += 1);
    let used = configurations
        .iter()
        .zip(rows)
        .filter(|(_, rows)| *rows > 0);
    Ok(used
        .map(|(configuration, rows)| segment(configuration, rows))
        .collect())
}

/// One entry of the metrics' `segments`.
pub fn segment(configuration: &Configuration, rows: u64) -> Value {
    let mut segment = configuration.settings().clone();
    segment.insert(
        "fingerprint".to_owned(),
        json!(configuration.full_fingerprint()),
    );
    segment.insert("rows".to_owned(), json!(rows));
    segment.into()
}
