//! `labelmill agree`

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, bail};
use clap::Args;

use super::destination::{Destination, file, spare};
use super::reading::Reading;
use labelmill::study::{AgreeOptions, CoderAgreement, Level, Source, agree_by_question};
use labelmill::{ErrorKind, ResultFile};

const EXAMPLES: &str = "Examples:
  labelmill agree sheet_ann.xlsx sheet_bo.xlsx --disagreements settle.xlsx
  labelmill agree sheet_ann.xlsx sheet_bo.xlsx sheet_cy.xlsx out.csv --model_coder out
  labelmill agree wide.csv --coders ann,bo,cy --level ordinal
  labelmill agree long.csv --coder_column coder --value_column types --level set";

#[derive(Args)]
#[command(rename_all = "snake_case", after_help = EXAMPLES)]
#[command(mut_arg("labels", |arg| arg.hide(true)), mut_arg("cluster_by", |arg| arg.hide(true)))]
#[command(mut_arg("confidence_from", |arg| arg.hide(true)), mut_arg("confidence_column", |arg| arg.hide(true)))]
#[command(mut_arg("label_set", |arg| arg.help("The labels; where they are ordered, lowest first")))]
pub struct Agree {
    /// A long table, a wide one, or a sheet or output for each coder
    #[arg(value_name = "FILE", required = true, value_parser = file())]
    files: Vec<PathBuf>,
    /// In a long table, the column that names each row's coder
    #[arg(long, value_name = "COLUMN")]
    coder_column: Option<String>,
    /// The column of values, in a long table or in each coder's file
    #[arg(long, value_name = "COLUMN")]
    value_column: Option<String>,
    /// In a wide table, the coders' columns; otherwise, the only coders to count
    #[arg(long, value_name = "A,B,C", value_delimiter = ',')]
    coders: Vec<String>,
    /// What the values are [default: by the codebook, else nominal]
    #[arg(long, value_parser = super::flags::one_of::<Level>())]
    level: Option<Level>,
    /// Test whether this coder may replace a person, and keep it out of alpha
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    model_coder: Vec<String>,
    /// The lead allowed to a person in that test: 0.2 for experts, 0.15 if trained, 0.1 for a crowd
    #[arg(
        long,
        value_name = "SHARE",
        default_value = "0.1",
        requires = "model_coder"
    )]
    epsilon: f64,
    /// Write the rows on which people differ to this sheet (.csv or .xlsx), to adjudicate
    #[arg(long, value_name = "FILE", value_parser = file())]
    disagreements: Option<PathBuf>,
    #[command(flatten)]
    destination: Destination,
    #[command(flatten)]
    reading: Reading,
}

impl Agree {
    pub fn run(self) -> Result<ExitCode> {
        let reading = &self.reading;
        let is_idle = !reading.labels.is_empty()
            || !reading.confidence_column.is_empty()
            || reading.prediction_column.len() > 1
            || reading.cluster_by.is_some()
            || reading.confidence_from.is_some();
        if is_idle {
            bail!(ErrorKind::Usage.error(
                "agree takes each coder as a FILE or in --coders, and has no use for --gold, --cluster_by or confidences"
            ));
        }
        let inputs = || self.files.iter().map(PathBuf::as_path);
        self.destination.claim("agree", inputs())?;
        let mut sheet = None;
        if let Some(path) = &self.disagreements {
            spare(path, inputs())?;
            ResultFile::check_format(path, &["csv", "tsv", "xlsx"])?;
            sheet = Some(ResultFile::claim(
                path,
                Some("adjudication"),
                self.destination.overwrite,
            )?);
        }
        let tables: Vec<Source> = self.files.iter().map(Source::from).collect();
        let mut options = AgreeOptions {
            coder_column: self.coder_column.clone(),
            value_column: self.value_column.clone(),
            coders: self.coders.clone(),
            model_coders: self.model_coder.clone(),
            level: self.level,
            epsilon: self.epsilon,
            question: None,
            read: reading.options()?,
        };
        options.read.prediction_column = reading.prediction_column.first().cloned();
        let wanted = reading.question.as_deref();
        let found = agree_by_question(&tables, &options, reading.data_root.as_deref(), wanted)?;
        if let Some(sheet) = sheet {
            let rows = CoderAgreement::disagreements_of(&found);
            rows.write(&sheet, !self.destination.raw_cells)?;
            tracing::info!(
                "Wrote the disagreements to {} ({}). Fill in what is adjudicated, and give it to --gold beside the coders' sheets",
                sheet.path().display(),
                rows.rows.len()
            );
        }
        self.destination
            .write("agree", &CoderAgreement::document(&found))?;
        Ok(ExitCode::SUCCESS)
    }
}
