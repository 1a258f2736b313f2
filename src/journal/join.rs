//! Makes one log of the logs of a run's shards.

use std::collections::BTreeMap;
use std::fs;
use std::ops::ControlFlow;
use std::path::Path;

use anyhow::{Context, Result};
use serde_json::Value;

use super::entry::{Kind, LogRecord};
use super::history::History;
use super::reader::LogReader;
use super::writer::{Heading, Journal};
use crate::paths::Artifacts;

/// How many bytes are copied between writes.
const STRETCH: u64 = 1 << 20;

/// Whether a log has results that no checkpoint vouches for in the CSV.
pub fn is_ahead(log: &Path, history: &History) -> Result<bool> {
    has_after(&LogReader::open(log)?, history.results_from, |entry| {
        entry.final_prediction.is_some()
    })
}

fn has_after(log: &LogReader, place: u64, wanted: impl Fn(&LogRecord) -> bool) -> Result<bool> {
    let mut found = false;
    log.scan(place, |_, entry| {
        found = wanted(&entry);
        if found {
            ControlFlow::Break(())
        } else {
            ControlFlow::Continue(())
        }
    })?;
    Ok(found)
}

/// Writes the log of `files`, whole or not at all: the records of `logs` between two headings, of which the
/// first says whose log it is and the last holds the settings in force. Every result counts as in the CSV.
pub fn join_logs(
    logs: &[&Path],
    files: &Artifacts,
    heading: &Heading,
    notes: BTreeMap<String, Value>,
) -> Result<()> {
    let draft = files.log.with_added_extension("part");
    let _ = fs::remove_file(&draft);
    let mut journal = Journal::open(
        &draft,
        &History {
            notes,
            ..History::default()
        },
    )?;
    journal.head(heading, Some(files), None);
    let mut pending_from = None;
    for path in logs {
        let log = LogReader::open(path)?;
        if has_after(&log, History::read(path)?.pending_from, |entry| {
            entry.attempt.is_some()
        })? {
            pending_from.get_or_insert(journal.len());
        }
        copy(&log, &mut journal)?;
    }
    journal.head(heading, Some(files), Some(&heading.argv));
    journal.checkpoint(journal.len(), pending_from.unwrap_or(journal.len()));
    journal.stop("finished");
    journal.flush()?;
    let synced = journal.file().map_or(Ok(()), fs::File::sync_all);
    drop(journal);
    synced
        .and_then(|()| fs::rename(&draft, &files.log))
        .with_context(|| format!("cannot write the log {}", files.log.display()))
}

/// A shard's checkpoints stay behind, since their totals are of that shard alone.
fn copy(log: &LogReader, journal: &mut Journal) -> Result<()> {
    let (mut written, mut flushed_at) = (Ok(()), journal.len());
    log.records(0, |_, line, entry| {
        if entry.checkpoint.is_none() && !matches!(entry.record_type, Kind::Checkpoint | Kind::Stop)
        {
            journal.totals.add_entry(&entry);
            journal.append_line(line);
        }
        if journal.len() - flushed_at >= STRETCH {
            (written, flushed_at) = (journal.flush(), journal.len());
        }
        if written.is_ok() {
            ControlFlow::Continue(())
        } else {
            ControlFlow::Break(())
        }
    })?;
    written
}
