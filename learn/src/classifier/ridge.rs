//! Kernel ridge regression on one-hot labels, for rows that have embeddings.
//!
//! An exact fit is cubic in the rows. So a large training set is dealt into blocks, each is fitted
//! exactly, and their scores are averaged (Zhang, Duchi and Wainwright, 2015).

use rayon::prelude::*;
use rten_tensor::prelude::*;

use super::FOLDS;
use super::guess::Guess;
use crate::features::Text;
use crate::matrix::{Matrix, inverse_factor, multiply, solve};
use crate::similarity::{CHUNK, Index};

/// The most rows that are fitted together. Their kernel matrix takes 64 MiB.
pub const BLOCK_ROWS: usize = 4096;
const RIDGE: f32 = 0.1;

pub struct Model {
    blocks: Vec<Block>,
    labels: usize,
}

struct Block {
    index: Index,
    /// The labels that its rows have, in order.
    labels: Vec<u32>,
    /// A row for each of its rows, and a column for each of its labels.
    weights: Matrix,
}

impl Model {
    /// The model of all rows, and a guess for each row that owes nothing to its own label.
    pub fn cross_validate(texts: &[&Text], truths: &[u32], labels: usize) -> (Self, Vec<Guess>) {
        let count = texts.len().div_ceil(BLOCK_ROWS);
        let members = |block: usize| (block..texts.len()).step_by(count);
        let texts_of = |block| members(block).map(|row| texts[row]).collect::<Vec<_>>();
        let (blocks, held_out): (Vec<_>, Vec<_>) = (0..count)
            .map(|block| {
                Block::fit(
                    &texts_of(block),
                    &members(block).map(|row| truths[row]).collect::<Vec<_>>(),
                )
            })
            .unzip();
        let model = Self { blocks, labels };
        let by_block: Vec<Vec<Guess>> = (0..count)
            .map(|block| {
                model.guess_by(
                    &texts_of(block),
                    |other, start, texts| match other == block {
                        true => held_out[block]
                            .slice(start..start + texts.len())
                            .to_tensor(),
                        false => model.blocks[other].scores(texts),
                    },
                    |place| Some(truths[block + place * count]),
                )
            })
            .collect();
        let guesses = (0..texts.len())
            .map(|row| by_block[row % count][row / count])
            .collect();
        (model, guesses)
    }

    pub fn guess(&self, texts: &[&Text]) -> Vec<Guess> {
        self.guess_by(
            texts,
            |block, _, texts| self.blocks[block].scores(texts),
            |_| None,
        )
    }

    /// `scores` gives a block's scores for the texts from a place on, and `given` the label at a place.
    fn guess_by(
        &self,
        texts: &[&Text],
        scores: impl Fn(usize, usize, &[&Text]) -> Matrix + Sync,
        given: impl Fn(usize) -> Option<u32> + Sync,
    ) -> Vec<Guess> {
        let guess_chunk = |(chunk, texts): (usize, &[&Text])| {
            let start = chunk * CHUNK;
            let mut means = vec![vec![0.0; self.labels]; texts.len()];
            for (number, block) in self.blocks.iter().enumerate() {
                let scores = scores(number, start, texts).into_data();
                for (means, scores) in means.iter_mut().zip(scores.chunks(block.labels.len())) {
                    for (&label, score) in block.labels.iter().zip(scores) {
                        means[label as usize] += score / self.blocks.len() as f32;
                    }
                }
            }
            let guess =
                |(place, means): (usize, Vec<f32>)| Guess::of((0..).zip(means), 0, given(place));
            (start..).zip(means).map(guess).collect::<Vec<_>>()
        };
        texts
            .par_chunks(CHUNK)
            .enumerate()
            .flat_map_iter(guess_chunk)
            .collect()
    }
}

impl Block {
    /// Also gives each row's scores from a fit without its fold.
    fn fit(texts: &[&Text], truths: &[u32]) -> (Self, Matrix) {
        let mut labels = truths.to_vec();
        labels.sort_unstable();
        labels.dedup();
        let (rows, index) = (texts.len(), Index::new(texts));
        let factor = {
            let mut kernel = index.compare(texts);
            (0..rows).for_each(|row| kernel[[row, row]] += RIDGE);
            inverse_factor(kernel.view())
        };
        let mut scores = Matrix::from_fn([rows, labels.len()], |[row, label]| {
            f32::from(truths[row] == labels[label])
        });
        let weights = solve(&factor, scores.view());
        // With G the kernel's inverse, a fold F has the held-out residuals (G_FF)⁻¹ · weights_F: no refit is needed.
        for fold in 0..FOLDS.min(rows) {
            let members: Vec<usize> = (fold..rows).step_by(FOLDS).collect();
            let columns = Matrix::from_fn([rows, members.len()], |[row, place]| {
                factor[[row, members[place]]]
            });
            let inverse = multiply(columns.transposed(), columns.view());
            let own = Matrix::from_fn([members.len(), labels.len()], |[place, label]| {
                weights[[members[place], label]]
            });
            let residuals = solve(&inverse_factor(inverse.view()), own.view());
            for (place, &row) in members.iter().enumerate() {
                (0..labels.len())
                    .for_each(|label| scores[[row, label]] -= residuals[[place, label]]);
            }
        }
        (
            Self {
                index,
                labels,
                weights,
            },
            scores,
        )
    }

    fn scores(&self, texts: &[&Text]) -> Matrix {
        multiply(self.index.compare(texts).view(), self.weights.view())
    }
}
