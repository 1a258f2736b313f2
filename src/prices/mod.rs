//! What tokens cost: one model's price, and tables of prices.

mod formats;
mod table;

use labelmill_providers::Usage;
use serde_json::{Map, Value};

pub use self::table::Prices;

/// Where no price is given for writing to a cache, it is this many times the input's, as at Anthropic.
const WRITING: f64 = 1.25;
/// A batch job costs this share of the standard price, at both providers that have them.
const BATCH_SHARE: f64 = 0.5;

/// Dollars for a million tokens.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Price {
    pub input: f64,
    pub output: f64,
    cached: f64,
    written: f64,
}

impl Price {
    pub const FREE: Self = Self {
        input: 0.0,
        output: 0.0,
        cached: 0.0,
        written: 0.0,
    };

    /// From input, output, cached and written, of which the last two may be missing.
    fn new([input, output, cached, written]: [Option<f64>; 4]) -> Option<Self> {
        let (input, output) = (input?, output?);
        let (cached, written) = (cached.unwrap_or(input), written.unwrap_or(input * WRITING));
        let is_sound = [input, output, cached, written]
            .iter()
            .all(|rate| (0.0..=1e9).contains(rate));
        is_sound.then_some(Self {
            input,
            output,
            cached,
            written,
        })
    }

    /// Reads `IN,OUT[,CACHED]`. A fourth number is refused, since it is likely a decimal comma.
    pub fn parse(text: &str) -> Result<Self, String> {
        let rates = text.trim_matches(['[', ']']).split(',');
        let rates: Option<Vec<f64>> = rates
            .map(|rate| rate.trim().trim_start_matches('$').parse().ok())
            .collect();
        rates.filter(|rates| rates.len() <= 3).and_then(|rates| Self::of_list(&rates)).ok_or_else(|| {
            "give IN,OUT or IN,OUT,CACHED in dollars for a million tokens, with a point for decimals: 0.25,2".to_owned()
        })
    }

    fn of_list(rates: &[f64]) -> Option<Self> {
        Self::new(std::array::from_fn(|at| rates.get(at).copied())).filter(|_| rates.len() <= 4)
    }

    /// What a provider's list of models says, which is the standard tier's price.
    fn of_details(details: &Map<String, Value>, tier: &str) -> Option<Self> {
        let rate = |kind| Some(details.get(&format!("{kind}_cost_per_token"))?.as_f64()? * 1e6);
        Self::new([rate("input"), rate("output"), rate("cached_input"), None])?.at_tier(tier)
    }

    /// What follows from this standard price for another tier.
    fn at_tier(self, tier: &str) -> Option<Self> {
        let Self {
            input,
            output,
            cached,
            written,
        } = self;
        match tier {
            "standard" => Some(self),
            "batch" => {
                Self::new([input, output, cached, written].map(|rate| Some(rate * BATCH_SHARE)))
            }
            _ => None,
        }
    }

    /// Dollars for these tokens; unknown unless both the input and the output were counted.
    pub fn of(&self, usage: &Usage) -> Option<f64> {
        if *self == Self::FREE {
            return Some(0.0);
        }
        let input = usage.input?;
        // Some providers count reasoning in the total alone.
        let output = usage
            .total
            .map(|total| total.saturating_sub(input))
            .max(usage.output)?;
        let fresh = input
            .saturating_sub(usage.cached)
            .saturating_sub(usage.cache_written);
        let parts = [
            (fresh, self.input),
            (usage.cached, self.cached),
            (usage.cache_written, self.written),
            (output, self.output),
        ];
        Some(
            parts
                .iter()
                .map(|(tokens, rate)| *tokens as f64 * rate)
                .sum::<f64>()
                / 1e6,
        )
    }

    /// Dollars for tokens that no cache holds.
    pub fn of_tokens(&self, input: u64, output: u64) -> f64 {
        (input as f64 * self.input + output as f64 * self.output) / 1e6
    }

    /// Dollars for a `token_usage_totals` object.
    pub fn of_totals(&self, totals: &Value) -> Option<f64> {
        let count = |kind: &str| totals[format!("{kind}_tokens_total")].as_u64();
        let mut usage = Usage::new(count("input").filter(|input| *input > 0), count("output"));
        (usage.cached, usage.cache_written) = (
            count("cached_input").unwrap_or(0),
            count("cache_write").unwrap_or(0),
        );
        self.of(&usage)
    }
}

/// The price of the model in a `run_config`, and where it was found: in `--price`, in `file`, in the
/// provider's `details` of the model, or in the bundled table.
pub fn find(
    config: &Map<String, Value>,
    details: &Map<String, Value>,
    file: Option<&Prices>,
) -> Option<(Price, String)> {
    let text = |key: &str| {
        config
            .get(key)
            .and_then(Value::as_str)
            .filter(|text| !text.is_empty())
    };
    if let Some(price) = text("price").and_then(|price| Price::parse(price).ok()) {
        return Some((price, "--price".to_owned()));
    }
    let detail = |key: &str| details.get(key).and_then(Value::as_str);
    let provider = detail("provider").or(text("provider"))?;
    let model = text("model").or(detail("model_requested"))?;
    let batched = config
        .get("batch_api")
        .is_some_and(|batched| batched == true);
    let tier = if batched {
        "batch"
    } else {
        text("service_tier").unwrap_or("standard")
    };
    let listed = |table: &Prices| Some((table.find(provider, model, tier)?, table.name.clone()));
    file.and_then(listed)
        .or_else(|| {
            Some((
                Price::of_details(details, tier)?,
                "the provider's list".to_owned(),
            ))
        })
        .or_else(|| listed(Prices::bundled()))
}

/// Gives a cost to metrics that have token totals and none, as dhAIBench's do, if one model made the run.
pub fn fill_in(metrics: &mut Map<String, Value>, file: Option<&Prices>) {
    let at = |key: &str| metrics.get(key).unwrap_or(&Value::Null);
    let is_mixed = at("segments").as_array().is_some_and(|segments| {
        segments
            .windows(2)
            .any(|pair| pair[0]["model"] != pair[1]["model"])
    });
    let (usage, nothing) = (at("token_usage_totals"), Map::new());
    if at("cost")["usd"].is_number() || is_mixed || at("cascade").is_object() {
        return;
    }
    let [config, details] =
        ["run_config", "model_details"].map(|key| at(key).as_object().unwrap_or(&nothing));
    if let Some(usd) = find(config, details, file).and_then(|(price, _)| price.of_totals(usage)) {
        metrics.insert(
            "cost".to_owned(),
            serde_json::json!({ "usd": rounded(usd) }),
        );
    }
}

/// Without the noise that summing leaves in the last digits.
pub fn rounded(usd: f64) -> f64 {
    (usd * 1e10).round() / 1e10
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_kind_of_token_has_its_own_rate() {
        let mut usage = Usage::new(Some(1_000_000), Some(100_000));
        (usage.cached, usage.cache_written) = (500_000, 200_000);
        let cost = |price| rounded(Price::parse(price).unwrap().of(&usage).unwrap());
        assert_eq!(cost("2,10,0.2"), rounded(0.6 + 0.1 + 0.5 + 1.0));
        assert_eq!(cost("$2, $10"), rounded(0.6 + 1.0 + 0.5 + 1.0));
    }

    #[test]
    fn uncounted_tokens_have_no_cost_unless_they_are_free() {
        assert_eq!(Price::parse("1,2").unwrap().of(&Usage::default()), None);
        assert_eq!(
            Price::parse("0,0").unwrap().of(&Usage::default()),
            Some(0.0)
        );
    }

    #[test]
    fn a_malformed_price_is_refused() {
        for text in ["", "1", "0,15,0,6", "-1,2", "1,nan", "1,inf", "1;2"] {
            assert!(Price::parse(text).is_err(), "{text}");
        }
    }
}
