//! The answerer that gives each task to a program, in a folder of its own.

use std::cell::RefCell;
use std::collections::HashSet;
use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::Instant;

use anyhow::{Context as _, Result, ensure};
use labelmill_providers::{Fault, FaultKind, Finish, RateHints, Reply, Usage, is_credential};
use serde_json::{Value, json};

use super::{Context, Model, Session, isolation};
use crate::engine::pace::{Feedback, Limits, Pacer};
use crate::engine::{Answer, Answerer, Call, Grader, Local, Stop};
use crate::job::{Configuration, Job};
use crate::journal::Stamp;
use crate::paths::names;
use crate::prompt::printed_object;
use crate::record::{Example, Slot};
use crate::sandbox::{End, Launcher, Ran, Task};
use crate::study::METRICS_NOTE;

/// How many tasks run at once unless `--threads` says.
const AT_ONCE: usize = 4;
/// This many tasks crashing, with none ever answered, are the command's fault.
const HOPELESS: usize = 10;
/// A shorter value is a stand-in, and hiding it would garble answers.
const SHORTEST_SECRET: usize = 8;

pub struct Harness {
    launcher: Launcher,
    /// The placeholders that are the same for every task.
    constants: [(&'static str, String); 3],
    secrets: Vec<String>,
    pacer: Rc<Pacer>,
}

impl Harness {
    /// `model` is the rest of the run's model, whose secrets are kept from the program.
    pub fn new(spec: &Job, model: &Model, context: &Context) -> Result<Self> {
        let Job {
            harness: options,
            connection,
            pacing,
            ..
        } = spec;
        for (placeholder, value, flag) in [
            ("{model}", &connection.model, "--model"),
            ("{base_url}", &connection.base_url, "--base_url"),
        ] {
            if options.mentions(placeholder) && value.is_none() {
                let unset = format!("the command has {placeholder}, but no {flag} is given");
                ensure!(spec.orders.dry_run, crate::job::usage(unset));
                tracing::warn!("{unset}");
            }
        }
        let mut variables = Vec::new();
        for name in &options.agent_env {
            let unset =
                || format!("the harness is granted {name}, which is not set here or in .env");
            match context.env.get(name) {
                None if spec.orders.dry_run => tracing::warn!("{}", unset()),
                value => variables.push((name.clone(), value.with_context(unset)?.to_owned())),
            }
        }
        let inherited = std::env::vars_os()
            .filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
        let is_secret = |(name, value): &(String, String)| {
            is_credential(name) && value.len() >= SHORTEST_SECRET && !Path::new(value).exists()
        };
        let secrets: Vec<_> = variables
            .iter()
            .filter(|granted| is_secret(granted))
            .map(|(_, value)| value.clone())
            .collect();
        // The command and the address are stored as they are, so that a resumed run is the same.
        let stored = options.agent_command.iter().chain(&connection.base_url);
        for (name, value) in inherited.chain(variables.iter().cloned()).filter(is_secret) {
            let is_there = value.len() >= 2 * SHORTEST_SECRET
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
        warn_of_unused(spec);
        let limits = Limits {
            threads: pacing.threads.or(Some(AT_ONCE)),
            interval: std::time::Duration::from_millis(pacing.request_interval_ms),
            rpm: pacing.rpm,
            tpm: pacing.tpm,
            timeout: None,
        };
        Ok(Self {
            launcher: isolation::agent(spec, variables, model)?,
            constants: [
                ("{model}", connection.model().to_owned()),
                (
                    "{base_url}",
                    connection.base_url.clone().unwrap_or_default(),
                ),
                (
                    "{system_prompt}",
                    spec.prompting.system_prompt.clone().unwrap_or_default(),
                ),
            ],
            secrets,
            pacer: Pacer::new(limits),
        })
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
    async fn attempt(&self, call: &Call, folder: &Path) -> io::Result<Ran> {
        make_fresh(folder)?;
        let problem = problem(&call.example);
        let input =
            json!({"id": call.example.id, "sample_index": call.slot.sample, "problem": problem})
                .to_string()
                + "\n";
        let fill = |word: &str| self.fill(word, &problem);
        let task = Task {
            fill: &fill,
            input: input.as_bytes(),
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
    let Example {
        left,
        node,
        right,
        info,
        ..
    } = example;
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

fn warn_of_unused(spec: &Job) {
    let configuration = Configuration::of(&spec.config());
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
            || name == "system_prompt" && spec.harness.mentions("{system_prompt}")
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
struct Working {
    harness: Rc<Harness>,
    workspaces: PathBuf,
    stop: Stop,
    /// The slots that have crashed; `None` once anything has been answered.
    crashed: RefCell<Option<HashSet<Slot>>>,
}

impl Working {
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
            .is_some_and(|slots| slots.insert(slot) && slots.len() >= HOPELESS)
        {
            return Fault::new(
                FaultKind::Fatal,
                format!("the first {HOPELESS} tasks all failed; check the command: {why}"),
            );
        }
        Fault::new(FaultKind::Server, why)
    }
}

impl Answerer for Working {
    fn appetite(&self) -> usize {
        self.harness.pacer.window()
    }

    fn answer<'a>(&'a self, call: &'a Call) -> Local<'a, Option<Answer>> {
        Box::pin(self.work(call))
    }
}

/// An error says how it crashed.
fn reply(ran: Ran, folder: &Path) -> Result<Reply, String> {
    let finish = match &ran.end {
        End::Exited(status) if status.success() => Finish::Stop,
        End::TimedOut => Finish::Length,
        End::Exited(status) => {
            return Err(format!(
                "the harness failed ({status}): {}",
                ran.last_words()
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

impl Session<'_> {
    /// The answerer of a run that has a harness. The metrics are told how it is confined.
    pub fn harnessed(&self, harness: &Rc<Harness>) -> Result<Rc<dyn Answerer>> {
        let (note, answered) = (
            format!("{METRICS_NOTE} of the harness"),
            self.store.totals().answered(),
        );
        let mode = isolation::mode(&harness.launcher);
        let earlier = self.store.noted(&note).filter(|_| answered);
        let is_mixed = earlier.is_some_and(|earlier| earlier["isolation_mode"] != mode);
        self.store.note(
            &note,
            json!({"isolation_mode": if is_mixed { "mixed" } else { mode }}),
        )?;
        Ok(Rc::new(Working {
            harness: Rc::clone(harness),
            workspaces: std::path::absolute(names::workspaces(&self.files.csv))?,
            stop: self.stop.clone(),
            crashed: (!answered).then(HashSet::new).into(),
        }))
    }

    /// Tells a command scorer where the harness worked, and the metrics how the scorer is confined.
    pub fn prepare_scorer(&self, grader: &Grader) -> Result<()> {
        let Grader::Program(program) = grader else {
            return Ok(());
        };
        program.look_in(&names::workspaces(&self.files.csv));
        let mode = isolation::mode(&program.launcher);
        let mut keys = json!({"scorer_isolation_mode": mode});
        if self
            .plan
            .config
            .get("agent_command")
            .and_then(Value::as_array)
            .is_none_or(Vec::is_empty)
        {
            keys["isolation_mode"] = mode.into();
        }
        self.store
            .note(&format!("{METRICS_NOTE} of the scorer"), keys)
    }
}
