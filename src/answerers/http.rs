//! The answerer that sends each call to a provider as one paced request.

use std::sync::Arc;
use std::time::Instant;

use labelmill_providers::{Client, FaultKind};

use crate::engine::pace::{Feedback, Pacer};
use crate::engine::short_hash;
use crate::engine::{Answer, Answerer, Call, Local, Stop};
use crate::journal::Stamp;
use crate::prices::Price;

pub struct Http {
    pub client: Arc<Client>,
    pub pacer: Arc<Pacer>,
    pub price: Option<Price>,
    pub stop: Stop,
}

impl Http {
    async fn send(&self, call: &Call) -> Option<Answer> {
        loop {
            let permit = self
                .stop
                .unless(self.pacer.admit(call.tokens, call.is_retry))
                .await?;
            let prepared = self.client.prepare(&call.request);
            let request_hash = Some(short_hash(&prepared.hash()));
            let controls = Some(prepared.controls());
            let (sent, started) = (Stamp::now(), Instant::now());
            let limited = prepared.output_limit().map(|_| prepared.clone());
            let (mut result, hints) = self.client.send(prepared).await;
            if let (Some(sent), Err(fault)) = (&limited, &mut result) {
                self.client.blame_limit(sent, fault);
            }
            let feedback = match &result {
                Ok(reply) => Feedback::Answered {
                    tokens: reply.usage.total,
                },
                Err(fault) if fault.kind == FaultKind::RateLimited => Feedback::Refused {
                    retry_after: fault.retry_after,
                },
                Err(fault) if fault.kind == FaultKind::Timeout => Feedback::TimedOut,
                Err(_) => Feedback::Failed,
            };
            if result.is_ok() {
                self.pacer.learn_protocol(|| self.client.is_multiplexed());
            }
            permit.report(feedback, &hints);
            let result =
                result.and_then(|reply| crate::engine::refuse_cut_prompt(&call.request, reply));
            if !result
                .as_ref()
                .is_err_and(|fault| fault.kind == FaultKind::Adjusted)
            {
                let (duration, place) = (started.elapsed(), Some(Box::new(permit) as _));
                let answer = Answer {
                    request_hash,
                    controls,
                    place,
                    ..Answer::sent(result, sent, duration)
                };
                return Some(answer.priced(self.price));
            }
        }
    }
}

impl Drop for Http {
    fn drop(&mut self) {
        self.pacer.leave();
    }
}

impl Answerer for Http {
    fn concurrency(&self) -> usize {
        self.pacer.window()
    }

    fn answer<'a>(&'a self, call: &'a Call) -> Local<'a, Option<Answer>> {
        Box::pin(self.send(call))
    }
}
