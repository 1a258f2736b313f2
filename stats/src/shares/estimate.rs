//! A figure with an interval that need not be symmetric.

use statrs::function::beta::inv_beta_reg;
use statrs::function::erf::erfc;

use crate::Z;

/// A share or a difference of shares, with its 95% interval.
#[derive(Clone, Copy, Debug)]
pub struct Estimate {
    /// The best guess.
    pub value: f64,
    /// How far the interval reaches below and above it by chance.
    reach: [f64; 2],
    /// How much further it reaches for rows whose label is unknown. Unlike chance, this never averages out.
    slack: [f64; 2],
}

impl Estimate {
    pub(super) fn new(value: f64, reach: [f64; 2]) -> Self {
        Self {
            value,
            reach,
            slack: [0.0; 2],
        }
    }

    /// Clopper and Pearson's interval for a share seen in `rows` independent rows.
    pub(super) fn exact(share: f64, rows: f64) -> Self {
        let reach = |share: f64| match share * rows {
            ..1e-9 => 0.0,
            hits => share - inv_beta_reg(hits, rows - hits + 1.0, 0.025),
        };
        let share = share.clamp(0.0, 1.0);
        Self::new(share, [reach(share), reach(1.0 - share)])
    }

    /// The sum of independent estimates, each times a positive factor (MOVER; Zou and Donner, 2008).
    pub(super) fn sum(parts: &[(f64, Self)]) -> Self {
        let total = |term: &dyn Fn(f64, &Self) -> f64| -> f64 {
            parts.iter().map(|(factor, part)| term(*factor, part)).sum()
        };
        Self {
            value: total(&|factor, part| factor * part.value),
            reach: [0, 1]
                .map(|end| total(&|factor, part| (factor * part.reach[end]).powi(2)).sqrt()),
            slack: [0, 1].map(|end| total(&|factor, part| factor * part.slack[end])),
        }
    }

    fn ends(self) -> [f64; 2] {
        [
            self.value - self.reach[0] - self.slack[0],
            self.value + self.reach[1] + self.slack[1],
        ]
    }

    /// The interval, cut off at `least` and at 1.
    pub fn interval(self, least: f64) -> [f64; 2] {
        self.within([least, 1.0])
    }

    /// The interval, cut off at both bounds.
    pub fn within(self, [least, most]: [f64; 2]) -> [f64; 2] {
        self.ends().map(|end| end.max(least).min(most))
    }

    /// The variance that would give a normal interval as wide as chance makes this one.
    pub(super) fn variance(self) -> f64 {
        ((self.reach[0] + self.reach[1]) / 2.0 / Z).powi(2)
    }

    /// The same interval around another value, widened if it does not hold that.
    pub(super) fn centred_on(self, value: f64) -> Self {
        let shift = value - self.value;
        let reach = [self.reach[0] + shift, self.reach[1] - shift];
        Self {
            value,
            reach: reach.map(|reach| reach.max(0.0)),
            ..self
        }
    }

    /// Widened to hold the interval of `other`.
    pub(super) fn spanning(mut self, other: Self) -> Self {
        self.slack[0] += (self.ends()[0] - other.ends()[0]).max(0.0);
        self.slack[1] += (other.ends()[1] - self.ends()[1]).max(0.0);
        self
    }

    /// The share in all `rows`, of which this estimate leaves out `known`; `hits` of those have the label.
    pub(super) fn with_known(self, hits: usize, known: usize, rows: usize) -> Self {
        if known == 0 {
            return self;
        }
        let (part, share) = (known as f64 / rows as f64, hits as f64 / known as f64);
        Self::sum(&[(1.0 - part, self), (part, Self::exact(share, known as f64))])
    }

    /// The difference from an estimate that rests on other rows.
    pub fn minus(self, other: Self) -> Self {
        let negated = Self {
            value: -other.value,
            reach: [other.reach[1], other.reach[0]],
            slack: [other.slack[1], other.slack[0]],
        };
        Self::sum(&[(1.0, self), (1.0, negated)])
    }

    /// The two-sided p-value against a true value of 0. It is below 0.05 where the interval leaves out 0.
    pub fn p_value(self) -> f64 {
        let end = usize::from(self.value < 0.0);
        let distance = self.value.abs() - self.slack[end];
        if distance <= 0.0 {
            1.0
        } else {
            erfc(distance * Z / self.reach[end] / std::f64::consts::SQRT_2)
        }
    }
}
