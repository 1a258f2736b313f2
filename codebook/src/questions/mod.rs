//! The task of a whole codebook: one request for all questions of a row.

mod prompt;
mod reply;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::sync::{Mutex, PoisonError};

use labelmill_providers::{Reply, Request};

use crate::demos::Demos;
use crate::label::{Frame, Rows};
use crate::{
    Annotation, CellReader, Codebook, Item, Layout, Preamble, PromptSettings, Question, Reading,
    Response, Task,
};

/// Bounds the memory of the frames for follow-ups.
const MAX_FRAMES: usize = 256;

/// Asks a codebook's questions. A request leaves out those that are answered or ruled out already.
#[derive(Debug)]
pub struct CodebookTask {
    asking: Asking,
    demos: Demos,
    preamble: Preamble,
    single: Frame,
    packed: Frame,
    /// By the places of the questions that they ask.
    partial: Mutex<HashMap<Vec<usize>, Frame>>,
    readers: Vec<reply::Reader>,
}

/// What shapes the user message.
#[derive(Debug)]
struct Asking {
    codebook: Codebook,
    layout: Layout,
    enable_cot: bool,
    explanation: bool,
}

impl CodebookTask {
    /// The codebook must pass its [check](Codebook::check).
    pub fn new(codebook: Codebook, settings: PromptSettings) -> Self {
        let system = prompt::system(&codebook.instructions, settings.instructions());
        let all: Vec<usize> = (0..codebook.questions.len()).collect();
        let reader = |question| reply::Reader::new(question, CellReader::new(question, false));
        let readers = codebook.questions.iter().map(reader).collect();
        let asking = Asking {
            codebook,
            layout: settings.layout,
            enable_cot: settings.enable_cot,
            explanation: settings.explanation,
        };
        let demos = Demos::new(settings.demonstrations, settings.shots, None);
        let [single, packed] =
            [Rows::One, Rows::Several].map(|rows| asking.frame(&all, rows, &demos.usual()));
        Self {
            preamble: Preamble::new(system, &single.prefix, settings.pad_target_tokens),
            asking,
            demos,
            single,
            packed,
            partial: Mutex::default(),
            readers,
        }
    }

    fn frame(&self, rows: Rows, items: &[&Item], known: &Annotation) -> Frame {
        let open = self.asking.codebook.open(known);
        if let Some(others) = self.demos.avoiding(items) {
            return self.asking.frame(&open, rows, &others);
        }
        match rows {
            Rows::Several => self.packed.clone(),
            Rows::One if open.len() == self.readers.len() => self.single.clone(),
            Rows::One => {
                let mut frames = self.partial.lock().unwrap_or_else(PoisonError::into_inner);
                if frames.len() >= MAX_FRAMES {
                    frames.clear();
                }
                let new = |open: &Vec<usize>| self.asking.frame(open, rows, &self.demos.usual());
                frames.entry(open).or_insert_with_key(new).clone()
            }
        }
    }
}

impl Task for CodebookTask {
    fn request(&self, item: &Item, known: &Annotation) -> Request {
        let row = self.asking.written(&prompt::shown(item));
        self.frame(Rows::One, &[item], known)
            .request(&self.preamble, row)
    }

    fn request_after(&self, examples: &[&crate::Demo], item: &Item, known: &Annotation) -> Request {
        let open = self.asking.codebook.open(known);
        let coded: Vec<_> = examples
            .iter()
            .map(|demo| self.asking.coded(demo, &open))
            .collect();
        let examples = crate::row::to_json(Layout::Compact, &coded, 0);
        crate::wording::insert_examples(self.request(item, known), &examples, prompt::BEFORE_ITEM)
    }

    fn read(&self, item: &Item, known: &Annotation, reply: &Reply) -> Reading {
        let read = || self.read_answers(item, known, reply).unless_oversized();
        Reading::of_refusal(reply).unwrap_or_else(read)
    }

    fn pack(&self, items: &[&Item]) -> Option<Request> {
        let rows: Vec<_> = items
            .iter()
            .map(|item| prompt::shown_with_id(item))
            .collect();
        let frame = self.frame(Rows::Several, items, Annotation::none());
        Some(frame.request(&self.preamble, self.asking.written(&rows)))
    }

    fn expected(&self) -> String {
        let questions = self.asking.codebook.questions.iter();
        let names: Vec<&str> = questions.map(|question| question.name.as_str()).collect();
        format!("one JSON object with the keys {}", names.join(", "))
    }

    fn preamble(&self) -> &Preamble {
        &self.preamble
    }
}

/// Whether a question is to be answered, as far as the answers so far show.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Applies {
    Yes,
    No,
    NotYetKnown,
}

fn applies(question: &Question, answers: &Annotation) -> Applies {
    let Some(condition) = &question.only_if else {
        return Applies::Yes;
    };
    match answers.get(&condition.question) {
        None => Applies::NotYetKnown,
        Some(earlier) if condition.holds(earlier.value.as_ref()) => Applies::Yes,
        Some(_) => Applies::No,
    }
}

impl Codebook {
    /// The places of the questions that are still to be asked.
    pub fn open(&self, known: &Annotation) -> Vec<usize> {
        let settled = self.settle(known);
        let is_open = |at: &usize| {
            let response = settled.get(&self.questions[*at].name);
            response.is_none_or(|response| response.is_partial)
        };
        (0..self.questions.len()).filter(is_open).collect()
    }

    /// The known answers in the codebook's order, with an empty one for each question that they rule out.
    pub fn settle(&self, known: &Annotation) -> Annotation {
        let mut settled = Annotation {
            explanation: known.explanation.clone(),
            ..Annotation::default()
        };
        for question in &self.questions {
            match applies(question, &settled) {
                Applies::Yes => settled.responses.extend(known.get(&question.name).cloned()),
                Applies::No => settled.responses.push(ruled_out(question)),
                Applies::NotYetKnown => {}
            }
        }
        settled
    }
}

fn ruled_out(question: &Question) -> Response {
    Response {
        question: question.name.clone(),
        ..Response::default()
    }
}
