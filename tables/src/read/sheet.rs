//! One sheet of a workbook, with its values turned into the text that a person sees or typed.

use std::borrow::Cow;
use std::path::Path;

use calamine::{Data, Dimensions, ExcelDateTime, Reader, Sheets};

use super::Row;
use super::ods::Merged;
use super::unpack::{MAX_UNPACKED, PAST_MAX_UNPACKED};
use super::workbook::{Book, DAMAGED};
use crate::error::{Cause, Result, bail, ensure};
use crate::notice::{Lines, quote};

#[derive(Default)]
pub struct Sheet {
    pub name: String,
    /// Those that are not blank.
    pub rows: Vec<Row>,
    /// Memory taken, which shared strings and far-off columns can make far larger than the file.
    bytes: u64,
    errors: Lines,
    long_numbers: Lines,
}

impl Sheet {
    pub fn read(book: &mut Book, name: &str) -> Result<Self> {
        let mut sheet = Self {
            name: name.to_owned(),
            ..Self::default()
        };
        sheet
            .fill(book, name)
            .map_err(Cause::explain(&format!("sheet {}", quote(name))))?;
        Ok(sheet)
    }

    /// Gives each row from `first` on the values of the cells that are merged over it from such a row above.
    pub fn fill_merged(&mut self, book: &mut Book, mut in_ods: Merged, first: usize) -> Result<()> {
        let merged: Vec<Dimensions> = match book {
            Sheets::Xlsx(book) => book
                .merge_cells_by_sheet_name(&self.name)
                .map_err(Cause::explain(DAMAGED))?,
            Sheets::Xlsb(book) => book
                .merge_cells_by_sheet_name(&self.name)
                .map_err(Cause::explain(DAMAGED))?,
            Sheets::Xls(book) => book
                .merge_cells_by_sheet_name(&self.name)
                .map_err(Cause::explain(DAMAGED))?,
            Sheets::Ods(_) => in_ods.remove(&self.name).unwrap_or_default(),
        };
        let rows = self.rows.get_mut(first..).unwrap_or_default();
        for Dimensions {
            start: (top, column),
            end: (bottom, _),
        } in merged
        {
            let Ok(at) = rows.binary_search_by_key(&(u64::from(top) + 1), Row::line) else {
                continue;
            };
            let value = rows[at].get(column as usize).to_owned();
            for row in rows[at + 1..]
                .iter_mut()
                .take_while(|row| row.line <= u64::from(bottom) + 1)
            {
                self.bytes += value.len() as u64 + 16 * (u64::from(column) + 1);
                ensure!(self.bytes <= MAX_UNPACKED, "{PAST_MAX_UNPACKED}");
                row.set(column as usize, &value)?;
            }
        }
        Ok(())
    }

    fn fill(&mut self, book: &mut Book, name: &str) -> Result<()> {
        if let Sheets::Xlsx(book) = book {
            // Cell by cell, since a range is dense: one note far from the table would make it huge.
            let mut cells = book
                .worksheet_cells_reader(name)
                .map_err(Cause::explain(DAMAGED))?;
            let format =
                |style: &calamine::Style| zero_padding(&style.number_format.as_ref()?.format_code);
            let paddings: Vec<_> = cells.styles().iter().map(format).collect();
            while let Some((cell, style)) = cells
                .next_cell_with_style_id()
                .map_err(Cause::explain(DAMAGED))?
            {
                let (row, column) = cell.get_position();
                let digits = paddings.get(style).copied().flatten().unwrap_or(0);
                self.add(
                    row.into(),
                    column as usize,
                    &cell.get_value().clone().into(),
                    digits,
                )?;
            }
            return Ok(());
        }
        let range = book
            .worksheet_range(name)
            .map_err(Cause::explain(DAMAGED))?;
        let (top, left) = range.start().unwrap_or_default();
        for (row, column, value) in range.used_cells() {
            self.add(
                u64::from(top) + row as u64,
                left as usize + column,
                value,
                0,
            )?;
        }
        Ok(())
    }

    fn add(&mut self, row: u64, column: usize, value: &Data, digits: usize) -> Result<()> {
        let (line, text) = (row + 1, text(value, digits));
        if text.trim().is_empty() {
            return Ok(());
        }
        match value {
            Data::Error(_) => self.errors.add(line),
            Data::Float(number) if number.abs() >= 1e15 => self.long_numbers.add(line),
            _ => {}
        }
        if self.rows.last().is_none_or(|last| last.line < line) {
            self.rows.push(Row::on_line(line));
        }
        let row = self
            .rows
            .last_mut()
            .filter(|row| row.line == line && row.len() <= column);
        let Some(row) = row else {
            bail!("line {line}: the cells are out of order; save the workbook again")
        };
        self.bytes += (text.len() + 16 * (column + 1 - row.len())) as u64;
        ensure!(self.bytes <= MAX_UNPACKED, "{PAST_MAX_UNPACKED}");
        while row.len() < column {
            row.push("")?;
        }
        row.push(&text)
    }

    pub fn warn(&self, path: &Path) {
        self.errors
            .warn(path, "a formula's error, such as #N/A, is read as text");
        self.long_numbers.warn(
            path,
            "a spreadsheet keeps only 15 digits of a number; store long IDs as text",
        );
    }
}

/// The digits of a format such as `000`, which shows 7 as `007`.
fn zero_padding(format: &str) -> Option<usize> {
    (format.len() <= 30 && format.bytes().all(|byte| byte == b'0')).then_some(format.len())
}

fn text(value: &Data, digits: usize) -> Cow<'_, str> {
    match value {
        Data::Empty => "".into(),
        Data::String(text) | Data::DateTimeIso(text) | Data::DurationIso(text) => text.into(),
        Data::Bool(true) => "TRUE".into(),
        Data::Bool(false) => "FALSE".into(),
        Data::Int(number) => format!("{number:0digits$}").into(),
        Data::Float(number) if number.fract() == 0.0 => format!("{number:0digits$}").into(),
        // To 15 digits, as spreadsheets show it: 0.1 + 0.2 is 0.3.
        Data::Float(number) => format!("{number:.14e}")
            .parse()
            .unwrap_or(*number)
            .to_string()
            .into(),
        Data::DateTime(moment) => date_time(moment).into(),
        Data::Error(error) => error.to_string().into(),
    }
}

fn date_time(moment: &ExcelDateTime) -> String {
    const LAST_DAY: f64 = 2_958_465.0;
    let days = moment.as_f64();
    if !(0.0..=LAST_DAY).contains(&days) {
        return days.to_string();
    }
    if moment.is_duration() || days < 1.0 {
        let seconds = (days * 86_400.0).round() as u64;
        return format!(
            "{:02}:{:02}:{:02}",
            seconds / 3600,
            seconds / 60 % 60,
            seconds % 60
        );
    }
    match moment.to_ymd_hms_milli() {
        (year, month, day, 0, 0, 0, _) => format!("{year:04}-{month:02}-{day:02}"),
        (year, month, day, hour, minute, second, _) => {
            format!("{year:04}-{month:02}-{day:02} {hour:02}:{minute:02}:{second:02}")
        }
    }
}
