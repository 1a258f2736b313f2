//! The second step: the codebook, its versions, trials of it, and tuning.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, ensure};
use base64::prelude::{BASE64_STANDARD, Engine as _};
use labelmill::codebook::{Codebook, Kind, Label, Question};
use labelmill::study::output_rows;
use labelmill::{Job, commands, parse_codebook, read_codebook};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{App, PRIVATE, lock, wording};

const TRIAL_ROWS: usize = 20;

#[derive(Deserialize)]
pub struct Imported {
    name: String,
    base64: String,
}

#[derive(Deserialize)]
pub struct Tuning {
    max_cost: f64,
}

/// A codebook as the page edits it. Labels are a list, since a JavaScript object would sort those that are numbers.
pub fn for_form(codebook: &Codebook) -> Value {
    let label = |label: &Label| {
        json!({
            "name": label.name,
            "definition": label.definition,
            "examples": label.examples,
        })
    };
    let question = |question: &Question| {
        let (min, max, integer) = match question.kind {
            Kind::Many { min, max } => (json!(min), json!(max), false),
            Kind::Number { min, max, integer } => (json!(min), json!(max), integer),
            _ => (Value::Null, Value::Null, false),
        };
        json!({
            "name": question.name, "type": question.kind.name(), "question": question.wording,
            "labels": question.labels.iter().map(label).collect::<Vec<_>>(),
            "min": min, "max": max, "integer": integer, "optional": question.optional,
            "only_if": question.only_if.as_ref().map(|only| json!({
                "question": only.question,
                "labels": only.labels,
            })),
            "gold": question.gold, "prediction": question.prediction,
        })
    };
    json!({
        "instructions": codebook.instructions,
        "questions": codebook.questions.iter().map(question).collect::<Vec<_>>(),
    })
}

impl App {
    pub(super) fn codebooks(&self) -> Result<Value> {
        let version = |name: String| {
            let codebook = read_codebook(&self.study.file(&name).ok()?).ok()?;
            Some(json!({ "file": name, "codebook": for_form(&codebook) }))
        };
        let current = self.study.codebook();
        Ok(json!({
            "problem": current.as_ref().err().map(ToString::to_string),
            "current": current.ok().flatten().as_ref().map(for_form),
            "versions": self.study.versions().into_iter().filter_map(version).collect::<Vec<_>>(),
        }))
    }

    /// `file` has the keys of a codebook's file.
    pub(super) fn save_codebook(&self, file: &Value) -> Result<Value> {
        let without_line = |error: labelmill::Error| {
            anyhow!(
                "{}",
                error
                    .to_string()
                    .replace("the codebook: line 1: ", "")
                    .replace("under `labels`, as in [yes, no]", "labels; fill them in")
            )
        };
        let codebook = parse_codebook(&file.to_string()).map_err(without_line)?;
        {
            let _editing = lock(&self.editing);
            self.study.set_codebook(&codebook)?;
        }
        self.change_options(Default::default())
    }

    /// Reads a file into the form, and saves nothing.
    pub(super) fn import_codebook(&self, file: Imported) -> Result<Value> {
        let ending = file
            .name
            .rsplit('.')
            .next()
            .filter(|ending| ending.bytes().all(|byte| byte.is_ascii_alphanumeric()));
        let folder = tempfile::tempdir_in(PRIVATE)?;
        let path = folder
            .path()
            .join("codebook")
            .with_extension(ending.unwrap_or("yaml"));
        fs::write(&path, BASE64_STANDARD.decode(file.base64)?)?;
        let renamed = |error: labelmill::Error| {
            anyhow!(
                "{}",
                error
                    .to_string()
                    .replace(&*path.to_string_lossy(), &file.name)
            )
        };
        Ok(for_form(&read_codebook(&path).map_err(renamed)?))
    }

    /// The seed is fixed, so each trial asks about the same rows.
    pub(super) fn start_trial(self: &Arc<Self>) -> Result<Value> {
        let mut options = self.run_options()?;
        options.retain(|name, _| !["limit", "batch_api", "num_samples"].contains(&name.as_str()));
        options.insert("sample".into(), TRIAL_ROWS.into());
        let command = wording::command(&[], &options);
        let mut job = Job::try_from(options)?;
        let output = trial_output(trial_count() + 1);
        job.files.data_root = output.parent().map(Path::to_owned);
        job.files.output = Some(output);
        job.orders.overwrite = true;
        job.scoring.no_metrics = true;
        self.spawn("trial", command, move |_, task| {
            Ok(commands::label(&task.engine, &job, task).map(|_| Value::Null)?)
        })
    }

    /// The latest trial, and the one before it.
    pub(super) fn trials(&self) -> Result<Value> {
        let read = |number| output_rows(&trial_output(number), None, 0..TRIAL_ROWS).ok();
        Ok(json!(
            (1..=trial_count())
                .rev()
                .filter_map(read)
                .filter(|page| !page.rows.is_empty())
                .take(2)
                .collect::<Vec<_>>()
        ))
    }

    /// The tuned codebook is a proposal: the page puts it in the form when asked.
    pub(super) fn start_tuning(self: &Arc<Self>, tuning: Tuning) -> Result<Value> {
        ensure!(tuning.max_cost > 0.0, "give tuning a budget above 0");
        let mut options = self.run_options()?;
        let version = options["codebook"]
            .as_str()
            .context("there is no codebook")?;
        let output = version.replace(".yaml", "-tuned.yaml");
        self.study.file(&output)?;
        options.retain(|name, _| {
            !["limit", "sample", "num_samples", "group_by"].contains(&name.as_str())
        });
        options.extend([
            ("max_cost".into(), tuning.max_cost.into()),
            ("output".into(), output.into()),
        ]);
        let (command, job) = (
            wording::command(&["tune"], &options),
            Job::try_from(options)?,
        );
        self.spawn("tune", command, move |_, task| {
            let tuned = commands::tune(
                &task.engine,
                &job,
                &job.files.input[0],
                &Default::default(),
                task,
            )?;
            Ok(json!(tuned.map(|tuned| json!({
                "summary": tuned.to_string(),
                "codebook": for_form(&tuned.codebook),
            }))))
        })
    }
}

fn trial_output(number: usize) -> PathBuf {
    Path::new(PRIVATE).join(format!("trials/{number}.csv"))
}

fn trial_count() -> usize {
    (1..)
        .take_while(|&number| trial_output(number).exists())
        .count()
}
