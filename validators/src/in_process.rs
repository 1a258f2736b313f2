//! A bundled validator, or a function, that is called directly, with no child process.

use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;
use tokio::sync::Semaphore;

use crate::error::excerpt;
use crate::protocol::{self, Decision};
use crate::{Checker, Error, Question, Settings, Verdict};

/// A [`Checker`] behind the same call as a [`Pool`](crate::Pool).
pub struct InProcess {
    decide: Arc<dyn Fn(&Value) -> Decision + Send + Sync>,
    threads: Semaphore,
    timeout: Duration,
    debug: bool,
}

impl InProcess {
    /// Of `settings`, it obeys `processes` (as threads), `timeout` and `debug`.
    pub fn new(checker: Checker, settings: &Settings) -> Self {
        Self::deciding(move |message| checker.decide(message), settings)
    }

    /// As [`Self::new`], for a function from a `validate` message to the fields of a `result`. Its failure aborts.
    pub fn of_function(
        function: impl Fn(&Value) -> Result<Value, String> + Send + Sync + 'static,
        settings: &Settings,
    ) -> Self {
        let decide = move |message: &Value| match function(message) {
            Ok(result) => protocol::decision(&result).unwrap_or_else(|| {
                Decision::Abort(format!(
                    "its \"action\" is not accept, retry or abort: {}",
                    excerpt(&result.to_string())
                ))
            }),
            Err(why) => Decision::Abort(why),
        };
        Self::deciding(decide, settings)
    }

    fn deciding(
        decide: impl Fn(&Value) -> Decision + Send + Sync + 'static,
        settings: &Settings,
    ) -> Self {
        Self {
            decide: Arc::new(decide),
            threads: Semaphore::new(settings.processes.clamp(1, Semaphore::MAX_PERMITS)),
            timeout: settings.timeout.unwrap_or(Duration::MAX),
            debug: settings.debug,
        }
    }

    /// Has one answer checked. An error means that the run must stop.
    pub async fn validate(&self, question: &Question<'_>) -> Result<Verdict, Error> {
        let _thread = self.threads.acquire().await;
        let (decide, message) = (Arc::clone(&self.decide), question.message());
        if self.debug {
            tracing::info!("validator <- {message}");
        }
        // A search of a large lexicon must not hold up the caller's other work.
        let search = tokio::task::spawn_blocking(move || decide(&message));
        let request_id = question.request_id();
        let Ok(decision) = tokio::time::timeout(self.timeout, search).await else {
            let reason = crate::process::too_slow(self.timeout);
            return Err(Error::Abort {
                request_id,
                reason,
                stderr: String::new(),
            });
        };
        let decision = decision.map_err(|_| Error::Closed)?;
        if self.debug {
            tracing::info!("validator -> {}", protocol::result(&request_id, &decision));
        }
        match decision {
            Decision::Verdict(verdict) => Ok(verdict),
            Decision::Abort(reason) => Err(Error::Abort {
                request_id,
                reason,
                stderr: String::new(),
            }),
        }
    }
}
