//! Any table to rows, and rows to a table.
//!
//! [`Table`] reads delimited text, JSON, workbooks and Parquet from a [`Source`], a row at a time. [`CellWriter`]
//! and [`Workbook`] write them. What was odd in a file is reported as a [`notice`].

mod cell;
mod error;
pub mod names;
pub mod notice;
mod read;
mod source;
#[cfg(test)]
mod tests;
mod write;

pub use cell::number;
pub use error::{Cause, Error};
pub use read::{
    Form, Row, Table, TableOptions, decode_text, parse_delimiter, read_text, read_text_as,
};
pub use source::Source;
pub use write::{CellWriter, Workbook, XlsxCell};
#[cfg(feature = "parquet")]
pub use write::{ParquetType, ParquetWriter};
