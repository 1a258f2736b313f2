//! A quick look at a table or an output, which may still be growing.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::Context;
use serde::Serialize;

use super::Run;
use crate::dataset::{FileRoots, Layout, Row, Table, TableOptions};
use crate::job::Files;
use crate::{ErrorKind, OrKind, Result};

const SHOWN_ROWS: usize = 20;
/// The rows in which gold labels are looked for.
const SCANNED_ROWS: usize = 20_000;
/// A column with more values than this holds text or numbers, and not labels.
const MAX_LABELS: usize = 100;

/// The start of a table as it is read, and the columns that a run would use.
#[derive(Clone, Debug, Default, Serialize)]
pub struct TablePreview {
    /// The names of its columns.
    pub header: Vec<String>,
    /// Its first rows.
    pub rows: Vec<Vec<String>>,
    /// The column of IDs.
    pub id: Option<String>,
    /// The columns that the model is shown.
    pub text: Vec<String>,
    /// The column of gold labels.
    pub gold: Option<String>,
    /// The gold labels near the top, if they are few.
    pub labels: BTreeSet<String>,
    /// It is a folder, whose rows are its files.
    pub is_folder: bool,
    /// Why the columns could not be chosen.
    pub problem: Option<String>,
}

/// Reads the start of the table at `path` as `files` say.
pub fn preview_table(path: &Path, files: &Files) -> Result<TablePreview> {
    if path.is_dir() {
        return preview_folder(path).or_kind(ErrorKind::Input);
    }
    let mut table = Table::open(path, &files.table_options()).or_kind(ErrorKind::Input)?;
    let header = table.header().to_vec();
    let (mut preview, mut gold) = (TablePreview::default(), None);
    match Layout::detect(&header, &files.column_choice()) {
        Ok(layout) => {
            let name = |column: usize| header[column].clone();
            (preview.id, preview.gold, gold) =
                (layout.id.map(name), layout.truth.map(name), layout.truth);
            preview.text = layout.shown_columns().into_iter().map(name).collect();
        }
        Err(why) => preview.problem = Some(format!("{why:#}")),
    }
    let mut row = Row::default();
    for number in 0..gold.map_or(SHOWN_ROWS, |_| SCANNED_ROWS) {
        if !table.read(&mut row).or_kind(ErrorKind::Input)? {
            break;
        }
        if number < SHOWN_ROWS {
            preview.rows.push(cells(&row, header.len()));
        }
        let label = gold.map(|column| row.get(column).trim());
        let label = label.filter(|label| {
            !label.is_empty() && !labelmill_codebook::gold_cell::is_program_mark(label)
        });
        preview.labels.extend(label.map(str::to_owned));
    }
    if preview.labels.len() > MAX_LABELS {
        preview.labels.clear();
    }
    Ok(TablePreview { header, ..preview })
}

fn preview_folder(folder: &Path) -> anyhow::Result<TablePreview> {
    let mut paths = Vec::new();
    crate::dataset::derived::listing(folder, Path::new(""), &mut paths)?;
    paths.sort();
    Ok(TablePreview {
        header: vec!["ID".into()],
        rows: paths
            .iter()
            .take(SHOWN_ROWS)
            .map(|path| vec![crate::platform::with_slashes(path)])
            .collect(),
        is_folder: true,
        ..TablePreview::default()
    })
}

impl Run {
    /// For each of these IDs, the files that its row names.
    pub(super) fn file_names(
        &self,
        ids: &BTreeSet<&str>,
    ) -> anyhow::Result<BTreeMap<String, Vec<String>>> {
        let (mut names, mut scratch) = (BTreeMap::new(), String::new());
        if !self.options.columns.file_columns.is_empty() {
            self.first_question().rows()?.each_first_sample(|record| {
                if ids.contains(record.id()) {
                    let [.., files] = record.text(&mut scratch);
                    names.insert(
                        record.id().to_owned(),
                        files.lines().map(str::to_owned).collect(),
                    );
                }
            })?;
        }
        Ok(names)
    }

    /// Where a file is that one of its rows names: beside its input, or in it if that is a folder.
    pub fn row_file(&self, name: &str) -> Result<PathBuf> {
        let stored = self.stored().run_config.input.first().map(PathBuf::from);
        let found = FileRoots::new(self.input().or(stored).as_deref(), None)
            .and_then(|roots| roots.find(name));
        found
            .with_context(|| name.to_owned())
            .or_kind(ErrorKind::Input)
    }
}

/// Some rows of an output.
#[derive(Clone, Debug, Serialize)]
pub struct RowPage {
    /// The names of its columns.
    pub header: Vec<String>,
    /// The rows asked for.
    pub rows: Vec<Vec<String>>,
    /// Whether others follow.
    pub has_more: bool,
}

/// The rows at these `places` among those of an output, or among those `having` a label in a column.
pub fn output_rows(
    output: &Path,
    having: Option<(&str, &str)>,
    places: std::ops::Range<usize>,
) -> Result<RowPage> {
    let mut table = open_output(output)?;
    let find = |(name, label)| {
        table
            .column(name)
            .map(|column| (column, label))
            .with_context(|| format!("{} has no column {name}", output.display()))
    };
    let having = having.map(find).transpose().or_kind(ErrorKind::Input)?;
    let mut page = RowPage {
        header: table.header().to_vec(),
        rows: Vec::new(),
        has_more: false,
    };
    let (mut row, mut place) = (Row::default(), 0);
    while !page.has_more && table.read(&mut row).or_kind(ErrorKind::Input)? && !row.is_torn() {
        if having.is_none_or(|(column, label)| labels_in(row.get(column)).any(|own| own == label)) {
            if places.contains(&place) {
                page.rows.push(cells(&row, page.header.len()));
            }
            page.has_more = place >= places.end;
            place += 1;
        }
    }
    Ok(page)
}

/// How often the model has given each label.
#[derive(Clone, Debug, Default, Serialize)]
pub struct LabelCounts {
    /// The rows so far.
    pub rows: u64,
    /// By column of predictions, and by label. Columns of free text are left out.
    pub columns: BTreeMap<String, BTreeMap<String, u64>>,
}

/// Counts the labels of an output as far as it is written.
pub fn count_labels(output: &Path) -> Result<LabelCounts> {
    let mut table = open_output(output)?;
    let names = table.header().iter().cloned().enumerate();
    let names = names.filter(|(_, name)| {
        name == "prediction"
            || name.ends_with("_prediction") && !name.starts_with(crate::dataset::RENAMED)
    });
    let mut columns: Vec<_> = names
        .map(|(column, name)| (column, name, BTreeMap::<String, u64>::new()))
        .collect();
    let (mut row, mut rows) = (Row::default(), 0);
    while table.read(&mut row).or_kind(ErrorKind::Input)? && !row.is_torn() {
        rows += 1;
        columns.retain_mut(|(column, _, counts)| {
            for label in labels_in(row.get(*column)) {
                match counts.get_mut(label) {
                    Some(count) => *count += 1,
                    None => _ = counts.insert(label.to_owned(), 1),
                }
            }
            counts.len() <= MAX_LABELS
        });
    }
    let columns = columns
        .into_iter()
        .map(|(_, name, counts)| (name, counts))
        .collect();
    Ok(LabelCounts { rows, columns })
}

fn open_output(output: &Path) -> Result<Table> {
    let options = TableOptions {
        ours: true,
        torn_tail: true,
        ..TableOptions::default()
    };
    Table::open(output, &options).or_kind(ErrorKind::Input)
}

/// A cell that holds JSON has no labels to count.
fn labels_in(cell: &str) -> impl Iterator<Item = &str> {
    let is_json = cell == "[]" || cell.starts_with("[{") || cell.starts_with("[\"");
    cell.split(';')
        .filter(move |label| !label.is_empty() && !is_json)
}

fn cells(row: &Row, columns: usize) -> Vec<String> {
    (0..columns)
        .map(|column| row.get(column).to_owned())
        .collect()
}
