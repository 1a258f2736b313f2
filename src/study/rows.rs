//! The rows of any table of truths and predictions.

use std::fmt::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use xxhash_rust::xxh3::xxh3_64;

use super::ScoreOptions;
use super::columns::{Columns, named};
use super::vote::VOTES_COLUMN;
use crate::dataset::{self, Gold, Row, Table, TableOptions};
use crate::metrics::{FastMap, same_label};
use crate::record::{Status, UNCLASSIFIED, confidence_of};

/// A stream of the rows of a result, with the gold labels of `--labels` in place.
pub struct Rows {
    path: PathBuf,
    table: Table,
    pub columns: Columns,
    pub gold: Option<Gold>,
    /// The labels sheet was drawn with unequal chances, so only its rows are scored, each by its weight.
    weighted: bool,
    row: Row,
    number: u64,
    numbered_id: String,
    /// For each repeated [`Record::key`], how many rows with it are still to come.
    repeats: FastMap<u64, u32>,
}

impl Rows {
    /// Of rows that share an ID and sample, gives only the last. It reads the file twice to know.
    pub fn open(csv: &Path, options: &ScoreOptions) -> Result<Self> {
        let (mut rows, mut keys) = (Self::with_repeats(csv, options)?, Vec::new());
        while let Some(record) = rows.next()? {
            keys.push(record.key());
        }
        Self::without(csv, options, repeats(keys))
    }

    pub(super) fn without(
        csv: &Path,
        options: &ScoreOptions,
        repeats: FastMap<u64, u32>,
    ) -> Result<Self> {
        Ok(Self {
            repeats,
            ..Self::with_repeats(csv, options)?
        })
    }

    /// Every row, also those that a later one with the same ID replaces.
    pub fn with_repeats(csv: &Path, options: &ScoreOptions) -> Result<Self> {
        let mut table = Table::open(csv, &options.table)?;
        if options.table.ours
            && table
                .column("validatorStatus")
                .or(table.column(VOTES_COLUMN))
                .is_none()
        {
            table = Table::open(
                csv,
                &TableOptions {
                    ours: false,
                    ..options.table.clone()
                },
            )?;
        }
        let columns =
            Columns::detect(&table, options).with_context(|| csv.display().to_string())?;
        let gold = options
            .labels
            .as_ref()
            .map(|path| Gold::open(path, &options.table, &options.columns))
            .transpose()?;
        table.warn_of_idle_sheet(
            &options.table,
            gold.as_ref().is_some_and(|gold| gold.is_workbook),
        );
        Ok(Self {
            path: csv.to_owned(),
            table,
            columns,
            weighted: gold.as_ref().is_some_and(Gold::is_uneven),
            gold,
            row: Row::default(),
            number: 0,
            numbered_id: String::new(),
            repeats: FastMap::default(),
        })
    }

    pub fn table(&self) -> &Table {
        &self.table
    }

    /// The column that `flag` names, if it names one.
    pub fn named(&self, name: Option<&str>, flag: &str) -> Result<Option<usize>> {
        name.map(|name| {
            named(&self.table, name, flag).with_context(|| self.path.display().to_string())
        })
        .transpose()
    }

    #[inline]
    pub fn next(&mut self) -> Result<Option<Record<'_>>> {
        let (task, key, id_cell) = loop {
            if !self.table.read(&mut self.row)? || self.row.is_torn() {
                return Ok(None);
            }
            self.number += 1;
            let id_cell = self
                .columns
                .id
                .filter(|&column| !self.row.get(column).is_empty());
            if id_cell.is_none() {
                self.numbered_id.clear();
                // A row whose ID is missing must not be taken for the row whose ID is its number.
                let prefix = if self.columns.id.is_some() {
                    "row "
                } else {
                    ""
                };
                write!(self.numbered_id, "{prefix}{}", self.number)?;
            }
            let task = xxh3_64(
                id_cell
                    .map_or(&*self.numbered_id, |column| self.row.get(column))
                    .as_bytes(),
            );
            let key = self.columns.sample.map_or(task, |column| {
                xxhash_rust::xxh3::xxh3_64_with_seed(self.row.get(column).as_bytes(), task)
            });
            match self.repeats.get_mut(&key) {
                Some(left @ 2..) => *left -= 1,
                _ => break (task, key, id_cell),
            }
        };
        let id = id_cell.map_or(&*self.numbered_id, |column| self.row.get(column));
        let grade = match self.columns.correct.map(|column| self.row.get(column)) {
            None | Some("") => None,
            Some(cell) => Some(truth_value(cell).with_context(|| {
                let (path, line) = (self.path.display(), self.row.line());
                format!("{path}: line {line}: the column correct must hold true, false or nothing; if it is no scorer's, rename it")
            })?),
        };
        let given = self.gold.as_ref().and_then(|gold| gold.get(id));
        let chance = given.and_then(|_| self.gold.as_ref()?.probability(id));
        let weight = match &self.gold {
            Some(_) if self.weighted => given.map(|_| chance.map_or(1.0, f64::recip)),
            _ => Some(1.0),
        };
        Ok(Some(Record {
            row: &self.row,
            columns: &self.columns,
            id,
            task,
            key,
            given,
            grade,
            chance,
            weight,
        }))
    }

    /// Visits each row once, however often it was asked.
    pub(super) fn each_first_sample(&mut self, mut visit: impl FnMut(&Record<'_>)) -> Result<()> {
        while let Some(record) = self.next()? {
            if record.sample() == 0 {
                visit(&record);
            }
        }
        Ok(())
    }
}

/// The keys that occur more than once, with their counts.
pub(super) fn repeats(mut keys: Vec<u64>) -> FastMap<u64, u32> {
    keys.sort_unstable();
    keys.chunk_by(|a, b| a == b)
        .filter(|alike| alike.len() > 1)
        .map(|alike| (alike[0], alike.len() as u32))
        .collect()
}

fn truth_value(cell: &str) -> Option<bool> {
    let among = |words: [&str; 4]| words.iter().any(|word| word.eq_ignore_ascii_case(cell));
    // Spreadsheets rewrite true and false in their own language.
    if among(["true", "1", "1.0", "yes"])
        || ["WAHR", "PRAVDA", "VRAI", "VERDADERO", "VERO"].contains(&cell)
    {
        Some(true)
    } else if among(["false", "0", "0.0", "no"])
        || ["FALSCH", "NEPRAVDA", "FAUX", "FALSO"].contains(&cell)
    {
        Some(false)
    } else {
        None
    }
}

/// One row of a result.
pub struct Record<'a> {
    row: &'a Row,
    columns: &'a Columns,
    id: &'a str,
    task: u64,
    key: u64,
    given: Option<&'a str>,
    grade: Option<bool>,
    chance: Option<f64>,
    weight: Option<f64>,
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

    /// The gold label of `--labels`, else the table's own; empty if there is none.
    pub fn truth(&self) -> &'a str {
        self.given.unwrap_or_else(|| self.own_truth())
    }

    pub fn own_truth(&self) -> &'a str {
        self.optional(self.columns.truth)
    }

    /// Whether `--labels` has a label for this row.
    pub fn is_in_labels(&self) -> bool {
        self.given.is_some()
    }

    pub fn prediction(&self) -> &'a str {
        self.cell(self.columns.prediction)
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
            !status.is_plumbing()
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
        (!self.truth().is_empty() && !self.prediction().is_empty()).then(equal)
    }

    /// The scorer's score.
    pub fn score(&self) -> Option<f64> {
        dataset::number(self.cell(self.columns.score?))
    }

    /// For a row that `--labels` labels, the chance that it had of being drawn, if the sheet says.
    pub fn chance(&self) -> Option<f64> {
        self.chance
    }

    /// How many rows this one stands for: 1, unless the labels sheet is an uneven sample.
    pub fn weight(&self) -> f64 {
        self.weight.unwrap_or(1.0)
    }
}
