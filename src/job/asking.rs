//! Options about the exchange with the model: the prompt, the pace, the checks and the record of it.

use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, ValueEnum};
use serde::Serialize;
use tracing::Level;

use super::values;
use crate::record::Layout;

#[derive(Clone, Debug, Args, Serialize)]
#[command(rename_all = "snake_case", next_help_heading = "Prompt")]
pub struct Prompting {
    /// Your instructions to the model; \n is a line break
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    pub system_prompt: Option<String>,
    /// The instructions in base64
    #[arg(long, value_name = "BASE64", conflicts_with = "system_prompt")]
    pub system_prompt_b64: Option<String>,
    /// The instructions in a text file
    #[arg(long, value_name = "FILE", conflicts_with_all = ["system_prompt", "system_prompt_b64"])]
    #[serde(skip)]
    pub system_prompt_file: Option<PathBuf>,
    /// The labels allowed: a,b,c or @CODEBOOK, or truth for the input's gold labels
    #[arg(long, value_name = "LABELS", allow_hyphen_values = true)]
    pub label_set: Option<String>,
    /// Show the model N labelled rows as examples
    #[arg(long, value_name = "N", default_value_t = 0, hide_default_value = true)]
    pub few_shot_examples: usize,
    /// Take the examples from this table; all of its labelled rows, unless --few_shot_examples says how many
    #[arg(long, value_name = "FILE")]
    #[serde(serialize_with = "values::store_path")]
    pub few_shot_file: Option<PathBuf>,
    /// Spread the examples evenly over the labels
    #[arg(long)]
    pub few_shot_balanced: bool,
    /// compact costs fewer tokens
    #[arg(long, value_name = "LAYOUT", default_value = "standard")]
    pub prompt_layout: Layout,
    /// Ask the model to think step by step
    #[arg(long)]
    pub enable_cot: bool,
    /// Ask for no explanation
    #[arg(long)]
    pub no_explanation: bool,
}

#[derive(Clone, Debug, PartialEq, Args, Serialize)]
#[command(rename_all = "snake_case", next_help_heading = "Speed and retries")]
pub struct Pacing {
    /// The most requests in flight [default: as many as the provider bears]
    #[arg(long, value_name = "N", value_parser = values::count)]
    pub threads: Option<usize>,
    /// The most requests a minute
    #[arg(long, value_name = "N", value_parser = values::positive)]
    pub rpm: Option<f64>,
    /// The most tokens a minute
    #[arg(long, value_name = "N", value_parser = values::positive)]
    pub tpm: Option<f64>,
    /// The least time between the starts of two requests
    #[arg(
        long,
        value_name = "MILLISECONDS",
        default_value_t = 0,
        hide_default_value = true
    )]
    pub request_interval_ms: u64,
    /// A row's attempts in all; waiting for a rate limit costs none
    #[arg(long, value_name = "N", default_value_t = 3)]
    pub max_retries: u32,
    /// The first pause after a transport fault; later ones grow
    #[arg(long, value_name = "SECONDS", default_value_t = 1.0, value_parser = values::not_negative)]
    pub retry_delay: f64,
    /// The time allowed for a whole exchange; 0 is no limit
    #[arg(long, value_name = "SECONDS", default_value_t = 600.0, value_parser = values::finite, allow_negative_numbers = true)]
    pub request_timeout_seconds: f64,
    /// How long to wait for a provider that is down before stopping
    #[arg(long, value_name = "SECONDS", default_value_t = 600.0, value_parser = values::not_negative)]
    pub outage_patience_seconds: f64,
}

impl Pacing {
    pub fn timeout(&self) -> Option<Duration> {
        (self.request_timeout_seconds > 0.0).then(|| values::seconds(self.request_timeout_seconds))
    }

    pub fn first_pause(&self) -> Duration {
        values::seconds(self.retry_delay)
    }

    pub fn patience(&self) -> Duration {
        values::seconds(self.outage_patience_seconds)
    }
}

#[derive(Clone, Debug, Args, Serialize)]
#[command(rename_all = "snake_case", next_help_heading = "Validators")]
pub struct Validation {
    /// A program that checks each answer, or builtin:lemma, builtin:old-english, builtin:modern-english
    #[arg(long, value_name = "PROGRAM")]
    #[serde(serialize_with = "values::store_path")]
    pub validator_cmd: Option<PathBuf>,
    /// Its arguments, as one quoted string
    #[arg(
        long,
        value_name = "TEXT",
        default_value = "",
        hide_default_value = true,
        allow_hyphen_values = true
    )]
    pub validator_args: String,
    /// How many copies of it to run
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = values::count)]
    pub validator_processes: usize,
    /// The time it has for one answer
    #[arg(long, value_name = "SECONDS", default_value_t = 5.0, value_parser = values::positive)]
    pub validator_timeout: f64,
    /// The most suggestions passed on to the model; 0 is no limit
    #[arg(
        long,
        value_name = "N",
        default_value_t = 50,
        allow_negative_numbers = true
    )]
    pub validator_prompt_max_candidates: i64,
    /// The most characters of that message; 0 is no limit
    #[arg(
        long,
        value_name = "N",
        default_value_t = 8000,
        allow_negative_numbers = true
    )]
    pub validator_prompt_max_chars: i64,
    /// What becomes of a row whose last attempt it rejects
    #[arg(long, value_name = "POLICY", default_value = "accept_blank_confidence")]
    pub validator_exhausted_policy: Exhausted,
    /// Show every line that is exchanged with it
    #[arg(long)]
    pub validator_debug: bool,
}

impl Validation {
    pub fn timeout(&self) -> Duration {
        values::seconds(self.validator_timeout)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum, Serialize)]
#[value(rename_all = "snake_case")]
#[serde(rename_all = "snake_case")]
pub enum Exhausted {
    AcceptBlankConfidence,
    Unclassified,
    Error,
}

#[derive(Clone, Debug, Args, Serialize)]
#[command(rename_all = "snake_case", next_help_heading = "Logging")]
pub struct Logging {
    /// compact leaves the prompts out of the log
    #[arg(long, value_name = "DETAIL", default_value = "full")]
    pub prompt_log_detail: LogDetail,
    /// Write the CSV at least every N rows; the log never waits
    #[arg(long, value_name = "N", default_value_t = 100, value_parser = values::count)]
    pub flush_rows: usize,
    /// Write the CSV at least this often
    #[arg(long, value_name = "SECONDS", default_value_t = 2.0, value_parser = values::not_negative)]
    pub flush_seconds: f64,
    /// DEBUG, INFO, WARNING or ERROR
    #[arg(long, value_name = "LEVEL", default_value = "INFO")]
    pub log_level: String,
    /// Show no progress and no notices but warnings and errors
    #[arg(short, long)]
    #[serde(skip)]
    pub quiet: bool,
}

impl Logging {
    pub fn level(&self) -> Level {
        match self.log_level.to_uppercase().as_str() {
            "ERROR" | "CRITICAL" => Level::ERROR,
            "WARNING" | "WARN" => Level::WARN,
            _ if self.quiet => Level::WARN,
            "DEBUG" => Level::DEBUG,
            _ => Level::INFO,
        }
    }

    pub fn flush_interval(&self) -> Duration {
        values::seconds(self.flush_seconds)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum LogDetail {
    Full,
    Compact,
}
