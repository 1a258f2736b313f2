//! The third step: the cost of a run, starting and resuming it, and watching all runs in the folder.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use labelmill::commands::{self, Configs};
use labelmill::job::Settings;
use labelmill::study::RunCounts;
use labelmill::study::{Run, count_labels, output_rows};
use labelmill::{Job, ResultFile};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::cache::stamp;
use super::data::UPLOADS;
use super::options::Options;
use super::{App, PRIVATE, keys, lock, wording};

const DATA_ROOT: &str = "data";
const PAGE_ROWS: usize = 50;
const MAX_CONFIG_BYTES: u64 = 1 << 20;

/// On disk for as long as a run of the app is under way, so that the next server can go on with it.
#[derive(Serialize, Deserialize)]
struct Unfinished {
    /// A copy of the study must not start to spend.
    folder: PathBuf,
    output: String,
}

#[derive(Deserialize)]
pub struct Resumption {
    output: String,
    max_cost: Option<f64>,
    #[serde(default)]
    retry_errors: bool,
}

#[derive(Deserialize)]
pub struct RowQuery {
    output: String,
    having: Option<(String, String)>,
    skip: u32,
}

impl App {
    /// Checks the whole table, and says what a run would cost. It contacts nothing.
    pub(super) fn cost(&self) -> Result<Value> {
        let mut options = self.run_options()?;
        let mut job = Job::try_from(options.clone())?;
        options.insert("output".into(), self.next_output(&job).into());
        job.orders.dry_run = true;
        options.shift_remove("max_cost");
        let (engine, input) = (self.engine()?, job.files.input[0].clone());
        let budget = job.spending.max_cost.take();
        let mut cost = self
            .cache
            .get(format!("cost {}", json!(options)), &[&input], || {
                let preview = engine.plan(job, &input)?.preview()?;
                Ok(json!({
                    "rows": preview.estimate.rows,
                    "usd": preview.estimate.usd,
                    "lacks_price": preview.lacks_price,
                    "description": wording::for_page(&preview.estimate.description),
                    "request": preview.request,
                }))
            })?;
        options.insert("max_cost".into(), json!(budget));
        cost["command"] = wording::command(&[], &options).into();
        Ok(cost)
    }

    fn next_output(&self, job: &Job) -> String {
        let model = job
            .connection
            .model()
            .replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "-");
        let names = (1..).map(|number| format!("{DATA_ROOT}/output/{model:.60}-{number}.csv"));
        let is_running = |name: &String| {
            lock(&self.tasks)
                .get(name)
                .is_some_and(|task| task.is_running())
        };
        let mut free = names.filter(|name| !Path::new(name).exists() && !is_running(name));
        free.next().unwrap_or_default()
    }

    pub(super) fn start_run(self: &Arc<Self>) -> Result<Value> {
        let mut options = self.run_options()?;
        let output = self.next_output(&Job::try_from(options.clone())?);
        self.study.file(&output)?;
        options.insert("output".into(), output.clone().into());
        let (command, mut job) = (wording::command(&[], &options), Job::try_from(options)?);
        job.files.data_root = Some(DATA_ROOT.into());
        self.label(output, command, move || Ok(job))
    }

    /// Goes on under the settings in the run's log.
    pub(super) fn resume(self: &Arc<Self>, given: Resumption) -> Result<Value> {
        self.output(&given.output)?;
        let (command, settings) = resumption(&given);
        self.label(given.output, command, move || {
            Ok(commands::recall(&settings)?)
        })
    }

    fn label(
        self: &Arc<Self>,
        output: String,
        command: String,
        job: impl FnOnce() -> Result<Job> + Send + 'static,
    ) -> Result<Value> {
        let note = Path::new(PRIVATE).join(format!(
            "running/{:016x}",
            xxhash_rust::xxh3::xxh3_64(output.as_bytes())
        ));
        let unfinished = Unfinished {
            folder: self.study.root().to_owned(),
            output: output.clone(),
        };
        self.spawn(&output, command, move |app, task| {
            let json = serde_json::to_vec(&unfinished)?;
            ResultFile::claim(&note, None, true)?.write(|out| Ok(out.write_all(&json)?))?;
            let ended = job().and_then(|mut job| {
                keys::take_up_key(&mut job, task.engine.variables());
                Ok(commands::label(&task.engine, &job, task)?)
            });
            let _ = fs::remove_file(note);
            ended?;
            let _ = app.counts(unfinished.output);
            Ok(Value::Null)
        })
    }

    /// A run whose settings name a program waits for a click, since opening a folder must start none.
    pub(super) fn resume_unfinished(self: &Arc<Self>) {
        for note in fs::read_dir(Path::new(PRIVATE).join("running"))
            .into_iter()
            .flatten()
            .flatten()
        {
            let read = fs::read(note.path())
                .ok()
                .and_then(|bytes| serde_json::from_slice::<Unfinished>(&bytes).ok());
            let _ = fs::remove_file(note.path());
            let Some(Unfinished { output, .. }) = read.filter(|read| {
                read.folder == self.study.root() && self.study.file(&read.output).is_ok()
            }) else {
                continue;
            };
            let given = Resumption {
                output,
                max_cost: None,
                retry_errors: false,
            };
            let (command, settings) = resumption(&given);
            tracing::info!("Going on with {}", given.output);
            let started = self.label(given.output, command, move || {
                let job = commands::recall(&settings)?;
                let has_program = job.validation.validator_cmd.is_some()
                    || !job.harness.agent_command.is_empty()
                    || !job.grading.scorer_command.is_empty();
                ensure!(
                    !has_program,
                    "this run starts a program, so it goes on only when you press Resume"
                );
                Ok(job)
            });
            if let Err(error) = started {
                tracing::warn!("{error:#}");
            }
        }
    }

    /// The YAML experiments in the folder. The page can write none.
    fn experiments(&self) -> Vec<String> {
        let is_config = |name: &String| {
            let is_written_here = name.starts_with(UPLOADS)
                || name.starts_with("codebooks/")
                || name == "codebook.yaml";
            !is_written_here
                && stamp(name.as_ref()).is_some_and(|(size, _)| size < MAX_CONFIG_BYTES)
                && labelmill_tables::read_text(name.as_ref())
                    .is_ok_and(|text| text.lines().any(|line| line.starts_with("benchmark:")))
        };
        self.study
            .list(&["yaml", "yml"])
            .into_iter()
            .filter(is_config)
            .collect()
    }

    pub(super) fn start_experiment(self: &Arc<Self>, name: String) -> Result<Value> {
        ensure!(
            self.experiments().contains(&name),
            "{name} is not an experiment in the study's folder; reload the page"
        );
        let (command, config) = (
            wording::command(&["run", &name], &Options::new()),
            Path::new(".").join(&name),
        );
        self.spawn(&name, command, move |_, task| {
            Configs::load(&task.engine, &[config], &[], &Settings::default()).run(
                &task.engine,
                false,
                task,
            )?;
            Ok(Value::Null)
        })
    }

    pub(super) fn runs(&self) -> Result<Value> {
        let (mut outputs, experiments) = (self.outputs(), self.experiments());
        // A run that is being planned, or that failed then, has no file.
        let unwritten: Vec<String> = lock(&self.tasks)
            .keys()
            .filter(|name| name.ends_with(".csv") && !outputs.contains(name))
            .cloned()
            .collect();
        outputs.splice(..0, unwritten);
        let run = |output: String| {
            json!({
                "task": self.task_state(&output),
                "status": self.status(&output).ok(),
                "output": output,
            })
        };
        let experiment = |name: String| json!({ "task": self.task_state(&name), "name": name });
        Ok(json!({
            "runs": outputs.into_iter().map(run).collect::<Vec<_>>(),
            "experiments": experiments.into_iter().map(experiment).collect::<Vec<_>>(),
        }))
    }

    /// As `labelmill status`, which counts the rows of a run that is not running. Fresh metrics spare that.
    pub(super) fn status(&self, output: &str) -> Result<Value> {
        let path = self.output(output)?;
        if commands::is_running(&path) {
            return Ok(json!(commands::status(&path, None)?));
        }
        let run = Run::open(&path, None)?;
        let files: Vec<&Path> = run.files().collect();
        let written = |file: &&Path| stamp(file).map(|(_, time)| time);
        if !run.is_stopped()
            && files.get(1).and_then(written) >= files.first().and_then(written)
            && let Some(counts) = run.counts()
        {
            let RunCounts {
                rows,
                errors,
                cost_usd,
            } = counts;
            return Ok(json!({
                "state": "finished",
                "done": rows,
                "total": rows,
                "errors": errors,
                "cost_usd": cost_usd,
            }));
        }
        self.cache.get(format!("status {output}"), &files, || {
            Ok(json!(commands::status(&path, None)?))
        })
    }

    pub(super) fn counts(&self, output: String) -> Result<Value> {
        let path = self.output(&output)?;
        self.cache.get(format!("counts {output}"), &[&path], || {
            Ok(json!(count_labels(&path)?))
        })
    }

    pub(super) fn rows(&self, query: RowQuery) -> Result<Value> {
        let having = query
            .having
            .as_ref()
            .map(|(column, label)| (&**column, &**label));
        let first = query.skip as usize;
        let end = first
            .checked_add(PAGE_ROWS)
            .context("there are no such rows")?;
        Ok(json!(output_rows(
            &self.output(&query.output)?,
            having,
            first..end
        )?))
    }
}

fn resumption(given: &Resumption) -> (String, Settings) {
    let mut options = Options::new();
    options.extend([
        ("resume".into(), true.into()),
        ("output".into(), given.output.clone().into()),
    ]);
    options.extend(given.max_cost.map(|usd| ("max_cost".into(), usd.into())));
    options.extend(
        given
            .retry_errors
            .then(|| ("retry_errors".into(), true.into())),
    );
    let mut settings = Settings::default();
    options
        .iter()
        .for_each(|(name, value)| settings.set_json(name, value));
    (wording::command(&[], &options), settings)
}
