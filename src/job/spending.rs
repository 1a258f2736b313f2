//! Options that make a run cheaper, or bound what it costs.

use std::path::PathBuf;
use std::time::Duration;

use clap::{ArgAction, Args};
use serde::Serialize;

use super::{Job, usage, values};

#[derive(Clone, Debug, Args, Serialize)]
#[command(rename_all = "snake_case", next_help_heading = "Cost and caches")]
pub struct Spending {
    /// Stop before spending more than this many dollars, earlier parts of the run included
    #[arg(long, value_name = "USD", value_parser = values::not_negative)]
    pub max_cost: Option<f64>,
    /// The dollars that you pay for a million tokens
    #[arg(long, value_name = "IN,OUT[,CACHED]", value_parser = values::price)]
    pub price: Option<String>,
    /// A table of prices: our TOML, LiteLLM's JSON or dhAIBench's config_prices.js
    #[arg(long, value_name = "FILE")]
    #[serde(serialize_with = "values::store_path")]
    pub prices: Option<PathBuf>,
    /// Do not ask before a run that may cost over 10 dollars
    #[arg(short, long)]
    #[serde(skip)]
    pub yes: bool,
    /// Send the rows as OpenAI's or Anthropic's batch jobs: half the price, answered within a day
    #[arg(long, action = ArgAction::Set, default_value_t = false)]
    pub batch_api: bool,
    /// Keep replies in this file, and answer identical requests from it
    #[arg(long, value_name = "FILE")]
    #[serde(serialize_with = "values::store_path")]
    pub response_cache: Option<PathBuf>,
    /// Put N rows in each request
    #[arg(long, value_name = "N", default_value_t = 0, hide_default_value = true)]
    pub prompt_batch_size: usize,
    /// A key that steers requests to the same prompt cache
    #[arg(long, value_name = "TEXT")]
    pub prompt_cache_key: Option<String>,
    /// Mark the shared prefix for OpenAI's explicit cache
    #[arg(long, action = ArgAction::Set, default_value_t = false)]
    pub openai_cache_breakpoint: bool,
    /// Mark the shared prefix for caching by OpenRouter's Gemini models
    #[arg(long, action = ArgAction::Set, default_value_t = false)]
    pub openrouter_cache_control: bool,
    /// Ask Requesty to cache by itself
    #[arg(long, action = ArgAction::Set)]
    pub requesty_auto_cache: Option<bool>,
    /// Pad the shared prefix to N tokens, the least that the provider caches
    #[arg(long, value_name = "N", default_value_t = 0, hide_default_value = true)]
    pub cache_pad_target_tokens: u64,
    /// The pause after a first request that wrote a cache
    #[arg(long, value_name = "SECONDS", default_value_t = 5.0, value_parser = values::not_negative)]
    pub cache_warmup_delay_seconds: f64,
    /// Use this Gemini cached content in place of the system prompt
    #[arg(long, value_name = "NAME")]
    pub gemini_cached_content: Option<String>,
    /// Put the system prompt in a Gemini cache for this run
    #[arg(long, action = ArgAction::Set, default_value_t = false)]
    pub create_gemini_cache: bool,
    /// How long that cache lives
    #[arg(long, value_name = "SECONDS", default_value_t = 3600, value_parser = clap::value_parser!(u64).range(1..))]
    pub gemini_cache_ttl: u64,
    /// Renew that cache while the run lasts (the default)
    #[arg(long, action = ArgAction::Set, default_value_t = true)]
    pub gemini_cache_ttl_autoupdate: bool,
    /// Leave that cache in place at the end
    #[arg(long)]
    pub keep_gemini_cache: bool,
}

impl Spending {
    pub fn warmup_delay(&self) -> Duration {
        values::seconds(self.cache_warmup_delay_seconds)
    }

    pub fn gemini_ttl(&self) -> Duration {
        values::seconds(self.gemini_cache_ttl as f64)
    }
}

impl Job {
    /// Whether the first request goes alone, to fill a provider's cache for the rest.
    pub fn warms_up(&self) -> bool {
        let options = &self.spending;
        let caches = options.cache_pad_target_tokens > 0
            || options.prompt_cache_key.is_some()
            || options.openai_cache_breakpoint
            || options.openrouter_cache_control
            || options.requesty_auto_cache == Some(true)
            || options.gemini_cached_content.is_some()
            || options.create_gemini_cache;
        caches
            && options.cache_warmup_delay_seconds > 0.0
            && self.pacing.threads != Some(1)
            && !options.batch_api
    }

    pub(super) fn check_spending(&self) -> Result<(), crate::Error> {
        let (options, probe) = (&self.spending, self.tools.timeout_probe);
        let (creates, batches) = (options.create_gemini_cache, options.batch_api);
        let clashes = [
            (
                creates && options.gemini_cached_content.is_some(),
                "--create_gemini_cache",
                "--gemini_cached_content",
            ),
            (creates && probe, "--create_gemini_cache", "--timeout_probe"),
            (batches && probe, "--batch_api", "--timeout_probe"),
            (
                options.response_cache.is_some() && probe,
                "--response_cache",
                "--timeout_probe",
            ),
            (
                batches && options.prompt_batch_size > 1,
                "--batch_api",
                "--prompt_batch_size",
            ),
            (
                batches && self.controls.service_tier != "standard",
                "--batch_api",
                "--service_tier",
            ),
        ];
        match clashes.iter().find(|(clash, ..)| *clash) {
            Some((_, one, other)) => Err(usage(format!(
                "{one} cannot be used with {other}: drop one of them"
            ))),
            None => Ok(()),
        }
    }
}
