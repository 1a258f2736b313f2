//! How fast to send, judged by refusals.
//!
//! The rate ramps up until requests are refused. A limit is spent at each refusal, so what it accepted
//! between two of them measures it. The rate settles just under that, creeps up, and climbs ever faster
//! while nothing is refused.

use std::collections::VecDeque;

use super::control::Ticket;
use super::noise::Noise;

/// Seconds of lateness that are made up for. Timers on Windows are this coarse.
pub const CATCH_UP: f64 = 0.016;

/// Seconds by which a request may go early, as no timer is finer.
const EARLY: f64 = 0.001;

/// Requests a second before anything is known.
const OPENING: f64 = 50.0;

const SLOWEST: f64 = 1.0 / 60.0;

/// The share that a cut takes off, and about what is regained in one unit of [`Rate::quiet`].
const MARGIN: f64 = 0.03;

/// A pause of more seconds than this, and not of the rate's making, says nothing about the limit.
const IDLE: f64 = 0.25;

/// Requests that make a sound measurement.
const ENOUGH: usize = 32;

pub struct Rate {
    /// Requests a second; infinite while there is no spacing.
    rate: f64,
    next: f64,
    /// Whether the rate is what holds requests back. Only then does it grow.
    binding: bool,
    ramping: bool,
    latency: Option<f64>,
    /// How long it has gone unrefused, in units of both `quiet_requests` and `quiet_seconds`.
    quiet: f64,
    quiet_requests: f64,
    quiet_seconds: f64,
    last_sent: f64,
    busy_time: f64,
    /// The busy times of the latest requests.
    latest: VecDeque<f64>,
    sent: u64,
    refused: u64,
    /// The requests up to this one went before the last reaction, so their refusals are no news.
    reacted_at: u64,
    /// Requests accepted before the last refusal that was news.
    accepted: u64,
    /// The refusals that the present measurement started at, and that the rate was last cut at.
    origin: Option<Mark>,
    last_cut: Option<Mark>,
    pause: f64,
    noise: Noise,
}

#[derive(Clone, Copy)]
struct Mark {
    accepted: u64,
    busy_time: f64,
}

impl Mark {
    /// Requests accepted and seconds passed.
    fn since(self, earlier: Self) -> (f64, f64) {
        (
            self.accepted.saturating_sub(earlier.accepted) as f64,
            (self.busy_time - earlier.busy_time).max(1e-6),
        )
    }
}

impl Rate {
    pub fn new(spaced: bool) -> Self {
        Self {
            rate: if spaced { OPENING } else { f64::INFINITY },
            next: 0.0,
            binding: false,
            ramping: true,
            latency: None,
            quiet: 0.0,
            quiet_requests: 1.0,
            quiet_seconds: 1.0,
            last_sent: 0.0,
            busy_time: 0.0,
            latest: VecDeque::with_capacity(ENOUGH),
            sent: 0,
            refused: 0,
            reacted_at: 0,
            accepted: 0,
            origin: None,
            last_cut: None,
            pause: 0.0,
            noise: Noise::default(),
        }
    }

    /// Whether a request may go now, or else when.
    pub fn check(&mut self, now: f64) -> Result<(), f64> {
        self.binding |= self.next > now;
        if self.next - EARLY > now {
            Err(self.next - EARLY)
        } else {
            Ok(())
        }
    }

    pub fn held_by_another(&mut self) {
        self.binding = false;
    }

    /// Counts a request, and gives the busy time.
    pub fn sent(&mut self, now: f64) -> f64 {
        let idle_from = self.next.max(self.last_sent + IDLE);
        self.busy_time += if now > idle_from + CATCH_UP {
            idle_from
        } else {
            now
        } - self.last_sent;
        self.last_sent = now;
        if self.latest.len() == ENOUGH {
            self.latest.pop_front();
        }
        self.latest.push_back(self.busy_time);
        self.sent += 1;
        if self.rate.is_finite() {
            self.binding &= now < self.next + CATCH_UP;
            if self.binding {
                self.grow();
            }
            self.next = if self.binding { self.next } else { now } + self.rate.recip();
            self.noise.sent();
        }
        self.busy_time
    }

    pub fn answered(&mut self, latency: f64) {
        if self.latency.is_none() && self.refused == 0 {
            self.rate = self.rate.max(2.0 / latency.max(EARLY));
            self.next = self.next.min(self.last_sent + self.rate.recip());
        }
        self.latency = Some(
            self.latency
                .map_or(latency, |smoothed| 0.9 * smoothed + 0.1 * latency),
        );
    }

    /// If this refusal calls for a reaction, gives the requests accepted since the last that did.
    pub fn note_refusal(&mut self, ticket: &Ticket) -> Option<u64> {
        self.refused += 1;
        if self.noise.excuses() || ticket.number <= self.reacted_at {
            return None;
        }
        self.reacted_at = self.sent;
        let accepted = ticket
            .number
            .saturating_sub(self.refused)
            .max(self.accepted);
        Some(accepted - std::mem::replace(&mut self.accepted, accepted))
    }

    /// Goes back to the ramp, as the refusals have another cause.
    pub fn set_free(&mut self) {
        (self.ramping, self.origin, self.last_cut, self.pause) = (true, None, None, 0.0);
    }

    /// Reacts to a refusal that came after `accepted` requests, and that holds everyone for `hold` seconds.
    pub fn slow_down(&mut self, now: f64, ticket: &Ticket, accepted: u64, hold: Option<f64>) {
        let mark = Mark {
            accepted: self.accepted,
            busy_time: ticket.busy_time,
        };
        let round_trip = now - ticket.time;
        match self.origin {
            None => {
                self.rate = (0.7 * self.rate.min(self.recent(ticket))).max(SLOWEST);
                (self.origin, self.last_cut) = (Some(mark), Some(mark));
                self.pause = 2.0 / self.rate;
            }
            // Nothing gets through, so there is nothing to measure yet: back off.
            Some(_) if accepted == 0 => {
                if self.ramping {
                    self.rate = self.rate.min(OPENING.max(self.rate / 4.0));
                }
                self.pause = (2.0 * self.pause)
                    .max(round_trip)
                    .min(4f64.max(1.0 / self.rate));
            }
            Some(origin) => {
                self.cut(origin, mark, hold.is_some());
                // Probing again is worth less where a refusal costs more.
                self.quiet_seconds = hold.unwrap_or((20.0 * round_trip).clamp(0.5, 2.0));
                self.pause = 1.0 / self.rate;
            }
        }
        self.next = (self.last_sent + self.pause).max(now);
    }

    fn cut(&mut self, origin: Mark, mark: Mark, held: bool) {
        let (accepted, seconds) = mark.since(origin);
        // Less than one request's worth was left at either end, so the limit is below this.
        self.rate = ((1.0 - MARGIN) * self.rate.min((accepted + 1.0) / seconds)).max(SLOWEST);
        (self.ramping, self.quiet, self.quiet_requests) =
            (false, 0.0, (3.0 * accepted).clamp(12.0, 60.0));
        tracing::debug!(
            "refused by a rate limit; going on at {:.1} requests a second",
            self.rate
        );
        if accepted >= ENOUGH as f64 {
            self.origin = Some(mark);
        }
        let run = self
            .last_cut
            .replace(mark)
            .filter(|_| !held)
            .map(|last| mark.since(last));
        if let Some(rate) = run.and_then(|(accepted, seconds)| self.noise.cut(accepted, seconds)) {
            self.rate = self.rate.max(rate);
            self.set_free();
        }
    }

    /// Requests a second of late. A burst, or too few to tell, counts as spread over a moment.
    fn recent(&self, ticket: &Ticket) -> f64 {
        let spread =
            self.latest.len() as f64 / (self.busy_time - self.latest.front().unwrap_or(&0.0));
        spread
            .min(OPENING.max(ticket.load as f64 / self.latency.unwrap_or(IDLE).clamp(EARLY, IDLE)))
    }

    fn grow(&mut self) {
        let gap = self.rate.recip();
        // The ramp takes one reply's time, and at most half a second, to multiply by e.
        let ramp = (gap / self.latency.unwrap_or(0.5).clamp(EARLY, 0.5)).min(0.1);
        if self.ramping {
            self.rate *= 1.0 + ramp;
        } else {
            let step = self.quiet_requests.recip().min(gap / self.quiet_seconds);
            self.quiet += step;
            self.rate *= 1.0 + ramp.min(MARGIN * step * (self.quiet - 1.0).exp().max(1.0));
        }
    }
}
