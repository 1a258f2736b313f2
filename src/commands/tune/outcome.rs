//! How answers are scored, and what a tuning reports.

use std::fmt;
use std::path::PathBuf;

use anyhow::{Context, Result};
use labelmill_codebook::{Annotation, Codebook, Gold, Kind, Value};
use labelmill_stats::paired::all_pairs;
use labelmill_stats::{Names, Observation};
use serde::Serialize;

use super::search::Found;
use super::split::Split;
use super::steps::Answer;
use crate::figures::{counted, dollars, p_value, percent, printable};

/// For each question that has gold, its place and whether the answer is right.
pub fn verdicts<'a>(
    codebook: &'a Codebook,
    gold: &'a Gold,
    answer: &'a Annotation,
) -> impl Iterator<Item = (usize, bool)> + 'a {
    codebook
        .questions
        .iter()
        .enumerate()
        .filter_map(|(place, question)| {
            let plain = |value: &Value| match question.kind {
                Kind::Text => value
                    .cell()
                    .to_lowercase()
                    .split_whitespace()
                    .collect::<Vec<_>>()
                    .join(" "),
                _ => value.cell().into_owned(),
            };
            let given = answer
                .get(&question.name)
                .and_then(|response| response.value.as_ref());
            Some((place, Some(plain(gold.get(place)?)) == given.map(plain)))
        })
}

/// The share of a row's gold answers that were given.
pub fn row_score(codebook: &Codebook, gold: &Gold, answer: &Annotation) -> f64 {
    let verdicts: Vec<bool> = verdicts(codebook, gold, answer)
        .map(|(_, is_right)| is_right)
        .collect();
    verdicts.iter().filter(|is_right| **is_right).count() as f64 / verdicts.len().max(1) as f64
}

/// What `tune` came to. It displays as the command prints it.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Tuning {
    /// The share of the test rows' gold answers that the first codebook got.
    pub before: f64,
    /// The same for the best codebook of the search.
    pub after: f64,
    /// A 95% interval for `after` less `before`.
    pub difference_interval: Option<[f64; 2]>,
    /// Two-sided, for no difference.
    pub p_value: Option<f64>,
    /// Where `p_value` comes from: `mcnemar_exact`, or `paired_t` where answers share a row, text or cluster.
    pub test: &'static str,
    /// Whether the test shows a gain, at p < 0.05.
    pub improved: bool,
    /// The test rows that were answered under both codebooks.
    pub test_ids: Vec<String>,
    /// The rows whose mistakes the reflecting model could see.
    pub training_ids: Vec<String>,
    /// The rows that chose among the rewritings.
    pub validation_ids: Vec<String>,
    /// The rewritings that were asked for.
    pub proposals: usize,
    /// Those that did better on the rows that they were made from.
    pub accepted: usize,
    /// How the best codebook differs from the first.
    pub changes: Vec<Change>,
    /// What was written: the best codebook if it `improved`, else the first.
    #[serde(skip)]
    pub codebook: Codebook,
    /// Where it was written.
    pub output: PathBuf,
    /// With what earlier calls paid.
    pub cost_usd: f64,
}

/// One text that differs between two codebooks.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Change {
    /// `instructions`, or a question and its label.
    pub part: String,
    /// In the first codebook.
    pub before: String,
    /// In the best.
    pub after: String,
}

impl Tuning {
    pub(super) fn new(
        original: &Codebook,
        found: &Found,
        split: &Split,
        answers: [&[Answer]; 2],
    ) -> Result<Self> {
        let (mut observed, mut test_ids) = ([Vec::new(), Vec::new()], Vec::new());
        for (place, row) in split.test.iter().enumerate() {
            let [Some(before), Some(after)] = answers.map(|answers| answers[place].as_ref()) else {
                continue;
            };
            test_ids.push(row.item.id.clone());
            for (observed, answer) in observed.iter_mut().zip([before, after]) {
                for (_, is_right) in verdicts(original, &row.gold, answer) {
                    observed.push(observation(observed.len(), row.group, is_right));
                }
            }
        }
        let pair = all_pairs(
            2,
            |run| observed[run].iter().copied(),
            &Names::default(),
            None,
        )
        .pop();
        let pair = pair.filter(|_| !test_ids.is_empty());
        let pair = pair.context(
            "every request about the test rows failed; the same command asks them again",
        )?;
        let [before, after] = observed
            .each_ref()
            .map(|rows| rows.iter().map(|row| row.score).sum::<f64>() / rows.len() as f64);
        let improved = pair.winner() == Some(1);
        let mut codebook = original.clone();
        if improved {
            codebook = found.best.clone();
            codebook.tuned_on.extend(
                split
                    .training
                    .iter()
                    .chain(&split.validation)
                    .map(|row| row.item.text_key()),
            );
            codebook.tuned_on.sort_unstable();
            codebook.tuned_on.dedup();
        }
        let [training_ids, validation_ids] = [&split.training, &split.validation]
            .map(|rows| rows.iter().map(|row| row.item.id.clone()).collect());
        Ok(Self {
            before,
            after,
            difference_interval: pair.interval,
            p_value: pair.p_value,
            test: pair.test,
            improved,
            test_ids,
            training_ids,
            validation_ids,
            proposals: found.proposals,
            accepted: found.accepted,
            changes: changes(original, &found.best),
            codebook,
            output: PathBuf::new(),
            cost_usd: 0.0,
        })
    }
}

fn observation(task: usize, group: usize, is_right: bool) -> Observation {
    Observation {
        task: task as u64,
        cluster: group as u64,
        group: 0,
        truth: 0,
        prediction: 0,
        correct: Some(is_right),
        failed: false,
        score: is_right.into(),
        confidence: None,
        weight: 1.0,
    }
}

fn changes(first: &Codebook, best: &Codebook) -> Vec<Change> {
    let change = |part: String, before: &String, after: &String| Change {
        part,
        before: before.clone(),
        after: after.clone(),
    };
    let mut changes = vec![change(
        "instructions".to_owned(),
        &first.instructions,
        &best.instructions,
    )];
    for (question, rewritten) in first.questions.iter().zip(&best.questions) {
        for (old, new) in question.labels.iter().zip(&rewritten.labels) {
            changes.push(change(
                format!("{}: {}", question.name, old.name),
                &old.definition,
                &new.definition,
            ));
        }
    }
    changes.retain(|change| change.before != change.after);
    changes
}

impl fmt::Display for Tuning {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        for Change {
            part,
            before,
            after,
        } in &self.changes
        {
            writeln!(out, "{}", printable(part))?;
            for line in before
                .lines()
                .filter(|line| !after.lines().any(|kept| kept == *line))
            {
                writeln!(out, "  - {}", printable(line))?;
            }
            for line in after.lines() {
                let mark = if before.lines().any(|kept| kept == line) {
                    ' '
                } else {
                    '+'
                };
                writeln!(out, "  {mark} {}", printable(line))?;
            }
            writeln!(out)?;
        }
        let (rows, output) = (
            counted(self.test_ids.len() as u64, "test row"),
            self.output.display(),
        );
        if self.changes.is_empty() {
            writeln!(
                out,
                "No rewriting beat the first codebook, which has {} right on {rows}.",
                percent(self.before)
            )?;
        } else {
            write!(
                out,
                "On {rows}: {} right before, {} after",
                percent(self.before),
                percent(self.after)
            )?;
            if let Some([low, high]) = self.difference_interval {
                write!(
                    out,
                    "; the difference is {:+.1} to {:+.1} points (95% interval)",
                    100.0 * low,
                    100.0 * high
                )?;
            }
            writeln!(out, ", p {}.", p_value(self.p_value))?;
        }
        match self.improved {
            true => writeln!(
                out,
                "That is a real gain. Use it with --codebook {output}; scores then leave out the rows that it learnt from."
            )?,
            false => writeln!(
                out,
                "There is no real gain, so {output} holds the original codebook."
            )?,
        }
        writeln!(
            out,
            "Tried {} for {}.",
            counted(self.proposals as u64, "rewriting"),
            dollars(&self.cost_usd.into())
        )
    }
}
