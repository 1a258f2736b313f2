//! `labelmill status` and `labelmill cancel`

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use clap::Args;
use tracing::info;

use super::destination::Destination;
use crate::control::{self, Request, State};
use crate::figures::{count, dollars, human_duration};
use crate::json::{members, plain};
use crate::paths::{self, Artifacts};
use crate::platform::command_line;
use crate::report::{Document, Grid};

#[derive(Args)]
#[command(
    rename_all = "snake_case",
    after_help = "Example:\n  labelmill status out.csv --format json"
)]
pub struct Status {
    /// The output of the run
    #[arg(value_name = "OUT.csv")]
    csv: PathBuf,
    /// Where the log of the run is kept [default: ./data, or beside the output]
    #[arg(long, value_name = "FOLDER")]
    data_root: Option<PathBuf>,
    #[command(flatten)]
    destination: Destination,
}

impl Status {
    pub fn run(self) -> Result<ExitCode> {
        let files = Artifacts::locate(&paths::expand_home(&self.csv), self.data_root.as_deref());
        self.destination
            .claim("status", [&*files.csv, &files.log, &files.metrics])?;
        let status = control::status(&files)?;
        let mut document = Document::default();
        document.json = serde_json::to_value(&status)?;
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
            let mut words = [
                "labelmill",
                "--resume",
                "--output",
                &paths::stored(&files.csv),
            ]
            .map(String::from)
            .to_vec();
            words.extend(
                self.data_root
                    .iter()
                    .flat_map(|root| ["--data_root".to_owned(), paths::stored(root)]),
            );
            document.paragraph(format!("To go on: {}", command_line(&words)));
        }
        self.destination.write("status", &document)?;
        Ok(ExitCode::SUCCESS)
    }
}

#[derive(Args)]
#[command(
    rename_all = "snake_case",
    after_help = "Example:\n  labelmill cancel out.csv --wait"
)]
pub struct Cancel {
    /// The output of the run
    #[arg(value_name = "OUT.csv")]
    csv: PathBuf,
    /// Return only when the run has ended
    #[arg(long)]
    wait: bool,
}

impl Cancel {
    pub fn run(self) -> Result<ExitCode> {
        let csv = paths::expand_home(&self.csv);
        if Request::send(&csv)?.wait((!self.wait).then_some(Duration::from_secs(1))) {
            info!("The run has stopped; every answer so far is saved");
        } else {
            info!("The run is asked to stop, and will once the requests in flight are answered");
        }
        Ok(ExitCode::SUCCESS)
    }
}
