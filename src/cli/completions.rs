//! `labelmill completions`: what is generated from the flags' definitions.

use std::fmt::Write as _;
use std::io::Write;
use std::process::ExitCode;

use anyhow::Result;
use clap::{Arg, Args, Command, ValueEnum};
use clap_complete::Shell;
use clap_mangen::Man;

const EXAMPLES: &str = "Examples:
  labelmill completions bash > ~/.local/share/bash-completion/completions/labelmill
  labelmill completions powershell | Out-String | Invoke-Expression
  labelmill completions man > ~/.local/share/man/man1/labelmill.1";

/// What holds for every command.
const GENERAL: &str =
    "Flags with no command mean run. Every long flag takes both _ and -, and none can be abbreviated.
The exit code is 0 when done or stopped at a limit that you set, 1 after a failure, 2 for wrong usage and
130 after an interrupt.";

#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Completions {
    /// A shell; or man for the manual page, markdown for the same in Markdown
    #[arg(value_name = "KIND")]
    kind: Kind,
}

#[derive(Clone, Copy, ValueEnum)]
enum Kind {
    Bash,
    Elvish,
    Fish,
    Powershell,
    Zsh,
    Man,
    Markdown,
}

impl Completions {
    /// `whole` has the flags of a run at its top, too.
    pub fn run(self, mut whole: Command) -> Result<ExitCode> {
        let mut script = |shell| {
            let mut text = Vec::new();
            clap_complete::generate(shell, &mut whole, "labelmill", &mut text);
            text
        };
        let text = match self.kind {
            Kind::Bash => script(Shell::Bash),
            Kind::Elvish => script(Shell::Elvish),
            Kind::Fish => script(Shell::Fish),
            Kind::Powershell => script(Shell::PowerShell),
            Kind::Zsh => script(Shell::Zsh),
            Kind::Man => man(whole)?,
            Kind::Markdown => markdown(whole)?.into_bytes(),
        };
        std::io::stdout().write_all(&text)?;
        Ok(ExitCode::SUCCESS)
    }
}

/// One page, with a section for each command.
fn man(mut whole: Command) -> Result<Vec<u8>> {
    whole.build();
    let about = whole
        .get_about()
        .map(ToString::to_string)
        .unwrap_or_default();
    let (top, mut page) = (
        Man::new(whole.clone().long_about(format!("{about}.\n\n{GENERAL}"))),
        Vec::new(),
    );
    top.render_title(&mut page)?;
    top.render_name_section(&mut page)?;
    writeln!(
        page,
        ".SH SYNOPSIS\n\\fBlabelmill\\fR \\-\\-input FILE [FLAGS]\n.br\n\\fBlabelmill\\fR COMMAND [ARGUMENTS]"
    )?;
    top.render_description_section(&mut page)?;
    for command in commands(&whole) {
        let (man, mut part) = (Man::new(command.clone()), Vec::new());
        man.render_description_section(&mut part)?;
        man.render_options_section(&mut part)?;
        let part = String::from_utf8_lossy(&part)
            .replace(".SH DESCRIPTION\n", "")
            .replace("\n.SH ", "\n.SS ");
        write!(page, ".SH \"{}\"\n{part}", name(command).to_uppercase())?;
        if let Some(examples) = examples(command) {
            let literal = examples
                .replace('\\', "\\e")
                .replace('-', "\\-")
                .replace('\n', "\n\\&");
            writeln!(page, ".SS EXAMPLES\n.nf\n\\&{literal}\n.fi")?;
        }
    }
    Ok(page)
}

fn markdown(mut whole: Command) -> Result<String> {
    whole.build();
    let mut page = format!(
        "# Command reference\n\nThis page is the output of `labelmill completions markdown`.\n\n{}\n\n\
         | Command | Does |\n|---|---|\n",
        GENERAL
            .replace(" run.", " `run`.")
            .replace("_ and -", "`_` and `-`")
    );
    let about = |command: &Command| {
        prose(
            &command
                .get_about()
                .map(ToString::to_string)
                .unwrap_or_default(),
        )
    };
    for command in whole
        .get_subcommands()
        .filter(|command| !command.is_hide_set())
    {
        writeln!(
            page,
            "| [`{0}`](#labelmill-{0}) | {1} |",
            command.get_name(),
            about(command)
        )?;
    }
    for command in commands(&whole) {
        let usage = command.clone().render_usage().to_string();
        let usage = usage.trim_start_matches("Usage: ");
        writeln!(
            page,
            "\n## {}\n\n{}.\n\n```\n{usage}\n```",
            name(command),
            about(command)
        )?;
        let listed = |arg: &&Arg| {
            !arg.is_hide_set() && !["help", "version"].contains(&arg.get_id().as_str())
        };
        let mut arguments: Vec<&Arg> = command.get_arguments().filter(listed).collect();
        arguments.sort_by_key(|arg| {
            (
                !arg.is_positional(),
                arg.get_display_order(),
                arg.get_id().as_str().len(),
            )
        });
        let headings: Vec<_> = arguments.iter().map(|arg| arg.get_help_heading()).collect();
        arguments.sort_by_key(|arg| {
            headings
                .iter()
                .position(|heading| *heading == arg.get_help_heading())
        });
        for group in arguments.chunk_by(|a, b| a.get_help_heading() == b.get_help_heading()) {
            if let Some(heading) = group[0]
                .get_help_heading()
                .filter(|heading| !heading.is_empty())
            {
                writeln!(page, "\n### {heading}")?;
            }
            page += "\n| Argument | Does |\n|---|---|\n";
            for arg in group {
                writeln!(
                    page,
                    "| `{}` | {} |",
                    spelling(arg).replace('|', "\\|"),
                    meaning(arg)
                )?;
            }
        }
        if let Some(examples) = examples(command) {
            writeln!(page, "\n```\n{examples}\n```")?;
        }
    }
    Ok(page)
}

/// Every command below `parent`, depth first.
fn commands(parent: &Command) -> Vec<&Command> {
    let shown = parent
        .get_subcommands()
        .filter(|command| !command.is_hide_set());
    shown
        .flat_map(|command| [vec![command], commands(command)].concat())
        .collect()
}

fn name(command: &Command) -> &str {
    command.get_bin_name().unwrap_or(command.get_name())
}

fn examples(command: &Command) -> Option<String> {
    let text = command
        .get_after_long_help()
        .or(command.get_after_help())?
        .to_string();
    let lines = text.trim_start_matches("Examples:\n").lines();
    Some(
        lines
            .map(|line| line.strip_prefix("  ").unwrap_or(line))
            .collect::<Vec<_>>()
            .join("\n"),
    )
}

fn spelling(arg: &Arg) -> String {
    match arg.get_short().filter(|_| arg.get_long().is_some()) {
        Some(short) => format!("-{short}, {arg}"),
        None => arg.to_string(),
    }
}

fn meaning(arg: &Arg) -> String {
    let mut text = prose(&arg.get_help().map(ToString::to_string).unwrap_or_default());
    if arg.get_num_args().is_some_and(|count| count.takes_values()) {
        let values: Vec<_> = arg
            .get_possible_values()
            .iter()
            .map(|value| format!("`{}`", value.get_name()))
            .collect();
        if !values.is_empty() {
            text += &format!(" [one of {}]", values.join(", "));
        }
        if let Some(default) = arg
            .get_default_values()
            .first()
            .filter(|_| !arg.is_hide_default_value_set())
        {
            text += &format!(" [default: `{}`]", default.display());
        }
    }
    text
}

/// Help text that stays itself in a Markdown table.
fn prose(text: &str) -> String {
    text.replace('\\', "\\\\")
        .replace('|', "\\|")
        .replace('<', "\\<")
        .replace('*', "\\*")
        .replace('\n', " ")
}
