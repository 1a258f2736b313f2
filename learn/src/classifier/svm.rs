//! A linear support vector machine for each label against the rest, with sparse weights.
//!
//! A label's score should be at least 1 on its own rows and at most 0 on others. With 0 as the
//! resting score, a label need only learn from the rows that it is mistaken for, and those are found
//! in a few rounds. So time and memory follow the number of rows, not rows times labels.

use rand::SeedableRng;
use rand::rngs::ChaCha8Rng;
use rand::seq::SliceRandom;

use super::guess::Guess;
use crate::features::Vector;

/// The most labels that one feature speaks for or against; the weakest weights are dropped.
const LABELS_PER_FEATURE: usize = 96;
/// Searches for the rows that each label is mistaken for.
const ROUNDS: usize = 3;
/// The most wrong labels that a row is added to in one round.
const RIVALS: usize = 6;
/// Passes of dual coordinate descent in each round.
const EPOCHS: usize = 2;
/// 1 / 2C for the squared hinge loss, with C = 1.
const SLACK: f32 = 0.5;

/// A row to learn from, and the number of its label.
pub type Row<'a> = (&'a Vector, u32);

pub struct Model {
    /// By feature: labels and their weights.
    weights: Vec<Vec<(u32, f32)>>,
    labels: usize,
    /// The answer where no label scores above 0.
    commonest: u32,
}

/// A row in one label's training set.
struct Member {
    row: u32,
    /// The dual variable, signed: the label's weights are the sum of its rows times this.
    pull: f32,
}

impl Model {
    pub fn train(rows: &[Row<'_>], features: usize, labels: usize, seed: u64) -> Self {
        let mut random = ChaCha8Rng::seed_from_u64(seed);
        let lengths: Vec<f32> = rows
            .iter()
            .map(|(x, _)| x.iter().map(|(_, v)| v * v).sum())
            .collect();
        let mut members: Vec<Vec<Member>> = (0..labels).map(|_| Vec::new()).collect();
        for (row, &(_, label)) in rows.iter().enumerate() {
            members[label as usize].push(Member {
                row: row as u32,
                pull: 0.0,
            });
        }
        let commonest = (0..labels)
            .rev()
            .max_by_key(|&label| members[label].len())
            .unwrap_or(0) as u32;
        let mut model = Self {
            weights: vec![Vec::new(); features],
            labels,
            commonest,
        };
        let mut rivals: Vec<Vec<u32>> = rows.iter().map(|&(_, label)| vec![label]).collect();
        let mut dense = vec![0.0; features];
        for round in 0..=ROUNDS {
            if round > 0 {
                model.find_rivals(rows, &mut rivals, &mut members);
            }
            model.weights.iter_mut().for_each(Vec::clear);
            for (label, members) in (0..).zip(&mut members) {
                members
                    .iter()
                    .for_each(|member| add(&mut dense, rows[member.row as usize].0, member.pull));
                for _ in 0..if round == 0 { 1 } else { EPOCHS } {
                    members.shuffle(&mut random);
                    for member in members.iter_mut() {
                        let (x, truth) = rows[member.row as usize];
                        let target = if truth == label { 1.0 } else { 0.0 };
                        let short = target - dot(&dense, x) - SLACK * member.pull;
                        let pull = member.pull + short / (lengths[member.row as usize] + SLACK);
                        let pull = if truth == label {
                            pull.max(0.0)
                        } else {
                            pull.min(0.0)
                        };
                        add(&mut dense, x, pull - member.pull);
                        member.pull = pull;
                    }
                }
                members
                    .iter()
                    .for_each(|member| model.take(label, rows[member.row as usize].0, &mut dense));
            }
            model.weights.iter_mut().for_each(keep_strongest);
        }
        model
    }

    /// Adds each row to the training sets of the wrong labels that score highest on it.
    fn find_rivals(&self, rows: &[Row<'_>], known: &mut [Vec<u32>], members: &mut [Vec<Member>]) {
        let mut scores = vec![0.0; self.labels];
        for (row, (&(x, _), known)) in (0..).zip(rows.iter().zip(known)) {
            let mut rivals = self.scores(x, &mut scores);
            rivals.retain(|(label, score)| *score > 0.0 && !known.contains(label));
            keep_largest(&mut rivals, RIVALS);
            for (label, _) in rivals {
                known.push(label);
                members[label as usize].push(Member { row, pull: 0.0 });
            }
        }
    }

    /// Moves a label's weights for the features of `x` out of `dense`.
    fn take(&mut self, label: u32, x: &Vector, dense: &mut [f32]) {
        for &(feature, _) in x {
            let weight = dense[feature as usize];
            if weight != 0.0 {
                dense[feature as usize] = 0.0;
                let weights = &mut self.weights[feature as usize];
                weights.push((label, weight));
                if weights.len() == 2 * LABELS_PER_FEATURE {
                    keep_strongest(weights);
                }
            }
        }
    }

    /// The labels whose score is not 0. `scratch` has a 0 for each label, before and after.
    fn scores(&self, x: &Vector, scratch: &mut [f32]) -> Vec<(u32, f32)> {
        let mut scored = Vec::new();
        for &(feature, value) in x {
            for (label, weight) in &self.weights[feature as usize] {
                let score = &mut scratch[*label as usize];
                if *score == 0.0 {
                    scored.push((*label, 0.0));
                }
                *score += *weight * value;
            }
        }
        for (label, score) in &mut scored {
            *score = std::mem::take(&mut scratch[*label as usize]);
        }
        scored
    }

    pub fn guess(&self, x: &Vector, given: Option<u32>) -> Guess {
        let scores = self.scores(x, &mut vec![0.0; self.labels]);
        Guess::of(scores.into_iter(), self.commonest, given)
    }
}

fn keep_strongest(weights: &mut Vec<(u32, f32)>) {
    keep_largest(weights, LABELS_PER_FEATURE);
}

fn keep_largest(pairs: &mut Vec<(u32, f32)>, max: usize) {
    if pairs.len() > max {
        pairs.select_nth_unstable_by(max, |a, b| {
            b.1.abs().total_cmp(&a.1.abs()).then(a.0.cmp(&b.0))
        });
        pairs.truncate(max);
    }
}

fn dot(dense: &[f32], x: &[(u32, f32)]) -> f32 {
    x.iter()
        .map(|&(feature, value)| dense[feature as usize] * value)
        .sum()
}

fn add(dense: &mut [f32], x: &[(u32, f32)], times: f32) {
    if times != 0.0 {
        for &(feature, value) in x {
            dense[feature as usize] += times * value;
        }
    }
}
