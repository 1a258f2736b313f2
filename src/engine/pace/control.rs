//! The controller: every limit has its say on a request, and learns from how it ended.

use labelmill_providers::RateHints;

use super::allowance::Allowance;
use super::cap::Cap;
use super::rate::Rate;
use super::stated::Stated;
use super::window::Window;
use super::{Feedback, Limits};

/// A `Retry-After` of more seconds than this holds every request, not just its own row.
const LONG_WAIT: f64 = 2.0;

pub struct Control {
    stated: Stated,
    window: Window,
    cap: Cap,
    rate: Rate,
    requests: Allowance,
    tokens: Allowance,
    /// Whether spacing and headers apply: from the start, or with `--threads` from the first refusal.
    searching: bool,
    held_until: f64,
    /// Permits that have not been dropped.
    places: usize,
    /// Those of them whose requests have not ended.
    in_flight: usize,
    sent: u64,
    tokens_sent: f64,
}

/// What was so when a request went.
#[derive(Clone, Copy, Debug)]
pub struct Ticket {
    /// Its place among all requests, from 1.
    pub number: u64,
    pub time: f64,
    /// The same moment on the clock of [`Rate`], which skips idle spells.
    pub busy_time: f64,
    /// Requests in flight, itself included.
    pub load: usize,
    estimate: f64,
    reserved: f64,
    /// The estimates of all requests so far, its own included.
    tokens_sent: f64,
}

/// What a request must wait for before it asks again.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Wait {
    /// Another's end.
    Place,
    /// That, or this time.
    Until(f64),
}

impl Control {
    /// Raises the most requests in flight.
    pub fn allow(&mut self, most: usize) {
        self.window.allow(most);
    }

    pub fn new(limits: &Limits, most: usize) -> Self {
        Self {
            stated: Stated::new(limits),
            window: Window::new(limits, most),
            cap: Cap::default(),
            rate: Rate::new(limits.threads.is_none()),
            requests: Allowance::default(),
            tokens: Allowance::default(),
            searching: limits.threads.is_none(),
            held_until: 0.0,
            places: 0,
            in_flight: 0,
            sent: 0,
            tokens_sent: 0.0,
        }
    }

    /// Lets the rate climb as at the start, since a limit may have more room now.
    pub fn search_again(&mut self) {
        self.rate.set_free();
    }

    pub fn window(&self) -> usize {
        self.window.size().min(self.cap.size())
    }

    pub fn admit(&mut self, now: f64, estimate: u64) -> Result<Ticket, Wait> {
        let estimate = estimate as f64;
        if self.places >= self.window() {
            self.rate.held_by_another();
            return Err(Wait::Place);
        }
        let mut due = self.held_until.max(self.stated.due());
        if self.searching {
            due = due.max(self.requests.due(self.sent as f64 + 1.0));
            due = due.max(self.tokens.due(self.tokens_sent + estimate));
        }
        if due > now {
            self.rate.held_by_another();
            return Err(Wait::Until(due));
        }
        self.rate.check(now).map_err(Wait::Until)?;
        let reserved = self.stated.take(now, estimate).map_err(|due| {
            self.rate.held_by_another();
            Wait::Until(due)
        })?;

        self.places += 1;
        self.in_flight += 1;
        self.sent += 1;
        self.tokens_sent += estimate;
        let ticket = Ticket {
            number: self.sent,
            time: now,
            busy_time: self.rate.sent(now),
            load: self.in_flight,
            estimate,
            reserved,
            tokens_sent: self.tokens_sent,
        };
        self.window.sent(&ticket);
        self.cap.sent(&ticket);
        Ok(ticket)
    }

    pub fn report(&mut self, now: f64, ticket: &Ticket, feedback: Feedback, hints: &RateHints) {
        self.in_flight -= 1;
        self.requests
            .hear(&hints.requests, ticket.time, ticket.number as f64, feedback);
        self.tokens
            .hear(&hints.tokens, ticket.time, ticket.tokens_sent, feedback);
        match feedback {
            Feedback::Answered { tokens } => {
                self.window.answered(now, ticket);
                self.rate.answered(now - ticket.time);
                if let Some(tokens) = tokens {
                    self.stated
                        .settle(ticket.estimate, ticket.reserved, tokens as f64);
                }
            }
            Feedback::Refused { retry_after } => {
                self.window.forget(ticket);
                self.stated.refund(ticket.reserved);
                self.refused(now, ticket, retry_after.map(|wait| wait.as_secs_f64()));
            }
            Feedback::TimedOut => self.window.timed_out(now, ticket),
            Feedback::Failed => self.window.forget(ticket),
        }
    }

    pub fn release(&mut self, ticket: &Ticket, reported: bool) {
        self.places -= 1;
        if !reported {
            self.in_flight -= 1;
            self.window.forget(ticket);
        }
    }

    fn refused(&mut self, now: f64, ticket: &Ticket, retry_after: Option<f64>) {
        self.searching = true;
        let hold = retry_after.filter(|wait| *wait > LONG_WAIT);
        if let Some(wait) = hold {
            if self.held_until <= now {
                tracing::info!("the provider's rate limit holds all requests for {wait:.0} s");
            }
            self.held_until = self.held_until.max(now + wait);
        }
        self.cap.forget(ticket);
        let Some(accepted) = self.rate.note_refusal(ticket) else {
            return;
        };
        if self.cap.explains(ticket, accepted) {
            self.rate.set_free();
            tracing::debug!(
                "the provider seems to take {} requests at once",
                self.cap.size()
            );
        } else {
            self.rate.slow_down(now, ticket, accepted, hold);
        }
    }
}
