//! Writes tables.

use std::io::Write;
use std::path::Path;

use anyhow::{Context, Result};

use super::cell::needs_guard;
use super::{Cell, Form, PROBABILITY_COLUMN, Workbook, number};
use crate::paths;

/// Writes a table whole or not at all: as XLSX or TSV if the name says so, else in the form of a new output.
///
/// `guard` is as for [`CellWriter::new`], and the result tells whether it changed a cell. A workbook needs none.
pub fn write_table(
    path: &Path,
    header: &[&str],
    rows: impl IntoIterator<Item = Vec<String>>,
    guard: bool,
) -> Result<bool> {
    write_table_with(None, path, header, rows, guard)
}

/// [`write_table`], with the separator of the table that the rows came from, if it has one.
pub fn write_table_with(
    delimiter: Option<u8>,
    path: &Path,
    header: &[&str],
    rows: impl IntoIterator<Item = Vec<String>>,
    guard: bool,
) -> Result<bool> {
    let is = |extension| {
        path.extension()
            .is_some_and(|actual| actual.eq_ignore_ascii_case(extension))
    };
    if is("xlsx") {
        let mut book = Workbook::new();
        book.sheet("Rows", header)?;
        for row in rows {
            book.row(row.iter().zip(header).map(|(cell, name)| {
                let figure = if *name == PROBABILITY_COLUMN {
                    number(cell)
                } else {
                    None
                };
                figure.map_or(Cell::Text(cell), Cell::Number)
            }))?;
        }
        return book.save(path).map(|()| false);
    }
    let form = Form {
        delimiter: if is("tsv") {
            b'\t'
        } else {
            delimiter.unwrap_or(b';')
        },
        ..Form::default()
    };
    let writer = CellWriter::new(form, guard);
    paths::replace(path, |file| {
        let mut line = Vec::new();
        writer.start(&mut line);
        let mut guarded = false;
        for row in [header.iter().map(|&name| name.to_owned()).collect()]
            .into_iter()
            .chain(rows)
        {
            guarded |= writer.row(&mut line, row.iter().map(String::as_str));
            file.write_all(&line)
                .with_context(|| format!("cannot write {}", path.display()))?;
            line.clear();
        }
        Ok(guarded)
    })
}

/// Writes rows of delimited text into a buffer.
#[derive(Clone, Copy, Debug)]
pub struct CellWriter {
    form: Form,
    guard: bool,
}

impl CellWriter {
    /// With `guard`, a cell that a spreadsheet would run gets a leading `'`.
    pub fn new(form: Form, guard: bool) -> Self {
        Self { form, guard }
    }

    /// Writes what goes before the header.
    pub fn start(&self, out: &mut Vec<u8>) {
        if self.form.bom {
            out.extend_from_slice("\u{feff}".as_bytes());
        }
    }

    /// Writes one row with its line end, and tells whether a cell was guarded.
    pub fn row<'a>(&self, out: &mut Vec<u8>, cells: impl IntoIterator<Item = &'a str>) -> bool {
        let mut guarded = false;
        for (i, cell) in cells.into_iter().enumerate() {
            if i > 0 {
                out.push(self.form.delimiter);
            }
            guarded |= self.cell(out, cell);
        }
        out.extend_from_slice(if self.form.crlf { b"\r\n" } else { b"\n" });
        guarded
    }

    fn cell(&self, out: &mut Vec<u8>, cell: &str) -> bool {
        let guard = self.guard && needs_guard(cell);
        let mark: &[u8] = if guard { b"'" } else { b"" };
        let delimiter = self.form.delimiter;
        // No early exit, so that the loop is vectorised.
        let special = |any, byte| {
            any | (byte == delimiter) | (byte == b'"') | (byte == b'\n') | (byte == b'\r')
        };
        if !cell.bytes().fold(false, special) {
            out.extend_from_slice(mark);
            out.extend_from_slice(cell.as_bytes());
            return guard;
        }
        out.push(b'"');
        out.extend_from_slice(mark);
        for piece in cell.split_inclusive('"') {
            out.extend_from_slice(piece.as_bytes());
            if piece.ends_with('"') {
                out.push(b'"');
            }
        }
        out.push(b'"');
        guard
    }
}
