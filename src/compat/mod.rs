//! dhAIBench's formats.

pub mod metrics;
pub mod stored;
