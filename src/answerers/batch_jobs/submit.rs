//! From the calls that wait to jobs at the provider.

use std::collections::VecDeque;
use std::rc::Rc;
use std::time::{Duration, Instant};

use labelmill_providers::{Fault, FaultKind, Prepared};
use tracing::{info, warn};

use super::collect::Ordered;
use super::follow::{BatchJob, Sent};
use super::{Dispatcher, Item};

/// A job goes once no call has come for this long.
const LINGER: Duration = Duration::from_millis(400);
pub(super) const FIRST_PAUSE: Duration = Duration::from_secs(1);
pub(super) const MAX_PAUSE: Duration = Duration::from_secs(60);

impl Dispatcher {
    pub(super) async fn submit_all(self: Rc<Self>) {
        self.work().await;
        self.is_submitting.set(false);
    }

    /// `None` if the run stops first.
    async fn work(self: &Rc<Self>) -> Option<()> {
        self.collect_earlier().await?;
        let settings = &self.settings;
        let deleted = settings.ledger.delete_finished(&settings.client).await;
        settings.stop.check(deleted)?;
        while !self.queue.borrow().is_empty() {
            let waiting = self.queue.borrow().len();
            self.settings
                .stop
                .unless(tokio::time::sleep(LINGER))
                .await?;
            let is_blocked = self.narrowed.get().is_some() && self.running.get() > 0;
            if self.queue.borrow().len() == waiting && !is_blocked {
                self.submit().await?;
            }
        }
        Some(())
    }

    /// Makes one job. A stop does not cut the request short, or the job's ID would be lost.
    pub(super) async fn submit(self: &Rc<Self>) -> Option<()> {
        let super::JobSettings {
            client,
            ledger,
            stop,
            limits,
            patience,
            ..
        } = &self.settings;
        let (started, mut pause) = (Instant::now(), FIRST_PAUSE);
        loop {
            let most = self.narrowed.get().unwrap_or(limits.requests);
            let prepare = |item: &Item| (item.id.clone(), client.prepare(&item.request));
            let size = |(_, prepared): &(String, Prepared)| prepared.body().len();
            let wire = fitting(
                self.queue.borrow().iter().take(most).map(prepare),
                size,
                limits.bytes,
            );
            let (trace, submitted) = match stop.unless(client.stage_batch(&wire)).await? {
                Ok(staged) => {
                    stop.check(ledger.set_unconfirmed(Some(staged.trace())))?;
                    (
                        Some(staged.trace().clone()),
                        client.submit_batch(staged).await,
                    )
                }
                Err(fault) => (None, Err(fault)),
            };
            let fault = match submitted {
                Ok(id) => {
                    let items: VecDeque<_> = self.queue.borrow_mut().drain(..wire.len()).collect();
                    let reserved = items.iter().map(|item| item.reserved_usd).sum();
                    let noted = ledger
                        .add(std::slice::from_ref(&id))
                        .and_then(|()| ledger.reserve(&id, reserved))
                        .and_then(|()| ledger.claim(&id));
                    stop.check(noted.map_err(|error| error.context(format!("the batch job {id}"))));
                    info!(
                        "Batch job {id} holds {}; it can take up to 24 hours",
                        requests(wire.len())
                    );
                    self.reached.set(true);
                    self.watch(id, items, wire);
                    return Some(());
                }
                Err(fault) => fault,
            };
            if let Some(trace) = &trace {
                if leaves_doubt(&fault) {
                    warn!(
                        "the provider has not confirmed a batch job ({fault}); looking whether it was made"
                    );
                    if self.confirm_recent(trace, &fault).await? {
                        self.queued_bytes.take();
                        return self.collect_inherited().await.map(drop);
                    }
                }
                if let Err(fault) = client.discard_staged(trace).await {
                    warn!(
                        "the provider still holds the file of a batch job that was not made: {fault}"
                    );
                }
            }
            stop.check(ledger.set_unconfirmed(None))?;
            let next_step = match fault.kind {
                FaultKind::Adjusted if !stop.is_ordered() => continue,
                FaultKind::Rejected if fault.status == Some(413) && wire.len() > 1 => {
                    self.narrowed.set(Some(wire.len() / 2));
                    continue;
                }
                FaultKind::Unreachable if !self.reached.get() => "Check the address",
                FaultKind::Unreachable
                | FaultKind::RateLimited
                | FaultKind::Server
                | FaultKind::Connection
                | FaultKind::Timeout
                    if started.elapsed() < *patience =>
                {
                    warn!("cannot submit a batch job ({fault}); trying again");
                    stop.unless(tokio::time::sleep(fault.retry_after.unwrap_or(pause)))
                        .await?;
                    pause = (pause * 2).min(MAX_PAUSE);
                    continue;
                }
                _ => "--no-batch_api sends the rows as ordinary requests",
            };
            stop.halt(format!(
                "cannot submit a batch job: {}. {next_step}",
                fault.message.trim_end_matches('.')
            ));
            return None;
        }
    }

    /// Has a new job's results handed to the calls that wait for them, or else collected later.
    fn watch(self: &Rc<Self>, id: String, items: VecDeque<Item>, wire: Vec<(String, Prepared)>) {
        if items.iter().any(|item| item.tell.is_some()) {
            self.running.update(|running| running + 1);
            tokio::task::spawn_local(Rc::clone(self).follow(BatchJob::new(id, items, wire)));
            return;
        }
        let bytes = wire.iter().map(|(_, sent)| sent.body().len()).sum();
        self.queued_bytes
            .update(|queued| queued.saturating_sub(bytes));
        self.ordered.borrow_mut().push(Ordered {
            id,
            requests: items.len(),
            sent: Sent::now(wire),
        });
    }
}

/// Whether a submission that failed so may have made its job all the same.
fn leaves_doubt(fault: &Fault) -> bool {
    matches!(
        fault.kind,
        FaultKind::Server | FaultKind::Connection | FaultKind::Timeout | FaultKind::BadResponse
    )
}

pub(super) fn requests(count: usize) -> String {
    crate::figures::counted(count as u64, "request")
}

/// The first of `items` whose sizes add up to `room` at most; one at least.
fn fitting<T>(items: impl Iterator<Item = T>, size: impl Fn(&T) -> usize, room: usize) -> Vec<T> {
    let mut used = 0;
    items
        .take_while(|item| {
            let before = used;
            used += size(item);
            before == 0 || used <= room
        })
        .collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_job_takes_what_fits_and_never_nothing() {
        let fitting = |sizes: &[usize]| super::fitting(sizes.iter().copied(), |size| *size, 10);
        assert_eq!(fitting(&[4, 6, 1]), [4, 6]);
        assert_eq!(fitting(&[4, 7, 1]), [4]);
        assert_eq!(fitting(&[11, 1]), [11]);
    }
}
