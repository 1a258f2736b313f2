//! Reads finished slots back: the answers that an output holds, and those that its log holds beside them.

use std::collections::HashMap;
use std::path::Path;

use anyhow::Result;
use labelmill_codebook::{Annotation, Cell, CellReader, Question, Response};

use super::SlotState;
use super::csv::saved;
use super::layout::column;
use crate::dataset::{self, Dataset, Row, Source, Table};
use crate::journal::LogReader;
use crate::record::{Grade, LabelAnswer, Outcome, SAMPLE_COLUMN, Slot, Status, Tokens};

/// The rows of an output, in its order.
pub struct Answers {
    table: Table,
    row: Row,
    /// Empty without a codebook.
    questions: Vec<(Question, CellReader)>,
}

/// One row of an output.
pub struct Stored {
    pub id: String,
    pub sample: u32,
    /// Its `grade` is left out; `is_graded` tells whether the row has one.
    pub outcome: Outcome,
    pub is_graded: bool,
}

impl Stored {
    /// `None` if the input lacks the row.
    pub fn slot_in(&self, dataset: &Dataset) -> Option<Slot> {
        Some(Slot {
            row: dataset.position(&self.id)?,
            sample: self.sample,
            stage: 0,
        })
    }
}

impl Answers {
    pub fn open(table: impl Into<Source>, dataset: &Dataset, guarded: bool) -> Result<Self> {
        let table = saved::open(table, dataset, guarded)?;
        let questions = dataset
            .codebook()
            .into_iter()
            .flat_map(|codebook| &codebook.questions);
        let decimal_comma = table.delimiter() == Some(b';');
        let with_reader =
            |question: &Question| (question.clone(), CellReader::new(question, decimal_comma));
        Ok(Self {
            table,
            row: Row::default(),
            questions: questions.map(with_reader).collect(),
        })
    }

    fn cell(&self, name: &str) -> &str {
        column(self.table.header(), name).map_or("", |column| self.row.get(column))
    }

    fn responses(&self, is_whole: bool) -> Vec<Response> {
        let response = |(question, reader): &(Question, CellReader)| {
            let cell = self.cell(&question.prediction_column());
            let value = match reader.read(cell, "") {
                Cell::Value(value) => Some(value),
                _ if cell.is_empty() && is_whole && question.optional => None,
                _ if cell.is_empty() => return None,
                // What a person has typed stays as it is.
                _ => Some(labelmill_codebook::Value::Text(cell.to_owned())),
            };
            Some(Response {
                question: question.name.clone(),
                value,
                confidence: dataset::number(self.cell(&question.confidence_column())),
                ..Response::default()
            })
        };
        self.questions.iter().filter_map(response).collect()
    }

    fn stored(&self) -> Stored {
        let cell = |name| self.cell(name);
        let mut outcome = outcome_of(cell);
        if !self.questions.is_empty() {
            let is_whole = SlotState::under_codebook(outcome.status) == SlotState::Labelled;
            outcome.annotation.responses = self.responses(is_whole);
        }
        let sample = cell(SAMPLE_COLUMN).parse().unwrap_or(0);
        Stored {
            id: cell("ID").to_owned(),
            sample,
            outcome,
            is_graded: !cell("correct").is_empty(),
        }
    }
}

impl Iterator for Answers {
    type Item = Result<Stored>;

    fn next(&mut self) -> Option<Self::Item> {
        self.table
            .read(&mut self.row)
            .map_err(Into::into)
            .map(|more| more.then(|| self.stored()))
            .transpose()
    }
}

/// By ID and sample, the answers that later ones have replaced, oldest first.
pub fn replaced(log: &Path) -> Result<HashMap<(String, u32), Vec<Outcome>>> {
    let log = LogReader::open(log)?;
    let mut answers: HashMap<_, Vec<Outcome>> = HashMap::new();
    log.each(|_, entry| {
        if entry.replaces && entry.stage != Slot::GRADING {
            answers.extend(
                entry
                    .example_id
                    .map(|id| ((id, entry.sample_index), Vec::new())),
            );
        }
    })?;
    if answers.is_empty() {
        return Ok(answers);
    }
    log.each(|_, entry| {
        let key = (
            entry.example_id.clone().unwrap_or_default(),
            entry.sample_index,
        );
        if let Some((outcomes, outcome)) = answers
            .get_mut(&key)
            .zip(entry.outcome().filter(|outcome| !outcome.draft))
        {
            outcomes.pop_if(|_| entry.stage == Slot::GRADING);
            outcomes.push(outcome);
        }
    })?;
    answers
        .values_mut()
        .for_each(|outcomes| drop(outcomes.pop()));
    Ok(answers)
}

/// The grades that a log holds, each with its reason, by [`grade_key`].
pub fn grades(log: &Path) -> Result<HashMap<u64, (Grade, String)>> {
    let mut grades = HashMap::new();
    LogReader::open(log)?.each(|_, entry| {
        if let (Some(id), Some(end), Some(outcome)) =
            (&entry.example_id, &entry.final_prediction, entry.outcome())
        {
            let key = grade_key(
                id,
                entry.sample_index,
                end.truth().unwrap_or(""),
                &end.label,
            );
            grades.extend(outcome.grade.map(|grade| (key, (grade, outcome.reason))));
        }
    })?;
    Ok(grades)
}

/// Identifies what a grade was given for.
pub fn grade_key(id: &str, sample: u32, truth: &str, answer: &str) -> u64 {
    crate::record::text_hash([id, &sample.to_string(), truth, answer])
}

/// The outcome in a row whose cells `cell` gives by name, without its grade.
pub fn outcome_of<'a>(cell: impl Fn(&'static str) -> &'a str) -> Outcome {
    let tokens = |name| cell(name).parse().ok();
    Outcome {
        annotation: Annotation::from(LabelAnswer {
            label: cell("prediction").to_owned(),
            explanation: cell("explanation").to_owned(),
            confidence: dataset::number(cell("confidence")),
            node_echo: cell("nodeEcho").to_owned(),
            span_source: cell("spanSource").to_owned(),
            label_logprob: dataset::number(cell("labelLogProb")),
        }),
        status: Status::parse(cell("validatorStatus")),
        reason: cell("validatorReason").to_owned(),
        tokens: Tokens {
            prompt: tokens("promptTokens"),
            completion: tokens("completionTokens"),
            total: tokens("totalTokens"),
        },
        answered_by: cell(crate::record::TIER_COLUMN).to_owned(),
        ..Outcome::default()
    }
}
