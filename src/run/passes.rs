//! A session's passes: which slots each one takes, and its way through the engine.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use tracing::info;

use super::progress::Counter;
use super::revision::Outdated;
use super::workload::{Due, Workload};
use super::{Estimate, Model, Selection, Session, Stack};
use crate::answerers::BatchJobs;
use crate::engine::{
    self, Answerer, FindRow, HOPELESS_ROWS, Pass, Policy, Reason, Rules, SlotWork, Work,
};
use crate::figures::counted;
use crate::job::LogDetail;
use crate::output::{Answers, SlotState, Stored};
use crate::record::{Example, Outcome, Slot, Status, UNCLASSIFIED};
use crate::study::OUTDATED_NOTE;

const TICK: Duration = Duration::from_millis(100);
/// Keeps the slots that a hopeless run holds back to a few thousand.
const MAX_COUNTED_SAMPLES: usize = 100;

/// A pass's part in a cascade.
pub struct Tier {
    pub stage: u8,
    pub mark: Mark,
}

/// Records which model answered, and whether a later stage may replace the answer.
pub type Mark = Box<dyn Fn(Slot, &mut Outcome)>;

/// How far the asking again has got.
#[derive(Default)]
pub struct Rounds {
    retries: u32,
    unclassified: Option<Selection>,
}

impl Session<'_> {
    /// Does what is left to ask.
    pub async fn work(&self, model: &Model) -> Result<()> {
        let outdated = self.outdated()?;
        self.note_outdated(&outdated)?;
        self.passes(model, outdated).await?;
        if self.store.noted(OUTDATED_NOTE).is_some() {
            self.note_outdated(&self.outdated()?)?;
        }
        Ok(())
    }

    /// The first pass, and those of `--repeat_unclassified`.
    async fn passes(&self, model: &Model, mut outdated: Outdated) -> Result<()> {
        let plan = self.plan;
        let replaced = self.with_replaced_files()?;
        let mut slots =
            self.select(|slot, state| plan.wants(slot, state) || replaced.contains(&slot));
        replaced.iter().for_each(|slot| outdated.remove(*slot));
        let revised = self.select(|slot, state| outdated.is_due(plan, slot, state));
        let (all, due) = (plan.slots().count(), slots.len() + revised.len());
        let (allowed, _) = revised.split_at(self.allowance.get());
        let workload = Workload {
            whole: slots.len().min(self.allowance.get() - allowed.len()),
            ..Due::revising(plan, &outdated, &allowed, self.store.table())?.workload
        };
        if due == 0 {
            info!("Nothing is left to ask for {}", self.output_name());
        } else {
            let part = if workload.slots() < all {
                format!(" of {all}")
            } else {
                String::new()
            };
            let to = model.describe();
            info!(
                "Sending {}{part} to {to}; the output is {}. Cost: {}",
                counted(workload.slots() as u64, "row"),
                self.output_name(),
                Estimate::of(plan, model, workload)?.description
            );
        }
        if due == 0 && !plan.job.orders.repeat_unclassified {
            return Ok(());
        }
        let stack = self.answerer(model, workload).await?;
        self.revise(&outdated, model, &stack).await?;
        let mut rounds = Rounds::default();
        loop {
            self.pass(None, &stack, &slots, self.policy(model)).await?;
            match self.again(&mut rounds) {
                Some(again) => slots = again,
                None => return Ok(()),
            }
        }
    }

    /// The slots for the next pass of `--task_retries`, or else of `--repeat_unclassified`.
    pub fn again(&self, rounds: &mut Rounds) -> Option<Selection> {
        let (plan, options) = (self.plan, &self.plan.job.experiment);
        if self.stop.is_ordered() {
            return None;
        }
        if rounds.retries < options.task_retries {
            let hopeless = |slot| {
                options.task_retry_on_recoverable_only && self.refused.borrow().contains(&slot)
            };
            let slots = self.select(|slot, state| {
                state == SlotState::Failed && plan.allows(slot) && !hopeless(slot)
            });
            if slots.len() > 0 {
                rounds.retries += 1;
                info!(
                    "Asking again for {}",
                    counted(slots.len() as u64, "failed row")
                );
                return Some(slots);
            }
        }
        if !plan.job.orders.repeat_unclassified {
            return None;
        }
        let slots = self.select(|slot, state| {
            matches!(state, SlotState::Unclassified | SlotState::Failed) && plan.allows(slot)
        });
        let as_it_should_be = |slot: Slot| {
            plan.dataset
                .gold(slot.row)
                .eq_ignore_ascii_case(UNCLASSIFIED)
        };
        if slots.iter().all(as_it_should_be) || rounds.unclassified.as_ref() == Some(&slots) {
            return None;
        }
        *rounds = Rounds {
            retries: 0,
            unclassified: Some(slots.clone()),
        };
        info!(
            "Asking again for {}",
            counted(slots.len() as u64, "unclassified row")
        );
        Some(slots)
    }

    /// The run's slots for which `wanted` holds, as they stand now.
    pub fn select(&self, wanted: impl Fn(Slot, SlotState) -> bool) -> Selection {
        let states = self.states.borrow();
        Selection::of(
            self.plan
                .slots()
                .filter(|slot| wanted(*slot, states.get(*slot))),
        )
    }

    pub fn policy(&self, model: &Model) -> Policy {
        let job = &self.plan.job;
        let validation = self
            .validator
            .as_ref()
            .map(|_| job.validation.validator_exhausted_policy);
        Policy {
            rules: Rules {
                max_attempts: job.pacing.max_retries.max(1),
                validation,
            },
            first_pause: job.pacing.first_pause(),
            // A job's items fail together, and a probe would be a job of its own. A harness that
            // crashes is no provider that is down.
            patience: (!job.tools.timeout_probe
                && !model.job.spending.batch_api
                && !model.is_agent())
            .then(|| job.pacing.patience()),
            timeout: model.job.pacing.timeout(),
            // The baseline is sent no prompt.
            log_detail: match model.endpoint() {
                Some(_) => job.logging.prompt_log_detail,
                None => LogDetail::Compact,
            },
            proven: self.store.totals().answered(),
            hopeless_after: Some(
                HOPELESS_ROWS * (job.rows.num_samples as usize).min(MAX_COUNTED_SAMPLES),
            ),
        }
    }

    /// Asks the run's own task of some slots, as a tier of a cascade if one is given.
    pub async fn pass(
        &self,
        tier: Option<Tier>,
        stack: &Stack,
        slots: &Selection,
        policy: Policy,
    ) -> Result<()> {
        let read = |slots: Selection| self.jobs(slots.into_slots());
        self.pass_over(self.labelling(tier), stack, slots, read, policy)
            .await
    }

    /// The work of asking the run's own task.
    pub fn labelling(&self, tier: Option<Tier>) -> Work {
        let grader = self.plan.grader.clone();
        Work {
            task: Arc::clone(&self.plan.task),
            stage: tier.as_ref().map_or(0, |tier| tier.stage),
            finish: Rc::new(move |example, slot, _, mut outcome| {
                outcome.grade = grader
                    .as_ref()
                    .and_then(|grader| grader.at_once(example, &outcome));
                if let Some(tier) = &tier {
                    (tier.mark)(slot, &mut outcome);
                }
                outcome
            }),
        }
    }

    /// Works through as many of `slots` as `--max_new` allows, and brings the output up to date.
    /// `read` gives the work of some of them.
    pub async fn pass_over<I: Iterator<Item = Result<SlotWork>>>(
        &self,
        work: Work,
        stack: &Stack,
        slots: &Selection,
        read: impl Fn(Selection) -> Result<I>,
        policy: Policy,
    ) -> Result<()> {
        let (mut left, beyond_allowance) = slots.split_at(self.allowance.get());
        self.allowance.update(|allowance| allowance - left.len());
        loop {
            let answerer = &stack.answerer;
            let ordered = match &stack.jobs {
                Some(jobs) if left.len() > answerer.concurrency() => {
                    let ordering = self.order_ahead(&work, (&**answerer, jobs), &left, &read);
                    self.attend(ordering).await?
                }
                _ => 0,
            };
            let count = if ordered == 0 { left.len() } else { ordered };
            let (wave, later) = left.split_at(count);
            self.drive(work.clone(), answerer, read(wave)?, count, policy)
                .await;
            stack.jobs.iter().for_each(BatchJobs::stop_if_deferred);
            if later.len() == 0 || self.stop.is_ordered() {
                break;
            }
            self.store.settle()?;
            left = later;
        }
        if beyond_allowance.len() > 0 {
            let message = format!(
                "stopped after {}, as --max_new says",
                counted(
                    self.plan.job.orders.max_new.unwrap_or(0) as u64,
                    "new answer"
                )
            );
            self.stop.order(Reason::Limit {
                message,
                raise: Vec::new(),
            });
        }
        self.store.settle()
    }

    /// Awaits work that is no pass, and meanwhile answers `status` and obeys a cancellation.
    pub async fn attend<T>(&self, work: impl Future<Output = T>) -> T {
        let (mut work, idle) = (std::pin::pin!(work), Counter::start(0));
        loop {
            if self.link.cancel.is_cancelled() {
                self.stop.order(Reason::Interrupted);
            }
            if !self.stop.is_ordered() {
                self.check_for_cancel();
            }
            self.write_status(&idle);
            if let Ok(done) = tokio::time::timeout(TICK, &mut work).await {
                return done;
            }
        }
    }

    /// Works through `count` jobs, with progress shown and the store's chores done.
    pub async fn drive(
        &self,
        work: Work,
        answerer: &Rc<dyn Answerer>,
        jobs: impl Iterator<Item = Result<SlotWork>>,
        count: usize,
        mut policy: Policy,
    ) {
        policy.hopeless_after.take_if(|slots| *slots > count);
        let progress = Rc::new(RefCell::new(Counter::start(count as u64)));
        let (states, watched) = (Rc::clone(&self.states), Rc::clone(&progress));
        let refused = Rc::clone(&self.refused);
        let pass = Pass {
            // A judge has never answered a row that is only labelled.
            labelled_row: (work.stage != Slot::GRADING).then(|| self.labelled_row()),
            work,
            answerer: Rc::clone(answerer),
            checker: self.validator.clone().map(|validator| validator as _),
            store: Rc::clone(&self.store),
            policy,
            stop: self.stop.clone(),
            on_outcome: Box::new(move |example, slot, outcome| {
                watched.borrow_mut().add(example, outcome);
                if outcome.draft {
                    return;
                }
                states
                    .borrow_mut()
                    .set(slot.row, slot.sample, SlotState::of_outcome(outcome));
                if matches!(
                    outcome.status,
                    Some(Status::RequestRejected | Status::ContentFilter | Status::Truncation)
                ) {
                    refused.borrow_mut().insert(Slot { stage: 0, ..slot });
                }
            }),
        };
        let watch = async {
            self.link.cancel.cancelled().await;
            self.stop.order(Reason::Interrupted);
        };
        let chores = async {
            loop {
                self.write_status(&progress.borrow());
                self.check_for_cancel();
                tokio::time::sleep(TICK).await;
                self.stop.check(self.store.tick());
                self.report_progress(&progress.borrow(), false);
            }
        };
        tokio::select! {
            biased;
            _ = async { tokio::join!(watch, chores) } => {}
            () = engine::run(pass, jobs) => {}
        }
        self.report_progress(&progress.borrow(), true);
    }

    /// Finds the first row that has a label. It reads the input only when it is called.
    fn labelled_row(&self) -> FindRow {
        let (dataset, states) = (self.plan.dataset.clone(), Rc::clone(&self.states));
        Box::new(move || {
            let mut slots = (0..dataset.len()).map(|row| Slot {
                row,
                ..Slot::default()
            });
            let slot = slots.find(|slot| states.borrow().get(*slot) == SlotState::Labelled)?;
            let example = dataset.examples().ok()?.nth(slot.row)?.ok()?;
            Some((slot, example.into()))
        })
    }

    /// Reads the input alongside the slots.
    fn jobs(
        &self,
        slots: impl Iterator<Item = Slot>,
    ) -> Result<impl Iterator<Item = Result<SlotWork>>> {
        let mut examples = self.examples()?;
        Ok(slots.map_while(move |slot| {
            let replaces = self.states.borrow().get(slot) != SlotState::Missing;
            Some(examples(slot.row)?.map(|example| SlotWork {
                example,
                slot,
                replaces,
                is_repeat: replaces,
                earlier: None,
            }))
        }))
    }

    /// The output's rows that are `wanted`, in input order, as they are now. A pass may replace them meanwhile.
    pub fn stored_answers(
        &self,
        mut wanted: impl FnMut(&(Slot, Stored)) -> bool,
    ) -> Result<impl Iterator<Item = Result<(Slot, Stored)>>> {
        let (mut table, mut scratch) = (self.store.table(), None);
        if let Some(files) = &self.files {
            let folder = tempfile::Builder::new()
                .prefix(".labelmill-")
                .tempdir_in(crate::paths::make_parent(&files.csv)?)?;
            let copy = folder.path().join("answers");
            std::fs::copy(&files.csv, &copy).context("cannot copy the output")?;
            table = copy.into();
            scratch = Some(folder);
        }
        let (dataset, mut last) = (&self.plan.dataset, None);
        let mut in_turn = move |stored: Stored| {
            let slot = stored.slot_in(dataset)?;
            // Rows are out of order only while another program holds the file; a later run takes them.
            let row = Some((slot, stored)).filter(|row| last < Some(slot) && wanted(row))?;
            last = Some(slot);
            Some(row)
        };
        // A pair drops its parts in order, so the copy is closed before it is deleted.
        let mut open = (
            Answers::open(table, dataset, !self.plan.job.files.raw_cells)?,
            scratch,
        );
        let answers = std::iter::from_fn(move || {
            let (answers, _scratch) = { &mut open };
            answers.next()
        });
        Ok(answers.filter_map(move |stored| stored.map(&mut in_turn).transpose()))
    }

    /// Gives the input's rows by their index, which must not go back.
    pub fn examples(&self) -> Result<impl FnMut(usize) -> Option<Result<Rc<Example>>>> {
        let (mut examples, mut current) = (self.plan.dataset.examples()?, None::<Rc<Example>>);
        Ok(move |row| {
            if current.as_ref().is_none_or(|example| example.index != row) {
                match examples.find(|example| {
                    example
                        .as_ref()
                        .map_or(true, |example| example.index == row)
                })? {
                    Ok(example) => current = Some(example.into()),
                    Err(error) => return Some(Err(error)),
                }
            }
            current.clone().map(Ok)
        })
    }
}
