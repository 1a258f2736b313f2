//! The optional fields of a request, by the names that users and logs know them by.

use serde::Deserialize;
use serde_json::{Map, Value};

use crate::{Controls, SetupError};

/// One optional field.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "snake_case")]
#[expect(
    clippy::enum_variant_names,
    reason = "the variants are named as the flags are"
)]
pub(crate) enum Control {
    Temperature,
    TopP,
    TopK,
    Seed,
    MaxOutputTokens,
    Logprobs,
    Effort,
    ThinkingLevel,
    ReasoningEffort,
    EnableThinking,
    Verbosity,
    ServiceTier,
    PromptCacheKey,
    OpenaiCacheBreakpoint,
    OpenrouterCacheControl,
    GeminiCachedContent,
    RequestyAutoCache,
    /// Anthropic's marks on the shared prefix, which nobody has to ask for.
    CacheControl,
    /// OpenAI's `store: false`, likewise.
    Store,
    /// OpenAI's mark on the shared prefix, for the models that cache nothing without it.
    AutoCacheBreakpoint,
    /// The standard tier by name, where a project's setting would otherwise choose.
    DefaultTier,
}

impl Control {
    pub fn name(self) -> &'static str {
        match self {
            Self::Temperature => "temperature",
            Self::TopP => "top_p",
            Self::TopK => "top_k",
            Self::Seed => "seed",
            Self::MaxOutputTokens => "max_output_tokens",
            Self::Logprobs => "logprobs",
            Self::Effort => "effort",
            Self::ThinkingLevel => "thinking_level",
            Self::ReasoningEffort => "reasoning_effort",
            Self::EnableThinking => "enable_thinking",
            Self::Verbosity => "verbosity",
            Self::ServiceTier => "service_tier",
            Self::PromptCacheKey => "prompt_cache_key",
            Self::OpenaiCacheBreakpoint => "openai_cache_breakpoint",
            Self::OpenrouterCacheControl => "openrouter_cache_control",
            Self::GeminiCachedContent => "gemini_cached_content",
            Self::RequestyAutoCache => "requesty_auto_cache",
            Self::CacheControl => "cache_control",
            Self::Store => "store",
            Self::AutoCacheBreakpoint => "auto_cache_breakpoint",
            Self::DefaultTier => "default_tier",
        }
    }

    /// Whether the user asked for it, so that losing it deserves a warning.
    pub fn is_chosen(self) -> bool {
        !matches!(
            self,
            Self::CacheControl | Self::Store | Self::AutoCacheBreakpoint | Self::DefaultTier
        )
    }

    /// Whether a request's hash covers it. Those that cannot change an answer are left out, except where
    /// stored caches are already keyed on them.
    pub fn is_hashed(self, dialect: crate::Dialect) -> bool {
        match self {
            Self::AutoCacheBreakpoint | Self::DefaultTier => false,
            Self::Store => dialect == crate::Dialect::Responses,
            _ => true,
        }
    }

    /// Whether the log records it when it is sent; the others appear only when dropped.
    pub fn is_always_logged(self) -> bool {
        (Self::Effort..=Self::RequestyAutoCache).contains(&self)
    }
}

/// The controls that are set, with their values. Of two that share a field, the earlier is sent.
pub(crate) fn requested(controls: &Controls) -> Vec<(Control, Value)> {
    let text = |value: &Option<String>| {
        value
            .as_deref()
            .filter(|text| !text.is_empty())
            .map(Value::from)
    };
    [
        (Control::Temperature, controls.temperature.map(Value::from)),
        (Control::TopP, controls.top_p.map(Value::from)),
        (Control::TopK, controls.top_k.map(Value::from)),
        (Control::Seed, controls.seed.map(Value::from)),
        (
            Control::MaxOutputTokens,
            controls.max_output_tokens.map(Value::from),
        ),
        (Control::Logprobs, controls.logprobs.then_some(true.into())),
        (Control::Effort, text(&controls.effort)),
        (Control::ThinkingLevel, text(&controls.thinking_level)),
        (Control::ReasoningEffort, text(&controls.reasoning_effort)),
        (
            Control::EnableThinking,
            controls.enable_thinking.map(Value::from),
        ),
        (Control::Verbosity, text(&controls.verbosity)),
        (Control::ServiceTier, text(&controls.service_tier)),
        (Control::PromptCacheKey, text(&controls.prompt_cache_key)),
        (
            Control::OpenaiCacheBreakpoint,
            controls.openai_cache_breakpoint.then(|| "explicit".into()),
        ),
        (
            Control::OpenrouterCacheControl,
            controls
                .openrouter_cache_control
                .then(|| "ephemeral".into()),
        ),
        (
            Control::GeminiCachedContent,
            text(&controls.gemini_cached_content),
        ),
        (
            Control::RequestyAutoCache,
            controls.requesty_auto_cache.map(Value::from),
        ),
        (Control::CacheControl, Some("ephemeral".into())),
        (Control::Store, Some(false.into())),
        (
            Control::AutoCacheBreakpoint,
            (!controls.openai_cache_breakpoint && !controls.openrouter_cache_control)
                .then(|| "explicit".into()),
        ),
        (
            Control::DefaultTier,
            matches!(controls.service_tier.as_deref(), None | Some("standard"))
                .then(|| "default".into()),
        ),
    ]
    .into_iter()
    .filter_map(|(control, value)| Some((control, value?)))
    .collect()
}

/// `--extra_body_json` as an object. It is stored with the run, so it may hold no credential.
pub(crate) fn extra_body(
    controls: &Controls,
    holds_secret: impl Fn(&str) -> bool,
) -> Result<Map<String, Value>, SetupError> {
    const OURS: [&str; 9] = [
        "model",
        "messages",
        "input",
        "instructions",
        "system",
        "contents",
        "systemInstruction",
        "system_instruction",
        "prompt",
    ];
    let wrong = |why: String| Err(SetupError::Invalid(format!("--extra_body_json {why}")));
    let Some(text) = controls
        .extra_body_json
        .as_deref()
        .filter(|text| !text.trim().is_empty())
    else {
        return Ok(Map::new());
    };
    let extra = match serde_json::from_str(text) {
        Ok(Value::Object(extra)) => extra,
        Ok(_) => return wrong(r#"must be a JSON object, such as {"min_p": 0.1}"#.into()),
        Err(error) => {
            return wrong(format!(
                "is not JSON: {error}; check that your shell keeps the double quotes"
            ));
        }
    };
    if let Some(key) = OURS.iter().find(|key| extra.contains_key(**key)) {
        return wrong(format!(
            "may not set `{key}`; use --model and the prompt flags"
        ));
    }
    if extra.get("stream").is_some_and(|stream| *stream != false) {
        return wrong("may not set `stream`, since replies are read whole".into());
    }
    if holds_secret(text) || extra.iter().any(|(key, value)| is_secret(key, value)) {
        return wrong(
            "may not hold a credential, since it is stored in the log; put the key in .env".into(),
        );
    }
    Ok(extra)
}

fn is_secret(key: &str, value: &Value) -> bool {
    const ENDINGS: [&str; 11] = [
        "apikey",
        "authorization",
        "accesstoken",
        "authtoken",
        "apitoken",
        "bearertoken",
        "secret",
        "secretkey",
        "accesskey",
        "password",
        "credentials",
    ];
    let word = key.replace(['_', '-'], "").to_lowercase();
    matches!(word.as_str(), "key" | "token" | "auth")
        || ENDINGS.iter().any(|end| word.ends_with(end))
        || match value {
            Value::Object(fields) => fields.iter().any(|(key, value)| is_secret(key, value)),
            Value::Array(items) => items.iter().any(|item| is_secret("", item)),
            Value::String(text) => text.starts_with("Bearer ") || crate::mask::looks_like_key(text),
            _ => false,
        }
}

/// Sets the field at a dotted path, making objects on the way.
pub(crate) fn set(body: &mut Value, path: &str, value: Value) {
    merge(
        body,
        path.rsplit('.').fold(value, |inner, key| {
            Map::from_iter([(key.to_owned(), inner)]).into()
        }),
    );
}

/// Merges objects key by key; anything else is replaced.
pub(crate) fn merge(old: &mut Value, new: Value) {
    match (old, new) {
        (Value::Object(old), Value::Object(new)) => {
            for (key, value) in new {
                merge(old.entry(key).or_insert(Value::Null), value);
            }
        }
        (old, new) => *old = new,
    }
}
