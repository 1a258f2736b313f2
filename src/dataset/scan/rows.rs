//! The first reading of an input, which checks every row and keeps a few bytes of each.

use std::path::Path;

use anyhow::{Result, bail, ensure};
use labelmill_codebook::gold_cell::is_program_mark;

use super::DatasetOptions;
use crate::dataset::gold::{Labels, source_column};
use crate::dataset::ids::Ids;
use crate::dataset::layout::NO_COLUMN;
use crate::dataset::notice::{self, Lines, quote};
use crate::dataset::question_gold::{QuestionGold, UnknownCells};
use crate::dataset::{GoldFile, GoldLabels, GoldRules, IdRange, Layout, Row, Table};
use crate::record::text_hash;

/// More groups than this make no table that anyone could read.
pub const MAX_GROUPS: usize = 1000;

/// What is kept of the rows.
#[derive(Default)]
pub(super) struct Rows {
    pub ids: Ids,
    pub text_hashes: Vec<u64>,
    pub golds: Vec<u32>,
    pub labels: Labels,
    /// With no label set, the labels that are marks for a missing value. The output keeps them as typed.
    pub marks: Vec<u32>,
    /// Sorted.
    pub without_text: Vec<u32>,
    pub text_chars: u64,
    /// How many have gold for some question of a codebook.
    pub coded: usize,
}

impl Rows {
    pub fn label(&self, number: u32) -> &str {
        if self.marks.contains(&number) {
            ""
        } else {
            self.labels.name(number)
        }
    }

    pub fn find_marks(&mut self, rules: &GoldRules) {
        // Where a comma is a label, as among part-of-speech tags, so is a full stop.
        let has_punctuation = self.labels.names().any(|label| label == ",");
        let is_mark = |label: &str| {
            rules.label_set.is_none()
                && is_program_mark(label)
                && !(has_punctuation && label == ".")
        };
        let numbered = (1..).zip(self.labels.names());
        self.marks = numbered
            .filter(|(_, label)| is_mark(label))
            .map(|(number, _)| number)
            .collect();
    }

    pub fn scan(
        path: &Path,
        table: &mut Table,
        layout: &Layout,
        gold: Option<&GoldFile>,
        questions: Option<&QuestionGold>,
        options: &DatasetOptions,
    ) -> Result<Self> {
        let mut closed = GoldLabels::closed(&options.gold);
        let whose = source_column(table, layout.truth);
        let group = options
            .group_by
            .as_ref()
            .and_then(|name| table.column(name));
        let mut groups = std::collections::HashSet::new();
        let mut rows = Self::default();
        let (mut row, mut scratch) = (Row::default(), String::new());
        let (mut blank_ids, mut empty_texts) = (Lines::default(), Lines::default());
        let (mut na_texts, mut ids) = (Lines::default(), IdRange::default());
        let (mut from_file, mut has_prose, mut unknown) = (0, false, UnknownCells::default());
        while table.read(&mut row)? {
            let id = layout.id.map(|column| row.get(column));
            match id {
                Some("") => blank_ids.add(row.line()),
                Some(id) => rows.ids.push(id),
                None => {}
            }
            // Only a file of gold looks a row up by its number.
            let number = (id.is_none() && options.labels.is_some())
                .then(|| (rows.golds.len() + 1).to_string());
            let id = id.or(number.as_deref()).unwrap_or_default();
            ids.add(id);
            let given = gold.and_then(|gold| gold.get(id));
            from_file += usize::from(given.is_some());
            let own = layout
                .truth
                .filter(|_| whose.is_none_or(|column| row.get(column) == "person"));
            let own = own.map_or("", |column| row.get(column));
            let label = match &mut closed {
                Some(closed) => {
                    // A missing value in the labels file is no label, so the input's own stands.
                    let given = given.filter(|cell| !closed.read(cell, 1).is_empty());
                    closed.read(given.unwrap_or(own), given.is_none().into())
                }
                None => given.unwrap_or(own),
            };
            if layout.lacks_text(&row) {
                empty_texts.add(row.line());
                rows.without_text.push(rows.golds.len() as u32);
            }
            rows.golds.push(rows.labels.number(label));
            if let Some(column) = group {
                groups.insert(xxhash_rust::xxh3::xxh3_64(row.get(column).as_bytes()));
                ensure!(
                    groups.len() <= MAX_GROUPS,
                    too_many_groups(&table.header()[column])
                );
            }
            let parts = layout.parts(&row, &mut scratch);
            if let Some(questions) = questions {
                let count = |question, cell: &str| unknown.add(question, cell);
                rows.coded += usize::from(!questions.read(id, &row, parts[1], count).is_empty());
            }
            if parts == ["", "NA", "", ""] && !layout.lacks_text(&row) {
                na_texts.add(row.line());
            }
            has_prose = has_prose || parts[1].contains(|c: char| c == ' ' || !c.is_ascii());
            rows.text_hashes.push(text_hash(parts));
            rows.text_chars += parts
                .iter()
                .map(|part| part.chars().count() as u64)
                .sum::<u64>();
        }
        let file = path.display();
        ensure!(!rows.golds.is_empty(), "{file} has a header but no rows");
        ensure!(
            rows.golds.len() < u32::MAX as usize,
            "{file} passes the limit of 4 billion rows"
        );
        ensure!(
            blank_ids.is_empty(),
            "{file}: the ID is blank on {blank_ids}; fill it in, or number the rows with --id_column {NO_COLUMN}"
        );
        ensure!(
            empty_texts.count() < rows.golds.len(),
            "{file}: the text is empty in every row; name the column to label with --text_column"
        );
        if let Some(column) = layout.guessed_text.filter(|_| !has_prose) {
            let name = quote(&table.header()[column]);
            bail!(
                "{file}: no column is called text or node; if {name} is the one to label, pass --text_column {name}"
            );
        }
        let columns = questions.iter().flat_map(|questions| &questions.columns);
        for gold in columns.flat_map(|column| &column.in_labels).chain(gold) {
            gold.check_row_numbers(&ids, layout.id.is_some())?;
        }
        empty_texts.warn(path, "the text is empty; such a row is not labelled");
        if has_prose {
            let advice = "the text is NA, and is labelled as that word; \
                          if it marks a missing text, write the table with na = \"\"";
            na_texts.warn(path, advice);
        }
        if let Some(questions) = questions {
            unknown.check(
                &questions.codebook,
                options.labels.as_deref().unwrap_or(path),
                options.gold.unknown,
            )?;
        }
        if let Some(closed) = closed {
            closed.check(options.labels.as_deref().unwrap_or(path))?;
            closed
                .notes()
                .iter()
                .for_each(|note| notice::warn(path, note));
        }
        if let Some(gold) = gold {
            gold.warn_if_empty();
            gold.warn_of_unused(from_file);
        }
        rows.text_hashes.shrink_to_fit();
        rows.golds.shrink_to_fit();
        Ok(rows)
    }
}

/// The refusal of a `--group_by` column with more than [`MAX_GROUPS`] values.
pub fn too_many_groups(column: &str) -> String {
    format!(
        "--group_by: the column {} has more than 1,000 values; choose one with fewer, such as a genre or a year",
        quote(column)
    )
}

/// Only hashes of the IDs were kept, so this reads the table again.
pub(super) fn describe_duplicate(
    mut table: Table,
    id: usize,
    [first, second]: [usize; 2],
) -> Result<String> {
    let (mut row, mut first_line) = (Row::default(), 0);
    for index in 0..=second {
        table.read(&mut row)?;
        if index == first {
            first_line = row.line();
        }
    }
    Ok(format!(
        "the ID {} is on line {first_line} and again on line {}; give each row an ID of its own, \
         name another column with --id_column, or number the rows with --id_column {NO_COLUMN}",
        quote(row.get(id)),
        row.line()
    ))
}
