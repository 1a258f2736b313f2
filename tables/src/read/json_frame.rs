//! A whole table as one JSON object, as pandas writes it: by columns (its default), by index, or `split`.

use std::collections::HashMap;

use serde_json::value::RawValue;

use super::json::{Members, push};
use super::{Opened, Row, header};
use crate::error::{Cause, Result, ensure};
use crate::names::is_usual;

const NOT_A_TABLE: &str = "it is one JSON object that is no table; write an object for each row";

/// The values of an object by key, or of a list by position.
type Series<'a> = Vec<(String, &'a RawValue)>;

pub fn open(frame: Series) -> Result<Opened> {
    let part = |name| {
        frame
            .iter()
            .find(|(key, _)| key == name)
            .map(|(_, value)| *value)
    };
    let is_split = frame
        .iter()
        .all(|(key, _)| ["columns", "index", "data"].contains(&key.as_str()));
    let mut grid = Grid::default();
    if let (Some(columns), Some(data), true) = (part("columns"), part("data"), is_split) {
        let names = series(columns)?;
        for (index, values) in series(data)? {
            let values = series(values)?;
            ensure!(values.len() == names.len(), "{NOT_A_TABLE}");
            for ((_, name), (_, value)) in names.iter().zip(values) {
                let name =
                    serde_json::from_str(name.get()).unwrap_or_else(|_| name.get().to_owned());
                grid.set(&index, &name, value);
            }
        }
        return grid.into_table();
    }
    let inner = frame
        .iter()
        .map(|(_, value)| series(value))
        .collect::<Result<Vec<_>>>()?;
    let is_number = |(key, _): &(String, _)| key.parse::<u64>().is_ok();
    let has_names = |series: &Series| series.iter().any(|(key, _)| is_usual(key));
    let by_index = !has_names(&frame)
        && inner.first().is_some_and(|first| {
            has_names(first) || frame.iter().all(is_number) && !first.iter().all(is_number)
        });
    ensure!(
        by_index || inner.iter().all(|column| column.len() == inner[0].len()),
        "{NOT_A_TABLE}"
    );
    for ((outer, _), values) in frame.iter().zip(inner) {
        for (key, value) in values {
            if by_index {
                grid.set(outer, &key, value)
            } else {
                grid.set(&key, outer, value)
            }
        }
    }
    grid.into_table()
}

fn series(value: &RawValue) -> Result<Series<'_>> {
    let list = || {
        let values: Vec<&RawValue> = serde_json::from_str(value.get())?;
        Ok((0..)
            .map(|index: usize| index.to_string())
            .zip(values)
            .collect())
    };
    serde_json::from_str(value.get())
        .map(|Members(members)| members)
        .or_else(|_| list())
        .map_err(|_: serde_json::Error| Cause::Content(NOT_A_TABLE.to_owned()))
}

/// Cells by the names of their row and column, each in order of first use.
#[derive(Default)]
struct Grid<'a> {
    rows: Keys,
    columns: Keys,
    cells: HashMap<(usize, usize), &'a str>,
}

#[derive(Default)]
struct Keys {
    names: Vec<String>,
    places: HashMap<String, usize>,
}

impl Keys {
    fn place(&mut self, name: &str) -> usize {
        *self.places.entry(name.to_owned()).or_insert_with(|| {
            self.names.push(name.to_owned());
            self.names.len() - 1
        })
    }
}

impl<'a> Grid<'a> {
    fn set(&mut self, row: &str, column: &str, value: &'a RawValue) {
        self.cells.insert(
            (self.rows.place(row), self.columns.place(column)),
            value.get(),
        );
    }

    /// An index that is more than the rows' positions becomes the last column.
    fn into_table(self) -> Result<Opened> {
        let (keys, columns) = (&self.rows.names, &self.columns.names);
        ensure!(
            keys.len().saturating_mul(columns.len()) <= 100 * self.cells.len(),
            "{NOT_A_TABLE}"
        );
        let has_index = keys
            .iter()
            .enumerate()
            .any(|(at, key)| *key != at.to_string());
        let mut rows = Vec::new();
        for (at, key) in keys.iter().enumerate() {
            let mut row = Row::on_line(at as u64 + 1);
            for column in 0..columns.len() {
                push(&mut row, self.cells.get(&(at, column)).unwrap_or(&"null"))?;
            }
            if has_index {
                row.push(key)?;
            }
            rows.push(row);
        }
        let names = columns
            .iter()
            .map(String::as_str)
            .chain(has_index.then_some("index"));
        Ok(Opened::new(
            names
                .enumerate()
                .map(|(at, name)| header::name(at, name))
                .collect(),
            rows.into_iter(),
        ))
    }
}
