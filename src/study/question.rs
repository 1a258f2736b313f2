//! Reads one question of a codebook from a table: its gold and the model's answer, each as a cell in our own spelling.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use labelmill_codebook::{Cell, CellReader, Codebook, Kind, Question, Value};
use labelmill_stats::answers::evened;
use labelmill_stats::same_label;
use labelmill_tables::notice;

use super::ScoreOptions;
use super::columns::QuestionColumns;
use crate::dataset::{ColumnChoice, GoldFile, Row, Source, Table, UnknownCells, gold_column_in};
use crate::figures::counted;
use crate::record::{UNCLASSIFIED, UnknownGold};

/// Stands for the answer to a question that `only_if` rules out, or to an optional one that was passed over.
pub const NOT_APPLICABLE: &str = "(does not apply)";

/// An answer as a table holds it, which is blank where the question does not apply.
pub fn as_cell(answer: &str) -> &str {
    if answer == NOT_APPLICABLE { "" } else { answer }
}

/// What a row says to one question.
enum Answer {
    Blank,
    NotApplicable,
    Given(Value),
    /// No labels or spans, as a blank cell means beside other answers.
    ImpliedNone,
    /// The whole cell, and the part of it that the codebook does not allow.
    Unknown(String, String),
}

/// A file of labels: for each question that is needed, its column there.
struct LabelsFile {
    columns: Vec<Option<GoldFile>>,
    readers: Vec<CellReader>,
    /// It is a review sheet in which nobody has filled this question's column, so a blank says nothing.
    is_unfilled: bool,
}

pub struct QuestionReader {
    codebook: Arc<Codebook>,
    place: usize,
    columns: Vec<QuestionColumns>,
    readers: Vec<CellReader>,
    /// Of `labels` and `earlier_labels`. This question's own column is held by `Rows`.
    files: [Option<LabelsFile>; 2],
    is_ours: bool,
    marks_inapplicable: bool,
    unknown_means: Option<UnknownGold>,
    unknown_gold: UnknownCells,
    unknown_answers: u64,
    /// Blank gold cells of a list that are "not coded" only because no other question could say otherwise.
    lone_blanks: u64,
    /// Whether some gold was written out, and whether some was a blank taken for "none".
    has_written_gold: bool,
    has_implied_gold: bool,
}

fn readers(codebook: &Codebook, table: &Table) -> Vec<CellReader> {
    let reader = |question| CellReader::new(question, table.delimiter() == Some(b';'));
    codebook.questions.iter().map(reader).collect()
}

fn is_list(question: &Question) -> bool {
    matches!(question.kind, Kind::Many { .. } | Kind::Spans)
}

/// Whether the meaning of a blank cell depends on the row's other answers.
fn needs_others(question: &Question) -> bool {
    is_list(question) || question.optional || question.only_if.is_some()
}

/// The lines of a sheet that have answers, and on which a blank cell of `question` would be read as one.
fn coded_lines(codebook: &Codebook, question: &Question, file: &LabelsFile) -> BTreeSet<u64> {
    let Some(condition) = &question.only_if else {
        let filled = file.columns.iter().flatten().flat_map(GoldFile::filled);
        return filled.map(|(line, _)| line).collect();
    };
    let place = codebook.position(&condition.question);
    let earlier =
        place.and_then(|place| Some((file.columns[place].as_ref()?, &file.readers[place])));
    let applying = earlier.into_iter().flat_map(|(column, reader)| {
        column
            .filled()
            .filter(|(_, cell)| condition.holds_in(&reader.read(cell, "")))
    });
    applying.map(|(line, _)| line).collect()
}

/// Refuses a list whose column ends far above the others, since its blanks would be read as none.
fn refuse_unfinished(
    own: &GoldFile,
    mut coded: BTreeSet<u64>,
    sheet: &Path,
    question: &Question,
) -> Result<()> {
    let written: Vec<u64> = own.filled().map(|(line, _)| line).collect();
    let last = written.iter().copied().max().unwrap_or(u64::MAX);
    coded.extend(&written);
    let (above, all) = (coded.range(..=last).count(), coded.len());
    // A sheet is in random order. This is the chance that all its lists would be so far up.
    let chances =
        (0..written.len().min(above)).map(|before| (above - before) as f64 / (all - before) as f64);
    anyhow::ensure!(
        chances.product::<f64>() >= 0.001,
        "{}: {} is blank in the last {} with other answers, so it seems unfinished. Fill it in, with [] where a row \
         has none, or choose another question with --question",
        sheet.display(),
        question.gold_column(),
        counted((all - above) as u64, "row")
    );
    Ok(())
}

impl QuestionReader {
    /// Also gives this question's column of `labels` and of `earlier_labels`, which `open` reads.
    pub fn new(
        table: &Table,
        columns: &super::columns::Columns,
        options: &ScoreOptions,
        open: impl Fn(&Source, &ColumnChoice, bool) -> Result<GoldFile>,
    ) -> Result<Option<(Self, [Option<GoldFile>; 2])>> {
        let Some((codebook, place)) = options.viewed()? else {
            return Ok(None);
        };
        let (mut files, mut own) = ([None, None], [None, None]);
        let sources = [
            (&options.labels, options.must_match),
            (&options.earlier_labels, false),
        ];
        for (at, (source, must_match)) in sources.into_iter().enumerate() {
            let Some(source) = source else { continue };
            let file = GoldFile::table(source, &options.table)?;
            let is_there = |question: &Question| gold_column_in(&file, question).is_some();
            anyhow::ensure!(
                !must_match || codebook.questions.iter().any(is_there),
                "{} has no column named after a question of the codebook, such as {}",
                source.name().display(),
                codebook.questions[place].gold_column()
            );
            let viewed = &codebook.questions[place];
            let mut columns = Vec::new();
            for (other, question) in codebook.questions.iter().enumerate() {
                let choice = ColumnChoice {
                    truth_column: gold_column_in(&file, question),
                    ..options.columns.clone()
                };
                let is_needed = is_there(viewed)
                    && is_there(question)
                    && (other == place || needs_others(viewed));
                columns.push(
                    is_needed
                        .then(|| open(source, &choice, must_match))
                        .transpose()?,
                );
            }
            own[at] = columns[place].take();
            let sheet = own[at].as_ref().filter(|file| file.is_sheet);
            let file = LabelsFile {
                columns,
                readers: readers(codebook, &file),
                is_unfilled: sheet.is_some_and(|sheet| sheet.filled().next().is_none()),
            };
            if let Some(sheet) = sheet.filter(|_| is_list(viewed) || viewed.optional) {
                let coded = coded_lines(codebook, viewed, &file);
                if file.is_unfilled && !coded.is_empty() {
                    let note = format!(
                        "{} is blank in every row, so it counts as not coded",
                        viewed.gold_column()
                    );
                    notice::warn(source.name(), note);
                } else if is_list(viewed) {
                    refuse_unfinished(sheet, coded, source.name(), viewed)?;
                }
            }
            files[at] = Some(file);
        }
        let reader = Self {
            codebook: Arc::clone(codebook),
            place,
            columns: columns.questions.clone(),
            readers: readers(codebook, table),
            files,
            is_ours: columns.is_ours,
            marks_inapplicable: options.marks_inapplicable,
            unknown_means: options.gold.unknown,
            unknown_gold: UnknownCells::default(),
            unknown_answers: 0,
            lone_blanks: 0,
            has_written_gold: false,
            has_implied_gold: false,
        };
        Ok(Some((reader, own)))
    }

    fn question(&self) -> &Question {
        &self.codebook.questions[self.place]
    }

    /// Whether the rows of `labels` had unequal chances, going by its other questions.
    pub fn is_uneven(&self) -> bool {
        let mut others = self.files[0]
            .iter()
            .flat_map(|file| file.columns.iter().flatten());
        others.any(GoldFile::is_uneven)
    }

    /// `cell` gives a question's cell, if it has a column.
    fn answer<'a>(
        &self,
        readers: &[CellReader],
        text: &str,
        cell: impl Fn(usize) -> Option<&'a str>,
    ) -> Answer {
        let Some(own) = cell(self.place) else {
            return Answer::Blank;
        };
        let question = self.question();
        let all = needs_others(question).then(|| {
            let cells = readers.iter().enumerate();
            self.codebook
                .gold(cells.map(|(place, reader)| Some(reader.read(cell(place)?, text))))
        });
        match (readers[self.place].read(own, text), all) {
            (_, Some(all)) if self.codebook.rules_out(question, &all) => Answer::NotApplicable,
            (Cell::Value(value), _) => Answer::Given(value),
            (Cell::Unknown(part), _) => Answer::Unknown(own.to_owned(), part),
            (_, Some(all)) if all.get(self.place).is_some() => Answer::ImpliedNone,
            (_, Some(all)) if question.optional && !all.is_empty() => Answer::NotApplicable,
            (Cell::Missing, _) => Answer::Blank,
        }
    }

    /// Fills `cells` with a row's gold from `labels`, its other gold, and the model's answer, and tells whether
    /// that answer is right. `gold` are this question's columns of the two files of labels.
    pub fn read(
        &mut self,
        row: &Row,
        id: &str,
        text: &str,
        gold: [Option<&GoldFile>; 2],
        has_failed: bool,
        cells: &mut [String; 3],
    ) -> bool {
        let is_sheet = gold[0].is_some_and(|file| file.is_sheet);
        let [mut given, earlier] = [0, 1].map(|at| match (&self.files[at], gold[at]) {
            (Some(file), Some(own)) if !file.is_unfilled => {
                self.answer(&file.readers, text, |place| {
                    let column = if place == self.place {
                        Some(own)
                    } else {
                        file.columns[place].as_ref()
                    };
                    Some(column?.get(id).unwrap_or(""))
                })
            }
            _ => Answer::Blank,
        });
        let in_table = self.answer(&self.readers, text, |place| {
            self.columns[place].gold_in(row)
        });
        let own = match (earlier, in_table) {
            (Answer::Blank, own)
            | (Answer::ImpliedNone | Answer::NotApplicable, own @ Answer::Given(_)) => own,
            (earlier, _) => earlier,
        };
        if !is_sheet
            && matches!(
                (&given, &own),
                (
                    Answer::ImpliedNone | Answer::NotApplicable,
                    Answer::Given(_)
                )
            )
        {
            given = Answer::Blank;
        }
        let is_uncoded = matches!(given, Answer::Blank);
        let is_alone = self.codebook.questions.len() == 1 && is_list(self.question());
        let has_column = gold[0].is_none() && self.columns[self.place].gold.is_some();
        self.lone_blanks += u64::from(is_alone && has_column && matches!(own, Answer::Blank));
        cells[0] = self.gold_cell(given, true);
        cells[1] = self.gold_cell(own, is_uncoded && !is_sheet);
        let truth = if cells[0].is_empty() {
            &cells[1]
        } else {
            &cells[0]
        };

        let predicted = |place: usize| Some(row.get(self.columns[place].prediction?));
        let said: String = match self.answer(&self.readers, text, predicted) {
            Answer::Given(value) => value.cell().into(),
            Answer::Unknown(cell, _) => {
                self.unknown_answers += 1;
                cell
            }
            Answer::NotApplicable if !(has_failed && self.question().optional) => {
                let is_shown = self.marks_inapplicable || !truth.is_empty();
                if is_shown { NOT_APPLICABLE } else { "" }.into()
            }
            // We write `[]` for none, but other programs write nothing.
            _ if self.is_ours => UNCLASSIFIED.into(),
            Answer::ImpliedNone => "[]".into(),
            _ if self.codebook.questions.iter().all(is_list) => "[]".into(),
            _ => String::new(),
        };
        let is_right = match self.question().kind {
            _ if truth.is_empty() => false,
            Kind::Text => evened(truth) == evened(&said),
            _ => same_label(truth, &said),
        };
        cells[2] = said;
        is_right
    }

    fn gold_cell(&mut self, answer: Answer, is_used: bool) -> String {
        self.has_written_gold |= is_used && matches!(answer, Answer::Given(_));
        self.has_implied_gold |= is_used && matches!(answer, Answer::ImpliedNone);
        match answer {
            Answer::NotApplicable if self.marks_inapplicable => NOT_APPLICABLE.into(),
            Answer::Blank | Answer::NotApplicable => String::new(),
            Answer::ImpliedNone => "[]".into(),
            Answer::Given(value) => value.cell().into(),
            Answer::Unknown(cell, part) => {
                if is_used {
                    self.unknown_gold.add(self.place, &part);
                }
                // How far a number is from something that is no number cannot be said.
                let is_number = matches!(self.question().kind, Kind::Number { .. });
                let is_skipped = is_number || self.unknown_means == Some(UnknownGold::Skip);
                if is_skipped { String::new() } else { cell }
            }
        }
    }

    /// Refuses gold that the codebook does not allow, unless the user has said what it means.
    pub fn check(&self, file: &Path) -> Result<()> {
        self.unknown_gold
            .check(&self.codebook, file, self.unknown_means)
    }

    /// Sentences on the cells that were not taken as answers.
    pub fn notes(&self) -> Vec<String> {
        let fate = match (self.unknown_means, self.question().kind) {
            (Some(UnknownGold::Skip), _) | (_, Kind::Number { .. }) => "skipped",
            _ => "counted as mistakes",
        };
        let gold = self.unknown_gold.listed(&self.codebook);
        let mut notes = Vec::new();
        if self.has_implied_gold && !self.has_written_gold {
            notes.push(
                "Its gold is blank in every row, which is read as none; \
                 if nobody coded it, delete its column."
                    .to_owned(),
            );
        }
        if let Some(cells) = gold {
            notes.push(format!(
                "Gold that the codebook does not allow, {fate}: {cells}."
            ));
        }
        if self.unknown_answers > 0 {
            let rows = counted(self.unknown_answers, "row");
            notes.push(format!(
                "The codebook does not allow the model's answer in {rows}."
            ));
        }
        if self.lone_blanks > 0 {
            let rows = counted(self.lone_blanks, "row");
            notes.push(format!(
                "The gold is blank in {rows}, which is read as not coded; \
                 write [] where a row has none."
            ));
        }
        notes
    }
}
