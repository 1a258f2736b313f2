//! One neutral JSON Schema, in the form that each dialect accepts.
//!
//! What a dialect cannot express is left out, so a reply must still be checked when it is read.

use serde_json::{Map, Value, json};

use super::Dialect;

const BOUNDS: [&str; 2] = ["minimum", "maximum"];
/// Keywords that only OpenAI takes.
const OPENAI_ONLY: [&str; 5] = [
    "exclusiveMinimum",
    "exclusiveMaximum",
    "multipleOf",
    "minLength",
    "maxLength",
];
/// The widest range of integers that is spelled out for a dialect without bounds.
const MAX_SCALE: i64 = 100;
/// OpenAI's limit on the values of all enums together.
const MAX_ENUM_VALUES: usize = 1000;

impl Dialect {
    /// Rewrites a schema of objects, arrays, enums, bounds and nullable values for this dialect. Every
    /// property becomes required, so make an optional one nullable. Requests do this to their own schema.
    pub fn adapt_schema(self, schema: &mut Value) {
        visit(schema, &mut |node| self.adapt(node));
        if matches!(self, Self::Chat | Self::Responses) {
            let mut sizes = enum_sizes(schema);
            while sizes.iter().sum::<usize>() > MAX_ENUM_VALUES {
                let largest = sizes.iter().max().copied().unwrap_or(0);
                drop_enums(schema, largest);
                sizes.retain(|size| *size < largest);
            }
        }
    }

    fn adapt(self, node: &mut Map<String, Value>) {
        split_nullable(node);
        node.shift_remove("uniqueItems");
        if let Some(Value::Object(properties)) = node.get("properties") {
            let names = properties.keys().cloned().collect();
            node.insert("required".into(), names);
            node.insert("additionalProperties".into(), false.into());
        }
        if matches!(self, Self::Anthropic | Self::Gemini) {
            node.retain(|key, _| !OPENAI_ONLY.contains(&key.as_str()));
        }
        if self == Self::Gemini {
            node.shift_remove("pattern");
            if let Some(only) = node.shift_remove("const") {
                node.insert("enum".into(), json!([only]));
            }
        }
        if self == Self::Anthropic {
            let bounds = BOUNDS.map(|key| node.shift_remove(key).and_then(|bound| bound.as_i64()));
            if let [Some(min), Some(max)] = bounds
                && node.get("type").is_some_and(|kind| kind == "integer")
                && (0..=MAX_SCALE).contains(&max.saturating_sub(min))
            {
                node.entry("enum").or_insert_with(|| (min..=max).collect());
            }
            node.shift_remove("maxItems");
            if let Some(min) = node
                .get_mut("minItems")
                .filter(|min| min.as_u64() > Some(1))
            {
                *min = 1.into();
            }
        }
    }
}

/// Turns a list of types with `null`, or `nullable: true`, into the `anyOf` that all dialects take.
fn split_nullable(node: &mut Map<String, Value>) {
    let mut is_nullable = node
        .shift_remove("nullable")
        .is_some_and(|flag| flag == true);
    if let Some(kind) = node.get_mut("type")
        && let Value::Array(kinds) = kind
    {
        is_nullable |= kinds.iter().any(|kind| kind == "null");
        kinds.retain(|kind| kind != "null");
        if let [only] = &kinds[..] {
            *kind = only.clone();
        }
    }
    if is_nullable {
        if let Some(Value::Array(values)) = node.get_mut("enum") {
            values.retain(|value| !value.is_null());
        }
        let inner = std::mem::take(node);
        node.insert("anyOf".into(), json!([inner, { "type": "null" }]));
    }
}

/// The number of values in each enum.
pub(crate) fn enum_sizes(schema: &mut Value) -> Vec<usize> {
    let mut sizes = Vec::new();
    visit(schema, &mut |node| sizes.extend(enum_size(node)));
    sizes
}

/// Takes out the enums that have at least `min_size` values.
pub(crate) fn drop_enums(schema: &mut Value, min_size: usize) {
    visit(schema, &mut |node| {
        if enum_size(node) >= Some(min_size) {
            node.shift_remove("enum");
        }
    });
}

fn enum_size(node: &Map<String, Value>) -> Option<usize> {
    Some(node.get("enum")?.as_array()?.len())
}

/// Calls `change` on a schema and then on each one inside it, but never on a property's name.
fn visit(schema: &mut Value, change: &mut impl FnMut(&mut Map<String, Value>)) {
    let Value::Object(node) = schema else { return };
    change(node);
    for (key, value) in node {
        match (key.as_str(), value) {
            ("properties" | "$defs", Value::Object(named)) => {
                named.values_mut().for_each(|inner| visit(inner, change))
            }
            ("anyOf", Value::Array(options)) => {
                options.iter_mut().for_each(|inner| visit(inner, change))
            }
            ("items", inner) => visit(inner, change),
            _ => {}
        }
    }
}
