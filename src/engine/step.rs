//! A slot's logic, as a pure step: given what just happened, ask, check or finish.
//! Replies from the log take the same steps as new ones.

use crate::job::Exhausted;
use crate::prompt::Reading;
use crate::record::{Outcome, Prediction, Status};

/// A wrong echo is forgiven at this mismatch: the label is kept, without its confidence.
const MOST_MISMATCHES: u32 = 3;

#[derive(Clone, Copy, Debug)]
pub struct Rules {
    pub max_attempts: u32,
    /// Whether answers go to a validator, and what becomes of a last one that it rejects.
    pub validation: Option<Exhausted>,
}

pub enum Event {
    Replied(Reading),
    /// No reply came.
    Failed {
        status: Status,
        reason: String,
    },
    Judged(Judgement),
}

/// What a validator made of an answer.
pub enum Judgement {
    Accept {
        label: Option<String>,
        reason: String,
    },
    Retry {
        follow_up: String,
        reason: String,
    },
}

#[derive(Debug, PartialEq)]
#[allow(
    clippy::large_enum_variant,
    reason = "every slot finishes, so a box would cost each an allocation"
)]
pub enum Next {
    Ask,
    /// Have [`Trial::answer`] validated.
    Check,
    Finish(Outcome),
    Halt(String),
}

/// What a slot has been through.
#[derive(Debug, Default)]
pub struct Trial {
    replies: u32,
    faults: u32,
    mismatches: u32,
    /// The first reply is a share of a pack's, which takes none of the row's own attempts.
    pub packed: bool,
    pub answer: Prediction,
    /// What the next request says about an earlier answer.
    pub follow_up: Option<String>,
}

impl Trial {
    pub fn attempts(&self) -> u32 {
        (self.replies + self.faults).saturating_sub(self.packed.into())
    }

    /// Gives back the attempts that failed in transport.
    pub fn refund(&mut self) {
        self.faults = 0;
    }

    /// The next move, and the attempt's `status` in the log.
    pub fn step(&mut self, rules: Rules, event: Event) -> (Next, &'static str) {
        match event {
            Event::Replied(_) => self.replies += 1,
            Event::Failed { .. } => self.faults += 1,
            Event::Judged(_) => {}
        }
        let may_ask = self.attempts() < rules.max_attempts;
        match event {
            Event::Replied(Reading::Answer(answer)) => (self.take(rules, answer), "success"),
            Event::Replied(Reading::BadEcho(answer)) => {
                self.mismatches += 1;
                if may_ask && self.mismatches < MOST_MISMATCHES {
                    return (Next::Ask, "validation_failed");
                }
                (
                    self.take(
                        rules,
                        Prediction {
                            confidence: None,
                            ..answer
                        },
                    ),
                    "accepted_after_validation",
                )
            }
            Event::Replied(Reading::Unusable {
                status, follow_up, ..
            }) if may_ask && worth_repeating(status) => {
                self.follow_up = follow_up.or(self.follow_up.take());
                (Next::Ask, "error")
            }
            Event::Failed { status, .. } if may_ask && worth_repeating(status) => {
                (Next::Ask, "error")
            }
            Event::Replied(Reading::Unusable { status, reason, .. })
            | Event::Failed { status, reason } => (
                finish(Prediction::unclassified(), Some(status), reason),
                "error",
            ),
            Event::Judged(Judgement::Accept { label, reason }) => {
                let answer = std::mem::take(&mut self.answer);
                let label = label.unwrap_or(answer.label);
                (
                    finish(Prediction { label, ..answer }, Some(Status::Accept), reason),
                    "success",
                )
            }
            Event::Judged(Judgement::Retry { follow_up, .. }) if may_ask => {
                self.follow_up = Some(follow_up);
                (Next::Ask, "validator_retry")
            }
            Event::Judged(Judgement::Retry { reason, .. }) => {
                (self.exhausted(rules, reason), "accepted_after_validator")
            }
        }
    }

    fn take(&mut self, rules: Rules, answer: Prediction) -> Next {
        if rules.validation.is_none() {
            return finish(answer, None, String::new());
        }
        self.answer = answer;
        Next::Check
    }

    fn exhausted(&mut self, rules: Rules, reason: String) -> Next {
        let reason = if reason.is_empty() {
            "validator_retry_exhausted".to_owned()
        } else {
            reason
        };
        let mut answer = Prediction {
            confidence: None,
            ..std::mem::take(&mut self.answer)
        };
        match rules.validation {
            Some(Exhausted::Error) => {
                return Next::Halt(format!(
                    "the validator rejected the last attempt ({reason}). Raise --max_retries, or choose another \
                     --validator_exhausted_policy"
                ));
            }
            Some(Exhausted::Unclassified) => {
                answer = Prediction {
                    label: Prediction::unclassified().label,
                    label_logprob: None,
                    ..answer
                };
            }
            _ => {}
        }
        finish(answer, Some(Status::Validator), reason)
    }
}

/// A row that was refused or filtered would only be refused again, and a harness has its time once.
fn worth_repeating(status: Status) -> bool {
    !matches!(
        status,
        Status::Refusal | Status::AgentTimeout | Status::RequestRejected | Status::ContentFilter
    )
}

fn finish(prediction: Prediction, status: Option<Status>, reason: String) -> Next {
    Next::Finish(Outcome {
        prediction,
        status,
        reason,
        ..Outcome::default()
    })
}
