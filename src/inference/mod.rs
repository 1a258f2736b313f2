//! Statements about all rows from a checked sample of them.

pub use labelmill_stats::{certify, draw, shares};
