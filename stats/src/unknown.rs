//! Widens intervals to allow for sampled rows whose gold is unknown.
//!
//! Each end moves towards its score's bound by the unknown rows' share of the sample. For a mean, such as
//! accuracy, that covers exactly whatever they would have been. A score with no bound is left with no interval.

use crate::answers::{Difference, Measure, Measured};
use crate::paired::Pair;
use crate::{Interval, Intervals};

const SHARE: [f64; 2] = [0.0, 1.0];
const SIGNED: [f64; 2] = [-1.0, 1.0];

fn widen(interval: &mut Interval, bounds: [f64; 2], unknown: f64) {
    if unknown > 0.0 {
        *interval = interval
            .map(|ends| [0, 1].map(|end| ends[end] * (1.0 - unknown) + bounds[end] * unknown))
            .filter(|ends| ends.iter().all(|end| end.is_finite()));
    }
}

/// The bounds of the difference between two scores.
fn apart([low, high]: [f64; 2]) -> [f64; 2] {
    [low - high, high - low]
}

/// Whether an interval of a difference shows that there is one.
pub fn excludes_zero(interval: Interval) -> bool {
    interval.is_some_and(|[low, high]| low > 0.0 || high < 0.0)
}

impl Intervals {
    /// Allows for a share of the sample whose gold is unknown.
    pub fn allow_for(&mut self, unknown: f64) {
        for (interval, bounds) in [
            (&mut self.accuracy, SHARE),
            (&mut self.macro_f1, SHARE),
            (&mut self.avg_at_k, SHARE),
            (&mut self.cohen_kappa, SIGNED),
            (&mut self.mcc, SIGNED),
        ] {
            if let Some(interval) = interval {
                widen(interval, bounds, unknown);
            }
        }
        let by_k = self.pass_at_k.iter_mut().chain(&mut self.pass_hat_k);
        for (_, interval) in by_k.flat_map(|intervals| &mut intervals.0) {
            widen(interval, SHARE, unknown);
        }
    }
}

impl Measured {
    /// Allows for a share of the sample whose gold is unknown.
    pub fn allow_for(&mut self, unknown: f64) {
        for (measure, interval) in &mut self.intervals.0 {
            widen(interval, measure.bounds(), unknown);
        }
    }
}

impl Pair {
    /// Allows for a share of the sample whose gold is unknown.
    pub fn allow_for(&mut self, unknown: f64) {
        widen(&mut self.interval, apart(SHARE), unknown);
        widen(&mut self.macro_f1_interval, apart(SHARE), unknown);
        widen(&mut self.cohen_kappa_interval, apart(SIGNED), unknown);
    }
}

impl Difference {
    /// Allows for a share of the sample whose gold is unknown.
    pub fn allow_for(&mut self, measure: Measure, unknown: f64) {
        widen(&mut self.interval, apart(measure.bounds()), unknown);
    }
}
