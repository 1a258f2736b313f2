//! `labelmill doctor` and `labelmill list-benchmarks`: what is available here.

use std::process::ExitCode;

use anyhow::Result;
use clap::{Arg, Args};

use super::destination::Destination;
use super::flags::{Flags, OfModel, Offer};
use labelmill::{Job, commands};

const EXAMPLES: &str = "Examples:
  labelmill doctor                  contacts no provider, and shows no key
  labelmill doctor --check openai   also asks that provider for its list of models, which is free";

#[derive(Args)]
#[command(rename_all = "snake_case", after_help = EXAMPLES)]
#[command(mut_arg("model", |arg| arg.help("With --check: a model that the provider must list")))]
#[command(mut_arg("provider", |arg| arg.hide(true)))]
#[command(mut_args(for_check))]
pub struct Doctor {
    /// Also try this provider's address and key
    #[arg(long, value_name = "PROVIDER", conflicts_with = "provider")]
    check: Option<String>,
    #[command(flatten)]
    destination: Destination,
    #[command(flatten)]
    connection: Flags<OfModel>,
}

/// Only `--check` connects, so without it the flags of a connection would be idle.
fn for_check(arg: Arg) -> Arg {
    let connects = Job::option(arg.get_id().as_str()).is_some_and(OfModel::includes);
    if connects && arg.get_id() != "providers" {
        arg.requires("check")
    } else {
        arg
    }
}

impl Doctor {
    pub fn run(self) -> Result<ExitCode> {
        let connection = self.connection.given.resolve()?.connection;
        let env = super::console::variables()?;
        let (findings, is_well) = commands::doctor(&connection, self.check.as_deref(), &env)?;
        self.destination.write("doctor", &findings)?;
        Ok(ExitCode::from(u8::from(!is_well)))
    }
}

#[derive(Args)]
pub struct ListBenchmarks {
    #[command(flatten)]
    destination: Destination,
}

impl ListBenchmarks {
    pub fn run(self) -> Result<ExitCode> {
        self.destination
            .write("list-benchmarks", &commands::list_benchmarks()?)?;
        Ok(ExitCode::SUCCESS)
    }
}
