//! Options about the model: where it is, and how it is told to answer.

use std::path::PathBuf;

use labelmill_providers::{Dialect, Settings};

use super::Mark::*;
use super::option::options;
use super::{BASELINE, Spending, values};

options! {
    /// The model, and how to reach it.
    pub struct Connection ("Model") {
        /// The model to ask [default: the offline baseline classifier]
        #[option(value("NAME"), marks(&[Essential]))]
        pub model: Option<String>,
        /// openai, anthropic, google, openrouter, local, baseline, or any other name [default: openai]
        #[option(value("NAME"), normalized(values::lower_case), marks(&[Essential]))]
        pub provider: Option<String>,
        /// The provider's address [default: <PROVIDER>_BASE_URL, else the preset's]
        #[option(value("URL"), alternative("address"), marks(&[OfProvider]))]
        pub base_url: Option<String>,
        /// The API to speak [default: the provider's own]
        #[option(value("API"), one_of(Dialect::NAMES), marks(&[OfProvider, PerModel]))]
        pub dialect: Option<String>,
        /// The variable that holds the key [default: <PROVIDER>_API_KEY]
        #[option(value("VARIABLE"), alternative("key"), marks(&[OfProvider, PerModel]))]
        pub api_key_var: Option<String>,
        /// The variable that holds the address [default: <PROVIDER>_BASE_URL]
        #[option(value("VARIABLE"), alternative("address"), marks(&[OfProvider, PerModel]))]
        pub api_base_var: Option<String>,
        /// A file that holds the key
        #[option(value("FILE"), alternative("key"), marks(&[OfProvider, PerModel]))]
        pub api_key_file: Option<PathBuf>,
        /// Send no key
        #[option(alternative("key"), marks(&[OfProvider, PerModel]))]
        pub no_auth: bool,
        /// Allow plain HTTP to other machines; keys and rows then travel unencrypted
        #[option(marks(&[ForRegrade]))]
        pub allow_insecure_http: bool,
        /// A TOML file of provider profiles, added to the presets
        #[option(value("FILE"))]
        pub providers: Option<PathBuf>,
        /// On a terminal, log in to Google Cloud when Vertex finds no credentials
        #[option(marks(&[Negatable]))]
        pub vertex_auto_adc_login: Option<bool>,
        /// How long a Vertex token from the token command lasts
        #[option(value("SECONDS"), at_least(1))]
        pub vertex_access_token_refresh_seconds: Option<u64>,
    }
}

impl Connection {
    /// The provider that is named, or else implied.
    pub fn provider(&self) -> &str {
        let unnamed = if self.model.is_some() || self.base_url.is_some() {
            "openai"
        } else {
            BASELINE
        };
        self.provider.as_deref().unwrap_or(unnamed)
    }

    /// The model's name; empty where a provider needs one and none is given.
    pub fn model(&self) -> &str {
        self.model
            .as_deref()
            .unwrap_or(if self.is_baseline() { BASELINE } else { "" })
    }

    /// Whether the offline classifier labels the rows.
    pub fn is_baseline(&self) -> bool {
        self.provider() == BASELINE
    }

    /// These options as the providers crate takes them.
    pub fn settings(&self) -> Settings {
        let mut settings = Settings::default();
        settings.provider = self.provider().to_owned();
        settings.model = self.model().to_owned();
        settings.dialect = self.dialect.as_deref().and_then(|name| name.parse().ok());
        settings.base_url = self.base_url.clone();
        settings.api_key_var = self.api_key_var.clone();
        settings.api_base_var = self.api_base_var.clone();
        settings.api_key_file = self.api_key_file.clone();
        settings.providers_file = self.providers.clone();
        settings.no_auth = self.no_auth;
        settings.allow_insecure_http = self.allow_insecure_http;
        settings.vertex_auto_adc_login = self.vertex_auto_adc_login;
        settings.vertex_access_token_refresh_seconds = self.vertex_access_token_refresh_seconds;
        settings
    }
}

options! {
    /// Sampling and reasoning.
    pub struct Controls ("Sampling and reasoning") {
        /// How freely the model samples; 0 is the most repeatable
        #[option(value("NUMBER"), at_least(0), marks(&[PerModel]))]
        pub temperature: Option<f64>,
        /// Sample from the likeliest tokens that together have this probability
        #[option(value("SHARE"), between(0, 1), marks(&[PerModel]))]
        pub top_p: Option<f64>,
        /// Sample from the N likeliest tokens
        #[option(value("N"), marks(&[PerModel]))]
        pub top_k: Option<i64>,
        /// The provider's seed; the sample index is added to it
        #[option(value("N"), marks(&[PerModel]))]
        pub seed: Option<i64>,
        /// The most tokens in an answer, reasoning included
        #[option(value("N"), at_least(1), marks(&[PerModel]))]
        pub max_output_tokens: Option<u64>,
        /// The name of that limit in a chat request [default: the provider's]
        #[option(
            value("FIELD"),
            one_of(&["max_tokens", "max_completion_tokens"]),
            marks(&[PerModel])
        )]
        pub max_output_field: Option<String>,
        /// How hard the model reasons, in OpenAI's terms
        #[option(
            value("LEVEL"),
            one_of(&["none", "minimal", "low", "medium", "high", "xhigh", "max"]),
            marks(&[PerModel])
        )]
        pub reasoning_effort: Option<String>,
        /// How hard the model reasons, in Gemini's terms
        #[option(
            value("LEVEL"),
            one_of(&["minimal", "low", "medium", "high", "xhigh"]),
            marks(&[PerModel])
        )]
        pub thinking_level: Option<String>,
        /// How hard the model reasons, in Anthropic's terms
        #[option(
            value("LEVEL"),
            one_of(&["low", "medium", "high", "xhigh", "max"]),
            marks(&[PerModel])
        )]
        pub effort: Option<String>,
        /// Let an open-weight model think, through vLLM's chat template
        #[option(marks(&[PerModel, Negatable]))]
        pub enable_thinking: Option<bool>,
        /// How much the model writes
        #[option(value("LEVEL"), one_of(&["low", "medium", "high"]), marks(&[PerModel]))]
        pub verbosity: Option<String>,
        /// flex is cheaper and slower, priority faster and more expensive
        #[option(value("TIER"), one_of(&["standard", "flex", "priority"]), marks(&[PerModel]))]
        pub service_tier: String = "standard".into(),
        /// Record the probability of the label's own tokens
        #[option(marks(&[PerModel, Negatable]))]
        pub logprobs: bool,
        /// A JSON object of further fields for each request
        #[option(value("JSON"), marks(&[PerModel]))]
        pub extra_body_json: Option<String>,
        /// Stop when the provider refuses a control, instead of going on without it
        #[option(marks(&[PerModel]))]
        pub strict_control_acceptance: bool,
    }
}

impl Controls {
    pub(super) fn neutral(&self, caching: &Spending) -> labelmill_providers::Controls {
        let mut controls = labelmill_providers::Controls::default();
        controls.temperature = self.temperature;
        controls.top_p = self.top_p;
        controls.top_k = self.top_k;
        controls.seed = self.seed;
        controls.max_output_tokens = self.max_output_tokens;
        controls.max_output_field = self.max_output_field.clone();
        controls.reasoning_effort = self.reasoning_effort.clone();
        controls.thinking_level = self.thinking_level.clone();
        controls.effort = self.effort.clone();
        controls.enable_thinking = self.enable_thinking;
        controls.verbosity = self.verbosity.clone();
        controls.service_tier = Some(self.service_tier.clone());
        controls.logprobs = self.logprobs;
        controls.extra_body_json = self.extra_body_json.clone();
        controls.prompt_cache_key = caching.prompt_cache_key.clone();
        controls.gemini_cached_content = caching.gemini_cached_content.clone();
        controls.openai_cache_breakpoint = caching.openai_cache_breakpoint;
        controls.openrouter_cache_control = caching.openrouter_cache_control;
        controls.requesty_auto_cache = caching.requesty_auto_cache;
        controls
    }
}
