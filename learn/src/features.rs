//! A row as a sparse TF-IDF vector of hashed word and character n-grams.

use std::ops::RangeInclusive;

use unicode_normalization::UnicodeNormalization;

use crate::Embedding;

/// Hash buckets; far more than a training set has frequent n-grams, so collisions are harmless.
const BUCKET_BITS: u32 = 21;
/// The most characters of a cell that are read.
const MAX_CHARACTERS: usize = 4000;
/// Characters that a whole training set may spend on character n-grams, which bounds its memory.
const SPELLING_BUDGET: usize = 6_000_000;
/// Past this many bytes of training text, one length of character n-gram does the work of four.
const LARGE_TRAINING_BYTES: usize = 1_000_000;
/// Context words on each side of a span that count whatever their position.
const WINDOW: usize = 6;

/// Pairs of feature number and value.
pub type Vector = Box<[(u32, f32)]>;

/// What is read of a row.
#[derive(Clone, Debug, Default)]
pub struct Text {
    node: String,
    is_span: bool,
    /// Words before the node, nearest first.
    left: Vec<u64>,
    right: Vec<u64>,
    info: String,
    pub(crate) embedding: Option<Embedding>,
}

impl Text {
    /// A whole text, and any further words about it.
    pub fn whole(text: &str, info: &str) -> Self {
        Self {
            node: head(text, MAX_CHARACTERS).to_owned(),
            info: head(info, 200).to_owned(),
            ..Self::default()
        }
    }

    /// The same for rows that differ at most in case.
    pub(crate) fn key(&self) -> (String, &[u64], &[u64], &str) {
        (fold(&self.node), &self.left, &self.right, &self.info)
    }

    /// A word or phrase between its contexts.
    pub fn span(left: &str, node: &str, right: &str, info: &str) -> Self {
        let word = |word: &str| hash(0, &fold(head(word, 100)));
        Self {
            is_span: true,
            left: left
                .split_whitespace()
                .rev()
                .take(WINDOW)
                .map(word)
                .collect(),
            right: right.split_whitespace().take(WINDOW).map(word).collect(),
            ..Self::whole(node, info)
        }
    }

    /// The words to embed: the start of a whole text, or a span without its contexts.
    pub fn words(&self) -> &str {
        &self.node
    }

    /// Adds the embedding of [`Self::words`].
    pub fn with_embedding(self, embedding: Option<Embedding>) -> Self {
        Self { embedding, ..self }
    }
}

/// The features seen in training, each with its number and inverse document frequency.
pub struct Vocabulary {
    /// Characters of the node that give character n-grams; words come from five times as many.
    reach: usize,
    /// Lengths of the character n-grams.
    runs: RangeInclusive<usize>,
    /// By bucket: the feature's number, or 0 if it was never seen. Feature 0 is the constant.
    numbers: Vec<u32>,
    rarity: Vec<f32>,
}

impl Vocabulary {
    /// Learns the features of `texts`, and returns their vectors too.
    pub fn learn(texts: &[&Text]) -> (Self, Vec<Vector>) {
        let reach = SPELLING_BUDGET / texts.len().max(1);
        let runs = if texts.iter().map(|text| text.node.len()).sum::<usize>() > LARGE_TRAINING_BYTES
        {
            4..=4
        } else {
            2..=5
        };
        let mut vocabulary = Self {
            reach,
            runs,
            numbers: vec![0; 1 << BUCKET_BITS],
            rarity: Vec::new(),
        };
        let mut rows_with = vec![0_u32];
        for text in texts {
            for (_, mut buckets) in vocabulary.blocks(text) {
                buckets.dedup();
                for bucket in buckets {
                    let number = &mut vocabulary.numbers[bucket as usize];
                    if *number == 0 {
                        *number = rows_with.len() as u32;
                        rows_with.push(0);
                    }
                    rows_with[*number as usize] += 1;
                }
            }
        }
        let rows = texts.len() as f32;
        vocabulary.rarity = rows_with
            .iter()
            .map(|&with| ((1.0 + rows) / (1.0 + with as f32)).ln().max(0.0) + 1.0)
            .collect();
        let vectors = texts.iter().map(|text| vocabulary.vector(text)).collect();
        (vocabulary, vectors)
    }

    pub fn features(&self) -> usize {
        self.rarity.len()
    }

    /// Each block is scaled to its own length, so that many n-grams do not drown a few words.
    pub fn vector(&self, text: &Text) -> Vector {
        let mut vector = vec![(0, 0.15)];
        for (length, buckets) in self.blocks(text) {
            let start = vector.len();
            let mut squares = 0.0;
            for repeats in buckets.chunk_by(|a, b| a == b) {
                let number = self.numbers[repeats[0] as usize];
                // An unseen feature weighs as one seen once, which is how held-out rows see theirs.
                let value = (1.0 + (repeats.len() as f32).ln()) * self.rarity[number as usize];
                squares += value * value;
                if number != 0 {
                    vector.push((number, value));
                }
            }
            let scale = length / f32::sqrt(squares);
            vector[start..]
                .iter_mut()
                .for_each(|(_, value)| *value *= scale);
        }
        vector.into()
    }

    /// The text's blocks of features: the length of each, and its sorted buckets.
    fn blocks(&self, text: &Text) -> Vec<(f32, Vec<u32>)> {
        let node = fold(&text.node);
        let spelling = spelling(head(&node, self.reach), &self.runs);
        let mut blocks = match text.is_span {
            false => {
                vec![(0.8, words(head(&node, 5 * self.reach))), (1.0, spelling)]
            }
            true => vec![
                (0.4, vec![bucket(hash(1, &node))]),
                (1.0, spelling),
                (0.8, neighbours(text)),
                (0.6, vec![bucket(shape(text))]),
                (
                    0.3,
                    text.left
                        .iter()
                        .chain(&text.right)
                        .map(|&word| bucket(mix(2, word)))
                        .collect(),
                ),
            ],
        };
        blocks.push((
            0.6,
            fold(&text.info)
                .split_whitespace()
                .map(|word| bucket(hash(3, word)))
                .collect(),
        ));
        blocks
            .iter_mut()
            .for_each(|(_, buckets)| buckets.sort_unstable());
        blocks
    }
}

/// Words and pairs of words.
fn words(text: &str) -> Vec<u32> {
    let mut buckets = Vec::new();
    let mut previous = None;
    for word in text
        .split(|c: char| !c.is_alphanumeric())
        .filter(|word| !word.is_empty())
    {
        let word = hash(4, word);
        buckets.push(bucket(word));
        buckets.extend(
            previous
                .replace(word)
                .map(|previous| bucket(mix(mix(5, previous), word))),
        );
    }
    buckets
}

/// Runs of characters within a word, its edges included.
fn spelling(text: &str, runs: &RangeInclusive<usize>) -> Vec<u32> {
    let mut buckets = Vec::new();
    let mut letters = Vec::new();
    for word in text.split_whitespace() {
        letters.clear();
        letters.extend(
            [' ']
                .into_iter()
                .chain(word.chars())
                .chain([' '])
                .map(u64::from),
        );
        for start in 0..letters.len() {
            let mut run = mix(6, letters[start]);
            for (length, &letter) in (2..=*runs.end()).zip(&letters[start + 1..]) {
                run = mix(run, letter);
                if length >= *runs.start() {
                    buckets.push(bucket(run));
                }
            }
        }
    }
    buckets
}

/// The word on each side of a span, marked by its side; the edge of the sentence counts as one.
fn neighbours(text: &Text) -> Vec<u32> {
    let nearest =
        |side, words: &[u64]| bucket(mix(mix(7, side), words.first().copied().unwrap_or(0)));
    vec![nearest(0, &text.left), nearest(1, &text.right)]
}

/// Capitals and digits in a span. A capital means less at the start of a sentence.
fn shape(text: &Text) -> u64 {
    let capital = text.node.starts_with(char::is_uppercase);
    let traits = [
        capital,
        capital && text.left.is_empty(),
        text.node.contains(char::is_lowercase),
        text.node.contains(char::is_numeric),
    ];
    traits
        .into_iter()
        .fold(8, |shape, has| mix(shape, u64::from(has)))
}

fn fold(text: &str) -> String {
    if text.is_ascii() {
        text.to_ascii_lowercase()
    } else {
        text.to_lowercase().nfc().collect()
    }
}

fn head(text: &str, characters: usize) -> &str {
    if text.len() <= characters {
        return text;
    }
    text.char_indices()
        .nth(characters)
        .map_or(text, |(end, _)| &text[..end])
}

fn hash(family: u64, text: &str) -> u64 {
    text.bytes()
        .fold(mix(family, 0), |hash, byte| mix(hash, u64::from(byte)))
}

fn mix(hash: u64, part: u64) -> u64 {
    (hash.rotate_left(26) ^ part)
        .wrapping_add(1)
        .wrapping_mul(0x9E37_79B9_7F4A_7C15)
}

fn bucket(hash: u64) -> u32 {
    (hash >> (64 - BUCKET_BITS)) as u32
}
