//! Writes an output's metrics, at the end of a run or for `--metrics_only`.

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::{CheckedJob, facts};
use crate::compat::cost::{cost_at, price_of, set_cost};
use crate::compat::stored::Metrics;
use crate::dataset::Source;
use crate::job::{Job, Settings};
use crate::journal::History;
use crate::json::Object;
use crate::paths::{self, Artifacts};
use crate::prices::Prices;
use crate::report;
use crate::study::{self, Run};

/// The settings that `--metrics_only` may change in a stored `run_config`.
const RENAMED: [&str; 3] = ["task_name", "task_description", "tags"];

/// A plan's output as a run to study, not yet scored.
pub(super) fn open_run(
    plan: &CheckedJob,
    table: Source,
    files: Option<&Artifacts>,
    history: &History,
) -> Run {
    let files = files
        .cloned()
        .unwrap_or_else(|| Artifacts::beside(table.name()));
    let mut metrics = Object::new();
    study::add_history(&mut metrics, &files, history);
    let mut run = Run::new(files, metrics);
    run.options.table.ours &= table.path().is_some();
    run.source = table;
    let (options, job) = (&mut run.options, &plan.job);
    // A regrading reads no file of gold itself, but is scored with its source's.
    options.labels = job
        .files
        .labels
        .as_ref()
        .map(Into::into)
        .or(options.labels.take());
    (options.group_by, options.cluster_by) =
        (job.scoring.group_by.clone(), job.scoring.cluster_by.clone());
    options.confidence_from = job.scoring.confidence_from;
    run
}

pub(super) fn score_merged(files: &Artifacts, job: &Job) -> Result<Object> {
    let (history, mut metrics) = (History::read(&files.log)?, Object::new());
    study::add_history(&mut metrics, files, &history);
    publish(&Run::new(files.clone(), metrics), &history, job)
}

/// Scores the outputs given as `--input`; with none, rebuilds the agreement files.
pub fn score_again(job: &Job, given: &Settings) -> Result<Vec<super::Finished>> {
    let root = job.files.data_root.as_deref();
    if job.files.output.is_some() {
        tracing::warn!(
            "--metrics_only writes no output, so --output is not used; name outputs with --input"
        );
    }
    if job.files.input.is_empty() {
        let folder = paths::data_root(root).join("metrics");
        study::refresh_agreement(&folder)?;
        tracing::info!("The agreement files in {} are rebuilt", folder.display());
    }
    let mut scored = Vec::new();
    for csv in &job.files.input {
        let Run {
            artifacts,
            mut metrics,
            options,
            ..
        } = Run::open(csv, root)?;
        ensure!(
            paths::store_of_export(csv).as_ref() != Some(&artifacts.csv),
            "the metrics of {} are those of {}; give that to --metrics_only, or use `labelmill report`",
            csv.display(),
            artifacts.csv.display()
        );
        let (mut history, stored) = (History::read(&artifacts.log)?, metrics.clone());
        if artifacts.log.exists() || !metrics.contains_key("token_usage_totals") {
            study::add_history(&mut metrics, &artifacts, &history);
        }
        price_again(&mut metrics, &stored, &mut history, job)?;
        mark_as_rescored(&mut metrics, job, given);
        let mut run = Run::new(artifacts, metrics);
        if stored.is_empty() {
            run.options = options;
        }
        if run.stored().run_config.task_name.get().is_none() {
            run.metrics["run_config"]["task_name"] = run.task().into();
        }
        apply(&mut run.options, job, given);
        // This finds the table's own clusters.
        run = run.read_as(&study::ReadOptions::default());
        run.metrics = publish(&run, &history, job)?;
        scored.push(super::Finished {
            table: csv.into(),
            log: Some(run.artifacts.log.clone()),
            metrics: Some(run.metrics.clone()),
            run,
            stopped: None,
        });
    }
    Ok(scored)
}

/// Prices the requests that have no cost in the log. With no price given, a cost found earlier stands.
fn price_again(
    metrics: &mut Object,
    stored: &Object,
    history: &mut History,
    job: &Job,
) -> Result<()> {
    let file = job
        .spending
        .prices
        .as_deref()
        .map(Prices::read)
        .transpose()?;
    let is_given = job.spending.price.is_some() || file.is_some();
    if history.totals.cost().is_some() {
        if is_given {
            tracing::warn!("the log has the cost of every request, so the price given is not used");
        }
        return Ok(());
    }
    let (now, before) = (Metrics::from(&*metrics), Metrics::from(stored));
    if !is_given && before.cost.usd.is_some() && before.token_usage_totals == now.token_usage_totals
    {
        set_cost(metrics, before.cost.usd);
        return Ok(());
    }
    let Some(price) = price_of(metrics, job.spending.price.as_deref(), file.as_ref()) else {
        return Ok(());
    };
    history.totals.price_earlier(price);
    let usd = if history.totals.attempts == 0 {
        cost_at(price, metrics)
    } else {
        history.totals.cost()
    };
    set_cost(metrics, usd);
    Ok(())
}

fn mark_as_rescored(metrics: &mut Object, job: &Job, given: &Settings) {
    metrics.shift_remove("cache_warmup");
    if let Some(Value::Object(summary)) = metrics.get_mut("request_control_summary") {
        summary.insert("configured".to_owned(), json!({}));
    }
    metrics.insert("mode".to_owned(), "metrics_only".into());
    if let Some(labels) = &job.files.labels {
        metrics.insert("source_labels_csv".to_owned(), paths::stored(labels).into());
    }
    let mut config = metrics
        .get("run_config")
        .and_then(Value::as_object)
        .cloned()
        .unwrap_or_default();
    config.extend(
        job.config()
            .into_iter()
            .filter(|(name, _)| RENAMED.contains(&name.as_str()) && given.has(name)),
    );
    metrics.insert("run_config".to_owned(), config.into());
}

/// The flags that were given win over how the output was scored before.
fn apply(options: &mut study::ScoreOptions, job: &Job, given: &Settings) {
    let (files, scoring) = (&job.files, &job.scoring);
    for (stored, flag) in [
        (&mut options.columns.id_column, &files.id_column),
        (&mut options.columns.text_column, &files.text_column),
        (&mut options.columns.truth_column, &files.truth_column),
        (&mut options.group_by, &scoring.group_by),
        (&mut options.cluster_by, &scoring.cluster_by),
    ] {
        *stored = flag.clone().or(stored.take());
    }
    options.labels = files
        .labels
        .as_ref()
        .map(Into::into)
        .or(options.labels.take());
    options.gold.unknown = scoring.unknown_gold.or(options.gold.unknown);
    options.table = crate::dataset::TableOptions {
        ours: options.table.ours && !files.raw_cells,
        ..files.table_options()
    };
    if given.has("confidence_from") {
        options.confidence_from = scoring.confidence_from;
    }
    if given.has("random_seed") {
        options.random_seed = job.rows.random_seed;
    }
}

/// Scores a run, and writes its metrics and charts unless it is in memory.
pub(super) fn publish(run: &Run, history: &History, job: &Job) -> Result<Object> {
    let mut metrics = run.rescore()?;
    facts::add_extent(&mut metrics, &run.artifacts, history)?;
    if run.source.path().is_none() {
        return Ok(metrics);
    }
    run.note_files(&mut metrics);
    study::publish(&run.artifacts, &metrics)?;
    // A chart can be drawn again, so its failure does not fail the run.
    let cascade_chart = run.artifacts.beside_metrics("cascade.png");
    if let Err(error) = report::charts::cascade(&metrics, &cascade_chart) {
        tracing::warn!("the cascade's chart could not be written: {error:#}");
    }
    let mut scored = run.clone();
    scored.metrics.clone_from(&metrics);
    for mut view in scored.with_question_metrics() {
        if let Some(question) = view.viewed_question() {
            let task = format!("{}: {}", run.task(), question.name);
            view.metrics.entry("run_config").or_insert(json!({}))["task_name"] = task.into();
        }
        let chart = |name: &str, draw: fn(&Object, &std::path::Path) -> Result<()>| {
            let file = run
                .artifacts
                .beside_metrics(&format!("{}{name}.png", view.chart_prefix()));
            if let Err(error) = draw(&view.metrics, &file) {
                tracing::warn!("the {name} could not be written: {error:#}");
            }
        };
        if job.scoring.confusion_heatmap {
            chart("heatmap", report::charts::heatmap);
        }
        if job.scoring.calibration {
            chart("calibration", report::charts::reliability);
        }
    }
    tracing::info!("The metrics are in {}", run.artifacts.metrics.display());
    Ok(metrics)
}
