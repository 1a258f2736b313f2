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

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::future::poll_fn;
use std::rc::Rc;
use std::task::{Poll, Waker};
use std::time::Duration;

use labelmill_providers::RateHints;
use tokio::time::Instant;

use control::{Control, Ticket, Wait};

/// The most requests in flight that the controller tries by itself. Each holds a connection and its buffers.
const MOST_IN_FLIGHT: usize = 4096;

/// Open files left for all that is not a connection.
const SPARE_FILES: u64 = 128;

/// The longest single sleep, in seconds, so that no wait overflows an [`Instant`].
const LONGEST_SLEEP: f64 = 3600.0;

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

/// Lets requests go as fast as the user allows and the provider bears.
pub struct Pacer {
    start: Instant,
    control: RefCell<Control>,
    /// Only the first of these asks the controller; it wakes the next as it leaves.
    queue: RefCell<BTreeMap<Turn, Option<Waker>>>,
    arrivals: Cell<u64>,
}

/// Sorts retries first, then by arrival.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Turn {
    fresh: bool,
    arrival: u64,
}

impl Pacer {
    /// Also raises the open-file limit as far as the connections need.
    pub fn new(limits: Limits) -> Rc<Self> {
        let wanted = limits.threads.unwrap_or(MOST_IN_FLIGHT).max(1);
        let most = wanted.min(connections_allowed(wanted));
        if limits.threads.is_some() && most < wanted {
            tracing::warn!(
                "the open-file limit allows {most} requests at once, not {wanted}; `ulimit -n` raises it"
            );
        }
        let control = RefCell::new(Control::new(&limits, most));
        Rc::new(Self {
            start: Instant::now(),
            control,
            queue: RefCell::default(),
            arrivals: Cell::new(0),
        })
    }

    /// Waits until a request may go. Retries go before first attempts. Cancelling loses nothing.
    pub async fn admit(self: &Rc<Self>, estimated_tokens: u64, retry: bool) -> Permit {
        let turn = Turn {
            fresh: !retry,
            arrival: self.arrivals.replace(self.arrivals.get() + 1),
        };
        let mut queued = None;
        loop {
            let is_first = self
                .queue
                .borrow()
                .first_key_value()
                .is_none_or(|(first, _)| turn <= *first);
            let admitted = if is_first {
                self.control
                    .borrow_mut()
                    .admit(self.now(), estimated_tokens)
            } else {
                Err(Wait::Place)
            };
            let wait = match admitted {
                Ok(ticket) => {
                    return Permit {
                        pacer: Rc::clone(self),
                        ticket,
                        reported: Cell::new(false),
                    };
                }
                Err(wait) => wait,
            };
            let woken = queued
                .get_or_insert_with(|| Queued { pacer: self, turn })
                .woken();
            match wait {
                Wait::Place => woken.await,
                Wait::Until(time) => {
                    // The extra microsecond keeps rounding from waking it just short of `time`.
                    let time = time.min(self.now() + LONGEST_SLEEP) + 1e-6;
                    let _ =
                        tokio::time::timeout_at(self.start + Duration::from_secs_f64(time), woken)
                            .await;
                }
            }
        }
    }

    /// How many requests may be in flight at present.
    pub fn window(&self) -> usize {
        self.control.borrow().window()
    }

    fn now(&self) -> f64 {
        self.start.elapsed().as_secs_f64()
    }

    fn wake_first(&self) {
        let waker = self
            .queue
            .borrow_mut()
            .values_mut()
            .next()
            .and_then(Option::take);
        if let Some(waker) = waker {
            waker.wake();
        }
    }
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

impl Queued<'_> {
    /// Ends when it is worth asking again, or sooner.
    async fn woken(&self) {
        let mut waited = false;
        poll_fn(|context| {
            if std::mem::replace(&mut waited, true) {
                return Poll::Ready(());
            }
            self.pacer
                .queue
                .borrow_mut()
                .insert(self.turn, Some(context.waker().clone()));
            Poll::Pending
        })
        .await;
    }
}

impl Drop for Queued<'_> {
    fn drop(&mut self) {
        self.pacer.queue.borrow_mut().remove(&self.turn);
        self.pacer.wake_first();
    }
}

/// Leave to send one request. Its place goes to another when it is dropped.
pub struct Permit {
    pacer: Rc<Pacer>,
    ticket: Ticket,
    reported: Cell<bool>,
}

impl Permit {
    /// Says how the request ended, as soon as it has. Only the first report counts.
    pub fn report(&self, feedback: Feedback, hints: &RateHints) {
        if !self.reported.replace(true) {
            self.pacer
                .control
                .borrow_mut()
                .report(self.pacer.now(), &self.ticket, feedback, hints);
        }
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        self.pacer
            .control
            .borrow_mut()
            .release(&self.ticket, self.reported.get());
        self.pacer.wake_first();
    }
}
