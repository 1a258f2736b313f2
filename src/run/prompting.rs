//! Gathers what a run's prompt is made from: the label set and the few-shot rows.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use serde_json::{Map, Value};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::similar::Similar;
use crate::dataset::{self, ColumnChoice, Dataset, DatasetOptions, TableOptions};
use crate::job::{CODEBOOK_DIGEST, Job, PROMPT_DIGEST, VALIDATOR_DIGEST, usage};
use crate::record::text_hash;
use labelmill_codebook::{
    Annotation, Codebook, CodebookTask, Demo, DemoPicker, HarnessTask, Item, LabelSet, LabelTask,
    ProblemTask, PromptSettings, Task, TaskKind,
};

/// The job's codebook, and the job with that codebook's text, so that its output can be read without the file.
pub fn with_codebook(job: &Job) -> Result<(Job, Option<Arc<Codebook>>)> {
    let options = &job.prompting;
    let codebook = match (&options.codebook, &options.codebook_text) {
        (Some(file), Some(text)) if !file.exists() => dataset::parse_codebook(text)?,
        (Some(file), _) => dataset::read_codebook(file)?,
        (None, Some(text)) => dataset::parse_codebook(text)?,
        (None, None) => return Ok((job.clone(), None)),
    };
    let for_one_label = [
        (options.label_set.is_some(), "--label_set"),
        (job.files.truth_column.is_some(), "--truth_column"),
        (job.controls.logprobs, "--logprobs"),
        (job.grading.scorer.is_some(), "--scorer"),
        (job.harness.is_on(), "a harness"),
    ];
    if let Some((_, option)) = for_one_label.iter().find(|(is_given, _)| *is_given) {
        let message = format!(
            "{option} is for one answer to a row, and cannot be used with --codebook: \
             drop one of them"
        );
        return Err(usage(message).into());
    }
    let mut job = job.clone();
    job.prompting.codebook_text = Some(serde_json::to_string(&codebook)?);
    Ok((job, Some(codebook.into())))
}

/// Also notes in `config` a digest of each file that shapes the prompt.
pub fn task(
    job: &Job,
    dataset: &Dataset,
    config: &mut Map<String, Value>,
) -> Result<Arc<dyn Task>> {
    let prompting = &job.prompting;
    let labels = match prompting
        .label_set
        .as_deref()
        .map(|set| (set, set.strip_prefix('@')))
    {
        None => None,
        Some(("truth", _)) => {
            ensure!(
                dataset.gold_count() > 0,
                "--label_set truth needs gold labels, and the input has none; list the labels instead"
            );
            Some(LabelSet::from_labels(dataset.gold_labels())?)
        }
        Some((_, Some(file))) => {
            let labels = LabelSet::from_codebook(&dataset::read_label_file(Path::new(file))?)
                .context(file.to_owned())?;
            config.insert("label_set_digest".to_owned(), labels.digest().into());
            Some(labels)
        }
        Some((list, None)) => {
            check_label_list(list)?;
            Some(LabelSet::from_list(list)?)
        }
    };
    let (shots, demonstrations) = demonstrations(job, dataset)?;
    if prompting.few_shot_file.is_some() {
        let add = |digest: u64, shown: &Demo| {
            xxh3_64_with_seed(
                shown.gold.label().as_bytes(),
                digest ^ shown.item.text_hash(),
            )
        };
        config.insert(
            "few_shot_digest".to_owned(),
            format!("{:016x}", demonstrations.iter().fold(0, add)).into(),
        );
    }
    let settings = PromptSettings {
        kind: dataset.kind(),
        system_prompt: prompting.system_prompt.clone(),
        layout: prompting.prompt_layout,
        enable_cot: prompting.enable_cot,
        explanation: !prompting.no_explanation,
        labels,
        shots,
        demonstrations,
        pad_target_tokens: job.spending.cache_pad_target_tokens,
    };
    let digest = match job.connection.is_baseline() && !job.is_cascade() {
        true => training_digest(dataset)?,
        false => prompt_digest(&settings, dataset),
    };
    config.insert(PROMPT_DIGEST.to_owned(), digest.into());
    if let Some(text) = &prompting.codebook_text {
        config.insert(
            CODEBOOK_DIGEST.to_owned(),
            format!("{:016x}", xxh3_64(text.as_bytes())).into(),
        );
    }
    config.extend(validator_digest(job).map(|digest| (VALIDATOR_DIGEST.to_owned(), digest.into())));
    let task = new_task(
        settings.clone(),
        dataset.codebook().map(|codebook| (**codebook).clone()),
    );
    Ok(match job.harness.is_on() || job.harness.has_tasks() {
        true => Arc::new(HarnessTask::new(task, settings)),
        false => task.into(),
    })
}

/// Wraps `task` for `--few_shot_similar`, and notes a digest of the rows that it may show.
pub fn similar(
    task: &Arc<dyn Task>,
    job: &Job,
    input: &Dataset,
    config: &mut Map<String, Value>,
) -> Result<Option<Arc<Similar>>> {
    if job.prompting.few_shot_similar == 0 {
        return Ok(None);
    }
    let file = job.prompting.few_shot_file.as_deref();
    let other = file
        .map(|file| few_shot_table(file, job, input))
        .transpose()?;
    let similar = Similar::new(
        Arc::clone(task),
        job,
        input,
        other.as_ref().unwrap_or(input),
    )?;
    config.insert(
        crate::job::SIMILAR_DIGEST.to_owned(),
        similar.digest().into(),
    );
    Ok(Some(similar.into()))
}

fn new_task(settings: PromptSettings, codebook: Option<Codebook>) -> Box<dyn Task> {
    match (codebook, settings.kind) {
        (Some(codebook), _) => Box::new(CodebookTask::new(codebook, settings)),
        (None, TaskKind::Problem) => Box::new(ProblemTask::new(settings)),
        (None, TaskKind::Span | TaskKind::Text) => Box::new(LabelTask::new(settings)),
    }
}

/// Of the request about an empty row. Padding for a cache changes no answer, so it is left out. So are a
/// codebook's questions, since those that change are asked again.
fn prompt_digest(settings: &PromptSettings, dataset: &Dataset) -> String {
    let unpadded = PromptSettings {
        pad_target_tokens: 0,
        ..settings.clone()
    };
    let instructions = dataset.codebook().map(|codebook| Codebook {
        instructions: codebook.instructions.clone(),
        ..Codebook::default()
    });
    let item = Item {
        index: usize::MAX,
        ..Item::default()
    };
    let request = new_task(unpadded, instructions).request(&item, Annotation::none());
    let schema = request.schema.as_ref().map_or("", |schema| schema.get());
    format!(
        "{:016x}",
        text_hash([&request.system, &request.prefix, &request.row, schema])
    )
}

/// Of the gold rows in any order. They decide the baseline's answers, as a prompt does a model's.
fn training_digest(dataset: &Dataset) -> Result<String> {
    let mut digest = 0_u64;
    for example in dataset.examples()? {
        let example = example?;
        if !example.gold.is_empty() {
            let gold = serde_json::to_vec(&example.gold)?;
            digest = digest.wrapping_add(xxh3_64_with_seed(&gold, example.text_hash()));
        }
    }
    Ok(format!("{digest:016x}"))
}

/// Of the validator's command. A script or a lexicon counts by its content, wherever it lies.
fn validator_digest(job: &Job) -> Option<String> {
    const SCRIPTS: [&str; 7] = ["py", "js", "r", "sh", "pl", "rb", "ps1"];
    let command = job.validation.validator_cmd.as_ref()?.to_string_lossy();
    let arguments =
        labelmill_validators::split_args(&job.validation.validator_args).unwrap_or_default();
    let words = arguments.iter().flat_map(|word| word.splitn(2, '='));
    let mut digest = xxh3_64(format!("{:?}", job.validation.validator_exhausted_policy).as_bytes());
    let mut previous = None;
    for word in [&*command].into_iter().chain(words) {
        let ending = Path::new(word).extension().unwrap_or_default();
        // Any other file may be one that the validator writes.
        let is_read = matches!(previous, None | Some("--lexicon"))
            || SCRIPTS
                .iter()
                .any(|script| ending.eq_ignore_ascii_case(script));
        let content = (is_read && Path::new(word).is_file())
            .then(|| std::fs::read(word).ok())
            .flatten();
        digest = xxh3_64_with_seed(content.as_deref().unwrap_or(word.as_bytes()), digest);
        previous = Some(word);
    }
    Some(format!("{digest:016x}"))
}

/// Catches the usual slips, each of which would offer the model one odd label.
fn check_label_list(list: &str) -> Result<()> {
    if list.contains(',') {
        return Ok(());
    }
    let is_file_name = [".txt", ".csv", ".tsv", ".xlsx"]
        .iter()
        .any(|ending| list.ends_with(ending));
    ensure!(
        !is_file_name && !crate::paths::expand_home(Path::new(list)).is_file(),
        usage(format!(
            "--label_set {list} looks like a file; to read the labels from it, write --label_set @{list}"
        ))
    );
    let separators = [';', '|', '\t', '\n', '，', '、'];
    ensure!(
        !list.contains(separators),
        usage(format!(
            "--label_set takes commas between its labels, as in {}",
            list.replace(separators, ",")
        ))
    );
    Ok(())
}

/// What gold cells are matched to. A scorer reads them its own way.
pub fn gold_rules(job: &Job) -> Result<dataset::GoldRules> {
    let named = job.prompting.label_set.as_deref();
    let set = match named.filter(|set| *set != "truth" && job.grading.scorer.is_none()) {
        None => None,
        Some(set) => Some(match set.strip_prefix('@') {
            Some(file) => LabelSet::from_codebook(&dataset::read_label_file(Path::new(file))?)
                .context(file.to_owned())?,
            None => {
                check_label_list(set)?;
                LabelSet::from_list(set)?
            }
        }),
    };
    Ok(dataset::GoldRules {
        label_set: set.map(|set| set.entries().map(|(label, _)| label.to_owned()).collect()),
        unknown: job.scoring.unknown_gold,
    })
}

/// How many examples are shown, and those with their spares.
fn demonstrations(job: &Job, input: &Dataset) -> Result<(usize, Vec<Demo>)> {
    let prompting = &job.prompting;
    let other = prompting
        .few_shot_file
        .as_deref()
        .map(|file| few_shot_table(file, job, input))
        .transpose()?;
    let source = other.as_ref().unwrap_or(input);
    let shots = if prompting.few_shot_examples + prompting.few_shot_similar == 0 {
        other.as_ref().map_or(0, Dataset::gold_count)
    } else {
        prompting.few_shot_examples
    };
    if shots == 0 {
        if prompting.few_shot_balanced {
            tracing::warn!("--few_shot_balanced does nothing without --few_shot_examples N");
        }
        return Ok((0, Vec::new()));
    }
    if source.gold_count() < shots {
        tracing::warn!(
            "{shots} few-shot examples are asked for, but only {} rows have a gold label",
            source.gold_count()
        );
    }
    let mut picker = DemoPicker::new(shots.min(source.len()), prompting.few_shot_balanced);
    for example in source.examples()? {
        let example = example?;
        picker.offer(&example, &example.gold);
        if picker.is_full() {
            break;
        }
    }
    Ok((shots.min(source.len()), picker.finish()))
}

/// Its columns go by the names given for the input, or else by their usual ones. Its IDs do not matter.
pub fn few_shot_table(file: &Path, job: &Job, input: &Dataset) -> Result<Dataset> {
    let open = |columns| {
        let columns = ColumnChoice {
            id_column: Some("none".to_owned()),
            ..columns
        };
        let table = TableOptions {
            sheet: None,
            header_line: None,
            ..job.files.table_options()
        };
        Dataset::open(
            file,
            &DatasetOptions {
                table,
                columns,
                labels: None,
                codebook: input.codebook().cloned(),
                gold: input.gold_rules().clone(),
                group_by: None,
                problems: job.problems(),
            },
        )
    };
    let given = job.files.column_choice();
    let table = open(given.clone()).or_else(|error| {
        open(ColumnChoice {
            truth_column: None,
            ..given
        })
        .or_else(|_| open(ColumnChoice::default()))
        .map_err(|_| error)
    })?;
    ensure!(
        table.kind() == input.kind(),
        "{} must have the same kind of rows as the input",
        file.display()
    );
    ensure!(
        table.gold_count() > 0,
        "{} has no gold labels to show; give it a truth column",
        file.display()
    );
    Ok(table)
}
