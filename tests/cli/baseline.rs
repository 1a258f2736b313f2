//! The offline classifier, on the bundled samples and on reference data.

use std::path::Path;

use rand::SeedableRng;
use rand::rngs::SmallRng;
use rand::seq::SliceRandom;
use serde_json::Value;

use crate::support::{Scratch, shared};

fn score(input: &Path) -> Value {
    let scratch = Scratch::new();
    scratch
        .run(["--input", input.to_str().unwrap(), "--no-confusion_heatmap"])
        .success()
        .stderr_has("baseline");
    scratch.metrics()
}

/// Asserts the accuracy, and that the confidence means what it says.
#[track_caller]
fn reaches(metrics: &Value, accuracy: std::ops::Range<f64>, calibration_error: f64) {
    assert!(
        accuracy.contains(&metrics["accuracy"].as_f64().unwrap()),
        "{}",
        metrics["accuracy"]
    );
    let error = metrics["calibration_metrics"]["ece"].as_f64().unwrap();
    assert!(error < calibration_error, "{error}");
}

#[test]
fn the_samples_are_learnt_but_not_solved() {
    for name in ["support_tickets.csv", "word_class.csv"] {
        reaches(
            &score(
                &Path::new(env!("CARGO_MANIFEST_DIR"))
                    .join("data/input")
                    .join(name),
            ),
            0.4..0.7,
            0.12,
        );
    }
}

#[test]
#[ignore = "reads ../shared"]
fn banking77_reaches_84_percent() {
    let input = shared("data/banking77.csv");
    reaches(&score(&input), 0.84..0.9, 0.04);
}

#[test]
#[ignore = "reads ../shared"]
fn word_classes_reach_79_percent() {
    let input = shared("data/pos_en.csv");
    reaches(&score(&input), 0.79..0.9, 0.04);
}

#[test]
#[ignore = "reads ../shared"]
fn shuffled_labels_stay_at_chance() {
    let input = shared("data/pos_en.csv");
    let scratch = Scratch::new();
    let (rows, mut labels) = (scratch.rows(&input), scratch.column(&input, "truth"));
    labels.shuffle(&mut SmallRng::seed_from_u64(1));
    let mut writer = csv::Writer::from_path(scratch.path("shuffled.csv")).unwrap();
    writer
        .write_record(["leftContext", "node", "rightContext", "truth"])
        .unwrap();
    for (row, label) in rows.iter().zip(&labels) {
        writer
            .write_record([
                &row["leftContext"],
                &row["node"],
                &row["rightContext"],
                label,
            ])
            .unwrap();
    }
    drop(writer);
    // Always answering the commonest tag scores 0.179.
    reaches(&score(&scratch.path("shuffled.csv")), 0.05..0.19, 0.04);
}

#[test]
fn rows_without_gold_are_labelled_and_too_little_gold_gets_advice() {
    let scratch = Scratch::new();
    let gold: String = (0..10)
        .map(|n| format!("lovely day {n},good\nawful night {n},bad\n"))
        .collect();
    scratch.write(
        "in.csv",
        format!("text,label\n{gold}so lovely,\nquite awful,\n"),
    );
    scratch.run(["--input", "in.csv"]).success();
    assert_eq!(
        scratch.column(scratch.output(), "prediction")[20..],
        ["good", "bad"]
    );
    scratch.write("thin.csv", "text,label\nlovely,good\nawful,\n");
    scratch
        .run(["--input", "thin.csv"])
        .exits(1)
        .stderr_has("--model");
}
