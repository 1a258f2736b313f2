//! Writes the metrics of a run, and all that is made from them.

use std::io::Write;
use std::path::Path;

use anyhow::Result;
use tracing::warn;

use super::{agreement, options, vote};
use crate::json::Object;
use crate::paths::{self, Artifacts};

/// Writes the metrics file, then the majority vote and the agreement files. Only the first
/// can fail the run: the others can be made again.
pub fn publish(artifacts: &Artifacts, metrics: &Object) -> Result<()> {
    write_json(&artifacts.metrics, metrics)?;
    let excuse = |what: &str, made: Result<()>| {
        made.unwrap_or_else(|error| warn!("{what} could not be written: {error:#}"))
    };
    let options = options::stored_options(artifacts, metrics);
    excuse("the majority vote", vote::write(&artifacts.csv, &options));
    let folder = paths::make_parent(&artifacts.metrics)?;
    excuse(
        "the agreement files",
        agreement::refresh_after(folder, Some((artifacts, metrics))),
    );
    Ok(())
}

pub(super) fn write_json(path: &Path, value: &impl serde::Serialize) -> Result<()> {
    paths::replace(path, |out| {
        serde_json::to_writer_pretty(&mut *out, value)?;
        Ok(writeln!(out)?)
    })
}
