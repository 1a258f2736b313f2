//! Krippendorff's alpha, with an interval from resampling units.

use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};

use super::{Scale, Unit};
use crate::{FastMap, Interval, Z, ratio};

const RESAMPLES: usize = 2000;
/// Where [`RESAMPLES`] would take more steps than this, a few give a standard error instead.
const MAX_STEPS: usize = 200_000_000;
const FEW_RESAMPLES: usize = 100;

/// The units that have two values or more. Those with the same values are kept once.
struct Pairable {
    patterns: Vec<Vec<usize>>,
    /// For each unit, its place in `patterns`.
    units: Vec<usize>,
}

impl Pairable {
    fn new(units: &[Unit], includes: impl Fn(usize) -> bool) -> Self {
        let mut places = FastMap::default();
        let (mut patterns, mut pairable) = (Vec::new(), Vec::new());
        for unit in units {
            let included = unit.iter().filter(|rating| includes(rating.coder));
            let mut values: Vec<usize> = included.map(|rating| rating.value).collect();
            if values.len() >= 2 {
                values.sort_unstable();
                pairable.push(*places.entry(values).or_insert_with_key(|values| {
                    patterns.push(values.clone());
                    patterns.len() - 1
                }));
            }
        }
        Self {
            patterns,
            units: pairable,
        }
    }

    /// Alpha of some units, given by their patterns.
    fn alpha(&self, units: impl Iterator<Item = usize>, scale: &Scale) -> Option<f64> {
        let mut copies = vec![0.0; self.patterns.len()];
        units.for_each(|pattern| copies[pattern] += 1.0);
        let mut counts = vec![0.0; scale.len()];
        for (values, copies) in self.patterns.iter().zip(&copies) {
            values.iter().for_each(|&value| counts[value] += copies);
        }
        if counts.iter().filter(|&&count| count > 0.0).count() < 2 {
            return None;
        }
        // The ordinal distance is the interval distance between mean ranks.
        let ranks =
            matches!(scale, Scale::Ordinal(_)).then(|| Scale::Interval(mean_ranks(&counts)));
        let scale = ranks.as_ref().unwrap_or(scale);
        let mut observed = 0.0;
        for (values, copies) in self.patterns.iter().zip(&copies) {
            for (next, &a) in (1..).zip(values) {
                let distances: f64 = values[next..].iter().map(|&b| scale.distance(a, b)).sum();
                observed += 2.0 * copies * distances / (values.len() - 1) as f64;
            }
        }
        let total: f64 = counts.iter().sum();
        Some(
            1.0 - ratio(
                observed * (total - 1.0),
                all_distances(&counts, total, scale),
            )?,
        )
    }
}

fn mean_ranks(counts: &[f64]) -> Vec<f64> {
    let mut up_to = 0.0;
    let rank = |count: &f64| {
        up_to += count;
        up_to - count / 2.0
    };
    counts.iter().map(rank).collect()
}

/// The sum of the distances over all ordered pairs of values.
fn all_distances(counts: &[f64], total: f64, scale: &Scale) -> f64 {
    match scale {
        Scale::Nominal(_) => total * total - counts.iter().map(|count| count * count).sum::<f64>(),
        Scale::Ordinal(points) | Scale::Interval(points) => {
            let counted = || points.iter().zip(counts);
            let mean = counted().map(|(at, count)| at * count).sum::<f64>() / total;
            let squares = counted().map(|(at, count)| count * (at - mean).powi(2));
            2.0 * total * squares.sum::<f64>()
        }
        Scale::Set(_) => {
            let pairs = (0..counts.len()).flat_map(|a| (0..a).map(move |b| (a, b)));
            let distances = pairs.map(|(a, b)| counts[a] * counts[b] * scale.distance(a, b));
            2.0 * distances.sum::<f64>()
        }
    }
}

/// Alpha among the coders that `includes` accepts. `None` if they share no unit, or used one value only.
pub fn alpha(units: &[Unit], scale: &Scale, includes: impl Fn(usize) -> bool) -> Option<f64> {
    let pairable = Pairable::new(units, includes);
    pairable.alpha(pairable.units.iter().copied(), scale)
}

/// The 95% interval of [`alpha`]. `None` if every resample gives the same, as when nobody disagrees.
pub fn alpha_interval(
    units: &[Unit],
    scale: &Scale,
    includes: impl Fn(usize) -> bool,
    seed: u64,
) -> Interval {
    let pairable = Pairable::new(units, includes);
    let units = &pairable.units;
    let whole = pairable.alpha(units.iter().copied(), scale)?;
    let steps = match scale {
        Scale::Set(sets) => units.len() + sets.len().pow(2),
        _ => units.len(),
    };
    let is_large = steps > MAX_STEPS / RESAMPLES;
    let mut random = ChaCha8Rng::seed_from_u64(seed);
    let resample = |_| {
        let drawn = units
            .iter()
            .map(|_| units[random.random_range(0..units.len())]);
        pairable.alpha(drawn, scale)
    };
    let resamples = if is_large { FEW_RESAMPLES } else { RESAMPLES };
    let mut alphas: Vec<f64> = (0..resamples).filter_map(resample).collect();
    alphas.sort_by(f64::total_cmp);
    if alphas.first()? == alphas.last()? {
        return None;
    }
    if is_large {
        let squares: f64 = alphas.iter().map(|alpha| (alpha - whole).powi(2)).sum();
        let reach = Z * (squares / alphas.len() as f64).sqrt();
        return Some([whole - reach, (whole + reach).min(1.0)]);
    }
    let tail = alphas.len() / 40;
    Some([alphas[tail], alphas[alphas.len() - 1 - tail]])
}
