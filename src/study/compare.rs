//! Lines up several runs row by row.

use std::path::Path;

use anyhow::{Result, bail, ensure};
use serde::Serialize;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::agreement::rating;
use super::score::{Observer, replaced_note};
use super::{Rows, Run};
use crate::dataset::write_table;
use crate::figures::counted;
use crate::json::{Object, at};
use crate::record::text_hash;
use labelmill_stats::agreement::{Agreement, Alpha};
use labelmill_stats::{Design, FastMap, Names, Observation, Overall, Tally, paired};

/// What `runs` repeats of the stored metrics.
const STORED: [&str; 7] = [
    "cost",
    "elapsed_seconds",
    "elapsed_human",
    "overall_time_seconds",
    "overall_time_human",
    "latency_seconds",
    "rows_per_second",
];

/// The scores of runs on the same rows, and the difference between each two.
#[derive(Clone, Debug, Serialize)]
pub struct ComparisonFigures {
    /// IDs that every run has a score for.
    pub rows: u64,
    /// IDs that every run holds.
    pub common_rows: u64,
    /// Some rows were left out to match the runs.
    pub matched_subset: bool,
    /// `label` or `scorer`.
    pub scored_by: &'static str,
    /// The column of documents.
    pub cluster_by: Option<String>,
    /// In the order given.
    pub runs: Vec<ComparedRun>,
    /// Each two of them.
    pub pairs: Vec<ComparedPair>,
    /// Among all of them.
    pub agreement: Alpha,
    /// What to read before quoting a figure.
    pub warnings: Vec<String>,
}

/// One run of a comparison.
#[derive(Clone, Debug, Serialize)]
pub struct ComparedRun {
    /// Tells it from the others.
    pub name: String,
    /// Where its output is.
    pub path: String,
    /// Who served its model.
    pub provider: Option<String>,
    /// The model that was asked.
    pub model: Option<String>,
    /// A cascade's stronger model.
    pub escalate_model: Option<String>,
    /// Rows that ended in an infrastructure error.
    pub failed: u64,
    #[serde(flatten)]
    /// On the compared rows.
    pub scores: Overall,
    #[serde(flatten)]
    /// The cost and time of the whole run, as its metrics have them.
    pub usage: Object,
}

/// Two runs of a comparison.
#[derive(Clone, Debug, Serialize)]
pub struct ComparedPair {
    /// The name of one.
    pub a: String,
    /// The name of the other.
    pub b: String,
    /// The one that the data show to be more accurate.
    pub winner: Option<String>,
    #[serde(flatten)]
    /// b minus a.
    pub figures: paired::Pair,
}

/// One row in 32 bytes, with what shows it to be the same row in another run.
#[derive(Clone, Copy)]
struct Entry {
    task: u64,
    /// Hashes of the text, and of all the input's cells, which stay equal where only a template differs.
    text: [u32; 2],
    truth: u32,
    prediction: u32,
    /// A place in [`Side::extras`].
    extra: u32,
    sample: u16,
    correct: Option<bool>,
    failed: bool,
}

/// What many rows share: their cluster, unless that is the row itself, and the bits of their weight and score.
type Extra = (Option<u64>, u64, u64);

struct Side {
    run: Run,
    name: String,
    design: Design,
    has_text: bool,
    /// Sorted by task and sample.
    entries: Vec<Entry>,
    extras: Vec<Extra>,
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
        for (place, run) in runs.iter_mut().enumerate() {
            run.options.cluster_by = cluster_by.clone().filter(|_| place == 0);
            (run.options.random_seed, run.options.group_by) = (seed, None);
        }
        let mut labels = Names::default();
        let names = names(&runs);
        let sides = runs
            .into_iter()
            .zip(names)
            .map(|(run, name)| Side::read(run, name, &mut labels));
        let mut found = Self {
            sides: sides.collect::<Result<_>>()?,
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
                    "the ID {} has the gold label {x} in {one} but {y} in {other}; score both against one set with --labels FILE",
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

    /// The scores of each run, and the difference between each two.
    pub fn figures(&self) -> ComparisonFigures {
        let (first, matched) = (&self.sides[0], self.matched());
        let Matched {
            ref failed,
            common,
            lopsided,
            ..
        } = matched;
        let rows = matched.order.len() as u64;
        let runs = self.sides.iter().enumerate().map(|(run, side)| {
            let mut tally = Tally::new(Design {
                unit: side.design.unit.max(first.design.unit),
                ..side.design
            });
            self.scored(&matched, run).for_each(|row| tally.add(&row));
            side.figures(tally.scores(&self.labels), failed[run])
        });
        let compared = if rows > 0 { self.sides.len() } else { 0 };
        let pairs = paired::all_pairs(
            compared,
            |run| self.scored(&matched, run),
            &self.labels,
            Some(first.design.seed),
        );
        let name = |run: usize| self.sides[run].name.clone();
        let pairs = pairs.into_iter().map(|figures| ComparedPair {
            a: name(figures.runs[0]),
            b: name(figures.runs[1]),
            winner: figures.winner().map(name),
            figures,
        });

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
                rows == 0,
                "No row has a gold label, so the runs can agree but none can win; --labels FILE adds some."
                    .into(),
            ),
            (
                !first.design.graded && failed.iter().any(|&rows| rows > 0),
                "Failed rows count as wrong; --resume --retry_errors asks them again.".into(),
            ),
        ];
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
            warnings: notes
                .into_iter()
                .filter_map(|(holds, note)| holds.then_some(note))
                .collect(),
        }
    }

    /// Lists the rows on which the runs differ, in the first run's order, and gives their number.
    pub fn write_disagreements(&self, path: &Path, guard: bool) -> crate::Result<usize> {
        let first = &self.sides[0];
        let mut rows = first.run.rows()?;
        let (texts, shown) = rows.columns.texts();
        let verdicts: Vec<String> = self
            .sides
            .iter()
            .filter(|side| side.design.graded)
            .map(|side| format!("{} correct", side.name))
            .collect();
        let names = self
            .sides
            .iter()
            .map(|side| &side.name)
            .chain(&verdicts)
            .map(String::as_str);
        let header: Vec<&str> = ["ID"]
            .into_iter()
            .chain(texts.iter().copied())
            .chain(["truth"])
            .chain(names)
            .collect();
        let (mut found, mut scratch) = (Vec::new(), String::new());
        while let Some(record) = rows.next()? {
            if first
                .task(record.task())
                .first()
                .is_none_or(|entry| u32::from(entry.sample) != record.sample())
            {
                continue;
            }
            let answers: Vec<_> = self
                .sides
                .iter()
                .map(|side| side.task(record.task()))
                .collect();
            let distinct = |samples: &[Entry]| -> std::collections::BTreeSet<_> {
                samples
                    .iter()
                    .map(|entry| {
                        (
                            entry.prediction,
                            entry.correct.filter(|_| first.design.graded),
                        )
                    })
                    .collect()
            };
            if answers
                .iter()
                .all(|samples| distinct(samples) == distinct(answers[0]))
            {
                continue;
            }
            let text = record.text(&mut scratch);
            let text = &text[shown.clone()];
            let mut cells: Vec<String> = [&[record.id()], text, &[record.truth()]]
                .concat()
                .into_iter()
                .map(Into::into)
                .collect();
            let joined = |samples: &[Entry], cell: &dyn Fn(&Entry) -> String| {
                samples.iter().map(cell).collect::<Vec<_>>().join(" | ")
            };
            cells.extend(
                answers
                    .iter()
                    .map(|samples| joined(samples, &|row| self.labels.text(row.prediction).into())),
            );
            let verdict = |row: &Entry| {
                row.correct
                    .map(|correct| correct.to_string())
                    .unwrap_or_default()
            };
            cells.extend(
                answers
                    .iter()
                    .take(verdicts.len())
                    .map(|samples| joined(samples, &verdict)),
            );
            found.push(cells);
        }
        let count = found.len();
        write_table(path, &header, found, guard)?;
        Ok(count)
    }
}

impl Side {
    fn read(run: Run, name: String, labels: &mut Names) -> Result<Self> {
        let mut rows = Rows::with_repeats(&run.source, &run.options)?;
        let mut observer = Observer::new(&rows, &run.options)?;
        let has_text = rows.columns.layout.is_some();
        let input: Vec<usize> = (0..rows.columns.prediction)
            .filter(|&column| Some(column) != rows.columns.truth)
            .collect();
        let (mut entries, mut from_labels, mut scratch) = (Vec::new(), 0, String::new());
        let (mut extras, mut places) = (Vec::new(), FastMap::<Extra, u32>::default());
        let is_sheet = rows.is_sheet();
        while let Some(record) = rows.next()? {
            from_labels += usize::from(record.is_in_labels() && record.sample() == 0);
            let cells = || {
                input.iter().fold(0, |seed, &column| {
                    xxh3_64_with_seed(record.cell(column).as_bytes(), seed)
                })
            };
            let row = observer.observe(&record, labels);
            let extra = (
                (row.cluster != row.task).then_some(row.cluster),
                row.weight.to_bits(),
                row.score.to_bits(),
            );
            entries.push(Entry {
                task: row.task,
                text: [text_hash(record.text(&mut scratch)) as u32, cells() as u32],
                truth: if is_sheet && !record.is_in_labels() {
                    Names::BLANK
                } else {
                    row.truth
                },
                prediction: row.prediction,
                extra: *places.entry(extra).or_insert_with(|| {
                    extras.push(extra);
                    extras.len() as u32 - 1
                }),
                sample: record.sample().try_into().unwrap_or(u16::MAX),
                correct: row.correct,
                failed: row.failed,
            });
        }
        entries.shrink_to_fit();
        rows.gold
            .iter()
            .for_each(|gold| gold.warn_of_unused(from_labels));
        // Reversed and sorted stably, the last of the rows that share an ID comes first, and stays.
        entries.reverse();
        entries.sort_by_key(|entry| (entry.task, entry.sample));
        let read = entries.len();
        entries.dedup_by_key(|entry| (entry.task, entry.sample));
        if entries.len() < read {
            tracing::warn!(
                "{}: {}",
                run.artifacts.csv.display(),
                replaced_note((read - entries.len()) as u64)
            );
        }
        Ok(Self {
            run,
            name,
            design: Design {
                grouped: false,
                ..observer.design
            },
            has_text,
            entries,
            extras,
        })
    }

    fn tasks(&self) -> impl Iterator<Item = &[Entry]> {
        self.entries.chunk_by(|a, b| a.task == b.task)
    }

    fn task(&self, task: u64) -> &[Entry] {
        let later = &self.entries[self.entries.partition_point(|entry| entry.task < task)..];
        &later[..later.iter().take_while(|entry| entry.task == task).count()]
    }

    fn task_at(&self, start: usize) -> &[Entry] {
        let mut tasks = self.entries[start..].chunk_by(|a, b| a.task == b.task);
        tasks.next().unwrap_or_default()
    }

    fn cluster(&self, entry: &Entry) -> u64 {
        self.extras[entry.extra as usize].0.unwrap_or(entry.task)
    }

    /// For an error message: IDs are kept only as hashes.
    fn id_of(&self, task: u64) -> String {
        let find = || {
            let mut rows = Rows::with_repeats(&self.run.source, &self.run.options).ok()?;
            loop {
                if let Some(id) = rows
                    .next()
                    .ok()?
                    .map(|record| (record.task() == task).then(|| record.id().to_owned()))?
                {
                    return Some(id);
                }
            }
        };
        find().unwrap_or_default()
    }

    fn figures(&self, scores: Overall, failed: u64) -> ComparedRun {
        let stored = &self.run.metrics;
        let text = |path| at(stored, path).as_str().map(str::to_owned);
        ComparedRun {
            name: self.name.clone(),
            path: self.run.place(),
            provider: text("model_details.provider"),
            model: text("model_details.model_requested"),
            escalate_model: text("run_config.escalate_model"),
            failed,
            scores,
            usage: STORED
                .map(|key| (key.into(), at(stored, key).clone()))
                .into_iter()
                .collect(),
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
