//! `labelmill report`

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Result, ensure};
use clap::Args;
use tracing::{info, warn};

use super::destination::Destination;
use super::reading::{Reading, files_of};
use labelmill::report::{metrics_grid, run_report, runs_report};
use labelmill::study::{self, Run};
use labelmill::{commands, paths};

const EXAMPLES: &str = "Examples:
  labelmill report out.csv --group_by genre
  labelmill report out.csv --output results.xlsx
  labelmill report any.csv --truth_column gold --prediction_column tagger
  labelmill report data --format markdown";

#[derive(Args)]
#[command(rename_all = "snake_case", after_help = EXAMPLES)]
pub struct Report {
    /// An output, any table of truths and predictions, a bundle, or a folder of runs [default: the data root]
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Also score each value of this column on its own
    #[arg(long, value_name = "COLUMN")]
    group_by: Option<String>,
    /// List the wrong rows in this file (.csv or .xlsx), with the commonest confusion first
    #[arg(long, value_name = "FILE", value_parser = super::destination::file())]
    mistakes: Option<PathBuf>,
    /// Also write the gold rows to this table, those whose label is most likely wrong first
    #[arg(long, value_name = "FILE", value_parser = super::destination::file())]
    suspect_gold: Option<PathBuf>,
    #[command(flatten)]
    destination: Destination,
    #[command(flatten)]
    reading: Reading,
}

impl Report {
    pub fn run(mut self) -> Result<ExitCode> {
        if self.paths.is_empty() {
            self.paths
                .push(paths::data_root(self.reading.data_root.as_deref()));
        }
        let grouped = study::ReadOptions {
            group_by: self.group_by.clone(),
            ..Default::default()
        };
        let runs = self.reading.runs(&self.paths)?.into_iter();
        let runs: Vec<Run> = runs.map(|run| run.read_as(&grouped)).collect();
        self.destination.claim("report", files_of(&runs))?;
        if let Some(path) = &self.mistakes {
            self.write_mistakes(&runs, path)?;
        }
        if let Some(path) = &self.suspect_gold {
            self.write_suspects(&runs, path)?;
        }
        match (&self.paths[..], &runs[..]) {
            ([path], [run]) if is_whole(&paths::expand_home(path)) => self.one(run)?,
            _ => self.many(runs)?,
        }
        Ok(ExitCode::SUCCESS)
    }

    fn write_mistakes(&self, runs: &[Run], path: &Path) -> Result<()> {
        let [run] = runs else {
            return Err(labelmill::ErrorKind::Usage
                .error("--mistakes takes one run; name its output")
                .into());
        };
        super::destination::spare(path, run.files())?;
        labelmill::ResultFile::check_format(path, &["csv", "tsv", "xlsx"])?;
        let file =
            labelmill::ResultFile::claim(path, Some("mistakes"), self.destination.overwrite)?;
        let found = study::mistakes(run)?;
        found.write(&file, !self.destination.raw_cells)?;
        info!(
            "Wrote the mistakes to {} ({})",
            path.display(),
            found.rows.len()
        );
        Ok(())
    }

    fn write_suspects(&self, runs: &[Run], path: &Path) -> Result<()> {
        labelmill::ResultFile::check_format(path, &["csv", "tsv", "xlsx"])?;
        let destination = Destination {
            output: Some(path.to_owned()),
            format: None,
            ..self.destination.clone()
        };
        let file = destination.claim("suspect_gold", files_of(runs))?;
        let file = file.ok_or_else(|| {
            labelmill::ErrorKind::Usage.error("--suspect_gold needs the name of a file")
        })?;
        let suspects = study::suspect_gold(runs)?;
        file.write_by(|path| study::write_suspects(&suspects, path, !destination.raw_cells))?;
        info!(
            "Wrote {}, with the most suspect gold labels first",
            path.display()
        );
        Ok(())
    }

    fn one(&self, run: &Run) -> Result<()> {
        let metrics = self.metrics(run)?;
        if run.metrics.is_empty()
            && metrics
                .get("truth_source")
                .is_some_and(|source| source == "none")
        {
            info!(
                "No gold labels were found; --truth_column names their column, and --gold a file of them"
            );
        }
        let file = self.destination.claim("report", [])?;
        let Some(file) = file.filter(|_| self.destination.workbook().is_some()) else {
            let listed = run.is_bundled().then(|| vec![run.listed(metrics.clone())]);
            let mut document = run_report(metrics);
            // A script finds `runs` for any bundle, however many it holds.
            listed
                .into_iter()
                .for_each(|runs| document.json["runs"] = runs.into());
            return self.destination.write("report", &document);
        };
        let grid = metrics_grid(&metrics);
        file.write_by(|path| study::export(run, &grid.header, &grid.rows, path))?;
        info!("Wrote {}", file.path().display());
        Ok(())
    }

    fn many(&self, runs: Vec<Run>) -> Result<()> {
        let mut listed = Vec::new();
        for run in &runs {
            match self.metrics(run) {
                Ok(metrics) => {
                    let mut entry = run.listed(metrics);
                    let stem = |run: &Run| run.output().file_stem().map(ToOwned::to_owned);
                    if runs.iter().filter(|other| stem(other) == stem(run)).count() > 1 {
                        entry.insert("name".into(), run.place().into());
                    }
                    listed.push(entry);
                }
                Err(error) => warn!("{error:#}; skipped"),
            }
        }
        ensure!(!listed.is_empty(), "none of the runs could be read");
        self.destination.write("report", &runs_report(listed))
    }

    fn metrics(&self, run: &Run) -> Result<serde_json::Map<String, serde_json::Value>> {
        let unchanged = !self.reading.changes_scores() && self.group_by.is_none();
        if run.output().exists() || !unchanged {
            return Ok(run.rescore()?);
        }
        warn!(
            "{} is gone; showing its scores as they were stored",
            run.output().display()
        );
        Ok(run.metrics.clone())
    }
}

/// Whether a path that holds one run stands for that run, and not for a list of them.
fn is_whole(path: &Path) -> bool {
    !path.is_dir() || commands::is_bundle(path)
}
