//! Problems, which are asked as they are written and answered in free text.

use labelmill_providers::{Finish, Reply, Request};

use crate::demos::Demos;
use crate::extract::{boxed_answer, final_answer};
use crate::{
    Annotation, Demo, Item, LabelAnswer, Preamble, PromptSettings, Reading, Status, Task, logprob,
    scan,
};

const ROLE: &str = r"Solve the problem. End your reply with the final answer alone in \boxed{}.";

/// Asks for a solution. Its answer becomes the label, and the whole reply the explanation.
#[derive(Debug)]
pub struct ProblemTask {
    preamble: Preamble,
    prefix: std::sync::Arc<str>,
    demos: Demos,
    enable_cot: bool,
    explanation: bool,
}

impl ProblemTask {
    /// It has no use for the settings' labels and layout.
    pub fn new(settings: PromptSettings) -> Self {
        let system = settings.instructions().unwrap_or(ROLE).to_owned();
        let demos = Demos::new(settings.demonstrations, settings.shots, None);
        let prefix = prefix(settings.enable_cot, &demos.usual());
        Self {
            preamble: Preamble::new(system, &prefix, settings.pad_target_tokens),
            prefix: prefix.into(),
            demos,
            enable_cot: settings.enable_cot,
            explanation: settings.explanation,
        }
    }
}

impl Task for ProblemTask {
    fn request(&self, item: &Item, _: &Annotation) -> Request {
        let prefix = match self.demos.avoiding(&[item]) {
            None => self.prefix.clone(),
            Some(others) => prefix(self.enable_cot, &others).into(),
        };
        Request::new(self.preamble.system(), prefix, item.node.clone())
    }

    fn read(&self, _: &Item, _: &Annotation, reply: &Reply) -> Reading {
        Reading::of_refusal(reply)
            .unwrap_or_else(|| read(self.explanation, reply).unless_oversized())
    }

    fn expected(&self) -> String {
        r"a solution that ends with its answer in \boxed{}".to_owned()
    }

    fn preamble(&self) -> &Preamble {
        &self.preamble
    }
}

/// The user message up to the problem; nothing, as a rule.
fn prefix(enable_cot: bool, demos: &[&Demo]) -> String {
    let mut text = String::new();
    for demo in demos {
        text.extend([
            "A solved problem:\n",
            &demo.item.node,
            "\nIts answer: \\boxed{",
            demo.gold.label(),
            "}\n\n",
        ]);
    }
    if enable_cot {
        text += "Think step by step before you answer.\n\n";
    }
    text + if demos.is_empty() {
        ""
    } else {
        "The problem to solve:\n"
    }
}

fn read(keeps_explanation: bool, reply: &Reply) -> Reading {
    let at_limit = reply.finish == Finish::Length;
    let said = scan::after_thinking(&reply.text);
    // Neither the last line of a reply that was cut off nor a guess in its thinking is its answer.
    let found = if at_limit {
        boxed_answer(said)
    } else {
        final_answer(said).or_else(|| final_answer(&reply.text))
    };
    let Some(answer) = found else {
        let (status, reason) = match reply.text.trim() {
            _ if at_limit => (
                Status::Truncation,
                "the reply was truncated at the token limit before its answer; raise --max_output_tokens",
            ),
            "" => (Status::ProviderResponseError, "the reply is empty"),
            _ => (Status::ParseError, "the reply holds no answer"),
        };
        return Reading::unusable(status, reason, None);
    };
    Reading::Answer(
        LabelAnswer {
            label: answer.to_owned(),
            explanation: if keeps_explanation {
                reply.text.trim().to_owned()
            } else {
                String::new()
            },
            label_logprob: logprob::of_last(&reply.logprobs, answer),
            ..LabelAnswer::default()
        }
        .into(),
    )
}
