//! The rows of any table of truths and predictions.

use std::fmt::Write;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use xxhash_rust::xxh3::xxh3_64;

use super::columns::{Columns, named};
use super::question::QuestionReader;
use super::vote::VOTES_COLUMN;
use super::{Record, ScoreOptions};
use crate::dataset::{
    self, ColumnChoice, GoldFile, GoldLabels, IdRange, Row, SKIPPED, ShiftedAgreement, Source,
    Table, TableOptions,
};
use crate::figures::counted;
use crate::record::Status;
use labelmill_codebook::gold_cell::{is_boolean, is_program_mark};
use labelmill_stats::FastMap;

/// The status, in a Python frame, of a row that is not in the run's output.
const NOT_ASKED: &str = "not_asked";

/// A stream of the rows of a result, with the gold labels of `--gold` in place.
pub struct Rows {
    name: PathBuf,
    /// Where gold labels come from first.
    gold_name: PathBuf,
    table: Table,
    pub columns: Columns,
    pub gold: Option<GoldFile>,
    /// The file that the run was scored with, where `gold` is another.
    earlier: Option<GoldFile>,
    /// `None` leaves cells as they are.
    pub labels: Option<GoldLabels>,
    /// With no label set: the table, whose predictions are read once a cell needs them.
    unread: Option<(Source, ScoreOptions)>,
    is_closed: bool,
    /// Reads the cells under a codebook, in place of `labels`.
    question: Option<QuestionReader>,
    /// See [`ScoreOptions::tuned_on`].
    tuned_on: Vec<u64>,
    /// Why the question is not scored, if some of its answers are to an earlier form of it.
    outdated: Option<String>,
    /// The rows so far for which `gold` has a cell.
    found_in_gold: usize,
    /// These two show, once all rows are read, whether `gold` counts its rows from another start.
    ids: IdRange,
    agreement: ShiftedAgreement,
    /// The rows so far whose gold is left out, since the codebook was tuned on them.
    tuned_rows: u64,
    /// The row's label from `gold`, its own, and its prediction.
    cells: [String; 3],
    /// The labels sheet was drawn with unequal chances, so each of its rows has a weight.
    weighted: bool,
    row: Row,
    number: u64,
    numbered_id: String,
    /// For each repeated [`Record::key`], how many rows with it are still to come.
    repeats: FastMap<u64, u32>,
}

impl Rows {
    /// Of rows that share an ID and sample, gives only the last. It reads the file twice to know.
    pub fn open(csv: &Source, options: &ScoreOptions) -> Result<Self> {
        let (mut rows, mut keys) = (Self::raw(csv, options)?, Vec::new());
        while let Some(record) = rows.next()? {
            keys.push(record.key());
        }
        Self::without(csv, options, repeats(keys))
    }

    pub(super) fn without(
        csv: &Source,
        options: &ScoreOptions,
        repeats: FastMap<u64, u32>,
    ) -> Result<Self> {
        Ok(Self {
            repeats,
            ..Self::with_repeats(csv, options)?
        })
    }

    /// Every row, also those that a later one with the same ID replaces.
    pub fn with_repeats(csv: &Source, options: &ScoreOptions) -> Result<Self> {
        let mut rows = Self::raw(csv, options)?;
        let open = |source: &Source, choice: &ColumnChoice, must_match: bool| -> Result<GoldFile> {
            let mut gold = GoldFile::open(source, &options.table, choice)?;
            let layout = rows.columns.layout.as_ref();
            if layout.is_some_and(|layout| gold.has_texts_of(layout, rows.table.header())) {
                let found = gold.join(|visit| {
                    let (mut rows, mut scratch) = (Self::raw(csv, options)?, String::new());
                    while let Some(record) = rows.next()? {
                        visit(record.id(), record.text(&mut scratch));
                    }
                    Ok(())
                })?;
                ensure!(
                    found > 0 || !must_match,
                    "{} has none of the rows of {}; give the labels that were made for this table",
                    source.name().display(),
                    csv.name().display()
                );
            }
            Ok(gold)
        };
        let (question, [gold, earlier]) =
            match QuestionReader::new(&rows.table, &rows.columns, options, open)? {
                Some((reader, files)) => (Some(reader), files),
                None => {
                    let (gold, earlier) =
                        (options.labels.as_ref(), options.earlier_labels.as_ref());
                    let gold =
                        gold.map(|gold| open(gold, &options.columns_of(gold)?, options.must_match));
                    let earlier = earlier.map(|earlier| open(earlier, &options.columns, false));
                    (None, [gold.transpose()?, earlier.transpose()?])
                }
            };
        (rows.question, rows.earlier) = (question, earlier);
        rows.table.warn_of_idle_sheet(
            &options.table,
            gold.as_ref().is_some_and(|gold| gold.is_workbook),
        );
        rows.weighted = gold.as_ref().is_some_and(GoldFile::is_uneven)
            || rows
                .question
                .as_ref()
                .is_some_and(QuestionReader::is_uneven);
        rows.gold = gold;
        if rows.columns.chance.is_some() {
            let (mut table, mut first) = (Self::raw(csv, options)?, None);
            while let Some(record) = table.next()? {
                if let Some((_, chance)) = record.draw() {
                    rows.weighted |= *first.get_or_insert(chance) != chance;
                }
            }
        }
        if !options.is_verbatim && rows.columns.correct.is_none() && rows.question.is_none() {
            rows.labels = GoldLabels::closed(&options.gold);
            rows.is_closed = rows.labels.is_some();
            rows.unread = (!rows.is_closed).then(|| (csv.clone(), options.clone()));
        }
        let is_typed = options.ignores_case || rows.is_sheet();
        if is_typed
            || rows
                .gold
                .iter()
                .chain(&rows.earlier)
                .flat_map(GoldFile::cells)
                .any(may_be_respelt)
        {
            rows.read_predictions()?;
        }
        Ok(rows)
    }

    /// With no label set, the model's labels stand in for one.
    fn read_predictions(&mut self) -> Result<()> {
        let Some((source, options)) = self.unread.take() else {
            return Ok(());
        };
        let (mut rows, mut seen) = (
            Self::raw(&source, &options)?,
            std::collections::HashSet::new(),
        );
        while let Some(record) = rows.next()? {
            if !seen.contains(record.prediction()) {
                seen.insert(record.prediction().to_owned());
            }
        }
        // A model that answers NA means it. In another program's table it is a gap, unless NaN or NULL
        // stands there too: a program has one word for a gap, so those are words.
        let words = ["NA", "NaN", "nan", "NULL"]
            .into_iter()
            .filter(|word| seen.contains(*word));
        if !rows.columns.is_ours && words.count() < 2 {
            let has_punctuation = seen.contains(",");
            seen.retain(|label| !is_program_mark(label) || has_punctuation && label == ".");
        }
        self.labels = Some(GoldLabels::open(
            seen,
            options.ignores_case || self.is_sheet(),
        ));
        Ok(())
    }

    /// Whether the gold labels are a review sheet's, whose rows alone are scored.
    pub fn is_sheet(&self) -> bool {
        self.gold.as_ref().is_some_and(|gold| gold.is_sheet)
    }

    /// The rows as they stand in the table.
    fn raw(csv: &Source, options: &ScoreOptions) -> Result<Self> {
        let mut table = Table::open(csv, &options.table)?;
        if options.table.ours
            && table
                .column("validatorStatus")
                .or(table.column(VOTES_COLUMN))
                .is_none()
        {
            table = Table::open(
                csv,
                &TableOptions {
                    ours: false,
                    ..options.table.clone()
                },
            )?;
        }
        let columns =
            Columns::detect(&table, options).with_context(|| csv.name().display().to_string())?;
        Ok(Self {
            gold_name: options.labels.as_ref().unwrap_or(csv).name().to_owned(),
            name: csv.name().to_owned(),
            table,
            columns,
            weighted: false,
            gold: None,
            earlier: None,
            labels: None,
            unread: None,
            is_closed: false,
            question: None,
            tuned_on: options.tuned_on.clone(),
            outdated: options
                .refuse_outdated()
                .err()
                .map(|why| format!("Not scored: {why}.")),
            found_in_gold: 0,
            ids: IdRange::default(),
            agreement: ShiftedAgreement::default(),
            tuned_rows: 0,
            cells: Default::default(),
            row: Row::default(),
            number: 0,
            numbered_id: String::new(),
            repeats: FastMap::default(),
        })
    }

    /// Sentences on the cells that were not taken as labels or answers, once all rows are read.
    pub fn notes(&self) -> Vec<String> {
        let of_labels = self.labels.iter().flat_map(GoldLabels::notes);
        of_labels
            .chain(self.question.iter().flat_map(QuestionReader::notes))
            .chain(self.outdated.clone())
            .chain((self.tuned_rows > 0).then(|| {
                let rows = counted(self.tuned_rows, "row");
                format!("Not scored: {rows} that the codebook was tuned on.")
            }))
            .collect()
    }

    /// Warns of gold for IDs that the table lacks, once all rows are read.
    pub fn warn_of_unused(&self) {
        if let Some(gold) = &self.gold {
            gold.warn_of_unused(self.found_in_gold);
        }
    }

    /// Whether any text can be a label.
    pub fn is_open(&self) -> bool {
        !self.is_closed && self.question.is_none() && self.columns.correct.is_none()
    }

    /// The names of [`Record::shown`].
    pub fn shown_names(&self) -> Vec<String> {
        let texts = self.columns.texts().0.iter().copied();
        let files = self.columns.files().iter();
        let files = files.map(|&column| self.table.header()[column].as_str());
        ["ID"]
            .into_iter()
            .chain(texts)
            .chain(files)
            .map(str::to_owned)
            .collect()
    }

    pub fn table(&self) -> &Table {
        &self.table
    }

    /// The column that `flag` names, if it names one.
    pub fn named(&self, name: Option<&str>, flag: &str) -> Result<Option<usize>> {
        name.map(|name| {
            named(&self.table, name, flag).with_context(|| self.name.display().to_string())
        })
        .transpose()
    }

    /// The columns that `flag` names. A name that is no column's may list several, with commas.
    pub fn all_named(&self, names: &[String], flag: &str) -> Result<Vec<usize>> {
        let names = names
            .iter()
            .flat_map(|name| match self.table.header().contains(name) {
                true => vec![name.as_str()],
                false => name.split(',').map(str::trim).collect(),
            });
        names
            .filter_map(|name| self.named(Some(name), flag).transpose())
            .collect()
    }

    /// Refuses gold that has proved not to fit, once all rows are read.
    fn check_gold(&self) -> Result<()> {
        if let Some(gold) = &self.gold {
            // An output may lack rows of its input, so its ends prove nothing.
            if !self.columns.is_ours {
                gold.check_row_numbers(&self.ids, self.columns.id.is_some())?;
            }
            gold.check_agreement(&self.agreement)?;
        }
        if let Some(labels) = &self.labels {
            labels.check(&self.gold_name)?;
        }
        let question = self.question.as_ref();
        question.map_or(Ok(()), |question| question.check(&self.gold_name))
    }

    #[inline]
    pub fn next(&mut self) -> Result<Option<Record<'_>>> {
        let (task, key, id_cell) = loop {
            if !self.table.read(&mut self.row)? || self.row.is_torn() {
                return self.check_gold().map(|()| None);
            }
            self.number += 1;
            if self
                .columns
                .status
                .is_some_and(|column| self.row.get(column) == NOT_ASKED)
            {
                continue;
            }
            let id_cell = self
                .columns
                .id
                .filter(|&column| !self.row.get(column).is_empty());
            if id_cell.is_none() {
                self.numbered_id.clear();
                // A row whose ID is missing must not be taken for the row whose ID is its number.
                let prefix = if self.columns.id.is_some() {
                    "row "
                } else {
                    ""
                };
                write!(self.numbered_id, "{prefix}{}", self.number)?;
            }
            let task = xxh3_64(
                id_cell
                    .map_or(&*self.numbered_id, |column| self.row.get(column))
                    .as_bytes(),
            );
            let key = self.columns.sample.map_or(task, |column| {
                xxhash_rust::xxh3::xxh3_64_with_seed(self.row.get(column).as_bytes(), task)
            });
            match self.repeats.get_mut(&key) {
                Some(left @ 2..) => *left -= 1,
                _ => break (task, key, id_cell),
            }
        };
        let whose = self.columns.whose.map(|column| self.row.get(column));
        let is_skipped = whose == Some(SKIPPED);
        let is_own_gold = whose.is_none_or(|whose| whose == "person");
        let own = self.columns.truth.filter(|_| is_own_gold);
        if self.unread.is_some() {
            let [truth, prediction] = [own, Some(self.columns.prediction)]
                .map(|column| column.map_or("", |column| self.row.get(column)));
            if is_program_mark(truth)
                || is_program_mark(prediction)
                || truth != prediction && may_be_respelt(truth)
            {
                self.read_predictions()?;
            }
        }
        let is_sheet = self.is_sheet();
        let id = id_cell.map_or(&*self.numbered_id, |column| self.row.get(column));
        let grade = match self.columns.correct.map(|column| self.row.get(column)) {
            None | Some("") => None,
            Some(cell) => Some(truth_value(cell).with_context(|| {
                let (path, line) = (self.name.display(), self.row.line());
                format!("{path}: line {line}: the column correct must hold true, false or nothing; if it is no scorer's, rename it")
            })?),
        };
        let [given, earlier] =
            [&self.gold, &self.earlier].map(|gold| gold.as_ref().and_then(|gold| gold.get(id)));
        let sample = self
            .columns
            .sample
            .map_or("", |column| self.row.get(column));
        let is_first_sample = matches!(sample, "" | "0");
        if let Some(gold) = self.gold.as_ref().filter(|_| is_first_sample) {
            self.found_in_gold += usize::from(given.is_some());
            self.ids.add(id);
            let prediction = self.row.get(self.columns.prediction);
            gold.count_agreement(&mut self.agreement, id, prediction);
        }
        let mut cells = [
            given.unwrap_or(""),
            earlier
                .or(own.map(|column| self.row.get(column)))
                .unwrap_or(""),
            self.row.get(self.columns.prediction),
        ];
        let mut is_equal = None;
        if let Some(labels) = &mut self.labels {
            let [given, own, prediction] = &mut self.cells;
            labels.read(cells[0], 1).clone_into(given);
            labels
                .read(cells[1], (given.is_empty() && !is_sheet).into())
                .clone_into(own);
            // A spreadsheet respells predictions too, but what a model said is never dropped.
            let read = labels.read(cells[2], 0);
            let is_gap = !self.columns.is_ours && is_program_mark(cells[2]);
            (if read.is_empty() && !is_gap {
                cells[2]
            } else {
                read
            })
            .clone_into(prediction);
            cells = [given, own, prediction];
        } else if let Some(question) = &mut self.question {
            let mut scratch = String::new();
            let text = self
                .columns
                .layout
                .as_ref()
                .map_or("", |layout| layout.parts(&self.row, &mut scratch)[1]);
            let status = self
                .columns
                .status
                .and_then(|column| Status::parse(self.row.get(column)));
            let has_failed = status.is_some_and(|status| status != Status::Accept);
            let files = [self.gold.as_ref(), self.earlier.as_ref()];
            is_equal = Some(question.read(&self.row, id, text, files, has_failed, &mut self.cells));
            cells = self.cells.each_ref().map(String::as_str);
        }
        let is_tuned_on = is_among(&self.tuned_on, &self.columns, &self.row);
        self.tuned_rows += u64::from(is_tuned_on && is_first_sample && cells[..2] != ["", ""]);
        let is_left_out = self.outdated.is_some() || is_tuned_on;
        if is_left_out {
            cells[..2].fill("");
        }
        let [given, own, prediction] = cells;
        let given = Some(given).filter(|label| !label.is_empty());
        let mut draw = self.gold.as_ref().and_then(|gold| gold.draw_of(id));
        let has_own = !own.is_empty() && (self.question.is_some() || !is_program_mark(own));
        if let Some(column) = self.columns.chance.filter(|_| has_own || is_skipped) {
            // A run must not fail once it is paid for. Its input's gold with no chance counts as earlier gold.
            let is_of_input = self.table.header()[column].starts_with(dataset::RENAMED);
            let chance = dataset::number(self.row.get(column))
                .filter(|&chance| chance > 0.0 && chance <= 1.0)
                .or(is_of_input.then_some(1.0))
                .with_context(|| {
                    format!(
                        "{}: line {} has a gold label, so its {} must be above 0 and at most 1",
                        self.name.display(),
                        self.row.line(),
                        dataset::PROBABILITY_COLUMN
                    )
                })?;
            // As on a sheet, a skipped row stands above the filled ones.
            draw = Some((u64::from(!is_skipped), chance));
        }
        let draw = draw.filter(|_| !is_left_out);
        let weight = match given {
            None if is_sheet => None,
            _ if self.weighted => Some(draw.map_or(1.0, |(_, chance)| chance.recip())),
            _ => Some(1.0),
        };
        Ok(Some(Record {
            row: &self.row,
            columns: &self.columns,
            id,
            task,
            key,
            given,
            own,
            prediction,
            draw,
            grade,
            is_equal,
            weight,
        }))
    }

    /// Visits each row once, however often it was asked.
    pub(super) fn each_first_sample(&mut self, mut visit: impl FnMut(&Record<'_>)) -> Result<()> {
        while let Some(record) = self.next()? {
            if record.sample() == 0 {
                visit(&record);
            }
        }
        Ok(())
    }
}

/// Whether the row's text has one of these sorted keys.
fn is_among(text_keys: &[u64], columns: &Columns, row: &Row) -> bool {
    let Some(layout) = columns.layout.as_ref().filter(|_| !text_keys.is_empty()) else {
        return false;
    };
    let mut scratch = String::new();
    let [left, node, right, _] = layout.parts(row, &mut scratch);
    let key = labelmill_codebook::text_key([left, node, right]);
    text_keys.binary_search(&key).is_ok()
}

/// The keys that occur more than once, with their counts.
pub(super) fn repeats(mut keys: Vec<u64>) -> FastMap<u64, u32> {
    keys.sort_unstable();
    keys.chunk_by(|a, b| a == b)
        .filter(|alike| alike.len() > 1)
        .map(|alike| (alike[0], alike.len() as u32))
        .collect()
}

/// Whether a cell may be a program's spelling of a label, or its mark for none.
fn may_be_respelt(cell: &str) -> bool {
    is_program_mark(cell)
        || is_boolean(cell)
        || cell.starts_with(|first: char| !first.is_alphabetic())
}

fn truth_value(cell: &str) -> Option<bool> {
    let among = |words: [&str; 4]| words.iter().any(|word| word.eq_ignore_ascii_case(cell));
    // Spreadsheets rewrite true and false in their own language.
    if among(["true", "1", "1.0", "yes"])
        || ["WAHR", "PRAVDA", "VRAI", "VERDADERO", "VERO"].contains(&cell)
    {
        Some(true)
    } else if among(["false", "0", "0.0", "no"])
        || ["FALSCH", "NEPRAVDA", "FAUX", "FALSO"].contains(&cell)
    {
        Some(false)
    } else {
        None
    }
}
