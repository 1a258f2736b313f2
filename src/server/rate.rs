//! How often one client may do something.

use std::hash::Hash;

use axum::http::StatusCode;
use governor::clock::Clock;
use governor::{DefaultKeyedRateLimiter, Quota, RateLimiter};

use super::Refusal;

/// Past this many clients, those that have been idle are forgotten.
const MAX_REMEMBERED: usize = 10_000;

pub struct RateLimit<Client: Clone + Eq + Hash> {
    limiter: DefaultKeyedRateLimiter<Client>,
    /// What is counted, in the plural.
    what: &'static str,
}

impl<Client: Clone + Eq + Hash> RateLimit<Client> {
    pub fn new(quota: Quota, what: &'static str) -> Self {
        let limiter = RateLimiter::keyed(quota);
        Self { limiter, what }
    }

    /// Counts one more for `client`.
    pub fn check(&self, client: &Client) -> Result<(), Refusal> {
        if self.limiter.len() > MAX_REMEMBERED {
            self.limiter.retain_recent();
        }
        self.limiter.check_key(client).map_err(|until| {
            let seconds = until.wait_time_from(self.limiter.clock().now()).as_secs() + 1;
            let message = format!("too many {}; try again in {seconds} s", self.what);
            Refusal(StatusCode::TOO_MANY_REQUESTS, message)
        })
    }
}
