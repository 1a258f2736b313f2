//! Names a run's files, and keeps a new run from overwriting an old one.

use std::fs;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use xxhash_rust::xxh3::{Xxh3, xxh3_64_with_seed};

use super::CheckedJob;
use crate::ErrorKind;
use crate::answerers::Ledger;
use crate::dataset::{Row, Table, TableOptions};
use crate::job::{IfExists, Job, usage};
use crate::journal::{History, LogReader};
use crate::output::Lock;
use crate::paths::{self, Artifacts, ResultFile};
use crate::platform::command_line;
use crate::record::Status;
use crate::study::vote_path;

pub fn files(plan: &CheckedJob) -> Result<Artifacts> {
    let Job { files, orders, .. } = &plan.job;
    let root = files.data_root.as_deref();
    let csv = match &files.output {
        Some(_) if orders.resume => return of_output(&plan.job),
        Some(output) if files.input.len() <= 1 && !is_folder(output) => {
            super::shard::output(output, plan.job.rows.shard)
        }
        Some(folder) => dated(plan, folder),
        None => dated(plan, &paths::data_root(root).join("output")),
    };
    require_csv(&csv)?;
    let sources = [
        Some(&plan.input),
        files.labels.as_ref(),
        plan.job.prompting.few_shot_file.as_ref(),
    ];
    ensure!(
        !sources
            .into_iter()
            .flatten()
            .any(|source| paths::resolved(source) == paths::resolved(&csv)),
        "{} is read by this run, so it cannot be its output too; choose another --output",
        csv.display()
    );
    Ok(of_new(&plan.job, &csv, root))
}

/// Turns `--if_exists` into `--resume` or `--overwrite`, for the output that the run comes to.
pub fn obey_if_exists(plan: &mut CheckedJob) -> Result<()> {
    let Job {
        files,
        orders,
        rows,
        ..
    } = &plan.job;
    match orders.if_exists {
        IfExists::Overwrite if orders.resume => {
            bail!(usage("--resume cannot go with --if_exists overwrite"))
        }
        IfExists::Overwrite => plan.job.orders.overwrite = true,
        // A shard finds its output by itself.
        IfExists::Resume if !orders.resume && rows.shard.is_none() => {
            let root = files.data_root.as_deref();
            let csv = match &files.output {
                Some(output) if files.input.len() <= 1 && !is_folder(output) => output.clone(),
                Some(folder) => lasting(plan, folder)?,
                None => lasting(plan, &paths::data_root(root).join("output"))?,
            };
            // A file that has no log is not a run's, and the new run will refuse to replace it.
            let has_log = Artifacts::locate(&csv, root).log.exists();
            let Job { files, orders, .. } = &mut plan.job;
            orders.resume = has_log && !orders.overwrite;
            orders.keeps_configuration = true;
            files.input = vec![plan.input.clone()];
            files.output = Some(csv);
        }
        IfExists::Resume | IfExists::Stop => {}
    }
    Ok(())
}

/// An output that is the same for the same model, prompt and rows, in any order.
///
/// A random sample has its own, so that no other rows mix with it. A run of all rows goes on with the larger.
fn lasting(plan: &CheckedJob, folder: &Path) -> Result<PathBuf> {
    let mut digest = Xxh3::new();
    digest.update(plan.configuration().full_fingerprint().as_bytes());
    digest.update(&plan.job.rows.num_samples.to_le_bytes());
    let mut rows = 0_u64;
    for example in plan.dataset.examples()? {
        let example = example?;
        let text = plan.dataset.text_hash(example.index);
        rows = rows.wrapping_add(xxh3_64_with_seed(example.id.as_bytes(), text));
    }
    digest.update(&rows.to_le_bytes());
    let stem = format!("{}__{:016x}", subject(plan), digest.digest());
    let [plain, sampled] = ["", "-sample"].map(|end| folder.join(format!("{stem}{end}.csv")));
    let chosen = &plan.job.rows;
    let size = |csv: &Path| csv.metadata().ok().map(|facts| facts.len());
    let extends_sample = chosen.limit.is_none() && size(&sampled) > size(&plain);
    Ok(match chosen.sample.is_some() || extends_sample {
        true => sampled,
        false => plain,
    })
}

/// The files of an output about to be started.
pub fn of_new(job: &Job, csv: &Path, root: Option<&Path>) -> Artifacts {
    if job.experiment.run_id.is_some() {
        Artifacts::beside(csv)
    } else {
        Artifacts::for_new(csv, root)
    }
}

/// The files of an output that `--output` names in full.
pub fn of_output(job: &Job) -> Result<Artifacts> {
    let csv = job
        .files
        .output
        .as_deref()
        .context("--output is not given")?;
    let root = job.files.data_root.as_deref();
    Ok(if job.experiment.run_id.is_some() {
        Artifacts::beside(csv)
    } else {
        Artifacts::locate(csv, root)
    })
}

pub fn require_csv(csv: &Path) -> Result<()> {
    if ResultFile::check_format(csv, &["csv", "tsv"]).is_err()
        || csv
            .extension()
            .is_some_and(|ending| ending.eq_ignore_ascii_case("log"))
    {
        bail!(usage(
            "this --output cannot be written; give a name that ends in .csv or, for a new run of one \
             table, in .xlsx, .jsonl or .parquet"
        ));
    }
    Ok(())
}

fn is_folder(output: &Path) -> bool {
    output.is_dir()
        || output.extension().is_none()
        || output.to_string_lossy().ends_with(std::path::is_separator)
}

/// `<input>__<provider>__<model>__<minute>.csv`, with a number after it if that is taken. A shard has its
/// own name in place of the minute, so that it finds its output when it is started again.
fn dated(plan: &CheckedJob, folder: &Path) -> PathBuf {
    if let Some(shard) = plan.job.rows.shard {
        return folder.join(format!("{}__{}.csv", subject(plan), shard.name()));
    }
    let stem = format!(
        "{}__{}",
        subject(plan),
        jiff::Zoned::now().strftime("%Y-%m-%d-%H-%M")
    );
    let mut csv = folder.join(format!("{stem}.csv"));
    let mut number = 1;
    while csv.exists() || Lock::is_held(&csv) {
        number += 1;
        csv = folder.join(format!("{stem}-{number}.csv"));
    }
    csv
}

/// `<input>__<provider>__<model>`.
fn subject(plan: &CheckedJob) -> String {
    subject_of(&plan.job, &plan.input)
}

pub fn subject_of(job: &Job, input: &Path) -> String {
    let slug = |name: &str| {
        name.to_lowercase()
            .chars()
            .filter(char::is_ascii_alphanumeric)
            .take(60)
            .collect::<String>()
    };
    let connection = &job.connection;
    format!(
        "{}__{}__{}",
        input_stem(input),
        slug(connection.provider()),
        slug(connection.model())
    )
}

/// The input's name without its endings: `reviews` for `reviews.csv.gz`.
pub fn input_stem(input: &Path) -> String {
    let packed = input
        .extension()
        .is_some_and(|ending| ending == "gz" || ending == "zst");
    let input = if packed {
        input.with_extension("")
    } else {
        input.to_owned()
    };
    input
        .file_stem()
        .unwrap_or_default()
        .to_string_lossy()
        .into_owned()
}

/// Makes way for a new run. An earlier log is kept under another name, for the answers in it.
pub fn clear(files: &Artifacts, overwrite: bool) -> Result<()> {
    Lock::check_log(files)?;
    let is_in_the_way = files.csv.exists() && !overwrite;
    if is_in_the_way && !got_no_answer(files).unwrap_or(false) {
        let output = paths::stored(&files.csv);
        // Only a log can bring back the other flags.
        let resume = match files.log.exists() {
            true => format!(
                "`{}`",
                command_line(&["labelmill", "--resume", "--output", &output])
            ),
            false => "adding --resume".to_owned(),
        };
        bail!(ErrorKind::OutputExists.error(format!(
            "{} exists. Go on with it by {resume}, or add --overwrite to start again",
            files.csv.display()
        )));
    }
    // Rows that all failed hold no answer, but a person may have typed in them.
    if is_in_the_way && fs::read(&files.csv).is_ok_and(|csv| csv.trim_ascii_end().contains(&b'\n'))
    {
        let kept = paths::unused(&files.csv, "old");
        fs::rename(&files.csv, &kept).with_context(|| {
            format!(
                "cannot replace {}; close it if it is open",
                files.csv.display()
            )
        })?;
        tracing::info!(
            "The earlier output has no answer, and is kept as {}",
            kept.display()
        );
    }
    remove_results(files)?;
    if files.log.metadata().is_ok_and(|log| log.len() > 0) {
        let kept = paths::unused(&files.log, "old");
        fs::rename(&files.log, &kept)
            .with_context(|| format!("cannot move {} aside", files.log.display()))?;
        tracing::info!("The earlier log is kept as {}", kept.display());
        let checkpoint = LogReader::open(&kept)
            .and_then(|log| log.last_checkpoint())
            .ok()
            .flatten();
        let notes = checkpoint
            .map(|(_, checkpoint)| checkpoint.notes)
            .unwrap_or_default();
        let jobs = Ledger::named(|note| notes.get(note).cloned());
        if !jobs.is_empty() {
            tracing::warn!(
                "the earlier run left batch job {}, which is not collected now. The provider bills it unless you \
                 cancel it there",
                jobs.join(", ")
            );
        }
    }
    Ok(())
}

/// Whether the earlier run has no answer and awaits none, so that starting again loses nothing.
fn got_no_answer(files: &Artifacts) -> Result<bool> {
    let history = History::read(&files.log)?;
    let Some(config) = history.run_config.filter(|_| history.is_ours) else {
        return Ok(false);
    };
    let is_failure = |status: Option<Status>| status.is_some_and(Status::is_infrastructure_error);
    let (mut has_attempts, mut has_answer) = (false, false);
    LogReader::open(&files.log)?.scan(0, |_, record| {
        for attempt in record.new_attempts() {
            has_attempts = true;
            has_answer |= attempt.status != "error";
        }
        has_answer |= record
            .outcome()
            .is_some_and(|outcome| !is_failure(outcome.status));
        if has_answer {
            ControlFlow::Break(())
        } else {
            ControlFlow::Continue(())
        }
    })?;
    let awaits_batch = !has_attempts && config.get("batch_api").is_some_and(|is_on| is_on == true);
    if has_answer || awaits_batch {
        return Ok(false);
    }
    // The output can be older than its log.
    let (mut table, mut row) = (
        Table::open(&files.csv, &TableOptions::default())?,
        Row::default(),
    );
    let status = table.column("validatorStatus");
    while table.read(&mut row)? {
        if !is_failure(status.and_then(|column| Status::parse(row.get(column)))) {
            return Ok(false);
        }
    }
    Ok(true)
}

/// Comes before the log is touched, so that an output which Excel holds is not parted from its log.
pub fn remove_results(files: &Artifacts) -> Result<()> {
    Lock::check_log(files)?;
    let charts = [
        "heatmap.png",
        "heatmap.svg",
        "calibration.png",
        "calibration.svg",
        "cascade.png",
        "cascade.svg",
    ]
    .map(|name| files.beside_metrics(name));
    for stale in [&files.csv, &files.metrics, &vote_path(&files.csv)]
        .into_iter()
        .chain(&charts)
        .filter(|file| file.exists())
    {
        fs::remove_file(stale).with_context(|| {
            format!("cannot replace {}; close it if it is open", stale.display())
        })?;
    }
    Ok(())
}

/// Where the console is copied to, for a run whose files are under a data root.
pub fn console_copy(files: &Artifacts) -> Option<PathBuf> {
    let name = format!(
        "benchmark_agent_{}.log",
        jiff::Timestamp::now().strftime("%Y-%m-%d-%H-%M-%S")
    );
    let logs = files
        .log
        .parent()
        .filter(|logs| Some(*logs) != files.csv.parent())?;
    Some(logs.join("sessions").join(name))
}
