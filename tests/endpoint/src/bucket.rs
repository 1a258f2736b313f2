//! A rate limit for scripts to enforce.

use std::sync::Mutex;
use std::time::Instant;

use crate::lock;

/// A token bucket that starts full.
#[derive(Debug)]
pub struct Bucket {
    per_second: f64,
    size: f64,
    level: Mutex<(f64, Instant)>,
}

impl Bucket {
    /// Refills at `per_second` and holds at most `size`.
    pub fn new(per_second: f64, size: f64) -> Self {
        Self {
            per_second,
            size,
            level: Mutex::new((size, Instant::now())),
        }
    }

    /// Takes one request's worth, if it is there.
    pub fn take(&self) -> bool {
        let (level, since) = &mut *lock(&self.level);
        let now = Instant::now();
        *level = self
            .size
            .min(*level + (now - *since).as_secs_f64() * self.per_second);
        *since = now;
        let allowed = *level >= 1.0;
        *level -= f64::from(allowed);
        allowed
    }
}
