//! The bounded part of a run's rows that goes into the page.

use std::collections::{BTreeMap, HashSet};

use anyhow::Result;
use labelmill_codebook::{Kind, Question};
use serde::Serialize;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::compat::stored::Scored;
use crate::record::{Status, nfc};
use crate::study::{Record, Run};
use labelmill_stats::FastMap;

/// The waffle's bounds: a browser is slow with many more squares.
const MAX_TASKS: usize = 2000;
const MAX_SQUARES: usize = 20_000;

/// How much text the page holds.
#[derive(Clone, Copy, Serialize)]
pub struct Caps {
    /// Rows of one cell of the confusion matrix.
    cell: usize,
    /// Rows of one run.
    run: usize,
    /// Of one text or explanation.
    characters: usize,
}

impl Caps {
    /// Many runs share 30,000 rows, so that the file stays small enough to send.
    pub fn for_runs(runs: usize) -> Self {
        Self {
            cell: 25,
            run: (30_000 / runs.max(1)).clamp(100, 2000),
            characters: 600,
        }
    }
}

#[derive(Default, Serialize)]
pub struct Excerpt {
    rows: Vec<ShownRow>,
    trials: Option<Trials>,
    /// The rows whose answer is exactly right.
    right: u64,
    /// Equal for runs with the same IDs and gold labels, in any order. `None` if the output is gone.
    #[serde(skip)]
    pub gold: Option<u64>,
}

#[derive(Serialize)]
struct ShownRow {
    id: String,
    text: [String; 4],
    truth: String,
    prediction: String,
    explanation: String,
    confidence: Option<f64>,
    status: Option<&'static str>,
    right: Option<bool>,
}

impl Excerpt {
    /// `run` has fresh metrics. Without `caps`, no text or ID is kept.
    pub fn read(run: &Run, caps: Option<Caps>) -> Result<Self> {
        let mut rows = run.rows()?;
        let scores = Scored::from(&run.metrics);
        let graded = scores.is_graded();
        let mut sample = caps.map(|caps| Sample::new(run, &scores, caps));
        let samples = scores.samples.k as usize;
        let mut trials = rows
            .columns
            .sample
            .map(|_| Trials::new(samples, caps.is_some()));
        let (mut gold, mut right) = (0_u64, 0);
        while let Some(record) = rows.next()? {
            if record.sample() == 0 && (graded || !record.truth().is_empty()) {
                gold = gold.wrapping_add(xxh3_64_with_seed(
                    nfc(record.truth()).as_bytes(),
                    record.task(),
                ));
            }
            right += u64::from(record.correct() == Some(true));
            if let Some(sample) = &mut sample {
                sample.offer(&record);
            }
            if let Some(trials) = &mut trials {
                trials.add(&record);
            }
        }
        let rows = sample
            .into_iter()
            .flat_map(|sample| sample.cells.into_values().flatten())
            .collect();
        Ok(Self {
            rows,
            trials,
            right,
            gold: Some(gold),
        })
    }
}

/// Which cells lose their last row first: the later ones.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Interest {
    CommonConfusion,
    Wrong,
    Right,
    Unscored,
}

/// The first rows of each cell. When they come to more than the run's cap, every cell's share shrinks.
struct Sample {
    caps: Caps,
    graded: bool,
    common: HashSet<[String; 2]>,
    cells: BTreeMap<(Interest, [String; 2]), Vec<ShownRow>>,
    share: usize,
    kept: usize,
}

impl Sample {
    fn new(run: &Run, scores: &Scored, caps: Caps) -> Self {
        let confusions = scores.top_confusions.iter();
        let common = confusions
            .map(|cell| [cell.truth.clone(), cell.prediction.clone()])
            .collect();
        let is_class = |question: &Question| matches!(question.kind, Kind::Choice | Kind::Scale);
        let graded = scores.is_graded() || !run.viewed_question().is_none_or(is_class);
        // A scorer's run has only three cells: right, wrong and unscored.
        let share = if graded { caps.run / 4 } else { caps.cell };
        Self {
            caps,
            graded,
            common,
            cells: BTreeMap::new(),
            share,
            kept: 0,
        }
    }

    fn offer(&mut self, record: &Record<'_>) {
        let right = record.correct();
        let by_label = right.is_some() && !self.graded;
        let labels = [record.truth(), record.prediction()]
            .map(|label| nfc(if by_label { label } else { "" }).into_owned());
        let interest = match right {
            Some(false) if self.common.contains(&labels) => Interest::CommonConfusion,
            Some(false) => Interest::Wrong,
            Some(true) => Interest::Right,
            None => Interest::Unscored,
        };
        let cell = self.cells.entry((interest, labels)).or_default();
        if cell.len() >= self.share {
            return;
        }
        cell.push(ShownRow::of(record, by_label, self.caps.characters));
        self.kept += 1;
        while self.kept > self.caps.run && self.share > 1 {
            self.share -= 1;
            self.cells
                .values_mut()
                .for_each(|cell| cell.truncate(self.share));
            self.kept = self.cells.values().map(Vec::len).sum();
        }
        if self.kept > self.caps.run {
            self.cells.pop_last();
            self.kept -= 1;
        }
    }
}

impl ShownRow {
    /// Labels that name a cell stay whole.
    fn of(record: &Record<'_>, by_label: bool, most: usize) -> Self {
        let head = |text: &str| match text.char_indices().nth(most) {
            Some((end, _)) => format!("{}…", &text[..end]),
            None => text.to_owned(),
        };
        let tail = |text: &str| match text.char_indices().nth_back(most) {
            Some((start, _)) => format!("…{}", &text[start..]),
            None => text.to_owned(),
        };
        let label = |text| {
            if by_label {
                nfc(text).into_owned()
            } else {
                head(text)
            }
        };
        let mut scratch = String::new();
        let [left, node, right, info] = record.text(&mut scratch);
        Self {
            id: head(record.id()),
            text: [tail(left), head(node), head(right), head(info)],
            truth: label(record.truth()),
            prediction: label(record.prediction()),
            explanation: head(record.explanation()),
            confidence: record.confidence(),
            status: record
                .status()
                .filter(|status| *status != Status::Accept)
                .map(Status::cause),
            right: record.correct(),
        }
    }
}

/// For each of the first tasks, its ID and a letter for each sample.
#[derive(Serialize)]
struct Trials {
    tasks: Vec<(String, String)>,
    total: usize,
    #[serde(skip)]
    places: FastMap<u64, usize>,
    #[serde(skip)]
    samples: usize,
    #[serde(skip)]
    with_ids: bool,
}

impl Trials {
    fn new(samples: usize, with_ids: bool) -> Self {
        Self {
            tasks: Vec::new(),
            total: 0,
            places: FastMap::default(),
            samples: samples.clamp(1, MAX_SQUARES),
            with_ids,
        }
    }

    fn add(&mut self, record: &Record<'_>) {
        let place = *self.places.entry(record.task()).or_insert(self.total);
        if place == self.total {
            self.total += 1;
            if place < MAX_TASKS.min(MAX_SQUARES / self.samples) {
                let id = if self.with_ids {
                    record.id().to_owned()
                } else {
                    format!("Task {}", self.total)
                };
                self.tasks.push((id, "-".repeat(self.samples)));
            }
        }
        let letter = match record.correct() {
            _ if record.status().is_some_and(Status::is_infrastructure_error) => "e",
            Some(true) => "r",
            Some(false) => "w",
            None => "u",
        };
        let sample = record.sample() as usize;
        if let Some((_, letters)) = self.tasks.get_mut(place).filter(|_| sample < MAX_SQUARES) {
            letters.extend(std::iter::repeat_n(
                '-',
                (sample + 1).saturating_sub(letters.len()),
            ));
            letters.replace_range(sample..=sample, letter);
        }
    }
}
