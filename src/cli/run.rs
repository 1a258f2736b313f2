//! `labelmill run`, which is also what `labelmill` with flags alone means.

use std::io::{IsTerminal, StdinLock};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, ensure};

use super::flags::{Flags, Offer, one_of};
use super::terminal::{Terminal, exit_code};
use super::{configs, console};
use labelmill::commands::{self, Ending, Frontend};
use labelmill::job::{OptionInfo, usage};
use labelmill::report::Format;

pub const EXAMPLES: &str = "\
Examples:
  labelmill --input data/input/support_tickets.csv
      Label and score a sample with the offline baseline: no key, no network.
  labelmill --input reviews.csv --model gpt-6-luna --label_set positive,negative --sample 50 --dry_run
      See the plan, the prompt and the cost of a trial on 50 rows.
  labelmill --input reviews.csv --provider anthropic --model claude-haiku-5-5 --label_set @codebook.txt --output out.csv
      Label every row, as fast as the provider allows.
  labelmill --resume --output out.csv --retry_errors
      Go on after a stop, and ask the failed rows again.
  labelmill compare out.csv other.csv
      See whether one run really beats another.";

/// The flags of a run.
pub type RunFlags = Flags<EveryOption>;

pub struct EveryOption;

impl Offer for EveryOption {
    fn includes(_: &OptionInfo) -> bool {
        true
    }
}

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Run {
    /// A YAML file that describes the run; flags win over it
    #[arg(value_name = "CONFIG")]
    config: Option<PathBuf>,
    #[command(flatten)]
    overrides: configs::Overrides,
    #[command(flatten)]
    flags: RunFlags,
    /// The form of the result on standard output
    #[arg(long, value_parser = one_of::<Format>())]
    format: Option<Format>,
}

impl Run {
    pub fn run(self) -> Result<ExitCode> {
        let mut given = self.flags.given;
        let _scratch = commands::save_piped_table(&mut given, piped_input)?;
        let _combined = commands::save_combined_labels(&mut given)?;
        if let Some(config) = self.config {
            return configs::run(&[config], &self.overrides, &given, false, self.format);
        }
        ensure!(
            self.overrides.overrides.is_empty(),
            usage("-o sets a key of a config: labelmill run CONFIG.yaml -o KEY=VALUE")
        );
        let job = commands::recall(&given)?;
        console::set_level(job.notice_level());
        given.warn_of_idle(&job);
        ensure!(
            self.format.is_none() || !commands::is_piped(&job),
            usage("with --output -, standard output holds the rows as CSV; leave out --format")
        );
        let (tools, terminal) = (&job.tools, Terminal::new(self.format)?);
        let (engine, mut ending) = (&terminal.engine, Ending::Done);
        if let Some(log) = &tools.summarize_log_errors {
            commands::summarize_errors(log, tools.summarize_log_errors_top)?;
        } else if job.orders.metrics_only {
            for finished in commands::score_again(&job, &given)? {
                terminal.finished(&job, &finished);
            }
        } else if tools.update_models {
            commands::update_models(engine, &job)?;
        } else if tools.timeout_probe {
            ending = commands::probe(engine, &job, &terminal)?;
        } else {
            ending = commands::label(engine, &job, &terminal)?;
        }
        Ok(exit_code(ending))
    }
}

pub fn piped_input() -> labelmill::Result<StdinLock<'static>> {
    let stdin = std::io::stdin();
    if stdin.is_terminal() {
        let message = "`-` stands for standard input, but nothing is piped in";
        return Err(labelmill::ErrorKind::Input.error(message));
    }
    Ok(stdin.lock())
}
