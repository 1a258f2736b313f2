//! The closed set of labels that a run allows.

use std::collections::HashMap;

use anyhow::{Result, bail, ensure};

use crate::{UNCLASSIFIED, nfc};

/// The allowed labels, in the user's order and spelling, and `unclassified`.
#[derive(Clone, Debug, Default)]
pub struct LabelSet {
    /// Label and definition.
    entries: Vec<(String, String)>,
    /// By NFC form.
    exact: HashMap<String, usize>,
    /// By [`loose_key`]; `None` where several labels share one.
    loose: HashMap<String, Option<usize>>,
}

impl LabelSet {
    /// Changes with any label or definition.
    pub fn digest(&self) -> String {
        let lines: String = self
            .entries()
            .map(|(label, definition)| format!("{label}\t{definition}\n"))
            .collect();
        format!("{:016x}", xxhash_rust::xxh3::xxh3_64(lines.as_bytes()))
    }

    /// From `a,b,c`.
    pub fn from_list(list: &str) -> Result<Self> {
        Self::from_labels(list.split(','))
    }

    /// Blanks and repeats are skipped.
    pub fn from_labels(labels: impl IntoIterator<Item = impl AsRef<str>>) -> Result<Self> {
        let mut set = Self::default();
        for label in labels {
            set.add(label.as_ref().trim(), "");
        }
        set.finish()
    }

    /// From a label on each line, with an optional tab and definition.
    pub fn from_codebook(text: &str) -> Result<Self> {
        let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n");
        let mut set = Self::default();
        for (line, number) in text.split(['\n', '\r']).zip(1..) {
            // A list copied from a chat comes in a code fence.
            if line.starts_with("```") {
                continue;
            }
            let (label, definition) = line.split_once('\t').unwrap_or((line, ""));
            let (label, definition) = (label.trim(), definition.trim());
            if label.is_empty() && !definition.is_empty() {
                bail!(
                    "line {number} starts with a tab; write the label first, then a tab and its definition"
                );
            }
            if set
                .exact
                .get(&*nfc(label))
                .is_some_and(|&earlier| set.entries[earlier].1 != definition)
            {
                bail!(
                    "line {number} defines the label {label:?} a second time; keep one of the two lines"
                );
            }
            set.add(label, definition);
        }
        set.finish()
    }

    fn add(&mut self, label: &str, definition: &str) {
        let key = nfc(label);
        if label.is_empty() || self.exact.contains_key(&*key) {
            return;
        }
        let index = self.entries.len();
        self.loose
            .entry(loose_key(&key))
            .and_modify(|shared| *shared = None)
            .or_insert(Some(index));
        self.exact.insert(key.into_owned(), index);
        self.entries.push((label.to_owned(), definition.to_owned()));
    }

    fn finish(mut self) -> Result<Self> {
        ensure!(
            !self.entries.is_empty(),
            "the label set is empty; give --label_set at least one label"
        );
        if !self.loose.contains_key(UNCLASSIFIED) {
            self.add(UNCLASSIFIED, "");
        }
        Ok(self)
    }

    /// Each label with its definition, which may be empty.
    pub fn entries(&self) -> impl Iterator<Item = (&str, &str)> {
        self.entries
            .iter()
            .map(|(label, definition)| (label.as_str(), definition.as_str()))
    }

    /// The one label that `answer` means, whatever its case and with or without a full stop.
    pub fn find(&self, answer: &str) -> Option<&str> {
        let answer = nfc(answer);
        let exact = self
            .exact
            .get(&*answer)
            .or_else(|| self.exact.get(without_stop(&answer)));
        let index = exact
            .copied()
            .or_else(|| *self.loose.get(&loose_key(&answer))?)?;
        Some(&self.entries[index].0)
    }
}

fn loose_key(label: &str) -> String {
    without_stop(label).to_lowercase()
}

/// Labels such as `.` and `...` keep theirs.
fn without_stop(label: &str) -> &str {
    label
        .strip_suffix(['.', '。'])
        .filter(|rest| !rest.is_empty() && !rest.ends_with('.'))
        .unwrap_or(label)
}
