//! Whether one run beats another on the same rows.

use std::iter::Peekable;

use serde::Serialize;
use statrs::distribution::{Binomial, ContinuousCDF, DiscreteCDF, StudentsT};

use crate::interval::{Mean, Sums, normal_quantile, student};
use crate::units::{Cell, UnitsBuilder};
use crate::{Interval, Observation, bootstrap, ratio};

const LEVEL: f64 = 0.05;
/// The chance of finding a real gap with `gold_rows_needed`.
const POWER: f64 = 0.8;

/// Two runs compared. Differences are b minus a.
#[derive(Clone, Debug, Serialize)]
pub struct Pair {
    #[serde(skip)]
    /// The places of a and b among the runs.
    pub runs: [usize; 2],
    /// The mean of the differences by task.
    pub accuracy_difference: Option<f64>,
    /// For that mean.
    pub interval: Interval,
    /// On the same rows.
    pub macro_f1_difference: Option<f64>,
    /// From shared resamples.
    pub macro_f1_interval: Interval,
    /// On the same rows.
    pub cohen_kappa_difference: Option<f64>,
    /// From shared resamples.
    pub cohen_kappa_interval: Interval,
    /// With several samples, the tasks on which a is right more often.
    pub only_a_correct: u64,
    /// The same for b.
    pub only_b_correct: u64,
    /// `None` with several samples.
    pub mcnemar_p: Option<f64>,
    /// Where `p_value` comes from.
    pub test: &'static str,
    /// Two-sided, for equal accuracy.
    pub p_value: Option<f64>,
    /// Corrected for all the pairs.
    pub holm_p: Option<f64>,
    /// In all, to settle a question that is still open.
    pub gold_rows_needed: Option<u64>,
}

impl Pair {
    /// The run that the data show to be better.
    pub fn winner(&self) -> Option<usize> {
        self.holm_p.filter(|p| *p < LEVEL)?;
        Some(self.runs[usize::from(self.accuracy_difference? > 0.0)])
    }
}

/// Compares every two of `runs` runs. `rows_of` gives a run's scored rows: of the same tasks as every other's,
/// sorted by cluster and task. Without a seed there is no bootstrap, and only accuracy is compared.
pub fn all_pairs<I: Iterator<Item = Observation>>(
    runs: usize,
    rows_of: impl Fn(usize) -> I,
    labels: &super::Names,
    seed: Option<u64>,
) -> Vec<Pair> {
    let places = labels.sorted().1;
    let chosen: Vec<[usize; 2]> = (0..runs)
        .flat_map(|a| (a + 1..runs).map(move |b| [a, b]))
        .collect();
    let mut pairs: Vec<Pair> = chosen
        .iter()
        .map(|&two| pair(two.map(&rows_of), two, &places, chosen.len(), seed))
        .collect();
    let adjusted = holm(
        &pairs
            .iter()
            .filter_map(|pair| pair.p_value)
            .collect::<Vec<_>>(),
    );
    for (pair, p) in pairs
        .iter_mut()
        .filter(|pair| pair.p_value.is_some())
        .zip(adjusted)
    {
        pair.holm_p = Some(p);
        pair.gold_rows_needed = pair.gold_rows_needed.filter(|_| p >= LEVEL);
    }
    pairs
}

/// Holm's correction of each p-value for the others.
pub fn holm(p_values: &[f64]) -> Vec<f64> {
    let mut order: Vec<usize> = (0..p_values.len()).collect();
    order.sort_by(|&a, &b| p_values[a].total_cmp(&p_values[b]));
    let (mut adjusted, mut floor) = (p_values.to_vec(), 0.0_f64);
    for (rank, place) in order.into_iter().enumerate() {
        floor = floor
            .max(p_values[place] * (p_values.len() - rank) as f64)
            .min(1.0);
        adjusted[place] = floor;
    }
    adjusted
}

/// Fills `rows` with the next cluster's.
fn next_cluster(
    from: &mut Peekable<impl Iterator<Item = Observation>>,
    rows: &mut Vec<Observation>,
) -> bool {
    rows.clear();
    while let Some(row) = from.next_if(|row| {
        rows.first()
            .is_none_or(|first| first.cluster == row.cluster)
    }) {
        rows.push(row);
    }
    !rows.is_empty()
}

fn pair(
    runs: [impl Iterator<Item = Observation>; 2],
    two: [usize; 2],
    places: &[u32],
    pairs: usize,
    seed: Option<u64>,
) -> Pair {
    let [mut rows_a, mut rows_b] = runs.map(Iterator::peekable);
    let (mut a, mut b) = (Vec::new(), Vec::new());
    let share = |task: &[Observation]| {
        task.iter().filter(|row| row.correct == Some(true)).count() as f64 / task.len() as f64
    };
    let (mut gap, mut units) = (Mean::default(), UnitsBuilder::default());
    let (mut only, mut tasks, mut sampled) = ([0; 2], 0.0, false);
    while next_cluster(&mut rows_a, &mut a) && next_cluster(&mut rows_b, &mut b) {
        let mut sums = Sums::default();
        for (a, b) in a
            .chunk_by(|x, y| x.task == y.task)
            .zip(b.chunk_by(|x, y| x.task == y.task))
        {
            let difference = share(b) - share(a);
            sums.add(difference, a[0].weight, a.len().min(b.len()) as f64);
            only[usize::from(difference > 0.0)] += u64::from(difference != 0.0);
            sampled |= a.len() > 1 || b.len() > 1;
            tasks += 1.0;
        }
        gap.add(sums, 1.0);
        let cell = |side, row: &Observation| Cell {
            truth: places[row.truth as usize],
            prediction: places[row.prediction as usize],
            side,
            correct: row.correct == Some(true),
            rows: 1,
            weight: row.weight,
        };
        if seed.is_some() {
            units.add(
                a.iter()
                    .map(|row| cell(0, row))
                    .chain(b.iter().map(|row| cell(1, row))),
                1,
            );
        }
    }
    let [macro_f1, kappa, _] = seed
        .map(|seed| bootstrap::differences(&units.finish(), only[0] + only[1], seed))
        .unwrap_or_default();
    // One more row's worth of disagreement keeps runs that barely differ from looking certain.
    let error = gap
        .variance()
        .map(|variance| (variance + gap.effective_rows().powi(-2)).sqrt());
    let estimate = gap.value().zip(error);
    let freedom = gap.units() - 1.0;
    let mcnemar_p = (!sampled).then(|| mcnemar(only[0], only[1]));
    let exact = gap.is_simple() && !sampled;
    let student_p = || {
        let (gap, error) = estimate?;
        Some(
            2.0 * StudentsT::new(0.0, 1.0, freedom)
                .ok()?
                .sf(gap.abs() / error),
        )
    };
    let needed = || {
        let reach = normal_quantile(1.0 - LEVEL / 2.0 / pairs as f64) + normal_quantile(POWER);
        let gap_squared = gap.value().filter(|gap| gap.abs() > 1e-12)?.powi(2);
        Some(
            ratio(reach * reach * gap.variance()? * tasks, gap_squared)?
                .ceil()
                .max(tasks + 1.0) as u64,
        )
    };
    Pair {
        runs: two,
        accuracy_difference: gap.value(),
        interval: estimate.map(|(gap, error)| {
            [-1.0, 1.0].map(|way| (gap + way * student(freedom) * error).clamp(-1.0, 1.0))
        }),
        macro_f1_difference: macro_f1.0,
        macro_f1_interval: macro_f1.1,
        cohen_kappa_difference: kappa.0,
        cohen_kappa_interval: kappa.1,
        only_a_correct: only[0],
        only_b_correct: only[1],
        mcnemar_p,
        test: if exact { "mcnemar_exact" } else { "paired_t" },
        p_value: if exact { mcnemar_p } else { student_p() },
        holm_p: None,
        gold_rows_needed: needed(),
    }
}

/// The exact two-sided p-value from the rows that only one of two runs got right.
pub fn mcnemar(only_a: u64, only_b: u64) -> f64 {
    // The tail is then a half or more, which rounding would turn into 0.9999999999999991.
    if only_a.abs_diff(only_b) <= 1 {
        return 1.0;
    }
    Binomial::new(0.5, only_a + only_b).map_or(1.0, |tosses| {
        (2.0 * tosses.cdf(only_a.min(only_b))).min(1.0)
    })
}
