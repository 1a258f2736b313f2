//! The merged cells of an ODS workbook, which calamine does not report.

use std::collections::HashMap;
use std::io::BufRead;

use calamine::Dimensions;
use quick_xml::events::{BytesStart, Event};

/// By the name of their sheet.
pub type Merged = HashMap<String, Vec<Dimensions>>;

/// Finds the cells of `content.xml` that reach over several rows.
pub fn merged(content: impl BufRead) -> quick_xml::Result<Merged> {
    let (mut reader, mut buffer) = (quick_xml::Reader::from_reader(content), Vec::new());
    let (mut merged, mut sheet) = (Merged::new(), String::new());
    let (mut row, mut next_row, mut column) = (0_u32, 0_u32, 0_u32);
    loop {
        buffer.clear();
        let tag = match reader.read_event_into(&mut buffer)? {
            Event::Start(tag) | Event::Empty(tag) => tag,
            Event::Eof => return Ok(merged),
            _ => continue,
        };
        let count = |name| {
            attribute(&tag, name)
                .and_then(|text| text.parse().ok())
                .unwrap_or(1_u32)
        };
        match tag.name().as_ref() {
            "table:table" => {
                (sheet, next_row) = (attribute(&tag, "table:name").unwrap_or_default(), 0)
            }
            "table:table-row" => {
                (row, column) = (next_row, 0);
                next_row = row.saturating_add(count("table:number-rows-repeated"));
            }
            "table:table-cell" | "table:covered-table-cell" => {
                if let rows @ 2.. = count("table:number-rows-spanned") {
                    let (start, end) = ((row, column), (row.saturating_add(rows - 1), column));
                    merged
                        .entry(sheet.clone())
                        .or_default()
                        .push(Dimensions { start, end });
                }
                column = column.saturating_add(count("table:number-columns-repeated"));
            }
            _ => {}
        }
    }
}

fn attribute(tag: &BytesStart, name: &str) -> Option<String> {
    let found = tag.try_get_attribute(name).ok()??;
    Some(
        found
            .normalized_value(quick_xml::XmlVersion::Implicit1_0)
            .ok()?
            .into_owned(),
    )
}
