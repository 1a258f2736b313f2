//! The log's records of a request that held several rows.

use std::collections::BTreeMap;

use serde::Serialize;

use super::recover::Unused;
use super::{Store, record};
use crate::journal::{Attempt, Kind, Membership, SlotRecord};
use crate::record::{Example, Slot};

/// One row of a pack, with its share of the reply; a share without text has an `error` that says why.
pub struct Packed<'a> {
    pub example: &'a Example,
    pub slot: Slot,
    pub share: &'a Attempt,
}

#[derive(Serialize)]
struct Setback<'a> {
    record_type: Kind,
    batch_id: &'a str,
    stage: u8,
    attempt: &'a Attempt,
}

#[derive(Serialize)]
struct BatchResult<'a> {
    record_type: Kind,
    batch_id: &'a str,
    stage: u8,
    example_ids: Vec<&'a str>,
    usage_owner_example_id: Option<&'a str>,
    attempts: &'a [Attempt],
    batch_predictions: Vec<&'a str>,
    individual_fallbacks: BTreeMap<&'a str, &'a str>,
    /// The usable shares, from which a crash is recovered. One line holds them, so none is saved without the rest.
    members: Vec<SlotRecord<'a>>,
}

impl Store {
    /// Logs an attempt after which its pack is asked again. Then [`Self::commit`].
    pub fn log_setback(&self, batch_id: &str, stage: u8, attempt: &mut Attempt) {
        let mut journal = self.journal.borrow_mut();
        journal.totals.add_attempt(batch_id, attempt);
        journal.append(&Setback {
            record_type: Kind::Attempt,
            batch_id,
            stage,
            attempt,
        });
        attempt.journalled = true;
    }

    /// Logs how a pack ended. Then [`Self::commit`].
    pub fn log_pack(&self, batch_id: &str, attempts: &[Attempt], rows: &[Packed]) {
        let mut journal = self.journal.borrow_mut();
        for attempt in attempts.iter().filter(|attempt| !attempt.journalled) {
            journal.totals.add_attempt(batch_id, attempt);
        }
        let answered = || rows.iter().filter(|row| row.share.has_reply());
        for Packed { slot, .. } in answered() {
            let unused = Unused {
                from: journal.len(),
                replies: Vec::new(),
            };
            self.pending
                .borrow_mut()
                .entry((slot.row, slot.sample))
                .or_insert(unused);
        }
        let fingerprint = Some(self.options.fingerprint.as_str());
        let fallbacks = rows
            .iter()
            .filter_map(|row| Some((&*row.example.id, row.share.error.as_deref()?)));
        journal.append(&BatchResult {
            record_type: Kind::BatchResult,
            batch_id,
            stage: rows.first().map_or(0, |row| row.slot.stage),
            example_ids: rows.iter().map(|row| &*row.example.id).collect(),
            usage_owner_example_id: rows.first().map(|row| &*row.example.id),
            attempts,
            batch_predictions: answered().map(|row| &*row.example.id).collect(),
            individual_fallbacks: fallbacks.collect(),
            members: answered()
                .map(|row| SlotRecord {
                    fingerprint,
                    attempt: Some(row.share),
                    ..record(Kind::Attempt, row.example, row.slot)
                })
                .collect(),
        });
    }
}

/// Parts a slot's share of a pack, if it has one, from the attempts that were its own.
pub(super) fn split(attempts: &[Attempt]) -> (Option<Membership<'_>>, &[Attempt]) {
    match attempts {
        [
            batch_share @ Attempt {
                batch_id: Some(batch_id),
                ..
            },
            own @ ..,
        ] => {
            let batch_source = if own.is_empty() {
                "batch"
            } else {
                "individual_fallback"
            };
            (
                Some(Membership {
                    batch_id,
                    batch_source,
                    batch_share,
                }),
                own,
            )
        }
        _ => (None, attempts),
    }
}
