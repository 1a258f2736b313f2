//! Draws a sheet of rows for a person to label.

use std::path::Path;

use anyhow::{Result, ensure};
use tracing::{info, warn};

use super::tell_of_guard;
use crate::dataset::{PROBABILITY_COLUMN, write_table_with};
use crate::figures::{count, counted};
use crate::record::UNCLASSIFIED;
use crate::study::{Record, Run};
use labelmill_stats::draw::{self, Drawn};
use labelmill_stats::{FastMap, same_label};

/// How the rows of a sheet are drawn.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Strategy {
    /// Every row has the same chance
    #[default]
    Random,
    /// Low confidence and disagreement between the runs raise a row's chance
    Uncertain,
}

/// A sheet to draw.
#[derive(Clone, Debug, Default)]
pub struct SheetOptions {
    /// How many rows to draw.
    pub rows: usize,
    /// How to draw them.
    pub strategy: Strategy,
    /// Adds the model's answers, which may sway the person.
    pub show_predictions: bool,
}

/// Rows for a person to label, in random order.
#[derive(Clone, Debug, serde::Serialize)]
pub struct DrawnSheet {
    /// The names of its columns.
    pub header: Vec<&'static str>,
    /// Its cells.
    pub rows: Vec<Vec<String>>,
    #[serde(skip)]
    /// The separator of the run's table.
    pub delimiter: Option<u8>,
}

impl DrawnSheet {
    /// Writes a CSV, TSV or workbook. With `guard`, cells that a spreadsheet would run get a `'`.
    pub fn write(&self, path: &Path, guard: bool) -> crate::Result<()> {
        let rows = self.rows.iter().cloned();
        tell_of_guard(write_table_with(
            self.delimiter,
            path,
            &self.header,
            rows,
            guard,
        )?);
        Ok(())
    }
}

/// Draws from the rows of `run` that have a text and no gold label; `others` only add to the doubt.
pub fn draw_sheet(run: &Run, others: &[Run], options: &SheetOptions) -> crate::Result<DrawnSheet> {
    let mut run = run.clone();
    if !run.options.must_match {
        // Only a sheet that was named is carried over. The run's own labels are gold like any other.
        run.options.earlier_labels = run.options.labels.take();
    }
    crate::OrKind::or_kind(options.fill(&run, others), crate::ErrorKind::Input)
}

/// The rows of an earlier sheet stay among these, so that a larger one starts with them.
fn can_be_drawn(record: &Record<'_>) -> bool {
    !record.lacks_text() && (record.truth().is_empty() || record.draw().is_some())
}

impl SheetOptions {
    fn fill(&self, run: &Run, others: &[Run]) -> Result<DrawnSheet> {
        let name = run.output().display();
        let mut rows = run.rows()?;
        ensure!(
            rows.columns.layout.is_some(),
            "{name} has no text to show; name it with --text_column"
        );
        let (text_names, shown) = rows.columns.texts();
        let (total, drawn) = self.draw(run, others)?;
        ensure!(
            total > 0,
            "{name} has no rows to draw from: each has a gold label already, or no text. To draw all the same, add --truth_column none"
        );
        if self.rows > total {
            warn!(
                "{name} has only {} without a gold label, so the sheet holds them all",
                counted(total as u64, "row")
            );
        }

        let places: FastMap<u64, usize> = drawn
            .iter()
            .map(|drawn| drawn.row as u64)
            .zip(0..)
            .collect();
        let (mut lines, mut kept, mut scratch) = (vec![Vec::new(); drawn.len()], 0, String::new());
        let mut position = 0;
        rows.each_first_sample(|record| {
            if !can_be_drawn(record) {
                return;
            }
            if let Some(&place) = places.get(&position) {
                let text = record.text(&mut scratch);
                let confidence = record
                    .confidence()
                    .map(|value| value.to_string())
                    .unwrap_or_default();
                let chance = drawn[place].chance.to_string();
                let mut line = vec![record.id()];
                line.extend(&text[shown.clone()]);
                if self.show_predictions {
                    line.extend([record.prediction(), &confidence, record.explanation()]);
                }
                kept += usize::from(record.is_in_labels());
                line.extend([
                    if record.is_in_labels() {
                        record.truth()
                    } else {
                        ""
                    },
                    &chance,
                ]);
                lines[place] = line.into_iter().map(str::to_owned).collect();
            }
            position += 1;
        })?;

        let mut header = vec!["ID"];
        header.extend(text_names);
        if self.show_predictions {
            header.extend(["prediction", "confidence", "explanation"]);
        }
        header.extend(["truth", PROBABILITY_COLUMN]);

        if rows.gold.is_some() {
            info!("Labels carried over from --labels: {}", count(kept as u64));
        }
        Ok(DrawnSheet {
            header,
            rows: lines,
            delimiter: rows.table().delimiter(),
        })
    }

    /// The number of rows, and those drawn.
    fn draw(&self, run: &Run, others: &[Run]) -> Result<(usize, Vec<Drawn>)> {
        let seed = run.options.random_seed;
        if self.strategy == Strategy::Random {
            let mut total = 0;
            run.rows()?
                .each_first_sample(|record| total += usize::from(can_be_drawn(record)))?;
            return Ok((total, draw::evenly(total, self.rows, seed)));
        }
        let doubts = doubts(run, others)?;
        if doubts.windows(2).all(|pair| pair[0] == pair[1]) {
            warn!("no row is more doubtful than another, so every row has the same chance");
        }
        Ok((doubts.len(), draw::by_doubt(&doubts, self.rows, seed)))
    }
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
    run.rows()?.each_first_sample(|record| {
        if !can_be_drawn(record) {
            return;
        }
        let key = xxhash_rust::xxh3::xxh3_64(record.prediction().as_bytes());
        let label = *numbers.entry(key).or_insert_with(|| {
            labels.push(record.prediction().to_owned());
            labels.len() - 1
        });
        places.insert(record.task(), rows.len());
        rows.push(Opinions {
            label,
            ..Opinions::default()
        });
    })?;
    for voter in [run].into_iter().chain(others) {
        let (mut answers, mut matched) = (voter.rows()?, rows.is_empty());
        while let Some(record) = answers.next()? {
            let Some(&place) = places.get(&record.task()) else {
                continue;
            };
            let row = &mut rows[place];
            matched = true;
            row.answers += 1;
            row.dissenting += u32::from(!same_label(&labels[row.label], record.prediction()));
            let unusable = ["", UNCLASSIFIED].contains(&record.prediction());
            if let Some(confidence) = if unusable {
                Some(0.0)
            } else {
                record.confidence()
            } {
                row.stating += 1;
                row.unsure += 1.0 - confidence;
            }
        }
        let [this, first] = [voter, run].map(|run| run.artifacts.csv.display());
        ensure!(
            matched,
            "{this} has no ID in common with {first}; give runs on the same input"
        );
    }
    // A row with no stated confidence counts as typical.
    let (unsure, stating) = rows.iter().fold((0.0, 0.0), |(a, b), row| {
        (a + row.unsure, b + f64::from(row.stating))
    });
    let typical = unsure / f64::max(stating, 1.0);
    let doubt = |row: &Opinions| {
        let unsure = if row.stating == 0 {
            typical
        } else {
            row.unsure / f64::from(row.stating)
        };
        unsure + f64::from(row.dissenting) / f64::from(row.answers.max(2) - 1)
    };
    Ok(rows.iter().map(doubt).collect())
}
