//! The columns with which an output begins, and where in the input each comes from.

use std::collections::HashSet;
use std::path::Path;

use super::layout::{NO_COLUMN, RENAMED, Shown};
use super::names::{SPAN, key};
use super::notice::{self, quote};
use super::question_gold::QuestionGold;
use super::{ColumnChoice, Layout, PROBABILITY_COLUMN};
use crate::record::{GRADE_COLUMNS, RESULT_COLUMNS, SAMPLE_COLUMN, TIER_COLUMN, codebook_columns};

pub struct Leading {
    pub names: Vec<String>,
    /// For each name, the input's column, if it has one.
    pub sources: Vec<Option<usize>>,
    /// The place of the gold labels among the names.
    pub truth: Option<usize>,
    /// The same for each question of a codebook.
    pub questions: Vec<Option<usize>>,
    /// Finds the input's layout again in the output.
    pub choice: ColumnChoice,
    /// In words, each column that has another name than in the input.
    renamed: Vec<String>,
}

impl Leading {
    pub fn new(
        header: &[String],
        layout: &Layout,
        has_labels: bool,
        gold: Option<&QuestionGold>,
    ) -> Self {
        let questions = gold.map_or(&[][..], |gold| &gold.codebook.questions);
        let mut columns = vec![("ID".to_owned(), layout.id)];
        let mut truth = None;
        if let Shown::Span(span) = &layout.shown {
            columns.extend(SPAN.map(str::to_owned).into_iter().zip(*span));
            if gold.is_none() {
                truth = Some(columns.len());
                columns.push(("truth".to_owned(), layout.truth));
            }
        }
        let adds_truth = truth.is_none() && layout.truth.is_none() && has_labels;
        // A question may well be called `score`, and its gold column must keep that name.
        let results: Vec<String> = match gold {
            Some(gold) => codebook_columns(&gold.codebook, true, true),
            None => RESULT_COLUMNS
                .into_iter()
                .chain(GRADE_COLUMNS)
                .map(str::to_owned)
                .collect(),
        };
        let reserved: HashSet<_> = (columns.iter().map(|(name, _)| name.as_str()))
            .chain(results.iter().map(String::as_str))
            .chain([SAMPLE_COLUMN, TIER_COLUMN, PROBABILITY_COLUMN])
            .chain(adds_truth.then_some("truth"))
            .map(key)
            .collect();
        let placed: Vec<_> = columns.iter().filter_map(|(_, source)| *source).collect();
        let originals: HashSet<_> = header.iter().collect();
        let (mut taken, mut renamed) = (HashSet::new(), Vec::new());
        for (source, name) in header
            .iter()
            .enumerate()
            .filter(|(source, _)| !placed.contains(source))
        {
            let mut new = if reserved.contains(&key(name)) {
                format!("{RENAMED}{name}")
            } else {
                name.clone()
            };
            while taken.contains(&new) || (new != *name && originals.contains(&new)) {
                new = format!("{new}_{}", source + 1);
            }
            if new != *name {
                renamed.push(format!("{} as {}", quote(name), quote(&new)));
            }
            if truth.is_none() && layout.truth == Some(source) {
                truth = Some(columns.len());
            }
            taken.insert(new.clone());
            columns.push((new, Some(source)));
        }
        if adds_truth {
            truth = Some(columns.len());
            columns.push(("truth".to_owned(), None));
        }
        let mut places = Vec::new();
        for (question, column) in questions
            .iter()
            .zip(gold.iter().flat_map(|gold| &gold.columns))
        {
            if column.in_input.is_none() && column.in_labels.is_some() {
                places.push(Some(columns.len()));
                columns.push((question.gold_column().to_owned(), None));
            } else {
                let is_own = |(_, source): &(String, Option<usize>)| {
                    source.is_some() && *source == column.in_input
                };
                places.push(columns.iter().position(is_own));
            }
        }
        let (names, sources): (Vec<_>, Vec<_>) = columns.into_iter().unzip();
        let name_of = |source| {
            sources
                .iter()
                .position(|s| *s == Some(source))
                .map_or("", |at| names[at].as_str())
        };
        let mut choice = ColumnChoice {
            truth_column: truth.map(|at| names[at].clone()),
            file_columns: layout
                .files
                .iter()
                .map(|column| name_of(*column).to_owned())
                .collect(),
            ..ColumnChoice::default()
        };
        match &layout.shown {
            Shown::Span(_) | Shown::NoText => {}
            Shown::Column(column) => choice.text_column = Some(name_of(*column).to_owned()),
            Shown::Template(template) => choice.template = Some(template.spell(name_of)),
        }
        if truth.is_none() && !matches!(choice.truth_in(&names), Ok(None)) {
            choice.truth_column = Some(NO_COLUMN.to_owned());
        }
        Self {
            names,
            sources,
            truth,
            questions: places,
            choice,
            renamed,
        }
    }

    pub fn warn_of_renamed(&self, input: &Path) {
        if !self.renamed.is_empty() {
            let renamed = self.renamed.join(", ");
            let note = format!("to keep its columns apart, the output names {renamed}");
            notice::warn(input, note);
        }
    }
}
