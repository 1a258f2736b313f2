//! Settles whether a submission that was never confirmed has made a job, so that none is bought twice.

use std::time::{Duration, Instant};

use labelmill_providers::{BatchTrace, FaultKind};
use tracing::info;

use super::submit::{FIRST_PAUSE, LONGEST_PAUSE, requests};
use super::{Desk, JobSettings, Ledger};

/// A gateway can give up on a submission that the provider goes on with. The pauses between these looks
/// double, and add up to a minute at the default `--retry_delay`.
const LOOKS: u32 = 6;
/// A job that has not shown this long after a run that is over began it, never will.
const SETTLED: Duration = Duration::from_secs(600);

impl Desk {
    /// Takes over what an earlier run's unconfirmed submission has made. `None` if the run stops.
    pub(super) async fn confirm_earlier(&self) -> Option<()> {
        match self.settings.ledger.unconfirmed() {
            Some(trace) if trace.age() > SETTLED => self.confirm(&trace, 1).await.map(drop),
            Some(trace) => self.confirm_recent(&trace).await.map(drop),
            None => Some(()),
        }
    }

    /// The same for a submission just made; true if there may be a job.
    pub(super) async fn confirm_recent(&self, trace: &BatchTrace) -> Option<bool> {
        self.confirm(trace, LOOKS).await
    }

    async fn confirm(&self, trace: &BatchTrace, looks: u32) -> Option<bool> {
        let JobSettings {
            ledger,
            stop,
            first_pause,
            ..
        } = &self.settings;
        let mut jobs = Vec::new();
        for look in 0..looks {
            stop.unless(tokio::time::sleep(first_pause.saturating_mul(1 << look)))
                .await?;
            let known = Ledger::all(&ledger.store);
            jobs = self.look_for(trace).await?;
            jobs.retain(|job| !known.contains(job) && !self.collected.borrow().contains(job));
            if !jobs.is_empty() {
                break;
            }
        }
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
            pause = (pause * 2).min(LONGEST_PAUSE);
        }
    }
}
