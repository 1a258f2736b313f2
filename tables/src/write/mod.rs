//! Writes tables: as delimited text, an XLSX workbook or Parquet.

mod delimited;
#[cfg(feature = "parquet")]
mod parquet;
mod xlsx;

#[cfg(feature = "parquet")]
pub use self::parquet::{ParquetType, ParquetWriter};
pub use delimited::CellWriter;
pub use xlsx::{Workbook, XlsxCell};
