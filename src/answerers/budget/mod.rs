//! `--max_cost`: a request goes only once the most that it can cost is reserved.

mod account;
mod bounds;

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use labelmill_providers::{Client, Fault, FaultKind, Finish, Reply, RequestSize};
use tokio::sync::Mutex;

pub use self::account::Account;
use self::account::{Funds, Reservation};
use self::bounds::{GENEROUS_LIMIT, InputBound, OutputLimits};
use super::BatchJobs;
use super::batch_jobs::stop_buying;
use crate::engine::{Answer, Answerer, Call, Local, Reason, Stop};
use crate::prices::Price;

/// Sums of dollars differ by less than this only through rounding.
const ROUNDING: f64 = 1e-12;

/// One run's use of its command's [`Account`].
pub struct Budget {
    account: Arc<Account>,
    max_cost: f64,
    /// The part of the account's spending that is this run's.
    own: Cell<f64>,
    /// Only the first in line watches the account, so that a reply wakes one call and not thousands.
    line: Mutex<()>,
}

impl Budget {
    /// The account has counted the run's `earlier` dollars already.
    pub fn new(account: Arc<Account>, max_cost: f64, earlier: f64) -> Self {
        Self {
            account,
            max_cost,
            own: earlier.into(),
            line: Mutex::default(),
        }
    }

    /// The dollars of the command's other runs.
    pub fn spent_by_others(&self) -> f64 {
        (self.account.spent() - self.own.get()).max(0.0)
    }

    /// Sets `usd` aside until the result is dropped. If there never will be room, it stops the run.
    pub async fn reserve(&self, usd: f64, stop: &Stop) -> Option<impl Drop + '_> {
        let account = &*self.account;
        loop {
            let released = account.released.notified();
            match account.reserve(self.max_cost, |funds| {
                (usd <= funds.free + ROUNDING).then_some((usd, 0))
            }) {
                Ok(reservation) => return Some(reservation),
                Err(Funds { in_flight: 0, .. }) => {
                    stop.order(self.exhausted(usd));
                    return None;
                }
                Err(_) => stop.unless(released).await?,
            }
        }
    }

    pub fn charge(&self, usd: f64) {
        self.own.update(|own| own + usd);
        self.account.charge(usd);
    }

    fn exhausted(&self, next_request: f64) -> Reason {
        let (spent, max_cost) = (self.account.spent(), self.max_cost);
        let dollars = |usd: f64| format!("${usd:.0$}", if usd >= 1.0 { 2 } else { 6 });
        let raised = 2.0 * max_cost.max(spent + next_request);
        Reason::Limit {
            message: format!(
                "stopped at the budget: {} of --max_cost {max_cost} is spent, and the next request may cost {}",
                dollars(spent),
                dollars(next_request)
            ),
            raise: vec![
                "--max_cost".to_owned(),
                ((raised * 100.0).ceil().max(1.0) / 100.0).to_string(),
            ],
        }
    }
}

/// Holds one model's calls to a [`Budget`].
pub struct Budgeted {
    inner: Rc<dyn Answerer>,
    budget: Rc<Budget>,
    client: Arc<Client>,
    price: Price,
    stop: Stop,
    input: RefCell<InputBound>,
    output: RefCell<OutputLimits>,
    /// The most dollars that a provider has reported for a reply beyond what the price allows.
    surcharge: Cell<f64>,
    /// Set if `inner` is batch jobs, which outlive a run.
    jobs: Option<BatchJobs>,
    /// The dollars set aside for orders whose jobs have not been collected.
    ordered: Cell<Option<f64>>,
}

impl Budgeted {
    pub fn new(
        inner: Rc<dyn Answerer>,
        jobs: Option<BatchJobs>,
        budget: Rc<Budget>,
        client: Arc<Client>,
        price: Price,
        stop: Stop,
    ) -> Self {
        Self {
            inner,
            budget,
            client,
            price,
            stop,
            input: RefCell::default(),
            output: OutputLimits::new().into(),
            surcharge: Cell::new(0.0),
            jobs,
            ordered: Cell::default(),
        }
    }

    async fn ask(&self, call: &Call) -> Option<Answer> {
        if let Some(answer) = self.prepaid(call).await? {
            return Some(answer);
        }
        let size = self.client.size_of(&self.client.prepare(&call.request));
        loop {
            let reservation = self.stop.unless(self.reserve(call, size)).await??;
            let limit = reservation.output_limit;
            let sent_limit = Some(limit).filter(|_| self.output.borrow().must_send(limit, size));
            let mut limited = call.clone();
            limited.request.output_limit = sent_limit;
            limited.reserved_usd = reservation.usd;
            let Some(mut answer) = self.inner.answer(&limited).await else {
                if self.jobs.is_some() {
                    // The job goes on at the provider.
                    self.budget.charge(reservation.usd);
                }
                return None;
            };
            if call.is_order {
                let earlier = self.ordered.get();
                self.budget.account.hold(reservation.usd, earlier.is_none());
                self.ordered
                    .set(Some(earlier.unwrap_or(0.0) + reservation.usd));
                return Some(answer);
            }
            if answer.cost().is_none() {
                answer.assumed_cost = self.assumed_cost(&answer, size, &reservation);
            }
            self.budget
                .charge(answer.cost().or(answer.assumed_cost).unwrap_or(0.0));
            match &answer.result {
                Ok(reply) => {
                    if let Some(billed) = reply.usage.input {
                        self.input.borrow_mut().observe(size, billed);
                        let listed = self.price.max_cost(billed, output_tokens(reply));
                        let beyond = answer.cost().unwrap_or(0.0) - listed;
                        self.surcharge.update(|most| most.max(beyond));
                    }
                    return Some(self.unless_cut(call, answer, sent_limit));
                }
                Err(fault) if sent_limit.is_some() && self.blames_limit(call, fault, limit) => {}
                Err(_) => return Some(answer),
            }
        }
    }

    /// The answer that a collected batch job holds for this call, if any. `None` if the run stops.
    async fn prepaid(&self, call: &Call) -> Option<Option<Answer>> {
        let Some(jobs) = &self.jobs else {
            return Some(None);
        };
        self.stop.unless(jobs.collect_earlier()).await??;
        if let Some(beyond_reserved) = jobs.take_unsettled() {
            self.settle_orders(beyond_reserved);
        }
        Some(match jobs.take_collected(call) {
            Some(answer) if !call.is_order => {
                let limit = self.has_room_for_more(call, &answer).then_some(0);
                Some(self.unless_cut(call, answer, limit))
            }
            other => other,
        })
    }

    /// Whether a collected reply ended at a limit below the user's own. Which limit its job had is not known.
    fn has_room_for_more(&self, call: &Call, answer: &Answer) -> bool {
        answer.result.as_ref().is_ok_and(|reply| {
            let own_limit = || {
                self.client
                    .size_of(&self.client.prepare(&call.request))
                    .max_output
            };
            reply.finish == Finish::Length
                && own_limit().is_none_or(|limit| output_tokens(reply) < limit)
        })
    }

    /// Counts what was set aside for orders as spent, with the difference that their jobs came to.
    fn settle_orders(&self, difference: f64) {
        let ordered = self.ordered.take();
        self.budget.charge(ordered.unwrap_or(0.0) + difference);
        ordered
            .into_iter()
            .for_each(|usd| self.budget.account.release(usd));
    }

    /// Waits for room. The run stops only when nothing is in flight that could leave some.
    async fn reserve(&self, call: &Call, size: RequestSize) -> Option<Reservation<'_>> {
        let Budget { account, line, .. } = &*self.budget;
        let _first = line.lock().await;
        loop {
            let released = account.released.notified();
            let input = self.input.borrow().of(size);
            let cost = |output: u64| {
                let output = output.saturating_mul(size.choices);
                self.price.max_cost(input, output) + self.surcharge.get()
            };
            let choices = self.output.borrow().choices(call.slot, size);
            let affordable = |usd: f64| match cost(1) - cost(0) {
                _ if usd + ROUNDING < cost(0) => 0,
                0.0 => u64::MAX,
                each => ((usd + ROUNDING - cost(0)) / each) as u64,
            };
            let choose = |Funds { free, in_flight }| {
                let still_to_start = self.inner.concurrency().saturating_sub(in_flight).max(1);
                let limit = match affordable(free) {
                    all if all >= choices.enough => affordable(free / still_to_start as f64)
                        .clamp(choices.enough, choices.generous),
                    all if all >= choices.last_resort && in_flight == 0 && !call.is_order => all,
                    _ => return None,
                };
                Some((cost(limit), limit))
            };
            match account.reserve(self.budget.max_cost, choose) {
                Ok(reservation) => return Some(reservation),
                Err(_) if call.is_order => return None,
                Err(Funds { in_flight: 0, .. }) => {
                    let next_request = cost(choices.last_resort);
                    stop_buying(
                        self.jobs.as_ref(),
                        &self.stop,
                        self.budget.exhausted(next_request),
                    );
                    return None;
                }
                Err(_) => released.await,
            }
        }
    }

    /// What counts as spent on a request that may have been billed, though no figure came.
    fn assumed_cost(&self, answer: &Answer, size: RequestSize, held: &Reservation) -> Option<f64> {
        match &answer.result {
            Ok(reply) if reply.finish == Finish::Length => Some(held.usd),
            Ok(reply) => {
                let input = self.input.borrow().of(size);
                let by_bytes = self.price.max_cost(input, reply.text.len() as u64);
                Some(by_bytes.min(held.usd))
            }
            Err(fault) => was_lost(fault).then_some(held.usd),
        }
    }

    /// Turns a reply that our limit has cut off into a fault, so that its row asks again.
    fn unless_cut(&self, call: &Call, mut answer: Answer, sent_limit: Option<u64>) -> Answer {
        let Ok(reply) = &answer.result else {
            return answer;
        };
        let (tokens, mut limits) = (output_tokens(reply), self.output.borrow_mut());
        // Far below a generous limit, it was the model's own that cut the reply.
        let is_ours = |limit: &u64| *limit < GENEROUS_LIMIT || tokens >= limit / 10 * 9;
        let Some(limit) =
            sent_limit.filter(|limit| reply.finish == Finish::Length && is_ours(limit))
        else {
            limits.finished(call.slot, tokens);
            return answer;
        };
        let limit = limit.max(tokens);
        limits.was_cut(call.slot, limit);
        let mut fault = Fault::new(
            FaultKind::OutputLimit,
            format!("the reply reached the {limit} tokens that the budget allowed it"),
        );
        fault.usage = reply.usage;
        fault.retry_after = Some(Duration::ZERO);
        answer.fault_cost = reply.cost_usd;
        answer.result = Err(fault);
        answer
    }

    /// Learns from the fault of a request that carried `limit`. True if another limit should be tried at once.
    fn blames_limit(&self, call: &Call, fault: &Fault, limit: u64) -> bool {
        let mut limits = self.output.borrow_mut();
        match fault.kind {
            FaultKind::LimitTooHigh => {
                limits.was_too_high(limit);
                true
            }
            // More than a whole minute's tokens.
            FaultKind::Rejected if matches!(fault.status, Some(413 | 429)) => {
                limits.lower(call.slot, limit)
            }
            kind if kind == FaultKind::RateLimited || was_lost(fault) => {
                limits.lower(call.slot, limit);
                false
            }
            _ => false,
        }
    }
}

/// Whether the model may have answered, though no usable response came.
fn was_lost(fault: &Fault) -> bool {
    matches!(
        fault.kind,
        FaultKind::Timeout | FaultKind::Connection | FaultKind::BadResponse
    )
}

fn output_tokens(reply: &Reply) -> u64 {
    let usage = reply.usage;
    // Some providers count reasoning in the total alone.
    let by_total = usage.total.zip(usage.input);
    let by_total = by_total.map(|(total, input)| total.saturating_sub(input));
    let counted = usage.output.max(by_total);
    counted.unwrap_or(reply.text.len() as u64)
}

/// Jobs that were not collected go on at the provider.
impl Drop for Budgeted {
    fn drop(&mut self) {
        let unsettled = self.jobs.as_ref().and_then(BatchJobs::take_unsettled);
        self.settle_orders(unsettled.unwrap_or(0.0));
    }
}

impl Answerer for Budgeted {
    fn concurrency(&self) -> usize {
        self.inner.concurrency()
    }

    fn answer<'a>(&'a self, call: &'a Call) -> Local<'a, Option<Answer>> {
        Box::pin(self.ask(call))
    }
}
