//! `labelmill batch`

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::Args;

use super::configs::{self, Overrides};
use super::run::{EXAMPLES, MORE_HELP, RunFlags, exit_code};

#[derive(Args)]
#[command(after_help = MORE_HELP, after_long_help = EXAMPLES)]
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
}

impl Batch {
    pub fn run(self) -> Result<ExitCode> {
        configs::run(
            &self.configs,
            &self.overrides,
            &self.flags.given,
            self.parallel,
        )
        .map(exit_code)
    }
}
