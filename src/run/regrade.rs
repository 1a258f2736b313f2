//! `regrade`: the grading pass, on a copy of an output without its grades.

use std::collections::{BTreeMap, HashMap};

use anyhow::{Result, ensure};
use serde_json::json;

use super::{CheckedJob, Engine, Model, Running, Session, naming};
use crate::ErrorKind;
use crate::dataset::Source;
use crate::job::{Grading, Harnessing, Job, Scorer, Settings, usage};
use crate::journal::History;
use crate::json::{Object, at};
use crate::output::{self, Lock, SlotState};
use crate::paths::{self, Artifacts};
use crate::record::{
    GRADE_COLUMNS, Grade, Outcome, RESULT_COLUMNS, SAMPLE_COLUMN, Slot, TIER_COLUMN,
};
use crate::scorer::{Grader, NOT_SCORED};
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

impl Engine {
    /// Scores the answers of `source` again, as the options in `given` say, into a result of its own.
    pub fn regrade(&self, source: &Run, given: &Settings) -> crate::Result<Running> {
        Ok(regrade(source, given, self)?)
    }
}

fn regrade(source: &Run, given: &Settings, engine: &Engine) -> Result<Running> {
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
    let mut job = settings(&trusted, given).resolve()?;
    given.warn_of_idle(&job);
    let scorer = job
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
    let target = job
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
    job.experiment.run_id = config
        .get("run_id")
        .filter(|id| id.is_string())
        .map(|_| stem);
    job.files.output = Some(target);
    job.harness.sources.push(csv.clone());
    let files = naming::of_output(&job)?;

    let details = at(&source.metrics, "model_details")
        .as_object()
        .cloned()
        .or(history.model_details);
    let OutputCopy { items, answers } = OutputCopy::read(source, &mut job)?;
    let had_harness = Harnessing::is_on_in(&config);
    let context = &engine.context;
    let planned = engine.prepare(job.notice_level(), |runtime| {
        let mut model = Model::absent(details.unwrap_or_default(), &job, context)?;
        runtime.block_on(model.connect(context))?;
        let mut plan = CheckedJob::new(&job, &items, &model)?;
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
        plan.config.insert(
            "labels".to_owned(),
            source.labels_path().map(paths::stored).into(),
        );
        plan.config
            .insert("task_name".to_owned(), source.task().into());
        plan.config
            .insert("regraded_from".to_owned(), paths::stored(csv).into());
        // A judge's verdicts are in the log, which is therefore kept.
        plan.job.orders.resume = has_verdicts(&files, &plan.config, &job)?;

        Ok((plan, model))
    })?;
    let source = source.clone();
    Ok(planned.start_with(async move |plan, model, link| {
        let verdicts = make_way(&files, plan)?;
        let session = Session::open(plan, Some(files), model, link).await?;
        session.take_answers(answers, &verdicts)?;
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
    let had_harness = Harnessing::is_on_in(config);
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

/// The settings of an earlier result in `files`, if that was made from the same source.
fn earlier_config(files: &Artifacts, config: &Object) -> Result<Option<Object>> {
    let earlier = History::read(&files.log)?.run_config;
    Ok(earlier.filter(|earlier| earlier.get("regraded_from") == config.get("regraded_from")))
}

/// Whether the same judge has been over the same source, so that its verdicts can be kept.
fn has_verdicts(files: &Artifacts, config: &Object, job: &Job) -> Result<bool> {
    let is_same = earlier_config(files, config)?
        .is_some_and(|earlier| Grading::difference(&earlier, config).is_none());
    Ok(is_same && job.grading.scorer == Some(Scorer::LlmJudge) && !job.orders.overwrite)
}

/// Clears an earlier result, and returns the verdicts to keep.
fn make_way(files: &Artifacts, plan: &CheckedJob) -> Result<Verdicts> {
    let _lock = Lock::acquire(&files.csv)?;
    let orders = &plan.job.orders;
    if orders.resume {
        naming::remove_results(files)?;
        return output::grades(&files.log);
    }
    let was_free = earlier_config(files, &plan.config)?
        .is_some_and(|earlier| at(&earlier, "scorer") != "llm_judge");
    if was_free {
        naming::remove_results(files)?;
        std::fs::remove_file(&files.log)?;
    }
    ensure!(
        orders.overwrite || !files.csv.exists(),
        ErrorKind::OutputExists.error(format!(
            "{} exists, and may have been paid for; choose another --output, or add --overwrite",
            files.csv.display()
        ))
    );
    naming::clear(files, true).map(|()| Verdicts::new())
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

/// Grades with their reasons, by [`output::grade_key`].
type Verdicts = HashMap<u64, (Grade, String)>;

/// An output, parted into what was asked and what was answered.
struct OutputCopy {
    items: Source,
    /// Without their grades.
    answers: BTreeMap<Slot, Outcome>,
}

impl OutputCopy {
    /// Also tells `job` of the output's columns, separator and samples.
    fn read(source: &Run, job: &mut Job) -> Result<Self> {
        // A scorer must see gold as it was written: `[1, 2]` is not the answer `1, 2` of another row.
        let mut as_written = source.clone();
        as_written.options.is_verbatim |= source.options.gold.label_set.is_none();
        let mut rows = as_written.rows()?;
        let (mut columns, truth) = (own_columns(&rows), rows.columns.truth);
        let mut header = rows.table().header().to_vec();
        // Gold from a labels file gets a column of its own.
        let truth = truth.or_else(|| {
            rows.gold.as_ref()?;
            columns.push(header.len());
            header.push("truth".to_owned());
            columns.last().copied()
        });
        job.files.text_column = source.options.columns.text_column.clone();
        job.files.template = source.options.columns.template.clone();
        job.files.truth_column = Some(truth.map_or("none", |column| &header[column]).to_owned());
        job.files.delimiter = rows.table().delimiter().map(char::from);
        let result_columns: HashMap<_, _> = (RESULT_COLUMNS.into_iter().chain([TIER_COLUMN]))
            .filter_map(|name| Some((name, rows.table().column(name)?)))
            .collect();
        let (mut items, mut positions, mut answers) = (Vec::new(), HashMap::new(), BTreeMap::new());
        while let Some(row) = rows.next()? {
            let cell = |&column: &usize| {
                if Some(column) == truth {
                    row.truth()
                } else {
                    row.cell(column)
                }
            };
            let position = *positions.entry(row.task()).or_insert_with(|| {
                let cells = [row.id()].into_iter().chain(columns.iter().map(cell));
                items.push(cells.map(str::to_owned).collect::<Vec<_>>());
                items.len() - 1
            });
            let mut outcome = output::outcome_of(|name| match result_columns.get(name) {
                _ if name == "prediction" => row.prediction(),
                column => column.map_or("", |&column| row.cell(column)),
            });
            // Without a status, the reason is the last scorer's.
            if outcome.status.is_none() || outcome.reason.starts_with(NOT_SCORED) {
                outcome.reason.clear();
            }
            let sample = row.sample().min(9999);
            job.rows.num_samples = job.rows.num_samples.max(sample + 1);
            answers.insert(
                Slot {
                    row: position,
                    sample,
                    stage: 0,
                },
                outcome,
            );
        }
        ensure!(!items.is_empty(), "{} has no rows", source.place());
        let names = ["ID"]
            .into_iter()
            .chain(columns.iter().map(|&column| header[column].as_str()));
        Ok(Self {
            items: Source::from_rows(names, items),
            answers,
        })
    }
}

impl Session<'_> {
    /// Puts answers that were given elsewhere in the output, with the grades that `verdicts` has for them.
    fn take_answers(&self, answers: BTreeMap<Slot, Outcome>, verdicts: &Verdicts) -> Result<()> {
        let mut answers = answers.into_iter().peekable();
        for example in self.plan.dataset.examples()? {
            let example = example?;
            while let Some((slot, mut outcome)) =
                answers.next_if(|(slot, _)| slot.row == example.index)
            {
                let key = output::grade_key(
                    &example.id,
                    slot.sample,
                    example.truth(),
                    &outcome.annotation.label(),
                );
                if let Some((grade, reason)) = verdicts.get(&key) {
                    outcome.grade = Some(*grade);
                    if outcome.reason.is_empty() {
                        outcome.reason.clone_from(reason);
                    }
                }
                self.store
                    .deliver(self.store.reserve(slot, true), &example, slot, &outcome)?;
                let state = SlotState::of_outcome(&outcome);
                self.states.borrow_mut().set(slot.row, slot.sample, state);
            }
        }
        self.store.settle()
    }
}
