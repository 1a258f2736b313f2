//! Active learning for a cascade: which rows the stronger model labels next, and when to stop.
//!
//! A row that the classifier is unsure of would go to the stronger model in the end anyway, so asking
//! it early teaches the classifier for nothing. Rounds go on while there are plenty of such rows.

use labelmill_stats::certify::Test;
use rand::SeedableRng;
use rand::rngs::ChaCha8Rng;
use rand::seq::IndexedRandom;

use crate::MAX_TRAINING_ROWS;

/// The most rows that are asked where the classifier uses embeddings; each one slows every prediction.
const MAX_KERNEL_ROWS: usize = 8192;
/// A round is drawn from this many times as many of the least sure rows, so that it is not all of one kind.
const SPREAD: usize = 3;
/// A round is worth its cost while this many times its size are expected to be escalated. Held-out
/// confidences run low, since the training rows are the hard ones; on BANKING77 the saving peaks here.
const WORTHWHILE: usize = 4;
/// A round looks at up to this many times its size in rows, which keeps its work bounded.
const CANDIDATES: usize = 50;

/// Which of the classifier's answers will be kept.
#[derive(Clone, Copy, Debug)]
pub enum Goal {
    /// As many as keep this share of all labels equal to the stronger model's.
    Agreement(f64),
    /// Those with at least this confidence.
    Confidence(f64),
}

/// Chooses the rows of each round. The same seed and confidences give the same rounds.
pub struct Rounds {
    rows: usize,
    goal: Goal,
    random: ChaCha8Rng,
    size: usize,
    max_asked: usize,
    asked: usize,
}

impl Rounds {
    /// For a job of `rows`.
    pub fn new(rows: usize, goal: Goal, has_embeddings: bool, seed: u64) -> Self {
        let max_training = if has_embeddings {
            MAX_KERNEL_ROWS
        } else {
            MAX_TRAINING_ROWS
        };
        Self {
            rows,
            goal,
            random: ChaCha8Rng::seed_from_u64(seed),
            size: (rows / 50)
                .clamp(100, max_training / 16)
                .min(rows / 10)
                .max(1),
            max_asked: max_training.min(rows * 2 / 3),
            asked: 0,
        }
    }

    /// A round for which there is no classifier yet: a random draw from the `open` rows, or none.
    pub fn at_random(&mut self, open: &[usize]) -> Vec<usize> {
        let size = (2 * self.size).min(self.max_asked - self.asked);
        self.asked += size;
        open.sample(&mut self.random, size).copied().collect()
    }

    /// Those of the `open` rows whose confidence [`Self::least_sure`] needs, in order. None, if no round is left.
    pub fn candidates(&mut self, open: &[usize]) -> Vec<usize> {
        let count = if self.asked + self.size > self.max_asked {
            0
        } else {
            CANDIDATES * self.size
        };
        let mut rows: Vec<usize> = open.sample(&mut self.random, count).copied().collect();
        rows.sort_unstable();
        rows
    }

    /// The next round, from the candidates and their confidences. It is empty if it would cost more than it saves.
    pub fn least_sure(&mut self, open: usize, mut candidates: Vec<(usize, f64)>) -> Vec<usize> {
        candidates.sort_by(|a, b| a.1.total_cmp(&b.1));
        let escalations =
            self.expected_escalations(open, &candidates) * open / candidates.len().max(1);
        if escalations < WORTHWHILE * self.size {
            return Vec::new();
        }
        self.asked += self.size;
        candidates.truncate(SPREAD * self.size);
        candidates
            .sample(&mut self.random, self.size)
            .map(|(row, _)| *row)
            .collect()
    }

    /// How many of the candidates, sorted from the least sure, would be escalated if learning stopped now.
    fn expected_escalations(&self, open: usize, candidates: &[(usize, f64)]) -> usize {
        let target = match self.goal {
            Goal::Confidence(threshold) => {
                return candidates.partition_point(|row| row.1 < threshold);
            }
            Goal::Agreement(target) => target,
        };
        let Some(test) =
            Test::design(self.rows, open, target).filter(|test| test.allowed < test.sample)
        else {
            return 0;
        };
        let mut errors_left =
            (test.allowed + 1) as f64 / test.sample as f64 * candidates.len() as f64;
        let kept = candidates.iter().rev().take_while(|(_, confidence)| {
            errors_left -= 1.0 - confidence;
            errors_left > 0.0
        });
        candidates.len() - kept.count()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The rows asked after the first round, where a row's confidence never changes.
    fn asked(rows: usize, goal: Goal, confidence: fn(usize) -> f64) -> Vec<usize> {
        let mut rounds = Rounds::new(rows, goal, true, 1);
        let (mut open, mut asked): (Vec<_>, Vec<_>) = ((0..rows).collect(), Vec::new());
        let mut round = rounds.at_random(&open);
        while !round.is_empty() {
            open.retain(|row| !round.contains(row));
            let candidates = rounds
                .candidates(&open)
                .into_iter()
                .map(|row| (row, confidence(row)));
            round = rounds.least_sure(open.len(), candidates.collect());
            asked.extend(&round);
        }
        asked
    }

    #[test]
    fn rounds_take_the_unsure_rows_and_stop_when_none_is_left() {
        let goal = Goal::Agreement(0.95);
        assert!(asked(4000, goal, |_| 0.999).is_empty());
        let unsure = asked(4000, goal, |row| if row < 1000 { 0.3 } else { 0.999 });
        assert!(unsure.len() >= 300 && unsure.iter().filter(|&&row| row >= 1000).count() < 50);
        assert_eq!(asked(4000, goal, |_| 0.1).len(), 2400);
        assert!(asked(4000, Goal::Confidence(0.2), |_| 0.3).is_empty());
    }

    #[test]
    fn tiny_jobs_come_to_an_end() {
        for rows in 0..40 {
            assert!(asked(rows, Goal::Confidence(0.9), |_| 0.1).len() <= rows * 2 / 3);
        }
    }
}
