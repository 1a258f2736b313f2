//! One output being written: how it is opened, and how it ends.

use std::cell::{Cell, RefCell};
use std::collections::HashSet;
use std::rc::Rc;

use anyhow::{Context, Result, ensure};

use super::cost::Spending;
use super::progress::Extent;
use super::validator::Validator;
use super::{CheckedJob, Finished, Link, Model, changes, facts, naming, score, shard, trials};
use crate::answerers::Ledger;
use crate::control::ControlFiles;
use crate::engine::{Reason, Stop};
use crate::job::usage;
use crate::journal::Heading;
use crate::output::{ExistingRows, Lock, SlotState, SlotStates, Store};
use crate::paths::Artifacts;
use crate::record::Slot;

pub struct Session<'a> {
    pub plan: &'a CheckedJob,
    pub link: &'a Link,
    /// `None` in memory.
    pub files: Option<Artifacts>,
    pub store: Rc<Store>,
    pub stop: Stop,
    /// Where every slot stands, kept up to date as passes go.
    pub states: Rc<RefCell<SlotStates>>,
    /// The slots that failed in a way that asking again will not change.
    pub refused: Rc<RefCell<HashSet<Slot>>>,
    pub spending: Spending,
    heading: Heading,
    pub validator: Option<Rc<Validator>>,
    /// What is left of `--max_new`.
    pub allowance: Cell<usize>,
    pub extent: Extent,
    /// Set once the run's embedder, if any, has done its work.
    pub embedded: std::cell::OnceCell<std::sync::Arc<super::embedder::Texts>>,
    /// Before the lock, so that its files are gone when that is free.
    pub control_files: Option<ControlFiles>,
    _lock: Option<Lock>,
}

impl<'a> Session<'a> {
    /// Takes the output and finds what is left to do. Nothing is sent yet.
    pub async fn open(
        plan: &'a CheckedJob,
        files: Option<Artifacts>,
        model: &Model,
        link: &'a Link,
    ) -> Result<Self> {
        let orders = &plan.job.orders;
        let lock = files.as_ref().map(|files| Lock::acquire(&files.csv));
        let lock = lock.transpose()?;
        let validator = Validator::start(plan, model).await?.map(Rc::new);
        let (store, existing, resumed) = match &files {
            Some(files) => open_files(plan, files, link)?,
            None => {
                ensure!(
                    !orders.resume && !plan.job.spending.batch_api,
                    usage("--resume and --batch_api need a run that is kept in files")
                );
                let (store, existing) = Store::in_memory(&plan.dataset, plan.store_options());
                (store, existing, false)
            }
        };
        let argv = link.context.argv.iter();
        let heading = Heading {
            model_details: model.details.clone(),
            run_config: plan.config.clone(),
            argv: argv.map(|word| model.mask(word)).collect(),
            resumed,
        };
        // The settings go in first, so that an output never exists without them.
        store.start(&heading, facts::of_plan(plan))?;
        shard::note(plan, &store)?;
        let states = store.restore(existing)?;
        Ok(Self {
            plan,
            link,
            spending: Spending::open(plan, files.as_ref(), model, &store, &link.account)?,
            store: store.into(),
            stop: Stop::default(),
            extent: Extent::of(plan, &states),
            states: RefCell::new(states).into(),
            refused: Rc::default(),
            embedded: Default::default(),
            heading,
            validator,
            allowance: orders.max_new.unwrap_or(usize::MAX).into(),
            control_files: files.as_ref().map(|files| ControlFiles::new(&files.csv)),
            files,
            _lock: lock,
        })
    }

    /// The run's files, for a part that cannot work in memory.
    pub fn files(&self) -> Result<&Artifacts> {
        let files = self.files.as_ref();
        files.context("a harness needs a run that is kept in files")
    }

    /// What notices call the output.
    pub fn output_name(&self) -> String {
        self.store.table().name().display().to_string()
    }

    /// Saves all that is finished, and scores it.
    pub async fn close(self, model: &Model) -> Result<Finished> {
        if let Some(validator) = &self.validator {
            validator.pool.close().await;
        }
        let states = self.plan.slots().map(|slot| self.states.borrow().get(slot));
        let has_rows = states.clone().any(|state| state != SlotState::Missing);
        let is_answered = |state| matches!(state, SlotState::Labelled | SlotState::Unclassified);
        let is_whole = !self.stop.is_ordered()
            && states.clone().all(is_answered)
            && states.count() >= Ledger::extent(&self.store);
        self.spending
            .close(model, &self.store, &self.stop, is_whole)
            .await;
        let reason = self.stop.reason();
        let saved = self
            .store
            .close(reason.as_ref().map_or("finished", Reason::name));
        let has_results = self.stop.check(saved).is_some() && has_rows;
        let (job, history) = (&self.plan.job, self.store.history(self.heading));
        if let Some((files, run_id)) = self.files.as_ref().zip(job.experiment.run_id.as_ref())
            && has_results
        {
            self.stop.check(trials::write(self.plan, files, run_id));
        }
        let mut run = score::open_run(self.plan, self.store.table(), self.files.as_ref(), &history);
        let scored =
            (has_results && !job.scoring.no_metrics).then(|| score::publish(&run, &history, job));
        let metrics = scored.and_then(|scored| self.stop.check(scored));
        if let Some(metrics) = &metrics {
            run.metrics.clone_from(metrics);
        }
        Ok(Finished {
            table: self.store.table(),
            log: self.files.map(|files| files.log),
            metrics,
            run,
            stopped: self.stop.reason(),
        })
    }
}

/// Opens or replaces an output whose lock is held. Also tells whether it goes on with an earlier run.
fn open_files(
    plan: &CheckedJob,
    files: &Artifacts,
    link: &Link,
) -> Result<(Store, ExistingRows, bool)> {
    let resumed = shard::resumes(plan, files)?;
    if !resumed {
        trials::clear(plan, files)?;
        naming::clear(files, plan.job.orders.overwrite)?;
    }
    let history = Store::repair(files)?;
    changes::of_settings(plan, files, &history)?;
    if let Some(copy) = naming::console_copy(files) {
        link.notices.copy_to(&copy);
    }
    let (store, existing) = Store::open(files, history, &plan.dataset, plan.store_options())?;
    changes::of_input(plan, files, &existing)?;
    Ok((store, existing, resumed))
}
