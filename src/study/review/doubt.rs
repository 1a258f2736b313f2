//! How much doubt there is about each row.

use anyhow::{Result, ensure};
use labelmill_stats::{FastMap, same_label};

use super::draw::can_be_drawn;
use crate::record::UNCLASSIFIED;
use crate::study::Run;

/// What the runs say of one row.
#[derive(Default)]
struct Opinions {
    /// The first run's label, as a place in the list of labels.
    label: usize,
    answers: u32,
    dissenting: u32,
    /// Answers that state a confidence, and the sum of what those lack of 1.
    stating: u32,
    unsure: f64,
}

/// For each row of `run`: how unsure its answers are on average, plus the share of them that dissent.
pub fn doubts(run: &Run, others: &[Run]) -> Result<Vec<f64>> {
    let (mut rows, mut places) = (Vec::new(), FastMap::default());
    let (mut labels, mut numbers) = (Vec::new(), FastMap::default());
    run.rows()?.each_first_sample(|record| {
        if !can_be_drawn(record) {
            return;
        }
        let key = xxhash_rust::xxh3::xxh3_64(record.prediction().as_bytes());
        let label = *numbers.entry(key).or_insert_with(|| {
            labels.push(record.prediction().to_owned());
            labels.len() - 1
        });
        places.insert(record.task(), rows.len());
        rows.push(Opinions {
            label,
            ..Opinions::default()
        });
    })?;
    for voter in [run].into_iter().chain(others) {
        let (mut answers, mut matched) = (voter.rows()?, rows.is_empty());
        while let Some(record) = answers.next()? {
            let Some(&place) = places.get(&record.task()) else {
                continue;
            };
            let row = &mut rows[place];
            matched = true;
            row.answers += 1;
            row.dissenting += u32::from(!same_label(&labels[row.label], record.prediction()));
            let unusable = ["", UNCLASSIFIED].contains(&record.prediction());
            if let Some(confidence) = if unusable {
                Some(0.0)
            } else {
                record.confidence()
            } {
                row.stating += 1;
                row.unsure += 1.0 - confidence;
            }
        }
        let [this, first] = [voter, run].map(|run| run.artifacts.csv.display());
        ensure!(
            matched,
            "{this} has no ID in common with {first}; give runs on the same input"
        );
    }
    // A row with no stated confidence counts as typical.
    let (unsure, stating) = rows.iter().fold((0.0, 0.0), |(a, b), row| {
        (a + row.unsure, b + f64::from(row.stating))
    });
    let typical = unsure / f64::max(stating, 1.0);
    let doubt = |row: &Opinions| {
        let unsure = if row.stating == 0 {
            typical
        } else {
            row.unsure / f64::from(row.stating)
        };
        unsure + f64::from(row.dissenting) / f64::from(row.answers.max(2) - 1)
    };
    Ok(rows.iter().map(doubt).collect())
}
