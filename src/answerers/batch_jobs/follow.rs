//! Waits for a job to end, and hands out its results.

use std::collections::HashMap;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use labelmill_providers::{Fault, FaultKind, Prepared};
use serde_json::value::RawValue;
use tracing::{info, warn};

use super::spool::Outcome;
use super::submit::requests;
use super::{Dispatcher, Item};
use crate::engine::Answer;
use crate::engine::short_hash;
use crate::journal::Stamp;

const FIRST_POLL: Duration = Duration::from_secs(1);
const SLOWEST_POLL: Duration = Duration::from_secs(60);

/// A job of this run.
pub(super) struct BatchJob {
    id: String,
    /// Each with the log's `request_hash` and `request_controls`.
    items: Vec<(Item, u64, Arc<RawValue>)>,
    sent: Sent,
}

/// What is remembered of a job's submission.
pub(super) struct Sent {
    /// One request stands for all when the provider refuses a field.
    pub like: Option<Prepared>,
    at: (Stamp, Instant),
}

impl Sent {
    pub fn now(wire: Vec<(String, Prepared)>) -> Self {
        let requests = wire.into_iter().map(|(_, prepared)| prepared);
        Self {
            like: requests.max_by_key(Prepared::output_limit),
            at: (Stamp::now(), Instant::now()),
        }
    }
}

impl BatchJob {
    pub fn new(
        id: String,
        items: impl IntoIterator<Item = Item>,
        wire: Vec<(String, Prepared)>,
    ) -> Self {
        let items = items.into_iter().zip(&wire);
        let items = items
            .map(|(item, (_, sent))| (item, short_hash(&sent.hash()), sent.controls()))
            .collect();
        let sent = Sent::now(wire);
        Self { id, items, sent }
    }
}

/// Shared by a job's replies as their place, so the job is forgotten when the log has the last of them.
pub(super) struct Receipt {
    dispatcher: std::rc::Weak<Dispatcher>,
    job: String,
    /// When this run submitted it, and how long it took.
    pub sent: Option<(Stamp, Duration)>,
    /// What a budget counts for a collected reply whose cost is unknown.
    pub reserved_each: Option<f64>,
}

impl Drop for Receipt {
    fn drop(&mut self) {
        // A reply that goes only with the dispatcher was never used.
        if let Some(dispatcher) = self.dispatcher.upgrade() {
            dispatcher
                .settings
                .stop
                .check(dispatcher.settings.ledger.forget(&self.job));
        }
    }
}

impl Dispatcher {
    pub(super) async fn follow(self: Rc<Self>, job: BatchJob) {
        let stop = &self.settings.stop;
        let keep = &mut |item, outcome| Some((item, outcome));
        let results = self.results(&job.id, job.sent.like.as_ref(), FIRST_POLL, keep);
        let Some(Some(ended)) = stop.unless(results).await else {
            return;
        };
        match ended {
            Ok(results) => self.hand_out(job, results.into_iter().collect()),
            Err(failure) => {
                stop.check(self.settings.ledger.forget(&job.id));
                if failure.kind != FaultKind::RateLimited {
                    return stop.halt(failure.message);
                }
                warn!("{failure}; its requests go again in smaller jobs, one at a time");
                self.narrowed.set(Some(job.items.len().div_ceil(2)));
                if job.items.len() == 1 {
                    stop.unless(tokio::time::sleep(SLOWEST_POLL)).await;
                }
                job.items
                    .into_iter()
                    .for_each(|(item, ..)| self.enqueue(item));
            }
        }
        self.running.update(|running| running - 1);
    }

    fn hand_out(self: &Rc<Self>, job: BatchJob, mut results: HashMap<String, Outcome>) {
        let receipt = self.receipt(&job.id, Some(&job.sent), None);
        for (item, hash, controls) in job.items {
            let absent = || {
                Err(Fault::new(
                    FaultKind::Cancelled,
                    "the batch job did not run this request",
                ))
            };
            let mut result = results.remove(&item.id).unwrap_or_else(absent);
            if let (Err(fault), Some(like)) = (&mut result, &job.sent.like) {
                self.settings.client.blame_limit(like, fault);
            }
            match &mut result {
                Err(fault) if fault.kind == FaultKind::Adjusted => {
                    self.enqueue(item);
                    continue;
                }
                // The next job is pause enough, and the rows that failed should share it.
                Err(fault) => fault.retry_after = Some(Duration::ZERO),
                Ok(_) => {}
            }
            let answer = Answer {
                request_hash: Some(hash),
                controls: Some(controls),
                ..self.answer(result, &receipt)
            };
            self.deliver(item, answer);
        }
    }

    pub(super) fn receipt(
        self: &Rc<Self>,
        job: &str,
        sent: Option<&Sent>,
        reserved_each: Option<f64>,
    ) -> Rc<Receipt> {
        Rc::new(Receipt {
            dispatcher: Rc::downgrade(self),
            job: job.to_owned(),
            sent: sent.map(|sent| (sent.at.0, sent.at.1.elapsed())),
            reserved_each,
        })
    }

    pub(super) fn answer(&self, outcome: Outcome, receipt: &Rc<Receipt>) -> Answer {
        let place = outcome.is_ok().then(|| Box::new(Rc::clone(receipt)) as _);
        let (sent, duration) = receipt.sent.unwrap_or((Stamp::now(), Duration::ZERO));
        Answer {
            place,
            ..Answer::sent(outcome, sent, duration)
        }
        .priced(self.settings.price)
    }

    /// Polls until a job ends with results, of which it gives what `keep` makes, or fails as a whole.
    /// `None` if the run has to halt.
    pub(super) async fn results<T>(
        &self,
        job: &str,
        like: Option<&Prepared>,
        first: Duration,
        keep: &mut impl FnMut(String, Outcome) -> Option<T>,
    ) -> Option<Result<Vec<T>, Fault>> {
        let (mut pause, mut done, mut failing_since) = (first, 0, None);
        loop {
            tokio::time::sleep(pause).await;
            pause = pause.mul_f64(1.5).clamp(FIRST_POLL, SLOWEST_POLL);
            let fault = match self.poll(job, like, &mut done, keep).await {
                Ok(Some(ended)) => {
                    self.collected.borrow_mut().push(job.to_owned());
                    return Some(ended);
                }
                Ok(None) => {
                    failing_since = None;
                    continue;
                }
                Err(fault) => fault,
            };
            let since = *failing_since.get_or_insert_with(|| {
                warn!("cannot reach batch job {job}: {fault}");
                Instant::now()
            });
            if matches!(fault.kind, FaultKind::Fatal | FaultKind::Rejected)
                || since.elapsed() > self.settings.patience
            {
                self.settings.stop.halt(format!(
                    "cannot reach batch job {job}: {}. If the job is gone for good, --no-batch_api asks its rows anew",
                    fault.message.trim_end_matches('.')
                ));
                return None;
            }
        }
    }

    /// All results are read before any is used, so that a broken download can simply start again.
    async fn poll<T>(
        &self,
        job: &str,
        like: Option<&Prepared>,
        done: &mut u64,
        keep: &mut impl FnMut(String, Outcome) -> Option<T>,
    ) -> Result<Option<Result<Vec<T>, Fault>>, Fault> {
        let client = &self.settings.client;
        let status = client.poll_batch(job).await?;
        if !status.ended {
            if std::mem::replace(done, status.done) != status.done {
                info!(
                    "Batch job {job} has done {}",
                    requests(status.done as usize)
                );
            }
            return Ok(None);
        }
        if let Some(failure) = status.failure {
            return Ok(Some(Err(failure)));
        }
        let mut stream = client.batch_results(&status, like);
        let (mut results, mut answered) = (Vec::new(), 0);
        while let Some((item, outcome)) = stream.next().await? {
            answered += usize::from(outcome.is_ok());
            results.extend(keep(item, outcome));
        }
        info!(
            "Batch job {job} is {}, with {} answered",
            status.state,
            requests(answered)
        );
        Ok(Some(Ok(results)))
    }
}
