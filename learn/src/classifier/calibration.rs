//! The probability that a guess is right: a logistic regression on its score and margin.

use super::guess::Guess;

const TERMS: usize = 3;
/// Pulls the slopes towards 0, so that a few rows cannot make the curve a step.
const RIDGE: f64 = 0.05;

pub struct Calibration([f64; TERMS]);

impl Calibration {
    /// Fits held-out guesses, each with whether it was right, by Newton's method.
    pub fn fit(guesses: &[(Guess, bool)]) -> Self {
        let right = guesses.iter().filter(|(_, right)| *right).count() as f64;
        let wrong = guesses.len() as f64 - right;
        // Platt's targets: short of 0 and 1, since finitely many rows never prove certainty.
        let target = |is_right| {
            if is_right {
                (right + 1.0) / (right + 2.0)
            } else {
                1.0 / (wrong + 2.0)
            }
        };
        let mut curve = Self([0.0; TERMS]);
        for _ in 0..50 {
            // Each row is the Hessian's, then the gradient's entry.
            let mut system = [[0.0; TERMS + 1]; TERMS];
            for &(guess, is_right) in guesses {
                let (x, p) = (terms(guess), curve.probability(guess));
                for (row, term) in system.iter_mut().zip(x) {
                    (0..TERMS).for_each(|j| row[j] += p * (1.0 - p) * term * x[j]);
                    row[TERMS] += (target(is_right) - p) * term;
                }
            }
            for (i, row) in system.iter_mut().enumerate() {
                row[i] += RIDGE;
                row[TERMS] -= RIDGE * curve.0[i];
            }
            let step = solve(system);
            let size = step.iter().fold(0.0, |size, part| part.abs().max(size));
            // A full step from far away can overshoot for good.
            curve
                .0
                .iter_mut()
                .zip(step)
                .for_each(|(term, part)| *term += part / (size / 2.0).max(1.0));
            if size < 1e-6 {
                break;
            }
        }
        curve
    }

    pub fn probability(&self, guess: Guess) -> f64 {
        let logit: f64 = terms(guess)
            .iter()
            .zip(self.0)
            .map(|(term, weight)| term * weight)
            .sum();
        1.0 / (1.0 + (-logit).exp())
    }
}

fn terms(guess: Guess) -> [f64; TERMS] {
    [1.0, guess.score.into(), guess.margin.into()]
}

/// Gauss-Jordan elimination; the matrix is positive definite, so it needs no pivoting.
fn solve(mut system: [[f64; TERMS + 1]; TERMS]) -> [f64; TERMS] {
    for i in 0..TERMS {
        let pivot = system[i].map(|cell| cell / system[i][i]);
        system = system.map(|row| std::array::from_fn(|j| row[j] - row[i] * pivot[j]));
        system[i] = pivot;
    }
    system.map(|row| row[TERMS])
}
