//! The table of a benchmark whose tasks run in containers.

use std::path::PathBuf;

use anyhow::{Result, bail, ensure};

use super::registry::ContainerEntry;
use super::{NoCopy, Task};
use crate::agents::tasks::ContainerTask;
use crate::spelling;

/// A task is solved at this reward.
const FULL_REWARD: &str = "1";
/// All that decides how a task runs and is scored.
const DIGESTED: [&str; 3] = ["task.toml", "environment", "tests"];

#[derive(Clone, Debug)]
pub struct InContainers {
    pub entry: ContainerEntry,
    pub folder: PathBuf,
    /// Keeps only these, if there are any.
    pub task_ids: Vec<String>,
    pub categories: Vec<String>,
    pub exclude: Vec<String>,
}

impl InContainers {
    pub(super) fn tasks(&self) -> Result<Vec<Task>> {
        if !self.folder.is_dir() {
            let (title, folder) = (&self.entry.title, self.folder.display());
            bail!(NoCopy(format!(
                "there is no copy of {title} at {folder}; {}, and name the folder with benchmark.config.path",
                self.entry.source
            )));
        }
        let all = ContainerTask::find_all(&self.folder)?;
        for id in self.task_ids.iter().chain(&self.exclude) {
            let advice = || spelling::closest(id, all.keys().map(String::as_str));
            ensure!(
                all.contains_key(id),
                "no task in {} is called {id}{}",
                self.folder.display(),
                advice()
                    .map(|name| format!("; did you mean {name}?"))
                    .unwrap_or_default()
            );
        }
        let admits = |names: &[String], own: &str| {
            names.is_empty() || names.iter().any(|name| name.eq_ignore_ascii_case(own))
        };
        let chosen = all.values().filter(|task| {
            admits(&self.task_ids, &task.id)
                && admits(&self.categories, task.category())
                && !self.exclude.contains(&task.id)
        });
        let row = |task: &ContainerTask| {
            Ok(Task {
                id: task.id.clone(),
                problem: task.instruction()?,
                answer: FULL_REWARD.to_owned(),
                category: task.category().to_owned(),
                digest: task.digest(&DIGESTED)?[..32].to_owned(),
                pictures: Vec::new(),
            })
        };
        let tasks = chosen.map(row).collect::<Result<Vec<_>>>()?;
        ensure!(
            !tasks.is_empty(),
            "task_ids, categories and exclude leave no task"
        );
        Ok(tasks)
    }
}
