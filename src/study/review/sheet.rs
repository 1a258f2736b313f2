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
use crate::study::{Record, Rows, Run};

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
    run.options.ignores_own_chances = true;
    if !run.options.must_match {
        // Only a sheet that was named is carried over. The run's own labels are gold like any other.
        run.options.earlier_labels = run.options.labels.take();
    }
    if let Some((codebook, question)) = run.codebook().zip(run.viewed_question()) {
        // A blank answer shows that a question does not apply only beside those that it depends on.
        let mut questions = vec![question.clone()];
        while let Some(place) = questions[0]
            .only_if
            .as_ref()
            .and_then(|on| codebook.position(&on.question))
        {
            questions.insert(0, codebook.questions[place].clone());
        }
        let narrowed = Codebook {
            questions,
            ..codebook.clone()
        };
        (run.options.codebook, run.options.question) = (Some(narrowed.into()), None);
    }
    if run.has_several_questions() {
        // A row may have gold for one question and lack it for another, so every row gets a chance.
        run.options.earlier_labels = None;
        // Of a file of labels, only a sheet is carried over.
        if !run
            .first_question()
            .rows()
            .is_ok_and(|rows| rows.is_sheet())
        {
            run.options.labels = None;
        }
        run.options.columns.truth_column = Some("none".into());
    }
    crate::OrKind::or_kind(options.fill(&run, others), crate::ErrorKind::Input)
}

impl SheetOptions {
    fn fill(&self, run: &Run, others: &[Run]) -> Result<DrawnSheet> {
        let name = run.output().display();
        let mut rows = run.first_question().rows()?;
        ensure!(
            rows.columns.layout.is_some(),
            "{name} has no text to show; name it with --text_column"
        );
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
        let mut lines = vec![Vec::new(); drawn.len()];
        each_drawn(&mut rows, &places, |place, record| {
            lines[place] = record.shown()
        })?;
        let mut header = rows.shown_names();
        let (codebook, is_closed) = asked(run)?;
        let mut is_kept = vec![false; drawn.len()];
        for (number, (view, question)) in run
            .by_question()
            .iter()
            .zip(&codebook.questions)
            .enumerate()
        {
            if self.show_predictions {
                header.extend(match run.codebook() {
                    Some(_) => [question.prediction_column(), question.confidence_column()],
                    None => ["prediction".into(), "confidence".into()],
                });
                header.extend((number == 0).then(|| "explanation".into()));
            }
            header.push(question.gold_column().to_owned());
            each_drawn(&mut view.rows()?, &places, |place, record| {
                let line = &mut lines[place];
                if self.show_predictions {
                    let confidence = record.confidence().map(|value| value.to_string());
                    line.extend([
                        record.prediction().to_owned(),
                        confidence.unwrap_or_default(),
                    ]);
                    line.extend((number == 0).then(|| record.explanation().to_owned()));
                }
                is_kept[place] |= record.is_in_labels();
                line.push(
                    if record.is_in_labels() {
                        record.truth()
                    } else {
                        ""
                    }
                    .to_owned(),
                );
            })?;
        }
        header.push(PROBABILITY_COLUMN.into());
        for (line, drawn) in lines.iter_mut().zip(&drawn) {
            line.push(drawn.chance.to_string());
        }

        let kept = is_kept.iter().filter(|is_kept| **is_kept).count();
        if rows.gold.is_some() {
            info!("Labels carried over from --gold: {}", count(kept as u64));
        }
        Ok(DrawnSheet {
            header,
            codebook,
            is_closed,
            rows: lines,
            delimiter: rows.table().delimiter(),
        })
    }
}

/// Visits each row of the sheet, with its place there. `places` go by a row's position among those that can be drawn.
fn each_drawn(
    rows: &mut Rows,
    places: &FastMap<u64, usize>,
    mut visit: impl FnMut(usize, &Record<'_>),
) -> Result<()> {
    let mut position = 0;
    rows.each_first_sample(|record| {
        if can_be_drawn(record) {
            if let Some(&place) = places.get(&position) {
                visit(place, record);
            }
            position += 1;
        }
    })
}

/// What the sheet asks, and whether its labels are closed. With no label set, the model's labels are offered.
fn asked(run: &Run) -> Result<(Codebook, bool)> {
    if let Some(codebook) = run.codebook().cloned() {
        return Ok((codebook, true));
    }
    let closed = run.label_set_as_codebook();
    let is_closed = closed.is_some();
    let labels = match closed {
        Some(mut codebook) => codebook.questions.remove(0).labels,
        None => predicted_labels(run)?,
    };
    let codebook = Codebook {
        tuned_on: Vec::new(),
        instructions: String::new(),
        questions: vec![Question {
            labels,
            gold: Some("truth".into()),
            ..Question::new("label", Kind::Choice)
        }],
    };
    Ok((codebook, is_closed))
}

fn predicted_labels(run: &Run) -> Result<Vec<Label>> {
    let (mut rows, mut names) = (run.rows()?, BTreeSet::new());
    while let Some(record) = rows.next()? {
        let name = record.prediction();
        if !["", UNCLASSIFIED].contains(&name) && !names.contains(name) {
            names.insert(name.to_owned());
        }
        if names.len() > MAX_OFFERED_LABELS {
            return Ok(Vec::new());
        }
    }
    let label = |name| Label {
        name,
        ..Label::default()
    };
    Ok(names.into_iter().map(label).collect())
}
