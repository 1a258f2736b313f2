//! Wraps a model's answerer in those that save money. From the outside in: packing or files, the response
//! cache, the warm-up, the budget, and then single requests or batch jobs.

use std::rc::Rc;
use std::sync::Arc;

use anyhow::{Context, Result};
use serde_json::json;

use super::estimate::Tokens;
use super::gemini::GeminiCache;
use super::workload::Workload;
use super::{CheckedJob, Model, Session, facts};
use crate::answerers::{
    Attaching, BatchJobs, Budgeted, Cached, Expected, JobSettings, Ledger, Packer, Projected,
    ResponseCache, Warmup,
};
use crate::engine::Answerer;
use crate::job::Job;
use crate::prices::Price;

/// With batch jobs, the most rows that wait at once, and the most memory that their texts may take.
const MAX_OPEN: usize = 5_000;
const MAX_OPEN_BYTES: u64 = 1 << 25;
/// The most bytes of requests in one job, which is held twice while it is uploaded.
const MAX_JOB_BYTES: usize = 12 << 20;

/// What answers a pass's calls.
pub struct Stack {
    pub answerer: Rc<dyn Answerer>,
    /// Set if batch jobs are at its bottom.
    pub jobs: Option<BatchJobs>,
}

impl From<Rc<dyn Answerer>> for Stack {
    fn from(answerer: Rc<dyn Answerer>) -> Self {
        let jobs = None;
        Self { answerer, jobs }
    }
}

impl Session<'_> {
    /// As many of `due` slots as this call may still ask.
    pub fn allowed(&self, due: usize) -> Workload {
        Workload::whole(due.min(self.allowance.get()))
    }

    /// What answers this run's calls to `model`, which are for `workload` at most.
    pub async fn answerer(&self, model: &Model, workload: Workload) -> Result<Stack> {
        let (plan, stop) = (self.plan, &self.stop);
        if let Some(tasks) = &model.tasks {
            return Ok(self.in_containers(tasks, model).await?.into());
        }
        if let Some(harness) = &model.harness {
            return Ok(self.harnessed(harness).await?.into());
        }
        let Some(client) = model.client() else {
            return Ok(self.offline().await?.into());
        };
        let (job, options) = (&model.job, &model.job.spending);
        let cache = options
            .response_cache
            .as_deref()
            .map(ResponseCache::open)
            .transpose()?;
        if options.create_gemini_cache {
            let made = GeminiCache::create(self, job, Arc::clone(&client)).await?;
            self.spending.gemini.borrow_mut().push(made);
        }
        let jobs = options.batch_api.then(|| self.jobs_of(model)).transpose()?;
        let sender = match &jobs {
            Some(jobs) => Rc::new(jobs.clone()),
            None => model.http(stop)?,
        };
        let tokens = Tokens::of_model(plan, model, workload)?;
        let mut inner = self.metered(model, sender, jobs.clone(), tokens, workload.slots());
        if job.warms_up() {
            inner = self.warmed(job.clone(), inner);
        }
        if let Some(cache) = cache {
            inner = Rc::new(Cached {
                inner,
                client,
                task: Arc::clone(&plan.task),
                cache,
                in_flight: Default::default(),
                ordered: Default::default(),
            });
        }
        if let Some((files, endpoint)) = plan.files.as_ref().zip(model.endpoint()) {
            let (roots, media) = (files.roots.clone(), endpoint.media());
            inner = Rc::new(Attaching::new(
                inner,
                roots,
                media,
                options.batch_api,
                stop.clone(),
            ));
        }
        if options.prompt_batch_size > 1 {
            inner = Rc::new(Packer {
                inner,
                task: Arc::clone(&plan.task),
                store: Rc::clone(&self.store),
                policy: self.policy(model),
                stop: stop.clone(),
                size: options.prompt_batch_size,
                samples: job.rows.num_samples as usize,
                state: Default::default(),
            });
        }
        Ok(Stack {
            answerer: inner,
            jobs,
        })
    }

    /// Holds `inner` to `--max_cost`, or else watches that its `slots` do not cost far more than `tokens` would.
    pub fn metered(
        &self,
        model: &Model,
        inner: Rc<dyn Answerer>,
        jobs: Option<BatchJobs>,
        tokens: Tokens,
        slots: usize,
    ) -> Rc<dyn Answerer> {
        let Some((client, (price, _))) = model.client().zip(model.price()) else {
            return inner;
        };
        let (stop, answer_tokens) = (self.stop.clone(), tokens.output / slots.max(1) as u64);
        match self.spending.budget.clone() {
            _ if price == Price::FREE => inner,
            Some(budget) => Rc::new(Budgeted::new(inner, jobs, budget, client, price, stop)),
            None if self.plan.job.spending.yes => inner,
            None => Rc::new(Projected::new(
                inner,
                Expected {
                    price,
                    usd: tokens.cost(price),
                    rows: slots,
                    answer_tokens,
                },
                jobs,
                Arc::clone(&self.link.account),
                self.link.reporter.clone(),
                stop,
            )),
        }
    }

    fn warmed(&self, job: Job, inner: Rc<dyn Answerer>) -> Rc<dyn Answerer> {
        let (store, stop) = (Rc::clone(&self.store), self.stop.clone());
        let delay = job.spending.warmup_delay();
        Rc::new(Warmup::new(
            inner,
            delay,
            self.stop.clone(),
            move |written| {
                if written > 0 {
                    tracing::info!(
                        "The first request wrote {written} tokens to the cache; pausing {delay:?} while it settles"
                    );
                }
                let keys = json!({ "cache_warmup": facts::of_warmup(&job, Some(written)) });
                stop.check(store.note("metrics_warmup", keys));
            },
        ))
    }

    fn jobs_of(&self, model: &Model) -> Result<BatchJobs> {
        let client = model.client().context("the model is not connected")?;
        let ledger = self.spending.ledger(model, &self.store);
        ledger.extend_to(self.plan.slots().count())?;
        // A cascade's other model collects its own.
        if !self.plan.job.is_cascade() && ledger.own() != Ledger::all(&self.store) {
            tracing::warn!(
                "a batch job was submitted under other settings, so its answers are not used here"
            );
        }
        let limits = client.endpoint().batch_limits();
        let mut limits = limits.context("this provider has no batch jobs")?;
        limits.bytes = limits.bytes.min(MAX_JOB_BYTES);
        BatchJobs::new(JobSettings {
            limits,
            client,
            ledger,
            price: model.price().map(|(price, _)| price),
            stop: self.stop.clone(),
            max_open: max_open(self.plan),
            patience: self.plan.job.pacing.patience(),
            first_pause: self.plan.job.pacing.first_pause(),
        })
    }
}

fn max_open(plan: &CheckedJob) -> usize {
    // A row that waits holds its text as cells, as parts, and twice as a request.
    let each = 4 * plan.dataset.text_chars() / plan.dataset.len().max(1) as u64;
    (MAX_OPEN_BYTES / each.max(1)).clamp(1, MAX_OPEN as u64) as usize
}
