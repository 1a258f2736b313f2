//! The response cache, the warm-up, and Gemini's cached content.

use std::time::Duration;

use labelmill_endpoint::{Endpoint, Response};
#[cfg(unix)]
use labelmill_endpoint::{Gate, wait_until};
use serde_json::json;

use crate::cost::{DOLLAR, usd};
use crate::support::{Scratch, quickly, resume, row_number, with_rows};

const CACHED: &str = "--overwrite --response_cache replies.db";
const GEMINI: &str =
    "--provider google --model gemini-x --no_auth --create_gemini_cache --threads 1";

#[test]
fn a_repeated_run_is_answered_from_disk_at_no_cost_and_no_pace() {
    let (scratch, endpoint) = (
        with_rows(6),
        Endpoint::start(|_| Response::label("NOUN").logprobs(-0.25)),
    );
    let run = |more: &str| {
        scratch.run_against(
            &endpoint,
            quickly(&format!("{CACHED} --logprobs {DOLLAR} {more}")),
        )
    };
    run("").success();
    let first = scratch.read("out.csv");
    run("--rpm 1 --max_cost 0").success().lacks("budget");
    assert_eq!((endpoint.count(), scratch.read("out.csv")), (6, first));
    let metrics = scratch.metrics();
    assert_eq!(
        (usd(&scratch), &metrics["response_cache_hits"]),
        (json!(0.0), &json!(6))
    );
    assert_eq!(metrics["token_usage_totals"]["input_tokens_total"], 0);

    run("--num_samples 2").success();
    assert_eq!(endpoint.count(), 12, "only the second samples are new");
    run("--temperature 0.5").success();
    assert_eq!(endpoint.count(), 18);
}

#[test]
fn identical_requests_in_flight_are_sent_once() {
    let endpoint = Endpoint::start(|_| Response::label("a").delay(Duration::from_millis(200)));
    let scratch = Scratch::new();
    scratch.write("in.csv", "text\n".to_owned() + &"same\nother\n".repeat(8));
    scratch
        .run_against(&endpoint, quickly(&format!("{CACHED} --threads 16")))
        .success();
    assert_eq!(
        (
            endpoint.count(),
            scratch.column("out.csv", "prediction").len()
        ),
        (2, 16)
    );
}

#[test]
fn unusable_replies_are_not_kept_and_a_row_asked_again_gets_a_new_answer() {
    let endpoint = Endpoint::start(|call| match (row_number(call), call.attempt) {
        (1, 1) => Response::text("no JSON"),
        (_, attempt) => Response::label(format!("L{attempt}")),
    });
    let scratch = with_rows(2);
    let labels = || scratch.column("out.csv", "prediction");
    let run = || {
        scratch
            .run_against(
                &endpoint,
                quickly(&format!("{CACHED} --max_retries 1 --no_metrics")),
            )
            .success()
    };
    run();
    run();
    assert_eq!(labels(), ["L2", "L1"]);
    scratch.run(resume("--replace_slot 2")).success();
    assert_eq!(labels(), ["L2", "L2"]);
    run();
    assert_eq!((labels(), endpoint.count()), (vec!["L2".to_owned(); 2], 4));
}

#[test]
fn an_answer_that_the_validator_rejects_does_not_come_back_for_ever() {
    let endpoint =
        Endpoint::start(|call| Response::label(if call.attempt < 3 { "retry" } else { "fine" }));
    let scratch = with_rows(1);
    for _ in 0..2 {
        scratch
            .run_against(
                &endpoint,
                quickly(&format!("{CACHED} {}", validated(&scratch))),
            )
            .success();
        assert_eq!(
            (scratch.column("out.csv", "prediction"), endpoint.count()),
            (vec!["fine".to_owned()], 3)
        );
    }
}

/// The flags for a validator that does what each label says.
pub fn validated(scratch: &Scratch) -> &'static str {
    scratch.write("notes/.keep", "");
    scratch.copy(
        concat!(env!("CARGO_MANIFEST_DIR"), "/validators/tests/scripted.py").as_ref(),
        "check.py",
    );
    "--validator_cmd check.py --validator_args notes --validator_timeout 60"
}

#[test]
fn a_file_that_is_no_cache_is_left_alone() {
    let (scratch, endpoint) = (with_rows(2), Endpoint::labelling("NOUN"));
    let before = scratch.read("in.csv");
    scratch
        .run_against(&endpoint, quickly("--response_cache in.csv"))
        .exits(1)
        .stderr_has("as a response cache");
    assert_eq!((scratch.read("in.csv"), endpoint.count()), (before, 0));
}

#[test]
fn the_first_request_goes_alone_and_a_pause_follows_only_if_it_wrote_a_cache() {
    for (written, delay) in [(50, 0.5), (0, 600.0)] {
        let slow = Duration::from_millis(150);
        let endpoint =
            Endpoint::start(move |_| Response::label("NOUN").cached(0, written).delay(slow));
        let scratch = with_rows(5);
        let flags = format!(
            "--dialect anthropic --threads 4 --cache_pad_target_tokens 1024 --cache_warmup_delay_seconds {delay}"
        );
        scratch.run_against(&endpoint, quickly(&flags)).success();
        let (calls, waited) = (endpoint.calls(), written > 0);
        assert!(
            calls[1].request.at - calls[0].request.at >= slow + Duration::from_millis(written * 10)
        );
        assert!(endpoint.peak() > 1 && calls.iter().all(|call| call.system.contains("<filler>")));
        let facts = json!({
            "enabled": true, "delay_seconds": delay, "attempted": true, "wait_applied": waited,
            "reported_cache_write_tokens": written,
        });
        assert_eq!(scratch.metrics()["cache_warmup"], facts);
    }
}

#[test]
fn a_gemini_cache_is_padded_used_renewed_and_deleted() {
    let endpoint = Endpoint::start(|_| Response::label("NOUN").delay(Duration::from_millis(600)));
    let scratch = with_rows(4);
    scratch
        .run_against(
            &endpoint,
            quickly(&format!("{GEMINI} --gemini_cache_ttl 2")),
        )
        .success();
    let calls = endpoint.calls();
    assert!(
        calls
            .iter()
            .all(|call| call.body["cachedContent"].is_string()
                && call.system.chars().count() >= 4094)
    );
    let methods: Vec<_> = endpoint
        .requests()
        .iter()
        .map(|request| request.method.clone())
        .collect();
    assert!(
        methods.contains(&"PATCH".to_owned()) && methods.last().unwrap() == "DELETE",
        "{methods:?}"
    );
}

#[test]
fn a_gemini_cache_is_kept_on_request_and_deleted_after_a_halt() {
    let endpoint = Endpoint::start(|call| match call.number {
        1 => Response::error(401, "bad key"),
        _ => Response::label("NOUN"),
    });
    let scratch = with_rows(2);
    scratch.run_against(&endpoint, quickly(GEMINI)).exits(1);
    assert!(endpoint.caches().is_empty());
    scratch
        .run(resume("--keep_gemini_cache"))
        .success()
        .stderr_has("--gemini_cached_content cachedContents/cache2");
    assert_eq!(endpoint.caches(), ["cachedContents/cache2"]);
}

#[cfg(unix)]
#[test]
fn a_resume_replaces_the_gemini_cache_of_a_killed_run_and_ctrl_c_deletes_it() {
    let gate = Gate::new();
    let held = gate.clone();
    let (scratch, endpoint) = (
        with_rows(50),
        Endpoint::start(move |_| Response::label("NOUN").gate(&held)),
    );
    let run = scratch.spawn_against(&endpoint, quickly(GEMINI));
    endpoint.wait_for_calls(1);
    run.kill();
    let run = scratch.spawn(resume(""));
    wait_until("the second run's call", || endpoint.count() == 2);
    assert_eq!(endpoint.caches(), ["cachedContents/cache2"]);
    run.signal(rustix::process::Signal::INT);
    run.wait_for_stderr("Ctrl-C again");
    gate.open();
    run.wait().exits(130);
    assert!(endpoint.caches().is_empty());
}

#[test]
fn creating_a_gemini_cache_gets_three_tries() {
    let (scratch, endpoint) = (with_rows(1), Endpoint::labelling("NOUN"));
    endpoint.intercept(|_| Some(Response::error(503, "busy")));
    scratch
        .run_against(&endpoint, quickly(GEMINI))
        .exits(1)
        .stderr_has("cannot create the Gemini cache");
    assert_eq!(endpoint.requests().len(), 3);
}

#[test]
fn a_gemini_cache_is_padded_to_the_minimum_that_google_names() {
    let (scratch, endpoint) = (with_rows(1), Endpoint::labelling("NOUN"));
    endpoint.intercept(|request| {
        let is_small = request.path.ends_with("cachedContents") && request.bytes.len() < 4096 * 4;
        is_small.then(|| {
            Response::error(
                400,
                "Cached content is too small. min_total_token_count=4096",
            )
        })
    });
    scratch.run_against(&endpoint, quickly(GEMINI)).success();
    assert!(endpoint.calls()[0].system.len() > 4096 * 3);
}

#[test]
fn flags_that_cannot_work_together_are_refused() {
    let (scratch, endpoint) = (with_rows(1), Endpoint::labelling("NOUN"));
    let routed = "--provider openrouter --model google/gemini-x --no_auth";
    for (flags, code, why) in [
        (
            "--create_gemini_cache --gemini_cached_content c",
            2,
            "cannot be used with",
        ),
        (
            "--create_gemini_cache --timeout_probe",
            2,
            "cannot be used with",
        ),
        (
            &format!("{routed} --create_gemini_cache"),
            2,
            "--openrouter_cache_control",
        ),
        (
            &format!("{routed} --gemini_cached_content c"),
            2,
            "--openrouter_cache_control",
        ),
        ("--create_gemini_cache", 1, "needs --provider google"),
        (
            "--prompt_batch_size 2 --logprobs",
            2,
            "one row in a request",
        ),
        (
            "--batch_api --prompt_batch_size 2",
            2,
            "cannot be used with",
        ),
        ("--batch_api --service_tier flex", 2, "cannot be used with"),
        (
            "--batch_api --provider google --model g --no_auth",
            2,
            "OpenAI's or Anthropic's",
        ),
    ] {
        scratch
            .run_against(&endpoint, quickly(flags))
            .exits(code)
            .stderr_has(why);
    }
    assert!(endpoint.requests().is_empty());
}
