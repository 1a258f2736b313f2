//! `--timeout_probe`: asks the first rows under several loads, to tell why requests time out.

use std::collections::BTreeSet;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::{Result, bail};
use serde::Serialize;
use serde_json::{Map, json};

use super::{Ending, Frontend, follow, inputs};
use crate::job::{Job, Pacing, usage};
use crate::journal::LogReader;
use crate::record::Status;
use crate::run::{CheckedJob, naming};
use crate::{Engine, Finished, Reason, Storage, paths};

/// The timeout of the gentle loads, in seconds.
const GENEROUS: f64 = 120.0;

/// One repeat of one load.
#[derive(Default, Serialize)]
struct Trial {
    scenario: &'static str,
    repeat_index: usize,
    output_path: String,
    log_path: String,
    elapsed_seconds: f64,
    total_examples: u64,
    successful_examples: u64,
    error_attempts: u64,
    timeout_attempts: u64,
    timeout_examples: u64,
    non_timeout_error_attempts: u64,
    near_limit_timeout_attempts: u64,
    timeout_duration_median: Option<f64>,
    timeout_duration_p95: Option<f64>,
    timed_out_example_ids: BTreeSet<String>,
}

#[derive(Clone, Copy, Default, Serialize)]
struct Scenario {
    runs: usize,
    avg_timeout_examples: f64,
    avg_timeout_attempts: f64,
    avg_non_timeout_errors: f64,
    near_limit_ratio: Option<f64>,
    timeout_id_stability: Option<f64>,
    sample_size: usize,
}

/// Runs the job's first rows under each load, with `max_cost` as the total, and says what the timeouts come of.
pub fn probe(engine: &Engine, job: &Job, frontend: &dyn Frontend) -> crate::Result<Ending> {
    Ok(run_loads(&engine.group(), job, frontend)?)
}

fn run_loads(engine: &Engine, job: &Job, frontend: &dyn Frontend) -> Result<Ending> {
    if job.connection.is_baseline() {
        bail!(usage(
            "--timeout_probe needs the --model whose requests time out"
        ));
    }
    let (root, tools) = (paths::data_root(job.files.data_root.as_deref()), &job.tools);
    let folder = tools
        .timeout_probe_output_dir
        .clone()
        .unwrap_or_else(|| root.join("output").join("timeout_probe"));
    let time = jiff::Zoned::now().strftime("%Y-%m-%d-%H-%M-%S").to_string();
    let input = inputs(job)?[0].clone();
    let mut job = job.clone();
    (job.rows.limit, job.validation.validator_cmd) = (Some(tools.timeout_probe_size), None);
    (job.scoring.no_metrics, job.orders.repeat_unclassified) = (true, false);

    job.files.input = vec![input.clone()];
    job.files.data_root = Some(root);
    job.experiment.run_id = None;

    let (loads, mut trials, mut subset) = (loads(&job), Vec::new(), None);
    let subject = naming::subject_of(&job, &input);
    for (scenario, pacing) in &loads {
        for repeat_index in 1..=tools.timeout_probe_repeats {
            let name = format!("timeout_probe__{subject}__{scenario}__r{repeat_index}__{time}.csv");
            let mut trial = job.clone();
            trial.pacing = pacing.clone();
            trial.files.output = Some(folder.join(name));
            let plan = engine.plan(trial, &input)?;
            if subset.is_none() {
                subset = Some(write_subset(&plan.checked, &folder, &time)?);
            }
            frontend.starting();
            let started = Instant::now();
            let finished = follow(plan.start(Storage::Files)?, frontend)?;
            if let Some(halt) = finished.halt() {
                return Err(halt.into());
            }
            match &finished.stopped {
                Some(Reason::Interrupted) => return Ok(Ending::Interrupted),
                Some(Reason::Limit { message, .. }) if job.spending.max_cost.is_some() => {
                    tracing::warn!(
                        "{message}. The probe is unfinished; raise --max_cost, or lower --timeout_probe_size"
                    );
                    return Ok(Ending::Done);
                }
                _ => trials.push(Trial {
                    scenario,
                    repeat_index,
                    ..Trial::read(&finished, started)?
                }),
            }
        }
    }
    let Some((subset_path, size)) = subset else {
        return Ok(Ending::Done);
    };
    let summaries: Vec<_> = loads
        .iter()
        .map(|(name, _)| (*name, Scenario::of(name, &trials, size)))
        .collect();
    let diagnosis = diagnose(&summaries);
    let described = loads.iter().map(|(name, load)| {
        json!({
            "name": name,
            "threads": load.threads,
            "request_timeout_seconds": load.request_timeout_seconds,
            "max_retries": load.max_retries, "request_interval_ms": load.request_interval_ms,
        })
    });
    let by_scenario: Map<_, _> = summaries
        .iter()
        .map(|(name, summary)| ((*name).to_owned(), json!(summary)))
        .collect();
    let summary = json!({
        "probe_subset_path": paths::stored(&subset_path),
        "probe_subset_rows": size,
        "input_path": paths::stored(&input),
        "provider": job.connection.provider(),
        "model": job.connection.model(),
        "scenarios": described.collect::<Vec<_>>(),
        "repeats": tools.timeout_probe_repeats,
        "diagnosis": diagnosis,
        "scenario_summary": by_scenario,
        "runs": trials,
    });
    let path = folder.join(format!("timeout_probe_summary__{subject}__{time}.json"));
    paths::replace(&path, |out| Ok(writeln!(out, "{summary:#}")?))?;
    let mut text = String::new();
    for (name, summary) in &summaries {
        let rows = summary.avg_timeout_examples;
        text += &format!("{name:<16}{rows:.1} of {size} rows timed out, on average\n");
    }
    frontend.summarized(&format!(
        "{text}\n{}\nThe details are in {}\n",
        diagnosis.join("\n"),
        path.display()
    ));
    Ok(Ending::Done)
}

/// The loads to try; one that equals an earlier one is left out.
fn loads(job: &Job) -> Vec<(&'static str, Pacing)> {
    let current = job.pacing.clone();
    let low = Pacing {
        threads: Some(1),
        request_timeout_seconds: GENEROUS,
        max_retries: 1,
        request_interval_ms: 300,
        ..current.clone()
    };
    let mut loads = vec![("low_pressure", low), ("current", current.clone())];
    if job.tools.timeout_probe_relaxed && current.timeout().is_some() {
        let request_timeout_seconds = current.request_timeout_seconds.max(GENEROUS);
        loads.push((
            "relaxed_timeout",
            Pacing {
                request_timeout_seconds,
                ..current
            },
        ));
    }
    loads.dedup_by(|later, earlier| later.1 == earlier.1);
    if loads.len() == 3 && loads[2].1 == loads[0].1 {
        loads.pop();
    }
    loads
}

/// Keeps a copy of the rows that are probed. Gives the copy and its size.
fn write_subset(plan: &CheckedJob, folder: &Path, time: &str) -> Result<(PathBuf, usize)> {
    let path = folder.join(format!(
        "{}__timeout_probe_input__{time}.csv",
        naming::input_stem(&plan.input)
    ));
    let probed: BTreeSet<usize> = plan.slots().map(|slot| slot.row).collect();
    let mut rows = Vec::new();
    for example in plan
        .dataset
        .examples()?
        .take(probed.last().map_or(0, |last| last + 1))
    {
        let example = example?;
        rows.extend(
            probed
                .contains(&example.index)
                .then(|| example.cells.iter().map(str::to_owned).collect()),
        );
    }
    let header: Vec<&str> = plan.dataset.header().iter().map(String::as_str).collect();
    crate::dataset::write_table(&path, &header, rows, !plan.job.files.raw_cells)?;
    Ok((path, probed.len()))
}

impl Trial {
    fn read(finished: &Finished, started: Instant) -> Result<Self> {
        let log = finished.log.clone().unwrap_or_default();
        let (output_path, log_path) = (paths::stored(finished.table.name()), paths::stored(&log));
        let mut trial = Self {
            output_path,
            log_path,
            elapsed_seconds: started.elapsed().as_secs_f64(),
            ..Self::default()
        };
        let mut durations = Vec::new();
        LogReader::open(&log)?.each(|_, entry| {
            if let Some(outcome) = entry.outcome() {
                trial.total_examples += 1;
                trial.successful_examples +=
                    u64::from(!outcome.status.is_some_and(Status::is_infrastructure_error));
            }
            for attempt in entry
                .new_attempts()
                .filter(|attempt| attempt.status == "error")
            {
                trial.error_attempts += 1;
                if attempt.error_category.as_deref() == Some(Status::RequestTimeout.cause()) {
                    trial.timeout_attempts += 1;
                    trial.near_limit_timeout_attempts +=
                        u64::from(attempt.timeout_likely_hit_client_limit == Some(true));
                    trial.timed_out_example_ids.extend(entry.example_id.clone());
                    durations.extend(attempt.duration_seconds);
                }
            }
        })?;
        durations.sort_by(f64::total_cmp);
        let rank = |share: f64| {
            durations
                .get(((durations.len() as f64 * share).ceil() as usize).saturating_sub(1))
                .copied()
        };
        (trial.timeout_duration_median, trial.timeout_duration_p95) = (rank(0.5), rank(0.95));
        trial.timeout_examples = trial.timed_out_example_ids.len() as u64;
        trial.non_timeout_error_attempts = trial.error_attempts - trial.timeout_attempts;
        Ok(trial)
    }
}

impl Scenario {
    fn of(name: &str, trials: &[Trial], sample_size: usize) -> Self {
        let trials: Vec<_> = trials
            .iter()
            .filter(|trial| trial.scenario == name)
            .collect();
        let mean = |count: fn(&Trial) -> u64| {
            trials.iter().map(|trial| count(trial) as f64).sum::<f64>() / trials.len() as f64
        };
        let ever: BTreeSet<_> = trials
            .iter()
            .flat_map(|trial| &trial.timed_out_example_ids)
            .collect();
        let always = ever
            .iter()
            .filter(|id| {
                trials
                    .iter()
                    .all(|trial| trial.timed_out_example_ids.contains(**id))
            })
            .count();
        let timeouts = mean(|trial| trial.timeout_attempts);
        Self {
            runs: trials.len(),
            avg_timeout_examples: mean(|trial| trial.timeout_examples),
            avg_timeout_attempts: timeouts,
            avg_non_timeout_errors: mean(|trial| trial.non_timeout_error_attempts),
            near_limit_ratio: (timeouts > 0.0)
                .then(|| mean(|trial| trial.near_limit_timeout_attempts) / timeouts),
            timeout_id_stability: (!ever.is_empty()).then(|| always as f64 / ever.len() as f64),
            sample_size,
        }
    }
}

fn diagnose(summaries: &[(&str, Scenario)]) -> Vec<&'static str> {
    let find = |name| {
        summaries
            .iter()
            .find(|(known, _)| *known == name)
            .map(|(_, summary)| *summary)
    };
    let low = find("low_pressure").unwrap_or_default();
    let (gentle, current) = (
        low.avg_timeout_examples,
        find("current").unwrap_or(low).avg_timeout_examples,
    );
    let pressure = gentle <= 1.0 && current >= 2.0;
    let stability = low.timeout_id_stability.filter(|_| !pressure);
    let relaxed = find("relaxed_timeout").map(|relaxed| relaxed.avg_timeout_examples);
    let findings = [
        (
            pressure,
            "Timeouts come with local pressure: lower --threads, or leave it unset.",
        ),
        (
            stability.is_some_and(|same| same >= 0.6),
            "The same slow rows time out even one at a time: shorten them, or allow more time.",
        ),
        (
            stability.is_some_and(|same| same < 0.3),
            "Different rows time out each time, so the cause is transient: use --retry_errors.",
        ),
        (
            current >= 1.0 && relaxed.is_some_and(|relaxed| relaxed <= current / 2.0),
            "The time limit is too short: raise --request_timeout_seconds.",
        ),
        (
            summaries
                .iter()
                .any(|(_, summary)| summary.near_limit_ratio.is_some_and(|ratio| ratio >= 0.7)),
            "Slow completions run into the limit: allow more time, or ask for less reasoning.",
        ),
        (
            summaries
                .iter()
                .all(|(_, summary)| summary.avg_timeout_attempts == 0.0),
            "No request timed out.",
        ),
    ];
    let found: Vec<_> = findings
        .into_iter()
        .filter_map(|(holds, text)| holds.then_some(text))
        .collect();
    if found.is_empty() {
        vec!["The signs are mixed: probe more rows, or more often."]
    } else {
        found
    }
}
