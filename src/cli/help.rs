//! `labelmill help`, and the pages that `-h` and `--help` show for a run, which has too many flags for one list.

use std::process::ExitCode;

use anyhow::{Result, bail};
use clap::{Arg, Args, Command};

use super::run::{EXAMPLES, RunFlags};
use labelmill::job::{Job, Mark, usage};

/// What `-h` lists. The other commands have only their names there.
const FIRST_COMMANDS: [&str; 5] = ["init", "serve", "report", "review", "estimate"];

/// What `--help` lists beside the essential options. Each topic has all of its own.
const EVERYDAY_OPTIONS: [&str; 22] = [
    "labels",
    "id_column",
    "text_column",
    "truth_column",
    "template",
    "sheet",
    "limit",
    "num_samples",
    "base_url",
    "no_auth",
    "system_prompt_file",
    "few_shot_examples",
    "no_explanation",
    "temperature",
    "reasoning_effort",
    "threads",
    "rpm",
    "batch_api",
    "group_by",
    "quiet",
    "overwrite",
    "retry_errors",
];

const STUDY: &str = "\
A study: a model labels every row, a person labels a sample, and that corrects the model's counts.
  labelmill run --input texts.csv --model gpt-6-luna --label_set yes,no --output out.csv
  labelmill review out.csv --rows 200 --output sheet.xlsx      (then fill in its truth column)
  labelmill estimate out.csv --gold sheet.xlsx";

#[derive(Args)]
pub struct Help {
    /// A command, a topic, a run's flag without its dashes, or all for every flag of a run
    #[arg(value_name = "SUBJECT")]
    subject: Vec<String>,
}

impl Help {
    pub fn run(self) -> Result<ExitCode> {
        let Some(subject) = self.subject.first().map(|word| word.to_lowercase()) else {
            contents().print_help()?;
            return Ok(ExitCode::SUCCESS);
        };
        if let Some(mut page) = everyday(&subject) {
            page.print_help()?;
        } else if super::definition().find_subcommand(&subject).is_some() {
            let words = ["labelmill", &subject].into_iter();
            let words = words.chain(self.subject[1..].iter().map(String::as_str));
            // clap gives the page as an error, which the caller prints.
            super::definition().try_get_matches_from(words.chain(["--help"]))?;
        } else if subject == "all" {
            flags_under(|_| true).print_long_help()?;
        } else if let Some(heading) = heading_of(&subject) {
            flags_under(|other| other == heading).print_long_help()?;
        } else {
            bail!(usage(format!(
                "'{subject}' is no command, topic or flag. `labelmill help` lists the commands, and the topics are {}",
                topic_names()
            )));
        }
        Ok(ExitCode::SUCCESS)
    }
}

/// For `-h`: one screen, with the way through a study.
pub fn brief() -> Command {
    let whole = only(super::with_run_flags(), is_essential);
    let names = whole.get_subcommands().map(Command::get_name);
    let others = names.filter(|name| !FIRST_COMMANDS.contains(name)).count();
    whole
        .mut_args(|arg| arg.help_heading(None))
        .mut_subcommands(|command| {
            let is_first = FIRST_COMMANDS.contains(&command.get_name());
            command.hide(!is_first)
        })
        .after_help(format!(
            "{STUDY}\n\n--help has more flags. `labelmill help` lists {others} more commands, and every flag by topic."
        ))
}

/// For `--help`: the everyday flags of `run` or `batch`, or of the program itself if `command` is empty.
pub fn everyday(command: &str) -> Option<Command> {
    let (page, examples) = match command {
        "" => (super::with_run_flags(), format!("{STUDY}\n\n{EXAMPLES}")),
        "run" | "batch" => {
            let page = super::definition().find_subcommand(command)?.clone();
            let page = page.bin_name(format!("labelmill {command}"));
            (page, EXAMPLES.to_owned())
        }
        _ => return None,
    };
    let is_everyday = |arg: &Arg| {
        let name = arg.get_id().as_str();
        is_essential(arg)
            || EVERYDAY_OPTIONS.contains(&name)
            || arg.get_help_heading().is_none_or(str::is_empty)
    };
    Some(only(page, is_everyday).after_help(format!(
        "`labelmill help TOPIC` has the other flags. The topics are {}.\n\n{examples}",
        topic_names()
    )))
}

/// For `labelmill help`: every command and topic.
fn contents() -> Command {
    let line = |heading: &&str| format!("  {:<15}  {heading}\n", topic(heading));
    let topics: String = headings().iter().map(line).collect();
    only(super::with_run_flags(), |_| false).after_help(format!(
        "Topics, which are the flags of a run:\n{topics}\n{STUDY}\n\n\
         `labelmill help COMMAND` and `labelmill help TOPIC` say more."
    ))
}

fn flags_under(is_wanted: impl Fn(&str) -> bool) -> Command {
    let flags = RunFlags::augment_args(Command::new("labelmill"));
    only(flags, |arg| arg.get_help_heading().is_some_and(&is_wanted)).help_template("{all-args}")
}

/// A page that lists no other flags than these.
fn only(command: Command, is_listed: impl Fn(&Arg) -> bool) -> Command {
    command
        .max_term_width(super::MAX_WIDTH)
        .propagate_version(false)
        .disable_help_flag(true)
        .disable_version_flag(true)
        .mut_args(|arg| {
            let is_hidden = arg.is_hide_set() || !is_listed(&arg);
            arg.hide(is_hidden)
        })
}

fn is_essential(arg: &Arg) -> bool {
    Job::option(arg.get_id().as_str()).is_some_and(|option| option.is(Mark::Essential))
}

fn headings() -> Vec<&'static str> {
    let mut headings: Vec<_> = Job::options().iter().map(|option| option.heading).collect();
    headings.dedup();
    headings
}

/// The word that stands for a heading.
fn topic(heading: &str) -> String {
    let mut words = heading.trim_start_matches("Choosing ").split(' ');
    words.next().unwrap_or_default().to_lowercase()
}

fn topic_names() -> String {
    Vec::from_iter(headings().into_iter().map(topic)).join(", ")
}

/// The heading that has this word in it, or this flag under it.
fn heading_of(word: &str) -> Option<&'static str> {
    let has_word = |heading: &&str| heading.split(' ').any(|own| own.eq_ignore_ascii_case(word));
    let flag = || Job::flag(&word.replace('-', "_")).map(|option| option.heading);
    headings().into_iter().find(has_word).or_else(flag)
}
