//! Rows that the caller holds in memory.

use std::sync::Arc;

use super::{Opened, Row, RowReader, header};
use crate::error::Result;
use crate::source::Records;

pub fn open(records: Arc<Records>) -> Opened {
    let names = records.header.iter().enumerate();
    let header = names.map(|(i, name)| header::name(i, name)).collect();
    Opened::new(header, Memory { records, next: 0 })
}

struct Memory {
    records: Arc<Records>,
    next: usize,
}

impl RowReader for Memory {
    fn read(&mut self, row: &mut Row) -> Result<bool> {
        let Some(cells) = self.records.rows.get(self.next) else {
            return Ok(false);
        };
        self.next += 1;
        row.clear();
        row.line = self.next as u64;
        for cell in cells {
            row.push(cell)?;
        }
        Ok(true)
    }
}
