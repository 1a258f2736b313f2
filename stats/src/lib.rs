//! Scores, intervals, agreement and corrected estimates.
//!
//! Nothing here reads a file, draws or asks a model. `docs/metrics.md` and `docs/estimates.md` give the formulas.

pub mod agreement;
pub mod answers;
mod bootstrap;
pub mod certify;
pub mod coders;
mod confidence;
pub mod draw;
mod interval;
pub mod kappa;
mod names;
pub mod paired;
pub mod randomness;
pub mod regression;
mod results;
mod samples;
mod scores;
pub mod shares;
#[cfg(test)]
mod simulations;
mod tally;
mod units;
pub mod unknown;
mod warnings;

pub use interval::Z;
pub use names::{Names, same_label};
pub use results::*;
pub use tally::{Design, Observation, Tally, Unit};

/// A map with a hash that is quick on short keys. Its order is random, so sort what comes out of it.
pub type FastMap<K, V> = std::collections::HashMap<K, V, foldhash::fast::RandomState>;

/// The ends of a 95% interval; `None` where the data define none.
pub type Interval = Option<[f64; 2]>;

fn ratio(part: f64, whole: f64) -> Option<f64> {
    (whole > 0.0).then(|| part / whole)
}
