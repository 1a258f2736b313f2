//! The seam between what is asked and how it is sent.

use labelmill_providers::{Finish, Reply, Request};
use serde::{Deserialize, Serialize};

use crate::wording::quoted;
use crate::{Annotation, Demo, Item, LabelSet, Preamble, Status};

/// The most of a reply that a reason quotes.
const QUOTED_CHARS: usize = 200;
/// An answer must fit the cells of an output that can be read back, also with every quote doubled.
const MAX_ANSWER_BYTES: usize = (8 << 20) - 2;

/// From an item to the request that asks about it, and from a reply back to an annotation.
///
/// `known` is what has been said about the item already: answers that need not be asked again or, for a
/// judge, the answer to grade.
pub trait Task: Send + Sync {
    /// The question about one item.
    fn request(&self, item: &Item, known: &Annotation) -> Request;

    /// [`Self::request`], with examples for this item alone after the shared prefix. Some tasks have no place for them.
    fn request_after(&self, _examples: &[&Demo], item: &Item, known: &Annotation) -> Request {
        self.request(item, known)
    }

    /// What a reply says about its item.
    fn read(&self, item: &Item, known: &Annotation, reply: &Reply) -> Reading;

    /// One question about several items, whose IDs differ; `None` if the task has no such form.
    fn pack(&self, _items: &[&Item]) -> Option<Request> {
        None
    }

    /// For each item of a pack, its part of the reply, which [`Self::read`] takes; or why it must be asked alone.
    fn unpack(&self, items: &[&Item], reply: &Reply) -> Vec<Result<String, &'static str>> {
        crate::pack::unpack(items, reply, |item, part| {
            self.read(item, Annotation::none(), part)
        })
    }

    /// What a usable reply looks like, for a message to the user.
    fn expected(&self) -> String;

    /// What all requests start with.
    fn preamble(&self) -> &Preamble;
}

/// What came of a reply.
#[derive(Clone, Debug, PartialEq)]
pub enum Reading {
    /// All that was asked for.
    Answer(Annotation),
    /// An answer whose echo is missing or names another span than the one asked about.
    BadEcho(Annotation),
    /// Not all that was asked for.
    Unusable {
        /// Ends the row if this was its last attempt.
        status: Status,
        /// Goes with `status`.
        reason: String,
        /// What to tell the model when it is asked again.
        follow_up: Option<String>,
        /// The good answers so far, if this reply had any.
        partial: Option<Annotation>,
    },
}

impl Reading {
    /// A reply with no answer.
    pub fn unusable(status: Status, reason: impl Into<String>, follow_up: Option<&str>) -> Self {
        Self::Unusable {
            status,
            reason: reason.into(),
            follow_up: follow_up.map(str::to_owned),
            partial: None,
        }
    }

    /// The reading of a reply that the model or a filter declined to give.
    pub(crate) fn of_refusal(reply: &Reply) -> Option<Self> {
        let (status, problem) = match reply.finish {
            Finish::Refusal => (Status::Refusal, "the model refused"),
            Finish::Filtered => (
                Status::ContentFilter,
                "the provider's content filter blocked the row or its answer",
            ),
            _ => return None,
        };
        Some(Self::unusable(status, quoting(problem, &reply.text), None))
    }

    pub(crate) fn unless_oversized(self) -> Self {
        let (Self::Answer(answer)
        | Self::BadEcho(answer)
        | Self::Unusable {
            partial: Some(answer),
            ..
        }) = &self
        else {
            return self;
        };
        let values = answer.responses.iter().flat_map(|response| &response.value);
        let texts = [&answer.explanation, &answer.node_echo, &answer.span_source];
        let mut sizes = values
            .map(|value| value.cell().len())
            .chain(texts.map(String::len));
        if sizes.all(|size| size <= MAX_ANSWER_BYTES) {
            return self;
        }
        let reason = "the answer is longer than the limit of 8 MiB";
        Self::unusable(Status::ProviderResponseError, reason, None)
    }
}

/// A problem, and the start of the text that has it.
pub(crate) fn quoting(problem: &str, text: &str) -> String {
    match text.trim() {
        "" => problem.to_owned(),
        text => format!("{problem}: {}", excerpt(text)),
    }
}

pub(crate) fn excerpt(text: &str) -> String {
    let mut chars = text.chars();
    let start: String = chars.by_ref().take(QUOTED_CHARS).collect();
    quoted(&(start + if chars.next().is_some() { "…" } else { "" }))
}

/// What the rows of a table are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TaskKind {
    /// A `node` between its left and right context.
    Span,
    /// A whole text.
    Text,
    /// A problem to solve in free text.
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

/// Everything that shapes a prompt, apart from a codebook.
#[derive(Clone, Debug)]
pub struct PromptSettings {
    /// What the rows are.
    pub kind: TaskKind,
    /// The user's instructions; a generic role if absent or blank.
    pub system_prompt: Option<String>,
    /// How a row is written.
    pub layout: Layout,
    /// Whether the model is told to reason first.
    pub enable_cot: bool,
    /// Whether an explanation is asked for and kept.
    pub explanation: bool,
    /// The labels allowed, in a task of one label.
    pub labels: Option<LabelSet>,
    /// How many of `demonstrations` are shown; the rest are spares.
    pub shots: usize,
    /// Rows that are shown with their gold.
    pub demonstrations: Vec<Demo>,
    /// The least estimated size of the shared part; 0 for no padding.
    pub pad_target_tokens: u64,
}

impl PromptSettings {
    /// With no instructions, demonstrations or padding. `labels` is as in `a,b,c`.
    pub fn plain(kind: TaskKind, labels: Option<&str>) -> Self {
        Self {
            kind,
            system_prompt: None,
            layout: Layout::Compact,
            enable_cot: false,
            explanation: true,
            labels: labels.and_then(|list| LabelSet::from_list(list).ok()),
            shots: 0,
            demonstrations: Vec::new(),
            pad_target_tokens: 0,
        }
    }

    /// The user's instructions, unless they are blank.
    pub(crate) fn instructions(&self) -> Option<&str> {
        let text = self.system_prompt.as_deref().map(str::trim);
        text.filter(|text| !text.is_empty())
    }
}
