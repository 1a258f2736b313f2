//! Shows how a pass is going: a bar on a terminal, a line now and then in a pipe.

use std::io::IsTerminal;
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};
use tracing::Level;

use super::{Plan, Session};
use crate::console;
use crate::control::Figures;
use crate::engine::Reason;
use crate::figures::{count, counted, dollars, human_duration, percent};
use crate::output::{Counts, SlotStates};
use crate::record::{Example, Outcome, Status};

const LINE_EVERY: Duration = Duration::from_secs(10);

pub struct Progress {
    /// Slots finished in this pass, and all that it has.
    pub done: u64,
    total: u64,
    pub errors: u64,
    scored: u64,
    correct: u64,
    started: Instant,
    last_line: Instant,
    bar: Option<ProgressBar>,
    run_id: Option<String>,
}

impl Progress {
    /// Of runs that go on at once, one has the bar and the others print lines.
    pub fn start(total: u64, run_id: Option<String>) -> Self {
        let bar =
            (std::io::stderr().is_terminal() && console::shows(Level::INFO) && !console::has_bar())
                .then(|| {
                    let template = if console::colourful() {
                        "{bar:20.cyan/dim} {wide_msg}"
                    } else {
                        "{bar:20} {wide_msg}"
                    };
                    ProgressBar::new(total).with_style(
                        ProgressStyle::with_template(template)
                            .unwrap_or_else(|_| ProgressStyle::default_bar()),
                    )
                });
        if bar.is_some() {
            console::set_bar(bar.clone());
        }
        let now = Instant::now();
        Self {
            done: 0,
            total,
            errors: 0,
            scored: 0,
            correct: 0,
            started: now,
            last_line: now,
            bar,
            run_id,
        }
    }

    pub fn add(&mut self, example: &Example, outcome: &Outcome) {
        self.done += 1;
        self.errors += u64::from(outcome.status.is_some_and(Status::is_plumbing));
        let by_label = || {
            (!example.truth.is_empty())
                .then(|| labelmill_stats::same_label(&outcome.prediction.label, &example.truth))
        };
        if let Some(correct) = outcome.grade.map(|grade| grade.correct).or_else(by_label) {
            self.scored += 1;
            self.correct += u64::from(correct);
        }
    }

    /// Rows a second.
    pub fn rate(&self) -> f64 {
        self.done as f64 / self.started.elapsed().as_secs_f64().max(1e-6)
    }

    pub fn show(&mut self, cost: Option<f64>) {
        if let Some(bar) = &self.bar {
            bar.set_position(self.done);
            bar.set_message(self.describe(cost));
        } else if self.last_line.elapsed() >= LINE_EVERY {
            self.last_line = Instant::now();
            tracing::info!("{}", self.describe(cost));
        }
    }

    fn describe(&self, cost: Option<f64>) -> String {
        let mut parts = vec![format!("{}/{}", count(self.done), count(self.total))];
        if let Some(run_id) = &self.run_id {
            parts.insert(0, run_id.clone());
        }
        if self.done > 0 {
            let left = self.total.saturating_sub(self.done) as f64 / self.rate();
            parts.extend([
                format!("{:.1}/s", self.rate()),
                format!("{} left", human_duration(left)),
            ]);
        }
        parts.push(counted(self.errors, "error"));
        parts.extend((self.scored > 0).then(|| {
            format!(
                "{} right",
                percent(self.correct as f64 / self.scored as f64)
            )
        }));
        parts.extend(
            cost.filter(|cost| *cost > 0.0)
                .map(|cost| dollars(&cost.into())),
        );
        parts.join("  ")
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
    pub fn of(plan: &Plan, states: &SlotStates) -> Self {
        let own = Counts::of(plan.slots().map(|slot| states.get(slot)));
        Self {
            slots: plan.slots().count() as u64,
            own,
            all: states.counts(),
        }
    }
}

impl Session<'_> {
    /// Renews what `status` reads, and obeys `cancel`.
    pub fn keep_in_touch(&self, pass: &Progress) {
        self.beacon.renew(|| {
            let Extent { slots, own, all } = self.extent;
            let own = own.moved(all, self.states.borrow().counts());
            Figures {
                done: own.done,
                total: Some(slots),
                errors: own.failed,
                rows_per_second: Some(pass.rate()),
                cost_usd: self.store.totals().cost(),
                updated: None,
            }
        });
        if self.beacon.is_cancelled() {
            tracing::warn!("cancelled; stopping once the requests in flight are answered");
            self.stop.order(Reason::Interrupted);
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        if let Some(bar) = &self.bar {
            bar.finish_and_clear();
            console::set_bar(None);
        }
    }
}
