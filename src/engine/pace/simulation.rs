//! Whole jobs against model servers, on a simulated clock.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};
use std::time::Duration;

use labelmill_providers::RateHints;
use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};

use super::control::{Control, Ticket, Wait};
use super::{Feedback, Limits, MAX_IN_FLIGHT};

#[derive(Clone, Copy, Debug)]
pub enum Limit {
    None,
    Bucket {
        rate: f64,
        size: f64,
    },
    Fixed {
        count: f64,
        seconds: f64,
    },
    /// Refuses past this many in flight.
    Cap(usize),
    /// Works on this many and queues the rest.
    Slots(usize),
    /// Refuses this share at random.
    Random(f64),
}

#[derive(Clone, Copy, Debug)]
pub struct Workload {
    pub rows: u64,
    pub limits: Limits,
    pub limit: Limit,
    /// From this time on, another limit and latency.
    pub change: Option<(f64, Limit, f64)>,
    pub latency: f64,
    /// The standard deviation of the latency's logarithm.
    pub spread: f64,
    pub round_trip: f64,
    pub headers: bool,
    /// Whether a fixed window's `Retry-After` gives its end. Any other is 1 s.
    pub honest: bool,
    pub seed: u64,
}

#[derive(Debug, Default)]
pub struct Outcome {
    pub seconds: f64,
    pub sent: u64,
    pub refused: u64,
    pub timeouts: u64,
    pub peak: usize,
    pub slowest: f64,
}

impl Workload {
    pub fn new(limit: Limit, latency: f64, rows: f64) -> Self {
        let limits = Limits {
            timeout: Some(Duration::from_secs(600)),
            ..Limits::default()
        };
        let rows = rows as u64;
        Self {
            rows,
            limits,
            limit,
            change: None,
            latency,
            spread: 0.0,
            round_trip: 0.002,
            headers: false,
            honest: true,
            seed: 1,
        }
    }

    /// Plays the engine: a row waits out its own `Retry-After`, and timers fire on whole milliseconds.
    pub fn run(self) -> Outcome {
        let mut control = Control::new(&self.limits, self.limits.threads.unwrap_or(MAX_IN_FLIGHT));
        let mut server = Server::new(self);
        let timeout = self
            .limits
            .timeout
            .map_or(f64::INFINITY, |timeout| timeout.as_secs_f64());
        let mut endings: BTreeMap<(u64, u64), (Ticket, Feedback, RateHints)> = BTreeMap::new();
        let mut waking = BinaryHeap::new();
        let (mut outcome, mut ready, mut done, mut clock) = (Outcome::default(), self.rows, 0, 0);
        while done < self.rows {
            let now = seconds(clock);
            let mut timer = None;
            while ready > 0 {
                let ticket = match control.admit(now, 100) {
                    Ok(ticket) => ticket,
                    Err(Wait::Place) => break,
                    Err(Wait::Until(time)) => {
                        timer = Some((nanos(time) + 1000).next_multiple_of(1_000_000));
                        break;
                    }
                };
                let (mut end, mut feedback, hints) = server.take(now);
                if end - now > timeout {
                    (end, feedback) = (now + timeout, Feedback::TimedOut);
                }
                endings.insert((nanos(end), ticket.number), (ticket, feedback, hints));
                ready -= 1;
                outcome.sent += 1;
                outcome.peak = outcome.peak.max(endings.len());
                outcome.slowest = outcome.slowest.max(end - now);
            }
            let ending = endings.first_key_value().map(|((end, _), _)| *end);
            let wake = waking.peek().map(|Reverse(wake)| *wake);
            clock = [timer, ending, wake]
                .into_iter()
                .flatten()
                .min()
                .expect("the job is stuck");
            if wake == Some(clock) {
                waking.pop();
                ready += 1;
            } else if ending == Some(clock) {
                let (ticket, feedback, hints) = endings.pop_first().unwrap().1;
                control.report(seconds(clock), &ticket, feedback, &hints);
                control.release(&ticket, true);
                match feedback {
                    Feedback::Answered { .. } => done += 1,
                    Feedback::Refused { retry_after } => {
                        outcome.refused += 1;
                        waking.push(Reverse(clock + nanos(retry_after.unwrap().as_secs_f64())));
                    }
                    Feedback::TimedOut | Feedback::Failed => {
                        outcome.timeouts += 1;
                        ready += 1;
                    }
                }
            }
        }
        Outcome {
            seconds: seconds(clock),
            ..outcome
        }
    }
}

fn nanos(seconds: f64) -> u64 {
    (seconds * 1e9) as u64
}

fn seconds(nanos: u64) -> f64 {
    nanos as f64 / 1e9
}

struct Server {
    job: Workload,
    random: ChaCha8Rng,
    /// The allowance that was used up as of `since`.
    used: f64,
    since: f64,
    /// When each request at work ends.
    busy: BinaryHeap<Reverse<u64>>,
}

impl Server {
    fn new(job: Workload) -> Self {
        Self {
            job,
            random: ChaCha8Rng::seed_from_u64(job.seed),
            used: 0.0,
            since: 0.0,
            busy: BinaryHeap::new(),
        }
    }

    /// When the client hears of a request sent `now`, and what.
    fn take(&mut self, now: f64) -> (f64, Feedback, RateHints) {
        let job = self.job;
        let changed = job.change.filter(|(time, ..)| now >= *time);
        let (limit, latency) = changed.map_or((job.limit, job.latency), |(_, limit, latency)| {
            (limit, latency)
        });
        while self
            .busy
            .peek()
            .is_some_and(|Reverse(end)| seconds(*end) <= now)
        {
            self.busy.pop();
        }
        let (mut start, mut wait, mut allowance) = (now, 1.0, None);
        let accepted = match limit {
            Limit::None => true,
            Limit::Bucket { rate, size } => {
                self.used = (self.used - (now - self.since) * rate).clamp(0.0, size);
                let accepted = self.spend(size);
                allowance = Some((size, self.used / rate));
                accepted
            }
            Limit::Fixed { count, seconds } => {
                if (now / seconds).floor() > (self.since / seconds).floor() {
                    self.used = 0.0;
                }
                let reset = seconds - now % seconds;
                wait = if job.honest { reset.ceil() } else { wait };
                allowance = Some((count, reset));
                self.spend(count)
            }
            Limit::Cap(cap) => self.busy.len() < cap,
            Limit::Slots(slots) => {
                if self.busy.len() >= slots {
                    start = seconds(self.busy.pop().unwrap().0);
                }
                true
            }
            Limit::Random(share) => !self.random.random_bool(share),
        };
        self.since = now;
        let mut hints = RateHints::default();
        if let Some((size, reset)) = allowance.filter(|_| job.headers) {
            hints.requests.limit = Some(size as u64);
            hints.requests.remaining = Some((size - self.used) as u64);
            hints.requests.reset = Some(Duration::from_secs_f64(reset));
        }
        if !accepted {
            let retry_after = Some(Duration::from_secs_f64(wait));
            return (
                now + job.round_trip,
                Feedback::Refused { retry_after },
                hints,
            );
        }
        let end = start + latency * self.variation();
        self.busy.push(Reverse(nanos(end)));
        (
            end + job.round_trip,
            Feedback::Answered { tokens: Some(150) },
            hints,
        )
    }

    fn spend(&mut self, size: f64) -> bool {
        let accepted = self.used + 1.0 <= size;
        self.used += f64::from(accepted);
        accepted
    }

    /// A factor of mean 1 that is close to log-normal.
    fn variation(&mut self) -> f64 {
        let spread = self.job.spread;
        if spread == 0.0 {
            return 1.0;
        }
        let normal: f64 = (0..3).map(|_| self.random.random_range(-1.0..1.0)).sum();
        (spread * normal - spread * spread / 2.0).exp()
    }
}
