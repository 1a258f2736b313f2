//! The rows that a model got wrong, grouped by what it confused.

use std::collections::BTreeMap;
use std::path::Path;

use super::Run;
use crate::dataset::write_table_with;
use crate::{ErrorKind, OrKind, Result, ResultFile};

/// The wrong rows of a run, with the commonest confusion first.
#[derive(Clone, Debug, serde::Serialize)]
pub struct Mistakes {
    /// The names of its columns.
    pub header: Vec<String>,
    /// Its cells.
    pub rows: Vec<Vec<String>>,
    #[serde(skip)]
    delimiter: Option<u8>,
}

impl Mistakes {
    /// Writes a CSV, TSV or workbook. With `guard`, cells that a spreadsheet would run get a `'`.
    pub fn write(&self, file: &ResultFile, guard: bool) -> Result<()> {
        let rows = self.rows.iter().cloned();
        let header: Vec<&str> = self.header.iter().map(String::as_str).collect();
        let write = |path: &Path| write_table_with(self.delimiter, path, &header, rows, guard);
        Ok(file.write_by(write).map(drop)?)
    }
}

/// Lists the scored rows whose answer is wrong. A failure of the plumbing is no mistake.
pub fn mistakes(run: &Run) -> Result<Mistakes> {
    list(run).or_kind(ErrorKind::Input)
}

fn list(run: &Run) -> anyhow::Result<Mistakes> {
    let mut table = run.rows()?;
    let mut confusions = BTreeMap::<_, Vec<Vec<String>>>::new();
    let mut has_gold = false;
    while let Some(record) = table.next()? {
        has_gold |= record.correct().is_some();
        if record.correct() == Some(false)
            && !record
                .status()
                .is_some_and(|status| status.is_infrastructure_error())
        {
            let confidence = record
                .confidence()
                .map(|value| value.to_string())
                .unwrap_or_default();
            let mut cells = record.shown();
            cells.extend([confidence, record.explanation().to_owned()]);
            let confusion = [record.truth(), record.prediction()].map(str::to_owned);
            confusions.entry(confusion).or_default().push(cells);
        }
    }
    anyhow::ensure!(
        has_gold,
        "--mistakes needs gold labels; name their column with --truth_column, or a file of them with --gold"
    );
    let mut confusions: Vec<_> = confusions.into_iter().collect();
    confusions.sort_by_key(|(_, rows)| std::cmp::Reverse(rows.len()));
    let mut rows = Vec::new();
    for (labels, alike) in confusions {
        let start = [&labels[..], &[alike.len().to_string()]].concat();
        rows.extend(
            alike
                .into_iter()
                .map(|cells| [start.clone(), cells].concat()),
        );
    }
    let mut header = Vec::from(["truth", "prediction", "rowsAlike"].map(str::to_owned));
    header.extend(table.shown_names());
    header.extend(["confidence", "explanation"].map(str::to_owned));
    Ok(Mistakes {
        header,
        rows,
        delimiter: table.table().delimiter(),
    })
}
