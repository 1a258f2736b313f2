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
mod help;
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
mod slips;
mod spelling;
mod status;
mod system;
mod terminal;
mod tune;
mod validator;

use std::ffi::OsString;
use std::io::Write;
use std::process::ExitCode;

use clap::error::ErrorKind;
use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
use tracing::Level;

/// The widest that help is wrapped to, in characters.
const MAX_WIDTH: usize = 110;

/// Label the rows of a table with language models, and say how far the labels can be trusted.
#[derive(Parser)]
#[command(
    name = "labelmill",
    version,
    propagate_version = true,
    max_term_width = MAX_WIDTH,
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
    /// Show the help of a command, or the flags of a topic
    Help(help::Help),
}

impl Command {
    fn run(self) -> anyhow::Result<ExitCode> {
        match self {
            Self::Run(run) => run.run(),
            Self::Help(help) => help.run(),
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
}

/// Flags alone mean `run`, so that a dhAIBench command works with the program's name changed.
fn execute(mut words: Vec<OsString>) -> anyhow::Result<ExitCode> {
    words
        .iter_mut()
        .filter(|word| *word == "-updatemodels")
        .for_each(|word| *word = "--update_models".into());
    let Some(first) = words.get(1).map(|word| word.to_string_lossy().into_owned()) else {
        write!(std::io::stderr(), "{}", help::brief().render_help())?;
        return Ok(ExitCode::from(2));
    };
    let is_flag = first.starts_with('-') && !["-V", "--version"].contains(&first.as_str());
    if is_flag {
        words.insert(1, "run".into());
    }
    let is_run = is_flag || first == "run";
    let error = match definition().try_get_matches_from(&words) {
        Ok(matches) => return Cli::from_arg_matches(&matches)?.command.run(),
        Err(error) => error,
    };
    let page = match error.kind() {
        ErrorKind::DisplayHelp if is_run && words.contains(&"-h".into()) => Some(help::brief()),
        ErrorKind::DisplayHelp => help::everyday(if is_flag { "" } else { &first }),
        _ => None,
    };
    let mut page = page.ok_or_else(|| slips::explain(error, &typed_words(), is_run))?;
    page.print_help()?;
    Ok(ExitCode::SUCCESS)
}

/// The command line, with the program's name first.
static WORDS: std::sync::OnceLock<Vec<OsString>> = std::sync::OnceLock::new();

/// Runs a command line as this process's own.
pub fn main(words: Vec<OsString>) -> ExitCode {
    system::hide_panics_on_damaged_files();
    let words = WORDS.get_or_init(|| words);
    labelmill::with_notices(Level::DEBUG, console::show_notice, || {
        execute(words.clone()).unwrap_or_else(|error| {
            let code = fail(error);
            if let Some(hint) = slips::hint(&typed_words()).filter(|_| code != ExitCode::SUCCESS) {
                let _ = writeln!(
                    std::io::stderr(),
                    "tip: {}",
                    labelmill::figures::printable(&hint)
                );
            }
            code
        })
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
    clap::Error::raw(ErrorKind::ValueValidation, message)
}
