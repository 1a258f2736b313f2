//! What an estimate finds. `docs/estimates.md` describes it as JSON.

use std::collections::BTreeMap;

use labelmill_stats::{Interval, Ordered};
use serde::Serialize;

/// The corrected share of each label, or the corrected mean, in one run.
#[derive(Clone, Debug, Serialize)]
pub struct Estimates {
    /// The type of its question; `None` if it has several, whose figures are in `questions` alone.
    #[serde(rename = "type", skip_serializing_if = "Option::is_none")]
    pub kind: Option<&'static str>,
    #[serde(flatten)]
    /// In all rows that have a text.
    pub all: GroupShares,
    /// The rows that have none.
    pub without_text: usize,
    /// The run's output.
    pub source_output_csv: String,
    /// Its file of gold labels.
    pub source_labels_csv: Option<String>,
    /// The estimator.
    pub method: &'static str,
    /// The share of samples that the intervals cover.
    pub level: f64,
    /// What `more_gold_rows_needed` is for.
    pub wanted_width: f64,
    /// The column of documents.
    pub cluster_by: Option<String>,
    /// What the figures take on trust.
    pub assumptions: Vec<String>,
    /// What to read before quoting one.
    pub warnings: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    /// The column of groups.
    pub group_by: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    /// The shares in each group.
    pub by_group: Option<BTreeMap<String, GroupShares>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    /// For each label and each two groups with enough gold.
    pub differences: Option<Vec<Difference>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    /// Given several runs, whether they lead to the same.
    pub across_runs: Option<AcrossRuns>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    /// Given several runs, each of them.
    pub runs: Vec<Estimates>,
    /// The same for each question. Without a codebook, the one question is called `label`.
    #[serde(skip_serializing_if = "Ordered::is_empty")]
    pub questions: Ordered<Estimates>,
}

/// The shares in some rows.
#[derive(Clone, Debug, Serialize)]
pub struct GroupShares {
    /// Rows of the gold sample.
    pub labelled: usize,
    /// All other rows.
    pub unlabelled: usize,
    /// Of those, the rows of the sheet that were passed over.
    pub skipped: usize,
    /// Of those, the rows that had gold before the sheet was drawn.
    pub known: usize,
    /// By label.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub shares: BTreeMap<String, LabelShare>,
    /// For a scale or a number, in place of `shares`: over the rows to which the question applies.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mean: Option<LabelShare>,
}

/// What a mean is called where shares are called by their labels.
pub(super) const MEAN: &str = "mean";

impl GroupShares {
    /// Each label's share, or the mean.
    pub fn entries(&self) -> BTreeMap<&str, &LabelShare> {
        let shares = self
            .shares
            .iter()
            .map(|(label, share)| (label.as_str(), share));
        shares
            .chain(self.mean.iter().map(|mean| (MEAN, mean)))
            .collect()
    }
}

/// One label's share, or a mean. What too few gold rows cannot give is `None`.
#[derive(Clone, Debug, Serialize)]
pub struct LabelShare {
    /// By the model's count.
    pub naive: f64,
    /// Corrected.
    pub estimate: Option<f64>,
    /// For the estimate.
    pub interval: Interval,
    /// From the gold rows alone.
    pub gold_only_estimate: Option<f64>,
    /// For that.
    pub gold_only_interval: Interval,
    /// How far the model is relied on, from 0 to 1.
    pub lambda: Option<f64>,
    /// Gold rows with the label.
    pub gold_rows: Option<usize>,
    /// The further gold rows that would be as precise without the model.
    pub model_worth_gold_rows: Option<u64>,
    /// The further gold rows for the wanted width.
    pub more_gold_rows_needed: Option<usize>,
}

/// A label's share in group a, less that in group b.
#[derive(Clone, Debug, Serialize)]
pub struct Difference {
    /// The label.
    pub label: String,
    /// One group.
    pub a: String,
    /// The other.
    pub b: String,
    /// By the model's count.
    pub naive: f64,
    /// Corrected.
    pub estimate: f64,
    /// For the estimate.
    pub interval: [f64; 2],
    /// From the gold rows alone.
    pub gold_only_interval: [f64; 2],
    /// Two-sided, for no difference.
    pub p_value: f64,
    /// Corrected for all the differences.
    pub holm_p: f64,
}

/// Whether several runs lead to the same conclusions.
#[derive(Clone, Debug, Serialize)]
pub struct AcrossRuns {
    /// Nothing is disputed.
    pub holds: bool,
    /// The labels whose intervals have no value in common.
    pub disputed_shares: Vec<String>,
    /// The differences whose verdict varies.
    pub disputed_differences: Vec<Dispute>,
}

/// A difference on which runs disagree.
#[derive(Clone, Debug, Serialize)]
pub struct Dispute {
    /// The label.
    pub label: String,
    /// One group.
    pub a: String,
    /// The other.
    pub b: String,
    /// For each run: `higher`, `lower` or `unclear`.
    pub verdicts: Vec<&'static str>,
}
