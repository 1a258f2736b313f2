//! One output being written: its store, its passes and its end.

use std::cell::{Cell, RefCell};
use std::collections::HashSet;
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use tracing::{info, warn};

use super::cost::{self, Purse};
use super::progress::Progress;
use super::validator::Validator;
use super::{
    Context, Finished, Model, Plan, Selection, facts, grading, interrupt, naming, score, shard, trials,
};
use crate::control::Beacon;
use crate::engine::{self, Answerer, Job, Pass, Policy, Reason, Rules, Stop, Tier};
use crate::figures::counted;
use crate::paths::Artifacts;
use crate::record::{Example, Slot, Status, UNCLASSIFIED};
use crate::spec::{Configuration, LogDetail};
use crate::store::{Heading, History, Lock, State, States, Store, Survey};

const TICK: Duration = Duration::from_millis(100);
/// How many IDs a message lists.
const NAMED: usize = 10;

pub struct Session<'a> {
    pub plan: &'a Plan,
    pub files: Artifacts,
    pub store: Rc<Store>,
    pub stop: Stop,
    /// Where every slot stands, kept up to date as passes go.
    pub states: Rc<RefCell<States>>,
    /// The slots that failed in a way that asking again will not mend.
    refused: Rc<RefCell<HashSet<Slot>>>,
    pub purse: Purse,
    heading: Heading,
    validator: Option<Rc<Validator>>,
    /// What is left of `--max_new`.
    allowance: Cell<usize>,
    /// Before the lock, so that its files are gone when that is free.
    pub beacon: Beacon,
    _lock: Lock,
}

/// How far the asking again has got.
#[derive(Default)]
pub struct Rounds {
    retries: u32,
    unclassified: Option<Selection>,
}

impl<'a> Session<'a> {
    /// Takes the output and finds what is left to do. Nothing is sent yet.
    pub async fn open(plan: &'a Plan, files: &Artifacts, model: &Model, context: &Context) -> Result<Self> {
        let orders = &plan.spec.orders;
        let lock = Lock::acquire(&files.csv)?;
        let validator = Validator::start(plan, model).await?.map(Rc::new);
        let resumed = shard::resumes(plan, files)?;
        if resumed {
            review_changes(plan, files, &History::read(&files.log)?)?;
        } else {
            trials::clear(plan, files)?;
            naming::clear(files, orders.overwrite)?;
        }
        naming::console_copy(files).inspect(|copy| crate::console::copy_to(copy));
        let (store, survey) = Store::open(files, &plan.dataset, plan.store_options())?;
        review(plan, files, &survey)?;
        let heading = Heading {
            model_details: model.details.clone(),
            run_config: plan.config.clone(),
            argv: context.argv.iter().map(|word| model.mask(word)).collect(),
            resumed,
        };
        // The settings go in first, so that an output never exists without them.
        store.start(&heading, facts::of_plan(plan))?;
        shard::note(plan, &store)?;
        let states = store.restore(survey)?;
        Ok(Self {
            plan,
            files: files.clone(),
            purse: Purse::open(plan, model, &store)?,
            store: store.into(),
            stop: Stop::default(),
            states: RefCell::new(states).into(),
            refused: Rc::default(),
            heading,
            validator,
            allowance: orders.max_new.unwrap_or(usize::MAX).into(),
            beacon: Beacon::new(&files.csv),
            _lock: lock,
        })
    }

    /// The first pass, and those of `--repeat_unclassified`.
    pub async fn work(&self, model: &Model) -> Result<()> {
        let plan = self.plan;
        let mut slots = self.select(|slot, state| plan.wants(slot, state));
        let (all, due) = (plan.slots().count(), slots.len());
        if due == 0 {
            info!("Nothing is left to ask for {}", self.files.csv.display());
        } else {
            let part = if due < all { format!(" of {all}") } else { String::new() };
            let to = model.describe();
            info!(
                "Sending {}{part} to {to}; the output is {}. Cost: {}",
                counted(due as u64, "row"),
                self.files.csv.display(),
                cost::forecast(plan, model, due.min(self.allowance.get()))?
            );
        }
        if due == 0 && !plan.spec.orders.repeat_unclassified {
            return Ok(());
        }
        let answerer = self.answerer(model).await?;
        let mut rounds = Rounds::default();
        loop {
            self.pass(&answerer, &slots, self.policy(model)).await?;
            match self.again(&mut rounds) {
                Some(again) => slots = again,
                None => return Ok(()),
            }
        }
    }

    /// The slots for the next pass of `--task_retries`, or else of `--repeat_unclassified`.
    pub fn again(&self, rounds: &mut Rounds) -> Option<Selection> {
        let (plan, options) = (self.plan, &self.plan.spec.experiment);
        if self.stop.is_ordered() {
            return None;
        }
        if rounds.retries < options.task_retries {
            let hopeless =
                |slot| options.task_retry_on_recoverable_only && self.refused.borrow().contains(&slot);
            let slots =
                self.select(|slot, state| state == State::Failed && plan.allows(slot) && !hopeless(slot));
            if slots.len() > 0 {
                rounds.retries += 1;
                info!("Asking again for {}", counted(slots.len() as u64, "failed row"));
                return Some(slots);
            }
        }
        if !plan.spec.orders.repeat_unclassified {
            return None;
        }
        let slots = self
            .select(|slot, state| matches!(state, State::Unclassified | State::Failed) && plan.allows(slot));
        let as_it_should_be = |slot: Slot| plan.dataset.gold(slot.row).eq_ignore_ascii_case(UNCLASSIFIED);
        if slots.iter().all(as_it_should_be) || rounds.unclassified.as_ref() == Some(&slots) {
            return None;
        }
        *rounds = Rounds { retries: 0, unclassified: Some(slots.clone()) };
        info!("Asking again for {}", counted(slots.len() as u64, "unclassified row"));
        Some(slots)
    }

    /// The run's slots for which `wanted` holds, as they stand now.
    pub fn select(&self, wanted: impl Fn(Slot, State) -> bool) -> Selection {
        let states = self.states.borrow();
        Selection::of(self.plan.slots().filter(|slot| wanted(*slot, states.get(*slot))))
    }

    pub fn policy(&self, model: &Model) -> Policy {
        let spec = &self.plan.spec;
        let validation = self.validator.as_ref().map(|_| spec.validation.validator_exhausted_policy);
        Policy {
            rules: Rules { max_attempts: spec.pacing.max_retries.max(1), validation },
            first_pause: spec.pacing.first_pause(),
            // A job's items fail together, and a probe would be a job of its own. A harness that
            // crashes is no provider that is down.
            patience: (!spec.tools.timeout_probe
                && !model.spec.spending.batch_api
                && model.harness.is_none())
            .then(|| spec.pacing.patience()),
            timeout: model.spec.pacing.timeout(),
            // The baseline is sent no prompt.
            full_log: spec.logging.prompt_log_detail == LogDetail::Full && model.endpoint().is_some(),
            proven: self.store.totals().answered(),
        }
    }

    /// Runs a selection of slots through an answerer, and brings the output up to date.
    pub async fn pass(&self, answerer: &Rc<dyn Answerer>, slots: &Selection, policy: Policy) -> Result<()> {
        self.pass_as(None, answerer, slots, policy).await
    }

    /// [`Self::pass`], as a tier of a cascade if one is given.
    pub async fn pass_as(
        &self,
        tier: Option<Tier>,
        answerer: &Rc<dyn Answerer>,
        slots: &Selection,
        policy: Policy,
    ) -> Result<()> {
        let count = slots.len().min(self.allowance.get());
        self.allowance.update(|allowance| allowance - count);
        self.drive(tier, answerer, self.jobs(slots.iter().take(count))?, count, policy).await;
        if count < slots.len() {
            let message = format!(
                "stopped after {}, as --max_new says",
                counted(self.plan.spec.orders.max_new.unwrap_or(0) as u64, "new answer")
            );
            self.stop.order(Reason::Limit { message, raise: Vec::new() });
        }
        self.store.settle()
    }

    /// Works through `count` jobs, with progress shown and the store's chores done.
    pub async fn drive(
        &self,
        tier: Option<Tier>,
        answerer: &Rc<dyn Answerer>,
        jobs: impl Iterator<Item = Result<Job>>,
        count: usize,
        policy: Policy,
    ) {
        let progress =
            Rc::new(RefCell::new(Progress::start(count as u64, self.plan.spec.experiment.run_id.clone())));
        let (states, watched) = (Rc::clone(&self.states), Rc::clone(&progress));
        let refused = Rc::clone(&self.refused);
        let pass = Pass {
            prompt: Rc::clone(&self.plan.prompt),
            answerer: Rc::clone(answerer),
            checker: self.validator.clone().map(|validator| validator as _),
            grader: self.plan.grader.clone(),
            store: Rc::clone(&self.store),
            policy,
            stop: self.stop.clone(),
            on_outcome: Box::new(move |example, slot, outcome| {
                watched.borrow_mut().add(example, outcome);
                if outcome.draft {
                    return;
                }
                states.borrow_mut().set(
                    slot.row,
                    slot.sample,
                    State::of(&outcome.prediction.label, outcome.status),
                );
                if matches!(
                    outcome.status,
                    Some(Status::RequestRejected | Status::ContentFilter | Status::Truncation)
                ) {
                    refused.borrow_mut().insert(Slot { stage: 0, ..slot });
                }
            }),
            tier,
        };
        let interrupted = interrupt::interrupted();
        let watch = async {
            interrupted.await;
            self.stop.order(Reason::Interrupted);
        };
        let chores = async {
            loop {
                self.keep_in_touch(&progress.borrow());
                tokio::time::sleep(TICK).await;
                self.stop.check(self.store.tick());
                progress.borrow_mut().show(self.store.totals().cost());
            }
        };
        tokio::select! {
            biased;
            _ = async { tokio::join!(watch, chores) } => {}
            () = engine::run(pass, jobs) => {}
        }
    }

    /// Reads the input alongside the slots.
    fn jobs(&self, slots: impl Iterator<Item = Slot>) -> Result<impl Iterator<Item = Result<Job>>> {
        let mut examples = self.examples()?;
        Ok(slots.map_while(move |slot| {
            let replaces = self.states.borrow().get(slot) != State::Missing;
            Some(examples(slot.row)?.map(|example| Job { example, slot, replaces, answered: None }))
        }))
    }

    /// Gives the input's rows by their index, which must not go back.
    pub fn examples(&self) -> Result<impl FnMut(usize) -> Option<Result<Rc<Example>>>> {
        let (mut examples, mut current) = (self.plan.dataset.examples()?, None::<Rc<Example>>);
        Ok(move |row| {
            if current.as_ref().is_none_or(|example| example.index != row) {
                match examples
                    .find(|example| example.as_ref().map_or(true, |example| example.index == row))?
                {
                    Ok(example) => current = Some(example.into()),
                    Err(error) => return Some(Err(error)),
                }
            }
            current.clone().map(Ok)
        })
    }

    /// Saves all that is finished, and scores it.
    pub async fn close(self) -> Result<Finished> {
        if let Some(validator) = &self.validator {
            validator.pool.close().await;
        }
        let is_answered =
            |slot| matches!(self.states.borrow().get(slot), State::Labelled | State::Unclassified);
        let is_whole = !self.stop.is_ordered()
            && self.plan.slots().all(is_answered)
            && self.plan.slots().count() >= crate::engine::Ledger::extent(&self.store);
        let spent = self.purse.close(&self.store, &self.stop, is_whole).await;
        let reason = match self.stop.reason() {
            None => "finished",
            Some(Reason::Limit { .. }) => "limit",
            Some(Reason::Interrupted) => "interrupted",
            Some(Reason::Halted(_)) => "halted",
        };
        let saved = self.store.close(reason).map_err(|error| self.stop.halt(format!("{error:#}")));
        let has_rows = self.plan.slots().any(|slot| self.states.borrow().get(slot) != State::Missing);
        if let Some(run_id) = self.plan.spec.experiment.run_id.as_ref().filter(|_| saved.is_ok() && has_rows)
        {
            self.stop.check(trials::write(self.plan, &self.files, run_id));
        }
        let mut metrics = None;
        if saved.is_ok() && has_rows && !self.plan.spec.scoring.no_metrics {
            let history = self.store.history(self.heading);
            metrics = self.stop.check(score::score_run(self.plan, &self.files, &history));
        }
        Ok(Finished { files: self.files, metrics, stopped: self.stop.reason(), spent })
    }
}

fn review_changes(plan: &Plan, files: &Artifacts, history: &History) -> Result<()> {
    let Some(earlier) = &history.run_config else { return Ok(()) };
    let changes = Configuration::of(earlier).changes(&plan.configuration());
    if plan.spec.orders.keeps_configuration {
        // Settings under which nothing was answered, such as a mistyped model, bind nobody.
        ensure!(
            changes.is_empty() || !history.totals.answered(),
            "{} was answered under other settings, and this config changes {}. Give it another run_id, or start over with --redo-all",
            files.csv.display(),
            changes.join("; ")
        );
    } else if !changes.is_empty() {
        warn!(
            "this run differs from the one that it resumes: {}. The rows already answered stay, and `segments` in \
             the metrics counts the rows of each",
            changes.join("; ")
        );
    }
    grading::refuse_another_scorer(plan, files, earlier)
}

/// Tells the user how the input has changed since the output was written.
fn review(plan: &Plan, files: &Artifacts, survey: &Survey) -> Result<()> {
    let named = |ids: &[String]| {
        let more = if ids.len() > NAMED { ", …" } else { "" };
        format!("{} (ID {}{more})", counted(ids.len() as u64, "row"), ids[..ids.len().min(NAMED)].join(", "))
    };
    let (input, output) = (plan.input.display(), files.csv.display());
    if !survey.changed.is_empty() && !plan.spec.orders.redo_changed {
        bail!(
            "in {input}, the text has changed since the answer for {}. Add --redo_changed to ask only those again, or \
             put the old text back",
            named(&survey.changed)
        );
    }
    if survey.is_foreign() {
        bail!("none of the rows of {output} is in {input}: {}. Check --input", named(&survey.strays));
    }
    if !survey.strays.is_empty() {
        let strays = named(&survey.strays);
        warn!("{output} has {strays} that {input} lacks. They stay, and are scored, until you delete them");
    }
    if survey.regolded > 0 {
        info!(
            "The gold label has changed for {}; they are scored anew",
            counted(survey.regolded as u64, "row")
        );
    }
    Ok(())
}
