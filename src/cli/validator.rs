//! `labelmill validator NAME`: what `--validator_cmd builtin:NAME` runs.

use std::io::{IsTerminal, stdin, stdout};
use std::process::ExitCode;

use anyhow::{Context, Result};
use labelmill_validators::Builtin;

use crate::dataset::read_text;

const EXAMPLE: &str = "\
Example:
  labelmill --input in.csv --model M --validator_cmd builtin:lemma --validator_args \"--lexicon words.txt\"";

#[derive(clap::Args)]
#[command(after_help = EXAMPLE, arg_required_else_help = true)]
pub struct Args {
    #[command(flatten)]
    builtin: Builtin,
}

pub fn run(Args { builtin }: Args) -> Result<ExitCode> {
    let path = builtin.lexicon().to_owned();
    let text =
        read_text(&path).context("--lexicon must name your own lexicon (none is bundled)")?;
    let checker = builtin
        .load(&text)
        .with_context(|| format!("cannot use the lexicon {}", path.display()))?;
    if stdin().is_terminal() {
        tracing::info!(
            "waiting for protocol messages; to check a run's labels, use --validator_cmd builtin:NAME"
        );
    }
    checker.serve(stdin().lock(), stdout().lock())?;
    Ok(ExitCode::SUCCESS)
}
