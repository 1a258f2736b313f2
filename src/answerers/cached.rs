//! `--response_cache`: answers a request that has been answered before, and sends identical ones once.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;
use std::sync::Arc;

use dashmap::{DashMap, Entry};
use labelmill_providers::{Client, Reply};
use tokio::sync::watch;

use crate::answerers::ResponseCache;
use crate::engine::short_hash;
use crate::engine::{Answer, Answerer, Call, Local};
use crate::record::Slot;
use labelmill_codebook::{Reading, Task};

type Key = [u8; 32];

pub struct Cached {
    pub inner: Rc<dyn Answerer>,
    pub client: Arc<Client>,
    pub task: Arc<dyn Task>,
    pub cache: ResponseCache,
    /// The requests under way; each channel closes when its reply is in the cache, or will not be.
    pub in_flight: DashMap<Key, watch::Receiver<()>>,
    /// By request hash, the slot that has ordered it.
    pub ordered: RefCell<HashMap<u64, Slot>>,
}

/// Keeps identical requests waiting until it is dropped.
struct Turn<'a> {
    in_flight: &'a DashMap<Key, watch::Receiver<()>>,
    key: Key,
    _open: watch::Sender<()>,
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        self.in_flight.remove(&self.key);
    }
}

impl Cached {
    async fn ask(&self, call: &Call) -> Option<Answer> {
        if call.is_probe {
            return self.inner.answer(call).await;
        }
        let key = self.client.prepare(&call.request).hash();
        let request_hash = short_hash(&key);
        if call.replaces || call.rejected.contains(&request_hash) {
            return self.buy(call, key).await;
        }
        if call.is_order
            && *self
                .ordered
                .borrow_mut()
                .entry(request_hash)
                .or_insert(call.slot)
                != call.slot
        {
            return Some(Answer::ordered());
        }
        let _turn = self.take_turn(key).await;
        // What was usable for another run may not be under this one's label set.
        let cached = self.cache.get(key).await;
        match cached.filter(|reply| self.is_usable(call, reply)) {
            Some(reply) => Some(Answer {
                request_hash: Some(request_hash),
                cache_hit: true,
                ..Answer::immediate(Ok(reply))
            }),
            None => self.buy(call, key).await,
        }
    }

    /// Waits until no identical request is under way.
    async fn take_turn(&self, key: Key) -> Turn<'_> {
        loop {
            let mut first = match self.in_flight.entry(key) {
                Entry::Occupied(first) => first.get().clone(),
                Entry::Vacant(free) => {
                    let (_open, watched) = watch::channel(());
                    free.insert(watched);
                    let in_flight = &self.in_flight;
                    return Turn {
                        in_flight,
                        key,
                        _open,
                    };
                }
            };
            let _ = first.changed().await;
        }
    }

    async fn buy(&self, call: &Call, key: Key) -> Option<Answer> {
        let answer = self.inner.answer(call).await?;
        if let Some(reply) = answer
            .result
            .as_ref()
            .ok()
            .filter(|reply| !call.is_order && self.is_usable(call, reply))
        {
            self.cache.put(key, reply).await;
        }
        Some(answer)
    }

    fn is_usable(&self, call: &Call, reply: &Reply) -> bool {
        if call.members.is_empty() {
            return matches!(
                self.task.read(&call.example, call.known(), reply),
                Reading::Answer(_)
            );
        }
        let members: Vec<_> = call.members.iter().map(|member| &member.item).collect();
        self.task.unpack(&members, reply).iter().any(Result::is_ok)
    }
}

impl Answerer for Cached {
    fn concurrency(&self) -> usize {
        self.inner.concurrency()
    }

    fn answer<'a>(&'a self, call: &'a Call) -> Local<'a, Option<Answer>> {
        Box::pin(self.ask(call))
    }
}
