//! Finds the rows whose picture or document is no longer the one that was labelled.

use std::collections::{HashMap, HashSet};

use anyhow::Result;

use super::Session;
use crate::figures::counted;
use crate::output::SlotState;
use crate::record::Slot;

impl Session<'_> {
    /// The answered slots of the run that name a file which has changed since. It reads all their files.
    pub fn with_replaced_files(&self) -> Result<HashSet<Slot>> {
        let (plan, mut replaced) = (self.plan, HashSet::new());
        let Some(files) = &plan.files else {
            return Ok(replaced);
        };
        // By text hash, which covers the files' names, and sample: the contents that were last answered.
        let mut answered = HashMap::new();
        self.store.log()?.each(|_, record| {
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
        let mut examples = self.examples()?;
        for slot in self
            .select(|slot, state| state != SlotState::Missing && plan.allows(slot))
            .iter()
        {
            let Some(example) = examples(slot.row).transpose()? else {
                break;
            };
            let id = plan.dataset.has_ids().then(|| example.id.clone());
            if let Some(earlier) = answered.get(&(id, example.text_hash(), slot.sample))
                && *earlier != files.roots.contents_hash(&example.files)?
            {
                replaced.insert(slot);
            }
        }
        if !replaced.is_empty() {
            let rows = counted(replaced.len() as u64, "row");
            tracing::warn!("a file has changed since it was labelled, for {rows}");
        }
        Ok(replaced)
    }
}
