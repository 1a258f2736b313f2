//! Settings checked and completed: everything about a provider that needs no key and no network.

use std::fmt;

use serde_json::{Map, Value};
use url::Url;

use crate::address::{self, Address};
use crate::control::{self, Control};
use crate::mask::Mask;
use crate::plan::Plan;
use crate::preset::{self, Layout, Preset};
use crate::{Dialect, Env, Settings, SetupError};

/// Where requests go, and in what form.
#[derive(Clone)]
pub struct Endpoint {
    pub(crate) settings: Settings,
    pub(crate) preset: Preset,
    pub(crate) dialect: Dialect,
    pub(crate) base: Address,
    /// The model as requests name it.
    pub(crate) model: String,
    pub(crate) extra_body: Map<String, Value>,
    pub(crate) mask: Mask,
    key_var: String,
    base_var: String,
}

impl Endpoint {
    /// Checks `settings` and fills in the rest from the preset and `env`. Warns of controls that cannot be sent.
    pub fn resolve(settings: &Settings, env: &Env) -> Result<Self, SetupError> {
        let presets = preset::load(settings.providers_file.as_deref())?;
        let endpoint = Self::among(&presets, settings, env)?;
        endpoint.check_controls()?;
        if let Some(notice) = &endpoint.preset.notice {
            tracing::warn!("{notice}");
        }
        Ok(endpoint)
    }

    pub(crate) fn among(
        presets: &[Preset],
        settings: &Settings,
        env: &Env,
    ) -> Result<Self, SetupError> {
        let preset = Preset::find(presets, &settings.provider);
        let key_var = variable(
            "--api_key_var",
            settings.api_key_var.as_deref(),
            &preset.key_vars,
            env,
        )?;
        let base_var = variable(
            "--api_base_var",
            settings.api_base_var.as_deref(),
            &preset.base_vars,
            env,
        )?;

        let mut mask = Mask::default();
        let keys = [settings.api_key.as_deref(), env.get(&key_var)];
        keys.into_iter()
            .flatten()
            .filter(|key| !crate::credential::is_placeholder(key))
            .for_each(|key| mask.add(key));
        if let Some(path) = settings.api_key_file.as_ref().filter(|path| !path.exists()) {
            mask.add(&path.to_string_lossy());
        }
        let (text, source) = base_text(settings, &preset, &base_var, env)
            .ok_or_else(|| no_address(&preset, presets, &base_var))?;
        let given = Address::parse(&text, &source, settings.allow_insecure_http, &mut mask)?;
        let usual = preset
            .dialect
            .filter(|_| !given.is_chat_layer())
            .unwrap_or(Dialect::Chat);
        let dialect = settings.dialect.unwrap_or(usual);

        let in_env = |text: &str| {
            env.iter().any(|(name, value)| {
                crate::is_credential(name) && value.len() >= 16 && text.contains(value)
            })
        };
        let extra_body = control::extra_body(&settings.controls, |text| {
            in_env(text) || mask.apply_to_answer(text) != text
        })?;
        Ok(Self {
            base: given.completed(&preset, dialect),
            model: model_for_requests(settings.model.trim(), preset.layout, dialect),
            settings: settings.clone(),
            preset,
            dialect,
            extra_body,
            mask,
            key_var,
            base_var,
        })
    }

    /// The host that rows go to, with its port if that is not the usual one.
    pub fn host(&self) -> String {
        self.base.host()
    }

    /// The completed base URL, without secrets.
    pub fn base_url(&self) -> String {
        address::shown(self.base.url(), &self.mask)
    }

    /// The variable that holds the key, or should.
    pub fn key_var(&self) -> &str {
        &self.key_var
    }

    /// The variable that holds the base URL, or could.
    pub fn base_var(&self) -> &str {
        &self.base_var
    }

    /// The provider's name, with an alias replaced by its preset's.
    pub fn provider(&self) -> &str {
        &self.preset.name
    }

    /// Whether [`crate::Client::create_cache`] can work here.
    pub fn has_gemini_cache(&self) -> bool {
        self.dialect == Dialect::Gemini
            || matches!(self.preset.layout, Layout::Google | Layout::Vertex)
    }

    /// `text` without the key or the secret parts of the base URL: for a command line that is to be stored.
    pub fn mask(&self, text: &str) -> String {
        match self
            .settings
            .base_url
            .as_deref()
            .map(str::trim)
            .filter(|url| url.contains(['@', '?', '#']))
        {
            Some(url) => self
                .mask
                .apply_to_settings(&text.replace(url, &self.base_url())),
            None => self.mask.apply_to_settings(text),
        }
    }

    /// The `model_details` of logs and metrics.
    pub fn details(&self) -> Map<String, Value> {
        let cache = self.settings.controls.gemini_cached_content.clone();
        [
            (
                "provider",
                Some(self.settings.provider.trim().to_lowercase()),
            ),
            ("model_requested", Some(self.settings.model.clone())),
            ("model_for_requests", Some(self.model.clone())),
            ("api_base_url", Some(self.base_url())),
            (
                "chat_completions_endpoint",
                Some(address::shown(&self.url(self.dialect), &self.mask)),
            ),
            ("dialect", Some(self.dialect.to_string())),
            (
                "vertex_cache_model",
                (self.is_vertex() && cache.is_some()).then(|| self.gemini_resource()),
            ),
            ("gemini_cached_content", cache),
        ]
        .into_iter()
        .filter_map(|(key, value)| Some((key.to_owned(), value?.into())))
        .collect()
    }

    /// Where questions are posted.
    pub(crate) fn url(&self, dialect: Dialect) -> Url {
        match dialect {
            Dialect::Chat => self.base.join("chat/completions"),
            Dialect::Responses => self.base.join("responses"),
            Dialect::Anthropic => self.base.join("messages"),
            Dialect::Gemini => self
                .base
                .join(&format!("{}:generateContent", self.gemini_route())),
        }
    }

    pub(crate) fn is_vertex(&self) -> bool {
        self.preset.layout == Layout::Vertex
    }

    /// The model's full name in Google's own API.
    pub(crate) fn gemini_resource(&self) -> String {
        let root = self.base.completed(&self.preset, Dialect::Gemini);
        match root.path().split_once("/projects/") {
            Some((_, project)) => format!("projects/{project}/{}", self.gemini_route()),
            None => self.gemini_route(),
        }
    }

    pub(crate) fn gemini_route(&self) -> String {
        match (self.is_vertex(), publisher_and_model(&self.model)) {
            (true, (publisher, model)) => format!("publishers/{publisher}/models/{model}"),
            (false, _) if self.model.starts_with("tunedModels/") => self.model.clone(),
            (false, _) => format!("models/{}", self.model.trim_start_matches("models/")),
        }
    }

    fn check_controls(&self) -> Result<(), SetupError> {
        let controls = &self.settings.controls;
        let model = self.model.to_lowercase();
        if let Some(effort) = &controls.reasoning_effort
            && let Some((_, taken)) = self
                .preset
                .efforts
                .iter()
                .find(|(start, _)| model.starts_with(*start))
            && !taken.contains(effort)
        {
            return Err(SetupError::Invalid(format!(
                "{} does not take --reasoning_effort {effort}; give {}, or leave it out",
                self.model,
                taken.join(" or ")
            )));
        }
        if (self.has_gemini_cache() || model.contains("gemini"))
            && controls.reasoning_effort.is_some()
            && controls.thinking_level.is_some()
        {
            return Err(SetupError::Invalid(
                "Gemini takes either --reasoning_effort or --thinking_level, not both; leave one out".into(),
            ));
        }
        let samples = controls.temperature.is_some() || controls.top_p.is_some();
        if self.preset.thinking_ignores_sampling
            && samples
            && controls.enable_thinking != Some(false)
        {
            let problem = format!(
                "{} ignores --temperature and --top_p while it thinks; add --enable_thinking false",
                self.preset.name
            );
            if self.settings.strict_controls {
                return Err(SetupError::Invalid(problem));
            }
            tracing::warn!("{problem}");
        }
        if let Some(field) = &controls.max_output_field {
            if matches!(field.split('.').next(), Some("" | "model" | "messages")) {
                return Err(SetupError::Invalid(
                    "--max_output_field must name a field such as max_tokens".into(),
                ));
            }
            if self.dialect != Dialect::Chat || controls.max_output_tokens.is_none() {
                tracing::warn!(
                    "--max_output_field has an effect only with --max_output_tokens in the chat dialect"
                );
            }
        }
        self.report_unsupported(&Plan::new(self).unsupported(self), self.dialect)
            .map_err(SetupError::Invalid)
    }

    /// Warns of each control that cannot be expressed, or fails on the first in strict mode.
    pub(crate) fn report_unsupported(
        &self,
        controls: &[Control],
        dialect: Dialect,
    ) -> Result<(), String> {
        for control in controls {
            let problem = format!(
                "--{} cannot be sent to {} as given (dialect {dialect})",
                control.name(),
                self.preset.name
            );
            if self.settings.strict_controls {
                return Err(format!(
                    "{problem}; leave it out, or leave out --strict_control_acceptance"
                ));
            }
            tracing::warn!("{problem}, so it is left out");
        }
        Ok(())
    }
}

impl fmt::Debug for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Endpoint").field(&self.details()).finish()
    }
}

/// The variable that the user named, else the first of the preset's that is set, else its first.
pub(crate) fn variable(
    flag: &str,
    named: Option<&str>,
    usual: &[String],
    env: &Env,
) -> Result<String, SetupError> {
    let word_like = |word: &str| {
        word.len() <= 14
            && word
                .bytes()
                .all(|b| b.is_ascii_uppercase() || b.is_ascii_digit())
            && word.bytes().filter(u8::is_ascii_digit).count() <= 3
    };
    let is_set = |name: &&String| {
        env.get(name)
            .is_some_and(|value| !crate::credential::is_placeholder(value))
    };
    match named.map(str::trim).filter(|name| !name.is_empty()) {
        Some(name) if usual.first().is_none_or(|first| first != name) => {
            if env.has(name) || name.split(['_', '-']).all(word_like) {
                return Ok(name.to_owned());
            }
            Err(SetupError::Invalid(format!(
                "{flag} takes the name of a variable, such as {}, and no variable has the name given \
                 (not shown, since it may be a key); put the value in .env and pass its name",
                usual.first().map_or("MY_API_KEY", String::as_str)
            )))
        }
        _ => Ok(usual
            .iter()
            .find(is_set)
            .or(usual.first())
            .cloned()
            .unwrap_or_default()),
    }
}

/// The base URL as given, and where it came from.
fn base_text(
    settings: &Settings,
    preset: &Preset,
    base_var: &str,
    env: &Env,
) -> Option<(String, String)> {
    if let Some(url) = settings
        .base_url
        .as_ref()
        .filter(|url| !url.trim().is_empty())
    {
        return Some((url.clone(), "--base_url".into()));
    }
    if let Some(url) = env.get(base_var) {
        return Some((url.into(), base_var.into()));
    }
    // Rows meant for the host in a variable that the user named must not go to the preset's instead.
    if !preset.base_vars.iter().any(|usual| usual == base_var) {
        return None;
    }
    let url = preset.base_url.clone().or_else(|| {
        let has_api_key = env
            .get("VERTEX_API_KEY")
            .is_some_and(crate::credential::is_google_api_key);
        // An API key belongs to a project, so the address needs none.
        let keyed = has_api_key.then(|| "https://aiplatform.googleapis.com/v1".to_owned());
        vertex_base(&settings.model, env)
            .or(keyed)
            .filter(|_| preset.layout == Layout::Vertex)
    });
    Some((url?, format!("the base URL of {}", preset.name)))
}

fn vertex_base(model: &str, env: &Env) -> Option<String> {
    let (project, location) = match model.split('/').collect::<Vec<_>>()[..] {
        ["projects", project, "locations", location, ..] => (project, location),
        _ => (
            env.get("GOOGLE_CLOUD_PROJECT")?,
            env.get("GOOGLE_CLOUD_LOCATION").unwrap_or("global"),
        ),
    };
    let host = match location {
        "global" => "aiplatform.googleapis.com".to_owned(),
        "us" | "eu" => format!("aiplatform.{location}.rep.googleapis.com"),
        // The location becomes part of the host that receives the token.
        _ if !location
            .bytes()
            .all(|b| b.is_ascii_alphanumeric() || b == b'-') =>
        {
            return None;
        }
        _ => format!("{location}-aiplatform.googleapis.com"),
    };
    Some(format!(
        "https://{host}/v1/projects/{project}/locations/{location}"
    ))
}

fn no_address(preset: &Preset, presets: &[Preset], base_var: &str) -> SetupError {
    let name = &preset.name;
    let advice = format!("pass --base_url, or put {base_var}=https://… in .env");
    SetupError::NoAddress(if !preset.base_vars.iter().any(|usual| usual == base_var) {
        format!("{base_var}, named by --api_base_var, is not set; {advice}")
    } else if preset.layout == Layout::Vertex {
        format!(
            "{name} has no base URL; set GOOGLE_CLOUD_PROJECT and GOOGLE_CLOUD_LOCATION, or {advice}"
        )
    } else if presets.iter().any(|known| known.name == *name) {
        format!("{name} has no base URL; {advice}")
    } else {
        let known: Vec<&str> = presets.iter().map(|known| known.name.as_str()).collect();
        format!(
            "the provider {name} has no base URL; {advice}, or choose one of {}",
            known.join(", ")
        )
    })
}

fn model_for_requests(model: &str, layout: Layout, dialect: Dialect) -> String {
    if layout == Layout::Vertex && dialect != Dialect::Gemini {
        let (publisher, model) = publisher_and_model(model);
        return format!("{publisher}/{model}");
    }
    model.to_owned()
}

/// Splits any of Vertex's names for a model.
fn publisher_and_model(name: &str) -> (&str, &str) {
    let name = name
        .split_once("publishers/")
        .map_or(name, |(_, rest)| rest)
        .trim_start_matches("models/");
    name.split_once("/models/")
        .or_else(|| name.split_once('/'))
        .unwrap_or(("google", name))
}
