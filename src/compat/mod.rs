//! dhAIBench's formats.

pub mod metrics;
