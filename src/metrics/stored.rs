//! What the metrics of a run, ours or dhAIBench's, say of the run itself.

use crate::json::{Object, at};

/// The model that was asked, and after it a cascade's stronger one.
pub fn models(metrics: &Object) -> Vec<&str> {
    let names = ["model_details.model_requested", "run_config.escalate_model"];
    names.into_iter().filter_map(|path| at(metrics, path).as_str()).filter(|name| !name.is_empty()).collect()
}

/// The rows of its output, each sample counted.
pub fn answers(metrics: &Object) -> Option<u64> {
    at(metrics, "outcomes.total").as_u64().or(at(metrics, "prediction_count").as_u64())
}

/// Whether a scorer judged the answers, which are then no classes.
pub fn is_graded(metrics: &Object) -> bool {
    at(metrics, "scored_by") == "scorer"
}

/// Whether the run has rows left to do.
pub fn is_stopped(metrics: &Object) -> bool {
    at(metrics, "state") == "stopped"
}
