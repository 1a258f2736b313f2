//! Runs a pass: a selection of slots through an answerer, many at once, on one thread.

mod answer;
pub mod attempt;
mod grade;
mod health;
pub mod pace;
mod slot;
mod step;
mod stop;

use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

use anyhow::Result;
use tokio::sync::Notify;

pub use self::answer::{Answer, Answerer, Call, Local, Share, short_hash};
pub use self::grade::{Grader, NOT_SCORED, Nobody};
use self::health::Health;
use self::slot::Worker;
pub use self::step::{Judgement, Rules};
pub use self::stop::{Reason, Stop};
use crate::journal::Attempt;
use crate::output::Store;
use crate::prompt::Prompt;
use crate::record::{Example, Outcome, Prediction, Slot};

/// How many slots may wait to be asked again before no new one is started.
const MOST_WAITING: usize = 10_000;
/// How many answers may wait for a validator, or the answerer's appetite if that is more.
const MOST_CHECKING: usize = 16;

/// Everything that the slots of a pass share.
pub struct Pass {
    pub prompt: Rc<Prompt>,
    pub answerer: Rc<dyn Answerer>,
    pub checker: Option<Rc<dyn Checker>>,
    pub grader: Option<Rc<Grader>>,
    pub store: Rc<Store>,
    pub policy: Policy,
    pub stop: Stop,
    pub on_outcome: Observer,
    pub tier: Option<Tier>,
}

/// A pass's part in a cascade.
pub struct Tier {
    pub stage: u8,
    pub settle: Settle,
}

/// Signs an outcome before it is logged, and says whether it is only a draft.
pub type Settle = Box<dyn Fn(Slot, &mut Outcome)>;

/// Told of each slot that finishes.
pub type Observer = Box<dyn Fn(&Example, Slot, &Outcome)>;

#[derive(Clone, Copy, Debug)]
pub struct Policy {
    pub rules: Rules,
    pub first_pause: Duration,
    /// How long an outage is waited out; `None` counts every failure against its row.
    pub patience: Option<Duration>,
    pub timeout: Option<Duration>,
    /// Whether the log gets the prompts.
    pub full_log: bool,
    /// Whether this configuration has ever been answered.
    pub proven: bool,
}

/// One slot to work on.
pub struct SlotWork {
    pub example: Rc<Example>,
    pub slot: Slot,
    /// The output has a row for it already, which stays until the new one is safe.
    pub replaces: bool,
    /// At [`Slot::GRADING`], the stored answer to score.
    pub answered: Option<Box<Outcome>>,
}

/// Has answers validated. An error halts the run.
pub trait Checker {
    /// Also notes the exchange in `attempt`, which holds the reply.
    fn check<'a>(
        &'a self,
        question: Question<'a>,
        attempt: &'a mut Attempt,
    ) -> Local<'a, Result<Judgement>>;
}

pub struct Question<'a> {
    pub example: &'a Example,
    pub answer: &'a Prediction,
    /// This attempt's number, and the most that there can be.
    pub attempts: (u32, u32),
}

/// Works through `jobs`, which come in input order, until all are finished or the run is stopped.
/// It must be awaited inside a `LocalSet`.
pub async fn run(pass: Pass, mut jobs: impl Iterator<Item = Result<SlotWork>>) {
    let health = Health::new(pass.policy.patience, pass.policy.proven, pass.stop.clone());
    let run = Rc::new(Running {
        pass,
        health,
        open: Cell::new(0),
        waiting: Cell::new(0),
        checking: Cell::new(0),
        changed: Notify::new(),
    });
    let (mut exhausted, mut more) = (false, true);
    run.pass.answerer.expect_more(more);
    loop {
        while !exhausted && run.has_room() {
            match jobs.next().and_then(|job| run.pass.stop.check(job)) {
                Some(job) => start(&run, job),
                None => exhausted = true,
            }
        }
        if run.open.get() == 0 {
            return;
        }
        if more == (exhausted || run.health.suspects_configuration()) {
            more = !more;
            // As a task, this comes after the first calls of the slots just started.
            let answerer = Rc::clone(&run.pass.answerer);
            tokio::task::spawn_local(async move { answerer.expect_more(more) });
        }
        if run.open.get() == run.health.parked() {
            run.health.decide();
        }
        match run.health.tick() {
            Some(due) => drop(tokio::time::timeout_at(due, run.changed.notified()).await),
            None => run.changed.notified().await,
        }
    }
}

fn start(run: &Rc<Running>, mut job: SlotWork) {
    job.slot.stage = run
        .pass
        .tier
        .as_ref()
        .map_or(job.slot.stage, |tier| tier.stage);
    let ticket = run.pass.store.reserve(job.slot, job.replaces);
    let run = Rc::clone(run);
    run.open.update(|open| open + 1);
    // Boxed, since spawning would copy its few kilobytes several times over.
    tokio::task::spawn_local(Box::pin(async move {
        let _open = Counted(&run.open, &run);
        Worker::new(&run, job).work(ticket).await;
    }));
}

/// A pass under way.
struct Running {
    pass: Pass,
    health: Health,
    /// Slots started and not ended; those of them that wait to ask again; those with a validator.
    open: Cell<usize>,
    waiting: Cell<usize>,
    checking: Cell<usize>,
    changed: Notify,
}

impl Running {
    fn has_room(&self) -> bool {
        let (waiting, checking) = (self.waiting.get(), self.checking.get());
        let appetite = self.pass.answerer.appetite().max(1);
        self.open.get() - waiting - checking < appetite
            && waiting < MOST_WAITING
            && checking < MOST_CHECKING.max(appetite)
            && !self.pass.stop.is_ordered()
            && !self.health.suspects_configuration()
    }

    fn waiting(&self) -> Counted<'_> {
        self.count(&self.waiting)
    }

    fn checking(&self) -> Counted<'_> {
        self.count(&self.checking)
    }

    fn count<'a>(&'a self, counter: &'a Cell<usize>) -> Counted<'a> {
        counter.update(|count| count + 1);
        self.changed.notify_one();
        Counted(counter, self)
    }
}

/// Takes one off a counter when it is dropped.
struct Counted<'a>(&'a Cell<usize>, &'a Running);

impl Drop for Counted<'_> {
    fn drop(&mut self) {
        self.0.update(|count| count - 1);
        if std::thread::panicking() {
            // The slot's row would be missing from a run that says it has finished.
            self.1
                .pass
                .stop
                .halt("labelmill has met a fault of its own; please report it");
        }
        self.1.changed.notify_one();
    }
}
