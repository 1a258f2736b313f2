//! The seam between the engine and whatever answers it.

use std::any::Any;
use std::pin::Pin;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use labelmill_providers::{Fault, Reply, Request};
use serde_json::value::RawValue;

use crate::journal::{Attempt, Stamp};
use crate::prices::Price;
use crate::record::{Annotation, Example, Slot};
use labelmill_codebook::{Reading, estimate_tokens};

/// A future that stays on the engine's thread.
pub type Local<'a, T> = Pin<Box<dyn Future<Output = T> + 'a>>;

/// Takes calls and answers them in any order, at once or a day later.
pub trait Answerer {
    /// How many calls are worth having open. It may change as the run goes on.
    fn concurrency(&self) -> usize;

    /// `None` withdraws a call that cost nothing, because the run is stopping.
    fn answer<'a>(&'a self, call: &'a Call) -> Local<'a, Option<Answer>>;

    /// Whether new rows may still come. The engine tells this to the outermost answerer alone.
    fn expect_more(&self, _more: bool) {}
}

/// One attempt at a slot.
#[derive(Clone, Debug)]
pub struct Call {
    pub slot: Slot,
    pub example: Rc<Example>,
    pub request: Request,
    /// The estimated size of the request.
    pub tokens: u64,
    /// The slot has been asked before, so this goes ahead of new ones.
    pub is_retry: bool,
    /// It only tests whether the provider is up, so no cache may answer it or keep its reply.
    pub is_probe: bool,
    /// It is only put into a batch job, and answered with [`Answer::ordered`]. The same call, made
    /// again once the job has been collected, gets the reply. `None` means that the budget has no room.
    pub is_order: bool,
    /// The row has an answer already, and a new one is wanted.
    pub replaces: bool,
    /// The request hashes of the slot's earlier replies, none of which would do.
    pub rejected: Vec<u64>,
    /// The rows of a request that holds several.
    pub members: Vec<Rc<Example>>,
    /// What the task was told about the row, if anything.
    pub known: Option<Rc<Annotation>>,
    /// The dollars that a budget has set aside for it.
    pub reserved_usd: f64,
}

impl Call {
    /// A first call about one row. `shared_tokens` is the estimated size of all that comes before the row.
    pub fn new(slot: Slot, example: Rc<Example>, mut request: Request, shared_tokens: u64) -> Self {
        request.sample = slot.sample;
        Self {
            slot,
            example,
            tokens: shared_tokens + estimate_tokens(&request.row),
            request,
            is_retry: false,
            is_probe: false,
            is_order: false,
            replaces: false,
            rejected: Vec::new(),
            members: Vec::new(),
            known: None,
            reserved_usd: 0.0,
        }
    }

    pub fn known(&self) -> &Annotation {
        self.known.as_deref().unwrap_or(Annotation::none())
    }
}

/// What came of a call.
pub struct Answer {
    pub result: Result<Reply, Fault>,
    /// Set by an answerer that is no language model, whose reply is then empty.
    pub reading: Option<Box<Reading>>,
    pub sent: Stamp,
    pub duration: Duration,
    pub request_hash: Option<u64>,
    /// The SHA-256 of each file as it was sent.
    pub file_digests: Vec<String>,
    /// A hash of the same files as they are on disk.
    pub files_hash: Option<u64>,
    /// The log's `request_controls`.
    pub controls: Option<Arc<RawValue>>,
    pub cache_hit: bool,
    /// The request's place among those in flight. The engine drops it once the log has the reply.
    pub place: Option<Box<dyn Any>>,
    /// Dollars for the tokens that a fault was billed.
    pub fault_cost: Option<f64>,
    /// Dollars that count against a budget, though nobody knows whether they were billed.
    pub assumed_cost: Option<f64>,
    /// Set if the request held several rows. It is then in the log already.
    pub share: Option<Share>,
}

/// What a request for several rows came to, for one of them.
pub enum Share {
    /// The row's part of the reply. Without text, the row is to be asked on its own.
    Part(Box<Attempt>),
    /// The pack is to be asked again, through this row.
    Setback,
}

/// The log's `request_hash`.
pub fn short_hash(hash: &[u8; 32]) -> u64 {
    u64::from_be_bytes(std::array::from_fn(|at| hash[at]))
}

impl Answer {
    /// An answer that took no request.
    pub fn immediate(result: Result<Reply, Fault>) -> Self {
        Self::sent(result, Stamp::now(), Duration::ZERO)
    }

    /// Stands in for the answer to an [order](Call::is_order).
    pub fn ordered() -> Self {
        Self::immediate(Ok(Reply::default()))
    }

    /// An answer that costs nothing, and that no task needs to read.
    pub fn read(reading: Reading) -> Self {
        let mut reply = Reply::default();
        reply.cost_usd = Some(0.0);
        Self {
            reading: Some(reading.into()),
            ..Self::immediate(Ok(reply))
        }
    }

    pub fn sent(result: Result<Reply, Fault>, sent: Stamp, duration: Duration) -> Self {
        Self {
            result,
            reading: None,
            sent,
            duration,
            request_hash: None,
            file_digests: Vec::new(),
            files_hash: None,
            controls: None,
            cache_hit: false,
            place: None,
            fault_cost: None,
            assumed_cost: None,
            share: None,
        }
    }

    /// When the request went, on the engine's clock. It holds for an answer that has just come.
    pub(super) fn sent_at(&self) -> tokio::time::Instant {
        let now = tokio::time::Instant::now();
        now.checked_sub(self.duration).unwrap_or(now)
    }

    /// Works out the cost, unless the provider has named it.
    pub fn priced(mut self, price: Option<Price>) -> Self {
        match (&mut self.result, price) {
            (Ok(reply), Some(price)) if reply.cost_usd.is_none() => {
                reply.cost_usd = price.of_reply(reply)
            }
            (Err(fault), Some(price)) if fault.usage.input.is_some() => {
                self.fault_cost = price.of(&fault.usage)
            }
            _ => {}
        }
        self
    }

    pub fn cost(&self) -> Option<f64> {
        self.result
            .as_ref()
            .map_or(self.fault_cost, |reply| reply.cost_usd)
    }
}
