//! `labelmill review`

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Result, bail};
use clap::{ArgGroup, Args};
use tracing::{info, warn};

use super::destination::spare;
use super::reading::{Reading, files_of};
use labelmill::ResultFile;
use labelmill::figures::{count, counted};
use labelmill::job::usage;
use labelmill::paths::shell_word;
use labelmill::paths::{self, expand_home};
use labelmill::study::{Applied, DrawnSheet, Run, SheetOptions, Strategy, apply, draw_sheet};

const EXAMPLES: &str = "Examples:
  labelmill review out.csv --rows 300 --output sheet.xlsx
  labelmill review a.csv b.csv --rows 300 --strategy uncertain --output sheet.csv
  labelmill review out.csv --rows 500 --gold sheet.xlsx --output larger.xlsx
  labelmill review out.csv --rows 300 --stratify_by prediction --coders ann,bo --overlap 0.3 -o sheet.xlsx
  labelmill review out.csv --apply sheet.xlsx --output final.csv";

#[derive(Args)]
#[command(rename_all = "snake_case", after_help = EXAMPLES)]
#[command(group(ArgGroup::new("job").required(true).args(["rows", "apply"])))]
#[command(mut_arg("labels", |arg| arg.help("An earlier sheet to top up to --rows; its rows and labels are kept")))]
#[command(mut_arg("random_seed", |arg| arg.help("Seeds the draw [default: the run's]")))]
#[command(mut_arg("cluster_by", |arg| arg.hide(true)))]
pub struct Review {
    /// The output to draw from; further runs on the same rows show where models disagree
    #[arg(value_name = "PATH", required = true)]
    paths: Vec<PathBuf>,
    /// Draw this many rows for a person to label
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    rows: Option<u32>,
    /// How to draw them
    #[arg(long, value_parser = super::flags::one_of::<Strategy>(), default_value = "random")]
    strategy: Strategy,
    /// Draw as many rows of each value of this column, or of each label if it is prediction
    #[arg(long, value_name = "COLUMN")]
    stratify_by: Option<String>,
    /// Write a sheet for each of these coders, named like sheet_ann.xlsx
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    coders: Vec<String>,
    /// The share of the rows that every coder gets; the others go to one each
    #[arg(long, value_name = "SHARE", default_value = "1", requires = "coders")]
    overlap: f64,
    /// Put the model's answers on the sheet, at the risk of swaying the person
    #[arg(long)]
    show_predictions: bool,
    /// Write the final dataset: the labels of this filled sheet (or several coders'), and the model's for other rows
    #[arg(long, value_name = "SHEET", conflicts_with_all = ["strategy", "stratify_by", "coders", "show_predictions", "labels", "random_seed"])]
    apply: Vec<PathBuf>,
    /// The sheet or final dataset to write (.csv or .xlsx)
    #[arg(long, short, value_name = "FILE")]
    output: PathBuf,
    /// Replace that file if it exists
    #[arg(long)]
    overwrite: bool,
    /// In a CSV, put no ' before cells that a spreadsheet would run
    #[arg(long)]
    raw_cells: bool,
    #[command(flatten)]
    reading: Reading,
}

impl Review {
    pub fn run(self) -> Result<ExitCode> {
        if self.reading.cluster_by.is_some() {
            bail!(usage(
                "review draws single rows, so it takes no --cluster_by"
            ));
        }
        let reading = Reading {
            labels: [&self.apply[..], &self.reading.labels].concat(),
            ..self.reading.clone()
        };
        let runs = reading.runs(&self.paths)?;
        let output = expand_home(&self.output);
        ResultFile::check_format(&output, &["csv", "tsv", "xlsx"])?;
        let outputs = match &self.coders[..] {
            [] => vec![output.clone()],
            coders => DrawnSheet::paths_for(&output, coders)?,
        };
        for output in &outputs {
            spare(output, files_of(&runs))?;
            ResultFile::claim(output, None, self.overwrite)?;
        }
        if runs.iter().any(|run| run.is_stopped()) {
            warn!("the run is not finished, so only the rows labelled so far are used");
        }
        match (&runs[..], self.rows) {
            ([run], None) => self.write_final(run, &output)?,
            ([run, others @ ..], Some(rows)) => {
                self.write_sheet(run, others, rows as usize, &outputs)?
            }
            _ => bail!(usage(
                "--apply takes one run: name the one whose labels are to be kept"
            )),
        }
        Ok(ExitCode::SUCCESS)
    }

    fn write_sheet(
        &self,
        run: &Run,
        others: &[Run],
        rows: usize,
        outputs: &[PathBuf],
    ) -> Result<()> {
        let Self {
            strategy,
            show_predictions,
            ..
        } = *self;
        if strategy == Strategy::Random && !others.is_empty() {
            info!(
                "The rows are drawn from the first run; the others matter only with --strategy uncertain"
            );
        }
        let sheet = draw_sheet(
            run,
            others,
            &SheetOptions {
                rows,
                strategy,
                stratify_by: self.stratify_by.clone(),
                show_predictions,
            },
        )?;
        for (sheet, output) in sheet
            .split(outputs.len(), self.overlap)?
            .iter()
            .zip(outputs)
        {
            sheet.write(output, !self.raw_cells)?;
            info!(
                "Wrote {} to {}.",
                counted(sheet.rows.len() as u64, "row"),
                output.display()
            );
        }
        let columns: Vec<&str> = sheet
            .codebook
            .questions
            .iter()
            .map(|question| question.gold_column())
            .collect();
        info!("Fill in {} from the top, then run:", columns.join(", "));
        let names: Vec<String> = outputs
            .iter()
            .map(|path| shell_word(&paths::stored(path)))
            .collect();
        if names.len() > 1 && self.overlap > 0.0 {
            let codebook = run.codebook().map_or("", |_| " --codebook FILE");
            info!("  labelmill agree {}{codebook}", names.join(" "));
        }
        let csv = shell_word(&paths::stored(run.output()));
        info!(
            "  labelmill estimate {csv} --gold {}",
            names.join(" --gold ")
        );
        Ok(())
    }

    fn write_final(&self, run: &Run, output: &Path) -> Result<()> {
        let Applied {
            rows,
            by_person,
            changed,
        } = apply(run, output, !self.raw_cells)?;
        info!(
            "Wrote {} to {}: {} labelled by a person, who changed {}, and {} by the model",
            counted(rows as u64, "row"),
            output.display(),
            count(by_person as u64),
            count(changed as u64),
            count((rows - by_person) as u64)
        );
        Ok(())
    }
}
