//! `labelmill merge`

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::Args;

use super::terminal::Terminal;

const EXAMPLES: &str = "Examples:
  labelmill merge parts --output all.csv
  labelmill merge first.csv second.csv third.csv --output all.csv";

#[derive(Args)]
#[command(rename_all = "snake_case", after_help = EXAMPLES)]
pub struct Merge {
    /// The outputs of all the shards in any order, or a folder that holds them
    #[arg(value_name = "PART", required = true)]
    parts: Vec<PathBuf>,
    /// The CSV to write
    #[arg(long, short, value_name = "FILE")]
    output: PathBuf,
    /// Replace that file and its log if they exist
    #[arg(long)]
    overwrite: bool,
    /// The folder that holds logs/ and metrics/, if the shards were given one
    #[arg(long, value_name = "FOLDER")]
    data_root: Option<PathBuf>,
}

impl Merge {
    pub fn run(self) -> Result<ExitCode> {
        let engine = Terminal::new(None)?.engine;
        let metrics = engine.merge(
            &self.parts,
            &self.output,
            self.data_root.as_deref(),
            self.overwrite,
        )?;
        write!(
            std::io::stdout(),
            "{}",
            labelmill::report::summary(&metrics)
        )?;
        Ok(ExitCode::SUCCESS)
    }
}
