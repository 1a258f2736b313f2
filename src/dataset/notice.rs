//! Notices about a file, shown once however often the file is read.

use std::collections::BTreeSet;
use std::fmt::{self, Display};
use std::path::Path;
use std::sync::{Mutex, PoisonError};

static SHOWN: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());

pub fn warn(path: &Path, message: impl Display) {
    let text = format!("{}: {message}", path.display());
    if SHOWN
        .lock()
        .unwrap_or_else(PoisonError::into_inner)
        .insert(text.clone())
    {
        tracing::warn!("{text}");
    }
}

/// Counts the rows that share a peculiarity, and keeps the lines of the first few.
#[derive(Default)]
pub struct Tally {
    count: usize,
    lines: Vec<u64>,
}

impl Tally {
    pub fn add(&mut self, line: u64) {
        self.count += 1;
        if self.lines.len() < 5 {
            self.lines.push(line);
        }
    }

    pub fn count(&self) -> usize {
        self.count
    }

    pub fn is_empty(&self) -> bool {
        self.count == 0
    }

    pub fn warn(&self, path: &Path, what: &str) {
        if !self.is_empty() {
            warn(path, format_args!("{self}: {what}"));
        }
    }
}

impl Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let lines = self
            .lines
            .iter()
            .map(u64::to_string)
            .collect::<Vec<_>>()
            .join(", ");
        match self.count - self.lines.len() {
            0 if self.count == 1 => write!(f, "line {lines}"),
            0 => write!(f, "lines {lines}"),
            more => write!(f, "lines {lines} and {more} more"),
        }
    }
}

/// A user's text in quotes, cut to fit a message.
pub fn quote(text: &str) -> String {
    let mut shown: String = text
        .chars()
        .take(40)
        .map(|c| if c.is_control() { ' ' } else { c })
        .collect();
    if text.chars().nth(40).is_some() {
        shown.push('…');
    }
    format!("\"{shown}\"")
}

/// The first few of some names, for a message.
pub fn list<'a>(names: impl IntoIterator<Item = &'a String>) -> String {
    let mut names = names.into_iter();
    let shown = names
        .by_ref()
        .take(20)
        .map(|name| quote(name))
        .collect::<Vec<_>>()
        .join(", ");
    match names.count() {
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}

/// All that was shown about a file.
#[cfg(test)]
pub fn shown(path: &Path) -> String {
    let start = format!("{}: ", path.display());
    let shown = SHOWN.lock().unwrap_or_else(PoisonError::into_inner);
    shown
        .iter()
        .filter_map(|text| text.strip_prefix(&start))
        .collect::<Vec<_>>()
        .join("\n")
}
