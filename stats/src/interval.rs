//! Intervals for means, where rows may be weighted and may depend on each other within a unit.

use statrs::distribution::{ContinuousCDF, Normal, StudentsT};

use crate::{Interval, ratio};

/// The normal quantile of a two-sided 95% interval.
pub const Z: f64 = 1.959_963_984_540_054;

pub fn normal_quantile(p: f64) -> f64 {
    Normal::standard().inverse_cdf(p)
}

/// Student's counterpart of [`Z`].
pub fn student(freedom: f64) -> f64 {
    match StudentsT::new(0.0, 1.0, freedom) {
        Ok(t) if freedom < 200.0 => t.inverse_cdf(0.975),
        // The Cornish-Fisher series is good to 1e-7 here, where inverting the distribution is slow.
        _ => {
            let second = (5.0 * Z.powi(5) + 16.0 * Z.powi(3) + 3.0 * Z) / 96.0;
            Z + (Z.powi(3) + Z) / (4.0 * freedom) + second / (freedom * freedom)
        }
    }
}

/// Wilson's score interval for a share seen in `n` independent rows.
pub fn wilson(share: f64, n: f64) -> Interval {
    let pull = ratio(Z * Z, n)?;
    let centre = (share + pull / 2.0) / (1.0 + pull);
    let reach = (pull * share * (1.0 - share) + pull * pull / 4.0).sqrt() / (1.0 + pull);
    Some([
        (centre - reach).max(0.0).min(share),
        (centre + reach).min(1.0).max(share),
    ])
}

/// The weighted rows of one independent unit.
#[derive(Clone, Copy, Default)]
pub struct Sums {
    /// Σ weight × value.
    pub value: f64,
    pub weight: f64,
    /// Σ weight², where a value that averages r rows counts as r rows of an r-th of its weight.
    pub squares: f64,
}

impl Sums {
    /// Adds a value that is the mean of `rows` rows, which weigh `weight` together.
    pub fn add(&mut self, value: f64, weight: f64, rows: f64) {
        self.value += weight * value;
        self.weight += weight;
        self.squares += weight * weight / rows;
    }
}

/// A weighted mean over independent units, with its sandwich variance.
#[derive(Default)]
pub struct Mean {
    units: f64,
    total: Sums,
    value_squares: f64,
    products: f64,
    weight_squares: f64,
    /// Some unit is more than one unweighted row that is right or wrong.
    complex: bool,
}

impl Mean {
    /// Adds `copies` units that are alike.
    pub fn add(&mut self, unit: Sums, copies: f64) {
        if unit.weight <= 0.0 {
            return;
        }
        self.units += copies;
        self.total.value += copies * unit.value;
        self.total.weight += copies * unit.weight;
        self.total.squares += copies * unit.squares;
        self.value_squares += copies * unit.value * unit.value;
        self.products += copies * unit.value * unit.weight;
        self.weight_squares += copies * unit.weight * unit.weight;
        self.complex |= unit.weight != 1.0 || unit.squares != 1.0 || unit.value.fract() != 0.0;
    }

    pub fn value(&self) -> Option<f64> {
        ratio(self.total.value, self.total.weight)
    }

    pub fn units(&self) -> f64 {
        self.units
    }

    /// Whether the units are single rows of equal weight, each with a whole value.
    pub fn is_simple(&self) -> bool {
        !self.complex
    }

    /// Kish's count of the equally weighted rows that would say as much.
    pub fn effective_rows(&self) -> f64 {
        ratio(self.total.weight.powi(2), self.total.squares).unwrap_or(0.0)
    }

    /// The weight of the row that a random bit of weight belongs to.
    pub fn row_weight(&self) -> f64 {
        ratio(self.total.squares, self.total.weight).unwrap_or(1.0)
    }

    pub fn variance(&self) -> Option<f64> {
        let mean = self.value()?;
        let residuals =
            self.value_squares - 2.0 * mean * self.products + mean * mean * self.weight_squares;
        Some(ratio(self.units, self.units - 1.0)? * residuals.max(0.0) / self.total.weight.powi(2))
    }

    /// For values in 0..=1: Wilson's interval at the number of independent rows that the data are worth.
    pub fn share_interval(&self) -> Interval {
        let share = self.value()?.clamp(0.0, 1.0);
        if self.is_simple() {
            return wilson(share, self.units);
        }
        let (variance, spread) = (self.variance()?, share * (1.0 - share));
        let worth = if spread < 1e-12 {
            // With no variation to go by, a unit may be no better than one row.
            self.total.weight.powi(2) / self.weight_squares
        } else {
            (spread / variance).min(self.effective_rows())
        };
        wilson(share, worth * (Z / student(self.units - 1.0)).powi(2))
    }

    /// For unbounded values: Student's interval.
    pub fn student_interval(&self) -> Interval {
        let (mean, error) = (self.value()?, self.variance()?.sqrt());
        let reach = student(self.units - 1.0) * error;
        Some([mean - reach, mean + reach])
    }
}
