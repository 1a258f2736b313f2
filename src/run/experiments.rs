//! Runs the experiments of one or more configs, each as any other run, and compares those of a matrix.

use std::collections::HashMap;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::{Context as _, Result, anyhow, bail, ensure};
use labelmill_providers::Endpoint;
use tracing::{error, info, warn};

use super::{Context, Ending, Model, Plan, execute, interrupt, probe, score_again, shard};
use crate::experiment::{Experiment, NoCopy};
use crate::figures::{counted, dollars};
use crate::job::{Job, Settings};
use crate::paths::{self, Artifacts};
use crate::report::{self, Format};
use crate::study::{Comparison, Run};

/// Runs every config that could be read. One failure does not stop the rest.
pub async fn run_configs(
    configs: Vec<Result<Vec<Experiment>>>,
    parallel: bool,
    context: Rc<Context>,
) -> Result<Ending> {
    if let [only] = configs.as_slice() {
        match only.as_deref() {
            Ok([experiment]) => return run(experiment, &context).await,
            Ok(_) => {}
            Err(why) => bail!("{why:#}"),
        }
    }
    let (mut series, mut failed) = (Vec::new(), Vec::new());
    for config in configs {
        match config {
            Ok(experiments) => series.push(experiments),

            Err(why) => {
                error!("{why:#}");
                failed.push(why.to_string());
            }
        }
    }
    let mut all: Vec<_> = series.concat();
    let total = all.len() + failed.len();
    refuse_twins(&all)?;
    let budgets: Vec<f64> = all
        .iter()
        .filter_map(|experiment| experiment.spec.spending.max_cost)
        .collect();
    if budgets.len() > 1 {
        let (count, usd) = (budgets.len(), dollars(&budgets.iter().sum::<f64>().into()));
        warn!(
            "--max_cost is a budget for each run, so the {count} runs that have one may spend {usd} in all"
        );
    }
    if parallel {
        share_limits(&mut all, &context);
    }
    let mut started = Vec::new();
    for experiment in all {
        let context = Rc::clone(&context);
        let run_id = experiment.run_id.clone();
        let work = async move {
            if interrupt::has_come() {
                return Some(Ending::Interrupted);
            }
            info!("Starting {}", experiment.run_id);
            run(&experiment, &context)
                .await
                .inspect_err(|why| error!("{}: {why:#}", experiment.run_id))
                .ok()
        };
        // A task of its own goes on while the next is started; any other waits its turn below.
        started.push((
            run_id,
            if parallel {
                Box::pin(alongside(work)) as crate::engine::Local<_>
            } else {
                Box::pin(work)
            },
        ));
    }
    let mut ending = Ending::Done;
    for (run_id, work) in started {
        match work.await {
            Some(Ending::Done) => {}
            Some(Ending::Interrupted) => ending = Ending::Interrupted,
            None => failed.push(run_id),
        }
    }
    if ending == Ending::Done {
        for matrix in series
            .iter()
            .filter(|runs| runs.len() > 1 && !runs[0].spec.orders.dry_run)
        {
            if let Err(why) = compare(matrix) {
                warn!(
                    "the runs of {} cannot be compared: {why:#}",
                    matrix[0].series
                );
            }
        }
        ensure!(
            failed.is_empty(),
            "{} of {} failed: {}",
            failed.len(),
            counted(total as u64, "run"),
            failed.join(", ")
        );
    }
    Ok(ending)
}

fn alongside<T: 'static>(
    work: impl Future<Output = Option<T>> + 'static,
) -> impl Future<Output = Option<T>> {
    let task = tokio::task::spawn_local(work);
    async { task.await.ok().flatten() }
}

fn refuse_twins(experiments: &[Experiment]) -> Result<()> {
    let mut seen = std::collections::HashSet::new();
    for Experiment { spec, .. } in experiments {
        let output = output(spec);
        let is_new = seen.insert(paths::resolved(output).to_string_lossy().to_lowercase());
        ensure!(
            is_new,
            "two runs would write {}; give each config its own run_id",
            output.display()
        );
    }
    Ok(())
}

/// Runs that go to one address at once all take the strictest of their limits, and so get one pacer.
fn share_limits(experiments: &mut [Experiment], context: &Context) {
    let mut by_address: HashMap<_, Vec<_>> = HashMap::new();
    for spec in experiments
        .iter_mut()
        .map(|experiment| &mut experiment.spec)
    {
        if let Ok(endpoint) = Endpoint::resolve(&spec.connection.settings(), &context.env) {
            by_address
                .entry(endpoint.base_url())
                .or_default()
                .push(&mut spec.pacing);
        }
    }
    for pacings in by_address.into_values() {
        let strictest = (
            pacings.iter().filter_map(|pacing| pacing.threads).min(),
            pacings
                .iter()
                .filter_map(|pacing| pacing.rpm)
                .reduce(f64::min),
            pacings
                .iter()
                .filter_map(|pacing| pacing.tpm)
                .reduce(f64::min),
            pacings
                .iter()
                .map(|pacing| pacing.request_interval_ms)
                .max()
                .unwrap_or(0),
        );
        for pacing in pacings {
            (
                pacing.threads,
                pacing.rpm,
                pacing.tpm,
                pacing.request_interval_ms,
            ) = strictest;
        }
    }
}

fn output(spec: &Job) -> &Path {
    spec.files.output.as_deref().unwrap_or(Path::new(""))
}

/// Starts an experiment, or goes on with it.
async fn run(experiment: &Experiment, context: &Context) -> Result<Ending> {
    let mut spec = experiment.spec.clone();
    if let Some(shard) = spec.rows.shard {
        ensure!(
            experiment.is_named,
            "--shard needs a run_id in the config, by which a shard finds its output"
        );
        spec.files.output = Some(shard::named(output(&spec), shard));
    }
    let csv = &output(&spec).to_owned();
    if spec.orders.metrics_only {
        (spec.files.input, spec.files.output) = (vec![csv.to_owned()], None);
        return score_again(&spec, &Settings::default()).map(|()| Ending::Done);
    }
    ensure!(
        !spec.connection.model().is_empty(),
        "no model is named: set agent.config.model, or OPENAI_MODEL_NAME"
    );
    let scratch = spec.orders.dry_run.then(tempfile::tempdir).transpose()?;
    // Not beside the outputs, where `results/*.csv` would take it for one.
    let folder = scratch.as_ref().map_or_else(
        || csv.with_file_name("inputs"),
        |scratch| scratch.path().to_owned(),
    );
    lay_out_tasks(experiment, &mut spec, &folder, context).await?;
    if spec.tools.timeout_probe {
        return probe(&spec, context).await;
    }
    let orders = &mut spec.orders;
    orders.resume = !orders.overwrite && (csv.exists() || Artifacts::beside(csv).log.exists());
    (orders.retry_errors, orders.keeps_configuration) = (orders.resume, true);
    if !experiment.is_named && !orders.dry_run {
        info!(
            "The config has no run_id. To go on with this run later, add -o run_id={}",
            experiment.series
        );
    }
    execute(&spec, context).await.map_err(plainly)
}

/// A fault in a config is no wrong usage of the command line.
fn plainly(error: anyhow::Error) -> anyhow::Error {
    match error.downcast_ref::<crate::Error>() {
        Some(own) if own.kind() == crate::ErrorKind::Usage => anyhow!("{error:#}"),
        _ => error,
    }
}

/// Gives `spec` its input, unless that is the user's own table.
async fn lay_out_tasks(
    experiment: &Experiment,
    spec: &mut Job,
    folder: &Path,
    context: &Context,
) -> Result<()> {
    let Some(table) = experiment.benchmark.table(spec, &context.env).await? else {
        return Ok(());
    };
    let input: PathBuf = folder.join(format!("{}__tasks.csv", experiment.run_id));
    if std::fs::read(&input).ok().as_ref() != Some(&table) {
        paths::replace(&input, |out| Ok(out.write_all(&table)?))?;
    }
    spec.files.input = vec![input];
    Ok(())
}

/// Checks all of an experiment that needs no key and no network. What it lacks only here is a warning.
pub async fn validate(experiment: &Experiment, context: &Context) -> Result<()> {
    let (mut spec, scratch) = (experiment.spec.clone(), tempfile::tempdir()?);
    spec.orders.dry_run = true;
    if spec.connection.model().is_empty() {
        warn!("no model is named; a run needs agent.config.model, or OPENAI_MODEL_NAME");
        spec.connection.model = Some("unnamed".to_owned());
    }
    let model = Model::resolve(&spec, context).map_err(plainly)?;
    match lay_out_tasks(experiment, &mut spec, scratch.path(), context).await {
        Err(absent) if absent.is::<NoCopy>() => {
            warn!("{absent}");
            return Ok(());
        }
        laid_out => laid_out?,
    }
    Plan::new(
        &spec,
        spec.files.input.first().context("there are no tasks")?,
        &model,
    )
    .map(drop)
    .map_err(plainly)
}

/// Sets the finished runs of a matrix side by side, on the terminal and in a file.
fn compare(matrix: &[Experiment]) -> Result<()> {
    let outputs = matrix
        .iter()
        .map(|experiment| output(&experiment.spec))
        .filter(|csv| csv.exists());
    let mut runs = outputs
        .map(|csv| Ok(Run::open(csv, None)?))
        .collect::<Result<Vec<_>>>()?;
    runs.retain(|run| {
        run.metrics
            .get("state")
            .is_some_and(|state| state == "finished")
    });
    if runs.len() < 2 {
        bail!("fewer than two have finished");
    }
    let file = runs[0]
        .artifacts
        .csv
        .with_file_name(format!("{}__comparison.md", matrix[0].series));
    // Runs on different tasks have no rows to pair, and are listed instead.
    let document = match Comparison::new(runs.clone(), true)
        .inspect_err(|why| info!("The runs are listed, not paired: {why:#}"))
    {
        Ok(comparison) if runs.iter().all(|run| run.task() == runs[0].task()) => {
            report::comparison(&comparison.figures())
        }
        _ => report::runs_report(
            runs.iter()
                .map(|run| run.listed(run.metrics.clone()))
                .collect(),
        ),
    };
    paths::replace(&file, |out| {
        Ok(document.write(out, Format::Markdown, true, false)?)
    })?;
    write!(std::io::stdout(), "\n{}", document.text())?;
    info!("The comparison is in {}", file.display());
    Ok(())
}
