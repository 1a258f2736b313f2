//! Numbers as people read them.

pub mod charts;
mod comparison;
pub(crate) mod dashboard;
mod document;
mod estimates;
mod methods;
mod run;
mod summary;

pub use comparison::comparison;
pub use document::{Document, Format, Grid};
pub use estimates::estimates;
pub use methods::methods;
pub use run::{metrics_grid, run_report, runs_report};
pub use summary::summary;
