//! Chooses the files of a bundle, and their places in it.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use labelmill_providers::{Env, is_credential};
use serde_json::{Value, json};
use tracing::warn;

use super::verify;
use crate::bundle::{self, Content, Manifest, Member, Secret};
use crate::figures::counted;
use crate::json::{at, items};
use crate::output::Lock;
use crate::paths::{self, names};
use crate::platform::command_line;
use crate::study::{Run, vote};

const METHODS: &str = "METHODS.md";
/// A shorter value is a stand-in such as `placeholder`, and may well be a word of the data. A harness hides
/// shorter ones, since a false match there costs a word, and here the whole bundle.
const SHORTEST_SECRET: usize = 12;
const CHARTS: [&str; 6] = [
    "heatmap.png",
    "heatmap.svg",
    "calibration.png",
    "calibration.svg",
    "cascade.png",
    "cascade.svg",
];

/// Writes `runs` into a new bundle at `target`.
pub fn gather(
    runs: &[Run],
    target: &Path,
    with_artifacts: bool,
    env: &Env,
    describe: impl FnOnce(&[(String, Run)]) -> Result<Vec<u8>>,
) -> Result<Manifest> {
    let (mut layout, mut members, mut described) = (Layout::new(), Vec::new(), Vec::new());
    let mut seen = HashSet::new();
    for run in runs
        .iter()
        .filter(|run| seen.insert(paths::resolved(&run.artifacts.csv)))
    {
        let run = prepared(run)?;
        let member = layout.add(&run, with_artifacts)?;
        described.push((member.output.clone(), run));
        members.push(member);
    }
    layout.files.insert(
        0,
        (METHODS.to_owned(), Content::Made(describe(&described)?)),
    );
    bundle::write(
        target,
        members,
        &layout.files,
        &secrets(described.iter().map(|(_, run)| run), env),
    )
}

/// The run, with metrics even if it has stored none.
fn prepared(run: &Run) -> Result<Run> {
    let (csv, mut run) = (&run.artifacts.csv, run.clone());
    ensure!(
        !run.is_zipped(),
        "{} is in a zipped bundle; unpack it first",
        run.place()
    );
    ensure!(
        !Lock::is_held(csv),
        "{} is still being written; wait for the run, or stop it with `labelmill cancel`",
        csv.display()
    );
    ensure!(
        csv.is_file(),
        "the output {} is gone, so there is nothing to bundle",
        csv.display()
    );
    if run.metrics.is_empty() {
        run.fill_from_log()?;
        run.metrics = run.rescore()?;
    } else if let Some(first) = verify::differences(&run)
        .unwrap_or_else(|why| vec![format!("{why:#}")])
        .first()
    {
        let again = command_line(&[
            "labelmill",
            "--metrics_only",
            "--input",
            &paths::stored(csv),
        ]);
        warn!(
            "the metrics of {} do not fit its rows, so `verify --full` will fail: {first}. `{again}` renews them",
            csv.display()
        );
    }
    let (done, total) = (run.stored().outcomes.total, run.stored().rows_total);
    if let Some((done, total)) = done.zip(total).filter(|(done, total)| done < total) {
        warn!(
            "{} is not finished: it has {done} of {}",
            csv.display(),
            counted(total, "row")
        );
    }
    Ok(run)
}

/// The files so far. A name is taken whatever its case.
struct Layout {
    files: Vec<(String, Content)>,
    taken: HashMap<String, Option<usize>>,
}

impl Layout {
    fn new() -> Self {
        Self {
            files: Vec::new(),
            taken: [METHODS, "manifest.json"]
                .map(|name| (names::folded(name), None))
                .into(),
        }
    }

    /// A run's files go at the top, or together in a folder if another run has one of their names.
    fn add(&mut self, run: &Run, with_artifacts: bool) -> Result<Member> {
        let files = &run.artifacts;
        let stored =
            files.metrics.is_file() && crate::study::run::read_metrics(&files.metrics).is_ok();
        let settings = json!({
            "run_config": at(&run.metrics, "run_config"),
            "model_details": at(&run.metrics, "model_details"),
        });
        let metrics = if stored {
            Content::Copied(files.metrics.clone())
        } else {
            made(&run.metrics.clone().into())?
        };
        let mut own = vec![
            (name_of(&files.csv), Content::Copied(files.csv.clone())),
            (name_of(&files.metrics), metrics),
            (
                name_of(&files.beside_metrics("settings.json")),
                made(&settings)?,
            ),
        ];
        let has_log = files.log.is_file();
        if !has_log {
            warn!(
                "the log of {} is not found, so the bundle goes without; --data_root says where it is",
                files.csv.display()
            );
        }
        let stem = files
            .csv
            .file_stem()
            .unwrap_or_default()
            .display()
            .to_string();
        let trials = run
            .stored()
            .run_config
            .run_id
            .get()
            .is_some()
            .then(|| files.csv.with_extension("jsonl"));
        let starts: Vec<String> = run.by_question().iter().map(Run::chart_prefix).collect();
        let others = [files.log.clone(), vote::path(&files.csv)];
        let others =
            others
                .into_iter()
                .chain(trials)
                .chain(starts.iter().flat_map(|start| {
                    CHARTS.map(|name| files.beside_metrics(&format!("{start}{name}")))
                }));
        own.extend(
            others
                .filter(|path| path.is_file())
                .map(|path| (name_of(&path), Content::Copied(path))),
        );

        let stem = names::portable(&stem);
        let is_free = |start: &String| {
            let mut wanted = own.iter().map(|(name, _)| name).chain([&stem]);
            wanted.all(|name| self.is_free(&format!("{start}{name}")))
        };
        let starts = (1..).map(|number| {
            if number == 1 {
                String::new()
            } else {
                format!("run-{number}/")
            }
        });
        let start = starts.into_iter().find(is_free).unwrap_or_default();
        let placed: Vec<_> = own
            .into_iter()
            .map(|(name, content)| self.put(&start, &name, content))
            .collect::<Result<_>>()?;
        if with_artifacts && let Some(folder) = run.workspaces() {
            self.add_artifacts(&format!("{start}{stem}/artifacts/"), &folder)?;
        }

        let mut source = |stored: Option<&str>, found: Option<PathBuf>| {
            let Some(path) = found else {
                let stored = stored.filter(|stored| !stored.is_empty());
                stored.inspect(|stored| {
                    let why = if Path::new(stored).is_dir() {
                        "is a folder"
                    } else {
                        "is not found"
                    };
                    warn!(
                        "{stored}, which {} was made from, {why}; the bundle goes without",
                        files.csv.display()
                    )
                });
                return Ok(None);
            };
            self.put(&start, &name_of(&path), Content::Copied(path))
                .map(Some)
        };
        let named = run.stored();
        let input = source(named.source_input_csv.get(), run.input())?;
        let labels = source(
            named.source_labels_csv.get(),
            run.labels_path().map(Path::to_owned),
        )?;
        for stored in [
            named.run_config.few_shot_file.get(),
            named
                .run_config
                .label_set
                .get()
                .and_then(|set| set.strip_prefix('@')),
        ] {
            source(stored, stored.and_then(|stored| run.named_file(stored)))?;
        }
        let name = |index: usize| placed.get(index).cloned().unwrap_or_default();
        Ok(Member {
            output: name(0),
            metrics: name(1),
            settings: name(2),
            log: has_log.then(|| name(3)),
            input,
            labels,
        })
    }

    /// Links are left out: an agent could point one at any file of this machine.
    fn add_artifacts(&mut self, start: &str, folder: &Path) -> Result<()> {
        let mut left_out = 0;
        for (name, path) in bundle::files_below(folder)? {
            if path.is_symlink() || !path.is_file() || path.ends_with(".env") {
                left_out += 1;
                continue;
            }
            let name = name
                .split('/')
                .map(names::portable)
                .collect::<Vec<_>>()
                .join("/");
            self.put(start, &name, Content::Copied(path))?;
        }
        if left_out > 0 {
            warn!(
                "links, devices and .env files are left out of the bundle: {left_out} in {}",
                folder.display()
            );
        }
        Ok(())
    }

    /// Whether no file or folder has this name, and no file that of a folder above it.
    fn is_free(&self, name: &str) -> bool {
        let name = names::folded(name);
        let is_file = |(end, _)| self.taken.get(&name[..end]).is_some_and(Option::is_some);
        !self.taken.contains_key(&name) && !name.match_indices('/').any(is_file)
    }

    /// Gives the file's place. Equal files share one; one whose name is taken goes in a folder.
    fn put(&mut self, start: &str, name: &str, content: Content) -> Result<String> {
        let (mut place, mut number) = (format!("{start}{name}"), 1);
        while !self.is_free(&place) {
            let holder = self
                .taken
                .get(&names::folded(&place))
                .and_then(|index| self.files.get((*index)?));
            if let Some((place, held)) = holder
                && held.digest()? == content.digest()?
            {
                return Ok(place.clone());
            }
            number += 1;
            place = format!("files-{number}/{start}{name}");
        }
        let folded = names::folded(&place);
        self.taken.extend(
            folded
                .match_indices('/')
                .map(|(end, _)| (folded[..end].to_owned(), None)),
        );
        self.taken.insert(folded, Some(self.files.len()));
        self.files.push((place.clone(), content));
        Ok(place)
    }
}

fn name_of(path: &Path) -> String {
    names::portable(&path.file_name().unwrap_or_default().to_string_lossy())
}

fn made(json: &Value) -> Result<Content> {
    Ok(Content::Made(
        (serde_json::to_string_pretty(json)? + "\n").into(),
    ))
}

/// The keys that are known here. labelmill writes none, but an agent, an input or dhAIBench may have.
fn secrets<'a>(runs: impl Iterator<Item = &'a Run>, env: &Env) -> Vec<Secret> {
    let inherited = std::env::vars_os().filter_map(|(name, _)| name.into_string().ok());
    let mut variables: BTreeSet<_> = inherited.filter(|name| is_credential(name)).collect();
    variables.extend(
        labelmill_providers::providers(None, env)
            .into_iter()
            .flatten()
            .map(|provider| provider.key_var),
    );
    let mut found = Vec::new();
    for config in runs.map(|run| at(&run.metrics, "run_config")) {
        let named = ["api_key_var", "judge_api_key_var", "escalate_api_key_var"]
            .map(|key| config[key].as_str());
        let granted = items(&config["agent_env"])
            .iter()
            .filter_map(Value::as_str)
            .filter(|name| is_credential(name));
        variables.extend(
            named
                .into_iter()
                .flatten()
                .chain(granted)
                .map(str::to_owned),
        );
        if let Some(file) = config["api_key_file"]
            .as_str()
            .filter(|file| Path::new(file).is_file())
        {
            found.extend(std::fs::read_to_string(file).map(|key| (file.to_owned(), key)));
        }
    }
    found.extend(
        variables
            .into_iter()
            .filter_map(|name| env.get(&name).map(|key| (name, key.to_owned()))),
    );
    // Some such variables only say where a key is.
    found.retain(|(_, key)| key.trim().len() >= SHORTEST_SECRET && !Path::new(key).exists());
    found
        .into_iter()
        .map(|(name, key)| Secret {
            name,
            value: key.trim().to_owned(),
        })
        .collect()
}
