mod columns;
mod delimited;
mod formats;
mod properties;

use anyhow::Result;
use tempfile::NamedTempFile;

use super::*;

fn file(content: impl AsRef<[u8]>) -> NamedTempFile {
    let file = NamedTempFile::new().unwrap();
    std::fs::write(&file, content).unwrap();
    file
}

/// The header and then the rows.
fn cells(file: &NamedTempFile, options: &TableOptions) -> Result<Vec<Vec<String>>> {
    let mut table = Table::open(file.path(), options)?;
    let mut rows = vec![table.header().to_vec()];
    let mut row = Row::default();
    while table.read(&mut row)? {
        rows.push(
            (0..table.header().len())
                .map(|column| row.get(column).to_owned())
                .collect(),
        );
    }
    Ok(rows)
}

/// The table as `a¦b / c¦d`, or the error; and the notices.
fn read_with(content: impl AsRef<[u8]>, options: &TableOptions) -> (String, String) {
    let file = file(content);
    let text = match cells(&file, options) {
        Ok(rows) => rows
            .iter()
            .map(|row| row.join("¦"))
            .collect::<Vec<_>>()
            .join(" / "),
        Err(error) => format!("error: {error:#}"),
    };
    (text, notice::shown(file.path()))
}

/// Checks the table that is read, and a part of its notices; with `""`, that there are none.
#[track_caller]
fn reads(content: impl AsRef<[u8]>, table: &str, notice: &str) {
    let (text, notices) = read_with(content, &TableOptions::default());
    assert_eq!(text, table);
    assert!(
        notices.contains(notice) && notices.is_empty() == notice.is_empty(),
        "notices: {notices}"
    );
}

#[track_caller]
fn refuses(content: impl AsRef<[u8]>, cause: &str) {
    let (text, _) = read_with(content, &TableOptions::default());
    assert!(
        text.starts_with("error: ") && text.contains(cause),
        "{text:.300}"
    );
}
