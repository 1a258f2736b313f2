//! Finds the runs in a folder.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use tracing::warn;

use super::Run;

use super::run::is_metrics_file;
use super::vote::VOTES_COLUMN;
use crate::bundle;
use crate::dataset::{FINAL_COLUMNS, PROBABILITY_COLUMN};

/// How far below a folder [`find_runs`] looks.
const MAX_DEPTH: usize = 4;

/// The runs whose metrics are in or below `folder`, and the outputs there that have none. A file that
/// cannot be read is skipped with a warning.
/// Bundles count as folders.
pub fn find_runs(folder: &Path) -> Result<Vec<Run>> {
    if bundle::is_bundle(folder) {
        return super::bundled::runs(folder);
    }
    let mut files = Vec::new();
    walk(folder, MAX_DEPTH, &mut files)
        .with_context(|| format!("cannot read the folder {}", folder.display()))?;
    files.sort();
    let skip = |error: &anyhow::Error| warn!("{error:#}; skipped");
    let described = files.iter().filter(|file| is_metrics_file(file));
    let mut runs: Vec<Run> = described
        .filter_map(|file| Run::from_metrics(file).inspect_err(skip).ok())
        .collect();
    let known: std::collections::HashSet<_> = runs
        .iter()
        .filter_map(|run| run.artifacts.csv.canonicalize().ok())
        .collect();
    for file in files
        .iter()
        .filter(|file| file.extension().is_some_and(|extension| extension == "csv"))
    {
        if file.canonicalize().is_ok_and(|file| !known.contains(&file)) && has_predictions(file) {
            runs.extend(Run::open(file, None).map_err(Into::into).inspect_err(skip));
        }
    }
    for path in files.iter().filter(|path| bundle::is_bundle(path)) {
        let mut bundled = super::bundled::runs(path)
            .inspect_err(skip)
            .unwrap_or_default();
        // A run is one run, however many bundles hold a copy.
        bundled.retain(|copy| runs.iter().all(|run| run.metrics != copy.metrics));
        runs.extend(bundled);
    }
    Ok(runs)
}

fn walk(folder: &Path, depth: usize, files: &mut Vec<PathBuf>) -> std::io::Result<()> {
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let name = entry.file_name();
        // A run's `artifacts` are whatever its agent wrote.
        if name.as_encoded_bytes().starts_with(b".") || name == "artifacts" {
            continue;
        }
        if !entry.file_type()?.is_dir() || bundle::is_bundle(&entry.path()) {
            files.push(entry.path());
        } else if depth > 0
            && let Err(error) = walk(&entry.path(), depth - 1, files)
        {
            warn!(
                "cannot read the folder {}: {error}; skipped",
                entry.path().display()
            );
        }
    }
    Ok(())
}

/// Whether the first line of a file names a `prediction` column, and the file is not made from an output, as a
/// majority vote, a review sheet and a final dataset are.
fn has_predictions(path: &Path) -> bool {
    let columns = first_line_names(path);
    let has = |wanted| columns.iter().any(|name| name == wanted);
    super::columns::has_questions(&columns)
        || has("prediction")
            && (has("validatorStatus")
                || ![VOTES_COLUMN, PROBABILITY_COLUMN, FINAL_COLUMNS[1]]
                    .into_iter()
                    .any(has))
}

/// Whether a file is the output of a run, and so holds paid answers.
pub fn is_output(path: &Path) -> bool {
    first_line_names(path)
        .iter()
        .any(|name| name == "validatorStatus")
}

pub(super) fn first_line_names(path: &Path) -> Vec<String> {
    use std::io::{BufRead, BufReader, Read};
    let mut line = Vec::new();
    if path.is_file() {
        let _ = fs::File::open(path)
            .and_then(|file| BufReader::new(file.take(1 << 16)).read_until(b'\n', &mut line));
    }
    let line = String::from_utf8_lossy(&line);
    line.split([';', ',', '\t', '|'])
        .map(|name| {
            name.trim_matches(['"', ' ', '\r', '\n', '\u{feff}'])
                .to_owned()
        })
        .collect()
}
