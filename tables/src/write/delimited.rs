//! Writes delimited text.

use std::borrow::Cow;

use csv_core::{Terminator, WriterBuilder};

use crate::Form;
use crate::cell::{needs_guard, unguard};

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

    /// A cell that this writer has written, as it was given.
    pub fn unguarded<'a>(&self, cell: &'a str) -> &'a str {
        if self.guard { unguard(cell) } else { cell }
    }

    /// Writes what goes before the header.
    pub fn start(&self, out: &mut Vec<u8>) {
        if self.form.bom {
            out.extend_from_slice("\u{feff}".as_bytes());
        }
    }

    /// Writes one row with its line end, and tells whether a cell was guarded.
    pub fn row<'a>(&self, out: &mut Vec<u8>, cells: impl IntoIterator<Item = &'a str>) -> bool {
        let line_end = if self.form.crlf {
            Terminator::CRLF
        } else {
            Terminator::Any(b'\n')
        };
        // The csv crate's unbuffered writer: it allocates nothing, and the row goes straight into `out`.
        let mut writer = WriterBuilder::new()
            .delimiter(self.form.delimiter)
            .terminator(line_end)
            .build();
        let (mut end, mut guarded) = (out.len(), false);
        for (i, cell) in cells.into_iter().enumerate() {
            let mut cell = Cow::Borrowed(cell);
            if self.guard && needs_guard(&cell) {
                cell.to_mut().insert(0, '\'');
                guarded = true;
            }
            // Room for a closing quote, the separator, an opening quote, and a cell of nothing but quotes.
            out.resize(out.len().max(end + 3 + 2 * cell.len()), 0);
            if i > 0 {
                end += writer.delimiter(&mut out[end..]).1;
            }
            end += writer.field(cell.as_bytes(), &mut out[end..]).2;
        }
        out.resize(end + "\"\"\r\n".len(), 0);
        end += writer.terminator(&mut out[end..]).1;
        out.truncate(end);
        guarded
    }
}
