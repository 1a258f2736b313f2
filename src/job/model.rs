//! Options about the model: where it is, and how it is told to answer.

use std::path::PathBuf;

use clap::builder::PossibleValuesParser;
use clap::{ArgAction, Args};
use labelmill_providers::{Dialect, Settings};
use serde::Serialize;

use super::{BASELINE, Spending, values};

#[derive(Clone, Debug, Args, Serialize)]
#[command(rename_all = "snake_case", next_help_heading = "Model")]
pub struct Connection {
    /// The model to ask [default: the offline baseline classifier]
    #[arg(long, value_name = "NAME")]
    pub model: Option<String>,
    /// openai, anthropic, google, openrouter, local, baseline, or any other name [default: openai]
    #[arg(long, value_name = "NAME", value_parser = values::lower_case)]
    pub provider: Option<String>,
    /// The provider's address [default: <PROVIDER>_BASE_URL, else the preset's]
    #[arg(long, value_name = "URL")]
    pub base_url: Option<String>,
    /// The API to speak [default: the provider's own]
    #[arg(long, value_name = "API", value_parser = PossibleValuesParser::new(Dialect::NAMES))]
    pub dialect: Option<String>,
    /// The variable that holds the key [default: <PROVIDER>_API_KEY]
    #[arg(long, value_name = "VARIABLE")]
    pub api_key_var: Option<String>,
    /// The variable that holds the address [default: <PROVIDER>_BASE_URL]
    #[arg(long, value_name = "VARIABLE")]
    pub api_base_var: Option<String>,
    /// A file that holds the key
    #[arg(long, value_name = "FILE")]
    #[serde(serialize_with = "values::store_path")]
    pub api_key_file: Option<PathBuf>,
    /// Send no key
    #[arg(long)]
    pub no_auth: bool,
    /// Allow plain HTTP to other machines; keys and rows then travel unencrypted
    #[arg(long)]
    pub allow_insecure_http: bool,
    /// A TOML file of provider profiles, added to the presets
    #[arg(long, value_name = "FILE")]
    #[serde(serialize_with = "values::store_path")]
    pub providers: Option<PathBuf>,
    /// On a terminal, log in to Google Cloud when Vertex finds no credentials
    #[arg(long, action = ArgAction::Set)]
    pub vertex_auto_adc_login: Option<bool>,
    /// How long a Vertex token from the token command lasts
    #[arg(long, value_name = "SECONDS", value_parser = clap::value_parser!(u64).range(1..))]
    pub vertex_access_token_refresh_seconds: Option<u64>,
}

impl Connection {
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

    pub fn is_baseline(&self) -> bool {
        self.provider() == BASELINE
    }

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

#[derive(Clone, Debug, Args, Serialize)]
#[command(
    rename_all = "snake_case",
    next_help_heading = "Sampling and reasoning"
)]
pub struct Controls {
    /// How freely the model samples; 0 is the most repeatable
    #[arg(long, value_name = "NUMBER", value_parser = values::not_negative)]
    pub temperature: Option<f64>,
    /// Sample from the likeliest tokens that together have this probability
    #[arg(long, value_name = "SHARE", value_parser = values::share)]
    pub top_p: Option<f64>,
    /// Sample from the N likeliest tokens
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    pub top_k: Option<i64>,
    /// The provider's seed; the sample index is added to it
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    pub seed: Option<i64>,
    /// The most tokens in an answer, reasoning included
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    pub max_output_tokens: Option<u64>,
    /// The name of that limit in a chat request [default: the provider's]
    #[arg(long, value_name = "FIELD", value_parser = ["max_tokens", "max_completion_tokens"])]
    pub max_output_field: Option<String>,
    /// How hard the model reasons, in OpenAI's terms
    #[arg(long, value_name = "LEVEL", value_parser = ["none", "minimal", "low", "medium", "high", "xhigh", "max"])]
    pub reasoning_effort: Option<String>,
    /// How hard the model reasons, in Gemini's terms
    #[arg(long, value_name = "LEVEL", value_parser = ["minimal", "low", "medium", "high", "xhigh"])]
    pub thinking_level: Option<String>,
    /// How hard the model reasons, in Anthropic's terms
    #[arg(long, value_name = "LEVEL", value_parser = ["low", "medium", "high", "xhigh", "max"])]
    pub effort: Option<String>,
    /// Let an open-weight model think, through vLLM's chat template
    #[arg(long, action = ArgAction::Set)]
    pub enable_thinking: Option<bool>,
    /// How much the model writes
    #[arg(long, value_name = "LEVEL", value_parser = ["low", "medium", "high"])]
    pub verbosity: Option<String>,
    /// flex is cheaper and slower, priority dearer and faster
    #[arg(long, value_name = "TIER", default_value = "standard", value_parser = ["standard", "flex", "priority"])]
    pub service_tier: String,
    /// Record the probability of the label's own tokens
    #[arg(long, action = ArgAction::Set, default_value_t = false)]
    pub logprobs: bool,
    /// A JSON object of further fields for each request
    #[arg(long, value_name = "JSON")]
    pub extra_body_json: Option<String>,
    /// Stop when the provider refuses a control, instead of going on without it
    #[arg(long)]
    pub strict_control_acceptance: bool,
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
