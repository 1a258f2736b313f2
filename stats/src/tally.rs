//! Counts a stream of rows, and turns the counts into scores.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::confidence::Confidences;
use crate::samples::{self, Task};
use crate::units::{Cell, Units, UnitsBuilder};
use crate::{
    CategoryScores, ChoiceScores, Confusion, FastMap, IntervalMethod, Intervals, LabelScores,
    Names, Ordered, Overall, Weighting, bootstrap, warnings,
};

const TOP_CONFUSIONS: usize = 20;

/// What was sampled independently.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Unit {
    /// Each row.
    #[default]
    Row,
    /// The samples of one ID together.
    Task,
    /// The rows of one document together.
    Cluster,
}

/// How a table's rows are to be read.
#[derive(Clone, Copy, Default)]
pub struct Design {
    /// What is independent.
    pub unit: Unit,
    /// Rows are samples of tasks, and get pass@k and its kin.
    pub tasks: bool,
    /// A scorer said what is right.
    pub graded: bool,
    /// Each group gets its own scores.
    pub grouped: bool,
    /// Of the bootstrap.
    pub seed: u64,
}

/// One row of a result. Labels and groups are numbers from [`Names`].
#[derive(Clone, Copy, Default)]
pub struct Observation {
    /// A hash of the ID.
    pub task: u64,
    /// A hash of the document, else of the ID.
    pub cluster: u64,
    /// For scores by group.
    pub group: u32,
    /// The gold label.
    pub truth: u32,
    /// The label to score.
    pub prediction: u32,
    /// `None` if the row cannot be scored.
    pub correct: Option<bool>,
    /// The row ended in an infrastructure error, which is no answer of the model's.
    pub failed: bool,
    /// The scorer's score, else 1 for a right row.
    pub score: f64,
    /// In 0..=1.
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
    /// No rows yet.
    pub fn new(design: Design) -> Self {
        Self {
            design,
            ..Self::default()
        }
    }

    /// Counts a row.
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
    pub fn scores(mut self, labels: &Names) -> Overall {
        let cells = self.take_cells(&labels.sorted().1);
        let mut overall = self.units(&cells).scores(Some(self.design.seed));
        self.add_task_scores(&mut overall, &Names::default());
        overall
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

    /// All that the counts give.
    pub fn finish(mut self, labels: &Names, groups: &Names) -> ChoiceScores {
        let (texts, places) = labels.sorted();
        let cells = self.take_cells(&places);
        let all = self.units(&cells);
        let (calibration, calibration_bins, risk_coverage) =
            std::mem::take(&mut self.confidences).finish();
        let mut found = ChoiceScores {
            is_graded: self.design.graded,
            predictions: self.predicted.iter().skip(1).sum(),
            blank_confidences: self.blank_confidences,
            calibration,
            calibration_bins,
            risk_coverage,
            ..ChoiceScores::default()
        };
        if all.rows() == 0 {
            found.prediction_counts = self.prediction_counts(labels);
            return found;
        }
        let names: Vec<&str> = all
            .labels
            .iter()
            .map(|&place| texts[place as usize])
            .collect();
        let accuracy = all.accuracy();
        let mut overall = all.scores(Some(self.design.seed));
        found.answered_only = self.answered_only(&cells, &overall);
        found.interval_method = Some(IntervalMethod {
            level: 0.95,
            unit: self.design.unit,
            units: accuracy.units() as u64,
            resamples: bootstrap::resamples(&all),
            random_seed: self.design.seed,
            cluster_by: None,
        });
        let is_weighted = cells
            .iter()
            .any(|(key, _)| f64::from_bits(key.weight) != 1.0);
        found.weighting = is_weighted.then(|| Weighting {
            effective_rows: accuracy.effective_rows(),
        });
        add_label_scores(&mut found, &all, &names);
        found.by_group = self.design.grouped.then(|| self.by_group(cells, groups));
        found.by_category = self.add_task_scores(&mut overall, groups);
        found.overall = Some(overall);
        found.warnings = warnings::about(&all, &names, self.design);
        found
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
    fn prediction_counts(&self, labels: &Names) -> Ordered<u64> {
        let counted = (0..)
            .zip(&self.predicted)
            .skip(1)
            .filter(|(_, rows)| **rows > 0);
        let mut counts: Vec<_> = counted
            .map(|(label, &rows)| (labels.text(label), rows))
            .collect();
        counts.sort_unstable_by_key(|&(label, rows)| (std::cmp::Reverse(rows), label));
        counts.truncate(100);
        Ordered(
            counts
                .into_iter()
                .map(|(label, rows)| (label.into(), rows))
                .collect(),
        )
    }

    fn answered_only(&self, cells: &[(Key, u32)], of_all: &Overall) -> Option<Overall> {
        if !cells.iter().any(|(key, _)| key.failed) {
            return Some(of_all.clone());
        }
        let answered: Vec<_> = cells
            .iter()
            .filter(|(key, _)| !key.failed)
            .copied()
            .collect();
        (!answered.is_empty()).then(|| self.units(&answered).scores(Some(self.design.seed)))
    }

    fn by_group(&self, mut cells: Vec<(Key, u32)>, groups: &Names) -> BTreeMap<String, Overall> {
        cells.sort_by_key(|(key, _)| groups.text(key.group));
        let scored = |group: &[(Key, u32)]| {
            (
                groups.text(group[0].0.group).into(),
                self.units(group).scores(None),
            )
        };
        cells
            .chunk_by(|a, b| a.0.group == b.0.group)
            .map(scored)
            .collect()
    }

    /// Adds the scores of repeated samples, and returns those of each category.
    fn add_task_scores(
        &mut self,
        overall: &mut Overall,
        groups: &Names,
    ) -> Option<BTreeMap<String, CategoryScores>> {
        let mut tasks: Vec<(u64, Task)> = std::mem::take(&mut self.tasks).into_iter().collect();
        tasks.sort_unstable_by_key(|(id, task)| (task.unit, *id));
        let mut tasks: Vec<Task> = tasks.into_iter().map(|(_, task)| task).collect();
        let most = tasks.iter().map(|task| task.asked).max()?;
        tasks.retain(|task| task.scored > 0);
        let (scores, intervals) = samples::scores(&tasks, most);
        let Intervals {
            accuracy,
            macro_f1,
            cohen_kappa,
            mcc,
            ..
        } = overall.intervals;
        overall.intervals = Intervals {
            accuracy,
            macro_f1,
            cohen_kappa,
            mcc,
            ..intervals
        };
        overall.repeated = Some(scores);
        if tasks.iter().all(|task| task.category == Names::BLANK) {
            return None;
        }
        tasks.sort_by_key(|task| task.category);
        let scored = |category: &[Task]| {
            let (scores, intervals) = samples::scores(category, most);
            let name = groups.text(category[0].category).to_owned();
            (
                name,
                CategoryScores {
                    scores,
                    intervals,
                    tasks: category.len() as u64,
                },
            )
        };
        Some(
            tasks
                .chunk_by(|a, b| a.category == b.category)
                .map(scored)
                .collect(),
        )
    }
}

/// The per-label table and the confusion matrix. Counts are of rows, even where scores are weighted.
fn add_label_scores(found: &mut ChoiceScores, units: &Units, names: &[&str]) {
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
    let per_label =
        names
            .iter()
            .zip(units.margins(0))
            .zip(support)
            .map(|((name, margin), support)| {
                let (precision, recall, f1) = (margin.precision(), margin.recall(), margin.f1());
                (
                    name.to_string(),
                    LabelScores {
                        precision,
                        recall,
                        f1,
                        support,
                    },
                )
            });

    let mut wrong: Vec<_> = matrix.iter().filter(|cell| cell.0 != cell.1).collect();
    wrong.sort_by_key(|cell| std::cmp::Reverse(cell.2));
    let top = wrong
        .iter()
        .take(TOP_CONFUSIONS)
        .map(|&&(truth, prediction, count)| Confusion {
            truth: names[truth].into(),
            prediction: names[prediction].into(),
            count,
        });
    found.top_confusions = top.collect();
    found.per_label = per_label.collect();
    found.confusion = matrix;
}
