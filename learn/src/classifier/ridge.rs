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

/// A training row of one block.
#[derive(Clone, Copy)]
struct Member<'a> {
    text: &'a Text,
    truth: u32,
    /// Of its text among the block's distinct ones.
    place: usize,
}

impl Model {
    /// The model of all rows, and a guess for each row that owes nothing to the labels of its text.
    ///
    /// `numbers` count the distinct texts, in the order in which they first occur.
    pub fn cross_validate(
        texts: &[&Text],
        truths: &[u32],
        numbers: &[usize],
        labels: usize,
    ) -> (Self, Vec<Guess>) {
        let count = numbers.iter().max().map_or(0, |last| last / BLOCK_ROWS + 1);
        let mut members = vec![Vec::new(); count];
        for ((&text, &truth), number) in texts.iter().zip(truths).zip(numbers) {
            let place = number / count;
            members[number % count].push(Member { text, truth, place });
        }
        let (blocks, held_out): (Vec<_>, Vec<_>) =
            members.iter().map(|rows| Block::fit(rows)).unzip();
        let model = Self { blocks, labels };
        let guess_block = |(block, rows): (usize, &Vec<Member<'_>>)| {
            let own = &held_out[block];
            let scores = |other: usize, start: usize, texts: &[&Text]| match other == block {
                true => Matrix::from_fn([texts.len(), own.size(1)], |[row, label]| {
                    own[[rows[start + row].place, label]]
                }),
                false => model.blocks[other].scores(texts),
            };
            let texts: Vec<&Text> = rows.iter().map(|row| row.text).collect();
            model
                .guess_by(&texts, scores, |row| Some(rows[row].truth))
                .into_iter()
        };
        let mut by_block: Vec<_> = members.iter().enumerate().map(guess_block).collect();
        let guesses = numbers
            .iter()
            .filter_map(|number| by_block[number % count].next());
        (model, guesses.collect())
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
    /// Fits each distinct text to the shares of its labels. Also gives its scores from a fit without its fold.
    fn fit(members: &[Member<'_>]) -> (Self, Matrix) {
        let mut labels: Vec<u32> = members.iter().map(|member| member.truth).collect();
        labels.sort_unstable();
        labels.dedup();
        let (mut texts, mut truths) = (Vec::new(), Vec::new());
        for member in members {
            if member.place == texts.len() {
                texts.push(member.text);
                truths.push(Vec::new());
            }
            truths[member.place].push(member.truth);
        }
        let (rows, index) = (texts.len(), Index::new(&texts));
        let factor = {
            let mut kernel = index.compare(&texts);
            (0..rows).for_each(|row| kernel[[row, row]] += RIDGE);
            inverse_factor(kernel.view())
        };
        let mut scores = Matrix::from_fn([rows, labels.len()], |[row, label]| {
            let given = truths[row].iter().filter(|truth| **truth == labels[label]);
            given.count() as f32 / truths[row].len() as f32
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
