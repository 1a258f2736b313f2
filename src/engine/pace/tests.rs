//! The controller against simulated servers, and the queue on a paused clock.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use labelmill_providers::RateHints;
use tokio::task::JoinSet;
use tokio::time::{Instant, timeout};

use super::simulation::{Limit, Outcome, Workload};
use super::{Feedback, Limits, MAX_IN_FLIGHT, Neighbours, Pacer};

fn bucket(rate: f64, size: f64) -> Limit {
    Limit::Bucket { rate, size }
}

/// Runs a job that takes `ideal` seconds at the limit, and checks the shares of that pace and of refusals.
#[track_caller]
fn reaches(job: Workload, ideal: f64, pace: f64, refused: f64) -> Outcome {
    let outcome = job.run();
    let shares = (
        ideal / outcome.seconds,
        outcome.refused as f64 / outcome.sent as f64,
    );
    println!(
        "{:?}, {} s replies, {ideal} s, headers {}: {shares:.3?}",
        job.limit, job.latency, job.headers
    );
    assert!(
        shares.0 >= pace && shares.1 <= refused,
        "{shares:.3?} from {job:?}: {outcome:?}"
    );
    outcome
}

#[test]
fn finds_an_unannounced_limit() {
    for rate in [23.0, 90.0] {
        for (latency, seconds, pace, refused) in [
            (0.2, 30.0, 0.9, 0.05),
            (0.2, 300.0, 0.95, 0.02),
            (3.0, 30.0, 0.7, 0.05),
            (3.0, 300.0, 0.95, 0.02),
        ] {
            let job = Workload::new(bucket(rate, 10.0), latency, rate * seconds);
            reaches(job, seconds, pace, refused);
            if latency < 1.0 {
                reaches(
                    Workload {
                        spread: 0.6,
                        round_trip: 0.05,
                        ..job
                    },
                    seconds,
                    pace,
                    refused,
                );
            }
        }
    }
}

#[test]
fn finds_limits_from_one_to_five_thousand_a_second() {
    for (rate, size, seconds, pace) in [
        (1.0, 10.0, 300.0, 0.95),
        (5.0, 1.0, 120.0, 0.9),
        (500.0, 50.0, 60.0, 0.9),
        (5000.0, 100.0, 30.0, 0.75),
    ] {
        reaches(
            Workload::new(bucket(rate, size), 0.2, rate * seconds + size),
            seconds,
            pace,
            0.05,
        );
    }
}

#[test]
fn slow_replies_reach_the_limit_within_a_minute() {
    // What is sent in the second half minute, as the difference between two jobs.
    let job = |rows| Workload::new(bucket(100.0, 10.0), 5.0, rows).run().seconds;
    let (first, more) = (job(2500.0), job(5200.0));
    assert!(
        more - 5.0 <= 60.0 + 5.0 && 2700.0 / (more - first) >= 90.0,
        "{first} s, {more} s"
    );
}

#[test]
fn instant_replies_open_no_more_connections_than_can_be_kept_busy() {
    let outcome = Workload::new(bucket(1e9, 1e9), 0.001, 20_000.0).run();
    assert!((64..=125).contains(&outcome.peak), "{outcome:?}");
}

#[test]
fn headers_keep_it_short_of_a_limit() {
    let job = Workload::new(bucket(10.0, 600.0), 2.0, 4600.0);
    reaches(
        Workload {
            headers: true,
            spread: 0.6,
            round_trip: 0.05,
            ..job
        },
        400.0,
        0.95,
        0.0,
    );
}

#[test]
fn fills_fixed_windows() {
    for (count, seconds, windows) in [(60.0, 60.0, 10.0), (600.0, 60.0, 10.0), (40.0, 1.0, 120.0)] {
        let job = Workload::new(Limit::Fixed { count, seconds }, 0.5, count * windows);
        reaches(job, seconds * (windows - 1.0), 0.9, 0.03);
        reaches(
            Workload {
                headers: true,
                ..job
            },
            seconds * (windows - 1.0),
            0.95,
            0.01,
        );
    }
    let job = Workload::new(
        Limit::Fixed {
            count: 600.0,
            seconds: 60.0,
        },
        0.5,
        6000.0,
    );
    reaches(
        Workload {
            honest: false,
            ..job
        },
        540.0,
        0.75,
        0.05,
    );
}

#[test]
fn fills_a_cap_on_requests_in_flight() {
    for (cap, seconds) in [(1, 600.0), (4, 600.0), (30, 100.0)] {
        let job = Workload::new(Limit::Cap(cap), 1.0, cap as f64 * seconds);
        reaches(Workload { spread: 0.6, ..job }, seconds, 0.95, 0.03);
    }
}

#[test]
fn follows_a_limit_that_changes() {
    for (before, after) in [(90.0, 23.0), (23.0, 90.0)] {
        let job = Workload::new(bucket(before, 10.0), 0.5, 100.0 * before + 200.0 * after);
        reaches(
            Workload {
                change: Some((100.0, bucket(after, 10.0), 0.5)),
                ..job
            },
            300.0,
            0.95,
            0.02,
        );
    }
    for (before, after) in [(40, 8), (8, 40)] {
        let job = Workload::new(Limit::Cap(before), 1.0, (100 * before + 200 * after) as f64);
        reaches(
            Workload {
                spread: 0.4,
                change: Some((100.0, Limit::Cap(after), 1.0)),
                ..job
            },
            300.0,
            0.8,
            0.02,
        );
    }
}

#[test]
fn a_server_that_queues_is_kept_busy_without_timeouts() {
    for (slots, latency, patience) in [
        (1, 3.0, 600),
        (1, 3.0, 30),
        (1, 1.0, 5),
        (4, 3.0, 600),
        (4, 3.0, 30),
    ] {
        let limits = Limits {
            timeout: Some(Duration::from_secs(patience)),
            ..Limits::default()
        };
        let job = Workload {
            limits,
            spread: 0.3,
            ..Workload::new(Limit::Slots(slots), latency, slots as f64 * 300.0)
        };
        let outcome = reaches(job, 300.0 * latency, 0.9, 0.0);
        assert!(
            outcome.timeouts == 0 && outcome.peak <= 8 * slots && outcome.slowest < 30.0,
            "{outcome:?}"
        );
    }
}

#[test]
fn too_many_threads_give_way_to_timeouts() {
    let limits = Limits {
        threads: Some(32),
        timeout: Some(Duration::from_secs(10)),
        ..Limits::default()
    };
    let outcome = reaches(
        Workload {
            limits,
            ..Workload::new(Limit::Slots(1), 1.0, 300.0)
        },
        300.0,
        0.8,
        0.0,
    );
    assert!(outcome.peak == 32 && outcome.timeouts <= 50, "{outcome:?}");
}

#[test]
fn with_no_limit_it_climbs_to_thousands_in_flight() {
    for spread in [0.0, 1.0] {
        let outcome = Workload {
            spread,
            ..Workload::new(Limit::None, 3.0, 20_000.0)
        }
        .run();
        assert!(
            outcome.peak == MAX_IN_FLIGHT && outcome.seconds < 70.0,
            "{outcome:?}"
        );
    }
}

#[test]
fn refusals_at_random_do_not_choke_it() {
    for share in [0.01, 0.1, 0.3] {
        let outcome = Workload::new(Limit::Random(share), 1.0, 3000.0).run();
        assert!(outcome.seconds < 150.0, "{share}: {outcome:?}");
    }
}

#[test]
fn stated_limits_are_reached_and_never_passed() {
    let threads = Limits {
        threads: Some(500),
        ..Limits::default()
    };
    for (limits, rate) in [
        (
            Limits {
                rpm: Some(60.0),
                ..threads
            },
            1.0,
        ),
        (
            Limits {
                rpm: Some(300_000.0),
                ..threads
            },
            5000.0,
        ),
        (
            Limits {
                interval: Duration::from_millis(100),
                ..threads
            },
            10.0,
        ),
        // The server counts 150 tokens for an estimate of 100.
        (
            Limits {
                tpm: Some(180_000.0),
                ..threads
            },
            20.0,
        ),
    ] {
        let outcome = Workload {
            limits,
            ..Workload::new(Limit::None, 0.01, 10.0 * rate + 1.0)
        }
        .run();
        assert!(
            (9.99..10.3).contains(&outcome.seconds),
            "{limits:?}: {outcome:?}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn threads_go_at_once_and_a_retry_goes_first() {
    let (pacer, start) = (
        Pacer::new(
            Limits {
                threads: Some(2),
                ..Limits::default()
            },
            Neighbours::default(),
        ),
        Instant::now(),
    );
    let (first, _second) = (pacer.admit(1, false).await, pacer.admit(1, false).await);
    assert_eq!(start.elapsed(), Duration::ZERO);
    let fresh = timeout(Duration::from_secs(5), pacer.admit(1, false));
    let (fresh, retry, ()) = tokio::join!(fresh, pacer.admit(1, true), async { drop(first) });
    assert!(fresh.is_err());
    drop(retry);
    // The cancelled request has left the queue.
    assert!(
        timeout(Duration::from_secs(5), pacer.admit(1, false))
            .await
            .is_ok()
    );
}

#[tokio::test(start_paused = true)]
async fn only_a_long_retry_after_holds_everyone() {
    for (seconds, held) in [(1, 0.0..0.5), (75, 75.0..75.5)] {
        let (pacer, start) = (
            Pacer::new(Limits::default(), Neighbours::default()),
            Instant::now(),
        );
        let refusal = Feedback::Refused {
            retry_after: Some(Duration::from_secs(seconds)),
        };
        pacer
            .admit(1, false)
            .await
            .report(refusal, &RateHints::default());
        pacer.admit(1, false).await;
        assert!(
            held.contains(&start.elapsed().as_secs_f64()),
            "{:?}",
            start.elapsed()
        );
    }
}

/// Asks once, against a bucket of 10 that refills at `rate`.
async fn ask(pacer: Arc<Pacer>, rate: f64, bucket: Arc<Mutex<Tokens>>) {
    for attempt in 0.. {
        let permit = pacer.admit(100, attempt > 0).await;
        if bucket.lock().unwrap().take(rate) {
            tokio::time::sleep(Duration::from_millis(200)).await;
            return permit.report(Feedback::Answered { tokens: None }, &RateHints::default());
        }
        let retry_after = Some(Duration::from_secs(1));
        permit.report(Feedback::Refused { retry_after }, &RateHints::default());
        drop(permit);
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
}

struct Tokens {
    level: f64,
    counted: Instant,
    refused: f64,
}

impl Tokens {
    fn take(&mut self, rate: f64) -> bool {
        self.level = f64::min(
            self.level + rate * self.counted.elapsed().as_secs_f64(),
            10.0,
        );
        self.counted = Instant::now();
        let is_accepted = self.level >= 1.0;
        self.level -= f64::from(is_accepted);
        self.refused += f64::from(!is_accepted);
        is_accepted
    }
}

/// Has each of `models` send 2,000 requests to one bucket, and gives the shares of its pace and of refusals.
async fn share_a_limit(models: usize, rate: f64) -> (f64, f64) {
    let (start, neighbours) = (Instant::now(), Neighbours::default());
    let bucket = Arc::new(Mutex::new(Tokens {
        level: 10.0,
        counted: start,
        refused: 0.0,
    }));
    let mut runs = JoinSet::new();
    for _ in 0..models {
        let pacer = Pacer::new(Limits::default(), neighbours.clone());
        let rows: JoinSet<_> = (0..2000)
            .map(|_| ask(pacer.clone(), rate, bucket.clone()))
            .collect();
        runs.spawn(async move {
            rows.join_all().await;
            pacer.leave();
        });
    }
    runs.join_all().await;
    let (accepted, refused) = (2000.0 * models as f64, bucket.lock().unwrap().refused);
    (
        accepted / rate / start.elapsed().as_secs_f64(),
        refused / (accepted + refused),
    )
}

#[tokio::test(start_paused = true)]
async fn models_that_share_a_limit_fill_it_between_them() {
    for (models, rate) in [(2, 100.0), (4, 100.0), (8, 100.0), (3, 10.0), (8, 20.0)] {
        let (pace, refused) = share_a_limit(models, rate).await;
        println!("{models} models on a limit of {rate}: {pace:.3} of it, {refused:.3} refused");
        assert!(pace >= 0.95 && refused <= 0.04);
    }
}
