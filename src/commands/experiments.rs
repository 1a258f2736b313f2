//! Runs the experiments of one or more configs, each as any other run, and compares those of a matrix.

use std::collections::HashMap;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, anyhow, bail, ensure};
use labelmill_providers::Endpoint;
use tracing::{error, info, warn};

use super::{Ending, Frontend, label, probe};
use crate::error::{Error, ErrorKind};
use crate::experiment::{self, Experiment, NoCopy, Override};
use crate::figures::counted;
use crate::job::{Job, Settings};
use crate::paths::{self, Artifacts, expand_home};
use crate::report::{self, Format};
use crate::run::{count_earlier, score_again, shard};
use crate::study::Run;
use crate::sync::{block_on, with_own_notices};
use crate::{Engine, Level};

/// YAML configs as they were read: the runs of each, or why it cannot be used.
pub struct Configs(Vec<Result<Vec<Experiment>>>);

impl Configs {
    /// `overrides` and then `flags` win over what the files say.
    pub fn load(
        engine: &Engine,
        paths: &[PathBuf],
        overrides: &[Override],
        flags: &Settings,
    ) -> Self {
        let load = |path: &PathBuf| {
            experiment::load(&expand_home(path), overrides, flags, engine.variables())
        };
        Self(paths.iter().map(load).collect())
    }

    /// The least severe notice that any of the runs shows.
    pub fn notice_level(&self) -> Option<Level> {
        let runs = self.0.iter().flatten().flatten();
        runs.map(|run| run.job.notice_level()).max()
    }

    /// Runs every config that could be read, with `max_cost` as their total. One failure does not stop the rest.
    pub fn run(
        self,
        engine: &Engine,
        parallel: bool,
        frontend: &dyn Frontend,
    ) -> crate::Result<Ending> {
        let engine = &engine.group();
        Ok(match &self.0[..] {
            [Ok(runs)] if runs.len() == 1 => run(&runs[0], engine, frontend)?,
            [Err(why)] => return Err(anyhow!("{why:#}").into()),
            _ => self.run_several(engine, parallel, frontend)?,
        })
    }

    fn run_several(
        self,
        engine: &Engine,
        parallel: bool,
        frontend: &dyn Frontend,
    ) -> Result<Ending> {
        let (mut series, mut failed) = (Vec::new(), Vec::new());
        for config in self.0 {
            match config {
                Ok(experiments) => series.push(experiments),
                Err(why) => {
                    error!("{why:#}");
                    failed.push(why.to_string());
                }
            }
        }
        let mut all = series.concat();
        let total = all.len() + failed.len();
        refuse_shared_outputs(&all)?;
        for Experiment { job, .. } in &all {
            count_earlier(engine, job, &Artifacts::beside(&output_of_shard(job)).log);
        }
        let attempt = |experiment: &Experiment| {
            if engine.is_cancelled() {
                return Some(Ending::Interrupted);
            }
            info!("Starting {}", experiment.run_id);
            match run(experiment, engine, frontend).map_err(Error::from) {
                Err(why) if why.kind() == ErrorKind::Cancelled => Some(Ending::Interrupted),
                ended => ended
                    .inspect_err(|why| error!("{}: {why}", experiment.run_id))
                    .ok(),
            }
        };
        let endings: Vec<_> = if parallel {
            share_limits(&mut all, engine);
            std::thread::scope(|scope| {
                let start = |experiment| scope.spawn(with_own_notices(move || attempt(experiment)));
                let threads: Vec<_> = all.iter().map(start).collect();
                let endings = threads.into_iter().map(|thread| thread.join().ok()?);
                endings.collect()
            })
        } else {
            all.iter().map(attempt).collect()
        };
        if endings.contains(&Some(Ending::Interrupted)) {
            return Ok(Ending::Interrupted);
        }
        for matrix in &series {
            if matrix.len() > 1
                && !matrix[0].job.orders.dry_run
                && let Err(why) = compare(matrix, frontend)
            {
                let name = &matrix[0].series;
                warn!("the runs of {name} cannot be compared: {why:#}");
            }
        }
        let failures = all.iter().zip(endings).filter(|(_, end)| end.is_none());
        failed.extend(failures.map(|(experiment, _)| experiment.run_id.clone()));
        ensure!(
            failed.is_empty(),
            "{} of {} failed: {}",
            failed.len(),
            counted(total as u64, "run"),
            failed.join(", ")
        );
        Ok(Ending::Done)
    }

    /// Checks all that needs no key and no network. What a run lacks only on this machine is a warning.
    pub fn validate(self, engine: &Engine) -> crate::Result<()> {
        for config in self.0 {
            for experiment in config? {
                validate(&experiment, engine)
                    .with_context(|| experiment.file.display().to_string())?;
            }
        }
        Ok(())
    }
}

fn refuse_shared_outputs(experiments: &[Experiment]) -> Result<()> {
    let mut seen = std::collections::HashSet::new();
    for Experiment { job, .. } in experiments {
        let output = output(job);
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
fn share_limits(experiments: &mut [Experiment], engine: &Engine) {
    let mut by_address: HashMap<_, Vec<_>> = HashMap::new();
    for job in experiments.iter_mut().map(|experiment| &mut experiment.job) {
        if let Ok(endpoint) = Endpoint::resolve(&job.connection.settings(), engine.variables()) {
            by_address
                .entry(endpoint.base_url())
                .or_default()
                .push(&mut job.pacing);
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

fn output(job: &Job) -> &Path {
    job.files.output.as_deref().unwrap_or(Path::new(""))
}

fn output_of_shard(job: &Job) -> PathBuf {
    match job.rows.shard {
        Some(shard) => shard::named(output(job), shard),
        None => output(job).to_owned(),
    }
}

/// Starts an experiment, or goes on with it.
fn run(experiment: &Experiment, engine: &Engine, frontend: &dyn Frontend) -> Result<Ending> {
    let mut job = experiment.job.clone();
    ensure!(
        experiment.is_named || job.rows.shard.is_none(),
        "--shard needs a run_id in the config, by which a shard finds its output"
    );
    let csv = &output_of_shard(&job);
    job.files.output = Some(csv.clone());
    if job.orders.metrics_only {
        (job.files.input, job.files.output) = (vec![csv.to_owned()], None);
        for finished in score_again(&job, &Settings::default())? {
            frontend.finished(&job, &finished);
        }
        return Ok(Ending::Done);
    }
    ensure!(
        !job.connection.model().is_empty(),
        "no model is named: set agent.config.model, or OPENAI_MODEL_NAME"
    );
    let scratch = job.orders.dry_run.then(tempfile::tempdir).transpose()?;
    // Not beside the outputs, where `results/*.csv` would take it for one.
    let folder = scratch.as_ref().map_or_else(
        || csv.with_file_name("inputs"),
        |scratch| scratch.path().to_owned(),
    );
    lay_out_tasks(experiment, &mut job, &folder, engine)?;
    if job.tools.timeout_probe {
        return Ok(probe(engine, &job, frontend)?);
    }
    let orders = &mut job.orders;
    orders.resume = !orders.overwrite && (csv.exists() || Artifacts::beside(csv).log.exists());
    (orders.retry_errors, orders.keeps_configuration) = (orders.resume, true);
    if !experiment.is_named && !orders.dry_run {
        info!(
            "The config has no run_id. To go on with this run later, add -o run_id={}",
            experiment.series
        );
    }
    label(engine, &job, frontend).map_err(plainly)
}

/// A fault in a config is no wrong usage of the command line.
fn plainly(error: Error) -> anyhow::Error {
    match error.kind() {
        ErrorKind::Usage => ErrorKind::Input.error(error).into(),
        _ => error.into(),
    }
}

/// Gives `job` its input, unless that is the user's own table.
fn lay_out_tasks(
    experiment: &Experiment,
    job: &mut Job,
    folder: &Path,
    engine: &Engine,
) -> Result<()> {
    let Some(table) = block_on(experiment.benchmark.table(job, engine.variables(), folder))? else {
        return Ok(());
    };
    let input: PathBuf = folder.join(format!("{}__tasks.csv", experiment.run_id));
    if std::fs::read(&input).ok().as_ref() != Some(&table) {
        paths::replace(&input, |out| Ok(out.write_all(&table)?))?;
    }
    job.files.input = vec![input];
    Ok(())
}

fn validate(experiment: &Experiment, engine: &Engine) -> Result<()> {
    let (mut job, scratch) = (experiment.job.clone(), tempfile::tempdir()?);
    job.orders.dry_run = true;
    if job.connection.model().is_empty() {
        warn!("no model is named; a run needs agent.config.model, or OPENAI_MODEL_NAME");
        job.connection.model = Some("unnamed".to_owned());
    }
    match lay_out_tasks(experiment, &mut job, scratch.path(), engine) {
        Err(absent) if absent.is::<NoCopy>() => {
            warn!("{absent}");
            if job.harness.has_tasks() {
                return Ok(());
            }
            return engine.check_model(&job).map_err(plainly);
        }
        laid_out => laid_out?,
    }
    let input = job.files.input.first().context("there are no tasks")?;
    let orders = &mut job.orders;
    // These need an earlier run, which a real one finds by itself.
    (orders.unclassified, orders.redo_changed) = (false, false);
    engine.plan(job.clone(), input).map(drop).map_err(plainly)
}

/// Sets the finished runs of a matrix side by side, on the terminal and in a file.
fn compare(matrix: &[Experiment], frontend: &dyn Frontend) -> Result<()> {
    let outputs = matrix
        .iter()
        .map(|experiment| output(&experiment.job))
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
    let document = match crate::study::compare(&runs, true)
        .inspect_err(|why| info!("The runs are listed, not paired: {why:#}"))
    {
        Ok(comparison) if runs.iter().all(|run| run.task() == runs[0].task()) => {
            report::comparisons(&comparison)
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
    frontend.summarized(&format!("\n{}", document.text()));
    info!("The comparison is in {}", file.display());
    Ok(())
}
