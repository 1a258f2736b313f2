//! `--batch_api`: gathers calls into a provider's batch jobs, and answers them when the jobs end.
//!
//! An item's ID follows from its run, its row and its question. So a resumed run needs only a job's ID: it
//! waits for the job, keeps its replies, and gives each to the call that asks the same again.

mod confirm;
mod follow;
mod ledger;
mod submit;

use std::cell::{Cell, RefCell};
use std::collections::{HashMap, VecDeque};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use labelmill_providers::{BatchLimits, Client, Request};
use tokio::sync::oneshot;
use xxhash_rust::xxh3::Xxh3;

pub use self::ledger::Ledger;
use crate::engine::{Answer, Answerer, Call, Local, Stop};
use crate::prices::Price;

pub struct JobSettings {
    pub client: Arc<Client>,
    pub ledger: Ledger,
    pub price: Option<Price>,
    pub stop: Stop,
    pub limits: BatchLimits,
    /// How many calls may be open, which bounds the memory.
    pub concurrency: usize,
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
    /// The jobs of an earlier run or of an unconfirmed submission, until they are collected, and then their replies by item.
    inherited: RefCell<Vec<String>>,
    spare: RefCell<HashMap<String, Answer>>,
    /// The jobs whose results have been read, which no later submission can have made.
    collected: RefCell<Vec<String>>,
}

struct Item {
    id: String,
    request: Request,
    reserved_usd: f64,
    tell: oneshot::Sender<Answer>,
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
            spare: RefCell::default(),
            collected: RefCell::default(),
        })))
    }

    /// Waits for the jobs of an earlier run, and gives what they cost beyond the dollars reserved for them.
    /// `None` if the run stops first.
    pub async fn collect_earlier(&self) -> Option<f64> {
        let ledger = &self.0.settings.ledger;
        let reserved = Ledger::reserved(&ledger.store, &ledger.own());
        self.0.confirm_earlier().await?;
        self.0.collect_inherited().await?;
        let spare = self.0.spare.borrow();
        Some(spare.values().filter_map(Answer::cost).sum::<f64>() - reserved)
    }

    /// The answer to this call among those that were collected.
    pub fn take_earlier(&self, call: &Call) -> Option<Answer> {
        let mut spare = self.0.spare.borrow_mut();
        if spare.is_empty() {
            return None;
        }
        spare.remove(&item_id(&self.0.tag, call))
    }
}

impl Dispatcher {
    /// A reply that nobody waits for any more is held back, so that its job stays in the ledger.
    fn deliver(&self, item: Item, answer: Answer) {
        if let Err(answer) = item.tell.send(answer) {
            self.spare.borrow_mut().insert(item.id, answer);
        }
    }

    fn enqueue(self: &Rc<Self>, item: Item) {
        let spare = self.spare.borrow_mut().remove(&item.id);
        if let Some(answer) = spare {
            return self.deliver(item, answer);
        }
        self.queue.borrow_mut().push_back(item);
        if !self.is_submitting.replace(true) {
            tokio::task::spawn_local(Rc::clone(self).submit_all());
        }
    }
}

impl Answerer for BatchJobs {
    fn concurrency(&self) -> usize {
        self.0.settings.concurrency
    }

    fn answer<'a>(&'a self, call: &'a Call) -> Local<'a, Option<Answer>> {
        let (tell, told) = oneshot::channel();
        self.0.enqueue(Item {
            id: item_id(&self.0.tag, call),
            request: call.request.clone(),
            reserved_usd: call.reserved_usd,
            tell,
        });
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
