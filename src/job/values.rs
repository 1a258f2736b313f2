//! How flag values are read and stored.

use std::path::PathBuf;
use std::time::Duration;

use serde::{Serialize, Serializer};

pub fn finite(text: &str) -> Result<f64, String> {
    let number = text
        .trim()
        .parse()
        .ok()
        .filter(|number: &f64| number.is_finite());
    number.ok_or_else(|| "give a number, with a point for decimals".to_owned())
}

pub fn not_negative(text: &str) -> Result<f64, String> {
    finite(text).and_then(|number| {
        if number >= 0.0 {
            Ok(number)
        } else {
            Err("give 0 or more".to_owned())
        }
    })
}

pub fn positive(text: &str) -> Result<f64, String> {
    finite(text).and_then(|number| {
        if number > 0.0 {
            Ok(number)
        } else {
            Err("give more than 0".to_owned())
        }
    })
}

pub fn share(text: &str) -> Result<f64, String> {
    not_negative(text).and_then(|number| {
        if number <= 1.0 {
            Ok(number)
        } else {
            Err("give 0 to 1".to_owned())
        }
    })
}

pub fn count(text: &str) -> Result<usize, String> {
    text.trim()
        .parse()
        .ok()
        .filter(|count| *count > 0)
        .ok_or_else(|| "give a whole number, 1 or more".to_owned())
}

pub fn lower_case(text: &str) -> Result<String, String> {
    Some(text.trim().to_lowercase())
        .filter(|name| !name.is_empty())
        .ok_or_else(|| "give a name".to_owned())
}

pub fn price(text: &str) -> Result<String, String> {
    crate::prices::Price::parse(text).map(|_| text.to_owned())
}

pub fn delimiter(text: &str) -> Result<char, String> {
    crate::dataset::parse_delimiter(text)
        .map(char::from)
        .map_err(|error| error.to_string())
}

/// Seconds as a duration that any clock can add: ten years at most.
pub fn seconds(seconds: f64) -> Duration {
    Duration::from_secs_f64(seconds.clamp(0.0, 3.2e8))
}

pub fn store_paths<S: Serializer>(paths: &[PathBuf], to: S) -> Result<S::Ok, S::Error> {
    to.collect_seq(paths.iter().map(|path| crate::paths::stored(path)))
}

pub fn store_path<S: Serializer>(path: &Option<PathBuf>, to: S) -> Result<S::Ok, S::Error> {
    path.as_deref().map(crate::paths::stored).serialize(to)
}

pub fn store_path_or_blank<S: Serializer>(
    path: &Option<PathBuf>,
    to: S,
) -> Result<S::Ok, S::Error> {
    path.as_deref()
        .map(crate::paths::stored)
        .unwrap_or_default()
        .serialize(to)
}
