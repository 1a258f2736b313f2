//! Which runs may be ranked against each other, and which of them differ by more than chance.

use std::collections::HashMap;

use serde::Serialize;
use tracing::warn;

use super::Entry;
use crate::study::Comparison;
use labelmill_stats::paired::{Pair, holm, mcnemar};

const WORST_CASE: &str =
    "McNemar’s exact test on the least favourable pairing, where rows cannot be matched";

/// The finished runs of one task on the same gold rows.
#[derive(Serialize)]
pub struct Board {
    task: String,
    runs: Vec<String>,
    /// The kinds of test among the pairs, in words.
    test: String,
    pairs: Vec<Duel>,
}

#[derive(Serialize)]
struct Duel {
    /// The more accurate, whether or not by chance.
    winner: String,
    loser: String,
    /// Corrected for all the pairs of the board.
    p: f64,
}

pub fn of(entries: &[Entry]) -> Vec<Board> {
    let mut ranked: Vec<&Entry> = entries
        .iter()
        .filter(|entry| entry.finished && accuracy(entry).is_some())
        .collect();
    // A group's first run stands for it, and should be one whose rows are known.
    ranked.sort_by_key(|entry| (&entry.task, entry.excerpt.gold.is_none()));
    let mut groups: Vec<Vec<&Entry>> = Vec::new();
    for entry in ranked {
        match groups.iter_mut().find(|group| comparable(group[0], entry)) {
            Some(group) => group.push(entry),
            None => groups.push(vec![entry]),
        }
    }
    groups.sort_by_key(|group| {
        (
            group[0].task.to_lowercase(),
            std::cmp::Reverse(gold_rows(group[0])),
        )
    });
    groups.iter().map(|group| board(group)).collect()
}

fn accuracy(entry: &Entry) -> Option<f64> {
    entry.scores.accuracy
}

fn gold_rows(entry: &Entry) -> u64 {
    entry.scores.total_examples
}

/// Where an output is gone, equal counts of each gold label stand in for equal rows.
fn comparable(a: &Entry, b: &Entry) -> bool {
    let same_rows = match (a.excerpt.gold, b.excerpt.gold) {
        (Some(a), Some(b)) => a == b,
        _ => gold_rows(a) == gold_rows(b) && supports(a) == supports(b),
    };
    let same_scorer =
        a.scores.is_graded() == b.scores.is_graded() && a.run.scorer() == b.run.scorer();
    a.task == b.task && same_rows && same_scorer
}

fn supports(entry: &Entry) -> HashMap<&String, Option<u64>> {
    let all = entry
        .scores
        .per_label
        .0
        .iter()
        .map(|(label, scores)| (label, scores.support));
    all.filter(|(_, support)| *support != Some(0)).collect()
}

fn board(group: &[&Entry]) -> Board {
    let paired = paired_tests(group);
    let couples = (0..group.len()).flat_map(|a| (a + 1..group.len()).map(move |b| [a, b]));
    let (mut tests, mut pairs, mut raw) = (Vec::new(), Vec::new(), Vec::new());
    for couple in couples {
        let [a, b] = couple.map(|place| group[place]);
        let (b_leads, p, test) = match paired.get(&couple) {
            Some(pair) => (
                pair.accuracy_difference > Some(0.0),
                pair.p_value.unwrap_or(1.0),
                test_name(pair),
            ),
            None => (accuracy(b) > accuracy(a), worst_case_p(a, b), WORST_CASE),
        };
        if !tests.contains(&test) {
            tests.push(test);
        }
        raw.push(p);
        pairs.push(if b_leads { [b, a] } else { [a, b] });
    }
    let duel = |([winner, loser], p): ([&Entry; 2], f64)| Duel {
        winner: winner.id.clone(),
        loser: loser.id.clone(),
        p,
    };
    Board {
        task: group[0].task.clone(),
        runs: group.iter().map(|entry| entry.id.clone()).collect(),
        test: tests.join(", or "),
        pairs: pairs.into_iter().zip(holm(&raw)).map(duel).collect(),
    }
}

/// The tests of `labelmill compare`, by places in `group`. The runs that have rows come first in it.
fn paired_tests(group: &[&Entry]) -> HashMap<[usize; 2], Pair> {
    let with_rows = group
        .iter()
        .take_while(|entry| entry.excerpt.gold.is_some());
    let mut runs: Vec<_> = with_rows.map(|entry| entry.run.clone()).collect();
    if runs.len() < 2 {
        return HashMap::new();
    }
    // The first run's documents count for all, and one run that knows of them is enough.
    runs[0].options.cluster_by = runs.iter().find_map(|run| run.options.cluster_by.clone());
    let comparison = Comparison::new(runs, true).inspect_err(|error| {
        warn!(
            "{error:#}; the ties of {} rest on a more cautious test",
            group[0].task
        );
    });
    let pairs = comparison
        .map(|comparison| comparison.accuracy_pairs())
        .unwrap_or_default();
    pairs.into_iter().map(|pair| (pair.runs, pair)).collect()
}

fn test_name(pair: &Pair) -> &'static str {
    match pair.test {
        "mcnemar_exact" => "McNemar’s exact test",
        _ => "a paired t-test that allows for samples, documents and weights",
    }
}

/// The largest p-value that McNemar's test could give these two totals: that of the pairing in which the
/// runs disagree the most. Rows that are not independent and equal in weight allow no verdict at all.
fn worst_case_p(a: &Entry, b: &Entry) -> f64 {
    let simple = |entry: &Entry| {
        let stored = entry.run.stored();
        stored
            .interval_method
            .is_none_or(|method| method.unit == labelmill_stats::Unit::Row)
            && stored.weighting.is_none()
    };
    let rows = gold_rows(a);
    if !simple(a) || !simple(b) || rows != gold_rows(b) {
        return 1.0;
    }
    let [a, b] = [a, b]
        .map(|entry| ((accuracy(entry).unwrap_or(0.0) * rows as f64).round() as u64).min(rows));
    mcnemar(a.min(rows - b), b.min(rows - a))
}
