//! Keeping Vertex's token fresh: before it lapses, and once after it is refused.

use std::time::{Duration, SystemTime};

use http::header::HeaderValue;
use secrecy::ExposeSecret;

use super::Client;
use crate::token::{COMMAND_VARIABLE, Source, Token};
use crate::{Endpoint, Env, Fault, FaultKind, SetupError, credential};

const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(30);

/// The state of a token. Its lock is held during a renewal, so that all rows share one.
pub(super) struct Renewal {
    source: Source,
    /// `None` for a token that the user gave, which serves until it is refused.
    due: Option<SystemTime>,
    /// Counts renewals, so that a late refusal of an old token does not cause another.
    generation: u64,
    /// The token replaced a refused one, and no request has succeeded with it yet.
    on_trial: bool,
}

impl Renewal {
    /// Replaces `key` by a fetched token, unless the user gave one and named no token command.
    pub async fn start(
        endpoint: &Endpoint,
        env: &Env,
        key: &mut Option<String>,
    ) -> Result<Self, SetupError> {
        let source = Source::new(&endpoint.settings, env);
        let mut due = None;
        if key.is_none() || env.get(COMMAND_VARIABLE).is_some() {
            match source.first().await {
                Ok(token) => {
                    (*key, due) = (
                        Some(token.value.expose_secret().to_owned()),
                        Some(token.due()),
                    )
                }
                Err(why) if key.is_some() => {
                    tracing::warn!("{}; the fixed token is used", endpoint.mask(&why))
                }
                Err(why) => {
                    return Err(SetupError::NoCredential(format!(
                        "no access token for Vertex: {}; run `gcloud auth application-default login`, \
                         or set GOOGLE_APPLICATION_CREDENTIALS or {}",
                        endpoint.mask(&why),
                        endpoint.key_var()
                    )));
                }
            }
        }
        Ok(Self {
            source,
            due,
            generation: 0,
            on_trial: false,
        })
    }

    pub fn quota_project(&self) -> Option<HeaderValue> {
        self.source.quota_project()?.try_into().ok()
    }
}

impl Client {
    /// Renews the token if it is due, and tells which one requests now carry.
    pub(super) async fn fresh_token(&self) -> Option<u64> {
        let mut renewal = self.renewal.as_ref()?.lock().await;
        if renewal.due.is_some_and(|due| due <= SystemTime::now())
            && let Err(why) = Box::pin(self.renew(&mut renewal)).await
        {
            tracing::warn!("cannot renew Vertex's token yet, so the old one is used: {why}");
        }
        Some(renewal.generation)
    }

    /// Turns a 401 into [`FaultKind::Adjusted`] if there is a newer token to try.
    pub(super) async fn settle_token<T>(
        &self,
        used: Option<u64>,
        result: Result<T, Fault>,
    ) -> Result<T, Fault> {
        let (Some(renewal), Some(used)) = (&self.renewal, used) else {
            return result;
        };
        let mut renewal = renewal.lock().await;
        let current = renewal.generation == used;
        let fault = match result {
            Err(fault) if fault.status == Some(401) => fault,
            other => {
                renewal.on_trial &= !(current && other.is_ok());
                return other;
            }
        };
        if current {
            if std::mem::replace(&mut renewal.on_trial, true) {
                return Err(fault);
            }
            if let Err(why) = Box::pin(self.renew(&mut renewal)).await {
                return Err(Fault {
                    message: format!("{fault} (no new token could be had: {why})"),
                    ..fault
                });
            }
        }
        Err(Fault {
            kind: FaultKind::Adjusted,
            message: "Vertex's token was refused and has been renewed".into(),
            ..fault
        })
    }

    async fn renew(&self, renewal: &mut Renewal) -> Result<(), String> {
        renewal.due = renewal.due.map(|_| SystemTime::now() + PAUSE_AFTER_FAILURE);
        let token: Token = renewal
            .source
            .fetch()
            .await
            .map_err(|why| self.mask(&why))?;
        let state = &mut *self.state();
        let headers = credential::headers(
            &self.endpoint,
            Some(token.value.expose_secret()),
            &mut state.mask,
        );
        state
            .headers
            .extend(headers.map_err(|error| error.to_string())?);
        renewal.due = Some(token.due());
        renewal.generation += 1;
        Ok(())
    }
}
