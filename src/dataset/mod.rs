//! Any table in, a stream of checked examples out; and the writing of tables. `docs/input.md` has the rules.

mod codebook_file;
pub mod derived;
mod files;
mod gold;
mod gold_labels;
mod ids;
mod label_file;
mod layout;
mod leading;
mod problems;
mod question_gold;
mod row_numbers;
mod scan;
mod template;
#[cfg(test)]
mod tests;
mod write;

use labelmill_tables::{names, notice};

pub use codebook_file::{codebook_to_yaml, parse_codebook, read_codebook};
pub use derived::{CLUSTER_COLUMN, DOCUMENT_COLUMN, own_clusters};
pub use files::{Content, FileRoots};
pub use gold::{
    FINAL_COLUMNS, GoldFile, PROBABILITY_COLUMN, SKIPPED, final_columns, gold_column_in,
    source_column, text_key,
};
pub use gold_labels::{GoldLabels, GoldRules, refuse_lists};
pub use label_file::read_label_file;
pub use labelmill_tables::{
    CellWriter, Form, Row, Source, Table, TableOptions, Workbook, XlsxCell, number,
    parse_delimiter, read_text,
};
pub use layout::{ColumnChoice, Layout, RENAMED};
pub use problems::Problems;
pub use question_gold::UnknownCells;
pub use row_numbers::{IdRange, ShiftedAgreement};
pub use scan::{Dataset, DatasetOptions, MAX_GROUPS, too_many_groups};
pub use write::{save_workbook, write_delimited, write_table, write_table_with};
