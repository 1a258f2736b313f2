//! Splits the gold rows three ways, keeping each cluster and each text on one side.

use std::collections::{BTreeMap, HashMap, HashSet};

use anyhow::{Result, ensure};
use labelmill_codebook::{Codebook, Gold, Item};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use crate::Job;
use crate::dataset::Dataset;

/// With fewer rows in a part, nothing could be learnt or shown.
const MIN_ROWS: usize = 8;
/// For the test, the validation and the training rows: the share of the gold, and the most rows.
/// Each accepted rewriting is scored on all validation rows, so they are what the search costs.
const PARTS: [(f64, usize); 3] = [(0.4, 1000), (0.3, 200), (0.3, 400)];

pub struct GoldRow {
    pub item: Item,
    pub gold: Gold,
    /// The same for rows that are linked by clusters or equal texts.
    pub group: usize,
}

/// Each part is in a random order, with the rows of a group together.
pub struct Split {
    /// The reflecting model sees mistakes on these.
    pub training: Vec<GoldRow>,
    /// These choose among the rewritings.
    pub validation: Vec<GoldRow>,
    /// These reach no prompt until the search is over.
    pub test: Vec<GoldRow>,
    /// Those of `--few_shot_file`, without the texts of the last two parts.
    pub examples: Option<Vec<GoldRow>>,
}

impl Split {
    pub fn new(job: &Job, dataset: &Dataset, codebook: &Codebook) -> Result<Self> {
        let mut groups = groups(job, dataset)?;
        let seed = job.rows.random_seed;
        groups.sort_by_cached_key(|rows| {
            let keys = rows.iter().map(|row| row.item.text_key());
            keys.map(|key| xxh3_64_with_seed(&key.to_le_bytes(), seed))
                .next()
        });
        let rows: usize = groups.iter().map(Vec::len).sum();
        let sizes = PARTS.map(|(share, max)| ((rows as f64 * share).ceil() as usize).min(max));
        let seen: HashSet<&u64> = codebook.tuned_on.iter().collect();
        let mut parts = [Vec::new(), Vec::new(), Vec::new()];
        for group in groups {
            // What an earlier tuning has learnt from cannot test this one.
            let first = usize::from(group.iter().any(|row| seen.contains(&row.item.text_key())));
            let fullness = |part: &usize| parts[*part].len() as f64 / sizes[*part] as f64;
            let open = (first..parts.len()).filter(|part| fullness(part) < 1.0);
            if let Some(emptiest) = open.min_by(|a, b| fullness(a).total_cmp(&fullness(b))) {
                parts[emptiest].extend(group);
            }
        }
        ensure!(
            parts.iter().all(|part| part.len() >= MIN_ROWS),
            "tune needs {MIN_ROWS} gold rows in each of three parts that share no cluster or text, and {rows} gold \
             rows do not give that; label more rows. It takes about 200 to show a gain"
        );
        let [test, validation, training] = parts;
        let file = job.prompting.few_shot_file.as_deref();
        let examples = file.map(|file| {
            let table = crate::run::few_shot_table(file, job, dataset)?;
            other_gold_rows(&table, validation.iter().chain(&test))
        });
        Ok(Self {
            examples: examples.transpose()?,
            training,
            validation,
            test,
        })
    }
}

/// The gold rows of `table` that have none of the texts of `held_out`.
fn other_gold_rows<'a>(
    table: &Dataset,
    held_out: impl Iterator<Item = &'a GoldRow>,
) -> Result<Vec<GoldRow>> {
    let held_out: HashSet<u64> = held_out.map(|row| row.item.text_key()).collect();
    let mut rows = Vec::new();
    for example in table.examples()? {
        let example = example?;
        if !example.gold.is_empty() && !held_out.contains(&example.text_key()) {
            let (group, item, gold) = (example.index, example.item, example.gold);
            rows.push(GoldRow { item, gold, group });
        }
    }
    ensure!(
        !rows.is_empty(),
        "every row of --few_shot_file is among those that judge the rewritings; give other examples, or leave it out"
    );
    Ok(rows)
}

/// The gold rows, in the connected groups that clusters and equal texts make.
fn groups(job: &Job, dataset: &Dataset) -> Result<Vec<Vec<GoldRow>>> {
    let cluster_column = job
        .scoring
        .cluster_by
        .as_deref()
        .and_then(|name| dataset.column(name));
    let (mut rows, mut parents, mut first_with) = (Vec::new(), Vec::new(), HashMap::new());
    for example in dataset.examples()? {
        let example = example?;
        if example.gold.is_empty() || !dataset.has_text(example.index) {
            continue;
        }
        let place = rows.len();
        parents.push(place);
        let cluster = cluster_column
            .and_then(|column| example.cells.get(column))
            .filter(|cell| !cell.is_empty());
        for key in cluster
            .map(|cell| xxh3_64(cell.as_bytes()))
            .into_iter()
            .chain([example.text_key()])
        {
            let [own, other] =
                [place, *first_with.entry(key).or_insert(place)].map(|row| root(&mut parents, row));
            parents[own.max(other)] = own.min(other);
        }
        rows.push((example.item, example.gold));
    }
    let mut groups = BTreeMap::<usize, Vec<GoldRow>>::new();
    for (place, (item, gold)) in rows.into_iter().enumerate() {
        let group = root(&mut parents, place);
        groups
            .entry(group)
            .or_default()
            .push(GoldRow { item, gold, group });
    }
    Ok(groups.into_values().collect())
}

/// Union-find, with path halving.
fn root(parents: &mut [usize], mut row: usize) -> usize {
    while parents[row] != row {
        parents[row] = parents[parents[row]];
        row = parents[row];
    }
    row
}
