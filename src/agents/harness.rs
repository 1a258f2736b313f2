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

use anyhow::Result;
use labelmill_providers::{Env, Fault, FaultKind, RateHints};

use super::container::owner_of;
use super::isolation;
use super::program::Program;
use crate::agents::sandbox::{Finished, Launcher, Task};
use crate::engine::pace::{Feedback, Limits, Neighbours, Pacer};
use crate::engine::{Answer, Answerer, Call, Local, Stop};
use crate::job::Job;
use crate::journal::Stamp;
use crate::paths::names;
use crate::record::{Example, Item, Slot};

/// How many tasks run at once unless `--threads` says.
const DEFAULT_CONCURRENCY: usize = 4;
/// This many tasks crashing, with none ever answered, are the command's fault.
const MAX_FIRST_CRASHES: usize = 10;

pub struct Harness {
    program: Program,
    launcher: Launcher,
    pacer: Arc<Pacer>,
}

/// Admits whole tasks, where a model's pacer admits requests.
pub(super) fn pacer(job: &Job) -> Arc<Pacer> {
    let pacing = &job.pacing;
    let makes_requests = job.harness.is_on();
    let limits = Limits {
        threads: pacing.threads.or(Some(DEFAULT_CONCURRENCY)),
        interval: std::time::Duration::from_millis(pacing.request_interval_ms),
        rpm: pacing.rpm.filter(|_| makes_requests),
        tpm: pacing.tpm.filter(|_| makes_requests),
        timeout: None,
    };
    Pacer::new(limits, Neighbours::default())
}

impl Harness {
    /// `hidden` names the variables that the program must not inherit.
    pub fn new(job: &Job, env: &Env, hidden: Vec<OsString>) -> Result<Self> {
        let program = Program::new(job, env)?;
        Ok(Self {
            launcher: isolation::agent(job, env, &program, hidden)?,
            program,
            pacer: pacer(job),
        })
    }

    /// The answerer that works in folders under `workspaces`. `has_answered` is true if the run has answers already.
    pub async fn answerer(
        self: &Arc<Self>,
        workspaces: PathBuf,
        stop: Stop,
        has_answered: bool,
        is_problem: bool,
    ) -> Result<Rc<dyn Answerer>> {
        if let Some(sandbox) = &self.launcher.sandbox {
            sandbox.claim(owner_of(&workspaces)).await?;
        }
        Ok(Rc::new(HarnessAnswerer {
            harness: Arc::clone(self),
            workspaces,
            stop,
            is_problem,
            crashed: (!has_answered).then(HashSet::new).into(),
        }))
    }

    pub fn isolation_mode(&self) -> &'static str {
        isolation::mode(&self.launcher)
    }

    pub fn describe(&self) -> String {
        let program = self
            .program
            .words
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

    async fn attempt(&self, call: &Call, folder: &Path) -> io::Result<Finished> {
        make_fresh(folder)?;
        let problem = problem(&call.example);
        let input = self.program.input(call, &problem);
        let task = Task {
            fill: &|word| self.program.fill(word, &problem),
            input: input.as_bytes(),
            folder: Some(folder),
            shown: None,
        };
        self.launcher.run(&task).await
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
pub(super) fn make_fresh(folder: &Path) -> io::Result<()> {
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

/// A harness at work on one output.
struct HarnessAnswerer {
    harness: Arc<Harness>,
    workspaces: PathBuf,
    stop: Stop,
    is_problem: bool,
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
            Ok(ran) => self
                .harness
                .program
                .reply(ran, &folder, self.is_problem)
                .map_err(|why| self.crash(call.slot, why)),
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
