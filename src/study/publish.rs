//! Writes the metrics of a run, and all that is made from them.

use std::io::Write;
use std::path::Path;

use anyhow::Result;
use tracing::warn;

use super::{agreement, run, vote};
use crate::json::Object;
use crate::paths::{self, Artifacts};
use crate::report::charts;

/// Which charts to draw.
#[derive(Clone, Copy, Debug, Default)]
pub struct Charts {
    pub heatmap: bool,
    pub calibration: bool,
}

/// Writes the metrics file, then the charts, the majority vote and the agreement files. Only the first
/// can fail the run: the others can be made again.
pub fn publish(artifacts: &Artifacts, metrics: &Object, wanted: Charts) -> Result<()> {
    write_json(&artifacts.metrics, metrics)?;
    let excuse = |what: &str, made: Result<()>| {
        made.unwrap_or_else(|error| warn!("{what} could not be written: {error:#}"))
    };
    if wanted.heatmap {
        excuse(
            "the heatmap",
            charts::heatmap(metrics, &artifacts.beside_metrics("heatmap.png")),
        );
    }
    if wanted.calibration {
        excuse(
            "the calibration chart",
            charts::reliability(metrics, &artifacts.beside_metrics("calibration.png")),
        );
    }
    let options = run::stored_options(artifacts, metrics);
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
