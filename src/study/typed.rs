//! A run's rows as typed columns, for data frames.

use labelmill_codebook::{Cell, CellReader, Kind, Question, UNCLASSIFIED};
use serde::Serialize;
use serde_json::{Value, json};

use super::Run;
use crate::dataset::{Row, Table, number};
use crate::record::SAMPLE_COLUMN;
use crate::{ErrorKind, OrKind, Result};

/// What the values of a [`Column`] are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ColumnType {
    /// Any text.
    Text,
    /// One label.
    Label,
    /// One of some ordered labels.
    Scale,
    /// A list of labels.
    Labels,
    /// A list of objects with `start`, `end`, `label` and `quote`.
    Spans,
    /// A number.
    Number,
    /// A whole number.
    Integer,
    /// True or false.
    Boolean,
}

/// One column of an output.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Column {
    /// As in the file.
    pub name: String,
    /// An input's columns are all text.
    #[serde(rename = "type")]
    pub kind: ColumnType,
    /// The labels that it can hold, in order; empty if there is no such list.
    pub labels: Vec<String>,
    /// Whether the run has filled it, and not the input.
    pub is_result: bool,
    /// Null stands for an empty cell, and for a row that the model did not label.
    pub values: Vec<Value>,
    #[serde(skip)]
    question: Option<Question>,
}

impl Column {
    /// The result column `name`, with no values.
    pub(crate) fn of_result(name: &str, questions: &[Question], label_set: &[String]) -> Self {
        let question = questions
            .iter()
            .find(|question| question.prediction_column() == name);
        let is_confidence = questions
            .iter()
            .any(|question| question.confidence_column() == name);
        let kind = match (question.map(|question| question.kind), name) {
            (Some(Kind::Choice), _) | (None, "prediction") => ColumnType::Label,
            (Some(Kind::Scale), _) => ColumnType::Scale,
            (Some(Kind::Many { .. }), _) => ColumnType::Labels,
            (Some(Kind::Spans), _) => ColumnType::Spans,
            (Some(Kind::Number { integer: true, .. }), _) => ColumnType::Integer,
            (Some(Kind::Number { .. }), _) => ColumnType::Number,
            (None, "confidence" | "labelLogProb" | "labelProbability" | "score") => {
                ColumnType::Number
            }
            (None, "promptTokens" | "completionTokens" | "totalTokens" | SAMPLE_COLUMN) => {
                ColumnType::Integer
            }
            (None, "correct") => ColumnType::Boolean,
            _ if is_confidence => ColumnType::Number,
            _ => ColumnType::Text,
        };
        let labels = match question {
            Some(question) => question
                .labels
                .iter()
                .map(|label| label.name.clone())
                .collect(),
            None if kind == ColumnType::Label => label_set.to_vec(),
            None => Vec::new(),
        };
        Self {
            kind,
            labels,
            is_result: true,
            question: question.cloned(),
            ..Self::of_input(name)
        }
    }

    fn of_input(name: &str) -> Self {
        Self {
            name: name.to_owned(),
            kind: ColumnType::Text,
            labels: Vec::new(),
            is_result: false,
            values: Vec::new(),
            question: None,
        }
    }

    /// A cell that is not of the column's type has been edited, and stays text.
    fn read(&self, cell: &str, reader: Option<&CellReader>) -> Value {
        let is_label = || self.labels.iter().any(|label| label == cell);
        let typed = match self.kind {
            _ if cell.is_empty() => Some(Value::Null),
            ColumnType::Label if cell == UNCLASSIFIED && !is_label() => Some(Value::Null),
            ColumnType::Text | ColumnType::Label | ColumnType::Scale => None,
            ColumnType::Number => number(cell).map(Value::from),
            ColumnType::Integer => cell.parse::<i64>().ok().map(Value::from),
            ColumnType::Boolean => cell.to_lowercase().parse::<bool>().ok().map(Value::from),
            ColumnType::Labels | ColumnType::Spans => {
                match reader.map(|reader| reader.read(cell, "")) {
                    Some(Cell::Value(value)) => Some(json!(value)),
                    _ => None,
                }
            }
        };
        typed.unwrap_or_else(|| cell.into())
    }
}

impl Run {
    /// Its rows, a column at a time. With `only_results`, the input's columns but for `ID` are left out.
    pub fn columns(&self, only_results: bool) -> Result<Vec<Column>> {
        let mut all = Vec::new();
        self.each_chunk(only_results, usize::MAX, |columns| {
            all = columns;
            Ok(())
        })
        .or_kind(ErrorKind::Input)?;
        Ok(all)
    }

    /// Gives [`Self::columns`] of up to `max_rows` rows at a time, and once at least.
    pub(crate) fn each_chunk(
        &self,
        only_results: bool,
        max_rows: usize,
        mut take: impl FnMut(Vec<Column>) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        let mut table = Table::open(&self.source, &self.options.table)?;
        let codebook = self.codebook();
        let questions = codebook
            .as_ref()
            .map_or(&[][..], |codebook| &codebook.questions);
        let label_set = self.options.gold.label_set.as_deref().unwrap_or_default();
        let first = questions
            .first()
            .map_or("prediction".to_owned(), Question::prediction_column);
        let first_result = table.column(&first).unwrap_or(usize::MAX);
        let decimal_comma = table.delimiter() == Some(b';');
        let mut columns = Vec::new();
        for (place, name) in table.header().iter().enumerate() {
            let column = match place >= first_result {
                true => Column::of_result(name, questions, label_set),
                false if only_results && name != "ID" => continue,
                false => Column::of_input(name),
            };
            let reader = column
                .question
                .as_ref()
                .map(|question| CellReader::new(question, decimal_comma));
            columns.push((place, reader, column));
        }
        let (mut row, mut rows) = (Row::default(), 0);
        loop {
            let has_row = table.read(&mut row)? && !row.is_torn();
            if !has_row || rows == max_rows {
                let emptied = |(.., column): &mut (_, _, Column)| {
                    let values = std::mem::take(&mut column.values);
                    Column {
                        values,
                        ..column.clone()
                    }
                };
                take(columns.iter_mut().map(emptied).collect())?;
                rows = 0;
            }
            if !has_row {
                return Ok(());
            }
            rows += 1;
            for (place, reader, column) in &mut columns {
                let value = column.read(row.get(*place), reader.as_ref());
                column.values.push(value);
            }
        }
    }
}
