//! `labelmill regress`

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::Args;
use clap::builder::{PossibleValuesParser, TypedValueParser};

use super::destination::{Destination, chart};
use super::reading::Reading;
use labelmill::study::{Family, RegressOptions, regress};

const EXAMPLES: &str = "Examples:
  labelmill regress out.csv --gold sheet.xlsx --formula \"label[billing] ~ region + age\" --family logit
  labelmill regress out.csv --gold sheet.xlsx --formula \"rating ~ label*year\" --cluster_by author -o table.tex
  labelmill regress any.csv --truth_column human --prediction_column gpt --formula \"human[polite] ~ hedge\"";

#[derive(Args)]
#[command(rename_all = "snake_case", after_help = EXAMPLES)]
#[command(mut_arg("labels", |arg| arg.help("A filled review sheet, or each coder's [default: the table's own gold labels]")))]
#[command(mut_arg("random_seed", |arg| arg.help("Seeds the folds [default: the run's]")))]
pub struct Regress {
    /// An output, or any table of predictions with some gold labels
    #[arg(value_name = "PATH")]
    path: PathBuf,
    /// OUTCOME ~ TERM + TERM, with NAME[label], factor(NAME), a:b and a*b
    #[arg(long)]
    formula: String,
    /// The kind of regression
    #[arg(long, value_parser = family(), default_value = "linear")]
    family: Family,
    /// Give each value of these columns an intercept of its own
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    fixed_effects: Vec<String>,
    /// Draw the corrected, naive and gold-alone coefficients in this PNG file, and in an SVG beside it
    #[arg(long, value_name = "FILE", value_parser = chart)]
    chart: Option<PathBuf>,
    #[command(flatten)]
    destination: Destination,
    #[command(flatten)]
    reading: Reading,
}

impl Regress {
    pub fn run(self) -> Result<ExitCode> {
        let run = self.reading.one_run(&self.path)?;
        self.destination.claim("regress", run.files())?;
        let options = RegressOptions {
            formula: self.formula,
            family: self.family,
            fixed_effects: self.fixed_effects,
        };
        let found = regress(&run, &options)?;
        if let Some(png) = &self.chart {
            found.write_chart(png, self.destination.overwrite)?;
            tracing::info!(
                "Wrote {} and {}",
                png.display(),
                png.with_extension("svg").display()
            );
        }
        self.destination.write("regress", &found.document())?;
        Ok(ExitCode::SUCCESS)
    }
}

pub fn family() -> impl TypedValueParser<Value = Family> {
    PossibleValuesParser::new(["linear", "logit"]).map(|name| match &*name {
        "logit" => Family::Logit,
        _ => Family::Linear,
    })
}
