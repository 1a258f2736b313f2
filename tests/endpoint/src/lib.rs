//! A scriptable stand-in for a provider, on loopback.
//!
//! A test hands [`Endpoint::start`] a closure from a [`Call`] to a [`Response`]. Neither belongs to
//! a dialect: the request's path decides how the one is read and the other written.
//!
//! ```text
//! let endpoint = Endpoint::start(|call| match (call.text(), call.attempt) {
//!     ("dog", 1) => Response::error(503, "busy"),
//!     _ => Response::label("NOUN").confidence(0.8),
//! });
//! ```

mod bucket;
mod caches;
mod call;
mod embeddings;
mod gate;
mod jobs;
mod models;
mod render;
mod response;
mod server;
#[cfg(test)]
mod tests;
mod tls;

use std::net::SocketAddr;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

pub use bucket::Bucket;
pub use call::{Attachment, Call, Dialect, Request, Row};
pub use embeddings::embedding;
pub use gate::Gate;
pub use jobs::Fate;
pub use response::{Finish, Response};
use server::State;
pub use tls::Authority;

/// A provider on `127.0.0.1`, with threads of its own, until it is dropped.
///
/// If the script panics, the request's connection is dropped, and the test fails with the endpoint's drop.
pub struct Endpoint {
    address: SocketAddr,
    state: Arc<State>,
    runtime: Option<tokio::runtime::Runtime>,
}

impl Endpoint {
    /// Answers every request for a completion with `script`, which should not block:
    /// see [`Response::delay`] and [`Response::gate`].
    pub fn start(script: impl Fn(&Call) -> Response + Send + Sync + 'static) -> Self {
        Self::start_on(0, script)
    }

    /// Like [`Self::start`] on a given port, for stored data that is keyed by the address.
    pub fn start_on(port: u16, script: impl Fn(&Call) -> Response + Send + Sync + 'static) -> Self {
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(2)
            .enable_all()
            .build()
            .expect("a runtime for the endpoint");
        let state = Arc::new(State::new(Box::new(script)));
        let address =
            server::serve(&runtime, Arc::clone(&state), port).expect("a port on loopback");
        Self {
            address,
            state,
            runtime: Some(runtime),
        }
    }

    /// Gives every row the same label.
    pub fn labelling(label: &str) -> Self {
        let response = Response::label(label);
        Self::start(move |_| response.clone())
    }

    /// Shows `hook` every HTTP request first, whatever its path. What it answers is not a call.
    pub fn intercept(&self, hook: impl Fn(&Request) -> Option<Response> + Send + Sync + 'static) {
        *lock(&self.state.hook) = Some(Arc::new(hook));
    }

    /// Sets the models that it lists; at first there is just `m`. Anthropic and Gemini get two on a page.
    pub fn set_models(&self, models: impl IntoIterator<Item = impl Into<String>>) {
        *lock(&self.state.models) = models.into_iter().map(Into::into).collect();
    }

    /// Sets what becomes of the first batch jobs, in turn. Later ones are [`Fate::Done`].
    pub fn set_fates(&self, fates: impl IntoIterator<Item = Fate>) {
        lock(&self.state.jobs).fates = fates.into_iter().collect();
    }

    /// The number of items in each batch job submitted so far.
    pub fn jobs(&self) -> Vec<usize> {
        lock(&self.state.jobs)
            .jobs
            .iter()
            .map(|job| job.items.len())
            .collect()
    }

    /// The names of the Gemini caches that are neither deleted nor expired.
    pub fn caches(&self) -> Vec<String> {
        lock(&self.state.caches).names()
    }

    /// Makes every Gemini cache expire now.
    pub fn expire_caches(&self) {
        lock(&self.state.caches).expire();
    }

    /// `http://127.0.0.1:PORT`. Routes are known by their ends, so any prefix may follow.
    pub fn origin(&self) -> String {
        format!("http://{}", self.address)
    }

    /// The value for `--base_url`: the origin and `/v1`.
    pub fn url(&self) -> String {
        format!("{}/v1", self.origin())
    }

    /// A value for `--base_url` at which it speaks TLS, with the certificate of `authority`.
    pub fn secure_url(&self, authority: &Authority) -> String {
        let runtime = self.runtime.as_ref().expect("the endpoint is running");
        let address = runtime.block_on(authority.front(self.address));
        format!("https://{address}/v1")
    }

    /// The calls that the script has seen, in order of arrival.
    pub fn calls(&self) -> Vec<Call> {
        lock(&self.state.seen).calls.clone()
    }

    /// How many calls the script has seen.
    pub fn count(&self) -> usize {
        lock(&self.state.seen).calls.len()
    }

    /// How many calls held a row with this [`Row::text`].
    pub fn asked(&self, text: &str) -> usize {
        let seen = lock(&self.state.seen);
        seen.calls
            .iter()
            .filter(|call| call.rows.iter().any(|row| row.text == text))
            .count()
    }

    /// Every HTTP request, calls and all others, in order of arrival.
    pub fn requests(&self) -> Vec<Arc<Request>> {
        lock(&self.state.seen).requests.clone()
    }

    /// How many calls are waiting for their response now.
    pub fn in_flight(&self) -> usize {
        lock(&self.state.seen).in_flight
    }

    /// The most calls that ever waited for their response at once.
    pub fn peak(&self) -> usize {
        lock(&self.state.seen).peak
    }

    /// Blocks until the script has seen `count` calls in all.
    #[track_caller]
    pub fn wait_for_calls(&self, count: usize) {
        wait_until(&format!("{count} calls"), || self.count() >= count);
    }
}

impl Drop for Endpoint {
    fn drop(&mut self) {
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_background();
        }
        let panicked = lock(&self.state.seen).panicked;
        assert!(
            !panicked || std::thread::panicking(),
            "the endpoint's script panicked"
        );
    }
}

/// Blocks until `condition` holds, and panics after a minute of waiting for `what`.
#[track_caller]
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(
            start.elapsed() < Duration::from_secs(60),
            "waited in vain for {what}"
        );
        std::thread::sleep(Duration::from_millis(5));
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
