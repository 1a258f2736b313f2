//! Where an experiment's tasks come from.

mod containers;
mod files;
pub(super) mod hub;
mod registry;
mod tasks;

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use labelmill_providers::Env;

pub use self::containers::InContainers;
use self::files::Wanted;
pub use self::registry::{ContainerEntry, Entry, Registry};
pub use self::tasks::Task;
use super::slug;
use crate::job::Job;
use crate::paths;

/// What the folder of a download is called, so that it is never taken for the user's own copy.
const DOWNLOADED: &str = "hub--";

#[derive(Clone, Debug)]
pub enum Benchmark {
    /// The run's own `input`.
    Table,
    /// Problems written in the config.
    Custom(Vec<Task>),
    Registered(Box<Registered>),
    InContainers(Box<InContainers>),
}

#[derive(Clone, Debug, Default)]
pub struct Registered {
    pub entry: Entry,
    pub path: Option<PathBuf>,
    pub dataset: Option<String>,
    pub subset: Option<String>,
    pub split: Option<String>,
    /// Orders the options of a multiple choice; the run's `random_seed` if unset.
    pub seed: Option<u64>,
    /// Keeps only the tasks of this category.
    pub category: Option<String>,
    /// Keeps only the tasks at these places, from 0.
    pub indices: Vec<usize>,
}

/// A registered benchmark is not on this machine, which is no fault in the config.
#[derive(Debug)]
pub struct NoCopy(String);

impl std::fmt::Display for NoCopy {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for NoCopy {}

impl Benchmark {
    /// The table of tasks as CSV, unless the run reads the user's table as it is. Pictures are saved under
    /// `folder`, where the table belongs, and their columns are added to `job`.
    pub async fn table(&self, job: &mut Job, env: &Env, folder: &Path) -> Result<Option<Vec<u8>>> {
        let tasks = match self {
            Self::Table => return Ok(None),
            Self::InContainers(benchmark) => benchmark.tasks()?,
            Self::Custom(tasks) => tasks.clone(),
            Self::Registered(registered) => registered.tasks(job, env, folder).await?,
        };
        job.files.file_column.extend(tasks::picture_columns(&tasks));
        Ok(Some(tasks::table(&tasks)))
    }
}

impl Registered {
    async fn tasks(&self, job: &Job, env: &Env, folder: &Path) -> Result<Vec<Task>> {
        let seed = self.seed.unwrap_or(job.rows.random_seed);
        let mut tasks = tasks::read(
            &self.entry,
            &self.files(job, env).await?,
            &job.files.table_options(),
            seed,
            folder,
        )?;
        if !self.indices.is_empty() {
            let at = |index: &usize| {
                tasks.get(*index).cloned().with_context(|| {
                    format!("no task has the index {index}; there are {}", tasks.len())
                })
            };
            tasks = self.indices.iter().map(at).collect::<Result<_>>()?;
        }
        if let Some(category) = &self.category {
            tasks.retain(|task| task.category.eq_ignore_ascii_case(category));
            ensure!(
                !tasks.is_empty(),
                "no task of {} has the category {category}",
                self.entry.name
            );
        }
        Ok(tasks)
    }

    /// The user's own copy, else an earlier download, else a new one.
    async fn files(&self, job: &Job, env: &Env) -> Result<Vec<PathBuf>> {
        let usual = paths::data_root(job.files.data_root.as_deref())
            .join("benchmarks")
            .join(&self.entry.name);
        let local = self
            .dataset
            .as_deref()
            .map(Path::new)
            .filter(|path| path.exists());
        let home = self.path.as_deref().or(local).unwrap_or(&usual);
        if home.is_file() {
            return Ok(vec![home.to_owned()]);
        }
        let wanted = Wanted {
            subset: self.subset.as_deref(),
            split: self.split.as_deref(),
            usual_subset: self.entry.subset.as_deref(),
            usual_split: Some(&self.entry.split),
        };
        let own = listing(home, 3);
        if own.iter().any(|file| files::is_table(file)) {
            let chosen =
                files::by_name(&own, wanted).with_context(|| home.display().to_string())?;
            tracing::info!(
                "Reading your copy of {} in {}: {}.",
                self.entry.title,
                home.display(),
                chosen.join(", ")
            );
            return Ok(chosen.iter().map(|file| home.join(file)).collect());
        }
        let Some(dataset) = &self.dataset else {
            let Entry { title, dataset, .. } = &self.entry;
            bail!(NoCopy(format!(
                "there is no copy of {title} at {}; put one there, name yours with benchmark.config.path, \
                 or set benchmark.config.dataset (to {dataset}, say) to download it",
                home.display()
            )));
        };
        ensure!(
            hub::is_dataset_name(dataset),
            "benchmark.config.dataset: {dataset} is neither a file nor an owner/name"
        );
        let parts = dataset
            .split('/')
            .chain(self.subset.as_deref())
            .chain(self.split.as_deref());
        // A `path` that names a missing file is no place for a folder.
        let home = if files::is_table(&home.file_name().unwrap_or_default().to_string_lossy()) {
            &usual
        } else {
            home
        };
        let folder =
            home.join(DOWNLOADED.to_owned() + &parts.map(slug).collect::<Vec<_>>().join("--"));
        if !folder.is_dir() {
            ensure!(
                !job.orders.dry_run,
                NoCopy(format!(
                    "{dataset} is not downloaded yet; the first real run fetches it"
                ))
            );
            let hub = hub::Hub::new(env, job.connection.allow_insecure_http)?;
            hub.download(dataset, wanted, &folder)
                .await
                .with_context(|| format!("cannot download {dataset}"))?;
        }
        Ok(listing(&folder, 0)
            .iter()
            .filter(|file| files::is_table(file))
            .map(|file| folder.join(file))
            .collect())
    }
}

/// The files under `folder`, sorted, as relative paths with `/`.
fn listing(folder: &Path, depth: usize) -> Vec<String> {
    let mut files = Vec::new();
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        let name = entry.file_name().to_string_lossy().into_owned();
        if !entry.path().is_dir() {
            files.push(name);
        } else if depth > 0 && !name.starts_with(DOWNLOADED) && !name.starts_with('.') {
            files.extend(
                listing(&entry.path(), depth - 1)
                    .iter()
                    .map(|file| format!("{name}/{file}")),
            );
        }
    }
    files.sort();
    files
}
