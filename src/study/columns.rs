//! Finds the columns of any table of truths and predictions.

use std::ops::Range;

use anyhow::{Context, Result, bail, ensure};

use super::ScoreOptions;
use crate::dataset::{FINAL_COLUMNS, Layout, PROBABILITY_COLUMN, Table};
use crate::record::{ConfidenceFrom, GRADE_COLUMNS, RESULT_COLUMNS, SAMPLE_COLUMN, TaskKind};

const PREDICTION_NAMES: [&str; 5] = [
    "prediction",
    "predicted",
    "pred",
    "predictedLabel",
    "y_pred",
];

/// Which column is which.
#[derive(Default)]
pub struct Columns {
    pub id: Option<usize>,
    pub truth: Option<usize>,
    /// Says whose each gold label is, in a final dataset.
    pub whose: Option<usize>,
    /// The chance that each row had of getting the table's own gold label.
    pub chance: Option<usize>,
    /// A run wrote the table, or it was made from a run's.
    pub is_ours: bool,
    /// In one of our outputs, the input's columns are those before this one.
    pub prediction: usize,
    pub explanation: Option<usize>,
    pub confidence: Option<usize>,
    pub status: Option<usize>,
    pub sample: Option<usize>,
    pub correct: Option<usize>,
    pub score: Option<usize>,
    /// `None` if the table has no text.
    pub layout: Option<Layout>,
}

impl Columns {
    /// The names under which a row's text is shown to a person, and those parts of `Record::text`.
    pub(super) fn texts(&self) -> (&'static [&'static str], Range<usize>) {
        match self.layout.as_ref().map(Layout::kind) {
            Some(TaskKind::Span) => (&["leftContext", "node", "rightContext", "info"], 0..4),
            _ => (&["text"], 1..2),
        }
    }

    pub(super) fn detect(table: &Table, options: &ScoreOptions) -> Result<Self> {
        let header = table.header();
        let usual = PREDICTION_NAMES.iter().find_map(|name| table.column(name));
        let prediction = match (&options.prediction_column, usual) {
            (Some(name), _) => named(table, name, "--prediction_column")?,
            (None, Some(column)) => column,
            (None, None) => bail!(
                "no column is called prediction; name the one to score with --prediction_column. The columns are {}",
                listed(header)
            ),
        };
        // Confidence, status and grades describe the model's own prediction, not another column.
        let result = |name| {
            table
                .column(name)
                .filter(|&column| column != prediction && usual.is_none_or(|own| own == prediction))
        };
        let status = result("validatorStatus");
        let input_ends = usual
            .filter(|_| table.column("validatorStatus").is_some())
            .unwrap_or(header.len());
        let without_results = |columns: &[String]| {
            let is_result = |column: usize| {
                column == prediction
                    || (column >= input_ends && RESULT_COLUMNS.contains(&&*header[column]))
            };
            let name = |(column, name): (usize, &String)| {
                if is_result(column) {
                    String::new()
                } else {
                    name.clone()
                }
            };
            columns.iter().enumerate().map(name).collect::<Vec<_>>()
        };
        let mut input = without_results(&header[..input_ends]);
        // In a spreadsheet, people move columns and add their gold labels at the far right.
        let found = [
            options.columns.id_in(&input),
            options.columns.truth_in(&input),
        ];
        if !found.iter().all(|column| matches!(column, Ok(Some(_)))) {
            input = without_results(header);
        }
        let truth = match options
            .columns
            .truth_column
            .as_deref()
            .and_then(|name| table.column(name))
        {
            Some(column) => Some(column),
            None => options
                .columns
                .truth_in(&input)?
                .or_else(|| table.column("y_true")),
        };
        ensure!(
            truth != Some(prediction),
            "the column {} cannot be scored against itself; name two with --truth_column and --prediction_column",
            header[prediction]
        );
        let [correct, score] = GRADE_COLUMNS.map(|name| {
            result(name).filter(|&column| column > prediction && Some(column) != truth)
        });
        let confidence = match (&options.confidence_column, options.confidence_from) {
            (Some(name), _) => Some(named(table, name, "--confidence_column")?),
            (None, ConfidenceFrom::Stated) => result("confidence"),
            (None, ConfidenceFrom::Logprobs) => result("labelProbability"),
        };
        let whose = crate::dataset::source_column(table, truth);
        // A final dataset's chances are those of its final labels.
        let chance = table
            .column(PROBABILITY_COLUMN)
            .filter(|_| whose.is_some() || table.column(FINAL_COLUMNS[1]).is_none());
        Ok(Self {
            chance: chance.filter(|_| options.labels.is_none()),
            id: options.columns.id_in(&input)?,
            whose,
            is_ours: ["validatorStatus", super::vote::VOTES_COLUMN]
                .iter()
                .any(|name| table.column(name).is_some()),
            truth,
            prediction,
            explanation: result("explanation"),
            confidence,
            status,
            sample: table.column(SAMPLE_COLUMN),
            correct,
            score: correct.and(score),
            layout: Layout::detect(&input, &options.columns).ok(),
        })
    }
}

pub(super) fn named(table: &Table, name: &str, flag: &str) -> Result<usize> {
    table.column(name).with_context(|| {
        format!(
            "{flag}: no column is called {name}; the columns are {}",
            listed(table.header())
        )
    })
}

fn listed(header: &[String]) -> String {
    let more = if header.len() > 30 { ", …" } else { "" };
    header[..header.len().min(30)].join(", ") + more
}
