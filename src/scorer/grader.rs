//! Scoring in a run. A rule grades an answer as it arrives. A judge or a program grades stored answers in a
//! pass of its own, so that its failure never costs an answer.

use std::sync::Arc;

use labelmill_codebook::{Annotation, Item, Reading, Response, Status, UNCLASSIFIED, Value};

use super::{Case, Judge, Program, Rule, Verdict};
use crate::record::{Example, Grade, Outcome};

/// How the reason of a row starts when its scorer has failed.
pub const NOT_SCORED: &str = "not scored: ";

/// A scorer's reason is cut here, so that it always fits a cell.
const MAX_REASON_BYTES: usize = 1 << 20;
/// A verdict is an annotation that answers these two questions.
const CORRECT: &str = "correct";
const SCORE: &str = "score";

pub enum Grader {
    Rule(Rule),
    Judge(Arc<Judge>),
    Program(Box<Program>),
    Function(crate::job::Function),
}

impl Grader {
    /// Whether a row with this gold answer can be scored. A program may need none.
    pub fn applies(&self, truth: &str) -> bool {
        !truth.is_empty() || matches!(self, Self::Program(_) | Self::Function(_))
    }

    /// The grade, where it takes no judge and no program. No answer is a wrong one, as it is for labels.
    pub fn at_once(&self, example: &Example, outcome: &Outcome) -> Option<Grade> {
        let (answer, truth) = (outcome.annotation.label(), example.truth());
        match self {
            _ if !self.applies(truth) => None,
            _ if answer.is_empty() => Some(false.into()),
            _ if answer == UNCLASSIFIED => {
                Some((outcome.status.is_none() && answer == truth).into())
            }
            Self::Rule(rule) => Some(rule.grade(truth, &answer)),
            Self::Judge(_) | Self::Program(_) | Self::Function(_) => None,
        }
    }
}

impl<'a> Case<'a> {
    pub fn new(item: &'a Item, sample: u32, truth: &'a str, answer: &'a Annotation) -> Self {
        Self {
            task_id: &item.id,
            sample_index: sample,
            problem: item.in_context(),
            ground_truth: truth,
            predicted: answer.label(),
            response: &answer.explanation,
        }
    }
}

impl From<Verdict> for Reading {
    fn from(Verdict { grade, reason }: Verdict) -> Self {
        let figures = [(CORRECT, f64::from(grade.correct)), (SCORE, grade.score)];
        let responses = figures.map(|(question, figure)| Response {
            question: question.to_owned(),
            value: Some(Value::Number(figure)),
            ..Response::default()
        });
        Self::Answer(Annotation {
            responses: responses.into(),
            explanation: reason,
            ..Annotation::default()
        })
    }
}

/// The reading of a scorer that has failed, and would fail again.
pub fn no_verdict(why: String) -> Reading {
    Reading::unusable(Status::Refusal, why, None)
}

/// The stored answer, with the grade that its scorer's slot came to.
pub fn graded(answered: Outcome, judged: Outcome) -> Outcome {
    let figure = |question| match judged.annotation.get(question)?.value {
        Some(Value::Number(figure)) => Some(figure),
        _ => None,
    };
    let grade = figure(CORRECT)
        .zip(figure(SCORE))
        .map(|(correct, score)| Grade {
            correct: correct > 0.0,
            score,
        });
    let reason = match grade {
        Some(_) => judged.annotation.explanation,
        None => format!("{NOT_SCORED}{}", judged.reason),
    };
    with_grade(answered, grade, reason)
}

/// A status keeps the reason that belongs to it.
pub fn with_grade(mut answered: Outcome, grade: Option<Grade>, mut reason: String) -> Outcome {
    let has_own_reason = answered.status.is_some()
        && !answered.reason.is_empty()
        && !answered.reason.starts_with(NOT_SCORED);
    if !has_own_reason {
        reason.truncate(reason.floor_char_boundary(MAX_REASON_BYTES));
        answered.reason = reason;
    }
    Outcome { grade, ..answered }
}
