//! What the user asked for, before any of it is checked.

use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use crate::Dialect;

/// Whom to ask, and how. Start from the default, and set fields.
#[derive(Clone, Default)]
#[non_exhaustive]
pub struct Settings {
    /// A preset's name, or any other name for a provider given by its base URL.
    pub provider: String,
    /// The model, as the provider names it.
    pub model: String,
    /// The wire format, if not the provider's usual one.
    pub dialect: Option<Dialect>,
    /// The base URL, if not taken from a variable or the preset.
    pub base_url: Option<String>,
    /// The name of the variable that holds the key.
    pub api_key_var: Option<String>,
    /// The name of the variable that holds the base URL.
    pub api_base_var: Option<String>,
    /// The key itself.
    pub api_key: Option<String>,
    /// A file that holds the key.
    pub api_key_file: Option<PathBuf>,
    /// A TOML file that adds presets or changes them.
    pub providers_file: Option<PathBuf>,
    /// Send no key.
    pub no_auth: bool,
    /// Allow plain HTTP to another machine.
    pub allow_insecure_http: bool,
    /// The longest that a whole exchange may take; `None` is no limit.
    pub timeout: Option<Duration>,
    /// Optional fields of every request.
    pub controls: Controls,
    /// Halt when a control is refused or cannot be expressed, instead of dropping it.
    pub strict_controls: bool,
    /// Whether to start Google's login when Vertex finds no credentials and [`crate::Env::with_login`] allows it.
    pub vertex_auto_adc_login: Option<bool>,
    /// The lifetime of a token that Vertex's token command prints.
    pub vertex_access_token_refresh_seconds: Option<u64>,
}

/// Leaves out every field that could hold a key.
impl fmt::Debug for Settings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Settings")
            .field("provider", &self.provider)
            .field("model", &self.model)
            .field("dialect", &self.dialect)
            .finish_non_exhaustive()
    }
}

/// Optional fields of a request, each sent as its provider defines it. The default sends none.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Controls {
    /// The sampling temperature.
    pub temperature: Option<f64>,
    /// The probability mass to sample from.
    pub top_p: Option<f64>,
    /// The number of tokens to sample from.
    pub top_k: Option<i64>,
    /// The provider's seed; a request's sample index is added to it.
    pub seed: Option<i64>,
    /// The most tokens to generate, reasoning included.
    pub max_output_tokens: Option<u64>,
    /// The name of that field in the chat dialect.
    pub max_output_field: Option<String>,
    /// `standard`, `flex` or `priority`.
    pub service_tier: Option<String>,
    /// OpenAI's length of answer.
    pub verbosity: Option<String>,
    /// OpenAI's amount of reasoning.
    pub reasoning_effort: Option<String>,
    /// Google's amount of reasoning.
    pub thinking_level: Option<String>,
    /// Anthropic's amount of reasoning.
    pub effort: Option<String>,
    /// Steers requests with one prefix to one cache.
    pub prompt_cache_key: Option<String>,
    /// The name of a Gemini cache, which stands in for the system message.
    pub gemini_cached_content: Option<String>,
    /// A JSON object that is merged into every body.
    pub extra_body_json: Option<String>,
    /// Ask for the probability of each token.
    pub logprobs: bool,
    /// Mark the shared prefix for OpenAI's explicit cache.
    pub openai_cache_breakpoint: bool,
    /// Mark the shared prefix for OpenRouter's cache.
    pub openrouter_cache_control: bool,
    /// Turn Requesty's cache on or off.
    pub requesty_auto_cache: Option<bool>,
    /// Turn thinking on or off, for models that have the switch.
    pub enable_thinking: Option<bool>,
}

/// Why no request can be made. The message names the next step and holds no secret.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum SetupError {
    /// No credential was found.
    #[error("{0}")]
    NoCredential(String),
    /// The provider has no base URL.
    #[error("{0}")]
    NoAddress(String),
    /// A setting or a file cannot be used.
    #[error("{0}")]
    Invalid(String),
}
