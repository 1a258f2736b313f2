//! What the reflecting model is asked, and how its answers change a codebook.
//!
//! It fills in a form with one field for the instructions and one for each label at issue. So whatever it
//! writes, no label and no question can be renamed, added or dropped.

use std::collections::BTreeSet;

use labelmill_codebook::{Annotation, Codebook, Kind, Question, Value};
use serde_json::{Map, json};

use super::outcome::verdicts;
use super::split::GoldRow;
use super::steps::Answer;
use crate::figures::shortened;

const INSTRUCTIONS: &str = "You improve a codebook, which an annotator follows to code texts. The item holds the \
    codebook, and some texts with the annotator's answers and the correct ones. Work out which general rule the \
    correct answers follow that the codebook does not state, or states badly, and rewrite the codebook to state it. \
    Keep all that is still right. Write rules that carry over to new texts, and do not quote these texts. A correct \
    answer may itself be a slip: make no rule for one that nothing explains. Be brief.";
/// The most labels whose definitions one rewriting may change.
const MAX_DEFINITIONS: usize = 24;
const MAX_SHOWN_CHARS: usize = 4000;

pub struct Request {
    /// The questions to the reflecting model.
    pub form: Codebook,
    /// The codebook and the rows, as the one item that it is asked about.
    pub material: String,
    parent: Codebook,
    /// For each question of the form after the first: the places of a question and of its label.
    labels: Vec<(usize, usize)>,
}

impl Request {
    /// `None` if the answers hold no mistake.
    pub fn new(parent: &Codebook, rows: &[&GoldRow], answers: &[Answer]) -> Option<Self> {
        let (mut mistakes, mut right, mut labels) = (Vec::new(), Vec::new(), BTreeSet::new());
        for (row, answer) in rows
            .iter()
            .zip(answers)
            .filter_map(|(row, answer)| Some((row, answer.as_ref()?)))
        {
            let (mut correct, mut given) = (Map::new(), Map::new());
            for (place, is_right) in verdicts(parent, &row.gold, answer) {
                let question = &parent.questions[place];
                let values = [
                    row.gold.get(place),
                    answer
                        .get(&question.name)
                        .and_then(|response| response.value.as_ref()),
                ];
                correct.insert(question.name.clone(), json!(values[0]));
                if !is_right {
                    given.insert(question.name.clone(), json!(values[1]));
                    let named = |name: &str| {
                        values
                            .iter()
                            .flatten()
                            .any(|value| names(value).contains(&name))
                    };
                    let at_issue = question
                        .label_names()
                        .enumerate()
                        .filter(|(_, name)| named(name));
                    labels.extend(at_issue.map(|(label, _)| (place, label)));
                }
            }
            let mut shown = json!({
                "text": shortened(&row.item.in_context(), MAX_SHOWN_CHARS),
                "correct": correct,
            });
            if !row.item.info.is_empty() {
                shown["info"] = json!(row.item.info);
            }
            if given.is_empty() {
                right.push(shown.to_string());
            } else {
                shown["annotator"] = given.into();
                shown["annotator_explanation"] =
                    json!(shortened(&answer.explanation, MAX_SHOWN_CHARS));
                mistakes.push(shown.to_string());
            }
        }
        if mistakes.is_empty() {
            return None;
        }
        let labels: Vec<_> = labels.into_iter().take(MAX_DEFINITIONS).collect();
        let shown = Codebook {
            tuned_on: Vec::new(),
            ..parent.clone()
        };
        Some(Self {
            form: form(parent, &labels),
            material: format!(
                "The codebook:\n{}\n\nTexts that the annotator got wrong:\n{}\n\nTexts that it got right:\n{}",
                json!(shown),
                mistakes.join("\n"),
                right.join("\n")
            ),
            parent: parent.clone(),
            labels,
        })
    }

    /// The parent with the texts that the reflecting model has written.
    pub fn apply(&self, answers: &Annotation) -> Codebook {
        let mut written = self.form.questions.iter().map(|field| {
            match answers.get(&field.name)?.value.as_ref()? {
                Value::Text(text) if !text.trim().is_empty() => Some(text.trim().to_owned()),
                _ => None,
            }
        });
        let mut child = self.parent.clone();
        if let Some(instructions) = written.next().flatten() {
            child.instructions = instructions;
        }
        for (&(question, label), definition) in self.labels.iter().zip(written) {
            if let Some(definition) = definition {
                child.questions[question].labels[label].definition = definition;
            }
        }
        child
    }
}

fn names(value: &Value) -> Vec<&str> {
    match value {
        Value::Spans(spans) => spans.iter().map(|span| span.label.as_str()).collect(),
        value => value.labels().iter().map(String::as_str).collect(),
    }
}

fn form(parent: &Codebook, labels: &[(usize, usize)]) -> Codebook {
    let field = |name: &str, wording: String| Question {
        wording,
        optional: true,
        ..Question::new(name, Kind::Text)
    };
    let definition = |(number, &(question, label)): (usize, &(usize, usize))| {
        let question = &parent.questions[question];
        let (label, question) = (json!(question.labels[label].name), json!(question.name));
        let wording = format!(
            "The whole new definition of the label {label} of {question}, or null to keep it."
        );
        field(&format!("definition_{number}"), wording)
    };
    let instructions = field(
        "instructions",
        "The whole new instructions of the codebook, or null to keep them.".to_owned(),
    );
    Codebook {
        instructions: INSTRUCTIONS.to_owned(),
        questions: [instructions]
            .into_iter()
            .chain((1..).zip(labels).map(definition))
            .collect(),
        ..Codebook::default()
    }
}
