//! The file of `--label_set @FILE`: plain text, or a table from a spreadsheet.

use std::path::Path;

use anyhow::{Result, bail, ensure};

use super::{Row, Table, TableOptions, names, read_text};

const TABLES: [&str; 6] = ["csv", "tsv", "xlsx", "xlsm", "xls", "ods"];
/// Beside the names of a column of gold labels.
const LABEL_COLUMNS: [&str; 4] = ["code", "name", "tag", "topic"];

/// The codebook as lines, each a label, and after a tab its definition.
pub fn read_codebook(path: &Path) -> Result<String> {
    let ending = path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
    if !TABLES.contains(&ending.as_str()) {
        return read_text(path);
    }
    let is_label = |name: &String| {
        [names::TRUTH.likely, names::TRUTH.possible, &LABEL_COLUMNS]
            .concat()
            .contains(&names::key(name).as_str())
    };
    let (mut table, label) = match Table::open(path, &TableOptions::default()) {
        Ok(table) if let Some(label) = table.header().iter().position(is_label) => (table, label),
        Ok(table) if table.is_workbook() || table.header().len() > 1 && table.delimiter() != Some(b'\t') => {
            bail!(
                "{}: no column is called label; give the table a first row such as `label`, `definition`",
                path.display()
            )
        }
        Err(error) if !ending.ends_with("sv") => return Err(error),
        // With no header and nothing but tabs, it is the plain form.
        _ => return read_text(path),
    };
    let (mut row, mut lines, width) = (Row::default(), String::new(), table.header().len());
    while table.read(&mut row)? {
        let after = (label + 1..width).map(|column| row.get(column));
        let definition = after.flat_map(str::split_whitespace).collect::<Vec<_>>().join(" ");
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
