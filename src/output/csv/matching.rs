//! Finds the input row for an output row that its ID and text together do not settle: rows have
//! been inserted, a text has been edited, or a spreadsheet has turned `007` into `7`.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use anyhow::Result;

use crate::dataset::{Dataset, number};
use crate::journal::LogReader;
use crate::output::states::{SlotState, SlotStates};

/// An output row in doubt.
pub struct Doubt {
    /// Its number among the output's rows.
    pub line: usize,
    pub id: Box<str>,
    /// Of its text, if the output still has the columns.
    pub hash: Option<u64>,
    pub sample: u32,
    pub state: SlotState,
    pub truth: Box<str>,
}

pub enum Fate {
    Is { row: usize, true_id: Option<String> },
    Changed { row: usize },
    Stray,
}

pub struct Matcher<'a> {
    dataset: &'a Dataset,
    /// Input rows by text hash, sorted, once they are needed.
    by_text: Vec<(u64, usize)>,
    /// By text and sample: how many rows of that text are known to be taken.
    taken: HashMap<(u64, u32), usize>,
    /// By doubted ID: the text that the log says was last asked under it.
    asked: HashMap<Box<str>, u64>,
    /// The doubted texts that the log has. A text that it lacks was altered by a spreadsheet.
    genuine: HashSet<u64>,
    /// Answered input rows that the output seems to lack, by what a spreadsheet makes of their IDs.
    by_spoiled_id: HashMap<String, Vec<(usize, String)>>,
    /// The same rows by text.
    by_lost_text: HashMap<u64, Vec<(usize, String)>>,
}

impl<'a> Matcher<'a> {
    pub fn new(dataset: &'a Dataset) -> Self {
        Self {
            dataset,
            by_text: Vec::new(),
            taken: HashMap::new(),
            asked: HashMap::new(),
            genuine: HashSet::new(),
            by_spoiled_id: HashMap::new(),
            by_lost_text: HashMap::new(),
        }
    }

    /// A matcher for which the "text" of each input row is its entry in `keys`.
    pub fn by_keys(dataset: &'a Dataset, keys: &[u64]) -> Self {
        let mut by_text: Vec<_> = keys.iter().copied().zip(0..).collect();
        by_text.sort_unstable();
        Self {
            by_text,
            ..Self::new(dataset)
        }
    }

    /// Where IDs are row numbers: the first free row with this text.
    pub fn moved(&mut self, hash: Option<u64>, sample: u32, states: &SlotStates) -> Option<usize> {
        let hash = hash.filter(|_| !self.dataset.has_ids())?;
        if self.by_text.is_empty() {
            self.by_text
                .extend((0..self.dataset.len()).map(|row| (self.dataset.text_hash(row), row)));
            self.by_text.sort_unstable();
        }
        let first = self.by_text.partition_point(|(text, _)| *text < hash);
        let taken = self.taken.get(&(hash, sample)).copied().unwrap_or(0);
        let same = self.by_text[first + taken..]
            .iter()
            .take_while(|(text, _)| *text == hash);
        let (passed, (_, row)) = same
            .enumerate()
            .find(|(_, (_, row))| states.is_free(*row, sample))?;
        if passed > 0 {
            self.taken.insert((hash, sample), taken + passed);
        }
        Some(*row)
    }

    /// Reads what the log knows of the rows in doubt.
    pub fn consult(&mut self, log: &Path, doubts: &[Doubt], states: &SlotStates) -> Result<()> {
        if doubts.is_empty() || !log.exists() {
            return Ok(());
        }
        let ids: HashSet<&str> = doubts.iter().map(|doubt| &*doubt.id).collect();
        let texts: HashSet<u64> = doubts.iter().filter_map(|doubt| doubt.hash).collect();
        let mut lost = HashSet::new();
        LogReader::open(log)?.each(|_, entry| {
            let (Some(id), Some(_)) = (entry.example_id, entry.final_prediction) else {
                return;
            };
            let hash = entry.text_hash.map(|hash| hash.0);
            self.genuine
                .extend(hash.filter(|hash| texts.contains(hash)));
            if let Some(hash) = hash.filter(|_| ids.contains(id.as_str())) {
                self.asked.insert(id.as_str().into(), hash);
            }
            if let Some(row) = self
                .dataset
                .position(&id)
                .filter(|_| self.dataset.has_ids())
                && states.is_free(row, entry.sample_index)
                && hash.is_none_or(|hash| hash == self.dataset.text_hash(row))
                && lost.insert(row)
            {
                self.by_spoiled_id
                    .entry(as_spreadsheet(&id))
                    .or_default()
                    .push((row, id.clone()));
                self.by_lost_text
                    .entry(self.dataset.text_hash(row))
                    .or_default()
                    .push((row, id));
            }
        })
    }

    pub fn judge(&mut self, doubt: &Doubt, states: &SlotStates) -> Fate {
        let dataset = self.dataset;
        let named = dataset.position(&doubt.id);
        let asked = self.asked.get(&doubt.id).copied();
        if !dataset.has_ids() {
            let spoiled = doubt.hash.is_some_and(|hash| !self.genuine.contains(&hash));
            return match (
                self.moved(asked.filter(|_| spoiled), doubt.sample, states),
                named,
            ) {
                (Some(row), _) => Fate::Is { row, true_id: None },
                (None, Some(row)) if states.is_free(row, doubt.sample) => Fate::Changed { row },
                (None, _) => Fate::Stray,
            };
        }
        let same_text = |row: usize| doubt.hash.is_none_or(|hash| hash == dataset.text_hash(row));
        let sole = |rows: Option<&Vec<(usize, String)>>, fits: &dyn Fn(usize) -> bool| {
            let mut rows = rows?.iter().filter(|(row, id)| {
                states.is_free(*row, doubt.sample) && fits(*row) && **id != *doubt.id
            });
            let (row, id) = rows.next().filter(|_| rows.next().is_none())?;
            Some(Fate::Is {
                row: *row,
                true_id: Some(id.clone()),
            })
        };
        let alike = self.by_spoiled_id.get(&as_spreadsheet(&doubt.id));
        // An ID that the log has never seen was made by the spreadsheet, whatever became of the text.
        let unknown = || {
            let by_text = doubt.hash.and_then(|hash| self.by_lost_text.get(&hash));
            sole(by_text, &|_| true)
                .or_else(|| sole(alike, &|_| true))
                .filter(|_| asked.is_none())
        };
        sole(alike, &same_text).unwrap_or_else(|| match named {
            Some(row) if same_text(row) || asked == Some(dataset.text_hash(row)) => {
                Fate::Is { row, true_id: None }
            }
            Some(row) => Fate::Changed { row },
            None => unknown().unwrap_or(Fate::Stray),
        })
    }
}

/// An ID as a spreadsheet keeps it, if it looks like a number.
fn as_spreadsheet(id: &str) -> String {
    number(id).map_or_else(|| id.to_lowercase(), |value| value.to_string())
}
