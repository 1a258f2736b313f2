//! Joins the outputs of a run's shards into the output that one process would have written.

use std::collections::BTreeMap;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Map, Value};

use super::revision::logged_codebook;
use super::shard::{self, Order, Share};
use super::{Engine, cascade, naming, score};
use crate::dataset::{CellWriter, Row, Table, TableOptions, write_delimited};
use crate::job::{Settings, Shard};
use crate::journal::{self, Heading, History};
use crate::output::Lock;
use crate::paths::{self, Artifacts, ResultFile};
use crate::platform::command_line;
use crate::study::{METRICS_NOTE, OUTDATED_NOTE};

/// How many faults a message lists.
const MAX_LISTED: usize = 20;

/// One shard's files.
struct Part {
    files: Artifacts,
    shard: Shard,
    share: Share,
    config: Map<String, Value>,
    history: History,
}

impl Engine {
    /// Merges `parts`, which are the outputs of all shards or folders of them, and returns the metrics of the whole.
    pub fn merge(
        &self,
        parts: &[PathBuf],
        output: &Path,
        data_root: Option<&Path>,
        overwrite: bool,
    ) -> crate::Result<Map<String, Value>> {
        let parts: Vec<_> = parts.iter().map(|part| paths::expand_home(part)).collect();
        Ok(merge(
            &parts,
            &paths::expand_home(output),
            data_root,
            overwrite,
            &self.context.argv,
        )?)
    }
}

fn merge(
    parts: &[PathBuf],
    csv: &Path,
    root: Option<&Path>,
    overwrite: bool,
    argv: &[String],
) -> Result<Map<String, Value>> {
    naming::require_csv(csv)?;
    let mut parts = expand(parts)?
        .iter()
        .map(|part| Part::open(part, root))
        .collect::<Result<Vec<_>>>()?;
    parts.sort_by_key(|part| part.shard.index);
    let first = parts.first().context("name the outputs of the shards")?;
    ensure!(
        parts
            .iter()
            .all(|part| paths::resolved(&part.files.csv) != paths::resolved(csv)),
        "{} is one of the shards; choose another --output",
        csv.display()
    );
    ResultFile::claim(csv, None, overwrite)?;
    check(first, &parts)?;
    let _lock = Lock::acquire(csv)?;

    let mut run_config = first.config.clone();
    run_config.insert("shard".to_owned(), Value::Null);
    let job = Settings::stored(&run_config).lasting().resolve()?;
    let heading = Heading {
        model_details: first.history.model_details.clone().unwrap_or_default(),
        run_config,
        argv: argv.to_vec(),
        resumed: false,
    };
    let files = naming::of_new(&job, csv, root);
    naming::clear(&files, true)?;
    let logs: Vec<&Path> = parts.iter().map(|part| part.files.log.as_path()).collect();
    journal::join_logs(&logs, &files, &heading, notes(first, &parts))?;
    interleave(first, &parts, job.rows.num_samples, csv)?;
    tracing::info!("Every shard is merged into {}", csv.display());
    score::score_merged(&files, &job)
}

/// A folder stands for the outputs in it that are named by shard.
fn expand(paths: &[PathBuf]) -> Result<Vec<PathBuf>> {
    let mut parts = Vec::new();
    for path in paths {
        if !path.is_dir() {
            parts.push(path.clone());
            continue;
        }
        let entries = path
            .read_dir()
            .with_context(|| format!("cannot read {}", path.display()))?;
        let mut found: Vec<_> = entries.flatten().map(|entry| entry.path()).collect();
        found.retain(|file| shard::family(file).is_some());
        found.sort();
        ensure!(
            !found.is_empty(),
            "{} has no file like *__shard-1-of-4.csv; name the outputs",
            path.display()
        );
        parts.append(&mut found);
    }
    Ok(parts)
}

/// Names everything that is wrong at once, since mending it may mean another wait in the queue.
fn check(first: &Part, parts: &[Part]) -> Result<()> {
    let (mut faults, header) = (Vec::new(), first.table()?.header().to_vec());
    let firsts = logged_codebook(&first.config);
    for part in parts {
        let (name, other) = (part.files.csv.display(), first.files.csv.display());
        let mut differences = shard::differences(&first.config, &part.config);
        if part.shard.count != first.shard.count {
            differences.push(format!(
                "the number of shards from {} to {}",
                first.shard.count, part.shard.count
            ));
        }
        let own = logged_codebook(&part.config);
        let questions = [own.changed_since(&firsts), firsts.changed_since(&own)];
        if let Some(name) = questions.iter().flatten().next() {
            differences.push(format!("the question {name}"));
        }
        if part.share.input != first.share.input {
            differences.push("the input's rows".to_owned());
        }
        if !differences.is_empty() {
            faults.push(format!(
                "{name} is configured differently from {other}: {}",
                differences.join("; ")
            ));
        } else if let Some(why) = part.unfinished()? {
            faults.push(format!("shard {} is unfinished: {name} {why}", part.shard));
        } else if part.table()?.header() != header {
            faults.push(format!("{name} has other columns than {other}"));
        }
    }
    for same in parts
        .chunk_by(|a, b| a.shard == b.shard)
        .filter(|same| same.len() > 1)
    {
        let names: Vec<_> = same
            .iter()
            .map(|part| part.files.csv.display().to_string())
            .collect();
        faults.push(format!(
            "shard {} is repeated: {}",
            same[0].shard,
            names.join(", ")
        ));
    }
    let absent = |index: &usize| {
        parts
            .binary_search_by_key(index, |part| part.shard.index)
            .is_err()
    };
    let missing = (1..=first.shard.count).filter(absent).take(MAX_LISTED + 1);
    faults.extend(missing.map(|index| {
        format!(
            "shard {} is missing",
            Shard {
                index,
                ..first.shard
            }
        )
    }));
    if faults.len() > MAX_LISTED {
        faults.splice(MAX_LISTED.., ["and more".to_owned()]);
    }
    ensure!(
        faults.is_empty(),
        "nothing is merged, because\n  {}",
        faults.join("\n  ")
    );
    Ok(())
}

/// The plan's note holds for the whole, and a cascade's add up; the others tell of one shard alone.
fn notes(first: &Part, parts: &[Part]) -> BTreeMap<String, Value> {
    let mut notes = first.history.notes.clone();
    notes.retain(|name, _| name == METRICS_NOTE);
    let rows: u64 = parts.iter().map(|part| part.share.rows).sum();
    if let Some(Value::Object(plan)) = notes.get_mut(METRICS_NOTE) {
        plan.insert("rows_total".to_owned(), rows.into());
    }
    let cascades = parts
        .iter()
        .filter_map(|part| part.history.notes.get(cascade::SUMMARY_NOTE))
        .filter_map(cascade::Summary::from_note);
    if let Some(whole) = cascade::Summary::merged(cascades, rows) {
        notes.insert(cascade::SUMMARY_NOTE.to_owned(), whole.to_note());
    }
    notes
}

/// Rows were dealt out in turn, so taking them in turn restores their order.
fn interleave(first: &Part, parts: &[Part], samples: u32, csv: &Path) -> Result<()> {
    let model = first.table()?;
    let form = Some(model.form())
        .filter(|form| form.appendable)
        .unwrap_or_default();
    let (writer, width) = (
        CellWriter::new(form, first.is_guarded()),
        model.header().len(),
    );
    let mut tables = parts.iter().map(Part::table).collect::<Result<Vec<_>>>()?;
    write_delimited(csv, writer, model.header(), |out| {
        let mut row = Row::default();
        for turn in (0..tables.len())
            .cycle()
            .flat_map(|part| (0..samples).map(move |_| part))
        {
            if !tables[turn].read(&mut row)? {
                break;
            }
            out.row((0..width).map(|column| row.get(column)))?;
        }
        Ok(())
    })
}

impl Part {
    fn open(csv: &Path, root: Option<&Path>) -> Result<Self> {
        ensure!(csv.is_file(), "{} is missing", csv.display());
        let files = Artifacts::locate(csv, root);
        let mut history = History::read(&files.log)?;
        let Some(config) = history.run_config.take() else {
            bail!(
                "the log of {} is not at {}; put it there, or give --data_root",
                csv.display(),
                files.log.display()
            );
        };
        let shard = config
            .get("shard")
            .and_then(Value::as_str)
            .and_then(|shard| Shard::parse(shard).ok());
        let (Some(shard), Some(share)) = (shard, Share::noted(&history)) else {
            bail!(
                "{} was not made with --shard; name only the shards' outputs",
                csv.display()
            );
        };
        Ok(Self {
            files,
            shard,
            share,
            config,
            history,
        })
    }

    fn is_guarded(&self) -> bool {
        self.config.get("raw_cells") != Some(&Value::Bool(true))
    }

    fn table(&self) -> Result<Table> {
        let options = TableOptions {
            ours: self.is_guarded(),
            torn_tail: true,
            ..TableOptions::default()
        };
        Ok(Table::open(&self.files.csv, &options)?)
    }

    /// What keeps the output from being exactly its share of the rows, in order.
    fn unfinished(&self) -> Result<Option<String>> {
        if self.history.notes.contains_key(OUTDATED_NOTE) {
            return Ok(Some(
                "has answers to an earlier form of a question; resume it".to_owned(),
            ));
        }
        if Lock::is_held(&self.files.csv) {
            return Ok(Some("is still being written".to_owned()));
        }
        let (mut table, mut row, mut order, mut rows) =
            (self.table()?, Row::default(), Order::default(), 0);
        let id = table
            .header()
            .iter()
            .position(|name| name == "ID")
            .unwrap_or(0);
        while table.read(&mut row)? && !row.is_torn() {
            order.add(row.get(id));
            rows += 1;
        }
        let why = if rows != self.share.rows {
            format!("has {rows} of its {} rows", self.share.rows)
        } else if order.digest() != self.share.order {
            "has been sorted, or its IDs edited".to_owned()
        } else if journal::is_ahead(&self.files.log, &self.history)? {
            "may lack answers that its log has".to_owned()
        } else {
            return Ok(None);
        };
        let resume = command_line(&[
            "labelmill",
            "--resume",
            "--output",
            &paths::stored(&self.files.csv),
        ]);
        Ok(Some(format!("{why}. Run its job again, or `{resume}`")))
    }
}
