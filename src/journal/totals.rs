//! Running totals over every attempt in a log. Checkpoints carry them, so nobody reads a whole log to score.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::controls::ControlTotals;
use super::entry::{Attempt, Kind, LogRecord, Stamp};
use super::usage::{CacheTotals, TokenTotals, add_at};
use crate::figures::human_duration;
use crate::job::Configuration;
use crate::prices::{self, Price};
use crate::record::Slot;

/// Latencies are counted in buckets that grow by this factor, from a microsecond.
const LATENCY_STEP: f64 = 1.02;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Totals {
    pub attempts: u64,
    pub cache_hits: u64,
    pub tokens: TokenTotals,
    /// Dollars, for the attempts whose price was known when they were made.
    pub cost_usd: Option<f64>,
    /// The tokens of the other attempts.
    pub unpriced: TokenTotals,
    /// Whose those tokens are, and who is asked now: one model at one tier, or empty for several.
    unpriced_model: Option<String>,
    model: String,
    /// Replies that came with neither a cost nor a count of tokens.
    unmetered: u64,
    /// The sum of the attempts' `assumed_cost_usd`, and how many of them were replies.
    #[serde(skip_serializing_if = "Option::is_none")]
    assumed: Option<(f64, u64)>,
    /// The fingerprint of each configuration, latest last, and whether it was ever answered.
    pub configurations: Vec<(String, bool)>,
    /// The same for the judge, if one was asked.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub judge: Option<Box<Totals>>,
    results: u64,
    padded_results: u64,
    caches: CacheTotals,
    controls: ControlTotals,
    served_models: BTreeMap<String, u64>,
    latencies: BTreeMap<u16, u64>,
    first: Option<Stamp>,
    last: Option<Stamp>,
    earlier: Elapsed,
    segment: Option<Segment>,
}

/// The attempts since the last `run_metadata` record.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Segment {
    first: Stamp,
    elapsed: Elapsed,
}

/// Seconds from the first request to the start of the last one, and to the last reply.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
struct Elapsed {
    asking: f64,
    working: f64,
}

impl Totals {
    /// Counts a record that was read back.
    pub fn add_entry(&mut self, entry: &LogRecord) {
        for attempt in entry.new_attempts() {
            self.add_attempt(entry.example_id.as_deref().unwrap_or(""), attempt);
        }
        match entry.record_type {
            Kind::RunMetadata => {
                self.start_segment(entry.run_config.as_ref().unwrap_or(&Map::new()))
            }
            Kind::ExampleResult if entry.batch_share.is_some() => {
                self.add_result(entry.stage, entry.batch_share.as_slice())
            }
            Kind::ExampleResult if entry.example_id.is_some() => {
                self.add_result(entry.stage, &entry.attempts)
            }
            _ => {}
        }
    }

    pub fn start_segment(&mut self, config: &Map<String, Value>) {
        self.earlier = self.elapsed();
        self.segment = None;
        self.model = billed_model(config);
        let fingerprint = Configuration::of(config).full_fingerprint();
        let known = self
            .configurations
            .iter()
            .position(|(known, _)| Configuration::is_same(known, &fingerprint));
        let answered = known.is_some_and(|at| self.configurations.remove(at).1);
        self.configurations.push((fingerprint, answered));
    }

    pub fn add_result(&mut self, stage: u8, attempts: &[Attempt]) {
        if stage == Slot::GRADING {
            return;
        }
        self.results += 1;
        self.padded_results += u64::from(attempts.iter().any(|attempt| {
            attempt
                .prompt_padding
                .is_some_and(|padding| padding.applied)
        }));
    }

    pub fn add_attempt(&mut self, id: &str, attempt: &Attempt) {
        if attempt.cache_hit {
            return self.cache_hits += 1;
        }
        // A scorer that is a program sends no request.
        if attempt.judge && attempt.request_hash.is_none() {
            return;
        }
        if attempt.judge {
            return self
                .judge
                .get_or_insert_default()
                .add_attempt_of_its_own(id, attempt);
        }
        self.add_attempt_of_its_own(id, attempt);
    }

    fn add_attempt_of_its_own(&mut self, id: &str, attempt: &Attempt) {
        self.attempts += 1;
        if let Some(sent) = attempt.timestamp {
            self.add_time(sent, attempt.duration_seconds.unwrap_or(0.0));
        }
        match &attempt.request_controls {
            Some(controls) => self.controls.add(id, controls),
            None if attempt.lacks_empty_controls() => self.controls.add_empty(),
            None => {}
        }
        if let Some(usd) = attempt.assumed_cost_usd {
            let (sum, replies) = self.assumed.get_or_insert_default();
            *sum += usd;
            *replies += u64::from(attempt.response.is_some());
        }
        let Some(response) = &attempt.response else {
            return;
        };
        if let Some((_, answered)) = self.configurations.last_mut() {
            *answered = true;
        }
        if let Some(model) = &response.served_model {
            add_at(&mut self.served_models, model, 1);
        }
        if let Some(seconds) = attempt.duration_seconds {
            *self
                .latencies
                .entry(((seconds * 1e6).ln() / LATENCY_STEP.ln()).round() as u16)
                .or_default() += 1;
        }
        if let Some(cost) = response.cost_usd {
            *self.cost_usd.get_or_insert(0.0) += cost;
        }
        if let Some(billed) = self.caches.add(response, attempt.has_usage_report()) {
            self.tokens.add(&billed);
            if response.cost_usd.is_none() {
                self.unpriced.add(&billed);
                let owner = self
                    .unpriced_model
                    .get_or_insert_with(|| self.model.clone());
                if *owner != self.model {
                    owner.clear();
                }
            }
        } else if response.cost_usd.is_none() {
            self.unmetered += 1;
        }
    }

    /// Gives a cost to the tokens that have none, if they all went to the latest model, whose price this is.
    pub fn price_earlier(&mut self, price: Price) {
        if self
            .unpriced_model
            .as_ref()
            .is_some_and(|owner| !owner.is_empty() && *owner == self.model)
            && let Some(cost) = price.of_totals(&json!(self.unpriced))
        {
            *self.cost_usd.get_or_insert(0.0) += cost;
            (self.unpriced, self.unpriced_model) = Default::default();
        }
    }

    /// How many billed requests have no known cost.
    pub fn without_cost(&self) -> u64 {
        self.unpriced.attempts_with_token_usage + self.unmetered
    }

    /// Dollars for all requests, unless some cost is unknown.
    pub fn cost(&self) -> Option<f64> {
        let known = self.cost_usd.or((self.cache_hits > 0).then_some(0.0));
        known
            .filter(|_| self.without_cost() == 0)
            .map(prices::rounded)
    }

    /// The dollars that count against a budget, a judge's included.
    pub fn budgeted_cost(&self) -> f64 {
        let own = self.cost_usd.unwrap_or(0.0) + self.assumed.map_or(0.0, |(usd, _)| usd);
        own + self
            .judge
            .as_ref()
            .map_or(0.0, |judge| judge.budgeted_cost())
    }

    /// How many billed requests [`Self::budgeted_cost`] leaves out.
    pub fn unbudgeted(&self) -> u64 {
        let assumed = self.assumed.map_or(0, |(_, replies)| replies);
        self.without_cost().saturating_sub(assumed)
    }

    /// Of the requests that have tokens and a cost.
    pub fn mean_cost(&self) -> Option<f64> {
        let priced = self
            .tokens
            .attempts_with_token_usage
            .saturating_sub(self.unpriced.attempts_with_token_usage);
        self.cost_usd
            .filter(|_| priced > 0)
            .map(|usd| usd / priced as f64)
    }

    fn add_time(&mut self, sent: Stamp, duration: f64) {
        self.first = Some(self.first.map_or(sent, |first| first.min(sent)));
        self.last = self.last.max(Some(sent));
        let Segment { first, elapsed } = self.segment.get_or_insert(Segment {
            first: sent,
            elapsed: Elapsed::default(),
        });
        // The log is in order of completion, so an earlier request can turn up later.
        let earlier_by = first.seconds_since(sent).max(0.0);
        *first = sent.min(*first);
        let at = sent.seconds_since(*first);
        elapsed.asking = (elapsed.asking + earlier_by).max(at);
        elapsed.working = (elapsed.working + earlier_by).max(at + duration);
    }

    fn elapsed(&self) -> Elapsed {
        let now = self
            .segment
            .map(|segment| segment.elapsed)
            .unwrap_or_default();
        Elapsed {
            asking: self.earlier.asking + now.asking,
            working: self.earlier.working + now.working,
        }
    }

    /// Whether anything has been answered under the latest configuration.
    pub fn answered(&self) -> bool {
        self.configurations
            .last()
            .is_some_and(|(_, answered)| *answered)
    }

    pub fn padded_results(&self) -> u64 {
        self.padded_results
    }

    /// The keys of the metrics that these totals give, for a run with this `run_config`.
    pub fn metrics(&self, config: &Map<String, Value>) -> Value {
        let mut caches = json!(self.caches);
        caches["attempts_total"] = json!(self.attempts);
        let mut tokens = json!(self.tokens);
        tokens["attempts_total"] = json!(self.attempts);
        tokens["output_tokens_definition"] =
            json!("total_tokens - prompt_tokens (or completion_tokens + thinking_tokens fallback)");
        let elapsed = self.first.map(|_| self.elapsed());
        let asking = elapsed.map(|elapsed| (elapsed.asking * 1e6).round() / 1e6);
        let working = elapsed
            .map(|elapsed| elapsed.working)
            .filter(|seconds| *seconds > 0.0);
        json!({
            "request_control_summary": self.controls.summary(self.attempts, config),
            "usage_metadata_summary": caches,
            "token_usage_totals": tokens,
            "first_prompt_timestamp": self.first,
            "last_prompt_timestamp": self.last,
            "overall_time_seconds": asking,
            "overall_time_human": asking.map(human_duration),
            "elapsed_seconds": working,
            "elapsed_human": working.map(human_duration),
            "latency_seconds": {
                "p50": self.latency(0.5),
                "p90": self.latency(0.9),
                "p95": self.latency(0.95),
                "p99": self.latency(0.99),
            },
            "rows_per_second": working.map(|seconds| self.results as f64 / seconds),
            "served_models": self.served_models,
            "cost": {"usd": self.cost()},
            "response_cache_hits": self.cache_hits,
        })
    }

    /// To within 1%.
    fn latency(&self, share: f64) -> Option<f64> {
        let rank = (self
            .latencies
            .values()
            .map(|count| *count as f64)
            .sum::<f64>()
            * share)
            .ceil();
        let mut seen = 0.0;
        let (bucket, _) = self.latencies.iter().find(|(_, count)| {
            seen += **count as f64;
            seen >= rank
        })?;
        Some(LATENCY_STEP.powi(i32::from(*bucket)).round() / 1e6)
    }
}

/// What sets the price of a run's requests; empty for a cascade, which has two models.
fn billed_model(config: &Map<String, Value>) -> String {
    let text = |key| {
        config
            .get(key)
            .and_then(Value::as_str)
            .filter(|text| !text.is_empty())
    };
    let batched = config
        .get("batch_api")
        .filter(|batched| **batched == true)
        .map(|_| "batch");
    let parts = [
        text("provider"),
        text("model"),
        batched.or(text("service_tier")).or(Some("standard")),
    ];
    parts
        .into_iter()
        .flatten()
        .filter(|_| text("escalate_model").is_none())
        .collect::<Vec<_>>()
        .join(" ")
}
