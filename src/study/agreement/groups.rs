//! Which runs are compared with which, and the layout of the two files.

use std::cmp::{Ordering, Reverse};
use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tracing::warn;

use super::cache::Cache;
use super::facts::{Facts, fold};
use crate::figures::hex;
use crate::json::{Object, object};
use labelmill_stats::agreement::Agreement;

const POLICIES: [&str; 2] = ["latest", "best_accuracy"];

/// A task's fingerprint and its tag key.
type Task = (String, String);

struct Group<'a> {
    task: &'a Task,
    /// `None` for the repeats of one model.
    policy: Option<&'static str>,
    members: Vec<&'a Facts>,
    found: Agreement,
}

/// The contents of the summary file and of the clusters file.
pub fn describe(mut runs: Vec<Facts>, cache: &mut Cache) -> [Value; 2] {
    runs.retain(|run| run.csv.is_file());
    let count = runs.len();
    let mut runs: Vec<Facts> = runs.into_iter().flat_map(Facts::by_question).collect();
    runs.sort_by_cached_key(|run| Reverse((run.time(), run.shown.run_stem.clone())));
    let (tasks, unreadable) = by_task(&runs, cache);
    let mut groups = Vec::new();
    for (task, runs) in &tasks {
        for (policy, members) in selections(runs)
            .into_iter()
            .filter(|(_, members)| members.len() > 1)
        {
            match cache.agreement(&members) {
                Ok(found) if found.alpha.alpha_nominal.is_some() => groups.push(Group {
                    task,
                    policy,
                    members,
                    found,
                }),
                Ok(_) => {}
                Err(error) => warn!("{error:#}; left out of the agreement files"),
            }
        }
    }
    let file = |groups: &[Group<'_>], entry: fn(&Group<'_>) -> Object| {
        let of = |policy| -> Value {
            groups
                .iter()
                .filter(|group| group.policy == policy)
                .map(entry)
                .collect()
        };
        let mut file = json!({
            "version": 1,
            "generated_at": format!("{:.6}", jiff::Timestamp::now()),
            "run_count": count.saturating_sub(unreadable),
        });
        file["repeat_groups"] = of(None);
        file["cross_model"] = POLICIES
            .iter()
            .map(|&policy| (policy, of(Some(policy))))
            .collect();
        file
    };
    groups.sort_by_cached_key(|group| {
        let first = &group.members[0].shown;
        [
            group.task_name(),
            &group.tags(),
            &first.provider,
            &first.model,
        ]
        .map(fold)
    });
    let clusters = file(&groups, cluster_entry);
    groups.sort_by(|a, b| {
        b.found
            .alpha
            .alpha_nominal
            .partial_cmp(&a.found.alpha.alpha_nominal)
            .unwrap_or(Ordering::Equal)
    });
    [file(&groups, summary_entry), clusters]
}

/// The runs of each task, and how many outputs could not be read. A run that no other equals in tags and
/// size cannot share its task, and is never opened.
fn by_task<'a>(runs: &'a [Facts], cache: &mut Cache) -> (BTreeMap<Task, Vec<&'a Facts>>, usize) {
    let mut by_tags = BTreeMap::<String, Vec<&Facts>>::new();
    runs.iter()
        .for_each(|run| by_tags.entry(run.tag_key()).or_default().push(run));
    let (mut tasks, mut unreadable) = (BTreeMap::<Task, Vec<&Facts>>::new(), 0);
    for (tags, runs) in by_tags {
        let could_match = |a: &Facts, b: &Facts| a.rows.zip(b.rows).is_none_or(|(a, b)| a == b);
        for run in runs.iter().filter(|run| {
            runs.iter()
                .filter(|other| could_match(run, other))
                .nth(1)
                .is_some()
        }) {
            match cache.fingerprint(run) {
                Ok(fingerprint) => tasks
                    .entry((fingerprint, tags.clone()))
                    .or_default()
                    .push(run),
                Err(error) => {
                    warn!("{error:#}; left out of the agreement files");
                    unreadable += 1;
                }
            }
        }
    }
    (tasks, unreadable)
}

/// Each model's repeats, then one run of each model by each policy. `runs` are newest first.
fn selections<'a>(runs: &[&'a Facts]) -> Vec<(Option<&'static str>, Vec<&'a Facts>)> {
    let mut models = BTreeMap::<_, Vec<&Facts>>::new();
    for run in runs {
        let (provider, model) = (&run.shown.provider, &run.shown.model);
        models
            .entry((fold(provider), fold(model), provider, model))
            .or_default()
            .push(run);
    }
    let better = |best: &'a Facts, next: &'a Facts| {
        if next.shown.accuracy > best.shown.accuracy {
            next
        } else {
            best
        }
    };
    let latest = models.values().map(|repeats| repeats[0]).collect();
    let best = models
        .values()
        .filter_map(|repeats| repeats.iter().copied().reduce(better))
        .collect();
    let across = POLICIES.map(Some).into_iter().zip([latest, best]);
    models
        .into_values()
        .map(|repeats| (None, repeats))
        .chain(across)
        .collect()
}

impl Group<'_> {
    fn newest(&self, has: fn(&Facts) -> bool) -> Option<&Facts> {
        self.members
            .iter()
            .copied()
            .filter(|run| has(run))
            .max_by_key(|run| (run.time(), &run.shown.run_stem))
    }

    fn task_name(&self) -> &str {
        self.newest(|run| !run.task_name.is_empty())
            .map_or("", |run| &run.task_name)
    }

    fn tags(&self) -> String {
        self.newest(|run| !run.tags.is_empty())
            .map(|run| run.tags.join("; "))
            .unwrap_or_default()
    }

    fn each(&self, field: fn(&Facts) -> Value) -> Value {
        self.members.iter().map(|run| field(run)).collect()
    }

    /// The keys that both files have.
    fn identity(&self) -> Object {
        let ((fingerprint, tags), first) = (self.task, &self.members[0].shown);
        let stems = self.each(|run| json!(run.shown.run_stem));
        let (name, own) = match self.policy {
            None => (
                format!(
                    "repeat::{fingerprint}::{tags}::{}::{}",
                    first.provider, first.model
                ),
                json!({
                    "provider": first.provider,
                    "model": first.model,
                    "run_count": self.members.len(),
                    "run_stems": stems,
                }),
            ),
            Some(policy) => (
                format!("cross::{policy}::{fingerprint}::{tags}"),
                json!({
                    "representative_policy": policy,
                    "model_count": self.members.len(),
                    "representative_run_stems": stems,
                    "representatives": self.each(|run| json!(run.shown)),
                }),
            ),
        };
        let names: BTreeSet<&str> = self
            .members
            .iter()
            .map(|run| &*run.task_name)
            .filter(|name| !name.is_empty())
            .collect();
        let mut entry = object(json!({
            "group_id": hex(&Sha256::digest(name)[..8]),
            "task_fingerprint": fingerprint,
            "normalized_tag_key": tags,
            "task_name_display": self.task_name(),
            "task_names_seen": names,
            "tags_display": self.tags(),
        }));
        entry.extend(object(own));
        entry
    }
}

fn summary_entry(group: &Group<'_>) -> Object {
    let mut entry = group.identity();
    entry.extend(object(json!(group.found.alpha)));
    if group.policy.is_none() {
        entry.insert(
            "metrics_files".into(),
            group.each(|run| json!(run.shown.metrics_file)),
        );
        entry.insert(
            "timestamps".into(),
            group.each(|run| json!(run.shown.timestamp)),
        );
        entry.insert(
            "accuracies".into(),
            group.each(|run| json!(run.shown.accuracy)),
        );
    }
    entry
}

fn cluster_entry(group: &Group<'_>) -> Object {
    let (mut entry, linkage) = (group.identity(), group.found.linkage(group.members.len()));
    entry.extend(object(json!({
        "cluster_scope": if group.policy.is_some() { "cross_model" } else { "repeat" },
        "distance_metric": "nominal_disagreement_rate",
        "linkage_method": "average",
        "comparable_pair_count": group.found.pairwise.iter().filter(|pair| pair.distance.is_some()).count(),
        "representatives": group.each(|run| json!(run.shown)),
        "pairwise": group.found.pairwise,
        "linkage": linkage,
        "linkage_complete": !linkage.is_empty(),
    })));
    entry
}
