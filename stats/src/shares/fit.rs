//! One label's estimate from the gold rows, split by whether the person and the model gave it.

use std::collections::BTreeMap;
use std::ops::{Add, AddAssign, Sub};

use super::Estimate;
use crate::Z;
use crate::interval::student;

/// A normal interval keeps its promise from this many gold rows in and outside the class, and from
/// this many on which the model errs.
const MIN_CLASS_ROWS: f64 = 50.0;
const MIN_ERRORS: f64 = 20.0;

/// Some gold rows: their number, and the sums of their weights and of the squares of those.
#[derive(Clone, Copy, Default)]
pub struct Mass {
    pub rows: usize,
    weight: f64,
    squares: f64,
}

impl Mass {
    pub fn of(weight: f64) -> Self {
        Self {
            rows: 1,
            weight,
            squares: weight * weight,
        }
    }

    /// The evenly drawn rows that would say as much.
    fn effective_rows(self) -> f64 {
        if self.rows == 0 {
            0.0
        } else {
            self.weight * self.weight / self.squares
        }
    }
}

impl Add for Mass {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            rows: self.rows + other.rows,
            weight: self.weight + other.weight,
            squares: self.squares + other.squares,
        }
    }
}

impl AddAssign for Mass {
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl Sub for Mass {
    type Output = Self;

    fn sub(self, part: Self) -> Self {
        if self.rows == part.rows {
            return Self::default();
        }
        Self {
            rows: self.rows - part.rows,
            weight: self.weight - part.weight,
            squares: self.squares - part.squares,
        }
    }
}

/// The gold rows by whether the person (y) and then the model (f) gave the label, as 0 or 1.
pub type Cells = [[Mass; 2]; 2];

/// How many times clusters raise the variance of three figures.
#[derive(Clone, Copy)]
pub struct Inflation {
    corrected: f64,
    gold_only: f64,
    naive: f64,
}

pub struct Fit {
    cells: Cells,
    gold: Mass,
    rows: f64,
    /// The share of all rows to which the model gave the label.
    naive: f64,
    pub reliance: f64,
    /// What the gap between `naive` and the model's share of the gold rows is multiplied by.
    slope: f64,
    variance: f64,
}

impl Fit {
    pub fn new(cells: Cells, rows: usize, predicted: usize, is_uneven: bool) -> Self {
        let gold = cells[0][0] + cells[0][1] + cells[1][0] + cells[1][1];
        let naive = predicted as f64 / rows as f64;
        let mut fit = Self {
            cells,
            gold,
            rows: rows as f64,
            naive,
            reliance: 0.0,
            slope: 0.0,
            variance: 0.0,
        };
        if gold.rows == rows {
            fit.variance = fit.gold_variance();
        } else if is_uneven {
            fit.weigh();
        } else {
            fit.tune(predicted);
        }
        fit
    }

    /// PPI++, with the conventions of its authors' package.
    fn tune(&mut self, predicted: usize) {
        let others = self.rows - self.gold.rows as f64;
        let (truth, model) = self.means();
        let pooled = self.naive * (1.0 - self.naive) * self.rows / (self.rows - 1.0);
        let covariance = self.mean(|y, f| (y - truth) * (f - model));
        self.reliance = bounded_ratio(covariance, pooled * self.rows / others);
        self.slope = self.reliance * self.rows / others;
        let elsewhere = (predicted - self.cells[0][1].rows - self.cells[1][1].rows) as f64 / others;
        self.variance = self.reliance.powi(2) * elsewhere * (1.0 - elsewhere) / others
            + self.by_squares(self.squared_residual(self.reliance));
    }

    /// The variance is that of a corpus that is all gold, plus that of the draw, to which a row drawn
    /// with chance π adds (1 - π)/π² of its squared error.
    fn weigh(&mut self) {
        let (truth, model) = self.means();
        // Chances are taken as relative, so that a sheet which is only partly filled stays valid.
        let of_draw =
            |term: &dyn Fn(f64, f64) -> f64| self.by_squares(term) - self.mean(term) / self.rows;
        let reliance = bounded_ratio(
            of_draw(&|y, f| (y - truth) * (f - model)),
            of_draw(&|_, f| (f - model).powi(2)),
        );
        self.variance =
            truth * (1.0 - truth) / self.rows + of_draw(&self.squared_residual(reliance)).max(0.0);
        (self.reliance, self.slope) = (reliance, reliance);
    }

    /// The variance over that of an even sample of the same size.
    pub fn variance_ratio(&self) -> f64 {
        let (truth, model) = self.means();
        let slope = bounded_ratio(
            self.mean(|y, f| (y - truth) * (f - model)),
            model * (1.0 - model),
        );
        let drawn = 1.0 / self.gold.rows as f64 - 1.0 / self.rows;
        let even =
            truth * (1.0 - truth) / self.rows + drawn * self.mean(self.squared_residual(slope));
        if even > 0.0 {
            self.variance / even
        } else {
            1.0
        }
    }

    /// The sandwich variances over those for independent rows, with Student's correction for few
    /// clusters. `None` for a single cluster.
    pub fn inflation(
        &self,
        label: u32,
        cells: &BTreeMap<(u64, u32, Option<u32>), (u32, f64)>,
    ) -> Option<Inflation> {
        if cells.is_empty() {
            return Some(Inflation {
                corrected: 1.0,
                gold_only: 1.0,
                naive: 1.0,
            });
        }
        let (truth, model) = self.means();
        // For each cluster: whether it has gold, and its pull on the naive share, the gold share, and
        // the model's share of the gold rows.
        let mut pulls = BTreeMap::<u64, (bool, [f64; 3])>::new();
        for (&(cluster, predicted, gold), &(rows, weight)) in cells {
            let (y, f) = (
                f64::from(gold == Some(label)),
                f64::from(predicted == label),
            );
            let (has_gold, pull) = pulls.entry(cluster).or_default();
            *has_gold |= gold.is_some();
            pull[0] += f64::from(rows) * (f - self.naive) / self.rows;
            pull[1] += weight * (y - truth) / self.gold.weight;
            pull[2] += weight * (f - model) / self.gold.weight;
        }
        let with_gold = pulls.values().filter(|(has_gold, _)| *has_gold).count();
        if with_gold < 2 {
            return None;
        }
        let factor = |clusters: usize, independent: f64, total: &dyn Fn([f64; 3]) -> f64| {
            let clusters = clusters as f64;
            let sandwich: f64 = pulls.values().map(|(_, pull)| total(*pull).powi(2)).sum();
            let ratio = if independent > 1e-15 {
                sandwich * clusters / (clusters - 1.0) / independent
            } else {
                // With no variation to go by, a cluster may be no better than one row.
                self.gold.rows as f64 / clusters
            };
            ratio.max(1.0) * (student(clusters - 1.0) / Z).powi(2)
        };
        Some(Inflation {
            corrected: factor(with_gold, self.variance, &|[naive, gold, model]| {
                gold + self.slope * (naive - model)
            }),
            gold_only: factor(with_gold, self.gold_variance(), &|pull| pull[1]),
            naive: factor(
                pulls.len(),
                self.naive * (1.0 - self.naive) / self.rows,
                &|pull| pull[0],
            ),
        })
    }

    /// The corrected share, and that from gold alone.
    pub fn estimates(&self, inflation: Inflation) -> [Estimate; 2] {
        let (truth, model) = self.means();
        let value = truth + self.slope * (self.naive - model);
        let normal = |value, variance: f64| Estimate::new(value, [Z * variance.sqrt(); 2]);
        let [[neither, only_model], [only_gold, both]] = self.cells;
        let class_rows = (only_gold + both)
            .effective_rows()
            .min((neither + only_model).effective_rows());
        let errors = (only_gold + only_model).effective_rows();
        let gold_only = if class_rows / inflation.gold_only >= MIN_CLASS_ROWS {
            normal(truth, self.gold_variance() * inflation.gold_only)
        } else {
            Estimate::exact(truth, self.gold.effective_rows() / inflation.gold_only)
        };
        let corrected = if self.gold.rows as f64 == self.rows {
            gold_only
        } else if (class_rows / MIN_CLASS_ROWS).min(errors / MIN_ERRORS) >= inflation.corrected {
            normal(value, self.variance * inflation.corrected)
        } else {
            self.stratified(inflation)
        };
        [corrected.centred_on(value.clamp(0.0, 1.0)), gold_only]
    }

    /// Exact intervals among the rows to which the model gave the label and among the others, combined.
    fn stratified(&self, inflation: Inflation) -> Estimate {
        let [other, same] = [0, 1].map(|f| {
            let stratum = self.cells[0][f] + self.cells[1][f];
            match stratum.rows {
                0 => Estimate::new(0.5, [0.5; 2]),
                _ => Estimate::exact(
                    self.cells[1][f].weight / stratum.weight,
                    stratum.effective_rows() / inflation.corrected,
                ),
            }
        });
        // The sizes of the two strata are themselves a matter of chance.
        let spread = Z * (inflation.naive * self.naive * (1.0 - self.naive) / self.rows).sqrt();
        let sizes = Estimate::new(0.0, [spread; 2]);
        Estimate::sum(&[
            (1.0 - self.naive, other),
            (self.naive, same),
            ((same.value - other.value).abs(), sizes),
        ])
    }

    /// The person's and the model's share of the gold rows.
    fn means(&self) -> (f64, f64) {
        (self.mean(|y, _| y), self.mean(|_, f| f))
    }

    fn squared_residual(&self, slope: f64) -> impl Fn(f64, f64) -> f64 + use<> {
        let (truth, model) = self.means();
        move |y, f| (y - truth - slope * (f - model)).powi(2)
    }

    fn gold_variance(&self) -> f64 {
        self.by_squares(self.squared_residual(0.0))
    }

    fn total(&self, term: impl Fn(f64, f64) -> f64, size: fn(Mass) -> f64) -> f64 {
        let cell = |(y, f): (usize, usize)| term(y as f64, f as f64) * size(self.cells[y][f]);
        [(1, 1), (1, 0), (0, 1), (0, 0)].into_iter().map(cell).sum()
    }

    fn mean(&self, term: impl Fn(f64, f64) -> f64) -> f64 {
        self.total(term, |mass| mass.weight) / self.gold.weight
    }

    /// The sum of `term` times the square of each row's share of the weight.
    fn by_squares(&self, term: impl Fn(f64, f64) -> f64) -> f64 {
        self.total(term, |mass| mass.squares) / self.gold.weight.powi(2)
    }
}

/// A quotient held between 0 and 1; 0 where the divisor is nothing but rounding.
fn bounded_ratio(above: f64, below: f64) -> f64 {
    if below > 1e-15 {
        (above / below).clamp(0.0, 1.0)
    } else {
        0.0
    }
}
