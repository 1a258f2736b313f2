//! One input, checked whole, with its prompt and its choice of rows: all that is known before a request.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Map, Value};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::input::{self, RowFiles};
use super::offline::Trainer;
use super::similar::Similar;
use super::{Model, prompting};
use crate::dataset::{Dataset, Source};
use crate::job::{Configuration, Job, Rows, Scorer, usage};
use crate::output::{self, SlotState};
use crate::paths;
use crate::record::{
    GRADE_COLUMNS, RESULT_COLUMNS, SAMPLE_COLUMN, Slot, TIER_COLUMN, TaskKind, codebook_columns,
};
use crate::scorer::Grader;
use labelmill_codebook::Task;

pub struct CheckedJob {
    pub job: Job,
    pub input: PathBuf,
    pub dataset: Dataset,
    pub files: Option<RowFiles>,
    pub task: Arc<dyn Task>,
    pub grader: Option<Arc<Grader>>,
    /// The task again, if it shows each row examples of its own.
    pub similar: Option<Arc<Similar>>,
    /// The stored `run_config`, without secrets.
    pub config: Map<String, Value>,
    /// By input row: whether it belongs to the run.
    chosen: Vec<bool>,
    /// The rows of `--only`.
    only: HashSet<usize>,
    /// The rows of `--replace_slot`, each with one sample or all.
    replaced: HashSet<(usize, Option<u32>)>,
}

impl CheckedJob {
    pub(super) fn new(job: &Job, source: &Source, model: &Model) -> Result<Self> {
        let input = source.name();
        let (mut job, codebook) = prompting::with_codebook(job)?;
        let dataset = input::open(&mut job, source, codebook)?;
        let job = &job;
        if dataset.gold_rules().label_set.is_none() && job.grading.scorer.is_none() {
            crate::dataset::refuse_lists(input, &dataset.gold_labels())?;
        }
        let is_baseline = job.connection.is_baseline() && !model.is_absent;
        let job = &for_kind(job, dataset.kind(), is_baseline)?;
        // With no `--input`, the rows are in memory.
        let name = if job.files.input.is_empty() {
            "Columns".to_owned()
        } else {
            input.display().to_string()
        };
        tracing::info!("{name}: {}", dataset.describe());
        for (flag, name) in [
            ("--group_by", &job.scoring.group_by),
            ("--cluster_by", &job.scoring.cluster_by),
        ] {
            if let Some(name) = name.as_ref().filter(|name| !dataset.has_column(name)) {
                bail!(
                    "{flag} {name}: {} has no such column, only {}",
                    input.display(),
                    dataset.header().join(", ")
                );
            }
        }
        if dataset
            .codebook()
            .is_some_and(|codebook| !codebook.tuned_on.is_empty())
            && dataset.gold_count() > 0
        {
            tracing::info!(
                "The codebook is tuned, so scores leave out the gold of the rows that it has learnt from"
            );
        }
        let mut config = stored_config(job, input, model);
        let task = prompting::task(job, &dataset, &mut config)?;
        let similar = prompting::similar(&task, job, &dataset, &mut config)?;
        let task = similar.clone().map_or(task, |similar| similar as _);

        let row = |flag: &str, id: &str| {
            dataset.position(id).with_context(|| {
                format!("{flag} {id}: {} has no row with this ID", input.display())
            })
        };
        let mut only = HashSet::new();
        for id in &job.orders.only {
            match id == ONLY_GOLD && dataset.position(id).is_none() {
                true => only.extend(gold_rows(&dataset)?),
                false => only.extend([row("--only", id)?]),
            }
        }
        let slot = |name: &String| match name
            .rsplit_once(':')
            .and_then(|(id, index)| Some((id, index.parse().ok()?)))
        {
            // IDs may hold colons themselves.
            Some((id, index)) if dataset.position(name).is_none() => {
                ensure!(
                    index < job.rows.num_samples,
                    "--replace_slot {name}: samples count from 0, and a row has {}",
                    job.rows.num_samples
                );
                Ok((row("--replace_slot", id)?, Some(index)))
            }
            _ => Ok((row("--replace_slot", name)?, None)),
        };
        let replaced = job
            .orders
            .replace_slot
            .iter()
            .map(slot)
            .collect::<Result<_>>()?;
        let chosen = choose(&job.rows, &dataset);
        let files = input::check_files(job, source, &dataset, &chosen, model)?;
        // Too little gold is found out before anything is written. In a cascade, the stronger model makes up for it.
        if is_baseline && job.is_cascade() {
            Trainer::new(&dataset, 0)?;
        } else if is_baseline {
            Trainer::on_gold(&dataset, job.rows.random_seed, |_| Default::default())?.check()?;
        }
        Ok(Self {
            job: job.clone(),
            input: input.to_owned(),
            grader: super::grading::grader(job, model, &dataset)?.map(Arc::new),
            dataset,
            files,
            task,
            similar,
            config,
            chosen,
            only,
            replaced,
        })
    }

    /// Whether an input row belongs to the run.
    pub fn is_chosen(&self, row: usize) -> bool {
        self.chosen[row]
    }

    pub fn configuration(&self) -> Configuration {
        Configuration::of(&self.config)
    }

    /// Every slot of the run, in order.
    pub fn slots(&self) -> impl Iterator<Item = Slot> + Clone {
        let rows = self
            .chosen
            .iter()
            .enumerate()
            .filter(|(_, chosen)| **chosen);
        rows.flat_map(|(row, _)| {
            (0..self.job.rows.num_samples).map(move |sample| Slot {
                row,
                sample,
                stage: 0,
            })
        })
    }

    /// Whether `--only` lets this slot be asked.
    pub fn allows(&self, slot: Slot) -> bool {
        self.only.is_empty() || self.only.contains(&slot.row)
    }

    /// Whether a slot in this state is to be asked in the first pass.
    pub fn wants(&self, slot: Slot, state: SlotState) -> bool {
        let orders = &self.job.orders;
        let due = match state {
            SlotState::Missing | SlotState::Changed => true,
            SlotState::Labelled => false,
            SlotState::Unclassified => orders.unclassified,
            SlotState::Failed => orders.unclassified || orders.retry_errors,
        };

        due && self.allows(slot) || self.is_replaced(slot)
    }

    /// Whether `--replace_slot` names this slot.
    pub fn is_replaced(&self, slot: Slot) -> bool {
        let named = |sample| self.replaced.contains(&(slot.row, sample));
        !self.replaced.is_empty() && (named(None) || named(Some(slot.sample)))
    }

    pub fn store_options(&self) -> output::Options {
        let Job {
            files,
            rows,
            logging,
            ..
        } = &self.job;
        // A regraded cascade has the settings of its source.
        let has_tiers = self.job.is_cascade()
            || self
                .config
                .get("escalate_model")
                .is_some_and(Value::is_string);
        let mut result_columns = match self.dataset.codebook() {
            Some(codebook) => {
                let is_mute = self.job.connection.is_baseline() && !has_tiers;
                let explains = !self.job.prompting.no_explanation && !is_mute;
                codebook_columns(
                    codebook,
                    explains,
                    self.job.validation.validator_cmd.is_some(),
                )
            }
            None => RESULT_COLUMNS.map(str::to_owned).into(),
        };
        let extras = (rows.num_samples > 1)
            .then_some(SAMPLE_COLUMN)
            .into_iter()
            .chain(GRADE_COLUMNS.into_iter().filter(|_| self.grader.is_some()))
            .chain(has_tiers.then_some(TIER_COLUMN));
        result_columns.extend(extras.map(str::to_owned));
        output::Options {
            samples: rows.num_samples,
            result_columns,
            delimiter: files.table_options().delimiter,
            guard: !files.raw_cells,
            flush_rows: logging.flush_rows,
            flush_interval: logging.flush_interval(),
            fingerprint: self.configuration().request_fingerprint(),
        }
    }
}

/// Problems have a scorer even where none is named, and no use for the options that shape labels.
fn for_kind(job: &Job, kind: TaskKind, is_baseline: bool) -> Result<Job> {
    let mut job = job.clone();
    if kind == TaskKind::Problem {
        for (given, what) in [
            (job.prompting.label_set.is_some(), "--label_set"),
            (job.spending.prompt_batch_size > 1, "--prompt_batch_size"),
            (
                is_baseline,
                "the baseline classifier, which runs where no --model is named,",
            ),
        ] {
            ensure!(
                !given,
                usage(format!(
                    "{what} is for labels, and these rows are problems; if they are not, add --no-problems"
                ))
            );
        }
        job.grading.scorer.get_or_insert(Scorer::MathVerify);
        job.scoring.confusion_heatmap = false;
    }
    job.warn_of_other_scorers_options();
    Ok(job)
}

/// The word of `--only` that stands for the rows with gold, unless it is a row's ID.
const ONLY_GOLD: &str = "gold";

fn gold_rows(dataset: &Dataset) -> Result<Vec<usize>> {
    ensure!(
        dataset.gold_count() > 0,
        "--only gold: the input has no gold labels; name them with --truth_column or --gold"
    );
    let mut rows = Vec::new();
    for example in dataset.examples()? {
        let example = example?;
        rows.extend((!example.gold.is_empty()).then_some(example.index));
    }
    Ok(rows)
}

fn stored_config(job: &Job, input: &Path, model: &Model) -> Map<String, Value> {
    let mut config = job.config();
    let mut set = |key: &str, value: Value| config.insert(key.to_owned(), value);
    set("input", vec![paths::stored(input)].into());
    set("provider", job.connection.provider().into());
    set("model", job.connection.model().into());
    if job.scoring.task_name.trim().is_empty() {
        set("task_name", super::naming::input_stem(input).into());
    }
    if let Some(digest) = model
        .embedder
        .as_ref()
        .and_then(|embedder| embedder.digest())
    {
        set(crate::job::EMBEDDER_DIGEST, digest.into());
    }
    if let Some(endpoint) = model.endpoint() {
        set("api_key_var", endpoint.key_var().into());
        set("api_base_var", endpoint.base_var().into());
        set(
            "base_url",
            job.connection
                .base_url
                .as_ref()
                .map(|_| endpoint.base_url())
                .into(),
        );
    }
    if let Some(endpoint) = model
        .stronger
        .as_ref()
        .and_then(|stronger| stronger.endpoint())
    {
        // After the baseline, --base_url is the stronger model's.
        let shared = job
            .connection
            .base_url
            .as_ref()
            .filter(|_| model.endpoint().is_none());
        for (key, given) in [
            (
                "escalate_base_url",
                job.escalation.escalate_base_url.as_ref(),
            ),
            ("base_url", shared),
        ] {
            if given.is_some() {
                set(key, endpoint.base_url().into());
            }
        }
    }
    // The settings that shape answers are left whole, since they must come back exactly.
    let shaping = Configuration::of(&config);
    for (_, value) in config
        .iter_mut()
        .filter(|(key, _)| !shaping.settings().contains_key(*key))
    {
        if let Value::String(text) = value {
            *text = model.mask(text);
        }
    }
    config
}

fn choose(rows: &Rows, dataset: &Dataset) -> Vec<bool> {
    let mut chosen: Vec<bool> = (0..dataset.len())
        .map(|row| rows.sample.is_none() && dataset.has_text(row))
        .collect();
    if let Some(size) = rows.sample {
        draw(dataset, rows.random_seed)
            .take(size)
            .for_each(|row| chosen[row] = true);
    }
    chosen
        .iter_mut()
        .filter(|chosen| **chosen)
        .skip(rows.limit.unwrap_or(usize::MAX))
        .for_each(|chosen| *chosen = false);
    if let Some(shard) = rows.shard {
        let dealt = chosen.iter_mut().filter(|chosen| **chosen).enumerate();
        dealt.for_each(|(position, chosen)| *chosen = shard.holds(position));
    }
    chosen
}

/// The rows in a seeded random order. It goes by their texts, so that a larger sample holds a
/// smaller one, and adding rows to the input moves no other.
pub fn draw(dataset: &Dataset, seed: u64) -> impl Iterator<Item = usize> + use<> {
    let mut rows: Vec<(u64, usize)> = (0..dataset.len())
        .filter(|&row| dataset.has_text(row))
        .map(|row| (dataset.text_hash(row), row))
        .collect();
    rows.sort_unstable();
    for same_text in rows.chunk_by_mut(|a, b| a.0 == b.0) {
        for (copy, (key, _)) in (0u64..).zip(same_text) {
            *key = xxh3_64_with_seed([key.to_le_bytes(), copy.to_le_bytes()].as_flattened(), seed);
        }
    }
    rows.sort_unstable();
    rows.into_iter().map(|(_, row)| row)
}
