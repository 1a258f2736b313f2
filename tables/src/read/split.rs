//! Splits one row off delimited text.
//!
//! The csv crate never reports a stray quote: it joins the rows up to the next one into a cell. It also has no
//! limit on a cell. Hence this splitter, which agrees with it on every well-formed file.

use memchr::{memchr, memchr2_iter, memchr3};

use super::row::{MAX_CELL, Row};
use crate::error::{Result, ensure};

/// The "delimiter" of a file with one column.
pub const NO_DELIMITER: u8 = b'\n';

#[derive(Clone, Copy)]
pub struct Splitter {
    pub delimiter: u8,
    /// Whether a quote can enclose a cell.
    pub quotes: bool,
}

/// How a row was written.
#[derive(Clone, Copy, Default)]
pub struct Split {
    /// Bytes taken, with the line end.
    pub len: usize,
    /// Line breaks inside cells.
    pub breaks: u64,
    pub has_line_end: bool,
    /// Some cell is not in quotes.
    pub has_bare_cell: bool,
    /// A cell starts with a quote that does not enclose it; the quote was kept as text.
    pub stray_quote: bool,
    /// No further quote follows that one.
    pub open_quote: bool,
}

enum Quoted {
    /// `close` is the closing quote and `next` what follows the cell.
    Cell {
        close: usize,
        next: usize,
        escapes: bool,
    },
    /// The quote at this place neither ends the cell nor is escaped.
    Stray(usize),
    Open,
}

impl Splitter {
    /// Reads the first row of `text`. `None` asks for more text, which only happens unless `last`.
    pub fn split(self, text: &str, last: bool, row: &mut Row) -> Result<Option<Split>> {
        let bytes = text.as_bytes();
        let mut split = Split::default();
        let mut at = 0;
        row.clear();
        loop {
            let open = self.skip_spaces(bytes, at);
            let mut next = None;
            if self.quotes && bytes.get(open) == Some(&b'"') {
                let (quoted, escaped) = self.quoted(bytes, open + 1);
                match quoted {
                    Quoted::Cell { next, .. } if next == bytes.len() && !last => {
                        return row.check_room((next - at) / 3).map(|()| None);
                    }
                    Quoted::Cell {
                        close,
                        next: after,
                        escapes,
                    } => {
                        let cell = &text[open + 1..close];
                        if escapes {
                            row.push_unescaped(cell, escaped)?
                        } else {
                            row.push(cell)?
                        }
                        split.breaks += line_breaks(cell.as_bytes());
                        next = Some(after);
                    }
                    Quoted::Stray(_) => split.stray_quote = true,
                    Quoted::Open => {
                        // Doubled quotes can make a cell within the limit twice as long in the file.
                        ensure!(
                            bytes.len() - open <= 2 * MAX_CELL + 2,
                            "line {}: a cell is longer than the limit of 16 MiB, or its quote is never closed",
                            row.line
                        );
                        if !last {
                            return Ok(None);
                        }
                        (split.stray_quote, split.open_quote) = (true, true);
                    }
                }
            }
            let next = match next {
                Some(next) => next,
                None => {
                    let end = memchr3(self.delimiter, b'\n', b'\r', &bytes[at..])
                        .map_or(bytes.len(), |n| at + n);
                    row.push_bare(&text[at..end])?;
                    split.has_bare_cell = true;
                    end
                }
            };
            let line_end = match &bytes[next..] {
                [] | [b'\r'] if !last => return Ok(None),
                [] => 0,
                [b'\r', b'\n', ..] => 2,
                [b'\r' | b'\n', ..] => 1,
                _ => {
                    at = next + 1;
                    continue;
                }
            };
            return Ok(Some(Split {
                len: next + line_end,
                has_line_end: line_end > 0,
                ..split
            }));
        }
    }

    fn skip_spaces(self, bytes: &[u8], mut at: usize) -> usize {
        while bytes.get(at) == Some(&b' ') && self.delimiter != b' ' {
            at += 1;
        }
        at
    }

    /// Finds the end of the cell whose text starts at `from`, and how it escapes quotes: by doubling them, or
    /// failing that with a backslash, as R's `write.table` and Spark do.
    fn quoted(self, bytes: &[u8], from: usize) -> (Quoted, &'static str) {
        let doubled = self.close(bytes, from, false);
        let seen = match doubled {
            Quoted::Cell { .. } => return (doubled, "\"\""),
            Quoted::Stray(quote) => &bytes[from..=quote],
            Quoted::Open => &bytes[from..],
        };
        // Only within the first line, or each stray quote could cost a search to the end of the file.
        let line =
            &bytes[..memchr::memchr2(b'\n', b'\r', &bytes[from..]).map_or(from, |n| from + n + 1)];
        if memchr::memmem::find(seen, b"\\\"").is_some()
            && let cell @ Quoted::Cell { .. } = self.close(line, from, true)
        {
            return (cell, "\\\"");
        }
        (doubled, "")
    }

    fn close(self, bytes: &[u8], mut at: usize, backslashes: bool) -> Quoted {
        let mut escapes = false;
        while let Some(quote) = memchr(b'"', &bytes[at..]).map(|n| at + n) {
            if backslashes && bytes[quote - 1] == b'\\' {
                at = quote + 1;
            } else if !backslashes && bytes.get(quote + 1) == Some(&b'"') {
                at = quote + 2;
            } else {
                let next = self.skip_spaces(bytes, quote + 1);
                let ends = bytes
                    .get(next)
                    .is_none_or(|&b| b == self.delimiter || b == b'\n' || b == b'\r');
                return if ends {
                    Quoted::Cell {
                        close: quote,
                        next,
                        escapes,
                    }
                } else {
                    Quoted::Stray(quote)
                };
            }
            escapes = true;
        }
        Quoted::Open
    }
}

/// Counts CRLF, LF and CR alike.
pub fn line_breaks(bytes: &[u8]) -> u64 {
    memchr2_iter(b'\n', b'\r', bytes)
        .filter(|&at| !bytes[at..].starts_with(b"\r\n"))
        .count() as u64
}
