//! What the log holds of a cascade: each tier's answers, drafts included, and what they cost.

use anyhow::Result;
use serde::Serialize;

use super::csv::matching::Matcher;
use super::recover::{Unused, slot_of};
use super::{SlotState, SlotStates, Store, Totals};
use crate::journal::{Attempt, LogRecord};
use crate::record::{Outcome, Slot};

/// The requests of one tier.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Spent {
    pub requests: u64,
    pub usd: f64,
    /// Requests that used tokens at an unknown price.
    pub unpriced: u64,
}

impl Spent {
    fn of(totals: &Totals) -> Self {
        let unpriced = totals.without_cost();
        Self {
            requests: totals.attempts,
            usd: totals.cost_usd.unwrap_or(0.0),
            unpriced,
        }
    }

    /// Adds what was spent between two readings of [`Store::spent`].
    pub fn add(&mut self, before: Self, after: Self) {
        self.requests += after.requests - before.requests;
        self.usd += after.usd - before.usd;
        self.unpriced += after.unpriced - before.unpriced;
    }
}

impl Store {
    /// Over the whole log.
    pub fn spent(&self) -> Spent {
        Spent::of(&self.totals())
    }

    /// Reads the whole log. `each` gets the input row, stage, outcome and place in the log of every
    /// result and draft, oldest first. The result is what the first and the stronger model have cost.
    pub fn replay(&self, mut each: impl FnMut(usize, u8, &Outcome, u64)) -> Result<[Spent; 2]> {
        let tier = || {
            (
                Matcher::new(&self.dataset),
                SlotStates::new(self.dataset.len(), 1),
                Totals::default(),
            )
        };
        let mut tiers = [tier(), tier()];
        self.log()?.each(|at, entry| {
            if entry.stage == Slot::GRADING {
                return;
            }
            let (matcher, answered, totals) =
                &mut tiers[usize::from(entry.stage == Slot::ESCALATED)];
            totals.add_entry(&entry);
            if let Some(outcome) = entry.outcome()
                && let Some(slot) = slot_of(&entry, &self.dataset, matcher, answered)
                    .filter(|slot| slot.sample == 0)
            {
                answered.set(slot.row, 0, SlotState::Labelled);
                each(slot.row, entry.stage, &outcome, at);
            }
        })?;
        Ok(tiers.map(|(_, _, totals)| Spent::of(&totals)))
    }

    /// Makes the replies behind results or drafts count as not yet used, so that the next pass of `stage` ends some
    /// rows with them and without a request. `results` has each such row, and the place in the log to take them from.
    pub fn reopen(&self, stage: u8, results: impl Iterator<Item = (usize, u64)>) -> Result<()> {
        let (log, from) = (self.log()?, self.journal.borrow().len());
        for (row, place) in results {
            let all = |entry: LogRecord| entry.batch_share.into_iter().chain(entry.attempts);
            let attempts = log
                .at(place)?
                .into_iter()
                .flat_map(all)
                .filter(Attempt::has_reply);
            let replies = attempts
                .map(|attempt| {
                    (
                        stage,
                        Attempt {
                            journalled: true,
                            ..attempt
                        },
                    )
                })
                .collect();
            self.pending
                .borrow_mut()
                .insert((row, 0), Unused { from, replies });
        }
        Ok(())
    }
}
