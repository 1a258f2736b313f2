//! `labelmill run`, which is also what `labelmill` with flags alone means.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, ensure};

use super::configs;
use super::flags::{Flags, Offer};
use crate::catalogue;
use crate::job::{Mark, OptionInfo, usage};
use crate::run::{self, Context, Ending};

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

pub const MORE_HELP: &str = "--help lists every flag, with examples.";

/// The flags of a run.
pub type RunFlags = Flags<EveryOption>;

pub struct EveryOption;

impl Offer for EveryOption {
    fn includes(_: &OptionInfo) -> bool {
        true
    }

    fn adapt(flag: clap::Arg, option: &OptionInfo) -> clap::Arg {
        flag.hide_short_help(!option.is(Mark::Essential))
    }
}

#[derive(clap::Args)]
#[command(after_help = MORE_HELP, after_long_help = EXAMPLES)]
pub struct Run {
    /// A YAML file that describes the run; flags win over it
    #[arg(value_name = "CONFIG")]
    config: Option<PathBuf>,
    #[command(flatten)]
    overrides: configs::Overrides,
    #[command(flatten)]
    flags: RunFlags,
}

impl Run {
    pub fn run(self) -> Result<ExitCode> {
        let given = self.flags.given;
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
