//! `--create_gemini_cache`: the system message, stored at Google for as long as the run lasts.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail};
use labelmill_providers::{Client, FaultKind};
use serde_json::{Value, json};
use tokio::task::JoinHandle;
use tracing::{info, warn};

use super::Session;
use crate::job::Job;
use crate::output::Store;

/// Google stores nothing shorter.
const MIN_TOKENS: u64 = 1024;
const TRIES: u32 = 3;
/// The note that names a cache which is still to be deleted, so that a resume can do it after a crash.
const NOTE: &str = "gemini_cache";

pub struct GeminiCache {
    client: Arc<Client>,
    name: String,
    keep: bool,
    renewal: Option<JoinHandle<()>>,
}

impl GeminiCache {
    pub async fn create(session: &Session<'_>, job: &Job, client: Arc<Client>) -> Result<Self> {
        let (store, options) = (&session.store, &job.spending);
        let is_first = session.spending.gemini.borrow().is_empty();
        if let Some(Value::String(left)) = store.noted(NOTE).filter(|_| is_first) {
            // It has often expired by now.
            drop(client.delete_cache(&left).await);
        }
        let prompt = session.plan.task.preamble();
        let mut target = options.cache_pad_target_tokens.max(MIN_TOKENS);
        let (ttl, mut tries) = (options.gemini_ttl(), 0);
        let name = loop {
            tries += 1;
            match client
                .create_cache(&prompt.system_padded_to(target), ttl)
                .await
            {
                Ok(name) => break name,
                Err(fault)
                    if tries < TRIES
                        && let Some(minimum) = stated_minimum(&fault.message) =>
                {
                    // Our count of tokens is an estimate, so the minimum gets a margin.
                    target = target.max(minimum) * 5 / 4;
                }
                Err(fault)
                    if tries < TRIES
                        && !matches!(fault.kind, FaultKind::Fatal | FaultKind::Rejected) =>
                {
                    tokio::time::sleep(job.pacing.first_pause() * 2 * tries).await;
                }
                Err(fault) => bail!(
                    "cannot create the Gemini cache: {}. If it is too small for this model, raise \
                     --cache_pad_target_tokens; --no-create_gemini_cache goes on without one",
                    fault.message.trim_end_matches('.')
                ),
            }
        };
        info!("The system prompt is in the Gemini cache {name}");
        client.use_cache(&name);
        let keep = options.keep_gemini_cache;
        session.stop.check(store.note(
            NOTE,
            if keep {
                Value::Null
            } else {
                name.as_str().into()
            },
        ));
        let renewal = options
            .gemini_cache_ttl_autoupdate
            .then(|| tokio::task::spawn_local(renew(Arc::clone(&client), name.clone(), ttl)));
        let keys = json!({ "gemini_cache": { "name": name, "kept": keep } });
        session.stop.check(store.note("metrics_gemini", keys));
        Ok(Self {
            client,
            name,
            keep,
            renewal,
        })
    }

    pub async fn release(self, store: &Store) -> Result<()> {
        let Self {
            client,
            name,
            keep,
            renewal,
        } = self;
        renewal.inspect(JoinHandle::abort);
        if keep {
            info!(
                "The Gemini cache is kept until it expires; to use it: --gemini_cached_content {name}"
            );
            return Ok(());
        }
        match client.delete_cache(&name).await {
            Err(fault) if !matches!(fault.status, Some(403 | 404)) => {
                warn!(
                    "cannot delete the Gemini cache {name}, which is billed until it expires: {fault}"
                );
                Ok(())
            }
            _ => store.note(NOTE, Value::Null),
        }
    }
}

/// The model's minimum, which Google gives when it refuses a cache as too small.
fn stated_minimum(message: &str) -> Option<u64> {
    let (_, rest) = message.split_once("min_total_token_count")?;
    let mut numbers = rest.split(|letter: char| !letter.is_ascii_digit());
    numbers
        .find_map(|number| number.parse().ok())
        .filter(|minimum| *minimum <= 1 << 17)
}

/// Renews at half of the lifetime, and sooner after a failure.
async fn renew(client: Arc<Client>, name: String, ttl: Duration) {
    let mut pause = ttl / 2;
    loop {
        tokio::time::sleep(pause).await;
        let Err(fault) = client.renew_cache(&name, ttl).await else {
            pause = ttl / 2;
            continue;
        };
        warn!("cannot renew the Gemini cache {name}: {fault}");
        if matches!(fault.kind, FaultKind::Fatal | FaultKind::Rejected) {
            return;
        }
        pause = ttl / 8;
    }
}
