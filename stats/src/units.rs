//! Confusion counts, arranged by the units that were sampled independently: rows, tasks or documents.

use crate::interval::{Mean, Sums};

use crate::scores::{self, Margin, average};
use crate::{FastMap, Intervals, Overall, bootstrap, ratio};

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

/// A [`Cell`] that can be sorted and hashed: side, truth, prediction, correct, rows and the weight's bits.
type CellKey = (u8, u32, u32, bool, u32, u64);

/// Collects units in any order. Equal ones are merged, so that memory and the cost of resampling follow
/// their variety and not their number.
#[derive(Default)]
pub struct UnitsBuilder {
    copies: FastMap<Box<[CellKey]>, u32>,
    scratch: Vec<CellKey>,
}

impl UnitsBuilder {
    pub fn add(&mut self, cells: impl IntoIterator<Item = Cell>, copies: u32) {
        let key = |cell: Cell| {
            (
                cell.side,
                cell.truth,
                cell.prediction,
                cell.correct,
                cell.rows,
                cell.weight.to_bits(),
            )
        };
        self.scratch.clear();
        self.scratch.extend(cells.into_iter().map(key));
        self.scratch.sort_unstable();
        if let Some(known) = self.copies.get_mut(&self.scratch[..]) {
            *known += copies;
        } else if !self.scratch.is_empty() {
            self.copies.insert(self.scratch[..].into(), copies);
        }
    }

    pub fn finish(self) -> Units {
        let mut distinct: Vec<_> = self.copies.into_iter().collect();
        distinct.sort_unstable();
        let mut units = Units::default();
        for (keys, copies) in distinct {
            for (side, truth, prediction, correct, rows, weight) in keys {
                let weight = f64::from_bits(weight);
                units.cells.push(Cell {
                    truth,
                    prediction,
                    side,
                    correct,
                    rows,
                    weight,
                });
            }
            units.spans.push((units.cells.len(), copies));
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
    pub fn scores(&self, seed: Option<u64>) -> Overall {
        let (accuracy, margins) = (self.accuracy(), self.margins(0));
        let [macro_f1, kappa, mcc] = scores::headline(&margins);
        let gold = |margin: &Margin| margin.truth > 0.0;
        let weight = margins.iter().map(|margin| margin.truth).sum();
        let mut intervals = Intervals {
            accuracy: Some(accuracy.share_interval()),
            ..Intervals::default()
        };
        if let Some(seed) = seed {
            [intervals.macro_f1, intervals.cohen_kappa, intervals.mcc] =
                bootstrap::intervals(self, seed).map(Some);
        }
        Overall {
            total_examples: self.rows(),
            accuracy: accuracy.value(),
            // Kappa is 0/0 with a single label, and then 1 by dhAIBench's convention.
            cohen_kappa: kappa.or((margins.len() == 1).then_some(1.0)),
            mcc,
            macro_precision: average(&margins, Margin::occurs, Margin::precision),
            macro_recall: average(&margins, Margin::occurs, Margin::recall),
            macro_f1,
            macro_f1_gold_labels: average(&margins, gold, Margin::f1),
            weighted_f1: ratio(
                margins
                    .iter()
                    .map(|margin| margin.truth * margin.f1())
                    .sum(),
                weight,
            ),
            balanced_accuracy: average(&margins, gold, Margin::recall),
            intervals,
            repeated: None,
        }
    }
}
