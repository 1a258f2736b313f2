//! Requests other than questions: for model lists, caches and batch jobs.

use std::time::Duration;

use bytes::Bytes;
use http::Method;
use http::header::{AUTHORIZATION, CONTENT_TYPE, HeaderMap, HeaderValue};
use serde_json::Value;
use url::Url;

use super::Client;
use crate::classify::{self, ApiError};
use crate::network::{Answer, Network, Request};
use crate::preset::Layout;
use crate::{Fault, FaultKind};

/// One such request.
pub(super) struct Call {
    pub method: Method,
    pub url: Url,
    pub headers: HeaderMap,
    pub body: Option<Bytes>,
    pub timeout: Duration,
}

impl Call {
    pub fn new(method: Method, url: Url) -> Self {
        Self {
            method,
            url,
            headers: HeaderMap::new(),
            body: None,
            timeout: Duration::from_secs(60),
        }
    }

    pub fn json(mut self, body: impl Into<Bytes>) -> Self {
        self.headers
            .insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        Self {
            body: Some(body.into()),
            ..self
        }
    }
}

impl Client {
    /// The JSON that the provider answers; null for an empty body.
    pub(super) async fn call(&self, call: Call) -> Result<Value, Fault> {
        self.call_through(&self.network, call).await
    }

    pub(super) async fn call_through(&self, network: &Network, call: Call) -> Result<Value, Fault> {
        loop {
            let token = self.fresh_token().await;
            let answer = network
                .exchange(self.request_for(&call), Some(call.timeout))
                .await?;
            match self.settle_token(token, self.json_of(&answer)).await {
                Err(fault) if fault.kind == FaultKind::Adjusted => {}
                result => return result,
            }
        }
    }

    pub(super) fn request_for(&self, call: &Call) -> Request {
        let mut headers = HeaderMap::from_iter(self.endpoint.dialect.version_header(false));
        headers.extend(call.headers.clone());
        let (headers, body) = (
            self.with_credential(&headers),
            call.body.clone().unwrap_or_default(),
        );
        let mut request = Request {
            headers,
            body,
            ..Request::new(call.method.clone(), &call.url)
        };
        if self.endpoint.preset.layout == Layout::Google && !call.url.path().contains("/openai/") {
            move_key_for_google(&mut request.headers);
        }
        request
    }

    pub(super) fn json_of(&self, answer: &Answer) -> Result<Value, Fault> {
        let text = String::from_utf8_lossy(&answer.body);
        let text = self
            .state()
            .mask
            .apply_to_answer(text.trim_start_matches('\u{feff}'));
        let json = if text.trim().is_empty() {
            Ok(Value::Null)
        } else {
            serde_json::from_str(&text)
        };
        if !(200..300).contains(&answer.status)
            || json.as_ref().is_ok_and(|json| json["error"].is_object())
        {
            return Err(ApiError::read(answer.status, &answer.headers, &text)
                .fault(&self.endpoint, &self.state().mask));
        }
        json.map_err(|_| {
            let said = self.state().mask.line(&classify::without_tags(&text));
            Fault::new(
                FaultKind::BadResponse,
                format!("{} did not answer with JSON: {said}", self.endpoint.host()),
            )
        })
    }
}

/// Google's chat layer takes the key as a bearer token, but its own API does not.
fn move_key_for_google(headers: &mut HeaderMap) {
    let key = headers
        .get(AUTHORIZATION)
        .and_then(|value| value.to_str().ok()?.strip_prefix("Bearer "));
    if let Some(mut key) = key.and_then(|key| HeaderValue::from_str(key).ok()) {
        key.set_sensitive(true);
        headers.remove(AUTHORIZATION);
        headers.insert("x-goog-api-key", key);
    }
}

/// A text field that the next step cannot do without.
pub(super) fn required(json: &Value, field: &str) -> Result<String, Fault> {
    let missing = || {
        Fault::new(
            FaultKind::BadResponse,
            format!("the provider's reply has no `{field}`"),
        )
    };
    json[field].as_str().map(str::to_owned).ok_or_else(missing)
}
