//! The three kinds of price file.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Map, Value};

use super::Price;
use super::price::LongContext;
use super::table::{Entry, Listing};

/// Each tier, and how LiteLLM's keys for it end.
const TIERS: [(&str, &str); 4] = [
    ("standard", ""),
    ("flex", "_flex"),
    ("priority", "_priority"),
    ("batch", "_batches"),
];
/// LiteLLM's names for providers, where ours differ.
const RENAMED: [(&str, &str); 5] = [
    ("gemini", "google"),
    ("vertex_ai", "vertex"),
    ("together_ai", "together"),
    ("nvidia_nim", "nvidia"),
    ("cohere_chat", "cohere"),
];
const MAX_ALIAS_HOPS: usize = 12;

pub(super) fn any(text: &str) -> Result<Listing> {
    let listing = match text.split_once("MODEL_PRICING_CATALOG") {
        Some((_, rest)) => dhaibench(&object(rest.trim_start().trim_start_matches('='))?),
        None if text.trim_start().starts_with('{') => {
            let json = object(text)?;
            if json.get("providers").is_some_and(Value::is_object) {
                dhaibench(&json)
            } else {
                litellm(&json)
            }
        }
        None => ours(text)?.1,
    };
    ensure!(
        listing
            .values()
            .flat_map(BTreeMap::values)
            .any(|entry| !entry.tiers.is_empty()),
        "it holds no price. Give TOML as in docs/cost.md, LiteLLM's JSON or dhAIBench's config_prices.js"
    );
    Ok(listing)
}

fn object(text: &str) -> Result<Map<String, Value>> {
    serde_json::from_str(text.trim().trim_end_matches(';')).context("it is not a JSON object")
}

fn members(value: &Value) -> impl Iterator<Item = (&String, &Value)> {
    value.as_object().into_iter().flatten()
}

/// The date of the table, and its prices.
pub(super) fn ours(text: &str) -> Result<(String, Listing)> {
    let mut table: toml::Table = text.parse()?;
    let updated = table
        .remove("updated")
        .map(|date| date.as_str().map_or(date.to_string(), str::to_owned));
    let mut listing = Listing::new();
    for (provider, models) in table {
        let Some(models) = models.as_table() else {
            bail!("`{provider}` must be a [provider] with its models")
        };
        for (model, tiers) in models {
            let read = our_entry(tiers).with_context(|| {
                format!(
                    "the price of {model} under [{provider}] must look like \"{model}\" = {{ standard = [IN, OUT, \
                     CACHED] }}, with the whole name in quotes; the other tiers are flex, priority and batch"
                )
            })?;
            listing
                .entry(provider.to_lowercase())
                .or_default()
                .insert(model.clone(), read);
        }
    }
    Ok((updated.unwrap_or_default(), listing))
}

fn our_entry(entry: &toml::Value) -> Option<Entry> {
    let mut tiers = entry.as_table()?.clone();
    let shutdown = match tiers.remove("shutdown") {
        Some(date) => Some(date.as_str()?.parse().ok()?),
        None => None,
    };
    let long_context: Option<LongContext> = tiers
        .remove("long")
        .map(toml::Value::try_into)
        .transpose()
        .ok()?;
    if long_context.is_some_and(|long| {
        ![long.input, long.output]
            .iter()
            .all(|factor| (1.0..=1e3).contains(factor))
    }) {
        return None;
    }
    let tier = |(tier, rates): (&String, &toml::Value)| {
        let price = Price::of_list(&rates.clone().try_into::<Vec<f64>>().ok()?)?;
        TIERS
            .iter()
            .any(|(known, _)| known == tier)
            .then(|| (tier.clone(), price.with_long_context(long_context)))
    };
    Some(Entry {
        shutdown,
        ..tiers.iter().map(tier).collect::<Option<_>>()?
    })
}

fn litellm(models: &Map<String, Value>) -> Listing {
    let mut listing = Listing::new();
    for (name, entry) in models.iter().filter(|(name, _)| *name != "sample_spec") {
        let theirs = entry["litellm_provider"].as_str().unwrap_or("");
        let theirs = if theirs.starts_with("vertex_ai-") {
            "vertex_ai"
        } else {
            theirs
        };
        let provider = RENAMED
            .iter()
            .find(|(name, _)| *name == theirs)
            .map_or(theirs, |(_, ours)| ours);
        let model = name
            .strip_prefix(theirs)
            .and_then(|rest| rest.strip_prefix('/'))
            .unwrap_or(name);
        let long_context = litellm_long_context(entry);
        let keys = [
            "input_cost_per_token",
            "output_cost_per_token",
            "cache_read_input_token_cost",
            "cache_creation_input_token_cost",
        ];
        let tier = |&(tier, end): &(&str, &str)| {
            let rates = keys.map(|key| Some(entry[format!("{key}{end}")].as_f64()? * 1e6));
            Some((
                tier.to_owned(),
                Price::new(rates)?.with_long_context(long_context),
            ))
        };
        let listed: Entry = TIERS.iter().filter_map(tier).collect();
        if !listed.tiers.is_empty() {
            listing
                .entry(provider.to_owned())
                .or_default()
                .insert(model.to_owned(), listed);
        }
    }
    listing
}

/// From keys such as `input_cost_per_token_above_200k_tokens`.
fn litellm_long_context(entry: &Value) -> Option<LongContext> {
    let thousands: u32 = members(entry).find_map(|(key, _)| {
        key.strip_prefix("input_cost_per_token_above_")?
            .strip_suffix("k_tokens")?
            .parse()
            .ok()
    })?;
    let factor = |kind: &str| {
        let long = entry[format!("{kind}_cost_per_token_above_{thousands}k_tokens")].as_f64()?;
        let usual = entry[format!("{kind}_cost_per_token")].as_f64()?;
        Some(long / usual).filter(|factor| (1.0..=1e3).contains(factor))
    };
    Some(LongContext {
        above: u64::from(thousands) * 1000,
        input: factor("input")?,
        output: factor("output").unwrap_or(1.0),
    })
}

fn dhaibench(catalogue: &Map<String, Value>) -> Listing {
    let provider = |(name, provider): (&String, &Value)| {
        let models = &provider["models"];
        let model = |(name, entry): (&String, &Value)| {
            let hops = std::iter::successors(Some(entry), |alias| {
                models.get(alias["pricing_ref"].as_str()?)
            });
            let tiers = hops
                .take(MAX_ALIAS_HOPS + 1)
                .find_map(|entry| entry.get("service_tiers"))?;
            let tier = |(tier, rates): (&String, &Value)| {
                let rate = |kind| rates[format!("{kind}_usd_per_mtokens")].as_f64();
                Some((
                    tier.clone(),
                    Price::new([rate("input"), rate("output"), rate("cached_input"), None])?,
                ))
            };
            Some((name.clone(), members(tiers).filter_map(tier).collect()))
        };
        (name.clone(), members(models).filter_map(model).collect())
    };
    catalogue
        .get("providers")
        .into_iter()
        .flat_map(members)
        .map(provider)
        .collect()
}
