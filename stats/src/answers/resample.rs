//! The Poisson bootstrap over matches, by rows or by clusters.

use std::collections::BTreeMap;
use std::ops::Range;

use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use statrs::distribution::{ContinuousCDF, StudentsT};

use super::{AnswerKind, Difference, Key, Match};
use crate::bootstrap::{around, mean, poisson, resamples_for, tails};
use crate::interval::{Mean, Sums, Z, student};
use crate::{Interval, Unit};

/// With fewer wrong (or right) rows than this, the rows seen understate what could have happened.
const FEW_ROWS: u64 = 30;
/// The rows that stand in for those never seen are made from this many that were.
const MAX_IMAGINED: usize = 32;

/// The rows of one unit that have the same match: their side, its place, their number, and the bits of each one's weight.
type Cell = (u8, u32, u32, u64);

/// Distinct units, each with its number of copies.
pub struct Sample {
    pub matches: Vec<Match>,
    units: Vec<(Vec<Cell>, u32)>,
}

impl Sample {
    /// `rows` are sorted by unit, and need not have all of `matches`.
    pub fn new(matches: &[Match], rows: &[(Key, u32)], unit: Unit) -> Self {
        let mut used: Vec<u32> = rows.iter().map(|(key, _)| key.found).collect();
        used.sort_unstable();
        used.dedup();
        let cell = |key: &Key, rows: u32| {
            let place = used.partition_point(|&other| other < key.found);
            (key.side, place as u32, rows, key.weight)
        };
        let mut units = BTreeMap::<Vec<Cell>, u32>::new();
        if unit == Unit::Row {
            for (key, copies) in rows {
                *units.entry(vec![cell(key, 1)]).or_default() += copies;
            }
        } else {
            for alike in rows.chunk_by(|a, b| a.0.unit == b.0.unit) {
                let cells = alike.iter().map(|(key, rows)| cell(key, *rows));
                *units.entry(cells.collect()).or_default() += 1;
            }
        }
        Self {
            matches: used
                .iter()
                .map(|&place| matches[place as usize].clone())
                .collect(),
            units: units.into_iter().collect(),
        }
    }

    pub fn units(&self) -> f64 {
        self.units
            .iter()
            .map(|(_, copies)| f64::from(*copies))
            .sum()
    }

    /// The sum of something over all rows, unweighted.
    fn count(&self, of: impl Fn(&Match) -> u64) -> u64 {
        let of_unit = |(cells, copies): &(Vec<Cell>, u32)| {
            let of_cell =
                |&(_, place, rows, _): &Cell| u64::from(rows) * of(&self.matches[place as usize]);
            u64::from(*copies) * cells.iter().map(of_cell).sum::<u64>()
        };
        self.units.iter().map(of_unit).sum()
    }

    /// All rows, and those without an answer.
    pub fn counts(&self) -> (u64, u64) {
        (
            self.count(|_| 1),
            self.count(|found| (!found.is_answered).into()),
        )
    }

    pub fn support(&self, label: usize) -> u64 {
        self.count(|found| {
            let mut counts = found.counts.iter();
            let whole = counts.find(|count| count.label == label && !count.by_character);
            whole.map_or(0, |count| count.gold)
        })
    }

    pub fn exact_share(&self) -> Mean {
        let mut mean = Mean::default();
        for (cells, copies) in &self.units {
            let mut sums = Sums::default();
            for &(_, place, rows, weight) in cells {
                let (is_exact, rows) = (self.matches[place as usize].is_exact, f64::from(rows));
                sums.add(is_exact.into(), rows * f64::from_bits(weight), rows);
            }
            mean.add(sums, (*copies).into());
        }
        mean
    }

    /// The weight of each of `size` matches on one side.
    pub fn weights(&self, side: usize, size: usize) -> Vec<f64> {
        let mut weights = [vec![0.0; size], vec![0.0; size]];
        self.add_weights(&mut weights, f64::from);
        std::mem::take(&mut weights[side])
    }

    fn add_weights(&self, weights: &mut [Vec<f64>; 2], mut times: impl FnMut(u32) -> f64) {
        for (cells, copies) in &self.units {
            let times = times(*copies);
            for &(side, place, rows, weight) in cells {
                weights[usize::from(side & 1)][place as usize] +=
                    times * f64::from(rows) * f64::from_bits(weight);
            }
        }
    }

    /// Its matches, followed by wrong or right ones where those are scarce; and the places of each such kind.
    pub fn with_imagined(&self, kind: AnswerKind) -> (Vec<Match>, Vec<Range<usize>>) {
        let (mut all, mut scarce, seen) = (self.matches.clone(), Vec::new(), self.matches.len());
        for is_right in [false, true] {
            // A number is hardly ever exactly right.
            let is_expected = !is_right || kind != AnswerKind::Number;
            if seen == 0
                || !is_expected
                || self.count(|found| (found.is_exact == is_right).into()) >= FEW_ROWS
            {
                continue;
            }
            let start = all.len();
            for place in (0..seen).step_by(seen.div_ceil(MAX_IMAGINED)) {
                let other = &self.matches[(place + seen / 2) % seen];
                all.push(self.matches[place].imagined(is_right, other));
            }
            scarce.push(start..all.len());
        }
        (all, scarce)
    }

    pub fn resamples(&self, labels: usize, sharing: usize) -> usize {
        let cells: usize = self.units.iter().map(|(cells, _)| cells.len()).sum();
        let counts: usize = self
            .matches
            .iter()
            .map(|found| 4 + found.counts.len())
            .sum();
        resamples_for(sharing * (cells + counts + 8 * labels))
    }

    pub fn resampler(&self, size: usize, seed: u64) -> Resampler<'_> {
        Resampler {
            sample: self,
            row_weight: self.exact_share().row_weight(),
            rng: Xoshiro256PlusPlus::seed_from_u64(seed),
            weights: [vec![0.0; size], vec![0.0; size]],
        }
    }
}

pub struct Resampler<'a> {
    sample: &'a Sample,
    row_weight: f64,
    rng: Xoshiro256PlusPlus,
    /// Of the latest resample, for each side.
    pub weights: [Vec<f64>; 2],
}

impl Resampler<'_> {
    pub fn resample(&mut self) {
        self.weights.iter_mut().for_each(|side| side.fill(0.0));
        self.sample
            .add_weights(&mut self.weights, |copies| poisson(&mut self.rng, copies));
    }

    /// Adds Poisson(1) rows that were never seen.
    pub fn imagine(&mut self, among: &Range<usize>) {
        for _ in 0..poisson(&mut self.rng, 1) as u32 {
            let place = self.rng.random_range(among.start as u32..among.end as u32);
            self.weights[0][place as usize] += self.row_weight;
        }
    }
}

/// The values that each figure took in the resamples.
pub struct Draws(Vec<Vec<f64>>);

impl Draws {
    pub fn new(figures: usize) -> Self {
        Self(vec![Vec::new(); figures])
    }

    pub fn record(&mut self, values: impl Iterator<Item = Option<f64>>) {
        for (draws, value) in self.0.iter_mut().zip(values) {
            draws.extend(value);
        }
    }

    /// It spans the draws of `padded` too. Resamples that all agree show no spread, and give no interval.
    pub fn interval(
        &mut self,
        figure: usize,
        point: f64,
        padded: &mut Self,
        units: f64,
        [least, most]: [f64; 2],
    ) -> Interval {
        let centre = mean(&self.0[figure]).filter(|_| units >= 2.0)?;
        let mut ends = tails(&mut self.0[figure])?;
        if let Some([low, high]) = tails(&mut padded.0[figure]) {
            ends = [ends[0].min(low), ends[1].max(high)];
        }
        let stretch = student(units - 1.0) / Z;
        (ends[1] - ends[0] > 1e-12 * point.abs().max(1.0))
            .then(|| around(point, centre, ends, stretch, least, most))
    }

    /// Student's interval and test, with the resamples' spread as the standard error.
    pub fn difference(
        &self,
        figure: usize,
        difference: Option<f64>,
        units: f64,
        is_bounded: bool,
    ) -> Difference {
        let draws = &self.0[figure];
        let tested = || {
            let (gap, centre) = (difference?, mean(draws)?);
            let squares = draws.iter().map(|draw| (draw - centre).powi(2)).sum();
            let error = crate::ratio(squares, draws.len() as f64 - 1.0)?.sqrt();
            // One more row's worth of disagreement keeps resamples that all agree from looking certain.
            let error = error.hypot(if is_bounded { 1.0 } else { gap } / units);
            let t = StudentsT::new(0.0, 1.0, units - 1.0)
                .ok()
                .filter(|_| error > 1e-12 && error.is_finite())?;
            let reach = student(units - 1.0) * error;
            Some(([gap - reach, gap + reach], 2.0 * t.sf(gap.abs() / error)))
        };
        let (interval, p_value) = tested().unzip();
        Difference {
            difference,
            interval,
            p_value,
        }
    }
}
