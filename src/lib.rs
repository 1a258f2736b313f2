//! labelmill labels the rows of a table with language models and says how far the labels can be trusted.
//!
//! A [`Job`] says what to do, as plain data. [`Engine::plan`] checks it against a table, and [`Plan::start`]
//! gives a handle with [events](Running::events), [cancel](Running::cancel) and [wait](Running::wait).
//! [`study`] scores, compares and corrects what a run has labelled.
//!
//! ```
//! use labelmill::{Engine, Job, Source, Storage};
//!
//! let kinds = [("my bill is wrong", "billing"), ("no parcel came", "delivery")];
//! let row = |(order, (text, label))| [format!("order {order}: {text}"), String::from(label)];
//! let rows = (0..20).zip(kinds.into_iter().cycle()).map(row);
//! // With no model named, the offline baseline learns from the gold labels.
//! let plan = Engine::default().plan(Job::default(), Source::from_rows(["text", "label"], rows))?;
//! let finished = plan.start(Storage::Memory)?.wait()?;
//! assert_eq!(finished.run.score()?.accuracy(), Some(1.0));
//! # Ok::<(), labelmill::Error>(())
//! ```
//!
//! The library never prints, reads standard input, installs a signal handler or reads `.env`.

/// Has the manual's examples compiled.
#[cfg(doctest)]
#[doc = include_str!("../docs/library.md")]
mod manual {}

mod agents;
mod answerers;
mod bundle;
mod catalogue;
pub mod commands;
mod compat;
mod control;
mod dataset;
mod engine;
mod error;
mod events;
mod experiment;
pub mod figures;
#[cfg(any(test, fuzzing))]
mod fuzz;
pub mod hub;
pub mod job;
mod journal;
mod json;
mod notices;
mod output;
pub mod paths;
mod platform;
mod prices;
mod record;
pub mod report;
mod run;
mod scorer;
mod server;
mod spelling;
pub mod study;
mod sync;
mod yaml;

pub use agents::status::{SandboxStatus, sandboxes};
pub use dataset::{codebook_to_yaml, parse_codebook, read_codebook};
pub use engine::Reason;
pub use error::{Error, ErrorKind, OrKind, Result};
pub use events::{CostQuestion, Event, Progress};
pub use job::{Job, Mention, respell};
pub use labelmill_codebook as codebook;
pub use labelmill_providers::Env;
pub use labelmill_tables::Source;
pub use notices::{Level, Notice, with_notices};
pub use paths::ResultFile;
pub use run::{
    Canceller, Engine, Environment, Estimate, Finished, Plan, Preview, Running, Storage,
};
pub use server::{Limits, Server, ServerOptions, Tokens};

/// Tables as users save them.
pub mod tables {
    pub use crate::dataset::{
        Workbook, XlsxCell, number, parse_delimiter, save_workbook, write_table,
    };
}

#[cfg(fuzzing)]
pub use fuzz::fuzz;
