//! A run that labels one share of the rows: its name, its going on by itself, and what `merge` needs of it.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use xxhash_rust::xxh3::Xxh3;

use super::CheckedJob;
use crate::dataset::Dataset;
use crate::job::{Configuration, Grading, Settings, Shard};
use crate::journal::{Hex, History};
use crate::output::Store;
use crate::paths::Artifacts;

const NOTE: &str = "shard";
/// The settings that decide which slots a shard has.
const CHOOSING: [&str; 4] = ["limit", "sample", "random_seed", "num_samples"];
/// Beside the [`Configuration`], the settings that decide what its rows hold.
const FILLING: [&str; 4] = [
    "validator_cmd",
    "validator_exhausted_policy",
    "logprobs",
    "raw_cells",
];

type Config = Map<String, Value>;

/// What a shard notes in its log, so that it can be merged without the input.
#[derive(Serialize, Deserialize)]
pub struct Share {
    /// A digest of all the input's texts.
    pub input: Hex,
    /// The [`Order`] of its finished output.
    pub order: Hex,
    /// The rows of its finished output.
    pub rows: u64,
}

impl Share {
    pub fn noted(history: &History) -> Option<Self> {
        Self::deserialize(history.notes.get(NOTE)?).ok()
    }
}

/// A digest of IDs in turn.
#[derive(Default)]
pub struct Order(Xxh3);

impl Order {
    pub fn add(&mut self, id: &str) {
        self.0.update(id.as_bytes());
        self.0.update(&[0xFF]);
    }

    pub fn digest(&self) -> Hex {
        Hex(self.0.digest())
    }
}

/// Notes the plan's [`Share`], if it is a shard's.
pub fn note(plan: &CheckedJob, store: &Store) -> Result<()> {
    if plan.job.rows.shard.is_none() {
        return Ok(());
    }
    let (mut order, mut rows, mut slots) = (Order::default(), 0, plan.slots().peekable());
    for example in plan.dataset.examples()? {
        let example = example?;
        while slots.next_if(|slot| slot.row == example.index).is_some() {
            order.add(&example.id);
            rows += 1;
        }
    }
    store.note(
        NOTE,
        json!(Share {
            input: digest(&plan.dataset),
            order: order.digest(),
            rows
        }),
    )
}

fn digest(dataset: &Dataset) -> Hex {
    let mut texts = Xxh3::new();
    (0..dataset.len()).for_each(|row| texts.update(&dataset.text_hash(row).to_le_bytes()));
    Hex(texts.digest())
}

/// The output that `--output FILE` means. Under `auto` all shards are given the same name, so each adds its own.
pub fn output(csv: &Path, shard: Option<Shard>) -> PathBuf {
    shard
        .filter(|shard| shard.auto)
        .map_or_else(|| csv.to_owned(), |shard| named(csv, shard))
}

/// `out__shard-2-of-8.csv` for `out.csv`.
pub fn named(csv: &Path, shard: Shard) -> PathBuf {
    let stem = csv.file_stem().unwrap_or_default().to_string_lossy();
    if stem.ends_with(&shard.name()) {
        return csv.to_owned();
    }
    let ending = csv
        .extension()
        .map_or("csv".into(), |ending| ending.to_string_lossy());
    csv.with_file_name(format!("{stem}__{}.{ending}", shard.name()))
}

/// The start of an output's name and its number of shards, if it is named by shard.
pub fn family(csv: &Path) -> Option<(&str, usize)> {
    let (start, numbers) = csv
        .file_name()?
        .to_str()?
        .strip_suffix(".csv")?
        .rsplit_once("__shard-")?;
    Some((start, numbers.split_once("-of-")?.1.parse().ok()?))
}

/// Points a job script's `--resume` at its own shard's output, and drops it while there is none yet.
pub fn aim(given: &Settings) -> Result<Settings> {
    let mut given = given.clone();
    if !given.has("shard") {
        return Ok(given);
    }
    let job = given.resolve()?;
    if let Some(named) = job.files.output.as_ref().filter(|_| job.orders.resume) {
        let own = output(named, job.rows.shard);
        if !named.is_dir() && own.is_file() {
            given.set("output", own);
        } else if given.has("input") {
            given.remove("resume");
        }
    }
    Ok(given)
}

/// Whether the run goes on with what `files` hold: when told to, or when it is the same shard started again.
pub fn resumes(plan: &CheckedJob, files: &Artifacts) -> Result<bool> {
    let (orders, csv) = (&plan.job.orders, files.csv.display());
    let Some(shard) = plan.job.rows.shard.filter(|_| !orders.overwrite) else {
        return Ok(orders.resume);
    };
    let history = History::read(&files.log)?;
    let Some(earlier) = &history.run_config else {
        refuse_another_count(&files.csv, shard)?;
        return Ok(orders.resume);
    };
    let mut changes = changed(&["shard"], earlier, &plan.config);
    changes.extend(match orders.resume {
        true => changed(&CHOOSING, earlier, &plan.config),
        false => differences(earlier, &plan.config),
    });
    ensure!(
        changes.is_empty(),
        "{csv} belongs to another run; this one changes {}. Give another --output, or add --overwrite to start again",
        changes.join("; ")
    );
    ensure!(
        Share::noted(&history).is_none_or(|share| share.input == digest(&plan.dataset)),
        "{} has changed since {csv} was started, and rows would move between shards. Put the old input back, \
         finish and merge the shards, then resume the merged output with the new input",
        plan.input.display()
    );
    Ok(true)
}

/// Submitting only the failed tasks of an array makes a smaller array, which would buy every row again.
fn refuse_another_count(csv: &Path, shard: Shard) -> Result<()> {
    let Some((start, _)) = family(csv).filter(|_| shard.auto) else {
        return Ok(());
    };
    for other in crate::paths::make_parent(csv)?
        .read_dir()?
        .flatten()
        .map(|entry| entry.path())
    {
        if let Some((_, count)) =
            family(&other).filter(|other| other.0 == start && other.1 != shard.count)
        {
            bail!(
                "this is shard {shard}, but {} is one of {count}. Submit all {count} tasks again, as finished \
                 shards ask nothing, or give another --output",
                other.display()
            );
        }
    }
    Ok(())
}

/// A phrase for each setting that keeps two shards from being parts of one run.
pub fn differences(old: &Config, new: &Config) -> Vec<String> {
    let shaping = Configuration::of(old).changes(&Configuration::of(new));
    let grading = changed(Grading::difference(old, new).as_slice(), old, new);
    [
        shaping,
        grading,
        changed(&CHOOSING, old, new),
        changed(&FILLING, old, new),
    ]
    .concat()
}

fn changed(keys: &[&str], old: &Config, new: &Config) -> Vec<String> {
    let shown = |config: &Config, key: &str| {
        config
            .get(key)
            .filter(|value| !value.is_null())
            .map_or("none".to_owned(), Value::to_string)
    };
    let pairs = keys
        .iter()
        .map(|key| (key, shown(old, key), shown(new, key)));
    pairs
        .filter(|(_, old, new)| old != new)
        .map(|(key, old, new)| format!("{key} from {old} to {new}"))
        .collect()
}
