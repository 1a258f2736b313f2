//! Prices a run by its metrics file alone.

use serde_json::json;

use crate::json::{Object, at, object};
use crate::prices::{self, Price, Prices};

/// The price of the run's model, by its own `--price` or the bundled table. A `price` or a `file` wins over both.
pub fn price_of(metrics: &Object, price: Option<&str>, file: Option<&Prices>) -> Option<Price> {
    let [mut config, details] =
        ["run_config", "model_details"].map(|key| object(at(metrics, key).clone()));
    if price.is_some() || file.is_some() {
        config.insert("price".to_owned(), json!(price));
    }
    prices::find(&config, &details, file).map(|(price, _)| price)
}

/// What the run's token totals come to, in dollars.
pub fn cost_at(price: Price, metrics: &Object) -> Option<f64> {
    price
        .of_totals(at(metrics, "token_usage_totals"))
        .map(prices::rounded)
}

pub fn set_cost(metrics: &mut Object, usd: Option<f64>) {
    metrics.insert("cost".to_owned(), json!({ "usd": usd }));
}
