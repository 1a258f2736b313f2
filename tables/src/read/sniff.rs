//! Finds the separator and the header of delimited text.

use super::Row;
use super::header::{self, SAMPLE_ROWS};
use super::split::{NO_DELIMITER, Splitter};
use crate::error::{Result, bail};

const DELIMITERS: [(u8, &str); 4] = [
    (b';', "semicolon"),
    (b',', "comma"),
    (b'\t', "tab"),
    (b'|', "pipe"),
];

/// The start of a file as one separator splits it.
pub struct Reading {
    pub delimiter: u8,
    /// The first rows that are not blank.
    pub rows: Vec<Row>,
    /// The header's place in `rows`.
    pub header: usize,
    /// Each row starts with a name of its own, for which the header has no cell.
    pub row_names: bool,
}

impl Reading {
    /// `line` is that of the start of `text`, and `last` tells whether the file ends with it.
    pub fn new(mut text: &str, last: bool, mut line: u64, delimiter: u8) -> Self {
        let splitter = Splitter {
            delimiter,
            quotes: true,
        };
        let mut rows = Vec::new();
        let mut row = Row::default();
        while !text.is_empty() && rows.len() < SAMPLE_ROWS {
            // A row past a limit ends the sample; it is refused when it is read.
            let Ok(Some(split)) = splitter.split(text, last, &mut row) else {
                break;
            };
            row.line = line;
            line += split.breaks + 1;
            text = &text[split.len..];
            if !row.is_blank() {
                rows.push(row.clone());
            }
        }
        Self {
            delimiter,
            header: header::find(&rows),
            rows,
            row_names: false,
        }
    }

    fn width(&self) -> usize {
        self.rows.get(self.header).map_or(0, Row::len)
    }

    fn usual_names(&self) -> usize {
        self.rows.get(self.header).map_or(0, header::usual_names)
    }

    /// The percentage of rows that are as wide as the header.
    fn fit(&self) -> usize {
        let body = self.rows.get(self.header + 1..).unwrap_or_default();
        let fitting = body.iter().filter(|row| row.len() == self.width()).count();
        (100 * fitting)
            .checked_div(body.len())
            .unwrap_or(if self.header == 0 { 100 } else { 0 })
    }

    /// Whether this is a table, and not one column of prose that happens to hold the separator.
    fn is_table(&self, unsplit: &Self) -> bool {
        let one_word = || {
            unsplit
                .rows
                .first()
                .is_some_and(|row| !row.get(0).contains(' '))
        };
        let prose = || {
            unsplit
                .rows
                .get(1)
                .is_some_and(|row| row.get(0).contains(' '))
        };
        match self.usual_names() {
            _ if self.width() < 2 => false,
            2.. => true,
            1 => self.header == 0 || unsplit.usual_names() == 0 || (self.fit() >= 90 && !prose()),
            0 if unsplit.usual_names() > 0 => false,
            0 => {
                self.header == 0
                    || (self.fit() >= 90 && !(self.header == 1 && one_word() && prose()))
            }
        }
    }
}

/// Chooses how to split `text`. `wanted` wins wherever it finds a header that is as good as any.
pub fn choose(text: &str, last: bool, wanted: Option<u8>) -> Result<Reading> {
    let unsplit = Reading::new(text, last, 1, NO_DELIMITER);
    let wanted = of_output(text).or(wanted);
    let others = DELIMITERS
        .iter()
        .map(|(delimiter, _)| *delimiter)
        .filter(|&other| Some(other) != wanted);
    let mut tables: Vec<_> = (wanted.into_iter().chain(others))
        .filter(|&delimiter| text.as_bytes().contains(&delimiter))
        .map(|delimiter| Reading::new(text, last, 1, delimiter))
        .filter(|reading| reading.is_table(&unsplit))
        .collect();
    let rank = |reading: &Reading| {
        let fits = reading.fit() >= 90;
        let (names, on_top) = (reading.usual_names(), fits && reading.header == 0);
        // A cell can hold text that looks like a better header under another separator.
        (
            on_top && names > 0,
            names,
            fits,
            Some(reading.delimiter) == wanted,
            on_top,
        )
    };
    tables.sort_by_cached_key(|reading| (rank(reading), reading.fit()));
    let Some(best) = tables.pop() else {
        return Ok(unsplit);
    };
    if let Some(rival) = tables
        .pop()
        .filter(|rival| rank(rival) == rank(&best) && rival.fit() >= 90)
    {
        let [one, other] = [&best, &rival].map(|reading| name(reading.delimiter));
        let line = best.rows.get(best.header).map_or(1, Row::line);
        bail!(
            "line {line}: the separator could be {one} or {other}; pass --delimiter {one} or --delimiter {other}"
        );
    }
    Ok(best)
}

/// The separator of an output, which may be any that `--delimiter` takes.
fn of_output(text: &str) -> Option<u8> {
    let rest = text.lines().next()?.strip_prefix("ID")?;
    let delimiter = rest.bytes().next().filter(|&byte| can_separate(byte))?;
    rest.split(char::from(delimiter))
        .any(|name| name == "prediction")
        .then_some(delimiter)
}

/// A table as R's `write.table` writes it unless told otherwise: all in quotes, with row names or with spaces
/// between the cells. The quotes show that a row's extra cell does not come from a separator in its text.
pub fn written_by_r(text: &str, last: bool) -> Option<Reading> {
    let mut lines = text.lines();
    let top = lines.next()?.strip_prefix('"')?.strip_suffix('"')?;
    let starts_quoted = lines.next()?.starts_with('"');
    DELIMITERS
        .iter()
        .map(|(delimiter, _)| *delimiter)
        .chain([b' '])
        .find_map(|delimiter| {
            let names: Vec<_> = top
                .split(&format!("\"{}\"", char::from(delimiter)))
                .collect();
            if names.iter().any(|name| name.contains('"')) {
                return None;
            }
            let reading = Reading::new(text, last, 1, delimiter);
            let [header, body @ ..] = &reading.rows[..] else {
                return None;
            };
            let mostly =
                |width| 2 * body.iter().filter(|row| row.len() == width).count() > body.len();
            // A title above a table that is one cell wider has the same shape.
            let first = body.first()?;
            let is_data = first.get(0).parse::<u64>().is_ok()
                || (names.len() > 1 && header::usual_names(first) < header::usual_names(header));
            let row_names = starts_quoted && is_data && mostly(names.len() + 1);
            let is_spaced = delimiter == b' ' && names.len() > 1 && mostly(names.len());
            (row_names || is_spaced).then_some(Reading {
                header: 0,
                row_names,
                ..reading
            })
        })
}

/// The separator that a first line such as `sep=;` declares, as Excel reads it.
pub fn declared(text: &str) -> Option<u8> {
    let line = text.split(['\n', '\r']).next()?.trim_start_matches('"');
    match line.as_bytes() {
        [s, e, p, b'=', delimiter, padding @ ..] if [*s, *e, *p].eq_ignore_ascii_case(b"sep") => {
            let is_padding = |byte: &u8| byte == delimiter || b"\" ".contains(byte);
            Some(*delimiter)
                .filter(|&delimiter| can_separate(delimiter) && padding.iter().all(is_padding))
        }
        _ => None,
    }
}

/// Reads the value of `--delimiter`.
pub fn parse_delimiter(text: &str) -> Result<u8, String> {
    let named = DELIMITERS
        .iter()
        .find(|(_, name)| name.eq_ignore_ascii_case(text));
    match (named, text.as_bytes()) {
        (Some((delimiter, _)), _) => Ok(*delimiter),
        (_, b"\\t") => Ok(b'\t'),
        (_, &[delimiter]) if can_separate(delimiter) => Ok(delimiter),
        _ => Err("expected comma, semicolon, tab, pipe or one punctuation mark".to_owned()),
    }
}

fn can_separate(byte: u8) -> bool {
    byte == b'\t' || byte == b' ' || (byte.is_ascii_punctuation() && !b"\"'".contains(&byte))
}

fn name(delimiter: u8) -> &'static str {
    DELIMITERS
        .iter()
        .find(|(known, _)| *known == delimiter)
        .map_or("another", |(_, name)| name)
}
