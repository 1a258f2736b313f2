//! Tells the header from the title lines above it.

use std::collections::BTreeSet;

use super::Row;
use crate::names::{is_concordance, is_usual};

/// How many rows that are not blank are looked at to find the header and the separator.
pub const SAMPLE_ROWS: usize = 200;
const MAX_TITLE_ROWS: usize = 50;

/// The header's place among the first rows that are not blank.
pub fn find(rows: &[Row]) -> usize {
    let top = &rows[..rows.len().min(MAX_TITLE_ROWS)];
    // A concordancer's settings above its header can look like anything.
    let concordance = top.iter().position(|row| is_concordance(row.cells()));
    let is_above = |at: &usize| top[..*at].iter().all(|row| usual_names(row) < 2);
    concordance
        .filter(is_above)
        .or_else(|| by_names(top))
        .unwrap_or_else(|| by_shape(top, rows))
}

/// How many cells are usual column names.
pub fn usual_names(row: &Row) -> usize {
    let usual = row.cells().filter(|cell| is_usual(cell)).count();
    if is_concordance(row.cells()) {
        usual.max(3)
    } else {
        usual
    }
}

fn filled(row: &Row) -> usize {
    row.cells().filter(|cell| !cell.is_empty()).count()
}

fn is_comment(row: &Row) -> bool {
    row.get(0).len() > 1 && row.get(0).starts_with('#')
}

fn follows_blank(top: &[Row], at: usize) -> bool {
    at > 0 && top[at].line > top[at - 1].line + 1
}

/// Labels such as `question` are usual names too, so the rows above must also look like no header.
fn by_names(top: &[Row]) -> Option<usize> {
    let at = top.iter().position(|row| usual_names(row) >= 2)?;
    let header = &top[at];
    let is_title =
        |row: &Row| filled(row) == 1 || row.extent() < header.extent() || is_comment(row);
    // A right answer, such as `question` beside `question`, repeats a name.
    let distinct: BTreeSet<_> = header.cells().filter(|cell| is_usual(cell)).collect();
    let stands_out = follows_blank(top, at) || distinct.len() >= filled(header).min(3);
    (top[..at].iter().all(is_title) || (at <= 5 && stands_out && usual_names(&top[0]) == 0))
        .then_some(at)
}

fn by_shape(top: &[Row], rows: &[Row]) -> usize {
    let mut extents: Vec<_> = rows.iter().map(Row::extent).collect();
    extents.sort_unstable();
    let width = extents.get(extents.len() / 2).copied().unwrap_or(0);
    if width <= 1 {
        let is_prose = |row: &Row| row.get(0).contains(' ') || is_comment(row);
        let at = top.iter().take(6).position(|row| usual_names(row) > 0);
        return at
            .filter(|&at| follows_blank(top, at) || top[..at].iter().all(is_prose))
            .unwrap_or(0);
    }
    let is_title =
        |row: &Row| (filled(row) == 1 && row.extent() < width) || row.get(0).starts_with("# ");
    // A short row may be `Exported:;today`, or else the header of rows with unquoted separators.
    let is_short = |row: &Row| usual_names(row) == 0 && row.extent() * 2 <= width;
    let below_short = top.iter().position(|row| !is_title(row) && !is_short(row));
    (below_short.filter(|&at| follows_blank(top, at) || usual_names(&top[at]) > 0))
        .or_else(|| top.iter().position(|row| !is_title(row)))
        .unwrap_or(0)
}

/// The number of empty columns to the left of the table, and the names of the others.
///
/// A column with no name is called `column_N`, unless it is at either end and `rows` leave it empty.
pub fn names(header: &Row, rows: &[Row]) -> (usize, Vec<String>) {
    let margin = rows
        .iter()
        .map(Row::margin)
        .fold(header.margin(), usize::min);
    let used = rows
        .iter()
        .map(Row::extent)
        .max()
        .unwrap_or(0)
        .min(header.len());
    let columns = margin..header.extent().max(used);
    (margin, columns.map(|i| name(i, header.get(i))).collect())
}

/// The name of the column at `index`, whose header cell is `cell`.
pub fn name(index: usize, cell: &str) -> String {
    match cell.trim_start_matches('\u{feff}').trim() {
        "" => format!("column_{}", index + 1),
        name => name.to_owned(),
    }
}
