//! A slot's logic, as a pure step: given what just happened, ask, check or finish.
//! Replies from the log take the same steps as new ones.

use std::rc::Rc;

use crate::job::Exhausted;
use crate::record::{Annotation, Outcome, Status, UNCLASSIFIED};
use labelmill_codebook::{Reading, Value};

/// A wrong echo is forgiven at this mismatch: the label is kept, without its confidence.
const MAX_MISMATCHES: u32 = 3;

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
    /// Have [`SlotHistory::answer`] validated.
    Check,
    Finish(Outcome),
    Halt(String),
}

/// What a slot has been through.
#[derive(Debug, Default)]
pub struct SlotHistory {
    replies: u32,
    faults: u32,
    mismatches: u32,
    /// The first reply is a share of a pack's, which takes none of the row's own attempts.
    pub packed: bool,
    /// The answer that waits for the validator.
    pub answer: Annotation,
    /// What the slot started from.
    given: Option<Rc<Annotation>>,
    /// That, and the good parts of the replies so far.
    pub known: Option<Rc<Annotation>>,
    /// What the next request says about an earlier answer.
    pub follow_up: Option<String>,
}

impl SlotHistory {
    pub fn new(given: Option<Rc<Annotation>>) -> Self {
        Self {
            known: given.clone(),
            given,
            ..Self::default()
        }
    }

    /// Forgets all but what the slot started from.
    pub fn restart(&mut self) {
        *self = Self::new(self.given.take());
    }

    pub fn known(&self) -> &Annotation {
        self.known.as_deref().unwrap_or(Annotation::none())
    }

    pub fn attempts(&self) -> u32 {
        (self.replies + self.faults).saturating_sub(self.packed.into())
    }

    /// Gives back the attempts that failed in transport.
    pub fn refund(&mut self) {
        self.faults = 0;
    }

    /// The next move, and the attempt's `status` in the log.
    pub fn step(&mut self, rules: Rules, mut event: Event) -> (Next, &'static str) {
        if let Event::Replied(Reading::Unusable { partial, .. }) = &mut event {
            self.known = partial.take().map(Rc::new).or(self.known.take());
        }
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
                if may_ask && self.mismatches < MAX_MISMATCHES {
                    return (Next::Ask, "validation_failed");
                }
                (
                    self.take(rules, answer.without_confidence()),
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
            | Event::Failed { status, reason } => {
                let known = self.known.take().map(Rc::unwrap_or_clone);
                let known = known.filter(Annotation::has_questions);
                let annotation = known.unwrap_or_else(|| Annotation::of_label(UNCLASSIFIED));
                (finish(annotation, Some(status), reason), "error")
            }
            Event::Judged(Judgement::Accept { label, reason }) => {
                let mut answer = std::mem::take(&mut self.answer);
                let first = answer
                    .responses
                    .first_mut()
                    .and_then(|first| first.value.as_mut());
                if let (Some(Value::Text(own)), Some(label)) = (first, label) {
                    *own = label;
                }
                (finish(answer, Some(Status::Accept), reason), "success")
            }
            Event::Judged(Judgement::Retry { follow_up, .. }) if may_ask => {
                self.follow_up = Some(follow_up);
                self.known.clone_from(&self.given);
                (Next::Ask, "validator_retry")
            }
            Event::Judged(Judgement::Retry { reason, .. }) => {
                (self.exhausted(rules, reason), "accepted_after_validator")
            }
        }
    }

    fn take(&mut self, rules: Rules, answer: Annotation) -> Next {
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
        let mut answer = std::mem::take(&mut self.answer).without_confidence();
        match rules.validation {
            Some(Exhausted::Error) => {
                return Next::Halt(format!(
                    "the validator rejected the last attempt ({reason}). Raise --max_retries, or choose another \
                     --validator_exhausted_policy"
                ));
            }
            Some(Exhausted::Unclassified) => {
                let nothing =
                    (!answer.has_questions()).then(|| Value::Text(UNCLASSIFIED.to_owned()));
                for response in &mut answer.responses {
                    response.value.clone_from(&nothing);
                    response.logprob = None;
                }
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

fn finish(annotation: Annotation, status: Option<Status>, reason: String) -> Next {
    Next::Finish(Outcome {
        annotation,
        status,
        reason,
        ..Outcome::default()
    })
}

#[cfg(test)]
mod tests {
    use labelmill_codebook::Response;

    use super::*;

    const PLAIN: Rules = Rules {
        max_attempts: 3,
        validation: None,
    };

    fn answer() -> Annotation {
        let mut answer = Annotation::of_label("NOUN");
        answer.responses[0].confidence = Some(0.9);
        answer
    }

    fn unusable(status: Status, partial: Option<Annotation>) -> Event {
        Event::Replied(Reading::Unusable {
            status,
            reason: "why".to_owned(),
            follow_up: Some("again".to_owned()),
            partial,
        })
    }

    /// The moves that follow the events, up to the last.
    fn last_move(rules: Rules, events: impl IntoIterator<Item = Event>) -> Next {
        let mut history = SlotHistory::default();
        let moves = events.into_iter().map(|event| history.step(rules, event).0);
        let mut moves: Vec<Next> = moves.collect();
        let last = moves.pop().unwrap();
        assert!(
            moves
                .iter()
                .all(|next| matches!(next, Next::Ask | Next::Check))
        );
        last
    }

    #[test]
    fn a_row_ends_unclassified_after_its_last_attempt_or_a_refusal() {
        let ended = |status| {
            finish(
                Annotation::of_label(UNCLASSIFIED),
                Some(status),
                "why".to_owned(),
            )
        };
        let errors = [(); 3].map(|()| unusable(Status::ParseError, None));
        assert_eq!(last_move(PLAIN, errors), ended(Status::ParseError));
        assert_eq!(
            last_move(PLAIN, [unusable(Status::Refusal, None)]),
            ended(Status::Refusal)
        );
    }

    #[test]
    fn a_third_wrong_echo_keeps_the_label_without_its_confidence() {
        let echoes = [(); 3].map(|()| Event::Replied(Reading::BadEcho(answer())));
        assert_eq!(
            last_move(PLAIN, echoes),
            finish(Annotation::of_label("NOUN"), None, String::new())
        );
    }

    #[test]
    fn good_answers_outlast_later_failures() {
        let topic = Response {
            question: "topic".to_owned(),
            ..answer().responses.remove(0)
        };
        let partial = Annotation {
            responses: vec![topic],
            ..Annotation::default()
        };
        let events = [
            unusable(Status::InvalidLabel, Some(partial.clone())),
            unusable(Status::ParseError, None),
            unusable(Status::ParseError, None),
        ];
        assert_eq!(
            last_move(PLAIN, events),
            finish(partial, Some(Status::ParseError), "why".to_owned())
        );
    }

    #[test]
    fn a_validator_corrects_a_label_or_halts_the_run() {
        let rules = Rules {
            max_attempts: 1,
            validation: Some(Exhausted::Error),
        };
        let judged = |judgement| {
            last_move(
                rules,
                [
                    Event::Replied(Reading::Answer(answer())),
                    Event::Judged(judgement),
                ],
            )
        };
        let (label, reason) = (Some("VERB".to_owned()), String::new());
        let Next::Finish(outcome) = judged(Judgement::Accept { label, reason }) else {
            panic!("not finished");
        };
        assert_eq!(outcome.annotation.label(), "VERB");
        let (follow_up, reason) = (String::new(), "no".to_owned());
        assert!(matches!(
            judged(Judgement::Retry { follow_up, reason }),
            Next::Halt(_)
        ));
    }
}
