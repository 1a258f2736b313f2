//! Seeded samples in which every row's chance of being drawn is known.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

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
    systematic(&chances(doubts, wanted), seed)
}

fn systematic(chances: &[f64], seed: u64) -> Vec<Drawn> {
    let mut random = stream(seed, 103);
    // Kept off the ends, where rounding in the running sum could lose or add a row.
    let mut until_next = random.random_range(1e-6..1.0 - 1e-6);
    let mut drawn = Vec::new();
    for row in shuffled(chances.len(), seed) {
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

/// A simple random sample within each stratum, as near the same size in each as can be, in random order.
///
/// It holds the rows `kept`, which must have been drawn evenly within each stratum. With one stratum and no such
/// rows, it is [`evenly`].
pub fn by_strata(strata: &[u32], kept: &[usize], wanted: usize, seed: u64) -> Vec<Drawn> {
    let count = strata.iter().max().map_or(0, |&last| last as usize + 1);
    let (mut sizes, mut taken, mut is_kept) =
        (vec![0; count], vec![0; count], vec![false; strata.len()]);
    strata
        .iter()
        .for_each(|&stratum| sizes[stratum as usize] += 1);
    for &row in kept {
        taken[strata[row] as usize] += 1;
        is_kept[row] = true;
    }
    // Each further row goes to the stratum that has the fewest so far.
    let open = (0..count).filter(|&stratum| taken[stratum] < sizes[stratum]);
    let mut queue: BinaryHeap<_> = open
        .map(|stratum| Reverse((taken[stratum], stratum)))
        .collect();
    let mut quotas = taken.clone();
    for _ in kept.len()..wanted {
        let Some(Reverse((_, stratum))) = queue.pop() else {
            break;
        };
        quotas[stratum] += 1;
        queue.extend(
            (quotas[stratum] < sizes[stratum]).then_some(Reverse((quotas[stratum], stratum))),
        );
    }
    let mut new = shuffled(strata.len(), seed);
    new.retain(|&row| {
        let stratum = strata[row] as usize;
        let is_taken = !is_kept[row] && taken[stratum] < quotas[stratum];
        taken[stratum] += usize::from(is_taken);
        is_taken
    });
    let rows = if sizes.iter().filter(|&&size| size > 0).count() < 2 {
        [kept, &new].concat()
    } else {
        // A large stratum fills its quota first, so this order is not yet random.
        new.shuffle(&mut stream(seed, 105));
        // The top of an uneven addition is no sample by itself. Above the kept rows, its blanks count as skipped.
        [&new, kept].concat()
    };
    let drawn = |row: usize| {
        let stratum = strata[row] as usize;
        let chance = quotas[stratum] as f64 / sizes[stratum] as f64;
        Drawn { row, chance }
    };
    rows.into_iter().map(drawn).collect()
}

/// Adds to a sample drawn with the chances `before`, so that each row's chance in all is that of `after`, or
/// stays if it was higher. The new rows come first, and their number is right on average.
pub fn top_up(earlier: &[Drawn], before: &[f64], after: &[f64], seed: u64) -> Vec<Drawn> {
    let mut further: Vec<f64> = (before.iter().zip(after))
        .map(|(before, after)| crate::ratio((after - before).max(0.0), 1.0 - before).unwrap_or(0.0))
        .collect();
    earlier.iter().for_each(|drawn| further[drawn.row] = 0.0);
    // The order must not be the one that the earlier sample was taken along.
    let new = systematic(&further, !seed.wrapping_add(earlier.len() as u64));
    let in_all = |drawn: &Drawn| Drawn {
        row: drawn.row,
        chance: before[drawn.row].max(after[drawn.row]),
    };
    new.iter().chain(earlier).map(in_all).collect()
}

/// The chances of [`by_doubt`].
pub fn chances_by_doubt(doubts: &[f64], wanted: usize) -> Vec<f64> {
    if wanted >= doubts.len() || doubts.iter().all(|&doubt| doubt == doubts[0]) {
        return vec![(wanted as f64 / doubts.len() as f64).min(1.0); doubts.len()];
    }
    chances(doubts, wanted)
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
    fn a_topped_up_sample_has_the_stated_chances() {
        let doubts: Vec<f64> = (0..40).map(|row| f64::from(row % 7) / 7.0).collect();
        let strata: Vec<u32> = (0..40).map(|row| u32::from(row < 12)).collect();
        let (before, after) = (chances_by_doubt(&doubts, 8), chances_by_doubt(&doubts, 20));
        let mut weights = [[0.0; 40]; 2];
        for seed in 0..6000 {
            let kept: Vec<usize> = evenly(40, 8, seed).iter().map(|drawn| drawn.row).collect();
            let stratified = by_strata(&strata, &kept, 20, seed);
            assert!(
                kept.iter()
                    .all(|&row| stratified.iter().any(|drawn| drawn.row == row))
            );
            let doubtful = top_up(&by_doubt(&doubts, 8, seed), &before, &after, seed);
            for (weights, sample) in weights.iter_mut().zip([stratified, doubtful]) {
                sample
                    .iter()
                    .for_each(|drawn| weights[drawn.row] += 1.0 / drawn.chance / 6000.0);
            }
        }
        assert!(
            weights
                .as_flattened()
                .iter()
                .all(|mean| (mean - 1.0).abs() < 0.08),
            "{weights:?}"
        );
        assert_eq!(by_strata(&[0; 50], &[], 10, 1), evenly(50, 10, 1));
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
