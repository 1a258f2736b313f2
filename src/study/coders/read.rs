//! Gathers what each coder said of each unit, from long tables, wide ones, sheets and runs.

use std::collections::HashMap;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use labelmill_stats::Names;
use labelmill_tables::names::key;

use super::blanks::Blanks;
use super::{AgreeOptions, Level};
use crate::dataset::{
    ColumnChoice, FINAL_COLUMNS, Layout, PROBABILITY_COLUMN, Row, Source, Table, TableOptions,
    text_key,
};
use crate::figures::some_of;
use crate::record::SAMPLE_COLUMN;
use crate::study::ReadOptions;
use crate::study::columns::named;

/// Pairs of coders grow with the square of this.
const MAX_CODERS: usize = 2000;

#[derive(Default)]
pub struct Codings {
    pub coders: Vec<String>,
    /// In the order in which they first occur.
    pub units: Vec<CodedUnit>,
    /// The texts of the cells.
    pub cells: Names,
    coder_places: HashMap<String, usize>,
    unit_places: HashMap<String, usize>,
}

pub struct CodedUnit {
    pub id: String,
    /// Empty if no table has it.
    pub text: String,
    text_key: Option<u64>,
    pub cells: Vec<CodedCell>,
}

pub struct CodedCell {
    pub coder: usize,
    /// Its number in [`Codings::cells`].
    pub text: u32,
}

/// Where one table keeps its coders.
enum Shape {
    Long {
        coder: usize,
        value: usize,
    },
    /// Each coder, with the column of their values.
    Wide(Vec<(usize, usize)>),
}

/// Opens a table that a person or a run may have written.
pub fn open(source: &Source, read: &ReadOptions) -> Result<Table> {
    let mut options = TableOptions {
        encoding: read.encoding.clone(),
        delimiter: read.delimiter,
        sheet: read.sheet.clone(),
        header_line: read.header_line,
        ..TableOptions::default()
    };
    let table = Table::open(source, &options)?;
    let marks = [PROBABILITY_COLUMN, "validatorStatus", FINAL_COLUMNS[1]];
    options.ours = marks.iter().any(|name| table.column(name).is_some())
        || table
            .header()
            .iter()
            .any(|name| name.ends_with(super::ADJUDICATED));
    Ok(if options.ours {
        Table::open(source, &options)?
    } else {
        table
    })
}

/// The table's texts, if a column is plainly theirs.
pub fn text_layout(table: &Table, id: Option<usize>, read: &ReadOptions) -> Option<Layout> {
    let choice = ColumnChoice {
        id_column: id.map(|id| table.header()[id].clone()),
        text_column: read
            .text_column
            .clone()
            .filter(|name| table.column(name).is_some()),
        truth_column: Some("none".into()),
        ..ColumnChoice::default()
    };
    let layout = Layout::detect(table.header(), &choice).ok();
    // In a table of IDs and labels, the labels are the only column left.
    let labels = ColumnChoice {
        truth_column: None,
        ..choice
    }
    .truth_in(table.header());
    let labels = labels.ok().flatten().filter(|_| read.text_column.is_none());
    layout.filter(|layout| {
        layout.guessed_text.is_none()
            && labels.is_none_or(|labels| !layout.shown_columns().contains(&labels))
    })
}

pub fn id_column(table: &Table, read: &ReadOptions) -> Result<Option<usize>> {
    // A sheet calls it ID, whatever the table that it was drawn from does.
    let is_sheet = table.column("ID").is_some();
    let choice = ColumnChoice {
        id_column: read
            .id_column
            .clone()
            .filter(|name| !is_sheet || table.column(name).is_some() || name == "none"),
        ..ColumnChoice::default()
    };
    choice.id_in(table.header())
}

fn stem(path: &Path) -> String {
    path.file_stem()
        .unwrap_or_default()
        .to_string_lossy()
        .into()
}

impl Codings {
    pub fn read(tables: &[Source], options: &AgreeOptions, level: Level) -> Result<Self> {
        let mut codings = Self::default();
        for (number, source) in (1..).zip(tables) {
            let name = source.name();
            let alike = tables
                .iter()
                .filter(|other| stem(other.name()) == stem(name));
            let coder = match source.path() {
                _ if alike.count() == 1 => stem(name),
                Some(path) => path.display().to_string(),
                None => format!("table {number}"),
            };
            let table = open(source, &options.read)?;
            (codings.add_table(table, &coder, tables.len() == 1, options, level))
                .with_context(|| name.display().to_string())?;
        }
        Ok(codings)
    }

    /// The coder that `flag` names. One that is a file may be named with its folder and ending.
    pub fn coder(&self, name: &str, flag: &str) -> Result<usize> {
        let find = |is_meant: &dyn Fn(&String) -> bool| self.coders.iter().position(is_meant);
        let found = find(&|coder| coder == name)
            .or_else(|| find(&|coder| key(coder) == key(name)))
            .or_else(|| find(&|coder| *coder == stem(Path::new(name))));
        let coders: Vec<&str> = self.coders.iter().map(String::as_str).collect();
        found.with_context(|| {
            format!(
                "{flag}: no coder is called {name}; the coders are {}",
                some_of(&coders)
            )
        })
    }

    fn place_of(&mut self, coder: &str) -> Result<usize> {
        if let Some(&place) = self.coder_places.get(coder) {
            return Ok(place);
        }
        ensure!(
            self.coders.len() < MAX_CODERS,
            "there are more than {MAX_CODERS} coders; check --coder_column"
        );
        self.coder_places
            .insert(coder.to_owned(), self.coders.len());
        self.coders.push(coder.to_owned());
        Ok(self.coders.len() - 1)
    }

    fn shape(
        &mut self,
        table: &Table,
        own_name: &str,
        is_alone: bool,
        options: &AgreeOptions,
    ) -> Result<Shape> {
        let is_here = |name: &&String| is_alone || table.column(name).is_some();
        if let Some(coder) = options.coder_column.as_ref().filter(is_here) {
            return Ok(Shape::Long {
                coder: named(table, coder, "--coder_column")?,
                value: value_column(table, options, true)?,
            });
        }
        let mut columns = Vec::new();
        if options.coder_column.is_none() {
            for name in options
                .coders
                .iter()
                .chain(&options.model_coders)
                .filter(is_here)
            {
                let column = (self.place_of(name)?, named(table, name, "--coders")?);
                columns.extend(Some(column).filter(|column| !columns.contains(column)));
            }
        }
        if columns.is_empty() {
            ensure!(
                !is_alone,
                "name its coders' columns with --coders, or the column of their names with --coder_column; or give a file for each coder"
            );
            ensure!(
                !self.coder_places.contains_key(own_name),
                "it is given twice"
            );
            columns.push((
                self.place_of(own_name)?,
                value_column(table, options, false)?,
            ));
        }
        Ok(Shape::Wide(columns))
    }

    fn add_table(
        &mut self,
        mut table: Table,
        own_name: &str,
        is_alone: bool,
        options: &AgreeOptions,
        level: Level,
    ) -> Result<()> {
        let shape = self.shape(&table, own_name, is_alone, options)?;
        let id = id_column(&table, &options.read)?;
        ensure!(
            id.is_some() || matches!(shape, Shape::Wide(_)),
            "a long table needs a column that says which unit each row is about; name it with --id_column"
        );
        let layout = text_layout(&table, id, &options.read);
        let blanks = Blanks::new(options.read.codebook.as_ref(), &table);
        let (sample, is_run) = (
            table.column(SAMPLE_COLUMN),
            table.column("validatorStatus").is_some(),
        );
        let (mut row, mut scratch, mut number) = (Row::default(), String::new(), 0);
        while table.read(&mut row)? {
            number += 1;
            if sample.is_some_and(|column| !["", "0"].contains(&row.get(column))) {
                continue;
            }
            let id = id.map_or_else(|| number.to_string(), |column| row.get(column).to_owned());
            ensure!(!id.is_empty(), "line {} has no ID; fill it in", row.line());
            let parts = layout
                .as_ref()
                .map_or([""; 4], |layout| layout.parts(&row, &mut scratch));
            let unit = self.unit(id, parts, is_alone)?;
            let add = |codings: &mut Self, coder: usize, cell: &str| {
                let (text, cells) = (codings.cells.number(cell), &mut codings.units[unit].cells);
                // In a run, a later answer replaces an earlier one.
                cells.retain(|earlier| !is_run || earlier.coder != coder);
                cells.extend((text != Names::BLANK).then_some(CodedCell { coder, text }));
            };
            match &shape {
                Shape::Long { coder, value } => {
                    ensure!(
                        !row.get(*coder).is_empty(),
                        "line {} names no coder; fill it in",
                        row.line()
                    );
                    let coder = self.place_of(row.get(*coder))?;
                    // Here the row shows that the unit was coded, so a blank set is an empty one.
                    let is_empty_set = level == Level::Set && row.get(*value).is_empty();
                    add(
                        self,
                        coder,
                        if is_empty_set { "[]" } else { row.get(*value) },
                    );
                }
                Shape::Wide(columns) => columns
                    .iter()
                    .for_each(|&(coder, column)| add(self, coder, blanks.cell(&row, column))),
            }
        }
        Ok(())
    }

    fn unit(&mut self, id: String, parts: [&str; 4], is_alone: bool) -> Result<usize> {
        let place = *self.unit_places.entry(id).or_insert_with_key(|id| {
            self.units.push(CodedUnit {
                id: id.clone(),
                text: String::new(),
                text_key: None,
                cells: Vec::new(),
            });
            self.units.len() - 1
        });
        let (unit, key) = (
            &mut self.units[place],
            text_key(parts).filter(|_| !is_alone),
        );
        if let Some((ours, theirs)) = key.zip(unit.text_key)
            && ours != theirs
        {
            bail!(
                "the ID {} has another text here than in an earlier file, so they are not about the same rows",
                unit.id
            );
        }
        if unit.text.is_empty() {
            unit.text_key = key;
            unit.text = match parts {
                ["", text, "", _] => text.to_owned(),
                [left, node, right, _] => format!("{left} [{node}] {right}"),
            };
        }
        Ok(place)
    }
}

/// A run's values are the model's, and a sheet's the person's, whatever else each carries along.
fn value_column(table: &Table, options: &AgreeOptions, is_long: bool) -> Result<usize> {
    let (read, question) = (&options.read, options.question.as_ref());
    let find =
        |names: &[Option<String>]| names.iter().flatten().find_map(|name| table.column(name));
    let of_model = find(&[
        read.prediction_column.clone(),
        question.and_then(|question| question.prediction.clone()),
        question.map(|question| question.prediction_column()),
        options
            .value_column
            .as_ref()
            .map(|name| format!("{name}_prediction")),
        Some("prediction".into()),
    ]);
    let is_sheet =
        table.column(PROBABILITY_COLUMN).is_some() && table.column(FINAL_COLUMNS[1]).is_none();
    let named_column = find(std::slice::from_ref(&options.value_column));
    let is_run = table.column("validatorStatus").is_some();
    if let Some(column) =
        of_model.filter(|_| !is_long && !is_sheet && (is_run || named_column.is_none()))
    {
        return Ok(column);
    }
    if let Some(name) = &options.value_column {
        return named(table, name, "--value_column");
    }
    let gold = question.map(|question| question.gold_column().to_owned());
    if let Some(column) = find(&[read.truth_column.clone(), gold.clone()]) {
        return Ok(column);
    }
    let usual = match table.column("truth") {
        None if gold.is_none() => ColumnChoice::default()
            .truth_in(table.header())?
            .or(table.column("value")),
        truth => truth,
    };
    usual.context(
        "name the column of the coder's values with --value_column, or give the --codebook",
    )
}
