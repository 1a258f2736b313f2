//! A later reading of an input, which gives its rows and fails if they have changed.

use anyhow::{Result, ensure};

use super::{Dataset, Scan};
use crate::dataset::{Row, Table};
use crate::record::{Example, Gold, Item, text_hash};

/// The rows of a [`Dataset`]. It ends after its first error.
pub struct Examples {
    dataset: Dataset,
    table: Option<Table>,
    row: Row,
    scratch: String,
    index: usize,
}

impl Examples {
    pub(super) fn new(dataset: Dataset, table: Table) -> Self {
        Self {
            dataset,
            table: Some(table),
            row: Row::default(),
            scratch: String::new(),
            index: 0,
        }
    }

    fn read(&mut self) -> Result<Option<Example>> {
        let Self {
            dataset,
            table: Some(table),
            row,
            scratch,
            index,
        } = self
        else {
            return Ok(None);
        };
        let (
            Scan {
                layout,
                leading,
                rows,
                questions,
                ..
            },
            index,
        ) = (&*dataset.0, *index);
        if !table.read(row)? {
            ensure!(index == dataset.len(), dataset.changed());
            return Ok(None);
        }
        let id = layout.id.map_or_else(
            || (index + 1).to_string(),
            |column| row.get(column).to_owned(),
        );
        let parts = layout.parts(row, scratch);
        let same_id = layout.id.is_none() || rows.ids.is_at(index, &id);
        ensure!(
            same_id && rows.text_hashes.get(index) == Some(&text_hash(parts)),
            dataset.changed()
        );
        let gold = match questions {
            Some(questions) => questions.read(&id, row, parts[1], |_, _| {}),
            None => Gold::of_label(dataset.gold(index)),
        };
        let gold_cell = |at: usize| {
            let question = leading
                .questions
                .iter()
                .position(|place| *place == Some(at))?;
            questions.as_ref()?.columns[question].cell(&id, row)
        };
        let cell = |(at, source): (usize, &Option<usize>)| match source {
            _ if at == 0 => id.as_str(),
            _ if Some(at) == leading.truth => rows.labels.name(rows.golds[index]),
            _ => gold_cell(at)
                .or(source.map(|column| row.get(column)))
                .unwrap_or(""),
        };
        let all = || leading.sources.iter().enumerate().map(cell);
        let mut cells =
            csv::StringRecord::with_capacity(all().map(str::len).sum(), leading.sources.len());
        cells.extend(all());
        let [left, node, right, mut info] = parts.map(str::to_owned);
        let files: Vec<String> = layout.file_names(row).map(str::to_owned).collect();
        if !files.is_empty() {
            info.clear();
        }
        self.index += 1;
        let item = Item {
            index,
            id,
            left,
            node,
            right,
            info,
            files,
        };
        Ok(Some(Example { item, gold, cells }))
    }
}

impl Iterator for Examples {
    type Item = Result<Example>;

    fn next(&mut self) -> Option<Self::Item> {
        let next = self.read().transpose();
        if !matches!(next, Some(Ok(_))) {
            self.table = None;
        }
        next
    }
}
