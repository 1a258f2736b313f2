//! Predicts a coded variable from what the model said, by ridge regression on the gold rows.
//!
//! A row's prediction never rests on the gold of its own fold, so a poor one costs precision and not validity.

use std::collections::BTreeMap;

use super::matrix::{Symmetric, add_scaled, dot};
use super::{Coded, Data, Variable};

const FOLDS: usize = 20;
/// The commonest labels in the gold rows get a feature each.
const MAX_LABELS: usize = 30;
/// The intercept, the model's value, and whether it gave one.
const MAIN_FEATURES: usize = 3;
/// Penalties, in rows: a light one on the main features, and the choices for the others, strongest first.
const MAIN_PENALTY: f64 = 1.0;
const PENALTIES: [f64; 4] = [1e12, 300.0, 40.0, 5.0];
/// A weaker penalty has to lower the error on held-out rows by this factor.
const MIN_GAIN: f64 = 0.995;

struct Features<'a> {
    data: &'a Data,
    coded: &'a Coded,
    labels: Vec<u32>,
    /// The terms of the regression that hold no coded variable.
    terms: Vec<&'a [usize]>,
    /// For each feature, its mean and the inverse of its spread.
    scaling: Vec<[f64; 2]>,
}

impl<'a> Features<'a> {
    fn new(data: &'a Data, coded: &'a Coded, is_outcome: bool) -> Self {
        let mut counts = BTreeMap::<u32, usize>::new();
        for (_, sampled) in data.gold_rows() {
            *counts.entry(coded.labels[sampled.row]).or_default() += 1;
        }
        let mut labels: Vec<u32> = counts.keys().copied().collect();
        labels.sort_by_key(|label| std::cmp::Reverse(counts[label]));
        // The value tells two labels apart already.
        labels.truncate(if labels.len() > 2 { MAX_LABELS } else { 0 });
        // Without the covariates, a useless model would do worse than gold alone, which has them.
        let is_observed = |&factor: &usize| !matches!(data.variables[factor], Variable::Coded(_));
        let terms = data.terms.iter().map(Vec::as_slice);
        let terms =
            terms.filter(|term| is_outcome && !term.is_empty() && term.iter().all(is_observed));
        let mut features = Self {
            data,
            coded,
            labels,
            terms: terms.collect(),
            scaling: Vec::new(),
        };
        features.scaling = features.measure();
        features
    }

    /// NaN stands for an unknown value.
    fn raw(&self, row: usize, out: &mut Vec<f64>) {
        let value = self.coded.model[row];
        let confidence = f64::from(self.coded.confidences[row]);
        let centred =
            |place: usize, x: f64| x - self.scaling.get(place).map_or(0.0, |pair| pair[0]);
        out.clear();
        out.extend([1.0, value, f64::from(value.is_nan()), confidence]);
        out.push(centred(1, value) * centred(3, confidence));
        let label = self.coded.labels[row];
        out.extend(self.labels.iter().map(|&other| f64::from(other == label)));
        let observed = |&factor: &usize| match &self.data.variables[factor] {
            Variable::Number(values) => values[row],
            Variable::Level(levels, level) => f64::from(levels[row] == *level),
            Variable::Coded(_) => f64::NAN,
        };
        out.extend(
            self.terms
                .iter()
                .map(|term| term.iter().map(observed).product::<f64>()),
        );
    }

    /// The scaling, from rows spread over the table. It does not depend on which rows are gold.
    fn measure(&mut self) -> Vec<[f64; 2]> {
        // The second round has the means that the product of value and confidence is centred by.
        for _ in 0..2 {
            let (mut columns, mut raw) = (Vec::<Vec<f64>>::new(), Vec::new());
            for row in (0..self.data.rows()).step_by(1 + self.data.rows() / 4000) {
                self.raw(row, &mut raw);
                columns.resize(raw.len(), Vec::new());
                for (column, &value) in columns.iter_mut().zip(&raw) {
                    column.extend(Some(value).filter(|value| !value.is_nan()));
                }
            }
            self.scaling = columns.iter().map(|column| scaling(column)).collect();
            self.scaling[0] = [0.0, 1.0];
        }
        std::mem::take(&mut self.scaling)
    }

    fn fill(&self, row: usize, out: &mut Vec<f64>) {
        self.raw(row, out);
        for (value, [mean, scale]) in out.iter_mut().zip(&self.scaling) {
            *value = if value.is_nan() {
                0.0
            } else {
                (*value - mean) * scale
            };
        }
    }
}

fn scaling(values: &[f64]) -> [f64; 2] {
    let count = values.len().max(1) as f64;
    let mean = values.iter().sum::<f64>() / count;
    // An indicator is not scaled by its spread, so that a rare one is shrunk more.
    if values.iter().all(|&value| value == 0.0 || value == 1.0) {
        return [mean, 2.0];
    }
    let spread = (values
        .iter()
        .map(|value| (value - mean).powi(2))
        .sum::<f64>()
        / count)
        .sqrt();
    [
        mean,
        if spread > 1e-12 * (1.0 + mean.abs()) {
            1.0 / spread
        } else {
            0.0
        },
    ]
}

/// SplitMix64's finaliser, so that any keys spread evenly.
fn fold_of(key: u64, seed: u64) -> usize {
    let mut z = key.wrapping_add(seed.wrapping_mul(0x9e37_79b9_7f4a_7c15));
    z = (z ^ (z >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    z = (z ^ (z >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    ((z ^ (z >> 31)) % FOLDS as u64) as usize
}

/// A prediction for every row.
pub fn predict(data: &Data, coded: &Coded, is_outcome: bool, seed: u64) -> Vec<f64> {
    let features = Features::new(data, coded, is_outcome);
    let (size, mut x) = (features.scaling.len(), Vec::new());
    let gold: Vec<_> = data.gold_rows().collect();
    let mean_weight = gold.iter().map(|(_, row)| row.weight).sum::<f64>() / gold.len() as f64;
    let mut sums = vec![(Symmetric::zero(size), vec![0.0; size]); FOLDS];
    let (mut low, mut high) = (f64::INFINITY, f64::NEG_INFINITY);
    for &(place, sampled) in &gold {
        let (weight, value) = (sampled.weight / mean_weight, coded.gold[place]);
        features.fill(sampled.row, &mut x);
        let (gram, moments) = &mut sums[fold_of(data.keys[sampled.row], seed)];
        gram.add_outer(weight, &x);
        add_scaled(moments, weight * value, &x);
        (low, high) = (low.min(value), high.max(value));
    }

    let without = |fold: usize, penalty: f64| {
        let (mut gram, mut moments) = (Symmetric::zero(size), vec![0.0; size]);
        for (_, other) in sums.iter().enumerate().filter(|(other, _)| *other != fold) {
            gram.add(&other.0);
            add_scaled(&mut moments, 1.0, &other.1);
        }
        for feature in 1..size {
            *gram.diagonal(feature) += if feature < MAIN_FEATURES {
                MAIN_PENALTY
            } else {
                penalty
            };
        }
        // This fails only if all the gold is in this fold.
        gram.factor(&[])
            .map_or(vec![0.0; size], |factor| factor.solve(&moments))
    };
    let mut prediction = |slopes: &[Vec<f64>], row: usize| {
        features.fill(row, &mut x);
        dot(&slopes[fold_of(data.keys[row], seed)], &x)
            .max(low)
            .min(high)
    };
    let (mut best, mut least_error) = (Vec::new(), f64::INFINITY);
    for penalty in PENALTIES {
        let slopes: Vec<_> = (0..FOLDS).map(|fold| without(fold, penalty)).collect();
        let errors = gold.iter().map(|&(place, sampled)| {
            sampled.weight * (coded.gold[place] - prediction(&slopes, sampled.row)).powi(2)
        });
        let error: f64 = errors.sum();
        if best.is_empty() || error < MIN_GAIN * least_error {
            (best, least_error) = (slopes, error);
        }
    }
    (0..data.rows()).map(|row| prediction(&best, row)).collect()
}
