//! The records of the prompt log. These are stored data: fields may be added, never changed.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;

use labelmill_providers::{Finish, Reply, Usage};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use super::totals::Totals;
use crate::record::{Annotation, Grade, LabelAnswer, Outcome, Slot, Status, Tokens};

/// The version of the log's format, in its first record.
pub const FORMAT_VERSION: u32 = 1;

/// A key that is left out, null, or has a value.
type Nullable<T> = Option<Option<T>>;

/// Any line of a log, ours or dhAIBench's, as it is read.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct LogRecord {
    pub record_type: Kind,
    pub format_version: Option<u32>,
    pub run_config: Option<Map<String, Value>>,
    pub model_details: Option<Map<String, Value>>,
    pub argv: Option<Vec<String>>,
    pub working_folder: Option<String>,
    pub example_id: Option<String>,
    pub sample_index: u32,
    pub stage: u8,
    /// Absent in dhAIBench's records.
    pub text_hash: Option<Hex>,
    pub replaces: bool,
    pub fingerprint: Option<String>,
    pub attempt: Option<Attempt>,
    pub attempts: Vec<Attempt>,
    pub final_prediction: Option<Final<'static>>,
    pub draft: Option<Final<'static>>,
    pub checkpoint: Option<Checkpoint>,
    /// In an `example_result`: the row's part of a request for several.
    pub batch_share: Option<Attempt>,
    /// In a `batch_result`: an `attempt` record for each row that it answers.
    pub members: Vec<LogRecord>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    RunMetadata,
    RunCommand,
    /// What the requests of a standard log share.
    Prompt,
    /// An attempt that did not end its slot, written at once so that it is never bought again.
    Attempt,
    /// The default, since the oldest logs have no `record_type`.
    #[default]
    ExampleResult,
    BatchResult,
    /// The answer of a cascade's first model for a row that goes on to the stronger one.
    Draft,
    Checkpoint,
    Stop,
    #[serde(other)]
    Other,
}

impl LogRecord {
    /// The attempts that no earlier record holds.
    pub fn new_attempts(&self) -> impl Iterator<Item = &Attempt> {
        self.attempt
            .iter()
            .chain(&self.attempts)
            .filter(|attempt| !attempt.journalled)
    }

    /// How the slot ended, if this record says.
    pub fn outcome(&self) -> Option<Outcome> {
        let end = self.final_prediction.as_ref().or(self.draft.as_ref())?;
        let last = self.attempts.last();
        let response = last.and_then(|attempt| attempt.response.as_ref());
        let mut tokens = response.map(Response::tokens).unwrap_or_default();
        self.batch_share
            .iter()
            .flat_map(|share| &share.response)
            .for_each(|share| tokens.add(share.tokens()));
        let payload = last.and_then(|attempt| attempt.parsed_payload.as_deref());
        let payload: Value = payload
            .and_then(|raw| serde_json::from_str(raw.get()).ok())
            .unwrap_or_default();
        let echoed = |own: &Option<Cow<str>>, key| {
            own.as_deref()
                .or(payload[key].as_str())
                .unwrap_or("")
                .to_owned()
        };
        let rounded = || response?.node_echo_logprob.as_ref()?.as_ref()?.parse().ok();
        let mut annotation = Annotation::from(LabelAnswer {
            label: end.label.to_string(),
            explanation: end.explanation.as_deref().unwrap_or("").to_owned(),
            confidence: end.confidence,
            node_echo: echoed(&end.node_echo, "node_echo"),
            span_source: echoed(&end.span_source, "span_source"),
            label_logprob: end
                .label_logprob
                .or_else(|| self.text_hash.is_none().then(rounded)?),
        });
        if !end.answers.is_empty() {
            annotation.responses = end.answers.to_vec();
        }
        Some(Outcome {
            annotation,
            status: end.status().and_then(Status::parse),
            reason: end
                .validator_reason
                .clone()
                .flatten()
                .unwrap_or_default()
                .into(),
            tokens: end.tokens.unwrap_or(tokens),
            grade: end.grade,
            answered_by: end.answered_by.to_string(),
            draft: self.draft.is_some(),
        })
    }
}

/// An `attempt` or `example_result` record, as it is written.
#[derive(Serialize)]
pub struct SlotRecord<'a> {
    pub record_type: Kind,
    pub example_id: &'a str,
    #[serde(skip_serializing_if = "is_default")]
    pub sample_index: u32,
    #[serde(skip_serializing_if = "is_default")]
    pub stage: u8,
    pub text_hash: Hex,
    /// The output already had a row for this slot.
    #[serde(skip_serializing_if = "is_default")]
    pub replaces: bool,
    /// An attempt's configuration: its reply is of no use under another.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fingerprint: Option<&'a str>,
    #[serde(flatten)]
    pub membership: Option<Membership<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub attempt: Option<&'a Attempt>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub attempts: Option<&'a [Attempt]>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub final_prediction: Option<Final<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub draft: Option<Final<'a>>,
}

/// What an `example_result` says of the pack that its row was in.
#[derive(Serialize)]
pub struct Membership<'a> {
    pub batch_id: &'a str,
    pub batch_source: &'static str,
    pub batch_share: &'a Attempt,
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Final<'a> {
    pub label: Cow<'a, str>,
    confidence: Option<f64>,
    /// Under a codebook. `label` is then the first of them, and `confidence` the lowest.
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    answers: Cow<'a, [labelmill_codebook::Response]>,
    explanation: Option<Cow<'a, str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    truth: Nullable<Cow<'a, str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    validator_status: Nullable<Cow<'a, str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    validator_reason: Nullable<Cow<'a, str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    node_echo: Option<Cow<'a, str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    span_source: Option<Cow<'a, str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    label_logprob: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    grade: Option<Grade>,
    /// The answer's, in a record whose attempts are a judge's.
    #[serde(skip_serializing_if = "Option::is_none")]
    tokens: Option<Tokens>,
    #[serde(skip_serializing_if = "str::is_empty")]
    answered_by: Cow<'a, str>,
}

impl<'a> Final<'a> {
    /// A short one leaves out what is blank.
    pub fn new(outcome: &'a Outcome, truth: &'a str, stage: u8, is_short: bool) -> Self {
        let unless_left_out =
            |text: &'a str| (!(is_short && text.is_empty())).then_some(Cow::from(text));
        let unless_blank =
            |text| unless_left_out(text).map(|text| Some(text).filter(|text| !text.is_empty()));
        let prediction = &outcome.annotation;
        Self {
            label: prediction.label(),
            confidence: prediction.confidence(),
            answers: match prediction.has_questions() {
                true => Cow::Borrowed(&prediction.responses),
                false => Cow::default(),
            },
            explanation: Some(prediction.explanation.as_str().into()),
            truth: unless_blank(truth),
            validator_status: unless_blank(outcome.status.map_or("", Status::as_str)),
            validator_reason: unless_blank(&outcome.reason),
            node_echo: unless_left_out(&prediction.node_echo),
            span_source: unless_left_out(&prediction.span_source),
            label_logprob: prediction.logprob(),
            grade: outcome.grade,
            tokens: (stage == Slot::GRADING).then_some(outcome.tokens),
            answered_by: outcome.answered_by.as_str().into(),
        }
    }

    pub fn truth(&self) -> Option<&str> {
        self.truth.as_ref()?.as_deref()
    }

    pub fn status(&self) -> Option<&str> {
        self.validator_status.as_ref()?.as_deref()
    }
}

/// One request and what came of it.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Attempt {
    pub attempt: u32,
    /// When the request was sent.
    pub timestamp: Option<Stamp>,
    pub status: Cow<'static, str>,
    /// An earlier `attempt` record holds this too.
    #[serde(skip_serializing_if = "is_default")]
    pub journalled: bool,
    /// Answered from the response cache, and so left out of the totals.
    #[serde(skip_serializing_if = "is_default")]
    pub cache_hit: bool,
    /// Sent to the judge, and so totalled apart from the model under test.
    #[serde(skip_serializing_if = "is_default")]
    pub judge: bool,
    /// This is no request, but one row's share of the `batch_result` of this name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub batch_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error_type: Option<Cow<'static, str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error_category: Option<Cow<'static, str>>,
    pub duration_seconds: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub prompt_padding: Option<Padding>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub prompt_estimate: Option<PromptEstimate>,
    /// In a standard log: the number of a `prompt` record, and the rest of the user message.
    #[serde(
        skip_serializing_if = "Option::is_none",
        deserialize_with = "no_prompt"
    )]
    pub prompt: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none", skip_deserializing)]
    pub row: Option<String>,
    /// The SHA-256 of each file as it was sent.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub file_digests: Vec<String>,
    /// Of the same files as they were on disk, by which a resume knows that one has been replaced.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub files_hash: Option<Hex>,
    /// What a budget counts for a request whose cost never came, as after a timeout.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub assumed_cost_usd: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub request_hash: Option<Hex>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub request_controls: Option<Arc<RawValue>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub request: Option<Box<RawValue>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub configured_request_timeout_seconds: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timeout_likely_hit_client_limit: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parsed_payload: Option<Box<RawValue>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub validation_error: Option<Box<RawValue>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub validator_request: Option<Box<RawValue>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub validator_result: Option<Box<RawValue>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub response: Option<Response>,
}

impl Attempt {
    /// Whether it holds an answer that can be read again.
    pub fn has_reply(&self) -> bool {
        self.response
            .as_ref()
            .is_some_and(|response| response.text.is_some())
    }
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Padding {
    pub applied: bool,
    pub padding_tokens_estimate: u64,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct PromptEstimate {
    pub shared_prefix_tokens_estimate: u64,
    pub variable_tokens_estimate: u64,
}

/// What a provider sent back and billed.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Response {
    /// Absent where tokens were billed for no answer, and in dhAIBench's compact logs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub text: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub finish: Finish,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub served_model: Option<String>,
    pub prompt_tokens: Option<u64>,
    pub completion_tokens: Option<u64>,
    pub total_tokens: Option<u64>,
    /// Cached, written and reasoning tokens; dhAIBench has them in `usage_metadata` alone.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub token_parts: Option<TokenParts>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cost_usd: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub usage_metadata: Option<Box<RawValue>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub label_logprob: Option<f64>,
    /// dhAIBench's names for the label's figures, to six decimals.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node_echo_logprob: Nullable<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node_echo_probability: Nullable<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct TokenParts {
    #[serde(skip_serializing_if = "is_default")]
    pub cached: u64,
    #[serde(skip_serializing_if = "is_default")]
    pub written: u64,
    #[serde(skip_serializing_if = "is_default")]
    pub reasoning: u64,
}

impl Response {
    pub fn billed(usage: Usage) -> Self {
        let parts = TokenParts {
            cached: usage.cached,
            written: usage.cache_written,
            reasoning: usage.reasoning,
        };
        Self {
            prompt_tokens: usage.input,
            completion_tokens: usage.output,
            total_tokens: usage.total,
            token_parts: Some(parts),
            ..Self::default()
        }
    }

    pub fn of(reply: Reply, label_logprob: Option<f64>) -> Self {
        Self {
            text: Some(reply.text),
            finish: reply.finish,
            served_model: reply.served_model,
            cost_usd: reply.cost_usd,
            usage_metadata: reply.metadata,
            label_logprob,
            node_echo_logprob: Some(label_logprob.map(|logprob| format!("{logprob:.6}"))),
            node_echo_probability: Some(
                label_logprob.map(|logprob| format!("{:.6}", logprob.exp())),
            ),
            ..Self::billed(reply.usage)
        }
    }

    /// The answer, to be read again.
    pub fn reply(&self) -> Option<Reply> {
        let mut reply = Reply::default();
        (reply.text, reply.finish) = (self.text.clone()?, self.finish);
        Some(reply)
    }

    pub fn tokens(&self) -> Tokens {
        let sum = || self.prompt_tokens?.checked_add(self.completion_tokens?);
        Tokens {
            prompt: self.prompt_tokens,
            completion: self.completion_tokens,
            total: self.total_tokens.or_else(sum),
        }
    }
}

/// Lets a reader start near the end of the log. Places are distances back from the start of this
/// record, so that they hold when logs are joined.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Checkpoint {
    /// Every result before this place is in the CSV, on disk.
    pub results_back: u64,
    /// No reply before this place still waits to be used.
    pub pending_back: u64,
    /// The last `run_metadata` record.
    pub metadata_back: u64,
    pub totals: Totals,
    /// What other parts need after a crash, such as the IDs of batch jobs.
    pub notes: BTreeMap<String, Value>,
}

/// A hash, stored as 16 hex digits since JSON numbers cannot hold it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Hex(pub u64);

impl Serialize for Hex {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        let digits: [u8; 16] =
            std::array::from_fn(|at| b"0123456789abcdef"[(self.0 >> (60 - 4 * at)) as usize & 15]);
        to.serialize_str(str::from_utf8(&digits).unwrap_or_default())
    }
}

impl<'de> Deserialize<'de> for Hex {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        u64::from_str_radix(&String::deserialize(from)?, 16)
            .map(Self)
            .map_err(serde::de::Error::custom)
    }
}

/// A moment, stored in ISO 8601 UTC with microseconds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(try_from = "String")]
pub struct Stamp(jiff::Timestamp);

impl Stamp {
    pub fn now() -> Self {
        let now = jiff::Timestamp::now();
        Self(jiff::Timestamp::from_microsecond(now.as_microsecond()).unwrap_or(now))
    }

    pub fn seconds_since(self, earlier: Self) -> f64 {
        self.0.duration_since(earlier.0).as_secs_f64()
    }
}

impl TryFrom<String> for Stamp {
    type Error = jiff::Error;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
            .or_else(|_| format!("{text}Z").parse())
            .map(Self)
    }
}

impl Serialize for Stamp {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.collect_str(&format_args!("{:.6}", self.0))
    }
}

/// Prompts are numbered anew at each start, so an attempt that is read back and logged again names none.
fn no_prompt<'de, D: Deserializer<'de>>(from: D) -> Result<Option<u32>, D::Error> {
    Ok(Option::<u32>::deserialize(from)?.map(|_| 0))
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
