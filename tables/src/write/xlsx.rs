//! Writes XLSX workbooks, a row at a time.

use std::borrow::Cow;
use std::io::{Seek, Write};
use std::path::Path;

use rust_xlsxwriter::{DataValidation, Format, FormatAlign, Formula, Worksheet};

use crate::Error;

// Excel's limits. It counts characters in UTF-16 units.
const MAX_ROWS: u32 = 1 << 20;
const MAX_COLUMNS: usize = 1 << 14;
const MAX_CHARS: usize = 32_767;

/// A value in a sheet. Text is never taken for a formula, a number or a date.
#[derive(Clone, Copy, Debug)]
pub enum XlsxCell<'a> {
    /// Kept as typed.
    Text(&'a str),
    /// Left empty unless it is finite.
    Number(f64),
}

/// A workbook being written. Rows wait in temporary files, not in memory.
pub struct Workbook {
    sheets: Vec<Worksheet>,
    book: rust_xlsxwriter::Workbook,
    /// Excel's "Text" format, which also keeps what a person later types in the cell as typed.
    text: Format,
    name: String,
    header: Vec<String>,
    /// How many sheets the current table has taken.
    parts: usize,
    next_row: u32,
    max_rows: u32,
    cut_cells: usize,
}

impl Default for Workbook {
    fn default() -> Self {
        Self::new()
    }
}

impl Workbook {
    /// A workbook with no sheets.
    pub fn new() -> Self {
        Self {
            sheets: Vec::new(),
            book: rust_xlsxwriter::Workbook::new(),
            text: Format::new().set_num_format("@"),
            name: String::new(),
            header: Vec::new(),
            parts: 0,
            next_row: 0,
            max_rows: MAX_ROWS,
            cut_cells: 0,
        }
    }

    /// Wraps the text of every cell, for a person to read.
    pub fn wrapping(mut self) -> Self {
        self.text = self.text.set_text_wrap().set_align(FormatAlign::Top);
        self
    }

    /// Offers the cells of `choices`, such as `=Labels!$A$2:$A$9`, in the first `rows` rows of a column of the sheet
    /// last started. If `is_strict`, nothing else can be typed there.
    pub fn drop_down(
        &mut self,
        column: usize,
        rows: usize,
        choices: &str,
        is_strict: bool,
    ) -> Result<(), Error> {
        let sheet = self.sheets.last_mut().ok_or(Error::NoSheet)?;
        let list = DataValidation::new().allow_list_formula(Formula::new(choices));
        let column = u16::try_from(column).map_err(|_| Error::TooManyColumns)?;
        let last = rows.clamp(1, self.max_rows as usize - 1) as u32;
        sheet.add_data_validation(1, column, last, column, &list.show_error_message(is_strict))?;
        Ok(())
    }

    /// Starts a sheet, with a header that stays in view. `name` has at most 27 characters.
    pub fn sheet(
        &mut self,
        name: &str,
        header: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Result<(), Error> {
        self.header = header
            .into_iter()
            .map(|name| name.as_ref().to_owned())
            .collect();
        (self.name, self.parts) = (name.to_owned(), 0);
        self.start_part()
    }

    fn start_part(&mut self) -> Result<(), Error> {
        if self.header.len() > MAX_COLUMNS {
            return Err(Error::TooManyColumns);
        }
        self.parts += 1;
        let mut sheet = self.book.new_worksheet_with_constant_memory()?;
        if self.parts == 1 {
            sheet.set_name(&self.name)?;
        } else {
            let name = format!("{} {}", self.name, self.parts);
            tracing::warn!(
                "a sheet holds at most 1,048,576 rows; the rest go on in the sheet \"{name}\""
            );
            sheet.set_name(name)?;
        }
        let bold = self.text.clone().set_bold();
        for (column, name) in (0..).zip(&self.header) {
            let is_prose = crate::names::is_prose(name);
            sheet.set_column_width(
                column,
                if is_prose {
                    50
                } else {
                    name.chars().count().clamp(12, 40) as u8 + 2
                },
            )?;
            sheet.write_string_with_format(0, column, fit(name), &bold)?;
        }
        sheet.set_freeze_panes(1, 0)?;
        self.sheets.push(sheet);
        self.next_row = 1;
        Ok(())
    }

    /// Adds a row to the sheet last started.
    pub fn row<'a>(&mut self, cells: impl IntoIterator<Item = XlsxCell<'a>>) -> Result<(), Error> {
        if self.next_row == self.max_rows {
            self.start_part()?;
        }
        let sheet = self.sheets.last_mut().ok_or(Error::NoSheet)?;
        for (column, cell) in (0..).zip(cells) {
            match cell {
                XlsxCell::Number(number) if number.is_finite() => {
                    sheet.write_number(self.next_row, column, number)?
                }
                XlsxCell::Number(_) => continue,
                XlsxCell::Text(text) => {
                    let text = fit(text);
                    self.cut_cells += usize::from(matches!(text, Cow::Owned(_)));
                    sheet.write_string_with_format(self.next_row, column, text, &self.text)?
                }
            };
        }
        self.next_row += 1;
        Ok(())
    }

    /// Writes the workbook to `out`. `path` is for notices.
    pub fn write(mut self, out: impl Write + Seek + Send, path: &Path) -> Result<(), Error> {
        self.sheets
            .drain(..)
            .for_each(|sheet| self.book.push_worksheet(sheet));
        self.book.save_to_writer(out)?;
        if self.cut_cells > 0 {
            let (path, count) = (path.display(), self.cut_cells);
            tracing::warn!(
                "{path}: Excel holds 32,767 characters in a cell, so {count} cell(s) were cut and end in …"
            );
        }
        Ok(())
    }
}

fn fit(text: &str) -> Cow<'_, str> {
    if text.len() <= MAX_CHARS || text.encode_utf16().count() <= MAX_CHARS {
        return text.into();
    }
    let mut units = 0;
    let kept = text.chars().take_while(|c| {
        units += c.len_utf16();
        units < MAX_CHARS
    });
    kept.chain(['…']).collect()
}

#[cfg(test)]
mod tests {
    use calamine::{Data, Reader};

    use super::*;

    #[test]
    fn keeps_types_and_goes_on_past_excels_limits() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("out.xlsx");
        let mut book = Workbook {
            max_rows: 3,
            ..Workbook::new()
        };
        book.sheet("Rows", ["ID", "value"]).unwrap();
        book.row([XlsxCell::Text("007"), XlsxCell::Number(-0.5)])
            .unwrap();
        book.row([XlsxCell::Text("=2+3"), XlsxCell::Number(f64::NAN)])
            .unwrap();
        book.row([XlsxCell::Text(&"😀".repeat(20_000))]).unwrap();
        book.sheet("Metrics", ["name"]).unwrap();
        book.write(std::fs::File::create(&path).unwrap(), &path)
            .unwrap();

        let mut read = calamine::open_workbook_auto(&path).unwrap();
        assert_eq!(read.sheet_names(), ["Rows", "Rows 2", "Metrics"]);
        let text = |text: &str| Data::String(text.to_owned());
        let first = read.worksheet_range("Rows").unwrap();
        let rows: Vec<_> = first.rows().skip(1).collect();
        assert_eq!(
            rows,
            [
                [text("007"), Data::Float(-0.5)],
                [text("=2+3"), Data::Empty]
            ]
        );
        let second = read.worksheet_range("Rows 2").unwrap();
        assert_eq!(second[(0, 0)], text("ID"));
        assert_eq!(second[(1, 0)], text(&("😀".repeat(16_383) + "…")));
    }
}
