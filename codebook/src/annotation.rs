//! Answers: a model's, and people's.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

/// The label of a row that has no usable one.
pub const UNCLASSIFIED: &str = "unclassified";

/// The answer to one question. Its JSON is stored in logs and sent to validators.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Value {
    /// A label, a point of a scale, or free text.
    Text(String),
    /// A number.
    Number(f64),
    /// Any number of labels, in the codebook's order. No spans at all are also read back as this.
    Labels(Vec<String>),
    /// Passages of the text, in its order.
    Spans(Vec<Span>),
}

/// A labelled passage.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Span {
    /// Its first code point, from 0.
    pub start: usize,
    /// The code point after its last.
    pub end: usize,
    /// What it is.
    pub label: String,
    /// The passage, as the text has it.
    pub quote: String,
}

impl Value {
    /// The value as an output's cell.
    pub fn cell(&self) -> Cow<'_, str> {
        match self {
            Self::Text(text) => text.into(),
            Self::Number(number) => number.to_string().into(),
            Self::Labels(labels) if labels.is_empty() => "[]".into(),
            Self::Labels(labels) if labels.iter().all(|label| !label.contains(';')) => {
                labels.join(";").into()
            }
            Self::Labels(_) | Self::Spans(_) => serde_json::json!(self).to_string().into(),
        }
    }

    /// The labels that it names, if it is one label or several.
    pub fn labels(&self) -> &[String] {
        match self {
            Self::Text(label) => std::slice::from_ref(label),
            Self::Labels(labels) => labels,
            Self::Number(_) | Self::Spans(_) => &[],
        }
    }
}

/// People's answers for one row, by question. It is kept apart from the [`Item`](crate::Item).
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Gold(pub Vec<Option<Value>>);

impl Gold {
    /// For a task of one label. An empty one is no gold.
    pub fn of_label(label: &str) -> Self {
        match label {
            "" => Self::default(),
            label => Self(vec![Some(Value::Text(label.to_owned()))]),
        }
    }

    /// The label for the first question; empty if there is none.
    pub fn label(&self) -> &str {
        match self.get(0) {
            Some(Value::Text(label)) => label,
            _ => "",
        }
    }

    /// The answer to the question at this place in the codebook.
    pub fn get(&self, question: usize) -> Option<&Value> {
        self.0.get(question)?.as_ref()
    }

    /// Whether nobody has coded the row.
    pub fn is_empty(&self) -> bool {
        self.0.iter().all(Option::is_none)
    }
}

/// What an annotator said to one question.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Response {
    /// The question's name in a codebook; empty in a task of one label.
    pub question: String,
    /// `None` if the question does not apply, or is optional and was passed over.
    pub value: Option<Value>,
    /// In 0..=1; `None` where none was given that can be read.
    pub confidence: Option<f64>,
    /// The natural log of the probability of the label's own tokens.
    #[serde(skip)]
    pub logprob: Option<f64>,
    /// Part of the answer was unusable and is left out, so the question is still open.
    #[serde(skip)]
    pub is_partial: bool,
}

/// What a model or the baseline said about a row. A question with no usable answer has no response.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Annotation {
    /// In the order of the questions.
    pub responses: Vec<Response>,
    /// The reason for them all.
    pub explanation: String,
    /// In a span task, the model's copy of the target's text.
    pub node_echo: String,
    /// In a span task, its copy of the target's focus.
    pub span_source: String,
}

impl Annotation {
    /// Nothing yet.
    pub fn none() -> &'static Self {
        static NONE: Annotation = Annotation {
            responses: Vec::new(),
            explanation: String::new(),
            node_echo: String::new(),
            span_source: String::new(),
        };
        &NONE
    }

    /// One label and nothing else.
    pub fn of_label(label: &str) -> Self {
        let label = label.to_owned();
        Self::from(LabelAnswer {
            label,
            ..LabelAnswer::default()
        })
    }

    /// Whether it answers the questions of a codebook.
    pub fn has_questions(&self) -> bool {
        let first = self.responses.first();
        first.is_some_and(|first| !first.question.is_empty())
    }

    /// The response to a question of a codebook.
    pub fn get(&self, question: &str) -> Option<&Response> {
        let mut responses = self.responses.iter();
        responses.find(|response| response.question == question)
    }

    /// The label, or the first answer as a cell; empty if there is none.
    pub fn label(&self) -> Cow<'_, str> {
        let value = self
            .responses
            .first()
            .and_then(|first| first.value.as_ref());
        value.map_or("".into(), Value::cell)
    }

    /// The confidence of the least sure answer; `None` if any answer lacks one.
    pub fn confidence(&self) -> Option<f64> {
        let given = self.responses.iter();
        let given =
            given.filter(|response| response.value.is_some() || response.confidence.is_some());
        let confidences = given.map(|response| response.confidence);
        confidences.reduce(|a, b| Some(a?.min(b?)))?
    }

    /// [`Response::logprob`] of the first answer.
    pub fn logprob(&self) -> Option<f64> {
        self.responses.first()?.logprob
    }

    /// The same answers, for which no confidence can be vouched.
    pub fn without_confidence(mut self) -> Self {
        for response in &mut self.responses {
            response.confidence = None;
        }
        self
    }
}

/// The parts of an [`Annotation`] of one label.
#[derive(Clone, Debug, Default, PartialEq)]
#[expect(
    missing_docs,
    reason = "the fields are those of `Annotation` and `Response`"
)]
pub struct LabelAnswer {
    pub label: String,
    pub explanation: String,
    pub confidence: Option<f64>,
    pub node_echo: String,
    pub span_source: String,
    pub label_logprob: Option<f64>,
}

impl From<LabelAnswer> for Annotation {
    fn from(answer: LabelAnswer) -> Self {
        let response = Response {
            value: Some(Value::Text(answer.label)),
            confidence: answer.confidence,
            logprob: answer.label_logprob,
            ..Response::default()
        };
        Self {
            responses: vec![response],
            explanation: answer.explanation,
            node_echo: answer.node_echo,
            span_source: answer.span_source,
        }
    }
}
