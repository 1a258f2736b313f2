//! The parts of a long text.

use std::ops::Range;
use std::str::FromStr;

use unicode_segmentation::UnicodeSegmentation;

/// A full stop after one of these ends no sentence.
const ABBREVIATIONS: [&str; 16] = [
    "Mr", "Mrs", "Ms", "Dr", "Prof", "St", "Sen", "Rep", "Gov", "Gen", "vs", "Fig", "e.g", "i.e",
    "cf", "z.B",
];

/// Where a text is cut.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Split {
    /// At blank lines or, in a text that has none, at line breaks that do not fall inside a sentence.
    Paragraph,
    /// By Unicode's rules for sentences.
    Sentence,
    /// After every so many words.
    Words(usize),
}

impl FromStr for Split {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match (
            text.trim().to_lowercase().trim_end_matches('s'),
            text.trim().parse(),
        ) {
            ("paragraph", _) => Ok(Self::Paragraph),
            ("sentence", _) => Ok(Self::Sentence),
            (_, Ok(words @ 1..)) => Ok(Self::Words(words)),
            _ => Err("give paragraph, sentence or a number of words"),
        }
    }
}

impl Split {
    /// Each part without the space around it, and its place in code points.
    pub fn parts(self, text: &str) -> Vec<(Range<usize>, &str)> {
        let mut cuts = match self {
            Self::Paragraph => paragraph_starts(text),
            Self::Sentence => sentence_starts(text),
            Self::Words(count) => {
                // A cut before a word with no space before it would part it from its opening quote.
                let start = |(at, _): (usize, &str)| match text[..at].char_indices().next_back() {
                    Some((mark, '"' | '“' | '„' | '«' | '‘' | '(' | '[')) => mark,
                    _ => at,
                };
                text.unicode_word_indices()
                    .step_by(count)
                    .skip(1)
                    .map(start)
                    .collect()
            }
        };
        cuts.push(text.len());
        let (mut parts, mut from, mut position) = (Vec::new(), 0, 0);
        for to in cuts {
            let (piece, length) = (&text[from..to], |text: &str| text.chars().count());
            let start = position + length(piece) - length(piece.trim_start());
            if !piece.trim().is_empty() {
                parts.push((start..start + length(piece.trim()), piece.trim()));
            }
            position += length(piece);
            from = to;
        }
        parts
    }
}

fn paragraph_starts(text: &str) -> Vec<usize> {
    let has_blank_lines = text.trim().lines().any(|line| line.trim().is_empty());
    let (mut starts, mut at) = (Vec::new(), 0);
    for line in text.split_inclusive('\n') {
        at += line.len();
        let is_end = match has_blank_lines {
            true => line.trim().is_empty(),
            false => !text[at..].starts_with(char::is_lowercase),
        };
        if is_end {
            starts.push(at);
        }
    }
    starts
}

fn sentence_starts(text: &str) -> Vec<usize> {
    let (mut starts, mut from) = (Vec::new(), 0);
    for to in paragraph_starts(text).into_iter().chain([text.len()]) {
        // Inside a paragraph, a line break is only the edge of the page.
        let paragraph = text[from..to].replace(['\n', '\r'], " ");
        for (at, sentence) in paragraph.split_sentence_bound_indices() {
            let last_word = sentence.split_whitespace().next_back().unwrap_or_default();
            let goes_on = last_word.strip_suffix('.').is_some_and(|word| {
                let is_initial = word != "I"
                    && word.chars().count() == 1
                    && word.starts_with(char::is_uppercase);
                is_initial || ABBREVIATIONS.contains(&word.trim_start_matches('('))
            });
            if !goes_on {
                starts.push(from + at + sentence.len());
            }
        }
        starts.push(to);
        from = to;
    }
    starts
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parts_keep_their_places_in_code_points() {
        let text = "Dr. Žák met J. Li\nin town. “Why?”\r\n\r\n  Nobody knew.";
        for (split, expected) in [
            (
                "paragraph",
                &["Dr. Žák met J. Li\nin town. “Why?”", "Nobody knew."][..],
            ),
            (
                "sentence",
                &["Dr. Žák met J. Li\nin town.", "“Why?”", "Nobody knew."],
            ),
            (
                "7",
                &[
                    "Dr. Žák met J. Li\nin town.",
                    "“Why?”\r\n\r\n  Nobody knew.",
                ],
            ),
        ] {
            let parts = split.parse::<Split>().unwrap().parts(text);
            assert_eq!(
                parts.iter().map(|(_, part)| *part).collect::<Vec<_>>(),
                expected
            );
            for (place, part) in parts {
                assert_eq!(
                    text.chars()
                        .take(place.end)
                        .skip(place.start)
                        .collect::<String>(),
                    part
                );
            }
        }
    }
}
