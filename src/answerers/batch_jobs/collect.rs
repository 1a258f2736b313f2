//! Collects the jobs that no call waits for: an earlier run's, and those that were ordered ahead.

use std::rc::Rc;
use std::time::Duration;

use labelmill_providers::{Fault, FaultKind, Prepared};
use tracing::warn;

use super::follow::Sent;
use super::spool::Outcome;
use super::{Dispatcher, Item, Ledger};
use crate::engine::{Answer, short_hash};

/// A job that was ordered ahead.
pub(super) struct Ordered {
    pub id: String,
    pub requests: usize,
    pub sent: Sent,
}

/// What came of collecting jobs.
#[derive(Default)]
struct Collected {
    /// Outcomes that went into the spool, and their dollars.
    kept: usize,
    usd: f64,
    /// The provider refused a field, which the client has dropped since.
    was_adjusted: bool,
}

impl Dispatcher {
    /// Waits for the jobs of an earlier run, once. `None` if the run stops first.
    pub(super) async fn collect_earlier(self: &Rc<Self>) -> Option<()> {
        let ledger = &self.settings.ledger;
        let collect = || async {
            let reserved = Ledger::reserved(&ledger.store, &ledger.own());
            self.confirm_earlier().await.ok_or(())?;
            let usd = self.collect_inherited().await.ok_or(())?;
            self.add_unsettled(usd - reserved);
            Ok::<_, ()>(())
        };
        self.earlier.get_or_try_init(collect).await.ok().copied()
    }

    /// Takes over jobs whose items are unknown, and gives their cost. What they did not answer is submitted again.
    pub(super) async fn collect_inherited(self: &Rc<Self>) -> Option<f64> {
        let mut collected = Collected::default();
        for job in self.inherited.take() {
            tracing::info!("Attaching to batch job {job}");
            if let Err(failure) = self.collect(&job, None, &mut collected).await? {
                warn!("{failure}");
            }
            for item in self.queue.take() {
                self.enqueue(item);
            }
        }
        Some(collected.usd)
    }

    /// Waits for the jobs that were ordered ahead. True if it is worth ordering what they left unanswered.
    pub(super) async fn collect_ordered(self: &Rc<Self>) -> Option<bool> {
        let (ledger, jobs) = (&self.settings.ledger, self.ordered.take());
        let ids: Vec<String> = jobs.iter().map(|job| job.id.clone()).collect();
        let (reserved, mut collected) =
            (Ledger::reserved(&ledger.store, &ids), Collected::default());
        for job in &jobs {
            match self
                .collect(&job.id, Some(&job.sent), &mut collected)
                .await?
            {
                Ok(()) => {}
                Err(failure) if failure.kind == FaultKind::RateLimited => {
                    warn!("{failure}; its requests go again")
                }
                Err(failure) => {
                    self.settings.stop.halt(failure.message);
                    return None;
                }
            }
        }
        self.add_unsettled(collected.usd - reserved);
        let ordered: usize = jobs.iter().map(|job| job.requests).sum();
        let are_many_left = ordered.saturating_sub(collected.kept) > self.settings.max_open;
        Some(are_many_left && (collected.kept > 0 || collected.was_adjusted))
    }

    fn add_unsettled(&self, usd: f64) {
        self.unsettled.update(|sum| Some(sum.unwrap_or(0.0) + usd));
    }

    /// Puts a job's outcomes in the spool. The error is that of a job which failed as a whole.
    async fn collect(
        self: &Rc<Self>,
        job: &str,
        sent: Option<&Sent>,
        all: &mut Collected,
    ) -> Option<Result<(), Fault>> {
        let (stop, like) = (
            &self.settings.stop,
            sent.and_then(|sent| sent.like.as_ref()),
        );
        let mut is_ours = false;
        let mut keep = |item: String, mut outcome: Outcome| {
            if !item.starts_with(&self.tag) {
                return None;
            }
            is_ours = true;
            if let Err(fault) = &mut outcome {
                all.was_adjusted |= fault.kind == FaultKind::Adjusted;
                self.ends_attempt(fault, like?).then_some(())?;
            }
            let written = self.spool.borrow_mut().write(&item, &outcome);
            let if_unknown = outcome.is_err().then_some(0.0);
            let usd = Answer::immediate(outcome)
                .priced(self.settings.price)
                .cost();
            Some((stop.check(written)?, usd.or(if_unknown)))
        };
        let results = self.results(job, like, Duration::ZERO, &mut keep);
        let ended = stop.unless(results).await??;
        if is_ours {
            stop.check(self.settings.ledger.claim(job))?;
        }
        let ledger = &self.settings.ledger;
        let reserved = Ledger::reserved(&ledger.store, &[job.to_owned()]);
        let each = reserved / ended.as_ref().map_or(1, Vec::len).max(1) as f64;
        let receipt = self.receipt(job, sent, Some(each).filter(|usd| *usd > 0.0));
        Some(ended.map(|kept| {
            let (written, costs): (Vec<_>, Vec<Option<f64>>) = kept.into_iter().unzip();
            all.kept += written.len();
            all.usd += costs.iter().map(|usd| usd.unwrap_or(each)).sum::<f64>();
            self.spool.borrow_mut().offer(written, &receipt);
        }))
    }

    /// Whether a fault is the row's to hear of. Otherwise the row is simply asked again, in another form.
    fn ends_attempt(&self, fault: &mut Fault, like: &Prepared) -> bool {
        self.settings.client.blame_limit(like, fault);
        fault.retry_after = Some(Duration::ZERO);
        !matches!(
            fault.kind,
            FaultKind::Adjusted | FaultKind::LimitTooHigh | FaultKind::OutputLimit
        )
    }

    /// The spool's answer for an item, if it has one.
    pub(super) fn take_collected(&self, item: &Item) -> Option<Answer> {
        let taken = self.spool.borrow_mut().take(&item.id);
        let (outcome, receipt) = self.settings.stop.check(taken)??;
        let mut answer = self.answer(outcome, &receipt);
        if answer.result.is_ok() && answer.cost().is_none() {
            answer.assumed_cost = receipt.reserved_each;
        }
        if receipt.sent.is_some() {
            let prepared = self.settings.client.prepare(&item.request);
            answer.request_hash = Some(short_hash(&prepared.hash()));
            answer.controls = Some(prepared.controls());
        }
        Some(answer)
    }
}
