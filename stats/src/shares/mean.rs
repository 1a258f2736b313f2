//! The corrected mean of a number, over the rows that have one.
//!
//! A question may apply to only some rows, and the model may err on which. So the mean is a ratio of two
//! corrected figures: the sum of the numbers, and the count of the rows that have one.

use std::collections::BTreeMap;

use super::{Check, Estimate, MIN_GOLD, Share};
use crate::interval::{Z, student};
use crate::ratio;

/// From this many independent gold rows, the interval is PPI++'s own normal one.
const ENOUGH_FOR_NORMAL: f64 = 100.0;
/// With fewer gold rows than this off their commonest error, the errors seen understate those that exist.
const FEW_ERRORS: usize = 5;

#[derive(Clone, Copy)]
struct Row {
    predicted: Option<f64>,
    gold: Option<f64>,
    check: Check,
    cluster: u64,
}

impl Row {
    /// Its weight in the gold sample.
    fn weight(&self) -> f64 {
        match self.check {
            Check::Drawn(chance, _) => chance.recip(),
            _ => 0.0,
        }
    }

    fn is_known(&self) -> bool {
        matches!(self.check, Check::Known(_))
    }
}

/// The rows of a corpus or of one group in it.
#[derive(Default)]
pub struct MeanTally {
    rows: Vec<Row>,
    is_clustered: bool,
}

impl MeanTally {
    /// Counts a row. `gold` is the number that the label in `check` stands for; `None` where the row has none.
    pub fn add(
        &mut self,
        predicted: Option<f64>,
        check: Check,
        gold: Option<f64>,
        cluster: Option<u64>,
    ) {
        self.is_clustered = cluster.is_some();
        let cluster = cluster.unwrap_or(self.rows.len() as u64);
        self.rows.push(Row {
            predicted,
            gold,
            check,
            cluster,
        });
    }

    /// The mean of the model's numbers; 0 if it gave none.
    pub fn naive(&self) -> f64 {
        let numbers = || self.rows.iter().filter_map(|row| row.predicted);
        ratio(numbers().sum(), numbers().count() as f64).unwrap_or(0.0)
    }

    /// The lowest and highest number that anyone gave.
    pub fn range(&self) -> [f64; 2] {
        let numbers = || {
            self.rows
                .iter()
                .flat_map(|row| [row.predicted, row.gold])
                .flatten()
        };
        [f64::min, f64::max].map(|end| numbers().reduce(end).unwrap_or(0.0))
    }

    fn sample(&self) -> impl Iterator<Item = &Row> + Clone {
        self.rows.iter().filter(|row| row.weight() > 0.0)
    }

    fn frame(&self) -> impl Iterator<Item = &Row> + Clone {
        self.rows.iter().filter(|row| !row.is_known())
    }

    /// `None` with fewer than [`MIN_GOLD`] gold numbers, or with one cluster. A skipped row is taken to lie in `range`.
    pub fn mean(&self, range: [f64; 2], is_uneven: bool) -> Option<Share> {
        let numbered = || self.sample().filter(|row| row.gold.is_some());
        let clusters: std::collections::BTreeSet<u64> = numbered().map(|row| row.cluster).collect();
        if numbered().count() < MIN_GOLD || clusters.len() < 2 {
            return None;
        }
        let fit = |reliance| self.fit(reliance, is_uneven, clusters.len() as f64, range);
        let gold_only = fit(0.0)?;
        let reliance = self.reliance(gold_only.value, is_uneven);
        let corrected = fit(reliance)?;
        let squares =
            numbered().filter_map(|row| Some(row.weight() * (row.gold? - gold_only.value).powi(2)));
        let total: f64 = self.sample().map(Row::weight).sum();
        let with_number: f64 = numbered().map(Row::weight).sum();
        Some(Share {
            corrected,
            gold_only,
            reliance,
            gold_rows: numbered().count(),
            variance_ratio: 1.0,
            row_variance: squares.sum::<f64>() * total / with_number.powi(2),
            labelled: self.sample().count() as f64,
            rows: self.frame().count() as f64,
        })
    }

    /// PPI++'s λ; for an uneven sample, the slope that makes the weighted errors least.
    fn reliance(&self, centre: f64, is_uneven: bool) -> f64 {
        let (rows, labelled) = (self.frame().count() as f64, self.sample().count() as f64);
        let pair = |row: &Row| [row.gold, row.predicted].map(|number| off(number, centre));
        let weight = |row: &Row| if is_uneven { row.weight().powi(2) } else { 1.0 };
        let total: f64 = self.sample().map(weight).sum();
        let mean = |term: &dyn Fn([f64; 2]) -> f64| {
            self.sample()
                .map(|row| weight(row) * term(pair(row)))
                .sum::<f64>()
                / total
        };
        let (gold, model) = (mean(&|[y, _]| y), mean(&|[_, f]| f));
        let covariance = mean(&|[y, f]| (y - gold) * (f - model));
        let spread = if is_uneven {
            mean(&|[_, f]| (f - model).powi(2))
        } else {
            let pooled = self.frame().map(|row| pair(row)[1]).sum::<f64>() / rows;
            let squares: f64 = self
                .frame()
                .map(|row| (pair(row)[1] - pooled).powi(2))
                .sum();
            squares / (rows - 1.0) * rows / (rows - labelled)
        };
        let slope = ratio(covariance, spread).filter(|_| rows > labelled);
        slope.unwrap_or(0.0).clamp(0.0, 1.0)
    }

    fn fit(
        &self,
        reliance: f64,
        is_uneven: bool,
        clusters: f64,
        [low, high]: [f64; 2],
    ) -> Option<Estimate> {
        let all = self.rows.len() as f64;
        let frame = self.frame().count() as f64 / all;
        let drawn: f64 = self.sample().map(Row::weight).sum();
        // The model's mean is taken over the other rows, as in PPI++, or in an uneven sample over all.
        let is_pooled = |row: &Row| !row.is_known() && (is_uneven || row.weight() == 0.0);
        let pooled = self.rows.iter().filter(|row| is_pooled(row)).count().max(1) as f64;
        // A corrected mean of `term` is the sum over rows of these three weights times these three values.
        let weights = |row: &Row| {
            [
                frame * row.weight() / drawn,
                frame * f64::from(is_pooled(row)) / pooled,
                f64::from(row.is_known()) / all,
            ]
        };
        let values = |row: &Row, term: &dyn Fn(Option<f64>) -> f64| {
            let (gold, model) = (term(row.gold), reliance * term(row.predicted));
            [gold - model, model, gold]
        };
        let sums = |term: &dyn Fn(Option<f64>) -> f64| {
            let of_part = |part: usize| {
                self.rows
                    .iter()
                    .map(|row| weights(row)[part] * values(row, term)[part])
                    .sum::<f64>()
            };
            [0, 1, 2].map(of_part)
        };
        let counted: f64 = sums(&|number| number.is_some().into()).iter().sum();
        let value = ratio(sums(&|number| number.unwrap_or(0.0)).iter().sum(), counted)?;

        let centred = |number| off(number, value);
        let [in_sample, in_pool, _] = sums(&centred);
        let means = [in_sample / frame, in_pool / frame, 0.0];
        let mut pulls = BTreeMap::<u64, f64>::new();
        for row in &self.rows {
            let (weights, values) = (weights(row), values(row, &centred));
            *pulls.entry(row.cluster).or_default() += (0..3)
                .map(|part| weights[part] * (values[part] - means[part]))
                .sum::<f64>();
        }
        let error = pulls.values().map(|pull| pull * pull).sum::<f64>().sqrt() / counted;
        let mut reach = match clusters < ENOUGH_FOR_NORMAL || self.is_clustered {
            true => student(clusters - 1.0) * (clusters / (clusters - 1.0)).sqrt() * error,
            false => Z * error,
        };
        let mut errors: Vec<f64> = self
            .sample()
            .filter_map(|row| {
                Some(row.gold? - row.predicted.filter(|_| reliance > 0.0).unwrap_or(0.0))
            })
            .collect();
        errors.sort_by(f64::total_cmp);
        let commonest = errors
            .chunk_by(|a, b| a == b)
            .map(<[f64]>::len)
            .max()
            .unwrap_or(0);
        if errors.len() - commonest < FEW_ERRORS {
            // By the rule of three, so large a share of the rows may differ unseen.
            reach = reach.hypot(3.0 / clusters * (high - low) / 2.0);
        }

        let skipped = |row: &Row| match row.check {
            Check::Skipped(chance) => chance.recip(),
            _ => 0.0,
        };
        let skipped: f64 = self.rows.iter().map(skipped).sum();
        let unknown = frame * skipped / (frame * skipped + counted * drawn);
        let estimate = Estimate::new(value, [reach; 2]);
        let extremes =
            [low, high].map(|end| Estimate::new(value + unknown * (end - value), [reach; 2]));
        Some(extremes.into_iter().fold(estimate, Estimate::spanning))
    }
}

/// A row without a number pulls the mean neither way.
fn off(number: Option<f64>, centre: f64) -> f64 {
    number.map_or(0.0, |number| number - centre)
}

#[cfg(test)]
mod tests {
    use rand::rngs::Xoshiro256PlusPlus;
    use rand::{RngExt, SeedableRng};

    use super::*;

    #[test]
    fn the_interval_covers_a_mean_that_the_model_overstates_and_misplaces() {
        let mut rng = Xoshiro256PlusPlus::seed_from_u64(3);
        for is_uneven in [false, true] {
            let mut covers = |_: &usize| {
                let mut tally = MeanTally::default();
                for _ in 0..1500 {
                    let number = rng.random_range(0.0..10.0);
                    let gold = rng.random_bool(0.6).then_some(number);
                    let is_asked = gold.is_some() == rng.random_bool(0.9);
                    let predicted = is_asked.then(|| number + rng.random_range(0.0..4.0));
                    let chance = if is_uneven && number > 6.0 {
                        0.25
                    } else {
                        0.08
                    };
                    let check = if rng.random_bool(chance) {
                        Check::Drawn(chance, 1)
                    } else {
                        Check::Unchecked
                    };
                    tally.add(predicted, check, gold, None);
                }
                let [low, high] = tally
                    .mean([0.0, 10.0], is_uneven)
                    .unwrap()
                    .corrected
                    .within([0.0, 10.0]);
                (low..=high).contains(&5.0)
            };
            let covered = (0..400).filter(&mut covers).count();
            assert!((368..=394).contains(&covered), "{covered} of 400");
        }
    }
}
