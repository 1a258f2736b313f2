//! A lexicon, and the three kinds of file that hold one.

use std::collections::HashMap;

use unicode_normalization::UnicodeNormalization;

use super::trie::{MAX_CHARS, Trie};
use crate::Error;

/// What is ignored when a label is looked up. Unicode composition always is.
#[derive(Clone, Copy)]
pub(super) struct Folding {
    pub lowercase: bool,
    pub strip_punct: bool,
}

impl Folding {
    pub fn key(self, text: &str) -> String {
        let text = if self.lowercase {
            text.trim().to_lowercase()
        } else {
            text.trim().to_owned()
        };
        let mut key = if text.is_ascii() {
            text
        } else {
            text.nfc().collect()
        };
        if self.strip_punct {
            key.retain(char::is_alphanumeric);
        }
        key
    }
}

/// What separates a lemma from its part of speech.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub(super) enum Separator {
    /// A tab if the line has one, else a semicolon, else spaces
    Auto,
    Tab,
    Semicolon,
    Space,
}

pub(super) struct Lexicon {
    pub folding: Folding,
    pub all: Trie,
    pub by_pos: HashMap<String, Trie>,
    /// The first spelling of each key, where that is not the key itself.
    spellings: HashMap<String, String>,
}

/// A word and its part of speech, which may be empty.
type Entry = (String, String);

const LOWERCASE: Folding = Folding {
    lowercase: true,
    strip_punct: false,
};

impl Lexicon {
    /// From lines of `lemma`, or of `lemma`, a separator and a part of speech.
    pub fn of_lemmas(text: &str, separator: Separator, folding: Folding) -> Result<Self, Error> {
        let has_fields = |line: &&str| line.contains(['\t', ';', ' ']);
        let is_word_list = separator == Separator::Auto
            && 2 * lines(text).filter(has_fields).count() < lines(text).count();
        let mut entries = Vec::new();
        for line in lines(text) {
            let (lemma, pos) = match separator {
                Separator::Auto if line.contains('\t') => two(line.split('\t')),
                Separator::Auto if line.contains(';') => two(line.split(';')),
                Separator::Auto | Separator::Space => two(line.split_whitespace()),
                Separator::Tab => two(line.split('\t')),
                Separator::Semicolon => two(line.split(';')),
            };
            // In a plain list of words, `10 000` and `;` are words too.
            if is_word_list && lemma != line && !line.contains('\t') {
                entries.push((line.to_owned(), String::new()));
            }
            entries.push((lemma.to_owned(), pos.to_owned()));
        }
        Self::new(entries, folding)
    }

    /// From a table with the columns `lemma` and `pos`.
    pub fn of_old_english(text: &str) -> Result<Self, Error> {
        let (Some(lemmas), Some(tags)) = (column(text, "lemma")?, column(text, "pos")?) else {
            return Err(Error::Lexicon(
                "its first line must name the columns, as in lemma;pos".to_owned(),
            ));
        };
        let entry =
            |(lemma, tag): (String, String)| (lemma.to_lowercase(), ycoe_pos(&tag).to_owned());
        Self::new(lemmas.into_iter().zip(tags).map(entry).collect(), LOWERCASE)
    }

    /// From a table with a column `headword` or `lemma`, or else a word on each line.
    pub fn of_modern_english(text: &str) -> Result<Self, Error> {
        let words = match column(text, "headword")? {
            Some(words) => words,
            None => {
                column(text, "lemma")?.unwrap_or_else(|| lines(text).map(str::to_owned).collect())
            }
        };
        Self::new(
            words
                .into_iter()
                .map(|word| (word.to_lowercase(), String::new()))
                .collect(),
            LOWERCASE,
        )
    }

    fn new(entries: Vec<Entry>, folding: Folding) -> Result<Self, Error> {
        let (mut keys, mut spellings) = (Vec::new(), HashMap::new());
        let mut by_pos: HashMap<String, Vec<String>> = HashMap::new();
        // Backwards, so that the first spelling is the one that stays.
        for (word, pos) in entries.into_iter().rev() {
            let key = folding.key(&word);
            if key.chars().count() > MAX_CHARS {
                let start = crate::error::excerpt(&word);
                return Err(Error::Lexicon(format!(
                    "an entry is longer than {MAX_CHARS} characters: {start}"
                )));
            } else if key.is_empty() {
                continue;
            } else if key == word {
                spellings.remove(&key);
            } else {
                spellings.insert(key.clone(), word);
            }
            if !pos.is_empty() {
                by_pos.entry(pos).or_default().push(key.clone());
            }
            keys.push(key);
        }
        if keys.is_empty() {
            return Err(Error::Lexicon("it holds no words".to_owned()));
        }
        let by_pos = by_pos
            .into_iter()
            .map(|(pos, keys)| (pos, Trie::new(keys)))
            .collect();
        Ok(Self {
            folding,
            all: Trie::new(keys),
            by_pos,
            spellings,
        })
    }

    /// How the lexicon writes the word with this key.
    pub fn spelling(&self, key: &str) -> String {
        self.spellings
            .get(key)
            .map_or(key, String::as_str)
            .to_owned()
    }
}

/// A YCOE tag without its case or possessive mark: `N^D` is `N`, and `PRO$` is `PRO`.
pub(super) fn ycoe_pos(tag: &str) -> &str {
    tag.split(['^', '$']).next().unwrap_or(tag).trim()
}

fn lines(text: &str) -> impl Iterator<Item = &str> {
    text.trim_start_matches('\u{feff}')
        .split(['\n', '\r'])
        .map(str::trim)
        .filter(|line| !line.is_empty())
}

fn two<'a>(fields: impl Iterator<Item = &'a str>) -> (&'a str, &'a str) {
    let mut fields = fields.map(str::trim);
    (
        fields.next().unwrap_or_default(),
        fields.next().unwrap_or_default(),
    )
}

/// The cells under the header `name`, if the first line has it.
fn column(text: &str, name: &str) -> Result<Option<Vec<String>>, Error> {
    let text = text.trim_start_matches('\u{feff}').trim_start();
    let header = lines(text).next().unwrap_or_default();
    let delimiter = [b';', b'\t']
        .into_iter()
        .find(|&byte| header.as_bytes().contains(&byte))
        .unwrap_or(b',');
    let mut builder = csv::ReaderBuilder::new();
    let mut table = builder
        .delimiter(delimiter)
        .flexible(true)
        .trim(csv::Trim::All)
        .from_reader(text.as_bytes());
    let unreadable = |error: csv::Error| Error::Lexicon(error.to_string());
    let Some(index) = table
        .headers()
        .map_err(unreadable)?
        .iter()
        .position(|cell| cell.eq_ignore_ascii_case(name))
    else {
        return Ok(None);
    };
    let cell = |row: csv::Result<csv::StringRecord>| {
        let row = row.map_err(unreadable)?;
        match row.get(index).unwrap_or_default() {
            // Otherwise a stray quote would swallow the entries after it without a word.
            cell if cell.contains(['\n', '\r']) => {
                let line = row.position().map_or(0, csv::Position::line);
                Err(Error::Lexicon(format!(
                    "a quote that opens near line {line} is not closed on that line"
                )))
            }
            cell => Ok(cell.to_owned()),
        }
    };
    table
        .records()
        .map(cell)
        .collect::<Result<_, _>>()
        .map(Some)
}
