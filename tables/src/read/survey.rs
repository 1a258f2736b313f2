//! The rows that survey tools put between the names of the columns and the responses.

use super::Row;
use crate::names::key;

/// How many such rows there can be.
pub const MAX_ROWS: usize = 2;

/// Qualtrics' own columns, whose wording is their name with spaces.
const QUALTRICS: [&str; 6] = [
    "responseid",
    "ipaddress",
    "durationinseconds",
    "distributionchannel",
    "userlanguage",
    "locationlatitude",
];
/// Its columns of dates, whose wording has no digit in any language.
const QUALTRICS_DATES: [&str; 3] = ["startdate", "enddate", "recordeddate"];

/// How many of the `first` rows below `header` are no responses.
pub fn header_rows(header: &[String], first: &[Row]) -> usize {
    let has_import_ids = |row: &Row| {
        row.cells()
            .any(|cell| cell.starts_with("{\"ImportId\":") || cell.starts_with("{'ImportId':"))
    };
    if let Some(at) = first.iter().position(has_import_ids) {
        return at + 1;
    }
    let is_wording = |row: &Row| {
        header.iter().enumerate().any(|(column, name)| {
            let cell = row.get(column);
            match key(name).as_str() {
                // SurveyMonkey's second row names the parts of each question.
                "respondentid" => {
                    cell.is_empty()
                        && row.cells().any(|cell| {
                            cell.ends_with("Response")
                                || header.iter().any(|name| key(name) == "collectorid")
                        })
                }
                // Qualtrics' older exports number their own columns.
                "v1" => cell == "ResponseID",
                name if QUALTRICS_DATES.contains(&name) => {
                    let is_translated = header.iter().any(|name| name == "ResponseId")
                        && cell.len() > "NULL".len()
                        && !cell.contains(|c: char| c.is_ascii_digit());
                    key(cell) == name || is_translated
                }
                name => QUALTRICS.contains(&name) && key(cell) == name,
            }
        })
    };
    usize::from(first.first().is_some_and(is_wording))
}
