//! A caller's rows as text, from the Arrow C stream interface or from Python's own values.

use std::iter::once;
use std::path::PathBuf;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::ffi_stream::RecordBatchStreamReader;
use arrow_array::types::Float64Type;
use arrow_array::{Array, RecordBatchReader};
use arrow_cast::cast;
use arrow_cast::display::{ArrayFormatter, FormatOptions};
use arrow_schema::{ArrowError, DataType};
use labelmill::{ErrorKind, Source};
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

use crate::call::{call, raise, to_json};

/// Rows in memory. A missing value is an empty cell, and a list is JSON.
#[pyclass(frozen, module = "labelmill._native")]
#[derive(Clone)]
pub struct Table {
    header: Vec<String>,
    rows: Arc<Vec<Vec<String>>>,
}

#[pymethods]
impl Table {
    #[new]
    fn new(header: Vec<String>, rows: Vec<Vec<String>>) -> Self {
        Self {
            header,
            rows: rows.into(),
        }
    }

    /// Takes over what `__arrow_c_stream__` has given.
    #[staticmethod]
    #[expect(unsafe_code, reason = "the Arrow C interface is a pointer")]
    fn from_arrow(py: Python<'_>, capsule: &Bound<'_, PyCapsule>) -> PyResult<Self> {
        let stream = capsule.pointer_checked(Some(c"arrow_array_stream"))?;
        // SAFETY: a capsule of this name holds an `ArrowArrayStream`. It is moved out, and left released.
        let reader = unsafe { RecordBatchStreamReader::from_raw(stream.as_ptr().cast()) };
        let table = py.detach(|| Self::read(reader?));
        table.map_err(|error| {
            raise(ErrorKind::Input.error(format!("cannot read the table: {error}")))
        })
    }

    fn has_ids(&self) -> PyResult<bool> {
        labelmill::commands::has_id_column(&self.header).map_err(raise)
    }

    /// With an ID column, if it has none: `index`, or else the places of its rows from 0.
    fn identified(&self, index: Option<Vec<String>>) -> PyResult<Self> {
        if self.has_ids()? {
            return Ok(self.clone());
        }
        let places = || {
            (0..self.rows.len())
                .map(|place| place.to_string())
                .collect()
        };
        let ids = index.unwrap_or_else(places);
        let with_id = |id, cells: &[String]| once(id).chain(cells.iter().cloned()).collect();
        let rows = ids.into_iter().zip(self.rows.iter());
        Ok(Self::new(
            with_id("ID".to_owned(), &self.header),
            rows.map(|(id, row)| with_id(id, row)).collect(),
        ))
    }

    fn save_as_it_is(&self, py: Python<'_>, folder: PathBuf) -> PyResult<PathBuf> {
        let (header, rows) = (self.header.clone(), Arc::clone(&self.rows));
        call(py, move || {
            labelmill::commands::save_rows(&header, &rows, &folder)
        })
    }

    /// Saves it under `folder`, and gives the file, its column of IDs and the ID of each row.
    fn save(
        &self,
        py: Python<'_>,
        id_column: Option<String>,
        folder: PathBuf,
    ) -> PyResult<(PathBuf, String, Vec<String>)> {
        let (header, rows) = (self.header.clone(), Arc::clone(&self.rows));
        let saved = call(py, move || {
            labelmill::commands::save_input(&header, &rows, id_column.as_deref(), &folder)
        })?;
        Ok((saved.path, saved.id_column, saved.ids))
    }
}

impl Table {
    fn read(reader: RecordBatchStreamReader) -> Result<Self, ArrowError> {
        let schema = reader.schema();
        let header = schema.fields().iter().map(|field| field.name().clone());
        let mut rows = Vec::new();
        for batch in reader {
            let (batch, first) = (batch?, rows.len());
            rows.resize(first + batch.num_rows(), Vec::new());
            for column in batch.columns() {
                for (row, cell) in rows[first..].iter_mut().zip(cells(column)?) {
                    row.push(cell);
                }
            }
        }
        Ok(Self::new(header.collect(), rows))
    }
}

/// A file, or rows in memory with the name that messages give them.
#[derive(FromPyObject)]
pub enum Rows {
    Memory(Py<Table>, String),
    File(PathBuf),
}

impl Rows {
    pub fn source(&self) -> Source {
        match self {
            Self::Memory(table, name) => {
                let Table { header, rows } = table.get();
                Source::from_rows(header, rows.iter()).named(name)
            }
            Self::File(path) => labelmill::paths::expand_home(path).into(),
        }
    }
}

fn cells(column: &dyn Array) -> Result<Vec<String>, ArrowError> {
    let rows = 0..column.len();
    match column.data_type() {
        DataType::Dictionary(_, values) => cells(&cast(column, values)?),
        // A column of whole numbers turns into floats once one is missing, and 1.0 must still be the label 1.
        DataType::Float64 => {
            let numbers = column.as_primitive::<Float64Type>().iter();
            let text = |number: Option<f64>| {
                number
                    .filter(|number| !number.is_nan())
                    .map(|number| number.to_string())
            };
            Ok(numbers
                .map(|number| text(number).unwrap_or_default())
                .collect())
        }
        // By way of text, 0.1 stays 0.1.
        DataType::Float16 | DataType::Float32 => {
            cells(&cast(&cast(column, &DataType::Utf8)?, &DataType::Float64)?)
        }
        DataType::List(item) | DataType::FixedSizeList(item, _) => {
            cells(&cast(column, &DataType::LargeList(Arc::clone(item)))?)
        }
        DataType::LargeList(item) => {
            let list = |list: Option<Arc<dyn Array>>| match (list, item.data_type()) {
                (None, _) => Ok(String::new()),
                (Some(list), DataType::Struct(_)) => Ok(format!("[{}]", cells(&list)?.join(","))),
                (Some(list), _) => Ok(to_json(&cells(&list)?)),
            };
            column.as_list::<i64>().iter().map(list).collect()
        }
        DataType::Struct(fields) => {
            let parts = column.as_struct().columns().iter().map(|part| cells(part));
            let parts = parts.collect::<Result<Vec<_>, _>>()?;
            let object = |row: usize| {
                let entries = fields.iter().zip(&parts).map(|(field, part)| {
                    let number = part[row]
                        .parse()
                        .ok()
                        .filter(|_| field.data_type().is_numeric());
                    (
                        field.name().clone(),
                        number.unwrap_or_else(|| part[row].as_str().into()),
                    )
                });
                serde_json::Value::Object(entries.collect()).to_string()
            };
            Ok(rows
                .map(|row| {
                    if column.is_null(row) {
                        String::new()
                    } else {
                        object(row)
                    }
                })
                .collect())
        }
        DataType::Binary
        | DataType::LargeBinary
        | DataType::BinaryView
        | DataType::FixedSizeBinary(_) => Ok(vec![String::new(); column.len()]),
        _ => {
            let formatter = ArrayFormatter::try_new(column, &FormatOptions::default())?;
            rows.map(|row| formatter.value(row).try_to_string())
                .collect()
        }
    }
}
