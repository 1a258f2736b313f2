//! Inputs that become a table first: a folder of documents, and long texts cut into parts.
//!
//! The table is a temporary file, made anew by each run, so that its rows stream like any others.

use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use labelmill_documents::Split;

use super::files::{Faults, FileKind, FileRoots};
use super::layout::NO_COLUMN;
use super::{CellWriter, ColumnChoice, Dataset, DatasetOptions, Form, Source, TableOptions, names};
use crate::figures::{counted, some_of};
use crate::record::TaskKind;

/// The column of a part that names the text which it is cut from.
pub const DOCUMENT_COLUMN: &str = "documentID";

/// In the final dataset of a run with `--cluster_by`, a copy of that column.
pub const CLUSTER_COLUMN: &str = "samplingCluster";

/// The column by which a table shows its own clusters: that of a final dataset, or of the parts of texts.
pub fn own_clusters(header: &[String]) -> Option<&'static str> {
    let has = |name: &str| header.iter().any(|column| column == name);
    let has_parts = [DOCUMENT_COLUMN, "start", "end"].into_iter().all(has);
    let of_final = has(CLUSTER_COLUMN).then_some(CLUSTER_COLUMN);
    of_final.or(has_parts.then_some(DOCUMENT_COLUMN))
}

/// A table being written.
struct Draft {
    file: BufWriter<tempfile::NamedTempFile>,
    writer: CellWriter,
    line: Vec<u8>,
}

impl Draft {
    fn new(header: &[&str], delimiter: u8) -> Result<Self> {
        let form = Form {
            delimiter,
            ..Form::default()
        };
        let mut draft = Self {
            file: BufWriter::new(tempfile::NamedTempFile::new()?),
            writer: CellWriter::new(form, true),
            line: Vec::new(),
        };
        draft.writer.start(&mut draft.line);
        draft.row(header.iter().copied())?;
        Ok(draft)
    }

    fn row<'a>(&mut self, cells: impl Iterator<Item = &'a str>) -> Result<()> {
        self.writer.row(&mut self.line, cells);
        self.file
            .write_all(&self.line)
            .context("cannot write a temporary file")?;
        self.line.clear();
        Ok(())
    }

    /// The table under the `name` of its origin, and how it is read.
    fn finish(
        self,
        name: &Path,
        columns: ColumnChoice,
        options: &DatasetOptions,
    ) -> Result<(Source, DatasetOptions)> {
        let options = DatasetOptions {
            table: TableOptions {
                ours: true,
                ..TableOptions::default()
            },
            columns,
            ..options.clone()
        };
        let file = self
            .file
            .into_inner()
            .context("cannot write a temporary file")?;
        Ok((Source::temporary(file.into_temp_path(), name), options))
    }
}

/// The files below a folder, by their paths from there. Hidden files and Word's lock files are left out.
pub fn listing(folder: &Path, below: &Path, files: &mut Vec<PathBuf>) -> Result<()> {
    let here = folder.join(below);
    for entry in here
        .read_dir()
        .with_context(|| format!("cannot read {}", here.display()))?
    {
        let entry = entry?;
        let path = below.join(entry.file_name());
        let name = entry.file_name().to_string_lossy().into_owned();
        if name.starts_with('.') || name.starts_with("~$") {
            continue;
        } else if entry.file_type()?.is_dir() {
            listing(folder, &path, files)?;
        } else {
            files.push(path);
        }
    }
    Ok(())
}

/// A row for each document and picture in a folder. With `as_text`, PDFs are read now and not sent as files.
pub fn of_folder(
    folder: &Path,
    roots: &FileRoots,
    as_text: bool,
    options: &DatasetOptions,
) -> Result<(Source, DatasetOptions)> {
    let ColumnChoice {
        id_column,
        text_column,
        template,
        file_columns,
        ..
    } = &options.columns;
    ensure!(
        [id_column, text_column, template]
            .iter()
            .all(|name| name.is_none())
            && file_columns.is_empty(),
        "{} is a folder, which has no columns to name; leave those options out",
        folder.display()
    );
    let mut paths = Vec::new();
    listing(folder, Path::new(""), &mut paths)?;
    let mut named: Vec<_> = paths
        .iter()
        .map(|path| (crate::platform::with_slashes(path), FileKind::of_name(path)))
        .collect();
    named.sort_by(|a, b| a.0.cmp(&b.0));
    let skipped = named.iter().filter(|(_, kind)| kind.is_none());
    let skipped: Vec<&str> = skipped.map(|(name, _)| name.as_str()).collect();
    ensure!(
        skipped.len() < named.len(),
        "{} is a folder with no text, Markdown, Word, PDF or picture file; for a table in it, name that file",
        folder.display()
    );
    if !skipped.is_empty() {
        let count = counted(skipped.len() as u64, "file");
        let note = format!("skipped {count} of other kinds: {}", some_of(&skipped));
        super::notice::warn(folder, note);
    }
    let files = || {
        named
            .iter()
            .filter_map(|(name, kind)| Some((name.as_str(), (*kind)?)))
    };
    let is_sent = |kind| !as_text && matches!(kind, FileKind::Pdf | FileKind::Picture);
    let has_text = files().any(|(_, kind)| !is_sent(kind));
    let has_files = files().any(|(_, kind)| is_sent(kind));
    let keep = |[id, text, file]: [_; 3]| {
        [
            Some(id),
            has_text.then_some(text),
            has_files.then_some(file),
        ]
    };
    let header: Vec<&str> = keep(["ID", "text", "file"]).into_iter().flatten().collect();
    let (mut draft, mut faults) = (Draft::new(&header, b';')?, Faults::default());
    let mut empty = Vec::new();
    for (name, kind) in files() {
        let text = match is_sent(kind) {
            true => Ok(String::new()),
            false => roots
                .find(name)
                .and_then(|path| kind.text(&path, &options.table)),
        };
        match text {
            Ok(text) if !is_sent(kind) && text.trim().is_empty() => empty.push(name),
            Ok(text) => {
                let file = if is_sent(kind) { name } else { "" };
                let cells = [
                    Some(name),
                    has_text.then_some(text.as_str()),
                    has_files.then_some(file),
                ];
                draft.row(cells.into_iter().flatten())?;
            }
            Err(error) => faults.add(format!("{name}: {error}")),
        }
    }
    faults.refuse()?;
    if !empty.is_empty() {
        let count = counted(empty.len() as u64, "file");
        let note = format!("skipped {count} with no text: {}", some_of(&empty));
        super::notice::warn(folder, note);
    }
    let columns = ColumnChoice {
        text_column: has_text.then(|| "text".to_owned()),
        file_columns: has_files.then(|| "file".to_owned()).into_iter().collect(),
        ..options.columns.clone()
    };
    draft.finish(folder, columns, options)
}

/// A row for each part of each text, with its document's ID and other columns, and its offsets in code points.
pub fn of_parts(
    source: &Source,
    split: Split,
    options: &DatasetOptions,
) -> Result<(Source, DatasetOptions)> {
    let whole = DatasetOptions {
        labels: None,
        ..options.clone()
    };
    let documents = Dataset::open(source, &whole)?;
    if documents.kind() != TaskKind::Text || !options.columns.file_columns.is_empty() {
        bail!(
            "--split cuts whole texts, and these rows are not such; leave it out, or name a --text_column"
        );
    }
    let text_name = documents
        .columns()
        .text_column
        .unwrap_or_else(|| "text".to_owned());
    let own = ["ID", DOCUMENT_COLUMN, "start", "end", &text_name];
    // A document's gold is not that of each part, so it goes under another name.
    let gold = documents.gold_columns();
    if documents.gold_count() > 0 {
        let note = "its gold is for whole texts, so their parts are not scored by it; --gold takes gold for the parts";
        super::notice::warn(source.name(), note);
    }
    let others = documents.header().iter().enumerate().skip(1);
    let others = others.filter(|(_, name)| documents.columns().text_column.as_ref() != Some(name));
    let renamed = |(at, name): (usize, &String)| {
        let is_taken = own.iter().any(|own| names::key(own) == names::key(name));
        match is_taken || gold.contains(&at) {
            true => (at, format!("document_{name}")),
            false => (at, name.clone()),
        }
    };
    let others: Vec<(usize, String)> = others.map(renamed).collect();
    let header: Vec<&str> = own
        .into_iter()
        .chain(others.iter().map(|(_, name)| name.as_str()))
        .collect();
    let mut draft = Draft::new(&header, documents.delimiter().unwrap_or(b';'))?;
    for document in documents.examples()? {
        let document = document?;
        for (number, (place, text)) in (1..).zip(split.parts(&document.node)) {
            let id = format!("{}#{number}", document.id);
            let [start, end] = [place.start, place.end].map(|offset| offset.to_string());
            let cells = [&id, &document.id, &start, &end, text].into_iter();
            draft.row(cells.chain(others.iter().map(|(at, _)| &document.cells[*at])))?;
        }
    }
    let columns = ColumnChoice {
        id_column: Some("ID".to_owned()),
        text_column: Some(text_name.clone()),
        truth_column: Some(NO_COLUMN.to_owned()),
        ..ColumnChoice::default()
    };
    draft.finish(source.name(), columns, options)
}
