//! The answerer that gives each task to a program, in a folder of its own.

use std::cell::RefCell;
use std::collections::HashSet;
use std::ffi::OsString;
use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Instant;

use anyhow::{Context as _, Result, ensure};
use labelmill_providers::{Env, Fault, FaultKind, Finish, RateHints, Reply, Usage, is_credential};
use serde_json::{Value, json};

use super::isolation;
use crate::agents::sandbox::{End, Finished, Launcher, Task};
use crate::engine::pace::{Feedback, Limits, Pacer};
use crate::engine::{Answer, Answerer, Call, Local, Stop};
use crate::job::{Configuration, Job};
use crate::journal::Stamp;
use crate::paths::names;
use crate::record::{Example, Item, Slot};
use labelmill_codebook::printed_object;

/// How many tasks run at once unless `--threads` says.
const DEFAULT_CONCURRENCY: usize = 4;
/// This many tasks crashing, with none ever answered, are the command's fault.
const MAX_FIRST_CRASHES: usize = 10;
/// A shorter value is a stand-in, and hiding it would garble answers.
const MIN_SECRET_LENGTH: usize = 8;

pub struct Harness {
    launcher: Launcher,
    /// The placeholders that are the same for every task.
    constants: [(&'static str, String); 3],
    secrets: Vec<String>,
    pacer: Arc<Pacer>,
}

impl Harness {
    /// `hidden` names the variables that the program must not inherit.
    pub fn new(job: &Job, env: &Env, hidden: Vec<OsString>) -> Result<Self> {
        let Job {
            harness: options,
            connection,
            pacing,
            ..
        } = job;
        for (placeholder, value, flag) in [
            ("{model}", &connection.model, "--model"),
            ("{base_url}", &connection.base_url, "--base_url"),
        ] {
            if options.mentions(placeholder) && value.is_none() {
                let unset = format!("the command has {placeholder}, but no {flag} is given");
                ensure!(job.orders.dry_run, crate::job::usage(unset));
                tracing::warn!("{unset}");
            }
        }
        let mut variables = Vec::new();
        for name in &options.agent_env {
            let unset =
                || format!("the harness is granted {name}, which is not set here or in .env");
            match env.get(name) {
                None if job.orders.dry_run => tracing::warn!("{}", unset()),
                value => variables.push((name.clone(), value.with_context(unset)?.to_owned())),
            }
        }
        let inherited = std::env::vars_os()
            .filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
        let is_secret = |(name, value): &(String, String)| {
            is_credential(name) && value.len() >= MIN_SECRET_LENGTH && !Path::new(value).exists()
        };
        let secrets: Vec<_> = variables
            .iter()
            .filter(|granted| is_secret(granted))
            .map(|(_, value)| value.clone())
            .collect();
        // The command and the address are stored as they are, so that a resumed run is the same.
        let stored = options.agent_command.iter().chain(&connection.base_url);
        for (name, value) in inherited.chain(variables.iter().cloned()).filter(is_secret) {
            let is_there = value.len() >= 2 * MIN_SECRET_LENGTH
                && stored.clone().any(|word| word.contains(&value));
            ensure!(
                !is_there,
                "the command holds the value of {name}, which would be logged; grant it by name with --agent_env"
            );
        }
        ensure!(
            connection
                .base_url
                .as_ref()
                .is_none_or(|url| !url.contains(['@', '?'])),
            "a harness's base URL is logged, so it cannot have a login or a query; grant a variable with --agent_env"
        );
        warn_of_unused(job);
        let limits = Limits {
            threads: pacing.threads.or(Some(DEFAULT_CONCURRENCY)),
            interval: std::time::Duration::from_millis(pacing.request_interval_ms),
            rpm: pacing.rpm,
            tpm: pacing.tpm,
            timeout: None,
        };
        Ok(Self {
            launcher: isolation::agent(job, variables, hidden)?,
            constants: [
                ("{model}", connection.model().to_owned()),
                (
                    "{base_url}",
                    connection.base_url.clone().unwrap_or_default(),
                ),
                (
                    "{system_prompt}",
                    job.prompting.system_prompt.clone().unwrap_or_default(),
                ),
            ],
            secrets,
            pacer: Pacer::new(limits),
        })
    }

    /// The answerer that works in folders under `workspaces`. `has_answered` is true if the run has answers already.
    pub fn answerer(
        self: &Arc<Self>,
        workspaces: PathBuf,
        stop: Stop,
        has_answered: bool,
    ) -> Rc<dyn Answerer> {
        Rc::new(HarnessAnswerer {
            harness: Arc::clone(self),
            workspaces,
            stop,
            crashed: (!has_answered).then(HashSet::new).into(),
        })
    }

    pub fn isolation_mode(&self) -> &'static str {
        isolation::mode(&self.launcher)
    }

    pub fn describe(&self) -> String {
        let program = self
            .launcher
            .argv
            .first()
            .and_then(|program| Path::new(program).file_name());
        let place = self
            .launcher
            .sandbox
            .as_ref()
            .map_or("with no sandbox".into(), |sandbox| {
                format!("in {}", sandbox.kind.name())
            });
        format!(
            "the harness {}, {place}",
            program.unwrap_or_default().display()
        )
    }

    /// In one pass, so that a problem that spells a placeholder stays as it is.
    fn fill(&self, mut word: &str, problem: &str) -> String {
        let values = self
            .constants
            .iter()
            .map(|(name, value)| (*name, &**value))
            .chain([("{problem}", problem)]);
        let mut filled = String::new();
        while let Some((at, name, value)) = values
            .clone()
            .filter_map(|(name, value)| Some((word.find(name)?, name, value)))
            .min()
        {
            filled.extend([&word[..at], value]);
            word = &word[at + name.len()..];
        }
        filled + word
    }

    /// What it printed is kept beside its folder: inside, a link could send our writing anywhere.
    async fn attempt(&self, call: &Call, folder: &Path) -> io::Result<Finished> {
        make_fresh(folder)?;
        let problem = problem(&call.example);
        let input =
            json!({"id": call.example.id, "sample_index": call.slot.sample, "problem": problem})
                .to_string()
                + "\n";
        let is_in_command = self
            .launcher
            .argv
            .iter()
            .any(|word| word.contains("{problem}"));
        let fill = |word: &str| self.fill(word, &problem);
        let task = Task {
            fill: &fill,
            // Agents such as opencode add their standard input to the prompt, and would see the problem twice.
            input: if is_in_command { b"" } else { input.as_bytes() },
            folder: Some(folder),
            shown: None,
        };
        let mut ran = self.launcher.run(&task).await?;
        for (text, ending) in [
            (&mut ran.stdout, "stdout.txt"),
            (&mut ran.stderr, "stderr.txt"),
        ] {
            self.secrets
                .iter()
                .for_each(|secret| *text = text.replace(secret, "***"));
            keep(&folder.with_extension(ending), text);
        }
        Ok(ran)
    }
}

/// A span comes marked in its context.
fn problem(example: &Example) -> String {
    let Item {
        left,
        node,
        right,
        info,
        ..
    } = &example.item;
    let text = if left.is_empty() && right.is_empty() {
        node.clone()
    } else {
        format!("{left} ⟦{node}⟧ {right}")
    };
    format!("{}\n{info}", text.trim()).trim_end().to_owned()
}

/// An earlier attempt's folder is kept under another name.
fn make_fresh(folder: &Path) -> io::Result<()> {
    if folder.symlink_metadata().is_ok() && fs::remove_dir(folder).is_err() {
        let mut names = (1..).map(|number| folder.with_extension(format!("earlier-{number}")));
        fs::rename(
            folder,
            names
                .find(|name| name.symlink_metadata().is_err())
                .unwrap_or_default(),
        )?;
    }
    let _ = fs::remove_file(folder.with_extension("trajectory.json"));
    fs::create_dir_all(folder)
        .map_err(|error| io::Error::other(format!("cannot make {}: {error}", folder.display())))
}

/// The answer is in the log, so a copy that cannot be written costs no task.
fn keep(path: &Path, text: &str) {
    if text.is_empty() {
        let _ = fs::remove_file(path);
    } else if let Err(error) = fs::write(path, text) {
        tracing::warn!("cannot write {}: {error}", path.display());
    }
}

fn warn_of_unused(job: &Job) {
    let configuration = Configuration::of(&job.config());
    let is_used = |name: &str| {
        [
            "provider",
            "model",
            "agent_command",
            "template",
            "label_set",
            "no_explanation",
        ]
        .contains(&name)
            || name == "system_prompt" && job.harness.mentions("{system_prompt}")
    };
    let unused: Vec<_> = configuration
        .settings()
        .keys()
        .map(String::as_str)
        .filter(|name| !is_used(name))
        .collect();
    if !unused.is_empty() {
        tracing::warn!(
            "a harness makes its own requests, and is not told of {}",
            unused.join(", ")
        );
    }
}

/// A harness at work on one output.
struct HarnessAnswerer {
    harness: Arc<Harness>,
    workspaces: PathBuf,
    stop: Stop,
    /// The slots that have crashed; `None` once anything has been answered.
    crashed: RefCell<Option<HashSet<Slot>>>,
}

impl HarnessAnswerer {
    async fn work(&self, call: &Call) -> Option<Answer> {
        let permit = self
            .stop
            .unless(self.harness.pacer.admit(call.tokens, call.is_retry))
            .await?;
        let folder = names::workspace(&self.workspaces, &call.example.id, call.slot.sample);
        let (sent, started) = (Stamp::now(), Instant::now());
        let result = match self.harness.attempt(call, &folder).await {
            Ok(ran) => reply(ran, &folder).map_err(|why| self.crash(call.slot, why)),
            Err(error)
                if matches!(
                    error.kind(),
                    ErrorKind::ArgumentListTooLong | ErrorKind::InvalidInput
                ) =>
            {
                let why = format!(
                    "the problem cannot be put on a command line ({error}); read it from standard input"
                );
                Err(Fault::new(FaultKind::Rejected, why))
            }
            Err(error) => Err(Fault::new(
                FaultKind::Fatal,
                format!("cannot start the harness: {error}"),
            )),
        };
        if result.is_ok() {
            self.crashed.take();
        }
        // Its failures say nothing of load, so they never narrow the window.
        let tokens = result.as_ref().ok().and_then(|reply| reply.usage.total);
        permit.report(Feedback::Answered { tokens }, &RateHints::default());
        Some(Answer {
            sent,
            duration: started.elapsed(),
            place: Some(Box::new(permit)),
            ..Answer::immediate(result)
        })
    }

    fn crash(&self, slot: Slot, why: String) -> Fault {
        let mut crashed = self.crashed.borrow_mut();
        if crashed
            .as_mut()
            .is_some_and(|slots| slots.insert(slot) && slots.len() >= MAX_FIRST_CRASHES)
        {
            return Fault::new(
                FaultKind::Fatal,
                format!("the first {MAX_FIRST_CRASHES} tasks all failed; check the command: {why}"),
            );
        }
        Fault::new(FaultKind::Server, why)
    }
}

impl Answerer for HarnessAnswerer {
    fn concurrency(&self) -> usize {
        self.harness.pacer.window()
    }

    fn answer<'a>(&'a self, call: &'a Call) -> Local<'a, Option<Answer>> {
        Box::pin(self.work(call))
    }
}

/// An error says how it crashed.
fn reply(ran: Finished, folder: &Path) -> Result<Reply, String> {
    let finish = match &ran.end {
        End::Exited(status) if status.success() => Finish::Stop,
        End::TimedOut => Finish::Length,
        End::Exited(status) => {
            return Err(format!(
                "the harness failed ({status}): {}",
                ran.last_error_line()
            ));
        }
        End::Exceeded(limit) => return Err(format!("the harness {limit}")),
    };
    let object = Value::from(printed_object(&ran.stdout).unwrap_or_default());
    if !object["trajectory"].is_null() {
        keep(
            &folder.with_extension("trajectory.json"),
            &format!("{:#}\n", object["trajectory"]),
        );
    }
    let (used, mut reply) = (&object["usage"], Reply::new(ran.stdout));
    // No sum of such counts overflows.
    let tokens = |name: &str| used[name].as_u64().filter(|count| *count < 1 << 40);
    let input = tokens("prompt_tokens").or(tokens("input_tokens"));
    reply.usage = Usage::new(
        input,
        tokens("completion_tokens").or(tokens("output_tokens")),
    );
    reply.usage.total = tokens("total_tokens").or(reply.usage.total);
    reply.cost_usd = used["cost_usd"]
        .as_f64()
        .filter(|usd| (0.0..1e9).contains(usd));
    (reply.finish, reply.served_model) = (finish, object["model"].as_str().map(str::to_owned));
    Ok(reply)
}
