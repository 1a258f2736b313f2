//! Writes the final dataset, with a person's labels in place of the model's.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Result, ensure};
use tracing::warn;

use super::{tell_of_guard, unknown_labels};
use crate::dataset::{FINAL_COLUMNS, PROBABILITY_COLUMN, write_table_with};
use crate::record::nfc;
use crate::study::{Record, Run};
use labelmill_stats::same_label;

/// What went into a final dataset.
#[derive(Clone, Copy, Debug, Default, serde::Serialize)]
pub struct Applied {
    /// All rows.
    pub rows: usize,
    /// Those with a gold label, from the sheet or from before.
    pub by_person: usize,
    /// Of those, the rows where the model had said otherwise.
    pub changed: usize,
}

/// Writes the input's columns, the model's answer, the final label, whose it is, and the row's chance.
/// The person's labels are those of the run's `labels`, and any gold that it had before.
pub fn apply(run: &Run, path: &Path, guard: bool) -> crate::Result<Applied> {
    crate::OrKind::or_kind(write(run, path, guard), crate::ErrorKind::Input)
}

/// Each row's chance of having a person's label.
#[derive(Default)]
struct Chances {
    /// The rows of the sheet, those of them that are filled, and the sum of all their chances.
    drawn: f64,
    filled: f64,
    sum: f64,
    /// The rows that are neither on the sheet nor had gold before.
    others: f64,
}

impl Chances {
    fn add(&mut self, record: &Record<'_>) {
        match record.draw() {
            Some((_, chance)) => {
                self.drawn += 1.0;
                self.filled += f64::from(record.is_in_labels());
                self.sum += chance;
            }
            None => self.others += f64::from(record.truth().is_empty()),
        }
    }

    /// A sheet holds only its own rows' chances. The others get their mean, which no weight depends on.
    fn of(&self, record: &Record<'_>) -> Option<f64> {
        let share_filled = (self.drawn > 0.0).then(|| self.filled / self.drawn)?;
        Some(match record.draw() {
            Some((_, chance)) => chance * share_filled,
            None if !record.truth().is_empty() => 1.0,
            None => {
                let mean = (self.drawn - self.sum) / self.others * share_filled;
                (mean * 1e12).round().clamp(1.0, 1e12) / 1e12
            }
        })
    }
}

fn write(run: &Run, path: &Path, guard: bool) -> Result<Applied> {
    let mut from_sheet = 0;
    let (mut rows, mut applied) = (run.rows()?, Applied::default());
    let mut chances = Chances::default();
    let (mut given, mut predicted) = (BTreeSet::new(), BTreeSet::new());
    rows.each_first_sample(|record| {
        applied.rows += 1;
        chances.add(record);
        let prediction = nfc(record.prediction());
        if !predicted.contains(&*prediction) {
            predicted.insert(prediction.into_owned());
        }
        from_sheet += usize::from(record.is_in_labels());
        if !record.truth().is_empty() {
            applied.by_person += 1;
            applied.changed += usize::from(!same_label(record.truth(), record.prediction()));
            given.insert(nfc(record.truth()).into_owned());
        }
    })?;
    rows.gold
        .iter()
        .for_each(|gold| gold.warn_of_unused(from_sheet));
    ensure!(
        from_sheet > 0,
        "the sheet labels none of the rows; fill in its truth column and save it"
    );
    if let Some(warning) = unknown_labels(given.difference(&predicted).map(String::as_str)) {
        warn!("{warning}");
    }

    let mut rows = run.rows()?;
    let names = rows.table().header().to_vec();
    let delimiter = rows.table().delimiter();
    let ours = rows.columns.status.is_some();
    let kept = |&column: &usize| {
        !ours || column <= rows.columns.prediction || Some(column) == rows.columns.confidence
    };
    let mut added = FINAL_COLUMNS.to_vec();
    added.extend((chances.drawn > 0.0).then_some(PROBABILITY_COLUMN));
    let columns: Vec<usize> = (0..names.len())
        .filter(kept)
        .filter(|&c| !added.contains(&&*names[c]))
        .collect();
    let header: Vec<&str> = columns
        .iter()
        .map(|&column| &*names[column])
        .chain(added)
        .collect();
    let mut failure = None;
    let lines = std::iter::from_fn(|| {
        loop {
            let record = rows.next().map_err(|error| failure = Some(error)).ok()??;
            let last = match !record.truth().is_empty() {
                true => [record.truth(), "person"],
                false => [record.prediction(), "model"],
            };
            if record.sample() == 0 {
                return Some(
                    columns
                        .iter()
                        .map(|&c| record.cell(c))
                        .chain(last)
                        .map(str::to_owned)
                        .chain(chances.of(&record).map(|chance| chance.to_string()))
                        .collect(),
                );
            }
        }
    });
    tell_of_guard(write_table_with(delimiter, path, &header, lines, guard)?);
    failure.map_or(Ok(applied), |error| {
        Err(error.context(format!("{} is incomplete", path.display())))
    })
}
