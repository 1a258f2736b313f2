//! Shows by simulation that the intervals cover. `LABELMILL_TRIALS=1000` gives the figures in the docs.

use rand::rngs::Xoshiro256PlusPlus as Generator;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};

use crate::{Design, Names, Observation, Tally, Unit, paired};

const SCORES: [&str; 4] = ["accuracy", "macro_f1", "cohen_kappa", "mcc"];

/// Labels whose shares fall as 1/rank, and a model that confuses each with the next two.
#[derive(Clone, Copy)]
struct World {
    labels: u32,
    accuracy: f64,
    /// Documents are this much easier or harder than the mean.
    spread: f64,
    documents: u64,
    rows_in_each: u64,
    /// Wrong rows are drawn four times as often as right ones.
    uneven: bool,
}

const PLAIN: World = World {
    labels: 5,
    accuracy: 0.8,
    spread: 0.0,
    documents: 200,
    rows_in_each: 1,
    uneven: false,
};

impl World {
    fn names(&self) -> Names {
        let mut names = Names::default();
        assert!((1..=self.labels).all(|label| names.number(&format!("{label:03}")) == label));
        names
    }

    fn share(&self, label: u32) -> f64 {
        1.0 / f64::from(label)
            / (1..=self.labels)
                .map(|rank| 1.0 / f64::from(rank))
                .sum::<f64>()
    }

    fn row(&self, truth: u32, slip: u32, weight: f64) -> Observation {
        let prediction = (truth - 1 + slip) % self.labels + 1;
        Observation {
            truth,
            prediction,
            correct: Some(slip == 0),
            weight,
            ..Observation::default()
        }
    }

    fn population(&self) -> Value {
        let mut tally = Tally::new(Design::default());
        let wrong = (1.0 - self.accuracy) / 2.0;
        for truth in 1..=self.labels {
            for (slip, chance) in (0..).zip([self.accuracy, wrong, wrong]) {
                tally.add(&self.row(truth, slip, self.share(truth) * chance));
            }
        }
        json!(tally.scores(&self.names()))
    }

    /// Two calls with one `layout` give the same gold labels and documents, and independent answers.
    fn sample(&self, layout: u64, answers: &mut Generator) -> Vec<Observation> {
        let mut layout = Generator::seed_from_u64(layout);
        let shares: Vec<f64> = (1..=self.labels).map(|label| self.share(label)).collect();
        let mut rows = Vec::new();
        for cluster in 0..self.documents {
            let accuracy = self.accuracy + self.spread * answers.random_range(-1.0..1.0);
            for place in 0..self.rows_in_each {
                let mut left: f64 = layout.random();
                let truth = 1 + shares
                    .iter()
                    .position(|share| {
                        left -= share;
                        left < 0.0
                    })
                    .unwrap_or(0) as u32;
                let slip = if answers.random_bool(accuracy) {
                    0
                } else {
                    answers.random_range(1..=2)
                };
                let chance = if self.uneven && slip == 0 { 0.25 } else { 1.0 };
                if answers.random_bool(chance) {
                    let task = cluster * self.rows_in_each + place;
                    rows.push(Observation {
                        task,
                        cluster,
                        ..self.row(truth, slip, 1.0 / chance)
                    });
                }
            }
        }
        rows
    }
}

fn trials() -> u64 {
    std::env::var("LABELMILL_TRIALS")
        .ok()
        .and_then(|trials| trials.parse().ok())
        .unwrap_or(600)
}

fn covers(interval: &Value, truth: f64) -> bool {
    interval[0]
        .as_f64()
        .zip(interval[1].as_f64())
        .is_some_and(|(low, high)| (low..=high).contains(&truth))
}

/// Fails if a coverage is more than two standard errors below `least`, which is above 90% at 600 trials.
fn check<const N: usize>(
    name: &str,
    least: f64,
    mut trial: impl FnMut(u64, &mut Generator) -> [bool; N],
) {
    let (mut generator, mut hits) = (Generator::seed_from_u64(7), [0_u32; N]);
    for seed in 0..trials() {
        hits.iter_mut()
            .zip(trial(seed, &mut generator))
            .for_each(|(hits, hit)| *hits += u32::from(hit));
    }
    let coverage = hits.map(|hits| f64::from(hits) / trials() as f64);
    println!("{name}: {coverage:.3?}");
    let floor = least - 2.0 * (least * (1.0 - least) / trials() as f64).sqrt();
    assert!(
        coverage.iter().all(|coverage| *coverage >= floor),
        "{name}: {coverage:?}"
    );
}

fn check_scores(name: &str, least: f64, world: World) {
    let (truth, names) = (world.population(), world.names());
    let unit = if world.rows_in_each > 1 {
        Unit::Cluster
    } else {
        Unit::Row
    };
    check(name, least, |seed, generator| {
        let mut tally = Tally::new(Design {
            unit,
            seed,
            ..Design::default()
        });
        world
            .sample(seed, generator)
            .iter()
            .for_each(|row| tally.add(row));
        let found = json!(tally.scores(&names));
        SCORES.map(|score| covers(&found["intervals"][score], truth[score].as_f64().unwrap()))
    });
}

#[test]
fn intervals_cover_for_independent_rows() {
    check_scores("200 rows", 0.94, PLAIN);
    check_scores(
        "50 rows, 96% right",
        0.93,
        World {
            labels: 3,
            accuracy: 0.96,
            documents: 50,
            ..PLAIN
        },
    );
}

#[test]
fn intervals_cover_for_documents_and_uneven_samples() {
    check_scores(
        "20 documents",
        0.93,
        World {
            labels: 3,
            spread: 0.2,
            documents: 20,
            rows_in_each: 15,
            ..PLAIN
        },
    );
    check_scores(
        "uneven sample",
        0.94,
        World {
            documents: 750,
            uneven: true,
            ..PLAIN
        },
    );
}

#[test]
#[ignore = "slow; for the figures in the docs"]
fn intervals_cover_for_many_labels() {
    check_scores(
        "77 labels, 3,000 rows",
        0.92,
        World {
            labels: 77,
            documents: 3000,
            ..PLAIN
        },
    );
    check_scores(
        "16 labels, 200 rows",
        0.88,
        World {
            labels: 16,
            ..PLAIN
        },
    );
}

#[test]
fn paired_intervals_cover_and_equal_runs_rarely_get_a_winner() {
    let clustered = World {
        labels: 3,
        spread: 0.15,
        documents: 20,
        rows_in_each: 10,
        ..PLAIN
    };
    for (name, a, gap) in [
        ("pair, 200 rows", World { labels: 3, ..PLAIN }, 0.05),
        ("equal pair, 20 documents", clustered, 0.0),
    ] {
        let b = World {
            accuracy: a.accuracy + gap,
            ..a
        };
        let f1 = |world: World| world.population()["macro_f1"].as_f64().unwrap();
        let f1_gap = f1(b) - f1(a);
        check(name, 0.94, |seed, generator| {
            let runs = [a.sample(seed, generator), b.sample(seed, generator)];
            let pair =
                &paired::all_pairs(2, |run| runs[run].iter().copied(), &a.names(), Some(seed))[0];
            let no_false_winner = pair.winner().is_none_or(|winner| gap > 0.0 && winner == 1);
            [
                covers(&json!(pair.interval), gap),
                covers(&json!(pair.macro_f1_interval), f1_gap),
                no_false_winner,
            ]
        });
    }
}

/// A task's chance of a right answer is uniform on 0..1, so pass@k is k/(k+1) and pass^k is 1/(k+1).
#[test]
fn intervals_cover_for_repeated_samples() {
    let world = World { labels: 2, ..PLAIN };
    check("30 tasks, 4 samples", 0.94, |seed, generator| {
        let mut tally = Tally::new(Design {
            unit: Unit::Task,
            tasks: true,
            seed,
            ..Design::default()
        });
        for task in 0..30 {
            let chance = generator.random();
            for _ in 0..4 {
                tally.add(&Observation {
                    task,
                    cluster: task,
                    ..world.row(1, generator.random_bool(chance).into(), 1.0)
                });
            }
        }
        let found = &json!(tally.scores(&world.names()))["intervals"];
        [
            covers(&found["avg_at_k"], 0.5),
            covers(&found["pass_at_k"]["4"], 0.8),
            covers(&found["pass_hat_k"]["4"], 0.2),
        ]
    });
}
