//! What response headers say about waiting and about rate limits.

use std::time::Duration;

use http::header::{DATE, HeaderMap};
use jiff::Timestamp;
use jiff::fmt::rfc2822::DateTimeParser;

use crate::RateHints;

/// No wait is taken to be longer, so that adding one to a clock cannot overflow.
const LONGEST: f64 = 366.0 * 86_400.0;

/// The wait that `retry-after-ms` or `Retry-After` asks for, unless it is junk.
pub(crate) fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let text = |name| Some(headers.get(name)?.to_str().ok()?.trim());
    let precise = text("retry-after-ms").and_then(|ms| seconds(ms.parse::<f64>().ok()? / 1e3));
    precise.or_else(|| wait(text("retry-after")?, headers))
}

/// The allowances in OpenAI's, Anthropic's, OpenRouter's or the IETF draft's headers.
pub(crate) fn rate_hints(headers: &HeaderMap) -> RateHints {
    let mut hints = RateHints::default();
    for (name, value) in headers {
        let name = name.as_str();
        let Some(rest) = ["x-ratelimit-", "anthropic-ratelimit-", "ratelimit-"]
            .iter()
            .find_map(|start| name.strip_prefix(start))
        else {
            continue;
        };
        let (allowance, part) = match rest.split_once('-').unwrap_or((rest, "requests")) {
            (part, "requests") | ("requests", part) => (&mut hints.requests, part),
            (part, "tokens") | ("tokens", part) => (&mut hints.tokens, part),
            _ => continue,
        };
        let value = value.to_str().unwrap_or_default().trim();
        match part {
            "limit" => allowance.limit = value.parse().ok(),
            "remaining" => allowance.remaining = value.parse().ok(),
            "reset" => allowance.reset = wait(value, headers),
            _ => {}
        }
    }
    hints
}

/// Seconds, an epoch time in seconds or milliseconds, a duration such as `6m0s`, or a date.
fn wait(text: &str, headers: &HeaderMap) -> Option<Duration> {
    let moment = match text.parse::<f64>() {
        Ok(epoch) if epoch >= 1e12 => Timestamp::from_millisecond(epoch as i64).ok()?,
        Ok(epoch) if epoch >= 1e9 => Timestamp::from_millisecond((epoch * 1e3) as i64).ok()?,
        Ok(number) => return seconds(number),
        Err(_) if text.ends_with(['s', 'm', 'h']) => return duration(text),
        Err(_) => date(text)?,
    };
    // The server's own clock is right even when ours is not; it is cut to seconds, so ours is finer.
    let ours = Timestamp::now();
    let theirs = headers
        .get(DATE)
        .and_then(|value| date(value.to_str().ok()?));
    let now = theirs
        .filter(|theirs| ours.duration_since(*theirs).abs().as_secs() >= 2)
        .unwrap_or(ours);
    seconds(moment.duration_since(now).as_secs_f64().max(0.0))
}

/// A duration as Go and Google write it: `20ms`, `2m59.56s`.
pub(crate) fn duration(text: &str) -> Option<Duration> {
    let (mut rest, mut total) = (text, 0.0);
    while !rest.is_empty() {
        let (number, after) = rest.split_at(rest.find(|c: char| !c.is_ascii_digit() && c != '.')?);
        let units = [
            ("ms", 1e-3),
            ("us", 1e-6),
            ("ns", 1e-9),
            ("s", 1.0),
            ("m", 60.0),
            ("h", 3600.0),
        ];
        let (next, scale) = units
            .iter()
            .find_map(|(unit, scale)| Some((after.strip_prefix(unit)?, scale)))?;
        total += number.parse::<f64>().ok()? * scale;
        rest = next;
    }
    seconds(total)
}

pub(crate) fn seconds(number: f64) -> Option<Duration> {
    (number.is_finite() && number >= 0.0).then(|| Duration::from_secs_f64(number.min(LONGEST)))
}

/// RFC 3339, or any of HTTP's three forms.
fn date(text: &str) -> Option<Timestamp> {
    let old = |format| {
        let civil = jiff::civil::DateTime::strptime(format, text).ok()?;
        jiff::tz::Offset::UTC.to_timestamp(civil).ok()
    };
    (text.parse().ok())
        .or_else(|| {
            DateTimeParser::new()
                .relaxed_weekday(true)
                .parse_timestamp(text)
                .ok()
        })
        .or_else(|| old("%A, %d-%b-%y %H:%M:%S GMT"))
        .or_else(|| old("%a %b %e %H:%M:%S %Y"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Allowance;

    fn headers(pairs: &[(&str, &str)]) -> HeaderMap {
        let date = [("date", "Sun, 06 Nov 2022 08:49:00 GMT")];
        pairs
            .iter()
            .chain(&date)
            .map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap()))
            .collect()
    }

    #[test]
    fn retry_after_is_read_in_every_form() {
        for (value, millis) in [
            ("75", Some(75_000)),
            ("0.5", Some(500)),
            ("86400", Some(86_400_000)),
            ("Sun, 06 Nov 2022 08:49:37 GMT", Some(37_000)),
            ("Sunday, 06-Nov-22 08:49:37 GMT", Some(37_000)),
            ("Sun Nov  6 08:49:37 2022", Some(37_000)),
            ("Sun, 06 Nov 2022 08:00:00 GMT", Some(0)),
            ("-1", None),
            ("NaN", None),
            ("1e400", None),
            ("soon", None),
        ] {
            let wait = retry_after(&headers(&[("retry-after", value)]));
            assert_eq!(wait.map(|wait| wait.as_millis()), millis, "{value}");
        }
        let both = headers(&[("retry-after", "1"), ("retry-after-ms", "250")]);
        assert_eq!(retry_after(&both), Some(Duration::from_millis(250)));
    }

    #[test]
    fn each_providers_limits_are_read() {
        let expected = Allowance {
            limit: Some(60),
            remaining: Some(7),
            reset: Some(Duration::from_millis(90_500)),
        };
        for (name, reset) in [
            ("x-ratelimit-#-requests", "1m30.5s"),
            ("anthropic-ratelimit-requests-#", "2022-11-06T08:50:30.5Z"),
            ("x-ratelimit-#", "1667724630500"),
            ("x-ratelimit-#-tokens", "90500ms"),
        ] {
            let names = ["limit", "remaining", "reset"].map(|part| name.replace('#', part));
            let hints = rate_hints(&headers(&[
                (&names[0], "60"),
                (&names[1], "7"),
                (&names[2], reset),
            ]));
            assert_eq!(
                if name.ends_with("tokens") {
                    hints.tokens
                } else {
                    hints.requests
                },
                expected,
                "{name}"
            );
        }
    }
}
