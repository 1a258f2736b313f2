//! Runs a program once: input in, output out, and nothing of it left running.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::process::ExitStatus;
use std::time::Duration;

use anyhow::{Context, Result};
use labelmill_process::Child;
use tokio::process::Command;

use super::{Grants, Instance, RESTART_PAUSE, Sandbox, bubblewrap, container, find_program};
use crate::agents::container::Exec;
use crate::job::SandboxKind;
use crate::paths;

/// The most that a program may print on either stream, and how much of the end of its standard error is kept.
const MAX_OUTPUT_BYTES: u64 = 64 << 20;
const KEPT_STDERR_BYTES: u64 = 1 << 20;
const WATCH_EVERY: Duration = Duration::from_millis(500);

#[derive(Debug)]
pub struct Launcher {
    pub argv: Vec<String>,
    pub timeout: Option<Duration>,
    pub sandbox: Option<Sandbox>,
    /// Variables that it is given.
    pub variables: Vec<(String, String)>,
    /// Variables that it does not inherit. In a sandbox it inherits none.
    pub hidden: Vec<OsString>,
}

pub struct Task<'a> {
    /// Makes a word of the command from one of [`Launcher::argv`].
    pub fill: &'a dyn Fn(&str) -> String,
    pub input: &'a [u8],
    /// The absolute path of the folder to work in; with none, it is ours, or in a sandbox an empty one.
    pub folder: Option<&'a Path>,
    /// What a sandbox shows as [`super::SHOWN`].
    pub shown: Option<&'a Path>,
}

pub struct Finished {
    pub end: End,
    pub stdout: String,
    pub stderr: String,
}

pub enum End {
    Exited(ExitStatus),
    TimedOut,
    /// It was ended for passing a limit, which this phrase names.
    Exceeded(String),
}

impl Finished {
    pub fn last_error_line(&self) -> &str {
        last_error_line(&self.stderr)
    }
}

pub fn last_error_line(stderr: &str) -> &str {
    let line = stderr
        .lines()
        .rfind(|line| !line.trim().is_empty())
        .unwrap_or("it gave no reason");
    &line[..line.floor_char_boundary(300)]
}

/// A command given as its words, or as one string to be split.
pub fn words(given: &[String]) -> Result<Vec<String>, labelmill_validators::Error> {
    Ok(match given {
        [line] if !Path::new(line).exists() => labelmill_validators::split_args(line)?,
        words => words.to_vec(),
    })
}

impl Launcher {
    /// Makes `argv` hold from any folder, and adds to `grants` the files that it names.
    pub fn locate(
        argv: &[String],
        kind: Option<SandboxKind>,
        grants: &mut Grants,
    ) -> Result<Vec<String>> {
        let is_container = kind.is_some_and(|kind| kind != SandboxKind::Bubblewrap);
        let mut located = Vec::new();
        for word in argv {
            let missing = || format!("there is no program called {word}");
            let is_file = word.contains(['.', '/', '\\']) && Path::new(word).is_file();
            let (path, needs) = match kind {
                // A container has its own system.
                _ if is_container
                    && ["/usr/", "/bin/"]
                        .iter()
                        .any(|system| word.starts_with(system)) =>
                {
                    (None, vec![])
                }
                None if located.is_empty() && !is_file => {
                    (Some(find_program(word).with_context(missing)?), vec![])
                }
                Some(SandboxKind::Bubblewrap) if located.is_empty() => {
                    let name = if is_file {
                        Path::new(".").join(word).display().to_string()
                    } else {
                        word.clone()
                    };
                    let (program, needs) =
                        bubblewrap::find_program(&name, &grants.mounts).with_context(missing)?;
                    (Some(program), needs)
                }
                _ if is_file => {
                    let file = paths::absolute(Path::new(word))?;
                    (Some(file.clone()), vec![file])
                }
                _ => (None, vec![]),
            };
            grants.mounts.extend(needs);
            let shown = |path: PathBuf| {
                if is_container {
                    container::inside(&path)
                } else {
                    path.display().to_string()
                }
            };
            located.push(path.map_or_else(|| word.clone(), shown));
        }
        grants.mounts.sort();
        grants.mounts.dedup();
        Ok(located)
    }

    /// An error means that the program, or its sandbox, could not be started.
    pub async fn run(&self, task: &Task<'_>) -> io::Result<Finished> {
        let Some(sandbox) = &self.sandbox else {
            return self.once(task, task.folder).await;
        };
        if let Some(service) = &sandbox.service {
            let exec = Exec {
                words: self.argv.iter().map(|word| (task.fill)(word)).collect(),
                user: None,
                variables: self.variables.clone(),
                input: task.input,
                timeout: self.timeout,
            };
            let ran = Box::pin(sandbox.run_on(service, exec)).await;
            return ran.map_err(|why| io::Error::other(format!("{why:#}")));
        }
        let mut retries = sandbox.grants.retries;
        loop {
            let scratch = task.folder.is_none().then(tempfile::tempdir).transpose()?;
            let ran = self
                .once(
                    task,
                    task.folder
                        .or(scratch.as_ref().map(|scratch| scratch.path())),
                )
                .await?;
            if !matches!(ran.end, End::Exited(status) if sandbox.never_started(status.code(), &ran))
            {
                return Ok(ran);
            }
            let why = format!(
                "the {} sandbox does not start: {}",
                sandbox.kind.name(),
                ran.last_error_line()
            );
            retries = retries
                .checked_sub(1)
                .ok_or_else(|| io::Error::other(why))?;
            tokio::time::sleep(RESTART_PAUSE).await;
        }
    }

    async fn once(&self, task: &Task<'_>, folder: Option<&Path>) -> io::Result<Finished> {
        let argv: Vec<OsString> = self
            .argv
            .iter()
            .map(|word| (task.fill)(word).into())
            .collect();
        let name = container::name();
        let mut command = Command::from(self.command(&argv, &name, folder, task.shown)?);
        // Files and not pipes: a helper that the program leaves behind would keep a pipe open for ever.
        let [mut input, stdout, stderr] = [
            tempfile::tempfile()?,
            tempfile::tempfile()?,
            tempfile::tempfile()?,
        ];
        input.write_all(task.input)?;
        input.rewind()?;
        command
            .stdin(input)
            .stdout(stdout.try_clone()?)
            .stderr(stderr.try_clone()?);
        let mut child = Child::spawn(command)?;
        let id = child.id();
        let end = tokio::select! {
            biased;
            status = child.wait() => End::Exited(status?),
            () = tokio::time::sleep(self.timeout.unwrap_or_default()), if self.timeout.is_some() => End::TimedOut,
            limit = self.watch(id, [&stdout, &stderr]) => End::Exceeded(limit),
        };
        if !matches!(end, End::Exited(_)) {
            self.remove_container(&name).await;
        }
        child.kill().await;
        let end = printed_too_much([&stdout, &stderr]).map_or(end, End::Exceeded);
        Ok(Finished {
            end,
            stdout: end_of(&stdout, MAX_OUTPUT_BYTES)?,
            stderr: end_of(&stderr, KEPT_STDERR_BYTES)?,
        })
    }

    fn command(
        &self,
        argv: &[OsString],
        name: &str,
        folder: Option<&Path>,
        shown: Option<&Path>,
    ) -> io::Result<std::process::Command> {
        let mut command = match (&self.sandbox, folder, argv) {
            (Some(sandbox), Some(folder), _) => sandbox.command(
                &Instance {
                    name: name.to_owned(),
                    folder,
                    shown,
                    variables: &self.variables,
                },
                argv,
            ),
            (None, _, [program, arguments @ ..]) => {
                let mut command = std::process::Command::new(program);
                command.args(arguments).envs(self.variables.iter().cloned());
                if let Some(folder) = folder {
                    command.current_dir(folder).env("PWD", folder);
                }
                command
            }
            _ => return Err(io::Error::other("the command is empty")),
        };
        for name in self
            .hidden
            .iter()
            .filter(|name| !self.variables.iter().any(|(given, _)| **name == **given))
        {
            command.env_remove(name);
        }
        Ok(command)
    }

    async fn watch(&self, id: Option<u32>, streams: [&File; 2]) -> String {
        // A container's limits are kept by its engine.
        let watched = self
            .sandbox
            .as_ref()
            .filter(|sandbox| !sandbox.is_container())
            .zip(id);
        loop {
            tokio::time::sleep(WATCH_EVERY).await;
            let excess =
                || watched.and_then(|(sandbox, id)| bubblewrap::excess(id, &sandbox.grants));
            if let Some(limit) = printed_too_much(streams).or_else(excess) {
                return limit;
            }
        }
    }

    /// A container outlives the command that started it.
    async fn remove_container(&self, name: &str) {
        let Some(sandbox) = self
            .sandbox
            .as_ref()
            .filter(|sandbox| sandbox.is_container())
        else {
            return;
        };
        let mut remove = Command::new(&sandbox.program);
        remove.args(["rm", "--force", name]);
        // podman would first wait ten seconds for a program that ignores its signal.
        remove.args((sandbox.kind == SandboxKind::Podman).then_some("--time=0"));
        let _ = tokio::time::timeout(Duration::from_secs(30), Child::output(remove)).await;
    }
}

fn printed_too_much(streams: [&File; 2]) -> Option<String> {
    let is_long = |stream: &&File| {
        stream
            .metadata()
            .is_ok_and(|stream| stream.len() > MAX_OUTPUT_BYTES)
    };
    streams
        .iter()
        .any(is_long)
        .then(|| "printed more than 64 MiB".to_owned())
}

pub fn end_of(mut stream: &File, max_bytes: u64) -> io::Result<String> {
    let mut bytes = Vec::new();
    stream.seek(SeekFrom::Start(
        stream.metadata()?.len().saturating_sub(max_bytes),
    ))?;
    stream.take(max_bytes).read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}
