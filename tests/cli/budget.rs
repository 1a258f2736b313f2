//! `--max_cost` is a ceiling, and a run without one does not surprise.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use labelmill_endpoint::{Call, Endpoint, Fate, Gate, Response};
use rand::{RngExt, SeedableRng, rngs::ChaCha8Rng};

use crate::support::{Scratch, quickly, resume, row_number, with_rows, words};

const PRICE: &str = "--price 1,10";

/// A provider that honours output limits, and keeps its own bill at [`PRICE`].
struct Provider {
    endpoint: Endpoint,
    billed: Arc<Mutex<f64>>,
}

impl Provider {
    /// `reply` gives the output tokens that a call needs, and its delay in milliseconds.
    fn start(reply: impl Fn(&Call) -> (u64, u64) + Send + Sync + 'static) -> Self {
        let billed = Arc::new(Mutex::new(0.0));
        let bill = Arc::clone(&billed);
        let endpoint = Endpoint::start(move |call| {
            let (needed, delay) = reply(call);
            let input = (call.system.len() + call.user.len()) as u64 / 3;
            let output = needed.min(call.output_limit().unwrap_or(u64::MAX));
            *bill.lock().unwrap() += (input + 10 * output) as f64 / 1e6;
            let response = Response::label("NOUN").usage(input, needed);
            response
                .within_limit(call)
                .delay(Duration::from_millis(delay))
        });
        Self { endpoint, billed }
    }

    fn even(tokens: u64) -> Self {
        Self::start(move |_| (tokens, 2))
    }

    fn billed(&self) -> f64 {
        *self.billed.lock().unwrap()
    }

    /// Runs until the budget stops it, and gives the number of rows that were labelled.
    #[track_caller]
    fn spend(&self, scratch: &Scratch, budget: f64, flags: &str) -> usize {
        let flags = format!("{PRICE} --max_cost {budget} --no_metrics {flags}");
        scratch
            .run_against(&self.endpoint, quickly(&flags))
            .success();
        assert!(self.billed() <= budget + 1e-9, "{}: {flags}", self.billed());
        let labels = scratch.column("out.csv", "prediction");
        assert!(labels.iter().all(|label| label == "NOUN"), "{labels:?}");
        labels.len()
    }
}

fn with_texts(lengths: impl Iterator<Item = usize>) -> Scratch {
    let scratch = Scratch::new();
    let row = |(id, length)| format!("{id},word{id} {}\n", "x".repeat(length));
    let rows: String = lengths.enumerate().map(row).collect();
    scratch.write("in.csv", format!("ID,text\n{rows}"));
    scratch
}

#[test]
fn no_mix_of_lengths_sizes_latencies_and_concurrency_passes_the_budget() {
    for seed in 0..12 {
        let mut random = ChaCha8Rng::seed_from_u64(seed);
        let longest = 10usize.pow(random.random_range(1..5));
        let scratch = with_texts((0..150).map(|_| random.random_range(1..longest)));
        let scale = random.random_range(3.0..10.0);
        let replies = Mutex::new(ChaCha8Rng::seed_from_u64(seed));
        let provider = Provider::start(move |_| {
            let mut random = replies.lock().unwrap();
            let tokens = f64::exp(random.random_range(2.0..scale)) as u64;
            (tokens, tokens / 400 + random.random_range(0..3))
        });
        let threads = [1, 7, 64, 500][random.random_range(0..4)];
        let pack = [1, 1, 5][random.random_range(0..3)];
        let budget = [0.01, 0.1, 1.0][random.random_range(0..3)];
        let flags = format!("--threads {threads} --prompt_batch_size {pack}");
        provider.spend(&scratch, budget, &flags);
        scratch.run(resume("")).success();
        assert!(provider.billed() <= budget + 1e-9, "seed {seed}");
    }
}

#[test]
fn replies_that_cost_more_than_the_first_are_never_left_truncated() {
    let provider = Provider::start(|call| (if call.number == 1 { 20 } else { 4020 }, 5));
    let rows = provider.spend(&with_rows(600), 1.0, "--threads 500");
    assert!(rows >= 20, "{rows}");
}

#[test]
fn a_reply_that_our_limit_cuts_is_asked_again_with_a_higher_one() {
    let provider = Provider::start(|call| (if row_number(call) == 2 { 50_000 } else { 20 }, 0));
    let scratch = with_rows(3);
    assert_eq!(provider.spend(&scratch, 9.0, "--max_retries 1"), 3);
    assert_eq!(provider.endpoint.asked("word2"), 2);
}

#[test]
fn the_users_own_limit_stands_and_truncates() {
    let (provider, scratch) = (Provider::even(500), with_rows(1));
    let flags = format!("{PRICE} --max_cost 1 --max_output_tokens 100");
    scratch
        .run_against(&provider.endpoint, quickly(&flags))
        .success();
    assert_eq!(
        scratch.column("out.csv", "validatorStatus"),
        ["accepted_after_truncation"]
    );
    let calls = provider.endpoint.calls();
    assert!(calls.iter().all(|call| call.output_limit() == Some(100)));
}

#[test]
fn a_limit_that_the_model_cannot_give_is_left_out() {
    let endpoint = Endpoint::start(|call| match call.output_limit() {
        Some(limit) if limit > 4096 => Response::error(
            400,
            format!("max_tokens is too large: {limit}. This model supports at most 4096"),
        ),
        _ => Response::label("NOUN"),
    });
    let scratch = with_rows(4);
    let flags = format!("{PRICE} --max_cost 100 --threads 1");
    scratch.run_against(&endpoint, quickly(&flags)).success();
    assert_eq!(scratch.column("out.csv", "prediction"), ["NOUN"; 4]);
    assert_eq!(endpoint.count(), 5);
}

#[test]
fn rows_that_grow_reserve_their_own_size() {
    let scratch = with_texts((0..140).map(|row| if row < 100 { 10 } else { 100_000 }));
    assert!(Provider::even(20).spend(&scratch, 1.0, "") > 115);
}

#[test]
fn with_even_replies_most_of_the_budget_buys_answers() {
    for (tokens, budget) in [(20, 0.1), (1000, 1.0), (10_000, 2.0)] {
        let provider = Provider::even(tokens);
        let rows = provider.spend(&with_rows(400), budget, "--threads 200");
        assert_eq!(rows, provider.endpoint.count(), "no reply is wasted");
        assert!(provider.billed() >= 0.9 * budget, "{}", provider.billed());
    }
}

#[test]
fn a_budget_that_is_far_off_holds_no_request_back() {
    let (scratch, gate) = (with_rows(200), Gate::new());
    let held = gate.clone();
    let endpoint = Endpoint::start(move |_| Response::label("NOUN").gate(&held));
    let flags = format!("{PRICE} --max_cost 100 --threads 200");
    let run = scratch.spawn_against(&endpoint, quickly(&flags));
    endpoint.wait_for_calls(200);
    gate.open();
    run.wait().success();
}

#[test]
fn a_request_that_timed_out_counts_as_spent_also_after_a_resume() {
    let endpoint = Endpoint::start(|_| Response::hang());
    let scratch = with_rows(20);
    let flags = format!("{PRICE} --max_cost 0.2 --request_timeout_seconds 0.1");
    scratch
        .run_against(&endpoint, quickly(&flags))
        .success()
        .stderr_has("stopped at the budget");
    scratch.run(resume("")).success();
    assert_eq!(endpoint.count(), 1);
}

#[test]
fn batch_jobs_keep_to_the_budget_also_through_a_crash() {
    let (provider, scratch, gate) = (Provider::even(8020), with_rows(400), Gate::new());
    let endpoint = &provider.endpoint;
    endpoint.set_fates([Fate::Done, Fate::Held(gate.clone())]);
    let flags = format!("{PRICE} --max_cost 10 --batch_api --no_metrics");
    let run = scratch.spawn_against(endpoint, quickly(&flags));
    labelmill_endpoint::wait_until("a second job", || endpoint.jobs().len() == 2);
    run.wait_for_stderr("Batch job batch_2 holds");
    run.kill();
    // The open job counts, whether its answers are collected or not.
    scratch.run(resume("--no-batch_api")).success();
    assert!(provider.billed() <= 10.0, "{}", provider.billed());
    gate.open();
    scratch.run(resume("--batch_api")).success();
    assert!(provider.billed() <= 10.0, "{}", provider.billed());
    assert!(provider.billed() >= 8.5, "{}", provider.billed());
}

#[test]
fn the_runs_of_a_matrix_share_one_budget_also_when_resumed() {
    for command in ["run", "batch --parallel"] {
        let (provider, scratch) = (Provider::even(2000), with_rows(30));
        scratch.write(
            "c.yaml",
            "{run_id: r, matrix: {agent.config.seed: [1, 2, 3, 4]}}",
        );
        let line = format!("{command} c.yaml --input in.csv {PRICE} --max_cost 1 --no_metrics");
        for _ in 0..2 {
            scratch
                .run_against(&provider.endpoint, words(&line))
                .success()
                .stderr_has("stopped at the budget");
            let billed = provider.billed();
            assert!((0.85..=1.0).contains(&billed), "{command}: {billed}");
        }
    }
}

#[test]
fn the_trials_of_a_timeout_probe_share_one_budget() {
    let (provider, scratch) = (Provider::even(2000), with_rows(4));
    let line = format!("--input in.csv --timeout_probe {PRICE} --max_cost 0.13");
    scratch
        .run_against(&provider.endpoint, words(&line))
        .success()
        .stderr_has("The probe is unfinished");
    assert_eq!(provider.endpoint.count(), 6);
}

#[test]
fn without_a_budget_a_run_stops_when_replies_show_the_estimate_to_be_far_off() {
    let (provider, scratch) = (Provider::even(8000), with_rows(300));
    let flags = format!("{PRICE} --threads 300 --no_metrics");
    scratch
        .run_against(&provider.endpoint, quickly(&flags))
        .exits(1)
        .stderr_has("Reasoning is not in this")
        .stderr_has("the total will be about $24")
        .stderr_has("--max_cost")
        .stderr_has("--yes");
    assert!(provider.billed() < 4.0, "{}", provider.billed());
    assert_eq!(scratch.rows("out.csv").len(), provider.endpoint.count());
    scratch.run(resume("--yes")).success();
    assert_eq!(provider.endpoint.count(), 300);
}

#[test]
fn a_total_under_ten_dollars_is_no_surprise() {
    let (provider, scratch) = (Provider::even(8000), with_rows(100));
    scratch
        .run_against(&provider.endpoint, quickly(PRICE))
        .success();
    assert_eq!(provider.endpoint.count(), 100);
}

#[cfg(unix)]
#[test]
fn a_terminal_is_asked_about_the_projected_total() {
    let (provider, scratch) = (Provider::even(8000), with_rows(200));
    let url = provider.endpoint.url();
    let flags = format!("{PRICE} --overwrite --no_metrics --model m --no_auth --base_url {url}");
    scratch
        .on_terminal("n\n", quickly(&flags))
        .exits(1)
        .stdout_has("Go on? [y/N]");
    assert!(provider.endpoint.count() < 50);
    scratch.on_terminal("y\n", quickly(&flags)).success();
    assert_eq!(scratch.rows("out.csv").len(), 200);
}
