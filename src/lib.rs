//! labelmill labels the rows of a table with language models and says how far the labels can be trusted.
//!
//! The product is the command line; `docs/architecture.md` maps what is behind it.

mod agents;
mod answerers;
mod baseline;
mod bundle;
mod catalogue;
mod cli;
mod compat;
mod console;
mod control;
mod dataset;
mod engine;
mod error;
mod experiment;
mod figures;
#[cfg(any(test, fuzzing))]
mod fuzz;

pub mod job;
mod journal;
mod json;

mod output;
mod paths;
mod platform;
mod prices;
mod prompt;
mod record;
mod report;
mod run;
mod scorer;
mod spelling;
pub mod study;

pub use error::{Error, ErrorKind, Mention, OrKind, Result, respell};
pub use job::Job;
pub use paths::ResultFile;

#[cfg(not(fuzzing))]
pub use cli::main;
#[cfg(fuzzing)]
pub use fuzz::fuzz;
