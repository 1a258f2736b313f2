//! Single values as people read them. What is undefined is `n/a`.

use serde_json::Value;

const UNDEFINED: &str = "n/a";

/// A number that may be undefined.
pub(crate) trait Figure {
    fn number(self) -> Option<f64>;
}

impl Figure for Option<f64> {
    fn number(self) -> Option<f64> {
        self
    }
}

impl Figure for &Value {
    fn number(self) -> Option<f64> {
        self.as_f64()
    }
}

/// A number unrounded, as JSON writes it; nothing if it is undefined.
pub(crate) fn unrounded(number: Option<impl Into<Value>>) -> String {
    number
        .map(|number| number.into().to_string())
        .unwrap_or_default()
}

/// `0.762`
pub(crate) fn score(value: impl Figure) -> String {
    value.number().map_or(UNDEFINED.into(), three_places)
}

/// Never `-0.000`.
fn three_places(value: f64) -> String {
    format!("{:.3}", if value.abs() < 0.0005 { 0.0 } else { value })
}

/// `0.549 to 0.894`
pub(crate) fn range(ends: Option<[f64; 2]>) -> String {
    ends.map_or(UNDEFINED.into(), |[low, high]| {
        format!("{} to {}", three_places(low), three_places(high))
    })
}

/// `0.042`, or `<0.001`
pub(crate) fn p_value(p: Option<f64>) -> String {
    if p.is_some_and(|p| p < 0.001) {
        "<0.001".into()
    } else {
        score(p)
    }
}

/// The name of a group, which may be the empty text.
pub(crate) fn group_name(name: &str) -> String {
    if name.is_empty() {
        "(blank)".into()
    } else {
        name.into()
    }
}

/// `76%`. Only none is 0% and only all is 100%.
pub fn percent(share: f64) -> String {
    match share * 100.0 {
        almost if (99.5..100.0).contains(&almost) => format!("{:.1}%", almost.min(99.9)),
        barely if barely > 0.0 && barely < 1.0 => format!("{:.1}%", barely.max(0.1)),
        other => format!("{other:.0}%"),
    }
}

/// `12,345`
pub fn count(number: u64) -> String {
    match number {
        0..1000 => number.to_string(),
        _ => format!("{},{:03}", count(number / 1000), number % 1000),
    }
}

/// `1 row`, `12,345 rows`
pub fn counted(number: u64, noun: &str) -> String {
    format!(
        "{} {noun}{}",
        count(number),
        if number == 1 { "" } else { "s" }
    )
}

/// `$12.30`, or `$0.0042` where cents would hide it.
pub(crate) fn dollars(value: &Value) -> String {
    match value.as_f64() {
        None => UNDEFINED.into(),
        Some(usd) if usd == 0.0 || usd >= 1.0 => format!("${usd:.2}"),
        Some(usd) if usd >= 0.001 => format!("${usd:.4}"),
        Some(usd) => format!("${usd:.6}"),
    }
}

/// `00ff`
pub(crate) fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

/// As `7s`, `2m 05s` or `1d 02h 03m 04s`.
pub fn human_duration(seconds: f64) -> String {
    let whole = seconds.round() as u64;
    match (
        whole / 86_400,
        whole / 3600 % 24,
        whole / 60 % 60,
        whole % 60,
    ) {
        (0, 0, 0, s) => format!("{s}s"),
        (0, 0, m, s) => format!("{m}m {s:02}s"),
        (0, h, m, s) => format!("{h}h {m:02}m {s:02}s"),
        (d, h, m, s) => format!("{d}d {h:02}h {m:02}m {s:02}s"),
    }
}

/// `a, b, c`; past eight names, `… and 5 more`.
pub(crate) fn some_of(names: &[&str]) -> String {
    match names.split_at_checked(8) {
        Some((first, rest @ [_, ..])) => format!("{} and {} more", first.join(", "), rest.len()),
        _ => names.join(", "),
    }
}

/// `text` in at most `most` characters, the last of them `…` if it is cut.
pub(crate) fn shortened(text: &str, most: usize) -> String {
    match text.chars().nth(most) {
        Some(_) => text
            .chars()
            .take(most.saturating_sub(1))
            .chain(['…'])
            .collect(),
        None => text.into(),
    }
}
/// Text without the control codes that a terminal would obey; line breaks and tabs stay.
pub fn printable(text: &str) -> std::borrow::Cow<'_, str> {
    let harmful = |c: char| c.is_control() && c != '\n' && c != '\t';
    if text.contains(harmful) {
        text.replace(harmful, "").into()
    } else {
        text.into()
    }
}
