//! Configs on the command line: `-o`, running them, and `labelmill validate`.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::rc::Rc;

use anyhow::{Context as _, Result};
use clap::Args;
use tracing::Level;

use crate::experiment::{self, Override};
use crate::job::Settings;
use crate::paths::expand_home;
use crate::run::{self, Context, Ending};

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
        crate::console::start(Level::WARN);
        let context = Context::new()?;
        for path in &self.configs {
            let overrides = &self.overrides.overrides;
            for experiment in experiment::load(
                &expand_home(path),
                overrides,
                &Settings::default(),
                &context.env,
            )? {
                run::block_on(run::validate(&experiment, &context))
                    .with_context(|| path.display().to_string())?;
            }
        }
        writeln!(std::io::stdout(), "Config is valid.")?;
        Ok(ExitCode::SUCCESS)
    }
}

pub fn run(
    paths: &[impl AsRef<Path>],
    overrides: &Overrides,
    flags: &Settings,
    parallel: bool,
) -> Result<Ending> {
    if flags.has("quiet") {
        crate::console::start(Level::WARN);
    }
    let context = Context::new()?;
    let load = |path| {
        experiment::load(
            &expand_home(path),
            &overrides.overrides,
            flags,
            &context.env,
        )
    };
    let configs: Vec<_> = paths.iter().map(AsRef::as_ref).map(load).collect();
    if let Some(level) = configs
        .iter()
        .flatten()
        .flatten()
        .map(|run| run.spec.notice_level())
        .max()
    {
        crate::console::start(level);
    }
    run::block_on(run::run_configs(configs, parallel, Rc::new(context)))
}
