//! Tables that a run is given, but that are no file yet: one from a pipe, and several coders' labels combined.

use std::fs;
use std::io::{BufRead, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use tempfile::TempDir;
use xxhash_rust::xxh3::Xxh3;

use crate::dataset::{CellWriter, Form, PROBABILITY_COLUMN, Row, Source, Table, TableOptions};
use crate::error::{Result, usage};
use crate::job::Settings;
use crate::paths;
use crate::study::{ReadOptions, combine_labels, label_sheets};

/// If a table is named `-`, saves what `open` gives under the data root, and names that file instead.
///
/// A dry run saves it in a temporary folder, which lasts as long as the result.
pub fn save_piped_table<R: BufRead>(
    given: &mut Settings,
    open: impl FnOnce() -> Result<R>,
) -> Result<Option<TempDir>> {
    let piped = ["input", "labels", "few_shot_file"].into_iter();
    let piped: Vec<_> = piped
        .flat_map(|name| given.all(name).iter().map(move |path| (name, path)))
        .filter(|(_, path)| *path == "-")
        .collect();
    let name = match piped[..] {
        [] => return Ok(None),
        [(name, _)] => name,
        _ => {
            return Err(usage(
                "only one table can come from standard input; name a file for the other",
            ));
        }
    };
    let job = given.to_job()?;
    let scratch = job.orders.dry_run.then(tempfile::tempdir).transpose()?;
    let root = paths::data_root(job.files.data_root.as_deref());
    let folder = match &scratch {
        Some(scratch) => scratch.path().to_owned(),
        None if name == "input" && job.orders.metrics_only => root.join("output"),
        None => root.join("input"),
    };
    let saved = save(open()?, &folder, "stdin")?;
    let paths = given.all(name).to_vec().into_iter();
    let in_place = |path| {
        if path == "-" {
            saved.clone().into()
        } else {
            path
        }
    };
    given.set_all(name, paths.map(in_place));
    Ok(scratch)
}

/// If `labels` lists several sheets, saves what they come to under the data root, and names that file instead.
///
/// A dry run saves it in a temporary folder, which lasts as long as the result.
pub fn save_combined_labels(given: &mut Settings) -> Result<Option<TempDir>> {
    let named: Vec<PathBuf> = given.all("labels").iter().map(PathBuf::from).collect();
    let sheets = label_sheets(&named);
    if sheets.len() < 2 {
        return Ok(None);
    }
    let job = given.to_job()?;
    let read = ReadOptions {
        codebook: job
            .prompting
            .codebook
            .as_deref()
            .map(crate::read_codebook)
            .transpose()?,
        id_column: job.files.id_column.clone(),
        truth_column: job.files.truth_column.clone(),
        text_column: job.files.text_column.clone(),
        ..ReadOptions::default()
    };
    let bytes = as_csv(&combine_labels(&sheets, &read)?.labels)?;
    let scratch = job.orders.dry_run.then(tempfile::tempdir).transpose()?;
    let folder = match &scratch {
        Some(scratch) => scratch.path().to_owned(),
        None => paths::data_root(job.files.data_root.as_deref()).join("input"),
    };
    given.set_all("labels", [save(&bytes[..], &folder, "labels")?]);
    Ok(scratch)
}

fn as_csv(source: &Source) -> anyhow::Result<Vec<u8>> {
    let (mut table, mut row) = (
        Table::open(source, &TableOptions::default())?,
        Row::default(),
    );
    // Only a sheet is read back with its guards taken off.
    let writer = CellWriter::new(Form::default(), table.column(PROBABILITY_COLUMN).is_some());
    let mut bytes = Vec::new();
    writer.start(&mut bytes);
    writer.row(&mut bytes, table.header().iter().map(String::as_str));
    while table.read(&mut row)? {
        writer.row(&mut bytes, row.cells());
    }
    Ok(bytes)
}

/// A run reads its input more than once, and `--resume` needs it later. The name comes from the content, so
/// piping the same table again makes no second copy.
fn save(mut stdin: impl BufRead, folder: &Path, kind: &str) -> anyhow::Result<PathBuf> {
    let cannot = || format!("cannot save a copy of the table in {}", folder.display());
    fs::create_dir_all(folder).with_context(cannot)?;
    let mut draft = tempfile::NamedTempFile::new_in(folder).with_context(cannot)?;
    let mut hash = Xxh3::new();
    loop {
        let chunk = stdin.fill_buf().context("cannot read standard input")?;
        if chunk.is_empty() {
            break;
        }
        hash.update(chunk);
        draft.write_all(chunk).with_context(cannot)?;
        let count = chunk.len();
        stdin.consume(count);
    }
    ensure!(
        draft.as_file().metadata()?.len() > 0,
        "standard input is empty"
    );
    draft.as_file().sync_all().with_context(cannot)?;
    let path = folder.join(format!("{kind}-{:012x}.txt", hash.digest() >> 16));
    if !path.exists() {
        draft
            .persist(&path)
            .map_err(|failed| failed.error)
            .with_context(cannot)?;
    }
    Ok(path)
}
