//! The keys of the metrics that come from the plan and the log, and not from the rows.

use anyhow::Result;
use serde_json::{Map, Value, json};

use super::CheckedJob;
use crate::compat::stored::Metrics;
use crate::job::{Configuration, Job};
use crate::journal::{self, History};
use crate::paths::Artifacts;
use crate::study::METRICS_NOTE;

/// Noted at a run's start, so that its output can be scored without its input.
pub fn of_plan(plan: &CheckedJob) -> (&'static str, Value) {
    let columns = plan.dataset.columns();
    let (target, padding) = (
        plan.job.spending.cache_pad_target_tokens,
        plan.task.preamble().padding_units,
    );
    let calibration = (target > 0).then(|| plan.task.preamble().unpadded_tokens);
    let facts = json!({
        "columns": {
            "id": columns.id_column,
            "text": columns.text_column,
            "truth": columns.truth_column,
            "template": columns.template,
            "files": columns.file_columns,
        },
        "rows_total": plan.slots().count(),
        "rows_without_text": plan.dataset.rows_without_text(),
        "label_set": plan.dataset.gold_rules().label_set,
        "isolation_mode": "none",
        "cache_padding": {
            "enabled": target > 0,
            "target_shared_prefix_tokens": target,
            "calibration_shared_prefix_tokens": calibration,
            "target_prompt_tokens": target,
            "calibration_prompt_tokens": calibration,
            // The shared prefix is measured by itself, with no row.
            "calibration_example_id": null,
            "applied_padding_tokens_estimate": padding,
        },
        "cache_warmup": of_warmup(&plan.job, None),
    });
    (METRICS_NOTE, facts)
}

/// `written` is what the first reply wrote to a cache, once there is one.
pub fn of_warmup(job: &Job, written: Option<u64>) -> Value {
    json!({
        "enabled": job.warms_up(),
        "delay_seconds": job.spending.cache_warmup_delay_seconds,
        "attempted": written.is_some(),
        "wait_applied": written > Some(0),
        "reported_cache_write_tokens": written.unwrap_or(0),
    })
}

/// Adds what takes both the log and the scored rows: whether the run is whole, and which configuration answered what.
pub fn add_extent(
    metrics: &mut Map<String, Value>,
    files: &Artifacts,
    history: &History,
) -> Result<()> {
    let stored = Metrics::from(&*metrics);
    let rows = stored.outcomes.total.unwrap_or(0);
    if let Some(total) = stored.rows_total {
        let is_whole = rows >= total && stored.outdated_questions.is_empty();
        let state = if is_whole { "finished" } else { "stopped" };
        metrics.insert("state".to_owned(), state.into());
    }
    let segments = match &history.run_config {
        // The answers of a regraded result are not its own.
        Some(config) if config.contains_key("regraded_from") => return Ok(()),
        Some(config) if history.totals.configurations.len() == 1 => {
            vec![journal::segment(&Configuration::of(config), rows)]
        }
        Some(_) => journal::segments(&files.log)?,
        None => return Ok(()),
    };
    metrics.insert("segments".to_owned(), segments.into());
    Ok(())
}
