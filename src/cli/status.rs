//! `labelmill status` and `labelmill cancel`

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use clap::Args;
use tracing::info;

use super::destination::Destination;
use labelmill::commands;
use labelmill::paths::expand_home;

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
        let (output, data_root) = (expand_home(&self.csv), self.data_root.as_deref());
        self.destination.claim("status", [&*output])?;
        let status = commands::status(&output, data_root)?;
        let document = commands::status_report(&status, &output, data_root);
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
        let csv = expand_home(&self.csv);
        if commands::cancel(&csv, (!self.wait).then_some(Duration::from_secs(1)))? {
            info!("The run has stopped; every answer so far is saved");
        } else {
            info!("The run is asked to stop, and will once the requests in flight are answered");
        }
        Ok(ExitCode::SUCCESS)
    }
}
