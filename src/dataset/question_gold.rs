//! The gold of a codebook's questions: a column for each, in the input or in `--gold`.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Result, ensure};
use labelmill_codebook::{Cell, CellReader, Codebook, Gold};

use super::notice::quote;
use super::{ColumnChoice, DatasetOptions, GoldFile, Row, Table, gold_column_in, names};
use crate::figures::{counted, some_of};
use crate::record::UnknownGold;

/// Bounds the memory for a column that holds something else altogether.
const MAX_UNKNOWN_CELLS: usize = 1000;

pub struct QuestionGold {
    pub codebook: Arc<Codebook>,
    /// By question.
    pub columns: Vec<GoldColumn>,
}

/// Where one question's gold is.
pub struct GoldColumn {
    pub in_input: Option<usize>,
    pub in_labels: Option<GoldFile>,
    reader: CellReader,
}

/// The rows that have each cell which is no answer, by question.
#[derive(Default)]
pub struct UnknownCells(BTreeMap<(usize, String), u64>);

impl QuestionGold {
    pub fn open(codebook: &Arc<Codebook>, input: &Table, options: &DatasetOptions) -> Result<Self> {
        let labels = options.labels.as_ref();
        let labels = labels
            .map(|path| Ok::<_, anyhow::Error>((path, GoldFile::table(path, &options.table)?)));
        let labels = labels.transpose()?;
        let has_semicolons = |table: &Table| table.delimiter() == Some(b';');
        let (mut columns, mut lacking) = (Vec::new(), None);
        for question in &codebook.questions {
            let name = question.gold_column();
            let truth_column = labels
                .as_ref()
                .and_then(|(_, table)| gold_column_in(table, question));
            let file = labels.as_ref().filter(|_| truth_column.is_some());
            let choice = ColumnChoice {
                truth_column,
                ..options.columns.clone()
            };
            let in_input = names::matches(input.header(), name).first().copied();
            if question.gold.is_some() && in_input.is_none() && file.is_none() {
                lacking.get_or_insert(question);
            }
            let in_labels = file.map(|(path, _)| GoldFile::open(path, &options.table, &choice));
            let table = file.map_or(input, |(_, table)| table);
            columns.push(GoldColumn {
                in_input,
                in_labels: in_labels.transpose()?,
                reader: CellReader::new(question, has_semicolons(table)),
            });
        }
        if let Some(question) = lacking {
            let message = format!(
                "the codebook takes the gold of {} from the column {}, which is not there",
                question.name,
                quote(question.gold_column())
            );
            // A table with no gold at all is a corpus to be labelled.
            let has_gold =
                labels.is_some() || columns.iter().any(|column| column.in_input.is_some());
            ensure!(!has_gold, "{message}; correct or drop its `gold`");
            tracing::info!("No row is scored: {message}");
        }
        if let Some((path, _)) = labels {
            ensure!(
                columns.iter().any(|column| column.in_labels.is_some()),
                "{} has no column named after a question of the codebook, such as {}",
                path.display(),
                codebook.questions[0].gold_column()
            );
        }
        let codebook = Arc::clone(codebook);
        Ok(Self { codebook, columns })
    }

    /// The input's columns that hold gold.
    pub fn input_columns(&self) -> Vec<usize> {
        self.columns
            .iter()
            .filter_map(|column| column.in_input)
            .collect()
    }

    /// A row's gold. `on_unknown` is told the question and the cell, where that is no answer.
    pub fn read(
        &self,
        id: &str,
        row: &Row,
        text: &str,
        mut on_unknown: impl FnMut(usize, &str),
    ) -> Gold {
        let cells = self.columns.iter().enumerate().map(|(question, column)| {
            let cell = column.reader.read(column.cell(id, row)?, text);
            if let Cell::Unknown(part) = &cell {
                on_unknown(question, part);
            }
            Some(cell)
        });
        self.codebook.gold(cells)
    }
}

impl UnknownCells {
    pub fn add(&mut self, question: usize, cell: &str) {
        let key = (question, cell.to_owned());
        if self.0.len() < MAX_UNKNOWN_CELLS || self.0.contains_key(&key) {
            *self.0.entry(key).or_default() += 1;
        }
    }

    /// The cells with their counts, commonest first.
    pub fn listed(&self, codebook: &Codebook) -> Option<String> {
        let mut cells: Vec<_> = self.0.iter().collect();
        cells.sort_by_key(|(_, rows)| std::cmp::Reverse(**rows));
        let listed = cells.iter().map(|((question, cell), rows)| {
            let name = &codebook.questions[*question].name;
            format!("{} for {name} ({})", quote(cell), counted(**rows, "row"))
        });
        let listed: Vec<String> = listed.collect();
        (!listed.is_empty())
            .then(|| some_of(&listed.iter().map(String::as_str).collect::<Vec<_>>()))
    }

    /// Refuses gold that no answer can match, unless the user has said what it means.
    pub fn check(
        &self,
        codebook: &Codebook,
        file: &Path,
        meaning: Option<UnknownGold>,
    ) -> Result<()> {
        let cells = self.listed(codebook).filter(|_| meaning.is_none());
        ensure!(
            cells.is_none(),
            "{}: the codebook allows no such gold as {}. Correct the cells or the codebook, or say what they mean: \
             --unknown_gold skip leaves them unscored, and --unknown_gold wrong counts them as mistakes",
            file.display(),
            cells.unwrap_or_default()
        );
        Ok(())
    }
}

impl GoldColumn {
    /// The cell of the labels file, or else the input's; `None` if neither has the column.
    pub fn cell<'a>(&'a self, id: &str, row: &'a Row) -> Option<&'a str> {
        let given = self
            .in_labels
            .as_ref()
            .map(|file| file.get(id).unwrap_or(""));
        let own = self.in_input.map(|column| row.get(column));
        let is_missing = |cell: &&str| own.is_some() && self.reader.read(cell, "") == Cell::Missing;
        given.filter(|cell| !is_missing(cell)).or(own)
    }
}
