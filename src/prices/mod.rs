//! What tokens cost: one model's price, and tables of prices.

mod formats;
mod price;
mod table;

use serde_json::{Map, Value};

pub use self::price::Price;
pub use self::table::Prices;

/// What a provider's list of models says, which is the standard tier's price.
fn of_details(details: &Map<String, Value>, tier: &str) -> Option<Price> {
    let rate = |kind| Some(details.get(&format!("{kind}_cost_per_token"))?.as_f64()? * 1e6);
    Price::new([rate("input"), rate("output"), rate("cached_input"), None])?.at_tier(tier)
}

/// Says that a model has been shut down, if the bundled table knows that.
pub fn shutdown_notice(provider: &str, model: &str) -> Option<String> {
    let date = Prices::bundled().past_shutdown(provider, model)?;
    Some(format!(
        "{model} was shut down on {date}, so requests to it are likely to fail; \
         `labelmill models --provider {provider}` lists the current ones"
    ))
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
        .or_else(|| Some((of_details(details, tier)?, "the provider's list".to_owned())))
        .or_else(|| listed(Prices::bundled()))
}

/// Without the noise that summing leaves in the last digits.
pub fn rounded(usd: f64) -> f64 {
    (usd * 1e10).round() / 1e10
}

#[cfg(test)]
mod tests {
    use labelmill_providers::{Reply, Tier, Usage};

    use super::*;

    fn listed(provider: &str, model: &str, tier: &str) -> Price {
        Prices::bundled().find(provider, model, tier).unwrap()
    }

    #[test]
    fn a_reply_is_priced_by_the_tier_that_served_it_and_by_its_length() {
        for (asked, served, input, usd) in [
            ("flex", None, 100_000, 0.005 + 0.0025),
            ("flex", Some(Tier::Standard), 100_000, 0.01 + 0.005),
            ("standard", Some(Tier::Priority), 100_000, 0.02 + 0.01),
            ("batch", Some(Tier::Standard), 100_000, 0.005 + 0.0025),
            ("standard", None, 300_000, 0.06 + 0.0075),
        ] {
            let mut reply = Reply::new("");
            reply.usage = Usage::new(Some(input), Some(10_000));
            reply.tier = served;
            let cost = listed("openai", "gpt-6-luna", asked).of_reply(&reply);
            assert_eq!(cost.map(rounded), Some(rounded(usd)), "{asked} {served:?}");
        }
    }

    #[test]
    fn the_most_that_a_request_can_cost_allows_for_every_surcharge() {
        for (provider, model, tier, input, usd) in [
            ("openai", "gpt-6-luna", "standard", 100_000, 0.0125 + 0.005),
            ("openai", "gpt-6-luna", "flex", 100_000, 0.0125 + 0.005),
            ("openai", "gpt-6-luna", "priority", 100_000, 0.025 + 0.01),
            ("openai", "gpt-6-luna", "standard", 300_000, 0.075 + 0.0075),
            (
                "anthropic",
                "claude-haiku-4-5",
                "batch",
                100_000,
                0.1 + 0.025,
            ),
            (
                "openai",
                "text-embedding-3-small",
                "standard",
                100_000,
                0.002,
            ),
        ] {
            let cost = listed(provider, model, tier).max_cost(input, 10_000);
            assert_eq!(rounded(cost), rounded(usd), "{model} {tier}");
        }
    }

    #[test]
    fn a_model_past_its_shutdown_is_named() {
        let notice = shutdown_notice("openai", "gpt-5-mini-2025-08-07").unwrap();
        assert!(notice.contains("shut down on 2026-12-11"), "{notice}");
        assert_eq!(shutdown_notice("openai", "gpt-6-luna"), None);
        assert_eq!(shutdown_notice("azure", "gpt-5-mini"), None);
    }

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
