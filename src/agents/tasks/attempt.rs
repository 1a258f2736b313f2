//! One attempt at a task: a new container, the agent, the tests, and no container left.

use std::cell::RefCell;
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Instant;

use anyhow::{Context, Result, bail};
use labelmill_providers::{Fault, FaultKind, Finish, RateHints, Reply};
use serde_json::json;
use tokio::sync::OnceCell;

use super::format::{self, Healthcheck, duration};
use super::shell::Work;
use super::verify::{IN_BASH, Verification};
use super::{ContainerTask, ContainerTasks, ShellLoop, Worker, images, patch};
use crate::agents::container::{Container, Exec, Runtime, owner_of};
use crate::agents::harness::make_fresh;
use crate::agents::program::keep;
use crate::agents::sandbox::End;
use crate::engine::pace::Feedback;
use crate::engine::{Answer, Answerer, Call, Local, Share, Stop};
use crate::figures::shortened;
use crate::journal::{Attempt, Response, Stamp};
use crate::json::plain;
use crate::paths::names;
use labelmill_codebook::printed_object;

/// The most of the agent's last words that the output keeps.
const MAX_SAID_CHARS: usize = 4000;

/// The name of a task's image, or why there is none.
type Image = OnceCell<Result<String, String>>;

/// Answers each task with its reward.
pub struct TaskAnswerer {
    tasks: Arc<ContainerTasks>,
    workspaces: PathBuf,
    stop: Stop,
    shell: Option<ShellLoop>,
    images: RefCell<HashMap<String, Rc<Image>>>,
}

impl TaskAnswerer {
    /// Removes any container that a killed run of the same output has left.
    pub async fn new(
        tasks: Arc<ContainerTasks>,
        workspaces: PathBuf,
        stop: Stop,
        shell: Option<ShellLoop>,
    ) -> Result<Self> {
        if let Runtime::Engine(engine) = &tasks.runtime {
            engine.remove_all_of(&owner_of(&workspaces)).await?;
        }
        Ok(Self {
            tasks,
            workspaces,
            stop,
            shell,
            images: RefCell::default(),
        })
    }

    async fn work(&self, call: &Call) -> Option<Answer> {
        let permit = self
            .stop
            .unless(self.tasks.pacer.admit(0, call.is_retry))
            .await?;
        let (sent, started) = (Stamp::now(), Instant::now());
        let worked = self.attempt(call).await;
        // Failures here say nothing of load, so they never narrow the window.
        permit.report(Feedback::Answered { tokens: None }, &RateHints::default());
        let result = match worked {
            Ok(Work::Done(reply)) => Ok(reply),
            Ok(Work::Failed(fault)) => Err(fault),
            Ok(Work::Withdrawn) => return None,
            Err(why) => Err(Fault::new(
                FaultKind::Server,
                format!("its container failed: {why:#}"),
            )),
        };
        let mut answer = Answer::sent(result, sent, started.elapsed());
        answer.place = Some(Box::new(permit));
        if let Some(shell) = &self.shell {
            match &mut answer.result {
                // The log has every step already, and must not count their sum again.
                Ok(reply) => {
                    shell.forget(call.slot);
                    answer.share = Some(Share::Part(Box::new(Attempt {
                        attempt: 1,
                        timestamp: Some(sent),
                        journalled: true,
                        response: Some(Response::of(reply.clone(), None)),
                        ..Attempt::default()
                    })));
                }
                Err(fault) => fault.usage = Default::default(),
            }
        }
        Some(answer)
    }

    async fn attempt(&self, call: &Call) -> Result<Work> {
        let task = self.tasks.task(&call.example.id)?;
        let folder = names::workspace(&self.workspaces, &task.id, call.slot.sample);
        make_fresh(&folder)?;
        let image = match self.stop.unless(self.image(task, &folder)).await {
            Some(Ok(image)) => image,
            Some(Err(why)) => return Ok(Work::Failed(Fault::new(FaultKind::Rejected, why))),
            None => return Ok(Work::Withdrawn),
        };
        let settings = self
            .tasks
            .settings(task, image, owner_of(&self.workspaces))?;
        let container = self.tasks.runtime.start(settings).await?;
        let worked = self.in_container(call, task, &container, &folder).await;
        container.remove().await;
        worked
    }

    /// It is obtained once, for all the samples of a task.
    async fn image(&self, task: &ContainerTask, folder: &Path) -> Result<String, String> {
        let Runtime::Engine(engine) = &self.tasks.runtime else {
            return Ok(task
                .config
                .environment
                .docker_image
                .clone()
                .unwrap_or_default());
        };
        let image = Rc::clone(self.images.borrow_mut().entry(task.id.clone()).or_default());
        let obtain = async || {
            let image = images::obtain(engine, task, &folder.with_file_name("build.txt")).await;
            image.map_err(|why| format!("{why:#}"))
        };
        image.get_or_init(obtain).await.clone()
    }

    async fn in_container(
        &self,
        call: &Call,
        task: &ContainerTask,
        container: &Container<'_>,
        folder: &Path,
    ) -> Result<Work> {
        prepare(container, task).await?;
        let before = match self.tasks.options.swe_predictions {
            true => Some(patch::snapshot(container).await?),
            false => None,
        };
        let mut reply = match self.run_agent(call, task, container, folder).await? {
            Work::Done(reply) => reply,
            other => return Ok(other),
        };
        if let Some(before) = before {
            // An agent that has wrecked the repository has no patch, and its tests still decide.
            let mut patch = patch::since(container, &before)
                .await
                .unwrap_or_else(|why| {
                    tracing::warn!("{} has no patch: {why:#}", task.id);
                    String::new()
                });
            self.tasks.secrets.hide(&mut patch);
            std::fs::write(folder.join(patch::PATCH), patch)?;
        }
        let said = match printed_object(&reply.text) {
            Some(object) => object
                .get("explanation")
                .or(object.get("answer"))
                .map(plain)
                .unwrap_or_default(),
            None => reply.text.clone(),
        };
        let said = Some(said.trim()).filter(|said| !said.is_empty());
        let mut notes = vec![shortened(
            said.unwrap_or("It said nothing."),
            MAX_SAID_CHARS,
        )];
        // As in Harbor, what it has done by then is still tested.
        if std::mem::take(&mut reply.finish) == Finish::Length {
            notes.push("It ran out of time.".to_owned());
        }
        let reward = match self.tasks.verify(container, task, folder).await? {
            Verification::Reward(reward) => reward,
            Verification::Zero(why) => {
                notes.push(format!("It scores zero, since {why}."));
                0.0
            }
            Verification::Unreadable(why) => {
                let mut fault = Fault::new(FaultKind::Rejected, why);
                fault.usage = reply.usage;
                return Ok(Work::Failed(fault));
            }
        };
        reply.text =
            json!({"answer": reward.to_string(), "explanation": notes.join("\n")}).to_string();
        Ok(Work::Done(reply))
    }

    async fn run_agent(
        &self,
        call: &Call,
        task: &ContainerTask,
        container: &Container<'_>,
        folder: &Path,
    ) -> Result<Work> {
        let (user, timeout) = (task.config.agent.user(), self.tasks.agent_timeout(task));
        let (user, problem) = (user.as_deref(), &call.example.node);
        match &self.tasks.worker {
            Worker::Nop => Ok(Work::Done(Reply::new(""))),
            Worker::Model => {
                let shell = self.shell.as_ref().context("no model is connected")?;
                shell.work(call, container, user, timeout, folder).await
            }
            Worker::Oracle => {
                container
                    .upload(&task.folder.join("solution"), "/solution")
                    .await?;
                container
                    .chore(
                        "chmod -R a+rX /solution && chmod a+x /solution/solve.sh",
                        &[],
                    )
                    .await?;
                let mut variables =
                    vec![("DEBIAN_FRONTEND".to_owned(), "noninteractive".to_owned())];
                variables.extend(format::variables(
                    &task.config.solution.env,
                    &self.tasks.granted,
                )?);
                let solve = Exec::script(IN_BASH, &["/solution/solve.sh"]);
                let mut ran = container
                    .exec(Exec {
                        user,
                        variables,
                        timeout,
                        ..solve
                    })
                    .await?;
                self.tasks.secrets.hide(&mut ran.stdout);
                keep(&folder.with_extension("stdout.txt"), &ran.stdout);
                Ok(Work::Done(Reply::new(match ran.end {
                    End::Exited(status) => format!("The solution ended with {status}."),
                    _ => "The solution did not end within its limits.".to_owned(),
                })))
            }
            Worker::Program(program, words) => {
                let words: Vec<_> = words
                    .iter()
                    .map(|word| program.fill(word, problem))
                    .collect();
                let (input, variables) = (program.input(call, problem), program.variables.clone());
                let exec = Exec {
                    words,
                    user,
                    variables,
                    input: input.as_bytes(),
                    timeout,
                };
                let ran = container.exec(exec).await?;
                let is_missing =
                    matches!(ran.end, End::Exited(status) if status.code() == Some(127));
                Ok(match program.reply(ran, folder, true) {
                    Ok(reply) => Work::Done(reply),
                    Err(why) if is_missing => Work::Failed(Fault::new(
                        FaultKind::Rejected,
                        format!(
                            "{why}; install it{} in the image, or in a folder of --sandbox_mount",
                            program.advice()
                        ),
                    )),
                    Err(why) => Work::Failed(Fault::new(FaultKind::Server, why)),
                })
            }
        }
    }
}

/// Makes the folders that tasks expect, and waits for the task's health check.
async fn prepare(container: &Container<'_>, task: &ContainerTask) -> Result<()> {
    const FOLDERS: &str =
        "mkdir -p /logs/agent /logs/artifacts /logs/verifier && chmod 777 /logs/* && pwd";
    let workdir = container.chore(FOLDERS, &[]).await?;
    // With no Dockerfile to copy them, these files go into the working folder.
    if !task.has_dockerfile() && task.environment().is_dir() {
        container
            .upload(&task.environment(), workdir.trim())
            .await?;
    }
    match &task.config.environment.healthcheck {
        Some(check) => wait_until_healthy(container, check).await,
        None => Ok(()),
    }
}

async fn wait_until_healthy(container: &Container<'_>, check: &Healthcheck) -> Result<()> {
    let (started, mut failures) = (Instant::now(), 0);
    loop {
        let timeout = Some(duration(check.timeout_sec.unwrap_or(30.0)));
        let ran = container
            .exec(Exec {
                timeout,
                ..Exec::script(IN_BASH, &[&check.command])
            })
            .await?;
        if matches!(ran.end, End::Exited(status) if status.success()) {
            return Ok(());
        }
        failures += u32::from(started.elapsed() >= duration(check.start_period_sec.unwrap_or(0.0)));
        if failures >= check.retries.unwrap_or(3).max(1) {
            bail!("its health check never passed");
        }
        tokio::time::sleep(duration(check.interval_sec.unwrap_or(5.0))).await;
    }
}

impl Answerer for TaskAnswerer {
    fn concurrency(&self) -> usize {
        self.tasks.pacer.window()
    }

    fn answer<'a>(&'a self, call: &'a Call) -> Local<'a, Option<Answer>> {
        Box::pin(self.work(call))
    }
}
