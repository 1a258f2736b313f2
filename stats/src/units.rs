//! Confusion counts, arranged by the units that were sampled independently: rows, tasks or documents.

use std::cmp::Ordering;

use serde_json::json;

use crate::interval::{Mean, Sums};
use crate::json::{Object, object};
use crate::scores::{self, Margin, average};
use crate::{bootstrap, ratio};

/// Rows of one unit that are alike.
#[derive(Clone, Copy)]
pub struct Cell {
    pub truth: u32,
    pub prediction: u32,
    /// Which of two compared runs; 0 for a single one.
    pub side: u8,
    pub correct: bool,
    pub rows: u32,
    /// Of all these rows together.
    pub weight: f64,
}

impl Cell {
    fn key(&self) -> impl Ord + use<> {
        (
            self.side,
            self.truth,
            self.prediction,
            self.correct,
            self.rows,
            self.weight.to_bits(),
        )
    }
}

/// Collects units in any order.
#[derive(Default)]
pub struct UnitsBuilder {
    cells: Vec<Cell>,
    /// Start and end in `cells`, and the number of copies.
    spans: Vec<(usize, usize, u32)>,
}

impl UnitsBuilder {
    pub fn add(&mut self, cells: impl IntoIterator<Item = Cell>, copies: u32) {
        let start = self.cells.len();
        self.cells.extend(cells);
        self.cells[start..].sort_unstable_by_key(Cell::key);
        if self.cells.len() > start {
            self.spans.push((start, self.cells.len(), copies));
        }
    }

    /// Merges equal units, so that the cost of resampling follows their variety and not their number.
    pub fn finish(self) -> Units {
        let Self { cells, mut spans } = self;
        let order = |a: &(usize, usize, u32), b: &(usize, usize, u32)| {
            cells[a.0..a.1]
                .iter()
                .map(Cell::key)
                .cmp(cells[b.0..b.1].iter().map(Cell::key))
        };
        spans.sort_unstable_by(order);
        let mut units = Units::default();
        for alike in spans.chunk_by(|a, b| order(a, b) == Ordering::Equal) {
            units.cells.extend(&cells[alike[0].0..alike[0].1]);
            units
                .spans
                .push((units.cells.len(), alike.iter().map(|span| span.2).sum()));
        }
        units.labels = units
            .cells
            .iter()
            .flat_map(|cell| [cell.truth, cell.prediction])
            .collect();
        units.labels.sort_unstable();
        units.labels.dedup();
        let place = |label| units.labels.partition_point(|&other| other < label) as u32;
        for cell in &mut units.cells {
            (cell.truth, cell.prediction) = (place(cell.truth), place(cell.prediction));
        }
        units
    }
}

/// Distinct units, each with its number of copies.
#[derive(Default)]
pub struct Units {
    /// Their truths and predictions are places in `labels`.
    pub cells: Vec<Cell>,
    /// End in `cells`, and the number of copies.
    spans: Vec<(usize, u32)>,
    /// The labels that occur, as they were given, in rising order.
    pub labels: Vec<u32>,
}

impl Units {
    pub fn iter(&self) -> impl Iterator<Item = (&[Cell], u32)> {
        let mut start = 0;
        self.spans.iter().map(move |&(end, copies)| {
            (&self.cells[std::mem::replace(&mut start, end)..end], copies)
        })
    }

    /// Every cell, with the number of copies of its unit.
    pub fn counted(&self) -> impl Iterator<Item = (&Cell, u32)> {
        self.iter()
            .flat_map(|(cells, copies)| cells.iter().map(move |cell| (cell, copies)))
    }

    pub fn rows(&self) -> u64 {
        self.counted()
            .map(|(cell, copies)| u64::from(cell.rows) * u64::from(copies))
            .sum()
    }

    pub fn margins(&self, side: u8) -> Vec<Margin> {
        let mut margins = vec![Margin::default(); self.labels.len()];
        for (cell, copies) in self.counted().filter(|(cell, _)| cell.side == side) {
            scores::count(
                &mut margins,
                cell.truth,
                cell.prediction,
                cell.weight * f64::from(copies),
            );
        }
        margins
    }

    pub fn accuracy(&self) -> Mean {
        let mut mean = Mean::default();
        for (cells, copies) in self.iter() {
            let mut sums = Sums::default();
            for cell in cells.iter().filter(|cell| cell.side == 0) {
                sums.add(cell.correct.into(), cell.weight, cell.rows.into());
            }
            mean.add(sums, copies.into());
        }
        mean
    }

    /// The overall scores of one run. Without a seed, only accuracy gets an interval.
    pub fn scores(&self, seed: Option<u64>) -> Object {
        let (accuracy, margins) = (self.accuracy(), self.margins(0));
        let [macro_f1, kappa, mcc] = scores::headline(&margins);
        let gold = |margin: &Margin| margin.truth > 0.0;
        let weight = margins.iter().map(|margin| margin.truth).sum();
        let mut intervals = object(json!({ "accuracy": accuracy.share_interval() }));
        if let Some(seed) = seed {
            let [macro_f1, kappa, mcc] = bootstrap::intervals(self, seed);
            intervals.extend(object(
                json!({ "macro_f1": macro_f1, "cohen_kappa": kappa, "mcc": mcc }),
            ));
        }
        object(json!({
            "total_examples": self.rows(),
            "accuracy": accuracy.value(),
            // Kappa is 0/0 with a single label, and then 1 by dhAIBench's convention.
            "cohen_kappa": kappa.or((margins.len() == 1).then_some(1.0)),
            "mcc": mcc,
            "macro_precision": average(&margins, Margin::occurs, Margin::precision),
            "macro_recall": average(&margins, Margin::occurs, Margin::recall),
            "macro_f1": macro_f1,
            "macro_f1_gold_labels": average(&margins, gold, Margin::f1),
            "weighted_f1": ratio(margins.iter().map(|margin| margin.truth * margin.f1()).sum(), weight),
            "balanced_accuracy": average(&margins, gold, Margin::recall),
            "intervals": intervals,
        }))
    }
}
