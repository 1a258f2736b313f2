//! Embeddings from a provider: paced, retried, held to the budget, and saved as they come.

use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use labelmill_learn::Embedding;
use labelmill_providers::{Client, Embeddings, Fault, FaultKind, RateHints};

use tokio::task::JoinSet;

use super::cache::Cache;
use super::keyed;
use crate::answerers::Budget;
use crate::engine::Stop;
use crate::engine::pace::{Feedback, Pacer};
use crate::job::Pacing;
use crate::journal::EmbeddingUsage;
use crate::output::Store;
use crate::prices::Price;
use crate::run::{Model, Session};

const MAX_TEXTS: usize = 256;
/// A request's texts stay far below every provider's limit of tokens.
const MAX_BYTES: usize = 50_000;
/// The most tokens that a model adds to a text.
const FRAME_TOKENS: usize = 8;
const MAX_PAUSE: Duration = Duration::from_secs(60);

struct Sender {
    client: Arc<Client>,
    pacer: Arc<Pacer>,
    pacing: Pacing,
    price: Option<Price>,
    budget: Option<Rc<Budget>>,
    store: Rc<Store>,
    cache: Rc<Cache>,
    stop: Stop,
}

/// Hands the embeddings of `texts` to `keep` as they come, until all are there or the run stops.
pub async fn embed(
    session: &Session<'_>,
    model: &Model,
    texts: Vec<String>,
    cache: &Rc<Cache>,
    mut keep: impl FnMut(Vec<(u128, Embedding)>),
) -> Result<()> {
    let (client, pacer) = model
        .client()
        .zip(model.pacer())
        .context("the embedder is not connected")?;
    let max_texts = client
        .endpoint()
        .max_embedding_texts()
        .unwrap_or(1)
        .min(MAX_TEXTS);
    let sender = Rc::new(Sender {
        client,
        pacer,
        pacing: model.job.pacing.clone(),
        price: model.price().map(|(price, _)| price),
        budget: session.spending.budget.clone(),
        store: Rc::clone(&session.store),
        cache: Rc::clone(cache),
        stop: session.stop.clone(),
    });
    let (mut texts, mut requests) = (texts.into_iter().peekable(), JoinSet::new());
    loop {
        while requests.len() < sender.pacer.window().max(1)
            && texts.peek().is_some()
            && !sender.stop.is_ordered()
        {
            let (mut batch, mut bytes) = (Vec::new(), 0);
            while let Some(text) = texts.next_if(|_| batch.len() < max_texts && bytes < MAX_BYTES) {
                bytes += text.len();
                batch.push(text);
            }
            let sender = Rc::clone(&sender);
            requests.spawn_local(async move { sender.stop.check(sender.embed(&batch).await) });
        }
        match requests.join_next().await {
            Some(embedded) => keep(embedded?.unwrap_or_default()),
            None => return Ok(()),
        }
    }
}

impl Sender {
    /// Nothing, if the run stops first.
    async fn embed(&self, texts: &[String]) -> Result<Vec<(u128, Embedding)>> {
        let (mut failures, mut pause) = (0, self.pacing.first_pause());
        let give_up = tokio::time::Instant::now() + self.pacing.patience();
        loop {
            let fault = match self.send(texts, failures > 0).await? {
                None => return Ok(Vec::new()),
                Some(Ok(embedded)) => return Ok(embedded),
                Some(Err(fault)) => fault,
            };
            let is_hopeless = match fault.kind {
                FaultKind::Adjusted => continue,
                FaultKind::RateLimited => tokio::time::Instant::now() > give_up,
                FaultKind::Fatal | FaultKind::Rejected | FaultKind::Filtered => true,
                _ => {
                    failures += 1;
                    failures >= self.pacing.max_retries
                }
            };
            if is_hopeless {
                bail!("the embedder: {fault}");
            }
            let wait = fault
                .retry_after
                .unwrap_or(pause)
                .max(Duration::from_millis(50));
            self.stop.unless(tokio::time::sleep(wait)).await;
            pause = (2 * pause).min(MAX_PAUSE);
        }
    }

    /// One request, whose vectors and cost are saved before another takes its place. `None` if the run stops first.
    async fn send(
        &self,
        texts: &[String],
        is_retry: bool,
    ) -> Result<Option<Result<Vec<(u128, Embedding)>, Fault>>> {
        // A token has at least one byte, and usually about four.
        let max_tokens = texts
            .iter()
            .map(|text| text.len() + FRAME_TOKENS)
            .sum::<usize>() as u64;
        let cost = |tokens| self.price.map(|price| price.of_tokens(tokens, 0));
        let _reservation = match &self.budget {
            Some(budget) => match budget
                .reserve(cost(max_tokens).unwrap_or(0.0), &self.stop)
                .await
            {
                None => return Ok(None),
                reservation => reservation,
            },
            None => None,
        };
        let Some(permit) = self
            .stop
            .unless(self.pacer.admit(max_tokens / 4, is_retry))
            .await
        else {
            return Ok(None);
        };
        let words: Vec<&str> = texts.iter().map(String::as_str).collect();
        let result = self.client.embed(&words, None).await;
        let (feedback, tokens) = match &result {
            Ok(Embeddings { usage, .. }) => (
                Feedback::Answered {
                    tokens: usage.input,
                },
                usage.input.unwrap_or(max_tokens),
            ),
            Err(fault) => match fault.kind {
                FaultKind::RateLimited => (
                    Feedback::Refused {
                        retry_after: fault.retry_after,
                    },
                    0,
                ),
                // The provider may have done the work, and billed it.
                FaultKind::Timeout => (Feedback::TimedOut, max_tokens),
                FaultKind::Connection | FaultKind::BadResponse => {
                    (Feedback::Failed, fault.usage.input.unwrap_or(max_tokens))
                }
                _ => (Feedback::Failed, 0),
            },
        };
        permit.report(feedback, &RateHints::default());
        let mut usage = EmbeddingUsage::of(self.store.noted(EmbeddingUsage::NOTE));
        usage.requests += 1;
        usage.tokens += tokens;
        if let Some(usd) = cost(tokens) {
            *usage.cost_usd.get_or_insert(0.0) += usd;
            self.budget.iter().for_each(|budget| budget.charge(usd));
        }
        self.store
            .note(EmbeddingUsage::NOTE, serde_json::to_value(usage)?)?;
        let embedded = result.map(|reply| keyed(texts, &reply.vectors));
        if let Ok(embedded) = &embedded {
            self.cache.put(embedded)?;
        }
        Ok(Some(embedded))
    }
}
