//! Writes tables.

use std::io::Write;
use std::path::Path;

use anyhow::{Context, Result};

use super::{CellWriter, Form, PROBABILITY_COLUMN, Workbook, XlsxCell, number};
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
                figure.map_or(XlsxCell::Text(cell), XlsxCell::Number)
            }))?;
        }
        return save_workbook(book, path).map(|()| false);
    }
    let form = Form {
        delimiter: if is("tsv") {
            b'\t'
        } else {
            delimiter.unwrap_or(b';')
        },
        ..Form::default()
    };
    write_delimited(path, CellWriter::new(form, guard), header, |out| {
        for row in rows {
            out.row(row.iter().map(String::as_str))?;
        }
        Ok(out.guarded)
    })
}

/// Writes delimited text whole or not at all: the header, then what `write` adds.
pub fn write_delimited<T>(
    path: &Path,
    cells: CellWriter,
    header: &[impl AsRef<str>],
    write: impl FnOnce(&mut RowWriter) -> Result<T>,
) -> Result<T> {
    paths::replace(path, |file| {
        let mut out = RowWriter {
            path,
            file,
            cells,
            line: Vec::new(),
            guarded: false,
        };
        cells.start(&mut out.line);
        out.row(header.iter().map(AsRef::as_ref))?;
        write(&mut out)
    })
}

/// Takes the rows of [`write_delimited`].
pub struct RowWriter<'a> {
    path: &'a Path,
    file: &'a mut dyn Write,
    cells: CellWriter,
    line: Vec<u8>,
    guarded: bool,
}

impl RowWriter<'_> {
    pub fn row<'a>(&mut self, cells: impl IntoIterator<Item = &'a str>) -> Result<()> {
        self.guarded |= self.cells.row(&mut self.line, cells);
        self.rendered(&[])
    }

    /// Adds a row that the same [`CellWriter`] has written.
    pub fn rendered(&mut self, row: &[u8]) -> Result<()> {
        self.line.extend_from_slice(row);
        let written = self.file.write_all(&self.line);
        self.line.clear();
        written.with_context(|| format!("cannot write {}", self.path.display()))
    }
}

/// Writes a workbook whole or not at all.
pub fn save_workbook(book: Workbook, path: &Path) -> Result<()> {
    paths::replace(path, |file| {
        book.write(file, path)
            .with_context(|| format!("cannot write {}", path.display()))
    })
}
