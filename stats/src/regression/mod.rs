//! Linear and logistic regression on variables that a model coded, corrected with a sample of gold labels.
//!
//! The method is design-based supervised learning (Egami, Hinck, Stewart and Wei, 2023). Each row enters with
//! predicted values, and each gold row adds the difference that its true values make, times its weight.

mod inference;
mod learn;
mod matrix;
mod solve;

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use self::solve::{Equations, View};

/// A term, or a side of a yes-or-no variable, needs this many gold rows.
pub const MIN_GOLD_PER_TERM: usize = 5;

/// The kind of regression.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Family {
    /// Least squares.
    #[default]
    Linear,
    /// Logistic, for an outcome of 0 or 1.
    Logit,
}

/// A number for each row.
#[derive(Clone, Debug)]
pub enum Variable {
    /// As observed.
    Number(Vec<f64>),
    /// 1 where a row has this level, else 0.
    Level(Arc<[u32]>, u32),
    /// Known only for the sample.
    Coded(Coded),
}

/// A variable that a model coded in every row, and a person in some.
#[derive(Clone, Debug)]
pub struct Coded {
    /// The model's value; NaN where it gave none.
    pub model: Vec<f64>,
    /// The model's label, which may say more than its value does.
    pub labels: Arc<[u32]>,
    /// The model's confidence; NaN where it gave none.
    pub confidences: Arc<[f32]>,
    /// The true value of each row of [`Data::sample`]; NaN where the person skipped it.
    pub gold: Vec<f64>,
}

/// A row that was given to a person.
#[derive(Clone, Copy, Debug)]
pub struct Sampled {
    /// Its place among the rows.
    pub row: usize,
    /// The inverse of its chance.
    pub weight: f64,
}

/// A regression to fit.
#[derive(Clone, Debug)]
pub struct Data {
    /// Linear or logit.
    pub family: Family,
    /// What the outcome and the terms are made of.
    pub variables: Vec<Variable>,
    /// A place in `variables`.
    pub outcome: usize,
    /// Each is a product of variables. Unless groups are absorbed, the first is the intercept, of none.
    pub terms: Vec<Vec<usize>>,
    /// In rising order of row.
    pub sample: Vec<Sampled>,
    /// For each row, a hash of its ID or its cluster, which picks its fold.
    pub keys: Vec<u64>,
    /// For each row, its cluster, numbered from 0.
    pub clusters: Option<Vec<u32>>,
    /// For each row of a linear regression, the group whose fixed effect it has, numbered from 0.
    pub absorbed: Option<Vec<u32>>,
}

/// What a fit says of one term.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Coefficient {
    /// Its value.
    pub estimate: f64,
    /// From the sandwich variance.
    pub std_error: f64,
    /// The 95% interval.
    pub interval: [f64; 2],
    /// Two-sided, for a value of 0.
    pub p_value: f64,
}

/// Why a single term gets no figure.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Withheld {
    /// Under [`MIN_GOLD_PER_TERM`] gold rows bear on it.
    TooFewGoldRows,
    /// Nothing is left over to measure an error by.
    ExactFit,
}

/// Why a whole fit gives no figures. The numbers are places in [`Data::terms`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Failure {
    /// This term is constant, or follows from earlier ones.
    Collinear(usize),
    /// These terms predict the outcome without error in some rows, so their coefficients are infinite.
    Separation(Vec<usize>),
    /// The corrected equations have no root; these terms ran away.
    NoSolution(Vec<usize>),
}

/// A figure for each term, or the reason for none.
pub type Fit = Result<Vec<Result<Coefficient, Withheld>>, Failure>;

/// One regression, fitted three ways.
#[derive(Clone, Debug)]
pub struct Fits {
    /// On all rows, corrected with the gold rows.
    pub corrected: Fit,
    /// With the model's labels taken as true.
    pub naive: Fit,
    /// On the gold rows alone, weighted.
    pub gold_only: Fit,
    /// For each term, the further gold rows that would halve its interval, if any number would.
    pub more_gold_to_halve: Vec<Option<u64>>,
}

impl Data {
    fn rows(&self) -> usize {
        self.keys.len()
    }

    fn coded(&self) -> impl Iterator<Item = (usize, &Coded)> {
        let numbered = self.variables.iter().enumerate();
        numbered.filter_map(|(place, variable)| match variable {
            Variable::Coded(coded) => Some((place, coded)),
            _ => None,
        })
    }

    /// The rows of the sample that have every gold value, with their places in it.
    fn gold_rows(&self) -> impl Iterator<Item = (usize, Sampled)> {
        let numbered = self.sample.iter().copied().enumerate();
        numbered.filter(|&(place, _)| self.coded().all(|(_, coded)| !coded.gold[place].is_nan()))
    }

    /// Fits it three ways. `seed` shuffles the folds.
    pub fn fit(&self, seed: u64) -> Fits {
        let mut predicted = vec![Vec::new(); self.variables.len()];
        for (place, coded) in self.coded() {
            predicted[place] = learn::predict(self, coded, place == self.outcome, seed);
        }
        let solve = |view| Equations::new(self, &predicted, view).solve();
        let plain = |view| solve(view).map(|solution| solution.coefficients());
        let (naive, corrected) = std::thread::scope(|scope| {
            let naive = scope.spawn(|| plain(View::Naive));
            let corrected = solve(View::Corrected).map(|solution| {
                let coefficients = solution.coefficients();
                let more = solution.more_gold_to_halve(&coefficients);
                (coefficients, more)
            });
            let naive = naive
                .join()
                .unwrap_or_else(|panic| std::panic::resume_unwind(panic));
            (naive, corrected)
        });
        let is_outcome_coded = matches!(self.variables[self.outcome], Variable::Coded(_));
        let is_all_gold = self.sample.len() == self.rows();
        let (corrected, more_gold_to_halve) = match corrected {
            Ok((coefficients, more)) => (Ok(coefficients), more),
            // Negative weights can make a fit run away although the true data are not separated.
            Err(Failure::Separation(terms))
                if !is_all_gold && (is_outcome_coded || naive.is_ok()) =>
            {
                (Err(Failure::NoSolution(terms)), Vec::new())
            }
            Err(failure) => (Err(failure), Vec::new()),
        };
        Fits {
            corrected,
            naive,
            gold_only: plain(View::GoldOnly),
            more_gold_to_halve,
        }
    }
}
