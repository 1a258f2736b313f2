//! `labelmill estimate`

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, bail};
use clap::Args;

use super::destination::{Destination, chart};
use super::reading::{Reading, files_of};
use labelmill::job::usage;
use labelmill::report::{charts, estimates};
use labelmill::study::{EstimateOptions, estimate};
use labelmill::tables::number;

const EXAMPLES: &str = "Examples:
  labelmill estimate out.csv --gold sheet.xlsx
  labelmill estimate out.csv --gold sheet.xlsx --group_by genre --chart shares.png
  labelmill estimate a.csv b.csv --gold sheet.xlsx --format markdown";

#[derive(Args)]
#[command(rename_all = "snake_case", after_help = EXAMPLES)]
#[command(mut_arg("labels", |arg| arg.help("A filled review sheet [default: the table's own gold labels]")))]
#[command(mut_arg("confidence_from", |arg| arg.hide(true)))]
#[command(mut_arg("random_seed", |arg| arg.hide(true)))]
pub struct Estimate {
    /// An output; with several on the same rows, it shows whether they lead to the same conclusions
    #[arg(value_name = "PATH", required = true)]
    paths: Vec<PathBuf>,
    /// Also estimate within each value of these columns, and the differences between the groups
    #[arg(long, value_name = "A,B")]
    group_by: Vec<String>,
    /// Say how many more gold rows an interval this wide would need, from end to end; for a mean, as a share of its range
    #[arg(long, value_name = "SHARE", default_value = "0.05", value_parser = width)]
    width: f64,
    /// Draw the shares in this PNG file, and in an SVG beside it; of several questions, in NAME__QUESTION.png
    #[arg(long, value_name = "FILE", value_parser = chart)]
    chart: Option<PathBuf>,
    #[command(flatten)]
    destination: Destination,
    #[command(flatten)]
    reading: Reading,
}

impl Estimate {
    pub fn run(self) -> Result<ExitCode> {
        let Reading {
            confidence_from,
            random_seed,
            ..
        } = &self.reading;
        if confidence_from.is_some() || random_seed.is_some() {
            bail!(usage(
                "--confidence_from and --random_seed play no part in an estimate"
            ));
        }
        let runs = self.reading.runs(&self.paths)?;
        self.destination.claim("estimate", files_of(&runs))?;
        let options = EstimateOptions {
            group_by: self.group_by,
            width: self.width,
        };
        let found = estimate(&runs[0], &runs[1..], &options)?;
        let document = estimates(&found);
        let with_shares: Vec<_> = found
            .questions
            .0
            .iter()
            .filter(|(_, question)| question.all.mean.is_none())
            .collect();
        if self.chart.is_some() && with_shares.is_empty() {
            bail!(labelmill::ErrorKind::Usage.error(
                "--chart draws the shares of a choice or a many question, and there is none"
            ));
        }
        for (png, (name, found)) in self.chart.iter().cycle().zip(&with_shares) {
            let png = &match with_shares.len() {
                1 => png.clone(),
                _ => png.with_file_name(format!(
                    "{}__{name}.png",
                    png.file_stem().unwrap_or_default().display()
                )),
            };
            let claim = |path| {
                labelmill::ResultFile::claim(path, Some("shares"), self.destination.overwrite)
            };
            let (picture, drawing) = (claim(png.clone())?, claim(png.with_extension("svg"))?);
            drawing.write_by(|_| picture.write_by(|png| charts::shares(found, png)))?;
            tracing::info!(
                "Wrote {} and {}",
                png.display(),
                png.with_extension("svg").display()
            );
        }
        self.destination.write("estimate", &document)?;
        Ok(ExitCode::SUCCESS)
    }
}

fn width(text: &str) -> Result<f64, &'static str> {
    number(text)
        .filter(|width| *width > 0.0 && *width < 1.0)
        .ok_or("give a share between 0 and 1, such as 0.05")
}
