mod delimited;
mod formats;
mod properties;

use std::fmt::{Debug, Write};
use std::sync::{Arc, Mutex};

use tempfile::NamedTempFile;
use tracing::field::Field;
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};

use super::*;

fn file(content: impl AsRef<[u8]>) -> NamedTempFile {
    let file = NamedTempFile::new().unwrap();
    std::fs::write(&file, content).unwrap();
    file
}

#[derive(Clone, Default)]
struct Notices(Arc<Mutex<String>>);

impl<S: tracing::Subscriber> Layer<S> for Notices {
    fn on_event(&self, event: &tracing::Event<'_>, _: Context<'_, S>) {
        let mut text = self.0.lock().unwrap();
        event.record(&mut |_: &Field, value: &dyn Debug| writeln!(text, "{value:?}").unwrap());
    }
}

fn with_notices<T>(read: impl FnOnce() -> T) -> (T, String) {
    let notices = Notices::default();
    let subscriber = tracing_subscriber::registry().with(notices.clone());
    let result = tracing::subscriber::with_default(subscriber, read);
    let text = notices.0.lock().unwrap().clone();
    (result, text)
}

/// The header and then the rows.
fn cells(file: &NamedTempFile, options: &TableOptions) -> Result<Vec<Vec<String>>, Error> {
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
    let (read, notices) = with_notices(|| cells(&file, options));
    let text = match read {
        Ok(rows) => rows
            .iter()
            .map(|row| row.join("¦"))
            .collect::<Vec<_>>()
            .join(" / "),
        Err(error) => format!("error: {error}"),
    };
    (text, notices)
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
