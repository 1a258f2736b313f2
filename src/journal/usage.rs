//! Token counts summed over attempts, under dhAIBench's keys and rules.

use std::collections::BTreeMap;
use std::fmt;

use serde::de::{DeserializeSeed, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};

use super::entry::{Response, TokenParts};

/// `token_usage_totals`, less `attempts_total`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct TokenTotals {
    pub attempts_with_token_usage: u64,
    attempts_with_output_tokens: u64,
    attempts_with_cached_input_tokens: u64,
    attempts_with_thinking_tokens: u64,
    pub input_tokens_total: u64,
    pub cached_input_tokens_total: u64,
    non_cached_input_tokens_total: u64,
    pub output_tokens_total: u64,
    thinking_tokens_total: u64,
    pub cache_write_tokens_total: u64,
}

impl TokenTotals {
    pub fn add(&mut self, billed: &Billed) {
        let TokenParts {
            cached,
            written,
            reasoning,
        } = billed.parts;
        self.attempts_with_token_usage += 1;
        self.attempts_with_output_tokens += u64::from(billed.output > 0);
        self.attempts_with_cached_input_tokens += u64::from(cached > 0);
        self.attempts_with_thinking_tokens += u64::from(reasoning > 0);
        add(&mut self.input_tokens_total, billed.input);
        add(&mut self.cached_input_tokens_total, cached);
        add(
            &mut self.non_cached_input_tokens_total,
            billed.input.saturating_sub(cached),
        );
        add(&mut self.output_tokens_total, billed.output);
        add(&mut self.thinking_tokens_total, reasoning);
        add(&mut self.cache_write_tokens_total, written);
    }
}

/// The tokens of one attempt.
pub struct Billed {
    input: u64,
    output: u64,
    parts: TokenParts,
}

/// `usage_metadata_summary`, less `attempts_total`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct CacheTotals {
    attempts_with_usage_metadata: u64,
    attempts_with_cached_token_signals: u64,
    cached_tokens_total_estimate: u64,
    cache_read_tokens_total: u64,
    cache_write_tokens_total: u64,
    cache_token_fields_totals: BTreeMap<String, u64>,
    attempts_with_gemini_cached_content_token_signals: u64,
    gemini_cached_content_token_count_total: u64,
    gemini_cached_content_token_fields_totals: BTreeMap<String, u64>,
}

/// A provider's report can hold any number of paths; the totals must stay small.
const MAX_PATHS: usize = 64;

impl CacheTotals {
    /// Counts a response's usage report, and returns its tokens if it names any.
    pub fn add(&mut self, response: &Response, has_report: bool) -> Option<Billed> {
        let mut seen = Seen::default();
        self.attempts_with_usage_metadata += u64::from(has_report);
        // Where the counts are known already, only the cache's fields are left to find.
        let is_counted = response.token_parts.is_some() && response.prompt_tokens.is_some();
        let is_wanted =
            |report: &str| !is_counted || report.contains("ache") || report.contains("ACHE");
        if let Some(report) = response
            .usage_metadata
            .as_ref()
            .filter(|report| is_wanted(report.get()))
        {
            let mut note = |path: &str, count| self.note(path, count, &mut seen);
            let numbers = Numbers {
                path: &mut String::with_capacity(64),
                note: &mut note,
            };
            // A report too deep to walk has still been counted as far as it goes.
            let _ = numbers.deserialize(&mut serde_json::Deserializer::from_str(report.get()));
        }
        self.attempts_with_cached_token_signals += u64::from(seen.cache.is_some());
        self.attempts_with_gemini_cached_content_token_signals += u64::from(seen.gemini.is_some());
        add(
            &mut self.cached_tokens_total_estimate,
            seen.cache.unwrap_or(0),
        );
        add(
            &mut self.gemini_cached_content_token_count_total,
            seen.gemini.unwrap_or(0),
        );
        add(&mut self.cache_read_tokens_total, seen.read);
        add(&mut self.cache_write_tokens_total, seen.parts.written);

        seen.parts.cached = seen.prompt_cached.unwrap_or(seen.parts.cached);
        let parts = response.token_parts.unwrap_or(seen.parts);
        let input = response.prompt_tokens.or(seen.input);
        let output = match (response.total_tokens.zip(input), response.token_parts) {
            (Some((total, input)), _) => Some(total.saturating_sub(input)),
            (None, Some(_)) => response.completion_tokens,
            (None, None) => response
                .completion_tokens
                .map(|tokens| tokens.saturating_add(parts.reasoning)),
        };
        input.or(output).map(|_| Billed {
            input: input.unwrap_or(0),
            output: output.unwrap_or(0),
            parts,
        })
    }

    fn note(&mut self, path: &str, count: u64, seen: &mut Seen) {
        match path {
            "usage.prompt_tokens" | "usage.input_tokens" => return seen.input = Some(count),
            "usage.completion_tokens" | "usage.output_tokens" | "usage.total_tokens" => return,
            "usage.prompt_tokens_details.cached_tokens" => seen.prompt_cached = Some(count),
            _ => {}
        }
        let lower = path.to_ascii_lowercase();
        let has = |words: &[&str]| words.iter().any(|word| lower.contains(word));
        if !has(&["token"]) {
            return;
        }
        if !has(&["cache"]) {
            if has(&["reasoning", "thinking", "thoughts"]) {
                seen.parts.reasoning = seen.parts.reasoning.max(count);
            }
            return;
        }
        add_at(&mut self.cache_token_fields_totals, path, count);
        if has(&["miss"]) {
            return;
        }
        seen.cache = seen.cache.max(Some(count));
        if has(&["write", "creation", "create"]) {
            seen.parts.written = seen.parts.written.max(count);
        } else {
            seen.parts.cached = seen.parts.cached.max(count);
            if has(&["cached", "read", "hit"]) {
                seen.read = seen.read.max(count);
            }
        }
        if has(&["cachedcontenttokencount", "cached_content_token_count"]) {
            seen.gemini = seen.gemini.max(Some(count));
            add_at(
                &mut self.gemini_cached_content_token_fields_totals,
                path,
                count,
            );
        }
    }
}

/// The largest field of each kind in one report.
#[derive(Default)]
struct Seen {
    input: Option<u64>,
    prompt_cached: Option<u64>,
    cache: Option<u64>,
    gemini: Option<u64>,
    read: u64,
    parts: TokenParts,
}

fn add(total: &mut u64, count: u64) {
    *total = total.saturating_add(count);
}

/// Adds to a count by name, unless there are too many names already.
pub fn add_at(totals: &mut BTreeMap<String, u64>, name: &str, count: u64) {
    if let Some(total) = totals.get_mut(name) {
        add(total, count);
    } else if totals.len() < MAX_PATHS && name.len() <= 256 {
        totals.insert(name.to_owned(), count);
    }
}

/// Walks JSON without building it, and reports each count with its dotted path.
struct Numbers<'a> {
    path: &'a mut String,
    note: &'a mut dyn FnMut(&str, u64),
}

impl<'de> DeserializeSeed<'de> for Numbers<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, from: D) -> Result<(), D::Error> {
        from.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Numbers<'_> {
    type Value = ();

    fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("JSON")
    }

    fn visit_u64<E>(self, count: u64) -> Result<(), E> {
        (self.note)(self.path, count);
        Ok(())
    }

    fn visit_f64<E>(self, count: f64) -> Result<(), E> {
        (self.note)(self.path, count as u64);
        Ok(())
    }

    fn visit_i64<E>(self, _: i64) -> Result<(), E> {
        Ok(())
    }

    fn visit_bool<E>(self, _: bool) -> Result<(), E> {
        Ok(())
    }

    fn visit_str<E>(self, _: &str) -> Result<(), E> {
        Ok(())
    }

    fn visit_unit<E>(self) -> Result<(), E> {
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        while items
            .next_element_seed(Numbers {
                path: self.path,
                note: self.note,
            })?
            .is_some()
        {}
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<(), A::Error> {
        let parent = self.path.len();
        while let Some(key) = fields.next_key::<&str>()? {
            self.path.extend([if parent > 0 { "." } else { "" }, key]);
            fields.next_value_seed(Numbers {
                path: self.path,
                note: self.note,
            })?;
            self.path.truncate(parent);
        }
        Ok(())
    }
}

/// What an embeddings API has been asked for over a whole log. A note holds it.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct EmbeddingUsage {
    pub requests: u64,
    pub tokens: u64,
    /// `None` if the price is unknown.
    pub cost_usd: Option<f64>,
}

impl EmbeddingUsage {
    pub const NOTE: &str = "embedding_usage";

    pub fn of(note: Option<serde_json::Value>) -> Self {
        note.and_then(|note| serde_json::from_value(note).ok())
            .unwrap_or_default()
    }

    pub fn usd(&self) -> f64 {
        self.cost_usd.unwrap_or(0.0)
    }
}
