//! The types of a run that every part shares.

use std::ops::Deref;

pub use labelmill_codebook::{
    Annotation, Gold, Item, LabelAnswer, Layout, Status, TaskKind, UNCLASSIFIED, confidence_of,
    in_context, nfc, text_hash,
};
use serde::{Deserialize, Serialize};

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

/// The result columns under a codebook. The reason for a status is in the log, unless a validator gives it.
pub fn codebook_columns(
    codebook: &labelmill_codebook::Codebook,
    explanation: bool,
    reason: bool,
) -> Vec<String> {
    let questions = codebook.questions.iter();
    let answers =
        questions.flat_map(|question| [question.prediction_column(), question.confidence_column()]);
    let rest = [
        explanation.then_some("explanation"),
        Some("validatorStatus"),
        reason.then_some("validatorReason"),
    ];
    answers
        .chain(rest.into_iter().flatten().map(str::to_owned))
        .collect()
}

/// Follows the result columns when a row is asked more than once.
pub const SAMPLE_COLUMN: &str = "sampleIndex";
/// Follow the result columns when a scorer judges the answers.
pub const GRADE_COLUMNS: [&str; 2] = ["correct", "score"];
/// Follows the result columns in a cascade.
pub const TIER_COLUMN: &str = "answeredBy";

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

/// One row of the input. It dereferences to its [`Item`], which is all that a task is given.
#[derive(Clone, Debug, Default)]
pub struct Example {
    pub item: Item,
    pub gold: Gold,
    /// The row's cells in the output, up to the result columns.
    pub cells: csv::StringRecord,
}

impl Example {
    /// The gold label; empty if the row has none.
    pub fn truth(&self) -> &str {
        self.gold.label()
    }
}

impl Deref for Example {
    type Target = Item;

    fn deref(&self) -> &Item {
        &self.item
    }
}

/// The unit of work, and the key of the log and of resume. Slots sort in output order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Slot {
    /// [`Item::index`]; the log stores the row's ID instead.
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

/// How a slot ended.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Outcome {
    pub annotation: Annotation,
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
