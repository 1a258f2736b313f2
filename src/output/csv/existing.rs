//! What an existing output holds: which slot each of its rows is, and so what is left to do.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use anyhow::Result;

use super::input_cells::InputCells;
use super::matching::{Doubt, Fate, Matcher};
use super::saved::{self, Columns};
use super::spelling::{self, Spellings};
use crate::dataset::{Dataset, Form, Row};
use crate::journal::LogReader;
use crate::output::layout::column;
use crate::output::states::{Place, SlotState, SlotStates};
use crate::paths::Artifacts;
use crate::record::Slot;

/// Goes before the ID of a row that the input has lost, where IDs are row numbers and so are given out again.
const FORMER: &str = "was-";

#[derive(Default)]
pub struct ExistingRows {
    pub states: SlotStates,
    /// The IDs of the answered rows whose text has changed.
    pub changed: Vec<String>,
    /// The IDs in the output that the input lacks.
    pub strays: Vec<String>,
    /// How many rows have another gold label in the input by now.
    pub regolded: usize,
    /// Some of those have a label in the output, which a person may have corrected there.
    pub(super) replaces_gold: bool,
    /// Empty if there is no output yet.
    pub header: Vec<String>,
    pub form: Option<Form>,
    /// For each row of the output.
    pub places: Vec<Place>,
    /// The rows of the output whose gold label came from the input, which has none now.
    pub ungolded: HashSet<usize>,
    /// Where IDs are row numbers: by old number and sample, the row that it has become.
    pub moved: HashMap<(usize, u32), usize>,
    /// By row of the output: its ID, where the file has another.
    pub true_ids: HashMap<usize, String>,
    /// The file was cut short or lost, so that rows after its last were not deleted on purpose.
    pub cut: bool,
    /// Its last line has no line end.
    pub loose_end: bool,
    renumbered: bool,
    /// The input's columns to copy into the rows again, by their places in its header.
    pub(super) outdated_columns: Vec<usize>,
    /// How many rows have other cells in the input by now.
    pub(super) outdated_rows: usize,
    pub(super) spellings: Option<Spellings>,
}

impl ExistingRows {
    /// Of an output that does not exist yet.
    pub fn none(dataset: &Dataset, samples: u32) -> Self {
        Self {
            states: SlotStates::new(dataset.len(), samples),
            cut: true,
            ..Self::default()
        }
    }

    /// Reads the output, compares it with the input, and reads the log if some row is in doubt. It changes nothing.
    pub fn take(files: &Artifacts, dataset: &Dataset, samples: u32, guarded: bool) -> Result<Self> {
        Self::read(files, dataset, samples, guarded, true)
    }

    /// Without `compare`, the input's own columns are taken to be up to date.
    pub(super) fn read(
        files: &Artifacts,
        dataset: &Dataset,
        samples: u32,
        guarded: bool,
        compare: bool,
    ) -> Result<Self> {
        let mut existing = Self::none(dataset, samples);
        if !files.csv.exists() {
            return Ok(existing);
        }
        let mut table = saved::open(&files.csv, dataset, guarded)?;
        let mut row = Row::default();
        let mut more = table.read(&mut row)?;
        if !more && (table.header().is_empty() || !table.form().appendable) {
            return Ok(existing);
        }
        let columns = Columns::find(&files.csv, table.header(), dataset)?;
        let hasher = dataset.hasher_for(table.header());
        (existing.header, existing.form, existing.cut) =
            (table.header().to_vec(), Some(table.form()), false);

        let input = compare
            .then(|| InputCells::read(dataset, table.header()))
            .transpose()?;
        let in_code_page = !table.form().appendable;
        let (mut doubts, mut own_gold) = (Vec::new(), HashMap::new());
        let (mut cell_hashes, mut suspects) = (Vec::new(), HashSet::new());
        while more {
            let (id, sample, truth) = (
                row.get(columns.id),
                columns.sample(&row),
                columns.truth(&row),
            );
            let hash = hasher.as_ref().map(|hasher| hasher.text_hash(&row));
            let found = dataset
                .position(id)
                .filter(|at| hash.is_none_or(|hash| hash == dataset.text_hash(*at)));
            columns.refuse_swallowed_rows(
                &files.csv,
                &row,
                found.is_some(),
                table.form().delimiter,
                dataset,
            )?;
            existing.loose_end = row.is_torn();
            existing.cut =
                row.is_torn() && !columns.is_whole(&row, &existing.header, &files.log)?;
            let (line, state) = (existing.places.len(), columns.state(&row));
            existing.places.push(Place::NOWHERE);
            let prediction = row.get(columns.prediction);
            // A codebook's answers are matched to its labels whenever they are read.
            if compare
                && dataset.codebook().is_none()
                && !suspects.contains(prediction)
                && spelling::is_suspect(prediction, in_code_page)
            {
                suspects.insert(prediction.to_owned());
            }
            cell_hashes.extend(input.as_ref().map(|input| input.hash(&row)));
            // Among rows of one text, a row number proves nothing: the table may have been sorted.
            let is_certain = |at: &usize| {
                dataset.has_ids()
                    || hash.is_none()
                    || input
                        .as_ref()
                        .is_none_or(|input| input.hashes[*at] == cell_hashes[line])
            };
            match found.filter(is_certain) {
                _ if existing.cut => {}
                Some(at) if existing.states.is_free(at, sample) => {
                    existing.claim(dataset, line, (at, sample), state, truth);
                    if !truth.is_empty() && dataset.gold(at).is_empty() {
                        own_gold.insert((id.to_owned(), sample), (line, truth.to_owned()));
                    }
                }
                _ => doubts.push(Doubt {
                    line,
                    id: id.into(),
                    hash,
                    sample,
                    state,
                    truth: truth.into(),
                }),
            }
            more = table.read(&mut row)?;
        }
        if table.form().crlf && saved::ends_in_carriage_return(&files.csv) {
            (existing.loose_end, existing.cut) = (true, true);
        }

        if let Some(input) = input
            .as_ref()
            .filter(|_| hasher.is_some() && !doubts.is_empty())
        {
            let mut by_cells = Matcher::by_keys(dataset, &input.hashes);
            existing.place_moved(&mut doubts, dataset, &mut by_cells, |doubt| {
                Some(cell_hashes[doubt.line])
            });
        }
        existing.settle(doubts, dataset, &files.log)?;
        if let Some(input) = input {
            existing.find_outdated(dataset, input, &cell_hashes);
        }
        existing.spellings = Spellings::find(&files.log, dataset, &suspects, in_code_page)?;
        existing.find_ungolded(own_gold, &files.log)?;
        Ok(existing)
    }

    /// Of the gold labels that only the output has, tells those that the input has lost from those
    /// that the user typed in.
    fn find_ungolded(
        &mut self,
        own_gold: HashMap<(String, u32), (usize, String)>,
        log: &Path,
    ) -> Result<()> {
        if own_gold.is_empty() || !log.exists() {
            return Ok(());
        }
        LogReader::open(log)?.each(|_, entry| {
            if let (Some(id), Some(end)) = (entry.example_id, entry.final_prediction)
                && let Some((line, truth)) = own_gold.get(&(id, entry.sample_index))
                && end.truth() == Some(truth)
            {
                self.ungolded.insert(*line);
            }
        })?;
        self.regolded += self.ungolded.len();
        Ok(())
    }

    fn claim(
        &mut self,
        dataset: &Dataset,
        line: usize,
        (row, sample): (usize, u32),
        state: SlotState,
        truth: &str,
    ) {
        self.places[line] = Place::of(row, sample);
        self.states.set(row, sample, state);
        let differs = !["", truth].contains(&dataset.gold(row));
        self.regolded += usize::from(differs);
        self.replaces_gold |= differs && !truth.is_empty();
    }

    /// The input row whose cells the row at `place` is to have. A row whose text has changed keeps the old one.
    pub(super) fn current_row(&self, place: Place) -> Option<usize> {
        let (row, sample) = (place.row()?, place.sample());
        (self.states.get(Slot {
            row,
            sample,
            stage: 0,
        }) != SlotState::Changed)
            .then_some(row)
    }

    fn find_outdated(&mut self, dataset: &Dataset, input: InputCells, cell_hashes: &[u64]) {
        let rows = self
            .places
            .iter()
            .zip(cell_hashes)
            .filter(|(place, _)| **place != Place::NOWHERE);
        self.outdated_rows = rows
            .filter(|(place, hash)| {
                self.current_row(**place)
                    .is_some_and(|row| input.hashes[row] != **hash)
            })
            .count();
        let is_new = |at: &usize| column(&self.header, &dataset.header()[*at]).is_none();
        if self.outdated_rows > 0 || input.filled.iter().any(is_new) {
            self.outdated_columns = input.filled;
        }
    }

    /// Where IDs are row numbers, settles each doubt whose `key` a free row has.
    fn place_moved(
        &mut self,
        doubts: &mut Vec<Doubt>,
        dataset: &Dataset,
        matcher: &mut Matcher,
        key: impl Fn(&Doubt) -> Option<u64>,
    ) {
        doubts.retain(|doubt| {
            let Some(row) = matcher.moved(key(doubt), doubt.sample, &self.states) else {
                return true;
            };
            self.claim(
                dataset,
                doubt.line,
                (row, doubt.sample),
                doubt.state,
                &doubt.truth,
            );
            self.moved.extend(
                doubt
                    .id
                    .parse::<usize>()
                    .ok()
                    .map(|number| ((number, doubt.sample), row)),
            );
            self.renumbered = true;
            false
        });
    }

    fn settle(&mut self, mut doubts: Vec<Doubt>, dataset: &Dataset, log: &Path) -> Result<()> {
        let mut matcher = Matcher::new(dataset);
        // Rows that have only moved go first, so that none loses its slot to a guess.
        self.place_moved(&mut doubts, dataset, &mut matcher, |doubt| doubt.hash);
        matcher.consult(log, &doubts, &self.states)?;
        let mut strays = Vec::new();
        for doubt in doubts {
            let (row, state) = match matcher.judge(&doubt, &self.states) {
                Fate::Is { row, true_id } => {
                    self.renumbered |= dataset.position(&doubt.id) != Some(row);
                    self.true_ids.extend(true_id.map(|id| (doubt.line, id)));
                    (row, doubt.state)
                }
                Fate::Changed { row } => {
                    self.changed.push(doubt.id.to_string());
                    (row, SlotState::Changed)
                }
                Fate::Stray => {
                    strays.push(doubt);
                    continue;
                }
            };
            self.claim(
                dataset,
                doubt.line,
                (row, doubt.sample),
                state,
                &doubt.truth,
            );
        }
        // Among row numbers, a row lost and a row gained may well be one row edited.
        let answered = self.last().row().unwrap_or(0);
        let gained = !strays.is_empty() && (0..answered).any(|row| self.states.is_free(row, 0));
        for Doubt { line, id, .. } in strays {
            if !dataset.has_ids() && !id.starts_with(FORMER) {
                if gained {
                    self.changed.push(id.into());
                    continue;
                }
                self.true_ids.insert(line, format!("{FORMER}{id}"));
                self.renumbered = true;
            }
            let before = self.places[..line]
                .iter()
                .rfind(|place| **place != Place::NOWHERE);
            self.places[line] = before.copied().unwrap_or_default().stray_after();
            self.strays.push(id.into());
        }
        self.changed.dedup();
        self.strays.dedup();
        Ok(())
    }

    /// Whether the output has rows, and the input none of them.
    pub fn is_foreign(&self) -> bool {
        !self.strays.is_empty() && self.places.iter().all(|place| place.row().is_none())
    }

    /// Whether rows have moved in the input, and the gold that they had has not moved with them.
    pub fn has_left_gold_behind(&self, dataset: &Dataset) -> bool {
        let mut moves = self.moved.iter();
        let has_moved = moves.any(|((number, _), row)| *number != row + 1);
        // A codebook's gold is among the input's cells.
        let is_changed = self.replaces_gold
            || !self.ungolded.is_empty()
            || dataset.codebook().is_some() && self.outdated_rows > 0;
        dataset.has_gold_by_number() && has_moved && is_changed
    }

    /// The place of the last row that stays.
    pub fn last(&self) -> Place {
        self.places
            .iter()
            .copied()
            .filter(|place| *place != Place::NOWHERE)
            .max()
            .unwrap_or_default()
    }

    /// Whether rows can be added to the file as it is.
    pub fn is_tidy(&self) -> bool {
        let ordered = self
            .places
            .windows(2)
            .all(|pair| pair[0] < pair[1] || pair[0] == pair[1] && pair[0].row().is_none());
        let as_written = !self.loose_end
            && !self.renumbered
            && self.regolded == 0
            && self.outdated_columns.is_empty()
            && self.spellings.is_none();
        self.form.is_some_and(|form| form.appendable)
            && as_written
            && ordered
            && self.places.last() != Some(&Place::NOWHERE)
    }
}
