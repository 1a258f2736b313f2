//! Prices by provider, model and tier, and how a model's name is looked up.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::LazyLock;

use anyhow::{Context, Result};
use jiff::civil::Date;

use super::{Price, formats};

/// What a table says of one model.
#[derive(Default, PartialEq)]
pub(super) struct Entry {
    /// By `standard`, `flex`, `priority` or `batch`.
    pub tiers: BTreeMap<String, Price>,
    pub shutdown: Option<Date>,
}

impl FromIterator<(String, Price)> for Entry {
    fn from_iter<I: IntoIterator<Item = (String, Price)>>(tiers: I) -> Self {
        Self {
            tiers: tiers.into_iter().collect(),
            shutdown: None,
        }
    }
}

/// By provider, then by model.
pub(super) type Listing = BTreeMap<String, BTreeMap<String, Entry>>;

pub struct Prices {
    /// What a notice calls this table.
    pub(super) name: String,
    listing: Listing,
    /// A model that only one provider has stands for the same name at any other.
    across_providers: bool,
}

impl Prices {
    pub fn bundled() -> &'static Self {
        static BUNDLED: LazyLock<Prices> = LazyLock::new(|| {
            let (updated, listing) =
                formats::ours(include_str!("../../data/prices.toml")).unwrap_or_default();
            Prices {
                name: format!("list prices of {updated}"),
                listing,
                across_providers: false,
            }
        });
        &BUNDLED
    }

    /// Reads our TOML, LiteLLM's JSON or dhAIBench's `config_prices.js`.
    pub fn read(path: &Path) -> Result<Self> {
        let listing = crate::dataset::read_text(path)
            .map_err(Into::into)
            .and_then(|text| formats::any(&text));
        let listing = listing.with_context(|| format!("--prices {}", path.display()))?;
        Ok(Self {
            name: path.display().to_string(),
            listing,
            across_providers: true,
        })
    }

    /// Each provider and model that can label today, with its standard price.
    pub fn standard(&self) -> impl Iterator<Item = (&str, &str, Price)> {
        self.listing.iter().flat_map(move |(provider, models)| {
            models.iter().filter_map(move |(model, entry)| {
                let is_usable =
                    !model.contains("embedding") && self.past_shutdown(provider, model).is_none();
                is_usable.then_some((&**provider, &**model, *entry.tiers.get("standard")?))
            })
        })
    }

    /// The day on which a model was shut down, if that day has come.
    pub(super) fn past_shutdown(&self, provider: &str, model: &str) -> Option<Date> {
        let shutdown = lookup(self.listing.get(provider)?, provider, model)?.shutdown?;
        (shutdown <= jiff::Zoned::now().date()).then_some(shutdown)
    }

    pub(super) fn find(&self, provider: &str, model: &str, tier: &str) -> Option<Price> {
        let at = |provider: &str| lookup(self.listing.get(provider)?, provider, model);
        // Requesty's names start with the route that sets the price.
        let elsewhere = || {
            let mut found = self.listing.keys().filter_map(|other| at(other));
            found
                .next()
                .filter(|first| found.all(|other| other == *first))
        };
        let entry = at(provider)
            .or_else(|| (provider == "vertex").then(|| at("google"))?)
            .or_else(|| (self.across_providers && provider != "requesty").then(elsewhere)?)?;
        let tiers = &entry.tiers;
        let price = tiers
            .get(tier)
            .copied()
            .or_else(|| tiers.get("standard")?.at_tier(tier))?;
        Some(match (tier, provider) {
            ("batch", "anthropic") => price.with_hour_cache(),
            // The replies of a job name the standard tier, and are still billed as a job.
            ("batch", _) => price,
            _ => price
                .with_served_tiers(["standard", "flex", "priority"].map(|tier| tiers.get(tier))),
        })
    }
}

fn lookup<'a>(
    models: &'a BTreeMap<String, Entry>,
    provider: &str,
    model: &str,
) -> Option<&'a Entry> {
    let last = model
        .rsplit('/')
        .next()
        .filter(|_| provider != "requesty")
        .unwrap_or(model);
    let names = [
        model,
        last,
        &format!("models/{last}"),
        &slug(model),
        undated(last),
    ];
    names.iter().find_map(|name| models.get(*name))
}

/// A name as dhAIBench writes it in file names.
fn slug(model: &str) -> String {
    model
        .to_lowercase()
        .split(|c: char| !c.is_ascii_alphanumeric())
        .collect()
}

/// Without a snapshot's `-20251001` or `-2025-08-07`.
fn undated(model: &str) -> &str {
    let without = |shape: &str| {
        let (name, date) = model.split_at_checked(model.len().checked_sub(shape.len())?)?;
        let fits = |(c, form): (char, char)| {
            if form == 'd' {
                c.is_ascii_digit()
            } else {
                c == form
            }
        };
        date.chars().zip(shape.chars()).all(fits).then_some(name)
    };
    without("-20dddddd")
        .or_else(|| without("-20dd-dd-dd"))
        .unwrap_or(model)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_bundled_table_knows_snapshots_and_tiers_but_not_other_hosts() {
        let input = |provider, model, tier| {
            Prices::bundled()
                .find(provider, model, tier)
                .map(|price| price.input)
        };
        assert_eq!(
            input("openai", "gpt-5-mini-2025-08-07", "standard"),
            Some(0.25)
        );
        assert_eq!(input("openai", "gpt-4o-2024-05-13", "standard"), Some(5.0));
        assert_eq!(input("openai", "gpt-5-mini", "priority"), Some(0.45));
        assert_eq!(
            input("anthropic", "claude-haiku-4-5-20251001", "batch"),
            Some(0.5)
        );
        assert_eq!(
            input("vertex", "google/gemini-2.5-flash", "standard"),
            Some(0.3)
        );
        assert_eq!(input("anthropic", "claude-haiku-4-5", "flex"), None);
        assert_eq!(input("openai", "gpt-6-luna-pro", "standard"), None);
        assert_eq!(input("azure", "gpt-5-mini", "standard"), None);
    }
}
