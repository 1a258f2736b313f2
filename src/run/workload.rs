//! What is left to ask of a model, as an estimate counts it.

use anyhow::{Context, Result};
use labelmill_codebook::{Annotation, estimate_tokens};

use super::replaced::with_replaced_files;
use super::revision::{Outdated, kept};
use super::{CheckedJob, Selection, naming};
use crate::dataset::Source;
use crate::journal::LogReader;
use crate::output::{Answers, ExistingRows, SlotState};
use crate::record::Slot;

#[derive(Clone, Copy, Debug, Default)]
pub struct Workload {
    /// The slots that are asked all questions.
    pub whole: usize,
    /// The slots that are asked only changed questions, one to a request.
    pub revised: usize,
    /// Summed over those.
    pub revised_questions: usize,
    /// Summed over those, without the rows' own texts.
    pub revised_prompt_tokens: u64,
}

impl Workload {
    pub fn whole(slots: usize) -> Self {
        Self {
            whole: slots,
            ..Self::default()
        }
    }

    pub fn slots(&self) -> usize {
        self.whole + self.revised
    }
}

/// What a run would ask, and with what it would start.
#[derive(Default)]
pub struct Due {
    pub workload: Workload,
    /// The rows of its first request.
    pub first_rows: Vec<usize>,
    /// The answers that this request keeps.
    pub known: Annotation,
}

impl Due {
    /// Of a run that has not started. It changes no file.
    pub fn find(plan: &CheckedJob) -> Result<Self> {
        let (orders, options) = (&plan.job.orders, plan.store_options());
        let files = orders.resume.then(|| naming::files(plan)).transpose()?;
        let read = |files| ExistingRows::take(files, &plan.dataset, options.samples, options.guard);
        let existing = files.as_ref().map(read).transpose()?;
        let state = |slot: Slot| match &existing {
            Some(existing) => existing.states.get(slot),
            None => SlotState::Missing,
        };
        let replaced = match &files {
            Some(files) => with_replaced_files(plan, || LogReader::open(&files.log), state)?,
            None => Default::default(),
        };
        let (mut due, mut allowance) = (Self::default(), orders.max_new.unwrap_or(usize::MAX));
        if let Some(files) = files.as_ref().filter(|_| plan.dataset.codebook().is_some()) {
            let outdated = Outdated::find(plan, &LogReader::open(&files.log)?)?;
            let is_due = |slot: &Slot| {
                outdated.is_due(plan, *slot, state(*slot)) && !replaced.contains(slot)
            };
            let revised = Selection::of(plan.slots().filter(is_due).take(allowance));
            allowance -= revised.len();
            due = Self::revising(plan, &outdated, &revised, files.csv.clone().into())?;
        }
        let is_wanted = |slot: &Slot| plan.wants(*slot, state(*slot)) || replaced.contains(slot);
        let wanted = plan.slots().filter(is_wanted).take(allowance);
        if due.first_rows.is_empty() {
            let sample = wanted.clone().next().map(|first| first.sample);
            let first = wanted.clone().filter(|slot| Some(slot.sample) == sample);
            let size = plan.job.spending.prompt_batch_size.max(1);
            due.first_rows = first.take(size).map(|slot| slot.row).collect();
        }
        due.workload.whole = wanted.count();
        Ok(due)
    }

    /// The changed questions of `slots`. The answers in `output` tell to which of them they apply.
    pub fn revising(
        plan: &CheckedJob,
        outdated: &Outdated,
        slots: &Selection,
        output: Source,
    ) -> Result<Self> {
        let (dataset, mut due) = (&plan.dataset, Self::default());
        let Some(codebook) = dataset.codebook().filter(|_| slots.len() > 0) else {
            return Ok(due);
        };
        // Any row will do for the part of a request that is not the row's own.
        let example = dataset.examples()?.next().context("the input is empty")??;
        for stored in Answers::open(output, dataset, !plan.job.files.raw_cells)? {
            let stored = stored?;
            let slot = stored.slot_in(dataset);
            let Some(slot) = slot.filter(|slot| slots.contains(*slot)) else {
                continue;
            };
            let changed = outdated.of(slot).unwrap_or_default();
            let earlier = kept(codebook, stored.outcome, changed);
            if earlier.is_final {
                continue;
            }
            let (known, workload) = (earlier.outcome.annotation, &mut due.workload);
            let request = plan.task.request(&example, &known);
            workload.revised += 1;
            workload.revised_questions += codebook.open(&known).len();
            workload.revised_prompt_tokens +=
                estimate_tokens(&request.system) + estimate_tokens(&request.prefix);
            if due.first_rows.is_empty() {
                (due.first_rows, due.known) = (vec![slot.row], known);
            }
        }
        Ok(due)
    }
}
