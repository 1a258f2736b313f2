//! Options about the exchange with the model: the prompt, the pace, the checks and the record of it.

use std::path::PathBuf;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tracing::Level;

use super::Mark::*;
use super::option::options;
use super::values;
use crate::record::Layout;

options! {
    /// What the model is told.
    pub struct Prompting ("Prompt") {
        /// Your instructions to the model; \n is a line break
        #[option(value("TEXT"), alternative("prompt"), marks(&[Essential, FreeText]))]
        pub system_prompt: Option<String>,
        /// The instructions in base64
        #[option(value("BASE64"), conflicts(&["system_prompt"]), alternative("prompt"))]
        pub system_prompt_b64: Option<String>,
        /// The instructions in a text file
        #[option(
            value("FILE"),
            conflicts(&["system_prompt", "system_prompt_b64"]),
            alternative("prompt"),
            marks(&[NotStored])
        )]
        pub system_prompt_file: Option<PathBuf>,
        /// The labels allowed: a,b,c or @CODEBOOK, or truth for the input's gold labels
        #[option(value("LABELS"), alternative("questions"), marks(&[Essential, FreeText]))]
        pub label_set: Option<String>,
        /// Several questions for each row, in a YAML file or a spreadsheet
        #[option(value("FILE"), conflicts(&["label_set"]), alternative("questions"), marks(&[Essential]))]
        pub codebook: Option<PathBuf>,
        /// The codebook itself, as YAML or JSON
        #[option(value("TEXT"), conflicts(&["label_set"]), alternative("questions"), marks(&[FreeText]))]
        pub codebook_text: Option<String>,
        /// Show the model N labelled rows as examples
        #[option(value("N"))]
        pub few_shot_examples: usize,
        /// Show each row the N labelled rows that are most like it
        #[option(value("N"), marks(&[NotForHarness]))]
        pub few_shot_similar: usize,
        /// Take the examples from this table; all of its labelled rows, unless --few_shot_examples or --few_shot_similar says how many
        #[option(value("FILE"))]
        pub few_shot_file: Option<PathBuf>,
        /// Spread the examples evenly over the labels
        pub few_shot_balanced: bool,
        /// compact costs fewer tokens
        #[option(value("LAYOUT"))]
        pub prompt_layout: Layout = Layout::Standard,
        /// Ask the model to think step by step
        pub enable_cot: bool,
        /// Ask for no explanation
        pub no_explanation: bool,
    }
}

options! {
    /// Speed and retries.
    #[derive(PartialEq)]
    pub struct Pacing ("Speed and retries") {
        /// The most requests in flight [default: as many as the provider bears]
        #[option(value("N"), at_least(1), marks(&[PerModel, ForRegrade]))]
        pub threads: Option<usize>,
        /// The most requests a minute
        #[option(value("N"), positive(), marks(&[PerModel, ForRegrade]))]
        pub rpm: Option<f64>,
        /// The most tokens a minute
        #[option(value("N"), positive(), marks(&[PerModel, ForRegrade]))]
        pub tpm: Option<f64>,
        /// The least time between the starts of two requests
        #[option(value("MILLISECONDS"), marks(&[PerModel]))]
        pub request_interval_ms: u64,
        /// A row's attempts in all; waiting for a rate limit costs none
        #[option(value("N"), marks(&[ForRegrade]))]
        pub max_retries: u32 = 3,
        /// The first pause after a transport fault; later ones grow
        #[option(value("SECONDS"), at_least(0), marks(&[ForRegrade]))]
        pub retry_delay: f64 = 1.0,
        /// The time allowed for a whole exchange (900 by default with --service_tier flex); 0 is no limit
        #[option(value("SECONDS"), marks(&[PerModel, ForRegrade]))]
        pub request_timeout_seconds: f64 = 600.0,
        /// How long to wait for a provider that is down before stopping
        #[option(value("SECONDS"), at_least(0))]
        pub outage_patience_seconds: f64 = 600.0,
    }
}

impl Pacing {
    pub(crate) fn timeout(&self) -> Option<Duration> {
        (self.request_timeout_seconds > 0.0).then(|| values::seconds(self.request_timeout_seconds))
    }

    pub(crate) fn first_pause(&self) -> Duration {
        values::seconds(self.retry_delay)
    }

    pub(crate) fn patience(&self) -> Duration {
        values::seconds(self.outage_patience_seconds)
    }
}

options! {
    /// A program that checks each answer.
    pub struct Validation ("Validators") {
        /// A program that checks each answer, or builtin:lemma, builtin:old-english, builtin:modern-english
        #[option(value("PROGRAM"))]
        pub validator_cmd: Option<PathBuf>,
        /// Its arguments, as one quoted string
        #[option(value("TEXT"), parent("validator_cmd"), marks(&[FreeText]))]
        pub validator_args: String,
        /// How many copies of it to run
        #[option(value("N"), at_least(1), parent("validator_cmd"))]
        pub validator_processes: usize = 1,
        /// The time it has for one answer
        #[option(value("SECONDS"), positive(), parent("validator_cmd"))]
        pub validator_timeout: f64 = 5.0,
        /// The most suggestions passed on to the model; 0 is no limit
        #[option(value("N"), parent("validator_cmd"))]
        pub validator_prompt_max_candidates: i64 = 50,
        /// The most characters of that message; 0 is no limit
        #[option(value("N"), parent("validator_cmd"))]
        pub validator_prompt_max_chars: i64 = 8000,
        /// What becomes of a row whose last attempt it rejects
        #[option(value("POLICY"), parent("validator_cmd"))]
        pub validator_exhausted_policy: Exhausted = Exhausted::AcceptBlankConfidence,
        /// Show every line that is exchanged with it
        #[option(parent("validator_cmd"))]
        pub validator_debug: bool,
    }
    and {
        /// Set by [`Job::validate_with`](super::Job::validate_with).
        pub function: Option<super::Function>,
    }
}

impl Validation {
    pub(crate) fn timeout(&self) -> Duration {
        values::seconds(self.validator_timeout)
    }
}

/// What becomes of a row whose last attempt the validator rejects.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Exhausted {
    /// Keep the last label, with no confidence
    AcceptBlankConfidence,
    /// Leave the row unclassified
    Unclassified,
    /// Stop the run
    Error,
}

options! {
    /// The log and the notices.
    pub struct Logging ("Logging") {
        /// standard logs what all prompts share once, full repeats it for each row, and compact leaves prompts out
        #[option(value("DETAIL"))]
        pub prompt_log_detail: LogDetail = LogDetail::Standard,
        /// Write the CSV at least every N rows; the log never waits
        #[option(value("N"), at_least(1))]
        pub flush_rows: usize = 100,
        /// Write the CSV at least this often
        #[option(value("SECONDS"), at_least(0))]
        pub flush_seconds: f64 = 2.0,
        /// DEBUG, INFO, WARNING or ERROR
        #[option(value("LEVEL"))]
        pub log_level: String = "INFO".into(),
        /// Show no progress and no notices but warnings and errors
        #[option(short('q'), marks(&[NotStored]))]
        pub quiet: bool,
    }
}

impl Logging {
    pub(crate) fn level(&self) -> Level {
        match self.log_level.to_uppercase().as_str() {
            "ERROR" | "CRITICAL" => Level::ERROR,
            "WARNING" | "WARN" => Level::WARN,
            _ if self.quiet => Level::WARN,
            "DEBUG" => Level::DEBUG,
            _ => Level::INFO,
        }
    }

    pub(crate) fn flush_interval(&self) -> Duration {
        values::seconds(self.flush_seconds)
    }
}

/// How much the prompt log holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum LogDetail {
    /// Prompts and replies, with nothing repeated
    Standard,
    /// The same, with each record whole by itself
    Full,
    /// Replies alone
    Compact,
}
