//! A cascade's figures, as the log notes them and the metrics show them under `cascade`.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

/// The note that holds a [`Summary`].
pub const SUMMARY_NOTE: &str = "metrics_cascade";

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Summary {
    pub threshold: Option<f64>,
    pub target_agreement: Option<f64>,
    pub bound: Option<Bound>,
    /// The stronger model's answers that the baseline was trained on.
    pub learned_from: Option<usize>,
    /// The first and the stronger model.
    pub tiers: [TierSummary; 2],
    #[serde(skip_deserializing)]
    pub saving: Saving,
    pub curve: Option<Vec<CurvePoint>>,
}

/// The guarantee, and the sample that it rests on.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Bound {
    pub agreement: f64,
    pub probability: f64,
    pub rows_that_may_differ: usize,
    pub sample_rows: usize,
    pub sample_disagreements: Option<usize>,
    pub sample_disagreements_allowed: Option<usize>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct TierSummary {
    pub name: String,
    pub provider: String,
    pub model: String,
    /// Those whose answer in the output is this model's.
    pub rows: u64,
    pub rows_asked: u64,
    pub requests: u64,
    pub cost_usd: Option<f64>,
}

#[derive(Default, Serialize)]
pub struct Saving {
    rows: u64,
    share: f64,
    usd: Option<f64>,
}

#[derive(Serialize, Deserialize)]
pub struct CurvePoint {
    pub threshold: f64,
    pub saving: f64,
    pub agreement: f64,
}

impl Summary {
    pub fn from_note(note: &Value) -> Option<Self> {
        Self::deserialize(&note["cascade"]).ok()
    }

    pub fn to_note(&self) -> Value {
        json!({"cascade": self})
    }

    /// That of a job of `rows`, from those of its shards. Shards have no guarantee to pass on.
    pub fn merged(shards: impl Iterator<Item = Self>, rows: u64) -> Option<Self> {
        let whole = shards.reduce(|mut whole, shard| {
            let thresholds = whole.threshold.into_iter().chain(shard.threshold);
            whole.threshold = thresholds.reduce(f64::min);
            let learned = whole.learned_from.into_iter().chain(shard.learned_from);
            whole.learned_from = learned.reduce(usize::saturating_add);
            for (tier, more) in whole.tiers.iter_mut().zip(&shard.tiers) {
                tier.add(more);
            }
            whole
        })?;
        Some(Self {
            target_agreement: None,
            bound: None,
            saving: Saving::of(&whole.tiers, rows, 0.0),
            curve: None,
            ..whole
        })
    }
}

impl TierSummary {
    fn add(&mut self, more: &Self) {
        self.rows = self.rows.saturating_add(more.rows);
        self.rows_asked = self.rows_asked.saturating_add(more.rows_asked);
        self.requests = self.requests.saturating_add(more.requests);
        self.cost_usd = self.cost_usd.zip(more.cost_usd).map(|(a, b)| a + b);
    }
}

impl Saving {
    /// The stronger model alone is taken to cost for every row what it did for the average one it got.
    pub fn of([cheap, strong]: &[TierSummary; 2], rows: u64, embedding_usd: f64) -> Self {
        let asked = strong.rows_asked;
        let is_known = cheap.rows.saturating_add(strong.rows) == rows && asked > 0;
        let costs = cheap.cost_usd.zip(strong.cost_usd).filter(|_| is_known);
        // Rows that took over the answer to an equal text cost no call either.
        let spared = cheap.rows.saturating_add(strong.rows.saturating_sub(asked));
        Self {
            rows: spared,
            share: spared as f64 / rows as f64,
            usd: costs.map(|(cheap, strong)| {
                strong / asked as f64 * rows as f64 - cheap - strong - embedding_usd
            }),
        }
    }
}
