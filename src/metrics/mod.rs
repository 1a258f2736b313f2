//! The metrics of a run.

pub mod stored;

pub use labelmill_stats::{
    Design, FastMap, Names, Observation, Tally, Unit, agreement, paired, same_label,
};
