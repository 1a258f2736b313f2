//! The estimating equations, and their root by Newton's method.

use super::matrix::{Factor, Symmetric, add_scaled, dot};
use super::{Data, Failure, Family, Variable};

/// A logit that has a root reaches it in about ten steps. Past 30, rounding would pass for convergence.
const MAX_STEPS: usize = 25;
/// A step that moves no row's log odds by more than this is the last.
const TOLERANCE: f64 = 1e-6;
/// A large logit starts from a fit to about this many of its rows.
const WARM_UP_ROWS: usize = 30_000;

/// Which of the three fits.
#[derive(Clone, Copy, PartialEq)]
pub enum View {
    Corrected,
    Naive,
    GoldOnly,
}

/// Where a row's coded values come from.
#[derive(Clone, Copy)]
pub enum Values {
    Model,
    Predicted,
    /// Gold, by the row's place in the sample.
    Gold(usize),
}

/// A row as it enters the equations. A gold row enters the corrected ones twice.
#[derive(Clone, Copy)]
pub struct Entry {
    pub row: usize,
    pub values: Values,
    pub weight: f64,
}

/// Room for one row's numbers.
pub struct Point {
    pub variables: Vec<f64>,
    /// The terms, less their centre.
    pub x: Vec<f64>,
    pub y: f64,
}

pub struct Equations<'a> {
    pub data: &'a Data,
    predicted: &'a [Vec<f64>],
    pub view: View,
    /// Taken off the terms, so that a column of years or timestamps loses no digits.
    pub origin: Vec<f64>,
    /// For each absorbed group that has rows, its mean terms and then its mean outcome.
    pub group_means: Vec<Option<Vec<f64>>>,
    /// Each term's sum of squares before the groups' means were taken off.
    scales: Vec<f64>,
}

pub struct Solution<'a> {
    pub equations: Equations<'a>,
    /// For the centred terms.
    pub beta: Vec<f64>,
    pub jacobian: Factor,
}

impl<'a> Equations<'a> {
    pub fn new(data: &'a Data, predicted: &'a [Vec<f64>], view: View) -> Self {
        let mut equations = Self {
            data,
            predicted,
            view,
            origin: vec![0.0; data.terms.len()],
            group_means: Vec::new(),
            scales: Vec::new(),
        };
        let mut point = equations.point();
        if let Some((place, sampled)) = data.gold_rows().next() {
            equations.load(sampled.row, Values::Gold(place), &mut point);
            // An indicator stays as it is, since its zeros save work.
            let shift = |&x: &f64| if x == 1.0 { 0.0 } else { x };
            equations.origin = point.x.iter().map(shift).collect();
        }
        if let Some(groups) = &data.absorbed {
            equations.absorb(groups);
        }
        equations
    }

    fn absorb(&mut self, groups: &[u32]) {
        let (size, mut point) = (self.data.terms.len(), self.point());
        let count = groups.iter().max().map_or(0, |&last| last as usize + 1);
        let (mut sums, mut scales) = (vec![(0.0, vec![0.0; size + 1]); count], vec![0.0; size]);
        self.each_entry(1, |entry| {
            self.load(entry.row, entry.values, &mut point);
            let (weight, sum) = &mut sums[groups[entry.row] as usize];
            *weight += entry.weight;
            add_scaled(sum, entry.weight, &point.x);
            sum[size] += entry.weight * point.y;
            for (scale, x) in scales.iter_mut().zip(&point.x) {
                *scale += entry.weight.abs() * x * x;
            }
        });
        let mean = |(weight, sum): &(f64, Vec<f64>)| {
            (*weight > 0.0).then(|| sum.iter().map(|sum| sum / weight).collect())
        };
        (self.group_means, self.scales) = (sums.iter().map(mean).collect(), scales);
    }

    pub fn point(&self) -> Point {
        Point {
            variables: vec![0.0; self.data.variables.len()],
            x: vec![0.0; self.data.terms.len()],
            y: 0.0,
        }
    }

    /// Visits the entries in order of row. With a `stride` above 1 they are a rough part, to start from.
    pub fn each_entry(&self, stride: usize, mut visit: impl FnMut(Entry)) {
        let mut visit = |row, values, weight| {
            visit(Entry {
                row,
                values,
                weight,
            })
        };
        let rows = (0..self.data.rows()).step_by(stride);
        match self.view {
            View::Naive => {
                let coded: Vec<_> = self.data.coded().map(|(_, coded)| &coded.model).collect();
                let answered = rows.filter(|&row| coded.iter().all(|model| !model[row].is_nan()));
                answered.for_each(|row| visit(row, Values::Model, 1.0));
            }
            View::GoldOnly => {
                for (place, sampled) in self.data.gold_rows() {
                    visit(sampled.row, Values::Gold(place), sampled.weight);
                }
            }
            View::Corrected => {
                let mut gold = self.data.gold_rows().filter(|_| stride == 1).peekable();
                for row in rows {
                    let mut weight = 1.0;
                    if let Some((place, sampled)) = gold.next_if(|(_, sampled)| sampled.row == row)
                    {
                        visit(row, Values::Gold(place), sampled.weight);
                        weight -= sampled.weight;
                    }
                    visit(row, Values::Predicted, weight);
                }
            }
        }
    }

    #[inline]
    pub fn load(&self, row: usize, values: Values, point: &mut Point) {
        let variables = self.data.variables.iter().zip(self.predicted);
        for (value, (variable, predicted)) in point.variables.iter_mut().zip(variables) {
            *value = match (variable, values) {
                (Variable::Number(numbers), _) => numbers[row],
                (Variable::Level(levels, level), _) => f64::from(levels[row] == *level),
                (Variable::Coded(coded), Values::Model) => coded.model[row],
                (Variable::Coded(_), Values::Predicted) => predicted[row],
                (Variable::Coded(coded), Values::Gold(place)) => coded.gold[place],
            };
        }
        self.form_terms(row, point);
    }

    /// Works out `x` and `y` from the point's variables.
    #[inline]
    pub fn form_terms(&self, row: usize, point: &mut Point) {
        let Point { variables, x, y } = point;
        for ((x, term), origin) in x.iter_mut().zip(&self.data.terms).zip(&self.origin) {
            *x = term
                .iter()
                .map(|&factor| variables[factor])
                .product::<f64>()
                - origin;
        }
        *y = variables[self.data.outcome];
        if let Some(groups) = &self.data.absorbed
            && let Some(Some(means)) = self.group_means.get(groups[row] as usize)
        {
            add_scaled(x, -1.0, means);
            *y -= means[x.len()];
        }
    }

    /// The point's residual, and the slope of its fitted value.
    #[inline]
    pub fn residual(&self, point: &Point, beta: &[f64]) -> (f64, f64) {
        let linear = dot(&point.x, beta);
        match self.data.family {
            Family::Linear => (point.y - linear, 1.0),
            Family::Logit => {
                let chance = 1.0 / (1.0 + (-linear).exp());
                (point.y - chance, chance * (1.0 - chance))
            }
        }
    }

    pub fn solve(self) -> Result<Solution<'a>, Failure> {
        let (zero, stride) = (
            vec![0.0; self.origin.len()],
            self.data.rows() / WARM_UP_ROWS,
        );
        let is_large =
            self.data.family == Family::Logit && self.view != View::GoldOnly && stride > 1;
        let warm = is_large.then(|| {
            let (start, _) = self.newton(zero.clone(), stride).ok()?;
            self.newton(start, 1).ok()
        });
        let (beta, jacobian) = warm.flatten().map_or_else(|| self.newton(zero, 1), Ok)?;
        Ok(Solution {
            equations: self,
            beta,
            jacobian,
        })
    }

    fn newton(&self, mut beta: Vec<f64>, stride: usize) -> Result<(Vec<f64>, Factor), Failure> {
        let (size, mut point) = (beta.len(), self.point());
        // Each term's largest size, and how far the last step moved a row through it.
        let (mut reach, mut moves) = (vec![0.0_f64; size], Vec::new());
        for step in 0..MAX_STEPS {
            let (mut jacobian, mut score) = (Symmetric::zero(size), vec![0.0; size]);
            self.each_entry(stride, |entry| {
                self.load(entry.row, entry.values, &mut point);
                let (residual, slope) = self.residual(&point, &beta);
                add_scaled(&mut score, entry.weight * residual, &point.x);
                jacobian.add_outer(entry.weight * slope, &point.x);
                if step == 0 {
                    for (reach, x) in reach.iter_mut().zip(&point.x) {
                        *reach = reach.max(x.abs());
                    }
                }
            });
            let factor = match jacobian.factor(&self.scales) {
                Ok(factor) => factor,
                Err(_) if step > 0 => break,
                Err(pivot) if pivot.is_negative => {
                    return Err(Failure::NoSolution(vec![pivot.column]));
                }
                Err(pivot) => return Err(Failure::Collinear(pivot.column)),
            };
            let change = factor.solve(&score);
            add_scaled(&mut beta, 1.0, &change);
            moves = change
                .iter()
                .zip(&reach)
                .map(|(change, reach)| change.abs() * reach)
                .collect();
            if self.data.family == Family::Linear || moves.iter().all(|&moved| moved < TOLERANCE) {
                return Ok((beta, factor));
            }
        }
        // The intercept runs along with any other term, so it is named only when alone.
        let furthest = moves.iter().copied().fold(0.0, f64::max);
        let mut runaway: Vec<usize> = (1..size)
            .filter(|&term| moves[term] >= 0.1 * furthest)
            .collect();
        if runaway.is_empty() {
            runaway.push(0);
        }
        Err(Failure::Separation(runaway))
    }
}
