//! Any table in, a stream of checked examples out; and the writing of tables. `docs/input.md` has the rules.

mod cell;
mod codebook;
mod gold;
mod ids;
mod layout;
mod leading;
mod names;
mod notice;
mod problems;
mod scan;
mod table;
mod template;
#[cfg(test)]
mod tests;
mod write;
mod xlsx;

pub use cell::number;
pub use codebook::read_codebook;
pub use gold::{Gold, PROBABILITY_COLUMN};
pub use layout::{ColumnChoice, Layout};
pub use problems::Problems;
pub use scan::{Dataset, DatasetOptions};
pub use table::{Form, Row, Table, TableOptions, parse_delimiter, read_text, save_stdin};
pub use write::{CellWriter, write_table, write_table_with};
pub use xlsx::{Cell, Workbook};
