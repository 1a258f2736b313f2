//! What the scores of such answers are called, and how they are stored. `docs/codebooks.md` defines each.

use std::collections::BTreeMap;
use std::marker::PhantomData;

use serde::de::{IgnoredAny, MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};

use crate::{Interval, Ordered};

/// A score, in the order in which reports list them. Its JSON key is its name in snake case.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[expect(missing_docs, reason = "`title` spells each out")]
pub enum Measure {
    Accuracy,
    MicroF1,
    MacroF1,
    ExactMatch,
    TokenF1,
    Mae,
    Rmse,
    Bias,
    LinearKappa,
    QuadraticKappa,
    Pearson,
    Spearman,
    ExactF1,
    OverlapF1,
    Precision,
    Recall,
    F1,
    CohenKappa,
}

impl Measure {
    /// As a table names it.
    pub fn title(self) -> &'static str {
        match self {
            Self::Accuracy => "Accuracy",
            Self::MicroF1 => "Micro-F1",
            Self::MacroF1 => "Macro-F1",
            Self::ExactMatch => "Exact match",
            Self::TokenF1 => "Token F1",
            Self::Mae => "Mean absolute error",
            Self::Rmse => "Root mean squared error",
            Self::Bias => "Bias (model minus gold)",
            Self::LinearKappa => "Linear kappa",
            Self::QuadraticKappa => "Quadratic kappa",
            Self::Pearson => "Pearson's r",
            Self::Spearman => "Spearman's rho",
            Self::ExactF1 => "F1 of exact spans",
            Self::OverlapF1 => "F1 by character",
            Self::Precision => "Precision",
            Self::Recall => "Recall",
            Self::F1 => "F1",
            Self::CohenKappa => "Cohen's kappa (nominal)",
        }
    }

    /// Whether less is better.
    pub fn is_error(self) -> bool {
        matches!(self, Self::Mae | Self::Rmse)
    }

    pub(crate) fn bounds(self) -> [f64; 2] {
        match self {
            Self::Mae | Self::Rmse => [0.0, f64::INFINITY],
            Self::Bias => [f64::NEG_INFINITY, f64::INFINITY],
            Self::LinearKappa
            | Self::QuadraticKappa
            | Self::CohenKappa
            | Self::Pearson
            | Self::Spearman => [-1.0, 1.0],
            _ => [0.0, 1.0],
        }
    }
}

/// Something for each of some measures. In reading, keys that name no measure are passed over.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Measures<T>(pub BTreeMap<Measure, T>);

impl<T> Default for Measures<T> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<T: Copy> Measures<Option<T>> {
    /// `None` if the measure is absent or undefined.
    pub fn get(&self, measure: Measure) -> Option<T> {
        *self.0.get(&measure)?
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Measures<T> {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        #[serde(untagged)]
        enum Key {
            Known(Measure),
            Other(IgnoredAny),
        }
        struct Entries<T>(PhantomData<T>);

        impl<'de, T: Deserialize<'de>> Visitor<'de> for Entries<T> {
            type Value = Measures<T>;

            fn expecting(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
                out.write_str("an object")
            }

            fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Measures<T>, A::Error> {
                let mut found = Measures::default();
                while let Some(key) = map.next_key()? {
                    match key {
                        Key::Known(measure) => drop(found.0.insert(measure, map.next_value()?)),
                        Key::Other(_) => drop(map.next_value::<IgnoredAny>()?),
                    }
                }
                Ok(found)
            }
        }
        from.deserialize_map(Entries(PhantomData))
    }
}

/// The scores of a set of rows, or of one label in them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(from = "StoredMeasured")]
pub struct Measured {
    /// The rows with gold.
    pub scored: u64,
    /// For a label, how often the gold has it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub support: Option<u64>,
    /// What is undefined is `None`.
    #[serde(flatten)]
    pub values: Measures<Option<f64>>,
    /// Their 95% intervals.
    pub intervals: Measures<Interval>,
}

/// A choice's scores count their rows under another key.
#[derive(Default, Deserialize)]
#[serde(default)]
struct StoredMeasured {
    scored: Option<u64>,
    total_examples: u64,
    support: Option<u64>,
    #[serde(flatten)]
    values: Measures<Option<f64>>,
    intervals: Measures<Interval>,
}

impl From<StoredMeasured> for Measured {
    fn from(stored: StoredMeasured) -> Self {
        Self {
            scored: stored.scored.unwrap_or(stored.total_examples),
            support: stored.support,
            values: stored.values,
            intervals: stored.intervals,
        }
    }
}

/// All that the rows say of one question.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct AnswerScores {
    /// Of all rows.
    #[serde(flatten)]
    pub overall: Measured,
    /// Scored rows without a usable answer. They count as wrong, and are left out of errors and correlations.
    pub unanswered: u64,
    /// For sets and spans, in the codebook's order.
    #[serde(skip_serializing_if = "Ordered::is_empty")]
    pub per_label: Ordered<Measured>,
    /// Present if groups were asked for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub by_group: Option<BTreeMap<String, Measured>>,
    /// Of the bootstrap.
    #[serde(skip)]
    pub resamples: usize,
}

/// One run's score less another's, on the same rows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Difference {
    /// `None` where either score is undefined.
    pub difference: Option<f64>,
    /// From shared resamples.
    pub interval: Interval,
    /// Two-sided, for no difference.
    pub p_value: Option<f64>,
}
