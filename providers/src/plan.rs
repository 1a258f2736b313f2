//! What requests look like for now: the controls that are sent, and those that were dropped.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use http::header::{CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue};
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};
use sha2::{Digest, Sha256};

use crate::client::LimitField;
use crate::control::{self, Control};
use crate::dialect::{Format, Prompt};
use crate::preset::Json;
use crate::transport::Target;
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
    /// A Gemini cache made after connecting.
    pub cache: Option<String>,
    /// Names of refused controls, with the reason that the log gives.
    rejected: BTreeMap<&'static str, &'static str>,
}

/// The constant part of requests that differ only in their row.
pub(crate) struct Template {
    pub dialect: Dialect,
    pub target: Target,
    pub headers: HeaderMap,
    /// The body before and after the row's text.
    pub head: Vec<u8>,
    pub tail: Vec<u8>,
    /// The hash so far, over the URL and `head`.
    pub hash: Sha256,
    /// Optional fields in the body, with their paths.
    pub sent: Vec<(Control, String)>,
    pub json: Json,
    pub record: Arc<RawValue>,
    pub limit: OnceLock<LimitField>,
}

/// One control's fate: its path and wire value, or why it is left out.
struct Placed {
    control: Control,
    requested: Value,
    place: Result<(String, Value), &'static str>,
}

impl Plan {
    pub fn new(endpoint: &Endpoint) -> Self {
        let (dialect, json) = (endpoint.dialect, endpoint.preset.json);
        Self {
            dialect,
            json,
            cap_field: None,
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

    pub fn template(&self, endpoint: &Endpoint, request: &Request) -> Template {
        let placed = self.place(endpoint, request);
        let sent: Vec<_> = placed
            .iter()
            .filter_map(|item| Some((item.control, item.place.clone().ok()?.0)))
            .collect();
        let has = |control| sent.iter().any(|(sent, _)| *sent == control);
        let mut headers =
            HeaderMap::from_iter([(CONTENT_TYPE, HeaderValue::from_static("application/json"))]);
        let samples = has(Control::Temperature) || has(Control::TopP) || has(Control::TopK);
        headers.extend(self.dialect.version_header(samples));

        let json = if request.schema.is_some() {
            self.dialect.nearest(self.json)
        } else {
            Json::Prompt
        };
        let schema = request
            .schema
            .as_ref()
            .and_then(|schema| serde_json::from_str(schema.get()).ok());
        let format = match (json, schema) {
            (Json::Schema, Some(schema)) => Format::Schema(schema),
            (Json::Prompt, _) => Format::Free,
            _ => Format::Object,
        };
        let mut fields = self.dialect.start(&endpoint.model, format);
        let mut mark = None;
        for Placed { control, place, .. } in &placed {
            let Ok((path, value)) = place else { continue };
            if let Some(name) = path.strip_prefix("header:") {
                let value = HeaderValue::try_from(plain(value)).ok();
                headers.extend(HeaderName::try_from(name).ok().zip(value));
                continue;
            }
            match control {
                Control::CacheControl | Control::OpenrouterCacheControl => {
                    mark = Some((path.as_str(), json!({ "type": value })));
                }
                Control::OpenaiCacheBreakpoint => {
                    mark = Some(("prompt_cache_breakpoint", json!({ "mode": value })));
                    control::set(&mut fields, path, json!({ "mode": value, "ttl": "30m" }));
                }
                Control::Logprobs if endpoint.preset.logprobs_as_number => {
                    control::set(&mut fields, path, 1.into())
                }
                _ => self.dialect.set(&mut fields, *control, path, value.clone()),
            }
        }
        if let Some(path) = endpoint
            .preset
            .strict_field
            .as_ref()
            .filter(|_| endpoint.settings.strict_controls)
        {
            control::set(&mut fields, path, true.into());
        }
        control::merge(&mut fields, endpoint.extra_body.clone().into());

        // A cache holds the system message, and Gemini refuses a request that has both.
        let system = if has(Control::GeminiCachedContent) {
            ""
        } else {
            &request.system
        };
        let body = |row| {
            let mut body = fields.clone();
            self.dialect.finish(
                &mut body,
                &Prompt {
                    system,
                    prefix: &request.prefix,
                    row,
                    mark: mark.as_ref(),
                },
            );
            body.to_string().into_bytes()
        };
        // Two bodies whose rows are one letter each differ at the row alone, whatever else they hold.
        let (mut head, other) = (body("a"), body("b"));
        let at = head.iter().zip(&other).take_while(|(a, b)| a == b).count();
        let tail = head.split_off(at).into_iter().skip(1).collect();

        let url = endpoint.url(self.dialect);
        let hash = Sha256::new()
            .chain_update(crate::address::shown(&url, &endpoint.mask))
            .chain_update([0])
            .chain_update(&head);
        let record = self.record(&placed, request.schema.as_ref().map(|_| json));
        Template {
            dialect: self.dialect,
            target: (&url).into(),
            headers,
            head,
            tail,
            hash,
            sent,
            json,
            record,
            limit: OnceLock::new(),
        }
    }

    fn place(&self, endpoint: &Endpoint, request: &Request) -> Vec<Placed> {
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
    fn record(&self, placed: &[Placed], json: Option<Json>) -> Arc<RawValue> {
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
        if json.is_some_and(|json| json != Json::Schema) {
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

/// A value as a flag would give it.
fn plain(value: &Value) -> String {
    value
        .as_str()
        .map_or_else(|| value.to_string(), str::to_owned)
}
