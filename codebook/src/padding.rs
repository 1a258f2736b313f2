//! The start of every request, and the filler that lifts it over a provider's threshold for caching.

use std::sync::Arc;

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

/// A task's system message, and the size of all that comes before a row.
#[derive(Clone, Debug)]
pub struct Preamble {
    system: Arc<str>,
    unpadded_system: String,
    /// How many units of filler the system message ends with.
    pub padding_units: u64,
    /// The estimated size of everything before the row.
    pub shared_tokens: u64,
    /// The same without the filler.
    pub unpadded_tokens: u64,
}

impl Preamble {
    /// `prefix` starts the user message. With filler, both reach `target_tokens`.
    pub fn new(unpadded_system: String, prefix: &str, target_tokens: u64) -> Self {
        let size = |system: &str| estimate_tokens(&[system, prefix].concat());
        let mut system = unpadded_system.clone();
        Self {
            padding_units: pad(&mut system, prefix, target_tokens),
            shared_tokens: size(&system),
            unpadded_tokens: size(&unpadded_system),
            system: system.into(),
            unpadded_system,
        }
    }

    /// The system message as it is sent.
    pub fn system(&self) -> Arc<str> {
        Arc::clone(&self.system)
    }

    /// The system message with the filler that makes it `tokens` long by itself.
    pub fn system_padded_to(&self, tokens: u64) -> String {
        let mut system = self.unpadded_system.clone();
        pad(&mut system, "", tokens);
        system
    }
}

/// Appends the least filler with which `system` and `prefix` reach `target` tokens, and counts its units.
fn pad(system: &mut String, prefix: &str, target: u64) -> u64 {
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
