//! JSON objects.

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
