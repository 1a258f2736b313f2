//! Takes the data's own words out of the metrics of a page for publishing.

use std::collections::{HashMap, HashSet};

use serde_json::Value;

use crate::compat::stored::{Matrix, Scored};
use crate::json::{Object, plain};
use crate::record::UNCLASSIFIED;

/// The keys under which a group's scores would name labels.
const NAMING: [&str; 6] = [
    "labels",
    "per_label",
    "confusion_matrix",
    "top_confusions",
    "prediction_counts",
    "warnings",
];

/// Numbers the groups, and the answers that are neither gold labels nor in `label_set`. Drops the warnings,
/// which quote both.
pub fn remove_text(metrics: &mut Object, label_set: &str) {
    metrics.shift_remove("warnings");
    let scored = Scored::from(&*metrics).per_label.0.into_iter();
    let gold: HashSet<String> = scored
        .filter(|(_, scores)| scores.support > Some(0))
        .map(|(label, _)| label)
        .collect();
    let is_known = |label: &String| {
        label == UNCLASSIFIED
            || label_set.split(',').any(|listed| listed.trim() == label)
            || gold.contains(label)
    };
    let answers = Matrix::from(&*metrics).labels.into_iter();
    let numbered = numbered("answer", answers.filter(|label| !is_known(label)));
    for (key, value) in metrics {
        match (key.as_str(), &mut *value) {
            ("labels", Value::Array(labels)) => {
                for label in labels {
                    if let Some(name) = numbered.get(&plain(label)) {
                        *label = name.as_str().into();
                    }
                }
            }
            ("per_label", Value::Object(scores)) => rename(scores, &numbered),
            ("confusion_matrix", Value::Object(rows)) => {
                rename(rows, &numbered);
                rows.values_mut()
                    .filter_map(Value::as_object_mut)
                    .for_each(|row| rename(row, &numbered));
            }
            ("by_group" | "by_category", Value::Object(groups)) => {
                let names = self::numbered("group", groups.keys().cloned());
                rename(groups, &names);
                groups.values_mut().for_each(remove_labels);
            }
            _ => remove_labels(value),
        }
    }
}

fn numbered(what: &str, names: impl Iterator<Item = String>) -> HashMap<String, String> {
    names
        .zip(1..)
        .map(|(name, number)| (name, format!("({what} {number})")))
        .collect()
}

fn rename(object: &mut Object, names: &HashMap<String, String>) {
    let renamed = |(key, value)| (names.get(&key).cloned().unwrap_or(key), value);
    *object = std::mem::take(object).into_iter().map(renamed).collect();
}

fn remove_labels(scores: &mut Value) {
    if let Value::Object(scores) = scores {
        scores.retain(|key, _| !NAMING.contains(&key.as_str()));
        scores.values_mut().for_each(remove_labels);
    }
}
