//! The file of `--label_set @FILE`: plain text, or a table from a spreadsheet.

use std::collections::HashSet;
use std::path::Path;

use anyhow::{Result, bail, ensure};

use super::notice::quote;
use super::{Row, Table, TableOptions, names, read_text};

pub(super) const TABLES: [&str; 6] = ["csv", "tsv", "xlsx", "xlsm", "xls", "ods"];
/// Beside the names of a column of gold labels.
const LABEL_COLUMNS: [&str; 4] = ["code", "name", "tag", "topic"];
/// As the first line of a list, these name its column. The later ones could be labels, so they count only in a table.
const HEADINGS: [&str; 16] = [
    "label",
    "labels",
    "category",
    "categories",
    "class",
    "classes",
    "code",
    "codes",
    "tag",
    "tags",
    "topic",
    "topics",
    "theme",
    "themes",
    "sentiment",
    "intent",
];
const SURE_HEADINGS: usize = 4;
/// What people put between a label and its definition.
const SEPARATORS: [&str; 6] = [": ", " = ", " - ", " – ", " — ", "："];
const DEFINITION_COLUMNS: [&str; 4] = ["definition", "description", "meaning", "explanation"];

/// The codebook as lines, each a label, and after a tab its definition.
pub fn read_label_file(path: &Path) -> Result<String> {
    let ending = path
        .extension()
        .unwrap_or_default()
        .to_string_lossy()
        .to_lowercase();
    if !TABLES.contains(&ending.as_str()) {
        return read_plain(path, &ending);
    }
    let mut table = match Table::open(path, &TableOptions::default()) {
        Err(_) if ending.ends_with("sv") => return read_plain(path, &ending),
        table => table?,
    };
    // Such a file may be the plain form, whose first line is a label like any other.
    let may_be_plain =
        !table.is_workbook() && (table.header().len() == 1 || table.delimiter() == Some(b'\t'));
    let label = match label_columns(table.header(), may_be_plain)[..] {
        [label] => label,
        [] if may_be_plain => return read_plain(path, &ending),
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

/// A label on each line, with or without a definition, a bullet and a heading.
fn read_plain(path: &Path, ending: &str) -> Result<String> {
    // Text copied from a page has no-break spaces.
    let text = read_text(path)?.replace(['\u{a0}', '\u{202f}'], " ");
    let is_entry = |line: &&str| !line.trim().is_empty() && !line.starts_with("```");
    let without_bullet = |line| {
        ["- ", "* ", "• "]
            .iter()
            .find_map(|bullet| str::strip_prefix(line, bullet))
    };
    let has_bullets = text
        .lines()
        .filter(is_entry)
        .skip(1)
        .all(|line| without_bullet(line).is_some());
    let lines: Vec<&str> = text
        .lines()
        .map(|line| without_bullet(line).filter(|_| has_bullets).unwrap_or(line))
        .collect();
    let entries: Vec<&str> = lines.iter().copied().filter(is_entry).collect();
    ensure!(
        !matches!(entries[..], [only] if only.contains(" | ")),
        "{}: all of it is one line; write each label on a line of its own",
        path.display()
    );
    // In `Sport: golf` and `Sport: chess`, the colon is part of the labels.
    let defines = |separator: &&str| {
        let labels: Vec<_> = entries
            .iter()
            .filter_map(|line| Some(line.split_once(*separator)?.0))
            .collect();
        2 * labels.len() > entries.len()
            && labels.iter().collect::<HashSet<_>>().len() == labels.len()
    };
    let first_in_line = |separator: &&str| {
        entries
            .last()
            .and_then(|line| line.find(*separator))
            .unwrap_or(usize::MAX)
    };
    let separator = SEPARATORS
        .into_iter()
        .filter(|_| !text.contains('\t'))
        .filter(defines)
        .min_by_key(first_in_line);
    if let Some(separator) = separator {
        tracing::info!(
            "{}: what follows {} on a line is the label's definition",
            path.display(),
            quote(separator.trim())
        );
    }
    let mut lines: Vec<String> = lines
        .iter()
        .map(|line| unquoted(line, ending).replacen(separator.unwrap_or("\t"), "\t", 1))
        .collect();
    if let Some(first) = lines.iter_mut().find(|line| is_entry(&line.as_str())) {
        let (label, definition) = first.split_once('\t').unwrap_or((first, ""));
        let headings = &HEADINGS[..if TABLES.contains(&ending) {
            HEADINGS.len()
        } else {
            SURE_HEADINGS
        }];
        if DEFINITION_COLUMNS.contains(&names::key(definition).as_str())
            // R's name for a vector that it writes as a table.
            || text.starts_with("\"x\"") && label == "x"
            || definition.is_empty() && headings.contains(&names::key(label).as_str())
        {
            tracing::info!(
                "{}: {} is read as a heading, not as a label",
                path.display(),
                quote(label)
            );
            first.clear();
        }
    }
    Ok(lines.join("\n"))
}

/// A line of a CSV with one column, without the quotes that R, or Excel for a comma, puts around it.
fn unquoted(line: &str, ending: &str) -> String {
    let inner = line
        .strip_prefix('"')
        .and_then(|rest| rest.strip_suffix('"'));
    match inner.filter(|_| ending == "csv") {
        Some(inner) => inner.replace("\"\"", "\""),
        None => line.to_owned(),
    }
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
