//! Finds the rows whose picture or document is no longer the one that was labelled.

use std::collections::{HashMap, HashSet};

use anyhow::Result;

use super::{CheckedJob, Session};
use crate::figures::counted;
use crate::journal::LogReader;
use crate::output::SlotState;
use crate::record::Slot;

/// The answered slots that name a file which has changed since. It reads all their files.
pub fn with_replaced_files(
    plan: &CheckedJob,
    log: impl FnOnce() -> Result<LogReader>,
    state: impl Fn(Slot) -> SlotState,
) -> Result<HashSet<Slot>> {
    let mut replaced = HashSet::new();
    let Some(files) = &plan.files else {
        return Ok(replaced);
    };
    // By text hash, which covers the files' names, and sample: the contents that were last answered.
    let mut answered = HashMap::new();
    log()?.each(|_, record| {
        let last = record
            .attempts
            .last()
            .and_then(|attempt| attempt.files_hash);
        if let (Some(names), Some(contents), Some(_)) =
            (record.text_hash, last, &record.final_prediction)
        {
            let id = record.example_id.filter(|_| plan.dataset.has_ids());
            answered.insert((id, names.0, record.sample_index), contents.0);
        }
    })?;
    if answered.is_empty() {
        return Ok(replaced);
    }
    let is_answered = |slot: &Slot| state(*slot) != SlotState::Missing && plan.allows(*slot);
    let mut slots = plan.slots().filter(is_answered).peekable();
    for example in plan.dataset.examples()? {
        let example = example?;
        while let Some(slot) = slots.next_if(|slot| slot.row == example.index) {
            let id = plan.dataset.has_ids().then(|| example.id.clone());
            if let Some(earlier) = answered.get(&(id, example.text_hash(), slot.sample))
                && *earlier != files.roots.contents_hash(&example.files)?
            {
                replaced.insert(slot);
            }
        }
    }
    Ok(replaced)
}

impl Session<'_> {
    pub fn with_replaced_files(&self) -> Result<HashSet<Slot>> {
        let state = |slot| self.states.borrow().get(slot);
        let replaced = with_replaced_files(self.plan, || self.store.log(), state)?;
        if !replaced.is_empty() {
            let rows = counted(replaced.len() as u64, "row");
            tracing::warn!("a file has changed since it was labelled, for {rows}");
        }
        Ok(replaced)
    }
}
