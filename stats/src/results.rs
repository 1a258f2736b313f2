//! The scores of a question whose answer is one label. `docs/metrics.md` defines each.

use std::collections::BTreeMap;
use std::marker::PhantomData;

use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::{Interval, Unit};

/// Declares a struct in which every field is an `Option`, and is left out of JSON where it is `None`.
macro_rules! optional_fields {
    ($(#[$about:meta])* $name:ident { $($(#[$doc:meta])* $field:ident: $kind:ty,)* }) => {
        $(#[$about])*
        #[derive(Clone, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize)]
        pub struct $name {
            $($(#[$doc])* #[serde(default, skip_serializing_if = "Option::is_none", deserialize_with = "present")] pub $field: Option<$kind>,)*
        }
    };
}

/// A key that is there, even as null, is `Some`.
fn present<'de, D: Deserializer<'de>, T: Deserialize<'de>>(from: D) -> Result<Option<T>, D::Error> {
    T::deserialize(from).map(Some)
}

/// All that the rows say of one question with one label for an answer.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ChoiceScores {
    /// A scorer said what is right.
    pub is_graded: bool,
    /// Rows with a prediction.
    pub predictions: u64,
    /// Answered rows without a confidence.
    pub blank_confidences: u64,
    /// The commonest predictions; given where no row is scored.
    pub prediction_counts: Ordered<u64>,
    /// `None` if no row is scored.
    pub overall: Option<Overall>,
    /// Without the rows that ended in an infrastructure error.
    pub answered_only: Option<Overall>,
    /// How the intervals were made.
    pub interval_method: Option<IntervalMethod>,
    /// Present if rows have unequal weights.
    pub weighting: Option<Weighting>,
    /// Every label that is a truth or a prediction of a scored row.
    pub per_label: BTreeMap<String, LabelScores>,
    /// Truth and prediction as places in `per_label`, and their rows. Sorted, without zeros.
    pub confusion: Vec<(usize, usize, u64)>,
    /// The commonest mistakes.
    pub top_confusions: Vec<Confusion>,
    /// Present if the design is grouped.
    pub by_group: Option<BTreeMap<String, Overall>>,
    /// The scores of repeated samples in each group of tasks.
    pub by_category: Option<BTreeMap<String, CategoryScores>>,
    /// How well confidence matches accuracy.
    pub calibration: Calibration,
    /// The same by tenths of confidence.
    pub calibration_bins: Vec<Bin>,
    /// `None` if no scored row has a confidence.
    pub risk_coverage: Option<RiskCoverage>,
    /// What to read before quoting a figure.
    pub warnings: Vec<String>,
}

/// The scores of a set of rows. What is undefined is `None`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Overall {
    /// The scored rows.
    pub total_examples: u64,
    /// The share that is right.
    pub accuracy: Option<f64>,
    /// Agreement beyond chance.
    pub cohen_kappa: Option<f64>,
    /// Matthews' correlation.
    pub mcc: Option<f64>,
    /// The mean over all labels.
    pub macro_precision: Option<f64>,
    /// The mean over all labels.
    pub macro_recall: Option<f64>,
    /// The mean over all labels.
    pub macro_f1: Option<f64>,
    /// The mean over the labels that are some row's truth.
    pub macro_f1_gold_labels: Option<f64>,
    /// The mean weighted by gold rows.
    pub weighted_f1: Option<f64>,
    /// The mean recall of the gold labels.
    pub balanced_accuracy: Option<f64>,
    /// For these scores and those of `repeated`.
    pub intervals: Intervals,
    #[serde(flatten)]
    /// Present where rows are samples of tasks.
    pub repeated: Option<SampleScores>,
}

optional_fields! {
    /// 95% intervals, named as their scores. One that is undefined is `Some(None)`.
    Intervals {
        /// By Wilson's formula.
        accuracy: Interval,
        /// By the bootstrap.
        macro_f1: Interval,
        /// By the bootstrap.
        cohen_kappa: Interval,
        /// By the bootstrap.
        mcc: Interval,
        /// Over tasks.
        avg_at_k: Interval,
        /// Over tasks.
        mean_score: Interval,
        /// For each k.
        pass_at_k: Ordered<Interval>,
        /// For each k.
        pass_hat_k: Ordered<Interval>,
    }
}

/// Means over tasks that were each asked up to k times.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct SampleScores {
    /// The share of right samples.
    pub avg_at_k: Option<f64>,
    /// The scorer's score.
    pub mean_score: Option<f64>,
    /// For each k from 1, the chance that any of k samples is right.
    pub pass_at_k: Ordered<Option<f64>>,
    /// The chance that all k are.
    pub pass_hat_k: Ordered<Option<f64>>,
    /// What these rest on.
    pub samples: SampleCounts,
}

/// How many tasks and samples there are.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct SampleCounts {
    /// The most samples of any task.
    pub k: u32,
    /// Tasks with a scored sample.
    pub tasks: u64,
    /// For each k, the tasks with that many.
    pub tasks_at_k: Ordered<u64>,
}

/// The scores of one group of tasks.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct CategoryScores {
    #[serde(flatten)]
    /// The means.
    pub scores: SampleScores,
    /// Their intervals.
    pub intervals: Intervals,
    /// The tasks in the group.
    pub tasks: u64,
}

/// How intervals were made.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct IntervalMethod {
    /// The share of samples that they cover.
    pub level: f64,
    /// What was taken to be independent.
    pub unit: Unit,
    /// How many of those there are.
    pub units: u64,
    /// Of the bootstrap.
    pub resamples: usize,
    /// Of the bootstrap.
    pub random_seed: u64,
    /// The column that names the clusters.
    pub cluster_by: Option<String>,
}

/// What unequal weights cost.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Weighting {
    /// The evenly drawn rows that would say as much.
    pub effective_rows: f64,
}

/// The scores of one label; 0/0 is 0.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct LabelScores {
    /// The share of its predictions that are right.
    pub precision: f64,
    /// The share of its gold rows that were found.
    pub recall: f64,
    /// The harmonic mean of the two.
    pub f1: f64,
    /// Its gold rows.
    pub support: u64,
}

/// One kind of mistake.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Confusion {
    /// The gold label.
    pub truth: String,
    /// What was said instead.
    pub prediction: String,
    /// In how many rows.
    pub count: u64,
}

/// How well confidence matches accuracy.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Calibration {
    /// Some scored row has a confidence.
    pub available: bool,
    /// How many have one.
    pub sample_count: u64,
    /// Of equal width.
    pub bin_count: usize,
    /// The mean gap between a bin's confidence and its accuracy.
    pub ece: Option<f64>,
    /// The largest such gap.
    pub mce: Option<f64>,
    /// The mean squared error of the confidence.
    pub brier_score: Option<f64>,
}

/// The rows in one range of confidence.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Bin {
    /// Where the range starts.
    pub low: f64,
    /// Where it ends.
    pub high: f64,
    /// Its rows.
    pub count: u64,
    /// Their mean confidence.
    pub confidence: Option<f64>,
    /// The share of them that is right.
    pub accuracy: Option<f64>,
    /// For that share.
    pub interval: Interval,
}

/// What is gained by keeping only confident rows.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct RiskCoverage {
    /// The chance that a right row is more confident than a wrong one.
    pub auroc: Option<f64>,
    /// The mean error rate over all cuts.
    pub aurc: f64,
    /// The rows with a confidence.
    pub sample_count: u64,
    /// The widest cut that is at least 95% right.
    pub reliable: Option<Cut>,
    /// From the most confident rows to all.
    pub curve: Vec<Cut>,
}

/// The rows at or above one confidence.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Cut {
    /// That confidence.
    pub threshold: f64,
    /// Their share of all rows.
    pub coverage: f64,
    /// The share of them that is right.
    pub accuracy: Option<f64>,
    /// Their number.
    pub count: u64,
}

/// Named values that keep their order. In JSON they are an object.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Ordered<T>(pub Vec<(String, T)>);

impl<T> Ordered<T> {
    /// Whether it has no values.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl Ordered<u64> {
    /// The sum of its counts.
    pub fn sum(&self) -> u64 {
        self.0
            .iter()
            .fold(0, |sum, entry| sum.saturating_add(entry.1))
    }
}

impl<T: Copy> Ordered<T> {
    /// The value of this name.
    pub fn get(&self, name: &str) -> Option<T> {
        let found = self.0.iter().find(|entry| entry.0 == name);
        found.map(|entry| entry.1)
    }
}

impl<T: Serialize> Serialize for Ordered<T> {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.collect_map(self.0.iter().map(|(name, value)| (name, value)))
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Ordered<T> {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        struct Entries<T>(PhantomData<T>);

        impl<'de, T: Deserialize<'de>> Visitor<'de> for Entries<T> {
            type Value = Ordered<T>;

            fn expecting(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
                out.write_str("an object")
            }

            fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Ordered<T>, A::Error> {
                let entries = std::iter::from_fn(|| map.next_entry().transpose());
                entries.collect::<Result<_, _>>().map(Ordered)
            }
        }
        from.deserialize_map(Entries(PhantomData))
    }
}
