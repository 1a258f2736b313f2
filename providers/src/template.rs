//! The constant part of requests that differ only in their row, built once.

use std::sync::{Arc, OnceLock};

use http::header::{CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue};
use serde_json::value::RawValue;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use url::Url;

use crate::client::LimitField;
use crate::control::{self, Control};
use crate::dialect::{Format, Prompt, anthropic_output_limit, schema};
use crate::plan::{Placed, Plan, plain};
use crate::preset::Json;
use crate::{Dialect, Endpoint, Request};

/// From this many values on, an enum may be why Gemini refuses a request.
const LARGE_ENUM: usize = 20;

pub(crate) struct Template {
    pub dialect: Dialect,
    pub url: Url,
    pub headers: HeaderMap,
    /// The body before and after the row's text.
    pub head: Vec<u8>,
    pub tail: Vec<u8>,
    /// The hash up to the row, and what follows the row in it. See [`Control::is_hashed`].
    pub hash: Sha256,
    pub hashed_tail: Vec<u8>,
    /// Optional fields in the body, with their paths.
    pub sent: Vec<(Control, String)>,
    pub json: Json,
    pub has_large_enum: bool,
    pub has_thinking_budget: bool,
    pub record: Arc<RawValue>,
    pub limit: OnceLock<LimitField>,
}

/// What a body is made from.
struct Body<'a> {
    plan: &'a Plan,
    endpoint: &'a Endpoint,
    request: &'a Request,
    system: &'a str,
    placed: &'a [Placed],
    json: Json,
    schema: Option<Value>,
}

impl Plan {
    pub fn template(&self, endpoint: &Endpoint, request: &Request) -> Template {
        let placed = self.place(endpoint, request);
        let mut headers =
            HeaderMap::from_iter([(CONTENT_TYPE, HeaderValue::from_static("application/json"))]);
        let mut sent = Vec::new();
        for item in &placed {
            let Ok((path, value)) = &item.place else {
                continue;
            };
            sent.push((item.control, path.clone()));
            if let Some(name) = path.strip_prefix("header:") {
                let value = HeaderValue::try_from(plain(value)).ok();
                headers.extend(HeaderName::try_from(name).ok().zip(value));
            }
        }
        let has = |control| sent.iter().any(|(sent, _)| *sent == control);
        let samples = has(Control::Temperature) || has(Control::TopP) || has(Control::TopK);
        headers.extend(self.dialect.version_header(samples));

        let json = match request.schema {
            Some(_) => self.dialect.nearest(self.json),
            None => Json::Prompt,
        };
        let mut schema = request
            .schema
            .as_ref()
            .and_then(|schema| serde_json::from_str(schema.get()).ok());
        let mut has_large_enum = false;
        if let Some(schema) = schema.as_mut().filter(|_| json == Json::Schema) {
            self.dialect.adapt_schema(schema);
            if self.drops_enums {
                schema::drop_enums(schema, LARGE_ENUM);
            }
            has_large_enum = schema::enum_sizes(schema)
                .iter()
                .any(|size| *size >= LARGE_ENUM);
        }
        // A cache holds the system message, and Gemini refuses a request that has both.
        let system = if has(Control::GeminiCachedContent) {
            ""
        } else {
            &request.system
        };
        let body = Body {
            plan: self,
            endpoint,
            request,
            system,
            placed: &placed,
            json,
            schema,
        };
        let (head, tail) = body.around_row(false);
        let (hashed_head, hashed_tail) = body.around_row(true);

        let url = endpoint.url(self.dialect);
        let hash = Sha256::new()
            .chain_update(crate::address::shown(&url, &endpoint.mask))
            .chain_update([0])
            .chain_update(hashed_head);
        Template {
            dialect: self.dialect,
            url,
            headers,
            head,
            tail,
            hash,
            hashed_tail,
            sent,
            json,
            has_large_enum,
            has_thinking_budget: self.has_thinking_budget,
            record: self.record(&placed, request.schema.as_ref().map(|_| json)),
            limit: OnceLock::new(),
        }
    }
}

impl Body<'_> {
    /// The bytes before and after the row's text: as they are sent, or as they are hashed.
    fn around_row(&self, for_hash: bool) -> (Vec<u8>, Vec<u8>) {
        let (fields, mark) = self.fields(for_hash);
        let with_row = |row| {
            let prompt = Prompt {
                system: self.system,
                prefix: &self.request.prefix,
                row,
                in_parts: !self.request.attachments.is_empty(),
                mark: mark.as_ref(),
            };
            let mut body = fields.clone();
            self.plan.dialect.finish(&mut body, &prompt);
            body.to_string().into_bytes()
        };
        // Two bodies whose rows are one letter each differ at the row alone, whatever else they hold.
        let (mut head, other) = (with_row("a"), with_row("b"));
        let at = head.iter().zip(&other).take_while(|(a, b)| a == b).count();
        let tail = head.split_off(at).into_iter().skip(1).collect();
        (head, tail)
    }

    /// The body without its texts, and the cache mark for those.
    fn fields(&self, for_hash: bool) -> (Value, Option<(&str, Value)>) {
        let (dialect, endpoint) = (self.plan.dialect, self.endpoint);
        let format = match (self.json, &self.schema) {
            (Json::Schema, Some(schema)) => Format::Schema(schema.clone()),
            (Json::Prompt, _) => Format::Free,
            _ => Format::Object,
        };
        let mut fields = dialect.start(&endpoint.model, format);
        if dialect == Dialect::Anthropic && !for_hash {
            fields["max_tokens"] =
                anthropic_output_limit(&endpoint.model, &endpoint.settings.controls).into();
        }
        let mut mark = None;
        for Placed { control, place, .. } in self.placed {
            let Ok((path, value)) = place else { continue };
            if path.starts_with("header:") || for_hash && !control.is_hashed(dialect) {
                continue;
            }
            match control {
                Control::CacheControl | Control::OpenrouterCacheControl => {
                    mark = Some((path.as_str(), json!({ "type": value })))
                }
                Control::OpenaiCacheBreakpoint | Control::AutoCacheBreakpoint => {
                    mark = Some(("prompt_cache_breakpoint", json!({ "mode": value })));
                    control::set(&mut fields, path, json!({ "mode": value, "ttl": "30m" }));
                }
                Control::Logprobs if endpoint.preset.logprobs_as_number => {
                    control::set(&mut fields, path, 1.into())
                }
                Control::EnableThinking if self.plan.has_thinking_budget => {
                    let limit = fields["max_tokens"].as_u64().unwrap_or(0);
                    let budget = (limit / 2).clamp(1024, 4096);
                    fields["thinking"] = json!({ "type": "enabled", "budget_tokens": budget });
                }
                _ => dialect.set(&mut fields, *control, path, value.clone()),
            }
            if let Some(second_path) = endpoint.preset.also.get(control) {
                control::set(&mut fields, second_path, value.clone());
            }
        }
        if let Some(path) = &endpoint.preset.strict_field
            && endpoint.settings.strict_controls
        {
            control::set(&mut fields, path, true.into());
        }
        control::merge(&mut fields, endpoint.extra_body.clone().into());
        (fields, mark)
    }
}
