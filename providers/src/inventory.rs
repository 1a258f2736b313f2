//! Which providers there are, and which are ready to use here.

use std::path::Path;

use crate::preset::{self, Layout, Preset};
use crate::{Dialect, Endpoint, Env, Settings, SetupError, credential, endpoint, token};

/// One provider, without any secret.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ProviderInfo {
    /// The value for [`Settings::provider`].
    pub name: String,
    /// Its usual wire format.
    pub dialect: Dialect,
    /// Its base URL, or why it has none.
    pub base_url: Result<String, SetupError>,
    /// The variable that holds its key, or should.
    pub key_var: String,
    /// Whether that variable is set, or for Vertex any other source of tokens.
    pub has_key: bool,
    /// Whether it can be used without a key.
    pub key_optional: bool,
}

/// The presets, those of `providers_file`, and any provider that has both a key and a base URL in `env`.
///
/// Nothing is contacted and no command is run.
pub fn providers(
    providers_file: Option<&Path>,
    env: &Env,
) -> Result<Vec<ProviderInfo>, SetupError> {
    let mut presets = preset::load(providers_file)?;
    let is_set = |name: &str| {
        env.get(name)
            .is_some_and(|value| !credential::is_placeholder(value))
    };
    for (variable, _) in env.iter() {
        let Some(start) = variable.strip_suffix("_BASE_URL") else {
            continue;
        };
        let custom = Preset::find(&presets, start);
        if presets.iter().all(|known| known.name != custom.name)
            && custom.key_vars.iter().any(|name| is_set(name))
        {
            presets.push(custom);
        }
    }
    presets.sort_by(|a, b| a.name.cmp(&b.name));
    let describe = |preset: &Preset| {
        let endpoint = Endpoint::among(
            &presets,
            &Settings {
                provider: preset.name.clone(),
                ..Settings::default()
            },
            env,
        );
        let key_var = endpoint::variable("", None, &preset.key_vars, env)?;
        let has_tokens =
            || is_set(token::COMMAND_VARIABLE) || token::credentials_file(env).is_some();
        Ok(ProviderInfo {
            name: preset.name.clone(),
            dialect: endpoint
                .as_ref()
                .map_or(preset.dialect.unwrap_or(Dialect::Chat), |endpoint| {
                    endpoint.dialect
                }),
            base_url: endpoint.map(|endpoint| endpoint.base_url()),
            has_key: is_set(&key_var) || (preset.layout == Layout::Vertex && has_tokens()),
            key_var,
            key_optional: preset.key_optional,
        })
    };
    presets.iter().map(describe).collect()
}
