//! `tune`: improves a codebook's instructions and definitions from its mistakes on gold rows.

mod outcome;
mod reflect;
mod search;
mod split;
mod steps;

use std::path::Path;

use anyhow::{Context, ensure};
use labelmill_codebook::{Codebook, Kind, Label, LabelSet, Question, TaskKind, UNCLASSIFIED};
use tracing::{info, warn};

pub use self::outcome::{Change, Tuning};
use self::search::Search;
use self::split::Split;
use self::steps::{Steps, Stopped};
use super::Frontend;
use crate::dataset::{self, Dataset};
use crate::error::{ErrorKind, Result, usage};
use crate::figures::{count, counted, dollars};
use crate::{Engine, Job, Reason, ResultFile, Source, codebook_to_yaml, paths};

/// What `tune` takes beside a run's options.
#[derive(Clone, Debug)]
pub struct TuneOptions {
    /// The model that rewrites the codebook; by default the run's.
    pub reflect_model: Option<String>,
    /// Its provider; by default the run's.
    pub reflect_provider: Option<String>,
    /// Its address, if it is not with the run's model.
    pub reflect_base_url: Option<String>,
    /// Its price, as `IN,OUT` in dollars for a million tokens.
    pub reflect_price: Option<String>,
    /// The most rewritings that are tried.
    pub max_proposals: usize,
}

impl Default for TuneOptions {
    fn default() -> Self {
        Self {
            reflect_model: None,
            reflect_provider: None,
            reflect_base_url: None,
            reflect_price: None,
            max_proposals: 20,
        }
    }
}

/// Tunes the job's codebook or label set on the gold rows of `source`, and writes a codebook to the job's `output`.
///
/// Its requests are runs in a folder beside that file, so the same call again goes on where this one stopped.
/// Gives `None` after a dry run, and if it has stopped at the budget.
pub fn tune(
    engine: &Engine,
    job: &Job,
    source: impl Into<Source>,
    options: &TuneOptions,
    frontend: &dyn Frontend,
) -> Result<Option<Tuning>> {
    let error = match run(&engine.group(), job, source.into(), options, frontend) {
        Ok(tuning) => return Ok(tuning),
        Err(error) => error,
    };
    let go_on = "The answers so far are saved, and the same command goes on from them";
    match error.downcast::<Stopped>()?.0 {
        Reason::Limit { message, raise } => {
            warn!("{message}. {go_on}, given {}", raise.join(" "));
            Ok(None)
        }
        Reason::Interrupted => Err(ErrorKind::Cancelled.error(format!("interrupted. {go_on}"))),
        Reason::Halted(why) | Reason::CostNotApproved(why) => {
            Err(ErrorKind::Halted.error(format!("{}.\n{go_on}", why.trim_end_matches('.'))))
        }
    }
}

fn run(
    engine: &Engine,
    job: &Job,
    source: Source,
    options: &TuneOptions,
    frontend: &dyn Frontend,
) -> anyhow::Result<Option<Tuning>> {
    let (output, max_cost) = check(job)?;
    let inputs = [source.path(), job.prompting.codebook.as_deref()];
    ensure!(
        inputs
            .into_iter()
            .flatten()
            .all(|input| paths::resolved(input) != paths::resolved(output)),
        usage("--output names a file that tune reads; choose another name")
    );
    let file = ResultFile::claim(output, Some("tune"), job.orders.overwrite)?;
    let mut reading = job.clone();
    reading.orders = Default::default();
    reading.orders.dry_run = true;
    let plan = engine.plan(reading, source)?;
    let (mut job, dataset) = (
        Job {
            orders: job.orders.clone(),
            ..plan.job().clone()
        },
        &plan.checked.dataset,
    );
    ensure!(
        dataset.columns().file_columns.is_empty(),
        usage(
            "tune learns from texts alone, and these rows have files; give it a column of their texts"
        )
    );
    let original = first_codebook(&mut job, dataset)?;
    let split = Split::new(&job, dataset, &original)?;
    info!(
        "The gold is split into {} to learn from, {} to choose by and {} for the test",
        counted(split.training.len() as u64, "row"),
        count(split.validation.len() as u64),
        count(split.test.len() as u64),
    );
    let mut steps = Steps::new(engine, &job, options, dataset.kind(), output, frontend)?;
    if job.orders.dry_run {
        let preview = steps.preview(&original, &split)?;
        frontend.previewed(&preview)?;
        let per_row = preview
            .estimate
            .usd
            .map(|usd| usd / split.validation.len() as f64);
        let budget = per_row.map(|usd| search::min_budget(&split, usd));
        info!(
            "This is the first step alone. One rewriting and the test need a --max_cost of {}",
            budget.map_or("some times its cost".to_owned(), |usd| format!(
                "about {}",
                dollars(&usd.into())
            ))
        );
        return Ok(None);
    }
    steps.open(&original, &split)?;
    frontend.starting();

    let found = Search::new(&mut steps, &split, job.rows.random_seed).run(
        &original,
        options.max_proposals,
        max_cost,
    )?;
    info!("Scoring the test rows");
    let test: Vec<_> = split.test.iter().collect();
    steps.retry_failed_rows();
    let before = steps.answer(&original, &test)?;
    let after = steps.answer(&found.best, &test)?;
    let mut tuning = Tuning::new(&original, &found, &split, [&before, &after])?;
    tuning.cost_usd = crate::prices::rounded(steps.total_cost()?);
    tuning.output = output.to_owned();
    if let failed @ 1.. = test.len() - tuning.test_ids.len() {
        let rows = counted(failed as u64, "test row");
        warn!(
            "the requests about {rows} failed, and are left out; the same command asks them again"
        );
    }
    let yaml = codebook_to_yaml(&tuning.codebook)?;
    file.write(|out| Ok(out.write_all(yaml.as_bytes())?))?;
    Ok(Some(tuning))
}

/// The output and the budget of a job that can be tuned.
fn check(job: &Job) -> anyhow::Result<(&Path, f64)> {
    let max_cost = job.spending.max_cost;
    let max_cost = max_cost
        .ok_or_else(|| usage("tune asks until its budget is spent, so it needs --max_cost USD"))?;
    let is_yaml = |path: &&Path| {
        path.extension()
            .is_some_and(|ending| ending == "yaml" || ending == "yml")
    };
    let output = job.files.output.as_deref().filter(is_yaml);
    let output =
        output.ok_or_else(|| usage("name the codebook to write, as in --output tuned.yaml"))?;
    ensure!(
        !job.connection.is_baseline() && !job.is_cascade() && !job.harness.is_on(),
        usage("tune improves a codebook for one language model; name it with --model")
    );
    Ok((output, max_cost))
}

/// The job's codebook. A label set becomes the question `label`, and takes the instructions with it.
fn first_codebook(job: &mut Job, dataset: &Dataset) -> anyhow::Result<Codebook> {
    if let Some(codebook) = dataset.codebook() {
        return Ok((**codebook).clone());
    }
    ensure!(
        dataset.kind() != TaskKind::Problem,
        usage("tune is for labels, and these rows are problems")
    );
    let column = dataset.truth_column().filter(|_| dataset.gold_count() > 0);
    let column = column.context("tune learns from gold labels, and the input has none; name them with --truth_column or --gold")?;
    let labels = match job
        .prompting
        .label_set
        .as_deref()
        .map(|set| (set, set.strip_prefix('@')))
    {
        None | Some(("truth", _)) => LabelSet::from_labels(dataset.gold_labels())?,
        Some((_, Some(file))) => {
            LabelSet::from_codebook(&dataset::read_label_file(Path::new(file))?)?
        }
        Some((list, None)) => LabelSet::from_list(list)?,
    };
    // A label set adds `unclassified` by itself, which a codebook has no need of.
    let is_listed =
        |(name, _): &(&str, &str)| *name != UNCLASSIFIED || dataset.gold_labels().contains(name);
    let label = |(name, definition): (&str, &str)| Label {
        name: name.to_owned(),
        definition: definition.to_owned(),
        examples: Vec::new(),
    };
    let column = job
        .files
        .truth_column
        .as_ref()
        .unwrap_or(&dataset.header()[column]);
    let question = Question {
        labels: labels.entries().filter(is_listed).map(label).collect(),
        gold: Some(column.clone()).filter(|column| column != "label"),
        ..Question::new("label", Kind::Choice)
    };
    let codebook = Codebook {
        instructions: job
            .prompting
            .system_prompt
            .take()
            .unwrap_or_default()
            .trim()
            .to_owned(),
        questions: vec![question],
        ..Codebook::default()
    };
    codebook.check().map_err(|mistake| usage(mistake.message))?;
    Ok(codebook)
}
