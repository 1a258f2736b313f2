//! Writes tables: as delimited text, or as an XLSX workbook.

mod delimited;
mod xlsx;

pub use delimited::CellWriter;
pub use xlsx::{Workbook, XlsxCell};
