//! Gold labels, and the `--gold` file that holds them apart from the input.

use std::borrow::Cow;
use std::collections::HashMap;
use std::collections::hash_map::Entry;

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use xxhash_rust::xxh3::xxh3_64;

use super::notice::{self, list, quote};
use super::row_numbers::{IdRange, Numbered, ShiftedAgreement};
use super::{ColumnChoice, Layout, Row, Source, Table, TableOptions, names, number};
use crate::figures::counted;
use crate::record::nfc;
use labelmill_codebook::Question;
use labelmill_codebook::gold_cell::is_missing_mark;

/// In a review sheet, the chance that each row had of being drawn.
pub const PROBABILITY_COLUMN: &str = "samplingProbability";

/// In a final dataset, each row's label and whose it is.
pub const FINAL_COLUMNS: [&str; 2] = ["finalLabel", "labelSource"];

/// Whose a final label is where a person was asked, and passed the row over. It is the model's.
pub const SKIPPED: &str = "skipped";

/// The column that says whose a label is, if `truth` is a final dataset's. Only a person's is gold.
pub fn source_column(table: &Table, truth: Option<usize>) -> Option<usize> {
    let names = match table.header()[truth?].strip_suffix("_final") {
        Some(question) => final_columns(question),
        None => FINAL_COLUMNS.map(str::to_owned),
    };
    let [label, source] = names.map(|name| table.column(&name));
    source.filter(|_| label == truth)
}

/// In a final dataset, the columns of a question's last answer and of whose it is.
pub fn final_columns(question: &str) -> [String; 2] {
    [format!("{question}_final"), format!("{question}_source")]
}

/// The name of a question's column in a file of gold. A final dataset has more of it than the input had.
pub fn gold_column_in(table: &Table, question: &Question) -> Option<String> {
    let [last, whose] = final_columns(&question.name);
    let is_final = table.column(&last).and(table.column(&whose)).is_some();
    let name = if is_final {
        &last
    } else {
        question.gold_column()
    };
    table.column(name).map(|_| name.to_owned())
}

/// Each distinct label once, so that a row needs only a number. Number 0 is the blank label.
#[derive(Default)]
pub(super) struct Labels {
    names: Vec<Arc<str>>,
    numbers: HashMap<Arc<str>, u32>,
}

impl Labels {
    pub fn number(&mut self, label: &str) -> u32 {
        if label.is_empty() {
            return 0;
        }
        self.numbers.get(label).copied().unwrap_or_else(|| {
            let name = Arc::<str>::from(label);
            self.names.push(name.clone());
            self.numbers.insert(name, self.names.len() as u32);
            self.names.len() as u32
        })
    }

    pub fn name(&self, number: u32) -> &str {
        number
            .checked_sub(1)
            .map_or("", |i| &self.names[i as usize])
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.names.iter().map(|name| &**name)
    }
}

/// A `--gold` file.
pub struct GoldFile {
    path: PathBuf,
    /// The name of the column that holds the labels.
    column: String,
    pub is_workbook: bool,
    /// Labels whose rows the table is known to lack.
    absent: usize,
    /// It is a review sheet, and so a sample with known chances.
    pub is_sheet: bool,
    /// The columns that hold its texts, by the keys of their names.
    text_columns: Vec<String>,
    labels: Labels,
    /// By the hash of the ID.
    rows: HashMap<u64, Labelled>,
    /// From the hash of `7` to that of `7.0`, if all IDs here are whole numbers.
    respelled: HashMap<u64, u64>,
    /// `None` once the texts have shown which rows are meant.
    numbered: Option<Numbered>,
}

struct Labelled {
    label: u32,
    line: u64,
    /// See [`text_key`].
    text: Option<u64>,
    probability: Option<f64>,
}

impl GoldFile {
    /// Reads the file. `choice` and the sheet are meant for the input first, so they count only where they fit.
    pub fn open(
        source: impl Into<Source>,
        options: &TableOptions,
        choice: &ColumnChoice,
    ) -> Result<Self> {
        let source = &source.into();
        let path = source.name();
        let mut table = Self::table(source, options)?;
        let probability = table.column(PROBABILITY_COLUMN);
        let [id, truth] =
            columns(table.header(), choice).with_context(|| path.display().to_string())?;
        let column = table.header()[truth].clone();
        let whose = source_column(&table, Some(truth));
        let find_texts = |text_column| {
            let columns = ColumnChoice {
                id_column: Some(table.header()[id].clone()),
                truth_column: Some(column.clone()),
                text_column,
                ..ColumnChoice::default()
            };
            let layout = Layout::detect(table.header(), &columns).ok();
            layout.filter(|layout| layout.guessed_text.is_none())
        };
        let layout = find_texts(choice.text_column.clone()).or_else(|| find_texts(None));
        let mut gold = Self {
            is_sheet: probability.is_some(),
            text_columns: layout
                .as_ref()
                .map(|layout| text_columns(layout, table.header()))
                .unwrap_or_default(),
            path: path.to_owned(),
            column,
            is_workbook: table.is_workbook(),
            absent: 0,
            labels: Labels::default(),
            rows: HashMap::new(),
            respelled: HashMap::new(),
            numbered: None,
        };
        let mut row = Row::default();
        let mut scratch = String::new();
        let (mut are_numbers, mut numbered) = (true, Numbered::default());
        while table.read(&mut row)? {
            let is_gold = whose.is_none_or(|column| row.get(column) == "person");
            let label = if is_gold { row.get(truth) } else { "" };
            let digits = as_whole_number(row.get(id));
            numbered.add(digits.as_deref().unwrap_or(row.get(id)), label);
            match digits {
                Some(digits) if digits == row.get(id) => {}
                Some(digits) => _ = gold.respelled.insert(hash(&digits), hash(row.get(id))),
                None => are_numbers = false,
            }
            let text = layout
                .as_ref()
                .and_then(|layout| text_key(layout.parts(&row, &mut scratch)));
            let is_skipped = whose.is_some_and(|column| row.get(column) == SKIPPED);
            gold.add(
                // As on a sheet, a skipped row stands above the filled ones.
                if is_skipped { 0 } else { row.line() },
                row.get(id),
                text,
                label,
                // In a final dataset the model's rows have a chance too, but were not drawn.
                probability
                    .filter(|_| is_gold || is_skipped)
                    .map_or("", |column| row.get(column)),
            )
            .with_context(|| path.display().to_string())?;
        }
        gold.numbered = Some(numbered);
        gold.respelled
            .retain(|plain, _| are_numbers && !gold.rows.contains_key(plain));
        Ok(gold)
    }

    /// Where the label of a table's ID is in `rows`.
    fn key(&self, id: &str) -> u64 {
        let exact = hash(id);
        self.respelled.get(&exact).copied().unwrap_or(exact)
    }

    /// Opens the file as a table.
    pub fn table(source: impl Into<Source>, options: &TableOptions) -> Result<Table> {
        let source = &source.into();
        let mut options = TableOptions {
            header_line: None,
            torn_tail: false,
            ours: false,
            ..options.clone()
        };
        let mut table =
            Table::open(source, &options).or_else(|error| match options.sheet.take() {
                Some(_) => Table::open(source, &options),
                None => Err(error),
            })?;
        let probability = table.column(PROBABILITY_COLUMN);
        if probability
            .or(table.column("validatorStatus"))
            .or(table.column(FINAL_COLUMNS[1]))
            .is_some()
        {
            table = Table::open(
                source,
                &TableOptions {
                    ours: true,
                    ..options
                },
            )?;
        }
        Ok(table)
    }

    fn add(
        &mut self,
        line: u64,
        id: &str,
        text: Option<u64>,
        label: &str,
        probability: &str,
    ) -> Result<()> {
        let probability = if is_missing_mark(probability) {
            ""
        } else {
            probability
        };
        ensure!(
            !id.is_empty() || label.is_empty(),
            "line {line} has a label but no ID; fill the ID in"
        );
        let chance = number(probability).filter(|&chance| chance > 0.0 && chance <= 1.0);
        ensure!(
            chance.is_some() || probability.is_empty(),
            "line {line}: {PROBABILITY_COLUMN} is {}, but must be above 0 and at most 1",
            quote(probability)
        );
        let new = Labelled {
            label: self.labels.number(label),
            line,
            text,
            probability: chance,
        };
        match self.rows.entry(hash(id)) {
            Entry::Vacant(entry) => drop(entry.insert(new)),
            Entry::Occupied(mut entry) if entry.get().label == 0 => drop(entry.insert(new)),
            Entry::Occupied(entry) if new.label == 0 || new.label == entry.get().label => {}
            Entry::Occupied(entry) => bail!(
                "the ID {} is labelled {} on line {} and {} on line {line}; keep one of them",
                quote(id),
                quote(self.labels.name(entry.get().label)),
                entry.get().line,
                quote(label)
            ),
        }
        Ok(())
    }

    /// Whether its texts can be compared with those of a table.
    pub fn has_texts_of(&self, layout: &Layout, header: &[String]) -> bool {
        !self.text_columns.is_empty()
            && (self.is_sheet || self.text_columns == text_columns(layout, header))
    }

    /// Refuses row numbers that count from another start than those of a whole table.
    pub fn check_row_numbers(&self, table: &IdRange, has_id_column: bool) -> Result<()> {
        let numbered = self.numbered.as_ref();
        self.refuse(numbered.and_then(|gold| table.shift_of(&gold.ids, has_id_column)))
    }

    /// Counts one row of a table of predictions.
    pub fn count_agreement(&self, agreement: &mut ShiftedAgreement, id: &str, prediction: &str) {
        if let Some(numbered) = &self.numbered {
            agreement.add(numbered, id, prediction);
        }
    }

    /// Refuses labels that plainly are those of neighbouring rows.
    pub fn check_agreement(&self, agreement: &ShiftedAgreement) -> Result<()> {
        let is_cyclic = || self.numbered.as_ref().is_some_and(Numbered::is_cyclic);
        self.refuse(agreement.shift().filter(|_| !is_cyclic()))
    }

    fn refuse(&self, evidence: Option<String>) -> Result<()> {
        evidence.map_or(Ok(()), |evidence| {
            bail!("{} {evidence}", self.path.display())
        })
    }

    /// Checks each label's text against the table, whose IDs and texts `each_row` visits. A label whose ID now
    /// belongs to another text moves to the only row with its own. Returns how many rows were found.
    pub fn join(
        &mut self,
        each_row: impl FnOnce(&mut dyn FnMut(&str, [&str; 4])) -> Result<()>,
    ) -> Result<usize> {
        self.numbered = None;
        // For each text here, the table's rows that have it; for each ID here, its text in the table.
        let mut holders: HashMap<u64, Vec<u64>> = self
            .rows
            .values()
            .filter_map(|row| Some((row.text?, Vec::new())))
            .collect();
        let mut texts = HashMap::new();
        each_row(&mut |id, parts| {
            let (id, text) = (self.key(id), text_key(parts));
            if self.rows.contains_key(&id) {
                texts.insert(id, text);
            }
            if let Some(ids) = text.and_then(|text| holders.get_mut(&text))
                && ids.len() < 2
                && !ids.contains(&id)
            {
                ids.push(id);
            }
        })?;
        let is_astray =
            |id: &u64, row: &mut Labelled| row.text.is_some() && texts.get(id) != Some(&row.text);
        let mut astray: Vec<_> = self.rows.extract_if(is_astray).collect();
        astray.sort_unstable_by_key(|(_, row)| row.line);
        let in_place = self.rows.keys().filter(|id| texts.contains_key(id)).count();
        let (mut moved, mut conflicts, mut has_doubt) = (0, Vec::new(), false);
        for (id, row) in astray {
            match row.text.map_or(&[][..], |text| &holders[&text]) {
                [only] if !self.rows.contains_key(only) => {
                    moved += 1;
                    self.rows.insert(*only, row);
                }
                others if texts.contains_key(&id) => {
                    has_doubt |= row.label != 0 && !others.is_empty();
                    conflicts.extend((row.label != 0).then_some(row.line));
                }
                _ => self.absent += usize::from(row.label != 0),
            }
        }
        // Where most IDs have shifted, a text that is nowhere is a deleted row.
        if let Some(line) = conflicts
            .first()
            .filter(|_| has_doubt || moved <= conflicts.len())
        {
            bail!(
                "{}: the table has another text under the same ID for {}, first on line {line}, so these labels \
                 are for another table or an earlier version of it. Use the table that they were made for; if only \
                 the wording was edited, delete this file's text column to match by ID alone",
                self.path.display(),
                counted(conflicts.len() as u64, "labelled row")
            );
        }
        self.absent += conflicts.len();
        if moved > 0 {
            notice::warn(
                &self.path,
                format_args!(
                    "matched by text, since the table has other IDs for them: {}",
                    counted(moved as u64, "row")
                ),
            );
        }
        Ok(in_place + moved)
    }

    /// Its distinct cells of gold.
    pub fn cells(&self) -> impl Iterator<Item = &str> {
        self.labels.names()
    }

    /// The lines that have a label, with it, in any order.
    pub fn filled(&self) -> impl Iterator<Item = (u64, &str)> {
        let filled = self.rows.values().filter(|row| row.label != 0);
        filled.map(|row| (row.line, self.labels.name(row.label)))
    }

    /// For an ID, its line and its chance of being drawn, if the file has one.
    pub fn draw_of(&self, id: &str) -> Option<(u64, f64)> {
        let row = self.rows.get(&self.key(id))?;
        Some((row.line, row.probability?))
    }

    pub(super) fn is_from(&self, column: &str) -> bool {
        names::key(column) == names::key(&self.column)
    }

    /// The label for an ID. A blank one is no label.
    pub fn get(&self, id: &str) -> Option<&str> {
        let row = self.rows.get(&self.key(id))?;
        (row.label != 0).then(|| self.labels.name(row.label))
    }

    /// Whether the labelled rows had unequal chances of being drawn.
    pub fn is_uneven(&self) -> bool {
        let mut chances = self
            .rows
            .values()
            .filter(|row| row.label != 0)
            .filter_map(|row| row.probability);
        chances
            .next()
            .is_some_and(|first| chances.any(|chance| chance != first))
    }

    pub(super) fn warn_if_empty(&self) {
        if self.labels.names.is_empty() {
            notice::warn(
                &self.path,
                format_args!("its column {} holds no labels", quote(&self.column)),
            );
        }
    }

    /// Warns of the labels whose IDs the labelled table lacks, given how many were found in it.
    pub fn warn_of_unused(&self, used: usize) {
        let given = self.absent + self.rows.values().filter(|row| row.label != 0).count();
        if used < given {
            let message = format!(
                "{} of its {given} labels are for IDs that the table does not have, and are not used \
                 (IDs must match exactly: 7 is not 007)",
                given - used
            );
            notice::warn(&self.path, message);
        }
    }
}

fn hash(id: &str) -> u64 {
    xxh3_64(id.as_bytes())
}

/// The digits of an ID that is a whole number. A program that took it for one writes `7.0`, and R `1e+05`.
fn as_whole_number(id: &str) -> Option<Cow<'_, str>> {
    let digits = id.strip_suffix(".0").unwrap_or(id);
    if digits.bytes().all(|byte| byte.is_ascii_digit()) {
        return Some(digits.into());
    }
    let number: f64 = id.split_once("e+").and_then(|_| id.parse().ok())?;
    (number.fract() == 0.0 && number < 1e15).then(|| format!("{number:.0}").into())
}

fn text_columns(layout: &Layout, header: &[String]) -> Vec<String> {
    let columns = layout.shown_columns().into_iter();
    columns.map(|column| names::key(&header[column])).collect()
}

/// A hash of what a spreadsheet leaves of a text: its first letters and digits. `None` if it has left nothing.
pub fn text_key([left, node, right, _]: [&str; 4]) -> Option<u64> {
    const MAX_CHARS: usize = 10_000;
    let parts = [left, node, right];
    if node.is_empty()
        || parts
            .iter()
            .any(|part| part.starts_with('#') && is_missing_mark(part))
    {
        return None;
    }
    let kept = parts.map(|part| {
        let letters: String = nfc(part)
            .chars()
            .filter(|c| c.is_alphanumeric())
            .take(MAX_CHARS)
            .collect();
        match letters.trim_start_matches('0') {
            "" => part.trim_start_matches('\'').to_owned(),
            rest => rest.to_lowercase(),
        }
    });
    Some(xxh3_64(kept.join("\n").as_bytes()))
}

fn columns(header: &[String], choice: &ColumnChoice) -> Result<[usize; 2]> {
    let present = |name: &Option<String>| {
        name.clone()
            .filter(|name| !names::matches(header, name).is_empty())
    };
    // A review sheet's `truth` is the column to read, whatever else it carries along.
    let truth_column = present(&choice.truth_column).or_else(|| {
        [FINAL_COLUMNS[0], "truth"]
            .into_iter()
            .find_map(|name| present(&Some(name.to_owned())))
    });
    let choice = ColumnChoice {
        id_column: present(&choice.id_column),
        truth_column,
        ..ColumnChoice::default()
    };
    match (choice.id_in(header)?, choice.truth_in(header)?) {
        (Some(id), Some(truth)) => Ok([id, truth]),
        (Some(id), None) if header.len() == 2 => Ok([id, 1 - id]),
        _ => bail!(
            "a labels file needs an ID and a truth column, or --id_column and --truth_column to name them; \
             its columns are {}",
            list(header)
        ),
    }
}
