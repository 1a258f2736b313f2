//! `agreement_summary.json` and `agreement_clusters.json`: how far the runs of one task agree.

mod cache;
mod digest;
mod facts;
mod groups;

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use serde_json::Value;
use tracing::warn;

use self::cache::Cache;
use super::files::locate_output;
use super::publish::write_json;
use super::run::{Run, is_metrics_file};
use crate::json::Object;
use crate::paths::Artifacts;

pub(super) use self::digest::rating;
pub(super) use self::facts::Facts;

/// Rebuilds both files from the metrics files in `folder`.
pub fn refresh_agreement(folder: &Path) -> Result<()> {
    refresh_after(folder, None)
}

/// `fresh` is the run just written, which need not be read back.
pub(super) fn refresh_after(folder: &Path, fresh: Option<(&Artifacts, &Object)>) -> Result<()> {
    // Holding the cache keeps other processes waiting, so the last to write has seen every run.
    let mut cache = Cache::lock(folder)?;
    let listing = fs::read_dir(folder)
        .with_context(|| format!("cannot read the folder {}", folder.display()))?;
    let mut files: Vec<_> = listing
        .filter_map(|entry| Some(entry.ok()?.path()))
        .filter(|file| is_metrics_file(file))
        .collect();
    files.sort();
    let mut runs = Vec::new();
    for file in files {
        let facts = match fresh
            .filter(|(artifacts, _)| artifacts.metrics.file_name() == file.file_name())
        {
            Some((artifacts, metrics)) => Ok(Facts::of(artifacts, metrics)),
            None => cache.facts(&file).map_or_else(
                || Run::from_metrics(&file).map(|run| Facts::of(&run.artifacts, &run.metrics)),
                Ok,
            ),
        };
        match facts {
            Ok(mut facts) => {
                facts.csv = locate_output(&file, &facts.stored_csv, facts.files.as_ref());
                cache.remember(&file, &facts);
                runs.push(facts);
            }
            Err(error) => warn!("{error:#}; left out of the agreement files"),
        }
    }
    let [summary, clusters] = groups::describe(runs, &mut cache);
    write_json(&folder.join("agreement_summary.json"), &summary)?;
    write_json(&folder.join("agreement_clusters.json"), &clusters)?;
    cache.save()
}

/// What the summary and the clusters file would hold for these runs. Writes nothing.
pub fn agreement_of(runs: &[Run]) -> [Value; 2] {
    let facts = runs
        .iter()
        .map(|run| Facts::of(&run.artifacts, &run.metrics));
    groups::describe(facts.collect(), &mut Cache::default())
}
