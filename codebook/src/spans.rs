//! Finds a quotation in a text, allowing for white space, typographic marks and case.

use unicode_normalization::char::decompose_canonical;

use crate::Span;

/// A text in which quotations are looked for.
pub(crate) struct Passages<'a> {
    text: &'a str,
    /// With case kept, and without.
    forms: [Evened; 2],
}

/// A text with its differences evened out.
struct Evened {
    text: String,
    /// For each byte, the code point of the original that it comes from.
    origins: Vec<u32>,
}

impl Evened {
    fn new(original: &str, ignores_case: bool) -> Self {
        let (mut text, mut origins) = (String::new(), Vec::new());
        for (origin, letter) in (0..).zip(original.chars()) {
            match letter {
                '\u{ad}' | '\u{200b}' | '\u{feff}' => {}
                '‘' | '’' | '‚' | '‛' | '´' | '`' | 'ʼ' => text.push('\''),
                '“' | '”' | '„' | '‟' | '«' | '»' => text.push('"'),
                '‐' | '‑' | '–' | '—' | '−' => text.push('-'),
                '…' => text.push_str("..."),
                space if space.is_whitespace() && text.ends_with(' ') => {}
                space if space.is_whitespace() => text.push(' '),
                _ if ignores_case => {
                    decompose_canonical(letter, |part| text.extend(part.to_lowercase()))
                }
                _ => decompose_canonical(letter, |part| text.push(part)),
            }
            origins.resize(text.len(), origin);
        }
        Self { text, origins }
    }
}

impl<'a> Passages<'a> {
    pub fn new(text: &'a str) -> Self {
        let forms = [false, true].map(|ignores_case| Evened::new(text, ignores_case));
        Self { text, forms }
    }

    /// The passage that `quote` means. Where the text has it more than once, that is the first which is whole
    /// words and not among `taken` with the same label.
    pub fn find(&self, quote: &str, label: &str, taken: &[Span]) -> Option<Span> {
        let (start, end) = [false, true].into_iter().find_map(|ignores_case| {
            let Evened { text, origins } = &self.forms[usize::from(ignores_case)];
            let quote = Evened::new(quote.trim(), ignores_case).text;
            let places = text.match_indices(&quote).filter(|_| !quote.is_empty());
            let ranked = places.map(|(from, _)| {
                let to = from + quote.len();
                let range = (origins[from] as usize, origins[to - 1] as usize + 1);
                let splits_a_word = text[..from].ends_with(char::is_alphanumeric)
                    || text[to..].starts_with(char::is_alphanumeric);
                let is_same = |span: &Span| (span.start, span.end) == range && span.label == label;
                (splits_a_word, taken.iter().any(is_same), range)
            });
            ranked.min().map(|(.., range)| range)
        })?;
        Some(span_of(self.text, start, end, label))
    }
}

/// The passage between two code points.
pub(crate) fn span_of(text: &str, start: usize, end: usize, label: &str) -> Span {
    Span {
        start,
        end,
        label: label.to_owned(),
        quote: text.chars().take(end).skip(start).collect(),
    }
}
