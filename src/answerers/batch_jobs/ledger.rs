//! The batch jobs whose answers are not all in the log yet. It is a note in the log, so it outlives a crash.

use std::rc::Rc;

use anyhow::Result;
use labelmill_providers::BatchTrace;
use serde::Deserialize;
use serde_json::{Map, Value, json};
use xxhash_rust::xxh3::xxh3_64;

use super::submit::requests;
use crate::journal::Stamp;
use crate::json::object;
use crate::output::Store;

const NOTE: &str = "batch_jobs";
/// The most slots that a run has had while its jobs were open.
const EXTENT: &str = "batch_jobs_extent";
/// By owner: a job that the provider may have made, though its ID has not come back.
const UNCONFIRMED: &str = "batch_jobs_unconfirmed";
/// Sets this log's items apart from those of another run with the same settings.
const SALT: &str = "batch_jobs_salt";

pub struct Ledger {
    pub store: Rc<Store>,
    /// The model and settings that ask: another's answers would be of no use here.
    pub owner: String,
}

impl Ledger {
    /// The IDs of all open jobs, whoever made them.
    pub fn all(store: &Store) -> Vec<String> {
        read(store, NOTE).into_iter().map(|(job, _)| job).collect()
    }

    /// Every job that is or may be open, in words that follow "batch job", from a log's notes.
    pub fn named(noted: impl Fn(&str) -> Option<Value>) -> Vec<String> {
        let [jobs, unconfirmed] =
            [NOTE, UNCONFIRMED].map(|note| object(noted(note).unwrap_or_default()));
        let traces = unconfirmed
            .values()
            .filter_map(|trace| BatchTrace::deserialize(trace).ok());
        let guessed = traces.map(|trace| {
            format!(
                "of {} (if the provider made it)",
                requests(trace.requests())
            )
        });
        jobs.into_iter()
            .map(|(job, _)| job)
            .chain(guessed)
            .collect()
    }

    /// What the ID of each of the owner's items starts with.
    pub(super) fn tag(&self) -> Result<String> {
        let salt = self
            .store
            .noted(SALT)
            .unwrap_or_else(|| json!([Stamp::now(), std::process::id()]));
        let tag = xxh3_64(format!("{salt}{}", self.owner).as_bytes()) >> 16;
        self.store.note(SALT, salt).map(|()| format!("{tag:012x}"))
    }

    pub(super) fn unconfirmed(&self) -> Option<BatchTrace> {
        BatchTrace::deserialize(read(&self.store, UNCONFIRMED).get(&self.owner)?).ok()
    }

    pub(super) fn set_unconfirmed(&self, trace: Option<&BatchTrace>) -> Result<()> {
        self.set(UNCONFIRMED, &self.owner, trace.map(|trace| json!(trace)))
    }

    fn set(&self, note: &str, key: &str, value: Option<Value>) -> Result<()> {
        let mut all = read(&self.store, note);
        match value {
            Some(value) => all.insert(key.to_owned(), value),
            None => all.shift_remove(key),
        };
        self.store.note(
            note,
            if all.is_empty() {
                Value::Null
            } else {
                all.into()
            },
        )
    }

    pub fn own(&self) -> Vec<String> {
        read(&self.store, NOTE)
            .into_iter()
            .filter(|(_, owner)| *owner == *self.owner)
            .map(|(job, _)| job)
            .collect()
    }

    /// Confirms a submission with the jobs that came of it.
    pub(super) fn add(&self, jobs: &[String]) -> Result<()> {
        jobs.iter()
            .try_for_each(|job| self.set(NOTE, job, Some(self.owner.as_str().into())))?;
        self.set_unconfirmed(None)
    }

    pub(super) fn forget(&self, job: &str) -> Result<()> {
        self.set(NOTE, job, None)
    }

    /// Notes that jobs may be made for a run of this many slots.
    pub fn extend_to(&self, slots: usize) -> Result<()> {
        let earlier = if Self::named(|note| self.store.noted(note)).is_empty() {
            0
        } else {
            Self::extent(&self.store)
        };
        self.store.note(EXTENT, slots.max(earlier).into())
    }

    /// A run of fewer slots than this, as under a lower `--limit`, leaves rows that the jobs may answer.
    pub fn extent(store: &Store) -> usize {
        store
            .noted(EXTENT)
            .and_then(|slots| usize::try_from(slots.as_u64()?).ok())
            .unwrap_or(0)
    }

    /// For when no row is left that could use an answer.
    pub fn clear(store: &Store) -> Result<()> {
        [NOTE, UNCONFIRMED]
            .iter()
            .try_for_each(|note| store.note(note, Value::Null))
    }
}

fn read(store: &Store, note: &str) -> Map<String, Value> {
    object(store.noted(note).unwrap_or_default())
}
