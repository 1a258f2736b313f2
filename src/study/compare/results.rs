//! What a comparison of labels finds. `docs/results.md` describes it as JSON.

use labelmill_stats::agreement::Alpha;
use labelmill_stats::{Overall, paired};
use serde::Serialize;

use crate::json::Object;

/// The scores of runs on the same rows, and the difference between each two.
#[derive(Clone, Debug, Serialize)]
pub struct ComparisonFigures {
    /// IDs that every run has a score for.
    pub rows: u64,
    /// IDs that every run holds.
    pub common_rows: u64,
    /// Some rows were left out to match the runs.
    pub matched_subset: bool,
    /// `label` or `scorer`.
    pub scored_by: &'static str,
    /// The column of documents.
    pub cluster_by: Option<String>,
    /// In the order given.
    pub runs: Vec<ComparedRun>,
    /// Each two of them.
    pub pairs: Vec<ComparedPair>,
    /// Among all of them.
    pub agreement: Alpha,
    /// What to read before quoting a figure.
    pub warnings: Vec<String>,
}

/// One run of a comparison.
#[derive(Clone, Debug, Serialize)]
pub struct ComparedRun {
    /// Tells it from the others.
    pub name: String,
    /// Where its output is.
    pub path: String,
    /// Who served its model.
    pub provider: Option<String>,
    /// The model that was asked.
    pub model: Option<String>,
    /// A cascade's stronger model.
    pub escalate_model: Option<String>,
    /// Rows that ended in an infrastructure error.
    pub failed: u64,
    #[serde(flatten)]
    /// On the compared rows.
    pub scores: Overall,
    #[serde(flatten)]
    /// The cost and time of the whole run, as its metrics have them.
    pub usage: Object,
}

/// Two runs of a comparison.
#[derive(Clone, Debug, Serialize)]
pub struct ComparedPair {
    /// The name of one.
    pub a: String,
    /// The name of the other.
    pub b: String,
    /// The one that the data show to be more accurate.
    pub winner: Option<String>,
    #[serde(flatten)]
    /// b minus a.
    pub figures: paired::Pair,
}
