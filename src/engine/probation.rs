//! Stops a hopeless run early.
//!
//! Until a pass has had one usable reply, only a few rows may ask again after an unusable one, and a row
//! that ends unusable is held back from the output. The first usable reply releases them all. If all of
//! those few rows end unusable, the run halts with none of them written, so a corrected run asks them again.

use std::cell::Cell;

use tokio::sync::{Semaphore, SemaphorePermit};
use tokio_util::sync::CancellationToken;

/// This many rows that end unusable, before any usable reply, make a run hopeless.
pub const HOPELESS_ROWS: usize = 30;

pub(super) struct Probation {
    /// How many slots must end unusable.
    limit: usize,
    /// A permit for each slot that may ask again.
    retries: Semaphore,
    over: CancellationToken,
    is_over: Cell<bool>,
    /// Slots that wait for a permit.
    queued: Cell<usize>,
    /// Slots that are held back and count towards the limit.
    failed: Cell<usize>,
    /// Slots that an earlier run held back too. They do not count, so that each resume gets further.
    failed_again: Cell<usize>,
}

impl Probation {
    /// With no `limit`, nothing is ever held back.
    pub fn new(limit: Option<usize>) -> Self {
        Self {
            limit: limit.unwrap_or(0),
            retries: Semaphore::new(limit.unwrap_or(0)),
            over: CancellationToken::new(),
            is_over: limit.is_none().into(),
            queued: Cell::new(0),
            failed: Cell::new(0),
            failed_again: Cell::new(0),
        }
    }

    pub fn is_on(&self) -> bool {
        !self.is_over.get()
    }

    /// Releases every slot, for good.
    pub fn end(&self) {
        if !self.is_over.replace(true) {
            self.retries.close();
            self.over.cancel();
        }
    }

    /// Waits until a slot may ask again. The slot keeps the permit until it ends.
    pub async fn admit(&self) -> Option<SemaphorePermit<'_>> {
        self.queued.update(|queued| queued + 1);
        let permit = self.retries.acquire().await.ok();
        self.queued.update(|queued| queued - 1);
        permit
    }

    /// Counts a slot that has ended unusable, and tells whether it is the one that makes the run hopeless.
    pub fn fail(&self, was_held_before: bool) -> bool {
        if was_held_before {
            self.failed_again.update(|count| count + 1);
            return false;
        }
        self.failed.update(|count| count + 1);
        self.failed.get() == self.limit
    }

    /// Waits until the slots that have ended unusable may be written.
    pub async fn ended(&self) {
        self.over.cancelled().await;
    }

    /// How many slots have ended unusable and wait to be written.
    pub fn held(&self) -> usize {
        if self.is_on() {
            self.failed.get() + self.failed_again.get()
        } else {
            0
        }
    }

    /// How many slots wait for a permit.
    pub fn queued(&self) -> usize {
        if self.is_on() { self.queued.get() } else { 0 }
    }

    /// Whether the `open` slots are enough to decide, so that no new one should start.
    pub fn has_enough(&self, open: usize) -> bool {
        self.is_on()
            && self.retries.available_permits() < self.limit
            && open.saturating_sub(self.failed_again.get()) >= self.limit
    }
}
