//! A run's scorer: made from its options, and taken over the answers that have no grade yet.

use std::rc::Rc;
use std::sync::Arc;

use anyhow::{Context as _, Result, bail, ensure};
use serde_json::{Map, Value};

use super::estimate::Tokens;
use super::{CheckedJob, Model, Session};
use crate::agents::isolation;
use crate::answerers::Scoring;
use crate::compat::stored::{Metrics, Scored};
use crate::dataset::Dataset;
use crate::engine::{Answerer, Earlier, Policy, Rules, SlotWork, Work};
use crate::figures::counted;
use crate::job::{Grading, Job, LogDetail, Scorer};
use crate::output::{Answers, SlotState, Stored};
use crate::paths::{self, Artifacts};
use crate::platform::command_line;
use crate::record::{Slot, UNCLASSIFIED};
use crate::scorer::{self, Grader, Judge, NOT_SCORED, Program};

pub fn grader(job: &Job, model: &Model, dataset: &Dataset) -> Result<Option<Grader>> {
    let grading = &job.grading;
    if let Some(function) = &grading.function {
        return Ok(Some(Grader::Function(function.clone())));
    }
    Ok(match grading.scorer {
        Some(Scorer::LlmJudge) => Some(Grader::Judge(
            Judge::new(grading.judge_prompt.as_deref(), dataset.clone()).into(),
        )),
        Some(Scorer::Command) => Some(Grader::Program(Box::new(Program::new(isolation::scorer(
            job,
            super::validator::secret_variables(model),
        )?)))),
        _ => grading.rule().map(Grader::Rule),
    })
}

/// Two scorers' grades in one column would make a score that means nothing.
pub fn refuse_another_scorer(
    plan: &CheckedJob,
    files: &Artifacts,
    earlier: &Map<String, Value>,
) -> Result<()> {
    let Some(setting) = Grading::difference(earlier, &plan.config).filter(|_| files.csv.exists())
    else {
        return Ok(());
    };
    for stored in Answers::open(&files.csv, &plan.dataset, !plan.job.files.raw_cells)? {
        let Stored {
            is_graded, outcome, ..
        } = stored?;
        if is_graded && outcome.annotation.label() != UNCLASSIFIED {
            let command = command_line(&[
                "labelmill",
                "regrade",
                &paths::stored(&files.csv),
                "--scorer",
                "NAME",
            ]);
            bail!(
                "the scorer has changed since {} was scored ({setting}). Put it back, or start again with \
                 --overwrite; `{command}` scores the same answers with a named scorer, and asks nothing again",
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
            .as_ref()
            .filter(|_| !self.stop.is_ordered())
        else {
            return Ok(());
        };
        let count = self
            .ungraded(grader)?
            .try_fold(0, |count, row| row.map(|_| count + 1))?;
        if count == 0 {
            return Ok(());
        }
        self.prepare_scorer(grader)?;
        let job = &self.plan.job;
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
                Rc::new(Scoring {
                    grader: Arc::clone(grader),
                    concurrency: match **grader {
                        Grader::Rule(_) => 256,
                        // It need not be safe to call twice at once.
                        Grader::Function(_) => 1,
                        _ => cores.min(job.pacing.threads.unwrap_or(cores)),
                    },
                    stop: self.stop.clone(),
                })
            }
        };
        let usual = self.policy(model);
        let policy = Policy {
            rules: Rules {
                validation: None,
                ..usual.rules
            },
            proven: false,
            log_detail: match model.judge {
                Some(_) => job.logging.prompt_log_detail,
                None => LogDetail::Compact,
            },
            hopeless_after: usual.hopeless_after.filter(|_| model.judge.is_some()),
            ..usual
        };
        let mut examples = self.examples()?;
        let slots = self.ungraded(grader)?.map(|row| {
            let (slot, Stored { outcome, .. }) = row?;
            let example = examples(slot.row).context("the input has changed during the run")??;
            let is_repeat = outcome.reason.starts_with(NOT_SCORED);
            let earlier = match grader.at_once(&example, &outcome) {
                Some(grade) => Earlier {
                    outcome: scorer::with_grade(outcome, Some(grade), String::new()),
                    is_final: true,
                },
                None => Earlier {
                    outcome,
                    is_final: false,
                },
            };
            Ok(SlotWork {
                example,
                slot,
                replaces: true,
                is_repeat,
                earlier: Some(earlier.into()),
            })
        });
        let work = Work {
            task: match &**grader {
                Grader::Judge(judge) => Arc::clone(judge) as _,
                _ => Arc::clone(&self.plan.task),
            },
            stage: Slot::GRADING,
            finish: Rc::new(|_, _, answered, judged| {
                scorer::graded(answered.unwrap_or_default(), judged)
            }),
        };
        self.drive(work, &answerer, slots, count, policy).await;
        self.store.settle()?;
        self.tell_of_failures(grader)
    }

    /// The rows of the output that are still to be scored, in input order.
    fn ungraded(&self, grader: &Grader) -> Result<impl Iterator<Item = Result<(Slot, Stored)>>> {
        self.stored_answers(move |(slot, stored)| {
            !stored.is_graded
                && grader.applies(self.plan.dataset.gold(slot.row))
                && self.plan.allows(*slot)
                && self.states.borrow().get(*slot) != SlotState::Changed
        })
    }

    fn tell_of_failures(&self, grader: &Grader) -> Result<()> {
        let rows = self.ungraded(grader)?.filter_map(Result::ok);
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
    let metrics = metrics.context("--strict_report: nothing is scored")?;
    let (run, scores) = (Metrics::from(metrics), Scored::from(metrics));
    let scored = scores
        .answered_only
        .map_or(0, |answered| answered.total_examples);
    let total = run.rows_total.max(run.outcomes.total).unwrap_or(0);
    ensure!(
        scored == total,
        "--strict_report: only {scored} of {total} rows are answered and scored"
    );
    let configurations = run.segments.len();
    ensure!(
        configurations <= 1,
        "--strict_report: the rows were answered under {configurations} configurations"
    );
    Ok(())
}
