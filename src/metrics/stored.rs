//! What the metrics of a run, ours or dhAIBench's, say of the run itself.

use serde_json::Value;

use crate::json::{Object, at, items, plain};

/// The model that was asked, and after it a cascade's stronger one.
pub fn models(metrics: &Object) -> Vec<&str> {
    let names = ["model_details.model_requested", "run_config.escalate_model"];
    names
        .into_iter()
        .filter_map(|path| at(metrics, path).as_str())
        .filter(|name| !name.is_empty())
        .collect()
}

/// The rows of its output, each sample counted.
pub fn answers(metrics: &Object) -> Option<u64> {
    at(metrics, "outcomes.total")
        .as_u64()
        .or(at(metrics, "prediction_count").as_u64())
}

/// Whether a scorer judged the answers, which are then no classes.
pub fn is_graded(metrics: &Object) -> bool {
    at(metrics, "scored_by") == "scorer"
}

/// Whether the run has rows left to do.
pub fn is_stopped(metrics: &Object) -> bool {
    at(metrics, "state") == "stopped"
}

/// Its tags as they were typed, from a list or from a text with `;` between them.
pub fn tags(metrics: &Object) -> Vec<String> {
    let read = |path| {
        let stored = at(metrics, path);
        let texts = stored
            .as_array()
            .map_or(std::slice::from_ref(stored), Vec::as_slice);
        let text = texts.iter().map(plain).collect::<Vec<_>>().join(";");
        text.split(';')
            .map(str::trim)
            .filter(|tag| !tag.is_empty())
            .map(str::to_owned)
            .collect::<Vec<_>>()
    };
    ["run_config.tags", "tags"]
        .into_iter()
        .map(read)
        .find(|tags| !tags.is_empty())
        .unwrap_or_default()
}

/// Its labels, and the cells of its confusion matrix from either form: truth and prediction as places among
/// the labels, and rows.
pub fn confusions(metrics: &Object) -> (Vec<&str>, Vec<(usize, usize, u64)>) {
    let labels: Vec<&str> = items(at(metrics, "labels"))
        .iter()
        .filter_map(Value::as_str)
        .collect();
    let place = |stored: &Value| {
        usize::try_from(stored.as_u64()?)
            .ok()
            .filter(|place| *place < labels.len())
    };
    let mut cells = Vec::new();
    if let Some(triplets) = at(metrics, "confusion_matrix_sparse").as_array() {
        cells.extend(
            triplets
                .iter()
                .filter_map(|cell| Some((place(&cell[0])?, place(&cell[1])?, cell[2].as_u64()?))),
        );
    } else if let Some(dense) = metrics.get("confusion_matrix") {
        for (truth, row) in labels.iter().map(|label| &dense[label]).enumerate() {
            let counts = labels.iter().map(|label| row[label].as_u64()).enumerate();
            cells.extend(counts.filter_map(|(prediction, rows)| Some((truth, prediction, rows?))));
        }
    }
    (labels, cells)
}
