//! A label's share from a model's labels on all rows and gold labels on a random few.
//!
//! An even sample gets PPI++ (Angelopoulos, Duchi and Zrnic, arXiv:2311.01453). An uneven one gets the
//! same correction with each gold row weighted by the inverse of its chance.

use std::collections::BTreeMap;

use statrs::function::erf::erfc;

use crate::Z;

/// Fewer gold rows than this support no interval.
pub const FEWEST_GOLD: usize = 20;
/// With fewer gold rows of a label than this, its interval covers less often than it claims.
pub const RARE: usize = 10;

/// The rows of a corpus or of one group in it, counted.
#[derive(Default)]
pub struct Tally {
    rows: usize,
    gold: Mass,
    /// The chance of the first gold row. Weights are relative to it, so even ones are exactly 1.
    unit: Option<f64>,
    uneven: bool,
    labels: BTreeMap<String, Counts>,
}

/// Some gold rows: their number, and the sums of their weights and of the squares of those.
#[derive(Clone, Copy, Default)]
struct Mass {
    rows: usize,
    weight: f64,
    squares: f64,
}

impl Mass {
    fn add(&mut self, weight: f64) {
        self.rows += 1;
        self.weight += weight;
        self.squares += weight * weight;
    }

    fn without(self, part: Self) -> Self {
        Self {
            rows: self.rows - part.rows,
            weight: (self.weight - part.weight).max(0.0),
            squares: (self.squares - part.squares).max(0.0),
        }
    }
}

#[derive(Clone, Copy, Default)]
struct Counts {
    /// Over all rows, gold or not.
    predicted: usize,
    both: Mass,
    only_gold: Mass,
    only_model: Mass,
}

/// A figure and its variance.
#[derive(Clone, Copy, Debug)]
pub struct Estimate {
    pub value: f64,
    variance: f64,
}

impl Estimate {
    /// The 95% interval, cut off at `least` and at 1.
    pub fn interval(self, least: f64) -> [f64; 2] {
        let reach = Z * self.variance.sqrt();
        [self.value - reach, self.value + reach].map(|end| end.clamp(least, 1.0))
    }

    /// The difference from an estimate that rests on other rows.
    pub fn minus(self, other: Self) -> Self {
        Self {
            value: self.value - other.value,
            variance: self.variance + other.variance,
        }
    }

    /// The two-sided p-value against a true value of 0.
    pub fn p_value(self) -> f64 {
        if self.value == 0.0 {
            1.0
        } else {
            erfc(self.value.abs() / (2.0 * self.variance).sqrt())
        }
    }
}

/// What is known of one label's share.
pub struct Share {
    pub corrected: Estimate,
    pub gold_only: Estimate,
    /// λ: how far the model's labels are relied on, from 0 to 1.
    pub reliance: f64,
    /// Gold rows that have the label.
    pub gold_rows: usize,
    /// Gold rows where just one of the person and the model gave the label.
    pub disagreements: usize,
    labelled: f64,
    rows: f64,
}

impl Share {
    /// How many more gold rows it would take to be as precise without the model.
    pub fn model_worth(&self) -> f64 {
        (self.labelled * (self.gold_only.variance / self.corrected.variance - 1.0)).max(0.0)
    }

    /// How many more gold rows would narrow the interval to `width`; `None` if all rows would not.
    pub fn more_gold_for(&self, width: f64) -> Option<usize> {
        let wanted = (width / 2.0 / Z).powi(2);
        if self.corrected.variance <= wanted {
            return Some(0);
        }
        // What is left when every row is gold; the rest shrinks as 1/labelled - 1/rows.
        let share = self.corrected.value.clamp(0.0, 1.0);
        let floor = share * (1.0 - share) / self.rows;
        if floor >= wanted || self.labelled >= self.rows {
            return None;
        }
        let shrink = (wanted - floor) / (self.corrected.variance - floor);
        let needed = 1.0 / (shrink * (1.0 / self.labelled - 1.0 / self.rows) + 1.0 / self.rows);
        Some((needed - self.labelled).ceil() as usize)
    }
}

impl Tally {
    /// Counts a row: the model's label, and for a gold row its label and its chance of being drawn.
    pub fn add(&mut self, predicted: &str, gold: Option<(&str, f64)>) {
        self.rows += 1;
        self.update(predicted, |counts| counts.predicted += 1);
        let Some((truth, chance)) = gold else { return };
        let weight = *self.unit.get_or_insert(chance) / chance;
        self.gold.add(weight);
        self.uneven |= (weight - 1.0).abs() > 1e-6;
        if truth == predicted {
            self.update(truth, |counts| counts.both.add(weight));
        } else {
            self.update(truth, |counts| counts.only_gold.add(weight));
            self.update(predicted, |counts| counts.only_model.add(weight));
        }
    }

    fn update(&mut self, label: &str, change: impl FnOnce(&mut Counts)) {
        match self.labels.get_mut(label) {
            Some(counts) => change(counts),
            None => change(self.labels.entry(label.to_owned()).or_default()),
        }
    }

    pub fn labelled(&self) -> usize {
        self.gold.rows
    }

    pub fn unlabelled(&self) -> usize {
        self.rows - self.gold.rows
    }

    /// Whether the gold rows had different chances of being drawn.
    pub fn is_uneven(&self) -> bool {
        self.uneven
    }

    /// Every label that the model or a person gave, sorted.
    pub fn labels(&self) -> impl Iterator<Item = &str> {
        self.labels.keys().map(String::as_str)
    }

    /// The number of rows to which the model gave `label`.
    pub fn predicted(&self, label: &str) -> usize {
        self.labels.get(label).map_or(0, |counts| counts.predicted)
    }

    /// The share of rows to which the model gave `label`.
    pub fn naive(&self, label: &str) -> f64 {
        self.predicted(label) as f64 / self.rows.max(1) as f64
    }

    /// `None` with fewer than [`FEWEST_GOLD`] gold rows.
    pub fn share(&self, label: &str) -> Option<Share> {
        if self.gold.rows < FEWEST_GOLD {
            return None;
        }
        let Counts {
            both,
            only_gold,
            only_model,
            ..
        } = self.labels.get(label).copied().unwrap_or_default();
        let neither = self
            .gold
            .without(both)
            .without(only_gold)
            .without(only_model);
        let cells = [
            (1.0, 1.0, both),
            (1.0, 0.0, only_gold),
            (0.0, 1.0, only_model),
            (0.0, 0.0, neither),
        ];
        let sample = Sample {
            cells,
            total: self.gold.weight,
        };
        let truth = sample.mean(|y, _| y);
        let mut gold_only = Estimate {
            value: truth,
            variance: sample.variance_of_mean(|y, _| y - truth),
        };
        let (reliance, mut corrected) = if self.unlabelled() == 0 {
            (0.0, gold_only)
        } else if self.is_uneven() {
            self.weighted(label, &sample)
        } else {
            self.even(label, &sample, both.rows + only_model.rows)
        };

        // A sample with no variation would claim certainty. What it did not meet may still
        // make up 3/n of the rows (the rule of three).
        let unseen = (3.0 * self.gold.squares / self.gold.weight.powi(2) / Z).powi(2);
        let (gold_rows, disagreements) =
            (both.rows + only_gold.rows, only_gold.rows + only_model.rows);
        let constant = gold_rows == 0 || gold_rows == self.gold.rows;
        if constant {
            gold_only.variance = unseen;
        }
        if constant || (disagreements == 0 && self.unlabelled() > 0) {
            corrected.variance = corrected.variance.max(unseen);
        }
        let (labelled, rows) = (self.gold.rows as f64, self.rows as f64);
        Some(Share {
            corrected,
            gold_only,
            reliance,
            gold_rows,
            disagreements,
            labelled,
            rows,
        })
    }

    /// PPI++, with the conventions of its authors' package.
    fn even(&self, label: &str, sample: &Sample, predicted_in_gold: usize) -> (f64, Estimate) {
        let (rows, others) = (self.rows as f64, self.unlabelled() as f64);
        let (truth, model, naive) = (
            sample.mean(|y, _| y),
            sample.mean(|_, f| f),
            self.naive(label),
        );
        let pooled = naive * (1.0 - naive) * rows / (rows - 1.0);
        let reliance = ratio(
            sample.mean(|y, f| (y - truth) * (f - model)),
            pooled * rows / others,
        );
        let elsewhere = (self.predicted(label) - predicted_in_gold) as f64 / others;
        let correction = truth - reliance * model;
        let variance = reliance.powi(2) * elsewhere * (1.0 - elsewhere) / others
            + sample.variance_of_mean(|y, f| y - reliance * f - correction);
        (
            reliance,
            Estimate {
                value: reliance * elsewhere + correction,
                variance,
            },
        )
    }

    /// The count over all rows plus a weighted correction. Its variance is that of a corpus that is all
    /// gold, plus that of the draw, to which a row drawn with chance π adds (1 - π)/π² of its squared error.
    fn weighted(&self, label: &str, sample: &Sample) -> (f64, Estimate) {
        let rows = self.rows as f64;
        let (truth, model) = (sample.mean(|y, _| y), sample.mean(|_, f| f));
        // Chances are taken as relative, so that a sheet which is only partly filled stays valid.
        let of_draw =
            |term: &dyn Fn(f64, f64) -> f64| sample.by_squares(term) - sample.mean(term) / rows;
        let reliance = ratio(
            of_draw(&|y, f| (y - truth) * (f - model)),
            of_draw(&|_, f| (f - model).powi(2)),
        );
        let correction = truth - reliance * model;
        let value = reliance * self.naive(label) + correction;
        let variance = truth * (1.0 - truth) / rows
            + of_draw(&|y, f| (y - reliance * f - correction).powi(2)).max(0.0);
        (reliance, Estimate { value, variance })
    }
}

/// A quotient held between 0 and 1; 0 where the divisor is nothing but rounding.
fn ratio(above: f64, below: f64) -> f64 {
    if below > 1e-15 {
        (above / below).clamp(0.0, 1.0)
    } else {
        0.0
    }
}

/// The gold rows by whether the person (y) and the model (f) gave one label, as 1 or 0.
struct Sample {
    cells: [(f64, f64, Mass); 4],
    total: f64,
}

impl Sample {
    fn mean(&self, term: impl Fn(f64, f64) -> f64) -> f64 {
        self.cells
            .iter()
            .map(|&(y, f, mass)| term(y, f) * mass.weight)
            .sum::<f64>()
            / self.total
    }

    /// The sum of `term` times the square of each row's share of the weight.
    fn by_squares(&self, term: impl Fn(f64, f64) -> f64) -> f64 {
        self.cells
            .iter()
            .map(|&(y, f, mass)| term(y, f) * mass.squares)
            .sum::<f64>()
            / self.total.powi(2)
    }

    fn variance_of_mean(&self, deviation: impl Fn(f64, f64) -> f64) -> f64 {
        self.by_squares(|y, f| deviation(y, f).powi(2))
    }
}
