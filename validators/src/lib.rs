//! Validators: programs that accept, correct or reject a model's label, over NDJSON on their standard streams.
//!
//! [`Pool`] runs any such program. [`Builtin`] loads one of the three bundled ones, which [`InProcess`] calls
//! directly and [`Checker::serve`] offers over the protocol.

// What is public is promised for good, so it must be able to grow.
#![warn(clippy::exhaustive_enums, clippy::exhaustive_structs)]

mod args;
mod builtin;
mod error;
mod in_process;
mod pool;
mod process;
mod protocol;
mod verdict;
mod worker;

pub use args::split_args;
pub use builtin::{Builtin, Checker};
pub use error::Error;
pub use in_process::InProcess;
pub use pool::Pool;
pub use process::Settings;
pub use protocol::Question;
pub use verdict::{Action, Verdict};
