//! Numbers as people read them.

pub mod charts;
mod coders;
mod comparison;
pub(crate) mod dashboard;
mod details;
mod document;
mod estimates;
mod findings;
mod latex;
mod methods;
mod methods_section;
mod question_comparison;
mod regression;
mod results;
mod run;
mod summary;
mod word;

pub use comparison::comparison;
pub use document::{Document, Format, Grid};
pub use estimates::estimates;
pub use methods::methods;
pub use question_comparison::comparisons;
pub use run::{metrics_grid, run_report, runs_report};
pub use summary::summary;
