//! A run's money: what it is likely to cost, whether the user agrees, and what must be wound up at its end.

use std::cell::RefCell;
use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;

use anyhow::{Result, bail, ensure};
use labelmill_providers::Endpoint;
use serde_json::{Map, Value};
use tracing::warn;

use super::estimate::Tokens;
use super::gemini::GeminiCache;
use super::workload::Workload;
use super::{CheckedJob, Engine, Estimate, Link, Model};
use crate::answerers::{Account, Budget, Ledger};
use crate::engine::Stop;
use crate::error::ErrorKind;
use crate::figures::{counted, dollars};
use crate::job::{Job, usage};
use crate::journal::{EmbeddingUsage, History};
use crate::output::Store;
use crate::paths::Artifacts;
use crate::prices::{self, Price, Prices};

/// The note that holds what the command's other runs had spent. A resume of this one alone counts it.
const SPENT_BY_OTHERS: &str = "spent_on_earlier_inputs";

/// What a model's price is looked up by.
pub struct Pricing {
    config: Map<String, Value>,
    file: Option<Prices>,
}

impl Pricing {
    pub fn new(job: &Job) -> Result<Self> {
        Ok(Self {
            config: job.config(),
            file: job
                .spending
                .prices
                .as_deref()
                .map(Prices::read)
                .transpose()?,
        })
    }

    pub fn find(&self, details: &Map<String, Value>) -> Option<(Price, String)> {
        prices::find(&self.config, details, self.file.as_ref())
    }
}

/// Refuses what this provider cannot do, before anything is written.
pub fn check_provider(job: &Job, endpoint: &Endpoint) -> Result<()> {
    let (options, provider) = (&job.spending, endpoint.provider());
    let wants_cache = options.create_gemini_cache || options.gemini_cached_content.is_some();
    if wants_cache
        && provider == "openrouter"
        && job.connection.model().to_lowercase().contains("gemini")
    {
        bail!(usage(
            "OpenRouter has no Gemini caches to create or name; use --openrouter_cache_control"
        ));
    }
    ensure!(
        !options.create_gemini_cache || endpoint.has_gemini_cache(),
        "{provider} has no Gemini caches; --create_gemini_cache needs --provider google or vertex"
    );
    if options.batch_api && endpoint.batch_limits().is_none() {
        bail!(usage(format!(
            "--batch_api needs OpenAI's or Anthropic's API, and {provider} has neither"
        )));
    }
    if options.keep_gemini_cache && !options.create_gemini_cache {
        warn!("--keep_gemini_cache does nothing without --create_gemini_cache");
    }
    Ok(())
}

/// Refuses a budget that could not be kept. For a paid run that has none, gives the estimate to approve.
pub fn check(plan: &CheckedJob, model: &Model, account: &Account) -> Result<Option<Estimate>> {
    let job = &plan.job;
    if job.orders.dry_run {
        return Ok(None);
    }
    if job.spending.max_cost.is_some() {
        return require_prices(model).map(|()| None);
    }
    let is_paid = |model: &Model| model.price().is_some_and(|(price, _)| price != Price::FREE);
    if job.spending.yes
        || !model
            .tiers()
            .chain(model.judge.as_deref())
            .chain(model.embedding_model())
            .any(is_paid)
    {
        return Ok(None);
    }
    let estimate = Estimate::of_run(plan, model)?;
    account.add_estimate(estimate.usd.unwrap_or(0.0));
    Ok(Some(estimate))
}

fn require_prices(model: &Model) -> Result<()> {
    let flags = [
        (Some(model), "--price"),
        (model.stronger.as_deref(), "--escalate_price"),
        (model.judge.as_deref(), "--judge_price"),
        (model.embedding_model(), "--embedder_price"),
    ];
    for (model, flag) in flags {
        if let Some(model) = model.filter(|one| one.endpoint().is_some() && one.price().is_none()) {
            let form = if flag == "--embedder_price" {
                "USD"
            } else {
                "IN,OUT"
            };
            bail!(usage(format!(
                "--max_cost needs a price, and none is known for {}. Give {flag} {form} in dollars for a \
                 million tokens, or --prices FILE",
                model.job.connection.model()
            )));
        }
    }
    Ok(())
}

/// Asks the client, if this run and the others of its command are expensive.
pub async fn approve(estimate: &Estimate, link: &Link) -> Result<()> {
    let Some(total) = link.account.unapproved_estimate() else {
        return Ok(());
    };
    let own = estimate.usd.unwrap_or(0.0);
    let mut message = format!(
        "{} may cost about {}",
        counted(estimate.rows as u64, "row"),
        dollars(&own.into())
    );
    if total - own >= 0.005 {
        let others = dollars(&(total - own).into());
        message += &format!(" on top of {others} for the other runs");
    }
    message += ", before any reasoning or retry";
    let answer = link.reporter.ask(message.clone(), total, false);
    match link.cancel.run_until_cancelled(answer).await {
        Some(true) => link.account.approve_estimate(total),
        Some(false) => bail!(ErrorKind::CostNotApproved.error(format!(
            "{message}, so nothing was sent. --max_cost USD sets a budget, --sample N tries a few rows, \
             and --yes skips the question"
        ))),
        None => bail!(ErrorKind::Cancelled.error("interrupted; nothing was sent")),
    }
    Ok(())
}

/// Counts what a run that will go on has spent so far, before any run of the engine's group can spend it again.
pub fn count_earlier(engine: &Engine, job: &Job, log: &Path) {
    let goes_on = job.spending.max_cost.is_some() && !job.orders.overwrite;
    // A log that cannot be read fails its own run.
    if let Some(account) = engine.account.as_ref().filter(|_| goes_on)
        && let Ok(history) = History::read(log)
    {
        account.count_earlier(log, history.budgeted_cost());
    }
}

/// What a session may spend, and what it has open at a provider.
pub struct Spending {
    pub budget: Option<Rc<Budget>>,
    pub gemini: RefCell<Vec<GeminiCache>>,
    fingerprint: String,
}

impl Spending {
    /// Prices the log's earlier attempts, and counts them against the budget.
    pub fn open(
        plan: &CheckedJob,
        files: Option<&Artifacts>,
        model: &Model,
        store: &Store,
        account: &Arc<Account>,
    ) -> Result<Self> {
        if let Some((price, _)) = model.price() {
            store.price_earlier(price);
        }
        let jobs = Ledger::named(|note| store.noted(note));
        if !jobs.is_empty() && !model.tiers().any(|model| model.job.spending.batch_api) {
            warn!(
                "without --batch_api, the answers of batch job {} are not collected",
                jobs.join(", ")
            );
        }
        let mut spending = Self {
            budget: None,
            gemini: RefCell::default(),
            fingerprint: plan.configuration().fingerprint(),
        };
        let Some(max_cost) = plan.job.spending.max_cost else {
            return Ok(spending);
        };
        let earlier = spent_earlier(plan, model, store)?;
        if let Some(files) = files {
            account.count_earlier(&files.log, earlier);
        }
        let budget = Budget::new(Arc::clone(account), max_cost, earlier);
        let noted = store.noted(SPENT_BY_OTHERS).and_then(|usd| usd.as_f64());
        account.charge((noted.unwrap_or(0.0) - budget.spent_by_others()).max(0.0));
        spending.budget = Some(budget.into());
        spending.note_others(store)?;
        Ok(spending)
    }

    fn note_others(&self, store: &Store) -> Result<()> {
        match self.budget.as_ref().map(|budget| budget.spent_by_others()) {
            Some(usd) if usd > 1e-9 => store.note(SPENT_BY_OTHERS, usd.into()),
            _ => Ok(()),
        }
    }

    /// The record of one model's batch jobs.
    pub fn ledger(&self, model: &Model, store: &Rc<Store>) -> Ledger {
        Ledger {
            store: Rc::clone(store),
            owner: format!("{} {}", model.job.connection.model(), self.fingerprint),
        }
    }

    /// Deletes the Gemini caches and the batch jobs that are done with, and says which jobs are left.
    pub async fn close(&self, model: &Model, store: &Rc<Store>, stop: &Stop, is_whole: bool) {
        stop.check(self.note_others(store));
        for cache in self.gemini.take() {
            stop.check(cache.release(store).await);
        }
        let jobs = Ledger::named(|note| store.noted(note));
        if !jobs.is_empty() && is_whole {
            stop.check(Ledger::clear(store));
        } else if !jobs.is_empty() {
            warn!(
                "batch job {} is left at the provider, which runs it to its end and bills it; --resume, with the \
                 flags that chose its rows, collects the answers",
                jobs.join(", ")
            );
        }
        for tier in model.tiers() {
            if let Some(client) = tier.client() {
                stop.check(self.ledger(tier, store).delete_finished(&client).await);
            }
        }
    }
}

/// The dollars of the log's attempts, and those set aside for its open batch jobs.
fn spent_earlier(plan: &CheckedJob, model: &Model, store: &Store) -> Result<f64> {
    let totals = store.totals();
    let known = totals.budgeted_cost()
        + EmbeddingUsage::of(store.noted(EmbeddingUsage::NOTE)).usd()
        + Ledger::reserved(store, &Ledger::all(store));
    let price = model.tiers().filter_map(Model::price).last();
    let Some((price, _)) = price.filter(|_| totals.unbudgeted() > 0) else {
        return Ok(known);
    };
    let each = match totals.mean_cost() {
        Some(mean) => mean,
        None => Tokens::of_model(plan, model, Workload::whole(1))?.cost(price),
    };
    warn!(
        "the cost of {} is unknown; the budget counts {} each",
        counted(totals.unbudgeted(), "earlier request"),
        dollars(&each.into())
    );
    Ok(known + each * totals.unbudgeted() as f64)
}
