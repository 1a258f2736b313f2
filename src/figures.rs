//! Single values as people read them. What is undefined is `n/a`.

use serde_json::Value;

const UNDEFINED: &str = "n/a";

/// `0.762`
pub fn score(value: &Value) -> String {
    value.as_f64().map_or(UNDEFINED.into(), |value| format!("{value:.3}"))
}

/// `0.549 to 0.894`
pub fn interval(value: &Value) -> String {
    if value.is_array() { format!("{} to {}", score(&value[0]), score(&value[1])) } else { UNDEFINED.into() }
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

/// [`count`] of a JSON number.
pub fn whole(value: &Value) -> String {
    value.as_u64().map_or(UNDEFINED.into(), count)
}

/// `1 row`, `12,345 rows`
pub fn counted(number: u64, noun: &str) -> String {
    format!("{} {noun}{}", count(number), if number == 1 { "" } else { "s" })
}

/// `$12.30`, or `$0.0042` where cents would hide it.
pub fn dollars(value: &Value) -> String {
    match value.as_f64() {
        None => UNDEFINED.into(),
        Some(usd) if usd == 0.0 || usd >= 1.0 => format!("${usd:.2}"),
        Some(usd) if usd >= 0.001 => format!("${usd:.4}"),
        Some(usd) => format!("${usd:.6}"),
    }
}

/// `00ff`
pub fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

/// As `7s`, `2m 05s` or `1d 02h 03m 04s`.
pub fn human_duration(seconds: f64) -> String {
    let whole = seconds.round() as u64;
    match (whole / 86_400, whole / 3600 % 24, whole / 60 % 60, whole % 60) {
        (0, 0, 0, s) => format!("{s}s"),
        (0, 0, m, s) => format!("{m}m {s:02}s"),
        (0, h, m, s) => format!("{h}h {m:02}m {s:02}s"),
        (d, h, m, s) => format!("{d}d {h:02}h {m:02}m {s:02}s"),
    }
}
