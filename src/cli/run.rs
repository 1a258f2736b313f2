//! `labelmill run`, which is also what `labelmill` with flags alone means.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use clap::{ArgMatches, Command, FromArgMatches};

use super::configs;
use crate::catalogue;
use crate::job::{Job, Settings, usage, with_twins};
use crate::run::{self, Context, Ending};

pub const EXAMPLES: &str = "\
Examples:
  labelmill --input data/input/support_tickets.csv
      Label and score a sample with the offline baseline: no key, no network.
  labelmill --input reviews.csv --model gpt-5-mini --label_set positive,negative --sample 50 --dry_run
      See the plan, the prompt and the cost of a trial on 50 rows.
  labelmill --input reviews.csv --provider anthropic --model claude-haiku-4-5 --label_set @codebook.txt --output out.csv
      Label every row, as fast as the provider allows.
  labelmill --resume --output out.csv --retry_errors
      Go on after a stop, and ask the failed rows again.
  labelmill compare out.csv other.csv
      See whether one run really beats another.";

/// The flags that `-h` shows.
const ESSENTIAL: [&str; 10] = [
    "input",
    "output",
    "model",
    "provider",
    "system_prompt",
    "label_set",
    "sample",
    "max_cost",
    "dry_run",
    "resume",
];

/// The flags of a run, as they were typed.
pub struct Flags(pub Settings);

impl clap::Args for Flags {
    fn augment_args(command: Command) -> Command {
        let about = command.get_about().cloned();
        let command = with_twins(Job::augment_args(command))
            .args_override_self(true)
            .next_help_heading(None);
        let names: Vec<_> = Settings::names().collect();
        let is_extra = |name: &str| {
            names.contains(&name.trim_start_matches("no-")) && !ESSENTIAL.contains(&name)
        };
        let command = command.mut_args(|arg| {
            if is_extra(arg.get_id().as_str()) {
                arg.hide_short_help(true)
            } else {
                arg
            }
        });
        command
            .about(about.unwrap_or_default())
            .long_about(None)
            .after_help("--help lists every flag, with examples.")
            .after_long_help(EXAMPLES)
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl FromArgMatches for Flags {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        Ok(Self(Settings::typed(matches)))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|flags| *self = flags)
    }
}

#[derive(clap::Args)]
pub struct Run {
    /// A YAML file that describes the run; flags win over it
    #[arg(value_name = "CONFIG")]
    config: Option<PathBuf>,
    #[command(flatten)]
    overrides: configs::Overrides,
    #[command(flatten)]
    flags: Flags,
}

impl Run {
    pub fn run(self) -> Result<ExitCode> {
        let given = self.flags.0;
        if let Some(config) = &self.config {
            return configs::run(&[config], &self.overrides, &given, false).map(exit_code);
        }
        ensure!(
            self.overrides.overrides.is_empty(),
            usage("-o sets a key of a config: labelmill run CONFIG.yaml -o KEY=VALUE")
        );
        let mut spec = run::recall(&given)?;
        let _scratch = run::save_piped_table(&mut spec)?;
        crate::console::start(spec.notice_level());
        given.warn_of_idle(&spec);
        let tools = &spec.tools;
        if let Some(log) = &tools.summarize_log_errors {
            run::summarize_errors(log, tools.summarize_log_errors_top)?;
        } else if spec.orders.metrics_only {
            run::score_again(&spec, &given)?;
        } else if tools.update_models {
            let (settings, env) = (spec.provider_settings(), Context::new()?.env);
            run::block_on(catalogue::update(
                &tools.models_output,
                &tools.models_providers,
                &settings,
                &env,
            ))?;
        } else if tools.timeout_probe {
            return run::block_on(run::probe(&spec, &Context::new()?)).map(exit_code);
        } else {
            return run::block_on(run::execute(&spec, &Context::new()?)).map(exit_code);
        }
        Ok(ExitCode::SUCCESS)
    }
}

pub fn exit_code(ending: Ending) -> ExitCode {
    ExitCode::from(if ending == Ending::Interrupted {
        130
    } else {
        0
    })
}
