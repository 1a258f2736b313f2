//! The strict JSON schema that holds a model to the label set.

use std::sync::Arc;

use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Map, Value, json};

use crate::label::{Contract, Rows};
use crate::wording;

// OpenAI's limits on an enum, the only ones published.
const MAX_VALUES: usize = 1000;
const FEW_VALUES: usize = 250;
const MAX_CHARS_OF_MANY: usize = 15_000;
const MAX_CHARS_OF_FEW: usize = 119_000;

/// `None` without a label set.
pub(crate) fn build(contract: &Contract, rows: Rows) -> Option<Arc<RawValue>> {
    let labels = contract.labels.as_ref()?.entries();
    let labels: Vec<&str> = labels.map(|(label, _)| label).collect();
    let properties = wording::keys(contract, rows).into_iter().map(|key| {
        let schema = match key.name {
            "label" => one_of(&labels),
            _ => json!({ "type": key.json_type }),
        };
        (key.name.to_owned(), schema)
    });
    of_answers(properties.collect(), rows)
}

pub(crate) fn one_of(labels: &[&str]) -> Value {
    match fits_enum(labels) {
        true => json!({ "type": "string", "enum": labels }),
        false => json!({ "type": "string" }),
    }
}

/// The schema of a reply that has these keys for each of its rows.
pub(crate) fn of_answers(properties: Map<String, Value>, rows: Rows) -> Option<Arc<RawValue>> {
    let answer = object(properties);
    let schema = match rows {
        Rows::One => answer,
        Rows::Several => object(Map::from_iter([(
            "results".into(),
            json!({ "type": "array", "items": answer }),
        )])),
    };
    Some(to_raw_value(&schema).ok()?.into())
}

pub(crate) fn object(properties: Map<String, Value>) -> Value {
    let required: Vec<&String> = properties.keys().collect();
    json!({
        "type": "object",
        "properties": properties,
        "required": required,
        "additionalProperties": false,
    })
}

/// A set that does not fit is still named in the prompt and enforced when the reply is read.
fn fits_enum(labels: &[&str]) -> bool {
    let chars: usize = labels.iter().map(|label| label.chars().count()).sum();
    let max_chars = if labels.len() > FEW_VALUES {
        MAX_CHARS_OF_MANY
    } else {
        MAX_CHARS_OF_FEW
    };
    labels.len() <= MAX_VALUES && chars <= max_chars
}
