//! Lines up several runs row by row.

use std::path::Path;

use anyhow::{Result, bail, ensure};
use serde_json::json;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::agreement::rating;
use super::score::{Observer, replaced_note};
use super::{Rows, Run};
use crate::dataset::write_table;
use crate::figures::counted;
use crate::json::{Object, at, object};
use crate::metrics::agreement::Agreement;
use crate::metrics::{Design, FastMap, Names, Observation, Tally, paired};
use crate::record::text_hash;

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

/// One row, with what shows it to be the same row in another run.
#[derive(Clone, Copy)]
struct Entry {
    row: Observation,
    sample: u32,
    /// Hashes of the text, and of all the input's cells, which stay equal where only a template differs.
    text: Option<[u64; 2]>,
}

struct Side {
    run: Run,
    name: String,
    design: Design,
    /// Sorted by task and sample.
    entries: Vec<Entry>,
}

/// The rows of each run, side by side.
struct Matched {
    /// For each run, the rows that every run has a score for.
    scored: Vec<Vec<Observation>>,
    failed: Vec<u64>,
    /// Tasks that every run holds, that every run has a score for, and that only some have one for.
    common: u64,
    rows: u64,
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
    pub fn new(runs: Vec<Run>, allow_partial: bool) -> Result<Self> {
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
        let mut holders = FastMap::<u64, usize>::default();
        for task in found.sides.iter().flat_map(Side::tasks) {
            *holders.entry(task[0].row.task).or_default() += 1;
        }
        let all = found.sides.len();
        found
            .sides
            .iter_mut()
            .for_each(|side| side.entries.retain(|entry| holders[&entry.row.task] == all));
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
            let Some(theirs) = b.task(mine.row.task).first() else {
                continue;
            };
            shared += 1;
            let id = || a.id_of(mine.row.task);
            if mine
                .text
                .zip(theirs.text)
                .is_some_and(|(x, y)| x[0] != y[0] && x[1] != y[1])
            {
                bail!(
                    "the ID {} has one text in {one} and another in {other}, so these are not runs on the same data",
                    id()
                );
            }
            match [mine, theirs].map(|entry| self.labels.text(entry.row.truth)) {
                [x, y] if x == y => {}
                ["", _] | [_, ""] => gold_in_one = Some(mine.row.task),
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
        let (mut scored, mut lopsided) = (vec![Vec::new(); self.sides.len()], 0);
        let mut failed = vec![0_u64; self.sides.len()];
        let mut tasks: Vec<_> = self.sides.iter().map(Side::tasks).collect();
        let (mut common, mut rows) = (0, 0);
        while let Some(task) = tasks
            .iter_mut()
            .map(Iterator::next)
            .collect::<Option<Vec<_>>>()
        {
            common += 1;
            let is_scored = |entry: &&Entry| entry.row.correct.is_some();
            for (failed, samples) in failed.iter_mut().zip(&task) {
                *failed += samples.iter().filter(|entry| entry.row.failed).count() as u64;
            }
            let judged = task
                .iter()
                .filter(|samples| samples.iter().any(|entry| is_scored(&entry)))
                .count();
            if judged < task.len() {
                lopsided += u64::from(judged > 0);
                continue;
            }
            rows += 1;
            let Observation {
                cluster, weight, ..
            } = task[0][0].row;
            for (kept, samples) in scored.iter_mut().zip(task) {
                kept.extend(samples.iter().filter(is_scored).map(|entry| Observation {
                    cluster,
                    weight,
                    ..entry.row
                }));
            }
        }
        scored
            .iter_mut()
            .for_each(|rows| rows.sort_by_key(|row| (row.cluster, row.task)));
        Matched {
            scored,
            failed,
            common,
            rows,
            lopsided,
        }
    }

    /// Only the difference in accuracy between each two, which is quick even for many runs.
    pub fn accuracy_pairs(&self) -> Vec<paired::Pair> {
        paired::all_pairs(&self.matched().scored, &self.labels, None)
    }

    /// The scores of each run, and the difference between each two.
    pub fn figures(&self) -> Object {
        let first = &self.sides[0];
        let Matched {
            scored,
            failed,
            common,
            rows,
            lopsided,
        } = self.matched();
        let runs = self
            .sides
            .iter()
            .zip(&scored)
            .zip(&failed)
            .map(|((side, rows), &failed)| side.figures(rows, failed, &self.labels));
        let pairs = if rows > 0 {
            paired::all_pairs(&scored, &self.labels, Some(first.design.seed))
        } else {
            Vec::new()
        };
        let pairs = pairs.iter().map(|pair| {
            let name = |run: usize| &self.sides[run].name;
            let mut entry = object(json!({ "a": name(pair.runs[0]), "b": name(pair.runs[1]), "winner": pair.winner().map(name) }));
            entry.extend(object(json!(pair)));
            entry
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
                .map(|task| ratings[task[0].row.prediction as usize])
        });
        object(json!({
            "rows": rows,
            "common_rows": common,
            "matched_subset": self.partial || lopsided > 0,
            "scored_by": if first.design.graded { "scorer" } else { "label" },
            "cluster_by": first.run.options.cluster_by,
            "runs": runs.collect::<Vec<_>>(),
            "pairs": pairs.collect::<Vec<_>>(),
            "agreement": Agreement::among(rated.collect()).figures(),
            "warnings": notes.into_iter().filter_map(|(holds, note)| holds.then_some(note)).collect::<Vec<_>>(),
        }))
    }

    /// Lists the rows on which the runs differ, in the first run's order, and gives their number.
    pub fn write_disagreements(&self, path: &Path, guard: bool) -> Result<usize> {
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
                .is_none_or(|entry| entry.sample != record.sample())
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
                            entry.row.prediction,
                            entry.row.correct.filter(|_| first.design.graded),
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
            let joined = |samples: &[Entry], cell: &dyn Fn(&Observation) -> String| {
                samples
                    .iter()
                    .map(|entry| cell(&entry.row))
                    .collect::<Vec<_>>()
                    .join(" | ")
            };
            cells.extend(
                answers
                    .iter()
                    .map(|samples| joined(samples, &|row| self.labels.text(row.prediction).into())),
            );
            let verdict = |row: &Observation| {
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
        let mut rows = Rows::with_repeats(&run.artifacts.csv, &run.options)?;
        let mut observer = Observer::new(&rows, &run.options)?;
        let has_text = rows.columns.layout.is_some();
        let input: Vec<usize> = (0..rows.columns.prediction)
            .filter(|&column| Some(column) != rows.columns.truth)
            .collect();
        let (mut entries, mut from_labels, mut scratch) = (Vec::new(), 0, String::new());
        while let Some(record) = rows.next()? {
            from_labels += usize::from(record.is_in_labels() && record.sample() == 0);
            let cells = || {
                input.iter().fold(0, |seed, &column| {
                    xxh3_64_with_seed(record.cell(column).as_bytes(), seed)
                })
            };
            let text = has_text.then(|| [text_hash(record.text(&mut scratch)), cells()]);
            entries.push(Entry {
                row: observer.observe(&record, labels),
                sample: record.sample(),
                text,
            });
        }
        rows.gold
            .iter()
            .for_each(|gold| gold.warn_of_unused(from_labels));
        // Reversed and sorted stably, the last of the rows that share an ID comes first, and stays.
        entries.reverse();
        entries.sort_by_key(|entry| (entry.row.task, entry.sample));
        let read = entries.len();
        entries.dedup_by_key(|entry| (entry.row.task, entry.sample));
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
            entries,
        })
    }

    fn tasks(&self) -> impl Iterator<Item = &[Entry]> {
        self.entries.chunk_by(|a, b| a.row.task == b.row.task)
    }

    fn task(&self, task: u64) -> &[Entry] {
        let later = &self.entries[self.entries.partition_point(|entry| entry.row.task < task)..];
        &later[..later
            .iter()
            .take_while(|entry| entry.row.task == task)
            .count()]
    }

    /// For an error message: IDs are kept only as hashes.
    fn id_of(&self, task: u64) -> String {
        let find = || {
            let mut rows = Rows::with_repeats(&self.run.artifacts.csv, &self.run.options).ok()?;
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

    fn figures(&self, rows: &[Observation], failed: u64, labels: &Names) -> Object {
        let stored = &self.run.metrics;
        let mut tally = Tally::new(self.design);
        rows.iter().for_each(|row| {
            tally.add(&Observation {
                group: Names::BLANK,
                ..*row
            })
        });
        let mut figures = object(json!({
            "name": self.name,
            "path": self.run.place(),
            "provider": at(stored, "model_details.provider"),
            "model": at(stored, "model_details.model_requested"),
            "escalate_model": at(stored, "run_config.escalate_model"),
            "failed": failed,
        }));
        figures.extend(tally.scores(labels));
        figures.extend(STORED.map(|key| (key.into(), at(stored, key).clone())));
        figures
    }
}

/// The shortest kind of name that tells the runs apart: file stem, else path.
fn names(runs: &[Run]) -> Vec<String> {
    let kinds: [fn(&Run) -> String; 2] = [
        |run| {
            run.artifacts
                .csv
                .file_stem()
                .unwrap_or_default()
                .to_string_lossy()
                .into()
        },
        Run::place,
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
