//! Rows that a program holds in memory, as an input that a run can be resumed from.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::Context;
use serde::Serializer;
use xxhash_rust::xxh3::xxh3_64;

use crate::dataset::ColumnChoice;
use crate::error::{ErrorKind, OrKind, Result};
use crate::figures::printable;

/// The column in which rows that have no IDs are numbered, if `ID` is taken.
const NUMBER_COLUMN: &str = "row number";

/// A table that [`save_input`] has written.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct SavedRows {
    /// The job's input.
    pub path: PathBuf,
    /// The job's `id_column`.
    pub id_column: String,
    /// The ID that each row has in an output.
    pub ids: Vec<String>,
}

/// Whether a table has a column that is taken for its IDs.
pub fn has_id_column(header: &[String]) -> Result<bool> {
    let found = ColumnChoice::default().id_in(header);
    Ok(found.or_kind(ErrorKind::Input)?.is_some())
}

/// As [`save_rows`], but rows that have no IDs are numbered.
pub fn save_input(
    header: &[String],
    rows: &[Vec<String>],
    id_column: Option<&str>,
    folder: &Path,
) -> Result<SavedRows> {
    let choice = ColumnChoice {
        id_column: id_column.map(str::to_owned),
        ..ColumnChoice::default()
    };
    let own = choice.id_in(header).or_kind(ErrorKind::Input)?;
    let id_column = match own {
        Some(column) => header[column].trim(),
        None if id_column.is_some() => NUMBER_COLUMN,
        None => "ID",
    };
    let id = |(number, row): (usize, &Vec<String>)| match own.and_then(|column| row.get(column)) {
        Some(cell) => cell.trim().to_owned(),
        None => number.to_string(),
    };
    let ids: Vec<String> = (1..).zip(rows).map(id).collect();
    let path = save_lines(
        header,
        rows,
        own.is_none().then_some((id_column, &ids)),
        folder,
    )?;
    Ok(SavedRows {
        path,
        id_column: id_column.to_owned(),
        ids,
    })
}

/// Saves rows under `folder` as JSON Lines, of which nothing has to be guessed.
pub fn save_rows(header: &[String], rows: &[Vec<String>], folder: &Path) -> Result<PathBuf> {
    save_lines(header, rows, None, folder)
}

/// `first` is a column to put before the others.
fn save_lines(
    header: &[String],
    rows: &[Vec<String>],
    first: Option<(&str, &[String])>,
    folder: &Path,
) -> Result<PathBuf> {
    let mut seen = HashSet::new();
    if let Some(name) = header.iter().find(|name| !seen.insert(name.trim())) {
        let name = printable(name);
        return Err(ErrorKind::Input.error(format!(
            "two columns are called '{name}'; rename or drop one"
        )));
    }
    if rows.is_empty() {
        return Err(ErrorKind::Input.error("the table has no rows"));
    }
    let mut lines = Vec::new();
    for (place, row) in rows.iter().enumerate() {
        let first = first.map(|(name, cells)| (name, &cells[place]));
        let cells = first
            .into_iter()
            .chain(header.iter().map(String::as_str).zip(row));
        serde_json::Serializer::new(&mut lines)
            .collect_map(cells)
            .or_kind(ErrorKind::Other)?;
        lines.push(b'\n');
    }
    save_file(&lines, "rows.jsonl", folder)
}

/// Saves `content` as `name`, in a folder under `folder` that is named after it. Saving it again makes no second copy.
pub fn save_file(content: &[u8], name: &str, folder: &Path) -> Result<PathBuf> {
    let folder = folder.join(format!("{:016x}", xxh3_64(content)));
    let path = folder.join(name);
    let save = || -> std::io::Result<()> {
        std::fs::create_dir_all(&folder)?;
        let mut draft = tempfile::NamedTempFile::new_in(&folder)?;
        std::io::Write::write_all(&mut draft, content)?;
        draft.as_file().sync_all()?;
        draft
            .persist(&path)
            .map(drop)
            .map_err(|failed| failed.error)
    };
    if !std::fs::read(&path).is_ok_and(|saved| saved == content) {
        save().with_context(|| format!("cannot save {}", path.display()))?;
    }
    Ok(path)
}
