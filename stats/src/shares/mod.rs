//! A label's share from a model's labels on all rows and gold labels on a random few.
//!
//! An even sample gets PPI++ (Angelopoulos, Duchi and Zrnic, arXiv:2311.01453). An uneven one gets the
//! same correction with each gold row weighted by the inverse of its chance.

mod estimate;
mod fit;
mod mean;

use std::collections::BTreeMap;

pub use self::estimate::Estimate;
use self::fit::{Cells, Fit, Mass};
pub use self::mean::MeanTally;
use crate::Z;

/// Fewer gold rows than this support no interval.
pub const MIN_GOLD: usize = 20;

/// What people have said of a row. Labels are numbers from [`Names`](crate::Names).
#[derive(Clone, Copy, Debug)]
pub enum Check {
    /// Nothing.
    Unchecked,
    /// It was drawn with this chance, and given this label.
    Drawn(f64, u32),
    /// It was drawn with this chance and passed over, so its label could be any.
    Skipped(f64),
    /// It had this label before the sample was drawn from the other rows.
    Known(u32),
}

/// The rows of a corpus or of one group in it, counted.
#[derive(Default)]
pub struct ShareTally {
    /// The rows that the sample was drawn from, and those that were known before.
    frame: usize,
    known: usize,
    gold: Mass,
    skipped: Mass,
    /// The chance of the first drawn row. Weights are relative to it, so even ones are exactly 1.
    unit: Option<f64>,
    uneven: bool,
    labels: BTreeMap<u32, Counts>,
    /// The frame's rows and gold weight, by cluster, prediction and gold label.
    clusters: BTreeMap<(u64, u32, Option<u32>), (u32, f64)>,
}

#[derive(Clone, Copy, Default)]
struct Counts {
    /// Rows to which the model gave the label: in the frame, and outside it.
    predicted: usize,
    predicted_known: usize,
    known: usize,
    both: Mass,
    only_gold: Mass,
    only_model: Mass,
    /// Skipped rows to which the model gave the label.
    skipped: Mass,
}

/// What is known of one label's share.
#[derive(Clone, Copy)]
pub struct Share {
    /// From the model and the gold rows.
    pub corrected: Estimate,
    /// From the gold rows alone.
    pub gold_only: Estimate,
    /// λ: how far the model's labels are relied on, from 0 to 1.
    pub reliance: f64,
    /// Gold rows that have the label.
    pub gold_rows: usize,
    /// The variance of the estimate over that from an even sample of the same size.
    pub variance_ratio: f64,
    /// The variance of one row's gold.
    row_variance: f64,
    labelled: f64,
    rows: f64,
}

impl Share {
    /// How many more gold rows it would take to be as precise without the model.
    pub fn model_worth(&self) -> f64 {
        (self.labelled * (self.gold_only.variance() / self.corrected.variance() - 1.0)).max(0.0)
    }

    /// How many more gold rows would narrow the interval to `width`; `None` if all rows would not.
    pub fn more_gold_for(&self, width: f64) -> Option<usize> {
        let (wanted, variance) = ((width / 2.0 / Z).powi(2), self.corrected.variance());
        if variance <= wanted {
            return Some(0);
        }
        // What is left when every row is gold; the rest shrinks as 1/labelled - 1/rows.
        let floor = self.row_variance / self.rows;
        if floor >= wanted || self.labelled >= self.rows {
            return None;
        }
        let shrink = (wanted - floor) / (variance - floor);
        let needed = 1.0 / (shrink * (1.0 / self.labelled - 1.0 / self.rows) + 1.0 / self.rows);
        Some((needed - self.labelled).ceil() as usize)
    }
}

impl ShareTally {
    /// Counts a row. Either every row has a cluster or none has.
    pub fn add(&mut self, predicted: u32, check: Check, cluster: Option<u64>) {
        let (mut gold, mut weight) = (None, 0.0);
        match check {
            Check::Unchecked => {}
            Check::Known(truth) => {
                self.known += 1;
                self.counts(truth).known += 1;
                self.counts(predicted).predicted_known += 1;
                return;
            }
            Check::Skipped(chance) => {
                let weight = self.weight(chance);
                self.skipped += Mass::of(weight);
                self.counts(predicted).skipped += Mass::of(weight);
            }
            Check::Drawn(chance, truth) => {
                (gold, weight) = (Some(truth), self.weight(chance));
                self.gold += Mass::of(weight);
                if truth == predicted {
                    self.counts(truth).both += Mass::of(weight);
                } else {
                    self.counts(truth).only_gold += Mass::of(weight);
                    self.counts(predicted).only_model += Mass::of(weight);
                }
            }
        }
        self.frame += 1;
        self.counts(predicted).predicted += 1;
        if let Some(cluster) = cluster {
            let cell = self.clusters.entry((cluster, predicted, gold)).or_default();
            *cell = (cell.0 + 1, cell.1 + weight);
        }
    }

    fn counts(&mut self, label: u32) -> &mut Counts {
        self.labels.entry(label).or_default()
    }

    fn weight(&mut self, chance: f64) -> f64 {
        let weight = *self.unit.get_or_insert(chance) / chance;
        self.uneven |= (weight - 1.0).abs() > 1e-6;
        weight
    }

    /// All rows.
    pub fn rows(&self) -> usize {
        self.frame + self.known
    }

    /// The drawn rows that have a gold label.
    pub fn labelled(&self) -> usize {
        self.gold.rows
    }

    /// The drawn rows that were passed over.
    pub fn skipped(&self) -> usize {
        self.skipped.rows
    }

    /// The rows that had a gold label before the draw.
    pub fn known(&self) -> usize {
        self.known
    }

    /// Whether the gold rows had different chances of being drawn.
    pub fn is_uneven(&self) -> bool {
        self.uneven
    }

    /// Every label that the model or a person gave, and whether a person did.
    pub fn labels(&self) -> impl Iterator<Item = (u32, bool)> {
        let is_gold = |counts: &Counts| counts.both.rows + counts.only_gold.rows + counts.known > 0;
        self.labels
            .iter()
            .map(move |(label, counts)| (*label, is_gold(counts)))
    }

    /// The number of rows to which the model gave `label`.
    pub fn predicted(&self, label: u32) -> usize {
        self.labels
            .get(&label)
            .map_or(0, |counts| counts.predicted + counts.predicted_known)
    }

    /// The share of rows to which the model gave `label`.
    pub fn naive(&self, label: u32) -> f64 {
        self.predicted(label) as f64 / self.rows().max(1) as f64
    }

    /// The shares of `labels`, of which each row has one; they add up to 1. `None` with fewer than
    /// [`MIN_GOLD`] gold rows, or with one cluster.
    pub fn shares(&self, labels: &[u32]) -> Option<Vec<Share>> {
        let mut shares: Vec<Share> = labels
            .iter()
            .map(|&label| self.share(label))
            .collect::<Option<_>>()?;
        let sum: f64 = shares.iter().map(|share| share.corrected.value).sum();
        for share in shares.iter_mut().filter(|_| sum > 0.0) {
            share.corrected = share.corrected.centred_on(share.corrected.value / sum);
            share.row_variance = share.corrected.value * (1.0 - share.corrected.value);
        }
        Some(shares)
    }

    /// The share of one label, whatever other labels a row has.
    pub fn share(&self, label: u32) -> Option<Share> {
        if self.gold.rows < MIN_GOLD {
            return None;
        }
        let counts = self.labels.get(&label).copied().unwrap_or_default();
        let Counts {
            both,
            only_gold,
            only_model,
            ..
        } = counts;
        let neither = self.gold - both - only_gold - only_model;
        let fit = |cells: Cells| Fit::new(cells, self.frame, counts.predicted, self.uneven);
        let seen = fit([[neither, only_model], [only_gold, both]]);
        let inflation = seen.inflation(label, &self.clusters)?;
        let mut estimates = seen.estimates(inflation);
        if self.skipped.rows > 0 {
            // The skipped rows to which the model did not give the label, and those to which it did.
            let [other, same] = [self.skipped - counts.skipped, counts.skipped];
            let none = fit([[neither + other, only_model + same], [only_gold, both]]);
            let all = fit([[neither, only_model], [only_gold + other, both + same]]);
            for extreme in [none, all].map(|fit| fit.estimates(inflation)) {
                estimates = [0, 1].map(|kind| estimates[kind].spanning(extreme[kind]));
            }
        }
        let [corrected, gold_only] =
            estimates.map(|estimate| estimate.with_known(counts.known, self.known, self.rows()));
        Some(Share {
            corrected,
            gold_only,
            reliance: seen.reliance,
            gold_rows: both.rows + only_gold.rows,
            variance_ratio: seen.variance_ratio(),
            row_variance: corrected.value * (1.0 - corrected.value),
            labelled: self.gold.rows as f64,
            rows: self.frame as f64,
        })
    }
}
