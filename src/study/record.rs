//! One row of a result, with its gold label in place.

use labelmill_stats::same_label;

use super::columns::Columns;
use crate::dataset::{self, Row};
use crate::record::{Status, UNCLASSIFIED, confidence_of};

/// One row of a result.
pub struct Record<'a> {
    pub(super) row: &'a Row,
    pub(super) columns: &'a Columns,
    pub(super) id: &'a str,
    pub(super) task: u64,
    pub(super) key: u64,
    pub(super) given: Option<&'a str>,
    pub(super) grade: Option<bool>,
    /// Under a codebook, whether the answer equals the gold.
    pub(super) is_equal: Option<bool>,
    pub(super) own: &'a str,
    pub(super) prediction: &'a str,
    pub(super) draw: Option<(u64, f64)>,
    pub(super) weight: Option<f64>,
}

impl<'a> Record<'a> {
    pub fn cell(&self, column: usize) -> &'a str {
        self.row.get(column)
    }

    fn optional(&self, column: Option<usize>) -> &'a str {
        column.map_or("", |column| self.cell(column))
    }

    /// The row's number, if the table has no IDs.
    pub fn id(&self) -> &'a str {
        self.id
    }

    /// A hash of the ID.
    pub fn task(&self) -> u64 {
        self.task
    }

    /// A hash of the ID and the sample.
    pub fn key(&self) -> u64 {
        self.key
    }

    /// Left context, node (or whole text), right context and info. A template is filled into `scratch`.
    pub fn text<'b>(&'b self, scratch: &'b mut String) -> [&'b str; 4] {
        self.columns
            .layout
            .as_ref()
            .map_or([""; 4], |layout| layout.parts(self.row, scratch))
    }

    /// What a person needs to judge the row: its ID, its text and the names of its files.
    pub fn shown(&self) -> Vec<String> {
        let mut scratch = String::new();
        let texts = &self.text(&mut scratch)[self.columns.texts().1];
        let files = self.columns.files().iter().map(|&column| self.cell(column));
        let cells = [self.id]
            .into_iter()
            .chain(texts.iter().copied())
            .chain(files);
        cells.map(str::to_owned).collect()
    }

    /// The gold label of `--gold`, else the table's own; empty if there is none.
    pub fn truth(&self) -> &'a str {
        self.given.unwrap_or_else(|| self.own_truth())
    }

    pub fn own_truth(&self) -> &'a str {
        self.own
    }

    /// Whether `--gold` has a label for this row.
    pub fn is_in_labels(&self) -> bool {
        self.given.is_some()
    }

    pub fn prediction(&self) -> &'a str {
        self.prediction
    }

    pub fn explanation(&self) -> &'a str {
        self.optional(self.columns.explanation)
    }

    /// In 0..=1. As in a model's reply, 85 means 0.85.
    pub fn confidence(&self) -> Option<f64> {
        let cell = Some(self.optional(self.columns.confidence)).filter(|cell| !cell.is_empty())?;
        // A percentage is scaled already, and must not be again.
        let number =
            dataset::number(cell).filter(|number| *number <= 1.0 || !cell.ends_with('%'))?;
        confidence_of(number)
    }

    pub fn status(&self) -> Option<Status> {
        let status = Some(self.optional(self.columns.status))
            .filter(|cell| !cell.is_empty())
            .and_then(Status::parse);
        // A failed row that has been given a label since is failed no longer.
        status.filter(|status| {
            !status.is_infrastructure_error()
                || self.prediction().is_empty()
                || self.prediction().eq_ignore_ascii_case(UNCLASSIFIED)
        })
    }

    pub fn sample(&self) -> u32 {
        self.optional(self.columns.sample).parse().unwrap_or(0)
    }

    /// The scorer's verdict, else whether prediction and truth are equal. `None` if the row is not scored.
    pub fn correct(&self) -> Option<bool> {
        self.correct_if(|| same_label(self.truth(), self.prediction()))
    }

    pub(super) fn correct_if(&self, equal: impl FnOnce() -> bool) -> Option<bool> {
        self.weight?;
        if self.columns.correct.is_some() {
            return self.grade;
        }
        (!self.truth().is_empty() && !self.prediction().is_empty())
            .then(|| self.is_equal.unwrap_or_else(equal))
    }

    /// The scorer's score.
    pub fn score(&self) -> Option<f64> {
        dataset::number(self.cell(self.columns.score?))
    }

    /// For a row of a review sheet, filled or not, its line there and its chance of being drawn.
    pub fn draw(&self) -> Option<(u64, f64)> {
        self.draw
    }

    /// Whether there was nothing to label.
    pub fn lacks_text(&self) -> bool {
        let layout = self.columns.layout.as_ref();
        layout.is_some_and(|layout| layout.guessed_text.is_none() && layout.lacks_text(self.row))
    }

    /// How many rows this one stands for: 1, unless the labels sheet is an uneven sample.
    pub fn weight(&self) -> f64 {
        self.weight.unwrap_or(1.0)
    }
}
