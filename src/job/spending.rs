//! Options that make a run cheaper, or bound what it costs.

use std::path::PathBuf;
use std::time::Duration;

use super::Mark::*;
use super::option::options;
use super::{Job, values};

options! {
    /// The budget, prices and caches.
    pub struct Spending ("Cost and caches") {
        /// The most dollars that the command may spend, earlier parts of its runs included
        #[option(value("USD"), at_least(0), marks(&[Essential, NotForHarness, ForRegrade]))]
        pub max_cost: Option<f64>,
        /// The dollars that you pay for a million tokens
        #[option(
            value("IN,OUT[,CACHED]"),
            normalized(values::price),
            marks(&[FirstModelOnly, NotForHarness])
        )]
        pub price: Option<String>,
        /// A table of prices: our TOML, LiteLLM's JSON or dhAIBench's config_prices.js
        #[option(value("FILE"), marks(&[ForRegrade]))]
        pub prices: Option<PathBuf>,
        /// With no --max_cost, accept any cost without a question
        #[option(short('y'), marks(&[NotStored, ForRegrade]))]
        pub yes: bool,
        /// Send the rows as OpenAI's or Anthropic's batch jobs: half the price, answered within a day
        #[option(
            conflicts(&["timeout_probe", "service_tier"]),
            marks(&[PerModel, NotForHarness, Negatable])
        )]
        pub batch_api: bool,
        /// Keep replies in this file, and answer identical requests from it
        #[option(value("FILE"), conflicts(&["timeout_probe"]), marks(&[NotForHarness]))]
        pub response_cache: Option<PathBuf>,
        /// Put N rows in each request
        #[option(value("N"), marks(&[PerModel]))]
        pub prompt_batch_size: usize,
        /// A key that steers requests to the same prompt cache
        #[option(value("TEXT"))]
        pub prompt_cache_key: Option<String>,
        /// Mark the shared prefix for OpenAI's explicit cache
        #[option(marks(&[Negatable]))]
        pub openai_cache_breakpoint: bool,
        /// Mark the shared prefix for caching by OpenRouter's Gemini models
        #[option(marks(&[Negatable]))]
        pub openrouter_cache_control: bool,
        /// Ask Requesty to cache by itself
        #[option(marks(&[Negatable]))]
        pub requesty_auto_cache: Option<bool>,
        /// Pad the shared prefix to N tokens, the least that the provider caches
        #[option(value("N"))]
        pub cache_pad_target_tokens: u64,
        /// The pause after a first request that wrote a cache
        #[option(value("SECONDS"), at_least(0))]
        pub cache_warmup_delay_seconds: f64 = 5.0,
        /// Use this Gemini cached content in place of the system prompt
        #[option(value("NAME"), alternative("cache"), marks(&[FirstModelOnly]))]
        pub gemini_cached_content: Option<String>,
        /// Put the system prompt in a Gemini cache for this run
        #[option(
            conflicts(&["gemini_cached_content", "timeout_probe"]),
            alternative("cache"),
            marks(&[PerModel, FirstModelOnly, NotForHarness, Negatable])
        )]
        pub create_gemini_cache: bool,
        /// How long that cache lives
        #[option(value("SECONDS"), at_least(1), parent("create_gemini_cache"))]
        pub gemini_cache_ttl: u64 = 3600,
        /// Renew that cache while the run lasts (the default)
        #[option(parent("create_gemini_cache"), marks(&[Negatable]))]
        pub gemini_cache_ttl_autoupdate: bool = true,
        /// Leave that cache in place at the end
        pub keep_gemini_cache: bool,
    }
}

impl Spending {
    pub(crate) fn warmup_delay(&self) -> Duration {
        values::seconds(self.cache_warmup_delay_seconds)
    }

    pub(crate) fn gemini_ttl(&self) -> Duration {
        values::seconds(self.gemini_cache_ttl as f64)
    }
}

impl Job {
    /// Whether the first request goes alone, to fill a provider's cache for the rest.
    pub(crate) fn warms_up(&self) -> bool {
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
}
