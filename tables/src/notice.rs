//! Notices about a file's content, and the words that messages share.

use std::fmt::{self, Display};
use std::path::Path;

/// The `tracing` target of these notices. A file gives the same ones each time that it is read, so a subscriber
/// should show each text with this target once.
pub const TARGET: &str = "labelmill_tables::notice";

/// Reports something odd about the file at `path`.
pub fn warn(path: &Path, message: impl Display) {
    tracing::warn!(target: TARGET, "{}: {message}", path.display());
}

/// Counts the rows that share a peculiarity, and keeps the lines of the first few.
#[derive(Default)]
pub struct Lines {
    count: usize,
    lines: Vec<u64>,
}

impl Lines {
    /// Counts the row on `line`.
    pub fn add(&mut self, line: u64) {
        self.count += 1;
        if self.lines.len() < 5 {
            self.lines.push(line);
        }
    }

    /// How many rows were counted.
    pub fn count(&self) -> usize {
        self.count
    }

    /// Whether no row was counted.
    pub fn is_empty(&self) -> bool {
        self.count == 0
    }

    /// Reports `what` about these lines, if there are any.
    pub fn warn(&self, path: &Path, what: &str) {
        if !self.is_empty() {
            warn(path, format_args!("{self}: {what}"));
        }
    }
}

impl Display for Lines {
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
    let mut names = names.into_iter().filter(|name| !name.is_empty());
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
