//! Runs a pass: a selection of slots through an answerer, many at once, on one thread.

mod answer;
pub mod attempt;
mod cut_prompt;
mod health;
pub mod pace;
mod probation;
mod probe;
mod slot;
mod step;
mod stop;

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use labelmill_codebook::Task;
use tokio::sync::Notify;

pub use self::answer::{Answer, Answerer, Call, Local, Share, short_hash};
pub use self::cut_prompt::refuse_cut_prompt;
use self::health::Health;
pub use self::probation::HOPELESS_ROWS;
use self::probation::Probation;
use self::slot::Worker;
pub use self::step::{Judgement, Rules};
pub use self::stop::{Reason, Stop};
use crate::job::LogDetail;
use crate::journal::Attempt;
use crate::output::Store;
use crate::record::{Annotation, Example, Outcome, Slot};

/// How many slots may wait to be asked again before no new one is started.
const MAX_WAITING: usize = 10_000;
/// How many answers may wait for a validator, or the answerer's concurrency if that is more.
const MAX_CHECKING: usize = 16;

/// Everything that the slots of a pass share.
pub struct Pass {
    pub work: Work,
    pub answerer: Rc<dyn Answerer>,
    pub checker: Option<Rc<dyn Checker>>,
    pub store: Rc<Store>,
    pub policy: Policy,
    pub stop: Stop,
    pub on_outcome: Observer,
    pub labelled_row: Option<FindRow>,
}

/// Finds a row that was labelled before the pass, with which to test whether the provider is up.
pub type FindRow = Box<dyn Fn() -> Option<(Slot, Rc<Example>)>>;

/// What a pass asks, and what becomes of the answers.
#[derive(Clone)]
pub struct Work {
    pub task: Arc<dyn Task>,
    /// See [`Slot::stage`].
    pub stage: u8,
    pub finish: Finish,
}

impl Work {
    /// A first call about one row, of which `known` is answered already.
    fn call(&self, slot: Slot, example: Rc<Example>, known: Option<Rc<Annotation>>) -> Call {
        let given = known.as_deref().unwrap_or(Annotation::none());
        let request = self.task.request(&example, given);
        Call {
            known,
            ..Call::new(slot, example, request, self.task.preamble().shared_tokens)
        }
    }
}

/// Turns what a slot came to into the outcome to store. It is also given [`SlotWork::earlier`].
pub type Finish = Rc<dyn Fn(&Example, Slot, Option<Outcome>, Outcome) -> Outcome>;

/// Told of each slot that finishes.
pub type Observer = Box<dyn Fn(&Example, Slot, &Outcome)>;

#[derive(Clone, Copy, Debug)]
pub struct Policy {
    pub rules: Rules,
    pub first_pause: Duration,
    /// How long an outage is waited out; `None` counts every failure against its row.
    pub patience: Option<Duration>,
    pub timeout: Option<Duration>,
    pub log_detail: LogDetail,
    /// Whether this configuration has ever been answered.
    pub proven: bool,
    /// How many slots halt the run if they all end unusable before any usable reply.
    pub hopeless_after: Option<usize>,
}

/// One slot to work on.
pub struct SlotWork {
    pub example: Rc<Example>,
    pub slot: Slot,
    /// The output has a row for it already, which stays until the new one is safe.
    pub replaces: bool,
    /// An earlier pass has finished this slot, so its failure now says nothing about the settings.
    pub is_repeat: bool,
    pub earlier: Option<Box<Earlier>>,
}

impl SlotWork {
    /// What the slot asks first, if anything.
    pub fn first_call(self, work: &Work) -> Option<Call> {
        let known = match self.earlier {
            Some(earlier) if earlier.is_final => return None,
            earlier => earlier.map(|earlier| Rc::new(earlier.outcome.annotation)),
        };
        let slot = Slot {
            stage: work.stage,
            ..self.slot
        };
        Some(Call {
            replaces: self.replaces,
            ..work.call(slot, self.example, known)
        })
    }
}

/// A stored outcome that a slot starts from.
pub struct Earlier {
    /// The task is told its annotation.
    pub outcome: Outcome,
    /// Nothing needs to be asked, and it is stored again as it is.
    pub is_final: bool,
}

/// Has answers validated. An error halts the run.
pub trait Checker {
    /// Also notes the exchange in `attempt`, which holds the reply.
    fn check<'a>(
        &'a self,
        submission: Submission<'a>,
        attempt: &'a mut Attempt,
    ) -> Local<'a, Result<Judgement>>;
}

/// An answer that goes to a validator.
pub struct Submission<'a> {
    pub example: &'a Example,
    pub answer: &'a Annotation,
    /// This attempt's number, and the most that there can be.
    pub attempts: (u32, u32),
}

/// Works through `jobs`, which come in input order, until all are finished or the run is stopped.
/// It must be awaited inside a `LocalSet`.
pub async fn run(pass: Pass, mut jobs: impl Iterator<Item = Result<SlotWork>>) {
    let health = Health::new(pass.policy.patience, pass.policy.proven, pass.stop.clone());
    let run = Rc::new(Running {
        probation: Probation::new(pass.policy.hopeless_after),
        answered: RefCell::default(),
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
        let expects_more = !exhausted && !run.awaits_verdict();
        if more != expects_more {
            more = expects_more;
            // As a task, this comes after the first calls of the slots just started.
            let answerer = Rc::clone(&run.pass.answerer);
            tokio::task::spawn_local(async move { answerer.expect_more(more) });
        }
        let due = run.health.tick();
        probe::start_if_needed(&run);
        run.decide_if_idle(exhausted);
        // Either of those two may have begun an outage.
        match run.health.tick().or(due) {
            Some(due) => drop(tokio::time::timeout_at(due, run.changed.notified()).await),
            None => run.changed.notified().await,
        }
    }
}

fn start(run: &Rc<Running>, mut job: SlotWork) {
    job.slot.stage = run.pass.work.stage;
    let ticket = run.pass.store.reserve(job.slot, job.replaces);
    let run = Rc::clone(run);
    run.open.update(|open| open + 1);
    // Boxed, since spawning would copy its few kilobytes several times over.
    tokio::task::spawn_local(Box::pin(async move {
        let _open = run.counted(&run.open);
        Worker::new(&run, job).work(ticket).await;
    }));
}

/// A pass under way.
struct Running {
    pass: Pass,
    health: Health,
    probation: Probation,
    /// The smallest call that the provider has answered, to probe with.
    answered: RefCell<Option<Call>>,
    /// Slots started and not ended; those of them that wait to ask again; those with a validator.
    open: Cell<usize>,
    waiting: Cell<usize>,
    checking: Cell<usize>,
    changed: Notify,
}

impl Running {
    fn has_room(&self) -> bool {
        let (waiting, checking) = (self.waiting.get(), self.checking.get());
        let concurrency = self.pass.answerer.concurrency().max(1);
        self.open.get() - waiting - checking < concurrency
            && waiting < MAX_WAITING
            && checking < MAX_CHECKING.max(concurrency)
            && !self.pass.stop.is_ordered()
            && !self.awaits_verdict()
    }

    /// Whether the open slots may yet show that the settings are at fault, so that no new one should start.
    fn awaits_verdict(&self) -> bool {
        self.health.suspects_configuration() || self.probation.has_enough(self.open.get())
    }

    /// When every open slot waits to hear whose fault its failure was, nothing is left that could tell.
    fn decide_if_idle(&self, exhausted: bool) {
        let (parked, held) = (self.health.parked(), self.probation.held());
        if self.open.get() != parked + held + self.probation.queued() || self.pass.stop.is_ordered()
        {
            return;
        }
        if parked > 0 {
            self.health.decide();
        } else if exhausted && self.open.get() == held {
            self.probation.end();
        }
    }

    /// Notes that the provider has answered `call`.
    fn succeeded(&self, call: Call, answer: &Answer) {
        // Of a pack, only the row that sent it has heard from the provider.
        let is_follower = answer.share.is_some() && answer.request_hash.is_none();
        if answer.result.is_err() || answer.cache_hit || is_follower {
            return;
        }
        self.health.succeeded(answer.sent_at());
        let mut smallest = self.answered.borrow_mut();
        if smallest
            .as_ref()
            .is_none_or(|kept| call.tokens < kept.tokens)
        {
            *smallest = Some(call);
        }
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
        self.counted(counter)
    }

    /// For a counter that has been raised already.
    fn counted<'a>(&'a self, counter: &'a Cell<usize>) -> Counted<'a> {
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
