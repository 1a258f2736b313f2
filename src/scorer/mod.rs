//! Says whether an answer is right, where that takes more than comparing two labels.

mod command;
mod grader;
mod judge;
mod math;

use std::borrow::Cow;

pub use self::command::{Program, grade_by_function};
pub use self::grader::{Grader, NOT_SCORED, graded, no_verdict, with_grade};
pub use self::judge::Judge;
use crate::job::{Grading, Scorer};
use crate::record::Grade;
use labelmill_codebook::latex;

/// One answer to be scored. A `command` scorer reads it as JSON.
#[derive(Clone, Debug, serde::Serialize)]
pub struct Case<'a> {
    pub task_id: &'a str,
    pub sample_index: u32,
    pub problem: Cow<'a, str>,
    pub ground_truth: &'a str,
    pub predicted: Cow<'a, str>,
    /// The whole reply to a problem, or the explanation of a label.
    pub response: &'a str,
}

/// A grade from a judge or a program, and why it was given.
#[derive(Clone, Debug, PartialEq)]
pub struct Verdict {
    pub grade: Grade,
    pub reason: String,
}

/// The scorers that need nothing but the two answers.
#[derive(Clone, Copy, Debug)]
pub enum Rule {
    ExactMatch {
        case_sensitive: bool,
    },
    /// Either bound is enough. With neither, whole numbers must be equal and others agree to a millionth.
    Numeric {
        absolute: Option<f64>,
        relative: Option<f64>,
    },
    MathVerify {
        tolerance: Option<f64>,
    },
    /// The answer is a score already.
    Reward,
}

impl Grading {
    /// The scorer, if it needs nothing but the two answers.
    pub(crate) fn rule(&self) -> Option<Rule> {
        let (tolerance, case_sensitive) = (self.tolerance, self.case_sensitive);
        match self.scorer? {
            Scorer::ExactMatch => Some(Rule::ExactMatch { case_sensitive }),
            Scorer::MathVerify => Some(Rule::MathVerify { tolerance }),
            Scorer::Numeric => Some(Rule::Numeric {
                absolute: self.abs_tolerance.or(tolerance),
                relative: self.rel_tolerance.or(tolerance),
            }),
            Scorer::Reward => Some(Rule::Reward),
            Scorer::LlmJudge | Scorer::Command => None,
        }
    }
}

impl Rule {
    pub fn grade(self, gold: &str, answer: &str) -> Grade {
        Grade::from(match self {
            Self::Reward => {
                let score = answer.parse().ok().filter(|score: &f64| score.is_finite());
                let correct = score >= Some(gold.parse().unwrap_or(1.0));
                return Grade {
                    correct,
                    score: score.unwrap_or(0.0),
                };
            }
            Self::ExactMatch { case_sensitive } => latex::same_text(gold, answer, !case_sensitive),
            Self::MathVerify { tolerance } => math::equivalent(gold, answer, tolerance),
            Self::Numeric { absolute, relative } => match math::number(gold)
                .zip(math::number(answer))
            {
                Some((a, b)) => {
                    let unset = absolute.is_none() && relative.is_none();
                    if unset && a.fract() == 0.0 && b.fract() == 0.0 {
                        // Past 2^53, different whole numbers share a float.
                        a == b && (a.abs() < 9e15 || math::equivalent(gold, answer, None))
                    } else {
                        let bound =
                            |given: Option<f64>| given.unwrap_or(if unset { 1e-6 } else { 0.0 });
                        let allowed = bound(absolute).max(bound(relative) * a.abs());
                        // The slack keeps 1.1 within 0.1 of 1.0.
                        (a - b).abs() <= allowed + 2.0 * f64::EPSILON * a.abs().max(b.abs())
                    }
                }
                None => latex::same_text(gold, answer, true),
            },
        })
    }
}

impl From<bool> for Grade {
    fn from(correct: bool) -> Self {
        Self {
            correct,
            score: f64::from(correct),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numeric_takes_either_tolerance() {
        for (absolute, relative, gold, answer, correct) in [
            (None, None, "42", "42.0000001", true),
            (None, None, "1/3", "0.3333333", true),
            (None, None, "123456789", "123456790", false),
            (
                None,
                None,
                "123456789012345678901",
                "123456789012345678902",
                false,
            ),
            (None, None, "42", "no idea", false),
            (Some(0.1), None, "1.0", "1.1", true),
            (Some(0.1), None, "1000", "1001", false),
            (None, Some(0.01), "1000", "1010", true),
            (None, Some(0.01), "1000", "1011", false),
            (None, Some(0.01), "0", "0.001", false),
            (Some(0.01), Some(0.01), "0", "0.001", true),
            (Some(0.0), Some(0.0), "0.3", "\\frac{3}{10}", true),
        ] {
            assert_eq!(
                Rule::Numeric { absolute, relative }
                    .grade(gold, answer)
                    .correct,
                correct,
                "{gold} {answer}"
            );
        }
    }
}
