//! A drawn sheet as a file, and its share for each of several coders.

use std::path::{Path, PathBuf};

use anyhow::Result;
use labelmill_codebook::{Codebook, Kind, Question};

use super::tell_of_guard;
use crate::ErrorKind;
use crate::dataset::{
    PROBABILITY_COLUMN, Workbook, XlsxCell, number, save_workbook, write_table_with,
};

const CODEBOOK_TAB: &str = "Codebook";
const CODEBOOK_COLUMNS: [&str; 4] = ["column", "label", "description", "examples"];

/// Rows for a person to label, in random order.
#[derive(Clone, Debug, serde::Serialize)]
pub struct DrawnSheet {
    /// The names of its columns.
    pub header: Vec<String>,
    /// Its cells.
    pub rows: Vec<Vec<String>>,
    /// What is asked. Each question's gold column is on the sheet.
    pub codebook: Codebook,
    /// Whether the codebook's labels are the only ones allowed.
    pub is_closed: bool,
    /// The separator of the run's table.
    #[serde(skip)]
    pub delimiter: Option<u8>,
}

impl DrawnSheet {
    /// Writes a CSV, TSV or workbook. With `guard`, cells that a spreadsheet would run get a `'`.
    pub fn write(&self, path: &Path, guard: bool) -> crate::Result<()> {
        if path
            .extension()
            .is_some_and(|ending| ending.eq_ignore_ascii_case("xlsx"))
        {
            return Ok(self.write_workbook(path)?);
        }
        let header: Vec<&str> = self.header.iter().map(String::as_str).collect();
        tell_of_guard(write_table_with(
            self.delimiter,
            path,
            &header,
            self.rows.iter().cloned(),
            guard,
        )?);
        Ok(())
    }

    fn column_of(&self, question: &Question) -> Option<usize> {
        self.header
            .iter()
            .rposition(|name| name == question.gold_column())
    }

    fn write_workbook(&self, path: &Path) -> Result<()> {
        let mut book = Workbook::new().wrapping();
        book.sheet("Rows", &self.header)?;
        let mut tab: Vec<[String; 4]> = Vec::new();
        let line = |column: &str, text: &str| [column, "", text, ""].map(str::to_owned);
        tab.extend(
            Some(&self.codebook.instructions)
                .filter(|text| !text.is_empty())
                .map(|text| line("", text)),
        );
        for question in &self.codebook.questions {
            tab.push(line(question.gold_column(), &instructions(question)));
            let first = tab.len();
            for label in &question.labels {
                tab.push([
                    String::new(),
                    label.name.clone(),
                    label.definition.clone(),
                    label.examples.join("\n"),
                ]);
            }
            if let Some(column) = self
                .column_of(question)
                .filter(|_| question.kind.is_closed() && tab.len() > first)
            {
                // Several labels are typed with semicolons, which a strict list would refuse.
                let is_strict = self.is_closed && !matches!(question.kind, Kind::Many { .. });
                let labels = format!("={CODEBOOK_TAB}!$B${}:$B${}", first + 2, tab.len() + 1);
                book.drop_down(column, self.rows.len(), &labels, is_strict)?;
            }
        }
        for row in &self.rows {
            book.row(row.iter().zip(&self.header).map(|(cell, name)| {
                let chance = number(cell).filter(|_| name == PROBABILITY_COLUMN);
                chance.map_or(XlsxCell::Text(cell), XlsxCell::Number)
            }))?;
        }
        book.sheet(CODEBOOK_TAB, CODEBOOK_COLUMNS)?;
        for line in &tab {
            book.row(line.iter().map(|cell| XlsxCell::Text(cell)))?;
        }
        save_workbook(book, path)
    }

    /// A sheet for each of `coders`. The share `overlap` of the rows goes to all of them, and the rest is dealt out.
    pub fn split(&self, coders: usize, overlap: f64) -> crate::Result<Vec<Self>> {
        if !(0.0..=1.0).contains(&overlap) || coders == 0 {
            return Err(ErrorKind::Usage
                .error("--overlap is a share from 0 to 1, such as 0.3, and needs --coders"));
        }
        let empty = Self {
            rows: Vec::new(),
            ..self.clone()
        };
        let answers: Vec<usize> = self
            .codebook
            .questions
            .iter()
            .filter_map(|question| self.column_of(question))
            .collect();
        let (mut sheets, mut blank, mut dealt) = (vec![empty; coders], 0.0, 0);
        let shared_among = |rows: f64| (rows * overlap).round();
        for row in &self.rows {
            // A label that is carried over goes to one coder only, or it would pass for agreement.
            let is_blank = answers.iter().all(|&column| row[column].is_empty());
            blank += f64::from(is_blank);
            // Shared rows are spread down the sheet, so that coders who stop early have some too.
            if is_blank && shared_among(blank) > shared_among(blank - 1.0) {
                sheets
                    .iter_mut()
                    .for_each(|sheet| sheet.rows.push(row.clone()));
            } else {
                sheets[dealt % coders].rows.push(row.clone());
                dealt += 1;
            }
        }
        Ok(sheets)
    }

    /// Where each coder's sheet goes: `sheet.xlsx` becomes `sheet_ann.xlsx`.
    pub fn paths_for(path: &Path, coders: &[String]) -> crate::Result<Vec<PathBuf>> {
        let is_plain = |name: &String| {
            !name.is_empty()
                && name
                    .chars()
                    .all(|c| c.is_alphanumeric() || "-_. ".contains(c))
        };
        let distinct: std::collections::HashSet<_> =
            coders.iter().map(|name| name.to_lowercase()).collect();
        if !coders.iter().all(is_plain) || distinct.len() < coders.len() {
            return Err(ErrorKind::Usage
                .error("--coders takes different names of letters and digits, such as ann,bo"));
        }
        let named = |coder: &String| {
            let mut name = path.file_stem().unwrap_or_default().to_owned();
            name.push(format!("_{coder}"));
            name.extend(
                path.extension()
                    .into_iter()
                    .flat_map(|ending| [".".as_ref(), ending]),
            );
            path.with_file_name(name)
        };
        Ok(coders.iter().map(named).collect())
    }
}

/// The question, and how to write an answer to it.
fn instructions(question: &Question) -> String {
    let how = match question.kind {
        Kind::Choice | Kind::Scale if question.labels.is_empty() => "Write the label.",
        Kind::Choice | Kind::Scale => "Choose one label.",
        Kind::Many { .. } => "Write every label that applies, with ; between them, or [] for none.",
        Kind::Number { .. } => "Write a number.",
        Kind::Text => "Write the answer.",
        Kind::Spans => r#"Write the passages as [{"quote": "…", "label": "…"}], or [] for none."#,
    };
    let condition = question
        .only_if
        .as_ref()
        .map(|on| format!(" Only if {} is {}.", on.question, on.labels.join(" or ")));
    format!(
        "{} {how}{}",
        question.wording,
        condition.unwrap_or_default()
    )
    .trim()
    .to_owned()
}
