//! `--batch_api`: gathers calls into a provider's batch jobs, and answers them when the jobs end.
//!
//! An item's ID follows from its run, its row and its question. So a resumed run needs only a job's ID: it
//! waits for the job, keeps its replies, and gives each to the call that asks the same again.
//! A large pass takes the same way on purpose: see [`Call::is_order`].

mod collect;
mod confirm;
mod follow;
mod ledger;
mod spool;
mod submit;

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use labelmill_providers::{BatchLimits, Client, Request};
use tokio::sync::{OnceCell, oneshot};
use xxhash_rust::xxh3::Xxh3;

use self::collect::Ordered;
pub use self::ledger::Ledger;
use self::spool::Spool;
use crate::engine::{Answer, Answerer, Call, Local, Reason, Stop};
use crate::prices::Price;

pub struct JobSettings {
    pub client: Arc<Client>,
    pub ledger: Ledger,
    pub price: Option<Price>,
    pub stop: Stop,
    pub limits: BatchLimits,
    /// How many calls may be open, which bounds the memory.
    pub max_open: usize,
    /// How long a provider that is down is waited for.
    pub patience: Duration,
    pub first_pause: Duration,
}

#[derive(Clone)]
pub struct BatchJobs(Rc<Dispatcher>);

struct Dispatcher {
    settings: JobSettings,
    /// See [`Ledger::tag`].
    tag: String,
    /// The calls that no job holds yet.
    queue: RefCell<VecDeque<Item>>,
    is_submitting: Cell<bool>,
    /// The provider has taken a job, so its address is right.
    reached: Cell<bool>,
    /// The jobs of this run that have not ended.
    running: Cell<usize>,
    /// The size of a job once the provider's queue has proved too small; jobs then go one at a time.
    narrowed: Cell<Option<usize>>,
    /// The jobs of an earlier run or of an unconfirmed submission, until they are collected.
    inherited: RefCell<Vec<String>>,
    /// Set once those of an earlier run have been.
    earlier: OnceCell<()>,
    /// How many orders may still come, and the bytes of those in the queue.
    orders_to_come: Cell<usize>,
    queued_bytes: Cell<usize>,
    ordered: RefCell<Vec<Ordered>>,
    spool: RefCell<Spool>,
    /// What collected jobs have cost beyond the dollars reserved for them.
    unsettled: Cell<Option<f64>>,
    /// Why the run stops once the answers in the spool are written.
    deferred_stop: RefCell<Option<Reason>>,
    /// Replies that nobody waited for any more. While they are here, their jobs stay in the ledger.
    unclaimed: RefCell<Vec<Answer>>,
    /// The jobs whose results have been read, which no later submission can have made.
    collected: RefCell<Vec<String>>,
}

struct Item {
    id: String,
    request: Request,
    reserved_usd: f64,
    /// An order has none.
    tell: Option<oneshot::Sender<Answer>>,
}

impl BatchJobs {
    pub fn new(settings: JobSettings) -> anyhow::Result<Self> {
        Ok(Self(Rc::new(Dispatcher {
            tag: settings.ledger.tag()?,
            inherited: settings.ledger.own().into(),
            settings,
            queue: RefCell::default(),
            is_submitting: Cell::default(),
            reached: Cell::default(),
            running: Cell::default(),
            narrowed: Cell::default(),
            earlier: OnceCell::new(),
            orders_to_come: Cell::default(),
            queued_bytes: Cell::default(),
            ordered: RefCell::default(),
            spool: RefCell::default(),
            unsettled: Cell::default(),
            deferred_stop: RefCell::default(),
            unclaimed: RefCell::default(),
            collected: RefCell::default(),
        })))
    }

    /// Waits for the jobs of an earlier run. `None` if the run stops first.
    pub async fn collect_earlier(&self) -> Option<()> {
        self.0.collect_earlier().await
    }

    /// If jobs have been collected since the last call, what they cost beyond the dollars reserved for them.
    pub fn take_unsettled(&self) -> Option<f64> {
        self.0.unsettled.take()
    }

    /// Whether the answer to this call has been collected.
    pub fn holds(&self, call: &Call) -> bool {
        self.0.spool.borrow().holds(&item_id(&self.0.tag, call))
    }

    /// That answer. An order leaves it there.
    pub fn take_collected(&self, call: &Call) -> Option<Answer> {
        match call.is_order {
            true => self.holds(call).then(Answer::ordered),
            false => self.0.take_collected(&self.0.item(call, None)),
        }
    }

    /// Stops the run, if [`stop_buying`] has left that for the end of a pass.
    pub fn stop_if_deferred(&self) {
        if let Some(reason) = self.0.deferred_stop.take() {
            self.0.settings.stop.order(reason);
        }
    }

    /// Says how many orders may still come, among which a budget shares out its money.
    pub fn expect_orders(&self, count: usize) {
        self.0.orders_to_come.set(count);
    }

    /// Makes a job of the orders so far, if they fill one. `None` if the run stops.
    pub async fn submit_if_full(&self) -> Option<()> {
        let (limits, queued) = (self.0.settings.limits, self.0.queue.borrow().len());
        if queued >= limits.requests || self.0.queued_bytes.get() > limits.bytes {
            self.0.submit().await?;
        }
        Some(())
    }

    /// Submits the last orders and waits for all. True if it is worth ordering what they left unanswered.
    pub async fn collect_ordered(&self) -> Option<bool> {
        self.expect_orders(0);
        while !self.0.queue.borrow().is_empty() {
            self.0.submit().await?;
        }
        self.0.collect_ordered().await
    }
}

/// Stops a run for the sake of money. Where `jobs` hold answers that are paid for, the pass goes on to write them.
pub(super) fn stop_buying(jobs: Option<&BatchJobs>, stop: &Stop, reason: Reason) {
    match jobs.filter(|jobs| !jobs.0.spool.borrow().is_empty()) {
        Some(jobs) => *jobs.0.deferred_stop.borrow_mut() = Some(reason),
        None => stop.order(reason),
    }
}

impl Dispatcher {
    fn item(&self, call: &Call, tell: Option<oneshot::Sender<Answer>>) -> Item {
        Item {
            id: item_id(&self.tag, call),
            request: call.request.clone(),
            reserved_usd: call.reserved_usd,
            tell,
        }
    }

    fn deliver(&self, item: Item, answer: Answer) {
        let unclaimed = item.tell.and_then(|tell| tell.send(answer).err());
        self.unclaimed.borrow_mut().extend(unclaimed);
    }

    fn enqueue(self: &Rc<Self>, item: Item) {
        if item.tell.is_none() {
            return self.place_order(item);
        }
        if let Some(answer) = self.take_collected(&item) {
            return self.deliver(item, answer);
        }
        self.queue.borrow_mut().push_back(item);
        if !self.is_submitting.replace(true) {
            tokio::task::spawn_local(Rc::clone(self).submit_all());
        }
    }

    fn place_order(&self, item: Item) {
        if !self.spool.borrow().holds(&item.id) {
            let size = self.settings.client.prepare(&item.request).body().len();
            self.queued_bytes.update(|bytes| bytes + size);
            self.queue.borrow_mut().push_back(item);
        }
    }
}

impl Answerer for BatchJobs {
    fn concurrency(&self) -> usize {
        self.0.settings.max_open.max(self.0.orders_to_come.get())
    }

    fn answer<'a>(&'a self, call: &'a Call) -> Local<'a, Option<Answer>> {
        if call.is_order {
            self.0.place_order(self.0.item(call, None));
            return Box::pin(std::future::ready(Some(Answer::ordered())));
        }
        let (tell, told) = oneshot::channel();
        self.0.enqueue(self.0.item(call, Some(tell)));
        Box::pin(async move {
            tokio::select! {
                biased;
                answer = told => answer.ok(),
                () = self.0.settings.stop.ordered() => None,
            }
        })
    }
}

/// Jobs outlive a process, so the formula is fixed. It leaves out the wire form, which changes as a
/// client learns what its provider refuses.
fn item_id(tag: &str, call: &Call) -> String {
    let (mut hash, request) = (Xxh3::new(), &call.request);
    let follow_up = request.follow_up.as_deref().unwrap_or("");
    for text in [
        &*call.example.id,
        &request.system,
        &request.prefix,
        &request.row,
        follow_up,
    ] {
        hash.update(&(text.len() as u64).to_le_bytes());
        hash.update(text.as_bytes());
    }
    for attachment in &request.attachments {
        hash.update(attachment.digest());
    }
    let (slot, replaces) = (call.slot, u8::from(call.replaces));
    format!(
        "{tag}{:032x}-{}-{}-{replaces}-{}",
        hash.digest128(),
        slot.sample,
        slot.stage,
        call.rejected.len()
    )
}
