//! A round's answers as the sheets that `--gold` and `agree` read.
//!
//! A hidden copy of each sheet, as it was last written, tells which cells a person has since changed in it.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::{Answer, Round, check};
use crate::dataset::{Row, Table, TableOptions, write_table};
use crate::{ErrorKind, OrKind};

const RULINGS: &str = "adjudicated.csv";

/// By ID, a cell for each question.
type Cells = HashMap<String, Vec<String>>;

impl Round {
    /// Takes in what was typed into the coders' sheets, and writes the answers that they lack.
    ///
    /// Gives the sheets, and after them the adjudicator's if there is one.
    pub fn sync_sheets(&mut self) -> crate::Result<Vec<PathBuf>> {
        let mut sheets = Vec::new();
        for coder in 0..self.design.coders.len() {
            let sheet = self.folder.join(&self.design.coders[coder].sheet);
            let synced = self
                .sync_sheet(coder, &sheet)
                .with_context(|| sheet.display().to_string());
            synced.or_kind(ErrorKind::Input)?;
            sheets.push(sheet);
        }
        sheets.extend(self.write_rulings()?);
        Ok(sheets)
    }

    fn sync_sheet(&mut self, coder: usize, sheet: &Path) -> Result<()> {
        let name = self.design.coders[coder].name.clone();
        let copy = self
            .folder
            .join(format!(".{}", self.design.coders[coder].sheet));
        let written = self.read_cells(&copy).unwrap_or_default();
        if sheet.exists() && fs::read(sheet).ok() != fs::read(&copy).ok() {
            for (id, cells) in self.read_cells(sheet)? {
                self.take_edits(&name, &id, &cells, written.get(&id))
                    .with_context(|| format!("the row {id}"))?;
            }
        }
        let rows = &self.design.coders[coder].rows;
        let cells: Cells = rows
            .iter()
            .map(|row| (row[0].clone(), self.cells(Some(&name), &row[0])))
            .collect();
        if sheet.exists() && cells == written {
            return Ok(());
        }
        let header: Vec<&str> = self.design.header.iter().map(String::as_str).collect();
        let filled = |row: &Vec<String>| {
            let cell = |(column, own): (&&str, &String)| {
                let question = self
                    .codebook
                    .questions
                    .iter()
                    .position(|question| question.gold_column() == *column);
                question
                    .map_or(own, |question| &cells[&row[0]][question])
                    .clone()
            };
            header.iter().zip(row).map(cell).collect()
        };
        for path in [sheet, &copy] {
            write_table(path, &header, rows.iter().map(filled), true)?;
        }
        Ok(())
    }

    fn take_edits(
        &mut self,
        coder: &str,
        id: &str,
        cells: &[String],
        written: Option<&Vec<String>>,
    ) -> Result<()> {
        let Some(row) = self.row(id) else {
            anyhow::ensure!(
                cells.iter().all(String::is_empty),
                "it was not drawn; restore its ID, or delete it"
            );
            return Ok(());
        };
        let before = self.answer(Some(coder), id).cloned().unwrap_or_default();
        let mut edited = before.cells.clone();
        for (place, (question, cell)) in self.codebook.questions.iter().zip(cells).enumerate() {
            if cell != written.map_or("", |written| &written[place]) {
                match check::read(question, cell, row.text())? {
                    Some(value) => edited.insert(question.name.clone(), value.cell().into_owned()),
                    None => edited.remove(&question.name),
                };
            }
        }
        if edited != before.cells {
            let answer = Answer {
                cells: edited,
                cannot_tell: false,
                ..before
            };
            self.append(
                Some(coder),
                id,
                Some(answer).filter(|answer| !answer.cells.is_empty()),
            )?;
        }
        Ok(())
    }

    fn read_cells(&self, sheet: &Path) -> Result<Cells> {
        let mut table = Table::open(
            sheet,
            &TableOptions {
                ours: true,
                ..TableOptions::default()
            },
        )?;
        let find = |name: &str| {
            table
                .column(name)
                .with_context(|| format!("it has lost its column {name}; put that back"))
        };
        let columns = self
            .codebook
            .questions
            .iter()
            .map(|question| find(question.gold_column()));
        let (id, columns) = (
            find(&self.design.header[0])?,
            columns.collect::<Result<Vec<_>>>()?,
        );
        let (mut row, mut cells) = (Row::default(), Cells::new());
        while table.read(&mut row)? {
            cells.insert(
                row.get(id).to_owned(),
                columns
                    .iter()
                    .map(|&column| row.get(column).to_owned())
                    .collect(),
            );
        }
        Ok(cells)
    }

    fn cells(&self, coder: Option<&str>, id: &str) -> Vec<String> {
        let answer = self.answer(coder, id);
        let cell = |name| {
            answer
                .and_then(|answer| answer.cells.get(name))
                .cloned()
                .unwrap_or_default()
        };
        self.codebook
            .questions
            .iter()
            .map(|question| cell(&question.name))
            .collect()
    }

    fn write_rulings(&self) -> Result<Option<PathBuf>> {
        let (path, ids) = (self.folder.join(RULINGS), self.ids(None)?);
        let ruled = ids.into_iter().filter(|id| self.answer(None, id).is_some());
        let rows: Vec<Vec<String>> = ruled
            .map(|id| [vec![id.to_owned()], self.cells(None, id)].concat())
            .collect();
        if rows.is_empty() && !path.exists() {
            return Ok(None);
        }
        let questions = self.codebook.questions.iter();
        let names: Vec<String> = questions
            .map(|question| format!("{}_adjudicated", question.gold_column()))
            .collect();
        let header: Vec<&str> = ["ID"]
            .into_iter()
            .chain(names.iter().map(String::as_str))
            .collect();
        write_table(&path, &header, rows.iter().cloned(), true)?;
        Ok(Some(path).filter(|_| !rows.is_empty()))
    }
}
