//! The batch jobs whose answers are not all in the log yet. It is a note in the log, so it outlives a crash.

use std::rc::Rc;

use anyhow::Result;
use labelmill_providers::{BatchTrace, Client};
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
/// By job: the dollars that a budget set aside for it.
const RESERVED: &str = "batch_jobs_reserved";
/// By job: its owner, for as long as the provider may hold its texts. Another program's job is never here.
const STORED: &str = "batch_jobs_stored";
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
        self.set(RESERVED, job, None)?;
        self.set(NOTE, job, None)
    }

    pub(super) fn reserve(&self, job: &str, usd: f64) -> Result<()> {
        self.set(RESERVED, job, (usd > 0.0).then(|| usd.into()))
    }

    /// The dollars set aside for some open jobs.
    pub fn reserved(store: &Store, jobs: &[String]) -> f64 {
        let reserved = read(store, RESERVED);
        let each = jobs.iter().filter_map(|job| reserved.get(job)?.as_f64());
        each.sum()
    }

    /// Notes that a job is certainly this run's, and so is to be deleted once it is done with.
    pub(super) fn claim(&self, job: &str) -> Result<()> {
        self.set(STORED, job, Some(self.owner.as_str().into()))
    }

    /// Deletes the owner's jobs whose answers are all in the log. One that fails is tried again next time.
    pub async fn delete_finished(&self, client: &Client) -> Result<()> {
        let open = Self::all(&self.store);
        for (job, owner) in read(&self.store, STORED) {
            if owner != *self.owner || open.contains(&job) {
                continue;
            }
            match client.delete_batch(&job).await {
                Ok(true) => self.set(STORED, &job, None)?,
                Ok(false) => {}
                Err(fault) => tracing::warn!(
                    "the provider still holds the texts of batch job {job}; a resume tries again to delete them: {fault}"
                ),
            }
        }
        Ok(())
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
        [NOTE, UNCONFIRMED, RESERVED]
            .iter()
            .try_for_each(|note| store.note(note, Value::Null))
    }
}

fn read(store: &Store, note: &str) -> Map<String, Value> {
    object(store.noted(note).unwrap_or_default())
}
