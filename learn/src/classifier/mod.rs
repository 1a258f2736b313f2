//! The offline classifier: linear over n-grams, or a kernel machine where the rows have embeddings.

mod calibration;
mod guess;
mod ridge;
mod svm;

use std::collections::{BTreeMap, HashMap};

use rand::rngs::ChaCha8Rng;
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};
use rayon::prelude::*;
use unicode_normalization::UnicodeNormalization;

use self::calibration::Calibration;
use self::guess::Guess;
use crate::features::{Text, Vocabulary};

const FOLDS: usize = 5;
/// With fewer labelled rows, nothing is learnt.
pub const MIN_TRAINING_ROWS: usize = 2 * FOLDS;
/// Past this many rows, the classifier learns from a sample.
pub const MAX_TRAINING_ROWS: usize = 50_000;

/// Why a classifier cannot be trained.
#[derive(Debug, thiserror::Error)]
pub enum TooLittle {
    /// There are only so many rows.
    #[error(
        "the baseline classifier needs at least {MIN_TRAINING_ROWS} rows with a gold label, and there are {0}"
    )]
    Rows(usize),
    /// Every row has a label of its own.
    #[error("the baseline classifier has nothing to learn, since no gold label occurs twice")]
    NoRepeats,
}

/// Collects the rows to learn from.
pub struct Trainer {
    random: ChaCha8Rng,
    offered: usize,
    kept: Vec<TrainingRow>,
}

struct TrainingRow {
    index: usize,
    text: Text,
    label: String,
}

impl Trainer {
    /// The seed decides the folds, and the sample of a large training set.
    pub fn new(seed: u64) -> Self {
        Self {
            random: ChaCha8Rng::seed_from_u64(seed),
            offered: 0,
            kept: Vec::new(),
        }
    }

    /// Offers the row numbered `index`. One with an empty label is passed over.
    pub fn offer(&mut self, index: usize, label: &str, text: impl FnOnce() -> Text) {
        if label.is_empty() {
            return;
        }
        let row = || TrainingRow {
            index,
            text: text(),
            label: label.nfc().collect(),
        };
        self.offered += 1;
        if self.kept.len() < MAX_TRAINING_ROWS {
            self.kept.push(row());
        } else if let Some(place) = self.kept.get_mut(self.random.random_range(0..self.offered)) {
            *place = row();
        }
    }

    /// Whether [`Self::fit`] would succeed.
    pub fn check(&self) -> Result<(), TooLittle> {
        let mut seen = std::collections::HashSet::new();
        if self.kept.len() < MIN_TRAINING_ROWS {
            Err(TooLittle::Rows(self.kept.len()))
        } else if self.kept.iter().all(|row| seen.insert(&row.label)) {
            Err(TooLittle::NoRepeats)
        } else {
            Ok(())
        }
    }

    /// Trains on every core.
    pub fn fit(mut self) -> Result<Classifier, TooLittle> {
        self.check()?;
        // Dealt round the folds label by label, so that each fold has its share of a rare one.
        self.kept.shuffle(&mut self.random);
        let mut groups: BTreeMap<&str, Vec<&TrainingRow>> = BTreeMap::new();
        for row in &self.kept {
            groups.entry(&row.label).or_default().push(row);
        }
        let rows = || groups.values().flatten();
        let truths: Vec<u32> = (0..)
            .zip(groups.values())
            .flat_map(|(label, rows)| vec![label; rows.len()])
            .collect();
        let texts: Vec<&Text> = rows().map(|row| &row.text).collect();
        // Equal texts share a number, and so a fold: one would give away the label of another.
        let mut seen = HashMap::new();
        let numbers: Vec<usize> = texts
            .iter()
            .map(|text| {
                let next = seen.len();
                *seen.entry(text.key()).or_insert(next)
            })
            .collect();
        drop(seen);
        let (model, guesses) = if texts.iter().any(|text| text.embedding.is_some()) {
            let (model, guesses) =
                ridge::Model::cross_validate(&texts, &truths, &numbers, groups.len());
            (Model::Kernel(model), guesses)
        } else {
            cross_validate_linear(
                &texts,
                &truths,
                &numbers,
                groups.len(),
                self.random.random(),
            )
        };
        let marked: Vec<_> = guesses
            .iter()
            .zip(truths)
            .map(|(&guess, truth)| (guess, guess.label == truth))
            .collect();
        Ok(Classifier {
            held_out: rows().map(|row| row.index).zip(guesses).collect(),
            labels: groups.keys().map(|&label| label.to_owned()).collect(),
            calibration: Calibration::fit(&marked),
            model,
        })
    }
}

/// The model of all rows, and each row's guess from the model that did not see its fold.
fn cross_validate_linear(
    texts: &[&Text],
    truths: &[u32],
    numbers: &[usize],
    labels: usize,
    seed: u64,
) -> (Model, Vec<Guess>) {
    let (vocabulary, vectors) = Vocabulary::learn(texts);
    let train = |held_out: Option<usize>| {
        let rows = (0..texts.len()).filter(|row| Some(numbers[*row] % FOLDS) != held_out);
        let rows: Vec<_> = rows.map(|row| (&vectors[row], truths[row])).collect();
        svm::Model::train(&rows, vocabulary.features(), labels, seed)
    };
    let guess_fold = |fold| {
        let model = train(Some(fold));
        let rows = (0..texts.len()).filter(|row| numbers[*row] % FOLDS == fold);
        let guesses = rows.map(|row| model.guess(&vectors[row], Some(truths[row])));
        guesses.collect::<Vec<Guess>>().into_iter()
    };
    let (model, mut folds): (_, Vec<_>) = rayon::join(
        || train(None),
        || (0..FOLDS).into_par_iter().map(guess_fold).collect(),
    );
    let guesses = numbers
        .iter()
        .filter_map(|number| folds[number % FOLDS].next())
        .collect();
    (Model::Linear(vocabulary, model), guesses)
}

enum Model {
    Linear(Vocabulary, svm::Model),
    Kernel(ridge::Model),
}

/// A trained classifier.
pub struct Classifier {
    labels: Vec<String>,
    model: Model,
    calibration: Calibration,
    /// By row number, for the training rows.
    held_out: HashMap<usize, Guess>,
}

/// The answer for one row.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Prediction {
    /// A place in [`Classifier::labels`].
    pub label: u32,
    /// The probability that the label is right, to four places.
    pub confidence: f64,
}

impl Classifier {
    /// The labels that it has seen.
    pub fn labels(&self) -> &[String] {
        &self.labels
    }

    /// The answers for numbered rows, each from a model that never saw that row's label.
    pub fn predict(&self, rows: &[(usize, Text)]) -> Vec<Prediction> {
        let is_new = |(index, _): &&(usize, Text)| !self.held_out.contains_key(index);
        let new: Vec<&Text> = rows.iter().filter(is_new).map(|(_, text)| text).collect();
        let guesses: Vec<Guess> = match &self.model {
            Model::Linear(vocabulary, model) => new
                .par_iter()
                .map(|text| model.guess(&vocabulary.vector(text), None))
                .collect(),
            Model::Kernel(model) => model.guess(&new),
        };
        let mut guesses = guesses.into_iter();
        rows.iter()
            .filter_map(|(index, _)| self.held_out.get(index).copied().or_else(|| guesses.next()))
            .map(|guess| self.prediction(guess))
            .collect()
    }

    /// For a training row: its held-out answer, and how strongly the scores speak against the label it was given.
    /// That is about 1 where the label is plainly wrong, and about -1 where it is plainly right.
    pub fn dispute(&self, index: usize) -> Option<(Prediction, f64)> {
        let guess = *self.held_out.get(&index)?;
        // An honest mistake of the classifier's leaves the given label a good score, so that counts double.
        let lead = match guess.score > guess.given_score {
            true => guess.score - 2.0 * guess.given_score,
            false => -guess.margin - guess.given_score,
        };
        Some((self.prediction(guess), lead.into()))
    }

    fn prediction(&self, guess: Guess) -> Prediction {
        let confidence = (self.calibration.probability(guess) * 1e4).round() / 1e4;
        Prediction {
            label: guess.label,
            confidence,
        }
    }
}

#[cfg(test)]
mod tests;
