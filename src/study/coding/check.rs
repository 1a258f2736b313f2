//! Holds a person's answers to the codebook.

use std::collections::BTreeMap;

use labelmill_codebook::{Cell, CellReader, Codebook, Kind, Question, Value};

use crate::Result;
use crate::error::usage;

/// The cells in the codebook's spelling. Every question that applies must be answered; the others are dropped.
pub fn complete(
    codebook: &Codebook,
    cells: &BTreeMap<String, String>,
    text: &str,
) -> Result<BTreeMap<String, String>> {
    let mut values = BTreeMap::<&str, Value>::new();
    for question in &codebook.questions {
        let (name, condition) = (question.name.as_str(), question.only_if.as_ref());
        if condition.is_some_and(|condition| !condition.holds(values.get(&*condition.question))) {
            continue;
        }
        match read(question, cells.get(name).map_or("", String::as_str), text)? {
            Some(value) => _ = values.insert(name, value),
            None if question.optional => {}
            None => {
                return Err(usage(format!(
                    "{name} has no answer; give one, or say that you cannot tell"
                )));
            }
        }
    }
    Ok(values
        .into_iter()
        .map(|(name, value)| (name.to_owned(), value.cell().into_owned()))
        .collect())
}

/// One cell's answer, if it has one.
pub fn read(question: &Question, cell: &str, text: &str) -> Result<Option<Value>> {
    let wrong = |advice: String| Err(usage(format!("{}: {advice}", question.name)));
    let value = match CellReader::new(question, false).read(cell, text) {
        Cell::Value(value) => value,
        Cell::Missing => return Ok(None),
        Cell::Unknown(part) => {
            return wrong(format!(
                "“{part}” is not an answer that the codebook allows; give another"
            ));
        }
    };
    let (amount, min, max, unit) = match (question.kind, &value) {
        (Kind::Number { integer: true, .. }, Value::Number(number)) if number.fract() != 0.0 => {
            return wrong("give a whole number".into());
        }
        (Kind::Number { min, max, .. }, &Value::Number(number)) => (number, min, max, ""),
        (Kind::Many { min, max }, _) => {
            let [min, max] = [min, max].map(|bound| bound.map(|count| count as f64));
            (value.labels().len() as f64, min, max, " of the labels")
        }
        _ => return Ok(Some(value)),
    };
    match (min, max) {
        (Some(min), _) if amount < min => wrong(format!("give at least {min}{unit}")),
        (_, Some(max)) if amount > max => wrong(format!("give at most {max}{unit}")),
        _ => Ok(Some(value)),
    }
}
