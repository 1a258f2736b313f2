//! labelmill labels the rows of a table with language models and says how far the labels can be trusted.
//!
//! The product is the command line; `docs/architecture.md` maps what is behind it.

mod agents;
mod answerers;
mod baseline;
mod bundle;
mod catalogue;
mod cli;
pub mod commands;
mod control;
mod dataset;
mod engine;
mod error;
mod events;
mod experiment;
mod figures;
#[cfg(any(test, fuzzing))]
mod fuzz;

mod compat;
pub mod hub;
pub mod job;
mod journal;
mod json;
mod notices;
mod output;
mod paths;
mod platform;
mod prices;
mod prompt;
mod record;
mod report;
mod run;
mod scorer;
mod server;
mod spelling;
pub mod study;
mod sync;

pub use engine::Reason;
pub use error::{Error, ErrorKind, Mention, OrKind, Result, respell};
pub use events::{Event, Progress, Question};
pub use job::Job;
pub use labelmill_providers::Env;
pub use labelmill_tables::Source;
pub use notices::{Level, Notice, with_notices};
pub use paths::ResultFile;
pub use run::handle::Plan;
pub use run::{Canceller, Engine, Environment, Estimate, Finished, Preview, Running, Storage};
pub use server::{Server, ServerOptions, Tokens};

#[cfg(not(fuzzing))]
pub use cli::main;
#[cfg(fuzzing)]
pub use fuzz::fuzz;
