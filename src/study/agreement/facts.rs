//! The little that agreement needs to know of a run's metrics.

use std::collections::HashSet;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::compat::stored::{Metrics, Scored, Text, questions};
use crate::dataset::{ColumnChoice, GoldRules, TableOptions};
use crate::json::Object;
use crate::paths::Artifacts;
use crate::record::UnknownGold;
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
    #[serde(default)]
    pub file_columns: Vec<String>,
    pub raw_cells: bool,
    /// Its codebook as text, and the accuracy and kappa of each question whose answer is one label.
    pub codebook: Option<String>,
    pub questions: Vec<(String, [Option<f64>; 2])>,
    /// The one of them that is read.
    #[serde(skip)]
    pub question: Option<String>,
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
        let (stored, label) = (Metrics::from(metrics), Scored::from(metrics));
        let (config, text) = (&stored.run_config, |text: &Text| {
            text.get().map(|text| text.trim().to_owned())
        });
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
                provider: text(&stored.model_details.provider)
                    .or_else(|| text(&config.provider).or(text(&stored.provider)))
                    .or_else(|| part(2))
                    .unwrap_or_default(),
                // A cascade is no repeat of its first model.
                model: Some(stored.models().join(" → ").trim().to_owned())
                    .filter(|models| !models.is_empty())
                    .or_else(|| text(&config.model).or(text(&stored.model)))
                    .or_else(|| part(1))
                    .unwrap_or_else(|| artifacts.stem.clone()),
                run_stem: artifacts.stem.clone(),
                metrics_file: artifacts
                    .metrics
                    .file_name()
                    .unwrap_or_default()
                    .to_string_lossy()
                    .into(),
                timestamp: text(&stored.first_prompt_timestamp).or_else(stem_time),
                accuracy: label.accuracy,
                cohen_kappa: label.cohen_kappa,
            },
            task_name: stored.task_name().unwrap_or(parts[0]).into(),
            tags: stored
                .tags()
                .iter()
                .filter(|tag| seen.insert(fold(tag)))
                .cloned()
                .collect(),
            rows: stored.answers(),
            files: Files::of(metrics),
            stored_csv: stored.source_output_csv.as_str().into(),
            columns: [
                &stored.columns.text,
                &stored.columns.truth,
                &stored.columns.template,
            ]
            .map(Text::owned),
            file_columns: stored.columns.files.clone(),
            raw_cells: config.raw_cells,
            csv: artifacts.csv.clone(),
            codebook: config.codebook_text.owned(),
            questions: questions(metrics)
                .iter()
                .filter(|question| matches!(question.scores.kind.as_str(), "choice" | "scale"))
                .map(|question| {
                    (
                        question.name.to_owned(),
                        [question.scores.accuracy, question.scores.cohen_kappa],
                    )
                })
                .collect(),
            question: None,
        }
    }

    /// Under a codebook, each question whose answer is one label is a task of its own.
    pub fn by_question(self) -> Vec<Self> {
        if self.codebook.is_none() {
            return vec![self];
        }
        let view = |(name, scores): &(String, [Option<f64>; 2])| {
            let mut view = self.clone();
            [view.shown.accuracy, view.shown.cohen_kappa] = *scores;
            (view.task_name, view.question) =
                (format!("{}: {name}", self.task_name), Some(name.clone()));
            view
        };
        self.questions.iter().map(view).collect()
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
        let codebook = self
            .codebook
            .as_deref()
            .and_then(|text| crate::parse_codebook(text).ok());
        ScoreOptions {
            question: codebook
                .as_ref()
                .zip(self.question.as_ref())
                .and_then(|(codebook, name)| codebook.position(name)),
            gold: GoldRules {
                label_set: None,
                unknown: Some(UnknownGold::Wrong),
            },
            table: TableOptions {
                ours: !self.raw_cells,
                ..TableOptions::default()
            },
            columns: ColumnChoice {
                id_column: None,
                text_column,
                truth_column: truth_column.filter(|_| codebook.is_none()),
                template,
                file_columns: self.file_columns.clone(),
            },
            is_verbatim: true,
            codebook: codebook.map(Into::into),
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
