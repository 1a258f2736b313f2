//! Settles whether a submission that was never confirmed has made a job, so that none is bought twice.

use std::time::{Duration, Instant};

use labelmill_providers::{BatchTrace, Fault, FaultKind};
use tracing::info;

use super::submit::{FIRST_PAUSE, MAX_PAUSE, requests};
use super::{Dispatcher, JobSettings, Ledger};
use crate::figures::human_duration;

/// A gateway can give up on a submission that the provider goes on with, and lists only later. A job that has
/// not shown after this long never will.
const SETTLED: Duration = Duration::from_secs(600);
/// The wait after the provider itself has said that it failed, in units of `--retry_delay`, and the least wait.
const AFTER_REFUSAL: (u32, Duration) = (60, Duration::from_secs(5));
const FIRST_LOOK: Duration = Duration::from_millis(100);
const MAX_LOOK_PAUSE: Duration = Duration::from_secs(15);

impl Dispatcher {
    /// Takes over what an earlier run's unconfirmed submission has made. `None` if the run stops.
    pub(super) async fn confirm_earlier(&self) -> Option<()> {
        let Some(trace) = self.settings.ledger.unconfirmed() else {
            return Some(());
        };
        let wait = SETTLED.saturating_sub(trace.age());
        self.confirm(&trace, wait).await.map(drop)
    }

    /// The same for a submission that has just met `fault`; true if there may be a job.
    pub(super) async fn confirm_recent(&self, trace: &BatchTrace, fault: &Fault) -> Option<bool> {
        let (delays, least) = AFTER_REFUSAL;
        let wait = match fault.status {
            Some(500 | 503 | 529) => self.settings.first_pause.saturating_mul(delays).max(least),
            _ => SETTLED,
        };
        self.confirm(trace, wait).await
    }

    async fn confirm(&self, trace: &BatchTrace, wait: Duration) -> Option<bool> {
        let JobSettings { ledger, stop, .. } = &self.settings;
        let (started, mut pause) = (Instant::now(), FIRST_LOOK);
        let jobs = loop {
            let known = Ledger::all(&ledger.store);
            let mut jobs = self.look_for(trace).await?;
            jobs.retain(|job| !known.contains(job) && !self.collected.borrow().contains(job));
            let left = wait.saturating_sub(started.elapsed());
            if !jobs.is_empty() || left.is_zero() {
                break jobs;
            }
            if pause == FIRST_LOOK {
                info!(
                    "The provider does not list that job. Watching for it for {}, so that it is not bought twice",
                    human_duration(left.as_secs_f64())
                );
            }
            stop.unless(tokio::time::sleep(pause.min(left))).await?;
            pause = (pause * 2).min(MAX_LOOK_PAUSE);
        };
        if !jobs.is_empty() && !trace.is_exact() {
            info!(
                "Batch job {} has the size and time of the one that was not confirmed. It may be another \
                 program's; only this run's answers are taken from it",
                jobs.join(", ")
            );
        }
        stop.check(ledger.add(&jobs))?;
        self.inherited.borrow_mut().extend_from_slice(&jobs);
        Some(!jobs.is_empty())
    }

    async fn look_for(&self, trace: &BatchTrace) -> Option<Vec<String>> {
        let JobSettings {
            client,
            ledger,
            stop,
            patience,
            ..
        } = &self.settings;
        let (started, mut pause) = (Instant::now(), FIRST_PAUSE);
        loop {
            let fault = match stop.unless(client.find_batches(trace)).await? {
                Ok(jobs) => return Some(jobs),
                Err(fault) => fault,
            };
            let has_no_list = matches!(fault.kind, FaultKind::Rejected | FaultKind::BadResponse)
                || matches!(fault.status, Some(404 | 405));
            if has_no_list {
                stop.check(ledger.set_unconfirmed(None));
            }
            if has_no_list || fault.kind == FaultKind::Fatal || started.elapsed() >= *patience {
                let next_step = if has_no_list {
                    "Cancel that job there, as a resume submits it anew"
                } else {
                    "A resume looks again"
                };
                stop.halt(format!(
                    "the provider may have made a batch job of {}, but its list of jobs cannot be read: {}. {next_step}",
                    requests(trace.requests()),
                    fault.message.trim_end_matches('.'),
                ));
                return None;
            }
            stop.unless(tokio::time::sleep(
                fault.retry_after.unwrap_or(pause).max(pause),
            ))
            .await?;
            pause = (pause * 2).min(MAX_PAUSE);
        }
    }
}
