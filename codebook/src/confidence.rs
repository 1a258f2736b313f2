//! A model's stated confidence as a probability. What cannot be read for certain is `None`, never a default.

/// A confidence in 0..=1 from a bare number. Above 1 and up to 10, that could be a percentage or a mark out
/// of 5 or 10, so it gives none.
pub fn confidence_of(number: f64) -> Option<f64> {
    if (0.0..=1.0).contains(&number) {
        Some(number.abs())
    } else {
        (number > 10.0 && number <= 100.0).then(|| number / 100.0)
    }
}

/// From `0.85`, `0,85`, `85` or `85%`.
pub(crate) fn from_text(text: &str) -> Option<f64> {
    let number = |digits: &str| digits.trim().replacen(',', ".", 1).parse::<f64>().ok();
    match text.trim().strip_suffix(['%', '％']) {
        Some(percent) => number(percent)
            .filter(|n| (0.0..=100.0).contains(n))
            .map(|n| n.abs() / 100.0),
        None => confidence_of(number(text)?),
    }
}
