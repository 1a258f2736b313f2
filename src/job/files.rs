//! Options about tables: which files, which rows, and how they are scored.

use std::path::PathBuf;

use clap::{ArgAction, Args};
use serde::Serialize;

use super::{Shard, values};
use crate::dataset::{ColumnChoice, TableOptions};
use crate::record::{ConfidenceFrom, DEFAULT_SEED, UnknownGold};

#[derive(Clone, Debug, Args, Serialize)]
#[command(rename_all = "snake_case", next_help_heading = "Input and output")]
pub struct Files {
    /// Tables to label, in turn: CSV, Excel, JSON, Parquet, or - for standard input
    #[arg(long, value_name = "FILE", num_args = 1..)]
    #[serde(serialize_with = "values::store_paths")]
    pub input: Vec<PathBuf>,
    /// The CSV to write, or a folder for it [default: data/output]
    #[arg(long, value_name = "PATH")]
    #[serde(skip)]
    pub output: Option<PathBuf>,
    /// A table of gold labels by ID, which win over the input's own
    #[arg(long, value_name = "FILE")]
    #[serde(serialize_with = "values::store_path_or_blank")]
    pub labels: Option<PathBuf>,
    /// The folder that holds output/, logs/ and metrics/ [default: $LABELMILL_DATA_ROOT, else data]
    #[arg(long, value_name = "FOLDER")]
    #[serde(skip)]
    pub data_root: Option<PathBuf>,
    /// The column of row IDs, where its name is not a usual one; none numbers the rows
    #[arg(long, value_name = "COLUMN")]
    pub id_column: Option<String>,
    /// The column that the model reads
    #[arg(long, value_name = "COLUMN")]
    pub text_column: Option<String>,
    /// The column of gold labels, or none
    #[arg(long, value_name = "COLUMN")]
    pub truth_column: Option<String>,
    /// Build the text from several columns, as in '{title}: {body}'
    #[arg(long, value_name = "TEXT", conflicts_with = "text_column")]
    pub template: Option<String>,
    /// The input's encoding, such as windows-1250 [default: detected]
    #[arg(long, value_name = "NAME")]
    pub encoding: Option<String>,
    /// The sheet of a workbook, by name or number
    #[arg(long, value_name = "SHEET")]
    pub sheet: Option<String>,
    /// The line, or a workbook's row, that holds the column names [default: detected]
    #[arg(long, value_name = "N", value_parser = values::count)]
    pub header_line: Option<usize>,
    /// The output's separator, and the input's where that is in doubt: comma, semicolon, tab or pipe
    #[arg(long, value_name = "SEPARATOR", value_parser = values::delimiter)]
    pub delimiter: Option<char>,
    /// Put no ' before cells that a spreadsheet would run as formulas (for R and pandas)
    #[arg(long)]
    pub raw_cells: bool,
}

impl Files {
    pub fn table_options(&self) -> TableOptions {
        TableOptions {
            encoding: self.encoding.clone(),
            delimiter: self.delimiter.map(|delimiter| delimiter as u8),
            sheet: self.sheet.clone(),
            ..TableOptions::default()
        }
    }

    pub fn column_choice(&self) -> ColumnChoice {
        ColumnChoice {
            id_column: self.id_column.clone(),
            text_column: self.text_column.clone(),
            truth_column: self.truth_column.clone(),
            template: self.template.clone(),
        }
    }
}

#[derive(Clone, Debug, Args, Serialize)]
#[command(rename_all = "snake_case", next_help_heading = "Choosing rows")]
pub struct Rows {
    /// Label only the first N rows
    #[arg(long, value_name = "N", value_parser = values::count)]
    pub limit: Option<usize>,
    /// Label N rows drawn at random; better than --limit for a trial, as many files are sorted
    #[arg(long, value_name = "N", value_parser = values::count)]
    pub sample: Option<usize>,
    /// Label share I of N, for `labelmill merge`; auto or auto/N takes I from Slurm, PBS or Kubernetes
    #[arg(long, value_name = "I/N", value_parser = Shard::parse)]
    pub shard: Option<Shard>,
    /// Ask each row N times
    #[arg(short = 'k', long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..=10_000))]
    pub num_samples: u32,
    /// The seed of everything that labelmill draws at random
    #[arg(long, value_name = "N", default_value_t = DEFAULT_SEED)]
    pub random_seed: u64,
}

#[derive(Clone, Debug, Args, Serialize)]
#[command(rename_all = "snake_case", next_help_heading = "Scores and charts")]
pub struct Scoring {
    /// A name under which runs of one task are listed [default: the input's name]
    #[arg(
        long,
        value_name = "TEXT",
        default_value = "",
        hide_default_value = true
    )]
    pub task_name: String,
    /// A description, kept with the results
    #[arg(
        long,
        value_name = "TEXT",
        default_value = "",
        hide_default_value = true
    )]
    pub task_description: String,
    /// Tags separated by ;
    #[arg(
        long,
        value_name = "TEXT",
        default_value = "",
        hide_default_value = true
    )]
    pub tags: String,
    /// Also score each value of this column apart
    #[arg(long, value_name = "COLUMN")]
    pub group_by: Option<String>,
    /// For intervals, treat rows that share this column's value as one document
    #[arg(long, value_name = "COLUMN")]
    pub cluster_by: Option<String>,
    /// What a gold label that the label set lacks means [default: stop]
    #[arg(long, value_name = "HOW")]
    pub unknown_gold: Option<UnknownGold>,
    /// Which confidence the metrics use
    #[arg(long, value_name = "SOURCE", default_value = "stated")]
    pub confidence_from: ConfidenceFrom,
    /// Draw the reliability diagram
    #[arg(long)]
    pub calibration: bool,
    /// Draw the confusion heatmap (the default)
    #[arg(long, action = ArgAction::Set, default_value_t = true)]
    pub confusion_heatmap: bool,
    /// Write no metrics, charts or agreement files
    #[arg(long)]
    #[serde(skip)]
    pub no_metrics: bool,
}
