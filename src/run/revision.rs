//! Asks a codebook's new and changed questions of the rows that were answered under an earlier one.

use std::collections::{BTreeSet, HashMap};

use anyhow::{Context, Result};
use labelmill_codebook::{Annotation, Codebook};
use serde_json::{Value, json};

use super::{CheckedJob, Model, Selection, Session, Stack};
use crate::dataset::parse_codebook;
use crate::engine::{Earlier, SlotWork};
use crate::figures::counted;
use crate::journal::{Kind, LogReader};
use crate::json::Object;
use crate::output::{SlotState, Stored};
use crate::record::{Outcome, Slot};
use crate::study::OUTDATED_NOTE;

/// The codebook of a `run_config`; empty if it has none.
pub fn logged_codebook(config: &Object) -> Codebook {
    let text = config.get("codebook_text").and_then(Value::as_str);
    let codebook = text.and_then(|text| parse_codebook(text).ok());
    codebook.unwrap_or_default()
}

/// The slots whose last result in the log lacks an answer to some question as it now stands.
#[derive(Default)]
pub struct Outdated {
    /// For each earlier codebook, the names of the questions that differ now.
    changed: Vec<Vec<String>>,
    /// By row and sample, a place in `changed`.
    slots: HashMap<(usize, u32), usize>,
}

impl Outdated {
    /// It reads the whole log, which is needed only if that has more than one `configuration`.
    pub fn find(plan: &CheckedJob, log: &LogReader) -> Result<Self> {
        let mut outdated = Self::default();
        let Some(codebook) = plan.dataset.codebook() else {
            return Ok(outdated);
        };
        // Where IDs are row numbers, a row may have moved since it was logged.
        let mut by_text = HashMap::new();
        if !plan.dataset.has_ids() {
            for row in 0..plan.dataset.len() {
                let rows: &mut Vec<_> = by_text.entry(plan.dataset.text_hash(row)).or_default();
                rows.push(row);
            }
        }
        log.each(|_, record| {
            if record.record_type == Kind::RunMetadata {
                let earlier = record
                    .run_config
                    .as_ref()
                    .map(logged_codebook)
                    .unwrap_or_default();
                outdated.changed.push(codebook.changed_since(&earlier));
            }
            let Some((id, hash)) = record.example_id.zip(record.text_hash) else {
                return;
            };
            let named = plan.dataset.position(&id);
            let named = named.filter(|row| plan.dataset.text_hash(*row) == hash.0);
            let moved = || by_text.get(&hash.0).cloned().unwrap_or_default();
            let rows = named.map_or_else(moved, |row| vec![row]);
            for row in rows
                .into_iter()
                .filter(|_| record.final_prediction.is_some())
            {
                let key = (row, record.sample_index);
                match outdated.changed.last() {
                    Some(names) if !names.is_empty() => {
                        outdated.slots.insert(key, outdated.changed.len() - 1)
                    }
                    _ => outdated.slots.remove(&key),
                };
            }
        })?;
        Ok(outdated)
    }

    /// For a slot that is asked all questions anyway.
    pub fn remove(&mut self, slot: Slot) {
        self.slots.remove(&(slot.row, slot.sample));
    }

    /// The questions to ask again, if there are any.
    pub fn of(&self, slot: Slot) -> Option<&[String]> {
        Some(&self.changed[*self.slots.get(&(slot.row, slot.sample))?])
    }

    fn names(&self, slots: impl Iterator<Item = Slot>) -> Vec<&str> {
        let names = slots.filter_map(|slot| self.of(slot)).flatten();
        let names: BTreeSet<&str> = names.map(String::as_str).collect();
        names.into_iter().collect()
    }

    /// Whether a slot in this state is to be asked just those.
    pub fn is_due(&self, plan: &CheckedJob, slot: Slot, state: SlotState) -> bool {
        self.of(slot).is_some()
            && plan.allows(slot)
            && !plan.wants(slot, state)
            && state != SlotState::Missing
    }
}

impl Session<'_> {
    pub fn outdated(&self) -> Result<Outdated> {
        match self.store.totals().configurations.len() {
            0 | 1 => return Ok(Outdated::default()),
            _ if self.plan.dataset.codebook().is_none() => return Ok(Outdated::default()),
            _ => {}
        }
        Outdated::find(self.plan, &self.store.log()?)
    }

    /// Tells whoever reads the output, even after a kill, which questions hold old answers beside new ones.
    pub fn note_outdated(&self, outdated: &Outdated) -> Result<()> {
        // Also rows that this call has not chosen, since they are scored with the rest.
        let slots = outdated.slots.keys().map(|&(row, sample)| Slot {
            row,
            sample,
            stage: 0,
        });
        let is_in_output = |slot: &Slot| self.states.borrow().get(*slot) != SlotState::Missing;
        let names = outdated.names(slots.filter(is_in_output));
        if names.is_empty() && self.store.noted(OUTDATED_NOTE).is_none() {
            return Ok(());
        }
        let note = (!names.is_empty()).then(|| json!({"outdated_questions": names}));
        self.store.note(OUTDATED_NOTE, note.into())?;
        // They are of the earlier codebook. Until the run writes new ones, its log stands in for them.
        match &self.files {
            Some(files) if files.metrics.exists() => Ok(std::fs::remove_file(&files.metrics)?),
            _ => Ok(()),
        }
    }

    pub async fn revise(&self, outdated: &Outdated, model: &Model, stack: &Stack) -> Result<()> {
        let due = self.select(|slot, state| outdated.is_due(self.plan, slot, state));
        let Some(codebook) = self.plan.dataset.codebook().filter(|_| due.len() > 0) else {
            return Ok(());
        };
        tracing::info!(
            "The codebook has changed, so only {} is asked again, of {}",
            outdated.names(due.iter()).join(", "),
            counted(due.len() as u64, "row")
        );
        if self.plan.job.spending.prompt_batch_size > 1 {
            tracing::info!(
                "These go one row to a request, since each carries the answers that it keeps"
            );
        }
        let read = |slots| self.revisions(codebook, outdated, slots);
        self.pass_over(self.labelling(None), stack, &due, read, self.policy(model))
            .await
    }

    /// The work of `slots`, each starting from the answers that it keeps.
    fn revisions(
        &self,
        codebook: &Codebook,
        outdated: &Outdated,
        slots: Selection,
    ) -> Result<impl Iterator<Item = Result<SlotWork>>> {
        let (mut wanted, mut examples) = (slots.into_slots().peekable(), self.examples()?);
        let is_wanted = move |(slot, _): &(Slot, Stored)| {
            while wanted.next_if(|next| next < slot).is_some() {}
            wanted.next_if_eq(slot).is_some()
        };
        Ok(self.stored_answers(is_wanted)?.map(move |row| {
            let (slot, stored) = row?;
            Ok(SlotWork {
                example: examples(slot.row).context("the input has changed during the run")??,
                slot,
                replaces: true,
                is_repeat: false,
                earlier: Some(
                    kept(
                        codebook,
                        stored.outcome,
                        outdated.of(slot).unwrap_or_default(),
                    )
                    .into(),
                ),
            })
        }))
    }
}

/// What stays of a stored outcome when the `changed` questions are asked again.
pub fn kept(codebook: &Codebook, stored: Outcome, changed: &[String]) -> Earlier {
    let mut annotation: Annotation = stored.annotation;
    annotation
        .responses
        .retain(|response| !changed.contains(&response.question));
    let annotation = codebook.settle(&annotation);
    Earlier {
        is_final: codebook.open(&annotation).is_empty(),
        outcome: Outcome {
            annotation,
            ..Outcome::default()
        },
    }
}
