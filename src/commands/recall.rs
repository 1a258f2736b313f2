//! Brings back the settings of an earlier run, for `--resume` and `--load_params`.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use serde_json::{Map, Value};

use crate::job::{Job, Settings, usage};
use crate::journal::History;
use crate::json::at;
use crate::paths::{self, Artifacts};
use crate::study::Run;

/// Where dhAIBench's older metrics keep what is now in `run_config`.
const OLDER_KEYS: [(&str, &str); 7] = [
    ("input", "source_input_csv"),
    ("labels", "source_labels_csv"),
    ("task_name", "task_name"),
    ("prompt_layout", "prompt_layout"),
    ("task_description", "task_description"),
    ("tags", "tags"),
    (
        "cache_pad_target_tokens",
        "cache_padding.target_shared_prefix_tokens",
    ),
];

/// The run that `given` describes, with whatever it leaves to an earlier one filled in.
pub fn recall(given: &Settings) -> crate::Result<Job> {
    let given = &crate::run::shard::aim(given)?;
    let job = given.resolve()?;
    let root = job.files.data_root.as_deref();
    let (mut earlier, near) = match (&job.files.output, &job.orders.load_params) {
        (Some(output), _) if job.orders.resume => (
            of_output(&super::export::store(output), root)?.lasting(),
            output,
        ),
        (_, Some(metrics)) => (of_parameters(metrics)?, metrics),
        _ => return Ok(job),
    };
    earlier.map_paths(|path| relocate(path, near, root));
    if job.orders.resume && !given.has("input") {
        choose_input(&mut earlier, near)?;
    }
    given.clone().over(earlier).resolve()
}

fn of_output(csv: &Path, root: Option<&Path>) -> Result<Settings> {
    let files = Artifacts::locate(csv, root);
    if csv.is_dir() || !csv.exists() && !files.log.exists() {
        bail!(
            "{} is not an output to resume; give --output the CSV of the earlier run",
            csv.display()
        );
    }
    let history = History::read(&files.log)?;
    let mut logged = history
        .run_config
        .as_ref()
        .map(Settings::stored)
        .unwrap_or_default();
    if history.is_ours {
        let folder = files
            .log
            .with_file_name("")
            .join(history.working_folder.unwrap_or_default());
        if paths::resolved(&folder) != paths::resolved(Path::new(".")) {
            logged.map_paths(|path| {
                Some(folder.join(path))
                    .filter(|there| there.exists())
                    .map_or(path.to_owned(), |there| paths::resolved(&there))
            });
        }
        return Ok(logged);
    }
    let metrics = Run::open(csv, root)
        .map(|run| run.metrics)
        .unwrap_or_default();
    let details = of_details(history.model_details.as_ref());
    let argv = history
        .argv
        .as_deref()
        .map(Settings::from_argv)
        .unwrap_or_default();
    let mut settings = logged.over(details.over(argv.over(of_metrics(&metrics))));
    if settings.text("create_gemini_cache") == Some("true") {
        settings.remove("gemini_cached_content");
    }
    Ok(settings)
}

fn of_details(details: Option<&Map<String, Value>>) -> Settings {
    let keys = [
        ("provider", "provider"),
        ("model", "model_requested"),
        ("gemini_cached_content", "gemini_cached_content"),
    ];
    details
        .map(|details| picked(details, &keys))
        .unwrap_or_default()
}

fn of_metrics(metrics: &Map<String, Value>) -> Settings {
    let object = |path| at(metrics, path).as_object();
    let mut controls = object("request_control_summary.configured")
        .cloned()
        .unwrap_or_default();
    for switch in ["openai_cache_breakpoint", "openrouter_cache_control"] {
        controls
            .entry(switch)
            .and_modify(|mode| *mode = true.into());
    }
    let older = picked(metrics, &OLDER_KEYS)
        .over(Settings::stored(&controls).over(of_details(object("model_details"))));
    object("run_config")
        .map(Settings::stored)
        .unwrap_or_default()
        .over(older)
}

fn picked(from: &Map<String, Value>, keys: &[(&str, &str)]) -> Settings {
    Settings::stored(
        &keys
            .iter()
            .map(|(name, path)| ((*name).to_owned(), at(from, path).clone()))
            .collect(),
    )
}

fn of_parameters(file: &Path) -> Result<Settings> {
    let wrong =
        |why: &dyn std::fmt::Display| usage(format!("--load_params {}: {why:#}", file.display()));
    let text = crate::dataset::read_text(file).map_err(|error| wrong(&error))?;
    let metrics: Value = serde_json::from_str(&text).map_err(|error| wrong(&error))?;
    let config = metrics["run_config"]
        .as_object()
        .ok_or_else(|| wrong(&"it has no run_config; name a run's metrics file"))?;
    let mut settings = Settings::stored(config).lasting();
    if config.get("repeat_unclassified") == Some(&Value::Bool(true)) {
        settings.set("repeat_unclassified", "true");
    }
    Ok(settings)
}

/// A stored path was relative to a working folder that we may not be in, or that has been moved.
fn relocate(path: &Path, near: &Path, root: Option<&Path>) -> PathBuf {
    if path.exists() {
        return path.to_owned();
    }
    let near = paths::resolved(near);
    let name = path
        .to_string_lossy()
        .rsplit(['/', '\\'])
        .next()
        .map(PathBuf::from)
        .unwrap_or_default();
    let above = || near.ancestors().skip(1);
    let whole = above().map(|folder| folder.join(path));
    let by_name = [paths::data_root(root)]
        .into_iter()
        .chain(above().take(2).map(Path::to_owned))
        .map(|root| root.join("input").join(&name));
    whole
        .chain(by_name)
        .chain([near.with_file_name(&name)])
        .find(|moved| moved.is_file() && *moved != near)
        .unwrap_or_else(|| path.to_owned())
}

/// dhAIBench stores all the inputs of a command with each of its outputs.
fn choose_input(earlier: &mut Settings, output: &Path) -> Result<()> {
    let name = output.file_name().unwrap_or_default().to_string_lossy();
    let inputs: Vec<PathBuf> = earlier.all("input").iter().map(PathBuf::from).collect();
    let own = inputs.iter().find(|input| {
        inputs.len() == 1
            || name.starts_with(&format!("{}__", crate::run::naming::input_stem(input)))
    });
    match own {
        Some(input) => earlier.set("input", input),
        None => bail!(
            "the settings of {} are not in a log or metrics file; give --input and the other flags again",
            output.display()
        ),
    }
    Ok(())
}
