//! Options about tables: which files, which rows, and how they are scored.

use std::path::PathBuf;

use super::Mark::*;
use super::Shard;
use super::option::options;
use crate::dataset::{ColumnChoice, TableOptions};
use crate::record::{ConfidenceFrom, DEFAULT_SEED, UnknownGold};

options! {
    /// The tables to read and write, and their columns.
    pub struct Files ("Input and output") {
        /// Tables to label, in turn: CSV, Excel, JSON, Parquet, a folder of documents, or - for standard input
        #[option(value("FILE"), marks(&[Essential, Several]))]
        pub input: Vec<PathBuf>,
        /// The table to write (.csv, .xlsx, .jsonl, .parquet), a folder, or - for standard output [default: data/output]
        #[option(value("PATH"), marks(&[Essential, NotStored]))]
        pub output: Option<PathBuf>,
        /// A table of gold labels by ID, which win over the input's own; also --labels
        #[option(value("FILE"), flag("gold"))]
        pub labels: Option<PathBuf>,
        /// The folder that holds output/, logs/ and metrics/ [default: $LABELMILL_DATA_ROOT, else data]
        #[option(value("FOLDER"), marks(&[NotStored]))]
        pub data_root: Option<PathBuf>,
        /// The column of row IDs, where its name is not a usual one; none numbers the rows
        #[option(value("COLUMN"))]
        pub id_column: Option<String>,
        /// The column that the model reads
        #[option(value("COLUMN"), alternative("text"))]
        pub text_column: Option<String>,
        /// The column of gold labels, or none
        #[option(value("COLUMN"))]
        pub truth_column: Option<String>,
        /// Build the text from several columns, as in '{title}: {body}'
        #[option(value("TEXT"), conflicts(&["text_column"]), alternative("text"))]
        pub template: Option<String>,
        /// A column that names a picture or a PDF to send; may be repeated
        #[option(value("COLUMN"))]
        pub file_column: Vec<String>,
        /// A folder that such files may be in, beside the table's own
        #[option(value("FOLDER"))]
        pub file_root: Option<PathBuf>,
        /// Label the parts of each text: paragraph, sentence, or every N words
        #[option(value("HOW"))]
        pub split: Option<String>,
        /// The input's encoding, such as windows-1250 [default: detected]
        #[option(value("NAME"))]
        pub encoding: Option<String>,
        /// The sheet of a workbook, by name or number
        #[option(value("SHEET"))]
        pub sheet: Option<String>,
        /// The line, or a workbook's row, that holds the column names [default: detected]
        #[option(value("N"), at_least(1))]
        pub header_line: Option<usize>,
        /// The output's separator, and the input's where that is in doubt: comma, semicolon, tab or pipe
        #[option(value("SEPARATOR"))]
        pub delimiter: Option<char>,
        /// Put no ' before cells that a spreadsheet would run as formulas (for R and pandas)
        pub raw_cells: bool,
    }
}

impl Files {
    pub(crate) fn table_options(&self) -> TableOptions {
        TableOptions {
            encoding: self.encoding.clone(),
            delimiter: self.delimiter.map(|delimiter| delimiter as u8),
            sheet: self.sheet.clone(),
            header_line: self.header_line.map(|line| line as u64),
            ..TableOptions::default()
        }
    }

    pub(crate) fn column_choice(&self) -> ColumnChoice {
        ColumnChoice {
            id_column: self.id_column.clone(),
            text_column: self.text_column.clone(),
            truth_column: self.truth_column.clone(),
            template: self.template.clone(),
            file_columns: self.file_column.clone(),
        }
    }
}

options! {
    /// Which rows are labelled.
    pub struct Rows ("Choosing rows") {
        /// Label only the first N rows
        #[option(value("N"), at_least(1))]
        pub limit: Option<usize>,
        /// Label N rows drawn at random; better than --limit for a trial, as many files are sorted
        #[option(value("N"), at_least(1), marks(&[Essential]))]
        pub sample: Option<usize>,
        /// Label share I of N, for `labelmill merge`; auto or auto/N takes I from Slurm, PBS or Kubernetes
        #[option(value("I/N"))]
        pub shard: Option<Shard>,
        /// Ask each row N times
        #[option(value("N"), between(1, 10_000), short('k'))]
        pub num_samples: u32 = 1,
        /// The seed of everything that labelmill draws at random
        #[option(value("N"))]
        pub random_seed: u64 = DEFAULT_SEED,
    }
}

options! {
    /// Scores and charts.
    pub struct Scoring ("Scores and charts") {
        /// A name under which runs of one task are listed [default: the input's name]
        #[option(value("TEXT"))]
        pub task_name: String,
        /// A description, kept with the results
        #[option(value("TEXT"))]
        pub task_description: String,
        /// Tags separated by ;
        #[option(value("TEXT"))]
        pub tags: String,
        /// Also score each value of this column apart
        #[option(value("COLUMN"))]
        pub group_by: Option<String>,
        /// For intervals, treat rows that share this column's value as one document
        #[option(value("COLUMN"))]
        pub cluster_by: Option<String>,
        /// What a gold label that the label set lacks means [default: stop]
        #[option(value("HOW"))]
        pub unknown_gold: Option<UnknownGold>,
        /// Which confidence the metrics use
        #[option(value("SOURCE"))]
        pub confidence_from: ConfidenceFrom = ConfidenceFrom::Stated,
        /// Draw the reliability diagram
        pub calibration: bool,
        /// Draw the confusion heatmap (the default)
        #[option(marks(&[Negatable]))]
        pub confusion_heatmap: bool = true,
        /// Write no metrics, charts or agreement files
        #[option(marks(&[NotStored]))]
        pub no_metrics: bool,
    }
}
