//! What a reading command has to say, once, for every format.

use std::io::{self, Write};

use comfy_table::CellAlignment;
use serde_json::Value;

use crate::dataset::{CellWriter, Form};
use crate::figures::printable;
use crate::figures::shortened;

/// On a terminal, longer cells are cut so that one essay of a label cannot wreck a table.
const MAX_CELL_CHARS: usize = 100;

/// The characters that a line of a page holds, times the size of the type in points.
const LINE_CAPACITY: usize = 920;
/// On a page, a longer cell or word may be broken.
pub(super) const MAX_UNBROKEN: usize = 20;

/// The forms in which a [`Document`] can be written.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
#[expect(
    missing_docs,
    reason = "a doc comment would become a line of every command's help"
)]
pub enum Format {
    #[default]
    Text,
    Json,
    Markdown,
    Csv,
    Latex,
    Docx,
}

/// How a table is set on a page.
pub(super) struct PageLayout {
    /// Each column's share of the line.
    pub shares: Vec<f64>,
    /// For each column, whether it is set flush right.
    pub is_figures: Vec<bool>,
    /// The size of the type.
    pub points: usize,
}

/// A table of plain text. Columns that hold only figures are set flush right.
#[derive(Clone, Default, serde::Serialize)]
pub struct Grid {
    /// The names of the columns; none for a list of names and values.
    pub header: Vec<String>,
    /// The cells.
    pub rows: Vec<Vec<String>>,
}

impl Grid {
    /// With these columns and no rows.
    pub fn new(header: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self {
            header: header.into_iter().map(Into::into).collect(),
            rows: Vec::new(),
        }
    }

    /// Adds a row.
    pub fn row(&mut self, cells: impl IntoIterator<Item = impl Into<String>>) {
        self.rows.push(cells.into_iter().map(Into::into).collect());
    }

    /// The number in a cell of [`Document::csv`]. Names stay text, even where they look like numbers.
    pub fn number(column: &str, cell: &str) -> Option<f64> {
        const NAMES: [&str; 12] = [
            "a",
            "b",
            "winner",
            "run",
            "task",
            "model",
            "name",
            "label",
            "group",
            "minus_group",
            "term",
            "question",
        ];
        let is_name = NAMES.iter().any(|name| name.eq_ignore_ascii_case(column));
        cell.parse()
            .ok()
            .filter(|number: &f64| number.is_finite() && !is_name)
    }

    fn holds_figures(&self, column: usize) -> bool {
        self.holds(column, &[])
    }

    /// Whether a column holds only figures, with `joiners` between them.
    fn holds(&self, column: usize, joiners: &[&str]) -> bool {
        let figure = |cell: &String| {
            let bare = joiners
                .iter()
                .fold(cell.clone(), |cell, joiner| cell.replace(joiner, ""));
            cell == "n/a"
                || bare
                    .chars()
                    .all(|c| c.is_ascii_digit() || ".,+-%$<".contains(c))
        };
        !self.header.is_empty()
            && column > 0
            && self
                .rows
                .iter()
                .filter_map(|row| row.get(column))
                .all(figure)
    }

    /// Takes the largest type in which figures and short names fit unbroken; longer texts share what is left.
    pub(super) fn page_layout(&self) -> PageLayout {
        const GAP: usize = 3;
        let columns = self
            .rows
            .iter()
            .map(Vec::len)
            .fold(self.header.len(), usize::max);
        let length = |text: &str| text.chars().count();
        let widths = |column: usize| {
            let cells = self.rows.iter().filter_map(|row| row.get(column));
            let cell = cells.map(|cell| length(cell)).max().unwrap_or(0);
            let name = self.header.get(column).map_or("", String::as_str);
            let word = name.split(' ').map(length).max().unwrap_or(0);
            [cell.max(word).min(MAX_UNBROKEN), cell.max(length(name))].map(|width| width + GAP)
        };
        let widths: Vec<[usize; 2]> = (0..columns).map(widths).collect();
        let [least, whole] =
            [0, 1].map(|kind| widths.iter().map(|width| width[kind]).sum::<usize>());
        let points = (LINE_CAPACITY / least.max(1)).clamp(5, 10);
        let line = (LINE_CAPACITY / points).max(least);
        let stretch = if whole > line {
            (line - least) as f64 / (whole - least).max(1) as f64
        } else {
            1.0
        };
        let share = |&[least, whole]: &[usize; 2]| {
            (least as f64 + stretch * (whole - least) as f64) / line as f64
        };
        PageLayout {
            shares: widths.iter().map(share).collect(),
            is_figures: (0..columns)
                .map(|column| self.holds(column, &[" to ", " (", ")"]))
                .collect(),
            points,
        }
    }

    fn text(&self) -> String {
        // Only tables with a header hold labels; the others hold paths and sentences, which must stay whole.
        let widest = if self.header.is_empty() {
            usize::MAX
        } else {
            MAX_CELL_CHARS
        };
        let cell = |text: &String| shortened(&one_line(text), widest);
        let mut table = comfy_table::Table::new();
        table.load_style(comfy_table::presets::NOTHING);
        for row in [&self.header]
            .into_iter()
            .filter(|header| !header.is_empty())
            .chain(&self.rows)
        {
            table.add_row(row.iter().map(cell));
        }
        for (place, column) in table.column_iter_mut().enumerate() {
            column.set_padding((2, 0));
            if self.holds_figures(place) {
                column.set_cell_alignment(CellAlignment::Right);
            }
        }
        table.trim_fmt()
    }

    fn markdown(&self) -> String {
        if self.header.is_empty() {
            let fact = |row: &Vec<String>| {
                row.iter()
                    .map(|cell| markdown(cell))
                    .collect::<Vec<_>>()
                    .join(": ")
            };
            return self
                .rows
                .iter()
                .map(|row| format!("- {}", fact(row)))
                .collect::<Vec<_>>()
                .join("\n");
        }
        let line = |cells: Vec<String>| format!("| {} |", cells.join(" | "));
        let escaped = |row: &Vec<String>| line(row.iter().map(|cell| markdown(cell)).collect());
        let rule = (0..self.header.len()).map(|column| {
            if self.holds_figures(column) {
                "--:"
            } else {
                "---"
            }
            .into()
        });
        let lines = [escaped(&self.header), line(rule.collect())]
            .into_iter()
            .chain(self.rows.iter().map(escaped));
        lines.collect::<Vec<_>>().join("\n")
    }
}

#[derive(serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Block {
    Heading(String),
    Paragraph(String),
    Table(Grid),
}

/// Blocks for text, Markdown, LaTeX and Word, a value for JSON and a table for CSV. Give it text unescaped.
#[derive(Default)]
pub struct Document {
    /// The result as JSON.
    pub json: Value,
    /// The result as one table.
    pub csv: Grid,

    blocks: Vec<Block>,
}

impl Document {
    /// Adds a heading.
    pub fn heading(&mut self, text: impl Into<String>) {
        self.blocks.push(Block::Heading(text.into()));
    }

    /// Adds the blocks of the part on one question, whose name goes before each of its headings.
    pub(super) fn append(&mut self, question: &str, part: Self) {
        self.blocks
            .extend(part.blocks.into_iter().map(|block| match block {
                Block::Heading(text) => Block::Heading(format!("{question}: {text}")),
                other => other,
            }));
    }

    /// Adds a paragraph.
    pub fn paragraph(&mut self, text: impl Into<String>) {
        self.blocks.push(Block::Paragraph(text.into()));
    }

    /// A grid without a header is a list of names and values. One without rows is left out.
    pub fn table(&mut self, grid: Grid) {
        if !grid.rows.is_empty() {
            self.blocks.push(Block::Table(grid));
        }
    }

    /// A heading and its table, or neither if the table has no rows.
    pub fn section(&mut self, heading: impl Into<String>, grid: Grid) {
        if !grid.rows.is_empty() {
            self.heading(heading);
            self.table(grid);
        }
    }

    /// For a page to lay out: a list of objects, each with a `heading`, a `paragraph` or a `table`.
    pub fn blocks(&self) -> Value {
        serde_json::json!(self.blocks)
    }

    /// The document as plain text.
    pub fn text(&self) -> String {
        let mut text = String::new();
        for (place, block) in self.blocks.iter().enumerate() {
            let follows_closely = place == 0
                || matches!(
                    (&self.blocks[place - 1], block),
                    (Block::Paragraph(_), Block::Paragraph(_))
                )
                || (place > 1 && matches!(self.blocks[place - 1], Block::Heading(_)));
            text += if follows_closely { "" } else { "\n" };
            text += &match block {
                Block::Heading(line) | Block::Paragraph(line) => one_line(line),
                Block::Table(grid) => grid.text(),
            };
            text += "\n";
        }
        text
    }

    fn markdown(&self) -> String {
        let blocks = self
            .blocks
            .iter()
            .enumerate()
            .map(|(place, block)| match block {
                Block::Heading(text) => format!(
                    "{} {}\n",
                    if place == 0 { "#" } else { "##" },
                    markdown(text)
                ),
                Block::Paragraph(text) => format!("{}\n", markdown(text)),
                Block::Table(grid) => format!("{}\n", grid.markdown()),
            });
        blocks.collect::<Vec<_>>().join("\n")
    }

    /// A CSV for a file gets the byte order mark that Excel needs, and one for a terminal no control codes.
    pub fn write(
        &self,
        out: &mut dyn Write,
        format: Format,
        to_file: bool,
        raw_cells: bool,
    ) -> io::Result<()> {
        match format {
            Format::Text => out.write_all(self.text().as_bytes()),
            Format::Markdown => out.write_all(self.markdown().as_bytes()),
            Format::Latex => out.write_all(super::latex::latex(&self.blocks).as_bytes()),
            Format::Docx => out.write_all(&super::word::word(&self.blocks)?),
            Format::Json => {
                serde_json::to_writer_pretty(&mut *out, &self.json)?;
                writeln!(out)
            }
            Format::Csv => {
                let form = Form {
                    delimiter: b',',
                    bom: to_file,
                    crlf: to_file,
                    appendable: true,
                };
                let (writer, mut bytes) = (CellWriter::new(form, !raw_cells), Vec::new());
                writer.start(&mut bytes);
                for row in [&self.csv.header].into_iter().chain(&self.csv.rows) {
                    let cells: Vec<_> = row
                        .iter()
                        .map(|cell| {
                            if to_file {
                                cell.into()
                            } else {
                                printable(cell)
                            }
                        })
                        .collect();
                    writer.row(&mut bytes, cells.iter().map(|cell| &**cell));
                }
                out.write_all(&bytes)
            }
        }
    }
}

pub(super) fn one_line(text: &str) -> String {
    printable(text).replace(['\n', '\t'], " ")
}

fn markdown(text: &str) -> String {
    let text: Vec<char> = one_line(text).chars().collect();
    let mut escaped = String::new();
    for (place, &c) in text.iter().enumerate() {
        let beyond = |mut side: &mut dyn Iterator<Item = &char>| {
            (&mut side)
                .find(|c| **c != '_')
                .is_some_and(|c| c.is_alphanumeric())
        };
        match c {
            '<' => escaped += "&lt;",
            '>' => escaped += "&gt;",
            '&' => escaped += "&amp;",
            // Underscores inside a word mark nothing up, and names are full of them.
            '_' if beyond(&mut text[..place].iter().rev().take(8))
                && beyond(&mut text[place..].iter().take(8)) =>
            {
                escaped.push(c);
            }
            '\\' | '`' | '*' | '_' | '[' | ']' | '|' | '~' | '#' | '$' => escaped.extend(['\\', c]),
            _ => escaped.push(c),
        }
    }
    escaped
}
