//! A column of gold cells as labels, with a count of what was no label.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Result, ensure};
use labelmill_stats::FastMap;

use super::notice::quote;
use crate::figures::{counted, some_of};
use crate::record::{UNCLASSIFIED, UnknownGold};
use labelmill_codebook::gold_cell::{GoldCell, GoldReader, is_boolean, is_program_mark};

/// What gold cells are matched to.
#[derive(Clone, Debug, Default)]
pub struct GoldRules {
    /// `None` if any text can be a label.
    pub label_set: Option<Vec<String>>,
    /// `None` refuses gold that the label set lacks.
    pub unknown: Option<UnknownGold>,
}

/// Reads gold cells, each distinct one once.
#[derive(Default)]
pub struct GoldLabels {
    reader: GoldReader,
    is_closed: bool,
    ignores_case: bool,
    unknown: Option<UnknownGold>,
    cells: FastMap<Box<str>, Meaning>,
}

#[derive(Clone, PartialEq)]
enum Kind {
    Label,
    Missing,
    Unknown,
}

struct Meaning {
    kind: Kind,
    /// Empty for no gold.
    label: String,
    rows: u64,
}

impl GoldLabels {
    /// `None` if the rules have no label set.
    pub fn closed(rules: &GoldRules) -> Option<Self> {
        let mut labels = rules.label_set.clone()?;
        if !labels
            .iter()
            .any(|label| label.eq_ignore_ascii_case(UNCLASSIFIED))
        {
            labels.push(UNCLASSIFIED.to_owned());
        }
        Some(Self {
            reader: GoldReader::new(labels),
            is_closed: true,
            ignores_case: true,
            unknown: rules.unknown,
            ..Self::default()
        })
    }

    /// With no label set, a cell that is none of the labels `seen` is a label of its own. Case can be all that
    /// tells two lemmas apart, so it counts unless `ignores_case`.
    pub fn open(seen: impl IntoIterator<Item = String>, ignores_case: bool) -> Self {
        Self {
            reader: GoldReader::new(seen),
            ignores_case,
            ..Self::default()
        }
    }

    /// Reads a cell that stands in `rows` more rows, and gives its label, which is empty for no gold.
    pub fn read(&mut self, cell: &str, rows: u64) -> &str {
        if cell.is_empty() {
            return "";
        }
        match self.cells.get_mut(cell) {
            Some(known) => known.rows += rows,
            None => {
                let (kind, label) = self.meaning(cell);
                let meaning = Meaning {
                    kind,
                    label: label.to_owned(),
                    rows,
                };
                self.cells.insert(cell.into(), meaning);
            }
        }
        &self.cells[cell].label
    }

    fn meaning<'a>(&'a self, cell: &'a str) -> (Kind, &'a str) {
        let is_respelt = |label: &str| {
            let is_word = |text: &str| text.starts_with(char::is_alphabetic) && !is_boolean(text);
            label == cell || self.ignores_case || !(is_word(cell) && is_word(label))
        };
        match self.reader.read(cell) {
            GoldCell::Label(label) if is_respelt(label) => (Kind::Label, label),
            GoldCell::Missing if self.is_closed => (Kind::Missing, ""),
            _ if !self.is_closed && is_program_mark(cell) => (Kind::Missing, ""),
            _ if !self.is_closed => (Kind::Label, cell),
            _ if self.unknown == Some(UnknownGold::Skip) => (Kind::Unknown, ""),
            _ => (Kind::Unknown, cell),
        }
    }

    /// The cells of one kind with their counts, commonest first.
    fn listed(&self, kind: Kind) -> Option<String> {
        let counted_cells = self
            .cells
            .iter()
            .filter(|(_, meaning)| meaning.kind == kind && meaning.rows > 0);
        let cells: BTreeMap<_, _> = counted_cells
            .map(|(cell, meaning)| {
                (
                    (std::cmp::Reverse(meaning.rows), cell),
                    format!("{} ({})", quote(cell), counted(meaning.rows, "row")),
                )
            })
            .collect();
        let cells: Vec<&str> = cells.values().map(String::as_str).collect();
        (!cells.is_empty()).then(|| some_of(&cells))
    }

    /// Refuses gold that the label set lacks, unless the user has said what it means.
    pub fn check(&self, file: &Path) -> Result<()> {
        let cells = self
            .listed(Kind::Unknown)
            .filter(|_| self.unknown.is_none());
        if cells.is_some() {
            let labels = self.cells.values().map(|meaning| meaning.label.as_str());
            refuse_lists(file, &labels.collect::<Vec<_>>())?;
        }
        ensure!(
            cells.is_none(),
            "{}: the label set lacks these gold labels: {}. Correct them, add them to --label_set, or say what they \
             mean: --unknown_gold skip leaves their rows unscored, and --unknown_gold wrong counts them as mistakes",
            file.display(),
            cells.unwrap_or_default()
        );
        Ok(())
    }

    /// Sentences on the cells that were not taken as labels.
    pub fn notes(&self) -> Vec<String> {
        let missing = self.listed(Kind::Missing).map(|cells| {
            format!("Read as missing values, not as gold labels: {cells}. If one is a label, name it in --label_set.")
        });
        let fate = if self.unknown == Some(UnknownGold::Skip) {
            "skipped"
        } else {
            "counted as mistakes"
        };
        let unknown = self
            .listed(Kind::Unknown)
            .map(|cells| format!("Gold labels outside the label set, {fate}: {cells}."));
        missing.into_iter().chain(unknown).collect()
    }
}

/// Refuses a column whose distinct cells are plainly lists of labels: as whole strings they would score far too low.
/// A tag such as `Case=Nom|Number=Sing` is no list unless its parts are also cells of their own.
pub fn refuse_lists(file: &Path, cells: &[&str]) -> Result<()> {
    let known: std::collections::HashSet<&str> = cells.iter().copied().collect();
    let is_list = |cell: &&&str| {
        let is_bracketed = (cell.starts_with("[\"") || cell.starts_with("['"))
            && cell.ends_with(']')
            && cell.contains(',');
        let is_label = |part: &str| !part.trim().is_empty() && known.contains(part.trim());
        let is_joined = |mark: char| cell.contains(mark) && cell.split(mark).all(is_label);
        is_bracketed
            || is_joined(';')
            || is_joined('|')
            || is_joined(',') && super::number(cell).is_none()
    };
    let mut lists: Vec<&str> = known.iter().filter(is_list).copied().collect();
    lists.sort_unstable();
    if let [one, other, ..] = lists[..] {
        anyhow::bail!(
            "{}: cells such as {} and {} are lists of labels, which cannot be scored as one label. Describe the column \
             in a --codebook, as a question of type many; if each cell is one label, list them all in --label_set",
            file.display(),
            quote(one),
            quote(other)
        );
    }
    Ok(())
}
