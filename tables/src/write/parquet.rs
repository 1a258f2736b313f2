//! Writes Parquet, a column at a time.

use std::io::Write;
use std::ops::Range;
use std::sync::Arc;

use parquet::basic::{Compression, LogicalType, Repetition, Type as Physical};
use parquet::data_type::{BoolType, ByteArray, ByteArrayType, DataType, DoubleType, Int64Type};
use parquet::errors::Result;
use parquet::file::properties::WriterProperties;
use parquet::file::writer::{SerializedColumnWriter, SerializedFileWriter};
use parquet::schema::types::Type;
use serde_json::Value;

const ROWS_IN_GROUP: usize = 100_000;

/// The type of a [`ParquetColumn`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ParquetType {
    /// Values that are no strings are written as JSON.
    Text,
    /// A list of texts.
    List,
    /// A 64-bit float.
    Number,
    /// A 64-bit integer.
    Integer,
    /// True or false.
    Boolean,
}

/// A column to write.
#[derive(Clone, Copy, Debug)]
pub struct ParquetColumn<'a> {
    /// Its name.
    pub name: &'a str,
    /// If any value is of another type, the whole column is written as text, so that nothing is lost.
    pub kind: ParquetType,
    /// One for each row; any may be null.
    pub values: &'a [Value],
}

/// Writes columns of equal length as a Parquet file.
pub fn write_parquet(out: impl Write + Send, columns: &[ParquetColumn]) -> std::io::Result<()> {
    let columns: Vec<_> = columns.iter().map(|column| column.or_text()).collect();
    write(out, &columns).map_err(std::io::Error::other)
}

fn write(out: impl Write + Send, columns: &[ParquetColumn]) -> Result<()> {
    let fields = columns.iter().map(|column| column.field().map(Arc::new));
    let schema = Type::group_type_builder("schema").with_fields(fields.collect::<Result<_>>()?);
    let properties = WriterProperties::builder().set_compression(Compression::SNAPPY);
    let mut file =
        SerializedFileWriter::new(out, schema.build()?.into(), properties.build().into())?;
    let rows = columns
        .iter()
        .map(|column| column.values.len())
        .min()
        .unwrap_or(0);
    for start in (0..rows).step_by(ROWS_IN_GROUP) {
        let mut group = file.next_row_group()?;
        for column in columns {
            if let Some(mut writer) = group.next_column()? {
                column.write(start..rows.min(start + ROWS_IN_GROUP), &mut writer)?;
                writer.close()?;
            }
        }
        group.close()?;
    }
    file.close().map(drop)
}

impl ParquetColumn<'_> {
    fn or_text(self) -> Self {
        let fits = |value: &Value| match self.kind {
            ParquetType::Text => true,
            ParquetType::List => value.is_array(),
            ParquetType::Number => value.is_number(),
            ParquetType::Integer => value.is_i64(),
            ParquetType::Boolean => value.is_boolean(),
        };
        let is_uniform = self
            .values
            .iter()
            .all(|value| value.is_null() || fits(value));
        let kind = if is_uniform {
            self.kind
        } else {
            ParquetType::Text
        };
        Self { kind, ..self }
    }

    fn field(&self) -> Result<Type> {
        let plain = |physical| Type::primitive_type_builder(self.name, physical).build();
        let text = |name| {
            Type::primitive_type_builder(name, Physical::BYTE_ARRAY)
                .with_logical_type(Some(LogicalType::String))
        };
        match self.kind {
            ParquetType::Text => text(self.name).build(),
            ParquetType::Number => plain(Physical::DOUBLE),
            ParquetType::Integer => plain(Physical::INT64),
            ParquetType::Boolean => plain(Physical::BOOLEAN),
            ParquetType::List => {
                let element = text("element")
                    .with_repetition(Repetition::REQUIRED)
                    .build()?;
                let list = Type::group_type_builder("list")
                    .with_repetition(Repetition::REPEATED)
                    .with_fields(vec![element.into()]);
                Type::group_type_builder(self.name)
                    .with_repetition(Repetition::OPTIONAL)
                    .with_logical_type(Some(LogicalType::List))
                    .with_fields(vec![list.build()?.into()])
                    .build()
            }
        }
    }

    fn write(&self, rows: Range<usize>, writer: &mut SerializedColumnWriter) -> Result<()> {
        let values = &self.values[rows];
        match self.kind {
            ParquetType::Text => {
                write_plain::<ByteArrayType>(writer, values, |value| Some(text(value)))
            }
            ParquetType::Number => write_plain::<DoubleType>(writer, values, Value::as_f64),
            ParquetType::Integer => write_plain::<Int64Type>(writer, values, Value::as_i64),
            ParquetType::Boolean => write_plain::<BoolType>(writer, values, Value::as_bool),
            ParquetType::List => write_lists(writer, values),
        }
    }
}

fn write_plain<T: DataType>(
    writer: &mut SerializedColumnWriter,
    values: &[Value],
    read: impl Fn(&Value) -> Option<T::T>,
) -> Result<()> {
    let levels: Vec<i16> = values
        .iter()
        .map(|value| (!value.is_null()).into())
        .collect();
    let present: Vec<_> = values
        .iter()
        .filter(|value| !value.is_null())
        .filter_map(read)
        .collect();
    writer
        .typed::<T>()
        .write_batch(&present, Some(&levels), None)
        .map(drop)
}

/// The definition level is 0 for null, 1 for an empty list and 2 for an item; repetition 0 starts a row.
fn write_lists(writer: &mut SerializedColumnWriter, values: &[Value]) -> Result<()> {
    let (mut items, mut definitions, mut repetitions) = (Vec::new(), Vec::new(), Vec::new());
    for value in values {
        let list = value.as_array().map_or(&[][..], Vec::as_slice);
        if list.is_empty() {
            definitions.push(i16::from(value.is_array()));
            repetitions.push(0);
        }
        for (place, item) in list.iter().enumerate() {
            items.push(text(item));
            definitions.push(2);
            repetitions.push(i16::from(place > 0));
        }
    }
    let writer = writer.typed::<ByteArrayType>();
    writer
        .write_batch(&items, Some(&definitions), Some(&repetitions))
        .map(drop)
}

fn text(value: &Value) -> ByteArray {
    match value {
        Value::String(text) => text.as_str().into(),
        other => other.to_string().into_bytes().into(),
    }
}
