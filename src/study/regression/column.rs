//! A covariate's cells, as numbers or as levels.

use std::sync::Arc;

use anyhow::{Result, bail};
use labelmill_stats::Names;

use crate::dataset::number;
use labelmill_codebook::gold_cell::{is_missing_mark, is_program_mark};

/// Collects the cells of one column.
pub struct ColumnReader {
    pub place: usize,
    /// Every cell is a level, even a number.
    is_text: bool,
    /// `1,500` is one and a half, as in a file of semicolons.
    decimal_comma: bool,
    /// NaN for text. Empty if `is_text`.
    numbers: Vec<f64>,
    /// Blank for a number. It ends at the last text.
    levels: Vec<u32>,
    names: Names,
    rows: usize,
}

pub enum Column {
    /// NaN where missing.
    Numbers(Vec<f64>),
    /// Blank where missing.
    Levels(Arc<[u32]>, Names),
}

impl ColumnReader {
    pub fn new(place: usize, is_text: bool, decimal_comma: bool) -> Self {
        Self {
            place,
            is_text,
            decimal_comma,
            numbers: Vec::new(),
            levels: Vec::new(),
            names: Names::default(),
            rows: 0,
        }
    }

    #[inline]
    pub fn add(&mut self, cell: &str) {
        let value = if self.is_text {
            None
        } else {
            self.number(cell)
        };
        if !self.is_text {
            self.numbers.push(value.unwrap_or(f64::NAN));
        }
        if value.is_none() {
            self.levels.resize(self.rows, Names::BLANK);
            self.levels.push(self.names.number(cell));
        }
        self.rows += 1;
    }

    #[inline]
    fn number(&self, cell: &str) -> Option<f64> {
        if let Ok(value) = cell.parse::<f64>() {
            return value.is_finite().then_some(value);
        }
        let may_be_grouped = cell.rsplit_once(',').is_some_and(|(_, end)| end.len() == 3);
        if cell.starts_with(char::is_alphabetic) || may_be_grouped && !self.decimal_comma {
            return None;
        }
        number(cell)
    }

    /// The column, and the marks that were taken for missing values.
    pub fn finish(mut self, name: &str) -> Result<(Column, Vec<String>)> {
        let texts: Vec<&str> = (1..).map_while(|level| self.names.get(level)).collect();
        let owned = |text: &&str| (*text).to_owned();
        if self.numbers.iter().any(|value| !value.is_nan()) {
            if let Some(text) = texts.iter().find(|text| !is_missing_mark(text)) {
                bail!(
                    "the column {name} holds numbers, but also \"{text}\"; write that as a plain number or leave it \
                     blank, or write factor({name}) if the values are categories"
                );
            }
            return Ok((
                Column::Numbers(self.numbers),
                texts.iter().map(owned).collect(),
            ));
        }
        let is_mark: Vec<bool> = [""]
            .iter()
            .chain(&texts)
            .map(|text| is_program_mark(text))
            .collect();
        self.levels.resize(self.rows, Names::BLANK);
        let kept = |&level: &u32| {
            if is_mark[level as usize] {
                Names::BLANK
            } else {
                level
            }
        };
        let marks = texts
            .iter()
            .filter(|text| is_program_mark(text))
            .map(owned)
            .collect();
        Ok((
            Column::Levels(self.levels.iter().map(kept).collect(), self.names),
            marks,
        ))
    }
}

impl Column {
    pub fn is_missing(&self, row: usize) -> bool {
        match self {
            Self::Numbers(values) => values[row].is_nan(),
            Self::Levels(levels, _) => levels[row] == Names::BLANK,
        }
    }

    pub fn retain(&mut self, is_kept: &[bool]) {
        match self {
            Self::Numbers(values) => *values = kept(values.iter().copied(), is_kept).collect(),
            Self::Levels(levels, _) => *levels = kept(levels.iter().copied(), is_kept).collect(),
        }
    }
}

pub fn kept<T>(values: impl Iterator<Item = T>, is_kept: &[bool]) -> impl Iterator<Item = T> {
    values
        .zip(is_kept)
        .filter_map(|(value, is_kept)| is_kept.then_some(value))
}

/// The levels that occur, by value if all are numbers, else alphabetically.
pub fn sorted_levels(levels: impl Iterator<Item = u32>, names: &Names) -> Vec<u32> {
    let mut occurs = Vec::new();
    for level in levels {
        occurs.resize(occurs.len().max(level as usize + 1), false);
        occurs[level as usize] = true;
    }
    let mut found: Vec<u32> = (1..occurs.len() as u32)
        .filter(|&level| occurs[level as usize])
        .collect();
    found.sort_by_cached_key(|&level| (names.text(level).to_lowercase(), names.text(level)));
    let value = |level: &u32| number(names.text(*level));
    if found.iter().all(|level| value(level).is_some()) {
        found.sort_by(|a, b| value(a).unwrap_or(0.0).total_cmp(&value(b).unwrap_or(0.0)));
    }
    found
}
