//! The neutral request and reply that every dialect maps to and from.

use std::borrow::Cow;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

/// One question. Its constant parts come first, so that a provider can cache them.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Request {
    /// The system message; none is sent if it is empty.
    pub system: Arc<str>,
    /// The start of the user message, which rows share.
    pub prefix: Arc<str>,
    /// The rest of the user message.
    pub row: String,
    /// Pictures and PDFs, which follow the text.
    pub attachments: Vec<crate::Attachment>,
    /// What was wrong with an earlier answer. It ends the one user message, since many chat templates
    /// refuse two in a row.
    pub follow_up: Option<String>,
    /// A strict JSON schema for the reply.
    pub schema: Option<Arc<RawValue>>,
    /// Which repeat of the question this is; it is added to the seed.
    pub sample: u32,
    /// The most tokens of the reply, reasoning included. A lower limit in the settings stands.
    /// It is no part of the request's hash, since a reply that it does not cut is the same without it.
    pub output_limit: Option<u64>,
}

impl Request {
    /// A first question with no schema.
    pub fn new(system: Arc<str>, prefix: Arc<str>, row: String) -> Self {
        Self {
            system,
            prefix,
            row,
            attachments: Vec::new(),
            follow_up: None,
            schema: None,
            sample: 0,
            output_limit: None,
        }
    }

    /// The text of the user message, as it is sent.
    pub fn user_text(&self) -> String {
        [&*self.prefix, &*self.own_text()].concat()
    }

    /// What follows the prefix: the row, and any follow-up.
    pub fn own_text(&self) -> Cow<'_, str> {
        match &self.follow_up {
            Some(follow_up) => format!("{}\n\n[Follow-up]\n{follow_up}", self.row).into(),
            None => self.row.as_str().into(),
        }
    }
}

/// A model's answer, usable or not. It has been paid for.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Reply {
    /// The answer without thinking blocks, or a refusal's explanation.
    pub text: String,
    /// Why the model stopped.
    pub finish: Finish,
    /// Tokens billed.
    pub usage: Usage,
    /// The model that the provider says it used.
    pub served_model: Option<String>,
    /// The service tier that the provider says it used, which sets the price.
    pub tier: Option<Tier>,
    /// The tokens generated, if asked for. They need not join up to `text`.
    pub logprobs: Vec<TokenLogprob>,
    /// The provider's own price for the call, in dollars.
    pub cost_usd: Option<f64>,
    /// The provider's usage report as it came, on one line: the log's `usage_metadata`.
    pub metadata: Option<Box<RawValue>>,
}

impl Reply {
    /// A finished answer of which only the text is known.
    pub fn new(text: impl Into<String>) -> Self {
        Self {
            text: text.into(),
            ..Self::default()
        }
    }
}

/// A class of service with a price of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Tier {
    /// The usual one.
    Standard,
    /// Slower and cheaper.
    Flex,
    /// Faster and more expensive.
    Priority,
    /// A batch job.
    Batch,
}

impl Tier {
    /// From our name for it, or any provider's.
    pub fn from_name(name: &str) -> Option<Self> {
        match name {
            "standard" | "default" | "on_demand" | "ON_DEMAND" => Some(Self::Standard),
            "flex" | "ON_DEMAND_FLEX" => Some(Self::Flex),
            "priority" | "fast" | "performance" | "ON_DEMAND_PRIORITY" => Some(Self::Priority),
            "batch" => Some(Self::Batch),
            _ => None,
        }
    }
}

/// Why a model stopped.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Finish {
    /// It had finished.
    #[default]
    Stop,
    /// It reached a token limit.
    Length,
    /// It declined to answer.
    Refusal,
    /// The provider's safety filter blocked the question or the answer.
    Filtered,
}

/// Token counts, with one meaning for all providers. `None` is unknown.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Usage {
    /// The whole input, with the parts read from and written to a cache.
    pub input: Option<u64>,
    /// The whole output, with reasoning.
    pub output: Option<u64>,
    /// As reported, else input plus output.
    pub total: Option<u64>,
    /// The part of the input read from the provider's cache.
    pub cached: u64,
    /// The part of the input written to the provider's cache.
    pub cache_written: u64,
    /// The part of the output spent on reasoning.
    pub reasoning: u64,
}

impl Usage {
    /// Counts with no cache or reasoning; the total is their sum.
    pub fn new(input: Option<u64>, output: Option<u64>) -> Self {
        let total = input
            .zip(output)
            .map(|(input, output)| input.saturating_add(output));
        Self {
            input,
            output,
            total,
            ..Self::default()
        }
    }
}

/// One generated token.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct TokenLogprob {
    /// Its exact bytes where the provider gave them, else those of its text.
    pub bytes: Vec<u8>,
    /// The natural log of its probability; `None` for a provider's placeholder.
    pub logprob: Option<f64>,
}

impl TokenLogprob {
    /// A token and the natural log of its probability.
    pub fn new(bytes: Vec<u8>, logprob: Option<f64>) -> Self {
        Self { bytes, logprob }
    }
}
