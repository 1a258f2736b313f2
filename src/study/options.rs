//! Opens runs, and reads them otherwise than they were scored.

use std::path::Path;

use labelmill_codebook::Codebook;
use tracing::warn;

use super::ScoreOptions;
use super::files::{Files, places};
use super::{ConfidenceFrom, Run, Source, UnknownGold, find_runs};
use crate::compat::stored::Metrics;
use crate::dataset::{ColumnChoice, GoldRules, Table, TableOptions, own_clusters};
use crate::json::Object;
use crate::paths::Artifacts;
use crate::record::DEFAULT_SEED;
use crate::{ErrorKind, OrKind, Result};

/// How to read a run. Each option that is given overrides what the run has stored.
#[derive(Clone, Debug, Default)]
pub struct ReadOptions {
    /// Gold labels by ID. Of a review sheet, only its rows are scored.
    pub labels: Option<Source>,
    /// The questions that the table answers. [`Run::question`] picks one of them.
    pub codebook: Option<Codebook>,
    /// The labels that gold cells are matched to.
    pub label_set: Option<Vec<String>>,
    /// What a gold label outside that set means; by default it is an error.
    pub unknown_gold: Option<UnknownGold>,
    /// The column to score.
    pub prediction_column: Option<String>,
    /// The column of its confidences.
    pub confidence_column: Option<String>,
    /// The column of gold labels.
    pub truth_column: Option<String>,
    /// The column of IDs, or `none`.
    pub id_column: Option<String>,
    /// The column of texts.
    pub text_column: Option<String>,
    /// Also scores each value of this column.
    pub group_by: Option<String>,
    /// Rows that share this column's value are one document.
    pub cluster_by: Option<String>,
    /// Which confidence to use.
    pub confidence_from: Option<ConfidenceFrom>,
    /// Seeds the bootstrap and the draw of a sheet.
    pub random_seed: Option<u64>,
    /// The table's encoding.
    pub encoding: Option<String>,
    /// The table's separator.
    pub delimiter: Option<u8>,
    /// A workbook's sheet, by name or number.
    pub sheet: Option<String>,
    /// The line that holds the names of the columns.
    pub header_line: Option<u64>,
}

/// The run at `path`, or all those in it if it is a folder or a bundle; one at least.
pub fn open(path: &Path, data_root: Option<&Path>, options: &ReadOptions) -> Result<Vec<Run>> {
    let runs = if path.is_dir() || crate::bundle::is_bundle(path) {
        find_runs(path).or_kind(ErrorKind::Input)?
    } else {
        vec![Run::open(path, data_root)?]
    };
    if runs.is_empty() {
        return Err(ErrorKind::Input.error(format!(
            "no run was found in {}; name an output CSV, or the folder that holds the outputs",
            path.display()
        )));
    }
    Ok(runs.into_iter().map(|run| run.read_as(options)).collect())
}

/// How a run was read when it was scored.
pub(super) fn stored_options(artifacts: &Artifacts, metrics: &Object) -> ScoreOptions {
    let stored = Metrics::from(metrics);
    let config = &stored.run_config;
    let labels = stored
        .source_labels_csv
        .get()
        .or(config.labels.get())
        .and_then(|path| {
            let named = Files::of(metrics).and_then(|files| files.labels);
            let found = places(&artifacts.metrics, path, named.as_ref(), "input").next();
            if found.is_none() && stored.weighting.is_some() {
                warn!(
                    "the labels sheet {path} is gone, and its weights with it; name it with --gold"
                );
            }
            found.map(Source::from)
        });
    // Runs from before label sets were recorded counted unknown gold as wrong.
    let listed = config
        .label_set
        .get()
        .filter(|set| *set != "truth" && !set.starts_with('@'));
    let gold = match metrics.get("label_set") {
        Some(labels) => GoldRules {
            label_set: serde::Deserialize::deserialize(labels).ok(),
            unknown: config.unknown_gold,
        },
        None => GoldRules {
            unknown: listed.map(|_| UnknownGold::Wrong),
            label_set: listed.map(|set| {
                set.split(',')
                    .map(|label| label.trim().to_owned())
                    .collect()
            }),
        },
    };
    let codebook = config.codebook_text.get().and_then(|text| {
        crate::parse_codebook(text)
            .inspect_err(|error| warn!("{}: {error}", artifacts.metrics.display()))
            .ok()
    });
    let method = stored.interval_method.as_ref();
    let mut tuned_on = codebook
        .as_ref()
        .map_or(Vec::new(), |codebook| codebook.tuned_on.clone());
    tuned_on.sort_unstable();
    ScoreOptions {
        tuned_on,
        outdated: stored.outdated_questions.clone(),
        gold,
        table: TableOptions {
            ours: !config.raw_cells,
            ..TableOptions::default()
        },
        columns: ColumnChoice {
            id_column: stored.columns.id.owned(),
            text_column: stored.columns.text.owned(),
            truth_column: stored.columns.truth.owned().filter(|_| codebook.is_none()),
            template: stored.columns.template.owned(),
            file_columns: stored.columns.files.clone(),
        },
        labels,
        codebook: codebook.map(Into::into),
        prediction_column: config.prediction_column.owned(),
        // A run with no gold has no scores to say how it was read, so its settings do.
        group_by: stored.group_by.owned().or(config.group_by.owned()),
        cluster_by: method.map_or(config.cluster_by.owned(), |method| {
            method.cluster_by.clone()
        }),
        confidence_from: match stored.confidence.column.get() {
            Some(_) => stored.confidence.source,
            None => config.confidence_from,
        },
        random_seed: method
            .map(|method| method.random_seed)
            .or(config.random_seed)
            .unwrap_or(DEFAULT_SEED),
        ..ScoreOptions::default()
    }
}

impl Run {
    /// A run for each column of predictions, with the column of confidences at the same place.
    /// A name that is no column's may list several, with commas.
    pub fn by_columns(self, predictions: &[String], confidences: &[String]) -> Result<Vec<Self>> {
        let split = |names: &[String]| -> Result<Vec<String>> {
            if !names.iter().any(|name| name.contains(',')) {
                return Ok(names.to_vec());
            }
            let table = Table::open(&self.source, &self.options.table).or_kind(ErrorKind::Input)?;
            let parts = names
                .iter()
                .flat_map(|name| match table.header().contains(name) {
                    true => vec![name.as_str()],
                    false => name.split(',').map(str::trim).collect(),
                });
            Ok(parts.map(str::to_owned).collect())
        };
        let (predictions, confidences) = (split(predictions)?, split(confidences)?);
        let count = predictions.len().max(1);
        if !confidences.is_empty() && confidences.len() != count {
            return Err(ErrorKind::Usage.error(
                "give one --confidence_column for each --prediction_column, in the same order",
            ));
        }
        let run_at = |place: usize| {
            let mut run = self.clone().read_as(&ReadOptions {
                prediction_column: predictions.get(place).cloned(),
                confidence_column: confidences.get(place).cloned(),
                ..ReadOptions::default()
            });
            if count > 1 {
                run.artifacts.stem.clone_from(&predictions[place]);
            }
            run
        };
        Ok((0..count).map(run_at).collect())
    }

    /// This run, with the gold labels of several coders' sheets.
    pub fn with_combined(self, combined: &super::CombinedLabels) -> Self {
        let mut run = self.read_as(&ReadOptions {
            labels: Some(combined.labels.clone()),
            ..ReadOptions::default()
        });
        run.combined = Some(combined.clone());
        run
    }

    /// This run, read as `given` says.
    pub fn read_as(mut self, given: &ReadOptions) -> Self {
        let options = &mut self.options;
        if let Some(codebook) = &given.codebook {
            (options.codebook, options.question) = (Some(codebook.clone().into()), None);
            options.columns.truth_column = None;
            options.tuned_on.extend(&codebook.tuned_on);
            options.tuned_on.sort_unstable();
        }
        if given.text_column.is_some() {
            options.columns.template = None;
        }
        if given.truth_column.is_some() {
            options.labels = None;
        }
        for (stored, given) in [
            (&mut options.prediction_column, &given.prediction_column),
            (&mut options.confidence_column, &given.confidence_column),
            (&mut options.columns.truth_column, &given.truth_column),
            (&mut options.columns.id_column, &given.id_column),
            (&mut options.columns.text_column, &given.text_column),
            (&mut options.group_by, &given.group_by),
            (&mut options.cluster_by, &given.cluster_by),
            (&mut options.table.encoding, &given.encoding),
            (&mut options.table.sheet, &given.sheet),
        ] {
            *stored = given.clone().or(stored.take());
        }
        if let Some(labels) = &given.labels {
            // The run's own labels stay gold beside a new sheet.
            let is_other = |own: &Source| {
                crate::paths::resolved(own.name()) != crate::paths::resolved(labels.name())
            };
            options.earlier_labels = options.labels.replace(labels.clone()).filter(is_other);
            options.must_match = true;
            options.inherits_truth_column = given.truth_column.is_none();
        }
        if given.label_set.is_some() {
            options.gold = crate::dataset::GoldRules {
                label_set: given.label_set.clone(),
                unknown: None,
            };
        }
        options.gold.unknown = given.unknown_gold.or(options.gold.unknown);
        options.table.delimiter = given.delimiter.or(options.table.delimiter);
        options.table.header_line = given.header_line.or(options.table.header_line);
        options.confidence_from = given.confidence_from.unwrap_or(options.confidence_from);
        options.random_seed = given.random_seed.unwrap_or(options.random_seed);
        // A table that cannot be opened fails when it is read.
        if options.cluster_by.is_none()
            && let Ok(table) = Table::open(&self.source, &options.table)
        {
            options.cluster_by = own_clusters(table.header()).map(str::to_owned);
        }
        self
    }
}
