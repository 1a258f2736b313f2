//! Where a reading command's result goes, and in which format.

use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use clap::Args;
use clap::builder::{PathBufValueParser, TypedValueParser};

use labelmill::job::usage;
use labelmill::report::{Document, Format, Grid};
use labelmill::tables::{Workbook, XlsxCell, save_workbook, write_table};
use labelmill::{ResultFile, paths, study};

/// The endings of the formats that a result can have.
const ENDINGS: [&str; 9] = [
    "txt", "json", "md", "markdown", "tex", "docx", "csv", "tsv", "xlsx",
];

#[derive(Args, Clone, Debug, Default)]
#[command(rename_all = "snake_case")]
pub struct Destination {
    /// The form of the result [default: by the name of --output, else text]
    #[arg(long, value_parser = super::flags::one_of::<Format>())]
    pub format: Option<Format>,
    /// Write the result to this file (.txt, .json, .md, .tex, .docx, .csv, .tsv or .xlsx), not to the terminal
    #[arg(long, short, value_name = "FILE", value_parser = file())]
    pub output: Option<PathBuf>,
    /// Replace a file that this command did not write, or that has been edited since
    #[arg(long)]
    pub overwrite: bool,
    /// In a CSV, put no ' before cells that a spreadsheet would run
    #[arg(long)]
    pub raw_cells: bool,
}

impl Destination {
    fn extension(&self) -> Option<String> {
        Some(
            self.output
                .as_ref()?
                .extension()?
                .to_string_lossy()
                .to_lowercase(),
        )
    }

    /// The output, if it is to be a workbook.
    pub fn workbook(&self) -> Option<&Path> {
        self.output.as_deref().filter(|_| {
            self.extension()
                .is_some_and(|extension| extension == "xlsx")
        })
    }

    /// The file for the result of `command`, unless that goes to the terminal. Call it before the work, too: it
    /// refuses a file that must not be replaced, such as one of the command's `inputs`.
    pub fn claim<'a>(
        &self,
        command: &str,
        inputs: impl IntoIterator<Item = &'a Path>,
    ) -> Result<Option<ResultFile>> {
        if self.workbook().is_some() && self.format.is_some_and(|format| format != Format::Csv) {
            return Err(usage(
                "an --output that ends in .xlsx is a workbook; leave out --format, or choose another name",
            )
            .into());
        }
        let is_word = self
            .extension()
            .is_some_and(|extension| extension == "docx");
        if self
            .format
            .is_some_and(|format| (format == Format::Docx) != is_word)
        {
            return Err(usage(
                "a Word file needs an --output that ends in .docx, and no other --format",
            )
            .into());
        }
        let Some(path) = self.output.as_deref().filter(|path| *path != "-") else {
            return Ok(None);
        };
        spare(path, inputs)?;
        ResultFile::check_format(path, &ENDINGS)?;
        Ok(Some(ResultFile::claim(
            path,
            Some(command),
            self.overwrite,
        )?))
    }

    pub fn write(&self, command: &str, document: &Document) -> Result<()> {
        let format = self.format.unwrap_or(match self.extension().as_deref() {
            Some("json") => Format::Json,
            Some("md" | "markdown") => Format::Markdown,
            Some("tex") => Format::Latex,
            Some("docx") => Format::Docx,
            Some("csv" | "tsv") => Format::Csv,
            _ => Format::Text,
        });
        let Some(file) = self.claim(command, [])? else {
            let mut out = BufWriter::new(std::io::stdout().lock());
            document.write(&mut out, format, false, self.raw_cells)?;
            return Ok(out.flush()?);
        };
        if self.workbook().is_some() {
            file.write_by(|path| write_workbook(&document.csv, path))?;
        } else if format == Format::Csv
            && self.extension().is_some_and(|extension| extension == "tsv")
        {
            let header: Vec<&str> = document.csv.header.iter().map(String::as_str).collect();
            let rows = document.csv.rows.iter().cloned();
            file.write_by(|path| write_table(path, &header, rows, !self.raw_cells))?;
        } else {
            let has_bom = !file.path().exists() || file.path().is_file();
            file.write(|mut out| Ok(document.write(&mut out, format, has_bom, self.raw_cells)?))?;
        }
        tracing::info!("Wrote {}", file.path().display());
        Ok(())
    }
}

/// Parses the name of a file to write, with its `~` expanded.
pub fn file() -> impl TypedValueParser<Value = PathBuf> {
    PathBufValueParser::new().map(|path| paths::expand_home(&path))
}

/// Parses the name of a chart, and gives that of its PNG.
pub fn chart(text: &str) -> Result<PathBuf, &'static str> {
    let path = paths::expand_home(text.as_ref());
    match path
        .extension()
        .map(|extension| extension.to_ascii_lowercase())
    {
        Some(extension) if extension == "png" || extension == "svg" => {
            Ok(path.with_extension("png"))
        }
        _ => Err("give a name that ends in .png or .svg"),
    }
}

fn write_workbook(grid: &Grid, path: &Path) -> Result<()> {
    let mut book = Workbook::new();
    book.sheet("Rows", &grid.header)?;
    for row in &grid.rows {
        book.row(row.iter().zip(&grid.header).map(|(text, column)| {
            Grid::number(column, text).map_or(XlsxCell::Text(text), XlsxCell::Number)
        }))?;
    }
    save_workbook(book, path)
}

/// Refuses to write over one of `inputs`, or over the answers of any run.
pub fn spare<'a>(output: &Path, inputs: impl IntoIterator<Item = &'a Path>) -> Result<()> {
    let Ok(target) = output.canonicalize() else {
        return Ok(());
    };
    let is_input = inputs
        .into_iter()
        .any(|input| input.canonicalize().is_ok_and(|input| input == target));
    ensure!(
        !is_input,
        "{} is read by this command and would be lost; choose another name to write to",
        output.display()
    );
    ensure!(
        !study::is_output(output),
        "{} holds the answers of a run, which would be lost; choose another name to write to",
        output.display()
    );
    Ok(())
}
