//! The little that agreement needs to know of a run's metrics.

use std::collections::HashSet;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::compat::metrics::{answers, models, tags};
use crate::dataset::{ColumnChoice, TableOptions};
use crate::json::{Object, at, plain};
use crate::paths::Artifacts;
use crate::study::ScoreOptions;
use crate::study::files::Files;

/// Says who made the model, not what the task is.
const IGNORED_TAG: &str = "open source";

#[derive(Clone, Serialize, Deserialize)]
pub struct Facts {
    /// The agreement files show this part as it is.
    pub shown: Representative,
    pub task_name: String,
    pub tags: Vec<String>,
    /// The rows of the output when it was scored.
    pub rows: Option<u64>,
    pub stored_csv: String,
    pub files: Option<Files>,
    /// Text column, truth column and template.
    pub columns: [Option<String>; 3],
    pub raw_cells: bool,
    #[serde(skip)]
    pub csv: PathBuf,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Representative {
    pub provider: String,
    pub model: String,
    pub run_stem: String,
    pub metrics_file: String,
    pub timestamp: Option<String>,
    pub accuracy: Option<f64>,
    pub cohen_kappa: Option<f64>,
}

impl Facts {
    pub fn of(artifacts: &Artifacts, metrics: &Object) -> Self {
        let text = |path: &str| {
            Some(plain(at(metrics, path)).trim().to_owned()).filter(|text| !text.is_empty())
        };
        let setting = |key: &str| text(&format!("run_config.{key}")).or_else(|| text(key));
        // A default stem is task, provider, model and time.
        let parts: Vec<&str> = artifacts.stem.split("__").collect();
        let part = |from_end: usize| {
            parts
                .iter()
                .rev()
                .nth(from_end)
                .filter(|_| parts.len() > 3)
                .map(|part| part.to_string())
        };
        let stem_time = || {
            jiff::civil::DateTime::strptime("%Y-%m-%d-%H-%M", part(0)?)
                .ok()
                .map(|time| format!("{time}Z"))
        };
        let mut seen = HashSet::from([IGNORED_TAG.to_owned()]);
        Self {
            shown: Representative {
                provider: text("model_details.provider")
                    .or_else(|| setting("provider"))
                    .or_else(|| part(2))
                    .unwrap_or_default(),
                // A cascade is no repeat of its first model.
                model: Some(models(metrics).join(" → ").trim().to_owned())
                    .filter(|models| !models.is_empty())
                    .or_else(|| setting("model"))
                    .or_else(|| part(1))
                    .unwrap_or_else(|| artifacts.stem.clone()),
                run_stem: artifacts.stem.clone(),
                metrics_file: artifacts
                    .metrics
                    .file_name()
                    .unwrap_or_default()
                    .to_string_lossy()
                    .into(),
                timestamp: text("first_prompt_timestamp").or_else(stem_time),
                accuracy: at(metrics, "accuracy").as_f64(),
                cohen_kappa: at(metrics, "cohen_kappa").as_f64(),
            },
            task_name: setting("task_name").unwrap_or_else(|| parts[0].into()),
            tags: tags(metrics)
                .into_iter()
                .filter(|tag| seen.insert(fold(tag)))
                .collect(),
            rows: answers(metrics),
            files: Files::of(metrics),
            stored_csv: plain(at(metrics, "source_output_csv")),
            columns: ["columns.text", "columns.truth", "columns.template"].map(|path| {
                at(metrics, path)
                    .as_str()
                    .filter(|text| !text.is_empty())
                    .map(Into::into)
            }),
            raw_cells: at(metrics, "run_config.raw_cells") == true,
            csv: artifacts.csv.clone(),
        }
    }

    pub fn tag_key(&self) -> String {
        let mut tags: Vec<String> = self.tags.iter().map(|tag| fold(tag)).collect();
        tags.sort();
        tags.join(";")
    }

    pub fn time(&self) -> Option<jiff::Timestamp> {
        self.shown.timestamp.as_ref()?.parse().ok()
    }

    /// How to read the output.
    pub fn options(&self) -> ScoreOptions {
        let [text_column, truth_column, template] = self.columns.clone();
        ScoreOptions {
            table: TableOptions {
                ours: !self.raw_cells,
                ..TableOptions::default()
            },
            columns: ColumnChoice {
                id_column: None,
                text_column,
                truth_column,
                template,
            },
            is_verbatim: true,
            ..ScoreOptions::default()
        }
    }
}

/// Case folding: by way of upper case, ß becomes ss.
pub fn fold(text: &str) -> String {
    text.chars()
        .flat_map(char::to_uppercase)
        .flat_map(char::to_lowercase)
        .collect()
}
