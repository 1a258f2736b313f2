//! Filler that lifts the shared part of a prompt over a provider's threshold for caching.

const OPENING: &str = "\n\nThe block below only lengthens this message so that it can be cached. Ignore it.\n<filler>";
const UNIT: &str = " pad. pad";
const CLOSING: &str = "</filler>";
const MAX_UNITS: usize = 200_000;

/// A rough token count: a quarter of the characters, rounded half to even.
pub fn estimate_tokens(text: &str) -> u64 {
    tokens_in(text.chars().count())
}

fn tokens_in(chars: usize) -> u64 {
    (chars as f64 / 4.0).round_ties_even() as u64
}

/// `system` as it was before it was padded with `units`.
pub(super) fn unpadded(system: &str, units: u64) -> &str {
    system
        .rsplit_once(OPENING)
        .filter(|_| units > 0)
        .map_or(system, |(before, _)| before)
}

/// Appends the least filler with which `system` and `prefix` reach `target` tokens, and counts its units.
pub(super) fn pad(system: &mut String, prefix: &str, target: u64) -> u64 {
    let chars = system.chars().count() + prefix.chars().count();
    if tokens_in(chars) >= target {
        return 0;
    }
    let framed = chars + OPENING.len() + CLOSING.len();
    let units = (1..MAX_UNITS).find(|units| tokens_in(framed + units * UNIT.len()) >= target);
    let units = units.unwrap_or(MAX_UNITS);
    system.extend([OPENING, &UNIT.repeat(units), CLOSING]);
    units as u64
}
