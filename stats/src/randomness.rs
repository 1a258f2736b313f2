//! Whether some rows could be a random sample of all, going by the model's labels and confidences.

use statrs::distribution::{DiscreteCDF, Hypergeometric};
use statrs::function::erf::erfc;

use crate::FastMap;

/// A p-value below this shows that a sample is not random.
const LEVEL: f64 = 0.001;

/// One row of the population.
#[derive(Clone, Copy, Debug)]
pub struct Member {
    /// The model's label.
    pub label: u32,
    /// The model's confidence.
    pub confidence: Option<f32>,
    /// Its document, where whole documents may have been drawn.
    pub cluster: Option<u64>,
    /// Whether it is in the sample.
    pub is_sampled: bool,
}

/// A difference between a sample and its population that chance does not explain.
#[derive(Clone, Copy, Debug)]
pub struct Evidence {
    /// The label whose shares differ; `None` if the mean confidences do.
    pub label: Option<u32>,
    /// The share or mean in the sample.
    pub in_sample: f64,
    /// The same in the population.
    pub in_all: f64,
}

/// Evidence at p < 0.001 that the sample is not random, if there is any.
pub fn evidence_against(rows: impl Iterator<Item = Member> + Clone) -> Option<Evidence> {
    by_label(rows.clone()).or_else(|| by_confidence(rows))
}

/// An exact test for each label, with Bonferroni's correction.
fn by_label(rows: impl Iterator<Item = Member> + Clone) -> Option<Evidence> {
    let mut counts = std::collections::BTreeMap::<u32, [u64; 2]>::new();
    for row in rows.clone() {
        let [all, sampled] = counts.entry(row.label).or_default();
        *all += 1;
        *sampled += u64::from(row.is_sampled);
    }
    let [all, sampled] = [0, 1].map(|part| counts.values().map(|count| count[part]).sum::<u64>());
    let tests = if counts.len() == 2 { 1 } else { counts.len() };
    let level = LEVEL / tests as f64;
    counts.iter().find_map(|(&label, &[having, hits])| {
        let (in_sample, in_all) = (hits as f64 / sampled as f64, having as f64 / all as f64);
        // The exact tail is slow to sum, and cannot be small within two standard errors.
        let variance = in_all * (1.0 - in_all) * (1.0 / sampled as f64 - 1.0 / all as f64);
        if sampled == 0 || (in_sample - in_all).powi(2) <= 4.0 * variance {
            return None;
        }
        let chance = Hypergeometric::new(all, having, sampled).ok()?;
        let tail = if in_sample < in_all {
            chance.cdf(hits)
        } else {
            chance.sf(hits - 1)
        };
        let scored = rows.clone().map(|row| (row, f64::from(row.label == label)));
        (2.0 * tail < level && p_value(scored) < level).then_some(Evidence {
            label: Some(label),
            in_sample,
            in_all,
        })
    })
}

/// A rank-sum test.
fn by_confidence(rows: impl Iterator<Item = Member> + Clone) -> Option<Evidence> {
    let stating = rows.filter_map(|row| Some((row, row.confidence?)));
    let mut sorted: Vec<f32> = stating.clone().map(|(_, confidence)| confidence).collect();
    sorted.sort_unstable_by(f32::total_cmp);
    let rank = |value: f32| {
        let below = sorted.partition_point(|&other| other < value);
        (below + sorted.partition_point(|&other| other <= value)) as f64
    };
    let mean_of = |only_sampled: bool| {
        let chosen = stating
            .clone()
            .filter(|(row, _)| row.is_sampled || !only_sampled);
        mean(chosen.map(|(_, confidence)| confidence.into()))
    };
    let ranked = stating.clone().map(|(row, value)| (row, rank(value)));
    (p_value(ranked) < LEVEL).then(|| Evidence {
        label: None,
        in_sample: mean_of(true),
        in_all: mean_of(false),
    })
}

fn mean(values: impl Iterator<Item = f64>) -> f64 {
    let (sum, count) = values.fold((0.0, 0.0), |(sum, count), value| (sum + value, count + 1.0));
    sum / f64::max(count, 1.0)
}

/// The two-sided p-value for no link between a score and being sampled, by the larger of the variances
/// for drawing rows and for drawing clusters.
fn p_value(rows: impl Iterator<Item = (Member, f64)> + Clone) -> f64 {
    let rate = mean(rows.clone().map(|(row, _)| row.is_sampled.into()));
    let centre = mean(rows.clone().map(|(_, score)| score));
    let (mut total, mut by_rows) = (0.0, 0.0);
    let mut clusters = FastMap::<u64, f64>::default();
    for (row, score) in rows {
        let term = (f64::from(row.is_sampled) - rate) * (score - centre);
        total += term;
        by_rows += rate * (1.0 - rate) * (score - centre).powi(2);
        if let Some(cluster) = row.cluster {
            *clusters.entry(cluster).or_default() += term;
        }
    }
    let variance = by_rows.max(clusters.values().map(|sum| sum * sum).sum());
    if variance < 1e-12 {
        1.0
    } else {
        erfc(total.abs() / (2.0 * variance).sqrt())
    }
}
