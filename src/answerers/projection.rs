//! Without a budget: stops sending, and asks, once real replies show that the estimate was far too low.

use std::cell::Cell;
use std::rc::Rc;
use std::sync::Arc;

use tokio::sync::{Mutex, Semaphore};

use super::batch_jobs::stop_buying;
use super::{Account, BatchJobs};
use crate::engine::{Answer, Answerer, Call, Local, Reason, Stop};
use crate::events::Reporter;
use crate::figures::dollars;
use crate::prices::Price;

/// A projection rests on at least this many replies, or on this many dollars.
const MIN_REPLIES: u32 = 5;
const MIN_USD: f64 = 1.0;
/// The most requests in flight until there is a projection.
const FIRST_WAVE: usize = 32;

/// What a model was expected to cost.
#[derive(Clone, Copy)]
pub struct Expected {
    pub price: Price,
    /// For all of its calls.
    pub usd: f64,
    pub rows: usize,
    /// For one row.
    pub answer_tokens: u64,
}

pub struct Projected {
    inner: Rc<dyn Answerer>,
    expected: Expected,
    jobs: Option<BatchJobs>,
    account: Arc<Account>,
    reporter: Reporter,
    stop: Stop,
    seen: Cell<Seen>,
    first_wave: Semaphore,
    /// Held by the one call that asks.
    asking: Mutex<()>,
    is_declined: Cell<bool>,
}

#[derive(Clone, Copy, Default)]
struct Seen {
    replies: u32,
    usd: f64,
    rows: usize,
    /// What the estimate allowed for the same rows.
    expected_usd: f64,
    /// What the account has been told.
    excess: f64,
}

impl Projected {
    /// Batch jobs take hours, so they cannot wait for a first wave.
    pub fn new(
        inner: Rc<dyn Answerer>,
        expected: Expected,
        jobs: Option<BatchJobs>,
        account: Arc<Account>,
        reporter: Reporter,
        stop: Stop,
    ) -> Self {
        let first_wave = Semaphore::new(FIRST_WAVE);
        if jobs.is_some() {
            first_wave.close();
        }
        Self {
            inner,
            expected,
            jobs,
            account,
            reporter,
            stop,
            seen: Cell::default(),
            first_wave,
            asking: Mutex::default(),
            is_declined: Cell::default(),
        }
    }

    async fn ask(&self, call: &Call) -> Option<Answer> {
        let _permit = self.stop.unless(self.first_wave.acquire()).await?;
        let is_paid = || self.jobs.as_ref().is_some_and(|jobs| jobs.holds(call));
        if self.account.surprise().is_some() && !is_paid() {
            self.stop.unless(Box::pin(self.get_approval())).await??;
        }
        let answer = self.inner.answer(call).await?;
        if !call.is_order {
            self.observe(call, &answer);
        }
        Some(answer)
    }

    /// `None` if the call must not be sent.
    async fn get_approval(&self) -> Option<()> {
        let _alone = self.asking.lock().await;
        if self.is_declined.get() {
            return None;
        }
        let surprise = self.account.surprise().filter(|_| !self.stop.is_ordered());
        let Some((projected, shown)) = surprise else {
            return Some(());
        };
        let message = format!(
            "At the cost of the replies so far, the total will be about {}, not {}",
            dollars(&projected.into()),
            dollars(&shown.into())
        );
        if self.reporter.ask(message.clone(), projected, true).await {
            self.account.approve_projection(projected);
            return Some(());
        }
        self.is_declined.set(true);
        let reason = Reason::CostNotApproved(format!(
            "{message}, so nothing more was sent. --max_cost USD sets a budget, and --yes accepts any cost"
        ));
        stop_buying(self.jobs.as_ref(), &self.stop, reason);
        None
    }

    fn observe(&self, call: &Call, answer: &Answer) {
        let (mut seen, expected) = (self.seen.get(), self.expected);
        seen.usd += answer.cost().unwrap_or(0.0);
        seen.replies = seen.replies.saturating_add(answer.result.is_ok().into());
        // The estimate allows for one reply to each row.
        if answer.result.is_ok() && call.rejected.is_empty() {
            let rows = call.members.len().max(1);
            let output = expected.answer_tokens * rows as u64;
            seen.rows += rows;
            seen.expected_usd += expected.price.of_tokens(call.tokens, output);
        }
        if seen.rows > 0 && (seen.replies >= MIN_REPLIES || seen.usd >= MIN_USD) {
            // The lower of two projections, so that neither large first rows nor a poor guess raise an alarm.
            let by_size = seen.usd * expected.usd / seen.expected_usd;
            let by_count = seen.usd * expected.rows as f64 / seen.rows as f64;
            let excess = by_count.min(by_size) - expected.usd;
            self.account.add_excess(excess - seen.excess);
            seen.excess = excess;
            self.first_wave.close();
        }
        self.seen.set(seen);
    }
}

impl Answerer for Projected {
    fn concurrency(&self) -> usize {
        self.inner.concurrency()
    }

    fn answer<'a>(&'a self, call: &'a Call) -> Local<'a, Option<Answer>> {
        Box::pin(self.ask(call))
    }
}
