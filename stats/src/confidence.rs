//! What a model's confidence is worth: calibration, and accuracy against coverage.

use crate::interval::wilson;

use crate::{Bin, Calibration, Cut, FastMap, Interval, RiskCoverage, ratio};

const BINS: usize = 10;
/// The curve keeps the first cut past each of this many equal steps of coverage.
const CURVE_STEPS: f64 = 100.0;
/// The accuracy that `reliable` rows reach, by the lower end of its interval.
const RELIABLE: f64 = 0.95;

/// Wrong and right rows, by the bits of their confidence and of their weight.
#[derive(Default)]
pub struct Confidences(FastMap<(u64, u64), [u32; 2]>);

#[derive(Clone, Copy, Default)]
struct Pool {
    rows: u64,
    weight: f64,
    squares: f64,
    right: f64,
    /// Σ weight × confidence.
    stated: f64,
}

impl Pool {
    fn absorb(&mut self, other: &Self) {
        self.rows += other.rows;
        self.weight += other.weight;
        self.squares += other.squares;
        self.right += other.right;
        self.stated += other.stated;
    }

    fn accuracy(&self) -> Option<f64> {
        ratio(self.right, self.weight)
    }

    fn interval(&self) -> Interval {
        wilson(
            self.accuracy()?.min(1.0),
            self.weight * self.weight / self.squares,
        )
    }
}

impl Confidences {
    /// `confidence` is in 0..=1.
    pub fn add(&mut self, confidence: f64, correct: bool, weight: f64) {
        // Without its sign, -0 is 0, and the bits sort as the numbers do.
        self.0
            .entry((confidence.abs().to_bits(), weight.to_bits()))
            .or_default()[usize::from(correct)] += 1;
    }

    pub fn finish(self) -> (Calibration, Vec<Bin>, Option<RiskCoverage>) {
        let mut entries: Vec<_> = self.0.into_iter().collect();
        entries.sort_unstable_by_key(|entry| std::cmp::Reverse(entry.0));
        let levels = || {
            entries.chunk_by(|a, b| a.0.0 == b.0.0).map(|tied| {
                let (confidence, mut pool) = (f64::from_bits(tied[0].0.0), Pool::default());
                for &((_, weight), [wrong, right]) in tied {
                    let (each, rows) =
                        (f64::from_bits(weight), u64::from(wrong) + u64::from(right));
                    let weight = each * rows as f64;
                    let (right, stated) = (each * f64::from(right), weight * confidence);
                    pool.absorb(&Pool {
                        rows,
                        weight,
                        squares: weight * each,
                        right,
                        stated,
                    });
                }
                (confidence, pool)
            })
        };
        let (mut all, mut bins, mut squared_error) =
            (Pool::default(), [Pool::default(); BINS], 0.0);
        for (confidence, pool) in levels() {
            all.absorb(&pool);
            bins[((confidence * BINS as f64) as usize).min(BINS - 1)].absorb(&pool);
            squared_error += pool.right * (1.0 - confidence).powi(2)
                + (pool.weight - pool.right) * confidence.powi(2);
        }
        let gap = |bin: &Pool| (bin.right - bin.stated).abs();
        let described = bins.iter().zip(0..).map(|(bin, place): (_, u32)| Bin {
            low: f64::from(place) / BINS as f64,
            high: f64::from(place + 1) / BINS as f64,
            count: bin.rows,
            confidence: ratio(bin.stated, bin.weight),
            accuracy: bin.accuracy(),
            interval: bin.interval(),
        });
        let calibration = Calibration {
            available: all.rows > 0,
            sample_count: all.rows,
            bin_count: BINS,
            ece: ratio(bins.iter().map(gap).sum(), all.weight),
            mce: bins
                .iter()
                .filter_map(|bin| ratio(gap(bin), bin.weight))
                .reduce(f64::max),
            brier_score: ratio(squared_error, all.weight),
        };
        let risk = (all.rows > 0).then(|| risk_coverage(levels(), &all));
        (calibration, described.collect(), risk)
    }
}

/// `levels` are the distinct confidences, falling, so tied rows are never parted.
fn risk_coverage(levels: impl Iterator<Item = (f64, Pool)>, all: &Pool) -> RiskCoverage {
    let cut = |(threshold, kept): (f64, Pool)| {
        let coverage = kept.weight / all.weight;
        Cut {
            threshold,
            coverage,
            accuracy: kept.accuracy(),
            count: kept.rows,
        }
    };
    let (mut kept, mut ordered_pairs, mut risk_area) = (Pool::default(), 0.0, 0.0);
    let (mut curve, mut last_step, mut reliable) = (Vec::new(), -1.0, None);
    for (threshold, pool) in levels {
        ordered_pairs += (pool.weight - pool.right) * (kept.right + pool.right / 2.0);
        kept.absorb(&pool);
        risk_area += pool.weight * (1.0 - kept.right / kept.weight);
        let step = (kept.weight / all.weight * CURVE_STEPS).floor();
        if step > last_step {
            last_step = step;
            curve.push(cut((threshold, kept)));
        }
        if kept.interval().is_some_and(|[low, _]| low >= RELIABLE) {
            reliable = Some((threshold, kept));
        }
    }
    RiskCoverage {
        auroc: ratio(ordered_pairs, all.right * (all.weight - all.right)),
        aurc: risk_area / all.weight,
        sample_count: all.rows,
        reliable: reliable.map(cut),
        curve,
    }
}
