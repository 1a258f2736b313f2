//! `labelmill validator NAME`: a bundled validator as a program that speaks the protocol.

use std::io::{IsTerminal, stdin, stdout};
use std::process::ExitCode;

use anyhow::Result;
use labelmill_validators::Builtin;

use labelmill::commands::load_builtin;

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
    let checker = load_builtin(builtin)?;
    if stdin().is_terminal() {
        tracing::info!(
            "waiting for protocol messages; to check a run's labels, use --validator_cmd builtin:NAME"
        );
    }
    checker.serve(stdin().lock(), stdout().lock())?;
    Ok(ExitCode::SUCCESS)
}
