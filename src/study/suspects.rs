//! Ranks the gold labels that are most likely wrong.

use std::collections::HashMap;
use std::path::Path;

use anyhow::{Context, ensure};
use labelmill_codebook::in_context;
use labelmill_learn::{Text, Trainer};
use labelmill_stats::same_label;
use serde::Serialize;

use super::Run;
use crate::dataset::write_table;
use crate::record::UNCLASSIFIED;
use crate::{ErrorKind, OrKind, Result};

/// The weight of an answer that has no confidence.
const UNSTATED_CONFIDENCE: f64 = 0.8;

/// A gold label, and the evidence against it.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Suspect {
    /// The row's ID.
    pub id: String,
    /// Its text, or its span in context.
    pub text: String,
    /// Its gold label.
    pub truth: String,
    /// The other label that has the most support; empty if none has any.
    pub suggestion: String,
    /// From about -1, where all agree with the gold label, to about 1. It ranks, and is no probability.
    pub suspicion: f64,
    /// The answer of a classifier that learnt from the other gold rows, and its confidence.
    pub classifier: Option<(String, f64)>,
    /// The runs that labelled the row.
    pub models: usize,
    /// Those of them that gave another label.
    pub models_against: usize,
}

struct Evidence {
    suspect: Suspect,
    text_hash: u64,
    /// Each run's label and confidence.
    votes: Vec<(String, f64)>,
}

/// Every gold row of the first run, the most suspect first. The other runs add their answers for the same rows.
///
/// A classifier's out-of-fold scores weigh twice as much as the models' answers.
pub fn suspect_gold(runs: &[Run]) -> Result<Vec<Suspect>> {
    rank(runs).or_kind(ErrorKind::Input)
}

fn rank(runs: &[Run]) -> anyhow::Result<Vec<Suspect>> {
    let first = runs.first().context("no run is named")?;
    let (mut rows, mut places) = (Vec::<Evidence>::new(), HashMap::new());
    let mut trainer = Trainer::new(first.options.random_seed);
    let mut scratch = String::new();
    for (number, run) in runs.iter().enumerate() {
        // Gold that a codebook was tuned on may be wrong too.
        let mut run = run.clone();
        run.options.tuned_on.clear();
        run.rows()?.each_first_sample(|record| {
            let parts @ [left, node, right, info] = record.text(&mut scratch);
            let text_hash = labelmill_codebook::text_hash(parts);
            if number == 0 && !record.truth().is_empty() {
                if !node.is_empty() {
                    trainer.offer(rows.len(), record.truth(), || match (left, right) {
                        ("", "") => Text::whole(node, info),
                        _ => Text::span(left, node, right, info),
                    });
                }
                places.insert(record.task(), rows.len());
                let suspect = Suspect {
                    id: record.id().to_owned(),
                    text: in_context([left, node, right]).into_owned(),
                    truth: record.truth().to_owned(),
                    suggestion: String::new(),
                    suspicion: 0.0,
                    classifier: None,
                    models: 0,
                    models_against: 0,
                };
                rows.push(Evidence {
                    suspect,
                    text_hash,
                    votes: Vec::new(),
                });
            }
            // A run of another table may have the same IDs.
            if let Some(row) = places.get(&record.task()).map(|&place| &mut rows[place])
                && (row.text_hash == text_hash || node.is_empty())
                && !["", UNCLASSIFIED].contains(&record.prediction())
            {
                row.votes.push((
                    record.prediction().to_owned(),
                    record.confidence().unwrap_or(UNSTATED_CONFIDENCE),
                ));
            }
        })?;
    }
    ensure!(
        !rows.is_empty(),
        "{} has no gold labels to check; --truth_column names their column, and --gold a file of them",
        first.output().display()
    );
    let classifier = trainer.fit().ok();
    if classifier.is_none() {
        tracing::warn!(
            "there are too few gold rows with texts to train a classifier, so the ranking goes by the models' answers alone"
        );
    }
    let judge = |(place, row): (usize, Evidence)| {
        let held_out = classifier.as_ref().and_then(|classifier| {
            let (answer, lead) = classifier.dispute(place)?;
            Some((
                classifier.labels()[answer.label as usize].clone(),
                answer.confidence,
                lead,
            ))
        });
        weigh(row, held_out)
    };
    let mut suspects: Vec<Suspect> = rows.into_iter().enumerate().map(judge).collect();
    suspects.sort_by(|a, b| b.suspicion.total_cmp(&a.suspicion));
    Ok(suspects)
}

/// `held_out` is the classifier's label, its confidence, and its lead over the gold label.
fn weigh(
    Evidence { suspect, votes, .. }: Evidence,
    held_out: Option<(String, f64, f64)>,
) -> Suspect {
    let is_against = |label: &str| !same_label(label, &suspect.truth);
    let mut support: Vec<(&str, f64)> = votes
        .iter()
        .map(|(label, confidence)| (&**label, confidence / votes.len() as f64))
        .collect();
    let of_models: f64 = support
        .iter()
        .map(|&(label, weight)| if is_against(label) { weight } else { -weight })
        .sum();
    support.extend(
        held_out
            .iter()
            .map(|(label, confidence, _)| (&**label, *confidence)),
    );
    support.retain(|(label, _)| is_against(label));
    let total = |label: &str| {
        support
            .iter()
            .filter(|vote| vote.0 == label)
            .map(|vote| vote.1)
            .sum::<f64>()
    };
    let suggestion = support
        .iter()
        .map(|vote| vote.0)
        .max_by(|a, b| total(a).total_cmp(&total(b)));
    let suspicion = held_out.as_ref().map_or(of_models, |(.., lead)| {
        (2.0 * lead.clamp(-1.0, 1.0) + of_models) / 3.0
    });
    Suspect {
        suggestion: suggestion.unwrap_or_default().to_owned(),
        suspicion: (suspicion * 1e4).round() / 1e4,
        models: votes.len(),
        models_against: votes.iter().filter(|(label, _)| is_against(label)).count(),
        classifier: held_out.map(|(label, confidence, _)| (label, confidence)),
        ..suspect
    }
}

/// Writes the ranking as CSV, TSV or XLSX, by the file's name. `guard` keeps a spreadsheet from running any cell.
pub fn write_suspects(suspects: &[Suspect], path: &Path, guard: bool) -> Result<()> {
    const HEADER: [&str; 9] = [
        "ID",
        "text",
        "truth",
        "suggestion",
        "suspicion",
        "classifier_label",
        "classifier_confidence",
        "models_against",
        "models",
    ];
    let line = |suspect: &Suspect| {
        let (label, confidence) = suspect
            .classifier
            .as_ref()
            .map(|(label, confidence)| (label.clone(), confidence.to_string()))
            .unwrap_or_default();
        let Suspect {
            id,
            text,
            truth,
            suggestion,
            ..
        } = suspect.clone();
        let (against, models) = (
            suspect.models_against.to_string(),
            suspect.models.to_string(),
        );
        vec![
            id,
            text,
            truth,
            suggestion,
            suspect.suspicion.to_string(),
            label,
            confidence,
            against,
            models,
        ]
    };
    write_table(path, &HEADER, suspects.iter().map(line), guard)?;
    Ok(())
}
