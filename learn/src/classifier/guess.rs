//! What is kept of a row's scores.

/// The best label for a row.
#[derive(Clone, Copy)]
pub struct Guess {
    pub label: u32,
    pub score: f32,
    /// How far it is ahead of the second best.
    pub margin: f32,
    /// The score of the label that the row was given, if it has one.
    pub given_score: f32,
}

impl Guess {
    /// A label with no score, or a negative one, scores 0. If all do, the guess is `fallback`.
    pub fn of(scores: impl Iterator<Item = (u32, f32)>, fallback: u32, given: Option<u32>) -> Self {
        let (mut label, mut best, mut second, mut given_score) = (fallback, 0.0, 0.0, 0.0);
        for (other, score) in scores {
            if Some(other) == given {
                given_score = score;
            }
            if score > best {
                (label, best, second) = (other, score, best);
            } else if score > second {
                second = score;
            }
        }
        Self {
            label,
            score: best,
            margin: best - second,
            given_score,
        }
    }
}
