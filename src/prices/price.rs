//! One model's price, and what a request or a reply costs at it.

use labelmill_providers::{Reply, Tier, Usage};
use serde_json::Value;

/// Where no price is given for writing to a cache, it is this many times the input's, as at Anthropic.
const CACHE_WRITE_FACTOR: f64 = 1.25;
/// A batch job costs this share of the standard price, at both providers that have them.
const BATCH_SHARE: f64 = 0.5;

/// Dollars for a million tokens: input, output, cached input, and input written to a cache.
type Rates = [f64; 4];

/// A model's price in the tier that was asked for, in dollars for a million tokens.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Price {
    pub input: f64,
    pub output: f64,
    cached: f64,
    written: f64,
    /// The rates of the standard, flex and priority tier, where a request may be served in them instead.
    served: [Option<Rates>; 3],
    long_context: Option<LongContext>,
}

/// A request with more than `above` input tokens has all its rates multiplied.
#[derive(Clone, Copy, Debug, PartialEq, serde::Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct LongContext {
    pub above: u64,
    pub input: f64,
    pub output: f64,
}

impl Price {
    pub const FREE: Self = Self {
        input: 0.0,
        output: 0.0,
        cached: 0.0,
        written: 0.0,
        served: [None; 3],
        long_context: None,
    };

    /// From input, output, cached and written, of which the last two may be missing.
    pub(super) fn new([input, output, cached, written]: [Option<f64>; 4]) -> Option<Self> {
        let (input, output) = (input?, output?);
        let rates = [
            input,
            output,
            cached.unwrap_or(input),
            written.unwrap_or(input * CACHE_WRITE_FACTOR),
        ];
        let is_sound = rates.iter().all(|rate| (0.0..=1e9).contains(rate));
        is_sound.then(|| Self::FREE.with_rates(rates))
    }

    /// Reads `IN,OUT[,CACHED]`. A fourth number is refused, since it is likely a decimal comma.
    pub fn parse(text: &str) -> Result<Self, String> {
        let rates = text.trim_matches(['[', ']']).split(',');
        let rates: Option<Vec<f64>> = rates
            .map(|rate| rate.trim().trim_start_matches('$').parse().ok())
            .collect();
        let price = rates
            .filter(|rates| rates.len() <= 3)
            .and_then(|rates| Self::of_list(&rates));
        let advice = "give IN,OUT or IN,OUT,CACHED in dollars for a million tokens, with a point for decimals: 0.25,2";
        price.ok_or_else(|| advice.to_owned())
    }

    pub(super) fn of_list(rates: &[f64]) -> Option<Self> {
        Self::new(std::array::from_fn(|at| rates.get(at).copied())).filter(|_| rates.len() <= 4)
    }

    fn rates(&self) -> Rates {
        [self.input, self.output, self.cached, self.written]
    }

    fn with_rates(self, [input, output, cached, written]: Rates) -> Self {
        Self {
            input,
            output,
            cached,
            written,
            ..self
        }
    }

    pub(super) fn with_long_context(self, long_context: Option<LongContext>) -> Self {
        Self {
            long_context,
            ..self
        }
    }

    /// Adds the prices of the standard, flex and priority tier.
    pub(super) fn with_served_tiers(self, tiers: [Option<&Self>; 3]) -> Self {
        Self {
            served: tiers.map(|price| price.map(Self::rates)),
            ..self
        }
    }

    /// Anthropic's batch jobs mark their prefix for an hour, which costs twice the input's rate.
    pub(super) fn with_hour_cache(self) -> Self {
        Self {
            written: self.input * 2.0,
            ..self
        }
    }

    /// What follows from this standard price for another tier.
    pub(super) fn at_tier(self, tier: &str) -> Option<Self> {
        match tier {
            "standard" => Some(self),
            "batch" => Some(self.with_rates(self.rates().map(|rate| rate * BATCH_SHARE))),
            _ => None,
        }
    }

    /// The price in the tier that a reply names, if that is known.
    fn as_served(&self, tier: Option<Tier>) -> Self {
        let [standard, flex, priority] = self.served;
        let rates = match tier {
            Some(Tier::Standard) => standard,
            Some(Tier::Flex) => flex,
            Some(Tier::Priority) => priority,
            _ => None,
        };
        rates.map_or(*self, |rates| self.with_rates(rates))
    }

    /// The price for a request with this many input tokens.
    fn at_length(&self, tokens: u64) -> Self {
        match self.long_context.filter(|long| tokens > long.above) {
            Some(LongContext { input, output, .. }) => self.with_rates([
                self.input * input,
                self.output * output,
                self.cached * input,
                self.written * input,
            ]),
            None => *self,
        }
    }

    /// Dollars for a reply: what the provider says, else its tokens in the tier that was served.
    pub fn of_reply(&self, reply: &Reply) -> Option<f64> {
        reply
            .cost_usd
            .or_else(|| self.as_served(reply.tier).of(&reply.usage))
    }

    /// Dollars for the tokens of one request; unknown unless both the input and the output were counted.
    pub fn of(&self, usage: &Usage) -> Option<f64> {
        self.at_length(usage.input.unwrap_or(0))
            .at_flat_rates(usage)
    }

    /// The most that one request can cost: all its input is written to a cache, its output reaches the
    /// limit, and a cheaper tier that was asked for is refused.
    pub fn max_cost(&self, input_tokens: u64, output_limit: u64) -> f64 {
        let at_most = |price: Self| {
            let price = price.at_length(input_tokens);
            let input = price.input.max(price.written).max(price.cached);
            (input_tokens as f64 * input + output_limit as f64 * price.output) / 1e6
        };
        at_most(*self).max(at_most(self.as_served(Some(Tier::Standard))))
    }

    /// Dollars for tokens that no cache holds.
    pub fn of_tokens(&self, input: u64, output: u64) -> f64 {
        (input as f64 * self.input + output as f64 * self.output) / 1e6
    }

    /// Dollars for a `token_usage_totals` object.
    pub fn of_totals(&self, totals: &Value) -> Option<f64> {
        let count = |kind: &str| totals[format!("{kind}_tokens_total")].as_u64();
        let mut usage = Usage::new(count("input").filter(|input| *input > 0), count("output"));
        usage.cached = count("cached_input").unwrap_or(0);
        usage.cache_written = count("cache_write").unwrap_or(0);
        self.at_flat_rates(&usage)
    }

    /// Dollars for tokens with no regard to the length of a request, as for the sum of many.
    fn at_flat_rates(&self, usage: &Usage) -> Option<f64> {
        if self.rates() == Self::FREE.rates() {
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
        let parts = [fresh, output, usage.cached, usage.cache_written]
            .into_iter()
            .zip(self.rates());
        Some(
            parts
                .map(|(tokens, rate)| tokens as f64 * rate)
                .sum::<f64>()
                / 1e6,
        )
    }
}
