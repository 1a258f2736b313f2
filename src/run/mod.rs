//! Joins the parts: checks the input, makes one or more passes over it, and scores the result.

mod cascade;
mod changes;
mod cost;
mod errors;
mod experiments;
mod facts;
mod gemini;
mod grading;
mod harness;
mod interrupt;
mod merge;
mod model;
mod naming;
mod offline;
mod passes;
mod plan;
mod preview;
mod probe;
mod progress;
mod prompting;
mod recall;
mod regrade;
mod score;
mod selection;
mod session;
mod shard;
mod stack;
mod trials;
mod validator;

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, bail};
use labelmill_providers::Env;
use serde_json::{Map, Value};

pub use self::errors::summarize_errors;
pub use self::experiments::{run_configs, validate};
pub use self::grading::check_strictly;
pub use self::merge::merge;
use self::model::{Model, Pacers};
use self::plan::Plan;
pub use self::probe::probe;
pub use self::recall::recall;
pub use self::regrade::regrade;
pub use self::score::score_again;
use self::selection::Selection;
use self::session::Session;
pub use self::validator::load_builtin;
use crate::engine::Reason;
use crate::job::{Job, usage};
use crate::paths::{self, Artifacts};
use crate::{dataset, platform, report};

/// What the runs of one process share.
pub struct Context {
    pub env: Env,
    argv: Vec<String>,
    pacers: Pacers,
    /// The estimated dollars of the runs that have started without a question.
    unasked: std::cell::Cell<f64>,
}

impl Context {
    pub fn new() -> Result<Self> {
        let masked = |word: std::ffi::OsString| match word.to_string_lossy().split_once("api_key=")
        {
            Some((start, key)) if !key.starts_with('$') => format!("{start}api_key=***"),
            _ => word.to_string_lossy().into_owned(),
        };
        let argv = std::env::args_os().map(masked).collect();
        Ok(Self {
            env: Env::load(Path::new(".env"))?.with_login(crate::console::login()),
            argv,
            pacers: Pacers::default(),
            unasked: 0.0.into(),
        })
    }
}

/// How a run that did not fail has ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    /// Finished, or stopped at a limit that the user set.
    Done,
    Interrupted,
}

/// What labelling one input came to.
pub struct Finished {
    pub files: Artifacts,
    /// Absent with `--no_metrics`, and when nothing was labelled.
    pub metrics: Option<Map<String, Value>>,
    /// Why it stopped before its work was done.
    pub stopped: Option<Reason>,
    /// The dollars counted against `--max_cost`, those of the command's earlier inputs included.
    pub spent: f64,
}

/// Runs `work` on this thread. One thread is the fastest way through the journal, and is plenty.
pub fn block_on<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .context("cannot start")?;
    let done = tokio::task::LocalSet::new().block_on(&runtime, work);
    // A name lookup that hangs must not keep the process alive.
    runtime.shutdown_background();
    done
}

/// Labels each input in turn, having checked them all.
pub async fn execute(spec: &Job, context: &Context) -> Result<Ending> {
    if let Some(flag) = spec
        .orders
        .needing_resume()
        .filter(|_| !spec.orders.resume && spec.rows.shard.is_none())
    {
        bail!(usage(format!(
            "{flag} asks rows of an earlier run again, so it needs --resume and --output"
        )));
    }
    let scratch = spec.orders.dry_run.then(tempfile::tempdir).transpose()?;
    let inputs = inputs(spec, scratch.as_ref().map(|folder| folder.path()))?;
    let mut model = Model::resolve(spec, context)?;
    let plans = inputs
        .iter()
        .map(|input| Plan::new(spec, input, &model))
        .collect::<Result<Vec<_>>>()?;
    if spec.orders.dry_run {
        return plans
            .iter()
            .try_for_each(|plan| preview::print(plan, &model))
            .map(|()| Ending::Done);
    }
    model.connect(context).await?;
    cost::approve(&plans, &model, context)?;
    let mut spent = 0.0;
    for (number, plan) in plans.iter().enumerate() {
        plan.spent_before.set(spent);
        let finished = label(plan, &naming::files(plan)?, &model, context).await?;
        spent = finished.spent;
        if let Some(metrics) = &finished.metrics {
            // Among the runs of a batch, each summary says whose it is.
            let title = spec
                .experiment
                .run_id
                .as_ref()
                .map(|id| format!("\n{id}: "))
                .unwrap_or_default();
            show(&format!("{title}{}", report::summary(metrics)));
        }
        let at_limit = matches!(finished.stopped, None | Some(Reason::Limit { .. }));
        if spec.experiment.strict_report && at_limit {
            check_strictly(finished.metrics.as_ref())?;
        }
        if finished.stopped.is_some() {
            let rest: Vec<_> = plans[number + 1..]
                .iter()
                .map(|plan| paths::stored(&plan.input))
                .collect();
            if !rest.is_empty() {
                let rest = platform::command_line(&rest);
                tracing::warn!(
                    "some inputs were not started; give the same command again with --input {rest}"
                );
            }
            return conclude(&finished, &resume_command(spec, &finished.files, context));
        }
    }
    Ok(Ending::Done)
}

/// Prints a summary. A reader that has gone must change neither what is done next nor the exit code.
fn show(text: &str) {
    let _ = std::io::stdout().write_all(text.as_bytes());
}

/// Saves standard input if it stands for a table other than one to label, and names the saved file instead.
///
/// A dry run saves it in a temporary folder, which lasts as long as the result.
pub fn save_piped_table(spec: &mut Job) -> Result<Option<tempfile::TempDir>> {
    let (root, scores) = (
        paths::data_root(spec.files.data_root.as_deref()),
        spec.orders.metrics_only,
    );
    let inputs = spec
        .files
        .input
        .iter_mut()
        .map(|path| (path, scores.then_some("output")));
    let others = spec
        .files
        .labels
        .iter_mut()
        .chain(&mut spec.prompting.few_shot_file);
    let mut piped = inputs
        .chain(others.map(|path| (path, Some("input"))))
        .filter(|(path, _)| path.as_os_str() == "-");
    match (piped.next(), piped.next()) {
        (Some(_), Some(_)) => {
            bail!(usage(
                "only one table can come from standard input; name a file for the other"
            ))
        }
        (Some((path, Some(folder))), None) => {
            let scratch = spec.orders.dry_run.then(tempfile::tempdir).transpose()?;
            *path = dataset::save_stdin(
                scratch
                    .as_ref()
                    .map_or(&root.join(folder), |scratch| scratch.path()),
            )?;
            Ok(scratch)
        }
        _ => Ok(None),
    }
}

/// The input files, with standard input saved as one.
fn inputs(spec: &Job, scratch: Option<&Path>) -> Result<Vec<PathBuf>> {
    if spec.files.input.is_empty() {
        bail!(usage(
            "name the table to label with --input FILE; `labelmill -h` shows the way"
        ));
    }
    let folder = scratch.map_or_else(
        || paths::data_root(spec.files.data_root.as_deref()).join("input"),
        Path::to_owned,
    );
    let saved = |input: &PathBuf| {
        if input == Path::new("-") {
            dataset::save_stdin(&folder)
        } else {
            Ok(input.clone())
        }
    };
    spec.files.input.iter().map(saved).collect()
}

/// Labels and scores one input.
async fn label(
    plan: &Plan,
    files: &Artifacts,
    model: &Model,
    context: &Context,
) -> Result<Finished> {
    let session = Session::open(plan, files, model, context).await?;
    let worked = match &model.stronger {
        Some(stronger) => cascade::work(&session, model, stronger).await,
        None => session.work(model).await,
    };
    session.stop.check(worked);
    let graded = session.grade(model).await;
    session.stop.check(graded);
    session.close().await
}

/// Says why a run stopped, and the command with which it goes on.
pub fn conclude(finished: &Finished, command: &[String]) -> Result<Ending> {
    let go_on = |flags: &[String]| {
        format!(
            "To go on: {}",
            platform::command_line(&[command, flags].concat())
        )
    };
    match &finished.stopped {
        None => {}
        Some(Reason::Limit { message, raise }) => tracing::warn!("{message}. {}", go_on(raise)),
        Some(Reason::Interrupted) => {
            tracing::warn!("interrupted; every answer so far is saved. {}", go_on(&[]));
            return Ok(Ending::Interrupted);
        }
        Some(Reason::Halted(why)) => {
            bail!(
                "{}.\nThe answers so far are saved. {}",
                why.trim_end_matches('.'),
                go_on(&[])
            )
        }
    }
    Ok(Ending::Done)
}

fn resume_command(spec: &Job, files: &Artifacts, context: &Context) -> Vec<String> {
    // A key that a config spells out is in no log, so only the config can bring it back.
    if spec.experiment.keys.agent.is_some() || spec.experiment.keys.judge.is_some() {
        let starts_over =
            |word: &&String| ["--redo-all", "--redo_all", "--overwrite"].contains(&word.as_str());
        let words = context
            .argv
            .iter()
            .filter(|word| !starts_over(word))
            .cloned();
        return words
            .chain(
                spec.orders
                    .overwrite
                    .then(|| "-o=redo_all=false".to_owned()),
            )
            .collect();
    }
    let mut words = vec![
        "labelmill".to_owned(),
        "--resume".to_owned(),
        "--output".to_owned(),
        paths::stored(&files.csv),
    ];
    words.extend(
        spec.files
            .data_root
            .iter()
            .flat_map(|root| ["--data_root".to_owned(), paths::stored(root)]),
    );
    words.extend(
        spec.harness
            .acknowledge_code_execution
            .then(|| "--acknowledge_code_execution".to_owned()),
    );
    words
}
