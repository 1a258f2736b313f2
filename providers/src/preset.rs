//! Providers as data: the built-in presets, and the user's file on top of them.

use std::collections::BTreeMap;
use std::path::Path;

use serde::Deserialize;

use crate::control::Control;
use crate::{Dialect, SetupError};

/// What sets one provider apart.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Preset {
    #[serde(skip)]
    pub name: String,
    pub aliases: Vec<String>,
    pub base_url: Option<String>,
    /// Where models are listed, if not under `base_url`.
    pub models_base_url: Option<String>,
    /// What a base URL with no version gets.
    pub version: Option<String>,
    pub layout: Layout,
    pub dialect: Option<Dialect>,
    pub key_vars: Vec<String>,
    pub base_vars: Vec<String>,
    pub key_header: Option<String>,
    pub key_optional: bool,
    pub headers: BTreeMap<String, String>,
    pub notice: Option<String>,
    /// The only reasoning efforts that a model takes, by how its name starts.
    pub efforts: BTreeMap<String, Vec<String>>,
    pub metadata_path: Option<String>,
    pub json: Json,
    /// In the chat dialect, where that differs.
    pub chat_json: Option<Json>,
    /// A second path for a control, where the provider's models differ in which they read.
    pub also: Fields,
    /// The models think unless told not to, and then ignore the temperature without an error.
    pub thinking_ignores_sampling: bool,
    pub media: crate::MediaProfile,
    pub logprobs_as_number: bool,
    /// Whether the service at `base_url` has OpenAI's or Anthropic's batch jobs.
    pub batch_api: bool,
    /// A switch that makes a gateway refuse the fields that it would drop silently.
    pub strict_field: Option<String>,
    /// Our names of service tiers, and the provider's.
    pub tiers: Option<BTreeMap<String, String>>,
    chat: Fields,
    responses: Fields,
    anthropic: Fields,
    gemini: Fields,
}

/// Where controls go in a body, as dotted paths. An empty path means that there is no such field.
type Fields = BTreeMap<Control, String>;

/// How a provider arranges its URLs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Layout {
    #[default]
    Plain,
    Azure,
    Google,
    Vertex,
}

/// How a reply is held to JSON, from the strongest way to none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Json {
    #[default]
    Schema,
    Object,
    Prompt,
}

impl Preset {
    /// The preset of this name, or the profile of a provider that follows the dialect's defaults.
    pub fn find(presets: &[Self], provider: &str) -> Self {
        let wanted = stem(provider);
        let by_alias = || {
            presets
                .iter()
                .find(|preset| preset.aliases.iter().any(|name| stem(name) == wanted))
        };
        match presets
            .iter()
            .find(|preset| stem(&preset.name) == wanted)
            .or_else(by_alias)
        {
            Some(preset) => preset.clone(),
            None => Self::default().named(&provider.trim().to_lowercase()),
        }
    }

    /// Where `control` goes, if this provider has it in `dialect`.
    pub fn field(&self, dialect: Dialect, control: Control) -> Option<&str> {
        let own = match dialect {
            Dialect::Chat => &self.chat,
            Dialect::Responses => &self.responses,
            Dialect::Anthropic => &self.anthropic,
            Dialect::Gemini => &self.gemini,
        };
        Some(
            own.get(&control)
                .map_or_else(|| dialect.field(control), String::as_str),
        )
        .filter(|path| !path.is_empty())
    }

    fn named(mut self, name: &str) -> Self {
        let stem = stem(name);
        if self.key_vars.is_empty() {
            self.key_vars = vec![format!("{stem}_API_KEY"), format!("{stem}_ACCESS_TOKEN")];
        }
        if self.base_vars.is_empty() {
            self.base_vars = vec![format!("{stem}_BASE_URL")];
        }
        self.name = name.to_owned();
        self
    }
}

/// The built-in presets, with those of `file` merged in key by key.
pub(crate) fn load(file: Option<&Path>) -> Result<Vec<Preset>, SetupError> {
    let mut tables = read(include_str!("presets.toml"), "the built-in presets")?;
    if let Some(path) = file {
        let place = path.display().to_string();
        let bytes = std::fs::read(path).map_err(|error| {
            SetupError::Invalid(format!("cannot read the providers file {place}: {error}"))
        })?;
        for (name, table) in read(&crate::env::decode(path, &bytes)?, &place)? {
            let known = tables
                .keys()
                .find(|known| stem(known) == stem(&name))
                .cloned();
            merge(
                tables
                    .entry(known.unwrap_or(name.to_lowercase()))
                    .or_insert(toml::Table::new().into()),
                table,
            );
        }
    }
    tables
        .into_iter()
        .map(|(name, table)| match table.try_into::<Preset>() {
            Ok(preset) => Ok(preset.named(&name)),
            Err(error) => Err(SetupError::Invalid(format!(
                "the providers file is wrong in [{name}]: {}; docs/providers.md lists the keys",
                without_value(error.message())
            ))),
        })
        .collect()
}

/// toml's own report quotes the line, which may hold a key.
fn read(text: &str, place: &str) -> Result<toml::Table, SetupError> {
    text.parse().map_err(|error: toml::de::Error| {
        let line = text
            .bytes()
            .take(error.span().map_or(0, |span| span.start))
            .filter(|&b| b == b'\n')
            .count();
        SetupError::Invalid(format!("{place}, line {}: {}", line + 1, error.message()))
    })
}

/// serde quotes a string that has the wrong type, and that string may be a key.
fn without_value(message: &str) -> String {
    match (message.split_once(" \""), message.rsplit_once('"')) {
        (Some((before, _)), Some((_, after))) => format!("{before}{after}"),
        _ => message.to_owned(),
    }
}

fn merge(old: &mut toml::Value, new: toml::Value) {
    match (old, new) {
        (toml::Value::Table(old), toml::Value::Table(new)) => {
            for (key, value) in new {
                merge(old.entry(key).or_insert(false.into()), value);
            }
        }
        (old, new) => *old = new,
    }
}

/// The start of a provider's variables: `LLAMA_CPP` for `llama.cpp`.
pub(crate) fn stem(name: &str) -> String {
    let words = name
        .split(|c: char| !c.is_ascii_alphanumeric())
        .filter(|word| !word.is_empty());
    words.collect::<Vec<_>>().join("_").to_ascii_uppercase()
}
