//! Sends the first request alone, so that the others find its prompt in the provider's cache.

use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

use tokio::sync::Mutex;
use tokio::time::Instant;

use crate::engine::{Answer, Answerer, Call, Local, Stop};

pub struct Warmup {
    inner: Rc<dyn Answerer>,
    /// The pause after a first request that wrote a cache.
    delay: Duration,
    stop: Stop,
    /// Told how many tokens the first reply wrote.
    on_warm: Box<dyn Fn(u64)>,
    first: Mutex<()>,
    ready_at: Cell<Option<Instant>>,
}

impl Warmup {
    pub fn new(
        inner: Rc<dyn Answerer>,
        delay: Duration,
        stop: Stop,
        on_warm: impl Fn(u64) + 'static,
    ) -> Self {
        Self {
            inner,
            delay,
            stop,
            on_warm: Box::new(on_warm),
            first: Mutex::default(),
            ready_at: None.into(),
        }
    }

    async fn ask(&self, call: &Call) -> Option<Answer> {
        let turn = self.stop.unless(self.first.lock()).await?;
        if let Some(ready_at) = self.ready_at.get() {
            drop(turn);
            self.stop.unless(tokio::time::sleep_until(ready_at)).await?;
            return self.inner.answer(call).await;
        }
        let answer = self.inner.answer(call).await?;
        if let Ok(reply) = &answer.result {
            let written = reply.usage.cache_written;
            self.ready_at.set(Some(
                Instant::now()
                    + if written > 0 {
                        self.delay
                    } else {
                        Duration::ZERO
                    },
            ));
            (self.on_warm)(written);
        }
        Some(answer)
    }
}

impl Answerer for Warmup {
    fn concurrency(&self) -> usize {
        self.inner.concurrency()
    }

    fn answer<'a>(&'a self, call: &'a Call) -> Local<'a, Option<Answer>> {
        match self.ready_at.get() {
            Some(ready_at) if ready_at <= Instant::now() => self.inner.answer(call),
            _ => Box::pin(self.ask(call)),
        }
    }
}
