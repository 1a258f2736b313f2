//! Kills the binary at random moments, under random faults. `LABELMILL_CRASH_ROUNDS` sets how often.

use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use labelmill_endpoint::{Call, Endpoint, Response, wait_until};
use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};

use crate::support::{quickly, resume, row_number, with_rows};

const ROWS: usize = 120;

/// The provider's true answer. Every seventh row takes two paid replies, so that kills fall between them.
fn answer(call: &Call) -> Response {
    match row_number(call) {
        row if row % 7 == 0 && call.follow_ups.is_empty() => {
            Response::text("let me think").usage(5, 5)
        }
        row => Response::label(["NOUN", "VERB", "ADJ"][row % 3])
            .field("explanation", format!("řádek \"{row}\";\n"))
            .usage(9, 9),
    }
}

#[test]
fn a_killed_run_ends_as_a_clean_one_and_pays_again_only_for_what_was_in_flight() {
    let (clean, endpoint) = (with_rows(ROWS), Endpoint::start(answer));
    clean
        .run_against(&endpoint, quickly("--no_metrics"))
        .success();
    let rounds =
        std::env::var("LABELMILL_CRASH_ROUNDS").map_or(20, |rounds| rounds.parse().unwrap());
    let (mut kills, mut twice, mut allowed) = (0, 0, 0);
    for seed in 0..rounds {
        let round = round(seed, &clean.bytes("out.csv"), endpoint.count());
        (kills, twice, allowed) = (kills + round.0, twice + round.1, allowed + round.2);
    }
    println!(
        "{rounds} rounds, {kills} kills: {twice} replies bought twice, of at most {allowed} in flight"
    );
}

/// The kills, the replies bought twice, and the most that can have been in flight.
fn round(seed: u64, clean: &[u8], clean_cost: usize) -> (usize, usize, usize) {
    static PAID: AtomicUsize = AtomicUsize::new(0);
    PAID.store(0, Ordering::SeqCst);
    let (mut random, faults) = (
        ChaCha8Rng::seed_from_u64(seed),
        Mutex::new(ChaCha8Rng::seed_from_u64(!seed)),
    );
    let endpoint = Endpoint::start(move |call| {
        let mut random = faults.lock().unwrap();
        match random.random_range(0..100) {
            0..3 => Response::error(503, "busy"),
            3..5 => Response::dropped(),
            5..7 => Response::raw(200, "<html>"),
            7 => Response::rate_limited(0.01),
            luck => {
                PAID.fetch_add(1, Ordering::SeqCst);
                answer(call).delay(Duration::from_millis(if luck < 10 {
                    40
                } else {
                    random.random_range(0..3)
                }))
            }
        }
    });
    let (scratch, threads) = (with_rows(ROWS), random.random_range(1..=12));
    let (flush, detail) = (
        random.random_range(1..40),
        ["standard", "full", "compact"][random.random_range(0..3)],
    );
    let flags = quickly(&format!(
        "--threads {threads} --max_retries 50 --flush_rows {flush} --prompt_log_detail {detail} --no_metrics"
    ));
    // Until it has written its output, a killed run is started again and not resumed.
    let start = || {
        if scratch.exists("out.csv") {
            scratch.spawn(resume("--no_metrics"))
        } else {
            scratch.spawn_against(&endpoint, &flags)
        }
    };
    let kills = random.random_range(1..=4);
    for _ in 0..kills {
        let (mut running, calls) = (
            start(),
            endpoint.count() + random.random_range(0..60usize).saturating_sub(12),
        );
        wait_until("the moment of the kill", || {
            endpoint.count() >= calls || running.has_ended()
        });
        std::thread::sleep(Duration::from_micros(random.random_range(0..30_000)));
        running.kill();
    }
    start().wait().success();
    assert!(
        scratch.bytes("out.csv") == clean,
        "seed {seed}: {}",
        scratch.read("out.csv")
    );
    let twice = PAID.load(Ordering::SeqCst) - clean_cost;
    assert!(
        twice <= kills * threads,
        "seed {seed}: {twice} bought twice after {kills} kills of {threads} threads"
    );
    (kills, twice, kills * threads)
}
