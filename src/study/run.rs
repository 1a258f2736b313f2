//! One finished output with its stored metrics.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use tracing::warn;

use super::columns::has_questions;
use super::files::{Files, NamedFile, locate_output, log_of, places};
use super::find::first_line_names;
use super::options::stored_options;
use super::score::{Scores, score};
use super::{Rows, ScoreOptions, vote};
use crate::bundle::{Bundle, Member};
use crate::compat::metrics::rescored;
use crate::compat::stored::Metrics;
use crate::dataset::Source;
use crate::json::{Object, at};
use crate::paths::{self, Artifacts};
use crate::{ErrorKind, OrKind};

/// How the name of every metrics file ends. Ours have another `_` before it.
pub(super) const METRICS_SUFFIX: &str = "_metrics.json";
/// How many regradings of a regrading are followed back.
const MAX_REGRADES: usize = 4;

/// An output of labelmill or dhAIBench, or any other table of predictions.
#[derive(Clone, Debug)]
pub struct Run {
    /// Its rows.
    pub(crate) source: Source,
    pub(crate) artifacts: Artifacts,
    /// As stored; empty if there are none.
    pub metrics: Object,
    /// As the run was scored. Change them to read it otherwise.
    pub(crate) options: ScoreOptions,
    /// The sheets that its gold labels were combined from, if there were several.
    pub(super) combined: Option<super::CombinedLabels>,
    /// The bundle that it is read from, and its files there.
    pub(super) bundle: Option<(Arc<Bundle>, Member)>,
}

/// The size and cost of a run.
#[derive(Clone, Copy, Debug)]
pub struct RunCounts {
    /// The rows that have an answer.
    pub rows: u64,
    /// Those of them that failed through no fault of the model's.
    pub errors: u64,
    /// In dollars, if it is known.
    pub cost_usd: Option<f64>,
}

impl Run {
    /// Opens an output by its table, or by its metrics file.
    pub fn open(path: &Path, data_root: Option<&Path>) -> crate::Result<Self> {
        Self::read(path, data_root).or_kind(ErrorKind::Input)
    }

    /// Any table of predictions, from a file or from memory, with nothing known of how it was made.
    pub fn from_table(source: impl Into<Source>) -> Self {
        let source = source.into();
        let artifacts = Artifacts::beside(source.name());
        Self {
            source,
            ..Self::new(artifacts, Object::new())
        }
    }

    /// The file that holds its rows, or what messages call rows in memory.
    pub fn output(&self) -> &Path {
        self.source.name()
    }

    /// The file of gold labels that it is scored with.
    pub fn labels_path(&self) -> Option<&Path> {
        self.options.labels.as_ref()?.path()
    }

    /// The files that reading it opens.
    pub fn files(&self) -> impl Iterator<Item = &Path> {
        let own = [
            &self.artifacts.csv,
            &self.artifacts.metrics,
            &self.artifacts.log,
        ];
        own.into_iter()
            .map(PathBuf::as_path)
            .chain(self.labels_path())
            .chain(self.combined.iter().flat_map(super::CombinedLabels::files))
    }

    /// Whether it has rows left to do.
    pub fn is_stopped(&self) -> bool {
        self.stored().is_stopped()
    }

    /// What its metrics say of it.
    pub(crate) fn stored(&self) -> Metrics {
        (&self.metrics).into()
    }

    /// Tells it from other runs of the same name, and stays when it is resumed, copied or bundled.
    pub fn id(&self) -> String {
        let stored = self.stored();
        let started = stored.first_prompt_timestamp.as_str();
        let output = stored
            .source_output_csv
            .owned()
            .unwrap_or_else(|| self.place());
        format!(
            "{:016x}",
            xxhash_rust::xxh3::xxh3_64(format!("{started} {output}").as_bytes())
        )
    }

    /// Scores its rows.
    pub fn score(&self) -> crate::Result<Scores> {
        score(&self.source, &self.options).or_kind(ErrorKind::Input)
    }

    /// Records in `metrics` which files it was scored from.
    pub(crate) fn note_files(&self, metrics: &mut Object) {
        let named = |file: &Path| NamedFile::new(&self.artifacts, file);
        let files = Files {
            output: named(&self.artifacts.csv),
            input: self.input().as_deref().and_then(named),
            labels: self.labels_path().and_then(named),
        };
        metrics.insert("files".into(), serde_json::json!(files));
    }

    fn read(path: &Path, root_flag: Option<&Path>) -> Result<Self> {
        let kind = fs::metadata(path).with_context(|| format!("cannot read {}", path.display()))?;
        ensure!(
            !kind.is_dir(),
            "{} is a folder; name the output CSV of a run",
            path.display()
        );
        if is_metrics_file(path) {
            return Self::from_metrics(path);
        }
        if let Some(store) = paths::store_of_export(path).filter(|store| store.is_file()) {
            // The rows are the export's, which a person may have corrected.
            let mut run = Self::read(&store, root_flag)?;
            (run.source, run.options.table.ours) = (path.into(), false);
            return Ok(run);
        }
        let mut artifacts = Artifacts::locate(path, root_flag);
        let beside = ["_", ""]
            .map(|gap| path.with_file_name(format!("{}{gap}{METRICS_SUFFIX}", artifacts.stem)));
        let mut metrics = Object::new();
        if let Some(stored) = [artifacts.metrics.clone()]
            .into_iter()
            .chain(beside)
            .find(|stored| stored.is_file())
        {
            metrics = read_metrics(&stored)
                .inspect_err(|error| warn!("{error:#}; going by the rows alone"))
                .unwrap_or_default();
            let described = Files::of(&metrics)
                .and_then(|files| files.output)
                .map(|file| file.place(&stored));
            if described.is_some_and(|other| {
                other.is_file() && paths::resolved(&other) != paths::resolved(path)
            }) {
                // These are the metrics of another output of the same name.
                return Ok(Self::from_table(path));
            }
            artifacts.metrics = stored;
        }
        let mut run = Self::new(artifacts, metrics);
        if run.metrics.is_empty() {
            run.recall_options(root_flag)?;
        }
        Ok(run)
    }

    /// For a table with no metrics: finds how its run was to be read, with its gold, clusters and codebook.
    fn recall_options(&mut self, root_flag: Option<&Path>) -> Result<()> {
        let header = first_line_names(self.output());
        if let Some(output) = vote::output_of(self.output()).filter(|output| output.is_file()) {
            self.options = vote::options(&Self::read(&output, root_flag)?.options);
        } else if has_questions(&header) {
            self.fill_from_log()?;
        } else if header.iter().any(|name| name == "validatorStatus") {
            let mut logged = self.clone();
            logged.fill_from_log()?;
            self.options = logged.options;
        }
        Ok(())
    }

    /// The run that a metrics file describes. Its CSV may be gone.
    pub(super) fn from_metrics(path: &Path) -> Result<Self> {
        let metrics = read_metrics(path)?;
        let csv = locate_output(
            path,
            Metrics::from(&metrics).source_output_csv.as_str(),
            Files::of(&metrics).as_ref(),
        );
        let (stem, log) = (stem_of(path), log_of(path));
        Ok(Self::new(
            Artifacts {
                csv,
                log,
                metrics: path.to_owned(),
                stem,
            },
            metrics,
        ))
    }

    /// A run whose metrics are at hand.
    pub(crate) fn new(artifacts: Artifacts, mut metrics: Object) -> Self {
        // dhAIBench measures only to the start of the last call.
        for (ours, theirs) in [
            ("elapsed_seconds", "overall_time_seconds"),
            ("elapsed_human", "overall_time_human"),
        ] {
            if let (true, Some(time)) = (at(&metrics, ours).is_null(), metrics.get(theirs).cloned())
            {
                metrics.insert(ours.into(), time);
            }
        }
        Self {
            source: (&artifacts.csv).into(),
            options: stored_options(&artifacts, &metrics),
            artifacts,
            metrics,
            combined: None,
            bundle: None,
        }
    }

    /// Whether it is read from a bundle.
    pub fn is_bundled(&self) -> bool {
        self.bundle.is_some()
    }

    /// Whether its files are unpacked from a zip, and gone when this process ends.
    pub fn is_zipped(&self) -> bool {
        self.bundle
            .as_ref()
            .is_some_and(|(bundle, _)| bundle.is_zipped())
    }

    /// Where its output is, as the user would say it.
    pub fn place(&self) -> String {
        let in_bundle = self
            .bundle
            .as_ref()
            .map(|(bundle, member)| bundle.path.join(&member.output));
        paths::stored(in_bundle.as_ref().unwrap_or(&self.artifacts.csv))
    }

    /// Where its harness worked; for a regraded result, where that of its source did.
    pub fn workspaces(&self) -> Option<PathBuf> {
        let mut run = self.clone();
        for _ in 0..MAX_REGRADES {
            let folder = paths::names::workspaces(&run.artifacts.csv);
            if folder.is_dir() {
                return Some(folder);
            }
            let source = run
                .stored()
                .run_config
                .regraded_from
                .owned()
                .filter(|_| run.bundle.is_none())?;
            run = Self::open(
                &places(&run.artifacts.metrics, &source, None, "output").next()?,
                None,
            )
            .ok()?;
        }
        None
    }

    /// A file that its settings name, if that can still be found. A bundle's runs name none outside it.
    pub(super) fn named_file(&self, stored: &str) -> Option<PathBuf> {
        self.find(stored, None)
    }

    fn find(&self, stored: &str, named: Option<&NamedFile>) -> Option<PathBuf> {
        let is_inside = |path: &PathBuf| {
            self.bundle.as_ref().is_none_or(|(bundle, _)| {
                paths::resolved(path).starts_with(paths::resolved(&bundle.folder))
            })
        };
        // What a run was made from is never its output, though the two may have one name.
        let is_fit = |path: &PathBuf| {
            is_inside(path) && paths::resolved(path) != paths::resolved(&self.artifacts.csv)
        };
        places(&self.artifacts.metrics, stored, named, "input").find(is_fit)
    }

    /// Its task's name: as given, else what its stem starts with.
    pub fn task(&self) -> String {
        let from_stem = self.artifacts.stem.split("__").next().unwrap_or_default();
        self.stored().task_name().unwrap_or(from_stem).to_owned()
    }

    /// `metrics` as an entry in a list of runs, after its `name` and `task`.
    pub fn listed(&self, metrics: Object) -> Object {
        let names = [
            ("name", self.artifacts.stem.clone()),
            ("task", self.task()),
            ("id", self.id()),
        ];
        names
            .into_iter()
            .map(|(key, name)| (key.to_owned(), name.into()))
            .chain(metrics)
            .collect()
    }

    /// What its metrics say of its rows and cost, if it has metrics.
    pub fn counts(&self) -> Option<RunCounts> {
        let stored = self.stored();
        Some(RunCounts {
            rows: stored.prediction_count?,
            errors: stored.outcomes.errors.0.iter().map(|(_, rows)| rows).sum(),
            cost_usd: stored.cost.usd,
        })
    }

    /// What judged its answers; null if labels are simply compared.
    pub fn scorer(&self) -> &serde_json::Value {
        self.metrics
            .get("scorer")
            .unwrap_or_else(|| at(&self.metrics, "run_config.scorer"))
    }

    /// Its input, if that can still be found.
    pub(super) fn input(&self) -> Option<PathBuf> {
        if let Some((bundle, member)) = &self.bundle {
            return bundle.checked(member.input.as_ref()?).ok();
        }
        let metrics = self.stored();
        let stored = metrics.source_input_csv.get().or(metrics
            .run_config
            .input
            .first()
            .map(String::as_str))?;
        self.find(
            stored,
            Files::of(&self.metrics)
                .and_then(|files| files.input)
                .as_ref(),
        )
    }

    /// Its rows; of those that share an ID and sample, the last.
    pub(crate) fn rows(&self) -> Result<Rows> {
        Rows::open(&self.source, &self.options)
    }

    /// The whole metrics object: what the log gave as stored, and the scores anew from the rows.
    pub fn rescore(&self) -> crate::Result<Object> {
        let mut metrics = rescored(self.metrics.clone(), self.score()?);
        metrics
            .entry("source_output_csv")
            .or_insert_with(|| paths::stored(&self.artifacts.csv).into());
        let stored_labels = || stored_options(&self.artifacts, &self.metrics).labels;
        if let Some(labels) = self
            .labels_path()
            .filter(|&labels| stored_labels().is_none_or(|stored| stored.path() != Some(labels)))
        {
            metrics.insert("source_labels_csv".into(), paths::stored(labels).into());
        }
        Ok(metrics)
    }
}

pub(super) fn is_metrics_file(path: &Path) -> bool {
    path.file_name()
        .is_some_and(|name| name.to_string_lossy().ends_with(METRICS_SUFFIX))
}

pub(super) fn stem_of(metrics: &Path) -> String {
    let name = metrics.file_name().unwrap_or_default().to_string_lossy();
    let stem = name.strip_suffix(METRICS_SUFFIX).unwrap_or(&name);
    stem.strip_suffix('_').unwrap_or(stem).to_owned()
}

pub(super) fn read_metrics(path: &Path) -> Result<Object> {
    let read = || -> Result<Object> {
        ensure!(path.is_file(), "it is not a file");
        let text = fs::read_to_string(path)?;
        let metrics: Object = serde_json::from_str(text.trim_start_matches('\u{feff}'))?;
        let known = [
            "source_output_csv",
            "model_details",
            "accuracy",
            "prediction_count",
        ];
        ensure!(
            known.iter().any(|key| metrics.contains_key(*key)),
            "it holds no metrics of a run"
        );
        Ok(metrics)
    };
    read().with_context(|| format!("cannot read {}", path.display()))
}
