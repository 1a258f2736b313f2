//! Keys. One that is stored goes only to its provider's address, and none goes back to the page.
//!
//! An address that is typed into the page has a variable of its own, named by its hash. So the only key that can
//! reach it is one that was pasted for it.

use std::io::Write;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use labelmill::{Engine, Env, Environment, Job, commands};
use labelmill_providers::ProviderInfo;
use serde::Deserialize;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::options::Options;
use super::{App, PRIVATE, lock};

const DOTENV: &str = ".env";

#[derive(Deserialize)]
pub struct PastedKey {
    key: String,
    save: bool,
}

impl App {
    fn variables(&self) -> Result<Env> {
        let stored = Env::load(Path::new(DOTENV))?;
        Ok(lock(&self.keys)
            .iter()
            .fold(stored, |env, (name, key)| env.with(name, key)))
    }

    /// An engine with the keys as they are now.
    pub(super) fn engine(&self) -> Result<Engine> {
        Ok(Engine::new(Environment::new(self.variables()?)))
    }

    pub(super) fn providers(&self) -> Result<Vec<Value>> {
        let describe = |provider: ProviderInfo| {
            json!({
                "name": provider.name,
                "has_address": provider.base_url.is_ok(),
            })
        };
        Ok(labelmill_providers::providers(None, &self.variables()?)?
            .into_iter()
            .map(describe)
            .collect())
    }

    /// The variable for the key of the model that `options` name, and whether it can do without one.
    fn key_variable(&self, options: &Options) -> Result<(String, bool)> {
        let connection = Job::try_from(options.clone())?.connection;
        let providers = labelmill_providers::providers(None, &self.variables()?)?;
        let provider = providers
            .into_iter()
            .find(|known| known.name == connection.provider());
        let provider = provider.context("choose a provider from the list")?;
        let Some(address) = connection.base_url else {
            return Ok((provider.key_var, provider.key_optional || provider.has_key));
        };
        Ok((variable_for(&address), true))
    }

    /// `found`, `optional` or `missing`.
    pub(super) fn key_state(&self, options: &Options) -> &'static str {
        match (self.key_variable(options), self.variables()) {
            (Ok((name, _)), Ok(env)) if env.get(&name).is_some() => "found",
            (Ok((_, true)), _) => "optional",
            _ => "missing",
        }
    }

    /// Where the page has named an address, makes sure that no other key than its own is used.
    pub(super) fn bind_key(&self, options: &mut Options) -> Result<()> {
        if !options.contains_key("base_url") {
            return Ok(());
        }
        // Both have ways to find a credential other than the variable.
        ensure!(
            !options.contains_key("escalate_model")
                && options
                    .get("provider")
                    .is_none_or(|name| !name.to_string().to_lowercase().contains("vertex")),
            "for Vertex and for a cascade, the address cannot be set in the browser; clear it, and put PROVIDER_BASE_URL=… in the study's .env"
        );
        let (name, _) = self.key_variable(options)?;
        match self.variables()?.get(&name) {
            Some(_) => options.insert("api_key_var".into(), name.into()),
            None => options.insert("no_auth".into(), true.into()),
        };
        Ok(())
    }

    pub(super) fn set_key(&self, pasted: PastedKey) -> Result<Value> {
        let key = pasted.key.trim();
        ensure!(
            !key.is_empty()
                && key
                    .bytes()
                    .all(|byte| byte.is_ascii_graphic() && !b"\"'".contains(&byte)),
            "a key has no spaces, quotes or letters outside ASCII; paste it again, alone"
        );
        let (name, _) = self.key_variable(&self.options()?)?;
        if pasted.save {
            let _editing = lock(&self.editing);
            save(&name, key).context("cannot save the key in .env")?;
        }
        lock(&self.keys).insert(name, key.to_owned());
        self.overview()
    }

    /// Asks the provider for its models, which costs nothing.
    pub(super) fn test_connection(&self) -> Result<Value> {
        let mut options = self.options()?;
        self.bind_key(&mut options)?;
        let settings = Job::try_from(options)?.provider_settings();
        let models = commands::list_models(&settings, &self.variables()?)?;
        Ok(models.into_iter().map(|model| model.id).collect())
    }
}

fn variable_for(address: &str) -> String {
    let hash: String = Sha256::digest(address)[..16]
        .iter()
        .map(|byte| format!("{byte:02X}"))
        .collect();
    format!("KEY_FOR_{hash}")
}

/// A run that began with no key goes on with one that has since been pasted for its address.
pub fn take_up_key(job: &mut Job, variables: &Env) {
    let connection = &mut job.connection;
    let name = connection.base_url.as_deref().map(variable_for);
    if connection.no_auth
        && name
            .as_ref()
            .is_some_and(|name| variables.get(name).is_some())
    {
        (connection.no_auth, connection.api_key_var) = (false, name);
    }
}

/// Replaces the variable's line in `.env`, which only this user can then read.
fn save(name: &str, key: &str) -> Result<()> {
    let old = match Path::new(DOTENV).exists() {
        true => labelmill_tables::read_text(Path::new(DOTENV))?,
        false => String::new(),
    };
    let is_other = |line: &&str| {
        line.split('=')
            .next()
            .map(|start| start.trim().trim_start_matches("export "))
            != Some(name)
    };
    let mut draft = tempfile::NamedTempFile::new_in(PRIVATE)?;
    for line in old.lines().filter(is_other) {
        writeln!(draft, "{line}")?;
    }
    writeln!(draft, "{name}=\"{key}\"")?;
    draft.as_file().sync_all()?;
    draft.persist(DOTENV)?;
    Ok(())
}
