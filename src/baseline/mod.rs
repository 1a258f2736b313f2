//! The offline classifier: linear, over word and character n-grams. It knows nothing of files.

mod calibration;
mod features;
mod svm;

use std::collections::{BTreeMap, HashMap};
use std::num::NonZero;

use anyhow::{Result, ensure};
use rand::rngs::ChaCha8Rng;
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};
use unicode_normalization::UnicodeNormalization;

use self::calibration::Calibration;
use self::features::{Text, Vector, Vocabulary};
use self::svm::{Guess, Model};
use crate::record::{Item, LabelAnswer, TaskKind};

const FOLDS: usize = 5;
pub const FEWEST_ROWS: usize = 2 * FOLDS;
/// Past this many rows, the classifier learns from a sample.
pub const MOST_ROWS: usize = 50_000;
const INSTEAD: &str = "name a language model with --provider and --model, or give more gold labels with \
    --labels or --truth_column, or add --escalate_model and --target_agreement to learn from a model's answers";

/// Collects the rows to learn from.
pub struct Trainer {
    kind: TaskKind,
    random: ChaCha8Rng,
    offered: usize,
    kept: Vec<Lesson>,
}

struct Lesson {
    index: usize,
    text: Text,
    label: String,
}

impl Trainer {
    pub fn new(kind: TaskKind, seed: u64) -> Self {
        Self {
            kind,
            random: ChaCha8Rng::seed_from_u64(seed),
            offered: 0,
            kept: Vec::new(),
        }
    }

    /// Offers a row to learn from. One with an empty label is passed over.
    pub fn offer(&mut self, example: &Item, label: &str) {
        if label.is_empty() {
            return;
        }
        let lesson = || Lesson {
            index: example.index,
            text: Text::of(example),
            label: label.nfc().collect(),
        };
        self.offered += 1;
        if self.kept.len() < MOST_ROWS {
            self.kept.push(lesson());
        } else if let Some(place) = self.kept.get_mut(self.random.random_range(0..self.offered)) {
            *place = lesson();
        }
    }

    /// Trains on every core. Fails, saying what to do instead, if there is too little to learn from.
    pub fn fit(mut self) -> Result<Baseline> {
        let rows = self.kept.len();
        ensure!(
            rows >= FEWEST_ROWS,
            "the baseline classifier needs at least {FEWEST_ROWS} rows with a gold label, and there are \
             {rows}: {INSTEAD}"
        );
        // Dealt round the folds label by label, so that each fold has its share of a rare one.
        self.kept.shuffle(&mut self.random);
        let mut groups: BTreeMap<&str, Vec<&Lesson>> = BTreeMap::new();
        self.kept
            .iter()
            .for_each(|lesson| groups.entry(&lesson.label).or_default().push(lesson));
        ensure!(
            groups.len() < rows,
            "the baseline classifier has nothing to learn, since no gold label occurs twice: {INSTEAD}"
        );
        let truths: Vec<u32> = (0..)
            .zip(groups.values())
            .flat_map(|(n, rows)| vec![n; rows.len()])
            .collect();
        let texts: Vec<&Text> = groups
            .values()
            .flatten()
            .map(|lesson| &lesson.text)
            .collect();
        let (vocabulary, vectors) = Vocabulary::learn(self.kind, &texts);

        let seed = self.random.random();
        let train = |held_out: Option<usize>| {
            let lessons = (0..rows).filter(|row| Some(row % FOLDS) != held_out);
            let lessons: Vec<_> = lessons.map(|row| (&vectors[row], truths[row])).collect();
            Model::train(&lessons, vocabulary.features(), groups.len(), seed)
        };
        let (model, guesses) = cross_validate(&vectors, train);
        let marked: Vec<_> = guesses
            .iter()
            .zip(truths)
            .map(|(&g, truth)| (g, g.label == truth))
            .collect();
        Ok(Baseline {
            held_out: groups
                .values()
                .flatten()
                .map(|lesson| lesson.index)
                .zip(guesses)
                .collect(),
            labels: groups.keys().map(|&label| label.to_owned()).collect(),
            calibration: Calibration::fit(&marked),
            vocabulary,
            model,
        })
    }
}

/// The model of all rows, and each row's guess from the model that did not see its fold.
fn cross_validate(
    vectors: &[Vector],
    train: impl Fn(Option<usize>) -> Model + Sync,
) -> (Model, Vec<Guess>) {
    let guess_fold = |fold| {
        let model = train(Some(fold));
        (fold..vectors.len())
            .step_by(FOLDS)
            .map(|row| (row, model.guess(&vectors[row])))
            .collect::<Vec<_>>()
    };
    let workers = std::thread::available_parallelism()
        .map_or(1, NonZero::get)
        .min(FOLDS + 1);
    let share = |worker| {
        (worker..FOLDS)
            .step_by(workers)
            .flat_map(guess_fold)
            .collect::<Vec<_>>()
    };
    // The model of all rows is job number `FOLDS`, and this thread is the worker that it falls to.
    let me = FOLDS % workers;
    std::thread::scope(|scope| {
        let others: Vec<_> = (0..workers)
            .filter(|&w| w != me)
            .map(|w| scope.spawn(move || share(w)))
            .collect();
        let mut guesses = share(me);
        let model = train(None);
        for other in others {
            guesses.extend(
                other
                    .join()
                    .unwrap_or_else(|panic| std::panic::resume_unwind(panic)),
            );
        }
        guesses.sort_unstable_by_key(|(row, _)| *row);
        (model, guesses.into_iter().map(|(_, guess)| guess).collect())
    })
}

/// A trained classifier.
pub struct Baseline {
    labels: Vec<String>,
    vocabulary: Vocabulary,
    model: Model,
    calibration: Calibration,
    /// By [`Item::index`], for the rows that it learnt from.
    held_out: HashMap<usize, Guess>,
}

impl Baseline {
    /// The [`Item::index`] of each row that it learnt from, in no order.
    pub fn training_rows(&self) -> impl Iterator<Item = usize> {
        self.held_out.keys().copied()
    }

    /// The answer for a row, always from a model that never saw that row's label.
    pub fn predict(&self, example: &Item) -> LabelAnswer {
        let guess = match self.held_out.get(&example.index) {
            Some(&guess) => guess,
            None => self
                .model
                .guess(&self.vocabulary.vector(&Text::of(example))),
        };
        LabelAnswer {
            label: self.labels[guess.label as usize].clone(),
            confidence: Some((self.calibration.probability(guess) * 1e4).round() / 1e4),
            ..LabelAnswer::default()
        }
    }
}

#[cfg(test)]
mod tests;
