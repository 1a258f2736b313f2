//! A seeded Poisson bootstrap over confusion counts.
//!
//! A unit with m copies appears Poisson(m) times in a resample, so one draw serves all its copies.

use std::sync::LazyLock;

use rand::rngs::Xoshiro256PlusPlus;
use rand::{Rng, RngExt, SeedableRng};

use crate::Interval;
use crate::interval::{Z, normal_quantile, student};
use crate::scores::{Margin, count, headline};
use crate::units::Units;

const MAX_RESAMPLES: usize = 2000;
const MIN_RESAMPLES: usize = 200;
/// Fewer resamples than this show the spread well, but not the tails.
const ENOUGH_FOR_TAILS: usize = 1000;
/// Cells and labels visited in all resamples together, unless the fewest need more.
const BUDGET: usize = 20_000_000;
/// With fewer wrong (or right) rows than this, the rows seen understate what could have happened.
const FEW_ROWS: f64 = 100.0;
/// Likewise for the rows that only one of two runs gets right.
const FEW_DIFFERING: u64 = 10;

/// Draws are looked up among this many quantiles.
const STEPS: usize = 1024;
/// Past this mean, a normal draw stands in for a Poisson one.
const TABULATED: u32 = 24;

struct Quantiles {
    poisson: Vec<[u8; STEPS]>,
    normal: [f64; STEPS],
}

static QUANTILES: LazyLock<Quantiles> = LazyLock::new(|| {
    let level = |step: usize| (step as f64 + 0.5) / STEPS as f64;
    let poisson = |mean: u32| {
        let (mut value, mut mass) = (0, (-f64::from(mean)).exp());
        let mut below = mass;
        std::array::from_fn(|step| {
            while below < level(step) {
                value += 1;
                mass *= f64::from(mean) / f64::from(value);
                below += mass;
            }
            value
        })
    };
    Quantiles {
        poisson: (0..=TABULATED).map(poisson).collect(),
        normal: std::array::from_fn(|step| normal_quantile(level(step))),
    }
});

/// How often a unit with `mean` copies appears in a resample.
#[inline]
pub fn poisson(rng: &mut Xoshiro256PlusPlus, mean: u32) -> f64 {
    let (quantiles, step) = (&*QUANTILES, (rng.next_u64() >> 32) as usize % STEPS);
    match quantiles.poisson.get(mean as usize) {
        Some(values) => values[step].into(),
        None => f64::from(mean) + f64::from(mean).sqrt() * quantiles.normal[step],
    }
}

struct Resampler<'a> {
    units: &'a Units,
    rng: Xoshiro256PlusPlus,
    /// The latest resample, for each side.
    margins: [Vec<Margin>; 2],
}

impl<'a> Resampler<'a> {
    fn new(units: &'a Units, seed: u64) -> Self {
        Self {
            units,
            rng: Xoshiro256PlusPlus::seed_from_u64(seed),
            margins: [0, 1].map(|_| vec![Margin::default(); units.labels.len()]),
        }
    }

    fn resample(&mut self) {
        self.margins
            .iter_mut()
            .for_each(|margins| margins.fill(Margin::default()));
        for (cells, copies) in self.units.iter() {
            let times = poisson(&mut self.rng, copies);
            for cell in cells {
                let margins = &mut self.margins[usize::from(cell.side & 1)];
                count(margins, cell.truth, cell.prediction, times * cell.weight);
            }
        }
    }

    /// Adds Poisson(1) rows that were never seen, right or wrong. There must be two labels.
    fn imagine(&mut self, right: bool, weight: f64) {
        for _ in 0..poisson(&mut self.rng, 1) as u32 {
            let truth = self.any_truth();
            let prediction = if right { truth } else { self.other_than(truth) };
            count(&mut self.margins[0], truth, prediction, weight);
        }
    }

    /// Adds Poisson(1) rows that only one side gets right, either side alike. There must be two labels.
    fn imagine_differing(&mut self, weight: f64) {
        for _ in 0..poisson(&mut self.rng, 1) as u32 {
            let (truth, right) = (self.any_truth(), usize::from(self.rng.random_bool(0.5)));
            let wrong = self.other_than(truth);
            count(&mut self.margins[right], truth, truth, weight);
            count(&mut self.margins[1 - right], truth, wrong, weight);
        }
    }

    fn any_truth(&mut self) -> u32 {
        self.units.cells[self.rng.random_range(0..self.units.cells.len() as u32) as usize].truth
    }

    fn other_than(&mut self, label: u32) -> u32 {
        let labels = self.units.labels.len() as u32;
        (label + self.rng.random_range(1..labels)) % labels
    }
}

/// How many resamples these units get.
pub fn resamples(units: &Units) -> usize {
    resamples_for(units.cells.len() + 2 * units.labels.len())
}

/// How many resamples there is time for, if each visits so many cells and labels.
pub fn resamples_for(visits: usize) -> usize {
    (BUDGET / (1 + visits)).clamp(MIN_RESAMPLES, MAX_RESAMPLES)
}

/// Intervals for the scores of [`headline`].
pub fn intervals(units: &Units, seed: u64) -> [Interval; 3] {
    let (accuracy, margins) = (units.accuracy(), units.margins(0));
    if accuracy.units() < 2.0 || margins.len() < 2 {
        return [None; 3];
    }
    let row = accuracy.row_weight();
    let right = margins.iter().map(|margin| margin.hits).sum::<f64>() / row;
    let scarce = [(true, right), (false, accuracy.effective_rows() - right)];
    let scarce: Vec<bool> = scarce
        .iter()
        .filter(|kind| kind.1 < FEW_ROWS)
        .map(|kind| kind.0)
        .collect();

    let mut resampler = Resampler::new(units, seed);
    let [mut plain, mut padded]: [[Vec<f64>; 3]; 2] = Default::default();
    for _ in 0..resamples(units) {
        resampler.resample();
        record(&mut plain, headline(&resampler.margins[0]));
        if !scarce.is_empty() {
            scarce
                .iter()
                .for_each(|&right| resampler.imagine(right, row));
            record(&mut padded, headline(&resampler.margins[0]));
        }
    }
    let (points, stretch) = (headline(&margins), student(accuracy.units() - 1.0) / Z);
    // Where either side never varies, kappa is 0 whatever the other says, so it measures nothing.
    let varies =
        |side: fn(&Margin) -> f64| margins.iter().filter(|margin| side(margin) > 0.0).count() > 1;
    let both_vary = varies(|margin| margin.truth) && varies(|margin| margin.predicted);
    std::array::from_fn(|score| {
        if score > 0 && !both_vary {
            return None;
        }
        let centre = mean(&plain[score])?;
        let mut ends = tails(&mut plain[score])?;
        if let Some([low, high]) = tails(&mut padded[score]) {
            ends = [ends[0].min(low), ends[1].max(high)];
        }
        Some(around(
            points[score]?,
            centre,
            ends,
            stretch,
            if score == 0 { 0.0 } else { -1.0 },
            1.0,
        ))
    })
}

/// The scores of [`headline`] for side 1 less those for side 0, with intervals from shared resamples.
/// `differing` rows are right on one side only.
pub fn differences(units: &Units, differing: u64, seed: u64) -> [(Option<f64>, Interval); 3] {
    let gaps = |margins: &[Vec<Margin>; 2]| -> [Option<f64>; 3] {
        let (a, b) = (headline(&margins[0]), headline(&margins[1]));
        std::array::from_fn(|score| Some(b[score]? - a[score]?))
    };
    let points = gaps(&[units.margins(0), units.margins(1)]);
    let freedom = units.accuracy().units() - 1.0;
    if freedom < 1.0 {
        return points.map(|point| (point, None));
    }
    let mut resampler = Resampler::new(units, seed);
    let mut draws: [Vec<f64>; 3] = Default::default();
    let row = units.accuracy().row_weight();
    for _ in 0..resamples(units) {
        resampler.resample();
        if differing < FEW_DIFFERING && units.labels.len() > 1 {
            resampler.imagine_differing(row);
        }
        record(&mut draws, gaps(&resampler.margins));
    }
    let stretch = student(freedom) / Z;
    std::array::from_fn(|score| {
        let limit = if score == 0 { 1.0 } else { 2.0 };
        let drawn = points[score]
            .zip(mean(&draws[score]))
            .zip(tails(&mut draws[score]));
        (
            points[score],
            drawn
                .map(|((point, centre), ends)| around(point, centre, ends, stretch, -limit, limit)),
        )
    })
}

fn record(draws: &mut [Vec<f64>; 3], scores: [Option<f64>; 3]) {
    draws
        .iter_mut()
        .zip(scores)
        .for_each(|(draws, score)| draws.extend(score));
}

pub fn mean(draws: &[f64]) -> Option<f64> {
    super::ratio(draws.iter().sum(), draws.len() as f64)
}

/// The 2.5% and 97.5% points of the draws.
pub fn tails(draws: &mut [f64]) -> Interval {
    let (centre, n) = (mean(draws)?, draws.len());
    if n < ENOUGH_FOR_TAILS {
        let squares = draws.iter().map(|draw| (draw - centre).powi(2)).sum();
        let reach = super::ratio(squares, n as f64 - 1.0)?.sqrt() * student(n as f64 - 1.0);
        return Some([centre - reach, centre + reach]);
    }
    Some(
        [n / 40, n - 1 - n / 40]
            .map(|place| *draws.select_nth_unstable_by(place, f64::total_cmp).1),
    )
}

/// Moves the resamples' spread onto the score itself. Rare labels drop out of resamples, which shifts
/// macro-F1, and with thousands of labels by more than the interval is wide.
pub fn around(
    point: f64,
    centre: f64,
    ends: [f64; 2],
    stretch: f64,
    least: f64,
    most: f64,
) -> [f64; 2] {
    let [low, high] = ends.map(|end| (point + stretch * (end - centre)).clamp(least, most));
    [low.min(point), high.max(point)]
}
