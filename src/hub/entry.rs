//! An upload: checked, scored again from its rows, and stored.

use std::fs::File;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use labelmill_stats::{Design, Interval, Names, Observation, Tally, Unit};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use tempfile::NamedTempFile;

use super::release::{Marking, Tasks, scorer_of};
use super::{Hub, Release, write_json};
use crate::figures::{counted, hex, shortened};
use crate::study::{self, ReadOptions, Run};

const MAX_UNPACKED_BYTES: u128 = 2 << 30;
const MAX_NAME_CHARS: usize = 80;

/// One uploaded run.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Entry {
    /// The same for the same run from the same owner.
    pub id: String,
    /// Whose token uploaded it.
    pub owner: String,
    /// Anyone may see it and fetch its bundle.
    pub is_public: bool,
    /// When it first came, in UTC.
    pub uploaded: String,
    /// The run's name, as it reports.
    pub name: String,
    /// The model, as it reports.
    pub model: String,
    /// The harness, if it reports one.
    pub agent: Option<String>,
    /// As it reports.
    pub cost_usd: Option<f64>,
    /// The release on which it is ranked. Without one it is a job.
    pub release: Option<String>,
    /// Why it is not ranked.
    pub reason: Option<String>,
    /// A judge, a program or a container gave the grades, which the hub cannot check.
    pub is_reported: bool,
    /// The rows that are scored.
    pub tasks: usize,
    /// The most samples of a task: the k of pass@k.
    pub samples: u32,
    /// Samples that ended in an error, and count as wrong.
    pub errors: u64,
    /// The share of samples that are right, averaged over tasks.
    pub score: Option<f64>,
    /// Its 95% interval.
    pub interval: Interval,
    /// The share of tasks with a right sample.
    pub pass_at_k: Option<f64>,
    /// The share of tasks whose samples are all right.
    pub pass_hat_k: Option<f64>,
}

/// An entry, with the right samples of each task in the release's order.
pub(super) struct Scored {
    entry: Entry,
    right: Vec<u32>,
}

/// Verifies a bundle and scores its run. Any error is the upload's fault.
pub(super) fn score(zip: &Path, owner: &str, releases: &[Release]) -> Result<Scored> {
    let archive = zip::ZipArchive::new(File::open(zip)?).context("it is not a zip file")?;
    let size = archive.decompressed_size();
    ensure!(
        size.is_some_and(|size| size <= MAX_UNPACKED_BYTES),
        "it unpacks past the hub's limit of 2 GiB"
    );
    let (manifest, faults) = study::verify(zip, true);
    if let Some(fault) = faults.first() {
        bail!("it is not valid: {fault}");
    }
    let manifest = manifest.context("it has no manifest")?;
    let runs = study::open(zip, None, &ReadOptions::default())?;
    let ([member], [run]) = (&manifest.runs[..], &runs[..]) else {
        bail!("it holds several runs; publish one at a time");
    };
    let mut id = Sha256::new_with_prefix(owner);
    for file in &manifest.files {
        if file.path == member.output || file.path == member.settings {
            id.update(&file.sha256);
        }
    }

    let mut tasks = Tasks::read(run, Marking::Reported)?;
    let samples = tasks.0.values().map(|task| task.samples.len() as u32).max();
    let samples = samples.unwrap_or(0);
    let release = find_release(run, &tasks, samples, releases);
    let marking = match &release {
        Ok(release) => release.marking()?,
        Err(_) if scorer_of(run).is_none() => Marking::Labels,
        Err(_) => Marking::Reported,
    };
    if !matches!(marking, Marking::Reported) {
        tasks = Tasks::read(run, marking)?;
    }
    let counts = || {
        tasks
            .0
            .values()
            .map(|task| (task.right, task.samples.len() as u32))
    };
    let mut tally = Tally::new(Design {
        unit: if samples > 1 { Unit::Task } else { Unit::Row },
        tasks: samples > 1,
        graded: true,
        ..Design::default()
    });
    observations(counts()).for_each(|row| tally.add(&row));
    let overall = tally.finish(&one_label(), &one_label()).overall;
    let repeated = overall.as_ref().and_then(|all| all.repeated.as_ref());
    let score = overall.as_ref().and_then(|all| all.accuracy);
    let k = samples.to_string();

    let stored = run.stored();
    let (config, short) = (&stored.run_config, |text: &str| {
        shortened(text, MAX_NAME_CHARS)
    });

    let stem = Path::new(&member.output).file_stem().unwrap_or_default();
    let has_command = !config.agent_command.is_empty();
    let entry = Entry {
        id: hex(&id.finalize()[..10]),
        owner: owner.to_owned(),
        is_public: false,
        uploaded: jiff::Timestamp::now()
            .strftime("%Y-%m-%d %H:%M")
            .to_string(),
        name: shortened(&stem.to_string_lossy(), MAX_NAME_CHARS),
        model: config
            .model
            .get()
            .or(stored.model_details.model_requested.get())
            .map(short)
            .unwrap_or_default(),
        agent: config
            .agent
            .get()
            .map(short)
            .or(has_command.then(|| "a harness".to_owned())),
        cost_usd: stored.cost.usd,
        release: release.as_ref().ok().map(|release| release.id()),
        reason: release.err(),
        is_reported: matches!(marking, Marking::Reported),
        tasks: tasks.0.len(),
        samples,
        errors: tasks.0.values().map(|task| u64::from(task.errors)).sum(),
        score,
        interval: overall.as_ref().and_then(|all| all.intervals.accuracy?),
        pass_at_k: repeated.map_or(score, |scores| scores.pass_at_k.get(&k)?),
        pass_hat_k: repeated.map_or(score, |scores| scores.pass_hat_k.get(&k)?),
    };
    let right = counts().map(|(right, _)| right).collect();
    Ok(Scored { entry, right })
}

/// The release that the run completes, or why there is none.
fn find_release<'a>(
    run: &Run,
    tasks: &Tasks,
    samples: u32,
    releases: &'a [Release],
) -> Result<&'a Release, String> {
    let (digest, count) = (tasks.digest(), counted(tasks.0.len() as u64, "row"));
    let mut of_rows = releases.iter().filter(|release| release.digest == digest);
    let Some(first) = of_rows.clone().next() else {
        return Err(match run.is_stopped() {
            true => format!("it is incomplete: the run stopped after {count}"),
            false => {
                format!("no release has just these {count}, with these texts and gold answers")
            }
        });
    };
    let asked = run.stored().run_config.num_samples;
    let is_whole = tasks.0.values().all(|task| {
        let mut indices = task.samples.clone();
        indices.sort_unstable();
        indices.into_iter().eq(0..samples)
    });
    if !is_whole || asked > Some(samples.into()) {
        return Err("it is incomplete: some rows lack a sample".to_owned());
    }
    let own = of_rows.find(|release| release.scorer_name() == scorer_of(run).as_deref());
    own.ok_or_else(|| {
        let scorer = first.scorer_name().unwrap_or("equal labels");
        format!("{} is scored by {scorer}, and this run is not", first.id())
    })
}

/// Rows for the statistics, from each task's right and asked samples.
pub(super) fn observations(
    tasks: impl Iterator<Item = (u32, u32)>,
) -> impl Iterator<Item = Observation> {
    (0..).zip(tasks).flat_map(|(task, (right, asked))| {
        (0..asked).map(move |sample| Observation {
            task,
            cluster: task,
            correct: Some(sample < right),
            score: f64::from(sample < right),
            weight: 1.0,
            ..Observation::default()
        })
    })
}

/// The names behind [`observations`], which say only whether a row is right.
pub(super) fn one_label() -> Names {
    let mut names = Names::default();
    names.number("answer");
    names
}

impl Hub {
    /// The entry's file comes last, so an upload is listed whole or not at all.
    pub(super) fn store(&self, scored: Scored, zip: NamedTempFile, public: bool) -> Result<Entry> {
        let Scored { mut entry, right } = scored;
        entry.is_public = public;
        if let Some(earlier) = self.entry(&entry.id) {
            entry.uploaded = earlier.uploaded;
        }
        write_json(&self.file_of(&entry.id, "right"), &right)?;
        zip.as_file().sync_all()?;
        zip.persist(self.file_of(&entry.id, "zip"))?;
        write_json(&self.file_of(&entry.id, "json"), &entry)?;
        Ok(entry)
    }
}
