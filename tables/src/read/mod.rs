//! The one reader of tables, whatever their format.

mod delimited;
mod encoding;
mod header;
mod json;
mod json_frame;
mod memory;
mod ods;
#[cfg(feature = "parquet")]
mod parquet;
mod row;
mod sheet;
mod sniff;
mod split;
mod survey;
mod text;
mod unpack;
mod workbook;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;

pub use self::row::Row;
pub use self::sniff::parse_delimiter;
use self::text::Text;
pub use self::text::{decode_text, read_text, read_text_as};
use crate::error::{Result, bail, ensure};
use crate::notice::{self, Lines};
use crate::source::Location;
use crate::{Error, Source, names};

/// How to read a table.
#[derive(Clone, Debug, Default)]
pub struct TableOptions {
    /// A name from the Encoding Standard, such as `windows-1250`.
    pub encoding: Option<String>,
    /// Preferred where it splits the header; `--delimiter` is mainly about the output.
    pub delimiter: Option<u8>,
    /// A workbook's sheet, by name or by number from 1.
    pub sheet: Option<String>,
    /// The line, or a sheet's row, that holds the names of the columns, from 1.
    pub header_line: Option<u64>,
    /// We wrote the file, so its quotes can be trusted and the spreadsheet guard is taken off.
    pub ours: bool,
    /// The writer may have been killed: the last row can be [torn](Row::is_torn), and the header empty.
    pub torn_tail: bool,
    /// In Parquet, a picture (a group with `bytes`) is read as its content in base64.
    pub pictures: bool,
}

/// How delimited text is written. The default is that of a new output.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Form {
    /// The separator between cells.
    pub delimiter: u8,
    /// The file starts with a byte-order mark.
    pub bom: bool,
    /// Lines end in CRLF, not LF.
    pub crlf: bool,
    /// The file is plain UTF-8 text with its whole header on line 1.
    pub appendable: bool,
}

impl Default for Form {
    fn default() -> Self {
        Self {
            delimiter: b';',
            bom: true,
            crlf: true,
            appendable: true,
        }
    }
}

/// The rows below the header, in one format.
trait RowReader: Send {
    fn read(&mut self, row: &mut Row) -> Result<bool>;

    /// Announces what was odd, once all is read.
    fn finish(&self, _path: &Path) {}
}

struct Opened {
    header: Vec<String>,
    /// Empty columns to the left of the table.
    margin: usize,
    titles: Vec<Row>,
    delimiter: Option<u8>,
    form: Form,
    is_workbook: bool,
    rows: Box<dyn RowReader>,
}

impl Opened {
    /// A table that is not delimited text.
    fn new(header: Vec<String>, rows: impl RowReader + 'static) -> Self {
        let form = Form {
            appendable: false,
            ..Form::default()
        };
        Self {
            header,
            margin: 0,
            titles: Vec::new(),
            delimiter: None,
            form,
            is_workbook: false,
            rows: Box::new(rows),
        }
    }
}

/// A table being read.
pub struct Table {
    source: Source,
    opened: Opened,
    ours: bool,
    repeated_headers: Lines,
    rules: Lines,
    /// The rows that were read to look for more header rows; `None` until that is done.
    ahead: Option<Vec<Row>>,
}

impl Table {
    /// Opens a table and reads its header.
    pub fn open(source: impl Into<Source>, options: &TableOptions) -> Result<Self, Error> {
        let source = source.into();
        let path = source.name();
        let mut opened = match &source.0 {
            Location::File(path) => {
                open_format(path, options).map_err(|cause| cause.reading(path))?
            }
            Location::Temporary(made) => {
                open_format(&made.0, options).map_err(|cause| cause.reading(path))?
            }
            Location::Memory(records, _) => memory::open(records.clone()),
        };
        if opened.header.is_empty() && !options.torn_tail {
            return Err(Error::Empty(path.to_owned()));
        }
        if let Some(first) = opened.titles.first() {
            let mut lines = Lines::default();
            opened.titles.iter().for_each(|title| lines.add(title.line));
            let title = notice::quote(
                first
                    .cells()
                    .find(|cell| !cell.is_empty())
                    .unwrap_or_default(),
            );
            lines.warn(
                path,
                &format!("skipped as a title above the header ({title})"),
            );
        }
        // Rows in memory have no guards to take off.
        let ours = options.ours && source.path().is_some();
        if ours {
            opened
                .header
                .iter_mut()
                .for_each(|name| *name = crate::cell::unguard(name).to_owned());
        }
        Ok(Self {
            source,
            opened,
            ours,
            repeated_headers: Lines::default(),
            rules: Lines::default(),
            ahead: (ours || options.torn_tail).then(Vec::new),
        })
    }

    /// The names of the columns.
    pub fn header(&self) -> &[String] {
        &self.opened.header
    }

    /// The first column called `name`, in any spelling style.
    pub fn column(&self, name: &str) -> Option<usize> {
        names::matches(self.header(), name).first().copied()
    }

    /// How the file is written, for adding rows to it.
    pub fn form(&self) -> Form {
        self.opened.form
    }

    /// The separator, if the file has one that an output can take over.
    pub fn delimiter(&self) -> Option<u8> {
        self.opened.delimiter
    }

    /// Whether the table is a sheet of a workbook.
    pub fn is_workbook(&self) -> bool {
        self.opened.is_workbook
    }

    /// Says so if `--sheet` is given, and neither this table nor its labels file has sheets.
    pub fn warn_of_idle_sheet(&self, options: &TableOptions, labels_have_sheets: bool) {
        if options.sheet.is_some() && !self.is_workbook() && !labels_have_sheets {
            notice::warn(
                self.source.name(),
                "it is no workbook, so --sheet does not apply; the whole file is read",
            );
        }
    }

    /// Reads the next row that is not blank; `false` at the end.
    pub fn read(&mut self, row: &mut Row) -> Result<bool, Error> {
        self.next_data_row(row)
            .map_err(|cause| cause.reading(self.source.name()))
    }

    fn next_data_row(&mut self, row: &mut Row) -> Result<bool> {
        if self.ahead.is_none() {
            let mut first = Vec::new();
            while first.len() < survey::MAX_ROWS && self.next_row(row)? {
                first.push(row.clone());
            }
            let mut skipped = Lines::default();
            let count = survey::header_rows(self.header(), &first);
            first.drain(..count).for_each(|row| skipped.add(row.line));
            skipped.warn(
                self.source.name(),
                "skipped as a survey tool's further header rows",
            );
            first.reverse();
            self.ahead = Some(first);
        }
        match self.ahead.as_mut().and_then(Vec::pop) {
            Some(next) => {
                *row = next;
                Ok(true)
            }
            None => self.next_row(row),
        }
    }

    fn next_row(&mut self, row: &mut Row) -> Result<bool> {
        while self.opened.rows.read(row)? {
            if self.opened.margin > 0 {
                row.drop_margin(self.opened.margin)?;
            }
            if self.ours {
                row.unguard();
            }
            let width = self.header().len();
            if row.torn {
                return Ok(true);
            } else if row.len() > width && row.extent() > width {
                bail!(
                    "line {} has {} cells but the header has {width} (the last is {}); \
                     put quotes around a text that holds the separator, or give the column a name",
                    row.line,
                    row.extent(),
                    notice::quote(row.get(row.extent() - 1))
                );
            } else if self.repeats_header(row) {
                self.repeated_headers.add(row.line);
            } else if self.is_markdown_rule(row) {
                self.rules.add(row.line);
            } else if !row.is_blank() && !self.closes_fence(row) {
                return Ok(true);
            }
        }
        self.opened.rows.finish(self.source.name());
        self.repeated_headers
            .warn(self.source.name(), "skipped as a repeat of the header");
        self.rules
            .warn(self.source.name(), "skipped as a Markdown table's rule");
        Ok(false)
    }

    fn is_markdown_rule(&self, row: &Row) -> bool {
        let is_dashes =
            |cell: &str| cell.len() >= 3 && cell.trim_matches(':').bytes().all(|byte| byte == b'-');
        self.opened.delimiter == Some(b'|')
            && !self.ours
            && !self.header().is_empty()
            && (0..self.header().len()).all(|column| is_dashes(row.get(column)))
    }

    /// A table copied from a chat starts with a code fence, skipped as a title, and ends with another.
    fn closes_fence(&self, row: &Row) -> bool {
        row.len() == 1
            && row.get(0) == "```"
            && self
                .opened
                .titles
                .iter()
                .any(|title| title.get(0).starts_with("```"))
    }

    /// Joining files end to end leaves their headers, and their byte-order marks, among the rows.
    fn repeats_header(&self, row: &Row) -> bool {
        let same = |(i, name): (usize, &String)| row.get(i).trim_start_matches('\u{feff}') == name;
        self.header().len() > 1 && self.header().iter().enumerate().all(same)
    }
}

/// Goes by the content, since names mislead and standard input has none.
fn open_format(path: &Path, options: &TableOptions) -> Result<Opened> {
    let (mut bytes, packed) = unpack::open(path)?;
    let file = || unpack::seekable(path);
    match unpack::take(&mut bytes, 8)?[..] {
        [b'P', b'K', 3, 4, ..] => {
            catch_panic(|| workbook::open(workbook::unzip(file()?)?, path, options))
        }
        [0xd0, 0xcf, 0x11, 0xe0, ..] => {
            catch_panic(|| workbook::open(workbook::open_xls(file()?)?, path, options))
        }
        #[cfg(feature = "parquet")]
        [b'P', b'A', b'R', b'1', ..=0x1f, ..] => {
            ensure!(
                options.header_line.is_none(),
                "it is Parquet, which names its own columns; leave out --header_line"
            );
            catch_panic(|| parquet::open(file()?, options.pictures))
        }
        #[cfg(not(feature = "parquet"))]
        [b'P', b'A', b'R', b'1', ..=0x1f, ..] => {
            bail!("it is Parquet, and this build lacks the parquet feature")
        }
        [0xfd, b'7', b'z', ..] | [b'7', b'z', 0xbc, ..] | [b'B', b'Z', b'h', _, b'1', b'A', ..] => {
            bail!("only gzip and zstd are unpacked; unpack it first")
        }
        [b'$', b'F', b'L', b'2' | b'3', ..] => {
            bail!("it is an SPSS file; in SPSS, export it as CSV or Excel, with value labels")
        }
        [b'<', b's', b't', b'a', b't', b'a', b'_', ..] | [113..=115, 1 | 2, 1, 0, ..] => {
            bail!("it is a Stata file; in Stata, run `export delimited using table.csv`")
        }
        [b'X', b'\n', 0, 0, ..] | [b'R', b'D', b'X', _, b'\n', ..] => bail!(
            "it is R's own format; in R, run `write.csv(table, \"table.csv\", row.names = FALSE)`"
        ),
        [b'%', b'P', b'D', b'F', ..] => bail!("it is a PDF; save the table as CSV or XLSX"),
        _ => open_text(path, packed, options),
    }
}

fn open_text(path: &Path, packed: bool, options: &TableOptions) -> Result<Opened> {
    let mut text = Text::open(path, options)?;
    text.extend()?;
    let start = text.rest().trim_start().as_bytes();
    let starts_with = |tag: &&str| {
        start
            .get(..tag.len())
            .is_some_and(|start| start.eq_ignore_ascii_case(tag.as_bytes()))
    };
    ensure!(
        !["<?xml", "<!doctype", "<html", "<table"]
            .iter()
            .any(starts_with),
        "it is HTML or XML; open it in a spreadsheet and save it as CSV or XLSX"
    );
    if json::starts(text.rest()) {
        ensure!(
            options.header_line.is_none(),
            "it is JSON, which names its own columns; leave out --header_line"
        );
        json::open(text, path, options)
    } else {
        delimited::open(text, path, packed, options)
    }
}

/// The readers of binary formats can panic on a damaged file. That is an error like any other.
fn catch_panic<T>(read: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(read)).unwrap_or_else(|_| {
        bail!("it is damaged, or uses a part of its format that is not supported")
    })
}
