//! Parquet, a row group at a time.

use std::fs::File;

use base64::prelude::{BASE64_STANDARD, Engine};
use parquet::basic::Compression;
use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::record::Field;
use parquet::record::reader::RowIter;
use serde_json::Value;

use super::unpack::{MAX_UNPACKED, PAST_MAX_UNPACKED};
use super::{Opened, Row, RowReader, catch_panic};
use crate::error::{Cause, Result, ensure};

const DAMAGED: &str = "it is a damaged or incomplete Parquet file";

pub fn open(file: File, pictures: bool) -> Result<Opened> {
    let reader = SerializedFileReader::new(file).map_err(Cause::explain(DAMAGED))?;
    let metadata = reader.metadata();
    for group in metadata.row_groups() {
        ensure!(
            group.total_byte_size().unsigned_abs() <= MAX_UNPACKED,
            "{PAST_MAX_UNPACKED}"
        );
        ensure!(
            group
                .columns()
                .iter()
                .all(|column| column.compression() != Compression::LZO),
            "it is Parquet compressed with LZO; write it with snappy or zstd"
        );
    }
    let fields = metadata.file_metadata().schema().get_fields();
    let header = fields
        .iter()
        .map(|field| field.name().trim().to_owned())
        .collect();
    Ok(Opened::new(
        header,
        Parquet {
            rows: RowIter::from_file_into(Box::new(reader)),
            count: 0,
            pictures,
        },
    ))
}

struct Parquet {
    rows: RowIter<'static>,
    count: u64,
    pictures: bool,
}

impl RowReader for Parquet {
    fn read(&mut self, row: &mut Row) -> Result<bool> {
        let Some(record) = catch_panic(|| {
            self.rows
                .next()
                .transpose()
                .map_err(Cause::explain(DAMAGED))
        })?
        else {
            return Ok(false);
        };
        self.count += 1;
        row.clear();
        row.line = self.count;
        for (_, field) in record.get_column_iter() {
            match field {
                Field::Str(text) => row.push(text)?,
                Field::Group(group) if self.pictures => {
                    let content = group.get_column_iter().find_map(|(_, part)| match part {
                        Field::Bytes(bytes) => Some(BASE64_STANDARD.encode(bytes.data())),
                        _ => None,
                    });
                    row.push(&content.unwrap_or_default())?;
                }
                other => row.push(&catch_panic(|| Ok(text(other)))?)?,
            }
        }
        Ok(true)
    }
}

/// pandas turns a column of integers with a gap into floats, and the gap into NaN; both are undone here.
fn text(field: &Field) -> String {
    match field {
        Field::Null => String::new(),
        Field::Str(text) => text.clone(),
        Field::Float(number) if number.is_nan() => String::new(),
        Field::Double(number) if number.is_nan() => String::new(),
        Field::Float(number) => number.to_string(),
        Field::Double(number) => number.to_string(),
        Field::Bytes(bytes) => bytes
            .as_utf8()
            .map_or_else(|_| format!("({} bytes)", bytes.len()), str::to_owned),
        Field::Group(_) | Field::ListInternal(_) | Field::MapInternal(_) => json(field).to_string(),
        other => other.to_string(),
    }
}

fn json(field: &Field) -> Value {
    match field {
        Field::Null => Value::Null,
        Field::Group(group) => group
            .get_column_iter()
            .map(|(key, value)| (key.clone(), json(value)))
            .collect(),
        Field::ListInternal(list) => list.elements().iter().map(json).collect(),
        Field::MapInternal(map) => map
            .entries()
            .iter()
            .map(|(key, value)| (text(key), json(value)))
            .collect(),
        Field::Str(_) | Field::Bytes(_) => text(field).into(),
        other => text(other).parse().unwrap_or_else(|_| text(other).into()),
    }
}
