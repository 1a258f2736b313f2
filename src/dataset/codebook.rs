//! The file of `--label_set @FILE`: plain text, or a table from a spreadsheet.

use std::path::Path;

use anyhow::{Result, bail, ensure};

use super::notice::quote;
use super::{Row, Table, TableOptions, names, read_text};

const TABLES: [&str; 6] = ["csv", "tsv", "xlsx", "xlsm", "xls", "ods"];
/// Beside the names of a column of gold labels.
const LABEL_COLUMNS: [&str; 4] = ["code", "name", "tag", "topic"];
const DEFINITION_COLUMNS: [&str; 4] = ["definition", "description", "meaning", "explanation"];

/// The codebook as lines, each a label, and after a tab its definition.
pub fn read_codebook(path: &Path) -> Result<String> {
    let ending = path
        .extension()
        .unwrap_or_default()
        .to_string_lossy()
        .to_lowercase();
    if !TABLES.contains(&ending.as_str()) {
        return Ok(read_text(path)?);
    }
    let mut table = match Table::open(path, &TableOptions::default()) {
        Err(_) if ending.ends_with("sv") => return Ok(read_text(path)?),
        table => table?,
    };
    // Such a file may be the plain form, whose first line is a label like any other.
    let may_be_plain =
        !table.is_workbook() && (table.header().len() == 1 || table.delimiter() == Some(b'\t'));
    let label = match label_columns(table.header(), may_be_plain)[..] {
        [label] => label,
        [] if may_be_plain => return Ok(read_text(path)?),
        [] => bail!(
            "{}: no column is called label; give the table a first row such as `label`, `definition`",
            path.display()
        ),
        [first, second, ..] => bail!(
            "{}: both {} and {} could hold the labels; call the right one `label`",
            path.display(),
            quote(&table.header()[first]),
            quote(&table.header()[second])
        ),
    };
    let header = table.header();
    let named = DEFINITION_COLUMNS
        .iter()
        .find_map(|name| names::matches(header, name).first().copied());
    let defining = named.or((header.len() == 2).then(|| 1 - label));
    ensure!(
        defining.is_some() || header.len() == 1,
        "{}: no column is called definition; give that name to the one that explains the labels",
        path.display()
    );
    let definitions = defining.map_or("no definitions".into(), |at| {
        format!("definitions from {}", quote(&header[at]))
    });
    tracing::info!(
        "{}: labels from {}; {definitions}",
        path.display(),
        quote(&header[label])
    );
    let (mut row, mut lines) = (Row::default(), String::new());
    while table.read(&mut row)? {
        let words = defining
            .map_or("", |column| row.get(column))
            .split_whitespace();
        let definition = words.collect::<Vec<_>>().join(" ");
        let name = row.get(label);
        ensure!(
            !name.contains(['\t', '\n', '\r']) && (!name.is_empty() || definition.is_empty()),
            "{}, line {}: write a label of one line in the column {}",
            path.display(),
            row.line(),
            table.header()[label]
        );
        lines.extend([name, "\t", &definition, "\n"]);
    }
    Ok(lines)
}

fn label_columns(header: &[String], only_exact: bool) -> Vec<usize> {
    let exact = names::matches(header, "label");
    if only_exact || !exact.is_empty() {
        return exact;
    }
    let usual = [names::TRUTH.likely, names::TRUTH.possible, &LABEL_COLUMNS].concat();
    (0..header.len())
        .filter(|&column| usual.contains(&names::key(&header[column]).as_str()))
        .collect()
}
