//! A model's stated confidence as a probability. What cannot be read for certain is `None`, never a default.

use crate::record::confidence_of;

/// From `0.85`, `0,85`, `85` or `85%`.
pub(super) fn from_text(text: &str) -> Option<f64> {
    let number = |digits: &str| digits.trim().replacen(',', ".", 1).parse::<f64>().ok();
    match text.trim().strip_suffix(['%', '％']) {
        Some(percent) => number(percent)
            .filter(|n| (0.0..=100.0).contains(n))
            .map(|n| n.abs() / 100.0),
        None => confidence_of(number(text)?),
    }
}
