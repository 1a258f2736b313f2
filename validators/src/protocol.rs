//! The messages on the wire: one JSON object on each line.

use serde::{Serialize, Serializer};
use serde_json::{Value, json};

use crate::error::excerpt;
use crate::{Action, Verdict};

pub(crate) const VERSION: u8 = 1;

/// A model's answer for one row, to be checked. It serialises as the `validate` message.
///
/// Start from the default, and set fields.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Question<'a> {
    /// The row's ID.
    pub id: &'a str,
    /// Which of the row's attempts this is, from 1.
    pub attempt: u32,
    /// How many attempts the row has in all.
    pub max_attempts: u32,
    /// Whether the answer came from a request for several rows.
    pub batch: bool,
    /// The text before the node.
    pub left_context: &'a str,
    /// The span, or a text task's whole text.
    pub node: &'a str,
    /// The text after the node.
    pub right_context: &'a str,
    /// The row's `info` cell.
    pub info: &'a str,
    /// The gold label; empty if there is none.
    pub truth: &'a str,
    /// `node` or `marked_subspan`.
    pub focus: &'a str,
    /// The text that the focus stands for.
    pub target: &'a str,
    /// The model's label.
    pub label: &'a str,
    /// Under a codebook, the answer to each question by its name. `label` is then the first of them.
    pub answers: Option<&'a Value>,
    /// The model's confidence, from 0 to 1.
    pub confidence: Option<f64>,
    /// The model's explanation.
    pub explanation: &'a str,
    /// The model's copy of `target`.
    pub node_echo: &'a str,
    /// The model's copy of `focus`.
    pub span_source: &'a str,
    /// The reply as the model wrote it.
    pub raw_response: &'a str,
}

impl Question<'_> {
    pub(crate) fn request_id(&self) -> String {
        format!(
            "{}:{}{}",
            self.id,
            if self.batch { "batch:" } else { "" },
            self.attempt
        )
    }

    pub(crate) fn message(&self) -> Value {
        let mut message = json!({
            "type": "validate",
            "schema_version": VERSION,
            "request_id": self.request_id(),
            "attempt": {
                "index": if self.batch { 1 } else { self.attempt },
                "max": self.max_attempts,
            },
            "example": {
                "id": self.id,
                "left_context": self.left_context,
                "node": self.node,
                "right_context": self.right_context,
                "info": self.info,
                "truth": Some(self.truth).filter(|truth| !truth.is_empty()),
                "classification_target": { "focus": self.focus, "text": self.target },
            },
            "prediction": {
                "label": self.label,
                "confidence": self.confidence,
                "explanation": self.explanation,
                "node_echo": self.node_echo,
                "span_source": self.span_source,
                "raw_response": self.raw_response,
            },
        });
        if let Some(answers) = self.answers {
            message["answers"] = answers.clone();
            message["prediction"]["answers"] = answers.clone();
        }
        message
    }
}

impl Serialize for Question<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.message().serialize(serializer)
    }
}

pub(crate) fn init(run: &Value) -> Value {
    json!({ "type": "init", "schema_version": VERSION, "run": run })
}

/// A validator's decision on one request.
pub(crate) enum Decision {
    Verdict(Verdict),
    Abort(String),
}

/// A line that a validator wrote, which must be a message of type `expected`; else what is wrong with it.
pub(crate) fn parse(line: &str, expected: &str) -> Result<Value, String> {
    let problem = match serde_json::from_str::<Value>(line)
        .or_else(|_| serde_json::from_str(&finite(line)))
    {
        Ok(message) if message["type"] == expected && message["schema_version"] == VERSION => {
            return Ok(message);
        }
        Ok(message) if message["type"] == expected => {
            format!("a message without \"schema_version\": {VERSION}")
        }
        Ok(Value::Object(_)) => format!("a message whose \"type\" is not \"{expected}\""),
        _ => "a line that is no JSON message (anything else belongs on standard error)".to_owned(),
    };
    Err(format!("it printed {problem}: {}", excerpt(line)))
}

/// The line with `null` for each `NaN` and `Infinity` outside a string. Python writes and reads those as JSON.
fn finite(line: &str) -> String {
    let (mut replaced, mut rest, mut in_string) = (String::new(), line.chars(), false);
    loop {
        let words = ["NaN", "Infinity", "-Infinity"];
        if !in_string
            && let Some(after) = words
                .iter()
                .find_map(|word| rest.as_str().strip_prefix(word))
        {
            replaced += "null";
            rest = after.chars();
        }
        let Some(next) = rest.next() else {
            return replaced;
        };
        replaced.push(next);
        match next {
            '\\' => replaced.extend(rest.next()),
            '"' => in_string = !in_string,
            _ => {}
        }
    }
}

/// The request ID and decision of a `result` line.
pub(crate) fn parse_result(line: &str) -> Result<(String, Decision), String> {
    let message = parse(line, "result")?;
    let wrong = |problem| format!("it printed a result {problem}: {}", excerpt(line));
    let request_id =
        text(&message["request_id"]).ok_or_else(|| wrong("without a \"request_id\""))?;
    let decision = decision(&message)
        .ok_or_else(|| wrong("whose \"action\" is not accept, retry or abort"))?;
    Ok((request_id, decision))
}

/// `None` if the `result` has no known action.
pub(crate) fn decision(message: &Value) -> Option<Decision> {
    let reason = text(&message["reason"]).unwrap_or_default();
    let action = match text(&message["action"])
        .unwrap_or_default()
        .to_lowercase()
        .as_str()
    {
        "accept" => Action::Accept,
        "retry" => Action::Retry,
        "abort" => return Some(Decision::Abort(reason)),
        _ => return None,
    };
    let retry = &message["retry"];
    let verdict = Verdict {
        action,
        reason,
        label: text(&message["normalized"]["label"]),
        allowed_labels: retry["allowed_labels"]
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(text)
            .collect(),
        instruction: text(&retry["instruction"]),
        message: text(&retry["message"]),
    };
    Some(Decision::Verdict(verdict))
}

pub(crate) fn result(request_id: &str, decision: &Decision) -> Value {
    let mut message = match decision {
        Decision::Verdict(verdict) => verdict.fields(),
        Decision::Abort(reason) => json!({ "action": "abort", "reason": reason }),
    };
    message["type"] = "result".into();
    message["schema_version"] = VERSION.into();
    message["request_id"] = request_id.into();
    message
}

/// A string or number that is not blank, trimmed.
pub(crate) fn text(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.trim().to_owned()).filter(|text| !text.is_empty()),
        Value::Number(_) | Value::Bool(_) => Some(value.to_string()),
        _ => None,
    }
}
