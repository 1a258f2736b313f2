//! Cohen's kappa for two coders, plain and weighted.

use serde::Serialize;

use crate::ratio;

/// Kappa under each way of counting a disagreement. One is `None` where chance alone gives no disagreement.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Kappas {
    /// Every disagreement counts the same.
    pub plain: Option<f64>,
    /// It counts by its distance.
    pub linear: Option<f64>,
    /// It counts by its distance squared.
    pub quadratic: Option<f64>,
}

/// The kappas of pairs of points on a scale, each pair with its weight or count.
pub fn kappas(pairs: impl IntoIterator<Item = ([f64; 2], f64)>) -> Kappas {
    let (mut total, mut observed) = (0.0, [0.0; 3]);
    // Each point, with the weight that the first and the second coder put on it.
    let mut points = Vec::new();
    for ([a, b], weight) in pairs {
        total += weight;
        observed[0] += weight * f64::from(a != b);
        observed[1] += weight * (a - b).abs();
        observed[2] += weight * (a - b).powi(2);
        points.extend([(a, [weight, 0.0]), (b, [0.0, weight])]);
    }
    points.sort_by(|a, b| a.0.total_cmp(&b.0));
    let shares: Vec<(f64, [f64; 2])> = points
        .chunk_by(|a, b| a.0 == b.0)
        .map(|alike| {
            let share =
                |coder: usize| alike.iter().map(|point| point.1[coder]).sum::<f64>() / total;
            (alike[0].0, [share(0), share(1)])
        })
        .collect();
    if shares.len() < 2 {
        return Kappas::default();
    }

    let mean = |coder: usize| {
        shares
            .iter()
            .map(|(at, share)| at * share[coder])
            .sum::<f64>()
    };
    let means = [mean(0), mean(1)];
    let mut expected = [1.0, 0.0, (means[0] - means[1]).powi(2)];
    let (mut below, mut previous) = ([0.0; 2], shares[0].0);
    for &(at, [a, b]) in &shares {
        expected[0] -= a * b;
        // A gap between neighbouring points counts when the coders fall on either side of it.
        expected[1] +=
            (at - previous) * (below[0] * (1.0 - below[1]) + below[1] * (1.0 - below[0]));
        expected[2] += a * (at - means[0]).powi(2) + b * (at - means[1]).powi(2);
        (below, previous) = ([below[0] + a, below[1] + b], at);
    }
    let kappa = |kind: usize| Some(1.0 - ratio(observed[kind] / total, expected[kind])?);
    Kappas {
        plain: kappa(0),
        linear: kappa(1),
        quadratic: kappa(2),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn kappas_equal_the_sums_over_the_whole_table() {
        let cells = [
            ([1.0, 1.0], 5.0),
            ([1.0, 2.0], 2.0),
            ([2.0, 5.0], 1.0),
            ([5.0, 5.0], 4.0),
        ];
        let by_table = |cost: fn(f64) -> f64| {
            let observed: f64 = cells.iter().map(|([a, b], n)| n * cost(a - b)).sum();
            let crossed = cells
                .iter()
                .flat_map(|row| cells.iter().map(move |column| (row, column)));
            let expected: f64 = crossed
                .map(|(a, b)| a.1 * b.1 * cost(a.0[0] - b.0[1]))
                .sum();
            1.0 - observed * 12.0 / expected
        };
        let found = kappas(cells);
        for (found, wanted) in [
            (found.plain, by_table(|gap| f64::from(gap != 0.0))),
            (found.linear, by_table(f64::abs)),
            (found.quadratic, by_table(|gap| gap * gap)),
        ] {
            assert!((found.unwrap() - wanted).abs() < 1e-12);
        }
        assert_eq!(kappas([([3.0, 3.0], 9.0)]), Kappas::default());
    }
}
