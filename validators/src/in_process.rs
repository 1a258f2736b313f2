//! A bundled validator that is called directly, with no child process.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Semaphore;

use crate::protocol::{self, Decision};
use crate::{Checker, Error, Question, Settings, Verdict};

/// A [`Checker`] behind the same call as a [`Pool`](crate::Pool).
pub struct InProcess {
    checker: Arc<Checker>,
    threads: Semaphore,
    timeout: Duration,
    debug: bool,
}

impl InProcess {
    /// Of `settings`, it obeys `processes` (as threads), `timeout` and `debug`.
    pub fn new(checker: Checker, settings: &Settings) -> Self {
        Self {
            checker: Arc::new(checker),
            threads: Semaphore::new(settings.processes.clamp(1, Semaphore::MAX_PERMITS)),
            timeout: settings.timeout.unwrap_or(Duration::MAX),
            debug: settings.debug,
        }
    }

    /// Has one answer checked. An error means that the run must stop.
    pub async fn validate(&self, question: &Question<'_>) -> Result<Verdict, Error> {
        let _thread = self.threads.acquire().await;
        let (checker, message) = (Arc::clone(&self.checker), question.message());
        if self.debug {
            tracing::info!("validator <- {message}");
        }
        // A search of a large lexicon must not hold up the caller's other work.
        let search = tokio::task::spawn_blocking(move || checker.decide(&message));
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
