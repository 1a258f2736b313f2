//! `labelmill regrade`

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, bail};
use clap::{Arg, ArgMatches, Args, Command, FromArgMatches};

use super::destination::Destination;
use super::reading::Reading;
use super::run::exit_code;
use crate::job::{Grading, Harnessing, Settings};
use crate::report::{Format, run_report};
use crate::run::{self, Context};

const EXAMPLES: &str = "Examples:
  labelmill regrade results/trial.csv --scorer math_verify
  labelmill regrade results/trial.csv --scorer llm_judge --judge_model gpt-5-mini
  labelmill regrade out.csv --scorer command --scorer_command 'python3 grade.py'";

/// The flags of a run that apply here, beside the scorer's.
const OF_A_RUN: [&str; 11] = [
    "max_cost",
    "prices",
    "overwrite",
    "strict_report",
    "allow_insecure_http",
    "threads",
    "rpm",
    "tpm",
    "max_retries",
    "retry_delay",
    "request_timeout_seconds",
];

#[derive(Args)]
#[command(rename_all = "snake_case", after_help = EXAMPLES)]
pub struct Regrade {
    /// An output, or any table of problems, gold answers and predictions
    #[arg(value_name = "OUT.csv")]
    source: PathBuf,
    /// The new result [default: the old one's name, with __ and the scorer's after it]
    #[arg(long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// The form of the report
    #[arg(long, value_enum)]
    format: Option<Format>,
    #[command(flatten)]
    flags: ScorerFlags,
    #[command(flatten)]
    reading: Reading,
}

struct ScorerFlags(Settings);

fn applies(name: &str) -> bool {
    Grading::is_option(name) || Harnessing::is_of_sandbox(name) || OF_A_RUN.contains(&name)
}

impl Args for ScorerFlags {
    fn augment_args(command: Command) -> Command {
        let wanted = Settings::flags().filter(|flag| applies(flag.get_id().as_str()));
        command.args(
            wanted
                .cloned()
                .map(|flag: Arg| flag.help_heading("Scoring")),
        )
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl FromArgMatches for ScorerFlags {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        Ok(Self(Settings::typed_among(matches, applies)))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|flags| *self = flags)
    }
}

impl Regrade {
    pub fn run(self) -> Result<ExitCode> {
        let runs = self.reading.runs_at(&self.source)?;
        let [source] = runs.as_slice() else {
            bail!(
                "regrade takes one output, and {} holds several",
                self.source.display()
            )
        };
        let mut given = self.flags.0;
        for (name, path) in [
            ("output", &self.output),
            ("data_root", &self.reading.data_root),
        ] {
            path.iter().for_each(|path| given.set(name, path));
        }
        let finished = run::block_on(run::regrade(source, &given, &Context::new()?))?;
        if let Some(metrics) = &finished.metrics {
            Destination {
                format: self.format,
                ..Destination::default()
            }
            .write(&run_report(metrics.clone()))?;
        }
        let typed = std::env::args_os().map(|word| word.to_string_lossy().into_owned());
        let again: Vec<_> = typed.filter(|word| word != "--overwrite").collect();
        let ending = run::conclude(&finished, &again)?;
        if given.has("strict_report") && finished.stopped.is_none() {
            run::check_strictly(finished.metrics.as_ref())?;
        }
        Ok(exit_code(ending))
    }
}
