//! `--update-models`: dhAIBench's catalogue of models, and the price list beside it.

use std::fs;
use std::io::{ErrorKind, Write};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use labelmill_providers::{Client, Controls, Endpoint, Env, Model, Settings};
use serde_json::{Value, json};
use tracing::{info, warn};

use crate::json::Object;
use crate::paths;

const MODELS: &str = "window.MODEL_CATALOG";
const PRICES: &str = "window.MODEL_PRICING_CATALOG";

/// Lists the models of `providers` and merges them into `output`.
/// With none named, every provider that has a key is listed, and the file is replaced.
pub async fn update(output: &Path, providers: &[String], base: &Settings, env: &Env) -> Result<()> {
    let earlier = read(output, MODELS)
        .context("the catalogue is left as it is; name another with --models-output")?;
    let named = named(providers, base);
    let mut catalogue = if named.is_empty() {
        Object::new()
    } else {
        earlier.clone()
    };
    let targets = if named.is_empty() {
        ready(base, env)?
    } else {
        named
    };

    let mut updated = Object::new();
    for settings in targets {
        let name = settings.provider.clone();
        match entry(&settings, env).await {
            Ok(mut entry) => {
                // A provider that is down today still has the models that it had.
                if let Some(old) = earlier
                    .get(&name)
                    .filter(|old| !entry["error"].is_null() && old["models"].is_array())
                {
                    entry["models"] = old["models"].clone();
                }
                updated.insert(name, entry);
            }
            Err(error) => warn!("{name} is skipped: {error:#}"),
        }
    }
    ensure!(
        !updated.is_empty(),
        "no provider can be asked for its models; put a key such as OPENAI_API_KEY in .env (`labelmill models` shows the names)"
    );
    catalogue.extend(updated.clone());
    catalogue.sort_keys();
    write(output, MODELS, &catalogue)?;

    let prices = output.with_file_name("config_prices.js");
    if let Err(error) = add_prices(&prices, &updated) {
        warn!("no prices were added: {error:#}");
    }
    Ok(())
}

/// The providers that the user named. An address or key given by flag is for one provider alone.
fn named(providers: &[String], base: &Settings) -> Vec<Settings> {
    let names: Vec<String> = providers
        .iter()
        .flat_map(|name| name.split(','))
        .map(|name| name.trim().to_lowercase())
        .filter(|name| !name.is_empty())
        .collect();
    let unchosen = |name: &str| matches!(name, "" | "baseline");
    let own = |provider| {
        let mut settings = base.clone();
        (settings.provider, settings.controls) = (provider, Controls::default());
        settings
    };
    if names.is_empty() && !unchosen(&base.provider) {
        return vec![own(base.provider.clone())];
    }
    // `openai` is also what --provider defaults to.
    let alone = names.len() == 1 && (unchosen(&base.provider) || base.provider == "openai");
    let settings = |provider: String| match alone || provider == base.provider {
        true => own(provider),
        false => shared(provider, base),
    };
    names.into_iter().map(settings).collect()
}

fn ready(base: &Settings, env: &Env) -> Result<Vec<Settings>> {
    let all = labelmill_providers::providers(base.providers_file.as_deref(), env)?;
    let keyed = all.into_iter().filter(|provider| provider.has_key);
    let addressed = keyed.filter(|provider| {
        !matches!(
            provider.base_url,
            Err(labelmill_providers::SetupError::NoAddress(_))
        )
    });
    Ok(addressed
        .map(|provider| shared(provider.name, base))
        .collect())
}

fn shared(provider: String, base: &Settings) -> Settings {
    let mut settings = Settings::default();
    settings.provider = provider;
    settings.providers_file = base.providers_file.clone();
    settings.allow_insecure_http = base.allow_insecure_http;
    settings.vertex_auto_adc_login = base.vertex_auto_adc_login;
    settings
}

/// One provider's part of the catalogue. A list that cannot be had is recorded there, not returned as an error.
async fn entry(settings: &Settings, env: &Env) -> Result<Value> {
    let client = Client::connect(Endpoint::resolve(settings, env)?, env).await?;
    let (endpoint, name) = (client.endpoint(), &settings.provider);
    let listed = client.models().await;
    match &listed {
        Ok(models) => info!("{name} at {}: {} models", endpoint.host(), models.len()),
        Err(fault) => warn!("cannot list the models of {name}: {fault}"),
    }
    let mut entry = json!({
        "models": listed.iter().flatten().map(|model| &model.id).collect::<Vec<_>>(),
        "api_base": endpoint.base_url(),
        "models_api_base": client.models_base_url(),
        "api_key_var": endpoint.key_var(),
        "api_base_var": endpoint.base_var(),
        "models_api_base_var": client.models_base_var(),
        "error": listed.as_ref().err().map(ToString::to_string),
        "timestamp": now(),
    });
    let mut described = listed.unwrap_or_default();
    if let Some((url, models)) = client.described_models().await {
        entry["model_metadata_endpoint"] = url.into();
        entry["model_metadata_endpoint_source"] =
            client.metadata_var().unwrap_or("default".into()).into();
        entry["model_metadata_error"] = json!(models.as_ref().err().map(ToString::to_string));
        described.extend(models.unwrap_or_default());
    }
    let with_facts = described
        .into_iter()
        .filter(|model| !model.metadata.is_empty());
    let metadata: Object = with_facts
        .map(|Model { id, metadata, .. }| (id, metadata.into()))
        .collect();
    if !metadata.is_empty() {
        entry["model_metadata"] = metadata.into();
    }
    Ok(entry)
}

/// Adds the models that the price list lacks. Its other entries are the user's, and stay as they are.
fn add_prices(path: &Path, updated: &Object) -> Result<()> {
    let mut list = read(path, PRICES)?;
    let mut added = 0;
    for (provider, entry) in updated {
        let mut priced = &mut list;
        for key in ["providers", provider, "models"] {
            let inner = priced.entry(key).or_insert(json!({})).as_object_mut();
            priced =
                inner.with_context(|| format!("`{key}` in {} is not an object", path.display()))?;
        }
        for model in entry["models"]
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(Value::as_str)
        {
            if !priced.contains_key(model) {
                priced.insert(model.to_owned(), price(&entry["model_metadata"][model]));
                added += 1;
            }
        }
    }
    if added > 0 {
        list.insert("updated_at".into(), now().into());
        write(path, PRICES, &list)?;
    }
    Ok(())
}

fn price(metadata: &Value) -> Value {
    // Rounded, since a price a token times a million is seldom exact in binary.
    let rate =
        |kind| Some((metadata[format!("{kind}_cost_per_token")].as_f64()? * 1e15).round() / 1e9);
    if rate("input").is_none() || rate("output").is_none() {
        return json!({
            "reason": "The provider's list of models gives no price.",
            "needs_manual_update": true,
        });
    }
    let standard = json!({
        "input_usd_per_mtokens": rate("input"),
        "cached_input_usd_per_mtokens": rate("cached_input"),
        "output_usd_per_mtokens": rate("output"),
    });
    json!({ "service_tiers": { "standard": standard } })
}

/// The object that a script assigns to `name`; empty if there is no file yet.
fn read(path: &Path, name: &str) -> Result<Object> {
    let text = match fs::read_to_string(path) {
        Ok(text) if !text.trim().is_empty() => text,
        Err(error) if error.kind() != ErrorKind::NotFound => {
            bail!("cannot read {}: {error}", path.display())
        }
        _ => return Ok(Object::new()),
    };
    let assigned = text
        .match_indices(name)
        .find_map(|(at, _)| text[at + name.len()..].trim_start().strip_prefix('='));
    let json = assigned.with_context(|| format!("{} does not set {name}", path.display()))?;
    serde_json::from_str(json.trim_end().trim_end_matches(';')).with_context(|| {
        format!(
            "the value of {name} in {} is not a JSON object",
            path.display()
        )
    })
}

fn write(path: &Path, name: &str, value: &Object) -> Result<()> {
    let json = serde_json::to_string_pretty(value)?;
    paths::replace(path, |out| {
        Ok(writeln!(
            out,
            "// Updated by labelmill --update-models.\n{name} = {json};"
        )?)
    })?;
    info!("Wrote {}", path.display());
    Ok(())
}

fn now() -> String {
    format!("{:.0}", jiff::Timestamp::now())
}
