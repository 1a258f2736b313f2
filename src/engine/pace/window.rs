//! How many requests to keep in flight, judged by latency alone.
//!
//! The window is a multiple of the best load seen so far. Where latency does not rise with load, each
//! measurement is a new best and the window multiplies. Where the server queues, the best stays at the
//! load that fills it. Latency also changes for other reasons, so now and then the best is forgotten and
//! measured afresh.

use super::Limits;
use super::control::Ticket;

/// Seconds below which latency is the client's own jitter, and says nothing of the server.
const MIN_LATENCY: f64 = 0.005;

/// Requests a second that one thread can drive. A window beyond that only queues here, and takes memory.
const MAX_RATE: f64 = 25_000.0;

pub struct Window {
    size: usize,
    most: usize,
    timeout: f64,
    /// Off while `--threads` holds, which is until requests time out.
    measuring: bool,
    cohort: Cohort,
    best: Option<Measure>,
    /// The least mean latency since the best was last forgotten.
    quickest: f64,
    /// Measurements in a row that were no better than the best, and how many make it stale.
    misses: u32,
    patience: u32,
    last_answer: f64,
    last_latency: f64,
    last_cut: f64,
}

/// Requests that went one after another with the window nearly full.
#[derive(Default)]
struct Cohort {
    wanted: usize,
    least_load: usize,
    /// The numbers of those in flight.
    out: Vec<u64>,
    done: usize,
    loads: usize,
    latencies: f64,
    top_load: usize,
    slowest: f64,
}

#[derive(Clone, Copy)]
struct Measure {
    load: f64,
    latency: f64,
}

impl Measure {
    /// Four times the load is better if latency rises less than 2.3 times: halfway between none and a queue.
    fn merit(self) -> f64 {
        self.load.powf(0.6) / self.latency
    }
}

impl Window {
    pub fn new(limits: &Limits, most: usize) -> Self {
        let timeout = limits
            .timeout
            .map_or(f64::INFINITY, |timeout| timeout.as_secs_f64());
        // A server with one slot gets through the first requests in time if each takes up to 10 s.
        let size = limits
            .threads
            .unwrap_or(((timeout / 10.0) as usize).clamp(2, 8))
            .clamp(1, most);
        Self {
            size,
            most,
            timeout,
            measuring: limits.threads.is_none(),
            cohort: Cohort {
                wanted: size,
                ..Cohort::default()
            },
            best: None,
            quickest: f64::INFINITY,
            misses: 0,
            patience: 2,
            last_answer: f64::NEG_INFINITY,
            last_latency: 0.0,
            last_cut: f64::NEG_INFINITY,
        }
    }

    pub fn allow(&mut self, most: usize) {
        self.most = most;
        if !self.measuring {
            self.size = most;
        }
    }

    pub fn size(&self) -> usize {
        self.size
    }

    pub fn sent(&mut self, ticket: &Ticket) {
        let cohort = &mut self.cohort;
        if self.measuring
            && ticket.load >= cohort.least_load
            && cohort.out.len() + cohort.done < cohort.wanted
        {
            cohort.out.push(ticket.number);
        }
    }

    pub fn answered(&mut self, now: f64, ticket: &Ticket) {
        let latency = (now - ticket.time).max(MIN_LATENCY);
        if ticket.number == 1 && self.last_answer.is_infinite() {
            self.best = Some(Measure { load: 1.0, latency });
        }
        (self.last_answer, self.last_latency) = (now, latency);
        if !self.cohort.remove(ticket) {
            return;
        }
        let cohort = &mut self.cohort;
        cohort.done += 1;
        cohort.loads += ticket.load;
        cohort.latencies += latency;
        cohort.top_load = cohort.top_load.max(ticket.load);
        cohort.slowest = cohort.slowest.max(latency);
        // The last quarter is not waited for, so that a slow row holds nothing up.
        if 4 * cohort.done >= 3 * cohort.wanted {
            self.judge();
        }
    }

    /// Halves the window, unless others are answered briskly and the fault is this request's own.
    pub fn timed_out(&mut self, now: f64, ticket: &Ticket) {
        self.forget(ticket);
        let all_slow = self.last_answer < ticket.time || self.last_latency > self.timeout / 2.0;
        if all_slow && ticket.time >= self.last_cut && ticket.load > 1 {
            (self.measuring, self.best, self.last_cut) = (true, None, now);
            self.resize(ticket.load.min(self.size) as f64 / 2.0);
        }
    }

    /// Leaves a request out of the measurement.
    pub fn forget(&mut self, ticket: &Ticket) {
        self.cohort.remove(ticket);
    }

    fn judge(&mut self) {
        let Cohort {
            done,
            loads,
            latencies,
            top_load,
            slowest,
            ..
        } = self.cohort;
        let seen = Measure {
            load: loads as f64 / done as f64,
            latency: latencies / done as f64,
        };
        // The factor by which load could grow, were all of it to queue, and take half the timeout. Replies
        // that are slower than that by nature still get a small step, if it cannot end in a timeout.
        let room = (0.5 * self.timeout / slowest).max((0.9 * self.timeout / slowest).min(1.5));
        // Our own queue cannot make replies this much slower, so the server has changed.
        let is_stale = self.best.is_none() || seen.latency > 20.0 * self.quickest;
        self.quickest = if is_stale {
            seen.latency
        } else {
            self.quickest.min(seen.latency)
        };
        let size = match self.best {
            Some(best) if seen.merit() <= best.merit() && seen.load > 1.1 * best.load => {
                self.misses += 1;
                if self.misses >= self.patience {
                    (self.best, self.misses, self.patience) =
                        (None, 0, (2 * self.patience).min(32));
                    best.load / 2.0
                } else {
                    (4.0 * best.load)
                        .min(self.size as f64)
                        .min(top_load as f64 * room)
                }
            }
            earlier => {
                let flat = earlier.is_some_and(|best| {
                    seen.load > 2.0 * best.load && seen.latency < 1.2 * best.latency
                });
                (self.best, self.misses) = (Some(seen), 0);
                top_load as f64 * room.min(if flat { 8.0 } else { 4.0 })
            }
        };
        self.resize(size.min(MAX_RATE * self.quickest));
    }

    fn resize(&mut self, size: f64) {
        self.size = (size as usize).clamp(1, self.most);
        let (wanted, least_load) = ((self.size / 4).clamp(8, 64), self.size - self.size / 4);
        self.cohort = Cohort {
            wanted,
            least_load,
            ..Cohort::default()
        };
    }
}

impl Cohort {
    fn remove(&mut self, ticket: &Ticket) -> bool {
        self.out
            .binary_search(&ticket.number)
            .map(|at| self.out.remove(at))
            .is_ok()
    }
}
