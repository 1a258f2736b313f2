//! How often each request control was asked for, sent and refused: `request_control_summary`.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};

use super::usage::add_at;

/// The controls that the summary always lists. Any other appears once it has been refused.
const LISTED: [&str; 9] = [
    "reasoning_effort",
    "thinking_level",
    "effort",
    "verbosity",
    "prompt_cache_key",
    "openai_cache_breakpoint",
    "openrouter_cache_control",
    "gemini_cached_content",
    "requesty_auto_cache",
];
const MAX_IDS: usize = 50;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct ControlTotals {
    attempts_with_control_telemetry: u64,
    per_control: BTreeMap<String, ControlCounts>,
    /// The last report with its parsed form; a run has only a few different ones.
    #[serde(skip)]
    last: Option<(Arc<RawValue>, Report)>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
struct ControlCounts {
    requested_attempts: u64,
    sent_attempts: u64,
    accepted_attempts: u64,
    rejected_attempts: u64,
    missing_from_final_request_attempts: u64,
    rejected_reasons: BTreeMap<String, u64>,
    rejected_example_ids: Vec<String>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct Report {
    requested: Map<String, Value>,
    sent: Map<String, Value>,
    rejected: Map<String, Value>,
}

impl ControlTotals {
    /// Counts a request that had no control.
    pub fn add_empty(&mut self) {
        self.attempts_with_control_telemetry += 1;
    }

    pub fn add(&mut self, id: &str, raw: &Arc<RawValue>) {
        self.attempts_with_control_telemetry += 1;
        self.last.take_if(|(last, _)| last.get() != raw.get());
        let parse = || {
            (
                Arc::clone(raw),
                serde_json::from_str(raw.get()).unwrap_or_default(),
            )
        };
        let (_, report) = self.last.get_or_insert_with(parse);
        let unasked = report
            .rejected
            .keys()
            .filter(|name| !report.requested.contains_key(*name));
        for name in report.requested.keys().chain(unasked) {
            let tally = self.per_control.entry(name.clone()).or_default();
            let (sent, rejected) = (report.sent.contains_key(name), report.rejected.get(name));
            tally.requested_attempts += 1;
            tally.sent_attempts += u64::from(sent);
            tally.accepted_attempts += u64::from(sent && rejected.is_none());
            tally.missing_from_final_request_attempts += u64::from(!sent);
            if let Some(reason) = rejected {
                tally.rejected_attempts += 1;
                add_at(
                    &mut tally.rejected_reasons,
                    reason.as_str().unwrap_or("unknown"),
                    1,
                );
                let ids = &mut tally.rejected_example_ids;
                if ids.len() < MAX_IDS && !ids.iter().any(|known| known == id) {
                    ids.push(id.to_owned());
                }
            }
        }
    }

    /// The summary for a run with this `run_config`.
    pub fn summary(&self, attempts: u64, config: &Map<String, Value>) -> Value {
        let configured = |name: &str| match (name, config.get(name)?) {
            (_, Value::Null) => None,
            ("openai_cache_breakpoint", on) => (on == true).then(|| json!("explicit")),
            ("openrouter_cache_control", on) => (on == true).then(|| json!("ephemeral")),
            ("requesty_auto_cache", on) => Some(json!(on.to_string())),
            (_, value) => Some(value.clone()),
        };
        let refused = self
            .per_control
            .iter()
            .filter(|(_, tally)| tally.rejected_attempts > 0);
        let mut per_control = Map::new();
        for name in LISTED
            .into_iter()
            .chain(refused.map(|(name, _)| name.as_str()))
        {
            let tally = self.per_control.get(name).cloned().unwrap_or_default();
            let asked = tally.requested_attempts;
            let mut entry = json!(tally);
            entry["configured_value"] = json!(configured(name));
            entry["acceptance_rate"] =
                json!((asked > 0).then(|| tally.accepted_attempts as f64 / asked as f64));
            per_control.insert(name.to_owned(), entry);
        }
        let set: Map<_, _> = LISTED
            .iter()
            .filter_map(|name| Some(((*name).to_owned(), configured(name)?)))
            .collect();
        json!({
            "configured": set,
            "attempts_total": attempts,
            "attempts_with_control_telemetry": self.attempts_with_control_telemetry,
            "per_control": per_control,
        })
    }
}
