//! Tasks in containers: an agent works in one, and then the task's own tests give a reward.

mod attempt;
mod format;
mod images;
mod patch;
mod shell;
mod verify;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use labelmill_providers::Env;

pub use self::attempt::TaskAnswerer;
pub use self::format::ContainerTask;
pub use self::shell::ShellLoop;
use super::container::{Engine, Network, Rock, Runtime, Settings, Variables};
use super::program::{self, Program, Secrets};
use super::sandbox::Launcher;
use super::{harness, isolation};
use crate::engine::pace::Pacer;
use crate::job::{Agent, Harnessing, Job, SandboxKind};
use crate::paths;

/// Compilers and test runners start far more threads than a harness does.
const USUAL_PROCESSES: u32 = 4096;

/// Who works in the container.
enum Worker {
    Oracle,
    Nop,
    /// With its words as the container has them.
    Program(Box<Program>, Vec<String>),
    /// The run's model, in our own shell loop.
    Model,
}

/// A folder of tasks, and all that is the same for every attempt at one.
pub struct ContainerTasks {
    tasks: BTreeMap<String, ContainerTask>,
    runtime: Runtime,
    worker: Worker,
    options: Harnessing,
    mounts: Vec<PathBuf>,
    granted: Variables,
    secrets: Secrets,
    /// For a harness whose task sets no time.
    usual_timeout: Option<Duration>,
    pacer: Arc<Pacer>,
}

impl ContainerTasks {
    /// `None` unless the job has such tasks. Starts nothing.
    pub fn of(job: &Job, env: &Env) -> Result<Option<Self>> {
        let options = &job.harness;
        let Some(root) = &options.container_tasks else {
            return Ok(None);
        };
        let tasks = ContainerTask::find_all(root)?;
        let mut grants = isolation::grants(job, &[])?;
        let worker = match options.agent {
            Some(Agent::Oracle) => Worker::Oracle,
            Some(Agent::Nop) => Worker::Nop,
            _ if !options.is_on() => Worker::Model,
            _ => {
                let program = Program::new(job, env)?;
                let words =
                    Launcher::locate(&program.words, Some(SandboxKind::Podman), &mut grants)?;
                let words = [program.prefix(), words].concat();
                Worker::Program(Box::new(program), words)
            }
        };
        grants
            .guarded
            .extend(tasks.values().map(|task| task.folder.clone()));
        grants.check()?;
        for mount in &grants.mounts {
            let real = paths::resolved(mount);
            let holder = tasks
                .values()
                .find(|task| real.starts_with(paths::resolved(&task.folder)));
            if let Some(ContainerTask { id, .. }) = holder {
                bail!(
                    "{} is part of the task {id}, which the agent must not see",
                    mount.display()
                );
            }
        }
        let runtime = match options.sandbox {
            Some(SandboxKind::Rock) => Runtime::Rock(rock(job, env)?),
            kind => Runtime::Engine(Engine::find(kind)?),
        };
        let granted = program::granted(job, env)?;
        Ok(Some(Self {
            tasks,
            runtime,
            worker,
            options: options.clone(),
            mounts: grants.mounts,
            secrets: Secrets::among(&granted),
            granted,
            usual_timeout: job.pacing.timeout(),
            pacer: harness::pacer(job),
        }))
    }

    pub fn isolation_mode(&self) -> &'static str {
        self.runtime.name()
    }

    fn task(&self, id: &str) -> Result<&ContainerTask> {
        self.tasks
            .get(id)
            .with_context(|| format!("there is no task called {id}"))
    }

    /// Checks the tasks, the runtime, the images and the disk, before anything is paid for.
    pub async fn check(&self, ids: &[String], is_dry_run: bool) -> Result<()> {
        let tasks = ids
            .iter()
            .map(|id| self.task(id))
            .collect::<Result<Vec<_>>>()?;
        for task in &tasks {
            self.check_task(task).with_context(|| {
                format!(
                    "cannot run the task {} (benchmark.config.exclude leaves it out)",
                    task.id
                )
            })?;
        }
        self.runtime.check().await?;
        match &self.runtime {
            Runtime::Engine(engine) => {
                images::check(engine, &tasks, self.pacer.window(), is_dry_run).await
            }
            Runtime::Rock(_) => Ok(()),
        }
    }

    fn check_task(&self, task: &ContainerTask) -> Result<()> {
        if let Some(obstacle) = task.obstacle() {
            bail!("it {obstacle}");
        }
        let config = &task.config;
        self.settings(task, String::new(), String::new())?;
        format::variables(&config.verifier.env, &self.granted)?;
        match &self.worker {
            Worker::Oracle => {
                ensure!(
                    task.folder.join("solution/solve.sh").is_file(),
                    "it has no solution/solve.sh"
                );
                format::variables(&config.solution.env, &self.granted)?;
            }
            Worker::Program(program, _) if program.preset.is_some() => ensure!(
                config.environment.has_network() || self.options.sandbox_network,
                "it has no network, so the harness could not reach its model; --sandbox_network gives it one"
            ),
            _ => {}
        }
        if matches!(self.runtime, Runtime::Rock(_)) {
            ensure!(
                config.environment.docker_image.is_some(),
                "it names no docker_image, and ROCK builds none"
            );
            ensure!(
                config.environment.has_network(),
                "it must have no network, which ROCK cannot arrange"
            );
            ensure!(
                config.agent.user().or(config.verifier.user()).is_none(),
                "it names a user, which ROCK cannot switch to"
            );
        }
        Ok(())
    }

    fn settings(&self, task: &ContainerTask, image: String, owner: String) -> Result<Settings> {
        let (environment, options) = (&task.config.environment, &self.options);
        let is_unset = options.sandbox_processes == Harnessing::default().sandbox_processes;
        Ok(Settings {
            image,
            owner,
            network: match environment.has_network() {
                _ if options.sandbox_network => Network::Host,
                true => Network::Own,
                false => Network::None,
            },
            memory_mb: environment
                .memory_mb()
                .unwrap_or(options.sandbox_memory_mb.into()),
            cpus: environment.cpus,
            processes: if is_unset {
                USUAL_PROCESSES
            } else {
                options.sandbox_processes
            },
            mounts: self.mounts.clone(),
            workdir: environment.workdir.clone(),
            variables: format::variables(&environment.env, &self.granted)?,
            lifetime: self
                .agent_timeout(task)
                .unwrap_or(Duration::from_secs(86_400))
                + task.test_timeout(),
        })
    }

    fn agent_timeout(&self, task: &ContainerTask) -> Option<Duration> {
        let usual = self
            .usual_timeout
            .filter(|_| !matches!(self.worker, Worker::Model));
        task.config.agent.timeout().or(usual)
    }
}

pub fn rock(job: &Job, env: &Env) -> Result<Rock> {
    Rock::new(
        job.harness.sandbox_url.as_deref(),
        env,
        job.connection.allow_insecure_http,
    )
}
