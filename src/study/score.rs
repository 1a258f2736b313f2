//! From a table to the metrics that its rows give.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde_json::Value;
use xxhash_rust::xxh3::xxh3_64;

use super::rows::{Record, Rows, repeats};
use super::vote::VOTES_COLUMN;
use crate::dataset::{ColumnChoice, TableOptions};
use crate::figures::counted;
use crate::json::{Object, at};
use crate::metrics::{Design, Names, Observation, Tally, Unit};
use crate::record::{ConfidenceFrom, Status, UNCLASSIFIED};

/// Every key that [`score`] can give, in the order of the metrics file.
const KEYS: [&str; 44] = [
    "truth_label_count",
    "prediction_count",
    "evaluated_example_count",
    "label_metrics_available",
    "label_metrics_reason",
    "truth_source",
    "scored_by",
    "accuracy",
    "cohen_kappa",
    "mcc",
    "macro_precision",
    "macro_recall",
    "macro_f1",
    "macro_f1_gold_labels",
    "weighted_f1",
    "balanced_accuracy",
    "avg_at_k",
    "mean_score",
    "pass_at_k",
    "pass_hat_k",
    "samples",
    "intervals",
    "interval_method",
    "weighting",
    "warnings",
    "outcomes",
    "answered_only",
    "prediction_counts",
    "group_by",
    "by_group",
    "by_category",
    "confidence",
    "calibration_metrics",
    "calibration_bins",
    "risk_coverage",
    "top_confusions",
    "per_label",
    "labels",
    "label_count",
    "total_examples",
    "confusion_matrix",
    "confusion_matrix_format",
    "confusion_matrix_nonzero_cells",
    "confusion_matrix_sparse",
];

/// How to read and score a table.
#[derive(Clone, Debug, Default)]
pub struct ScoreOptions {
    pub table: TableOptions,
    pub columns: ColumnChoice,
    pub labels: Option<PathBuf>,
    pub prediction_column: Option<String>,
    pub group_by: Option<String>,
    pub cluster_by: Option<String>,
    pub confidence_from: ConfidenceFrom,
    pub random_seed: u64,
}

/// Every key of the metrics file that comes from the rows.
pub fn score(csv: &Path, options: &ScoreOptions) -> Result<Object> {
    // Repeated IDs are rare, so the first pass counts as if there were none.
    let mut keys = Vec::new();
    let mut pass = Pass::over(Rows::with_repeats(csv, options)?, options, |key| {
        keys.push(key)
    })?;
    let repeats = repeats(keys);
    let replaced: u64 = repeats.values().map(|&rows| u64::from(rows) - 1).sum();
    if replaced > 0 {
        pass = Pass::over(Rows::without(csv, options, repeats)?, options, drop)?;
    }
    let mut metrics = pass.finish(options, replaced);
    Ok(KEYS
        .iter()
        .filter_map(|key| metrics.remove_entry(*key))
        .collect())
}

/// Stored metrics with fresh scores in place of theirs. If the rows have lost their gold labels, the
/// stored scores stay.
pub fn rescored(mut stored: Object, fresh: Object) -> Object {
    if at(&fresh, "label_metrics_available") == false && at(&stored, "accuracy").is_number() {
        stored.insert("truth_source".into(), "existing_metrics_artifact".into());
        return stored;
    }
    stored.retain(|key, _| !KEYS.contains(&key.as_str()));
    stored.extend(fresh);
    stored
}

pub(super) fn replaced_note(rows: u64) -> String {
    let rows = counted(rows, "row");
    format!(
        "Of rows that share an ID only the last counts: {rows} left out (--id_column none keeps them)."
    )
}

/// Turns records into observations.
pub(super) struct Observer {
    pub design: Design,
    group: Option<usize>,
    cluster: Option<usize>,
    pub groups: Names,
}

impl Observer {
    pub fn new(rows: &Rows, options: &ScoreOptions) -> Result<Self> {
        let columns = &rows.columns;
        let chosen = rows.named(options.group_by.as_deref(), "--group_by")?;
        let cluster = rows.named(options.cluster_by.as_deref(), "--cluster_by")?;
        let tasks = columns.sample.or(columns.correct).is_some();
        let category = rows
            .table()
            .column("category")
            .filter(|&column| tasks && Some(column) != columns.truth);
        let unit = match (cluster, columns.sample) {
            (Some(_), _) => Unit::Cluster,
            (None, Some(_)) => Unit::Task,
            (None, None) => Unit::Row,
        };
        let (graded, grouped) = (columns.correct.is_some(), chosen.is_some());
        let design = Design {
            unit,
            tasks,
            graded,
            grouped,
            seed: options.random_seed,
        };
        Ok(Self {
            design,
            group: chosen.or(category),
            cluster,
            groups: Names::default(),
        })
    }

    #[inline]
    pub fn observe(&mut self, record: &Record<'_>, labels: &mut Names) -> Observation {
        let truth = labels.number(record.truth());
        let prediction = if record.prediction() == record.truth() {
            truth
        } else {
            labels.number(record.prediction())
        };
        let correct = record.correct_if(|| truth == prediction);
        // A row that names no document is a document of its own.
        let document = self
            .cluster
            .map(|column| record.cell(column))
            .filter(|cell| !cell.is_empty());
        Observation {
            task: record.task(),
            cluster: document.map_or(record.task(), |cell| !xxh3_64(cell.as_bytes())),
            group: self.group.map_or(Names::BLANK, |column| {
                self.groups.number(record.cell(column))
            }),
            truth,
            prediction,
            correct,
            failed: record.status().is_some_and(Status::is_plumbing),
            score: record.score().unwrap_or((correct == Some(true)).into()),
            confidence: record.confidence(),
            weight: record.weight(),
        }
    }
}

/// How the rows of a table ended.
#[derive(Default)]
struct OutcomeCounts {
    total: u64,
    unclassified: u64,
    failures: BTreeMap<Status, u64>,
}

impl OutcomeCounts {
    fn add(&mut self, record: &Record<'_>) {
        self.total += 1;
        self.unclassified += u64::from(record.prediction() == UNCLASSIFIED);
        if let Some(status) = record.status().filter(|status| *status != Status::Accept) {
            *self.failures.entry(status).or_default() += 1;
        }
    }

    fn finish(self) -> Value {
        let (mut errors, mut unusable) = (Object::new(), Object::new());
        let mut answered = self.total;
        for (status, rows) in self.failures {
            if status.is_plumbing() {
                answered -= rows;
                errors.insert(status.as_str().into(), rows.into());
            } else {
                unusable.insert(status.as_str().into(), rows.into());
            }
        }
        serde_json::json!({
            "total": self.total,
            "answered": answered,
            "errors": errors,
            "unusable": unusable,
            "unclassified": self.unclassified,
        })
    }
}

/// One reading of the table.
struct Pass {
    rows: Rows,
    observer: Observer,
    labels: Names,
    tally: Tally,
    outcomes: OutcomeCounts,
    own_truths: u64,
    from_labels: u64,
    /// Rows whose own gold label `--labels` replaces by another.
    overruled: u64,
    /// Rows with a gold label that are not scored: without a prediction or grade, or outside an uneven sheet.
    unscored: u64,
}

impl Pass {
    fn over(mut rows: Rows, options: &ScoreOptions, mut seen: impl FnMut(u64)) -> Result<Self> {
        let mut observer = Observer::new(&rows, options)?;
        let (mut labels, mut tally) = (Names::default(), Tally::new(observer.design));
        let (mut own_truths, mut from_labels, mut overruled, mut unscored) = (0, 0, 0, 0);
        let mut outcomes = OutcomeCounts::default();
        while let Some(record) = rows.next()? {
            seen(record.key());
            let row = observer.observe(&record, &mut labels);
            tally.add(&row);
            outcomes.add(&record);
            own_truths += u64::from(!record.own_truth().is_empty());
            from_labels += u64::from(record.is_in_labels() && record.sample() == 0);
            overruled += u64::from(record.is_in_labels() && record.truth() != record.own_truth());
            unscored += u64::from(row.truth != Names::BLANK && row.correct.is_none());
        }
        Ok(Self {
            rows,
            observer,
            labels,
            tally,
            outcomes,
            own_truths,
            from_labels,
            overruled,
            unscored,
        })
    }

    fn finish(self, options: &ScoreOptions, replaced: u64) -> Object {
        let mut metrics = self.tally.finish(&self.labels, &self.observer.groups);
        metrics.insert("outcomes".into(), self.outcomes.finish());
        let truth_source = match (&self.rows.gold, self.own_truths) {
            (None, 0) => "none",
            (None, _) => "output_csv_truth_column",
            (Some(_), 0) => "labels_csv",
            (Some(_), _) => "labels_csv_override_with_output_fallback",
        };
        metrics.insert("truth_source".into(), truth_source.into());
        if let Some(column) = &options.group_by {
            metrics.insert("group_by".into(), column.as_str().into());
        }
        if let Some(Value::Object(method)) = metrics.get_mut("interval_method") {
            method.insert("cluster_by".into(), options.cluster_by.as_deref().into());
        }
        let column = self
            .rows
            .columns
            .confidence
            .map(|column| self.rows.table().header()[column].as_str());
        if let Some(Value::Object(confidence)) = metrics.get_mut("confidence") {
            confidence.insert("source".into(), serde_json::json!(options.confidence_from));
            confidence.insert("column".into(), column.into());
        }

        let mut notes = Vec::new();
        if replaced > 0 {
            notes.push(replaced_note(replaced));
        }
        if self.observer.design.graded
            && self
                .rows
                .columns
                .status
                .or(self.rows.table().column(VOTES_COLUMN))
                .is_none()
        {
            notes.push(
                "The column correct says which rows are right; if it holds gold labels, pass --truth_column correct."
                    .into(),
            );
        }
        if self.observer.design.graded && self.overruled > 0 {
            notes.push(format!(
                "--labels changes the gold label of {}, but the scorer's verdicts stand; labelmill regrade judges anew.",
                counted(self.overruled, "row")
            ));
        }
        let weighted = at(&metrics, "weighting.effective_rows").as_f64();
        if let Some(worth) = weighted {
            notes.push(format!(
                "The gold labels are an uneven sample, so scores are weighted by samplingProbability; \
                 they are worth about {}.",
                counted(worth.round() as u64, "evenly drawn row")
            ));
        }
        if self.unscored > 0 {
            let reason = match weighted {
                _ if self.observer.design.graded => "no verdict from the scorer",
                Some(_) => "no prediction, or no place in the sample",
                None => "no prediction",
            };
            notes.push(format!(
                "Not scored: {} with a gold label but {reason}.",
                counted(self.unscored, "row")
            ));
        }
        if options.confidence_from == ConfidenceFrom::Logprobs
            && at(&metrics, "calibration_metrics.available") == false
            && at(&metrics, "label_metrics_available") == true
        {
            notes.push(
                "No row has a labelProbability, which --confidence_from logprobs needs; run with --logprobs."
                    .into(),
            );
        }
        if let Some(Value::Array(warnings)) = metrics.get_mut("warnings") {
            warnings.extend(notes.into_iter().map(Value::from));
        }
        if let Some(gold) = &self.rows.gold {
            gold.warn_of_unused(self.from_labels as usize);
        }
        metrics
    }
}
