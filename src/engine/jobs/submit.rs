//! From the calls that wait to jobs at the provider.

use std::collections::VecDeque;
use std::rc::Rc;
use std::time::{Duration, Instant};

use labelmill_providers::{Fault, FaultKind, Prepared};
use tracing::{info, warn};

use super::follow::Job;
use super::ledger::{Ledger, Submission};
use super::{Desk, Item};

/// A job goes once no call has come for this long.
const LINGER: Duration = Duration::from_millis(400);
const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

impl Desk {
    pub(super) async fn submit_all(self: Rc<Self>) {
        self.work().await;
        self.is_submitting.set(false);
    }

    /// `None` if the run stops first.
    async fn work(self: &Rc<Self>) -> Option<()> {
        self.confirm().await?;
        self.collect_inherited().await?;
        while !self.queue.borrow().is_empty() {
            let waiting = self.queue.borrow().len();
            self.settings.stop.unless(tokio::time::sleep(LINGER)).await?;
            let is_blocked = self.narrowed.get().is_some() && self.running.get() > 0;
            if self.queue.borrow().len() == waiting && !is_blocked {
                self.submit().await?;
            }
        }
        Some(())
    }

    /// Makes one job. A stop does not cut the request short, or the job's ID would be lost.
    async fn submit(self: &Rc<Self>) -> Option<()> {
        let super::JobSettings { client, ledger, stop, limits, patience, .. } = &self.settings;
        let (started, mut pause) = (Instant::now(), FIRST_PAUSE);
        loop {
            let most = self.narrowed.get().unwrap_or(limits.requests);
            let prepare = |item: &Item| (item.id.clone(), client.prepare(&item.request));
            let size = |(_, prepared): &(String, Prepared)| prepared.body().len();
            let wire = fitting(self.queue.borrow().iter().take(most).map(prepare), size, limits.bytes);
            stop.check(ledger.set_unconfirmed(Some(Submission::now(wire.len()))))?;
            let fault = match client.submit_batch(&wire).await {
                Ok(id) => {
                    let noted = ledger.add(std::slice::from_ref(&id));
                    stop.check(noted.map_err(|error| error.context(format!("the batch job {id}"))));
                    info!("Batch job {id} holds {}; it can take up to 24 hours", requests(wire.len()));
                    let items: VecDeque<_> = self.queue.borrow_mut().drain(..wire.len()).collect();
                    self.reached.set(true);
                    self.running.update(|running| running + 1);
                    tokio::task::spawn_local(Rc::clone(self).follow(Job::new(id, items, wire)));
                    return Some(());
                }
                Err(fault) => fault,
            };
            if !leaves_doubt(&fault) {
                stop.check(ledger.set_unconfirmed(None))?;
            } else {
                warn!("the provider has not confirmed a batch job ({fault}); looking whether it was made");
                // Time for the provider's list to show it.
                stop.unless(tokio::time::sleep(pause)).await?;
                if self.confirm().await? {
                    return self.collect_inherited().await;
                }
            }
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
                    stop.unless(tokio::time::sleep(fault.retry_after.unwrap_or(pause))).await?;
                    pause = (pause * 2).min(LONGEST_PAUSE);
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

    /// Looks for the job of an unconfirmed submission, so that it is not bought again, and tells if there may be one.
    async fn confirm(&self) -> Option<bool> {
        let super::JobSettings { client, ledger, stop, patience, .. } = &self.settings;
        let Some(sent) = ledger.unconfirmed() else { return Some(false) };
        let (started, mut pause) = (Instant::now(), FIRST_PAUSE);
        let mut jobs = loop {
            let fault = match stop.unless(client.find_batches(sent.begun(), sent.requests)).await? {
                Ok(jobs) => break jobs,
                Err(fault) => fault,
            };
            let has_no_list = matches!(fault.kind, FaultKind::Rejected | FaultKind::BadResponse)
                || matches!(fault.status, Some(404 | 405));
            if has_no_list {
                stop.check(ledger.set_unconfirmed(None));
            }
            if has_no_list || fault.kind == FaultKind::Fatal || started.elapsed() >= *patience {
                stop.halt(format!(
                    "the provider may have made a batch job of {}, but its list of jobs cannot be read: {}. {}",
                    requests(sent.requests),
                    fault.message.trim_end_matches('.'),
                    if has_no_list { "Cancel that job there, as a resume submits it anew" } else { "A resume looks again" },
                ));
                return None;
            }
            stop.unless(tokio::time::sleep(fault.retry_after.unwrap_or(pause).max(pause))).await?;
            pause = (pause * 2).min(LONGEST_PAUSE);
        };
        let known = Ledger::all(&ledger.store);
        jobs.retain(|job| !known.contains(job) && !self.collected.borrow().contains(job));
        stop.check(ledger.add(&jobs))?;
        self.inherited.borrow_mut().extend_from_slice(&jobs);
        Some(!jobs.is_empty())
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
