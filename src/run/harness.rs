//! Joins a harness, tasks in containers and a command scorer to a run.

use std::collections::HashSet;
use std::path::PathBuf;
use std::rc::Rc;
use std::sync::Arc;

use anyhow::Result;
use serde_json::json;

use super::estimate::Tokens;
use super::workload::Workload;
use super::{CheckedJob, Model, Session};
use crate::agents::harness::Harness;
use crate::agents::isolation;
use crate::agents::tasks::{ContainerTasks, ShellLoop, TaskAnswerer};
use crate::engine::Answerer;
use crate::job::Harnessing;
use crate::paths::names;
use crate::record::TaskKind;
use crate::scorer::Grader;
use crate::study::METRICS_NOTE;

impl CheckedJob {
    /// Checks that the run's tasks in containers, if it has any, can run here.
    pub(super) async fn check_tasks(&self, model: &Model) -> Result<()> {
        match &model.tasks {
            Some(tasks) => tasks.check(&self.ids()?, self.job.orders.dry_run).await,
            None => Ok(()),
        }
    }

    /// The IDs of the run's rows.
    fn ids(&self) -> Result<Vec<String>> {
        let rows: HashSet<_> = self.slots().map(|slot| slot.row).collect();
        let mut ids = Vec::new();
        for example in self.dataset.examples()? {
            let example = example?;
            ids.extend(rows.contains(&example.index).then_some(example.item.id));
        }
        Ok(ids)
    }
}

impl Session<'_> {
    /// The answerer of a run that has a harness.
    pub async fn harnessed(&self, harness: &Arc<Harness>) -> Result<Rc<dyn Answerer>> {
        self.note_isolation(harness.isolation_mode())?;
        let answered = self.store.totals().answered();
        let is_problem = self.plan.dataset.kind() == TaskKind::Problem;
        harness
            .answerer(self.workspaces()?, self.stop.clone(), answered, is_problem)
            .await
    }

    /// The answerer of tasks in containers. With no harness, `model` works in them through a shell.
    pub async fn in_containers(
        &self,
        tasks: &Arc<ContainerTasks>,
        model: &Model,
    ) -> Result<Rc<dyn Answerer>> {
        self.note_isolation(tasks.isolation_mode())?;
        let (plan, mut shell) = (self.plan, None);
        if model.endpoint().is_some() {
            let max_steps = plan.job.harness.max_steps;
            let due = self.select(|slot, state| plan.wants(slot, state)).len();
            let steps = self.allowed(due).slots().saturating_mul(max_steps as usize);
            let tokens = Tokens::of_model(plan, model, Workload::whole(steps))?;
            shell = Some(ShellLoop {
                model: self.metered(model, model.http(&self.stop)?, None, tokens, steps),
                store: Rc::clone(&self.store),
                task: Arc::clone(&plan.task),
                policy: self.policy(model),
                stop: self.stop.clone(),
                instructions: plan.job.prompting.system_prompt.clone().unwrap_or_default(),
                max_steps,
                paid: Default::default(),
            });
        }
        let (tasks, stop) = (Arc::clone(tasks), self.stop.clone());
        Ok(Rc::new(
            TaskAnswerer::new(tasks, self.workspaces()?, stop, shell).await?,
        ))
    }

    /// Writes the patches of a SWE-bench run in the official harness's format.
    pub fn write_predictions(&self, model: &Model) -> Result<()> {
        let Some(tasks) = &model.tasks else {
            return Ok(());
        };
        let job = &self.plan.job;
        tasks.write_predictions(
            &self.workspaces()?,
            &self.plan.ids()?,
            job.rows.num_samples,
            job.connection.model(),
        )
    }

    fn workspaces(&self) -> Result<PathBuf> {
        Ok(std::path::absolute(names::workspaces(&self.files()?.csv))?)
    }

    /// Tells the metrics how the agent is confined.
    fn note_isolation(&self, mode: &str) -> Result<()> {
        let note = format!("{METRICS_NOTE} of the harness");
        let earlier = self
            .store
            .noted(&note)
            .filter(|_| self.store.totals().answered());
        let is_mixed = earlier.is_some_and(|earlier| earlier["isolation_mode"] != mode);
        let mode = if is_mixed { "mixed" } else { mode };
        self.store.note(&note, json!({"isolation_mode": mode}))
    }

    /// Tells a command scorer where the harness worked, and the metrics how the scorer is confined.
    pub fn prepare_scorer(&self, grader: &Grader) -> Result<()> {
        let Grader::Program(program) = grader else {
            return Ok(());
        };
        if let Some(files) = &self.files {
            program.look_in(&names::workspaces(&files.csv));
        }
        let mode = isolation::mode(&program.launcher);
        let mut keys = json!({"scorer_isolation_mode": mode});
        if !Harnessing::is_on_in(&self.plan.config) {
            keys["isolation_mode"] = mode.into();
        }
        self.store
            .note(&format!("{METRICS_NOTE} of the scorer"), keys)
    }
}
