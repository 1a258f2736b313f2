//! XLSX, XLSB, XLS and ODS: which sheet to read. A sheet is held in memory.

use std::fs::File;
use std::io::{BufReader, Seek};
use std::path::Path;

use calamine::{Reader, SheetType, SheetVisible, Sheets, open_workbook_from_rs};

use super::header::{self, SAMPLE_ROWS};
use super::ods::{self, Merged};
use super::row::MAX_CELL;
use super::sheet::Sheet;
use super::unpack::{self, CHUNK, MAX_UNPACKED, PAST_MAX_UNPACKED};
use super::{Opened, Row, RowReader, TableOptions};
use crate::error::{Cause, Result, bail, ensure};
use crate::notice::{self, list, quote};

pub const DAMAGED: &str = "it is a damaged or incomplete workbook";

pub type Book = Sheets<BufReader<File>>;

/// Opens a ZIP archive, which every workbook but the old XLS is.
pub fn unzip(mut file: File) -> Result<(Book, Merged)> {
    let mut archive =
        zip::ZipArchive::new(BufReader::new(&file)).map_err(Cause::explain(DAMAGED))?;
    let has = |part| archive.index_for_name(part).is_some();
    let (is_ods, is_xlsb, is_office) = (
        has("content.xml"),
        has("xl/workbook.bin"),
        has("[Content_Types].xml"),
    );
    ensure!(
        is_ods || is_office,
        "it is a ZIP archive and no workbook; unpack it and name the table inside"
    );
    ensure!(
        archive.decompressed_size().unwrap_or(0) <= u128::from(MAX_UNPACKED),
        "{PAST_MAX_UNPACKED}"
    );
    check_limits(&mut archive)?;
    let merged = match archive.by_name("content.xml") {
        Ok(content) => ods::merged(BufReader::new(content)).map_err(Cause::explain(DAMAGED))?,
        Err(_) => Merged::new(),
    };
    drop(archive);
    file.rewind()?;
    let file = BufReader::new(file);
    let book = match (is_ods, is_xlsb) {
        (true, _) => open_workbook_from_rs(file)
            .map(Sheets::Ods)
            .map_err(calamine::Error::from),
        (_, true) => open_workbook_from_rs(file)
            .map(Sheets::Xlsb)
            .map_err(calamine::Error::from),
        _ => open_workbook_from_rs(file)
            .map(Sheets::Xlsx)
            .map_err(calamine::Error::from),
    };
    let book = book.map_err(Cause::explain("it is no workbook, or a damaged one"))?;
    Ok((book, merged))
}

/// Opens the container of XLS, which also wraps any workbook that has a password.
pub fn open_xls(file: File) -> Result<(Book, Merged)> {
    let book = open_workbook_from_rs(BufReader::new(file)).map(Sheets::Xls);
    let book = book.map_err(Cause::explain(
        "it is no workbook, or is damaged, or has a password; save it as XLSX without one",
    ))?;
    Ok((book, Merged::new()))
}

/// calamine holds whole what it reads, and an archive can misstate its sizes; so it is unpacked once to nowhere.
fn check_limits(archive: &mut zip::ZipArchive<BufReader<&File>>) -> Result<()> {
    let mut total = 0;
    for index in 0..archive.len() {
        let mut part = archive.by_index(index).map_err(Cause::explain(DAMAGED))?;
        let mut untagged = 0;
        loop {
            let chunk = unpack::take(&mut part, CHUNK).map_err(Cause::explain(DAMAGED))?;
            total += chunk.len() as u64;
            untagged = if memchr::memchr(b'<', &chunk).is_some() {
                0
            } else {
                untagged + CHUNK
            };
            ensure!(total <= MAX_UNPACKED, "{PAST_MAX_UNPACKED}");
            // Entities make a cell longer in the file than it is.
            ensure!(
                untagged <= 2 * MAX_CELL,
                "a cell is longer than the limit of 16 MiB"
            );
            if chunk.len() < CHUNK {
                break;
            }
        }
    }
    Ok(())
}

pub fn open(
    (mut book, merged_in_ods): (Book, Merged),
    path: &Path,
    options: &TableOptions,
) -> Result<Opened> {
    let mut sheet = match &options.sheet {
        Some(wanted) => {
            let name = named(&book.sheet_names(), wanted)?;
            Sheet::read(&mut book, &name)?
        }
        None => choose(&mut book, path)?,
    };
    let at = match options.header_line {
        None => header_of(&sheet),
        Some(line) => sheet
            .rows
            .binary_search_by_key(&line, Row::line)
            .map_err(|_| {
                Cause::Content(format!(
                    "--header_line {line}: that row is blank, or past the end"
                ))
            })?,
    };
    if !sheet.rows.is_empty() {
        sheet.fill_merged(&mut book, merged_in_ods, at + 1)?;
    }
    let body = sheet.rows.split_off((at + 1).min(sheet.rows.len()));
    let mut top = sheet.rows.pop().unwrap_or_default();
    // A sheet has no separators to go astray, so a value under no name is simply one more column.
    for _ in top.len()..body.iter().map(Row::len).max().unwrap_or(0) {
        top.push("")?;
    }
    let (margin, names) = header::names(&top, &body);
    sheet.warn(path);
    Ok(Opened {
        margin,
        titles: sheet.rows,
        is_workbook: true,
        ..Opened::new(names, body.into_iter())
    })
}

impl RowReader for std::vec::IntoIter<Row> {
    fn read(&mut self, row: &mut Row) -> Result<bool> {
        Ok(self.next().map(|next| *row = next).is_some())
    }
}

fn header_of(sheet: &Sheet) -> usize {
    header::find(&sheet.rows[..sheet.rows.len().min(SAMPLE_ROWS)])
}

fn named(names: &[String], wanted: &str) -> Result<String> {
    let by_name = names
        .iter()
        .find(|name| name.trim().to_lowercase() == wanted.trim().to_lowercase());
    let by_number = || names.get(wanted.parse::<usize>().ok()?.checked_sub(1)?);
    let found = by_name.or_else(by_number).cloned();
    found.ok_or_else(|| {
        Cause::Content(format!(
            "--sheet: no sheet is called {}; the sheets are {}",
            quote(wanted),
            list(names)
        ))
    })
}

/// The only visible sheet with content, or else the only one with usual column names.
fn choose(book: &mut Book, path: &Path) -> Result<Sheet> {
    let all = book.sheets_metadata().to_vec();
    let mut sheets = Vec::new();
    for about in all
        .iter()
        .filter(|sheet| sheet.visible == SheetVisible::Visible && sheet.typ == SheetType::WorkSheet)
    {
        sheets.push(Sheet::read(book, &about.name)?);
    }
    sheets.retain(|sheet| !sheet.rows.is_empty());
    // The second tab of a review sheet is for the coder.
    if sheets.first().is_some_and(|sheet| sheet.name == "Rows") {
        sheets.retain(|sheet| sheet.name != "Codebook");
    }
    let had_rivals = sheets.len() > 1;
    let likeness = |sheet: &Sheet| header::usual_names(&sheet.rows[header_of(sheet)]).min(2);
    let best = sheets.iter().map(likeness).max();
    sheets.retain(|sheet| Some(likeness(sheet)) == best);
    if sheets.len() > 1 {
        bail!(
            "the sheets {} could be meant; choose one with --sheet",
            list(sheets.iter().map(|sheet| &sheet.name))
        );
    }
    let sheet = sheets.pop().unwrap_or_default();
    if had_rivals {
        notice::warn(
            path,
            format_args!(
                "reading the sheet {}; --sheet chooses another",
                quote(&sheet.name)
            ),
        );
    }
    Ok(sheet)
}
