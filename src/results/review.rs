//! The review loop: a sheet of rows for a person to label, and the dataset with their labels in place.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use tracing::{info, warn};

use super::{Record, Rows, Run};
use crate::dataset::{Layout, PROBABILITY_COLUMN, write_table, write_table_with};
use crate::figures::{count, counted};
use crate::inference::draw::{self, Drawn};
use crate::metrics::{FastMap, same_label};
use crate::record::{TaskKind, UNCLASSIFIED};

/// How the rows of a sheet are drawn.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Strategy {
    /// Every row has the same chance
    #[default]
    Random,
    /// Low confidence and disagreement between the runs raise a row's chance
    Uncertain,
}

/// A sheet to draw.
pub struct Sheet {
    pub rows: usize,
    pub strategy: Strategy,
    pub show_predictions: bool,
    /// Whether cells that a spreadsheet would run get a `'`.
    pub guard: bool,
}

impl Sheet {
    /// Draws from the rows of `run`; `others` only add to the doubt. Returns the number of rows written.
    pub fn write(&self, run: &Run, others: &[Run], path: &Path) -> Result<usize> {
        let name = run.artifacts.csv.display();
        let mut rows = run.rows()?;
        let kind = rows.columns.layout.as_ref().map(Layout::kind);
        let kind = kind.with_context(|| format!("{name} has no text to show; name it with --text_column"))?;
        let (total, drawn) = self.draw(run, others)?;
        ensure!(total > 0, "{name} has no rows to draw from");
        if self.rows > total {
            warn!("{name} has only {}, so the sheet holds them all", counted(total as u64, "row"));
        }

        let places: FastMap<u64, usize> = drawn.iter().map(|drawn| drawn.row as u64).zip(0..).collect();
        let (mut lines, mut kept, mut scratch) = (vec![Vec::new(); drawn.len()], 0, String::new());
        let mut position = 0;
        each_first_sample(&mut rows, |record| {
            if let Some(&place) = places.get(&position) {
                let text = record.text(&mut scratch);
                let confidence = record.confidence().map(|value| value.to_string()).unwrap_or_default();
                let chance = drawn[place].chance.to_string();
                let mut line = vec![record.id()];
                line.extend(if kind == TaskKind::Span { &text[..] } else { &text[1..2] });
                if self.show_predictions {
                    line.extend([record.prediction(), &confidence, record.explanation()]);
                }
                kept += usize::from(record.is_in_labels());
                line.extend([if record.is_in_labels() { record.truth() } else { "" }, &chance]);
                lines[place] = line.into_iter().map(str::to_owned).collect();
            }
            position += 1;
        })?;

        let mut header = vec!["ID"];
        header.extend(match kind {
            TaskKind::Span => &["leftContext", "node", "rightContext", "info"][..],
            _ => &["text"],
        });
        if self.show_predictions {
            header.extend(["prediction", "confidence", "explanation"]);
        }
        header.extend(["truth", PROBABILITY_COLUMN]);
        tell_of_guard(write_table(path, &header, lines, self.guard)?);
        if rows.gold.is_some() {
            info!("Labels carried over from --labels: {}", count(kept as u64));
        }
        Ok(drawn.len())
    }

    /// The number of rows, and those drawn.
    fn draw(&self, run: &Run, others: &[Run]) -> Result<(usize, Vec<Drawn>)> {
        let seed = run.options.random_seed;
        if self.strategy == Strategy::Random {
            let mut total = 0;
            each_first_sample(&mut run.rows()?, |_| total += 1)?;
            return Ok((total, draw::evenly(total, self.rows, seed)));
        }
        let doubts = doubts(run, others)?;
        if doubts.windows(2).all(|pair| pair[0] == pair[1]) {
            warn!("no row is more doubtful than another, so every row has the same chance");
        }
        Ok((doubts.len(), draw::by_doubt(&doubts, self.rows, seed)))
    }
}

/// Visits each row once, however often it was asked.
pub(super) fn each_first_sample(rows: &mut Rows, mut visit: impl FnMut(&Record<'_>)) -> Result<()> {
    while let Some(record) = rows.next()? {
        if record.sample() == 0 {
            visit(&record);
        }
    }
    Ok(())
}

/// What the runs say of one row.
#[derive(Default)]
struct Opinions {
    /// The first run's label, as a place in the list of labels.
    label: usize,
    answers: u32,
    dissenting: u32,
    /// Answers that state a confidence, and the sum of what those lack of 1.
    stating: u32,
    unsure: f64,
}

/// For each row of `run`: how unsure its answers are on average, plus the share of them that dissent.
fn doubts(run: &Run, others: &[Run]) -> Result<Vec<f64>> {
    let (mut rows, mut places) = (Vec::new(), FastMap::default());
    let (mut labels, mut numbers) = (Vec::new(), FastMap::default());
    each_first_sample(&mut run.rows()?, |record| {
        let key = xxhash_rust::xxh3::xxh3_64(record.prediction().as_bytes());
        let label = *numbers.entry(key).or_insert_with(|| {
            labels.push(record.prediction().to_owned());
            labels.len() - 1
        });
        places.insert(record.task(), rows.len());
        rows.push(Opinions { label, ..Opinions::default() });
    })?;
    for voter in [run].into_iter().chain(others) {
        let (mut answers, mut matched) = (voter.rows()?, rows.is_empty());
        while let Some(record) = answers.next()? {
            let Some(&place) = places.get(&record.task()) else { continue };
            let row = &mut rows[place];
            matched = true;
            row.answers += 1;
            row.dissenting += u32::from(!same_label(&labels[row.label], record.prediction()));
            let unusable = ["", UNCLASSIFIED].contains(&record.prediction());
            if let Some(confidence) = if unusable { Some(0.0) } else { record.confidence() } {
                row.stating += 1;
                row.unsure += 1.0 - confidence;
            }
        }
        let [this, first] = [voter, run].map(|run| run.artifacts.csv.display());
        ensure!(matched, "{this} has no ID in common with {first}; give runs on the same input");
    }
    // A row with no stated confidence counts as typical.
    let (unsure, stating) =
        rows.iter().fold((0.0, 0.0), |(a, b), row| (a + row.unsure, b + f64::from(row.stating)));
    let typical = unsure / f64::max(stating, 1.0);
    let doubt = |row: &Opinions| {
        let unsure = if row.stating == 0 { typical } else { row.unsure / f64::from(row.stating) };
        unsure + f64::from(row.dissenting) / f64::from(row.answers.max(2) - 1)
    };
    Ok(rows.iter().map(doubt).collect())
}

/// What went into a final dataset.
#[derive(Default)]
pub struct Applied {
    pub rows: usize,
    pub by_person: usize,
    /// Of those, the rows where the model had said otherwise.
    pub changed: usize,
}

/// Writes the input's columns, the model's answer, the final label and whose it is.
/// The person's labels are those of the run's `--labels`.
pub fn apply(run: &Run, path: &Path, guard: bool) -> Result<Applied> {
    let (mut rows, mut applied) = (run.rows()?, Applied::default());
    let (mut given, mut predicted) = (BTreeSet::new(), BTreeSet::new());
    each_first_sample(&mut rows, |record| {
        applied.rows += 1;
        if !predicted.contains(record.prediction()) {
            predicted.insert(record.prediction().to_owned());
        }
        if record.is_in_labels() {
            applied.by_person += 1;
            applied.changed += usize::from(!same_label(record.truth(), record.prediction()));
            given.insert(record.truth().to_owned());
        }
    })?;
    rows.gold.iter().for_each(|gold| gold.warn_of_unused(applied.by_person));
    ensure!(applied.by_person > 0, "the sheet labels none of the rows; fill in its truth column and save it");
    if let Some(warning) = unknown_labels(given.difference(&predicted).map(String::as_str)) {
        warn!("{warning}");
    }

    let mut rows = run.rows()?;
    let names = rows.table().header().to_vec();
    let ours = rows.columns.status.is_some();
    let kept = |&column: &usize| {
        !ours || column <= rows.columns.prediction || Some(column) == rows.columns.confidence
    };
    let added = ["finalLabel", "labelSource"];
    let columns: Vec<usize> =
        (0..names.len()).filter(kept).filter(|&c| !added.contains(&&*names[c])).collect();
    let header: Vec<&str> = columns.iter().map(|&column| &*names[column]).chain(added).collect();
    let mut failure = None;
    let lines = std::iter::from_fn(|| {
        loop {
            let record = rows.next().map_err(|error| failure = Some(error)).ok()??;
            let last = match record.is_in_labels() {
                true => [record.truth(), "person"],
                false => [record.prediction(), "model"],
            };
            if record.sample() == 0 {
                return Some(
                    columns.iter().map(|&c| record.cell(c)).chain(last).map(str::to_owned).collect(),
                );
            }
        }
    });
    tell_of_guard(write_table_with(run.rows()?.table().delimiter(), path, &header, lines, guard)?);
    failure.map_or(Ok(applied), |error| Err(error.context(format!("{} is incomplete", path.display()))))
}

/// A warning about gold labels that the model never gave, which are often slips of the keyboard.
pub(super) fn unknown_labels<'a>(labels: impl Iterator<Item = &'a str>) -> Option<String> {
    let labels: Vec<&str> = labels.collect();
    (!labels.is_empty()).then(|| {
        format!("The model never gave these gold labels, so check their spelling: {}.", some_of(&labels))
    })
}

pub(super) fn some_of(names: &[&str]) -> String {
    match names.split_at_checked(8) {
        Some((first, rest @ [_, ..])) => format!("{} and {} more", first.join(", "), rest.len()),
        _ => names.join(", "),
    }
}

fn tell_of_guard(guarded: bool) {
    if guarded {
        info!("Cells that a spreadsheet would run as formulas have a leading '; --raw_cells leaves it out");
    }
}
