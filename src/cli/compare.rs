//! `labelmill compare`

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, bail};
use clap::Args;

use super::destination::{Destination, file, spare};
use super::reading::{Reading, files_of};
use labelmill::ResultFile;
use labelmill::figures::counted;
use labelmill::job::usage;
use labelmill::report::comparisons;
use labelmill::study::{compare, write_disagreements};

const EXAMPLES: &str = "Examples:
  labelmill compare small.csv large.csv
  labelmill compare a.csv b.csv c.csv --cluster_by document --format markdown
  labelmill compare a.csv b.csv --disagreements differ.xlsx";

#[derive(Args)]
#[command(rename_all = "snake_case", after_help = EXAMPLES)]
#[command(mut_arg("confidence_from", |arg| arg.hide(true)))]
pub struct Compare {
    /// Two or more outputs on the same rows, or a folder of them
    #[arg(value_name = "PATH", required = true)]
    paths: Vec<PathBuf>,
    /// Where the runs do not hold the same rows, compare those that they share
    #[arg(long)]
    allow_partial: bool,
    /// List the rows on which the runs differ in this file (.csv or .xlsx)
    #[arg(long, value_name = "FILE", value_parser = file())]
    disagreements: Option<PathBuf>,
    #[command(flatten)]
    destination: Destination,
    #[command(flatten)]
    reading: Reading,
}

impl Compare {
    pub fn run(self) -> Result<ExitCode> {
        if self.reading.confidence_from.is_some() {
            bail!(usage(
                "--confidence_from plays no part in a comparison; labelmill report shows calibration"
            ));
        }
        let runs = self.reading.runs(&self.paths)?;
        if runs.len() < 2 {
            bail!(usage(
                "compare needs two or more runs; labelmill report shows one"
            ));
        }
        self.destination.claim("compare", files_of(&runs))?;
        let mut disagreements = None;
        if let Some(path) = &self.disagreements {
            spare(path, files_of(&runs))?;
            ResultFile::check_format(path, &["csv", "tsv", "xlsx"])?;
            disagreements = Some(ResultFile::claim(
                path,
                Some("disagreements"),
                self.destination.overwrite,
            )?);
        }
        let found = compare(&runs, self.allow_partial)?;
        if let Some(file) = disagreements {
            let rows = file
                .write_by(|path| write_disagreements(&found, path, !self.destination.raw_cells))?;
            tracing::info!(
                "Wrote {} to {}",
                counted(rows as u64, "disagreement"),
                file.path().display()
            );
        }
        self.destination.write("compare", &comparisons(&found))?;
        Ok(ExitCode::SUCCESS)
    }
}
