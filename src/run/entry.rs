//! The way into a run: [`Engine::plan`], [`Plan::start`], and the handle of a run under way.

use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;
use std::time::Duration;

use labelmill_providers::Env;
use serde_json::{Map, Value};
use tokio_util::sync::CancellationToken;

use super::model::Pacers;
use super::{Context, Estimate, Link, Model, Preview, cost};
use crate::answerers::Account;
use crate::dataset::Source;
use crate::engine::Reason;
use crate::error::{ErrorKind, OrKind, Result, usage};
use crate::events::{self, Event, Inbox, Reporter};
use crate::job::{IfExists, Job};
use crate::notices::{Notice, Notices};
use crate::sync::{Runtime, lock};

/// What an [`Engine`] knows of the world outside its jobs.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Environment {
    /// Where keys, addresses and proxies are looked up.
    pub variables: Env,
    /// The words of the command, which logs record with their secrets masked.
    pub command: Vec<String>,
}

impl Environment {
    /// With these variables and no command.
    pub fn new(variables: Env) -> Self {
        let command = Vec::new();
        Self { variables, command }
    }
}

/// The variables of this process.
impl Default for Environment {
    fn default() -> Self {
        Self::new(Env::of_process())
    }
}

/// Plans and runs jobs. Its runs, and those of its clones, share the pace at each provider.
///
/// Its methods block, so async code calls them through `spawn_blocking` or the like.
#[derive(Clone)]
pub struct Engine {
    pub(crate) context: Arc<Context>,
    /// Set if all runs are paid from one account.
    pub(crate) account: Option<Arc<Account>>,
    cancel: CancellationToken,
}

impl Default for Engine {
    fn default() -> Self {
        Self::new(Environment::default())
    }
}

impl Engine {
    /// An engine with nothing running.
    pub fn new(environment: Environment) -> Self {
        let masked = |word: String| match word.split_once("api_key=") {
            Some((start, key)) if !key.starts_with('$') => format!("{start}api_key=***"),
            _ => word,
        };
        Self {
            context: Arc::new(Context {
                env: environment.variables,
                argv: environment.command.into_iter().map(masked).collect(),
                pacers: Pacers::default(),
            }),
            account: None,
            cancel: CancellationToken::new(),
        }
    }

    /// The variables of its environment.
    pub fn variables(&self) -> &Env {
        &self.context.env
    }

    /// An engine for runs that belong together: `max_cost` is their total, and [`Self::cancel`] stops them
    /// and no others. Within a group, it gives the same group.
    pub fn group(&self) -> Self {
        Self {
            context: Arc::clone(&self.context),
            account: Some(self.account.clone().unwrap_or_default()),
            cancel: self.cancel.child_token(),
        }
    }

    /// Cancels every run of this engine, and all that it starts later.
    pub fn cancel(&self) {
        self.cancel.cancel();
    }

    /// Whether [`Self::cancel`] has been called.
    pub fn is_cancelled(&self) -> bool {
        self.cancel.is_cancelled()
    }

    /// Checks a job and all rows of its table, and finds the credentials. Nothing is paid for or written.
    ///
    /// With `dry_run`, it needs no credentials and contacts no provider.
    pub fn plan(&self, job: Job, source: impl Into<Source>) -> Result<Plan> {
        let job = job.checked()?;
        job.check_functions()?;
        let may_resume = job.orders.if_exists == IfExists::Resume;
        let is_continued = job.orders.resume || may_resume || job.rows.shard.is_some();
        if let Some(flag) = job.orders.needing_resume().filter(|_| !is_continued) {
            return Err(usage(format!(
                "{flag} asks rows of an earlier run again, so it needs --resume and --output"
            )));
        }
        let source = source.into();
        self.prepare(job.notice_level(), |runtime| {
            let mut model = Model::resolve(&job, &self.context)?;
            let mut checked =
                super::CheckedJob::new(&job, &source, &model).or_kind(ErrorKind::Input)?;
            super::naming::obey_if_exists(&mut checked)?;
            runtime.block_on(checked.check_tasks(&model))?;
            if !job.orders.dry_run {
                runtime.block_on(model.connect(&self.context))?;
            }
            Ok((checked, model))
        })
    }

    /// Makes a plan of what `check` gives, and passes on its notices.
    pub(super) fn prepare(
        &self,
        level: tracing::Level,
        check: impl FnOnce(&Runtime) -> anyhow::Result<(super::CheckedJob, Model)>,
    ) -> Result<Plan> {
        let (runtime, notices) = (Runtime::new()?, Notices::new(level));
        let account = self.account.clone().unwrap_or_default();
        let given = Arc::<Mutex<Vec<Notice>>>::default();
        let kept = Arc::clone(&given);
        let prepared = notices.listen(
            move |notice| lock(&kept).push(notice),
            || -> anyhow::Result<_> {
                let (checked, model) = check(&runtime)?;
                let unapproved = cost::check(&checked, &model, &account)?;
                Ok((checked, model, unapproved))
            },
        );
        lock(&given).iter().for_each(Notice::emit);
        let (checked, model, unapproved) = prepared?;
        Ok(Plan {
            checked,
            model,
            unapproved,
            runtime,
            notices,
            account,
            engine: self.clone(),
        })
    }

    /// Checks the model's options alone, for a job whose rows are not at hand.
    pub(crate) fn check_model(&self, job: &Job) -> Result<()> {
        Ok(Model::resolve(job, &self.context).map(drop)?)
    }
}

/// Where a run keeps its answers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Storage {
    /// In the job's `output` or under its data root, with a log from which it can be resumed.
    Files,
    /// In memory alone.
    Memory,
}

/// A job that has been checked against its table, and can start.
pub struct Plan {
    pub(crate) checked: super::CheckedJob,
    model: Model,
    /// The estimate, if there is no budget and the user has not waived the question.
    unapproved: Option<Estimate>,
    runtime: Runtime,
    notices: Notices,
    account: Arc<Account>,
    engine: Engine,
}

impl Plan {
    /// The job, with all that its options and its table imply.
    pub fn job(&self) -> &Job {
        &self.checked.job
    }

    /// How many rows would be asked, and what they are likely to cost.
    pub fn estimate(&self) -> Result<Estimate> {
        self.quietly(|| Estimate::of_run(&self.checked, &self.model))
    }

    /// All that the run would do, with its first request.
    pub fn preview(&self) -> Result<Preview> {
        self.quietly(|| Preview::new(&self.checked, &self.model))
    }

    /// The input's columns that the model is shown.
    pub fn read_columns(&self) -> Vec<String> {
        self.checked.dataset.shown_columns()
    }

    /// The columns that the run would add to its input's, with no values.
    pub fn result_columns(&self) -> Vec<crate::study::Column> {
        let dataset = &self.checked.dataset;
        let questions = dataset
            .codebook()
            .map_or(&[][..], |codebook| &codebook.questions);
        let label_set = dataset
            .gold_rules()
            .label_set
            .as_deref()
            .unwrap_or_default();
        let names = self.checked.store_options().result_columns;
        let describe = |name: &String| crate::study::Column::of_result(name, questions, label_set);
        names.iter().map(describe).collect()
    }

    /// Reading the files again gives only the notices that planning has given.
    fn quietly<T>(&self, read: impl FnOnce() -> anyhow::Result<T>) -> Result<T> {
        Ok(Notices::new(tracing::Level::ERROR).listen(drop, read)?)
    }

    /// Starts the run on a thread of its own.
    pub fn start(self, storage: Storage) -> Result<Running> {
        self.start_with(async move |plan, model, link| {
            super::label(plan, storage, model, link).await
        })
    }

    pub(super) fn start_with(
        self,
        work: impl AsyncFnOnce(&super::CheckedJob, &Model, &Link) -> anyhow::Result<Finished>
        + Send
        + 'static,
    ) -> Result<Running> {
        if self.job().orders.dry_run {
            return Err(usage("a plan made with --dry_run cannot be started"));
        }
        let (reporter, inbox) = events::channel();
        let cancel = self.engine.cancel.child_token();
        let link = Link {
            context: Arc::clone(&self.engine.context),
            account: Arc::clone(&self.account),
            notices: self.notices.clone(),
            reporter,
            cancel: cancel.clone(),
        };
        let run = move || {
            let _end = EndOfEvents(link.reporter.clone());
            let reporter = link.reporter.clone();
            let approved_work = async {
                if let Some(estimate) = &self.unapproved {
                    cost::approve(estimate, &link).await?;
                }
                work(&self.checked, &self.model, &link).await
            };
            let show = move |notice| reporter.notice(notice);
            let notices = &link.notices;
            Ok(notices.listen(show, || self.runtime.block_on(approved_work))?)
        };
        let thread = std::thread::Builder::new()
            .name("labelmill-run".to_owned())
            .stack_size(STACK_BYTES)
            .spawn(run)?;
        Ok(Running {
            inbox,
            cancel: Canceller(cancel),
            thread: Some(thread),
        })
    }
}

/// As much as a main thread has on Linux.
const STACK_BYTES: usize = 8 << 20;

/// Ends a run's events, also if it panics.
struct EndOfEvents(Reporter);

impl Drop for EndOfEvents {
    fn drop(&mut self) {
        self.0.end();
    }
}

/// A run under way. Dropping it cancels the run.
pub struct Running {
    inbox: Inbox,
    cancel: Canceller,
    thread: Option<JoinHandle<Result<Finished>>>,
}

/// Cancels one run, from any thread.
#[derive(Clone, Debug)]
pub struct Canceller(CancellationToken);

impl Canceller {
    /// The run sends nothing new, and ends once the requests in flight are answered and saved.
    pub fn cancel(&self) {
        self.0.cancel();
    }
}

impl Running {
    /// The events as they come, until the run ends.
    pub fn events(&mut self) -> impl Iterator<Item = Event> + '_ {
        std::iter::from_fn(|| self.inbox.next(Duration::MAX))
    }

    /// The next event, or `None` if the run [has ended](Self::has_ended) or none comes in time.
    pub fn next_event(&mut self, timeout: Duration) -> Option<Event> {
        self.inbox.next(timeout)
    }

    /// Whether the last event has been read, so that waiting takes no time.
    pub fn has_ended(&self) -> bool {
        self.inbox.has_ended()
    }

    /// See [`Canceller::cancel`].
    pub fn cancel(&self) {
        self.cancel.cancel();
    }

    /// A way to cancel the run while another thread waits for it.
    pub fn canceller(&self) -> Canceller {
        self.cancel.clone()
    }

    /// Waits for the end. A halt is an error; a cancelled run, or one that reached a limit, is not.
    ///
    /// Unread notices go to this thread's `tracing` subscriber, and questions are declined.
    pub fn wait(self) -> Result<Finished> {
        let finished = self.wait_even_if_halted()?;
        finished.halt().map_or(Ok(finished), Err)
    }

    /// As [`Self::wait`], but a run that halted part of the way also gives what it has.
    pub fn wait_even_if_halted(mut self) -> Result<Finished> {
        for event in self.events() {
            if let Event::Notice(notice) = event {
                notice.emit();
            }
        }
        let ended = self.thread.take().and_then(|thread| thread.join().ok());
        let fault = "labelmill has met a fault of its own; please report it";
        ended.unwrap_or_else(|| Err(ErrorKind::Other.error(fault)))
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.cancel();
    }
}

/// What a run came to.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Finished {
    /// The input's columns, and the answers after them.
    pub table: Source,
    /// The log, unless the run was in memory.
    pub log: Option<PathBuf>,
    /// Absent with `no_metrics`, and if nothing was labelled.
    pub metrics: Option<Map<String, Value>>,
    /// The result, to score, compare, review or estimate from.
    pub run: crate::study::Run,
    /// Why it stopped before its work was done.
    pub stopped: Option<Reason>,
}

impl Finished {
    /// The error, if the run halted.
    pub fn halt(&self) -> Option<crate::Error> {
        match self.stopped.as_ref()? {
            Reason::Halted(why) => Some(ErrorKind::Halted.error(why)),
            Reason::CostNotApproved(why) => Some(ErrorKind::CostNotApproved.error(why)),
            Reason::Limit { .. } | Reason::Interrupted => None,
        }
    }
}
