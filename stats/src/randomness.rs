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

/// A sheet whose chances show that it was drawn from fewer rows than the table has.
#[derive(Clone, Copy, Debug)]
pub struct Shortfall {
    /// The sum of its weights.
    pub stands_for: f64,
    /// The rows of the table.
    pub rows: usize,
    /// A stretch of rows with none on the sheet, if chance does not explain its length.
    pub gap: Option<usize>,
}

/// `chances` has, for each row of a table in its order, the chance that a sheet gives it, if it is on the sheet.
pub fn shortfall(chances: impl Iterator<Item = Option<f64>>) -> Option<Shortfall> {
    let (mut drawn, mut rows, mut gap, mut longest) = (Vec::new(), 0, 0, 0);
    for chance in chances {
        rows += 1;
        gap = if chance.is_some() { 0 } else { gap + 1 };
        longest = gap.max(longest);
        drawn.extend(chance);
    }
    let lowest = drawn.iter().copied().reduce(f64::min)?;
    let stands_for: f64 = drawn.iter().map(|chance| chance.recip()).sum();
    // With even chances the sum is exact, to within a row of the sheet.
    let margin = match drawn.iter().all(|&chance| chance == lowest) {
        true => lowest.recip(),
        false => {
            3.0 * drawn
                .iter()
                .map(|p| (1.0 - p) / (p * p))
                .sum::<f64>()
                .sqrt()
        }
    };
    // Had it been drawn from a random part of the table, every row would have had at least this chance.
    let chance = lowest * stands_for / rows as f64;
    let is_too_long =
        |rows: usize, places: usize| places as f64 * (1.0 - chance).powf(rows as f64) < LEVEL / 2.0;
    // Rows are mostly added at the end, so that one place is tested by itself.
    let gaps = [(longest, drawn.len() + 1), (gap, 1)].into_iter();
    (stands_for + margin < rows as f64).then(|| Shortfall {
        stands_for,
        rows,
        gap: gaps
            .filter(|&(rows, places)| is_too_long(rows, places))
            .map(|(rows, _)| rows)
            .next(),
    })
}

/// As [`evidence_against`], by labels alone, for rows with their chances where they are in an uneven sample.
pub fn weighted_evidence_against(
    rows: impl Iterator<Item = (u32, Option<f64>)>,
) -> Option<Evidence> {
    let (mut counts, mut squares) = (std::collections::BTreeMap::<u32, [f64; 2]>::new(), 0.0);
    for (label, chance) in rows {
        let (weight, [all, weights]) = (
            chance.map_or(0.0, f64::recip),
            counts.entry(label).or_default(),
        );
        (*all, *weights, squares) = (*all + 1.0, *weights + weight, squares + weight * weight);
    }
    let [all, weights] = [0, 1].map(|part| counts.values().map(|count| count[part]).sum::<f64>());
    let effective_rows = weights * weights / squares;
    counts.iter().find_map(|(&label, &[having, weight])| {
        let (in_sample, in_all) = (weight / weights, having / all);
        let variance = in_all * (1.0 - in_all) / effective_rows;
        let p_value = erfc((in_sample - in_all).abs() / (2.0 * variance).sqrt());
        // The normal approximation fails for a rare label.
        let is_common = in_all.min(1.0 - in_all) * effective_rows >= 10.0;
        (is_common && p_value < LEVEL / counts.len() as f64).then_some(Evidence {
            label: Some(label),
            in_sample,
            in_all,
        })
    })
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
