//! Seeded samples in which every row's chance of being drawn is known.

use rand::rngs::ChaCha8Rng;
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};

/// The part of an uneven sample that is spread evenly. It caps a row's weight at twice the even one,
/// so a model that is confidently wrong cannot ruin the estimate.
const EVEN_PART: f64 = 0.5;

/// A drawn row.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Drawn {
    /// Its place among the rows.
    pub row: usize,
    /// The chance that it had.
    pub chance: f64,
}

/// The numbers below `rows` in a random order.
fn shuffled(rows: usize, seed: u64) -> Vec<usize> {
    let mut order: Vec<usize> = (0..rows).collect();
    order.shuffle(&mut stream(seed, 101));
    order
}

/// A simple random sample, in random order. A larger one from the same seed starts with the same rows.
pub fn evenly(rows: usize, wanted: usize, seed: u64) -> Vec<Drawn> {
    let chance = (wanted as f64 / rows as f64).min(1.0);
    shuffled(rows, seed)
        .into_iter()
        .take(wanted)
        .map(|row| Drawn { row, chance })
        .collect()
}

/// A sample that favours rows with more doubt, in random order.
///
/// It is systematic sampling along a shuffled list, which gives exactly the stated chances and size.
pub fn by_doubt(doubts: &[f64], wanted: usize, seed: u64) -> Vec<Drawn> {
    if wanted >= doubts.len() || doubts.iter().all(|&doubt| doubt == doubts[0]) {
        return evenly(doubts.len(), wanted, seed);
    }
    let chances = chances(doubts, wanted);
    let mut random = stream(seed, 103);
    // Kept off the ends, where rounding in the running sum could lose or add a row.
    let mut until_next = random.random_range(1e-6..1.0 - 1e-6);
    let mut drawn = Vec::with_capacity(wanted);
    for row in shuffled(doubts.len(), seed) {
        until_next -= chances[row];
        if until_next < 0.0 {
            until_next += 1.0;
            drawn.push(Drawn {
                row,
                chance: chances[row],
            });
        }
    }
    drawn
}

/// Chances that grow with doubt, sum to `wanted` and never pass 1.
fn chances(doubts: &[f64], wanted: usize) -> Vec<f64> {
    let mean = doubts.iter().sum::<f64>() / doubts.len() as f64;
    let sizes: Vec<f64> = doubts
        .iter()
        .map(|doubt| EVEN_PART + (1.0 - EVEN_PART) * doubt / mean)
        .collect();
    let mut scale = 0.0;
    loop {
        let certain = sizes.iter().filter(|&size| size * scale >= 1.0).count();
        let others: f64 = sizes.iter().filter(|&size| size * scale < 1.0).sum();
        let next = wanted.saturating_sub(certain) as f64 / others;
        if next <= scale {
            return sizes.iter().map(|size| (size * scale).min(1.0)).collect();
        }
        scale = next;
    }
}

/// Streams of their own keep a review apart from whatever else the same seed has drawn.
fn stream(seed: u64, number: u64) -> ChaCha8Rng {
    let mut random = ChaCha8Rng::seed_from_u64(seed);
    random.set_stream(number);
    random
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rows_are_drawn_as_often_as_their_stated_chance() {
        let doubts = [0.0, 0.0, 0.0, 0.1, 0.1, 0.3, 0.5, 2.0];
        let stated = chances(&doubts, 4);
        assert!(
            stated[0] >= 0.25 && stated[7] == 1.0 && stated.is_sorted(),
            "{stated:?}"
        );
        let mut times = [0.0; 8];
        for seed in 0..4000 {
            let drawn = by_doubt(&doubts, 4, seed);
            assert_eq!(drawn.len(), 4);
            for Drawn { row, chance } in drawn {
                assert_eq!(chance, stated[row]);
                times[row] += 1.0;
            }
        }
        for (times, stated) in times.iter().zip(stated) {
            assert!((times / 4000.0 - stated).abs() < 0.025, "{times} {stated}");
        }
    }

    #[test]
    fn a_larger_even_sample_starts_with_the_smaller() {
        let rows = |wanted| {
            evenly(50, wanted, 1)
                .iter()
                .map(|drawn| drawn.row)
                .collect::<Vec<_>>()
        };
        assert_eq!(rows(10), rows(20)[..10]);
        assert_eq!(by_doubt(&[0.0; 50], 10, 1), evenly(50, 10, 1));
        assert!(
            by_doubt(&[0.0, 1.0], 9, 1)
                .iter()
                .all(|drawn| drawn.chance == 1.0)
        );
    }
}
