//! The flags that say how to read finished runs. Each overrides what a run has stored.

use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::Args;

use labelmill::paths::expand_home;
use labelmill::tables::parse_delimiter;

use labelmill::study::{self, ConfidenceFrom, ReadOptions, Run, UnknownGold};

#[derive(Args, Clone, Debug, Default)]
#[command(rename_all = "snake_case", next_help_heading = "Reading the rows")]
pub struct Reading {
    /// Gold labels by ID, which win over the table's own; of several coders' sheets, the majority's
    #[arg(long = "gold", alias = "labels", value_name = "FILE")]
    pub labels: Vec<PathBuf>,
    /// The questions that a table answers [default: the run's]
    #[arg(long, value_name = "FILE", conflicts_with = "label_set")]
    pub codebook: Option<PathBuf>,
    /// Take only this question of the codebook
    #[arg(long, value_name = "NAME")]
    pub question: Option<String>,
    /// The labels that gold cells are matched to [default: the run's]
    #[arg(long, value_name = "A,B,C", value_delimiter = ',')]
    pub label_set: Option<Vec<String>>,
    /// What a gold label that the label set lacks means [default: the run's, else stop]
    #[arg(long, value_name = "HOW", value_parser = super::flags::one_of::<UnknownGold>())]
    pub unknown_gold: Option<UnknownGold>,
    /// The column to score, where it is not called prediction; several count as a run each
    #[arg(long, value_name = "A,B")]
    pub prediction_column: Vec<String>,
    /// The column of its confidences, or one for each
    #[arg(long, value_name = "A,B", conflicts_with = "confidence_from")]
    pub confidence_column: Vec<String>,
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
        let mut reading = study::Reading::new(self.options()?, study::label_sheets(&self.labels));
        reading.question.clone_from(&self.question);
        reading
            .prediction_columns
            .clone_from(&self.prediction_column);
        reading
            .confidence_columns
            .clone_from(&self.confidence_column);
        let mut runs = Vec::new();
        for path in paths {
            for run in study::open(
                &expand_home(path),
                self.data_root.as_deref(),
                &reading.options,
            )? {
                runs.extend(reading.views(run)?);
            }
        }
        Ok(runs)
    }

    /// The run at `path`, or all those in it if it is a folder or a bundle.
    pub fn runs_at(&self, path: &Path) -> Result<Vec<Run>> {
        self.runs(&[path.to_owned()])
    }

    /// The only run at `path`.
    pub fn one_run(&self, path: &Path) -> Result<Run> {
        let advice = "this command takes one run; name one output, and one --prediction_column";
        let [run] = self
            .runs_at(path)?
            .try_into()
            .map_err(|_| labelmill::ErrorKind::Usage.error(advice))?;
        Ok(run)
    }

    /// Whether a flag is given that can change a score.
    pub fn changes_scores(&self) -> bool {
        let columns = [&self.truth_column, &self.id_column, &self.cluster_by];
        columns.iter().any(|column| column.is_some())
            || !self.prediction_column.is_empty()
            || !self.confidence_column.is_empty()
            || !self.labels.is_empty()
            || self.codebook.is_some()
            || self.question.is_some()
            || self.label_set.is_some()
            || self.unknown_gold.is_some()
            || self.confidence_from.is_some()
            || self.random_seed.is_some()
    }

    /// All but the labels and the columns of predictions, of which there can be several.
    pub fn options(&self) -> Result<ReadOptions> {
        let given = self.clone();
        let codebook = given
            .codebook
            .map(|path| labelmill::read_codebook(&expand_home(&path)));
        Ok(ReadOptions {
            codebook: codebook.transpose()?,
            labels: None,
            label_set: given
                .label_set
                .map(|labels| labels.iter().map(|label| label.trim().to_owned()).collect()),
            group_by: None,
            unknown_gold: given.unknown_gold,
            prediction_column: None,
            confidence_column: None,
            truth_column: given.truth_column,
            id_column: given.id_column,
            text_column: given.text_column,
            cluster_by: given.cluster_by,
            confidence_from: given.confidence_from,
            random_seed: given.random_seed,
            encoding: given.encoding,
            delimiter: given.delimiter,
            sheet: given.sheet,
            header_line: given.header_line,
        })
    }
}

/// The files that reading these runs opens.
pub fn files_of(runs: &[Run]) -> impl Iterator<Item = &Path> {
    runs.iter().flat_map(Run::files)
}
