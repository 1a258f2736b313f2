//! Options that say what to do this once. `--resume` never brings them back.

use std::path::PathBuf;

use clap::{ArgAction, ArgGroup, Args};
use serde::Serialize;

use super::values;

#[derive(Clone, Debug, Args, Serialize)]
#[command(rename_all = "snake_case", next_help_heading = "Resuming and redoing")]
#[command(group(ArgGroup::new("mode").args(["resume", "metrics_only", "timeout_probe", "update_models", "summarize_log_errors"])))]
pub struct Orders {
    /// Show the plan, the first prompt and an estimate; send and write nothing
    #[arg(long, conflicts_with_all = ["metrics_only", "timeout_probe", "update_models", "summarize_log_errors"])]
    #[serde(skip)]
    pub dry_run: bool,
    /// Go on with the run that wrote --output, under its own settings
    #[arg(long, requires = "output", conflicts_with_all = ["load_params", "overwrite"])]
    #[serde(skip)]
    pub resume: bool,
    /// Replace an existing output and its log
    #[arg(long, visible_alias = "redo-all", alias = "redo_all")]
    #[serde(skip)]
    pub overwrite: bool,
    /// With --resume: ask again the rows that are unclassified
    #[arg(long, alias = "unlcassified")]
    #[serde(skip)]
    pub unclassified: bool,
    /// Go on asking unclassified rows until none is left or nothing changes
    #[arg(long)]
    pub repeat_unclassified: bool,
    /// With --resume: ask again the rows that failed through no fault of the model's
    #[arg(long)]
    #[serde(skip)]
    pub retry_errors: bool,
    /// With --resume: ask again the rows whose text has changed in the input
    #[arg(long)]
    #[serde(skip)]
    pub redo_changed: bool,
    /// With --resume: ask this row, or this sample of it, again
    #[arg(long, value_name = "ID[:INDEX]", num_args = 1..)]
    #[serde(skip)]
    pub replace_slot: Vec<String>,
    /// Ask only these rows
    #[arg(long, value_name = "ID", num_args = 1..)]
    #[serde(skip)]
    pub only: Vec<String>,
    /// Stop after N new answers
    #[arg(long, value_name = "N")]
    #[serde(skip)]
    pub max_new: Option<usize>,
    /// Start a new run with the settings stored in a metrics file
    #[arg(long, value_name = "FILE")]
    #[serde(
        serialize_with = "values::store_path",
        skip_serializing_if = "Option::is_none"
    )]
    pub load_params: Option<PathBuf>,
    /// Score the outputs given as --input again, asking nothing; with none, rebuild the agreement files
    #[arg(long, conflicts_with = "no_metrics")]
    #[serde(skip)]
    pub metrics_only: bool,
    /// Set for a config: resuming with another model or prompt is an error, and not just a warning.
    #[arg(skip)]
    #[serde(skip)]
    pub keeps_configuration: bool,
}

impl Orders {
    /// The first flag given that only makes sense for an existing output.
    pub fn needing_resume(&self) -> Option<&'static str> {
        let flags = [
            (self.unclassified, "--unclassified"),
            (self.retry_errors, "--retry_errors"),
            (self.redo_changed, "--redo_changed"),
            (!self.replace_slot.is_empty(), "--replace_slot"),
        ];
        flags
            .into_iter()
            .find_map(|(given, flag)| given.then_some(flag))
    }
}

#[derive(Clone, Debug, Args)]
#[command(rename_all = "snake_case", next_help_heading = "Tools")]
pub struct Tools {
    /// Count the errors in a prompt log
    #[arg(long, value_name = "LOG")]
    pub summarize_log_errors: Option<PathBuf>,
    /// How many of the worst rows to list
    #[arg(long, value_name = "N", default_value_t = 20)]
    pub summarize_log_errors_top: usize,
    /// Find out why requests time out, by repeating the first rows under several loads
    #[arg(long)]
    pub timeout_probe: bool,
    /// How many rows the probe repeats
    #[arg(long, value_name = "N", default_value_t = 60, value_parser = values::count)]
    pub timeout_probe_size: usize,
    /// How often it repeats them under each load
    #[arg(long, value_name = "N", default_value_t = 2, value_parser = values::count)]
    pub timeout_probe_repeats: usize,
    /// Where its files go [default: output/timeout_probe under the data root]
    #[arg(long, value_name = "FOLDER")]
    pub timeout_probe_output_dir: Option<PathBuf>,
    /// Also try your load with a timeout of at least 120 seconds (the default)
    #[arg(long, action = ArgAction::Set, default_value_t = true)]
    pub timeout_probe_relaxed: bool,
    /// Write dhAIBench's catalogue of each provider's models
    #[arg(long)]
    pub update_models: bool,
    /// Where the catalogue goes
    #[arg(long, value_name = "FILE", default_value = "config_models.js")]
    pub models_output: PathBuf,
    /// Update only these providers [default: all that have a key]
    #[arg(long, value_name = "NAME", num_args = 1..)]
    pub models_providers: Vec<String>,
}
