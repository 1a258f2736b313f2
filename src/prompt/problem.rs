//! Problems, which are asked as they are written and answered in free text.

use labelmill_providers::{Finish, Reply};

use super::{Contract, Reading, logprob, scan};
use crate::record::{Example, Prediction, Status};
use crate::scorer::{boxed_answer, final_answer};

pub(super) const ROLE: &str =
    r"Solve the problem. End your reply with the final answer alone in \boxed{}.";

/// The user message up to the problem; nothing, as a rule.
pub(super) fn prefix(contract: &Contract, demos: &[&Example]) -> String {
    let mut text = String::new();
    for demo in demos {
        text.extend([
            "A solved problem:\n",
            &demo.node,
            "\nIts answer: \\boxed{",
            &demo.truth,
            "}\n\n",
        ]);
    }
    if contract.enable_cot {
        text += "Think step by step before you answer.\n\n";
    }
    text + if demos.is_empty() {
        ""
    } else {
        "The problem to solve:\n"
    }
}

/// The answer becomes the label, and the whole reply its explanation.
pub(super) fn read(contract: &Contract, reply: &Reply) -> Reading {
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
        return Reading::Unusable {
            status,
            reason: reason.to_owned(),
            follow_up: None,
        };
    };
    Reading::Answer(Prediction {
        label: answer.to_owned(),
        explanation: if contract.explanation {
            reply.text.trim().to_owned()
        } else {
            String::new()
        },
        label_logprob: logprob::of_last(&reply.logprobs, answer),
        ..Prediction::default()
    })
}
