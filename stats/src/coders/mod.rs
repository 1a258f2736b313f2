//! Agreement among coders: Krippendorff's alpha at each level, kappa for each two, and whether a model may
//! replace one of them.

mod alpha;
mod alternative;

use std::collections::BTreeMap;

pub use self::alpha::{alpha, alpha_interval};
pub use self::alternative::{AltTest, Duel, MIN_UNITS, alt_test};
use crate::kappa::{Kappas, kappas};

/// What the values mean. A [`Rating`] names one by its place in the list.
#[derive(Clone, Debug)]
pub enum Scale {
    /// This many labels in no order.
    Nominal(usize),
    /// Points in rising order, of which alpha uses only the order.
    Ordinal(Vec<f64>),
    /// Numbers.
    Interval(Vec<f64>),
    /// Sets of labels, each sorted.
    Set(Vec<Vec<u32>>),
}

/// The value that a coder gave a unit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rating {
    /// Who gave it.
    pub coder: usize,
    /// Its place in the [`Scale`].
    pub value: usize,
}

/// The ratings of one unit: at most one by each coder.
pub type Unit = Vec<Rating>;

/// Two coders on the units that both rated.
#[derive(Clone, Debug)]
pub struct Pair {
    /// The lower number first.
    pub coders: [usize; 2],
    /// The units that both rated.
    pub units: usize,
    /// The share of those with equal values.
    pub agreement: f64,
    /// Weighted only where the scale is ordered.
    pub kappas: Kappas,
}

impl Scale {
    fn len(&self) -> usize {
        match self {
            Self::Nominal(labels) => *labels,
            Self::Ordinal(points) | Self::Interval(points) => points.len(),
            Self::Set(sets) => sets.len(),
        }
    }

    fn points(&self) -> Option<&[f64]> {
        match self {
            Self::Ordinal(points) | Self::Interval(points) => Some(points),
            _ => None,
        }
    }

    /// How far two values disagree: 0 or 1 for labels, the squared gap for points, and MASI for sets.
    fn distance(&self, a: usize, b: usize) -> f64 {
        match self {
            _ if a == b => 0.0,
            Self::Nominal(_) => 1.0,
            Self::Ordinal(points) | Self::Interval(points) => (points[a] - points[b]).powi(2),
            Self::Set(sets) => masi(&sets[a], &sets[b]),
        }
    }
}

/// Passonneau's distance between two different sets.
fn masi(a: &[u32], b: &[u32]) -> f64 {
    let shared = a.iter().filter(|label| b.contains(label)).count();
    let is_nested = shared == a.len().min(b.len());
    let monotonicity = if is_nested { 2.0 / 3.0 } else { 1.0 / 3.0 };
    1.0 - monotonicity * shared as f64 / (a.len() + b.len() - shared) as f64
}

/// Every two coders who share a unit.
pub fn pairs(units: &[Unit], scale: &Scale) -> Vec<Pair> {
    let mut tables = BTreeMap::<[usize; 2], BTreeMap<[usize; 2], usize>>::new();
    for unit in units {
        for a in unit {
            for b in unit.iter().filter(|b| b.coder > a.coder) {
                let table = tables.entry([a.coder, b.coder]).or_default();
                *table.entry([a.value, b.value]).or_default() += 1;
            }
        }
    }
    let point = |value: usize| scale.points().map_or(value as f64, |points| points[value]);
    let pair = |(coders, table): ([usize; 2], BTreeMap<[usize; 2], usize>)| {
        let units: usize = table.values().sum();
        let equal = table.iter().filter(|([a, b], _)| a == b);
        let cells = table
            .iter()
            .map(|(values, &count)| (values.map(point), count as f64));
        let mut kappas = kappas(cells);
        if scale.points().is_none() {
            (kappas.linear, kappas.quadratic) = (None, None);
        }
        Pair {
            coders,
            units,
            agreement: equal.map(|(_, &count)| count as f64).sum::<f64>() / units as f64,
            kappas,
        }
    };
    tables.into_iter().map(pair).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A line of digits for each coder, with `.` for no rating.
    fn units(coders: &[&str]) -> Vec<Unit> {
        let rating = |coder: usize, unit: usize| {
            let value = char::from(coders[coder].as_bytes()[unit]).to_digit(10)? as usize;
            Some(Rating { coder, value })
        };
        (0..coders[0].len())
            .map(|unit| {
                (0..coders.len())
                    .filter_map(|coder| rating(coder, unit))
                    .collect()
            })
            .collect()
    }

    /// From Krippendorff, "Computing Krippendorff's Alpha-Reliability" (2011).
    #[test]
    fn alpha_matches_the_published_example() {
        let units = units(&[
            "123321412...",
            "1233224125.3",
            ".3332342251.",
            "12332441251.",
        ]);
        let points: Vec<f64> = (0..6).map(f64::from).collect();
        for (scale, wanted) in [
            (Scale::Nominal(6), 0.743_421),
            (Scale::Ordinal(points.clone()), 0.815_388),
            (Scale::Interval(points), 0.849_107),
        ] {
            let found = alpha(&units, &scale, |_| true).unwrap();
            assert!((found - wanted).abs() < 1e-6, "{scale:?} {found}");
            let [low, high] = alpha_interval(&units, &scale, |_| true, 1).unwrap();
            assert!(low < found && found < high && high <= 1.0);
        }
    }

    #[test]
    fn one_value_gives_no_alpha() {
        let scale = Scale::Interval(vec![0.1, 0.7]);
        assert_eq!(alpha(&units(&["111", "111"]), &scale, |_| true), None);
    }

    #[test]
    fn a_model_passes_only_if_it_is_about_as_good_as_a_coder() {
        let test = |model: &str| {
            let coders =
                ["1000011111", "0100011111", "0010011111", model].map(|line| line.repeat(8));
            let units = units(&coders.each_ref().map(String::as_str));
            alt_test(&units, &Scale::Nominal(2), 3, &[0, 1, 2], 0.1).unwrap()
        };
        let (good, bad) = (test("0000011111"), test("0001100111"));
        assert_eq!((good.winning_rate, good.advantage_probability), (1.0, 1.0));
        assert!(good.passed && !bad.passed && bad.winning_rate == 0.0);
    }
}
