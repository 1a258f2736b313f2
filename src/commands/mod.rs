//! Whole commands: those that make several runs, start from an earlier one, or look at this machine.
//!
//! Each run goes through [`Engine::plan`], and what there is to show goes to a [`Frontend`].

mod benchmarks;
mod bundles;
mod dashboard;
mod doctor;
mod errors;
mod experiments;
mod export;
mod piped;
mod probe;
mod recall;
mod rows;
mod status;
mod tune;

use std::path::Path;

pub use self::benchmarks::list_benchmarks;
pub use self::bundles::{bundle, download, verify};
pub use self::dashboard::{dashboard_data, dashboard_runs, write_dashboard};
pub use self::doctor::doctor;
pub use self::errors::summarize_errors;
pub use self::experiments::Configs;
pub use self::export::{Export, is_piped, stored_job};
pub use self::piped::{save_combined_labels, save_piped_table};
pub use self::probe::probe;
pub use self::recall::recall;
pub use self::rows::{SavedRows, has_id_column, save_file, save_input, save_rows};
pub use self::status::{cancel, is_running, status, status_report};
pub use self::tune::{Change, TuneOptions, Tuning, tune};
pub use crate::bundle::is_bundle;
pub use crate::control::{Figures, State, Status};
use crate::error::{ErrorKind, Result, usage};
pub use crate::experiment::Override;
pub use crate::report::dashboard::source as dashboard_source;
pub use crate::run::{check_strictly, load_builtin, score_again};
use crate::{Engine, Event, Finished, Job, Preview, Reason, Running, Storage, paths, platform};

/// What shows a command's runs to the user. Runs that go on at once call it from several threads.
pub trait Frontend: Sync {
    /// A run is about to start.
    fn starting(&self) {}

    /// Something has happened in a run.
    fn event(&self, event: Event);

    /// A dry run has been planned.
    fn previewed(&self, preview: &Preview) -> Result<()>;

    /// A run has ended, finished or not.
    fn finished(&self, job: &Job, finished: &Finished);

    /// The findings of a command that compares its runs.
    fn summarized(&self, text: &str);
}

/// How a command that did not fail has ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    /// Finished, or stopped at a limit that the user set.
    Done,
    /// Cancelled.
    Interrupted,
}

/// Labels each of the job's inputs in turn, having checked them all. `max_cost` is their total.
pub fn label(engine: &Engine, job: &Job, frontend: &dyn Frontend) -> Result<Ending> {
    let (engine, inputs) = (engine.group(), inputs(job)?);
    let (stored, export) = (stored_job(job)?, Export::of(job)?);
    let plans = inputs
        .iter()
        .map(|input| engine.plan(stored.clone(), input));
    let plans = plans.collect::<Result<Vec<_>>>()?;
    for (number, plan) in plans.into_iter().enumerate() {
        if job.orders.dry_run {
            frontend.previewed(&plan.preview()?)?;
            continue;
        }
        frontend.starting();
        let finished =
            follow(plan.start(Storage::Files)?, frontend).map_err(|error| match &export {
                Some(export) => export.rename_in(error),
                None => error,
            })?;
        frontend.finished(job, &finished);
        if let Some(export) = &export {
            export.write(&finished)?;
        }
        let is_sound = matches!(finished.stopped, None | Some(Reason::Limit { .. }));
        if job.experiment.strict_report && is_sound {
            check_strictly(finished.metrics.as_ref())?;
        }
        if finished.stopped.is_some() {
            let rest = inputs[number + 1..].iter();
            let rest: Vec<_> = rest.map(|input| paths::stored(input)).collect();
            if !rest.is_empty() {
                tracing::warn!(
                    "some inputs were not started; give the same command again with --input {}",
                    platform::command_line(&rest)
                );
            }
            let output = export
                .as_ref()
                .map_or(finished.table.name(), |export| &export.path);
            let command = resume_command(&engine, job, output);
            return conclude(&finished, &command);
        }
    }
    Ok(Ending::Done)
}

/// Writes dhAIBench's catalogue of each provider's models, as the job's options say.
pub fn update_models(engine: &Engine, job: &Job) -> Result<()> {
    let (tools, settings) = (&job.tools, job.provider_settings());
    let update = crate::catalogue::update(
        &tools.models_output,
        &tools.models_providers,
        &settings,
        engine.variables(),
    );
    Ok(crate::sync::block_on(update)?)
}

/// The models that a provider lists.
pub fn list_models(
    settings: &labelmill_providers::Settings,
    env: &crate::Env,
) -> Result<Vec<labelmill_providers::Model>> {
    use anyhow::Context;
    use labelmill_providers::{Client, Endpoint};
    Ok(crate::sync::block_on(async {
        let client = Client::connect(Endpoint::resolve(settings, env)?, env).await?;
        let listed = client.models().await;
        listed.with_context(|| format!("cannot list the models of {}", settings.provider))
    })?)
}

fn inputs(job: &Job) -> Result<&[std::path::PathBuf]> {
    match &job.files.input[..] {
        [] => Err(usage(
            "name the table to label with --input FILE; `labelmill -h` shows the way",
        )),
        inputs => Ok(inputs),
    }
}

/// Hands a run's events to the frontend until it ends.
pub fn follow(mut running: Running, frontend: &dyn Frontend) -> Result<Finished> {
    running.events().for_each(|event| frontend.event(event));
    running.wait_even_if_halted()
}

/// Says why a run stopped, and the command with which it goes on.
pub fn conclude(finished: &Finished, command: &[String]) -> Result<Ending> {
    let go_on = |flags: &[String]| {
        let words = [command, flags].concat();
        format!("To go on: {}", platform::command_line(&words))
    };
    let failure = |kind: ErrorKind, why: &str, flags: &[String]| {
        let (why, go_on) = (why.trim_end_matches('.'), go_on(flags));
        Err(kind.error(format!("{why}.\nThe answers so far are saved. {go_on}")))
    };
    match &finished.stopped {
        None => Ok(Ending::Done),
        Some(Reason::Limit { message, raise }) => {
            tracing::warn!("{message}. {}", go_on(raise));
            Ok(Ending::Done)
        }
        Some(Reason::Interrupted) => {
            tracing::warn!("interrupted; every answer so far is saved. {}", go_on(&[]));
            Ok(Ending::Interrupted)
        }
        Some(Reason::CostNotApproved(why)) => {
            let budget = ["--max_cost", "USD"].map(str::to_owned);
            failure(ErrorKind::CostNotApproved, why, &budget)
        }
        Some(Reason::Halted(why)) => failure(ErrorKind::Halted, why, &[]),
    }
}

fn resume_command(engine: &Engine, job: &Job, output: &Path) -> Vec<String> {
    let keys = &job.experiment.keys;
    // A key that a config spells out is in no log, so only the config can bring it back.
    if keys.agent.is_some() || keys.judge.is_some() {
        let mut words = engine.context.argv.clone();
        words.retain(|word| !["--redo-all", "--redo_all", "--overwrite"].contains(&word.as_str()));
        if job.orders.overwrite {
            words.push("-o=redo_all=false".to_owned());
        }
        return words;
    }
    let mut words = ["labelmill", "--resume", "--output"]
        .map(str::to_owned)
        .to_vec();
    words.push(paths::stored(output));
    if let Some(root) = &job.files.data_root {
        words.extend(["--data_root".to_owned(), paths::stored(root)]);
    }
    if job.harness.acknowledge_code_execution {
        words.push("--acknowledge_code_execution".to_owned());
    }
    words
}
