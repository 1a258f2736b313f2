//! Whether a bundle is what it says, and its rows give its metrics.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Result, ensure};
use serde_json::Value;

use crate::bundle::{Bundle, Manifest};
use crate::compat::stored::Metrics;
use crate::study::{Run, bundled};

/// Keys that hold words or paths, which differ between releases and machines.
const NOT_FIGURES: [&str; 5] = [
    "files",
    "warnings",
    "truth_source",
    "label_metrics_reason",
    "source_labels_csv",
];
/// Systems differ in the last digits of a logarithm.
const TOLERANCE: f64 = 1e-9;
/// How many differences are named for one run.
const NAMED: usize = 20;

/// The manifest, if it can be read, and every fault that is found.
pub fn verify(path: &Path, full: bool) -> (Option<Manifest>, Vec<String>) {
    let bundle = match Bundle::open(path) {
        Ok(bundle) => Arc::new(bundle),
        Err(fault) => return (None, vec![format!("{fault:#}")]),
    };
    let mut faults = bundle.faults();
    if full && faults.is_empty() {
        for member in &bundle.manifest.runs {
            let found = bundled::run(&bundle, member).and_then(|run| differences(&run));
            let found = found.unwrap_or_else(|fault| vec![format!("{fault:#}")]);
            faults.extend(
                found
                    .iter()
                    .map(|fault| format!("{}: {fault}", member.metrics)),
            );
        }
    }
    (
        Arc::into_inner(bundle).map(|bundle| bundle.manifest),
        faults,
    )
}

/// The stored figures that the rows do not give. A figure that only a later release computes is none.
pub(super) fn differences(run: &Run) -> Result<Vec<String>> {
    let fresh = run.rescore()?;
    ensure!(
        !Metrics::from(&fresh).has_earlier_scores(),
        "it has scores, but the rows have no gold labels to check them by"
    );
    let mut found = Vec::new();
    for (key, stored) in run
        .metrics
        .iter()
        .filter(|(key, _)| !NOT_FIGURES.contains(&key.as_str()))
    {
        compare(
            key,
            stored,
            fresh.get(key).unwrap_or(&Value::Null),
            &mut found,
        );
    }
    if found.len() > NAMED {
        let more = found.split_off(NAMED).len();
        found.push(format!("{more} more figures differ"));
    }
    Ok(found)
}

fn compare(path: &str, stored: &Value, fresh: &Value, found: &mut Vec<String>) {
    let is_close = |(a, b): (f64, f64)| (a - b).abs() <= TOLERANCE * a.abs().max(1.0);
    match (stored, fresh) {
        _ if stored == fresh || stored.as_f64().zip(fresh.as_f64()).is_some_and(is_close) => {}
        (Value::Object(stored), Value::Object(_)) => {
            let is_of_a_question = path.starts_with("questions.");
            let figures = stored
                .iter()
                .filter(|(key, _)| !is_of_a_question || !NOT_FIGURES.contains(&key.as_str()));
            figures.for_each(|(key, value)| {
                compare(&format!("{path}.{key}"), value, &fresh[key], found)
            });
        }
        (Value::Array(stored), Value::Array(fresh)) if stored.len() == fresh.len() => {
            for (index, (stored, fresh)) in stored.iter().zip(fresh).enumerate() {
                compare(&format!("{path}[{index}]"), stored, fresh, found);
            }
        }
        (Value::Array(_) | Value::Object(_), _) | (_, Value::Array(_) | Value::Object(_)) => {
            found.push(format!("{path} is not what the rows give"));
        }
        _ => found.push(format!("{path} is {stored}, but the rows give {fresh}")),
    }
}
