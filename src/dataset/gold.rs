//! Gold labels, and the `--labels` file that holds them apart from the input.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use xxhash_rust::xxh3::xxh3_64;

use super::notice::{self, list, quote};
use super::{ColumnChoice, Row, Table, TableOptions, names, number};

/// In a review sheet, the chance that each row had of being drawn.
pub const PROBABILITY_COLUMN: &str = "samplingProbability";

/// Each distinct label once, so that a row needs only a number. Number 0 is the blank label.
#[derive(Default)]
pub(super) struct Labels {
    names: Vec<Arc<str>>,
    numbers: HashMap<Arc<str>, u32>,
}

impl Labels {
    pub fn number(&mut self, label: &str) -> u32 {
        if label.is_empty() {
            return 0;
        }
        self.numbers.get(label).copied().unwrap_or_else(|| {
            let name = Arc::<str>::from(label);
            self.names.push(name.clone());
            self.numbers.insert(name, self.names.len() as u32);
            self.names.len() as u32
        })
    }

    pub fn name(&self, number: u32) -> &str {
        number
            .checked_sub(1)
            .map_or("", |i| &self.names[i as usize])
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.names.iter().map(|name| &**name)
    }
}

/// A `--labels` file.
pub struct Gold {
    path: PathBuf,
    /// The name of the column that holds the labels.
    column: String,
    pub is_workbook: bool,
    labels: Labels,
    /// By the hash of the ID.
    rows: HashMap<u64, Labelled>,
}

struct Labelled {
    label: u32,
    line: u64,
    probability: Option<f64>,
}

impl Gold {
    /// Reads the file. `choice` and the sheet are meant for the input first, so they count only where they fit.
    pub fn open(path: &Path, options: &TableOptions, choice: &ColumnChoice) -> Result<Self> {
        let mut options = TableOptions {
            header_line: None,
            torn_tail: false,
            ours: false,
            ..options.clone()
        };
        let mut table =
            Table::open(path, &options).or_else(|error| match options.sheet.take() {
                Some(_) => Table::open(path, &options),
                None => Err(error),
            })?;
        let probability = table.column(PROBABILITY_COLUMN);
        if probability.or(table.column("validatorStatus")).is_some() {
            table = Table::open(
                path,
                &TableOptions {
                    ours: true,
                    ..options
                },
            )?;
        }
        let [id, truth] =
            columns(table.header(), choice).with_context(|| path.display().to_string())?;
        let column = table.header()[truth].clone();
        let mut gold = Self {
            path: path.to_owned(),
            column,
            is_workbook: table.is_workbook(),
            labels: Labels::default(),
            rows: HashMap::new(),
        };
        let mut row = Row::default();
        while table.read(&mut row)? {
            gold.add(
                &row,
                row.get(id),
                row.get(truth),
                probability.map_or("", |column| row.get(column)),
            )
            .with_context(|| path.display().to_string())?;
        }
        Ok(gold)
    }

    fn add(&mut self, row: &Row, id: &str, label: &str, probability: &str) -> Result<()> {
        let line = row.line();
        ensure!(
            !id.is_empty() || label.is_empty(),
            "line {line} has a label but no ID; fill the ID in"
        );
        let chance = number(probability).filter(|&chance| chance > 0.0 && chance <= 1.0);
        ensure!(
            chance.is_some() || probability.is_empty(),
            "line {line}: {PROBABILITY_COLUMN} is {}, but must be above 0 and at most 1",
            quote(probability)
        );
        let new = Labelled {
            label: self.labels.number(label),
            line,
            probability: chance,
        };
        match self.rows.entry(xxh3_64(id.as_bytes())) {
            Entry::Vacant(entry) => drop(entry.insert(new)),
            Entry::Occupied(mut entry) if entry.get().label == 0 => drop(entry.insert(new)),
            Entry::Occupied(entry) if new.label == 0 || new.label == entry.get().label => {}
            Entry::Occupied(entry) => bail!(
                "the ID {} is labelled {} on line {} and {} on line {line}; keep one of them",
                quote(id),
                quote(self.labels.name(entry.get().label)),
                entry.get().line,
                quote(label)
            ),
        }
        Ok(())
    }

    pub(super) fn is_from(&self, column: &str) -> bool {
        names::key(column) == names::key(&self.column)
    }

    /// The label for an ID. A blank one is no label.
    pub fn get(&self, id: &str) -> Option<&str> {
        let row = self.rows.get(&xxh3_64(id.as_bytes()))?;
        (row.label != 0).then(|| self.labels.name(row.label))
    }

    /// The value of [`PROBABILITY_COLUMN`] for an ID.
    pub fn probability(&self, id: &str) -> Option<f64> {
        self.rows.get(&xxh3_64(id.as_bytes()))?.probability
    }

    /// Whether the labelled rows had unequal chances of being drawn.
    pub fn is_uneven(&self) -> bool {
        let mut chances = self
            .rows
            .values()
            .filter(|row| row.label != 0)
            .filter_map(|row| row.probability);
        chances
            .next()
            .is_some_and(|first| chances.any(|chance| chance != first))
    }

    pub(super) fn warn_if_empty(&self) {
        if self.labels.names.is_empty() {
            notice::warn(
                &self.path,
                format_args!("its column {} holds no labels", quote(&self.column)),
            );
        }
    }

    /// Warns of the labels whose IDs the labelled table lacks, given how many were found in it.
    pub fn warn_of_unused(&self, used: usize) {
        let given = self.rows.values().filter(|row| row.label != 0).count();
        if used < given {
            let message = format!(
                "{} of its {given} labels are for IDs that the table does not have, and are not used \
                 (IDs must match exactly: 7 is not 007)",
                given - used
            );
            notice::warn(&self.path, message);
        }
    }
}

fn columns(header: &[String], choice: &ColumnChoice) -> Result<[usize; 2]> {
    let present = |name: &Option<String>| {
        name.clone()
            .filter(|name| !names::matches(header, name).is_empty())
    };
    // A review sheet's `truth` is the column to read, whatever else it carries along.
    let truth_column = present(&choice.truth_column).or_else(|| present(&Some("truth".to_owned())));
    let choice = ColumnChoice {
        id_column: present(&choice.id_column),
        truth_column,
        ..ColumnChoice::default()
    };
    match (choice.id_in(header)?, choice.truth_in(header)?) {
        (Some(id), Some(truth)) => Ok([id, truth]),
        (Some(id), None) if header.len() == 2 => Ok([id, 1 - id]),
        _ => bail!(
            "a labels file needs an ID and a truth column, or --id_column and --truth_column to name them; \
             its columns are {}",
            list(header)
        ),
    }
}
