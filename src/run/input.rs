//! Opens a job's input, whether that is a table or a folder, and checks the files that its rows name.

use std::sync::Arc;

use anyhow::{Result, bail};
use labelmill_codebook::Codebook;

use super::{Model, prompting};
use crate::dataset::{Dataset, DatasetOptions, FileRoots, Source, derived, own_clusters};
use crate::job::{Job, usage};

/// Where the rows' files are.
pub struct RowFiles {
    pub roots: FileRoots,
    /// The mean over the run's rows.
    pub tokens: u64,
}

/// Also gives the job the table's own clusters, such as the documents of split texts.
pub fn open(job: &mut Job, source: &Source, codebook: Option<Arc<Codebook>>) -> Result<Dataset> {
    let mut options = DatasetOptions {
        table: job.files.table_options(),
        columns: job.files.column_choice(),
        labels: job.files.labels.clone(),
        problems: job.problems(),
        gold: prompting::gold_rules(job)?,
        codebook,
        group_by: job.scoring.group_by.clone(),
    };
    let split = job.files.split.as_deref().map(str::parse).transpose();
    let split = split.map_err(|advice| usage(format!("--split: {advice}")))?;
    let mut source = source.clone();
    if let Some(folder) = source.path().filter(|path| path.is_dir()) {
        let roots = FileRoots::new(Some(folder), job.files.file_root.as_deref())?;
        let as_text = split.is_some() || job.connection.is_baseline();
        (source, options) = derived::of_folder(folder, &roots, as_text, &options)?;
    }
    if let Some(split) = split {
        (source, options) = derived::of_parts(&source, split, &options)?;
    }
    let dataset = Dataset::open(source, &options)?;
    dataset.warn_of_renamed();
    if job.scoring.cluster_by.is_none() {
        job.scoring.cluster_by = own_clusters(dataset.header()).map(str::to_owned);
    }
    Ok(dataset)
}

/// `None` if the rows name no files.
pub fn check_files(
    job: &Job,
    source: &Source,
    dataset: &Dataset,
    chosen: &[bool],
    model: &Model,
) -> Result<Option<RowFiles>> {
    if dataset.columns().file_columns.is_empty() {
        return Ok(None);
    }
    let shows_examples =
        job.prompting.few_shot_examples > 0 || job.prompting.few_shot_file.is_some();
    let unfit = [
        (job.spending.prompt_batch_size > 1, "--prompt_batch_size"),
        (shows_examples, "few-shot examples"),
        (model.harness.is_some(), "a harness"),
        (
            model.endpoint().is_none(),
            "the baseline classifier, which runs where no --model is named",
        ),
    ];
    if let Some((_, what)) = unfit.iter().find(|(is_given, _)| *is_given) {
        bail!(usage(format!(
            "rows with pictures or PDFs cannot be used with {what}"
        )));
    }
    let roots = FileRoots::new(source.path(), job.files.file_root.as_deref())?;
    let mut tokens = 0;
    for endpoint in model.tiers().filter_map(Model::endpoint) {
        tokens = tokens.max(roots.check(dataset, chosen, &endpoint.media())?);
    }
    Ok(Some(RowFiles { roots, tokens }))
}
