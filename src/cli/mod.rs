//! Words in, exit code out. Each subcommand has a file here.

mod agree;
mod batch;
mod bundle;
mod compare;
mod completions;
mod configs;
mod console;
mod dashboard;
mod destination;
mod estimate;
mod flags;
mod hub;
mod init;
mod listening;
mod machine;
mod merge;
mod methods;
mod models;
mod reading;
mod regrade;
mod regress;
mod report;
mod review;
mod run;
mod serve;
mod spelling;
mod status;
mod system;
mod terminal;
mod tune;
mod validator;

use std::ffi::OsString;
use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
use tracing::Level;

/// Label the rows of a table with language models, and say how far the labels can be trusted.
#[derive(Parser)]
#[command(
    name = "labelmill",
    version,
    propagate_version = true,
    max_term_width = 110,
    disable_help_subcommand = true
)]
#[command(override_usage = "labelmill --input FILE [FLAGS]\n       labelmill COMMAND [ARGUMENTS]")]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Label and score; this is also what flags alone mean
    Run(run::Run),
    /// Write sample data, example experiments and .env.example
    Init(init::Init),
    /// Do a whole study in the browser
    Serve(serve::Serve),
    /// Check a YAML config without running it
    Validate(configs::Validate),
    /// Run several YAML configs
    Batch(batch::Batch),
    /// Show how far a run is, and whether it is still running
    Status(status::Status),
    /// Stop a run from another terminal, as Ctrl-C does
    Cancel(status::Cancel),
    /// Show the scores of a finished run, or of a folder of runs
    Report(report::Report),
    /// Say whether one run really beats another
    Compare(compare::Compare),
    /// Make one offline web page of all runs, with a command builder
    Dashboard(dashboard::Dashboard),
    /// Draw rows for a person to label, or put their labels in place
    Review(review::Review),
    /// Estimate each label's share, corrected with a few gold labels
    Estimate(estimate::Estimate),
    /// Fit a regression on a model's labels, corrected with a few gold labels
    Regress(regress::Regress),
    /// Measure agreement among coders, and whether a model may replace one
    Agree(agree::Agree),
    /// Write the methods section of a paper from a run's files
    Methods(methods::Methods),
    /// Improve a codebook from its mistakes on gold rows
    Tune(tune::Tune),
    /// Score stored answers with another scorer
    Regrade(regrade::Regrade),
    /// Join the outputs of a run's shards
    Merge(merge::Merge),
    /// Gather runs with their inputs and logs, for others to check
    Bundle(bundle::Bundle),
    /// Check a bundle
    Verify(bundle::Verify),
    /// Fetch, check and unpack a bundle
    Download(bundle::Download),
    /// Upload a run to a hub
    Publish(hub::Publish),
    /// Keep a shared leaderboard
    Hub(hub::Hub),
    /// List the providers, or the models of one
    Models(models::Models),
    /// Show the benchmarks that a config can name
    #[command(alias = "list_benchmarks")]
    ListBenchmarks(machine::ListBenchmarks),
    /// Show versions, keys found, proxies and sandboxes
    #[command(visible_alias = "env")]
    Doctor(machine::Doctor),
    /// Print shell completions, or the manual page
    Completions(completions::Completions),
    /// Run a bundled validator on standard input and output
    Validator(validator::Args),
}

impl Command {
    fn run(self) -> anyhow::Result<ExitCode> {
        match self {
            Self::Run(run) => run.run(),
            Self::Init(init) => init.run(),
            Self::Serve(serve) => serve.run(),
            Self::Merge(merge) => merge.run(),
            Self::Completions(completions) => completions.run(with_run_flags()),
            Self::Models(models) => models.run(),
            Self::Validate(validate) => validate.run(),
            Self::Batch(batch) => batch.run(),
            Self::Regrade(regrade) => regrade.run(),
            Self::ListBenchmarks(list) => list.run(),
            Self::Tune(tune) => tune.run(),
            Self::Validator(args) => validator::run(args),
            Self::Report(report) => report.run(),
            Self::Compare(compare) => compare.run(),
            Self::Dashboard(dashboard) => dashboard.run(),
            Self::Review(review) => review.run(),
            Self::Estimate(estimate) => estimate.run(),
            Self::Regress(regress) => regress.run(),
            Self::Agree(agree) => agree.run(),
            Self::Methods(methods) => methods.run(),
            Self::Status(status) => status.run(),
            Self::Cancel(cancel) => cancel.run(),
            Self::Bundle(bundle) => bundle.run(),
            Self::Verify(verify) => verify.run(),
            Self::Download(download) => download.run(),
            Self::Publish(publish) => publish.run(),
            Self::Hub(hub) => hub.run(),
            Self::Doctor(doctor) => doctor.run(),
        }
    }
}

/// The whole command line, with every spelling of every flag.
fn definition() -> clap::Command {
    spelling::with_aliases(Cli::command())
}

/// The command line as its help shows it, with the flags of a run at the top.
fn with_run_flags() -> clap::Command {
    let about = Cli::command().get_about().cloned().unwrap_or_default();
    <run::RunFlags as clap::Args>::augment_args(definition())
        .about(about)
        .long_about(None)
        .after_help(run::MORE_HELP)
        .after_long_help(run::EXAMPLES)
}

/// Flags alone mean `run`, so that a dhAIBench command works with the program's name changed.
fn parse(mut words: Vec<OsString>) -> Result<Cli, clap::Error> {
    words
        .iter_mut()
        .filter(|word| *word == "-updatemodels")
        .for_each(|word| *word = "--update_models".into());
    let first = words.get(1).map(|word| word.to_string_lossy().into_owned());
    let mut command = match first.as_deref() {
        None | Some("-h" | "--help") => with_run_flags(),
        Some(flag) if flag.starts_with('-') && !["-V", "--version"].contains(&flag) => {
            words.insert(1, "run".into());
            definition()
        }
        Some(_) => definition(),
    };
    if words.iter().any(|word| word == "-h") {
        command = one_screen(command);
    }
    Cli::from_arg_matches(&command.try_get_matches_from(words)?)
}

/// For `-h`: its few flags need no headings, and the rarer subcommands only their names.
fn one_screen(command: clap::Command) -> clap::Command {
    const COMMON: [&str; 7] = [
        "init",
        "status",
        "report",
        "compare",
        "dashboard",
        "estimate",
        "serve",
    ];
    let names = command.get_subcommands().map(clap::Command::get_name);
    let others: Vec<_> = names.filter(|name| !COMMON.contains(name)).collect();
    let more = format!(
        "Other commands: {}.\n--help lists every flag, with examples.",
        others.join(", ")
    );
    let plain = |command: clap::Command| command.mut_args(|arg| arg.help_heading(None));
    plain(command)
        .mut_subcommand("run", plain)
        .after_help(more)
        .mut_subcommands(|subcommand| {
            let is_common = COMMON.contains(&subcommand.get_name());
            subcommand.hide(!is_common)
        })
}

/// The command line, with the program's name first.
static WORDS: std::sync::OnceLock<Vec<OsString>> = std::sync::OnceLock::new();

/// Runs a command line as this process's own.
pub fn main(words: Vec<OsString>) -> ExitCode {
    system::hide_panics_on_damaged_files();
    let words = WORDS.get_or_init(|| words);
    labelmill::with_notices(Level::DEBUG, console::show_notice, || {
        let parsed = parse(words.clone());
        let result = parsed.map_err(Into::into).and_then(|cli| cli.command.run());
        result.unwrap_or_else(fail)
    })
}

fn typed_words() -> Vec<String> {
    let words = WORDS.get().into_iter().flatten();
    words.map(|word| word.to_string_lossy().into()).collect()
}

/// Shows an error, and gives its exit code. A closed pipe means that the reader has seen enough.
fn fail(error: anyhow::Error) -> ExitCode {
    if let Some(usage) = error.downcast_ref::<clap::Error>() {
        let _ = usage.print();
        return ExitCode::from(if usage.use_stderr() { 2 } else { 0 });
    }
    let error = labelmill::Error::from(error);
    if error.io_kind() == Some(std::io::ErrorKind::BrokenPipe) {
        return ExitCode::SUCCESS;
    }
    if error.kind() == labelmill::ErrorKind::Usage {
        let _ = usage_error(&error).print();
        return ExitCode::from(2);
    }
    tracing::error!("{error}");
    if error.kind() == labelmill::ErrorKind::Cancelled {
        return ExitCode::from(130);
    }
    ExitCode::FAILURE
}

fn usage_error(error: &labelmill::Error) -> clap::Error {
    let message = format!("{}\n", labelmill::figures::printable(&error.to_string()));
    clap::Error::raw(clap::error::ErrorKind::ValueValidation, message)
}
