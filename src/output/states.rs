//! Where each slot stands, and where its row goes in the output.

use std::collections::HashSet;

use crate::record::{Outcome, Slot, Status, UNCLASSIFIED};

/// Where a slot stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SlotState {
    Missing,
    Labelled,
    /// The model gave no usable label.
    Unclassified,
    /// Unclassified through no fault of the model's.
    Failed,
    /// Answered, but the input's text has changed since.
    Changed,
}

impl SlotState {
    pub fn of_outcome(outcome: &Outcome) -> Self {
        match outcome.annotation.has_questions() {
            true => Self::under_codebook(outcome.status),
            false => Self::of(&outcome.annotation.label(), outcome.status),
        }
    }

    /// Under a codebook a blank answer can be right, so the status alone tells.
    pub fn under_codebook(status: Option<Status>) -> Self {
        match status {
            None | Some(Status::Accept | Status::Validator) => Self::Labelled,
            Some(_) => Self::of(UNCLASSIFIED, status),
        }
    }

    pub fn of(label: &str, status: Option<Status>) -> Self {
        match label {
            "" => Self::Unclassified,
            _ if !label.eq_ignore_ascii_case(UNCLASSIFIED) => Self::Labelled,
            _ if status.is_some_and(Status::is_infrastructure_error) => Self::Failed,
            _ => Self::Unclassified,
        }
    }
}

/// A row's rank in the output: input row, then sample, then rows that the input lacks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Place(u64);

impl Place {
    /// For a row that is left out when the output is next written.
    pub const NOWHERE: Self = Self(u64::MAX);

    pub fn of(row: usize, sample: u32) -> Self {
        Self((row as u64 + 1) << 17 | u64::from(sample & 0xFFFF) << 1)
    }

    /// The input row, unless the input lacks this one.
    pub fn row(self) -> Option<usize> {
        ((self.0 >> 17) as usize)
            .checked_sub(1)
            .filter(|_| self.0 & 1 == 0)
    }

    pub fn sample(self) -> u32 {
        (self.0 >> 1) as u32 & 0xFFFF
    }

    pub fn stray_after(self) -> Self {
        Self(self.0 | 1)
    }
}

/// The state of every slot.
#[derive(Default)]
pub struct SlotStates {
    samples: u32,
    states: Vec<SlotState>,
    /// Samples past those now asked for, which stay as they are.
    surplus: HashSet<Place>,
    counts: Counts,
}

/// How many slots have an answer, and how many of those failed.
#[derive(Clone, Copy, Debug, Default)]
pub struct Counts {
    pub done: u64,
    pub failed: u64,
}

impl Counts {
    pub fn of(states: impl IntoIterator<Item = SlotState>) -> Self {
        states
            .into_iter()
            .fold(Self::default(), |Self { done, failed }, state| Self {
                done: done + u64::from(!matches!(state, SlotState::Missing | SlotState::Changed)),
                failed: failed + u64::from(state == SlotState::Failed),
            })
    }

    /// These counts, after some of their slots have gone from `old` to `new`.
    pub fn moved(self, old: Self, new: Self) -> Self {
        Self {
            done: (self.done + new.done).saturating_sub(old.done),
            failed: (self.failed + new.failed).saturating_sub(old.failed),
        }
    }
}

impl SlotStates {
    pub(super) fn new(rows: usize, samples: u32) -> Self {
        Self {
            samples,
            states: vec![SlotState::Missing; rows * samples as usize],
            ..Self::default()
        }
    }

    pub fn get(&self, slot: Slot) -> SlotState {
        match self.index(slot.row, slot.sample) {
            Some(at) => self.states[at],
            None if self.surplus.contains(&Place::of(slot.row, slot.sample)) => SlotState::Labelled,
            None => SlotState::Missing,
        }
    }

    pub(super) fn is_free(&self, row: usize, sample: u32) -> bool {
        self.get(Slot {
            row,
            sample,
            stage: 0,
        }) == SlotState::Missing
    }

    pub fn set(&mut self, row: usize, sample: u32, state: SlotState) {
        match self.index(row, sample) {
            Some(at) => {
                let old = std::mem::replace(&mut self.states[at], state);
                self.counts = self.counts.moved(Counts::of([old]), Counts::of([state]));
            }
            None => drop(self.surplus.insert(Place::of(row, sample))),
        }
    }

    pub fn counts(&self) -> Counts {
        self.counts
    }

    fn index(&self, row: usize, sample: u32) -> Option<usize> {
        (sample < self.samples).then(|| row * self.samples as usize + sample as usize)
    }
}
