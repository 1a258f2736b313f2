//! The task of one label for a whole text, or for a span as dhAIBench asks it.

use std::sync::Arc;

use labelmill_providers::{Reply, Request};
use serde_json::value::RawValue;

use crate::demos::Demos;
use crate::{
    Annotation, Item, LabelSet, Layout, Preamble, PromptSettings, Reading, Task, TaskKind, reply,
    row, schema, wording,
};

/// Asks for one label. Its constant parts are built once.
#[derive(Debug)]
pub struct LabelTask {
    contract: Contract,
    demos: Demos,
    preamble: Preamble,
    single: Frame,
    packed: Frame,
}

/// What is asked of the model, and so what its reply is held to.
#[derive(Debug)]
pub(crate) struct Contract {
    pub kind: TaskKind,
    pub layout: Layout,
    pub enable_cot: bool,
    pub explanation: bool,
    pub labels: Option<LabelSet>,
}

/// How many rows a request holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Rows {
    One,
    Several,
}

/// The constant part of the user message, and the schema that goes with it.
#[derive(Clone, Debug)]
pub(crate) struct Frame {
    pub prefix: Arc<str>,
    pub schema: Option<Arc<RawValue>>,
}

impl Frame {
    pub fn request(self, preamble: &Preamble, row: String) -> Request {
        let mut request = Request::new(preamble.system(), self.prefix, row);
        request.schema = self.schema;
        request
    }
}

impl LabelTask {
    /// For spans or texts.
    pub fn new(settings: PromptSettings) -> Self {
        let system = wording::system(settings.kind, settings.instructions());
        let labels = settings.labels;
        let demos = Demos::new(settings.demonstrations, settings.shots, labels.as_ref());
        let contract = Contract {
            kind: settings.kind,
            layout: settings.layout,
            enable_cot: settings.enable_cot,
            explanation: settings.explanation,
            labels,
        };
        let [single, packed] = [Rows::One, Rows::Several].map(|rows| Frame {
            prefix: wording::prefix(&contract, rows, &demos.usual()).into(),
            schema: schema::build(&contract, rows),
        });
        Self {
            preamble: Preamble::new(system, &single.prefix, settings.pad_target_tokens),
            contract,
            demos,
            single,
            packed,
        }
    }

    fn frame(&self, rows: Rows, items: &[&Item]) -> Frame {
        let mut frame = match rows {
            Rows::One => self.single.clone(),
            Rows::Several => self.packed.clone(),
        };
        if let Some(others) = self.demos.avoiding(items) {
            frame.prefix = wording::prefix(&self.contract, rows, &others).into();
        }
        frame
    }
}

impl Task for LabelTask {
    fn request(&self, item: &Item, _: &Annotation) -> Request {
        let row = row::one(&self.contract, item);
        self.frame(Rows::One, &[item]).request(&self.preamble, row)
    }

    fn request_after(&self, examples: &[&crate::Demo], item: &Item, known: &Annotation) -> Request {
        let examples = row::labelled(&self.contract, examples);
        wording::insert_examples(self.request(item, known), &examples, wording::BEFORE_ITEM)
    }

    fn read(&self, item: &Item, _: &Annotation, reply: &Reply) -> Reading {
        let read = || reply::read(&self.contract, item, reply).unless_oversized();
        Reading::of_refusal(reply).unwrap_or_else(read)
    }

    fn pack(&self, items: &[&Item]) -> Option<Request> {
        let rows = row::several(&self.contract, items);
        Some(
            self.frame(Rows::Several, items)
                .request(&self.preamble, rows),
        )
    }

    fn expected(&self) -> String {
        let sample = wording::sample_reply(&self.contract);
        format!("one JSON object such as {sample}")
    }

    fn preamble(&self) -> &Preamble {
        &self.preamble
    }
}
