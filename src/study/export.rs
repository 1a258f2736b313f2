//! A result as a workbook: its rows, and a sheet of its metrics.

use std::path::Path;

use anyhow::Result;

use super::{Rows, Run};
use crate::dataset::{Workbook, XlsxCell, number, save_workbook};

/// The result columns that hold numbers. All others stay text, so that the ID 007 keeps its zeros.
const NUMERIC: [&str; 10] = [
    "confidence",
    "promptTokens",
    "completionTokens",
    "totalTokens",
    "labelLogProb",
    "labelProbability",
    "sampleIndex",
    "score",
    "voteCount",
    "sampleCount",
];

/// Writes the rows of a run, and on a second sheet a table whose figures start in its fourth column.
pub fn export(
    run: &Run,
    names: &[String],
    figures: &[Vec<String>],
    path: &Path,
) -> crate::Result<()> {
    Ok(write(run, names, figures, path)?)
}

fn write(run: &Run, names: &[String], figures: &[Vec<String>], path: &Path) -> Result<()> {
    let run = &run.first_question();
    let mut rows = Rows::with_repeats(&run.source, &run.options)?;
    let header = rows.table().header().to_vec();
    let (prediction, truth) = (
        rows.columns.first_result,
        rows.columns.truth.filter(|_| run.codebook().is_none()),
    );
    let numeric: Vec<bool> = (0..)
        .zip(&header)
        .map(|(column, name)| {
            column > prediction && (NUMERIC.contains(&&**name) || name.ends_with("_confidence"))
        })
        .collect();
    let mut book = Workbook::new();
    book.sheet("Rows", &header)?;
    while let Some(record) = rows.next()? {
        let text = |column| {
            if Some(column) == truth {
                record.truth()
            } else {
                record.cell(column)
            }
        };
        book.row(
            numeric
                .iter()
                .enumerate()
                .map(|(column, &numeric)| cell(text(column), numeric)),
        )?;
    }
    if !names.is_empty() {
        book.sheet("Metrics", names)?;
    }
    for row in figures {
        book.row(
            row.iter()
                .enumerate()
                .map(|(column, text)| cell(text, (3..6).contains(&column))),
        )?;
    }
    save_workbook(book, path)
}

fn cell(text: &str, numeric: bool) -> XlsxCell<'_> {
    numeric
        .then(|| number(text))
        .flatten()
        .map_or(XlsxCell::Text(text), XlsxCell::Number)
}
