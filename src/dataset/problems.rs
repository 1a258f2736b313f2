//! Tables whose rows are problems to solve, not texts to label.

use super::layout::NO_COLUMN;
use super::{ColumnChoice, names};

/// In order of preference.
const PROBLEM: [&str; 2] = ["problem", "question"];
const ANSWER: [&str; 5] = [
    "answer",
    "groundtruth",
    "shortanswer",
    "finalanswer",
    "truth",
];
const ID: [&str; 3] = ["id", "taskid", "problemid"];

/// Whether a table's rows are problems.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Problems {
    #[default]
    No,
    /// If it has a column called `problem` or `question`, and one called `answer` or the like.
    IfNamed,
    Yes,
}

impl Problems {
    /// Whether the rows are problems; if so, fills in the columns that `choice` leaves open.
    pub(super) fn choose_columns(self, header: &[String], choice: &mut ColumnChoice) -> bool {
        let first = |keys: &[&str]| {
            keys.iter()
                .find_map(|key| header.iter().find(|name| names::key(name) == *key))
                .cloned()
        };
        let (problem, answer) = (first(&PROBLEM), first(&ANSWER));
        let is_named = problem.is_some() && (answer.is_some() || choice.truth_column.is_some());
        if self == Self::No || self == Self::IfNamed && !is_named {
            return false;
        }
        if choice.text_column.is_none() && choice.template.is_none() {
            choice.text_column = problem;
        }
        choice.id_column = choice.id_column.take().or_else(|| first(&ID));
        choice.truth_column = choice.truth_column.take().or(answer);
        // Beside a problem, a category is its subject and never its answer.
        if let Ok(Some(column)) = choice.truth_in(header)
            && choice.truth_column.is_none()
            && names::key(&header[column]) == "category"
        {
            choice.truth_column = Some(NO_COLUMN.to_owned());
        }
        true
    }
}
