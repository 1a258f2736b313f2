//! Options that say what to do this once. `--resume` never brings them back.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Mark::*;
use super::option::options;

options! {
    /// What to do this once.
    pub struct Orders ("Resuming and redoing") {
        /// Show the plan, the first prompt and an estimate; send and write nothing
        #[option(
            conflicts(&["metrics_only", "timeout_probe", "update_models", "summarize_log_errors"]),
            marks(&[Essential, NotStored])
        )]
        pub dry_run: bool,
        /// Go on with the run that wrote --output, under its own settings
        #[option(
            conflicts(&["load_params", "overwrite", "metrics_only", "timeout_probe", "update_models", "summarize_log_errors"]),
            marks(&[Essential, NotStored])
        )]
        pub resume: bool,
        /// Replace an existing output and its log; also --redo-all
        #[option(alias("redo_all"), marks(&[ForRegrade, NotStored]))]
        pub overwrite: bool,
        /// What to do if the output exists; resume lets a script repeat its command
        #[option(value("WHAT"), marks(&[NotStored]))]
        pub if_exists: IfExists = IfExists::Stop,
        /// With --resume: ask again the rows that are unclassified
        #[option(alias("unlcassified"), marks(&[NotStored]))]
        pub unclassified: bool,
        /// Go on asking unclassified rows until none is left or nothing changes
        #[option(marks(&[NotResumed]))]
        pub repeat_unclassified: bool,
        /// With --resume: ask again the rows that failed through no fault of the model's
        #[option(marks(&[NotStored]))]
        pub retry_errors: bool,
        /// With --resume: ask again the rows whose text has changed in the input
        #[option(marks(&[NotStored]))]
        pub redo_changed: bool,
        /// With --resume: ask this row, or this sample of it, again
        #[option(value("ID[:INDEX]"), marks(&[NotStored, Several]))]
        pub replace_slot: Vec<String>,
        /// Ask only these rows; gold stands for all that have a gold label
        #[option(value("ID"), marks(&[NotStored, Several]))]
        pub only: Vec<String>,
        /// Stop after N new answers
        #[option(value("N"), marks(&[NotStored]))]
        pub max_new: Option<usize>,
        /// Start a new run with the settings stored in a metrics file
        #[option(value("FILE"), marks(&[NotResumed]))]
        pub load_params: Option<PathBuf>,
        /// Score the outputs given as --input again, asking nothing; with none, rebuild the agreement files
        #[option(
            conflicts(&["no_metrics", "timeout_probe", "update_models", "summarize_log_errors"]),
            marks(&[NotStored])
        )]
        pub metrics_only: bool,
    }
    and {
        /// Set for a config and by `if_exists`: resuming with another model or prompt is an error, and not just a warning.
        pub keeps_configuration: bool,
    }
}

/// What a run does if its output exists.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum IfExists {
    /// Stop with an error
    Stop,
    /// Go on with it, if its settings are the same; with no --output, find it by the settings and the rows
    Resume,
    /// Start again
    Overwrite,
}

impl Orders {
    /// The first flag given that only makes sense for an existing output.
    pub(crate) fn needing_resume(&self) -> Option<&'static str> {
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

options! {
    /// dhAIBench's tools, which are flags of a run.
    pub struct Tools ("Tools") {
        /// Count the errors in a prompt log
        #[option(value("LOG"), marks(&[NotStored]))]
        pub summarize_log_errors: Option<PathBuf>,
        /// How many of the worst rows to list
        #[option(value("N"), parent("summarize_log_errors"), marks(&[NotStored]))]
        pub summarize_log_errors_top: usize = 20,
        /// Find out why requests time out, by repeating the first rows under several loads
        #[option(
            conflicts(&["update_models", "summarize_log_errors"]),
            marks(&[NotForHarness, NotStored])
        )]
        pub timeout_probe: bool,
        /// How many rows the probe repeats
        #[option(value("N"), at_least(1), parent("timeout_probe"), marks(&[NotStored]))]
        pub timeout_probe_size: usize = 60,
        /// How often it repeats them under each load
        #[option(value("N"), at_least(1), parent("timeout_probe"), marks(&[NotStored]))]
        pub timeout_probe_repeats: usize = 2,
        /// Where its files go [default: output/timeout_probe under the data root]
        #[option(value("FOLDER"), parent("timeout_probe"), marks(&[NotStored]))]
        pub timeout_probe_output_dir: Option<PathBuf>,
        /// Also try your load with a timeout of at least 120 seconds (the default)
        #[option(parent("timeout_probe"), marks(&[NotStored, Negatable]))]
        pub timeout_probe_relaxed: bool = true,
        /// Write dhAIBench's catalogue of each provider's models
        #[option(conflicts(&["summarize_log_errors"]), marks(&[NotStored]))]
        pub update_models: bool,
        /// Where the catalogue goes
        #[option(value("FILE"), parent("update_models"), marks(&[NotStored]))]
        pub models_output: PathBuf = "config_models.js".into(),
        /// Update only these providers [default: all that have a key]
        #[option(value("NAME"), parent("update_models"), marks(&[NotStored, Several]))]
        pub models_providers: Vec<String>,
    }
}
