//! Options of a cascade, and the settings of its stronger model.

use anyhow::Result;
use clap::{ArgGroup, Args};
use serde::Serialize;

use super::{BASELINE, Job, Settings, usage, values};
use crate::record::ConfidenceFrom;

/// The options in which the stronger model may differ from the first.
const OWN: [&str; 28] = [
    "temperature",
    "top_p",
    "top_k",
    "seed",
    "max_output_tokens",
    "max_output_field",
    "reasoning_effort",
    "thinking_level",
    "effort",
    "enable_thinking",
    "verbosity",
    "service_tier",
    "logprobs",
    "extra_body_json",
    "strict_control_acceptance",
    "dialect",
    "api_key_var",
    "api_base_var",
    "api_key_file",
    "no_auth",
    "threads",
    "rpm",
    "tpm",
    "request_interval_ms",
    "request_timeout_seconds",
    "prompt_batch_size",
    "batch_api",
    "create_gemini_cache",
];
/// What belongs to the first model alone, unless that is the baseline.
const NOT_SHARED: [&str; 4] = [
    "price",
    "gemini_cached_content",
    "create_gemini_cache",
    "load_params",
];

#[derive(Clone, Debug, Args, Serialize)]
#[command(rename_all = "snake_case", next_help_heading = "Cascade")]
#[command(group(ArgGroup::new("escalation_rule").args(["escalate_below", "target_agreement"])))]
pub struct Escalation {
    /// Send the doubtful rows on to this stronger model
    #[arg(long, value_name = "NAME")]
    pub escalate_model: Option<String>,
    /// Escalate the rows whose confidence is below this
    #[arg(long, value_name = "CONFIDENCE", value_parser = values::share)]
    pub escalate_below: Option<f64>,
    /// Escalate just enough that, with 95% probability, this share of the labels is the stronger model's
    #[arg(long, value_name = "SHARE", value_parser = values::share)]
    pub target_agreement: Option<f64>,
    /// The stronger model's provider [default: --provider; after the baseline, openai]
    #[arg(long, value_name = "NAME", value_parser = values::lower_case)]
    pub escalate_provider: Option<String>,
    /// The stronger model's address [default: its provider's]
    #[arg(long, value_name = "URL")]
    pub escalate_base_url: Option<String>,
    /// The dollars that you pay for a million of the stronger model's tokens
    #[arg(long, value_name = "IN,OUT[,CACHED]", value_parser = values::price)]
    pub escalate_price: Option<String>,
    /// A control, key or limit of the stronger model's own, such as reasoning_effort=high; NAME= unsets one
    #[arg(long, value_name = "NAME=VALUE", value_parser = own_option)]
    pub escalate_option: Vec<String>,
}

fn own_option(text: &str) -> Result<String, String> {
    let (name, value) = text
        .split_once('=')
        .ok_or("give NAME=VALUE, such as temperature=0")?;
    let name = name.trim_start_matches('-').replace('-', "_");
    if OWN.contains(&name.as_str()) {
        Ok(format!("{name}={value}"))
    } else {
        Err(format!("NAME is one of {}", OWN.join(", ")))
    }
}

impl Job {
    pub fn is_cascade(&self) -> bool {
        self.escalation.escalate_model.is_some()
    }

    /// The run as the stronger model would make it alone.
    pub fn escalated(&self) -> Result<Option<Self>> {
        self.check_escalation()?;
        let Escalation {
            escalate_model: Some(model),
            escalate_provider,
            escalate_base_url,
            ..
        } = &self.escalation
        else {
            return Ok(None);
        };
        let mut config = self.config();
        config.retain(|name, _| {
            let is_shared = !NOT_SHARED.contains(&&**name)
                || self.connection.is_baseline() && name != "load_params";
            !name.starts_with("escalate_") && name != "target_agreement" && is_shared
        });
        // The baseline has no use for an address or a key, so those that are given are meant for this model.
        config.insert(
            "provider".into(),
            Some(self.connection.provider())
                .filter(|name| *name != BASELINE)
                .into(),
        );
        let (mut shared, mut own) = (Settings::stored(&config), Settings::default());
        own.set("model", model);
        for (name, value) in [
            ("provider", escalate_provider),
            ("base_url", escalate_base_url),
            ("price", &self.escalation.escalate_price),
        ] {
            value.iter().for_each(|value| own.set(name, value));
        }
        for (name, value) in self
            .escalation
            .escalate_option
            .iter()
            .filter_map(|option| option.split_once('='))
        {
            if value.is_empty() {
                shared.remove(name)
            } else {
                own.set(name, value)
            }
        }
        let has_own_key = ["api_key_var", "api_key_file", "no_auth"]
            .iter()
            .any(|name| own.has(name));
        let mut strong = own.over(shared).resolve()?;
        if !has_own_key
            && (self.connection.is_baseline()
                || strong.connection.provider() == self.connection.provider())
        {
            strong.experiment.keys = self.experiment.keys.clone();
        }
        strong.orders = self.orders.clone();
        Ok(Some(strong))
    }

    /// Not part of [`Self::check`], which also sees the flags of a `--resume` before the stored ones join them.
    fn check_escalation(&self) -> Result<(), crate::Error> {
        let Escalation {
            escalate_model,
            escalate_below,
            target_agreement,
            escalate_provider,
            ..
        } = &self.escalation;
        let has_rule = escalate_below.or(*target_agreement).is_some();
        let has_more = escalate_provider.is_some()
            || self.escalation.escalate_base_url.is_some()
            || self.escalation.escalate_price.is_some()
            || !self.escalation.escalate_option.is_empty();
        let lacks_logprobs =
            self.scoring.confidence_from == ConfidenceFrom::Logprobs && !self.controls.logprobs;
        Err(usage(match escalate_model.as_deref().map(str::trim) {
            None if !has_rule && !has_more => return Ok(()),
            None | Some("") => "name the stronger model of the cascade with --escalate_model",
            _ if !has_rule => {
                "say which rows go on to --escalate_model: add --target_agreement 0.95, or --escalate_below 0.8"
            }
            _ if escalate_provider.as_deref() == Some(BASELINE) => {
                "the baseline can only come first in a cascade: --provider baseline"
            }
            _ if self.rows.num_samples > 1 => {
                "a cascade gives each row one answer: drop --num_samples, or --escalate_model"
            }
            _ if lacks_logprobs && !self.connection.is_baseline() => {
                "a cascade with --confidence_from logprobs needs --logprobs"
            }
            _ => return Ok(()),
        }))
    }
}
