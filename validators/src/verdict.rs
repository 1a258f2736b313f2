//! What a validator decided, and how the model is told of it.

use std::collections::HashSet;

use serde::{Serialize, Serializer};
use serde_json::{Value, json};

/// What is to happen to an answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Action {
    /// It stands, with [`Verdict::label`] in place of its own if there is one.
    Accept,
    /// The model is asked again.
    Retry,
}

/// A validator's decision. It serialises as a `result` message without its envelope.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Verdict {
    /// What is to happen.
    pub action: Action,
    /// Why; may be empty.
    pub reason: String,
    /// The corrected label, never blank.
    pub label: Option<String>,
    /// Labels for the model to choose from, best first.
    pub(crate) allowed_labels: Vec<String>,
    /// Advice for the model, used where there is no `message`.
    pub(crate) instruction: Option<String>,
    /// The validator's own words for the model.
    pub(crate) message: Option<String>,
}

impl Verdict {
    pub(crate) fn new(action: Action, reason: impl Into<String>) -> Self {
        let reason = reason.into();
        Self {
            action,
            reason,
            label: None,
            allowed_labels: Vec::new(),
            instruction: None,
            message: None,
        }
    }

    /// The extra user message for the next attempt. A cap of 0 is no cap.
    ///
    /// The list of labels is halved until the text fits `max_chars`; after that, the text is cut.
    /// Under a codebook, `question` names the reply's key, and no label stands for "none fits".
    pub fn follow_up(
        &self,
        question: Option<&str>,
        max_candidates: usize,
        max_chars: usize,
    ) -> String {
        let or_no_cap = |cap| if cap == 0 { usize::MAX } else { cap };
        let mut seen = HashSet::new();
        let distinct = self
            .allowed_labels
            .iter()
            .map(String::as_str)
            .filter(|label| seen.insert(*label));
        let mut labels: Vec<&str> = distinct.take(or_no_cap(max_candidates)).collect();
        let notice = self.message.clone().unwrap_or_else(|| {
            let advice = self
                .instruction
                .as_deref()
                .unwrap_or("Consider the item again.");
            format!("A validator rejected your last label. {advice}")
        });
        loop {
            let how = match (question, labels.is_empty()) {
                (None, true) => " If no label fits, answer \"unclassified\".".to_owned(),
                (None, false) => " Copy \"label\" exactly from allowed_labels, or answer \"unclassified\" if none fits.".to_owned(),
                (Some(_), true) => String::new(),
                (Some(name), false) => format!(" Copy {} exactly from allowed_labels.", json!(name)),
            };
            let mut text = format!("{notice}\nReply in the same JSON format.{how}");
            if !labels.is_empty() {
                text += &format!("\nallowed_labels: {}", json!(labels));
            }
            match text.char_indices().nth(or_no_cap(max_chars)) {
                Some(_) if labels.len() > 1 => labels.truncate(labels.len() / 2),
                excess => {
                    text.truncate(excess.map_or(text.len(), |(at, _)| at));
                    return text;
                }
            }
        }
    }

    pub(crate) fn fields(&self) -> Value {
        let mut fields = json!({ "action": self.action, "reason": self.reason });
        if let Some(label) = &self.label {
            fields["normalized"] = json!({ "label": label });
        }
        if self.action == Action::Retry {
            fields["retry"] = json!({ "allowed_labels": self.allowed_labels });
            for (key, text) in [
                ("instruction", &self.instruction),
                ("message", &self.message),
            ] {
                if let Some(text) = text {
                    fields["retry"][key] = json!(text);
                }
            }
        }
        fields
    }
}

impl Serialize for Verdict {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.fields().serialize(serializer)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_follow_up_keeps_to_its_caps() {
        let mut verdict = Verdict::new(Action::Retry, "");
        verdict.allowed_labels = ["á", "b", "á", "c", "d"].map(String::from).into();
        verdict.instruction = Some("Try harder.".into());
        let whole = verdict.follow_up(None, 0, 0);
        assert!(whole.contains("Try harder.") && whole.ends_with(r#"["á","b","c","d"]"#));
        assert!(verdict.follow_up(None, 3, 0).ends_with(r#"["á","b","c"]"#));
        assert_eq!(verdict.follow_up(None, 0, whole.chars().count()), whole);
        assert!(
            verdict
                .follow_up(None, 0, whole.chars().count() - 1)
                .ends_with(r#"["á","b"]"#)
        );
        verdict.message = Some("Žádné takové slovo.".into());
        assert_eq!(verdict.follow_up(None, 0, 5), "Žádné");
    }
}
