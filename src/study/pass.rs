//! One reading of a table: counts its rows, and words what a reader should know of them.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Result, ensure};
use labelmill_codebook::Kind;
use labelmill_stats::answers::{AnswerKind, AnswerTally};
use labelmill_stats::{Design, Names, Observation, Ordered, Tally, Unit};
use xxhash_rust::xxh3::xxh3_64;

use super::matcher::Matcher;
use super::score::replaced_note;
use super::vote::VOTES_COLUMN;
use super::{Outcomes, Record, Rows, ScoreOptions, Scores, TruthSource};
use crate::dataset::{MAX_GROUPS, refuse_lists, too_many_groups};
use crate::figures::{count, counted};
use crate::record::{ConfidenceFrom, Status, UNCLASSIFIED};

/// Turns records into observations.
pub(super) struct Observer {
    pub design: Design,
    group: Option<usize>,
    cluster: Option<usize>,
    pub groups: Names,
}

impl Observer {
    pub fn new(rows: &Rows, options: &ScoreOptions) -> Result<Self> {
        let columns = &rows.columns;
        let chosen = rows.named(options.group_by.as_deref(), "--group_by")?;
        let cluster = rows.named(options.cluster_by.as_deref(), "--cluster_by")?;
        let tasks = columns.sample.or(columns.correct).is_some();
        let category = rows
            .table()
            .column("category")
            .filter(|&column| tasks && Some(column) != columns.truth);
        let unit = match (cluster, columns.sample) {
            (Some(_), _) => Unit::Cluster,
            (None, Some(_)) => Unit::Task,
            (None, None) => Unit::Row,
        };
        let (graded, grouped) = (columns.correct.is_some(), chosen.is_some());
        let design = Design {
            unit,
            tasks,
            graded,
            grouped,
            seed: options.random_seed,
        };
        Ok(Self {
            design,
            group: chosen.or(category),
            cluster,
            groups: Names::default(),
        })
    }

    #[inline]
    pub fn observe(&mut self, record: &Record<'_>, labels: &mut Names) -> Observation {
        let truth = labels.number(record.truth());
        let prediction = if record.prediction() == record.truth() {
            truth
        } else {
            labels.number(record.prediction())
        };
        self.with_labels(record, truth, prediction)
    }

    #[inline]
    fn with_labels(&mut self, record: &Record<'_>, truth: u32, prediction: u32) -> Observation {
        let correct = record.correct_if(|| truth == prediction);
        // A row that names no document is a document of its own.
        let document = self
            .cluster
            .map(|column| record.cell(column))
            .filter(|cell| !cell.is_empty());
        Observation {
            task: record.task(),
            cluster: document.map_or(record.task(), |cell| !xxh3_64(cell.as_bytes())),
            group: self.group.map_or(Names::BLANK, |column| {
                self.groups.number(record.cell(column))
            }),
            truth,
            prediction,
            correct,
            failed: record.status().is_some_and(Status::is_infrastructure_error),
            score: record.score().unwrap_or((correct == Some(true)).into()),
            confidence: record.confidence(),
            weight: record.weight(),
        }
    }
}

/// How the rows of a table ended.
#[derive(Default)]
struct OutcomeCounts {
    total: u64,
    unclassified: u64,
    failures: BTreeMap<Status, u64>,
}

impl OutcomeCounts {
    fn add(&mut self, record: &Record<'_>) {
        self.total += 1;
        self.unclassified += u64::from(record.prediction() == UNCLASSIFIED);
        if let Some(status) = record.status().filter(|status| *status != Status::Accept) {
            *self.failures.entry(status).or_default() += 1;
        }
    }

    fn finish(self) -> Outcomes {
        let (mut errors, mut unusable) = (Ordered::default(), Ordered::default());
        let mut answered = self.total;
        for (status, rows) in self.failures {
            if status.is_infrastructure_error() {
                answered -= rows;
                errors.0.push((status.as_str().into(), rows));
            } else {
                unusable.0.push((status.as_str().into(), rows));
            }
        }
        Outcomes {
            total: self.total,
            answered,
            errors,
            unusable,
            unclassified: self.unclassified,
        }
    }
}

/// One reading of the table.
pub struct Pass {
    pub rows: Rows,
    observer: Observer,
    labels: Names,
    /// By number, whether each is some row's gold.
    gold_labels: Vec<bool>,
    tally: Tally,
    typed: Option<(Matcher, AnswerTally)>,
    outcomes: OutcomeCounts,
    own_truths: u64,
    /// Rows whose own gold label `--gold` replaces by another.
    overruled: u64,
    /// Rows with a gold label that are not scored: without a prediction or grade, or outside a review sheet.
    unscored: u64,
}

impl Pass {
    pub fn over(mut rows: Rows, options: &ScoreOptions, mut seen: impl FnMut(u64)) -> Result<Self> {
        let mut observer = Observer::new(&rows, options)?;
        let matcher = options.viewed_question().and_then(Matcher::new);
        // Such answers are no classes, so the tally learns only whether each is right.
        let by_verdict = matcher
            .as_ref()
            .is_some_and(|matcher| matcher.kind != AnswerKind::Scale);
        let mut typed = matcher.map(|matcher| {
            let tally = matcher.tally(observer.design.unit);
            (matcher, tally)
        });
        let mut tally = Tally::new(Design {
            graded: observer.design.graded || by_verdict,
            ..observer.design
        });
        let (mut labels, mut gold_labels) = (Names::default(), Vec::new());
        let verdicts = by_verdict.then(|| ["wrong", "right"].map(|verdict| labels.number(verdict)));
        let (mut own_truths, mut overruled, mut unscored) = (0, 0, 0);
        let (mut outcomes, is_ours) = (OutcomeCounts::default(), rows.columns.is_ours);
        while let Some(record) = rows.next()? {
            seen(record.key());
            // Such as a line of totals or of units in another program's table.
            if !is_ours
                && record.prediction().is_empty()
                && record.truth().is_empty()
                && record.score().is_none()
            {
                continue;
            }
            let row = match verdicts {
                None => observer.observe(&record, &mut labels),
                Some([wrong, right]) => {
                    let mut row = observer.with_labels(&record, Names::BLANK, Names::BLANK);
                    if !record.truth().is_empty() {
                        row.truth = right;
                    }
                    if !record.prediction().is_empty() {
                        row.prediction = if row.correct == Some(true) {
                            right
                        } else {
                            wrong
                        };
                    }
                    row
                }
            };
            if let Some((matcher, answers)) = &mut typed
                && row.correct.is_some()
            {
                answers.add(&row, matcher.matched(record.truth(), record.prediction()));
            }
            gold_labels.resize(gold_labels.len().max(row.truth as usize + 1), false);
            gold_labels[row.truth as usize] = true;
            if let Some(column) = &options.group_by {
                ensure!(row.group as usize <= MAX_GROUPS, too_many_groups(column));
            }
            tally.add(&row);
            outcomes.add(&record);
            own_truths += u64::from(!record.own_truth().is_empty());
            overruled += u64::from(record.is_in_labels() && record.truth() != record.own_truth());
            unscored += u64::from(row.truth != Names::BLANK && row.correct.is_none());
        }
        Ok(Self {
            rows,
            observer,
            labels,
            gold_labels,
            tally,
            typed,
            outcomes,
            own_truths,
            overruled,
            unscored,
        })
    }

    /// With no label set, refuses a column of lists. What our own model said is its answer, whatever it looks like.
    pub fn refuse_lists(&self, file: &Path) -> Result<()> {
        let is_checked = |&(number, _): &(u32, &str)| {
            !self.rows.columns.is_ours || self.gold_labels.get(number as usize) == Some(&true)
        };
        let numbered = (1..).map_while(|number| Some((number, self.labels.get(number)?)));
        let cells = numbered.filter(|_| self.rows.is_open()).filter(is_checked);
        refuse_lists(file, &cells.map(|(_, cell)| cell).collect::<Vec<_>>())
    }

    pub fn finish(self, options: &ScoreOptions, replaced: u64) -> Scores {
        let mut scores = self.tally.finish(&self.labels, &self.observer.groups);
        let groups = self
            .observer
            .design
            .grouped
            .then_some(&self.observer.groups);
        let answers = self
            .typed
            .map(|(_, tally)| tally.finish(groups, options.random_seed));
        let truth_source = match (&self.rows.gold, self.own_truths) {
            (None, 0) => TruthSource::None,
            (None, _) => TruthSource::Table,
            (Some(gold), 1..) if !gold.is_sheet => TruthSource::Both,
            (Some(_), _) => TruthSource::Labels,
        };
        if let Some(method) = &mut scores.interval_method {
            method.cluster_by.clone_from(&options.cluster_by);
            method.resamples = answers
                .as_ref()
                .map_or(method.resamples, |answers| answers.resamples);
        }
        let confidence_column = self
            .rows
            .columns
            .confidence
            .map(|column| self.rows.table().header()[column].clone());

        let mut notes = self.rows.notes();
        if let Some(rows @ 1..) = answers.as_ref().map(|answers| answers.unanswered) {
            let fate = match options.viewed_question().map(|question| question.kind) {
                Some(Kind::Number { .. }) => "are left out of the scores",
                Some(Kind::Scale) => {
                    "count as wrong in accuracy, and are left out of the other scores"
                }
                _ => "count as wrong",
            };
            notes.push(format!(
                "Rows with gold but no usable answer ({}) {fate}.",
                count(rows)
            ));
        }
        if replaced > 0 {
            notes.push(replaced_note(replaced));
        }
        if self.observer.design.graded
            && self
                .rows
                .columns
                .status
                .or(self.rows.table().column(VOTES_COLUMN))
                .is_none()
        {
            notes.push(
                "The column correct says which rows are right; if it holds gold labels, pass --truth_column correct."
                    .into(),
            );
        }
        if self.observer.design.graded && self.overruled > 0 {
            notes.push(format!(
                "--gold changes the gold label of {}, but the scorer's verdicts stand; labelmill regrade judges anew.",
                counted(self.overruled, "row")
            ));
        }
        let weighted = scores
            .weighting
            .as_ref()
            .map(|weighting| weighting.effective_rows);
        if let Some(worth) = weighted {
            notes.push(format!(
                "The gold labels are an uneven sample, so scores are weighted by samplingProbability; \
                 they are worth about {}.",
                counted(worth.round() as u64, "evenly drawn row")
            ));
        }
        if self.unscored > 0 {
            let reason = if self.rows.is_sheet() {
                "no prediction, or no place in the sample"
            } else if self.observer.design.graded {
                "no verdict from the scorer"
            } else {
                "no prediction"
            };
            notes.push(format!(
                "Not scored: {} with a gold label but {reason}.",
                counted(self.unscored, "row")
            ));
        }
        if options.confidence_from == ConfidenceFrom::Logprobs
            && !scores.calibration.available
            && scores.overall.is_some()
        {
            notes.push(
                "No row has a labelProbability, which --confidence_from logprobs needs; run with --logprobs."
                    .into(),
            );
        }
        scores.warnings.extend(notes);
        self.rows.warn_of_unused();
        Scores {
            label: scores,
            question: options.viewed_question().cloned(),
            answers,
            questions: Vec::new(),
            outcomes: self.outcomes.finish(),
            truth_source,
            group_by: options.group_by.clone(),
            confidence_from: options.confidence_from,
            confidence_column,
        }
    }
}
