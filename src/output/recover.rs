//! Finds in the log what a crash kept from the output: finished slots, and replies not yet used.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ops::ControlFlow;

use anyhow::Result;

use super::csv::existing::ExistingRows;
use super::csv::matching::Matcher;
use super::states::{Place, SlotState, SlotStates};
use crate::dataset::Dataset;
use crate::job::Configuration;
use crate::journal::LogReader;
use crate::journal::{Attempt, LogRecord};
use crate::record::Slot;

/// The paid replies of a slot that has not finished.
#[derive(Default)]
pub(super) struct Unused {
    /// The place of the first in the log.
    pub from: u64,
    /// With their stages. Those of the run under way stay with their slots.
    pub replies: Vec<(u8, Attempt)>,
}

/// By input row and sample.
pub(super) type Pending = HashMap<(usize, u32), Unused>;

/// The place in the log of each result that the output should have and lacks.
pub(super) fn results(
    log: &LogReader,
    unsettled_from: u64,
    dataset: &Dataset,
    existing: &mut ExistingRows,
) -> Result<BTreeMap<Slot, u64>> {
    let (mut found, mut matcher, last) = (BTreeMap::new(), Matcher::new(dataset), existing.last());
    let arrivals: HashSet<_> = existing
        .moved
        .iter()
        .map(|((_, sample), row)| (*row, *sample))
        .collect();
    log.scan(
        if existing.cut { 0 } else { unsettled_from },
        |at, entry| {
            // Among equal texts, a result belongs to the row that had its number, wherever that is now.
            let (hash, sample) = (entry.text_hash.map(|hash| hash.0), entry.sample_index);
            let number = entry.example_id.as_ref().and_then(|id| id.parse().ok());
            let moved = number.and_then(|number| existing.moved.get(&(number, sample)).copied());
            let mut place = || match moved.filter(|row| hash == Some(dataset.text_hash(*row))) {
                Some(row) => Some(row),
                None => match slot_of(&entry, dataset, &mut matcher, &existing.states)?.row {
                    row if arrivals.contains(&(row, sample)) => {
                        matcher.moved(hash, sample, &existing.states)
                    }
                    row => Some(row),
                },
            };
            if entry.final_prediction.is_some()
                && let Some(slot) = place().map(|row| Slot {
                    row,
                    sample,
                    stage: 0,
                })
            {
                // dhAIBench's results have no hash, and count as cleanly stopped.
                let unsettled = at >= unsettled_from && entry.text_hash.is_some();
                let lacking = match existing.states.get(slot) {
                    _ if found.contains_key(&slot) => true,
                    SlotState::Missing => {
                        unsettled || existing.cut && Place::of(slot.row, slot.sample) > last
                    }
                    _ => unsettled && entry.replaces,
                };
                if lacking {
                    found.insert(slot, at);
                    existing
                        .states
                        .set(slot.row, slot.sample, SlotState::Labelled);
                }
            }
            ControlFlow::Continue(())
        },
    )?;
    Ok(found)
}

/// The replies from `from` on that were bought under this configuration and led to no result.
pub(super) fn replies(
    log: &LogReader,
    from: u64,
    fingerprint: &str,
    dataset: &Dataset,
    states: &SlotStates,
) -> Result<Pending> {
    let (mut pending, mut matcher) = (Pending::new(), Matcher::new(dataset));
    let mut take = |at, entry: LogRecord| {
        let Some(slot) = slot_of(&entry, dataset, &mut matcher, states) else {
            return;
        };
        let key = (slot.row, slot.sample);
        if entry.final_prediction.is_some() || entry.draft.is_some() {
            pending.remove(&key);
        } else if let Some(mut attempt) = entry.attempt.filter(Attempt::has_reply)
            && entry
                .fingerprint
                .is_some_and(|bought| Configuration::is_same(&bought, fingerprint))
        {
            attempt.journalled = true;
            pending
                .entry(key)
                .or_insert(Unused {
                    from: at,
                    replies: Vec::new(),
                })
                .replies
                .push((entry.stage, attempt));
        }
    };
    log.scan(from, |at, mut entry| {
        std::mem::take(&mut entry.members)
            .into_iter()
            .chain([entry])
            .for_each(|entry| take(at, entry));
        ControlFlow::Continue(())
    })?;
    Ok(pending)
}

/// The slot that a record is about, if the input still has that row with that text.
pub(super) fn slot_of(
    entry: &LogRecord,
    dataset: &Dataset,
    matcher: &mut Matcher,
    states: &SlotStates,
) -> Option<Slot> {
    let hash = entry.text_hash.map(|hash| hash.0);
    let named = dataset.position(entry.example_id.as_ref()?);
    let unmoved = named.filter(|row| hash.is_none_or(|hash| hash == dataset.text_hash(*row)));
    let row = unmoved.or_else(|| matcher.moved(hash, entry.sample_index, states))?;
    Some(Slot {
        row,
        sample: entry.sample_index,
        stage: 0,
    })
}
