//! Writes the final dataset, with a person's labels in place of the model's.

use std::collections::{BTreeSet, HashSet};
use std::path::Path;

use anyhow::{Result, ensure};
use tracing::warn;

use super::{tell_of_guard, unknown_labels};
use crate::dataset::{
    CLUSTER_COLUMN, DOCUMENT_COLUMN, FINAL_COLUMNS, PROBABILITY_COLUMN, SKIPPED, final_columns,
    own_clusters, write_table_with,
};
use crate::record::nfc;
use crate::study::question::as_cell;
use crate::study::skipped::Skipped;
use crate::study::{Record, Rows, Run};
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
    /// The rows of the sheet, those of them that are filled or skipped, and the sum of all their chances.
    drawn: f64,
    reached: f64,
    sum: f64,
    /// The rows that are neither on the sheet nor had gold before.
    others: f64,
}

impl Chances {
    fn add(&mut self, record: &Record<'_>, skipped: &Skipped) {
        match record.draw() {
            Some((_, chance)) => {
                self.drawn += 1.0;
                let is_skipped = skipped.tasks.contains(&record.task());
                self.reached += f64::from(record.is_in_labels() || is_skipped);
                self.sum += chance;
            }
            None => self.others += f64::from(record.truth().is_empty()),
        }
    }

    /// A sheet holds only its own rows' chances. The others get their mean, which no weight depends on.
    fn of(&self, record: &Record<'_>) -> Option<f64> {
        let share_reached = (self.drawn > 0.0).then(|| self.reached / self.drawn)?;
        Some(match record.draw() {
            Some((_, chance)) => chance * share_reached,
            None if !record.truth().is_empty() => 1.0,
            None => {
                let mean = (self.drawn - self.sum) / self.others * share_reached;
                (mean * 1e12).round().clamp(1.0, 1e12) / 1e12
            }
        })
    }
}

/// Counts the rows, and warns of labels that look like slips. The chances are those of the question with most answers.
fn tally(views: &[Run], skipped: &[Skipped]) -> Result<(Applied, Chances, usize)> {
    let (mut by_person, mut changed) = (HashSet::new(), HashSet::new());
    let mut best = (0, Chances::default(), 0);
    let mut total = 0;
    for (place, view) in views.iter().enumerate() {
        let (mut rows, mut chances, mut from_sheet) = (view.rows()?, Chances::default(), 0);
        let (mut given, mut predicted) = (BTreeSet::new(), BTreeSet::new());
        total = 0;
        rows.each_first_sample(|record| {
            total += 1;
            chances.add(record, &skipped[place]);
            from_sheet += usize::from(record.is_in_labels());
            let prediction = nfc(record.prediction());
            if view.codebook().is_none() && !predicted.contains(&*prediction) {
                predicted.insert(prediction.into_owned());
            }
            if !record.truth().is_empty() {
                by_person.insert(total);
                changed.extend((!same_label(record.truth(), record.prediction())).then_some(total));
                given.extend(
                    view.codebook()
                        .is_none()
                        .then(|| nfc(record.truth()).into_owned()),
                );
            }
        })?;
        rows.warn_of_unused();
        if let Some(warning) = unknown_labels(given.difference(&predicted).map(String::as_str)) {
            warn!("{warning}");
        }
        if from_sheet > best.0 {
            best = (from_sheet, chances, place);
        }
    }
    ensure!(
        best.0 > 0,
        "the sheet labels none of the rows; fill in its {} and save it",
        if views[0].codebook().is_some() {
            "answers"
        } else {
            "truth column"
        }
    );
    Ok((
        Applied {
            rows: total,
            by_person: by_person.len(),
            changed: changed.len(),
        },
        best.1,
        best.2,
    ))
}

fn write(run: &Run, path: &Path, guard: bool) -> Result<Applied> {
    let mut views = run.voted()?.by_question();
    views
        .iter_mut()
        .for_each(|view| view.options.marks_inapplicable = true);
    let mut readers: Vec<Rows> = views.iter().map(Run::rows).collect::<Result<_>>()?;
    let mut skipped = Vec::new();
    for (view, rows) in views.iter().zip(&readers) {
        view.options.refuse_outdated()?;
        skipped.push(Skipped::find(&view.source, &view.options, rows)?);
    }
    let (applied, chances, leading) = tally(&views, &skipped)?;
    let (first, names) = (&readers[0].columns, readers[0].table().header().to_vec());
    let delimiter = readers[0].table().delimiter();
    let is_answer = |column: usize| {
        readers.iter().any(|rows| {
            column == rows.columns.prediction || Some(column) == rows.columns.confidence
        })
    };
    let is_kept = |&column: &usize| {
        first.status.is_none() || column < first.first_result || is_answer(column)
    };
    let of_question = |view: &Run| {
        view.viewed_question()
            .map_or(FINAL_COLUMNS.map(str::to_owned), |question| {
                final_columns(&question.name)
            })
    };
    let mut added: Vec<String> = views.iter().flat_map(of_question).collect();
    added.extend((chances.drawn > 0.0).then(|| PROBABILITY_COLUMN.to_owned()));
    let clusters = run.options.cluster_by.as_deref();
    // The parts of texts show their clusters already.
    let clusters =
        clusters.filter(|&name| name != DOCUMENT_COLUMN || own_clusters(&names) != Some(name));
    let cluster = readers[0].named(clusters, "--cluster_by")?;
    added.extend(cluster.map(|_| CLUSTER_COLUMN.to_owned()));
    let columns: Vec<usize> = (0..names.len())
        .filter(is_kept)
        .filter(|&column| !added.contains(&names[column]))
        .collect();
    let header: Vec<&str> = columns
        .iter()
        .map(|&column| &names[column])
        .chain(&added)
        .map(String::as_str)
        .collect();
    let mut failure = None;
    let lines = std::iter::from_fn(|| {
        loop {
            let records = readers
                .iter_mut()
                .map(Rows::next)
                .collect::<Result<Option<Vec<Record<'_>>>>>();
            let records = records.map_err(|error| failure = Some(error)).ok()??;
            if records[0].sample() == 0 {
                let cells = columns
                    .iter()
                    .map(|&column| records[0].cell(column))
                    .chain(records.iter().zip(&skipped).flat_map(last_word));
                let chance = chances
                    .of(&records[leading])
                    .map(|chance| chance.to_string());
                let cluster = cluster.map(|column| records[0].cell(column).to_owned());
                return Some(
                    cells
                        .map(str::to_owned)
                        .chain(chance)
                        .chain(cluster)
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

/// A row's final answer, and whose it is.
fn last_word<'a>((record, skipped): (&Record<'a>, &Skipped)) -> [&'a str; 2] {
    match record.truth() {
        "" if skipped.tasks.contains(&record.task()) => [as_cell(record.prediction()), SKIPPED],
        "" => [as_cell(record.prediction()), "model"],
        truth => [as_cell(truth), "person"],
    }
}
