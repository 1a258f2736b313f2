//! Reads the rows of an output as they were saved: by us, by a crash, by an editor or by a spreadsheet.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::Path;

use anyhow::{Result, bail};

use crate::dataset::{Dataset, Row, Source, Table, TableOptions};
use crate::journal::LogReader;
use crate::output::layout::column;
use crate::output::states::SlotState;
use crate::record::{GRADE_COLUMNS, SAMPLE_COLUMN, Status, TIER_COLUMN};

pub fn open(csv: impl Into<Source>, dataset: &Dataset, guarded: bool) -> Result<Table> {
    // A spreadsheet may have saved the output in the code page that `--encoding` names.
    let encoding = dataset.encoding().map(str::to_owned);
    Ok(Table::open(
        csv,
        &TableOptions {
            encoding,
            ours: guarded,
            torn_tail: true,
            ..TableOptions::default()
        },
    )?)
}

/// A reader takes half of a CRLF for a line end, but only a cut leaves one.
pub fn ends_in_carriage_return(csv: &Path) -> bool {
    let mut last = [0];
    let read = File::open(csv).and_then(|mut file| {
        file.seek(SeekFrom::End(-1))
            .and_then(|_| file.read_exact(&mut last))
    });
    read.is_ok() && last == *b"\r"
}

/// The columns of an output that resuming reads.
pub struct Columns {
    pub id: usize,
    pub truth: Option<usize>,
    pub sample: Option<usize>,
    /// Under a codebook, the first of several.
    pub prediction: usize,
    status: Option<usize>,
    has_questions: bool,
}

impl Columns {
    pub fn find(csv: &Path, header: &[String], dataset: &Dataset) -> Result<Self> {
        let find = |name| column(header, name);
        let has_questions = dataset.codebook().is_some();
        let mut results = header.iter().map(|name| name.strip_suffix("_prediction"));
        let prediction = match has_questions {
            true => results.position(|name| {
                name.is_some_and(|name| column(header, &format!("{name}_confidence")).is_some())
            }),
            false => find("prediction"),
        };
        let (Some(id), Some(prediction)) = (find("ID"), prediction) else {
            bail!(
                "{} has no ID and prediction columns, so it is not an output to resume; check --output, and that --codebook is as it was",
                csv.display()
            );
        };
        let truth = dataset
            .truth_column()
            .and_then(|at| find(&dataset.header()[at]));
        Ok(Self {
            id,
            prediction,
            truth,
            sample: find(SAMPLE_COLUMN),
            status: find("validatorStatus"),
            has_questions,
        })
    }

    pub fn sample(&self, row: &Row) -> u32 {
        cell(row, self.sample).parse::<u16>().map_or(0, u32::from)
    }

    pub fn truth<'a>(&self, row: &'a Row) -> &'a str {
        cell(row, self.truth)
    }

    pub fn state(&self, row: &Row) -> SlotState {
        let status = Status::parse(cell(row, self.status));
        match self.has_questions {
            true => SlotState::under_codebook(status),
            false => SlotState::of(row.get(self.prediction), status),
        }
    }

    /// Whether a last row without a line end is an editor's doing, and has lost no text.
    pub fn is_whole(&self, row: &Row, header: &[String], log: &Path) -> Result<bool> {
        if self.has_questions {
            // Its last cell cannot show a cut, so it is taken from the log again.
            return Ok(false);
        }
        let could_be_cut = match header.last().map_or("", String::as_str) {
            "validatorReason" => !cell(row, self.status).is_empty(),
            last => [SAMPLE_COLUMN, TIER_COLUMN].contains(&last) || GRADE_COLUMNS.contains(&last),
        };
        let has_every_cell = row.len() >= header.len() && !row.is_unclosed();
        if !has_every_cell || !could_be_cut || !log.exists() {
            return Ok(has_every_cell);
        }
        // It is taken from the log again, unless it has a label that the log never gave it.
        let mut labels = Vec::new();
        LogReader::open(log)?.each(|_, entry| {
            let end = entry
                .final_prediction
                .filter(|_| entry.example_id.as_deref() == Some(row.get(self.id)));
            labels.extend(end.map(|end| end.label));
        })?;
        Ok(!labels.is_empty() && labels.iter().all(|label| label != row.get(self.prediction)))
    }

    /// A quote left open by hand makes one cell of the rows after it, which would then be bought again.
    /// Where the row's text is the input's, only its result cells can have done that.
    pub fn refuse_swallowed_rows(
        &self,
        csv: &Path,
        row: &Row,
        has_true_text: bool,
        delimiter: u8,
        dataset: &Dataset,
    ) -> Result<()> {
        let is_a_row = |line: &str| {
            let mut cells = line.split(char::from(delimiter));
            cells
                .nth(self.id)
                .and_then(|id| dataset.position(id))
                .is_some()
                && cells.count() >= self.prediction
        };
        let cells = (if has_true_text { self.prediction } else { 0 }..row.len())
            .map(|column| row.get(column));
        if row.spans_lines() && cells.flat_map(|cell| cell.lines().skip(1)).any(is_a_row) {
            bail!(
                "{}: on line {} a quote opens a cell that takes in the rows after it; close or remove the quote",
                csv.display(),
                row.line()
            );
        }
        Ok(())
    }
}

fn cell(row: &Row, column: Option<usize>) -> &str {
    column.map_or("", |column| row.get(column))
}
