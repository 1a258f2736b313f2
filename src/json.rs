//! Reading JSON of any shape without failing: what is absent is null, or empty.

use serde_json::Value;

/// A JSON object, such as the metrics of a run.
pub type Object = serde_json::Map<String, Value>;

/// The members of a `json!({…})`.
pub fn object(value: Value) -> Object {
    match value {
        Value::Object(members) => members,
        _ => Object::new(),
    }
}

/// The value at a dotted path of keys, or null.
pub fn at<'a>(metrics: &'a Object, path: &str) -> &'a Value {
    let mut keys = path.split('.');
    let first = keys
        .next()
        .and_then(|key| metrics.get(key))
        .unwrap_or(&Value::Null);
    keys.fold(first, |value, key| &value[key])
}

/// The members of an object; none for anything else.
pub fn members(value: &Value) -> impl Iterator<Item = (&String, &Value)> {
    value.as_object().into_iter().flatten()
}

/// The items of an array; none for anything else.
pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// A text as it is, a number unrounded, and nothing for null.
pub fn plain(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}
