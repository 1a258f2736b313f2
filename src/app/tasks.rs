//! Work that goes on whether or not a page is open: runs, experiments, trials and tuning.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use labelmill::commands::Frontend;
use labelmill::{
    CostQuestion, Engine, Event, Finished, Job, Level, Notice, Preview, Progress, commands,
};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{App, lock, wording};

const MAX_NOTICES: usize = 30;

pub struct Task {
    pub engine: Engine,
    command: String,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    progress: Option<Progress>,
    notices: VecDeque<String>,
    question: Option<CostQuestion>,
    /// Set at its end: what it came to, or the message of its failure.
    outcome: Option<Result<Value, String>>,
}

#[derive(Deserialize)]
pub struct Approval {
    name: String,
    yes: bool,
}

impl Task {
    pub fn is_running(&self) -> bool {
        lock(&self.state).outcome.is_none()
    }

    pub fn describe(&self) -> Value {
        let state = lock(&self.state);
        json!({
            "running": state.outcome.is_none(),
            "stopping": self.engine.is_cancelled(),
            "progress": state.progress,
            "notices": state.notices,
            "question": state.question.as_ref().map(|question| wording::for_page(&question.message)),
            "result": state.outcome.as_ref().and_then(|outcome| outcome.as_ref().ok()),
            "error": state.outcome.as_ref().and_then(|outcome| outcome.as_ref().err()),
            "command": self.command,
        })
    }

    fn stop(&self) {
        self.engine.cancel();
        lock(&self.state).question = None;
    }

    fn note(&self, notice: &Notice) {
        if notice.level <= Level::WARN {
            let notices = &mut lock(&self.state).notices;
            notices.push_back(wording::for_page(&notice.message));
            notices.drain(..notices.len().saturating_sub(MAX_NOTICES));
        }
    }
}

impl Frontend for Task {
    fn event(&self, event: Event) {
        match event {
            Event::Notice(notice) => self.note(&notice),
            Event::Progress(progress) => lock(&self.state).progress = Some(progress),
            Event::CostQuestion(question) => lock(&self.state).question = Some(question),
            _ => {}
        }
    }

    fn previewed(&self, _: &Preview) -> labelmill::Result<()> {
        Ok(())
    }

    // The page reads results from the runs' files.
    fn finished(&self, _: &Job, _: &Finished) {}

    fn summarized(&self, _: &str) {}
}

impl App {
    /// Starts `work` on a thread of its own. A run's `name` is its output.
    pub(super) fn spawn(
        self: &Arc<Self>,
        name: &str,
        command: String,
        work: impl FnOnce(&App, &Task) -> Result<Value> + Send + 'static,
    ) -> Result<Value> {
        let task = Arc::new(Task {
            engine: self.engine()?,
            command,
            state: Mutex::default(),
        });
        let mut tasks = lock(&self.tasks);
        ensure!(
            tasks.get(name).is_none_or(|old| !old.is_running()),
            "that is under way already; wait for it, or stop it"
        );
        let (app, own, listener) = (Arc::clone(self), Arc::clone(&task), Arc::clone(&task));
        std::thread::Builder::new()
            .stack_size(8 << 20)
            .spawn(move || {
                let work = std::panic::AssertUnwindSafe(|| {
                    labelmill::with_notices(
                        Level::WARN,
                        move |notice| listener.note(&notice),
                        || work(&app, &own),
                    )
                });
                let outcome = std::panic::catch_unwind(work).unwrap_or_else(|_| {
                    Err(anyhow!(
                        "labelmill has met a fault of its own; please report it"
                    ))
                });
                let mut state = lock(&own.state);
                state.question = None;
                state.outcome =
                    Some(outcome.map_err(|error| wording::for_page(&format!("{error:#}"))));
            })?;
        tasks.insert(name.to_owned(), task);
        Ok(name.into())
    }

    pub(super) fn task_state(&self, name: &str) -> Value {
        lock(&self.tasks)
            .get(name)
            .map_or(Value::Null, |task| task.describe())
    }

    /// Stops a task, or a run that was started elsewhere.
    pub(super) fn stop(&self, name: String) -> Result<Value> {
        let task = lock(&self.tasks)
            .get(&name)
            .filter(|task| task.is_running())
            .cloned();
        match task {
            Some(task) => task.stop(),
            None => _ = commands::cancel(&self.output(&name)?, Some(Duration::ZERO))?,
        }
        Ok(Value::Null)
    }

    /// Answers a run's question about its cost.
    pub(super) fn approve(&self, approval: Approval) -> Result<Value> {
        let question = lock(&self.tasks)
            .get(&approval.name)
            .and_then(|task| lock(&task.state).question.take());
        let question = question.context("that question has been answered already")?;
        if approval.yes {
            question.approve();
        }
        Ok(Value::Null)
    }

    /// Returns once the requests in flight are answered and saved.
    pub fn stop_all(&self) {
        let tasks: Vec<_> = lock(&self.tasks).values().cloned().collect();
        tasks.iter().for_each(|task| task.stop());
        while tasks.iter().any(|task| task.is_running()) {
            std::thread::sleep(Duration::from_millis(20));
        }
    }
}
