//! Scoring. A rule grades an answer as it arrives. A judge or a program grades stored answers in a pass
//! of its own, so that its failure never costs an answer.

use std::io;

use labelmill_providers::{Finish, Reply};

use super::{Answer, Answerer, Call, Local, Stop};
use crate::prompt::Reading;
use crate::record::{Example, Grade, Outcome, Prediction, Slot, Status, UNCLASSIFIED};
use crate::scorer::{Case, Judge, Program, Rule, Verdict};

/// How the reason of a row starts when its scorer has failed.
pub const NOT_SCORED: &str = "not scored: ";

/// A scorer's reason is cut here, so that it always fits a cell.
const MAX_REASON_BYTES: usize = 1 << 20;

pub enum Grader {
    Rule(Rule),
    Judge(Judge),
    Program(Box<Program>),
}

impl Grader {
    /// Whether a row with this gold answer can be scored. A program may need none.
    pub fn applies(&self, truth: &str) -> bool {
        !truth.is_empty() || matches!(self, Self::Program(_))
    }

    /// The grade, where it takes no judge and no program. No answer is a wrong one, as it is for labels.
    pub(super) fn at_once(&self, example: &Example, outcome: &Outcome) -> Option<Grade> {
        let answer = &outcome.prediction.label;
        match self {
            _ if !self.applies(&example.truth) => None,
            _ if answer.is_empty() => Some(false.into()),
            _ if answer == UNCLASSIFIED => {
                Some((outcome.status.is_none() && *answer == example.truth).into())
            }
            Self::Rule(rule) => Some(rule.grade(&example.truth, answer)),
            Self::Judge(_) | Self::Program(_) => None,
        }
    }
}

pub(super) fn case<'a>(example: &'a Example, slot: Slot, answered: &'a Outcome) -> Case<'a> {
    Case {
        task_id: &example.id,
        sample_index: slot.sample,
        problem: example.in_context(),
        ground_truth: &example.truth,
        predicted: &answered.prediction.label,
        response: &answered.prediction.explanation,
    }
}

/// A judge's reply takes the steps of any other, with its verdict as the label.
pub(super) fn read_verdict(reply: &Reply) -> Reading {
    let Some(Verdict { grade, reason }) = Judge::read(&reply.text) else {
        let reason = match reply.finish {
            Finish::Length => "the judge reached its token limit; raise --judge_max_output_tokens",
            _ => "the judge's reply holds no verdict",
        };
        let follow_up = Some(Judge::ASK_AGAIN.to_owned());
        return Reading::Unusable {
            status: Status::ParseError,
            reason: reason.to_owned(),
            follow_up,
        };
    };
    Reading::Answer(Prediction {
        label: grade.correct.to_string(),
        explanation: reason,
        ..Prediction::default()
    })
}

/// The verdict that a judge's slot came to, or why there is none.
pub(super) fn verdict(judged: Outcome) -> Result<Verdict, String> {
    let correct: bool = judged.prediction.label.parse().map_err(|_| judged.reason)?;
    Ok(Verdict {
        grade: correct.into(),
        reason: judged.prediction.explanation,
    })
}

/// `None` if the program cannot be started, which halts the run.
pub(super) async fn run(
    program: &Program,
    case: &Case<'_>,
    stop: &Stop,
) -> Option<Result<Verdict, String>> {
    match program.grade(case).await {
        Err(error) if error.is::<io::Error>() => stop.check(Err(error)),
        graded => Some(graded.map_err(|error| format!("{error:#}"))),
    }
}

/// The stored answer with its grade. A status keeps the reason that belongs to it.
pub(super) fn graded(mut answered: Outcome, verdict: Result<Verdict, String>) -> Outcome {
    let (grade, reason) = match verdict {
        Ok(Verdict { grade, reason }) => (Some(grade), reason),
        Err(why) => (None, format!("{NOT_SCORED}{why}")),
    };
    if answered.status.is_none()
        || answered.reason.is_empty()
        || answered.reason.starts_with(NOT_SCORED)
    {
        answered.reason = reason;
        answered
            .reason
            .truncate(answered.reason.floor_char_boundary(MAX_REASON_BYTES));
    }
    Outcome { grade, ..answered }
}

/// The answerer of a pass that asks no model. It holds how many slots may be open.
pub struct Nobody(pub usize);

impl Answerer for Nobody {
    fn appetite(&self) -> usize {
        self.0
    }

    fn answer<'a>(&'a self, _: &'a Call) -> Local<'a, Option<Answer>> {
        Box::pin(async { None })
    }
}
