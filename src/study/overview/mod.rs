//! What the dashboard shows of a folder of runs.

mod answers;
mod boards;
mod excerpt;
mod public;
mod stored;

use std::collections::HashSet;
use std::path::{Component, Path};

use anyhow::Result;
use labelmill_codebook::Kind;
use serde::Serialize;
use serde_json::{Value, json};
use tracing::warn;

use self::answers::Answers;
use self::boards::Board;
use self::excerpt::{Caps, Excerpt};
use super::agreement::Facts;
use super::question::NOT_APPLICABLE;
use super::{Run, agreement_of};
use crate::compat::stored::Scored;
use crate::journal::History;
use crate::json::{Object, at, object};
use crate::paths;
use crate::platform::with_slashes;

/// The metrics that the page uses. Nothing else goes in, so a new key cannot leak into a published page.
const SHOWN: &[&str] = &[
    "accuracy",
    "intervals",
    "total_examples",
    "prediction_count",
    "rows_total",
    "calibration_metrics",
    "calibration_bins",
    "risk_coverage",
    "group_by",
    "by_group",
    "by_category",
    "avg_at_k",
    "mean_score",
    "scored_by",
    "pass_at_k",
    "pass_hat_k",
    "outcomes",
    "answered_only",
    "token_usage_totals",
    "elapsed_seconds",
    "latency_seconds",
    "cost",
    "cascade",
    "served_models",
    "warnings",
];
/// Left out where a scorer judges: the "labels" are then whole answers.
const OF_LABELS: &[&str] = &[
    "macro_f1",
    "macro_precision",
    "macro_recall",
    "cohen_kappa",
    "mcc",
    "labels",
    "per_label",
    "confusion_matrix",
    "confusion_matrix_sparse",
];
/// The settings that a page for publishing keeps, besides numbers and switches.
const PUBLIC_SETTINGS: &[&str] = &[
    "provider",
    "model",
    "task_name",
    "task_description",
    "tags",
    "dialect",
    "prompt_layout",
    "reasoning_effort",
    "thinking_level",
    "effort",
    "verbosity",
    "service_tier",
    "scorer",
    "escalate_model",
    "escalate_provider",
];

/// Every run, and how they stand to each other.
#[derive(Serialize)]
pub struct Overview {
    caps: Option<Caps>,
    runs: Vec<Entry>,
    boards: Vec<Board>,
    agreement: Value,
}

#[derive(Serialize)]
struct Entry {
    /// The stem, made unique.
    id: String,
    stem: String,
    task: String,
    /// The question of a codebook that it shows, and what the entries of one run have in common.
    question: Option<String>,
    whole: usize,
    answers: Option<Answers>,
    /// Equal for runs with the same IDs and gold.
    gold: Option<String>,
    provider: String,
    model: String,
    tags: Vec<String>,
    started: Option<String>,
    finished: bool,
    /// How many different settings answered its rows.
    configurations: usize,
    /// Its CSV has been deleted.
    gone: bool,
    /// Where the run was started, which its paths are relative to.
    folder: String,
    output: String,
    files: Vec<Value>,
    config: Object,
    metrics: Object,
    #[serde(skip)]
    scores: Scored,
    #[serde(flatten)]
    excerpt: Excerpt,
    #[serde(skip)]
    run: Run,
}

impl Overview {
    /// Reads the runs, skipping with a warning any that cannot be read. Links start from `page_folder`.
    /// Without `with_rows`, no text, ID, prompt or path of a run is kept.
    pub fn of(runs: Vec<Run>, page_folder: &Path, with_rows: bool) -> Self {
        let caps = with_rows.then(|| Caps::for_runs(runs.len()));
        let read = |(whole, mut run): (usize, Run)| -> Result<Vec<Entry>> {
            if run.artifacts.csv.is_file() {
                run.metrics = run.rescore()?;
            }
            let views = run.with_question_metrics().into_iter();
            views
                .map(|view| Entry::read(view, whole, caps, page_folder))
                .collect()
        };
        let skip = |error: &anyhow::Error| warn!("{error:#}; skipped");
        let mut entries: Vec<Entry> = runs
            .into_iter()
            .enumerate()
            .flat_map(|run| read(run).inspect_err(skip))
            .flatten()
            .collect();
        let mut taken = HashSet::new();
        for entry in &mut entries {
            let numbered = (2..).map(|copy| format!("{} ({copy})", entry.stem));
            let mut names = std::iter::once(entry.stem.clone()).chain(numbered);
            entry.id = names
                .find(|name| taken.insert(name.clone()))
                .unwrap_or_default();
            // The agreement views know a run by its stem.
            entry.stem.clone_from(&entry.id);
            entry.run.artifacts.stem.clone_from(&entry.id);
        }
        let complete = entries
            .iter()
            .filter(|entry| entry.finished && entry.excerpt.gold.is_some());
        let [summary, clusters] =
            agreement_of(&complete.map(|entry| entry.run.clone()).collect::<Vec<_>>());
        let agreement = json!({ "summary": summary, "clusters": clusters });
        Self {
            caps,
            boards: boards::of(&entries),
            runs: entries,
            agreement,
        }
    }

    /// How many runs could be read.
    pub fn run_count(&self) -> usize {
        self.runs.chunk_by(|a, b| a.whole == b.whole).count()
    }
}

impl Entry {
    fn read(mut run: Run, whole: usize, caps: Option<Caps>, page_folder: &Path) -> Result<Self> {
        let excerpt = if run.artifacts.csv.is_file() {
            Excerpt::read(&run, caps)?
        } else {
            stored::add_intervals(&mut run);
            Excerpt::default()
        };
        let question = run.viewed_question().cloned();
        let answers = Answers::of(&run, caps.is_some());
        if let Some(question) = question.as_ref().filter(|_| answers.is_some()) {
            // The page has these in `answers`, and would take them for a choice's.
            let of_labels = ["macro_f1", "per_label"]
                .into_iter()
                .filter(|_| question.kind != Kind::Scale);
            for key in ["accuracy", "by_group"].into_iter().chain(of_labels) {
                run.metrics.shift_remove(key);
            }
            run.metrics
                .insert("total_examples".into(), at(&run.metrics, "scored").clone());
        }
        let named = |name: String| match &question {
            Some(question) => format!("{name}: {}", question.name),
            None => name,
        };
        let finished = stored::is_finished(&mut run);
        let facts = Facts::of(&run.artifacts, &run.metrics).shown;
        let mut config = object(at(&run.metrics, "run_config").clone());
        if caps.is_none() {
            config.retain(|key, value| {
                value.is_number() || value.is_boolean() || PUBLIC_SETTINGS.contains(&&**key)
            });
        }
        let stored = run.stored();
        let labelled = !stored.is_graded();
        let keys = SHOWN.iter().chain(OF_LABELS.iter().filter(|_| labelled));
        let mut metrics = keys
            .filter_map(|&key| Some((key.into(), run.metrics.get(key)?.clone())))
            .collect();
        if caps.is_none() {
            public::remove_text(
                &mut metrics,
                &question.as_ref().map_or(
                    stored.run_config.label_set.as_str().to_owned(),
                    |question| {
                        question
                            .label_names()
                            .chain([NOT_APPLICABLE])
                            .collect::<Vec<_>>()
                            .join(",")
                    },
                ),
            );
        }
        let (folder, output) = caps.map(|_| places(&run)).unwrap_or_default();
        Ok(Self {
            id: String::new(),
            stem: named(facts.run_stem),
            whole,
            answers,
            gold: excerpt.gold.map(|gold| format!("{:x}", gold as u32)),
            question: question.as_ref().map(|question| question.name.clone()),
            task: named(run.task()),
            provider: facts.provider,
            model: facts.model,
            tags: folded_tags(stored.tags()),
            scores: (&run.metrics).into(),
            started: facts.timestamp,
            finished,
            configurations: stored.answered_segments().count(),
            gone: !run.artifacts.csv.is_file(),
            folder,
            output,
            files: caps
                .filter(|_| !run.is_zipped())
                .map(|_| links(&run, page_folder))
                .unwrap_or_default(),
            config,
            metrics,
            excerpt,
            run,
        })
    }
}

/// The folder in which the run was started, if that is known and still there, else this one; and the output as seen
/// from there.
fn places(run: &Run) -> (String, String) {
    let log = &run.artifacts.log;
    let started_in = History::read(log)
        .ok()
        .and_then(|history| history.working_folder);
    let folder = started_in
        .map(|folder| log.with_file_name("").join(folder))
        .filter(|folder| folder.is_dir() && !run.is_bundled());
    let folder = paths::resolved(&folder.unwrap_or_default());
    let csv = if run.artifacts.csv.is_file() {
        paths::resolved(&run.artifacts.csv)
    } else {
        folder.join(run.stored().source_output_csv.as_str())
    };
    let output = if run.is_zipped() {
        run.place()
    } else {
        with_slashes(csv.strip_prefix(&folder).unwrap_or(&csv))
    };
    (with_slashes(&folder), output)
}

/// In lower case, since runs whose tags differ only in case are taken to share them.
fn folded_tags(tags: &[String]) -> Vec<String> {
    let mut folded: Vec<_> = tags.iter().map(|tag| tag.to_lowercase()).collect();
    folded.sort();
    folded.dedup();
    folded
}

fn links(run: &Run, page_folder: &Path) -> Vec<Value> {
    let files = &run.artifacts;
    let chart = |name: &str| files.beside_metrics(&format!("{}{name}.png", run.chart_prefix()));
    let named = [
        ("Output", files.csv.clone()),
        ("Metrics", files.metrics.clone()),
        ("Log", files.log.clone()),
        ("Heatmap", chart("heatmap")),
        ("Reliability diagram", chart("calibration")),
    ];
    let link = |(name, file): (&str, _)| {
        Some(json!({ "name": name, "href": relative_url(page_folder, file)? }))
    };
    named
        .iter()
        .filter_map(|(name, file)| link((name, file.as_path())))
        .collect()
}

/// `None` if the file is missing, or on another drive.
fn relative_url(folder: &Path, file: &Path) -> Option<String> {
    let (folder, file) = (folder.canonicalize().ok()?, file.canonicalize().ok()?);
    let shared = folder
        .components()
        .zip(file.components())
        .take_while(|(a, b)| a == b)
        .count();
    let escape = |&byte: &u8| match byte {
        b'a'..=b'z' | b'A'..=b'Z' | b'0'..=b'9' | b'-' | b'_' | b'.' => {
            char::from(byte).to_string()
        }
        _ => format!("%{byte:02X}"),
    };
    let steps = folder
        .components()
        .skip(shared)
        .map(|_| Component::ParentDir)
        .chain(file.components().skip(shared));
    let steps: Vec<String> = steps
        .map(|step| {
            step.as_os_str()
                .as_encoded_bytes()
                .iter()
                .map(escape)
                .collect()
        })
        .collect();
    (shared > 0).then(|| steps.join("/"))
}
