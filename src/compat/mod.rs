//! dhAIBench's formats.

pub mod cost;
pub mod metrics;
pub mod stored;
