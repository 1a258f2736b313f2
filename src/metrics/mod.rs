//! Numbers from outcomes. Nothing here reads a file or draws; `docs/metrics.md` gives the formulas.

pub mod agreement;
mod bootstrap;
mod confidence;
mod interval;
mod names;
pub mod paired;
mod samples;
mod scores;
#[cfg(test)]
mod simulation;
pub mod stored;
mod tally;
mod units;
mod warnings;

pub use interval::Z;
pub use names::{Names, same_label};
pub use tally::{Design, Observation, Tally, Unit};

/// A map with a hash that is quick on short keys. Its order is random, so sort what comes out of it.
pub type FastMap<K, V> = std::collections::HashMap<K, V, foldhash::fast::RandomState>;

/// The ends of a 95% interval; `None` where the data define none.
type Interval = Option<[f64; 2]>;

fn ratio(part: f64, whole: f64) -> Option<f64> {
    (whole > 0.0).then(|| part / whole)
}
