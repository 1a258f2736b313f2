//! The promised error rates, by simulation. `scripts/simulate` runs these at full length.

use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

use crate::certify::Test;
use crate::draw;
use crate::randomness::{Member, evidence_against};
use crate::shares::{Check, ShareTally};

const ROWS: usize = 4000;
const YES: u32 = 1;

fn trials() -> u64 {
    std::env::var("LABELMILL_TRIALS").map_or(600, |trials| trials.parse().unwrap())
}

/// How far a rate may stray from 95%: 2 points at 1,000 trials, and 2.6 at the default length.
fn tolerance() -> f64 {
    0.02 * (1000.0 / trials() as f64).sqrt()
}

/// A cheap model: from a row's uniform difficulty, its confidence and its chance of being wrong.
type Model = fn(f64) -> (f64, f64);

const INFORMATIVE: Model = |hard| {
    if hard > 0.8 {
        (0.6, 0.34)
    } else {
        (0.96, 0.04)
    }
};
const USELESS: Model = |hard| (1.0 - hard / 2.0, 0.1);
const MISLEADING: Model = |hard| {
    if hard > 0.8 {
        (0.6, 0.02)
    } else {
        (0.96, 0.12)
    }
};

/// Labels a corpus in which `share` of the rows are "yes", and has `gold` of them checked.
fn corpus(seed: u64, share: f64, model: Model, gold: usize, uncertain: bool) -> ShareTally {
    let mut random = SmallRng::seed_from_u64(seed);

    let (mut labels, mut doubts) = (Vec::new(), Vec::new());
    for _ in 0..ROWS {
        let (truth, (confidence, error)) = (random.random_bool(share), model(random.random()));
        labels.push((
            u32::from(truth),
            u32::from(truth != random.random_bool(error)),
        ));
        doubts.push(1.0 - confidence);
    }
    let mut chances = vec![None; ROWS];
    for drawn in if uncertain {
        draw::by_doubt(&doubts, gold, seed)
    } else {
        draw::evenly(ROWS, gold, seed)
    } {
        chances[drawn.row] = Some(drawn.chance);
    }
    let mut tally = ShareTally::default();
    for ((truth, predicted), chance) in labels.into_iter().zip(chances) {
        tally.add(
            predicted,
            chance.map_or(Check::Unchecked, |chance| Check::Drawn(chance, truth)),
            None,
        );
    }
    tally
}

/// The rate of coverage, and how much narrower than gold alone the interval is.
fn coverage(name: &str, share: f64, model: Model, gold: usize, uncertain: bool) -> (f64, f64) {
    let (mut covered, mut width, mut gold_width, mut naive) = (0.0, 0.0, 0.0, 0.0);
    for seed in 0..trials() {
        let tally = corpus(seed, share, model, gold, uncertain);
        let found = tally.share(YES).unwrap();
        let ([low, high], [gold_low, gold_high]) =
            (found.corrected.interval(0.0), found.gold_only.interval(0.0));
        covered += f64::from((low..=high).contains(&share));
        width += high - low;
        gold_width += gold_high - gold_low;
        naive += tally.naive(YES);
    }
    let (trials, narrower) = (trials() as f64, 1.0 - width / gold_width);
    println!(
        "estimate, {name}: count {:.3}, covers {:.3}, width {:.4}, {narrower:.3} narrower than gold alone",
        naive / trials,
        covered / trials,
        width / trials
    );
    (covered / trials, narrower)
}

#[test]
fn intervals_cover_and_beat_gold_alone() {
    for (name, model, uncertain) in [
        ("random", INFORMATIVE, false),
        ("uncertain", INFORMATIVE, true),
        ("uncertain, useless confidence", USELESS, true),
        ("uncertain, misleading confidence", MISLEADING, true),
    ] {
        let (covered, narrower) = coverage(name, 0.2, model, 400, uncertain);
        assert!(covered >= 0.95 - tolerance(), "{name}: {covered}");
        assert!(
            narrower >= if name.contains(',') { 0.2 } else { 0.25 },
            "{name}: {narrower}"
        );
    }
}

#[test]
fn rare_classes_are_covered() {
    let precise: Model = |_| (0.99, 0.01);
    let guessing: Model = |_| (0.5, 0.5);
    for share in [0.005, 0.02, 0.05, 0.1] {
        for (name, model, gold, uncertain) in [
            ("100 gold", INFORMATIVE, 100, false),
            ("400 gold", INFORMATIVE, 400, false),
            ("100 gold, uncertain", INFORMATIVE, 100, true),
            ("100 gold, 99% right", precise, 100, false),
            ("100 gold, guessing", guessing, 100, false),
        ] {
            let name = format!("share {share}, {name}");
            let (covered, _) = coverage(&name, share, model, gold, uncertain);
            assert!(covered >= 0.94, "{name}: {covered}");
        }
    }
}

/// 40 documents of 100 rows, whose shares lie between 0 and twice the mean.
#[test]
fn clustered_rows_are_covered_only_as_clusters() {
    for (share, whole_documents) in [(0.3, false), (0.3, true), (0.03, false)] {
        let mut covered = [0.0; 2];
        for seed in 0..trials() {
            let mut random = SmallRng::seed_from_u64(seed);
            let mut tallies = [ShareTally::default(), ShareTally::default()];
            for document in 0..40 {
                let own = 2.0 * share * random.random::<f64>();
                for row in 0..100 {
                    let truth = random.random_bool(own);
                    let predicted = u32::from(truth != random.random_bool(0.1));
                    let is_gold = if whole_documents {
                        document < 10
                    } else {
                        row < 10
                    };
                    let check = if is_gold {
                        Check::Drawn(1.0, truth.into())
                    } else {
                        Check::Unchecked
                    };
                    tallies[0].add(predicted, check, Some(document));
                    tallies[1].add(predicted, check, None);
                }
            }
            for (covered, tally) in covered.iter_mut().zip(tallies) {
                let [low, high] = tally.share(YES).unwrap().corrected.interval(0.0);
                *covered += f64::from((low..=high).contains(&share)) / trials() as f64;
            }
        }
        println!(
            "estimate, share {share} in 40 documents, whole ones gold: {whole_documents}; covers as clusters and as rows: {covered:.3?}"
        );
        assert!(covered[0] >= 0.95 - tolerance(), "{covered:?}");
        assert!(share < 0.1 || covered[1] < 0.9, "{covered:?}");
    }
}

#[test]
fn a_random_sample_is_seldom_refused() {
    let is_refused = |seed: &u64| {
        let mut random = SmallRng::seed_from_u64(*seed);
        let row = |place| Member {
            label: random.random_range(1..30_u32).ilog2(),
            confidence: Some(f32::from(random.random_range(5..10_u8)) / 10.0),
            cluster: None,
            is_sampled: place < 50,
        };
        let rows: Vec<Member> = (0..500).map(row).collect();
        evidence_against(rows.iter().copied()).is_some()
    };
    let refused = (0..trials()).filter(is_refused).count();
    println!("estimate, random gold refused: {refused} in {}", trials());
    assert!(refused as u64 <= 2 + trials() / 200);
}

#[test]
fn differences_between_groups_cover() {
    let covers = |seed: &u64| {
        let share = |seed, share| {
            corpus(seed, share, INFORMATIVE, 200, true)
                .share(YES)
                .unwrap()
                .corrected
        };
        let [low, high] = share(2 * seed, 0.3)
            .minus(share(2 * seed + 1, 0.2))
            .interval(-1.0);
        (low..=high).contains(&0.1)
    };
    let covered = (0..trials()).filter(covers).count() as f64 / trials() as f64;
    println!("estimate, difference of two groups: covers {covered:.3}");
    assert!(covered >= 0.95 - tolerance(), "{covered}");
}

#[test]
fn the_gold_asked_for_gives_the_wanted_width() {
    let share = |gold| corpus(1, 0.2, INFORMATIVE, gold, false).share(YES).unwrap();
    let [low, high] = share(400 + share(400).more_gold_for(0.04).unwrap())
        .corrected
        .interval(0.0);
    assert!((high - low - 0.04).abs() < 0.004, "{low} {high}");
    assert_eq!(
        (
            share(400).more_gold_for(0.1),
            share(400).more_gold_for(0.02)
        ),
        (Some(0), None)
    );
}

/// Runs one cascade at a target of 95%: whether it missed, and the share of rows escalated.
fn cascade(seed: u64, model: Model) -> (bool, f64) {
    let mut random = SmallRng::seed_from_u64(seed);
    let mut row = |_| {
        let (confidence, error) = model(random.random());
        (confidence, random.random_bool(error))
    };
    let rows: Vec<(f64, bool)> = (0..ROWS).map(&mut row).collect();
    let test = Test::design(ROWS, ROWS, 0.95).unwrap();
    // The rows are independent, so any of them are a random sample.
    let (sample, rest) = rows.split_at(test.sample);
    let threshold = test.threshold(sample).unwrap_or(f64::INFINITY);
    let kept: Vec<_> = rest.iter().filter(|row| row.0 >= threshold).collect();
    let wrong = kept.iter().filter(|row| row.1).count();
    (wrong * 20 > ROWS, 1.0 - kept.len() as f64 / ROWS as f64)
}

#[test]
fn cascades_miss_their_target_at_most_one_time_in_twenty() {
    let models: [(&str, Model); 6] = [
        ("informative", |hard| {
            (1.0 - hard, if hard > 0.7 { 0.5 } else { 0.01 })
        }),
        ("tied", |hard| {
            (1.0 - (hard * 5.0).floor() / 10.0, 0.3 * hard * hard)
        }),
        ("all tied, just short of the target", |_| (0.9, 0.06)),
        ("useless", |hard| (1.0 - hard, 0.2)),
        ("misleading", |hard| {
            (hard, if hard > 0.7 { 0.5 } else { 0.01 })
        }),
        ("always wrong", |hard| (1.0 - hard, 1.0)),
    ];
    for (name, model) in models {
        let results: Vec<_> = (0..trials()).map(|seed| cascade(seed, model)).collect();
        let misses = results.iter().filter(|(missed, _)| *missed).count();
        let mean = results.iter().map(|(_, escalated)| escalated).sum::<f64>() / trials() as f64;
        let most = results
            .iter()
            .map(|(_, escalated)| *escalated)
            .fold(0.0, f64::max);
        println!(
            "cascade, {name}: {misses} misses in {}, escalates {mean:.3}, at most {most:.3}",
            trials()
        );
        // 65 misses at 1,000 trials.
        assert!(
            misses as f64 <= (0.05 + 0.75 * tolerance()) * trials() as f64,
            "{name}: {misses}"
        );
        assert!(name != "informative" || most <= 0.4, "{most}");
    }
}
