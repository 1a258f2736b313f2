//! How one answer matches its gold. `None` for the model's answer means that it gave no usable one.

use std::collections::BTreeMap;

use unicode_normalization::UnicodeNormalization;

/// A span: its label's place, its first character, and the one after its last.
pub type Passage = (usize, usize, usize);

/// How often the gold has something, the answer, and both.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Count {
    /// A label's place. One past the labels stands for gold that none of them matches.
    pub label: usize,
    /// It counts characters, and not labels or spans.
    pub by_character: bool,
    pub gold: u64,
    pub predicted: u64,
    pub hits: u64,
}

/// All that the scores need to know of one row.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Match {
    /// The answer equals the gold.
    pub is_exact: bool,
    pub(super) is_answered: bool,
    /// The bits of the gold number and of the model's.
    pub(super) points: Option<[u64; 2]>,
    /// The bits of the F1 of two texts' words.
    pub(super) token_f1: u64,
    pub(super) counts: Vec<Count>,
}

/// A text without its case, and with single spaces.
pub fn evened(text: &str) -> String {
    let text: String = text.nfc().collect();
    text.split_whitespace()
        .collect::<Vec<_>>()
        .join(" ")
        .to_lowercase()
}

impl Match {
    /// Of two sets of labels, each by its place.
    pub fn of_sets(gold: &[usize], answer: Option<&[usize]>) -> Self {
        let passages = |labels: &[usize]| {
            labels
                .iter()
                .map(|&label| (label, 0, 0))
                .collect::<Vec<_>>()
        };
        Self::of_spans(&passages(gold), answer.map(passages).as_deref())
    }

    /// Of two sets of spans.
    pub fn of_spans(gold: &[Passage], answer: Option<&[Passage]>) -> Self {
        let mut by_label = BTreeMap::<usize, [Vec<(usize, usize)>; 2]>::new();
        for (side, passages) in [gold, answer.unwrap_or_default()].into_iter().enumerate() {
            for &(label, start, end) in passages {
                by_label.entry(label).or_default()[side].push((start, end));
            }
        }
        let (mut counts, mut is_exact) = (Vec::new(), answer.is_some());
        for (label, sides) in by_label {
            let [gold, predicted] = sides.map(|mut ranges| {
                ranges.sort_unstable();
                ranges.dedup();
                ranges
            });
            is_exact &= gold == predicted;
            let shared = gold
                .iter()
                .filter(|range| predicted.binary_search(range).is_ok());
            counts.push(Count {
                label,
                by_character: false,
                gold: gold.len() as u64,
                predicted: predicted.len() as u64,
                hits: shared.count() as u64,
            });
            let mut either = [&gold[..], &predicted].concat();
            either.sort_unstable();
            let [gold, predicted, either] =
                [gold, predicted, either].map(|ranges| covered(&ranges));
            counts.extend((either > 0).then_some(Count {
                label,
                by_character: true,
                gold,
                predicted,
                hits: gold - (either - predicted),
            }));
        }
        Self {
            is_exact,
            is_answered: answer.is_some(),
            counts,
            ..Self::default()
        }
    }

    /// Of two numbers, or two points of a scale. Gold that is neither matches nothing.
    pub fn of_points(gold: Option<f64>, answer: Option<f64>) -> Self {
        Self {
            is_exact: gold.is_some() && gold == answer,
            is_answered: answer.is_some(),
            points: gold
                .zip(answer)
                .map(|(gold, answer)| [gold, answer].map(f64::to_bits)),
            ..Self::default()
        }
    }

    /// Of two texts.
    pub fn of_texts(gold: &str, answer: Option<&str>) -> Self {
        let [gold, said] = [gold, answer.unwrap_or("")].map(evened);
        let mut words = BTreeMap::<&str, [f64; 2]>::new();
        for (side, text) in [&gold, &said].into_iter().enumerate() {
            text.split_whitespace()
                .for_each(|word| words.entry(word).or_default()[side] += 1.0);
        }
        let shared: f64 = words.values().map(|[a, b]| a.min(*b)).sum();
        let f1 = crate::ratio(2.0 * shared, words.values().flatten().sum());
        Self {
            is_exact: gold == said,
            is_answered: answer.is_some(),
            token_f1: f1.unwrap_or(0.0).to_bits(),
            ..Self::default()
        }
    }

    pub(super) fn point(&self, side: usize) -> Option<f64> {
        Some(f64::from_bits(self.points?[side]))
    }

    /// The same gold, had the answer been right, or else wrong. A wrong number is the gold of `other`.
    pub(super) fn imagined(&self, is_right: bool, other: &Self) -> Self {
        let recounted = |count: &Count| Count {
            predicted: if is_right {
                count.gold
            } else {
                count.predicted
            },
            hits: if is_right { count.gold } else { 0 },
            ..*count
        };
        let said = if is_right { self.points } else { other.points };
        Self {
            is_exact: is_right,
            is_answered: true,
            points: self.points.zip(said).map(|(gold, said)| [gold[0], said[0]]),
            token_f1: f64::from(is_right).to_bits(),
            counts: self.counts.iter().map(recounted).collect(),
        }
    }
}

/// The characters in some sorted ranges, which may overlap.
fn covered(ranges: &[(usize, usize)]) -> u64 {
    let (mut total, mut reached) = (0, 0);
    for &(start, end) in ranges {
        total += end.saturating_sub(start.max(reached)) as u64;
        reached = reached.max(end);
    }
    total
}
