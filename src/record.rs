//! The few types that every part shares.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};
use unicode_normalization::{UnicodeNormalization, is_nfc};

/// The label of a row that has no usable one.
pub const UNCLASSIFIED: &str = "unclassified";

/// What `--random_seed` is unless it is given.
pub const DEFAULT_SEED: u64 = 42;

/// The columns that follow the input's own in every output.
pub const RESULT_COLUMNS: [&str; 12] = [
    "prediction",
    "explanation",
    "confidence",
    "nodeEcho",
    "spanSource",
    "promptTokens",
    "completionTokens",
    "totalTokens",
    "labelLogProb",
    "labelProbability",
    "validatorStatus",
    "validatorReason",
];

/// Follows the result columns when a row is asked more than once.
pub const SAMPLE_COLUMN: &str = "sampleIndex";
/// Follow the result columns when a scorer judges the answers.
pub const GRADE_COLUMNS: [&str; 2] = ["correct", "score"];
/// Follows the result columns in a cascade.
pub const TIER_COLUMN: &str = "answeredBy";

/// The form in which labels are compared, and named in the metrics.
pub fn nfc(text: &str) -> Cow<'_, str> {
    if text.is_ascii() || is_nfc(text) {
        text.into()
    } else {
        text.nfc().collect::<String>().into()
    }
}

/// A confidence in 0..=1 from a bare number. Above 1 and up to 10, that could be a percentage or a mark out
/// of 5 or 10, so it gives none.
pub fn confidence_of(number: f64) -> Option<f64> {
    if (0.0..=1.0).contains(&number) {
        Some(number.abs())
    } else {
        (number > 10.0 && number <= 100.0).then(|| number / 100.0)
    }
}

/// What the model is asked to do with a row.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TaskKind {
    /// Label a `node` between its left and right context.
    Span,
    /// Label a whole text.
    Text,
    /// Solve a problem, and answer in free text.
    Problem,
}

/// How a row is written in the prompt.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema,
)]
#[serde(rename_all = "snake_case")]
pub enum Layout {
    /// Indented, with the span also shown in its sentence
    #[default]
    Standard,
    /// On one line, with nothing repeated: fewer tokens
    Compact,
}

/// Which confidence the metrics use.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema,
)]
#[serde(rename_all = "snake_case")]
pub enum ConfidenceFrom {
    /// The one that the model wrote
    #[default]
    Stated,
    /// The probability of the label's tokens
    Logprobs,
}

/// What a gold label that the label set lacks means.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum UnknownGold {
    /// The row has no gold label, and is not scored
    Skip,
    /// It is a class that the model was not offered, so the row counts as wrong
    Wrong,
}

/// One row of the input. Cells are trimmed, and an absent one is empty.
#[derive(Clone, Debug, Default)]
pub struct Example {
    /// Place among the input's rows, from 0.
    pub index: usize,
    pub id: String,
    pub left: String,
    /// The span, or a text task's whole text.
    pub node: String,
    pub right: String,
    pub info: String,
    /// The gold label; empty if the row has none.
    pub truth: String,
    /// The row's cells in the output, up to the result columns.
    pub cells: csv::StringRecord,
}

impl Example {
    /// The whole text, or the span marked in its context.
    pub fn in_context(&self) -> Cow<'_, str> {
        in_context([&self.left, &self.node, &self.right])
    }

    /// Identifies what the model is shown of this row. Logs store it, so the formula is fixed.
    pub fn text_hash(&self) -> u64 {
        text_hash([&self.left, &self.node, &self.right, &self.info])
    }
}

/// [`Example::in_context`] from left context, node and right context.
pub fn in_context(parts: [&str; 3]) -> Cow<'_, str> {
    match parts {
        ["", text, ""] => text.into(),
        [left, node, right] => format!("{left} ⟦{node}⟧ {right}").trim().to_owned().into(),
    }
}

/// [`Example::text_hash`] from left context, node, right context and info.
pub fn text_hash(parts: [&str; 4]) -> u64 {
    parts.iter().fold(0, |seed, part| {
        xxhash_rust::xxh3::xxh3_64_with_seed(part.as_bytes(), seed)
    })
}

/// The unit of work, and the key of the log and of resume. Slots sort in output order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Slot {
    /// [`Example::index`]; the log stores the row's ID instead.
    pub row: usize,
    pub sample: u32,
    /// 0 for the model under test; later stages are a cascade's stronger model or a judge.
    pub stage: u8,
}

impl Slot {
    /// The stage of a cascade's stronger model.
    pub const ESCALATED: u8 = 1;
    /// The stage at which a stored answer is scored.
    pub const GRADING: u8 = u8::MAX;
}

/// What a model said about a row.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Prediction {
    pub label: String,
    pub explanation: String,
    /// In 0..=1; `None` where the model gave none that can be read.
    pub confidence: Option<f64>,
    pub node_echo: String,
    pub span_source: String,
    /// Natural log of the probability of the label's own tokens.
    pub label_logprob: Option<f64>,
}

impl Prediction {
    pub fn unclassified() -> Self {
        Self {
            label: UNCLASSIFIED.to_owned(),
            ..Self::default()
        }
    }
}

/// How a slot ended.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Outcome {
    pub prediction: Prediction,
    pub status: Option<Status>,
    pub reason: String,
    /// Of the last attempt alone.
    pub tokens: Tokens,
    pub grade: Option<Grade>,
    /// In a cascade, the model that answered; else empty.
    pub answered_by: String,
    /// A cascade passes the row on, so this answer goes to the log and not to the output.
    pub draft: bool,
}

/// Token counts as the output shows them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tokens {
    pub prompt: Option<u64>,
    pub completion: Option<u64>,
    pub total: Option<u64>,
}

impl Tokens {
    pub fn add(&mut self, more: Self) {
        let sum =
            |a: Option<u64>, b: Option<u64>| a.zip(b).map(|(a, b)| a.saturating_add(b)).or(a).or(b);
        self.prompt = sum(self.prompt, more.prompt);
        self.completion = sum(self.completion, more.completion);
        self.total = sum(self.total, more.total);
    }
}

/// A scorer's judgement of an answer.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Grade {
    pub correct: bool,
    pub score: f64,
}

/// The values of the `validatorStatus` column.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Status {
    Accept,
    ParseError,
    EmptyLabel,
    InvalidLabel,
    Refusal,
    Validator,
    AgentTimeout,
    RequestTimeout,
    ProviderCancellation,
    ProviderServerError,
    ProviderResponseError,
    ConnectionError,
    RequestRejected,
    ContentFilter,
    Truncation,
}

impl Status {
    /// In the order of the variants.
    const NAMES: [(Self, &str); 15] = [
        (Self::Accept, "accept"),
        (Self::ParseError, "accepted_after_parse_error"),
        (Self::EmptyLabel, "accepted_after_empty_label"),
        (Self::InvalidLabel, "accepted_after_invalid_label"),
        (Self::Refusal, "accepted_after_refusal"),
        (Self::Validator, "accepted_after_validator"),
        (Self::AgentTimeout, "accepted_after_agent_timeout"),
        (Self::RequestTimeout, "accepted_after_request_timeout"),
        (
            Self::ProviderCancellation,
            "accepted_after_provider_cancellation",
        ),
        (
            Self::ProviderServerError,
            "accepted_after_provider_server_error",
        ),
        (
            Self::ProviderResponseError,
            "accepted_after_provider_response_error",
        ),
        (Self::ConnectionError, "accepted_after_connection_error"),
        (Self::RequestRejected, "accepted_after_request_rejected"),
        (Self::ContentFilter, "accepted_after_content_filter"),
        (Self::Truncation, "accepted_after_truncation"),
    ];

    pub fn as_str(self) -> &'static str {
        Self::NAMES[self as usize].1
    }

    /// The name without `accepted_after_`.
    pub fn cause(self) -> &'static str {
        self.as_str().trim_start_matches("accepted_after_")
    }

    pub fn parse(text: &str) -> Option<Self> {
        Self::NAMES
            .iter()
            .find(|(_, name)| *name == text)
            .map(|(status, _)| *status)
    }

    /// Whether the row failed through no fault of the model's, and so is worth asking again.
    pub fn is_plumbing(self) -> bool {
        self >= Self::RequestTimeout
    }
}
