//! A run's scorer: made from its options, and taken over the answers that have no grade yet.

use std::rc::Rc;

use anyhow::{Context as _, Result, bail, ensure};
use serde_json::{Map, Value};

use super::estimate::Tokens;
use super::{Model, Plan, Session};
use crate::agents::isolation;
use crate::dataset::Source;
use crate::engine::{Answerer, Grader, NOT_SCORED, Nobody, Policy, Rules, SlotWork};
use crate::figures::counted;
use crate::job::{Grading, Job, LogDetail, Scorer};
use crate::output::{Answers, SlotState, Stored};
use crate::paths::{self, Artifacts};
use crate::platform::command_line;
use crate::record::{Slot, UNCLASSIFIED};
use crate::scorer::{Judge, Program};

pub fn grader(spec: &Job, model: &Model) -> Result<Option<Grader>> {
    let grading = &spec.grading;
    Ok(match grading.scorer {
        Some(Scorer::LlmJudge) => Some(Grader::Judge(Judge::new(grading.judge_prompt.as_deref()))),
        Some(Scorer::Command) => Some(Grader::Program(Box::new(Program::new(isolation::scorer(
            spec,
            super::validator::secret_variables(model),
        )?)))),
        _ => grading.rule().map(Grader::Rule),
    })
}

/// Two scorers' grades in one column would make a score that means nothing.
pub fn refuse_another_scorer(
    plan: &Plan,
    files: &Artifacts,
    earlier: &Map<String, Value>,
) -> Result<()> {
    let Some(setting) = Grading::difference(earlier, &plan.config).filter(|_| files.csv.exists())
    else {
        return Ok(());
    };
    for stored in Answers::open(&files.csv, &plan.dataset, !plan.spec.files.raw_cells)? {
        let Stored {
            is_graded, outcome, ..
        } = stored?;
        if is_graded && outcome.prediction.label != UNCLASSIFIED {
            let command = command_line(&[
                "labelmill",
                "regrade",
                &paths::stored(&files.csv),
                "--scorer",
                "NAME",
            ]);
            bail!(
                "{setting} has changed since {} was scored. Put it back; `{command}` scores the same answers in another way",
                files.csv.display()
            );
        }
    }
    Ok(())
}

impl Session<'_> {
    /// Scores the answers that have no grade: new ones, those on which the scorer failed before, and those
    /// whose gold answer has changed.
    pub async fn grade(&self, model: &Model) -> Result<()> {
        let Some(grader) = self
            .plan
            .grader
            .as_deref()
            .filter(|_| !self.stop.is_ordered())
        else {
            return Ok(());
        };
        let count = self
            .ungraded(self.store.table(), grader)?
            .try_fold(0, |count, row| row.map(|_| count + 1))?;
        if count == 0 {
            return Ok(());
        }
        self.prepare_scorer(grader)?;
        // Grades are merged into the output while its answers are still being read.
        let (mut answers, mut _scratch) = (self.store.table(), None);
        if let Some(Artifacts { csv, .. }) = &self.files {
            let folder = tempfile::Builder::new()
                .prefix(".labelmill-")
                .tempdir_in(paths::make_parent(csv)?)?;
            let copy = folder.path().join("answers");
            std::fs::copy(csv, &copy).context("cannot copy the output")?;
            (answers, _scratch) = (copy.into(), Some(folder));
        }

        let spec = &self.plan.spec;
        let answerer: Rc<dyn Answerer> = match &model.judge {
            Some(judge) => {
                tracing::info!(
                    "Sending {} to the judge, {}",
                    counted(count as u64, "answer"),
                    judge.describe()
                );
                let tokens = Tokens::of_judge(self.plan, count);
                self.metered(judge, judge.http(&self.stop)?, None, tokens, count)
            }
            None => {
                let cores = std::thread::available_parallelism().map_or(1, usize::from);
                Rc::new(Nobody(if matches!(grader, Grader::Rule(_)) {
                    256
                } else {
                    cores.min(spec.pacing.threads.unwrap_or(cores))
                }))
            }
        };
        let usual = self.policy(model);
        let full_log = spec.logging.prompt_log_detail == LogDetail::Full;
        let policy = Policy {
            rules: Rules {
                validation: None,
                ..usual.rules
            },
            proven: false,
            full_log,
            ..usual
        };
        let mut examples = self.examples()?;
        let jobs = self.ungraded(answers, grader)?.map(|row| {
            let (slot, stored) = row?;
            let example = examples(slot.row).context("the input has changed during the run")??;
            Ok(SlotWork {
                example,
                slot,
                replaces: true,
                is_repeat: stored.outcome.reason.starts_with(NOT_SCORED),
                answered: Some(stored.outcome.into()),
            })
        });
        self.drive(None, None, &answerer, jobs, count, policy).await;
        self.store.settle()?;
        self.tell_of_failures(grader)
    }

    /// The rows of an output that are still to be scored, in input order.
    fn ungraded(
        &self,
        table: Source,
        grader: &Grader,
    ) -> Result<impl Iterator<Item = Result<(Slot, Stored)>>> {
        let (plan, mut last) = (self.plan, None);
        let mut slot_of = move |stored: &Stored| {
            let slot = Slot {
                row: plan.dataset.position(&stored.id)?,
                sample: stored.sample,
                stage: Slot::GRADING,
            };
            let due = !stored.is_graded
                && grader.applies(plan.dataset.gold(slot.row))
                && plan.allows(slot);
            // Rows are out of order only while another program holds the file; a later run scores them.
            let fit =
                due && last < Some(slot) && self.states.borrow().get(slot) != SlotState::Changed;
            fit.then(|| *last.insert(slot))
        };
        let answers = Answers::open(table, &plan.dataset, !plan.spec.files.raw_cells)?;
        Ok(answers.filter_map(move |stored| {
            stored
                .map(|stored| Some((slot_of(&stored)?, stored)))
                .transpose()
        }))
    }

    fn tell_of_failures(&self, grader: &Grader) -> Result<()> {
        let rows = self
            .ungraded(self.store.table(), grader)?
            .filter_map(Result::ok);
        let mut failed = rows.filter_map(|(_, row)| {
            Some((
                row.outcome.reason.strip_prefix(NOT_SCORED)?.to_owned(),
                row.id,
            ))
        });
        if let Some((why, id)) = failed.next() {
            tracing::warn!(
                "the scorer failed on {}, which the scores leave out (ID {id}: {why}). The answers are kept; running again scores them",
                counted(1 + failed.count() as u64, "row")
            );
        }
        Ok(())
    }
}

/// `--strict_report`: every row of the run is scored, and by one configuration.
pub fn check_strictly(metrics: Option<&Map<String, Value>>) -> Result<()> {
    let metrics = Value::from(
        metrics
            .context("--strict_report: nothing is scored")?
            .clone(),
    );
    let scored = metrics["answered_only"]["total_examples"]
        .as_u64()
        .unwrap_or(0);
    let total = metrics["rows_total"]
        .as_u64()
        .max(metrics["outcomes"]["total"].as_u64())
        .unwrap_or(0);
    ensure!(
        scored == total,
        "--strict_report: only {scored} of {total} rows are answered and scored"
    );
    let configurations = metrics["segments"].as_array().map_or(1, Vec::len);
    ensure!(
        configurations <= 1,
        "--strict_report: the rows were answered under {configurations} configurations"
    );
    Ok(())
}
