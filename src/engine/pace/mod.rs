//! When each request may go: one controller for all rows, explained in `docs/pacing.md`.
//!
//! This file is the queue in front of it. The controller itself neither sleeps nor reads a clock:
//! its times are seconds since the pacer was made.

mod allowance;
mod cap;
mod control;
mod noise;
mod rate;
#[cfg(test)]
mod simulation;
mod stated;
#[cfg(test)]
mod tests;
mod window;

use std::cell::Cell;
use std::collections::BTreeMap;
use std::future::poll_fn;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, Once};
use std::task::{Poll, Waker};
use std::time::Duration;

use labelmill_providers::RateHints;
use tokio::time::Instant;

use self::control::{Control, Ticket, Wait};
use crate::sync::lock;

/// The most requests in flight that the controller tries by itself. Each holds a connection and its buffers.
const MAX_IN_FLIGHT: usize = 10_000;

/// Open files left for all that is not a connection.
const SPARE_FILES: u64 = 128;

/// Over HTTP/2, the requests that one open file is counted on to carry. Servers allow 100 or more.
const STREAMS_PER_CONNECTION: usize = 32;

/// The longest single sleep, in seconds, so that no wait overflows an [`Instant`].
const MAX_SLEEP: f64 = 3600.0;

/// What the user has said about pace.
#[derive(Clone, Copy, Debug, Default)]
pub struct Limits {
    /// Requests in flight at the start and at most. Unset, the controller finds it.
    pub threads: Option<usize>,
    /// The least time between two requests.
    pub interval: Duration,
    /// Requests a minute.
    pub rpm: Option<f64>,
    /// Tokens a minute.
    pub tpm: Option<f64>,
    /// When the client gives up on a request.
    pub timeout: Option<Duration>,
}

/// How a request ended.
#[derive(Clone, Copy, Debug)]
pub enum Feedback {
    /// The model replied, and the provider counted this many tokens.
    Answered { tokens: Option<u64> },
    /// A rate limit. The row itself must wait out `retry_after` before it asks again.
    Refused { retry_after: Option<Duration> },
    /// No reply came in time.
    TimedOut,
    /// Any other fault, which says nothing about pace.
    Failed,
}

/// Shared by the pacers of one address, whose limits may or may not be one. It counts the runs that have ended.
#[derive(Clone, Default)]
pub struct Neighbours(Arc<AtomicU64>);

/// Lets requests go as fast as the user allows and the provider bears.
pub struct Pacer {
    start: Instant,
    state: Mutex<State>,
    /// The requests in flight that are wanted, and the connections that the open-file limit allows.
    wanted: usize,
    connections: usize,
    /// Whether the user set `wanted`.
    is_stated: bool,
    protocol: Once,
    neighbours: Neighbours,
}

struct State {
    control: Control,
    /// Only the first of these asks the controller; it wakes the next as it leaves.
    queue: BTreeMap<Turn, Option<Waker>>,
    arrivals: u64,
    /// The count of [`Neighbours`] that the controller knows of.
    departures: u64,
}

impl State {
    fn wake_first(&mut self) {
        if let Some(waker) = self.queue.values_mut().next().and_then(Option::take) {
            waker.wake();
        }
    }
}

/// Sorts retries first, then by arrival.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Turn {
    fresh: bool,
    arrival: u64,
}

impl Pacer {
    /// Also raises the open-file limit as far as the connections need.
    pub fn new(limits: Limits, neighbours: Neighbours) -> Arc<Self> {
        let wanted = limits.threads.unwrap_or(MAX_IN_FLIGHT).max(1);
        let connections = connections_allowed(wanted);
        let state = State {
            control: Control::new(&limits, wanted.min(connections)),
            queue: BTreeMap::new(),
            arrivals: 0,
            departures: 0,
        };
        Arc::new(Self {
            start: Instant::now(),
            state: state.into(),
            wanted,
            connections,
            is_stated: limits.threads.is_some(),
            protocol: Once::new(),
            neighbours,
        })
    }

    /// Takes in whether requests share connections, which only a reply shows. The first call stands.
    pub fn learn_protocol(&self, is_multiplexed: impl FnOnce() -> bool) {
        self.protocol.call_once(|| {
            let streams = if is_multiplexed() { STREAMS_PER_CONNECTION } else { 1 };
            let (wanted, most) = (self.wanted, self.connections.saturating_mul(streams));
            lock(&self.state).control.allow(wanted.min(most));
            if self.is_stated && most < wanted {
                tracing::warn!("the open-file limit allows {most} requests at once, not {wanted}; `ulimit -n` raises it");
            }
        });
    }

    /// Says that a run has ended, and may have left room for others at its address.
    pub fn leave(&self) {
        self.neighbours.0.fetch_add(1, Relaxed);
        lock(&self.state).departures += 1;
    }

    /// Waits until a request may go. Retries go before first attempts. Cancelling loses nothing.
    pub async fn admit(self: &Arc<Self>, estimated_tokens: u64, retry: bool) -> Permit {
        let mut queued: Option<Queued> = None;
        loop {
            // The waker is stored under the same lock as the refusal, so no release is missed between them.
            let tried = poll_fn(|context| {
                let mut state = lock(&self.state);
                let departures = self.neighbours.0.load(Relaxed);
                if std::mem::replace(&mut state.departures, departures) < departures {
                    state.control.search_again();
                }
                let turn = queued.as_ref().map_or_else(
                    || Turn {
                        fresh: !retry,
                        arrival: state.arrivals,
                    },
                    |queued| queued.turn,
                );
                let is_first = state.queue.keys().next().is_none_or(|first| turn <= *first);
                let admitted = match is_first {
                    true => state.control.admit(self.now(), estimated_tokens),
                    false => Err(Wait::Place),
                };
                if admitted.is_err() {
                    state.arrivals += 1;
                    state.queue.insert(turn, Some(context.waker().clone()));
                    queued.get_or_insert_with(|| Queued { pacer: self, turn });
                }
                Poll::Ready(admitted)
            });
            match tried.await {
                Ok(ticket) => {
                    return Permit {
                        pacer: Arc::clone(self),
                        ticket,
                        reported: Cell::new(false),
                    };
                }
                Err(Wait::Place) => next_wake().await,
                Err(Wait::Until(time)) => {
                    // The extra microsecond keeps rounding from waking it just short of `time`.
                    let time = time.min(self.now() + MAX_SLEEP) + 1e-6;
                    let deadline = self.start + Duration::from_secs_f64(time);
                    let _ = tokio::time::timeout_at(deadline, next_wake()).await;
                }
            }
        }
    }

    /// How many requests may be in flight at present.
    pub fn window(&self) -> usize {
        lock(&self.state).control.window()
    }

    fn now(&self) -> f64 {
        self.start.elapsed().as_secs_f64()
    }
}

/// Ends when the task is next woken.
async fn next_wake() {
    let mut has_waited = false;
    poll_fn(|_| match std::mem::replace(&mut has_waited, true) {
        true => Poll::Ready(()),
        false => Poll::Pending,
    })
    .await;
}

fn connections_allowed(wanted: usize) -> usize {
    let needed = (wanted as u64).saturating_add(SPARE_FILES);
    // Twice over, since the pool may open a connection that an idle one then makes needless.
    let files = rlimit::increase_nofile_limit(needed.saturating_mul(2)).unwrap_or(needed);
    usize::try_from(files.saturating_sub(SPARE_FILES).max(files / 4).max(1)).unwrap_or(usize::MAX)
}

/// A place in the queue, given up when dropped.
struct Queued<'a> {
    pacer: &'a Pacer,
    turn: Turn,
}

impl Drop for Queued<'_> {
    fn drop(&mut self) {
        let mut state = lock(&self.pacer.state);
        state.queue.remove(&self.turn);
        state.wake_first();
    }
}

/// Leave to send one request. Its place goes to another when it is dropped.
pub struct Permit {
    pacer: Arc<Pacer>,
    ticket: Ticket,
    reported: Cell<bool>,
}

impl Permit {
    /// Says how the request ended, as soon as it has. Only the first report counts.
    pub fn report(&self, feedback: Feedback, hints: &RateHints) {
        if !self.reported.replace(true) {
            let control = &mut lock(&self.pacer.state).control;
            control.report(self.pacer.now(), &self.ticket, feedback, hints);
        }
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        let mut state = lock(&self.pacer.state);
        state.control.release(&self.ticket, self.reported.get());
        state.wake_first();
    }
}
