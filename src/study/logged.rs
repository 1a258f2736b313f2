//! The keys of the metrics that a run's log gives.

use anyhow::Result;
use serde_json::{Value, json};

use super::Run;
use crate::journal::History;
use crate::json::{Object, object};
use crate::paths::{self, Artifacts};

/// The note in the log that holds what is known of the plan. Other parts add to the metrics by notes
/// whose names start with this; each is an object of keys.
pub const METRICS_NOTE: &str = "metrics";
/// The note that names the questions which some rows have answered only in an earlier form.
pub const OUTDATED_NOTE: &str = "metrics_outdated";

/// Puts what a log knows into `metrics`.
pub fn add_history(metrics: &mut Object, files: &Artifacts, history: &History) {
    let mut add = |keys: Value| metrics.extend(object(keys));
    let config = history.run_config.clone().unwrap_or_default();
    if history.run_config.is_some() {
        let input = config.get("input").map(|inputs| &inputs[0]);
        add(json!({
            "model_details": history.model_details,
            "run_config": config,
            "source_input_csv": input.and_then(Value::as_str).unwrap_or(""),
            "source_labels_csv": config.get("labels").and_then(Value::as_str).unwrap_or(""),
        }));
    }
    add(json!({"source_output_csv": paths::stored(&files.csv)}));
    history
        .notes
        .iter()
        .filter(|(name, _)| name.starts_with(METRICS_NOTE))
        .for_each(|(_, keys)| add(keys.clone()));
    let totals = &history.totals;
    add(totals.metrics(&config));
    if let Some(usd) = history
        .embedding_usage()
        .cost_usd
        .zip(totals.cost())
        .map(|(a, b)| a + b)
    {
        add(json!({"cost": {"usd": crate::prices::rounded(usd)}}));
    }
    if let Some(judge) = &totals.judge {
        let used = judge.metrics(&Object::new());
        let keys = ["served_models", "token_usage_totals", "cost"]
            .map(|key| (key.to_owned(), used[key].clone()));
        add(json!({"judge": Object::from_iter(keys)}));
    }
    if let Some(Value::Object(padding)) = metrics.get_mut("cache_padding") {
        padding.insert(
            "examples_with_padding_applied".to_owned(),
            totals.padded_results().into(),
        );
    }
}

impl Run {
    /// A run that was killed, is still going or had `--no_metrics` has stored none. Its log has all but the scores.
    pub(crate) fn fill_from_log(&mut self) -> Result<()> {
        if self.metrics.is_empty() && self.artifacts.log.is_file() {
            let mut metrics = Object::new();
            add_history(
                &mut metrics,
                &self.artifacts,
                &History::read(&self.artifacts.log)?,
            );
            *self = Self::new(self.artifacts.clone(), metrics);
        }
        Ok(())
    }
}
