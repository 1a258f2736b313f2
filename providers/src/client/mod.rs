//! Asking: a request becomes bytes, and a response becomes a reply or a fault.

mod adjust;
mod batch;
mod cache;
mod call;
mod embed;
mod limit;
mod lost;
mod models;
mod renewal;

use std::borrow::Cow;
use std::fmt;
use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use bytes::Bytes;
use http::Method;
use http::header::HeaderMap;
use serde_json::value::RawValue;
use sha2::Digest;

pub use self::batch::{BatchLimits, BatchResults, BatchStatus, StagedBatch};
pub use self::embed::Embeddings;
pub(crate) use self::limit::LimitField;
pub use self::limit::RequestSize;
pub use self::lost::BatchTrace;
use self::renewal::Renewal;
use crate::classify::{self, ApiError};
use crate::dialect::NoReply;
use crate::mask::Mask;
use crate::network::{self, Answer, Network};
use crate::plan::Plan;
use crate::template::Template;
use crate::{
    Attachment, Dialect, Endpoint, Env, Fault, FaultKind, RateHints, Reply, Request, SetupError,
    credential, hints,
};

/// More than the prompts of one run: few-shot variants times seeded samples.
const MAX_TEMPLATES: usize = 64;

/// A connection to one model, shared by all rows. What one request learns, such as a refused field, holds for all.
pub struct Client {
    endpoint: Endpoint,
    network: Network,
    /// For the few requests that go to another host.
    env: Env,
    state: Mutex<State>,
    renewal: Option<tokio::sync::Mutex<Renewal>>,
}

struct State {
    plan: Plan,
    /// The most recently used first, each with a request that it fits.
    templates: Vec<(Request, Arc<Template>)>,
    /// The credential, and the preset's own headers.
    headers: HeaderMap,
    mask: Mask,
}

/// A request in its wire form. After [`FaultKind::Adjusted`], prepare it anew.
#[derive(Clone)]
pub struct Prepared {
    template: Arc<Template>,
    body: Bytes,
    /// Where the row's text is in `body`.
    row: Range<usize>,
    /// The digests of the attachments, and their tokens.
    digests: Vec<[u8; 32]>,
    attachment_tokens: u64,
    output_limit: Option<u64>,
    sample: u32,
}

impl Prepared {
    /// SHA-256 over the endpoint, the body and the sample index. Attachments count by their digests, and
    /// fields of our own choosing that cannot change the answer are left out.
    pub fn hash(&self) -> [u8; 32] {
        let mut hash = self.template.hash.clone();
        hash.update(&self.body[self.row.clone()]);
        hash.update(&self.template.hashed_tail);
        hash.update(self.digests.as_flattened());
        hash.update(self.sample.to_le_bytes());
        hash.finalize().into()
    }

    /// The log's `request_controls`: maps of strings named `requested`, `sent` and `rejected`.
    pub fn controls(&self) -> Arc<RawValue> {
        Arc::clone(&self.template.record)
    }

    /// The JSON body.
    pub fn body(&self) -> &[u8] {
        &self.body
    }
}

impl Client {
    /// Finds the credential, which for Vertex may mean fetching a token. The provider is not contacted.
    pub async fn connect(endpoint: Endpoint, env: &Env) -> Result<Self, SetupError> {
        let mut key = credential::find_key(&endpoint, env)?;
        let mut renewal = None;
        let has_api_key = key.as_deref().is_some_and(credential::is_google_api_key);
        if endpoint.is_vertex()
            && !has_api_key
            && !endpoint.settings.no_auth
            && !endpoint.base.has_credential()
        {
            renewal = Some(Renewal::start(&endpoint, env, &mut key).await?);
        } else if key.is_none() {
            credential::allow_none(&endpoint, env)?;
        }
        let mut mask = endpoint.mask.clone();
        let mut headers = credential::headers(&endpoint, key.as_deref(), &mut mask)?;
        if let Some(project) = renewal.as_ref().and_then(Renewal::quota_project) {
            headers.insert("x-goog-user-project", project);
        }
        Ok(Self {
            network: Network::new(&endpoint.base, env)?,
            env: env.clone(),
            state: Mutex::new(State {
                plan: Plan::new(&endpoint),
                templates: Vec::new(),
                headers,
                mask,
            }),
            renewal: renewal.map(Into::into),
            endpoint,
        })
    }

    /// Where requests go.
    pub fn endpoint(&self) -> &Endpoint {
        &self.endpoint
    }

    /// Whether the server is known to speak HTTP/2, so that a request in flight needs no open file of its own.
    pub fn is_multiplexed(&self) -> bool {
        self.network.is_http2()
    }

    /// `text` without any secret that this client knows.
    pub fn mask(&self, text: &str) -> String {
        self.state()
            .mask
            .apply_to_settings(&self.endpoint.mask(text))
    }

    /// Puts a request in wire form. Only its row is escaped anew if an earlier one shared the other parts.
    pub fn prepare(&self, request: &Request) -> Prepared {
        let template = self.template(request);
        let limited = request
            .output_limit
            .and_then(|limit| self.limited_head(&template, limit));
        let head = limited.as_ref().unwrap_or(&template.head);
        let row = request.own_text();
        let attachments = request.attachments.iter();
        let files: usize = attachments.clone().map(Attachment::written_size).sum();
        let room = head.len() + row.len() * 5 / 4 + 32 + files + template.tail.len();
        let mut body = Vec::with_capacity(room);
        // The row's opening quote lands on the head's last byte, and its closing quote is taken off.
        let start = head.len().saturating_sub(1);
        body.extend_from_slice(&head[..start]);
        // Writing a string to memory cannot fail.
        let _ = serde_json::to_writer(&mut body, &row);
        body[start..=start].copy_from_slice(&head[start..]);
        body.pop();
        let row = head.len()..body.len();
        let mut tail = &template.tail[..];
        if !request.attachments.is_empty() {
            // The row is then a part of its own, which a quote and a brace close.
            let (close, rest) = tail.split_at(2);
            body.extend_from_slice(close);
            tail = rest;
        }
        for attachment in &request.attachments {
            body.push(b',');
            attachment.write(template.dialect, &mut body);
        }
        body.extend_from_slice(tail);
        Prepared {
            row,
            digests: attachments.clone().map(|file| *file.digest()).collect(),
            attachment_tokens: attachments
                .map(Attachment::tokens)
                .fold(0, u64::saturating_add),
            output_limit: request.output_limit.filter(|_| limited.is_some()),
            template,
            body: body.into(),
            sample: request.sample,
        }
    }

    /// Makes exactly one request to the model, with no retry and no pause.
    pub async fn send(&self, prepared: Prepared) -> (Result<Reply, Fault>, RateHints) {
        let Prepared { template, body, .. } = prepared;
        let token = self.fresh_token().await;

        let request = network::Request {
            method: Method::POST,
            url: template.url.clone(),
            headers: self.with_credential(&template.headers),
            body,
        };
        let (result, hints) = match self
            .network
            .exchange(request, self.endpoint.settings.timeout)
            .await
        {
            Ok(answer) => (
                self.read(&answer, template.dialect, Some(&template)),
                hints::rate_hints(&answer.headers),
            ),
            Err(fault) => return (Err(fault), RateHints::default()),
        };
        (
            if token.is_some() {
                Box::pin(self.settle_token(token, result)).await
            } else {
                result
            },
            hints,
        )
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn template(&self, request: &Request) -> Arc<Template> {
        let seeded = self.endpoint.settings.controls.seed.is_some();
        let same = |a: &str, b: &str| std::ptr::eq(a, b) || a == b;
        let fits = |known: &Request| {
            let schema = |request| Option::as_deref(request).map_or("", RawValue::get);
            (!seeded || known.sample == request.sample)
                && known.attachments.is_empty() == request.attachments.is_empty()
                && same(&known.prefix, &request.prefix)
                && same(&known.system, &request.system)
                && same(schema(&known.schema), schema(&request.schema))
        };
        let mut state = self.state();
        if let Some(at) = state.templates.iter().position(|(known, _)| fits(known)) {
            state.templates[..=at].rotate_right(1);
            return Arc::clone(&state.templates[0].1);
        }
        let template = Arc::new(state.plan.template(&self.endpoint, request));
        if !state.plan.age() {
            state.templates.truncate(MAX_TEMPLATES - 1);
            state
                .templates
                .insert(0, (request.clone(), Arc::clone(&template)));
        }
        template
    }

    fn with_credential(&self, own: &HeaderMap) -> HeaderMap {
        let shared = &self.state().headers;
        // With room for those of the network.
        let mut headers = HeaderMap::with_capacity(own.len() + shared.len() + 4);
        for (name, value) in own.iter().chain(shared) {
            headers.insert(name, value.clone());
        }
        headers
    }

    /// `sent` is what the request looked like; without it, nothing is learnt from a refusal.
    fn read(
        &self,
        answer: &Answer,
        dialect: Dialect,
        sent: Option<&Template>,
    ) -> Result<Reply, Fault> {
        let text = str::from_utf8(&answer.body)
            .map_or_else(|_| String::from_utf8_lossy(&answer.body), Cow::from);
        let text = self
            .state()
            .mask
            .apply_to_answer(text.trim_start_matches('\u{feff}'));
        let no_reply = match answer.status {
            200..300 => match dialect.read(&text) {
                Ok(reply) => {
                    self.state().plan.has_answered = true;
                    return Ok(reply);
                }
                Err(no_reply) => no_reply,
            },
            _ => NoReply::Error(crate::Usage::default()),
        };
        let (kind, why, usage) = match no_reply {
            NoReply::Error(usage) => {
                let api_error = ApiError::read(answer.status, &answer.headers, &text);
                let fault = api_error.fault(&self.endpoint, &self.state().mask);
                let adjusted = sent
                    .filter(|_| matches!(fault.kind, FaultKind::Rejected | FaultKind::Fatal))
                    .and_then(|sent| self.adjust(sent, &api_error));
                let (kind, message) = adjusted.unwrap_or((fault.kind, fault.message));
                return Err(Fault {
                    kind,
                    message,
                    usage,
                    ..fault
                });
            }
            NoReply::Unreadable => {
                let why = format!(
                    "the body is not a reply in the {dialect} dialect: {}",
                    classify::without_tags(&text)
                );
                (FaultKind::BadResponse, why, crate::Usage::default())
            }
            NoReply::Unusable(kind, why, usage) => (kind, why, usage),
        };
        let message = format!(
            "HTTP {}, but {}",
            answer.status,
            self.state().mask.line(&why)
        );
        Err(Fault {
            status: Some(answer.status),
            usage,
            ..Fault::new(kind, message)
        })
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Client").field(&self.endpoint).finish()
    }
}

impl fmt::Debug for Prepared {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Prepared").field(&self.body).finish()
    }
}
