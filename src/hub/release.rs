//! A released data set, and the rows of a run as the hub sees them.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use labelmill_stats::same_label;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::figures::hex;
use crate::job::{Grading, Job, Scorer, Settings};
use crate::json::{Object, at};
use crate::record::{Status, UNCLASSIFIED};
use crate::scorer::Rule;
use crate::study::Run;

/// The settings of the rules that the hub applies itself.
const RULE_OPTIONS: [&str; 4] = [
    "tolerance",
    "abs_tolerance",
    "rel_tolerance",
    "case_sensitive",
];
/// The column by which a task in a container names its files.
const TASK_DIGEST: &str = "task_digest";

/// A data set under a name and a version.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Release {
    /// As it was given.
    pub name: String,
    /// As it was given.
    pub version: String,
    /// The SHA-256 of every row's ID, text and gold answer, whatever their order.
    pub digest: String,
    /// The rows that are scored.
    pub tasks: usize,
    /// The scorer and its settings, by the names of their options; empty for labels.
    pub scorer: Object,
}

impl Release {
    pub(super) fn of(name: &str, version: &str, run: &Run) -> Result<Self> {
        ensure!(
            !run.is_stopped(),
            "{} is not finished, so it lacks some of the data set's rows",
            run.place()
        );
        let mut scorer = Object::new();
        if let Some(name) = scorer_of(run) {
            scorer.insert("scorer".into(), name.into());
            for option in RULE_OPTIONS {
                let value = &at(&run.metrics, "run_config")[option];
                if !value.is_null() && *value != false {
                    scorer.insert(option.into(), value.clone());
                }
            }
        }
        let tasks = Tasks::read(run, Marking::Reported)?;
        ensure!(
            !tasks.0.is_empty(),
            "{} has no gold answers to rank runs by",
            run.place()
        );
        Ok(Self {
            name: name.to_owned(),
            version: version.to_owned(),
            digest: tasks.digest(),
            tasks: tasks.0.len(),
            scorer,
        })
    }

    /// `NAME@VERSION`.
    pub fn id(&self) -> String {
        format!("{}@{}", self.name, self.version)
    }

    /// The name of its scorer; labels have none.
    pub(super) fn scorer_name(&self) -> Option<&str> {
        self.scorer.get("scorer")?.as_str()
    }

    /// By the release's own settings, never by an upload's.
    pub(super) fn marking(&self) -> Result<Marking> {
        let rules = [Scorer::ExactMatch, Scorer::Numeric, Scorer::MathVerify];
        let Some(name) = self.scorer.get("scorer") else {
            return Ok(Marking::Labels);
        };
        if !Scorer::deserialize(name).is_ok_and(|scorer| rules.contains(&scorer)) {
            return Ok(Marking::Reported);
        }
        let job: Job = Settings::stored(&self.scorer).resolve()?;
        Ok(Grading::rule(&job.grading).map_or(Marking::Reported, Marking::Rule))
    }
}

pub(super) fn scorer_of(run: &Run) -> Option<String> {
    run.stored().run_config.scorer.owned()
}

/// How the hub decides whether a row is right.
#[derive(Clone, Copy)]
pub(super) enum Marking {
    Labels,
    Rule(Rule),
    /// A judge, a program or a container decided, and the hub runs none of them.
    Reported,
}

#[derive(Default)]
pub(super) struct Task {
    /// The index of each sample that it has.
    pub samples: Vec<u32>,
    pub right: u32,
    /// Samples that ended in an error or were never scored. They count as wrong.
    pub errors: u32,
}

/// The scored rows of a run, by the hash of their ID, text and gold answer.
pub(super) struct Tasks(pub BTreeMap<[u8; 32], Task>);

impl Tasks {
    pub fn read(run: &Run, marking: Marking) -> Result<Self> {
        let (mut rows, mut scratch) = (run.rows()?, String::new());
        let (mut tasks, files) = (BTreeMap::new(), rows.table().column(TASK_DIGEST));
        let needs_gold = scorer_of(run).as_deref() != Some("command");
        while let Some(row) = rows.next()? {
            let (gold, answer) = (row.truth(), row.prediction());
            if needs_gold && gold.is_empty() || row.lacks_text() {
                continue;
            }
            let mut hash = Sha256::new();
            let own = [row.id(), gold, files.map_or("", |column| row.cell(column))];
            for part in own.into_iter().chain(row.text(&mut scratch)) {
                hash.update((part.len() as u64).to_be_bytes());
                hash.update(part);
            }
            let failed = row.status().is_some_and(Status::is_infrastructure_error);
            let has_answer =
                !answer.is_empty() && (answer != UNCLASSIFIED || row.status().is_none());
            let is_right = match marking {
                _ if failed => None,
                Marking::Labels => Some(same_label(gold, answer)),
                Marking::Rule(rule) => Some(has_answer && rule.grade(gold, answer).correct),
                Marking::Reported => row.correct(),
            };
            let task: &mut Task = tasks.entry(hash.finalize().into()).or_default();
            task.samples.push(row.sample());
            task.right += u32::from(is_right == Some(true));
            task.errors += u32::from(is_right.is_none());
        }
        Ok(Self(tasks))
    }

    pub fn digest(&self) -> String {
        let mut hash = Sha256::new();
        self.0.keys().for_each(|row| hash.update(row));
        hex(&hash.finalize())
    }
}
