//! The standard log, whose attempts leave out what they would only repeat. `docs/log-format.md` has the rules.

use std::collections::HashMap;
use std::sync::Arc;

use serde::Serialize;
use serde_json::value::RawValue;

use super::entry::{Attempt, Kind, Response, TokenParts};

const NO_CONTROLS: &str = r#"{"requested":{},"sent":{},"rejected":{}}"#;

/// What many requests have in common.
#[derive(Clone, Copy, Serialize)]
pub struct SharedPrompt<'a> {
    pub system: &'a Arc<str>,
    pub prefix: &'a Arc<str>,
    pub shared_prefix_tokens_estimate: u64,
    pub configured_request_timeout_seconds: Option<f64>,
}

#[derive(Serialize)]
pub(super) struct PromptRecord<'a> {
    record_type: Kind,
    prompt: u32,
    #[serde(flatten)]
    shared: SharedPrompt<'a>,
}

/// The system message, the prefix, and the bits of the timeout.
type Key = (Arc<str>, Arc<str>, Option<u64>);

/// The prompts that have a record since the run started.
#[derive(Default)]
pub(super) struct Prompts {
    numbers: HashMap<Key, u32>,
    /// Nearly every request has the prompt of the one before, which is then known without hashing it.
    last: Option<(Key, u32)>,
}

impl Prompts {
    /// A prompt's number, and its record if it is new.
    pub fn number<'a>(&mut self, shared: SharedPrompt<'a>) -> (u32, Option<PromptRecord<'a>>) {
        let timeout = shared.configured_request_timeout_seconds.map(f64::to_bits);
        let same = |a: &Arc<str>, b: &Arc<str>| Arc::ptr_eq(a, b) || a == b;
        if let Some((last, number)) = &self.last
            && same(&last.0, shared.system)
            && same(&last.1, shared.prefix)
            && last.2 == timeout
        {
            return (*number, None);
        }
        let key = (
            Arc::clone(shared.system),
            Arc::clone(shared.prefix),
            timeout,
        );
        let next = self.numbers.len() as u32 + 1;
        let prompt = *self.numbers.entry(key.clone()).or_insert(next);
        self.last = Some((key, prompt));
        let record = PromptRecord {
            record_type: Kind::Prompt,
            prompt,
            shared,
        };
        (prompt, (prompt == next).then_some(record))
    }
}

impl Attempt {
    /// Makes it an attempt of a standard log, whose user message ends in `row`.
    pub fn shorten(&mut self, prompt: u32, row: String) {
        (self.prompt, self.row) = (Some(prompt), Some(row));
        self.prompt_padding.take_if(|padding| !padding.applied);
        self.request_controls
            .take_if(|controls| controls.get() == NO_CONTROLS);
    }

    pub fn is_short(&self) -> bool {
        self.prompt.is_some()
    }

    /// Puts a reply in the attempt, as briefly as its log has it.
    pub fn set_response(&mut self, mut response: Response) {
        if self.is_short() {
            response.node_echo_logprob.take_if(|text| text.is_none());
            response
                .node_echo_probability
                .take_if(|text| text.is_none());
            let report = response.usage_metadata.as_deref();
            if report.is_some_and(|report| is_just_counts(report, &response)) {
                response.usage_metadata = None;
                response
                    .token_parts
                    .take_if(|parts| *parts == TokenParts::default());
            }
        }
        self.response = Some(response);
    }

    /// Whether it was sent with no control, and left that unsaid.
    pub(super) fn lacks_empty_controls(&self) -> bool {
        self.is_short() && self.request_hash.is_some()
    }

    /// Whether the provider sent a report of its usage.
    pub(super) fn has_usage_report(&self) -> bool {
        self.response.as_ref().is_some_and(|response| {
            let is_left_out = self.is_short() && response.token_parts.is_none();
            response.usage_metadata.is_some() || is_left_out
        })
    }
}

fn is_just_counts(report: &RawValue, response: &Response) -> bool {
    let mut rest = Some(report.get());
    for (key, count) in [
        (r#"{"usage":{"prompt_tokens":"#, response.prompt_tokens),
        (r#","completion_tokens":"#, response.completion_tokens),
        (r#","total_tokens":"#, response.total_tokens),
    ] {
        rest = rest.and_then(|text| {
            let text = text.strip_prefix(key)?;
            let (number, after) = text.split_at(text.find([',', '}'])?);
            (number.parse() == Ok(count?)).then_some(after)
        });
    }
    rest == Some("}}")
}
