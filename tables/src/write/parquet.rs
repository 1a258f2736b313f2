//! Writes Parquet, a group of rows at a time.

use std::io::{self, Write};
use std::sync::Arc;

use parquet::basic::{Compression, LogicalType, Repetition, Type as Physical};
use parquet::data_type::{BoolType, ByteArray, ByteArrayType, DataType, DoubleType, Int64Type};
use parquet::errors::Result;
use parquet::file::properties::WriterProperties;
use parquet::file::writer::{SerializedColumnWriter, SerializedFileWriter};
use parquet::schema::types::Type;
use serde_json::Value;

/// The type of a column.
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

/// A Parquet file that is being written.
pub struct ParquetWriter<W: Write + Send> {
    file: SerializedFileWriter<W>,
    kinds: Vec<ParquetType>,
}

impl<W: Write + Send> ParquetWriter<W> {
    /// Starts a file with columns of these names and types.
    pub fn new(out: W, columns: &[(String, ParquetType)]) -> io::Result<Self> {
        let fields = columns
            .iter()
            .map(|(name, kind)| kind.field(name).map(Arc::new));
        let schema = Type::group_type_builder("schema").with_fields(fields.collect::<Result<_>>()?);
        let properties = WriterProperties::builder().set_compression(Compression::SNAPPY);
        Ok(Self {
            file: SerializedFileWriter::new(
                out,
                schema.build()?.into(),
                properties.build().into(),
            )?,
            kinds: columns.iter().map(|(_, kind)| *kind).collect(),
        })
    }

    /// Writes some rows, a column at a time. Each column's type must [hold](ParquetType::holds) its values.
    pub fn write_group<'a>(
        &mut self,
        columns: impl Iterator<Item = &'a [Value]>,
    ) -> io::Result<()> {
        let mut group = self.file.next_row_group()?;
        for (kind, values) in self.kinds.iter().zip(columns) {
            if let Some(mut writer) = group.next_column()? {
                kind.write(values, &mut writer)?;
                writer.close()?;
            }
        }
        Ok(group.close().map(drop)?)
    }

    /// Ends the file.
    pub fn finish(self) -> io::Result<()> {
        Ok(self.file.close().map(drop)?)
    }
}

impl ParquetType {
    /// Whether a column of this type can have `value`. Any can have null.
    pub fn holds(self, value: &Value) -> bool {
        match self {
            _ if value.is_null() => true,
            Self::Text => true,
            Self::List => value.is_array(),
            Self::Number => value.is_number(),
            Self::Integer => value.is_i64(),
            Self::Boolean => value.is_boolean(),
        }
    }

    fn field(self, name: &str) -> Result<Type> {
        let plain = |physical| Type::primitive_type_builder(name, physical).build();
        let text = |name| {
            Type::primitive_type_builder(name, Physical::BYTE_ARRAY)
                .with_logical_type(Some(LogicalType::String))
        };
        match self {
            Self::Text => text(name).build(),
            Self::Number => plain(Physical::DOUBLE),
            Self::Integer => plain(Physical::INT64),
            Self::Boolean => plain(Physical::BOOLEAN),
            Self::List => {
                let element = text("element")
                    .with_repetition(Repetition::REQUIRED)
                    .build()?;
                let list = Type::group_type_builder("list")
                    .with_repetition(Repetition::REPEATED)
                    .with_fields(vec![element.into()]);
                Type::group_type_builder(name)
                    .with_repetition(Repetition::OPTIONAL)
                    .with_logical_type(Some(LogicalType::List))
                    .with_fields(vec![list.build()?.into()])
                    .build()
            }
        }
    }

    fn write(self, values: &[Value], writer: &mut SerializedColumnWriter) -> Result<()> {
        match self {
            Self::Text => write_plain::<ByteArrayType>(writer, values, |value| Some(text(value))),
            Self::Number => write_plain::<DoubleType>(writer, values, Value::as_f64),
            Self::Integer => write_plain::<Int64Type>(writer, values, Value::as_i64),
            Self::Boolean => write_plain::<BoolType>(writer, values, Value::as_bool),
            Self::List => write_lists(writer, values),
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
