//! `labelmill batch`

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::Args;

use super::configs::{self, Overrides};
use super::run::{EXAMPLES, RunFlags, piped_input};
use labelmill::commands::{save_combined_labels, save_piped_table};
use labelmill::report::Format;

#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Batch {
    /// The YAML files to run
    #[arg(value_name = "CONFIG", required = true)]
    configs: Vec<PathBuf>,
    /// Run them all at once; those on one provider share the strictest of their limits
    #[arg(long)]
    parallel: bool,
    #[command(flatten)]
    overrides: Overrides,
    #[command(flatten)]
    flags: RunFlags,
    /// The form of each result on standard output
    #[arg(long, value_parser = super::flags::one_of::<Format>())]
    format: Option<Format>,
}

impl Batch {
    pub fn run(self) -> Result<ExitCode> {
        let mut given = self.flags.given;
        let _scratch = save_piped_table(&mut given, piped_input)?;
        let _combined = save_combined_labels(&mut given)?;
        configs::run(
            &self.configs,
            &self.overrides,
            &given,
            self.parallel,
            self.format,
        )
    }
}
