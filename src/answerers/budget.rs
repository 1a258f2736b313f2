//! `--max_cost`: lets a request go only if the money that is left is likely to cover it.

use std::cell::Cell;
use std::rc::Rc;

use tokio::sync::{Mutex, Notify};

use crate::engine::{Answer, Answerer, Call, Local, Reason, Stop};
use crate::prices::Price;
use crate::prompt::estimate_tokens;

/// Sums of dollars differ by less than this only through rounding.
const ROUNDING: f64 = 1e-12;
/// How many times a guessed cost is reserved, since reasoning can dwarf it.
const CAUTION: f64 = 20.0;

/// The dollars of one command, whichever inputs and models they go to.
pub struct Budget {
    limit: f64,
    pub spent: Cell<f64>,
    /// What the requests in flight are expected to cost, and how many they are.
    reserved: Cell<(f64, usize)>,
    /// Only the first in line watches for a change, so that a reply wakes one call and not thousands.
    line: Mutex<()>,
    changed: Notify,
}

impl Budget {
    pub fn new(limit: f64) -> Rc<Self> {
        let (spent, reserved, line, changed) = Default::default();
        Rc::new(Self {
            limit,
            spent,
            reserved,
            line,
            changed,
        })
    }

    fn exhausted(&self) -> Reason {
        let (spent, limit) = (self.spent.get(), self.limit);
        let decimals = if spent >= 1.0 { 2 } else { 6 };
        Reason::Limit {
            message: format!(
                "stopped at the budget: ${spent:.decimals$} of --max_cost {limit} is spent"
            ),
            raise: vec![
                "--max_cost".to_owned(),
                ((spent.max(limit) * 200.0).ceil().max(1.0) / 100.0).to_string(),
            ],
        }
    }
}

/// Holds one model's calls to a [`Budget`].
pub struct Budgeted {
    pub inner: Rc<dyn Answerer>,
    pub budget: Rc<Budget>,
    pub price: Price,
    pub stop: Stop,
    /// A guess at the length of an answer.
    pub answer_tokens: u64,
    /// The mean cost of the log's earlier requests, which may have gone to another model.
    pub earlier_mean: Option<f64>,
    /// Replies take hours, so requests cannot wait to see what the first one costs.
    pub is_slow: bool,
    /// The dollars and the number of the paid requests so far.
    pub seen: Cell<(f64, u32)>,
}

impl Budgeted {
    async fn ask(&self, call: &Call) -> Option<Answer> {
        let budget = &*self.budget;
        let held = self.stop.unless(self.reserve(call)).await??;
        let answer = self.inner.answer(call).await?;
        let guess = || {
            let reply = answer.result.as_ref().ok()?;
            Some(
                self.price
                    .of_tokens(call.tokens, estimate_tokens(&reply.text)),
            )
        };
        if let Some(cost) = answer.cost().or_else(guess) {
            budget.spent.update(|spent| spent + cost);
            self.seen
                .update(|(dollars, count)| (dollars + cost, count.saturating_add(1)));
        }
        drop(held);
        Some(answer)
    }

    /// Waits for room. The run stops only when nothing is in flight that could leave some.
    async fn reserve(&self, call: &Call) -> Option<Reservation<'_>> {
        let budget = &*self.budget;
        let _first = budget.line.lock().await;
        loop {
            let ((reserved, in_flight), (dollars, count)) =
                (budget.reserved.get(), self.seen.get());
            let mean = (count > 0)
                .then(|| dollars / f64::from(count))
                .or(self.earlier_mean);
            let share = mean
                .unwrap_or_else(|| self.price.of_tokens(call.tokens, self.answer_tokens) * CAUTION);
            let left = budget.limit - budget.spent.get() - reserved;
            let fits = match in_flight {
                // With nothing to go by, one request finds out what a request costs.
                0 => share <= left + ROUNDING || mean.is_none() && left > 0.0,
                _ => share <= left + ROUNDING && (count > 0 || self.is_slow),
            };
            if fits {
                budget.reserved.set((reserved + share, in_flight + 1));
                return Some(Reservation(budget, share));
            }
            if in_flight == 0 {
                self.stop.order(budget.exhausted());
                return None;
            }
            budget.changed.notified().await;
        }
    }
}

struct Reservation<'a>(&'a Budget, f64);

impl Drop for Reservation<'_> {
    fn drop(&mut self) {
        self.0
            .reserved
            .update(|(dollars, count)| (if count > 1 { dollars - self.1 } else { 0.0 }, count - 1));
        self.0.changed.notify_one();
    }
}

impl Answerer for Budgeted {
    fn appetite(&self) -> usize {
        self.inner.appetite()
    }

    fn answer<'a>(&'a self, call: &'a Call) -> Local<'a, Option<Answer>> {
        Box::pin(self.ask(call))
    }
}
