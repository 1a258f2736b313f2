//! Lines up several runs row by row.

mod answers;
mod disagreements;
mod results;
mod side;

use anyhow::{Result, bail, ensure};
use labelmill_codebook::Question;
use labelmill_stats::agreement::Agreement;
use labelmill_stats::unknown::excludes_zero;
use labelmill_stats::{Design, Names, Observation, Tally, paired};

pub use self::answers::{AnswerFigures, AnswerPair, AnswerRun};
pub use self::disagreements::write_disagreements;
pub use self::results::{ComparedPair, ComparedRun, ComparisonFigures};
use self::side::Side;
use super::Run;
use super::agreement::rating;
use super::skipped::Skipped;
use crate::figures::counted;

/// A comparison for each question that all the runs have. With `allow_partial`, of the rows that they share.
pub fn compare(runs: &[Run], allow_partial: bool) -> crate::Result<Vec<Comparison>> {
    if runs.iter().all(|run| run.codebook().is_none()) {
        return Ok(vec![Comparison::new(runs.to_vec(), allow_partial)?]);
    }
    let (mut found, mut failures) = (Vec::new(), Vec::new());
    for view in runs[0].by_question() {
        match runs.iter().map(|run| run.alike(&view)).collect() {
            Ok(views) => found.push(Comparison::new(views, allow_partial)?),
            Err(error) => failures.push(error),
        }
    }
    if found.is_empty() {
        return Err(failures.remove(0));
    }
    failures
        .iter()
        .for_each(|error| tracing::warn!("a question is left out: {error}"));
    Ok(found)
}

/// The tasks that every run has a score for.
struct Matched {
    /// For each run, where each task starts among its entries.
    starts: Vec<Vec<u32>>,
    /// Those tasks, by cluster.
    order: Vec<u32>,
    failed: Vec<u64>,
    /// Tasks that every run holds, and that only some have a score for.
    common: u64,
    lopsided: u64,
}

/// Runs that hold the same rows.
pub struct Comparison {
    sides: Vec<Side>,
    /// Those of the first run, whose weights also hold for all.
    skipped: Skipped,
    labels: Names,
    /// Rows that not every run holds, or has a gold label for, were left out.
    partial: bool,
}

impl Comparison {
    /// Reads two or more runs. With `allow_partial`, keeps the rows that they share.
    pub fn new(runs: Vec<Run>, allow_partial: bool) -> crate::Result<Self> {
        crate::OrKind::or_kind(Self::read(runs, allow_partial), crate::ErrorKind::Input)
    }

    fn read(mut runs: Vec<Run>, allow_partial: bool) -> Result<Self> {
        // One design for all, or their intervals could not be set side by side.
        let cluster_by = runs.iter().find_map(|run| run.options.cluster_by.clone());
        let seed = runs.first().map_or(0, |run| run.options.random_seed);
        // No run is scored on rows that any of them was tuned on.
        let mut tuned_on: Vec<u64> = runs
            .iter()
            .flat_map(|run| run.options.tuned_on.clone())
            .collect();
        tuned_on.sort_unstable();
        for (place, run) in runs.iter_mut().enumerate() {
            run.options.tuned_on.clone_from(&tuned_on);
            run.options.cluster_by = cluster_by.clone().filter(|_| place == 0);
            (run.options.random_seed, run.options.group_by) = (seed, None);
        }
        let mut labels = Names::default();
        let names = names(&runs);
        let (mut sides, mut skipped) = (Vec::new(), Skipped::default());
        for (run, name) in runs.into_iter().zip(names) {
            let (side, rows) = Side::read(run, name, &mut labels)?;
            if sides.is_empty() {
                skipped = Skipped::find(&side.run.source, &side.run.options, &rows)?;
            }
            sides.push(side);
        }
        let mut found = Self {
            sides,
            skipped,
            labels,
            partial: false,
        };
        ensure!(
            found.sides.len() > 1,
            "there is only one run; compare needs two or more"
        );
        for side in &found.sides[1..] {
            found.partial |= found.check(&found.sides[0], side, allow_partial)?;
        }
        if found.partial {
            let is_common =
                |task: &u64| found.sides.iter().all(|side| !side.task(*task).is_empty());
            let common: Vec<u64> = found.sides[0]
                .tasks()
                .map(|task| task[0].task)
                .filter(is_common)
                .collect();
            for side in &mut found.sides {
                side.entries
                    .retain(|entry| common.binary_search(&entry.task).is_ok());
            }
        }
        ensure!(
            !found.sides[0].entries.is_empty(),
            "the runs have no row in common"
        );
        Ok(found)
    }

    /// Whether `b` differs from `a` in a way that `allow_partial` excuses.
    fn check(&self, a: &Side, b: &Side, allow_partial: bool) -> Result<bool> {
        let (one, other) = (a.run.artifacts.csv.display(), b.run.artifacts.csv.display());
        let [x, y] = [a, b].map(|side| side.run.scorer());
        ensure!(
            a.design.graded == b.design.graded && (x == y || x.is_null() || y.is_null()),
            "{one} and {other} were not judged by the same scorer; give them the same one with labelmill regrade"
        );
        let (mut shared, mut gold_in_one) = (0, None);
        for mine in a.tasks().map(|task| &task[0]) {
            let Some(theirs) = b.task(mine.task).first() else {
                continue;
            };
            shared += 1;
            let id = || a.id_of(mine.task);
            if a.has_text
                && b.has_text
                && mine.text[0] != theirs.text[0]
                && mine.text[1] != theirs.text[1]
            {
                bail!(
                    "the ID {} has one text in {one} and another in {other}, so these are not runs on the same data",
                    id()
                );
            }
            match [mine, theirs].map(|entry| self.labels.text(entry.truth)) {
                [x, y] if x == y => {}
                ["", _] | [_, ""] => gold_in_one = Some(mine.task),
                [x, y] => bail!(
                    "the ID {} has the gold label {x} in {one} but {y} in {other}; score both against one set with --gold FILE",
                    id()
                ),
            }
        }
        let sizes = [a, b].map(|side| side.tasks().count());
        let problem = match gold_in_one {
            _ if sizes != [shared; 2] => format!(
                "{one} has {} IDs and {other} has {}, of which {shared} are in both",
                sizes[0], sizes[1]
            ),
            Some(task) => {
                format!(
                    "the ID {} has a gold label in only one of {one} and {other}",
                    a.id_of(task)
                )
            }
            None => return Ok(false),
        };
        ensure!(
            allow_partial,
            "{problem}; --allow_partial compares the rows that they share"
        );
        Ok(true)
    }

    fn matched(&self) -> Matched {
        let sides = self.sides.len();
        let mut found = Matched {
            starts: vec![Vec::new(); sides],
            order: Vec::new(),
            failed: vec![0; sides],
            common: 0,
            lopsided: 0,
        };
        let mut next = vec![0; sides];
        while next[0] < self.sides[0].entries.len() {
            let tasks = || {
                self.sides
                    .iter()
                    .zip(&next)
                    .map(|(side, &start)| side.task_at(start))
            };
            let judged = tasks()
                .filter(|samples| samples.iter().any(|entry| entry.correct.is_some()))
                .count();
            found.common += 1;
            found.lopsided += u64::from(0 < judged && judged < sides);
            for (run, side) in self.sides.iter().enumerate() {
                let samples = side.task_at(next[run]);
                found.failed[run] += samples.iter().filter(|entry| entry.failed).count() as u64;
                found.starts[run].extend((judged == sides).then_some(next[run] as u32));
                next[run] += samples.len();
            }
        }
        let first = &self.sides[0];
        found.order = (0..found.starts[0].len() as u32).collect();
        found.order.sort_by_key(|&task| {
            first.cluster(&first.entries[found.starts[0][task as usize] as usize])
        });
        found
    }

    /// A run's scored rows by cluster and task. Clusters and weights are the first run's.
    fn scored<'a>(
        &'a self,
        matched: &'a Matched,
        run: usize,
    ) -> impl Iterator<Item = Observation> + 'a {
        let (first, side) = (&self.sides[0], &self.sides[run]);
        matched.order.iter().flat_map(move |&task| {
            let start = |run: usize| matched.starts[run][task as usize] as usize;
            let lead = &first.entries[start(0)];
            let samples = side.task_at(start(run)).iter();
            samples
                .filter(|entry| entry.correct.is_some())
                .map(move |entry| Observation {
                    task: entry.task,
                    cluster: first.cluster(lead),
                    group: Names::BLANK,
                    truth: entry.truth,
                    prediction: entry.prediction,
                    correct: entry.correct,
                    failed: entry.failed,
                    score: f64::from_bits(side.extras[entry.extra as usize].2),
                    confidence: None,
                    weight: f64::from_bits(first.extras[lead.extra as usize].1),
                })
        })
    }

    /// Only the difference in accuracy between each two, which is quick even for many runs.
    pub fn accuracy_pairs(&self) -> Vec<paired::Pair> {
        let matched = self.matched();
        paired::all_pairs(
            self.sides.len(),
            |run| self.scored(&matched, run),
            &self.labels,
            None,
        )
    }

    /// The question of a codebook that the runs are compared on.
    pub fn question(&self) -> Option<&Question> {
        self.sides[0].run.viewed_question()
    }

    fn notes(&self, matched: &Matched) -> Vec<String> {
        let Matched {
            ref failed,
            common,
            lopsided,
            ..
        } = *matched;
        let (first, rows) = (&self.sides[0], matched.order.len());
        let notes = [
            (
                self.partial,
                format!(
                    "The runs do not hold the same rows; only the {} that they share count.",
                    counted(common, "row")
                ),
            ),
            (
                lopsided > 0,
                format!("Left out: {} that not every run has a score for.", counted(lopsided, "row")),
            ),
            (
                !first.run.options.tuned_on.is_empty(),
                "Rows that a codebook was tuned on are not scored.".into(),
            ),
            (
                rows == 0,
                "No row has a gold label, so the runs can agree but none can win; --gold FILE adds some."
                    .into(),
            ),
            (
                !first.design.graded && failed.iter().any(|&rows| rows > 0),
                "Failed rows count as wrong; --resume --retry_errors asks them again.".into(),
            ),
        ];
        notes
            .into_iter()
            .filter_map(|(holds, note)| holds.then_some(note))
            .chain(self.skipped.note())
            .collect()
    }

    /// The scores of each run, and the difference between each two.
    pub fn figures(&self) -> ComparisonFigures {
        let (first, matched) = (&self.sides[0], self.matched());
        let Matched {
            ref failed,
            common,
            lopsided,
            ..
        } = matched;
        let (rows, unknown) = (matched.order.len() as u64, self.skipped.share());
        let runs = self.sides.iter().enumerate().map(|(run, side)| {
            let mut tally = Tally::new(Design {
                unit: side.design.unit.max(first.design.unit),
                ..side.design
            });
            self.scored(&matched, run).for_each(|row| tally.add(&row));
            let mut scores = tally.scores(&self.labels);
            scores.intervals.allow_for(unknown);
            side.figures(scores, failed[run])
        });
        let compared = if rows > 0 { self.sides.len() } else { 0 };
        let pairs = paired::all_pairs(
            compared,
            |run| self.scored(&matched, run),
            &self.labels,
            Some(first.design.seed),
        );
        let name = |run: usize| self.sides[run].name.clone();
        let pairs = pairs.into_iter().map(|mut figures| {
            figures.allow_for(unknown);
            let is_settled = unknown == 0.0 || excludes_zero(figures.interval);
            ComparedPair {
                a: name(figures.runs[0]),
                b: name(figures.runs[1]),
                winner: figures.winner().filter(|_| is_settled).map(name),
                figures,
            }
        });

        let ratings: Vec<_> = (0..)
            .map_while(|label| self.labels.get(label))
            .map(rating)
            .collect();
        let rated = self.sides.iter().map(|side| {
            side.tasks()
                .map(|task| ratings[task[0].prediction as usize])
        });
        ComparisonFigures {
            rows,
            common_rows: common,
            matched_subset: self.partial || lopsided > 0,
            scored_by: if first.design.graded {
                "scorer"
            } else {
                "label"
            },
            cluster_by: first.run.options.cluster_by.clone(),
            runs: runs.collect(),
            pairs: pairs.collect(),
            agreement: Agreement::among(rated.collect()).alpha,
            warnings: self.notes(&matched),
        }
    }
}

/// The shortest kind of name that tells the runs apart: file stem, else path, else column.
fn names(runs: &[Run]) -> Vec<String> {
    let kinds: [fn(&Run) -> String; 3] = [
        |run| {
            run.artifacts
                .csv
                .file_stem()
                .unwrap_or_default()
                .to_string_lossy()
                .into()
        },
        Run::place,
        |run| run.options.prediction_column.clone().unwrap_or_default(),
    ];
    let distinct = |names: &Vec<String>| {
        names.iter().collect::<std::collections::HashSet<_>>().len() == names.len()
    };
    let numbered = || {
        runs.iter()
            .zip(1..)
            .map(|(run, place)| format!("{} ({place})", kinds[0](run)))
            .collect()
    };
    kinds
        .iter()
        .map(|kind| runs.iter().map(kind).collect())
        .find(distinct)
        .unwrap_or_else(numbered)
}
