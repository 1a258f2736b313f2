//! What a regression finds. `docs/regression.md` describes it as JSON.

use std::collections::BTreeMap;

use labelmill_stats::regression::Family;
use labelmill_stats::{Interval, Ordered};
use serde::Serialize;

/// A regression, corrected for the model's errors.
#[derive(Clone, Debug, Serialize)]
pub struct Regression {
    /// As given.
    pub formula: String,
    /// Linear or logit.
    pub family: Family,
    /// The estimator.
    pub method: &'static str,
    /// The share of samples that the intervals cover.
    pub level: f64,
    /// By name, starting with `intercept` unless there are fixed effects.
    pub terms: Ordered<Term>,
    /// The rows that were used.
    pub rows: usize,
    /// Of those, the gold rows.
    pub labelled: usize,
    /// Of those, the rows of the sheet that were passed over.
    pub skipped: usize,
    /// The rows that were left out for a missing value.
    pub dropped: usize,
    /// How many rows lack each column.
    pub missing: BTreeMap<String, usize>,
    /// The rows that were left out for having no text.
    pub without_text: usize,
    /// For each column of dummies, the level that the others are compared with.
    pub reference_levels: BTreeMap<String, String>,
    /// The columns of fixed effects.
    pub fixed_effects: Vec<String>,
    /// The column of clusters.
    pub cluster_by: Option<String>,
    /// How many there are.
    pub clusters: Option<usize>,
    /// The run's output.
    pub source_output_csv: String,
    /// Its file of gold labels.
    pub source_labels_csv: Option<String>,
    /// What the figures take on trust.
    pub assumptions: Vec<String>,
    /// What to read before quoting one.
    pub warnings: Vec<String>,
}

/// One term, by each of three fits.
#[derive(Clone, Debug, Serialize)]
pub struct Term {
    /// The figures to quote.
    #[serde(flatten)]
    pub corrected: TermFigures,
    /// With the model's labels taken as true.
    pub naive: TermFigures,
    /// From the gold rows alone.
    pub gold_only: TermFigures,
    /// What the correction did to the naive conclusion, at the 5% level.
    pub changed: Option<Change>,
    /// The further gold rows that would halve the interval; `None` if labelling every row would not.
    pub more_gold_rows_to_halve: Option<u64>,
}

/// A coefficient, or the reason why there is none.
#[derive(Clone, Debug, Serialize)]
pub struct TermFigures {
    /// For a logit, in log odds.
    pub estimate: Option<f64>,
    /// Robust, or clustered.
    pub std_error: Option<f64>,
    /// The 95% interval.
    pub interval: Interval,
    /// Two-sided.
    pub p_value: Option<f64>,
    /// Why the figures are `None`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub problem: Option<String>,
}

/// How a corrected conclusion differs from the naive one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Change {
    /// Only the naive fit finds an effect.
    Lost,
    /// Only the corrected fit does.
    Gained,
    /// Both do, with opposite signs.
    Reversed,
}

impl Change {
    pub(super) fn between(naive: &TermFigures, corrected: &TermFigures) -> Option<Self> {
        let sign = |[low, high]: [f64; 2]| i8::from(low > 0.0) - i8::from(high < 0.0);
        match (sign(naive.interval?), sign(corrected.interval?)) {
            (before, after) if before == after => None,
            (_, 0) => Some(Self::Lost),
            (0, _) => Some(Self::Gained),
            _ => Some(Self::Reversed),
        }
    }
}
