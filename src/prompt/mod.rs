//! From a row to the messages that ask about it, and from a reply back to a prediction. No I/O.

mod confidence;
mod demos;
mod harness;
mod json;
mod labels;
mod logprob;
mod pack;
mod padding;
mod problem;
mod reply;
mod row;
mod scan;
mod schema;
#[cfg(test)]
mod tests;
mod wording;

use std::sync::Arc;

use anyhow::Result;
use labelmill_providers::{Reply, Request};
use serde_json::value::RawValue;

pub use self::demos::DemoPicker;
use self::demos::Demos;
pub use self::harness::printed_object;
pub use self::labels::LabelSet;
pub use self::padding::estimate_tokens;
pub use self::reply::Reading;
pub use self::row::target;
use crate::record::{Example, Layout, TaskKind};

/// Everything that shapes the prompt.
#[derive(Clone, Debug)]
pub struct PromptSettings {
    pub kind: TaskKind,
    /// The user's instructions; a generic role if absent or blank.
    pub system_prompt: Option<String>,
    pub layout: Layout,
    pub enable_cot: bool,
    /// Whether an explanation is asked for and kept.
    pub explanation: bool,
    pub labels: Option<LabelSet>,
    /// How many of `demonstrations` are shown; the rest are spares.
    pub shots: usize,
    pub demonstrations: Vec<Example>,
    /// The least estimated size of the shared part; 0 for no padding.
    pub pad_target_tokens: u64,
}

#[cfg(any(test, fuzzing))]
impl PromptSettings {
    /// With no instructions, demonstrations or padding. `labels` is as in `a,b,c`.
    pub fn plain(kind: TaskKind, labels: Option<&str>) -> Self {
        Self {
            kind,
            system_prompt: None,
            layout: Layout::Compact,
            enable_cot: false,
            explanation: true,
            labels: labels.map(|list| LabelSet::from_list(list).expect("the list holds a label")),
            shots: 0,
            demonstrations: Vec::new(),
            pad_target_tokens: 0,
        }
    }
}

/// A run's prompt, with its constant parts built once.
#[derive(Debug)]
pub struct Prompt {
    contract: Contract,
    demos: Demos,
    system: Arc<str>,
    single: Frame,
    packed: Frame,
    padding_units: u64,
    unpadded_tokens: u64,
    shared_tokens: u64,
    /// Replies are what a harness printed.
    of_harness: bool,
}

/// What is asked of the model, and so what its reply is held to.
#[derive(Debug)]
struct Contract {
    kind: TaskKind,
    layout: Layout,
    enable_cot: bool,
    explanation: bool,
    labels: Option<LabelSet>,
}

/// How many rows a request holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Rows {
    One,
    Several,
}

/// The constant part of the user message, and the schema that goes with it.
#[derive(Debug)]
struct Frame {
    rows: Rows,
    prefix: Arc<str>,
    schema: Option<Arc<RawValue>>,
}

impl Frame {
    fn new(contract: &Contract, demos: &Demos, rows: Rows) -> Result<Self> {
        let prefix = wording::prefix(contract, rows, &demos.usual()).into();
        Ok(Self {
            rows,
            prefix,
            schema: schema::build(contract, rows)?,
        })
    }
}

impl Prompt {
    pub fn new(settings: PromptSettings) -> Result<Self> {
        let PromptSettings {
            kind,
            layout,
            enable_cot,
            explanation,
            labels,
            ..
        } = settings;
        let demos = Demos::new(settings.demonstrations, settings.shots, labels.as_ref());
        let contract = Contract {
            kind,
            layout,
            enable_cot,
            explanation,
            labels,
        };
        let single = Frame::new(&contract, &demos, Rows::One)?;
        let packed = Frame::new(&contract, &demos, Rows::Several)?;

        let mut system = wording::system(kind, settings.system_prompt.as_deref());
        let shared = |system: &str| estimate_tokens(&[system, &single.prefix].concat());
        let unpadded_tokens = shared(&system);
        let padding_units = padding::pad(&mut system, &single.prefix, settings.pad_target_tokens);
        let shared_tokens = shared(&system);
        let system = system.into();
        Ok(Self {
            contract,
            demos,
            system,
            single,
            packed,
            padding_units,
            unpadded_tokens,
            shared_tokens,
            of_harness: false,
        })
    }

    pub fn of_harness(self, of_harness: bool) -> Self {
        Self { of_harness, ..self }
    }

    /// The question about one row.
    pub fn request(&self, example: &Example) -> Request {
        let row = match self.contract.kind {
            TaskKind::Problem => example.node.clone(),
            TaskKind::Span | TaskKind::Text => row::one(&self.contract, example),
        };
        self.frame(&self.single, &[example], row)
    }

    /// What a reply says about its row.
    pub fn read(&self, example: &Example, reply: &Reply) -> Reading {
        let reading = if self.of_harness {
            harness::read(&self.contract, reply)
        } else {
            reply::read(&self.contract, example, reply)
        };
        reading.unless_oversized()
    }

    /// What a usable reply looks like, for a message to the user.
    pub fn expected(&self) -> String {
        if self.of_harness {
            r#"the answer on the last line, or {"answer": "…"}"#.to_owned()
        } else if self.contract.kind == TaskKind::Problem {
            r"a solution that ends with its answer in \boxed{}".to_owned()
        } else {
            format!(
                "one JSON object such as {}",
                wording::sample_reply(&self.contract)
            )
        }
    }

    pub fn kind(&self) -> TaskKind {
        self.contract.kind
    }

    /// How many units of filler the system message ends with.
    pub fn padding_units(&self) -> u64 {
        self.padding_units
    }

    /// The system message with the filler that makes it `tokens` long by itself.
    pub fn system_padded_to(&self, tokens: u64) -> String {
        let mut system = padding::unpadded(&self.system, self.padding_units).to_owned();
        padding::pad(&mut system, "", tokens);
        system
    }

    /// The estimated size of everything before the row.
    pub fn shared_tokens(&self) -> u64 {
        self.shared_tokens
    }

    /// [`Self::shared_tokens`] without the filler.
    pub fn unpadded_tokens(&self) -> u64 {
        self.unpadded_tokens
    }

    fn frame(&self, frame: &Frame, targets: &[&Example], row: String) -> Request {
        let prefix = match self.demos.avoiding(targets) {
            None => Arc::clone(&frame.prefix),
            Some(others) => wording::prefix(&self.contract, frame.rows, &others).into(),
        };
        let mut request = Request::new(Arc::clone(&self.system), prefix, row);
        request.schema = frame.schema.clone();
        request
    }
}
