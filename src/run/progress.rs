//! Counts a pass as it goes, for the run's client and for `status`.

use std::time::Instant;

use super::{CheckedJob, Session};
use crate::control::Figures;
use crate::engine::Reason;
use crate::events::Progress;
use crate::output::{Counts, SlotStates};
use crate::record::{Example, Outcome, Status};

pub struct Counter {
    done: u64,
    total: u64,
    errors: u64,
    scored: u64,
    correct: u64,
    started: Instant,
}

impl Counter {
    pub fn start(total: u64) -> Self {
        Self {
            done: 0,
            total,
            errors: 0,
            scored: 0,
            correct: 0,
            started: Instant::now(),
        }
    }

    pub fn add(&mut self, example: &Example, outcome: &Outcome) {
        self.done += 1;
        self.errors += u64::from(outcome.status.is_some_and(Status::is_infrastructure_error));
        let by_label = || {
            (!example.truth().is_empty() && !outcome.annotation.has_questions())
                .then(|| labelmill_stats::same_label(&outcome.annotation.label(), example.truth()))
        };
        if let Some(correct) = outcome.grade.map(|grade| grade.correct).or_else(by_label) {
            self.scored += 1;
            self.correct += u64::from(correct);
        }
    }

    fn rows_per_second(&self) -> f64 {
        self.done as f64 / self.started.elapsed().as_secs_f64().max(1e-6)
    }
}

/// Where a run stood at its start. It changes only its own slots, so its progress needs no count of them all.
#[derive(Clone, Copy)]
pub struct Extent {
    slots: u64,
    own: Counts,
    /// With the rows that `--limit` and the like leave out.
    all: Counts,
}

impl Extent {
    pub fn of(plan: &CheckedJob, states: &SlotStates) -> Self {
        let own = Counts::of(plan.slots().map(|slot| states.get(slot)));
        Self {
            slots: plan.slots().count() as u64,
            own,
            all: states.counts(),
        }
    }
}

impl Session<'_> {
    pub fn report_progress(&self, pass: &Counter, has_ended: bool) {
        self.link.reporter.progress(Progress {
            run_id: self.plan.job.experiment.run_id.clone(),
            activity: None,
            done: pass.done,
            total: pass.total,
            errors: pass.errors,
            rows_per_second: pass.rows_per_second(),
            accuracy: (pass.scored > 0).then(|| pass.correct as f64 / pass.scored as f64),
            cost_usd: self.store.totals().cost(),
            has_ended,
        });
    }

    /// Rewrites the file that `labelmill status` reads.
    pub fn write_status(&self, pass: &Counter) {
        let Some(control_files) = &self.control_files else {
            return;
        };
        control_files.renew(|| {
            let Extent { slots, own, all } = self.extent;
            let own = own.moved(all, self.states.borrow().counts());
            Figures {
                done: own.done,
                total: Some(slots),
                errors: own.failed,
                rows_per_second: Some(pass.rows_per_second()),
                cost_usd: self.store.totals().cost(),
                updated: None,
            }
        });
    }

    /// Obeys `labelmill cancel`.
    pub fn check_for_cancel(&self) {
        if self
            .control_files
            .iter()
            .any(|control_files| control_files.is_cancelled())
        {
            tracing::warn!("cancelled; stopping once the requests in flight are answered");
            self.stop.order(Reason::Interrupted);
        }
    }
}
