//! A codebook: instructions, and the questions that are asked of each row.

use std::collections::HashSet;

use serde_json::{Map, json};

use crate::json::plain_key;
use crate::{Value, nfc};

/// The longest name of a question. A reply's keys, with `_confidence` after them, may have 64 bytes.
const MAX_NAME_BYTES: usize = 50;
/// The keys that a reply has beside its answers.
const RESERVED: [&str; 3] = ["explanation", "exampleid", "id"];

/// Instructions and questions. It serialises in the form of a codebook file.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Codebook {
    /// What holds for all questions.
    pub instructions: String,
    /// In the order in which they are asked.
    pub questions: Vec<Question>,
    /// The [text keys](crate::text_key) of the rows that `tune` has fitted it to, whose gold no longer scores it.
    pub tuned_on: Vec<u64>,
}

/// One thing that is asked of each row.
#[derive(Clone, Debug, PartialEq)]
pub struct Question {
    /// Names its key in a reply, and its columns.
    pub name: String,
    /// The question in words; may be empty.
    pub wording: String,
    /// What an answer is.
    pub kind: Kind,
    /// Empty for a number or a text. For a scale, the lowest comes first.
    pub labels: Vec<Label>,
    /// The model may answer null.
    pub optional: bool,
    /// It is asked only if this holds.
    pub only_if: Option<Condition>,
    /// The column of people's answers, if that is not `name`.
    pub gold: Option<String>,
    /// The column of the model's answers in another tool's table, if that is not `NAME_prediction`.
    pub prediction: Option<String>,
}

/// The types of question.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    /// Exactly one label.
    Choice,
    /// Any number of labels.
    Many {
        /// The fewest.
        min: Option<usize>,
        /// The most.
        max: Option<usize>,
    },
    /// One of some ordered labels.
    Scale,
    /// A number.
    Number {
        /// The lowest.
        min: Option<f64>,
        /// The highest.
        max: Option<f64>,
        /// Whether it is whole.
        integer: bool,
    },
    /// Free text.
    Text,
    /// Passages of the text, each with a label.
    Spans,
}

impl Kind {
    /// As a codebook writes it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Choice => "choice",
            Self::Many { .. } => "many",
            Self::Scale => "scale",
            Self::Number { .. } => "number",
            Self::Text => "text",
            Self::Spans => "spans",
        }
    }

    /// Whether an answer is nothing but labels.
    pub fn is_closed(self) -> bool {
        matches!(self, Self::Choice | Self::Many { .. } | Self::Scale)
    }
}

/// A label, and what it means.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Label {
    /// As typed.
    pub name: String,
    /// May be empty.
    pub definition: String,
    /// Texts that get this label.
    pub examples: Vec<String>,
}

/// An earlier question has one of some labels as its answer.
#[derive(Clone, Debug, PartialEq)]
pub struct Condition {
    /// That question's name.
    pub question: String,
    /// Any of these will do.
    pub labels: Vec<String>,
}

impl Condition {
    /// Whether it holds, given that question's answer.
    pub fn holds(&self, answer: Option<&Value>) -> bool {
        let given = answer.map_or(&[][..], Value::labels);
        given.iter().any(|label| self.labels.contains(label))
    }

    /// [`Self::holds`], for that answer as a table has it.
    pub fn holds_in(&self, cell: &crate::Cell) -> bool {
        matches!(cell, crate::Cell::Value(value) if self.holds(Some(value)))
    }
}

/// Something wrong with a question.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mistake {
    /// The question's place.
    pub question: usize,
    /// The key of the question at which it shows.
    pub key: &'static str,
    /// What is wrong, and what to do.
    pub message: String,
}

impl Question {
    /// A question with no wording, labels or conditions.
    pub fn new(name: &str, kind: Kind) -> Self {
        Self {
            name: name.to_owned(),
            wording: String::new(),
            kind,
            labels: Vec::new(),
            optional: false,
            only_if: None,
            gold: None,
            prediction: None,
        }
    }

    /// The column of people's answers.
    pub fn gold_column(&self) -> &str {
        self.gold.as_deref().unwrap_or(&self.name)
    }

    /// The column of the model's answers in an output.
    pub fn prediction_column(&self) -> String {
        format!("{}_prediction", self.name)
    }

    /// The column of the model's confidence in an output.
    pub fn confidence_column(&self) -> String {
        format!("{}_confidence", self.name)
    }

    /// The names of its labels.
    pub fn label_names(&self) -> impl Iterator<Item = &str> + Clone {
        self.labels.iter().map(|label| label.name.as_str())
    }

    /// What each label of a scale counts as: its value if all are numbers, else its position from 1.
    pub fn scale_values(&self) -> Vec<f64> {
        let number = |name: &str| name.parse().ok().filter(|value: &f64| value.is_finite());
        let values: Option<Vec<f64>> = self.label_names().map(number).collect();
        values.unwrap_or_else(|| (1..=self.labels.len()).map(|at| at as f64).collect())
    }

    fn to_json(&self) -> serde_json::Value {
        let label = |label: &Label| match &label.examples[..] {
            [] => json!(label.definition),
            examples => json!({"definition": label.definition, "examples": examples}),
        };
        let is_bare = |label: &Label| label.definition.is_empty() && label.examples.is_empty();
        let labels = match self.labels.iter().all(is_bare) {
            true => self.label_names().collect(),
            false => (self.labels.iter().map(|one| (one.name.clone(), label(one)))).collect(),
        };
        let (min, max, integer) = match self.kind {
            Kind::Many { min, max } => (json!(min), json!(max), false),
            Kind::Number { min, max, integer } => (json!(min), json!(max), integer),
            _ => (json!(null), json!(null), false),
        };
        let only_if = self.only_if.as_ref();
        let entries = [
            ("name", json!(self.name)),
            ("type", json!(self.kind.name())),
            ("question", json!(self.wording)),
            ("labels", labels),
            ("min", min),
            ("max", max),
            ("integer", json!(integer)),
            ("optional", json!(self.optional)),
            (
                "only_if",
                json!(only_if.map(|on| json!({&on.question: on.labels}))),
            ),
            ("gold", json!(self.gold)),
            ("prediction", json!(self.prediction)),
        ];
        let unset = [json!(null), json!(""), json!(false), json!([])];
        let set = entries
            .into_iter()
            .filter(|(_, value)| !unset.contains(value));
        set.collect()
    }

    /// The first thing that is wrong with it: the key, and a message.
    fn mistake(&self, earlier: &[Self]) -> Option<(&'static str, String)> {
        let key = plain_key(&self.name);
        let is_allowed = |c: char| {
            c.is_alphanumeric()
                || unicode_normalization::char::is_combining_mark(c)
                || "_-. ".contains(c)
        };
        if key.is_empty() || self.name.len() > MAX_NAME_BYTES || !self.name.chars().all(is_allowed)
        {
            let message = "give it a short name of letters, digits and _, and put the wording under `question`";
            return Some(("name", message.to_owned()));
        }
        let clashes = |other: &&Self| {
            let other = plain_key(&other.name);
            let extends = |long: &str, short: &str| {
                let rest = long.strip_prefix(short);
                matches!(rest, Some("" | "confidence" | "prediction"))
            };
            extends(&key, &other) || extends(&other, &key)
        };
        if RESERVED.contains(&key.as_str()) {
            return Some((
                "name",
                "every reply has a key of this name; choose another".to_owned(),
            ));
        }
        if let Some(other) = earlier.iter().find(clashes) {
            let message = format!(
                "its name cannot be told from that of {}; choose another",
                other.name
            );
            return Some(("name", message));
        }
        let in_labels = self.mistake_in_labels().map(|message| ("labels", message));
        let in_bounds = || self.mistake_in_bounds().map(|message| ("min", message));
        let in_condition = || {
            self.mistake_in_condition(earlier)
                .map(|message| ("only_if", message))
        };
        in_labels.or_else(in_bounds).or_else(in_condition)
    }

    fn mistake_in_labels(&self) -> Option<String> {
        let kind = self.kind.name();
        let min = match self.kind {
            Kind::Number { .. } | Kind::Text if self.labels.is_empty() => return None,
            Kind::Number { .. } | Kind::Text => {
                return Some(format!(
                    "a {kind} question has no labels; drop them, or make it a choice or a scale"
                ));
            }
            Kind::Choice | Kind::Scale => 2,
            Kind::Many { .. } | Kind::Spans => 1,
        };
        if self.labels.len() < min {
            return Some(format!(
                "a {kind} question needs at least {min} under `labels`, as in [yes, no]"
            ));
        }
        let mut seen = HashSet::new();
        for name in self.label_names() {
            if name.is_empty() || name.contains(['\n', '\r']) {
                return Some("each label needs a name of one line".to_owned());
            }
            if !seen.insert(nfc(name)) {
                return Some(format!("the label {name:?} is there twice; keep one"));
            }
        }
        None
    }

    fn mistake_in_bounds(&self) -> Option<String> {
        let is_reversed = match self.kind {
            Kind::Many { min, max } => {
                let most = max.unwrap_or(usize::MAX).min(self.labels.len());
                most == 0 || min.unwrap_or(0) > most
            }
            Kind::Number { min, max, .. } => min.zip(max).is_some_and(|(min, max)| min > max),
            _ => false,
        };
        is_reversed.then(|| "no answer can meet its `min` and `max`; correct them".to_owned())
    }

    fn mistake_in_condition(&self, earlier: &[Self]) -> Option<String> {
        let Condition { question, labels } = self.only_if.as_ref()?;
        let Some(other) = earlier.iter().find(|other| other.name == *question) else {
            return Some(format!(
                "only_if names {question}, which is no earlier question; put that one first"
            ));
        };
        if !other.kind.is_closed() || labels.is_empty() {
            return Some(format!(
                "only_if needs labels of a choice, many or scale question, as in {{{question}: yes}}"
            ));
        }
        let known: Vec<&str> = other.label_names().collect();
        let unknown = labels
            .iter()
            .find(|label| !known.contains(&label.as_str()))?;
        Some(format!(
            "only_if names the label {unknown:?}, but those of {question} are {}",
            known.join(", ")
        ))
    }
}

impl Codebook {
    /// Finds the first question that cannot be asked as it stands.
    pub fn check(&self) -> Result<(), Mistake> {
        for (place, question) in self.questions.iter().enumerate() {
            if let Some((key, message)) = question.mistake(&self.questions[..place]) {
                return Err(Mistake {
                    question: place,
                    key,
                    message: format!("the question {:?}: {message}", question.name),
                });
            }
        }
        Ok(())
    }

    /// The place of the question with this name.
    pub fn position(&self, name: &str) -> Option<usize> {
        let mut questions = self.questions.iter();
        questions.position(|question| question.name == name)
    }

    /// The names of the questions whose answers under `earlier` do not hold here: new ones, those that are
    /// asked otherwise, and those that depend on either.
    pub fn changed_since(&self, earlier: &Self) -> Vec<String> {
        let as_asked = |question: &Question| Question {
            gold: None,
            prediction: None,
            ..question.clone()
        };
        let mut changed: Vec<String> = Vec::new();
        for question in &self.questions {
            let old = earlier
                .position(&question.name)
                .map(|at| &earlier.questions[at]);
            let depends = question
                .only_if
                .iter()
                .any(|on| changed.contains(&on.question));
            if depends || old.map(as_asked) != Some(as_asked(question)) {
                changed.push(question.name.clone());
            }
        }
        changed
    }
}

impl serde::Serialize for Codebook {
    fn serialize<S: serde::Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        let mut file = Map::new();
        if !self.instructions.is_empty() {
            file.insert("instructions".to_owned(), json!(self.instructions));
        }
        let questions = self.questions.iter().map(Question::to_json);
        file.insert("questions".to_owned(), questions.collect());
        if !self.tuned_on.is_empty() {
            let keys: Vec<String> = self
                .tuned_on
                .iter()
                .map(|key| format!("{key:016x}"))
                .collect();
            file.insert("tuned_on".to_owned(), keys.join(" ").into());
        }
        file.serialize(to)
    }
}
