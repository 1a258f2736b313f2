//! A run's input: checked whole first, then streamed.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use labelmill_codebook::Codebook;

use super::gold::{Labels, source_column};
use super::ids::Ids;
use super::layout::{NO_COLUMN, Shown};
use super::leading::Leading;
use super::notice::{Lines, quote};
use super::question_gold::{QuestionGold, UnknownCells};
use super::{ColumnChoice, GoldFile, Layout, Problems, Row, Source, Table, TableOptions, names};
use super::{GoldLabels, GoldRules};
use crate::record::{Example, Gold, Item, TaskKind, text_hash};
use labelmill_codebook::gold_cell::is_program_mark;

/// How to read an input.
#[derive(Clone, Debug, Default)]
pub struct DatasetOptions {
    pub table: TableOptions,
    pub columns: ColumnChoice,
    pub labels: Option<PathBuf>,
    pub problems: Problems,
    pub gold: GoldRules,
    /// Its questions have a column of gold each.
    pub codebook: Option<Arc<Codebook>>,
    /// A column that must not have more than [`MAX_GROUPS`] values.
    pub group_by: Option<String>,
}

/// More groups than this make no table that anyone could read.
pub const MAX_GROUPS: usize = 1000;

/// An input that has been read once and found sound. It keeps 26 bytes a row, and is cheap to clone.
#[derive(Clone)]
pub struct Dataset(Arc<Scan>);

struct Scan {
    source: Source,
    options: DatasetOptions,
    input_header: Vec<String>,
    delimiter: Option<u8>,
    kind: TaskKind,
    layout: Layout,
    leading: Leading,
    questions: Option<QuestionGold>,
    rows: Rows,
}

/// What is kept of the rows.
#[derive(Default)]
struct Rows {
    ids: Ids,
    text_hashes: Vec<u64>,
    golds: Vec<u32>,
    labels: Labels,
    /// With no label set, the labels that are marks for a missing value. The output keeps them as typed.
    marks: Vec<u32>,
    /// Sorted.
    without_text: Vec<u32>,
    text_chars: u64,
    /// How many have gold for some question of a codebook.
    coded: usize,
}

impl Dataset {
    pub fn open(source: impl Into<Source>, options: &DatasetOptions) -> Result<Self> {
        let source = source.into();
        let path = source.name();
        let mut table = Table::open(&source, &options.table)?;
        let input_header = table.header().to_vec();
        let open_questions = |codebook| QuestionGold::open(codebook, &table, options);
        let mut questions = options.codebook.as_ref().map(open_questions).transpose()?;
        let gold = options
            .labels
            .as_ref()
            .filter(|_| questions.is_none())
            .map(|labels| GoldFile::open(labels, &options.table, &options.columns));
        let mut gold = gold.transpose()?;
        table.warn_of_idle_sheet(
            &options.table,
            gold.as_ref().is_some_and(|gold| gold.is_workbook),
        );
        let mut choice = options.columns.clone();
        // `--truth_column` may be about the labels file alone.
        choice.truth_column.take_if(|name| {
            gold.as_ref().is_some_and(|gold| gold.is_from(name))
                && names::matches(&input_header, name).is_empty()
        });
        let has_problems =
            questions.is_none() && options.problems.choose_columns(&input_header, &mut choice);
        let layout = match &questions {
            Some(questions) => {
                Layout::beside_gold(&input_header, &choice, &questions.input_columns())
            }
            None => Layout::detect(&input_header, &choice),
        };
        let layout = layout.with_context(|| path.display().to_string())?;
        let kind = if has_problems {
            TaskKind::Problem
        } else {
            layout.kind()
        };
        let columns = questions
            .iter_mut()
            .flat_map(|questions| &mut questions.columns);
        let files = gold
            .iter_mut()
            .chain(columns.flat_map(|column| &mut column.in_labels));
        for gold in files.filter(|gold| gold.has_texts_of(&layout, &input_header)) {
            gold.join(|visit| {
                let mut table = Table::open(&source, &options.table)?;
                let (mut row, mut scratch, mut number) = (Row::default(), String::new(), 0_u64);
                while table.read(&mut row)? {
                    number += 1;
                    let id = layout
                        .id
                        .map_or_else(|| number.to_string(), |id| row.get(id).to_owned());
                    visit(&id, layout.parts(&row, &mut scratch));
                }
                Ok(())
            })?;
        }
        let mut rows = Rows::scan(
            path,
            &mut table,
            &layout,
            gold.as_ref(),
            questions.as_ref(),
            options,
        )?;
        if kind != TaskKind::Problem {
            rows.find_marks(&options.gold);
        }
        if let (Some(id), Err(duplicates)) = (layout.id, rows.ids.index()) {
            bail!(
                "{}: {}",
                path.display(),
                describe_duplicate(Table::open(&source, &options.table)?, id, duplicates)?
            );
        }
        let leading = Leading::new(
            path,
            &input_header,
            &layout,
            gold.is_some(),
            questions.as_ref(),
        );
        let (options, delimiter) = (options.clone(), table.delimiter());
        Ok(Self(Arc::new(Scan {
            source,
            options,
            input_header,
            delimiter,
            kind,
            layout,
            leading,
            questions,
            rows,
        })))
    }

    pub fn kind(&self) -> TaskKind {
        self.0.kind
    }

    pub fn codebook(&self) -> Option<&Arc<Codebook>> {
        self.0.options.codebook.as_ref()
    }

    /// The number of rows; never 0.
    pub fn len(&self) -> usize {
        self.0.rows.text_hashes.len()
    }

    /// Whether the IDs come from a column, and are not row numbers.
    pub fn has_ids(&self) -> bool {
        self.0.layout.id.is_some()
    }

    /// The choice of columns, for the user to check.
    pub fn describe(&self) -> String {
        let Scan {
            input_header: header,
            layout,
            options,
            ..
        } = &*self.0;
        let name = |column: usize| quote(&header[column]);
        let shown = layout
            .shown_columns()
            .into_iter()
            .map(name)
            .collect::<Vec<_>>()
            .join(", ");
        let task = match layout.shown {
            _ if self.kind() == TaskKind::Problem => format!("problems from {shown}"),
            _ if !layout.files.is_empty() => format!("the model gets {shown}"),
            Shown::Span(_) => format!("span task on {shown}"),
            Shown::Column(_) | Shown::NoText => format!("text from {shown}"),
            Shown::Template(_) => format!("text from a template of {shown}"),
        };
        let id = layout.id.map_or_else(|| "the row number".to_owned(), name);
        let own_gold = match &self.0.questions {
            Some(questions) => {
                let names: Vec<_> = questions.input_columns().into_iter().map(name).collect();
                (!names.is_empty()).then(|| names.join(", "))
            }
            None => layout.truth.map(name),
        };
        let gold = match (&options.labels, own_gold) {
            (Some(file), Some(column)) => {
                format!("gold labels from {}, else {column}", file.display())
            }
            (Some(file), None) => format!("gold labels from {}", file.display()),
            (None, Some(column)) => format!("gold labels from {column}"),
            (None, None) => "no gold labels".to_owned(),
        };
        format!("{task}; ID from {id}; {gold}")
    }

    /// The value of `--encoding`.
    pub fn encoding(&self) -> Option<&str> {
        self.0.options.table.encoding.as_deref()
    }

    /// The input's separator, if it has one.
    pub fn delimiter(&self) -> Option<u8> {
        self.0.delimiter
    }

    /// The names of [`Example::cells`]: the output's leading columns, `ID` first.
    pub fn header(&self) -> &[String] {
        &self.0.leading.names
    }

    /// Whether [`Self::header`] has a column of this name, in any spelling style.
    pub fn has_column(&self, name: &str) -> bool {
        !names::matches(self.header(), name).is_empty()
    }

    /// The place of a column in [`Self::header`].
    pub fn column(&self, name: &str) -> Option<usize> {
        names::matches(self.header(), name).first().copied()
    }

    /// The place of the gold labels in [`Self::header`].
    pub fn truth_column(&self) -> Option<usize> {
        self.0.leading.truth
    }

    /// The places of all gold in [`Self::header`].
    pub fn gold_columns(&self) -> Vec<usize> {
        let leading = &self.0.leading;
        leading
            .questions
            .iter()
            .chain([&leading.truth])
            .flatten()
            .copied()
            .collect()
    }

    /// The choice that finds the same columns in the output.
    pub fn columns(&self) -> ColumnChoice {
        self.0.leading.choice.clone()
    }

    /// The input's columns that the model is shown, by their names there.
    pub fn shown_columns(&self) -> Vec<String> {
        let mut columns = self.0.layout.shown_columns();
        columns.sort_unstable();
        columns.dedup();
        let name = |column: usize| self.0.input_header[column].clone();
        columns.into_iter().map(name).collect()
    }

    /// The index of the row with this ID.
    pub fn position(&self, id: &str) -> Option<usize> {
        if self.has_ids() {
            return self.0.rows.ids.position(id);
        }
        id.parse::<usize>()
            .ok()?
            .checked_sub(1)
            .filter(|&index| index < self.len())
    }

    /// [`Item::text_hash`] of a row.
    pub fn text_hash(&self, index: usize) -> u64 {
        self.0.rows.text_hashes[index]
    }

    /// A row's gold label; empty if it has none.
    pub fn gold(&self, index: usize) -> &str {
        self.0.rows.label(self.0.rows.golds[index])
    }

    /// Whether a row has anything to label.
    pub fn has_text(&self, index: usize) -> bool {
        self.0
            .rows
            .without_text
            .binary_search(&(index as u32))
            .is_err()
    }

    /// How many rows have nothing to label.
    pub fn rows_without_text(&self) -> usize {
        self.0.rows.without_text.len()
    }

    /// What its gold cells were matched to.
    pub fn gold_rules(&self) -> &GoldRules {
        &self.0.options.gold
    }

    /// The distinct gold labels, sorted.
    pub fn gold_labels(&self) -> Vec<&str> {
        let rows = &self.0.rows;
        let named = (1..)
            .zip(rows.labels.names())
            .map(|(number, _)| rows.label(number));
        let mut labels: Vec<_> = named.filter(|label| !label.is_empty()).collect();
        labels.sort_unstable();
        labels
    }

    /// How many rows have a gold label.
    pub fn gold_count(&self) -> usize {
        self.0.rows.coded
            + (0..self.len())
                .filter(|&row| !self.gold(row).is_empty())
                .count()
    }

    /// The characters that the model is shown, over all rows.
    pub fn text_chars(&self) -> u64 {
        self.0.rows.text_chars
    }

    /// Reads the rows again, in order.
    pub fn examples(&self) -> Result<Examples> {
        let table = Table::open(&self.0.source, &self.0.options.table)?;
        ensure!(table.header() == self.0.input_header, self.changed());
        let table = Some(table);
        Ok(Examples {
            dataset: self.clone(),
            table,
            row: Row::default(),
            scratch: String::new(),
            index: 0,
        })
    }

    /// Hashes the rows of an output of this input; `None` if it lacks a column that the model was shown.
    pub fn hasher_for(&self, output_header: &[String]) -> Option<RowHasher> {
        let none = || Some(NO_COLUMN.to_owned());
        let choice = ColumnChoice {
            id_column: none(),
            truth_column: none(),
            ..self.columns()
        };
        let layout = Layout::detect(output_header, &choice).ok()?;
        let whole = layout.shown_columns().len() >= self.0.layout.shown_columns().len();
        (layout.kind() == self.0.layout.kind() && whole).then_some(RowHasher(layout))
    }

    fn changed(&self) -> String {
        format!(
            "{} was changed during the run; go on with --resume",
            self.0.source.name().display()
        )
    }
}

impl Rows {
    fn label(&self, number: u32) -> &str {
        if self.marks.contains(&number) {
            ""
        } else {
            self.labels.name(number)
        }
    }

    fn find_marks(&mut self, rules: &GoldRules) {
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

    fn scan(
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
        let (mut from_file, mut has_prose, mut unknown) = (0, false, UnknownCells::default());
        while table.read(&mut row)? {
            let id = layout.id.map(|column| row.get(column));
            match id {
                Some("") => blank_ids.add(row.line()),
                Some(id) => rows.ids.push(id),
                None => {}
            }
            let given = gold.and_then(|gold| match id {
                Some(id) => gold.get(id),
                None => gold.get(&(rows.golds.len() + 1).to_string()),
            });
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
                let id = id.map_or_else(|| rows.golds.len().to_string(), str::to_owned);
                let count = |question, cell: &str| unknown.add(question, cell);
                rows.coded += usize::from(!questions.read(&id, &row, parts[1], count).is_empty());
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
        empty_texts.warn(path, "the text is empty; such a row is not labelled");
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
                .for_each(|note| super::notice::warn(path, note));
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
fn describe_duplicate(mut table: Table, id: usize, [first, second]: [usize; 2]) -> Result<String> {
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

/// The rows of a [`Dataset`]. It ends after its first error.
pub struct Examples {
    dataset: Dataset,
    table: Option<Table>,
    row: Row,
    scratch: String,
    index: usize,
}

impl Examples {
    fn read(&mut self) -> Result<Option<Example>> {
        let Self {
            dataset,
            table: Some(table),
            row,
            scratch,
            index,
        } = self
        else {
            return Ok(None);
        };
        let (
            Scan {
                layout,
                leading,
                rows,
                questions,
                ..
            },
            index,
        ) = (&*dataset.0, *index);
        if !table.read(row)? {
            ensure!(index == dataset.len(), dataset.changed());
            return Ok(None);
        }
        let id = layout.id.map_or_else(
            || (index + 1).to_string(),
            |column| row.get(column).to_owned(),
        );
        let parts = layout.parts(row, scratch);
        let same_id = layout.id.is_none() || rows.ids.is_at(index, &id);
        ensure!(
            same_id && rows.text_hashes.get(index) == Some(&text_hash(parts)),
            dataset.changed()
        );
        let gold = match questions {
            Some(questions) => questions.read(&id, row, parts[1], |_, _| {}),
            None => Gold::of_label(dataset.gold(index)),
        };
        let gold_cell = |at: usize| {
            let question = leading
                .questions
                .iter()
                .position(|place| *place == Some(at))?;
            questions.as_ref()?.columns[question].cell(&id, row)
        };
        let cell = |(at, source): (usize, &Option<usize>)| match source {
            _ if at == 0 => id.as_str(),
            _ if Some(at) == leading.truth => rows.labels.name(rows.golds[index]),
            _ => gold_cell(at)
                .or(source.map(|column| row.get(column)))
                .unwrap_or(""),
        };
        let all = || leading.sources.iter().enumerate().map(cell);
        let mut cells =
            csv::StringRecord::with_capacity(all().map(str::len).sum(), leading.sources.len());
        cells.extend(all());
        let [left, node, right, mut info] = parts.map(str::to_owned);
        let files: Vec<String> = layout.file_names(row).map(str::to_owned).collect();
        if !files.is_empty() {
            info.clear();
        }
        self.index += 1;
        let item = Item {
            index,
            id,
            left,
            node,
            right,
            info,
            files,
        };
        Ok(Some(Example { item, gold, cells }))
    }
}

impl Iterator for Examples {
    type Item = Result<Example>;

    fn next(&mut self) -> Option<Self::Item> {
        let next = self.read().transpose();
        if !matches!(next, Some(Ok(_))) {
            self.table = None;
        }
        next
    }
}

/// Gives [`Item::text_hash`] from a row of an output.
pub struct RowHasher(Layout);

impl RowHasher {
    pub fn text_hash(&self, row: &Row) -> u64 {
        text_hash(self.0.parts(row, &mut String::new()))
    }
}
