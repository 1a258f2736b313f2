//! From a table to the metrics that its rows give.

use std::sync::Arc;

use anyhow::{Result, bail};
use labelmill_codebook::{Codebook, Question};
use labelmill_stats::answers::AnswerScores;
use labelmill_stats::{ChoiceScores, Ordered};
use serde::Serialize;

use super::pass::Pass;
use super::rows::{Rows, repeats};
use super::skipped::Skipped;
use crate::dataset::{ColumnChoice, FINAL_COLUMNS, GoldFile, GoldRules, Source, TableOptions};
use crate::figures::counted;
use crate::record::ConfidenceFrom;

/// How to read and score a table.
#[derive(Clone, Debug, Default)]
pub struct ScoreOptions {
    pub table: TableOptions,
    pub columns: ColumnChoice,
    pub labels: Option<Source>,
    /// The labels that the run was scored with, where `labels` are others.
    pub earlier_labels: Option<Source>,
    /// `labels` are refused if they have none of the rows.
    pub must_match: bool,
    pub gold: GoldRules,
    pub codebook: Option<Arc<Codebook>>,
    /// The place of the one question to read.
    pub question: Option<usize>,
    /// Where a question does not apply, gold and answer say so, and are not blank.
    pub marks_inapplicable: bool,
    /// The table's own gold counts as given, and not as drawn with the chances beside it.
    pub ignores_own_chances: bool,
    /// Cells are not matched to any labels.
    pub is_verbatim: bool,
    /// With no label set, gold that differs from a prediction only in case is that label.
    pub ignores_case: bool,
    pub prediction_column: Option<String>,
    pub confidence_column: Option<String>,
    pub group_by: Option<String>,
    pub cluster_by: Option<String>,
    pub confidence_from: ConfidenceFrom,
    pub random_seed: u64,
    /// The sorted text keys of the rows that the codebook was tuned on. They count as having no gold.
    pub tuned_on: Vec<u64>,
    /// The questions that have changed, and have not yet been asked again of every row.
    pub outdated: Vec<String>,
    /// The `truth_column` is the run's, and was not named for `labels`.
    pub inherits_truth_column: bool,
}

impl ScoreOptions {
    /// Old and new answers to a question that has changed do not belong in one figure.
    pub(super) fn refuse_outdated(&self) -> Result<()> {
        match self.viewed_question() {
            Some(Question { name, .. }) if self.outdated.contains(name) => bail!(
                "the question {name} has changed, and not every row has been asked it again; \
                 finish the run with --resume"
            ),
            _ => Ok(()),
        }
    }

    /// How to read a file of gold. A final dataset still has the run's column of gold, but holds more.
    pub(super) fn columns_of(&self, gold: &Source) -> Result<ColumnChoice> {
        let mut columns = self.columns.clone();
        if self.inherits_truth_column {
            let table = GoldFile::table(gold, &self.table)?;
            if FINAL_COLUMNS
                .iter()
                .all(|name| table.column(name).is_some())
            {
                columns.truth_column = None;
            }
        }
        Ok(columns)
    }
}

/// What the rows of a run say.
#[derive(Clone, Debug, Serialize)]
pub struct Scores {
    /// The scores of its one question, taken as a choice. For a list, a number, a text or spans they say only
    /// how often the answer is exactly right, and how well confidence foretells that.
    pub label: ChoiceScores,
    /// Its one question, if that is a codebook's.
    #[serde(skip)]
    pub question: Option<Question>,
    /// The scores that suit that question, unless it is a choice.
    pub answers: Option<AnswerScores>,
    /// With several questions, the scores of each; `label` and `answers` are then empty.
    pub questions: Vec<Scores>,
    /// How its rows ended.
    pub outcomes: Outcomes,
    /// Where its gold labels came from.
    pub truth_source: TruthSource,
    /// The column of its groups.
    pub group_by: Option<String>,
    /// Which confidence was used.
    pub confidence_from: ConfidenceFrom,
    /// The column that held it.
    pub confidence_column: Option<String>,
}

impl Scores {
    /// The share of the rows with a gold label that are right; `None` if there are none.
    pub fn accuracy(&self) -> Option<f64> {
        self.label.overall.as_ref()?.accuracy
    }

    /// The scores of each question, be there one or several.
    pub fn by_question(&self) -> &[Self] {
        if self.questions.is_empty() {
            std::slice::from_ref(self)
        } else {
            &self.questions
        }
    }

    /// The rows that are scored; of several questions, for the one that has most.
    pub fn scored(&self) -> u64 {
        let overall = self
            .by_question()
            .iter()
            .flat_map(|scores| &scores.label.overall);
        overall
            .map(|overall| overall.total_examples)
            .max()
            .unwrap_or(0)
    }
}

/// How the rows of a run ended.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Outcomes {
    /// All rows.
    pub total: u64,
    /// Those without an infrastructure error.
    pub answered: u64,
    /// Infrastructure errors, by status.
    pub errors: Ordered<u64>,
    /// The model's own failures, by status.
    pub unusable: Ordered<u64>,
    /// Rows with no usable label.
    pub unclassified: u64,
}

/// Where gold labels came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum TruthSource {
    /// There are none.
    None,
    /// The table's own column.
    Table,
    /// A file of labels.
    Labels,
    /// A file of labels, and the table for the other rows.
    Both,
}

pub fn score(csv: &Source, options: &ScoreOptions) -> Result<Scores> {
    let views = options.by_question();
    let mut questions: Vec<Scores> = views
        .iter()
        .map(|view| score_one(csv, view))
        .collect::<Result<_>>()?;
    if questions.len() == 1 {
        return Ok(questions.remove(0));
    }
    // A row has failed if it has for any question.
    let worst = questions
        .iter()
        .min_by_key(|scores| scores.outcomes.answered);
    let sources = questions.iter().map(|scores| scores.truth_source);
    Ok(Scores {
        outcomes: worst
            .map(|scores| scores.outcomes.clone())
            .unwrap_or_default(),
        truth_source: sources.max().unwrap_or(TruthSource::None),
        label: ChoiceScores::default(),
        question: None,
        answers: None,
        group_by: options.group_by.clone(),
        confidence_from: options.confidence_from,
        confidence_column: None,
        questions,
    })
}

fn score_one(csv: &Source, options: &ScoreOptions) -> Result<Scores> {
    // Repeated IDs are rare, so the first pass counts as if there were none.
    let mut keys = Vec::new();
    let mut pass = Pass::over(Rows::with_repeats(csv, options)?, options, |key| {
        keys.push(key)
    })?;
    let repeats = repeats(keys);
    let replaced: u64 = repeats.values().map(|&rows| u64::from(rows) - 1).sum();
    if replaced > 0 {
        pass = Pass::over(Rows::without(csv, options, repeats)?, options, drop)?;
    }
    pass.refuse_lists(csv.name())?;
    let skipped = Skipped::find(csv, options, &pass.rows)?;
    let mut scores = pass.finish(options, replaced);
    skipped.widen(&mut scores);
    Ok(scores)
}

pub(super) fn replaced_note(rows: u64) -> String {
    let rows = counted(rows, "row");
    format!(
        "Of rows that share an ID only the last counts: {rows} left out (--id_column none keeps them)."
    )
}
