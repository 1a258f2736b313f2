//! What requests look like for now: the controls that are sent, and those that were dropped.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::value::RawValue;
use serde_json::{Map, Value, json};

use crate::control::{self, Control};
use crate::preset::{Json, Layout};
use crate::{Dialect, Endpoint, Request};

const NOT_SUPPORTED: &str = "not_supported";
const JUST_REJECTED: &str = "api_rejected";
const REJECTED_EARLIER: &str = "previously_rejected";
const NOTHING_TO_MARK: &str = "missing_system_or_developer_prefix";

/// What a run has learnt about its endpoint. It only ever loses options, so adjusting it comes to an end.
#[derive(Clone)]
pub(crate) struct Plan {
    pub dialect: Dialect,
    pub json: Json,
    /// The chat dialect's other name for the output cap, once the first has been refused.
    pub cap_field: Option<&'static str>,
    /// Anthropic has refused adaptive thinking, so a budget for it is sent.
    pub has_thinking_budget: bool,
    /// Gemini has refused a schema, so its large enums are left out.
    pub drops_enums: bool,
    pub has_answered: bool,
    /// A Gemini cache made after connecting.
    pub cache: Option<String>,
    /// Names of refused controls, with the reason that the log gives.
    rejected: BTreeMap<&'static str, &'static str>,
}

/// One control's fate: its path and wire value, or why it is left out.
pub(crate) struct Placed {
    pub control: Control,
    requested: Value,
    pub place: Result<(String, Value), &'static str>,
}

impl Plan {
    pub fn new(endpoint: &Endpoint) -> Self {
        let (dialect, preset) = (endpoint.dialect, &endpoint.preset);
        let json = preset
            .chat_json
            .filter(|_| dialect == Dialect::Chat)
            .unwrap_or(preset.json);
        Self {
            dialect,
            json,
            cap_field: None,
            has_thinking_budget: false,
            drops_enums: false,
            has_answered: false,
            cache: None,
            rejected: BTreeMap::new(),
        }
    }

    /// The controls that the user asked for and that this provider has no field for.
    pub fn unsupported(&self, endpoint: &Endpoint) -> Vec<Control> {
        let placed = self.place(endpoint, &Request::default()).into_iter();
        placed
            .filter(|item| item.place == Err(NOT_SUPPORTED) && item.control.is_chosen())
            .map(|item| item.control)
            .collect()
    }

    /// Leaves a field out from now on. False if it was out already.
    pub fn reject(&mut self, name: &'static str) -> bool {
        let new = !self.rejected.contains_key(name);
        self.rejected.entry(name).or_insert(JUST_REJECTED);
        new
    }

    pub fn use_cache(&mut self, name: &str) {
        self.cache = Some(name.to_owned());
        self.rejected.remove(Control::GeminiCachedContent.name());
    }

    /// Notes that a request has reported the latest refusals. False if there were none.
    pub fn age(&mut self) -> bool {
        let fresh = self
            .rejected
            .values_mut()
            .filter(|reason| **reason == JUST_REJECTED);
        fresh.map(|reason| *reason = REJECTED_EARLIER).count() > 0
    }

    pub fn place(&self, endpoint: &Endpoint, request: &Request) -> Vec<Placed> {
        let mut controls = endpoint.settings.controls.clone();
        controls.seed = controls
            .seed
            .map(|seed| seed.wrapping_add(request.sample.into()));
        controls.gemini_cached_content = self.cache.clone().or(controls.gemini_cached_content);
        let cap_field = controls
            .max_output_field
            .as_deref()
            .or(self.cap_field)
            .filter(|_| self.dialect == Dialect::Chat);
        let nothing_shared = request.system.trim().is_empty() && request.prefix.trim().is_empty();

        let mut placed: Vec<Placed> = Vec::new();
        for (control, requested) in control::requested(&controls) {
            let mut path = endpoint.preset.field(self.dialect, control);
            let mut value = Some(requested.clone());
            match control {
                Control::MaxOutputTokens => path = cap_field.or(path),
                Control::AutoCacheBreakpoint if !needs_breakpoint(endpoint) => continue,
                Control::ServiceTier => {
                    value = self.tier(endpoint, &plain(&requested)).map(Value::from);
                    // The standard tier is what a request gets when it names none.
                    if requested == "standard" && (value.is_none() || path.is_none()) {
                        continue;
                    }
                }
                _ => {}
            }
            let taken = |path: &&str| {
                placed
                    .iter()
                    .any(|item| item.place.as_ref().is_ok_and(|(other, _)| other == path))
            };
            let marks = matches!(
                control,
                Control::OpenaiCacheBreakpoint
                    | Control::AutoCacheBreakpoint
                    | Control::OpenrouterCacheControl
                    | Control::CacheControl
            );
            let place = match (
                self.rejected.get(control.name()),
                path.filter(|path| !taken(path)).zip(value),
            ) {
                (Some(reason), _) => Err(*reason),
                (None, None) => Err(NOT_SUPPORTED),
                (None, Some(_)) if marks && nothing_shared => Err(NOTHING_TO_MARK),
                (None, Some((path, value))) => Ok((path.to_owned(), value)),
            };
            placed.push(Placed {
                control,
                requested,
                place,
            });
        }
        placed
    }

    fn tier(&self, endpoint: &Endpoint, tier: &str) -> Option<String> {
        match (&endpoint.preset.tiers, self.dialect, tier) {
            (Some(tiers), ..) => tiers.get(tier).cloned(),
            (None, _, "standard") | (None, Dialect::Anthropic, "flex") => None,
            (None, Dialect::Anthropic, "priority") => Some("auto".into()),
            _ => Some(tier.into()),
        }
    }

    /// The log's `request_controls`. `json` is how a schema was sent, if there was one.
    pub fn record(&self, placed: &[Placed], json: Option<Json>) -> Arc<RawValue> {
        let (mut requested, mut sent, mut rejected) = (Map::new(), Map::new(), Map::new());
        for item in placed.iter().filter(|item| item.control.is_chosen()) {
            let (name, value) = (item.control.name(), plain(&item.requested));
            match item.place {
                Ok(_) if !item.control.is_always_logged() => continue,
                Ok(_) => sent.insert(name.into(), value.clone().into()),
                Err(reason) => rejected.insert(name.into(), reason.into()),
            };
            requested.insert(name.into(), value.into());
        }
        if json.is_some_and(|json| json != Json::Schema || self.drops_enums) {
            requested.insert("schema".into(), "json_schema".into());
            rejected.insert(
                "schema".into(),
                (*self.rejected.get("schema").unwrap_or(&NOT_SUPPORTED)).into(),
            );
        }
        let record = json!({ "requested": requested, "sent": sent, "rejected": rejected });
        serde_json::value::to_raw_value(&record)
            .unwrap_or_default()
            .into()
    }
}

/// From GPT-5.6 on, a prefix without a mark is written to the cache by every row and never read.
fn needs_breakpoint(endpoint: &Endpoint) -> bool {
    let model = endpoint.model.to_lowercase();
    match model.split_once("gpt-") {
        Some((_, rest)) => {
            rest.starts_with(|first: char| first.is_ascii_digit())
                && crate::model::version(rest) >= Some((5, 6))
        }
        // A deployment can have any name. An older model refuses the mark once.
        None => endpoint.preset.layout == Layout::Azure,
    }
}

/// A value as a flag would give it.
pub(crate) fn plain(value: &Value) -> String {
    value
        .as_str()
        .map_or_else(|| value.to_string(), str::to_owned)
}
