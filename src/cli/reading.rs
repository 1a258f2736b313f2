//! The flags that say how to read finished runs. Each overrides what a run has stored.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use clap::Args;

use crate::dataset::parse_delimiter;
use crate::paths::expand_home;
use crate::record::ConfidenceFrom;
use crate::study::{Run, find_runs};

#[derive(Args, Clone, Debug, Default)]
#[command(rename_all = "snake_case", next_help_heading = "Reading the rows")]
pub struct Reading {
    /// Gold labels by ID, which win over the table's own
    #[arg(long, value_name = "FILE")]
    pub labels: Option<PathBuf>,
    /// The column to score, where it is not called prediction
    #[arg(long, value_name = "COLUMN")]
    pub prediction_column: Option<String>,
    /// The column of gold labels, where its name is not a usual one
    #[arg(long, value_name = "COLUMN")]
    pub truth_column: Option<String>,
    /// The column of row IDs, or none
    #[arg(long, value_name = "COLUMN")]
    pub id_column: Option<String>,
    /// The column of texts, where its name is not a usual one
    #[arg(long, value_name = "COLUMN")]
    pub text_column: Option<String>,
    /// For intervals, treat rows that share this column's value as one document
    #[arg(long, value_name = "COLUMN")]
    pub cluster_by: Option<String>,
    /// Which confidence to use [default: the run's, else stated]
    #[arg(long, value_parser = super::flags::one_of::<ConfidenceFrom>())]
    pub confidence_from: Option<ConfidenceFrom>,
    /// Seeds the bootstrap [default: the run's]
    #[arg(long, value_name = "N")]
    pub random_seed: Option<u64>,
    /// The table's encoding, where the guess is wrong
    #[arg(long, value_name = "NAME")]
    pub encoding: Option<String>,
    /// The table's separator, where the guess is wrong
    #[arg(long, value_name = "CHAR", value_parser = parse_delimiter)]
    pub delimiter: Option<u8>,
    /// A workbook's sheet, by name or number
    #[arg(long, value_name = "NAME")]
    pub sheet: Option<String>,
    /// The line, or a workbook's row, that holds the column names
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    pub header_line: Option<u64>,
    /// Where the metrics of the runs are kept [default: ./data, or beside the output]
    #[arg(long, value_name = "FOLDER")]
    pub data_root: Option<PathBuf>,
}

impl Reading {
    /// The runs at `paths`, in their order: one at least for each.
    pub fn runs(&self, paths: &[PathBuf]) -> Result<Vec<Run>> {
        let mut runs = Vec::new();
        for path in paths {
            runs.extend(self.runs_at(path)?);
        }
        Ok(runs)
    }

    /// The run at `path`, or all those in it if it is a folder or a bundle.
    pub fn runs_at(&self, path: &Path) -> Result<Vec<Run>> {
        let path = expand_home(path);
        let mut runs = if path.is_dir() || crate::bundle::is_bundle(&path) {
            find_runs(&path)?
        } else {
            vec![Run::open(&path, self.data_root.as_deref())?]
        };
        ensure!(
            !runs.is_empty(),
            "no run was found in {}; name an output CSV, or the folder that holds the outputs",
            path.display()
        );
        runs.iter_mut().for_each(|run| self.apply(run));
        Ok(runs)
    }

    /// Whether a flag is given that can change a score.
    pub fn changes_scores(&self) -> bool {
        let columns = [
            &self.prediction_column,
            &self.truth_column,
            &self.id_column,
            &self.cluster_by,
        ];
        columns.iter().any(|column| column.is_some())
            || self.labels.is_some()
            || self.confidence_from.is_some()
            || self.random_seed.is_some()
    }

    fn apply(&self, run: &mut Run) {
        let options = &mut run.options;
        if self.text_column.is_some() {
            options.columns.template = None;
        }
        if self.truth_column.is_some() {
            options.labels = None;
        }
        for (stored, given) in [
            (&mut options.prediction_column, &self.prediction_column),
            (&mut options.columns.truth_column, &self.truth_column),
            (&mut options.columns.id_column, &self.id_column),
            (&mut options.columns.text_column, &self.text_column),
            (&mut options.cluster_by, &self.cluster_by),
            (&mut options.table.encoding, &self.encoding),
            (&mut options.table.sheet, &self.sheet),
        ] {
            *stored = given.clone().or(stored.take());
        }
        options.labels = self
            .labels
            .as_deref()
            .map(expand_home)
            .or(options.labels.take());
        options.table.delimiter = self.delimiter;
        options.table.header_line = self.header_line;
        options.confidence_from = self.confidence_from.unwrap_or(options.confidence_from);
        options.random_seed = self.random_seed.unwrap_or(options.random_seed);
    }
}

/// The files that reading these runs opens.
pub fn files_of(runs: &[Run]) -> impl Iterator<Item = &Path> {
    runs.iter().flat_map(|run| {
        let files = &run.artifacts;
        [&files.csv, &files.metrics, &files.log]
            .into_iter()
            .chain(&run.options.labels)
            .map(PathBuf::as_path)
    })
}
