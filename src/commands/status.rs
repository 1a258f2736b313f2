//! Watching and stopping a run from another process.

use std::path::Path;
use std::time::Duration;

use super::export::store;
use crate::control::{self, Request, State, Status};
use crate::error::Result;
use crate::figures::{count, dollars, human_duration};
use crate::json::{members, plain};
use crate::paths::{self, Artifacts};
use crate::platform::command_line;
use crate::report::{Document, Grid};

/// How far the run that writes `output` is, and whether it is still running.
pub fn status(output: &Path, data_root: Option<&Path>) -> Result<Status> {
    Ok(control::status(&Artifacts::locate(
        &store(output),
        data_root,
    ))?)
}

/// Whether a run is writing `output`. Unlike [`status`], it never reads the rows.
pub fn is_running(output: &Path) -> bool {
    crate::output::Lock::is_held(output)
}

/// Asks the run that writes `output` to stop, and tells whether it has within `patience`, or at all.
pub fn cancel(output: &Path, patience: Option<Duration>) -> Result<bool> {
    Ok(Request::send(&store(output))?.wait(patience))
}

/// A [`status`] for people, with the command that resumes a stopped run.
pub fn status_report(status: &Status, output: &Path, data_root: Option<&Path>) -> Document {
    let mut document = Document::default();
    document.json = serde_json::json!(status);
    document.csv = Grid::new(members(&document.json).map(|(name, _)| name));
    document
        .csv
        .row(members(&document.json).map(|(_, value)| plain(value)));

    let (figures, mut facts) = (&status.figures, Grid::default());
    let why = status
        .reason
        .as_ref()
        .map(|reason| format!(" ({reason})"))
        .unwrap_or_default();
    facts.row(["State".into(), plain(&document.json["state"]) + &why]);
    let of = figures
        .total
        .map(|total| format!(" of {}", count(total)))
        .unwrap_or_default();
    facts.row(["Done".into(), count(figures.done) + &of]);
    facts.row(["Errors".into(), count(figures.errors)]);
    if let Some(rate) = figures.rows_per_second.filter(|rate| *rate > 0.0) {
        facts.row(["Rate".into(), format!("{rate:.2} rows a second")]);
        if let Some(total) = figures.total.filter(|_| status.state == State::Running) {
            facts.row([
                "Time left".into(),
                human_duration(total.saturating_sub(figures.done) as f64 / rate),
            ]);
        }
    }
    figures
        .cost_usd
        .into_iter()
        .for_each(|usd| facts.row(["Cost".into(), dollars(&usd.into())]));
    figures
        .updated
        .iter()
        .for_each(|time| facts.row(["As of", time]));
    document.table(facts);
    if matches!(status.state, State::Stopped | State::Crashed) {
        let mut words = ["labelmill", "--resume", "--output", &paths::stored(output)]
            .map(String::from)
            .to_vec();
        words.extend(
            data_root
                .iter()
                .flat_map(|root| ["--data_root".to_owned(), paths::stored(root)]),
        );
        document.paragraph(format!("To go on: {}", command_line(&words)));
    }
    document
}
