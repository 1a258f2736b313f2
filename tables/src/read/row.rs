//! One row of a table, and the limits on its size.

use std::ops::Range;

use crate::cell::unguard;
use crate::error::{Result, ensure};

pub const MAX_CELL: usize = 16 << 20;
pub const MAX_ROW: usize = 64 << 20;
pub const MAX_COLUMNS: usize = 1 << 16;

/// A row's cells. Reading into the same `Row` again allocates nothing.
#[derive(Clone, Debug, Default)]
pub struct Row {
    text: String,
    cells: Vec<Range<usize>>,
    pub(super) line: u64,
    pub(super) torn: bool,
    pub(super) unclosed: bool,
    /// Where in `text` there is an `NA` without quotes, in a file that puts every text in quotes.
    pub(super) bare_nas: Vec<usize>,
}

impl Row {
    /// The cell, trimmed; empty if the row has no such cell.
    pub fn get(&self, column: usize) -> &str {
        self.cells
            .get(column)
            .map_or("", |cell| &self.text[cell.clone()])
    }

    /// Whether the cell is empty, or is what R writes for a missing value and not for the text `NA`.
    pub fn is_missing(&self, column: usize) -> bool {
        let cell = self.cells.get(column);
        cell.is_none_or(|cell| cell.is_empty() || self.bare_nas.contains(&cell.start))
    }

    /// Adds a cell that was not in quotes.
    pub(super) fn push_bare(&mut self, cell: &str) -> Result<()> {
        if cell == "NA" {
            self.bare_nas.push(self.text.len());
        }
        self.push(cell)
    }

    /// The line on which the row starts, or its number in a sheet.
    pub fn line(&self) -> u64 {
        self.line
    }

    /// Whether the row is torn inside a quote. Its last cell then holds all the lines that follow.
    pub fn is_unclosed(&self) -> bool {
        self.unclosed
    }

    pub(super) fn push_rest(&mut self, lines: &str) {
        let start = self.text.len();
        self.text.extend(["\n", lines]);
        self.cells.push(start..self.text.len());
    }

    /// Whether a cell holds a line break.
    pub fn spans_lines(&self) -> bool {
        self.text.contains('\n')
    }

    /// Whether the file ends inside this row. Only with [`super::TableOptions::torn_tail`].
    pub fn is_torn(&self) -> bool {
        self.torn
    }

    pub(super) fn on_line(line: u64) -> Self {
        Self {
            line,
            ..Self::default()
        }
    }

    /// The cells, trimmed.
    pub fn cells(&self) -> impl Iterator<Item = &str> {
        self.cells.iter().map(|cell| &self.text[cell.clone()])
    }

    /// The number of cells.
    pub fn len(&self) -> usize {
        self.cells.len()
    }

    /// Whether the row has no cells.
    pub fn is_empty(&self) -> bool {
        self.cells.is_empty()
    }

    /// The number of cells up to the last that holds something.
    pub(super) fn extent(&self) -> usize {
        self.cells
            .iter()
            .rposition(|cell| !cell.is_empty())
            .map_or(0, |last| last + 1)
    }

    /// The number of empty cells before the first that holds something.
    pub(super) fn margin(&self) -> usize {
        self.cells.iter().take_while(|cell| cell.is_empty()).count()
    }

    pub(super) fn drop_margin(&mut self, margin: usize) -> Result<()> {
        let all_empty = self
            .cells
            .drain(..margin.min(self.len()))
            .all(|cell| cell.is_empty());
        ensure!(
            all_empty,
            "line {} has a value to the left of the first column; give that column a name",
            self.line
        );
        Ok(())
    }

    pub(super) fn is_blank(&self) -> bool {
        self.text.is_empty()
    }

    pub(super) fn clear(&mut self) {
        self.text.clear();
        self.cells.clear();
        self.bare_nas.clear();
        (self.torn, self.unclosed) = (false, false);
    }

    pub(super) fn push(&mut self, cell: &str) -> Result<()> {
        self.check_room(cell.len())?;
        let start = self.text.len();
        self.text.push_str(trim(cell));
        self.cells.push(start..self.text.len());
        Ok(())
    }

    /// Puts `cell` in a column, which may be past the last.
    pub(super) fn set(&mut self, column: usize, cell: &str) -> Result<()> {
        while self.len() <= column {
            self.push("")?;
        }
        self.push(cell)?;
        self.cells.swap_remove(column);
        Ok(())
    }

    /// Adds an empty cell before the others.
    pub(super) fn push_front(&mut self) {
        self.cells.insert(0, 0..0);
    }

    /// Adds a cell in which `escaped` stands for a quote.
    pub(super) fn push_unescaped(&mut self, cell: &str, escaped: &str) -> Result<()> {
        let start = self.text.len();
        for (i, piece) in trim(cell).split(escaped).enumerate() {
            if i > 0 {
                self.text.push('"');
            }
            self.text.push_str(piece);
        }
        self.check_room(self.text.len() - start)?;
        self.cells.push(start..self.text.len());
        Ok(())
    }

    /// Refuses one more cell of `bytes` if that passes a limit.
    pub(super) fn check_room(&self, bytes: usize) -> Result<()> {
        ensure!(
            bytes <= MAX_CELL,
            "line {}: a cell is longer than the limit of 16 MiB",
            self.line
        );
        ensure!(
            self.text.len() <= MAX_ROW,
            "line {}: the row is longer than the limit of 64 MiB",
            self.line
        );
        ensure!(
            self.len() < MAX_COLUMNS,
            "line {}: the row passes the limit of 65,536 cells",
            self.line
        );
        Ok(())
    }

    pub(super) fn unguard(&mut self) {
        for cell in &mut self.cells {
            if self.text.as_bytes().get(cell.start) == Some(&b'\'') {
                cell.start = cell.end - unguard(&self.text[cell.clone()]).trim_start().len();
            }
        }
    }
}

fn trim(cell: &str) -> &str {
    match cell.as_bytes() {
        [first, .., last] if first.is_ascii_graphic() && last.is_ascii_graphic() => cell,
        _ => cell.trim(),
    }
}
