//! Standard errors and intervals of a solution.

use statrs::distribution::{ContinuousCDF, StudentsT};
use statrs::function::erf::erfc;

use super::matrix::{Symmetric, add_scaled, dot};
use super::solve::{Point, Solution, Values, View};
use super::{Coded, Coefficient, MIN_GOLD_PER_TERM, Withheld};
use crate::interval::{Z, student};

/// With fewer clusters than this among the gold rows, intervals take Student's quantile.
const MANY_CLUSTERS: usize = 50;
/// The rule of three: a sample that shows no error is compatible with a rate of 3 in its size.
const MIN_ERRORS: usize = 3;
/// The gold rows, weighted, should hold all the information on a term. Under this share, they miss its rows.
const MIN_INFORMATION: f64 = 0.2;

impl Solution<'_> {
    pub fn coefficients(&self) -> Vec<Result<Coefficient, Withheld>> {
        let (contrasts, bread) = (self.contrasts(), self.bread());
        let (mut meat, mut shifts) = (self.meat(), vec![[0.0; 2]; bread.len()]);
        if self.equations.view == View::Corrected {
            for (variable, coded) in self.equations.data.coded() {
                self.allow_for_unseen_errors(variable, coded, &mut meat);
                self.allow_for_skipped_rows(variable, coded, &bread, &mut shifts);
            }
        }
        let (has_gold, freedom) = (self.has_enough_gold(&bread), self.freedom());
        let coefficient = |term: usize| {
            let estimate = dot(&contrasts[term], &self.beta);
            let std_error = meat.quadratic(&bread[term]).sqrt();
            if !has_gold[term] {
                Err(Withheld::TooFewGoldRows)
            } else if std_error.is_finite() && std_error > 1e-10 * estimate.abs() {
                Ok(summarise(estimate, std_error, shifts[term], freedom))
            } else {
                Err(Withheld::ExactFit)
            }
        };
        (0..bread.len()).map(coefficient).collect()
    }

    /// Each coefficient as a combination of those of the centred terms.
    fn contrasts(&self) -> Vec<Vec<f64>> {
        let contrast = |(place, term): (usize, &Vec<usize>)| {
            let mut row = vec![0.0; self.beta.len()];
            if term.is_empty() {
                add_scaled(&mut row, -1.0, &self.equations.origin);
            }
            row[place] = 1.0;
            row
        };
        self.equations
            .data
            .terms
            .iter()
            .enumerate()
            .map(contrast)
            .collect()
    }

    /// For each coefficient, how it moves with the sum of the scores.
    fn bread(&self) -> Vec<Vec<f64>> {
        self.contrasts()
            .iter()
            .map(|row| self.jacobian.solve(row))
            .collect()
    }

    #[inline]
    fn add_score(&self, sum: &mut [f64], weight: f64, point: &Point) {
        let (residual, _) = self.equations.residual(point, &self.beta);
        add_scaled(sum, weight * residual, &point.x);
    }

    /// The sum over clusters, or rows, of each one's score times itself.
    fn meat(&self) -> Symmetric {
        let (equations, size) = (&self.equations, self.beta.len());
        let (mut meat, mut point) = (Symmetric::zero(size), equations.point());
        if let Some(clusters) = &equations.data.clusters {
            let count = clusters.iter().max().map_or(0, |&last| last as usize + 1);
            let mut scores = vec![0.0; count * size];
            equations.each_entry(1, |entry| {
                equations.load(entry.row, entry.values, &mut point);
                let start = clusters[entry.row] as usize * size;
                self.add_score(&mut scores[start..start + size], entry.weight, &point);
            });
            scores
                .chunks(size)
                .for_each(|score| meat.add_outer(1.0, score));
            return meat;
        }
        // Absorbed groups use up degrees of freedom, which matters where they are small.
        let rows = match equations.view {
            View::GoldOnly => equations.data.gold_rows().count(),
            _ => equations.data.rows(),
        };
        let groups = equations.group_means.iter().flatten().count();
        let inflation = rows as f64 / rows.saturating_sub(groups) as f64;
        let (mut score, mut row) = (vec![0.0; size], 0);
        equations.each_entry(1, |entry| {
            if entry.row != row {
                meat.add_outer(inflation, &score);
                score.fill(0.0);
                row = entry.row;
            }
            equations.load(entry.row, entry.values, &mut point);
            self.add_score(&mut score, entry.weight, &point);
        });
        meat.add_outer(inflation, &score);
        meat
    }

    /// How a row's score changes when one variable is set to `value`.
    fn change(&self, row: usize, from: Values, variable: usize, value: f64) -> Vec<f64> {
        let (mut point, mut change) = (self.equations.point(), vec![0.0; self.beta.len()]);
        self.equations.load(row, from, &mut point);
        self.add_score(&mut change, -1.0, &point);
        point.variables[variable] = value;
        self.equations.form_terms(row, &mut point);
        self.add_score(&mut change, 1.0, &point);
        change
    }

    /// A model that is right on all gold rows would otherwise get the naive interval. For a yes-or-no variable,
    /// adds the variance of the errors that are lacking to [`MIN_ERRORS`], spread over the gold rows.
    fn allow_for_unseen_errors(&self, variable: usize, coded: &Coded, meat: &mut Symmetric) {
        let gold: Vec<_> = self.equations.data.gold_rows().collect();
        let errors = gold
            .iter()
            .filter(|(place, sampled)| coded.gold[*place] != coded.model[sampled.row]);
        let rate = MIN_ERRORS.saturating_sub(errors.count()) as f64 / gold.len() as f64;
        if rate == 0.0
            || !gold
                .iter()
                .all(|(place, _)| [0.0, 1.0].contains(&coded.gold[*place]))
        {
            return;
        }
        for (place, sampled) in gold {
            let change = self.change(
                sampled.row,
                Values::Gold(place),
                variable,
                1.0 - coded.gold[place],
            );
            meat.add_outer(
                rate * sampled.weight * (sampled.weight - 1.0).max(0.0),
                &change,
            );
        }
    }

    /// Adds how far down and up each coefficient would move, to first order, if every skipped row had the
    /// lowest or the highest gold value.
    fn allow_for_skipped_rows(
        &self,
        variable: usize,
        coded: &Coded,
        bread: &[Vec<f64>],
        shifts: &mut [[f64; 2]],
    ) {
        let ends = [f64::min, f64::max].map(|end| coded.gold.iter().copied().fold(f64::NAN, end));
        let sample = self.equations.data.sample.iter().zip(&coded.gold);
        for (sampled, _) in sample.filter(|(_, gold)| gold.is_nan()) {
            let changes =
                ends.map(|end| self.change(sampled.row, Values::Predicted, variable, end));
            for ([down, up], bread) in shifts.iter_mut().zip(bread) {
                let [a, b] = changes
                    .each_ref()
                    .map(|change| sampled.weight * dot(bread, change));
                *down += a.min(b).min(0.0);
                *up += a.max(b).max(0.0);
            }
        }
    }

    /// For each term, whether its coefficient rests on enough gold rows. Counting them by their influence also
    /// catches a rare reference level, or a rare cell of an interaction.
    fn has_enough_gold(&self, bread: &[Vec<f64>]) -> Vec<bool> {
        let (equations, mut point) = (&self.equations, self.equations.point());
        if equations.view == View::Naive {
            return vec![true; bread.len()];
        }
        let mut sums = vec![[0.0; 3]; bread.len()];
        for (place, sampled) in equations.data.gold_rows() {
            equations.load(sampled.row, Values::Gold(place), &mut point);
            let (_, slope) = equations.residual(&point, &self.beta);
            for ([squares, fourths, information], bread) in sums.iter_mut().zip(bread) {
                let square = dot(bread, &point.x).powi(2);
                *squares += square;
                *fourths += square * square;
                *information += sampled.weight * slope * square;
            }
        }
        let terms = sums.iter().zip(bread).zip(self.contrasts());
        let is_enough = |((&[squares, fourths, information], bread), contrast): (
            (&[f64; 3], &Vec<f64>),
            Vec<f64>,
        )| {
            let rows = squares * squares / fourths;
            rows.round() >= MIN_GOLD_PER_TERM as f64
                && information >= MIN_INFORMATION * dot(bread, &contrast)
        };
        terms.map(is_enough).collect()
    }

    /// One less than the number of clusters, where they are few.
    fn freedom(&self) -> Option<f64> {
        let data = self.equations.data;
        let clusters = data.clusters.as_ref()?;
        let mut seen = std::collections::BTreeSet::new();
        let mut add = |row: usize| {
            seen.insert(clusters[row]);
            seen.len() >= MANY_CLUSTERS
        };
        let has_many = match self.equations.view {
            View::Naive => (0..data.rows()).any(&mut add),
            _ => data.gold_rows().any(|(_, sampled)| add(sampled.row)),
        };
        (!has_many).then(|| seen.len().max(2) as f64 - 1.0)
    }

    /// Supposes that every row's chance grows by one factor, up to 1. Only the part of the variance that comes
    /// from sampling gold rows shrinks then.
    pub fn more_gold_to_halve(
        &self,
        coefficients: &[Result<Coefficient, Withheld>],
    ) -> Vec<Option<u64>> {
        let (equations, mut point) = (&self.equations, self.equations.point());
        let mut corrections = Vec::new();
        for (place, sampled) in equations
            .data
            .gold_rows()
            .filter(|(_, sampled)| sampled.weight > 1.0)
        {
            let mut change = vec![0.0; self.beta.len()];
            for (values, sign) in [(Values::Gold(place), 1.0), (Values::Predicted, -1.0)] {
                equations.load(sampled.row, values, &mut point);
                self.add_score(&mut change, sign, &point);
            }
            corrections.push((sampled.weight, change));
        }
        let more = |(bread, coefficient): (&Vec<f64>, &Result<Coefficient, Withheld>)| {
            let wanted = 0.75 * coefficient.ok()?.std_error.powi(2);
            let rows: Vec<[f64; 2]> = corrections
                .iter()
                .map(|(weight, change)| [*weight, dot(bread, change).powi(2)])
                .collect();
            let saved = |factor: f64| -> f64 {
                rows.iter()
                    .map(|[weight, square]| weight * (weight - (weight / factor).max(1.0)) * square)
                    .sum()
            };
            let (mut low, mut high) = (1.0, equations.data.rows() as f64);
            if saved(high) < wanted {
                return None;
            }
            while high > 1.000_01 * low {
                let middle = (low * high).sqrt();
                *(if saved(middle) < wanted {
                    &mut low
                } else {
                    &mut high
                }) = middle;
            }
            Some(
                rows.iter()
                    .map(|[weight, _]| weight.min(high) - 1.0)
                    .sum::<f64>()
                    .ceil() as u64,
            )
        };
        self.bread().iter().zip(coefficients).map(more).collect()
    }
}

/// `shift` is how far down and up the estimate might lie for what is unknown. The test agrees with the interval.
fn summarise(estimate: f64, std_error: f64, shift: [f64; 2], freedom: Option<f64>) -> Coefficient {
    let [low, high] = shift.map(|shift| estimate + shift);
    let nearest_to_zero = 0_f64.max(low).min(high);
    let error = std_error * freedom.map_or(1.0, |freedom| (1.0 + 1.0 / freedom).sqrt());
    let statistic = nearest_to_zero.abs() / error;
    let reach = error * freedom.map_or(Z, student);
    let student = freedom.and_then(|freedom| StudentsT::new(0.0, 1.0, freedom).ok());
    Coefficient {
        estimate,
        std_error,
        interval: [low - reach, high + reach],
        p_value: student.map_or(erfc(statistic / 2_f64.sqrt()), |student| {
            2.0 * student.sf(statistic)
        }),
    }
}
