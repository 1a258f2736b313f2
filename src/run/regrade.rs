//! `regrade`: copies an output without its grades, and takes the copy through a run's scoring pass.

use std::collections::{HashMap, HashSet};
use std::io::Write;
use std::path::Path;

use anyhow::{Context as _, Result, ensure};
use serde_json::json;

use super::{Engine, Model, Plan, Running, Session, naming};
use crate::dataset::{CellWriter, Form, write_delimited};
use crate::engine::{Grader, NOT_SCORED};
use crate::job::{Grading, Harnessing, Job, Scorer, Settings, usage};
use crate::journal::History;
use crate::json::{Object, at, items};
use crate::output::{self, Lock};
use crate::paths::{self, Artifacts};
use crate::record::{GRADE_COLUMNS, Grade, RESULT_COLUMNS, SAMPLE_COLUMN, TIER_COLUMN};
use crate::study::{METRICS_NOTE, Run};

/// The stored settings that still matter, beside the scorer's: how to reach a judge, and how to report.
const KEPT: [&str; 24] = [
    "prices",
    "provider",
    "model",
    "base_url",
    "dialect",
    "api_key_var",
    "api_base_var",
    "api_key_file",
    "no_auth",
    "allow_insecure_http",
    "providers",
    "threads",
    "rpm",
    "tpm",
    "request_interval_ms",
    "max_retries",
    "retry_delay",
    "request_timeout_seconds",
    "raw_cells",
    "random_seed",
    "group_by",
    "cluster_by",
    "confidence_from",
    "confusion_heatmap",
];

/// Scores the answers of `source` as the flags in `given` say, into a result of its own.
pub fn regrade(source: &Run, given: &Settings, engine: &Engine) -> Result<Running> {
    let history = History::read(&source.artifacts.log)?;
    let config = at(&source.metrics, "run_config")
        .as_object()
        .cloned()
        .or(history.run_config)
        .unwrap_or_default();
    // A bundle is someone else's: its settings must choose no program to run, and no address for our key.
    let is_foreign = paths::resolved(&source.artifacts.csv)
        .ancestors()
        .skip(1)
        .take(2)
        .any(crate::bundle::is_bundle);
    ensure!(
        !is_foreign || given.has("scorer") && given.has("output"),
        usage(
            "this run is in a bundle, whose scorer is not run unasked: give --scorer, and an --output outside it"
        )
    );
    let mut trusted = config.clone();
    trusted.retain(|name, _| {
        !is_foreign
            || ["raw_cells", "random_seed", "group_by", "cluster_by"].contains(&name.as_str())
    });
    let mut spec = settings(&trusted, given).resolve()?;
    given.warn_of_idle(&spec);
    let scorer = spec
        .config()
        .get("scorer")
        .and_then(|name| name.as_str().map(str::to_owned));
    let scorer = scorer.ok_or_else(|| usage("name the scorer with --scorer"))?;
    let csv = &source.artifacts.csv;
    ensure!(
        !source.is_zipped(),
        "{} is in a zipped bundle; unpack it first",
        source.place()
    );
    let stem = format!("{}__{scorer}", naming::input_stem(csv));
    let target = spec
        .files
        .output
        .clone()
        .unwrap_or_else(|| csv.with_file_name(format!("{stem}.csv")));
    ensure!(
        paths::resolved(&target) != paths::resolved(csv),
        "regrade writes a new result; choose another --output"
    );
    naming::require_csv(&target)?;
    let stem = naming::input_stem(&target);
    spec.experiment.run_id = config
        .get("run_id")
        .filter(|id| id.is_string())
        .map(|_| stem);
    spec.files.output = Some(target);
    spec.harness.sources.push(csv.clone());
    let files = naming::of_output(&spec)?;

    let details = at(&source.metrics, "model_details")
        .as_object()
        .cloned()
        .or(history.model_details);
    let scratch = tempfile::tempdir()?;
    let had_harness = !items(at(&config, "agent_command")).is_empty();
    let context = &engine.context;
    let planned = engine.prepare(spec.notice_level(), |runtime| {
        let mut model = Model::absent(details.unwrap_or_default(), &spec, context)?;
        runtime.block_on(model.connect(context))?;
        let tasks = scratch
            .path()
            .join(csv.with_extension("csv").file_name().unwrap_or_default());
        write_tasks(source, &tasks, &mut spec)?;
        // No model answers, so there is no baseline to train.
        let mut neutral = spec.clone();
        (neutral.connection.provider, neutral.orders.resume) = (Some("none".to_owned()), true);
        let mut plan = Plan::new(&neutral, &tasks.into(), &model)?;
        if let (Some(Grader::Program(program)), Some(folder)) =
            (plan.grader.as_deref(), source.workspaces())
        {
            program.look_in(&folder);
        }
        let mut own = std::mem::replace(&mut plan.config, config);
        own.retain(|name, _| {
            Grading::is_option(name)
                || !had_harness && Harnessing::is_of_sandbox(name)
                || ["run_id", "strict_report"].contains(&name.as_str())
        });
        plan.config.extend(own);
        plan.config
            .insert("task_name".to_owned(), source.task().into());
        plan.config
            .insert("regraded_from".to_owned(), paths::stored(csv).into());
        plan.spec.connection = spec.connection.clone();

        Ok((plan, model))
    })?;
    let source = source.clone();
    Ok(planned.start_with(async move |plan, model, link| {
        let _tasks = scratch;
        let lock = Lock::acquire(&files.csv)?;
        let paid_for = make_way(&files, &plan.config, &spec)?;
        write_answers(&source, plan, &files.csv, &paid_for)?;
        drop(lock);
        let session = Session::open(plan, Some(files), model, link).await?;
        let extent = ["segments", "rows_total"]
            .map(|key| Some((key.to_owned(), source.metrics.get(key)?.clone())));
        let isolation = source.metrics.get("isolation_mode").filter(|_| had_harness);
        let extent = extent
            .into_iter()
            .chain([isolation.map(|mode| ("isolation_mode".to_owned(), mode.clone()))]);
        session.store.note(
            &format!("{METRICS_NOTE} of the source"),
            json!(extent.flatten().collect::<Object>()),
        )?;
        let graded = session.grade(model).await;
        session.stop.check(graded);
        session.close(model).await
    })?)
}

/// The flags, over what the run stored. Another scorer starts from its own defaults.
fn settings(config: &Object, given: &Settings) -> Settings {
    let keeps_scorer = !given.has("scorer");
    let mut stored = config.clone();
    let had_harness = !items(at(config, "agent_command")).is_empty();
    // A scorer that runs code gets the run's sandbox, but not the network that a harness had.
    let runs_code = keeps_scorer && at(config, "scorer_executes_code") == true
        || ["scorer_executes_code", "acknowledge_code_execution"]
            .iter()
            .any(|name| given.has(name));
    let is_confinement = |name: &str| {
        runs_code && Harnessing::is_of_sandbox(name) && !(had_harness && name == "sandbox_network")
    };
    stored.retain(|name, _| {
        KEPT.contains(&name.as_str())
            || is_confinement(name)
            || keeps_scorer && Grading::is_option(name)
    });
    if had_harness {
        stored.retain(|name, _| !["provider", "model", "base_url"].contains(&name.as_str()));
    }
    given.clone().over(Settings::stored(&stored))
}

/// Clears an earlier result, unless it is the same judge's: then its verdicts are returned, to be kept.
fn make_way(
    files: &Artifacts,
    config: &Object,
    spec: &Job,
) -> Result<HashMap<u64, (Grade, String)>> {
    let earlier = History::read(&files.log)?
        .run_config
        .filter(|earlier| earlier.get("regraded_from") == config.get("regraded_from"));
    let was_judged = earlier
        .as_ref()
        .is_some_and(|earlier| at(earlier, "scorer") == "llm_judge");
    let is_same = earlier
        .as_ref()
        .is_some_and(|earlier| Grading::difference(earlier, config).is_none());
    if is_same && spec.grading.scorer == Some(Scorer::LlmJudge) && !spec.orders.overwrite {
        return output::grades(&files.log);
    }
    let is_free = earlier.is_some() && !was_judged;
    ensure!(
        is_free || spec.orders.overwrite || !files.csv.exists(),
        "{} exists, and may have been paid for; choose another --output, or add --overwrite",
        files.csv.display()
    );
    if is_free {
        naming::remove_results(files)?;
        std::fs::remove_file(&files.log)?;
    }
    naming::clear(files, true).map(|()| HashMap::new())
}

/// The source's columns that belong to the task and not to the answer, without the ID and the gold.
fn own_columns(rows: &crate::study::Rows) -> Vec<usize> {
    let results = || {
        RESULT_COLUMNS
            .into_iter()
            .chain(GRADE_COLUMNS)
            .chain([SAMPLE_COLUMN, TIER_COLUMN])
    };
    let mut taken: Vec<_> = results()
        .filter_map(|name| rows.table().column(name))
        .collect();
    taken.extend(rows.columns.id.into_iter().chain([rows.columns.prediction]));
    (0..rows.table().header().len())
        .filter(|column| !taken.contains(column))
        .collect()
}

/// Writes the input that the source was made from, which may be gone, and tells `spec` of its shape.
fn write_tasks(source: &Run, path: &Path, spec: &mut Job) -> Result<()> {
    let mut rows = source.rows()?;
    let (columns, truth, header) = (
        own_columns(&rows),
        rows.columns.truth,
        rows.table().header().to_vec(),
    );
    let adds_truth = truth.is_none() && rows.gold.is_some();
    let files = &mut spec.files;
    (files.text_column, files.template) = (
        source.options.columns.text_column.clone(),
        source.options.columns.template.clone(),
    );
    files.truth_column = Some(
        truth
            .map_or(if adds_truth { "truth" } else { "none" }, |column| {
                &header[column]
            })
            .to_owned(),
    );
    let writer = CellWriter::new(Form::default(), false);
    let (mut bytes, mut seen) = (Vec::new(), HashSet::new());
    writer.start(&mut bytes);
    let names = columns.iter().map(|column| header[*column].as_str());
    writer.row(
        &mut bytes,
        ["ID"]
            .into_iter()
            .chain(names)
            .chain(adds_truth.then_some("truth")),
    );
    paths::replace(path, |out| {
        while let Some(row) = rows.next()? {
            spec.rows.num_samples = spec.rows.num_samples.max(row.sample().min(9999) + 1);
            if seen.insert(row.task()) {
                let cells = columns.iter().map(|&column| {
                    if Some(column) == truth {
                        row.truth()
                    } else {
                        row.cell(column)
                    }
                });
                writer.row(
                    &mut bytes,
                    [row.id()]
                        .into_iter()
                        .chain(cells)
                        .chain(adds_truth.then_some(row.truth())),
                );
                out.write_all(&std::mem::take(&mut bytes))?;
            }
        }
        Ok(out.write_all(&bytes)?)
    })
}

/// Writes the source's rows in the shape of the plan's output, with only the grades in `paid_for`.
fn write_answers(
    source: &Run,
    plan: &Plan,
    path: &Path,
    paid_for: &HashMap<u64, (Grade, String)>,
) -> Result<()> {
    let mut rows = source.rows()?;
    let kept = [SAMPLE_COLUMN, TIER_COLUMN]
        .into_iter()
        .filter(|name| rows.table().column(name).is_some());
    let results: Vec<_> = RESULT_COLUMNS
        .into_iter()
        .chain(kept)
        .chain(GRADE_COLUMNS)
        .collect();
    let names: Vec<_> = plan
        .dataset
        .header()
        .iter()
        .map(String::as_str)
        .chain(results)
        .collect();
    let sources: Vec<_> = names.iter().map(|name| rows.table().column(name)).collect();
    let form = Form {
        delimiter: rows.table().delimiter().unwrap_or(b';'),
        ..Form::default()
    };
    let writer = CellWriter::new(form, !plan.spec.files.raw_cells);
    write_delimited(path, writer, &names, |out| {
        while let Some(row) = rows.next()? {
            let known = paid_for.get(&output::grade_key(
                row.id(),
                row.sample(),
                row.truth(),
                row.prediction(),
            ));
            let [correct, score] = known
                .map(|(grade, _)| [grade.correct.to_string(), grade.score.to_string()])
                .unwrap_or_default();
            let cell = |(at, (name, source)): (usize, (&&str, &Option<usize>))| match (
                *name,
                source.map_or("", |column| row.cell(column)),
            ) {
                _ if at == 0 => row.id(),
                _ if Some(at) == plan.dataset.truth_column() => row.truth(),
                ("prediction", _) => row.prediction(),
                ("correct", _) => &correct,
                ("score", _) => &score,
                // Without a status, the reason is the last scorer's.
                ("validatorReason", reason)
                    if row.status().is_none() || reason.starts_with(NOT_SCORED) =>
                {
                    known.map_or("", |(_, reason)| reason)
                }
                (_, cell) => cell,
            };
            out.row(names.iter().zip(&sources).enumerate().map(cell))?;
        }
        Ok(())
    })
    .context("cannot copy the answers")
}
