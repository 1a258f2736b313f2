//! The limits that the user states: `--request_interval_ms`, `--rpm` and `--tpm`.

use std::num::NonZeroU32;
use std::time::Duration;

use governor::clock::{Clock, FakeRelativeClock};
use governor::middleware::NoOpMiddleware;
use governor::nanos::Nanos;
use governor::state::{InMemoryState, NotKeyed};
use governor::{Quota, RateLimiter};

use super::Limits;
use super::rate::CATCH_UP;

pub struct Stated {
    interval: f64,
    next: f64,
    requests: Option<Requests>,
    tokens: Option<Tokens>,
}

impl Stated {
    pub fn new(limits: &Limits) -> Self {
        let per_second =
            |limit: Option<f64>| limit.filter(|limit| *limit > 0.0).map(|limit| limit / 60.0);
        Self {
            interval: limits.interval.as_secs_f64(),
            next: 0.0,
            requests: per_second(limits.rpm).and_then(Requests::new),
            tokens: per_second(limits.tpm).map(|per_second| Tokens {
                per_second,
                paid_at: None,
                correction: 1.0,
            }),
        }
    }

    /// When the interval and the tokens allow the next request.
    pub fn due(&self) -> f64 {
        self.next.max(
            self.tokens
                .as_ref()
                .and_then(|tokens| tokens.paid_at)
                .unwrap_or(0.0),
        )
    }

    /// Counts a request that is [due](Self::due) and gives the tokens reserved, or else when `--rpm` allows it.
    pub fn take(&mut self, now: f64, estimate: f64) -> Result<f64, f64> {
        if let Some(requests) = &mut self.requests {
            requests.take(now)?;
        }
        self.next = now + self.interval;
        Ok(self
            .tokens
            .as_mut()
            .map_or(0.0, |tokens| tokens.reserve(now, estimate)))
    }

    /// Replaces a reservation with the tokens that were really used.
    pub fn settle(&mut self, estimate: f64, reserved: f64, used: f64) {
        self.refund(reserved - used);
        if let Some(tokens) = &mut self.tokens {
            tokens.correction += 0.25 * (used / estimate.max(1.0) - tokens.correction);
        }
    }

    pub fn refund(&mut self, reserved: f64) {
        if let Some(Tokens {
            per_second,
            paid_at: Some(paid_at),
            ..
        }) = &mut self.tokens
        {
            *paid_at -= reserved / *per_second;
        }
    }
}

struct Requests {
    /// Its clock is set to the controller's time.
    limiter: RateLimiter<NotKeyed, InMemoryState, FakeRelativeClock, NoOpMiddleware<Nanos>>,
    /// The part of the burst to throw away before the first request.
    opening: Option<NonZeroU32>,
}

impl Requests {
    fn new(per_second: f64) -> Option<Self> {
        // Without a little burst every late timer loses time, which matters from about ten a second.
        let spare = if per_second > 10.0 {
            (per_second * CATCH_UP).ceil().min(1e6) as u32
        } else {
            0
        };
        let period = Duration::from_secs_f64(per_second.recip().clamp(1e-9, 1e8));
        let quota = Quota::with_period(period)?.allow_burst(NonZeroU32::MIN.saturating_add(spare));
        Some(Self {
            limiter: RateLimiter::direct_with_clock(quota, FakeRelativeClock::default()),
            opening: NonZeroU32::new(spare),
        })
    }

    fn take(&mut self, now: f64) -> Result<(), f64> {
        let clock = self.limiter.clock();
        clock.advance(Duration::from_secs_f64(now).saturating_sub(clock.now().into()));
        if let Some(opening) = self.opening.take() {
            let _ = self.limiter.check_n(opening);
        }
        self.limiter
            .check()
            .map_err(|refusal| Duration::from(refusal.earliest_possible()).as_secs_f64())
    }
}

/// Requests go on credit, so one that is larger than a minute's tokens still goes.
struct Tokens {
    per_second: f64,
    /// When the tokens spent so far are earned.
    paid_at: Option<f64>,
    /// Tokens used for each one estimated, lately. Estimates know neither the tokenizer nor the reply.
    correction: f64,
}

impl Tokens {
    fn reserve(&mut self, now: f64, estimate: f64) -> f64 {
        let reserved = estimate.max(1.0) * self.correction;
        // Up to a second's tokens are kept, so that refunds are not lost.
        let from = self.paid_at.map_or(now, |paid_at| paid_at.max(now - 1.0));
        self.paid_at = Some(from + reserved / self.per_second);
        reserved
    }
}
