//! A caller's choice of gold labels, question and columns, applied to finished runs.

use super::{CombinedLabels, ConfidenceFrom, ReadOptions, Run, combine_labels};
use crate::dataset::Source;
use crate::error::{Result, usage};

/// How to read finished runs. Each part overrides what a run has stored.
#[derive(Default)]
pub struct Reading {
    /// What to [open](super::open) the runs with, or to [read](Run::read_as) them as.
    pub options: ReadOptions,
    /// The one question to take.
    pub question: Option<String>,
    /// Each counts as a run.
    pub prediction_columns: Vec<String>,
    /// One for all columns of predictions, or one for each.
    pub confidence_columns: Vec<String>,
    /// Several coders' sheets, and what they come to.
    sheets: Vec<Source>,
    combined: Option<CombinedLabels>,
}

impl Reading {
    /// With the labels of `gold`, which is one table or several coders' sheets.
    pub fn new(mut options: ReadOptions, mut gold: Vec<Source>) -> Self {
        if gold.len() == 1 {
            options.labels = gold.pop();
        }
        Self {
            options,
            sheets: gold,
            ..Self::default()
        }
    }

    /// A run that has been given [`Self::options`], once for each column of predictions.
    pub fn views(&mut self, mut run: Run) -> Result<Vec<Run>> {
        if !self.sheets.is_empty() && self.combined.is_none() {
            let read = ReadOptions {
                codebook: run.codebook().cloned(),
                ..self.options.clone()
            };
            self.combined = Some(combine_labels(&self.sheets, &read)?);
        }
        if let Some(combined) = &self.combined {
            run = run.with_combined(combined);
        }
        if let Some(name) = &self.question {
            run = run.question(name)?;
        }
        self.check(&run)?;
        run.by_columns(&self.prediction_columns, &self.confidence_columns)
    }

    /// Refuses the options that have no meaning for a codebook's questions.
    fn check(&self, run: &Run) -> Result<()> {
        let options = &self.options;
        let names_a_column = options
            .truth_column
            .as_ref()
            .is_some_and(|name| name != "none")
            || !self.prediction_columns.is_empty()
            || !self.confidence_columns.is_empty();
        let has_codebook = run.codebook().is_some();
        let problem = if run.has_several_questions() && names_a_column {
            "a column of gold, predictions or confidences belongs to one question; pick it with --question"
        } else if has_codebook && options.label_set.is_some() {
            "the labels of this run are those of its codebook; drop --label_set, or give another --codebook"
        } else if has_codebook && options.confidence_from == Some(ConfidenceFrom::Logprobs) {
            "a codebook's answers have only stated confidences; drop --confidence_from"
        } else {
            return Ok(());
        };
        Err(usage(problem))
    }
}
