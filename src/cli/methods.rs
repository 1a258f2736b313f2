//! `labelmill methods`

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::Args;

use super::destination::Destination;
use super::reading::Reading;
use labelmill::study::{Family, MethodsOptions, RegressOptions, methods};

const EXAMPLES: &str = "Examples:
  labelmill methods out.csv --gold sheet.xlsx --output methods.docx
  labelmill methods out.csv --gold sheet_ann.xlsx,sheet_bo.xlsx --formula \"label[billing] ~ age\" -o methods.tex";

#[derive(Args)]
#[command(rename_all = "snake_case", after_help = EXAMPLES)]
pub struct Methods {
    /// An output
    #[arg(value_name = "PATH")]
    path: PathBuf,
    /// Also describe this regression, as given to regress
    #[arg(long)]
    formula: Option<String>,
    /// Its kind
    #[arg(long, value_parser = super::regress::family(), default_value = "linear", requires = "formula")]
    family: Family,
    /// Its fixed effects
    #[arg(long, value_name = "A,B", value_delimiter = ',', requires = "formula")]
    fixed_effects: Vec<String>,
    #[command(flatten)]
    destination: Destination,
    #[command(flatten)]
    reading: Reading,
}

impl Methods {
    pub fn run(self) -> Result<ExitCode> {
        let run = self.reading.one_run(&self.path)?;
        self.destination.claim("methods", run.files())?;
        let options = MethodsOptions {
            read: self.reading.options()?,
            regression: self.formula.map(|formula| RegressOptions {
                formula,
                family: self.family,
                fixed_effects: self.fixed_effects,
            }),
        };
        self.destination
            .write("methods", &methods(&run, &options)?.document())?;
        Ok(ExitCode::SUCCESS)
    }
}
