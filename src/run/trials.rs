//! `<run_id>.jsonl`, with a line for each task and sample. It is made from the output and its log.

use std::io::Write;

use anyhow::{Result, ensure};
use serde::Serialize;

use super::CheckedJob;
use crate::output;
use crate::paths::{self, Artifacts};
use crate::record::{Grade, Outcome, Status, UNCLASSIFIED, in_context};
use crate::scorer::NOT_SCORED;
use crate::study::{Rows, ScoreOptions};

#[derive(Serialize)]
struct Line<'a> {
    run_id: &'a str,
    task_id: &'a str,
    sample_index: u32,
    problem: &'a str,
    ground_truth: &'a str,
    #[serde(flatten)]
    trial: Trial<'a>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    previous: Vec<Trial<'a>>,
}

#[derive(Serialize)]
struct Trial<'a> {
    predicted: Option<std::borrow::Cow<'a, str>>,
    correct: Option<bool>,
    score: Option<f64>,
    score_status: &'static str,
    #[serde(skip_serializing_if = "str::is_empty")]
    reason: &'a str,
    response: &'a str,
    usage: Usage,
}

#[derive(Serialize)]
struct Usage {
    prompt_tokens: Option<u64>,
    completion_tokens: Option<u64>,
    total_tokens: Option<u64>,
}

impl<'a> Trial<'a> {
    fn new(outcome: &'a Outcome, grade: Option<Grade>) -> Self {
        let Outcome {
            annotation,
            status,
            reason,
            tokens,
            ..
        } = outcome;
        let failed = status.is_some_and(Status::is_infrastructure_error);
        let grade = grade.filter(|_| !failed);
        Self {
            predicted: Some(annotation.label())
                .filter(|label| *label != UNCLASSIFIED || status.is_none()),
            correct: grade.map(|grade| grade.correct),
            score: grade.map(|grade| grade.score),
            score_status: match status {
                Some(Status::Truncation) => "truncated",
                _ if failed => "provider_error",
                _ if grade.is_some() => "valid_scored",
                _ if reason.starts_with(NOT_SCORED) => "scorer_error",
                _ => "unscored",
            },
            reason,
            response: &annotation.explanation,
            usage: Usage {
                prompt_tokens: tokens.prompt,
                completion_tokens: tokens.completion,
                total_tokens: tokens.total,
            },
        }
    }
}

/// Makes way for a new run's file. One that is there may be the input, or another tool's results.
pub fn clear(plan: &CheckedJob, files: &Artifacts) -> Result<()> {
    let path = files.csv.with_extension("jsonl");
    if plan.job.experiment.run_id.is_none() || !path.exists() {
        return Ok(());
    }
    let is_read = [&plan.input]
        .into_iter()
        .chain(&plan.job.files.labels)
        .any(|read| paths::resolved(read) == paths::resolved(&path));
    ensure!(
        !is_read,
        "{} is read by this run, and would be written too; choose another run_id",
        path.display()
    );
    ensure!(
        plan.job.orders.overwrite,
        "{} exists; choose another run_id, or replace it with --redo-all",
        path.display()
    );
    Ok(std::fs::remove_file(&path)?)
}

pub fn write(plan: &CheckedJob, files: &Artifacts, run_id: &str) -> Result<()> {
    let guarded = !plan.job.files.raw_cells;
    let mut options = ScoreOptions {
        columns: plan.dataset.columns(),
        ..ScoreOptions::default()
    };
    options.table.ours = guarded;
    let (mut rows, mut scratch) = (
        Rows::with_repeats(&(&files.csv).into(), &options)?,
        String::new(),
    );
    let replaced = output::replaced(&files.log)?;
    paths::replace(&files.csv.with_extension("jsonl"), |out| {
        for stored in output::Answers::open(&files.csv, &plan.dataset, guarded)? {
            let (stored, Some(row)) = (stored?, rows.next()?) else {
                break;
            };
            let grade = row.correct().map(|correct| Grade {
                correct,
                score: row.score().unwrap_or(correct.into()),
            });
            let by_label = |outcome: &Outcome| {
                let applies = plan.grader.is_none() && !row.truth().is_empty();
                applies.then(|| {
                    labelmill_stats::same_label(row.truth(), &outcome.annotation.label()).into()
                })
            };
            let earlier = replaced
                .get(&(stored.id, stored.sample))
                .into_iter()
                .flatten();
            let [left, node, right, _] = row.text(&mut scratch);
            let line = Line {
                run_id,
                task_id: row.id(),
                sample_index: row.sample(),
                problem: &in_context([left, node, right]),
                ground_truth: row.truth(),
                trial: Trial::new(&stored.outcome, grade),
                previous: earlier
                    .map(|outcome| Trial::new(outcome, outcome.grade.or_else(|| by_label(outcome))))
                    .collect(),
            };
            serde_json::to_writer(&mut *out, &line)?;
            writeln!(out)?;
        }
        Ok(())
    })
}
