//! A provider's error, classed by its status and structured codes.

use std::time::Duration;

use http::header::{HeaderMap, LOCATION};
use serde_json::Value;

use crate::mask::Mask;
use crate::{Endpoint, Fault, FaultKind, hints};

const BILLING: [&str; 11] = [
    "insufficient_quota",
    "credit_balance_exhausted",
    "project_spend_limit_exceeded",
    "organization_spend_limit_exceeded",
    "organization_usage_limit_exceeded",
    "billing_hard_limit_reached",
    "enforced_spend_limit_reached",
    "contract_spend_limit_reached",
    "organization_on_hold",
    "billing_error",
    "budget_exceeded",
];
const BAD_KEY: [&str; 4] = [
    "invalid_api_key",
    "API_KEY_INVALID",
    "authentication_error",
    "UNAUTHENTICATED",
];
const BAD_MODEL: [&str; 5] = [
    "model_not_found",
    "invalid_model",
    "model_decommissioned",
    "DeploymentNotFound",
    "not_found_error",
];
const FILTERED: [&str; 7] = [
    "bio_policy",
    "misalignment_policy_violation",
    "content_filter",
    "content_policy_violation",
    "ResponsibleAIPolicyViolation",
    "invalid_prompt",
    "moderation",
];
const LIMITED: [&str; 4] = [
    "rate_limit_exceeded",
    "rate_limit_error",
    "slow_down",
    "RESOURCE_EXHAUSTED",
];
const TOO_LONG: [&str; 3] = [
    "context_length_exceeded",
    "exceed_context_size_error",
    "request_too_large",
];

/// Words by which servers turn down a field, since few of them name it in a structured way.
const REFUSALS: [&str; 19] = [
    "unsupported",
    "not support",
    "n't support",
    "only support",
    "unknown",
    "unrecogni",
    "unexpected",
    "invalid",
    "not allowed",
    "not permitted",
    "not enabled",
    "not available",
    "unavailable",
    "deprecated",
    "cannot",
    "must be",
    "should be",
    "too many",
    "too complex",
];

/// An error as a provider reported it.
#[derive(Debug, Default)]
pub(crate) struct ApiError {
    /// The HTTP status, or the code inside a 200.
    pub status: u16,
    http_status: u16,
    /// Structured codes, the most specific first.
    codes: Vec<String>,
    param: Option<String>,
    message: String,
    retry_after: Option<Duration>,
    daily_quota: bool,
    should_retry: Option<bool>,
}

impl ApiError {
    pub fn read(http_status: u16, headers: &HeaderMap, body: &str) -> Self {
        let json: Value = serde_json::from_str(body).unwrap_or_default();
        let json = json.get(0).unwrap_or(&json);
        let places = [&json["error"], &json["choices"][0]["error"]];
        let error = places
            .into_iter()
            .find(|error| !error.is_null())
            .unwrap_or(json);
        let details = error["details"].as_array().map_or(&[][..], Vec::as_slice);
        let metadata = &error["metadata"];

        let named = [
            &error["details"]["error_code"],
            &error["error_code"],
            &metadata["limit_source"],
        ];
        let usual = [
            &error["code"],
            &error["innererror"]["code"],
            &error["type"],
            &error["status"],
        ];
        let codes = named
            .into_iter()
            .chain(details.iter().map(|detail| &detail["reason"]))
            .chain(usual);
        let mut codes: Vec<String> = codes.filter_map(Value::as_str).map(str::to_owned).collect();
        codes.extend(
            metadata
                .get("flagged_input")
                .or(metadata.get("reasons"))
                .map(|_| "moderation".to_owned()),
        );

        let inner = [&error["code"], &error["status"]]
            .into_iter()
            .find_map(|code| {
                let number = code.as_u64().or_else(|| code.as_str()?.parse().ok())?;
                u16::try_from(number)
                    .ok()
                    .filter(|code| (400..600).contains(code))
            });
        let mut quotas = details
            .iter()
            .filter_map(|detail| detail["violations"].as_array())
            .flatten();
        let delay = details
            .iter()
            .find_map(|detail| hints::duration(detail["retryDelay"].as_str()?));
        let header = |name| headers.get(name).and_then(|value| value.to_str().ok());
        let (message, param) =
            match header(LOCATION.as_str()).filter(|_| (300..400).contains(&http_status)) {
                Some(target) => (format!("a redirect to {}", without_secrets(target)), None),
                None => words(error, json, body),
            };
        Self {
            status: inner.filter(|_| http_status < 300).unwrap_or(http_status),
            http_status,
            codes,
            param,
            message,
            retry_after: hints::retry_after(headers).or(delay),
            daily_quota: quotas.any(|quota| {
                quota["quotaId"]
                    .as_str()
                    .is_some_and(|id| id.contains("PerDay"))
            }),
            should_retry: header("x-should-retry").and_then(|value| value.parse().ok()),
        }
    }

    pub fn fault(&self, endpoint: &Endpoint, mask: &Mask) -> Fault {
        let (kind, advice) = self.class(endpoint);
        let code = self.codes.first().map(|code| mask.line(code));
        let mut message = format!("HTTP {}", self.http_status);
        if self.status != self.http_status {
            message += &format!(" with error {}", self.status);
        }
        message.extend(code.iter().map(|code| format!(" ({code})")));
        let said = mask.line(&self.message);
        if !said.is_empty() {
            message += &format!(
                ": {}",
                if advice.is_some() {
                    said.trim_end_matches('.')
                } else {
                    &said
                }
            );
        }
        message.extend(advice.map(|advice| format!("; {advice}")));
        Fault {
            status: Some(self.http_status),
            code,
            retry_after: self.retry_after,
            ..Fault::new(kind, message)
        }
    }

    /// The server's own words, unmasked.
    pub fn message(&self) -> &str {
        &self.message
    }

    /// Whether the model is served by the Responses API alone. No provider has a code for that.
    pub fn wants_responses(&self) -> bool {
        let message = self.message.to_lowercase();
        matches!(self.status, 400 | 404 | 405 | 422)
            && ["v1/responses", "responses api", "not a chat model"]
                .iter()
                .any(|sign| message.contains(sign))
    }

    /// Whether this is Google's 400 that names nothing.
    pub fn is_unexplained(&self) -> bool {
        self.status == 400
            && self
                .message
                .contains("Request contains an invalid argument")
    }

    /// Whether a Gemini cache has lapsed.
    pub fn lost_cache(&self) -> bool {
        let message = self.message.to_lowercase().replace([' ', '_'], "");
        matches!(self.status, 400 | 403 | 404)
            && (message.contains("cachedcontent") || message.contains("cachecontent"))
    }

    /// Which of the fields that were sent is being refused. Each comes with its dotted wire names.
    pub fn refused_field<'a, T>(&self, sent: impl IntoIterator<Item = (T, &'a str)>) -> Option<T> {
        let message = self.message.to_lowercase();
        let about_the_row = self.has(&TOO_LONG)
            || self.has(&FILTERED)
            || self.has(&["json_validate_failed"])
            || [
                "context length",
                "context size",
                "context window",
                "context limit",
            ]
            .iter()
            .any(|sign| message.contains(sign));
        if !matches!(self.status, 400 | 422) || about_the_row {
            return None;
        }
        let param = self.param.as_deref().map(str::to_lowercase);
        let rank = |path: &str| {
            let spellings = spellings(path);
            let named = |param: &String| {
                spellings
                    .iter()
                    .any(|name| find_word(param, name).is_some())
            };
            if param.as_ref().is_some_and(named) {
                return Some(0);
            }
            let at = spellings
                .iter()
                .filter_map(|name| find_word(&message, name))
                .min()?;
            let near = &message[message.floor_char_boundary(at.saturating_sub(60))
                ..message.ceil_char_boundary(at + 100)];
            // An error that blames the messages may well quote the row, whatever words it has.
            let blames_row = param
                .as_ref()
                .is_some_and(|param| param.starts_with("messages") || param.starts_with("input"));
            (!blames_row && REFUSALS.iter().any(|word| near.contains(word))).then_some(at + 1)
        };
        let ranked = sent
            .into_iter()
            .filter_map(|(field, path)| Some((rank(path)?, field)));
        ranked.min_by_key(|(rank, _)| *rank).map(|(_, field)| field)
    }

    fn has(&self, codes: &[&str]) -> bool {
        self.codes.iter().any(|code| codes.contains(&code.as_str()))
    }

    fn class(&self, endpoint: &Endpoint) -> (FaultKind, Option<String>) {
        let halt = |advice: &str| (FaultKind::Fatal, Some(advice.to_owned()));
        let in_flight = self.has(&["openrouter_in_flight_budget"]);
        // Anthropic reports an empty account as a plain 400, with no code of its own.
        let no_credit = self.status == 400
            && [
                "Your credit balance is too low",
                "You have reached your specified",
            ]
            .iter()
            .any(|start| self.message.starts_with(start));
        // Google reports one as a rate limit, and Groq a day's quota.
        let said = |signs: [&str; 2]| {
            self.status == 429 && signs.iter().any(|sign| self.message.contains(sign))
        };
        let no_credit = no_credit || said(["spending cap", "prepayment credits are depleted"]);
        let daily_quota = self.daily_quota || said(["per day (TPD)", "per day (RPD)"]);
        // Together reports an overlong row as 403.
        let overflow = self.status == 403 && self.message.contains("max_new_tokens");
        let kind = match self.status {
            300..400 => {
                return halt("redirects are not followed, so give the final address as --base_url");
            }
            // No wait helps a request that is larger than the whole allowance.
            429 if self.message.starts_with("Request too large") => {
                let advice = "send less in one request, lower --max_output_tokens, or raise the account's limit";
                return (FaultKind::Rejected, Some(advice.to_owned()));
            }
            _ if daily_quota => {
                return halt(
                    "the daily quota is used up, so continue with --resume after it resets",
                );
            }
            _ if in_flight => FaultKind::RateLimited,
            status if status == 402 || no_credit || self.has(&BILLING) => {
                return halt(
                    "add credit or raise the account's limit, then continue with --resume",
                );
            }
            _ if self.has(&FILTERED) => FaultKind::Filtered,
            status if overflow || (status < 500 && self.has(&TOO_LONG)) => FaultKind::Rejected,
            status if status == 401 || self.has(&BAD_KEY) => return halt(&key_advice(endpoint)),
            403 => {
                return halt(&format!(
                    "{}, and that the account may use this model",
                    key_advice(endpoint)
                ));
            }
            407 => return halt("the proxy wants a login, so put it in HTTPS_PROXY"),
            status if matches!(status, 404 | 405 | 410) || self.has(&BAD_MODEL) => {
                let (url, provider) = (endpoint.base_url(), endpoint.provider());
                return halt(&format!(
                    "check the base URL ({url}) and the model's name (`labelmill models --provider {provider}` lists them)"
                ));
            }
            429 => FaultKind::RateLimited,
            408 => FaultKind::Timeout,
            // Groq gives this the code of a rate limit, though no wait would help.
            413 => FaultKind::Rejected,
            499 => FaultKind::Cancelled,
            409 | 425 | 498 | 500.. => FaultKind::Server,
            _ if self.has(&LIMITED) => FaultKind::RateLimited,
            _ if self.has(&["json_validate_failed"]) => FaultKind::BadResponse,
            400..500 if self.should_retry != Some(true) => FaultKind::Rejected,
            ..300 if self.has(&["invalid_request_error"]) => FaultKind::Rejected,
            _ => FaultKind::Server,
        };
        (kind, None)
    }
}

/// The tokens allowed and requested, if a fault says that one request passes the whole rate limit.
pub(crate) fn over_minute_limit(message: &str) -> Option<(u64, u64)> {
    let (_, rest) = message.split_once("Request too large")?;
    let number_after = |word| {
        rest.split_once(word)?
            .1
            .split(|letter: char| !letter.is_ascii_digit())
            .next()?
            .parse()
            .ok()
    };
    number_after("Limit ").zip(number_after("Requested "))
}

fn key_advice(endpoint: &Endpoint) -> String {
    let (settings, name) = (&endpoint.settings, endpoint.key_var());
    match &settings.api_key_file {
        _ if settings.no_auth => {
            format!("the server wants a key, so set {name} and leave out --no_auth")
        }
        Some(path) => format!("check the key in {}", path.display()),
        None if settings.api_key.is_some() => "check api_key in the configuration".into(),
        None if endpoint.is_vertex() => {
            format!("check {name}, or run `gcloud auth application-default login`")
        }
        None => format!("check the key in {name}"),
    }
}

/// The error's text, and the field that it names.
fn words(error: &Value, json: &Value, body: &str) -> (String, Option<String>) {
    let text = |value: &Value| value.as_str().map(str::to_owned);
    // Servers built on pydantic list their findings, and quote the whole request beside each.
    if let Some(finding) = [&error["message"]["detail"][0], &json["detail"][0]]
        .into_iter()
        .find(|item| item.is_object())
    {
        let steps = finding["loc"]
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(Value::as_str);
        let path = steps
            .filter(|step| *step != "body")
            .collect::<Vec<_>>()
            .join(".");
        return (
            format!("{path}: {}", finding["msg"].as_str().unwrap_or_default()),
            Some(path),
        );
    }
    let mut message = match [&error["message"], error, &json["detail"]]
        .into_iter()
        .find_map(text)
    {
        Some(message) => message,
        None if json.is_null() => without_tags(body),
        None => error.to_string(),
    };
    // OpenRouter passes the upstream provider's words on beside its own.
    message.extend(text(&error["metadata"]["raw"]).map(|raw| format!(": {raw}")));
    (message, text(&error["param"]))
}

/// The words of a gateway's HTML page; other text stays as it is.
pub(crate) fn without_tags(body: &str) -> String {
    if !body.trim_start().starts_with('<') {
        return body.to_owned();
    }
    let pieces = body
        .split('<')
        .filter(|piece| !piece.starts_with("style") && !piece.starts_with("script"));
    pieces
        .filter_map(|piece| Some(piece.split_once('>')?.1))
        .collect::<Vec<_>>()
        .join(" ")
}

/// A redirect's target without its login or query.
fn without_secrets(target: &str) -> String {
    match url::Url::parse(target) {
        Ok(url) => crate::address::shown(&url, &Mask::default()),
        Err(_) => target
            .split(['?', '#'])
            .next()
            .unwrap_or_default()
            .to_owned(),
    }
}

/// How an error may write the last part of a dotted path: `topk`, `top_k` or `top k` for `topK`.
fn spellings(path: &str) -> [String; 3] {
    let last = path.rsplit('.').next().unwrap_or(path);
    let snake: String = last
        .chars()
        .flat_map(|c| c.is_ascii_uppercase().then_some('_').into_iter().chain([c]))
        .collect();
    let snake = snake.to_lowercase();
    [last.to_lowercase(), snake.replace('_', " "), snake]
}

fn find_word(text: &str, word: &str) -> Option<usize> {
    let joins = |c: char| c.is_alphanumeric() || c == '_';
    let alone =
        |at: &usize| !text[..*at].ends_with(joins) && !text[at + word.len()..].starts_with(joins);
    text.match_indices(word).map(|(at, _)| at).find(alone)
}
