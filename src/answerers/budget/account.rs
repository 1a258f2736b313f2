//! The money of one command, whichever runs, models and threads it goes through.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use tokio::sync::Notify;

use crate::sync::lock;

/// Without a budget, the user is asked before a command spends more dollars than this.
const ASK_ABOVE: f64 = 10.0;

#[derive(Default)]
pub struct Account {
    state: Mutex<State>,
    /// Rung when a reservation ends.
    pub(super) released: Notify,
}

#[derive(Default)]
struct State {
    /// By the runs that have a budget, with their earlier parts.
    spent: f64,
    /// The part of `spent` that is in each run's log.
    by_log: HashMap<PathBuf, f64>,
    /// The most that the requests in flight can cost.
    reserved: f64,
    in_flight: usize,
    /// The first estimates of the runs that have no budget, and the part of them that the user has approved.
    estimated: f64,
    approved_estimate: f64,
    /// What real replies add to `estimated`.
    excess: f64,
    approved_projection: f64,
}

/// What is left under a budget.
#[derive(Clone, Copy)]
pub(super) struct Funds {
    pub free: f64,
    pub in_flight: usize,
}

/// Money that is set aside for one request until this is dropped.
pub(super) struct Reservation<'a> {
    account: &'a Account,
    pub usd: f64,
    pub output_limit: u64,
}

impl Drop for Reservation<'_> {
    fn drop(&mut self) {
        self.account.release(self.usd);
    }
}

impl Account {
    pub fn spent(&self) -> f64 {
        lock(&self.state).spent
    }

    /// Counts what a run spent before this command, in place of any figure given for its log before.
    pub fn count_earlier(&self, log: &Path, usd: f64) {
        let mut state = lock(&self.state);
        let counted = state.by_log.insert(crate::paths::resolved(log), usd);
        state.spent += usd - counted.unwrap_or(0.0);
    }

    pub fn charge(&self, usd: f64) {
        lock(&self.state).spent += usd;
    }

    /// Reserves the dollars that `choose` names with an output limit. If it names none, gives the funds that it saw.
    pub(super) fn reserve(
        &self,
        budget: f64,
        choose: impl FnOnce(Funds) -> Option<(f64, u64)>,
    ) -> Result<Reservation<'_>, Funds> {
        let mut state = lock(&self.state);
        let funds = Funds {
            free: budget - state.spent - state.reserved,
            in_flight: state.in_flight,
        };
        let (usd, output_limit) = choose(funds).ok_or(funds)?;
        state.reserved += usd;
        state.in_flight += 1;
        Ok(Reservation {
            account: self,
            usd,
            output_limit,
        })
    }

    /// Sets more dollars aside until [`Self::release`]. They count as one request, which `is_first` adds.
    pub(super) fn hold(&self, usd: f64, is_first: bool) {
        let mut state = lock(&self.state);
        state.reserved += usd;
        state.in_flight += usize::from(is_first);
    }

    pub(super) fn release(&self, usd: f64) {
        let mut state = lock(&self.state);
        state.in_flight -= 1;
        // With none in flight, only rounding could be left.
        state.reserved = match state.in_flight {
            0 => 0.0,
            _ => state.reserved - usd,
        };
        drop(state);
        self.released.notify_waiters();
    }

    pub fn add_estimate(&self, usd: f64) {
        lock(&self.state).estimated += usd;
    }

    /// The estimated dollars that the user has yet to approve, if they are enough to ask about.
    pub fn unapproved_estimate(&self) -> Option<f64> {
        let state = lock(&self.state);
        Some(state.estimated - state.approved_estimate).filter(|usd| *usd > ASK_ABOVE)
    }

    pub fn approve_estimate(&self, usd: f64) {
        let mut state = lock(&self.state);
        state.approved_estimate = state.estimated.min(state.approved_estimate + usd);
    }

    pub fn add_excess(&self, usd: f64) {
        lock(&self.state).excess += usd;
    }

    /// The projected total and the last figure that the user saw, if the first is far above the second.
    pub fn surprise(&self) -> Option<(f64, f64)> {
        let state = lock(&self.state);
        let projected = state.estimated + state.excess;
        let shown = state.estimated.max(state.approved_projection);
        (projected > ASK_ABOVE.max(2.0 * shown)).then_some((projected, shown))
    }

    pub fn approve_projection(&self, usd: f64) {
        lock(&self.state).approved_projection = usd;
    }
}
