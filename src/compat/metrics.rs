//! Writes scores to the metrics file, which has dhAIBench's keys.

use labelmill_codebook::Kind;
use labelmill_stats::ChoiceScores;
use serde_json::{Value, json};

use crate::json::{Object, at, object};
use crate::study::{Scores, TruthSource};

/// Past this many labels the confusion matrix is stored sparsely.
const MAX_DENSE_LABELS: usize = 15;

/// The `truth_source` of scores that were kept, and not computed anew.
pub(super) const EARLIER_SCORES: &str = "existing_metrics_artifact";

/// Of a choice's keys, those that hold for a whole codebook.
const OF_ALL_QUESTIONS: [&str; 9] = [
    "truth_label_count",
    "prediction_count",
    "evaluated_example_count",
    "label_metrics_available",
    "label_metrics_reason",
    "truth_source",
    "warnings",
    "outcomes",
    "group_by",
];
/// Those that a question of any other type has too.
const OF_ANY_QUESTION: [&str; 6] = [
    "interval_method",
    "weighting",
    "confidence",
    "calibration_metrics",
    "calibration_bins",
    "risk_coverage",
];
/// Those that a scale has besides, with its confusion matrix.
const OF_A_SCALE: [&str; 5] = [
    "prediction_counts",
    "top_confusions",
    "per_label",
    "labels",
    "label_count",
];

/// Stored metrics with fresh scores in place of theirs. If the rows have lost their gold labels, the
/// stored scores stay.
pub fn rescored(mut stored: Object, fresh: Scores) -> Object {
    let had_scores =
        at(&stored, "accuracy").is_number() || at(&stored, "label_metrics_available") == true;
    let is_same_task = fresh.by_question()[0].question.is_none() || !fresh.questions.is_empty();
    if fresh.scored() == 0 && had_scores && is_same_task {
        stored.insert("truth_source".into(), EARLIER_SCORES.into());
        return stored;
    }
    let is_choice = fresh.questions.is_empty() && fresh.answers.is_none();
    for (key, value) in entries(&fresh) {
        stored.shift_remove(key);
        let value = value.filter(|_| is_choice || OF_ALL_QUESTIONS.contains(&key));
        stored.extend(value.map(|value| (key.to_owned(), value)));
    }
    stored.shift_remove("questions");
    if fresh.question.is_some() || !fresh.label.is_graded {
        stored.insert(
            "questions".into(),
            fresh.by_question().iter().map(question).collect(),
        );
    }
    stored
}

/// A question's name, and its member of `questions`.
fn question(scores: &Scores) -> (&str, Value) {
    let (name, kind) = scores
        .question
        .as_ref()
        .map_or(("label", Kind::Choice), |question| {
            (&question.name, question.kind)
        });
    let is_kept = |key: &str| {
        kind == Kind::Choice
            || OF_ALL_QUESTIONS.contains(&key)
            || OF_ANY_QUESTION.contains(&key)
            || kind == Kind::Scale
                && (key.starts_with("confusion_matrix") || OF_A_SCALE.contains(&key))
    };
    let mut keys = object(json!({"type": kind.name(), "scored": scores.scored()}));
    keys.extend(object(json!(
        scores.answers.as_ref().filter(|_| scores.scored() > 0)
    )));
    let kept = entries(scores).into_iter().filter(|(key, _)| is_kept(key));
    keys.extend(kept.filter_map(|(key, value)| Some((key.to_owned(), value?))));
    keys.entry("intervals").or_insert(json!({}));
    (name, keys.into())
}

/// Each key that comes from the rows, in the file's order, with its value if these scores have one.
fn entries(scores: &Scores) -> Vec<(&'static str, Option<Value>)> {
    let label = &scores.label;
    let overall = label.overall.as_ref();
    let repeated = overall.and_then(|overall| overall.repeated.as_ref());
    let rows = scores.scored();
    let predictions = scores
        .by_question()
        .iter()
        .map(|scores| scores.label.predictions)
        .max();
    let is_dense = label.per_label.len() <= MAX_DENSE_LABELS;
    let mut labels: Vec<&String> = label.per_label.keys().collect();
    // A sparse matrix refers to the labels by their places.
    if let Some(question) = scores.question.as_ref().filter(|_| is_dense) {
        labels.sort_by_key(|&label| {
            question
                .label_names()
                .position(|name| name == label)
                .unwrap_or(usize::MAX)
        });
    }
    let sparse = overall.filter(|_| !is_dense);
    let always = |value: Value| Some(value);
    let truth_source = match scores.truth_source {
        TruthSource::None => "none",
        TruthSource::Table => "output_csv_truth_column",
        TruthSource::Labels => "labels_csv",
        TruthSource::Both => "labels_csv_override_with_output_fallback",
    };
    let confidence = json!({
        "blank_count": label.blank_confidences,
        "source": scores.confidence_from,
        "column": scores.confidence_column,
    });
    vec![
        ("truth_label_count", always(json!(rows))),
        ("prediction_count", always(json!(predictions))),
        ("evaluated_example_count", always(json!(rows))),
        ("label_metrics_available", always(json!(rows > 0))),
        (
            "label_metrics_reason",
            (rows == 0).then(|| json!("no_ground_truth_labels")),
        ),
        ("truth_source", always(json!(truth_source))),
        (
            "scored_by",
            always(json!(if label.is_graded { "scorer" } else { "label" })),
        ),
        ("accuracy", overall.map(|of| json!(of.accuracy))),
        ("cohen_kappa", overall.map(|of| json!(of.cohen_kappa))),
        ("mcc", overall.map(|of| json!(of.mcc))),
        (
            "macro_precision",
            overall.map(|of| json!(of.macro_precision)),
        ),
        ("macro_recall", overall.map(|of| json!(of.macro_recall))),
        ("macro_f1", overall.map(|of| json!(of.macro_f1))),
        (
            "macro_f1_gold_labels",
            overall.map(|of| json!(of.macro_f1_gold_labels)),
        ),
        ("weighted_f1", overall.map(|of| json!(of.weighted_f1))),
        (
            "balanced_accuracy",
            overall.map(|of| json!(of.balanced_accuracy)),
        ),
        ("avg_at_k", repeated.map(|of| json!(of.avg_at_k))),
        ("mean_score", repeated.map(|of| json!(of.mean_score))),
        ("pass_at_k", repeated.map(|of| json!(of.pass_at_k))),
        ("pass_hat_k", repeated.map(|of| json!(of.pass_hat_k))),
        ("samples", repeated.map(|of| json!(of.samples))),
        ("intervals", overall.map(|of| json!(of.intervals))),
        (
            "interval_method",
            label.interval_method.as_ref().map(|of| json!(of)),
        ),
        ("weighting", label.weighting.as_ref().map(|of| json!(of))),
        ("warnings", always(json!(label.warnings))),
        ("outcomes", always(json!(scores.outcomes))),
        ("answered_only", overall.map(|_| json!(label.answered_only))),
        (
            "prediction_counts",
            (rows == 0).then(|| json!(label.prediction_counts)),
        ),
        ("group_by", scores.group_by.as_ref().map(|of| json!(of))),
        ("by_group", label.by_group.as_ref().map(|of| json!(of))),
        (
            "by_category",
            label.by_category.as_ref().map(|of| json!(of)),
        ),
        ("confidence", always(confidence)),
        ("calibration_metrics", always(json!(label.calibration))),
        ("calibration_bins", always(json!(label.calibration_bins))),
        ("risk_coverage", always(json!(label.risk_coverage))),
        (
            "top_confusions",
            overall.map(|_| json!(label.top_confusions)),
        ),
        ("per_label", overall.map(|_| json!(label.per_label))),
        ("labels", overall.map(|_| json!(labels))),
        ("label_count", overall.map(|_| json!(label.per_label.len()))),
        ("total_examples", overall.map(|_| json!(rows))),
        (
            "confusion_matrix",
            overall.filter(|_| is_dense).map(|_| dense_matrix(label)),
        ),
        (
            "confusion_matrix_format",
            sparse.map(|_| json!("sparse_triplets")),
        ),
        (
            "confusion_matrix_nonzero_cells",
            sparse.map(|_| json!(label.confusion.len())),
        ),
        (
            "confusion_matrix_sparse",
            sparse.map(|_| json!(label.confusion)),
        ),
    ]
}

fn dense_matrix(scores: &ChoiceScores) -> Value {
    let names = || scores.per_label.keys().cloned();
    let mut rows = vec![vec![0; scores.per_label.len()]; scores.per_label.len()];
    for &(truth, prediction, count) in &scores.confusion {
        rows[truth][prediction] = count;
    }
    names()
        .zip(
            rows.into_iter()
                .map(|row| names().zip(row).collect::<Value>()),
        )
        .collect()
}
