//! CSV and its kin.

use std::path::Path;

use encoding_rs::UTF_8;

use super::encoding::NOT_TEXT;
use super::header;
use super::sniff::{self, Reading};
use super::split::{NO_DELIMITER, Split, Splitter};
use super::text::Text;
use super::{Form, Opened, Row, RowReader, TableOptions};
use crate::error::{Result, ensure};
use crate::notice::{self, Lines};

struct Delimited {
    text: Text,
    splitter: Splitter,
    /// Of the header, with any nameless cells at its end.
    width: usize,
    ours: bool,
    torn_tail: bool,
    /// Every name of the header is in quotes, and so every text will be.
    quotes_texts: bool,
    /// Before this line, quotes are known to be text.
    literal_until: u64,
    stray_quotes: Lines,
    short: Lines,
}

pub fn open(mut text: Text, path: &Path, packed: bool, options: &TableOptions) -> Result<Opened> {
    let Reading {
        delimiter,
        rows,
        header: at,
        row_names,
    } = match options.header_line {
        Some(line) => sample_from(line, &mut text, options)?,
        None => sample(&mut text, options)?,
    };
    let splitter = Splitter {
        delimiter,
        quotes: true,
    };
    let mut source = Delimited {
        text,
        splitter,
        width: 0,
        literal_until: 0,
        ours: options.ours,
        torn_tail: options.torn_tail,
        quotes_texts: false,
        stray_quotes: Lines::default(),
        short: Lines::default(),
    };
    let header_line = rows.get(at).map_or(0, Row::line);
    let mut row = Row::default();
    let (mut crlf, mut whole) = (true, false);
    while let Some(split) = source.peek(splitter, &mut row)? {
        whole = split.has_line_end;
        source.quotes_texts = !split.has_bare_cell;
        crlf = !whole || source.text.rest()[..split.len].ends_with("\r\n");
        source.text.consume(split.len, split.breaks + 1);
        if row.line >= header_line && !row.is_blank() {
            break;
        }
    }
    let has_zeros = rows
        .iter()
        .any(|row| row.cells().any(|cell| cell.contains('\0')));
    ensure!(
        options.torn_tail
            || !has_zeros
            || (header::usual_names(&row) > 0 && !row.cells().any(|name| name.contains('\0'))),
        "{NOT_TEXT}"
    );
    let body = rows.get(at + 1..).unwrap_or_default();
    if row_names {
        notice::warn(
            path,
            "each row starts with a row name, as R writes it; that column is called column_1",
        );
        row.push_front();
    }
    let one_over = body.iter().all(|below| below.len() == row.len() + 1)
        && body
            .iter()
            .filter(|below| below.extent() > row.len())
            .count()
            > 1;
    ensure!(
        !one_over,
        "the rows have one cell more than the header on line {}. If they start with row names, as R's write.table \
         writes them, put a name for that column first in the header, or write with row.names = FALSE; \
         else put quotes around each text that holds the separator, or give the last column a name",
        row.line
    );
    source.width = row.len();
    let delimiter = Some(delimiter).filter(|&delimiter| delimiter != NO_DELIMITER);
    let form = Form {
        delimiter: delimiter.unwrap_or(Form::default().delimiter),
        bom: source.text.bom,
        crlf,
        appendable: source.text.encoding == UTF_8
            && !packed
            && row.line == 1
            && row.margin() == 0
            && whole,
    };
    let (margin, header) = header::names(&row, body);
    Ok(Opened {
        header,
        margin,
        titles: rows.into_iter().take(at).collect(),
        // An output with spaces between its cells would suit no spreadsheet.
        delimiter: delimiter.filter(|&delimiter| delimiter != b' '),
        form,
        is_workbook: false,
        rows: Box::new(source),
    })
}

/// As [`sample`], with the header on a given line.
fn sample_from(line: u64, text: &mut Text, options: &TableOptions) -> Result<Reading> {
    let splitter = Splitter {
        delimiter: NO_DELIMITER,
        quotes: false,
    };
    while text.line < line && !(text.is_last() && text.rest().is_empty()) {
        match splitter.split(text.rest(), text.is_last(), &mut Row::default())? {
            Some(split) => text.consume(split.len, 1),
            None => text.extend()?,
        }
    }
    let reading = sample(text, options)?;
    ensure!(
        reading.rows.first().is_some_and(|row| row.line == 1),
        "--header_line {line}: that line is blank, or past the end"
    );
    Ok(Reading {
        header: 0,
        ..reading
    })
}

/// Reads enough of the text to tell how it is laid out, and takes a `sep=` line off it.
fn sample(text: &mut Text, options: &TableOptions) -> Result<Reading> {
    while !text.is_last() && text.rest().len() < 1 << 20 && text.rest().lines().nth(20).is_none() {
        text.extend()?;
    }
    if !text.is_last() && text.rest().len() < 1 << 17 {
        text.extend()?;
    }
    let Some(delimiter) = sniff::declared(text.rest()) else {
        let (text, last) = (text.rest(), text.is_last());
        return sniff::written_by_r(text, last)
            .map_or_else(|| sniff::choose(text, last, options.delimiter), Ok);
    };
    let line = Splitter {
        delimiter,
        quotes: false,
    }
    .split(text.rest(), true, &mut Row::default())?;
    text.consume(line.map_or(0, |line| line.len), 1);
    Ok(Reading::new(
        text.rest(),
        text.is_last(),
        text.line,
        delimiter,
    ))
}

impl Delimited {
    /// Splits the next row without consuming it.
    fn peek(&mut self, splitter: Splitter, row: &mut Row) -> Result<Option<Split>> {
        row.line = self.text.line;
        loop {
            let (rest, last) = (self.text.rest(), self.text.is_last());
            // DOS tools end a file with Ctrl-Z.
            if last && (rest.is_empty() || rest == "\x1a") {
                row.clear();
                return Ok(None);
            }
            if let Some(split) = splitter.split(rest, last, row)? {
                return Ok(Some(split));
            }
            self.text.extend()?;
        }
    }

    /// Whether two quotes on different lines are really tokens in a file that quotes nothing, as corpus exports do.
    /// The sign is that each line, split with no regard to quotes, is exactly as wide as the header.
    fn quotes_are_text(&self, split: Split) -> bool {
        let delimiter = char::from(self.splitter.delimiter);
        let text = &self.text.rest()[..split.len];
        let lines = || text.split(['\n', '\r']).filter(|line| !line.is_empty());
        if self.width < 2 || !lines().all(|line| line.split(delimiter).count() == self.width) {
            return false;
        }
        // Prose is full of commas, so with those the widths can agree by chance.
        let telling = delimiter == '\t' || (delimiter != ',' && self.width > 2);
        let lone_quote = lines().next().is_some_and(|line| {
            line.split(delimiter)
                .rev()
                .skip(usize::from(delimiter == ','))
                .any(|cell| cell == "\"")
        });
        (telling || lone_quote || !self.stray_quotes.is_empty()) && !text.contains("\"\"")
    }
}

impl RowReader for Delimited {
    fn read(&mut self, row: &mut Row) -> Result<bool> {
        let quotes = self.text.line >= self.literal_until;
        let Some(mut split) = self.peek(
            Splitter {
                quotes,
                ..self.splitter
            },
            row,
        )?
        else {
            return Ok(false);
        };
        if self.torn_tail && (split.open_quote || !split.has_line_end) {
            if split.open_quote {
                row.push_rest(&self.text.rest()[split.len..]);
            }
            self.text.consume(self.text.rest().len(), 0);
            (row.torn, row.unclosed) = (true, split.open_quote);
            return Ok(true);
        }
        // A line that is valid CSV is read as that.
        let odd = split.breaks > 0 || (split.stray_quote && row.len() != self.width);
        if odd && !self.ours && self.quotes_are_text(split) {
            self.literal_until = row.line + split.breaks + 1;
            let literal = self.peek(
                Splitter {
                    quotes: false,
                    ..self.splitter
                },
                row,
            )?;
            split = Split {
                stray_quote: true,
                ..literal.unwrap_or(split)
            };
        }
        if split.stray_quote {
            let cut_short = split.open_quote && !split.has_line_end && self.stray_quotes.is_empty();
            ensure!(
                row.len() == self.width && !cut_short,
                "line {}: a quote opens a cell but does not close it; \
                 put the whole cell in quotes, and double each quote inside it",
                row.line
            );
            self.stray_quotes.add(row.line);
        } else if row.len() < self.width && !row.is_blank() && row.get(0) != "```" {
            self.short.add(row.line);
        }
        if !self.quotes_texts {
            row.bare_nas.clear();
        }
        self.text.consume(split.len, split.breaks + 1);
        Ok(true)
    }

    fn finish(&self, path: &Path) {
        self.stray_quotes
            .warn(path, "a quote that encloses no cell was kept as text");
        self.short.warn(
            path,
            "fewer cells than the header has; the missing ones count as empty",
        );
    }
}
