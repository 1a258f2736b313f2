//! The leaderboard as one viewer may see it.

use std::collections::HashMap;
use std::sync::Mutex;

use anyhow::Result;
use labelmill_stats::paired;
use serde::Serialize;

use super::entry::{observations, one_label};
use super::{Entry, Hub, Release, read_json};
use crate::sync::lock;

const SIGNIFICANCE: f64 = 0.05;

#[derive(Serialize)]
pub struct Board {
    pub rankings: Vec<Ranking>,
    /// The uploads that are not ranked, the newest first.
    pub jobs: Vec<Entry>,
}

#[derive(Serialize)]
pub struct Ranking {
    pub release: Release,
    pub places: Vec<Place>,
}

#[derive(Serialize)]
pub struct Place {
    /// Equal scores share one.
    pub rank: usize,
    #[serde(flatten)]
    pub entry: Entry,
    /// Of the paired test against the next entry, with Holm's correction over the ranking.
    pub p_value_against_next: Option<f64>,
    /// Whether that test tells the two apart; `None` for the last.
    pub is_ahead_of_next: Option<bool>,
}

/// The p-value of each pair of entries tested so far. An entry's rows never change.
#[derive(Default)]
pub struct Tested(Mutex<HashMap<[String; 3], f64>>);

impl Board {
    pub fn new(hub: &Hub, viewer: Option<&str>, tested: &Tested) -> Result<Self> {
        let mut jobs = hub.entries()?;
        jobs.retain(|entry| entry.is_public || Some(&*entry.owner) == viewer);
        jobs.sort_by(|a, b| b.uploaded.cmp(&a.uploaded));
        let mut rankings = Vec::new();
        for release in hub.releases()? {
            let id = Some(release.id());
            let entries = jobs.extract_if(.., |entry| entry.release == id).collect();
            let places = rank(hub, entries, tested)?;
            rankings.push(Ranking { release, places });
        }
        Ok(Self { rankings, jobs })
    }
}

fn rank(hub: &Hub, mut entries: Vec<Entry>, tested: &Tested) -> Result<Vec<Place>> {
    let score = |entry: &Entry| entry.score.unwrap_or(0.0);
    entries.sort_by(|a, b| (score(b).total_cmp(&score(a))).then(a.uploaded.cmp(&b.uploaded)));
    let neighbours = entries.windows(2);
    let p_values = neighbours.map(|two| tested.p_value(hub, [&two[0], &two[1]]));
    let adjusted = paired::holm(&p_values.collect::<Result<Vec<_>>>()?);
    let places = entries.iter().enumerate().map(|(at, entry)| Place {
        rank: 1 + entries.partition_point(|other| score(other) > score(entry) + 1e-12),
        entry: entry.clone(),
        p_value_against_next: adjusted.get(at).copied(),
        is_ahead_of_next: adjusted.get(at).map(|p| *p < SIGNIFICANCE),
    });
    Ok(places.collect())
}

impl Tested {
    fn p_value(&self, hub: &Hub, two: [&Entry; 2]) -> Result<f64> {
        let release = two[0].release.clone().unwrap_or_default();
        let key = [release, two[0].id.clone(), two[1].id.clone()];
        if let Some(p) = lock(&self.0).get(&key) {
            return Ok(*p);
        }
        let [a, b] = two.map(|entry| read_json::<Vec<u32>>(&hub.file_of(&entry.id, "right")));
        let right = [a?, b?];
        let rows = |side: usize| {
            let samples = two[side].samples;
            observations(right[side].iter().map(move |right| (*right, samples)))
        };
        let pairs = paired::all_pairs(2, rows, &one_label(), None);
        let p = pairs.first().and_then(|pair| pair.p_value).unwrap_or(1.0);
        lock(&self.0).insert(key, p);
        Ok(p)
    }
}
