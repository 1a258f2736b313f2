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

/// Writes a workbook whole or not at all.
pub fn save_workbook(book: Workbook, path: &Path) -> Result<()> {
    paths::replace(path, |file| {
        book.write(file, path)
            .with_context(|| format!("cannot write {}", path.display()))
    })
}
