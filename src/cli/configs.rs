//! Configs on the command line: `-o`, running them, and `labelmill validate`.

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::Args;

use super::console;
use super::terminal::{Terminal, exit_code};
use labelmill::Level;
use labelmill::commands::{Configs, Override};
use labelmill::job::Settings;
use labelmill::report::Format;

#[derive(Args)]
pub struct Overrides {
    /// Set a key of the config, as in agent.config.temperature=0.6; may be repeated
    #[arg(short = 'o', long = "override", value_name = "KEY=VALUE")]
    pub overrides: Vec<Override>,
}

#[derive(Args)]
pub struct Validate {
    /// The YAML files to check
    #[arg(value_name = "CONFIG", required = true)]
    configs: Vec<PathBuf>,
    #[command(flatten)]
    overrides: Overrides,
}

impl Validate {
    pub fn run(self) -> Result<ExitCode> {
        console::set_level(Level::WARN);
        let engine = &Terminal::new(None)?.engine;
        let (overrides, flags) = (&self.overrides.overrides, Settings::default());
        Configs::load(engine, &self.configs, overrides, &flags).validate(engine)?;
        writeln!(std::io::stdout(), "Config is valid.")?;
        Ok(ExitCode::SUCCESS)
    }
}

pub fn run(
    paths: &[PathBuf],
    overrides: &Overrides,
    flags: &Settings,
    parallel: bool,
    format: Option<Format>,
) -> Result<ExitCode> {
    if flags.has("quiet") {
        console::set_level(Level::WARN);
    }
    let terminal = Terminal::new(format)?;
    let configs = Configs::load(&terminal.engine, paths, &overrides.overrides, flags);
    if let Some(level) = configs.notice_level() {
        console::set_level(level);
    }
    let ending = configs.run(&terminal.engine, parallel, &terminal)?;
    Ok(exit_code(ending))
}
