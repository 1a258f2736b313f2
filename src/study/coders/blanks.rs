//! In a coder's sheet for a codebook, a blank list means "none" where the row has other answers.

use labelmill_codebook::{CellReader, Codebook};

use crate::dataset::{Row, Table};

pub struct Blanks<'a> {
    codebook: Option<&'a Codebook>,
    /// For each question, its column if the sheet has one.
    questions: Vec<(Option<usize>, CellReader)>,
}

impl<'a> Blanks<'a> {
    pub fn new(codebook: Option<&'a Codebook>, sheet: &Table) -> Self {
        let decimal_comma = sheet.delimiter() == Some(b';');
        let questions = codebook
            .iter()
            .flat_map(|codebook| &codebook.questions)
            .map(|question| {
                (
                    sheet.column(question.gold_column()),
                    CellReader::new(question, decimal_comma),
                )
            });
        Self {
            codebook,
            questions: questions.collect(),
        }
    }

    /// The cell, or `[]` where a blank one means that.
    pub fn cell<'r>(&self, row: &'r Row, column: usize) -> &'r str {
        let cell = row.get(column);
        let place = self
            .questions
            .iter()
            .position(|(own, _)| *own == Some(column));
        let Some((codebook, place)) = self.codebook.zip(place).filter(|_| cell.is_empty()) else {
            return cell;
        };
        let cells = self
            .questions
            .iter()
            .map(|(column, reader)| Some(reader.read(row.get((*column)?), "")));
        codebook.gold(cells).get(place).map_or("", |_| "[]")
    }
}
