//! A hopeless run stops early, and one bad row blocks nothing.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use labelmill_endpoint::{Call, Endpoint, Response};

use crate::support::{Scratch, quickly, resume, row_number, with_rows};

const LIST: &str = r#"{"label": ["NOUN", "VERB"]}"#;

/// How many rows of the output have a label, and how many have none.
fn labelled(scratch: &Scratch) -> (usize, usize) {
    let labels = scratch.column("out.csv", "prediction");
    let failed = labels.iter().filter(|label| *label == "unclassified");
    let failed = failed.count();
    (labels.len() - failed, failed)
}

#[test]
fn thirty_unusable_rows_halt_and_are_asked_again_once_the_server_is_fixed() {
    for flags in ["", "--threads 1", "--prompt_batch_size 4"] {
        let fixed = Arc::new(AtomicBool::new(false));
        let is_fixed = Arc::clone(&fixed);
        let endpoint = Endpoint::start(move |call| match is_fixed.load(Ordering::SeqCst) {
            true => Response::labels(call.rows.iter().map(|_| "NOUN")),
            false => Response::text(LIST),
        });
        let scratch = with_rows(600);
        scratch
            .run_against(
                &endpoint,
                quickly(&format!("--label_set NOUN,VERB {flags}")),
            )
            .exits(1)
            .stderr_has("first 30 rows")
            .stderr_has(r#"Expected: one JSON object such as {"label": "NOUN", "#)
            .stderr_has(&format!("Received: {LIST}"));
        let single = endpoint.calls().iter().filter(|call| !call.packed).count();
        assert!((90..=130).contains(&single), "{flags}: {single} calls");
        assert_eq!(labelled(&scratch), (0, 0));

        fixed.store(true, Ordering::SeqCst);
        scratch.run(resume("")).success();
        assert_eq!(labelled(&scratch), (600, 0));
    }
}

#[test]
fn a_corrected_command_needs_no_overwrite_after_a_hopeless_run() {
    let endpoint = Endpoint::start(|call| match call.model.as_str() {
        "good" => Response::label("NOUN"),
        _ => Response::text(LIST),
    });
    let scratch = with_rows(40);
    scratch.run_against(&endpoint, quickly("")).exits(1);
    let corrected = quickly(&format!(
        "--model good --no_auth --base_url {}",
        endpoint.url()
    ));
    scratch.run(&corrected).success();
    assert_eq!(labelled(&scratch), (40, 0));
    scratch.run(&corrected).exits(1).stderr_has("--overwrite");
}

#[test]
fn unusable_rows_at_the_top_are_written_off_once_another_is_answered() {
    for (unusable, halts) in [(29, false), (45, true)] {
        let endpoint = Endpoint::start(move |call| match row_number(call) <= unusable {
            true => Response::refusal("I cannot"),
            false => Response::label("NOUN"),
        });
        let scratch = with_rows(70);
        scratch
            .run_against(&endpoint, quickly("--threads 1"))
            .exits(halts.into());
        scratch.run(resume("")).success();
        assert_eq!(labelled(&scratch), (70 - unusable, unusable));
    }
}

#[test]
fn packs_that_keep_failing_are_given_up() {
    let endpoint = Endpoint::start(|call| match call.packed {
        true => Response::text(r#"{"results": [{"label": "NOUN"}]}"#),
        false => Response::label("NOUN"),
    });
    let scratch = with_rows(1000);
    scratch
        .run_against(&endpoint, quickly("--prompt_batch_size 20"))
        .success()
        .stderr_has("one row in each request");
    assert_eq!(labelled(&scratch), (1000, 0));
    let packs = endpoint.count() - 1000;
    assert!(packs <= 20, "{packs} packs");
}

#[test]
fn a_prompt_that_the_server_cut_short_halts_and_is_neither_kept_nor_cached() {
    let raised = Arc::new(AtomicBool::new(false));
    let is_raised = Arc::clone(&raised);
    let endpoint = Endpoint::start(move |_| match is_raised.load(Ordering::SeqCst) {
        true => Response::label("NOUN").usage(5300, 20),
        false => Response::label("VERB").usage(2050, 20),
    });
    let scratch = with_rows(3);
    let mut flags = quickly("--threads 1 --response_cache c.db --system_prompt");
    flags.push("label ".repeat(4900));
    scratch
        .run_against(&endpoint, flags)
        .exits(1)
        .stderr_has("OLLAMA_CONTEXT_LENGTH=16384");
    assert_eq!((endpoint.count(), labelled(&scratch)), (1, (0, 0)));
    raised.store(true, Ordering::SeqCst);
    scratch.run(resume("")).success();
    assert_eq!(scratch.column("out.csv", "prediction"), ["NOUN"; 3]);
    assert_eq!(
        scratch.metrics()["token_usage_totals"]["input_tokens_total"],
        2050 + 3 * 5300
    );
}

#[test]
fn cached_tokens_and_constant_usage_are_no_cut_prompt() {
    let endpoint = Endpoint::start(|call| match row_number(call) {
        1 => Response::label("NOUN"),
        2 => Response::label("NOUN").no_usage(),
        _ => Response::label("NOUN").usage(1200, 20).cached(4096, 0),
    });
    let mut flags = quickly("--system_prompt");
    flags.push("label ".repeat(4900));
    with_rows(3).run_against(&endpoint, flags).success();
}

#[test]
fn a_dry_run_shows_the_request_that_is_sent() {
    for flags in [
        "",
        "--prompt_batch_size 3",
        "--prompt_batch_size 3 --limit 1",
    ] {
        let endpoint = Endpoint::start(|call| Response::labels(call.rows.iter().map(|_| "NOUN")));
        let scratch = with_rows(5);
        let flags = format!("--threads 1 --num_samples 2 --label_set NOUN,VERB {flags}");
        let shown = scratch.run_against(&endpoint, quickly(&format!("{flags} --dry_run")));
        scratch.run_against(&endpoint, quickly(&flags)).success();
        let first = &endpoint.calls()[0];
        shown
            .success()
            .stdout_has(&first.system)
            .stdout_has(&first.user);
    }
}

fn failing(bad: std::ops::RangeInclusive<usize>, fault: fn() -> Response) -> Endpoint {
    Endpoint::start(move |call: &Call| match bad.contains(&row_number(call)) {
        true => fault(),
        false => Response::label("NOUN"),
    })
}

#[test]
fn a_block_of_rows_that_always_get_500_is_written_off_wherever_it_is() {
    for bad in [20..=39, 1..=20, 41..=60] {
        let endpoint = failing(bad, || Response::error(500, "oops"));
        let scratch = with_rows(60);
        let flags = "--threads 4 --outage_patience_seconds 30";
        scratch.run_against(&endpoint, quickly(flags)).success();
        assert_eq!(labelled(&scratch), (40, 20));
        // Now the bad rows are all that there is to ask.
        scratch
            .run(resume("--retry_errors"))
            .success()
            .lacks("outage");
        assert_eq!(labelled(&scratch), (40, 20));
        assert_eq!(
            scratch.metrics()["token_usage_totals"]["attempts_total"],
            endpoint.count()
        );
    }
}

#[test]
fn requests_that_are_too_large_are_written_off_wherever_they_are() {
    for bad in [1..=20, 41..=60] {
        let endpoint = failing(bad, || Response::error(413, "Request too large"));
        let scratch = with_rows(60);
        scratch
            .run_against(&endpoint, quickly("--threads 1"))
            .success();
        scratch.run(resume("--retry_errors")).success();
        assert_eq!((labelled(&scratch), endpoint.count()), ((40, 20), 80));
    }
    let endpoint = failing(1..=60, || Response::error(413, "Request too large"));
    let halted = with_rows(60).run_against(&endpoint, quickly(""));
    halted.exits(1).stderr_has("Request too large");
}

#[test]
fn an_oversized_reply_ends_its_row_alone() {
    let endpoint = failing(2..=2, || {
        Response::label("NOUN").field("explanation", "x".repeat(20_000_000))
    });
    let scratch = with_rows(3);
    scratch
        .run_against(&endpoint, quickly("--max_retries 1"))
        .success();
    scratch.run(resume("")).success();
    assert_eq!((labelled(&scratch), endpoint.count()), ((2, 1), 3));
    assert!(scratch.rows("out.csv")[1]["validatorReason"].contains("8 MiB"));
    assert_eq!(scratch.metrics()["answered_only"]["accuracy"], 1.0);
}

#[test]
#[cfg(target_os = "linux")]
fn many_endless_replies_at_once_take_bounded_memory() {
    let gate = labelmill_endpoint::Gate::new();
    let held = gate.clone();
    let endpoint = Endpoint::start(move |call| match call.attempt {
        1 => Response::endless().gate(&held),
        _ => Response::label("NOUN"),
    });
    let scratch = with_rows(64);
    let mut running = scratch.spawn_against(&endpoint, quickly("--threads 64"));
    endpoint.wait_for_calls(64);
    gate.open();
    let mut peak_kb = 0;
    while !running.has_ended() {
        let status = std::fs::read_to_string(format!("/proc/{}/status", running.id()));
        let status = status.unwrap_or_default();
        let peak = status
            .split("VmHWM:")
            .nth(1)
            .and_then(|rest| rest.split_whitespace().next()?.parse().ok());
        peak_kb = peak.unwrap_or(peak_kb);
        std::thread::sleep(std::time::Duration::from_millis(20));
    }
    running.wait().success();

    assert!((64_000..500_000).contains(&peak_kb), "{peak_kb} kB");
    assert_eq!(labelled(&scratch), (64, 0));
}
