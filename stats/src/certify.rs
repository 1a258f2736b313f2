//! How far down a cheap model's confidence its answers can be kept, given a stronger model's answers
//! to a random sample.
//!
//! The job may end with B rows that differ from the stronger model. Going down the rows by confidence,
//! that budget is overspent only if the first B + 1 + k disagreements have been passed while at most k
//! of them fell in the sample, where they are put right. The chance of that is hypergeometric, whatever
//! the confidences mean, so k is the largest count for which it is at most [`RISK`].

use statrs::function::factorial::ln_binomial;

/// The chance of missing the target that is accepted.
pub const RISK: f64 = 0.05;

/// The test that a job must pass. It is fixed before the sample is seen.
#[derive(Clone, Copy, Debug)]
pub struct Test {
    /// Rows of the whole job whose final label may differ from the stronger model's.
    pub budget: usize,
    /// Rows to draw from the pool for the stronger model.
    pub sample: usize,
    /// The most disagreements that the sample may show at or above the threshold.
    pub allowed: usize,
}

impl Test {
    /// For a job of `rows`, of which the cheap model answers `pool` and the stronger model the rest.
    /// `None` if no sample short of the whole pool could certify `target`.
    pub fn design(rows: usize, pool: usize, target: f64) -> Option<Self> {
        // The nudge keeps 0.05 * 4000 at 200 in spite of binary fractions.
        let budget = ((1.0 - target) * rows as f64 + 1e-9).floor() as usize;
        if budget == 0 {
            return None;
        }
        let passes = |sample, allowed: usize| {
            let disagreements = budget + 1 + allowed;
            disagreements <= pool && at_most(allowed, pool, disagreements, sample) <= RISK
        };
        if pool <= budget {
            return Some(Self {
                budget,
                sample: 0,
                allowed: 0,
            });
        }
        // A sample costs its size, and wastes budget in proportion to 1/√size: hence the powers.
        // The constant gives 300 rows of 4,000 at 95%.
        let balanced =
            (0.44 * (rows as f64).powf(2.0 / 3.0) / (1.0 - target).cbrt()).ceil() as usize;
        // A sample that allows no disagreement at all would fail by one unlucky row.
        let sample = (balanced.min(pool / 2)..pool)
            .find(|&size| passes(size, 1) || size + budget >= pool)?;
        if sample + budget >= pool {
            return Some(Self {
                budget,
                sample: pool - budget,
                allowed: pool - budget,
            });
        }
        let (mut allowed, mut refused) = (1, sample);
        while refused - allowed > 1 {
            let middle = allowed.midpoint(refused);
            if passes(sample, middle) {
                allowed = middle
            } else {
                refused = middle
            }
        }
        Some(Self {
            budget,
            sample,
            allowed,
        })
    }

    /// The lowest confidence at which the cheap model's answers may be kept, if there is one.
    ///
    /// `sample` has the confidence of each usable cheap answer in it, and whether the stronger model
    /// disagreed. Rows that tie are kept or passed on together.
    pub fn threshold(&self, sample: &[(f64, bool)]) -> Option<f64> {
        let mut disputed: Vec<f64> = sample.iter().filter(|row| row.1).map(|row| row.0).collect();
        disputed.sort_by(|a, b| b.total_cmp(a));
        match disputed.get(self.allowed) {
            Some(&too_many) => sample
                .iter()
                .map(|row| row.0)
                .filter(|&c| c > too_many)
                .min_by(f64::total_cmp),
            None => (!sample.is_empty() || self.sample == 0).then_some(0.0),
        }
    }
}

/// The chance that `drawn` rows out of `rows` include at most `most` of the `marked` ones.
fn at_most(most: usize, rows: usize, marked: usize, drawn: usize) -> f64 {
    let ways = |of: usize, take: usize| ln_binomial(of as u64, take as u64);
    let all = ways(rows, drawn);
    (0..=most.min(drawn))
        .map(|k| (ways(marked, k) + ways(rows - marked, drawn - k) - all).exp())
        .sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_allowance_is_the_largest_within_the_risk() {
        for (rows, pool, target) in [
            (4000, 4000, 0.95),
            (3080, 1848, 0.95),
            (210, 126, 0.9),
            (100_000, 100_000, 0.99),
        ] {
            let Test {
                budget,
                sample,
                allowed,
            } = Test::design(rows, pool, target).unwrap();
            let risk = |k| at_most(k, pool, budget + 1 + k, sample);
            assert!(risk(allowed) <= RISK && risk(allowed + 1) > RISK, "{rows}");
        }
        assert_eq!(Test::design(4000, 4000, 0.95).unwrap().budget, 200);
        // Two of five marked: of the ten pairs, three have none and six have one.
        assert!((at_most(1, 5, 2, 2) - 0.9).abs() < 1e-12);
    }

    #[test]
    fn every_small_job_is_either_refused_or_within_the_risk() {
        for (rows, target) in
            (0..60).flat_map(|rows| [0.01, 0.5, 0.9, 0.95, 1.0].map(|t| (rows, t)))
        {
            for pool in [rows, rows / 2] {
                match Test::design(rows, pool, target) {
                    None => assert!((1.0 - target) * (rows as f64) < 1.0),
                    Some(Test {
                        budget,
                        sample,
                        allowed,
                    }) => assert!(
                        pool - sample <= budget
                            || at_most(allowed, pool, budget + 1 + allowed, sample) <= RISK
                    ),
                }
            }
        }
    }

    #[test]
    fn ties_are_never_split() {
        let test = Test {
            budget: 5,
            sample: 4,
            allowed: 1,
        };
        let threshold = |disputed: [bool; 4]| {
            test.threshold(
                &[0.5, 0.9, 0.9, 1.0]
                    .into_iter()
                    .zip(disputed)
                    .collect::<Vec<_>>(),
            )
        };
        assert_eq!(threshold([false, true, false, false]), Some(0.0));
        assert_eq!(threshold([true, true, false, false]), Some(0.9));
        assert_eq!(threshold([false, true, false, true]), Some(1.0));
        assert_eq!(
            test.threshold(&[(1.0, true), (1.0, true), (0.5, false)]),
            None
        );
    }
}
