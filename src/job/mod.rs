//! [`Job`], the one resolved description of a run.
//!
//! Each option is declared once, as a field in one of the groups here. Its flag, help, default,
//! check, stored form and YAML key all follow from that field.

mod asking;
mod configuration;
mod escalation;
mod files;
mod grading;
mod harness;
mod model;
mod orders;
mod settings;
mod shard;
mod spending;
mod values;

use serde::Serialize;
use serde_json::{Map, Value};

pub use crate::error::usage;
pub use asking::{Exhausted, LogDetail, Logging, Pacing, Prompting, Validation};
pub use configuration::{CONTROLS, Configuration};
pub use escalation::Escalation;
pub use files::{Files, Rows, Scoring};
pub use grading::{Experimenting, Grading, Keys, Scorer};
pub use harness::{Harnessing, SandboxKind};
pub use model::{Connection, Controls};
pub use orders::{Orders, Tools};
pub use settings::{Settings, with_twins};
pub use shard::Shard;
pub use spending::Spending;

/// The provider that needs no network: a linear classifier trained on the gold labels.
pub const BASELINE: &str = "baseline";

/// Everything about a run. What it serialises to is the stored `run_config`.
#[derive(Clone, Debug, clap::Args, Serialize)]
pub struct Job {
    #[command(flatten)]
    #[serde(flatten)]
    pub files: Files,
    #[command(flatten)]
    #[serde(flatten)]
    pub rows: Rows,
    #[command(flatten)]
    #[serde(flatten)]
    pub connection: Connection,
    #[command(flatten)]
    #[serde(flatten)]
    pub prompting: Prompting,
    #[command(flatten)]
    #[serde(flatten)]
    pub controls: Controls,
    #[command(flatten)]
    #[serde(flatten)]
    pub pacing: Pacing,
    #[command(flatten)]
    #[serde(flatten)]
    pub spending: Spending,
    #[command(flatten)]
    #[serde(flatten)]
    pub escalation: Escalation,
    #[command(flatten)]
    #[serde(flatten)]
    pub validation: Validation,
    #[command(flatten)]
    #[serde(flatten)]
    pub scoring: Scoring,
    #[command(flatten)]
    #[serde(flatten)]
    pub grading: Grading,
    #[command(flatten)]
    #[serde(flatten)]
    pub experiment: Experimenting,
    #[command(flatten)]
    #[serde(flatten)]
    pub harness: Harnessing,
    #[command(flatten)]
    #[serde(flatten)]
    pub logging: Logging,
    #[command(flatten)]
    #[serde(flatten)]
    pub orders: Orders,
    #[command(flatten)]
    #[serde(skip)]
    pub tools: Tools,
}

impl Job {
    /// The stored `run_config`.
    pub fn config(&self) -> Map<String, Value> {
        match serde_json::to_value(self) {
            Ok(Value::Object(config)) => config,
            _ => Map::new(),
        }
    }

    /// The least grave notice to show.
    pub fn notice_level(&self) -> tracing::Level {
        if self.validation.validator_debug {
            tracing::Level::DEBUG
        } else {
            self.logging.level()
        }
    }

    /// What the providers crate needs to reach the model.
    pub fn provider_settings(&self) -> labelmill_providers::Settings {
        let mut settings = self.connection.settings();
        settings.timeout = self.pacing.timeout();
        settings.api_key = self.experiment.keys.agent.clone();
        settings.strict_controls = self.controls.strict_control_acceptance;
        settings.controls = self.controls.neutral(&self.spending);
        settings
    }

    /// The rules that depend on values, which clap cannot declare.
    fn check(&self) -> Result<(), crate::Error> {
        if self.spending.prompt_batch_size > 1 && self.controls.logprobs {
            return Err(usage(
                "--logprobs needs one row in a request: drop it, or --prompt_batch_size",
            ));
        }
        self.check_spending()?;
        if self.rows.shard.is_some() && self.escalation.target_agreement.is_some() {
            return Err(usage(
                "--target_agreement would give each shard its own threshold, and the whole no guarantee: \
                 find one on a --sample, and give the shards --escalate_below",
            ));
        }
        if self.files.input.len() > 1 && (self.orders.resume || self.tools.timeout_probe) {
            return Err(usage(
                "--resume and --timeout_probe take one --input at a time",
            ));
        }
        self.grading.check()
    }
}
