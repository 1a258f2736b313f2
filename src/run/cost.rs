//! A run's money: what it is likely to cost, whether the user agrees, and what must be wound up at its end.

use std::cell::RefCell;
use std::io::{IsTerminal, Write};
use std::rc::Rc;

use anyhow::{Result, bail, ensure};
use labelmill_providers::Endpoint;
use serde_json::{Map, Value};
use tracing::warn;

use super::gemini::GeminiCache;
use super::preview::{self, Estimate};
use super::{Context, Model, Plan};
use crate::answerers::{Budget, Ledger};
use crate::engine::Stop;
use crate::figures::{counted, dollars};
use crate::job::{Job, usage};
use crate::output::Store;
use crate::prices::{self, Price, Prices};
use crate::record::TaskKind;

/// On a terminal, a run with no budget asks before it spends more dollars than this.
const ASK_ABOVE: f64 = 10.0;
/// The note that holds what the command had spent on other inputs before this one.
const SPENT_BEFORE: &str = "spent_on_earlier_inputs";

/// What a model's price is looked up by.
pub struct Pricing {
    config: Map<String, Value>,
    file: Option<Prices>,
}

impl Pricing {
    pub fn new(spec: &Job) -> Result<Self> {
        Ok(Self {
            config: spec.config(),
            file: spec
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
pub fn check_provider(spec: &Job, endpoint: &Endpoint) -> Result<()> {
    let (options, provider) = (&spec.spending, endpoint.provider());
    let wants_cache = options.create_gemini_cache || options.gemini_cached_content.is_some();
    if wants_cache
        && provider == "openrouter"
        && spec.connection.model().to_lowercase().contains("gemini")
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

/// Refuses a budget that could not be kept, and asks before a dear run that has none.
pub fn approve(plans: &[Plan], model: &Model, context: &Context) -> Result<()> {
    let Some(Plan { spec, dataset, .. }) = plans.first() else {
        return Ok(());
    };
    if spec.spending.prompt_batch_size > 1 && dataset.kind() == TaskKind::Problem {
        bail!(usage(
            "problems are asked one at a time: drop --prompt_batch_size"
        ));
    }
    if spec.spending.max_cost.is_some() {
        let Some(name) = model.unpriced().map(|model| model.spec.connection.model()) else {
            return Ok(());
        };
        let flag = match name {
            _ if model
                .tiers()
                .all(|tier| tier.endpoint().is_none() || tier.price().is_some()) =>
            {
                "--judge_price IN,OUT in dollars for a million tokens, or "
            }
            _ if name == spec.connection.model() => {
                "--price IN,OUT in dollars for a million tokens, or "
            }
            _ => "--escalate_price IN,OUT in dollars for a million tokens, or ",
        };
        bail!(usage(format!(
            "--max_cost needs a price, and none is known for {name}. Give {flag}--prices FILE"
        )));
    }
    let is_attended = std::io::stdin().is_terminal() && std::io::stderr().is_terminal();
    let is_paid = |model: &&Model| model.endpoint().is_some() && is_attended && !spec.spending.yes;
    let (mut rows, mut usd) = (0, 0.0);
    let asked = model.tiers().chain(model.judge.as_deref()).filter(is_paid);
    for (one, (price, _)) in asked.filter_map(|one| Some((one, one.price()?))) {
        let is_judge = model
            .judge
            .as_deref()
            .is_some_and(|judge| std::ptr::eq(judge, one));
        rows = 0;
        for plan in plans {
            let (_, due) = preview::due(plan)?;
            let tokens = if is_judge {
                Estimate::of_judge(plan, due)
            } else {
                Estimate::new(plan, one, due)?
            };
            (rows, usd) = (rows + due, usd + tokens.cost(price));
        }
    }
    // A matrix of cheap runs can be dear.
    let earlier = context.unasked.get();
    if usd == 0.0 || earlier + usd <= ASK_ABOVE {
        context.unasked.set(earlier + usd);
        return Ok(());
    }
    let on_top = match earlier > 0.0 {
        true => format!(
            " on top of {} for the runs before",
            dollars(&earlier.into())
        ),
        false => String::new(),
    };
    let (rows, usd, mut answer) = (
        counted(rows as u64, "row"),
        dollars(&usd.into()),
        String::new(),
    );
    write!(
        std::io::stderr(),
        "{rows} may cost about {usd}{on_top}, before any reasoning or retry. Go on? [y/N] "
    )?;
    std::io::stdin().read_line(&mut answer)?;
    ensure!(
        matches!(answer.trim().to_lowercase().as_str(), "y" | "yes"),
        "nothing was sent. --max_cost USD sets a budget, --sample N tries a few rows, and --yes skips the question"
    );
    context.unasked.set(0.0);
    Ok(())
}

/// The likely cost of some of a plan's slots, as a phrase.
pub fn forecast(plan: &Plan, model: &Model, slots: usize) -> Result<String> {
    let mut text = forecast_alone(model, "--price", || Estimate::new(plan, model, slots))?;
    if let Some(stronger) = &model.stronger {
        text += "; then, if every row were escalated, ";
        text += &forecast_alone(stronger, "--escalate_price", || {
            Estimate::new(plan, stronger, slots)
        })?;
    }
    if let Some(judge) = &model.judge {
        text += "; for the judge, ";
        text += &forecast_alone(judge, "--judge_price", || {
            Ok(Estimate::of_judge(plan, slots))
        })?;
    }
    Ok(text)
}

/// `flag` is the one that gives this model's price.
fn forecast_alone(
    model: &Model,
    flag: &str,
    tokens: impl Fn() -> Result<Estimate>,
) -> Result<String> {
    Ok(match model.price() {
        None if model.harness.is_some() => "known only if the harness reports it".to_owned(),
        None => format!("unknown ({flag} IN,OUT gives the dollars for a million tokens)"),
        Some((Price::FREE, _)) => "nothing".to_owned(),
        Some((price, source)) => format!(
            "about {}, at ${} in and ${} out for a million tokens ({})",
            dollars(&tokens()?.cost(price).into()),
            prices::rounded(price.input),
            prices::rounded(price.output),
            if source == "--price" { flag } else { &source },
        ),
    })
}

/// What a session may spend, and what it has open at a provider.
pub struct Purse {
    pub budget: Option<Rc<Budget>>,
    pub gemini: RefCell<Vec<GeminiCache>>,
}

impl Purse {
    /// Prices the log's earlier attempts, and counts them against the budget.
    pub fn open(plan: &Plan, model: &Model, store: &Store) -> Result<Self> {
        model
            .price()
            .inspect(|(price, _)| store.price_earlier(*price));
        let jobs = Ledger::named(|note| store.noted(note));
        if !jobs.is_empty() && !model.tiers().any(|model| model.spec.spending.batch_api) {
            warn!(
                "without --batch_api, the answers of batch job {} are not collected",
                jobs.join(", ")
            );
        }
        let budget = plan.spec.spending.max_cost.map(Budget::new);
        if let Some(budget) = &budget {
            if plan.spent_before.get() > 0.0 {
                store.note(SPENT_BEFORE, plan.spent_before.get().into())?;
            }
            let before = store
                .noted(SPENT_BEFORE)
                .and_then(|usd| usd.as_f64())
                .unwrap_or(0.0);
            let (totals, mut each) = (store.totals(), 0.0);
            if let Some((price, _)) = model
                .tiers()
                .filter_map(Model::price)
                .last()
                .filter(|_| totals.without_cost() > 0)
            {
                each = totals.mean_cost().map_or_else(
                    || Estimate::new(plan, model, 1).map(|one| one.cost(price)),
                    Ok,
                )?;
                let requests = counted(totals.without_cost(), "earlier request");
                warn!(
                    "the cost of {requests} is unknown; the budget counts {} each",
                    dollars(&each.into())
                );
            }
            budget
                .spent
                .set(before + totals.all_known_cost() + each * totals.without_cost() as f64);
        }
        Ok(Self {
            budget,
            gemini: RefCell::default(),
        })
    }

    /// Deletes the Gemini caches, and says which batch jobs are left. Gives the dollars spent under the budget.
    pub async fn close(&self, store: &Store, stop: &Stop, is_whole: bool) -> f64 {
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
        self.budget
            .as_ref()
            .map_or(0.0, |budget| budget.spent.get())
    }
}
