//! Scores over repeated samples of each task.

use crate::interval::{Mean, Sums};
use crate::{Intervals, Ordered, SampleCounts, SampleScores};

/// The samples of one task.
#[derive(Clone, Copy, Default)]
pub struct Task {
    /// Tasks that share this are not independent.
    pub unit: u64,
    pub category: u32,
    pub weight: f64,
    pub asked: u32,
    pub scored: u32,
    pub right: u32,
    pub score_sum: f64,
}

/// The scores for up to `most` samples, and their intervals. `tasks` are sorted by unit.
pub fn scores(tasks: &[Task], most: u32) -> (SampleScores, Intervals) {
    let share = |task: &Task, sum: f64| (task.scored > 0).then(|| sum / f64::from(task.scored));
    let average = mean(tasks, 1, |_, task| share(task, task.right.into()));
    let score = mean(tasks, 1, |_, task| share(task, task.score_sum));
    let bounded = tasks
        .iter()
        .all(|task| (0.0..=f64::from(task.scored)).contains(&task.score_sum));

    // For each task, the chances that k of its samples are all wrong, and all right.
    let mut chances = vec![[1.0; 2]; tasks.len()];
    let [mut pass_at_k, mut pass_hat_k] = [Ordered::default(), Ordered::default()];
    let [mut at_intervals, mut hat_intervals] = [Ordered::default(), Ordered::default()];
    let mut tasks_at_k = Ordered::default();
    for k in 1..=most {
        for (task, chances) in tasks
            .iter()
            .zip(&mut chances)
            .filter(|(task, _)| task.scored >= k)
        {
            for (chance, kind) in chances
                .iter_mut()
                .zip([task.scored - task.right, task.right])
            {
                *chance *= f64::from(kind.saturating_sub(k - 1)) / f64::from(task.scored - (k - 1));
            }
        }
        let any = mean(tasks, k, |place, task| {
            (task.scored >= k).then(|| 1.0 - chances[place][0])
        });
        let all = mean(tasks, k, |place, task| {
            (task.scored >= k).then(|| chances[place][1])
        });
        pass_at_k.0.push((k.to_string(), any.value()));
        pass_hat_k.0.push((k.to_string(), all.value()));
        at_intervals.0.push((k.to_string(), any.share_interval()));
        hat_intervals.0.push((k.to_string(), all.share_interval()));
        let enough = tasks.iter().filter(|task| task.scored >= k).count();
        tasks_at_k.0.push((k.to_string(), enough as u64));
    }
    let scores = SampleScores {
        avg_at_k: average.value(),
        mean_score: score.value(),
        pass_at_k,
        pass_hat_k,
        samples: SampleCounts {
            k: most,
            tasks: tasks_at_k.get("1").unwrap_or(0),
            tasks_at_k,
        },
    };
    let intervals = Intervals {
        avg_at_k: Some(average.share_interval()),
        mean_score: Some(if bounded {
            score.share_interval()
        } else {
            score.student_interval()
        }),
        pass_at_k: Some(at_intervals),
        pass_hat_k: Some(hat_intervals),
        ..Intervals::default()
    };
    (scores, intervals)
}

/// The mean of a value that takes `k` samples to observe once.
fn mean(tasks: &[Task], k: u32, value: impl Fn(usize, &Task) -> Option<f64>) -> Mean {
    let (mut mean, mut place) = (Mean::default(), 0);
    for unit in tasks.chunk_by(|a, b| a.unit == b.unit) {
        let mut sums = Sums::default();
        for task in unit {
            if let Some(value) = value(place, task) {
                sums.add(value, task.weight, f64::from(task.scored) / f64::from(k));
            }
            place += 1;
        }
        mean.add(sums, 1.0);
    }
    mean
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { cases: 100, rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn pass_rates_equal_a_count_over_all_subsets(
            results in prop::collection::vec(prop::collection::vec(any::<bool>(), 0..7), 1..8),
        ) {
            let tasks: Vec<Task> = results.iter().zip(0..).map(|(samples, unit)| Task {
                unit,
                weight: 1.0,
                scored: samples.len() as u32,
                right: samples.iter().filter(|right| **right).count() as u32,
                ..Task::default()
            }).collect();
            let found = scores(&tasks, 7).0;
            for k in 1..=7 {
                let (mut any, mut all, mut counted) = (0.0, 0.0, 0.0);
                for samples in results.iter().filter(|samples| samples.len() >= k as usize) {
                    let right = samples.iter().fold(0_u32, |bits, right| bits << 1 | u32::from(*right));
                    let subsets: Vec<u32> = (0..1_u32 << samples.len()).filter(|set| set.count_ones() == k).collect();
                    any += subsets.iter().filter(|set| *set & right != 0).count() as f64 / subsets.len() as f64;
                    all += subsets.iter().filter(|set| *set & !right == 0).count() as f64 / subsets.len() as f64;
                    counted += 1.0;
                }
                for (rates, sum) in [(&found.pass_at_k, any), (&found.pass_hat_k, all)] {
                    match rates.get(&k.to_string()).flatten() {
                        Some(value) => prop_assert!((value - sum / counted).abs() < 1e-12),
                        None => prop_assert_eq!(counted, 0.0),
                    }
                }
            }
        }
    }
}
