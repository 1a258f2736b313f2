//! Finds the columns of any table of truths and predictions.

use std::ops::Range;

use anyhow::{Context, Result, bail, ensure};

use super::ScoreOptions;
use crate::dataset::{
    ColumnChoice, FINAL_COLUMNS, GoldFile, Layout, PROBABILITY_COLUMN, RENAMED, Row, Table,
    final_columns,
};
use crate::record::{ConfidenceFrom, GRADE_COLUMNS, RESULT_COLUMNS, SAMPLE_COLUMN, TaskKind};
use labelmill_codebook::Codebook;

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
    pub prediction: usize,
    /// In one of our outputs, the input's columns are those before this one.
    pub first_result: usize,
    /// For each question of a codebook.
    pub questions: Vec<QuestionColumns>,
    pub explanation: Option<usize>,
    pub confidence: Option<usize>,
    pub status: Option<usize>,
    pub sample: Option<usize>,
    pub correct: Option<usize>,
    pub score: Option<usize>,
    /// `None` if the table has no text.
    pub layout: Option<Layout>,
}

/// Where a question's gold and answers are.
#[derive(Clone, Copy)]
pub struct QuestionColumns {
    pub gold: Option<usize>,
    /// Says whose each gold answer is, in a final dataset.
    pub whose: Option<usize>,
    pub prediction: Option<usize>,
    pub confidence: Option<usize>,
}

impl QuestionColumns {
    pub fn gold_in<'a>(&self, row: &'a Row) -> Option<&'a str> {
        let is_gold = self.whose.is_none_or(|column| row.get(column) == "person");
        Some(if is_gold { row.get(self.gold?) } else { "" })
    }
}

impl Columns {
    /// The columns that name a row's pictures or documents.
    pub(super) fn files(&self) -> &[usize] {
        self.layout.as_ref().map_or(&[], |layout| &layout.files)
    }

    /// The names under which a row's text is shown to a person, and those parts of `Record::text`.
    pub(super) fn texts(&self) -> (&'static [&'static str], Range<usize>) {
        match self.layout.as_ref().map(Layout::kind) {
            Some(TaskKind::Span) => (&["leftContext", "node", "rightContext", "info"], 0..4),
            _ => (&["text"], 1..2),
        }
    }

    pub(super) fn detect(table: &Table, options: &ScoreOptions) -> Result<Self> {
        if let Some((codebook, place)) = options.viewed()? {
            return Self::of_question(table, options, codebook, place);
        }
        let header = table.header();
        let usual = PREDICTION_NAMES.iter().find_map(|name| table.column(name));
        let prediction = match (&options.prediction_column, usual) {
            (Some(name), _) => named(table, name, "--prediction_column")?,
            (None, Some(column)) => column,
            (None, None) if has_questions(header) => bail!(
                "it holds the answers to a codebook's questions; name that codebook with --codebook"
            ),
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
        let choice = &own_columns(table, options)?;
        let mut input = without_results(&header[..input_ends]);
        // In a spreadsheet, people move columns and add their gold labels at the far right.
        let found = [choice.id_in(&input), choice.truth_in(&input)];
        if !found.iter().all(|column| matches!(column, Ok(Some(_)))) {
            input = without_results(header);
        }
        let truth = match choice
            .truth_column
            .as_deref()
            .and_then(|name| table.column(name))
        {
            Some(column) => Some(column),
            None => choice.truth_in(&input)?.or_else(|| table.column("y_true")),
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
        let chance = chance_column(table, options)
            .filter(|_| whose.is_some() || table.column(FINAL_COLUMNS[1]).is_none());
        Ok(Self {
            chance,
            id: choice.id_in(&input)?,
            whose,
            is_ours: ["validatorStatus", super::vote::VOTES_COLUMN]
                .iter()
                .any(|name| table.column(name).is_some()),
            truth,
            prediction,
            first_result: prediction,
            questions: Vec::new(),
            explanation: result("explanation"),
            confidence,
            status,
            sample: table.column(SAMPLE_COLUMN),
            correct,
            score: correct.and(score),
            layout: Layout::detect(&input, choice)
                .ok()
                .filter(|layout| !layout.shown_columns().contains(&prediction)),
        })
    }

    fn of_question(
        table: &Table,
        options: &ScoreOptions,
        codebook: &Codebook,
        place: usize,
    ) -> Result<Self> {
        let header = table.header();
        let is_ours = ["validatorStatus", super::vote::VOTES_COLUMN]
            .iter()
            .any(|name| table.column(name).is_some());
        let mut questions = Vec::new();
        for question in &codebook.questions {
            let own = table.column(&question.prediction_column());
            let other = question
                .prediction
                .as_deref()
                .and_then(|name| table.column(name));
            let prediction = if is_ours {
                own.or(other)
            } else {
                other.or(own)
            };
            let [last, whose] = final_columns(&question.name).map(|name| table.column(&name));
            questions.push(QuestionColumns {
                gold: last
                    .filter(|_| whose.is_some())
                    .or(table.column(question.gold_column())),
                whose: whose.filter(|_| last.is_some()),
                prediction,
                confidence: table
                    .column(&question.confidence_column())
                    .filter(|_| prediction == own),
            });
        }
        let results = questions
            .iter()
            .flat_map(|columns| [columns.prediction, columns.confidence]);
        let first_result = results.flatten().min().unwrap_or(header.len());
        let (question, usual) = (&codebook.questions[place], questions[place].prediction);
        let truth_column = options.columns.truth_column.as_deref();
        if truth_column == Some("none") && table.column("none").is_none() {
            questions.iter_mut().for_each(|columns| columns.gold = None);
        } else if let Some(name) = truth_column {
            (questions[place].gold, questions[place].whose) =
                (Some(named(table, name, "--truth_column")?), None);
        }
        let own = &mut questions[place];
        if let Some(name) = &options.prediction_column {
            own.prediction = Some(named(table, name, "--prediction_column")?);
            own.confidence = own.confidence.filter(|_| own.prediction == usual);
        }
        if let Some(name) = &options.confidence_column {
            own.confidence = Some(named(table, name, "--confidence_column")?);
        }
        let own = *own;
        let Some(prediction) = own.prediction else {
            bail!(
                "no column is called {}; in the codebook, name the one that holds the answers to {} under `prediction`. The columns are {}",
                question
                    .prediction
                    .clone()
                    .unwrap_or_else(|| question.prediction_column()),
                question.name,
                listed(header)
            );
        };
        ensure!(
            own.gold != own.prediction,
            "the column {} cannot be scored against itself; in the codebook, name two under `gold` and `prediction`",
            header[prediction]
        );
        ensure!(
            own.gold.is_some()
                || question.gold.is_none()
                || truth_column.is_some()
                || options.labels.is_some()
                || is_ours,
            "the codebook takes the gold of {} from the column {}, which is not there; the columns are {}",
            question.name,
            question.gold_column(),
            listed(header)
        );
        // Status and explanation describe the model's own answers, not another column.
        let result = |name| table.column(name).filter(|_| own.prediction == usual);
        let mut input = header.to_vec();
        let taken = questions
            .iter()
            .flat_map(|columns| [columns.gold, columns.prediction, columns.confidence]);
        taken.flatten().for_each(|column| input[column].clear());
        let choice = ColumnChoice {
            truth_column: Some("none".to_owned()),
            ..options.columns.clone()
        };
        Ok(Self {
            id: choice.id_in(&input)?,
            truth: own.gold,
            whose: own.whose,
            chance: chance_column(table, options),
            is_ours: is_ours && own.prediction == usual,
            prediction,
            first_result,
            questions,
            explanation: result("explanation"),
            confidence: own.confidence,
            status: result("validatorStatus"),
            sample: table.column(SAMPLE_COLUMN),
            layout: Layout::detect(&input, &choice).ok(),
            ..Self::default()
        })
    }
}

/// The options for the table itself: `--truth_column` may be about the file of gold alone.
fn own_columns(table: &Table, options: &ScoreOptions) -> Result<ColumnChoice> {
    let mut choice = options.columns.clone();
    // A final dataset still has the input's column of gold, but holds more.
    let [label, whose] = FINAL_COLUMNS.map(|name| table.column(name));
    let scored = options
        .prediction_column
        .as_ref()
        .and_then(|name| table.column(name));
    if label.and(whose).is_some() && label != scored {
        choice
            .truth_column
            .get_or_insert(FINAL_COLUMNS[0].to_owned());
    }
    if let (Some(name), Some(gold)) = (&choice.truth_column, &options.labels)
        && table.column(name).is_none()
        && GoldFile::table(gold, &options.table)?
            .column(name)
            .is_some()
    {
        choice.truth_column = None;
    }
    Ok(choice)
}

/// An output has its input's chances under another name, so that it is not taken for a sheet.
fn chance_column(table: &Table, options: &ScoreOptions) -> Option<usize> {
    if options.labels.is_some() || options.ignores_own_chances {
        return None;
    }
    let of_input = || table.column(&format!("{RENAMED}{PROBABILITY_COLUMN}"));
    table.column(PROBABILITY_COLUMN).or_else(of_input)
}

/// Whether these are the columns of an output that was made with a codebook.
pub(super) fn has_questions(header: &[String]) -> bool {
    let has = |wanted: &str| header.iter().any(|name| name == wanted);
    has("validatorStatus")
        && !has("prediction")
        && header.iter().any(|name| name.ends_with("_prediction"))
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
