//! Every long flag takes both `_` and `-`.

use clap::{Arg, Command};

/// Gives each flag of `command` and its subcommands its other spellings.
pub fn with_aliases(command: Command) -> Command {
    command.mut_args(respell).mut_subcommands(with_aliases)
}

fn respell(arg: Arg) -> Arg {
    let Some(long) = arg.get_long() else {
        return arg;
    };
    let mut others = vec![long.replace('_', "-"), long.replace('-', "_")];
    others.retain(|other| other != long);
    arg.aliases(others)
}
