//! One run of a comparison, held in memory.

use anyhow::Result;
use labelmill_stats::{Design, FastMap, Names, Overall};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::ComparedRun;
use crate::json::at;
use crate::record::text_hash;
use crate::study::pass::Observer;
use crate::study::score::replaced_note;
use crate::study::{Rows, Run};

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

/// One row in 32 bytes, with what shows it to be the same row in another run.
#[derive(Clone, Copy)]
pub struct Entry {
    pub task: u64,
    /// Hashes of the text, and of all the input's cells, which stay equal where only a template differs.
    pub text: [u32; 2],
    pub truth: u32,
    pub prediction: u32,
    /// A place in [`Side::extras`].
    pub extra: u32,
    pub sample: u16,
    pub correct: Option<bool>,
    pub failed: bool,
}

/// What many rows share: their cluster, unless that is the row itself, and the bits of their weight and score.
pub type Extra = (Option<u64>, u64, u64);

pub struct Side {
    pub run: Run,
    pub name: String,
    pub design: Design,
    pub has_text: bool,
    /// Sorted by task and sample.
    pub entries: Vec<Entry>,
    pub extras: Vec<Extra>,
}

impl Side {
    /// Also gives the reader, at the end of its table.
    pub fn read(run: Run, name: String, labels: &mut Names) -> Result<(Self, Rows)> {
        run.options.refuse_outdated()?;
        let mut rows = Rows::with_repeats(&run.source, &run.options)?;
        let mut observer = Observer::new(&rows, &run.options)?;
        let has_text = rows.columns.layout.is_some();
        let input: Vec<usize> = (0..rows.columns.first_result)
            .filter(|&column| Some(column) != rows.columns.truth)
            .collect();
        let (mut entries, mut scratch) = (Vec::new(), String::new());
        let (mut extras, mut places) = (Vec::new(), FastMap::<Extra, u32>::default());
        let is_sheet = rows.is_sheet();
        while let Some(record) = rows.next()? {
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
        rows.warn_of_unused();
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
        let side = Self {
            run,
            name,
            design: Design {
                grouped: false,
                ..observer.design
            },
            has_text,
            entries,
            extras,
        };
        Ok((side, rows))
    }

    pub fn tasks(&self) -> impl Iterator<Item = &[Entry]> {
        self.entries.chunk_by(|a, b| a.task == b.task)
    }

    pub fn task(&self, task: u64) -> &[Entry] {
        let later = &self.entries[self.entries.partition_point(|entry| entry.task < task)..];
        &later[..later.iter().take_while(|entry| entry.task == task).count()]
    }

    pub fn task_at(&self, start: usize) -> &[Entry] {
        let mut tasks = self.entries[start..].chunk_by(|a, b| a.task == b.task);
        tasks.next().unwrap_or_default()
    }

    pub fn cluster(&self, entry: &Entry) -> u64 {
        self.extras[entry.extra as usize].0.unwrap_or(entry.task)
    }

    /// For an error message: IDs are kept only as hashes.
    pub fn id_of(&self, task: u64) -> String {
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

    pub fn figures(&self, scores: Overall, failed: u64) -> ComparedRun {
        let stored = &self.run.metrics;
        let run = self.run.stored();
        ComparedRun {
            name: self.name.clone(),
            path: self.run.place(),
            provider: run.model_details.provider.owned(),
            model: run.model_details.model_requested.owned(),
            escalate_model: run.run_config.escalate_model.owned(),
            failed,
            scores,
            usage: STORED
                .map(|key| (key.into(), at(stored, key).clone()))
                .into_iter()
                .collect(),
        }
    }
}
