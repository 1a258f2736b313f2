//! The probability of a label's own tokens.

use std::ops::Range;

use labelmill_providers::TokenLogprob;

use crate::{LabelSet, reply};

/// Sums the tokens that hold a byte of `label`, as the model wrote it.
///
/// Tokens need not join up to the reply's text (a server may drop a fence or the thinking), so the answer is
/// looked for afresh in their own bytes. If it is not the same label there, the figure is unknown.
pub(crate) fn of_label(
    tokens: &[TokenLogprob],
    label: &str,
    labels: Option<&LabelSet>,
) -> Option<f64> {
    if tokens.is_empty() {
        return None;
    }
    let bytes: Vec<u8> = tokens
        .iter()
        .flat_map(|token| &token.bytes)
        .copied()
        .collect();
    // Each invalid byte becomes one character, so that offsets hold.
    let mut text = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        text.push_str(chunk.valid());
        text.extend(chunk.invalid().iter().map(|_| '\u{1a}'));
    }
    let span = reply::find(&text, labels)
        .ok()
        .filter(|found| found.prediction.label == label)?
        .label_span;
    of_span(tokens, span)
}

/// Sums the tokens of the last place where `answer` stands.
pub(crate) fn of_last(tokens: &[TokenLogprob], answer: &str) -> Option<f64> {
    let bytes: Vec<u8> = tokens
        .iter()
        .flat_map(|token| &token.bytes)
        .copied()
        .collect();
    let start = memchr::memmem::rfind(&bytes, answer.as_bytes())?;
    of_span(tokens, start..start + answer.len())
}

fn of_span(tokens: &[TokenLogprob], span: Range<usize>) -> Option<f64> {
    let mut end = 0;
    let own = tokens.iter().filter(|token| {
        let start = end;
        end += token.bytes.len();
        start < span.end && end > span.start
    });
    let sum: f64 = own.map(|token| token.logprob).sum::<Option<f64>>()?;
    sum.is_finite().then(|| sum.min(0.0))
}
