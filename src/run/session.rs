//! One output being written: how it is opened, and how it ends.

use std::cell::{Cell, RefCell};
use std::collections::HashSet;
use std::rc::Rc;

use anyhow::Result;

use super::cost::Purse;
use super::progress::Extent;
use super::validator::Validator;
use super::{Context, Finished, Model, Plan, changes, facts, naming, score, shard, trials};
use crate::answerers::Ledger;
use crate::control::Beacon;
use crate::engine::{Reason, Stop};
use crate::journal::Heading;
use crate::output::{Lock, SlotState, SlotStates, Store};
use crate::paths::Artifacts;
use crate::record::Slot;

pub struct Session<'a> {
    pub plan: &'a Plan,
    pub files: Artifacts,
    pub store: Rc<Store>,
    pub stop: Stop,
    /// Where every slot stands, kept up to date as passes go.
    pub states: Rc<RefCell<SlotStates>>,
    /// The slots that failed in a way that asking again will not mend.
    pub refused: Rc<RefCell<HashSet<Slot>>>,
    pub purse: Purse,
    heading: Heading,
    pub validator: Option<Rc<Validator>>,
    /// What is left of `--max_new`.
    pub allowance: Cell<usize>,
    pub extent: Extent,
    /// Before the lock, so that its files are gone when that is free.
    pub beacon: Beacon,
    _lock: Lock,
}

impl<'a> Session<'a> {
    /// Takes the output and finds what is left to do. Nothing is sent yet.
    pub async fn open(
        plan: &'a Plan,
        files: &Artifacts,
        model: &Model,
        context: &Context,
    ) -> Result<Self> {
        let orders = &plan.spec.orders;
        let lock = Lock::acquire(&files.csv)?;
        let validator = Validator::start(plan, model).await?.map(Rc::new);
        let resumed = shard::resumes(plan, files)?;
        if !resumed {
            trials::clear(plan, files)?;
            naming::clear(files, orders.overwrite)?;
        }
        let history = Store::mend(files)?;
        changes::of_settings(plan, files, &history)?;
        naming::console_copy(files).inspect(|copy| crate::console::copy_to(copy));
        let (store, survey) = Store::open(files, history, &plan.dataset, plan.store_options())?;
        changes::of_input(plan, files, &survey)?;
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
            extent: Extent::of(plan, &states),
            states: RefCell::new(states).into(),
            refused: Rc::default(),
            heading,
            validator,
            allowance: orders.max_new.unwrap_or(usize::MAX).into(),
            beacon: Beacon::new(&files.csv),
            _lock: lock,
        })
    }

    /// Saves all that is finished, and scores it.
    pub async fn close(self) -> Result<Finished> {
        if let Some(validator) = &self.validator {
            validator.pool.close().await;
        }
        let is_answered = |slot| {
            matches!(
                self.states.borrow().get(slot),
                SlotState::Labelled | SlotState::Unclassified
            )
        };
        let is_whole = !self.stop.is_ordered()
            && self.plan.slots().all(is_answered)
            && self.plan.slots().count() >= Ledger::extent(&self.store);
        let spent = self.purse.close(&self.store, &self.stop, is_whole).await;
        let reason = match self.stop.reason() {
            None => "finished",
            Some(Reason::Limit { .. }) => "limit",
            Some(Reason::Interrupted) => "interrupted",
            Some(Reason::Halted(_)) => "halted",
        };
        let saved = self
            .store
            .close(reason)
            .map_err(|error| self.stop.halt(format!("{error:#}")));
        let has_rows = self
            .plan
            .slots()
            .any(|slot| self.states.borrow().get(slot) != SlotState::Missing);
        if let Some(run_id) = self
            .plan
            .spec
            .experiment
            .run_id
            .as_ref()
            .filter(|_| saved.is_ok() && has_rows)
        {
            self.stop
                .check(trials::write(self.plan, &self.files, run_id));
        }
        let mut metrics = None;
        if saved.is_ok() && has_rows && !self.plan.spec.scoring.no_metrics {
            let history = self.store.history(self.heading);
            metrics = self
                .stop
                .check(score::score_run(self.plan, &self.files, &history));
        }
        Ok(Finished {
            files: self.files,
            metrics,
            stopped: self.stop.reason(),
            spent,
        })
    }
}
