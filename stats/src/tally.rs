//! Counts a stream of rows, and turns the counts into the keys of the metrics file.

use serde::Serialize;
use serde_json::{Value, json};

use crate::confidence::Confidences;
use crate::json::{Object, object};
use crate::samples::{self, Task};
use crate::units::{Cell, Units, UnitsBuilder};
use crate::{FastMap, Names, bootstrap, warnings};

/// Past this many labels the confusion matrix is stored sparsely.
const DENSE_LABELS: usize = 15;
const TOP_CONFUSIONS: usize = 20;

/// What was sampled independently.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Unit {
    #[default]
    Row,
    Task,
    Cluster,
}

/// How a table's rows are to be read.
#[derive(Clone, Copy, Default)]
pub struct Design {
    pub unit: Unit,
    /// Rows are samples of tasks, and get pass@k and its kin.
    pub tasks: bool,
    /// A scorer said what is right.
    pub graded: bool,
    /// Each group gets its own scores.
    pub grouped: bool,
    pub seed: u64,
}

/// One row of a result. Labels and groups are numbers from [`Names`].
#[derive(Clone, Copy, Default)]
pub struct Observation {
    /// A hash of the ID.
    pub task: u64,
    /// A hash of the document, else of the ID.
    pub cluster: u64,
    pub group: u32,
    pub truth: u32,
    pub prediction: u32,
    /// `None` if the row cannot be scored.
    pub correct: Option<bool>,
    /// The row ended in an infrastructure error, which is no answer of the model's.
    pub failed: bool,
    pub score: f64,
    pub confidence: Option<f64>,
    /// How many rows this one stands for.
    pub weight: f64,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct Key {
    unit: u64,
    truth: u32,
    prediction: u32,
    weight: u64,
    group: u32,
    correct: bool,
    failed: bool,
}

/// The counts of a result. Its size follows the variety of the rows, not their number.
#[derive(Default)]
pub struct Tally {
    design: Design,
    cells: FastMap<Key, u32>,
    tasks: FastMap<u64, Task>,
    confidences: Confidences,
    /// Rows by the number of their prediction.
    predicted: Vec<u64>,
    blank_confidences: u64,
}

impl Tally {
    pub fn new(design: Design) -> Self {
        Self {
            design,
            ..Self::default()
        }
    }

    #[inline]
    pub fn add(&mut self, row: &Observation) {
        if self.predicted.len() <= row.prediction as usize {
            self.predicted.resize(row.prediction as usize + 1, 0);
        }
        self.predicted[row.prediction as usize] += 1;
        self.blank_confidences += u64::from(row.confidence.is_none() && !row.failed);
        if self.design.tasks {
            let fresh = Task {
                unit: row.cluster,
                category: row.group,
                weight: row.weight,
                ..Task::default()
            };
            let task = self.tasks.entry(row.task).or_insert(fresh);
            task.asked += 1;
            if let Some(correct) = row.correct {
                task.scored += 1;
                task.right += u32::from(correct);
                task.score_sum += row.score;
            }
        }
        let Some(correct) = row.correct else { return };
        let key = Key {
            unit: if self.design.unit == Unit::Row {
                0
            } else {
                row.cluster
            },
            truth: row.truth,
            prediction: row.prediction,
            weight: row.weight.to_bits(),
            group: if self.design.grouped {
                row.group
            } else {
                Names::BLANK
            },
            correct,
            failed: row.failed,
        };
        *self.cells.entry(key).or_default() += 1;
        if let Some(confidence) = row.confidence {
            self.confidences.add(confidence, correct, row.weight);
        }
    }

    /// The overall scores alone, with their intervals.
    pub fn scores(mut self, labels: &Names) -> Object {
        let cells = self.take_cells(&labels.sorted().1);
        let mut scores = self.units(&cells).scores(Some(self.design.seed));
        self.add_task_scores(&mut scores, &Names::default());
        scores
    }

    /// In label order, so that nothing which follows depends on the order of the rows.
    fn take_cells(&mut self, places: &[u32]) -> Vec<(Key, u32)> {
        let mut cells: Vec<(Key, u32)> = std::mem::take(&mut self.cells).into_iter().collect();
        for (key, _) in &mut cells {
            (key.truth, key.prediction) =
                (places[key.truth as usize], places[key.prediction as usize]);
        }
        cells.sort_unstable();
        cells
    }

    /// Every key of the metrics file that the counts give.
    pub fn finish(mut self, labels: &Names, groups: &Names) -> Object {
        let (texts, places) = labels.sorted();
        let cells = self.take_cells(&places);
        let all = self.units(&cells);
        let rows = all.rows();
        let mut metrics = object(json!({
            "truth_label_count": rows,
            "prediction_count": self.predicted.iter().skip(1).sum::<u64>(),
            "evaluated_example_count": rows,
            "label_metrics_available": rows > 0,
            "confidence": { "blank_count": self.blank_confidences },
            "scored_by": if self.design.graded { "scorer" } else { "label" },
        }));
        let mut notes = Vec::new();
        if rows == 0 {
            metrics.insert(
                "label_metrics_reason".into(),
                "no_ground_truth_labels".into(),
            );
            metrics.insert(
                "prediction_counts".into(),
                self.prediction_counts(labels).into(),
            );
        } else {
            let names: Vec<&str> = all
                .labels
                .iter()
                .map(|&place| texts[place as usize])
                .collect();
            let scores = all.scores(Some(self.design.seed));
            metrics.extend(scores.clone());
            metrics.insert(
                "answered_only".into(),
                self.answered_only(&cells, scores).into(),
            );
            metrics.extend(self.method(&all, &cells));
            metrics.extend(by_label(&all, &names));
            if self.design.grouped {
                metrics.insert("by_group".into(), self.by_group(cells, groups).into());
            }
            self.add_task_scores(&mut metrics, groups);
            notes = warnings::about(&all, &names, self.design);
        }
        metrics.extend(self.confidences.finish());
        metrics.insert("warnings".into(), notes.into());
        metrics
    }

    /// `cells` are sorted by unit.
    fn units(&self, cells: &[(Key, u32)]) -> Units {
        let cell = |key: &Key, rows: u32| Cell {
            truth: key.truth,
            prediction: key.prediction,
            side: 0,
            correct: key.correct,
            rows,
            weight: f64::from_bits(key.weight) * f64::from(rows),
        };
        let mut units = UnitsBuilder::default();
        if self.design.unit == Unit::Row {
            cells
                .iter()
                .for_each(|(key, rows)| units.add([cell(key, 1)], *rows));
        } else {
            for unit in cells.chunk_by(|a, b| a.0.unit == b.0.unit) {
                units.add(unit.iter().map(|(key, rows)| cell(key, *rows)), 1);
            }
        }
        units.finish()
    }

    /// The commonest predictions, which is all there is to say of a run without gold labels.
    fn prediction_counts(&self, labels: &Names) -> Object {
        let counted = (0..)
            .zip(&self.predicted)
            .skip(1)
            .filter(|(_, rows)| **rows > 0);
        let mut counts: Vec<_> = counted
            .map(|(label, &rows)| (labels.text(label), rows))
            .collect();
        counts.sort_unstable_by_key(|&(label, rows)| (std::cmp::Reverse(rows), label));
        counts
            .into_iter()
            .take(100)
            .map(|(label, rows)| (label.into(), rows.into()))
            .collect()
    }

    fn answered_only(&self, cells: &[(Key, u32)], of_all: Object) -> Option<Object> {
        if !cells.iter().any(|(key, _)| key.failed) {
            return Some(of_all);
        }
        let answered: Vec<_> = cells
            .iter()
            .filter(|(key, _)| !key.failed)
            .copied()
            .collect();
        (!answered.is_empty()).then(|| self.units(&answered).scores(Some(self.design.seed)))
    }

    fn method(&self, all: &Units, cells: &[(Key, u32)]) -> Object {
        let accuracy = all.accuracy();
        let mut keys = object(json!({ "interval_method": {
            "level": 0.95,
            "unit": self.design.unit,
            "units": accuracy.units() as u64,
            "resamples": bootstrap::resamples(all),
            "random_seed": self.design.seed,
        }}));
        if cells
            .iter()
            .any(|(key, _)| f64::from_bits(key.weight) != 1.0)
        {
            keys.insert(
                "weighting".into(),
                json!({ "effective_rows": accuracy.effective_rows() }),
            );
        }
        keys
    }

    fn by_group(&self, mut cells: Vec<(Key, u32)>, groups: &Names) -> Object {
        cells.sort_by_key(|(key, _)| groups.text(key.group));
        let scored = |group: &[(Key, u32)]| {
            (
                groups.text(group[0].0.group).into(),
                self.units(group).scores(None).into(),
            )
        };
        cells
            .chunk_by(|a, b| a.0.group == b.0.group)
            .map(scored)
            .collect()
    }

    fn add_task_scores(&mut self, metrics: &mut Object, groups: &Names) {
        let mut tasks: Vec<(u64, Task)> = std::mem::take(&mut self.tasks).into_iter().collect();
        tasks.sort_unstable_by_key(|(id, task)| (task.unit, *id));
        let mut tasks: Vec<Task> = tasks.into_iter().map(|(_, task)| task).collect();
        let Some(most) = tasks.iter().map(|task| task.asked).max() else {
            return;
        };
        tasks.retain(|task| task.scored > 0);
        for (key, value) in samples::scores(&tasks, most) {
            match (metrics.get_mut(&key), value) {
                (Some(Value::Object(known)), Value::Object(more)) => known.extend(more),
                (_, value) => drop(metrics.insert(key, value)),
            }
        }
        if tasks.iter().any(|task| task.category != Names::BLANK) {
            tasks.sort_by_key(|task| groups.text(task.category));
            let scored = |category: &[Task]| {
                let mut scores = samples::scores(category, most);
                scores.insert("tasks".into(), category.len().into());
                (groups.text(category[0].category).into(), scores.into())
            };
            let categories: Object = tasks
                .chunk_by(|a, b| a.category == b.category)
                .map(scored)
                .collect();
            metrics.insert("by_category".into(), categories.into());
        }
    }
}

/// The per-label table and the confusion matrix. Counts are of rows, even where scores are weighted.
fn by_label(units: &Units, names: &[&str]) -> Object {
    let counted = units.counted().map(|(cell, copies)| {
        (
            cell.truth as usize,
            cell.prediction as usize,
            u64::from(cell.rows) * u64::from(copies),
        )
    });
    let mut matrix: Vec<(usize, usize, u64)> = counted.collect();
    matrix.sort_unstable();
    matrix.dedup_by(|next, kept| {
        let same = (next.0, next.1) == (kept.0, kept.1);
        kept.2 += if same { next.2 } else { 0 };
        same
    });
    let mut support = vec![0; names.len()];
    matrix
        .iter()
        .for_each(|&(truth, _, rows)| support[truth] += rows);
    let per_label = names.iter().zip(units.margins(0)).zip(support).map(
        |((name, margin), support)| {
            let (precision, recall, f1) = (margin.precision(), margin.recall(), margin.f1());
            (
                name.to_string(),
                json!({ "precision": precision, "recall": recall, "f1": f1, "support": support }),
            )
        },
    );

    let mut wrong: Vec<_> = matrix.iter().filter(|cell| cell.0 != cell.1).collect();
    wrong.sort_by_key(|cell| std::cmp::Reverse(cell.2));
    let top = wrong.iter().take(TOP_CONFUSIONS).map(|&&(truth, prediction, rows)| {
        json!({ "truth": names[truth], "prediction": names[prediction], "count": rows })
    });
    let mut keys = object(json!({ "labels": names, "label_count": names.len() }));
    keys.insert("top_confusions".into(), top.collect());
    keys.insert("per_label".into(), per_label.collect());
    if names.len() <= DENSE_LABELS {
        let mut dense = vec![vec![0; names.len()]; names.len()];
        matrix
            .iter()
            .for_each(|&(truth, prediction, rows)| dense[truth][prediction] = rows);
        let rows = dense
            .into_iter()
            .map(|row| names.iter().copied().zip(row).collect::<Value>());
        keys.insert(
            "confusion_matrix".into(),
            names.iter().copied().zip(rows).collect(),
        );
    } else {
        keys.insert("confusion_matrix_format".into(), "sparse_triplets".into());
        keys.insert("confusion_matrix_nonzero_cells".into(), matrix.len().into());
        keys.insert(
            "confusion_matrix_sparse".into(),
            matrix.iter().map(|cell| json!(cell)).collect(),
        );
    }
    keys
}
