//! Undoes what saving in a spreadsheet does to labels: `01` becomes `1`, and `kůň` in a code page `k??` or `kùò`.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use anyhow::Result;

use super::matching::Matcher;
use crate::dataset::{Dataset, number};
use crate::journal::LogReader;
use crate::output::recover::slot_of;
use crate::output::states::{Place, SlotStates};
use labelmill_codebook::gold_cell::{GoldCell, GoldReader};

/// The labels of a log that an output may have in another spelling.
#[derive(Default)]
pub struct Spellings {
    by_place: HashMap<Place, String>,
    /// For a row whose label a person has changed to another of them.
    all: GoldReader,
    in_code_page: bool,
}

/// Whether a spreadsheet may have made this cell of another.
pub fn is_suspect(cell: &str, in_code_page: bool) -> bool {
    number(cell).is_some()
        || ["TRUE", "FALSE"].contains(&cell)
        || in_code_page && cell.contains(is_lost)
}

fn is_lost(letter: char) -> bool {
    !letter.is_ascii() || letter == '?'
}

impl Spellings {
    /// `None` if none of the `suspects`, which are predictions in the output, stands for another label.
    pub fn find(
        log: &Path,
        dataset: &Dataset,
        suspects: &HashSet<String>,
        in_code_page: bool,
    ) -> Result<Option<Self>> {
        if suspects.is_empty() || !log.exists() {
            return Ok(None);
        }
        let can_change = |label: &str| match number(label) {
            Some(value) => value.to_string() != label,
            None => {
                ["true", "false", "True", "False"].contains(&label)
                    || in_code_page && !label.is_ascii()
            }
        };
        let (mut matcher, states) = (Matcher::new(dataset), SlotStates::new(dataset.len(), 1));
        let mut by_place = HashMap::new();
        LogReader::open(log)?.each(|_, entry| {
            if let Some(end) = &entry.final_prediction
                && let Some(slot) = slot_of(&entry, dataset, &mut matcher, &states)
            {
                let place = Place::of(slot.row, slot.sample);
                if can_change(&end.label) {
                    by_place.insert(place, end.label.to_string());
                } else {
                    by_place.remove(&place);
                }
            }
        })?;
        let labels: HashSet<&String> = by_place.values().collect();
        let is_changed = labels
            .iter()
            .any(|label| in_code_page || !suspects.contains(*label));
        let known = labels
            .into_iter()
            .map(String::as_str)
            .chain(dataset.gold_labels());
        let all = GoldReader::new(known);
        Ok(is_changed.then_some(Self {
            by_place,
            all,
            in_code_page,
        }))
    }

    /// The label that `cell`, the prediction of the row at `place`, stands for.
    pub fn restore<'a>(&'a self, place: Place, cell: &'a str) -> &'a str {
        if !is_suspect(cell, self.in_code_page) {
            return cell;
        }
        let ascii = |text: &str| text.replace(is_lost, "");
        let is_same = |label: &&String| {
            matches!(GoldReader::new([*label]).read(cell), GoldCell::Label(_))
                || self.in_code_page
                    && !label.is_ascii()
                    && ascii(label) == ascii(cell)
                    && !matches!(self.all.read(cell), GoldCell::Label(_))
        };
        match (
            self.by_place.get(&place).filter(is_same),
            self.all.read(cell),
        ) {
            (Some(label), _) => label,
            (None, GoldCell::Label(label)) => label,
            (None, _) => cell,
        }
    }
}
