//! The two tokenizers that BERT models come with, WordPiece and SentencePiece's Unigram, read from `tokenizer.json`.

use std::collections::HashMap;

use serde::Deserialize;
use serde_json::Value;
use unicode_categories::UnicodeCategories;
use unicode_normalization::UnicodeNormalization;

/// SentencePiece's mark for the start of a word.
const WORD_START: char = '▁';
/// WordPiece reads a longer word as unknown.
const MAX_WORD_CHARACTERS: usize = 100;
/// What SentencePiece takes off the lowest score for an unknown character.
const UNKNOWN_PENALTY: f64 = 10.0;

/// What is needed of `tokenizer.json`.
#[derive(Deserialize)]
pub struct File {
    #[serde(default)]
    normalizer: Value,
    model: Model,
}

#[derive(Deserialize)]
struct Model {
    vocab: Vocab,
    #[serde(default)]
    merges: Option<serde::de::IgnoredAny>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Vocab {
    WordPiece(HashMap<String, u32>),
    /// Pieces with their log probabilities, in the order of their numbers.
    Unigram(Vec<(String, f64)>),
}

pub struct Tokenizer {
    pieces: HashMap<String, u32>,
    kind: Kind,
    first: u32,
    last: u32,
    unknown: u32,
}

enum Kind {
    WordPiece {
        lowercases: bool,
        strips_accents: bool,
    },
    Unigram {
        scores: Vec<f64>,
        unknown_score: f64,
        max_bytes: usize,
    },
}

impl Tokenizer {
    /// For a model that has embeddings of `tokens` tokens.
    pub fn new(File { normalizer, model }: File, tokens: usize) -> Result<Self, String> {
        let (pieces, kind, special): (HashMap<_, _>, _, _) = match model.vocab {
            Vocab::WordPiece(pieces)
                if model.merges.is_none() && normalizer["type"] == "BertNormalizer" =>
            {
                let lowercases = normalizer["lowercase"] == true;
                let strips_accents = normalizer["strip_accents"].as_bool().unwrap_or(lowercases);
                (
                    pieces,
                    Kind::WordPiece {
                        lowercases,
                        strips_accents,
                    },
                    ["[CLS]", "[SEP]", "[UNK]"],
                )
            }
            Vocab::WordPiece(_) => {
                return Err("only WordPiece and Unigram tokenizers are supported".to_owned());
            }
            Vocab::Unigram(list) => {
                let max_bytes = list.iter().map(|(piece, _)| piece.len()).max().unwrap_or(0);
                let (pieces, scores): (Vec<_>, Vec<_>) = list.into_iter().unzip();
                let unknown_score = scores.iter().copied().fold(0.0, f64::min) - UNKNOWN_PENALTY;
                let kind = Kind::Unigram {
                    scores,
                    unknown_score,
                    max_bytes,
                };
                (
                    pieces.into_iter().zip(0..).collect(),
                    kind,
                    ["<s>", "</s>", "<unk>"],
                )
            }
        };
        if pieces.values().any(|&token| token as usize >= tokens) {
            return Err("it has more tokens than the model".to_owned());
        }
        let [first, last, unknown] = special.map(|name| {
            pieces
                .get(name)
                .copied()
                .ok_or(format!("it has no token {name}"))
        });
        Ok(Self {
            pieces,
            kind,
            first: first?,
            last: last?,
            unknown: unknown?,
        })
    }

    /// At most `max_tokens`, the marks of the start and the end included.
    pub fn encode(&self, text: &str, max_tokens: usize) -> Vec<u32> {
        let spaced = match self.kind {
            Kind::WordPiece {
                lowercases,
                strips_accents,
            } => space_for_word_pieces(text, lowercases, strips_accents),
            Kind::Unigram { .. } => space_for_unigram(text),
        };
        let mut tokens = vec![self.first];
        for word in spaced.split_whitespace() {
            if tokens.len() >= max_tokens {
                break;
            }
            match &self.kind {
                Kind::WordPiece { .. } => tokens.extend(
                    self.longest_pieces(word)
                        .unwrap_or_else(|| vec![self.unknown]),
                ),
                Kind::Unigram {
                    scores,
                    unknown_score,
                    max_bytes,
                } => {
                    tokens.extend(self.likeliest_pieces(word, scores, *unknown_score, *max_bytes));
                }
            }
        }
        tokens.truncate(max_tokens - 1);
        tokens.push(self.last);
        tokens
    }

    /// WordPiece: takes the longest known piece again and again.
    fn longest_pieces(&self, word: &str) -> Option<Vec<u32>> {
        if word.chars().count() > MAX_WORD_CHARACTERS {
            return None;
        }
        let (mut tokens, mut rest) = (Vec::new(), word);
        while !rest.is_empty() {
            let prefix = if tokens.is_empty() { "" } else { "##" };
            let mut piece = format!("{prefix}{rest}");
            while piece.len() > prefix.len() && !self.pieces.contains_key(&piece) {
                piece.pop();
            }
            if piece.len() == prefix.len() {
                return None;
            }
            tokens.push(self.pieces[&piece]);
            rest = &rest[piece.len() - prefix.len()..];
        }
        Some(tokens)
    }

    /// Unigram: the split with the highest sum of scores, by Viterbi's algorithm.
    fn likeliest_pieces(
        &self,
        word: &str,
        scores: &[f64],
        unknown_score: f64,
        max_bytes: usize,
    ) -> Vec<u32> {
        let word = format!("{WORD_START}{word}");
        // By the byte at which a split ends: its score, where its last piece starts, and that piece.
        let mut best = vec![(f64::NEG_INFINITY, 0, self.unknown); word.len() + 1];
        best[0].0 = 0.0;
        for (start, first) in word.char_indices() {
            let shortest = start + first.len_utf8();
            let ends = shortest..=(start + max_bytes).clamp(shortest, word.len());
            for end in ends.filter(|&end| word.is_char_boundary(end)) {
                let (token, score) = match self.pieces.get(&word[start..end]) {
                    Some(&token) => (token, scores[token as usize]),
                    None if end == shortest => (self.unknown, unknown_score),
                    None => continue,
                };
                if best[start].0 + score > best[end].0 {
                    best[end] = (best[start].0 + score, start, token);
                }
            }
        }
        let (mut tokens, mut end) = (Vec::new(), word.len());
        while end > 0 {
            tokens.push(best[end].2);
            end = best[end].1;
        }
        tokens.dedup_by(|a, b| *a == self.unknown && *b == self.unknown);
        tokens.reverse();
        tokens
    }
}

/// BERT's normalisation, with spaces around each punctuation mark and Chinese character.
fn space_for_word_pieces(text: &str, lowercases: bool, strips_accents: bool) -> String {
    let is_kept = |c: &char| matches!(c, '\t' | '\n' | '\r') || !(c.is_other() || *c == '\u{fffd}');
    let mut text: String = text.chars().filter(is_kept).collect();
    if strips_accents && !text.is_ascii() {
        text = text.nfd().filter(|c| !c.is_mark_nonspacing()).collect();
    }
    let mut spaced = String::new();
    for c in text.chars() {
        let is_chinese = matches!(
            u32::from(c),
            0x3400..=0x4DBF | 0x4E00..=0x9FFF | 0xF900..=0xFAFF | 0x20000..=0x2A6DF | 0x2A700..=0x2CEAF | 0x2F800..=0x2FA1F
        );
        if is_chinese || c.is_ascii_punctuation() || c.is_punctuation() {
            spaced.extend([' ', c, ' ']);
        } else if lowercases {
            spaced.extend(c.to_lowercase());
        } else {
            spaced.push(c);
        }
    }
    spaced
}

/// SentencePiece's usual normalisation: NFKC, no control codes, and spaces for invisible marks.
fn space_for_unigram(text: &str) -> String {
    let mapped = |c: char| match c {
        '\u{200b}'..='\u{200f}' | '\u{feff}' | '\u{fffd}' | WORD_START => Some(' '),
        c if c.is_control() && !c.is_whitespace() => None,
        c => Some(c),
    };
    text.nfkc().filter_map(mapped).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn tokenizer(file: Value) -> Result<Tokenizer, String> {
        Tokenizer::new(serde_json::from_value(file).unwrap(), 10)
    }

    #[test]
    fn word_pieces_are_the_longest_that_fit() {
        let vocab = json!({"[CLS]": 0, "[SEP]": 1, "[UNK]": 2, "cafe": 3, "##s": 4, "!": 5, "猫": 6, "caf": 7});
        let normalizer = json!({"type": "BertNormalizer", "lowercase": true});
        let pieces =
            tokenizer(json!({"normalizer": normalizer, "model": {"vocab": vocab}})).unwrap();
        assert_eq!(
            pieces.encode("CAFÉS!猫猫 cafx", 99),
            [0, 3, 4, 5, 6, 6, 2, 1]
        );
        assert_eq!(pieces.encode("cafes cafes", 3), [0, 3, 1]);
        assert_eq!(pieces.encode("", 99), [0, 1]);
        assert!(tokenizer(json!({"model": {"vocab": vocab, "merges": []}})).is_err());
    }

    #[test]
    fn unigram_pieces_are_the_likeliest() {
        let vocab = json!([
            ["<s>", 0],
            ["</s>", 0],
            ["<unk>", 0],
            ["▁ab", -1],
            ["▁a", -1],
            ["bc", -1],
            ["c", -5]
        ]);
        let pieces = tokenizer(json!({"model": {"vocab": vocab}})).unwrap();
        assert_eq!(pieces.encode("abc  ａb??", 99), [0, 4, 5, 3, 2, 1]);
    }
}
