//! A run's input: checked whole first, then streamed.

mod examples;
mod rows;

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use labelmill_codebook::Codebook;

use self::examples::Examples;
pub use self::rows::{MAX_GROUPS, too_many_groups};
use self::rows::{Rows, describe_duplicate};
use super::layout::{NO_COLUMN, Shown};
use super::leading::Leading;
use super::notice::quote;
use super::question_gold::QuestionGold;
use super::{
    ColumnChoice, GoldFile, GoldRules, Layout, Problems, Row, Source, Table, TableOptions, names,
};
use crate::record::{TaskKind, text_hash};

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
    /// A file of gold has no texts to check its IDs by.
    has_gold_by_id: bool,
    rows: Rows,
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
        let mut has_gold_by_id = false;
        for gold in files {
            if !gold.has_texts_of(&layout, &input_header) {
                has_gold_by_id = true;
                continue;
            }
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
        let leading = Leading::new(&input_header, &layout, gold.is_some(), questions.as_ref());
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
            has_gold_by_id,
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

    /// Whether a file of gold knows the rows by their numbers alone.
    pub fn has_gold_by_number(&self) -> bool {
        self.0.has_gold_by_id && !self.has_ids()
    }

    /// Names the columns that the output renames.
    pub fn warn_of_renamed(&self) {
        self.0.leading.warn_of_renamed(self.0.source.name());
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
        Ok(Examples::new(self.clone(), table))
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

/// Gives [`Item::text_hash`] from a row of an output.
pub struct RowHasher(Layout);

impl RowHasher {
    pub fn text_hash(&self, row: &Row) -> u64 {
        text_hash(self.0.parts(row, &mut String::new()))
    }
}
