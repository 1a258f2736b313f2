//! Draws a sheet of rows for a person to label.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use labelmill_codebook::{Codebook, Kind, Label, Question};
use labelmill_stats::FastMap;
use tracing::{info, warn};

use super::DrawnSheet;
use super::draw::{can_be_drawn, draw};
use crate::dataset::PROBABILITY_COLUMN;
use crate::figures::{count, counted};
use crate::record::UNCLASSIFIED;
use crate::study::Run;

/// A model with more labels than this is writing free text, for which a drop-down is no help.
const MAX_OFFERED_LABELS: usize = 200;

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
    /// Draws as many rows of each value of this column, or of each label if it is `prediction`.
    pub stratify_by: Option<String>,
    /// Adds the model's answers, which may sway the person.
    pub show_predictions: bool,
}

/// Draws from the rows of `run` that have a text and no gold label; `others` only add to the doubt.
pub fn draw_sheet(run: &Run, others: &[Run], options: &SheetOptions) -> crate::Result<DrawnSheet> {
    if options.stratify_by.is_some() && options.strategy == Strategy::Uncertain {
        return Err(crate::ErrorKind::Usage.error(
            "--stratify_by draws evenly within each group; leave out --strategy uncertain",
        ));
    }
    let mut run = run.clone();
    if !run.options.must_match {
        // Only a sheet that was named is carried over. The run's own labels are gold like any other.
        run.options.earlier_labels = run.options.labels.take();
    }
    crate::OrKind::or_kind(options.fill(&run, others), crate::ErrorKind::Input)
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
        let (total, drawn) = draw(run, others, self)?;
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
        let (mut position, mut predicted) = (0, BTreeSet::new());
        rows.each_first_sample(|record| {
            let label = record.prediction();
            if predicted.len() <= MAX_OFFERED_LABELS
                && !["", UNCLASSIFIED].contains(&label)
                && !predicted.contains(label)
            {
                predicted.insert(label.to_owned());
            }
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
        let (codebook, is_closed) = asked(run, predicted);
        Ok(DrawnSheet {
            header: header.into_iter().map(str::to_owned).collect(),
            codebook,
            is_closed,
            rows: lines,
            delimiter: rows.table().delimiter(),
        })
    }
}

/// What the sheet asks, and whether its labels are closed. With no label set, the model's labels are offered.
fn asked(run: &Run, predicted: BTreeSet<String>) -> (Codebook, bool) {
    let closed = run.label_set_as_codebook();
    let is_closed = closed.is_some();
    let mut codebook = closed.unwrap_or_else(|| {
        let offered = predicted
            .iter()
            .filter(|_| predicted.len() <= MAX_OFFERED_LABELS);
        let label = |name: &String| Label {
            name: name.clone(),
            ..Label::default()
        };
        let question = Question {
            labels: offered.map(label).collect(),
            ..Question::new("label", Kind::Choice)
        };
        Codebook {
            instructions: String::new(),
            questions: vec![question],
        }
    });
    codebook.questions[0].gold = Some("truth".into());
    (codebook, is_closed)
}
