//! What a study of agreement finds. `docs/agreement.md` describes it as JSON.

use std::collections::BTreeMap;

use labelmill_stats::{Interval, Ordered};
use serde::{Deserialize, Serialize};

use super::Disagreements;

/// What kind of values coders gave.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Level {
    /// Labels in no order
    Nominal,
    /// Ordered labels
    Ordinal,
    /// Numbers
    Interval,
    /// Any number of labels
    Set,
}

/// How far coders agree on one question.
#[derive(Clone, Debug, Serialize)]
pub struct CoderAgreement {
    /// Its name in the codebook.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub question: Option<String>,
    /// The level of measurement.
    pub level: Level,
    /// Krippendorff's, without the model coders. `None` if only one value was used.
    pub alpha: Option<f64>,
    /// Its 95% interval, from resampling units.
    pub alpha_interval: Interval,
    /// The units behind it: those with two values or more.
    pub units: usize,
    /// By name.
    pub coders: Ordered<CoderSummary>,
    /// Every two coders who share a unit.
    pub pairs: Vec<CoderPair>,
    /// By the name of the model coder.
    pub alt_test: BTreeMap<String, AltTest>,
    /// What to read before quoting a figure.
    pub warnings: Vec<String>,
    /// The units on which people differ.
    #[serde(skip)]
    pub disagreements: Disagreements,
}

/// One coder.
#[derive(Clone, Debug, Serialize)]
pub struct CoderSummary {
    /// The units that have a value of theirs.
    pub units: usize,
    /// Whether it is kept out of alpha.
    pub is_model: bool,
    /// Alpha among the others.
    pub alpha_without: Option<f64>,
}

/// Two coders, on the units that both coded.
#[derive(Clone, Debug, Serialize)]
pub struct CoderPair {
    /// One coder.
    pub a: String,
    /// The other.
    pub b: String,
    /// The units that both coded.
    pub units: usize,
    /// The share of those with equal values.
    pub agreement: f64,
    /// Cohen's.
    pub kappa: Option<f64>,
    /// For ordered values, weighted by distance.
    pub linear_kappa: Option<f64>,
    /// For ordered values, weighted by distance squared.
    pub quadratic_kappa: Option<f64>,
}

/// Whether a model may replace a coder, by the alternative annotator test.
#[derive(Clone, Debug, Serialize)]
pub struct AltTest {
    /// The share of the coders that it beats.
    pub winning_rate: f64,
    /// The chance that it is at least as close to the others as a coder is.
    pub advantage_probability: f64,
    /// It beats half of them or more.
    pub passed: bool,
    /// The lead that a person was allowed.
    pub epsilon: f64,
    /// Against each coder with enough units.
    pub coders: Vec<Duel>,
}

/// A model against one coder, judged by the rest.
#[derive(Clone, Debug, Serialize)]
pub struct Duel {
    /// The coder.
    pub coder: String,
    /// The units that count.
    pub units: usize,
    /// The share of those on which the model is at least as close to the rest.
    pub advantage_probability: f64,
    /// One-sided, before the correction for testing several coders.
    pub p_value: f64,
    /// After that correction.
    pub model_wins: bool,
}
