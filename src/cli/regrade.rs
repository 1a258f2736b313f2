//! `labelmill regrade`

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, bail};
use clap::{Arg, Args};

use super::destination::Destination;
use super::flags::{Flags, Offer};
use super::reading::Reading;
use super::terminal::{Terminal, exit_code};
use labelmill::commands::{self, Frontend};
use labelmill::job::{Mark, OptionInfo};
use labelmill::report::{Format, run_report};

const EXAMPLES: &str = "Examples:
  labelmill regrade results/trial.csv --scorer math_verify
  labelmill regrade results/trial.csv --scorer llm_judge --judge_model gpt-6-luna
  labelmill regrade out.csv --scorer command --scorer_command 'python3 grade.py'";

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
    #[arg(long, value_parser = super::flags::one_of::<Format>())]
    format: Option<Format>,
    #[command(flatten)]
    flags: Flags<OfScoring>,
    #[command(flatten)]
    reading: Reading,
}

struct OfScoring;

impl Offer for OfScoring {
    fn includes(option: &OptionInfo) -> bool {
        option.is(Mark::OfScorer) || option.is(Mark::OfSandbox) || option.is(Mark::ForRegrade)
    }

    fn adapt(flag: Arg, _: &OptionInfo) -> Arg {
        flag.help_heading("Scoring")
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
        let mut given = self.flags.given;
        for (name, path) in [
            ("output", &self.output),
            ("data_root", &self.reading.data_root),
        ] {
            path.iter().for_each(|path| given.set(name, path));
        }
        let terminal = Terminal::new(None)?;
        terminal.starting();
        let running = terminal.engine.regrade(source, &given)?;
        let finished = commands::follow(running, &terminal)?;
        if let Some(metrics) = &finished.metrics {
            Destination {
                format: self.format,
                ..Destination::default()
            }
            .write("regrade", &run_report(metrics.clone()))?;
        }
        let mut again = super::typed_words();
        again.retain(|word| word != "--overwrite");
        let ending = commands::conclude(&finished, &again)?;
        if given.has("strict_report") && finished.stopped.is_none() {
            commands::check_strictly(finished.metrics.as_ref())?;
        }
        Ok(exit_code(ending))
    }
}
