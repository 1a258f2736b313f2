//! Several rows in a request.

use std::time::Duration;

use labelmill_endpoint::{Call, Endpoint, Response, wait_until};
use serde_json::{Value, json};

use crate::caches::validated;
use crate::cost::{DOLLAR, usd};
use crate::support::{Scratch, quickly, resume, row_number, with_rows};

/// Labels each row with its own text.
fn echo(call: &Call) -> Response {
    Response::labels(call.rows.iter().map(|row| row.text.clone()))
}

/// The rows in each request, largest first.
fn sizes(endpoint: &Endpoint) -> Vec<usize> {
    let mut sizes: Vec<_> = endpoint
        .calls()
        .iter()
        .map(|call| call.rows.len())
        .collect();
    sizes.sort_unstable_by(|a, b| b.cmp(a));
    sizes
}

fn records(scratch: &Scratch, kind: &str) -> Vec<Value> {
    scratch
        .log()
        .into_iter()
        .filter(|record| record["record_type"] == kind)
        .collect()
}

#[test]
fn packs_are_full_while_rows_remain_and_are_paid_once() {
    let uneven = |call: &Call| echo(call).delay(Duration::from_millis(call.number as u64 % 3 * 10));
    let (scratch, endpoint) = (with_rows(203), Endpoint::start(uneven));
    scratch
        .run_against(
            &endpoint,
            quickly(&format!("--prompt_batch_size 10 --threads 3 {DOLLAR}")),
        )
        .success();
    assert_eq!(sizes(&endpoint), [&[10; 20][..], &[3]].concat());
    assert!(endpoint.peak() <= 3);
    assert_eq!(
        scratch.column("out.csv", "prediction"),
        scratch.column("out.csv", "node")
    );
    assert_eq!(scratch.column("out.csv", "totalTokens")[..2], ["120", ""]);
    assert_eq!(
        (
            usd(&scratch),
            &scratch.metrics()["token_usage_totals"]["attempts_total"]
        ),
        (json!(21.0), &json!(21))
    );
}

#[test]
fn a_pack_holds_one_sample_of_each_row_and_a_lone_row_goes_as_usual() {
    let (scratch, endpoint) = (with_rows(4), Endpoint::start(echo));
    scratch
        .run_against(
            &endpoint,
            quickly("--prompt_batch_size 3 --num_samples 4 --threads 1"),
        )
        .success();
    assert_eq!(sizes(&endpoint), [3, 3, 3, 3, 1, 1, 1, 1]);
    assert!(
        endpoint
            .calls()
            .iter()
            .all(|call| call.packed == (call.rows.len() > 1))
    );
    assert_eq!(
        scratch.column("out.csv", "prediction"),
        scratch.column("out.csv", "node")
    );
}

#[test]
fn members_that_fail_are_asked_singly_and_the_log_says_which() {
    let endpoint = Endpoint::start(|call| match call.packed {
        true => Response::labels(["", "fine", "retry"]),
        false => Response::label("single"),
    });
    let scratch = with_rows(4);
    let flags = format!(
        "--prompt_batch_size 4 --max_retries 1 {}",
        validated(&scratch)
    );
    scratch.run_against(&endpoint, quickly(&flags)).success();
    assert_eq!(
        scratch.column("out.csv", "prediction"),
        ["single", "fine", "single", "single"]
    );
    assert_eq!(
        scratch.column("out.csv", "totalTokens"),
        ["240", "", "120", "120"]
    );
    assert_eq!(sizes(&endpoint), [4, 1, 1, 1]);

    let [pack] = &records(&scratch, "batch_result")[..] else {
        panic!("not one batch_result")
    };
    assert_eq!(pack["batch_id"], "batch-000001-29ff1ca0a6");
    assert_eq!(
        (&pack["example_ids"], &pack["usage_owner_example_id"]),
        (&json!(["1", "2", "3", "4"]), &json!("1"))
    );
    assert_eq!(
        pack["individual_fallbacks"],
        json!({"1": "empty_label", "4": "missing_result"})
    );
    assert_eq!(pack["attempts"][0]["status"], "partial_success");
    for result in records(&scratch, "example_result") {
        let expected = if result["example_id"] == "2" {
            ("batch", 0)
        } else {
            ("individual_fallback", 1)
        };
        assert_eq!(
            (
                result["batch_source"].as_str().unwrap(),
                result["attempts"].as_array().unwrap().len()
            ),
            expected
        );
        assert_eq!(result["batch_id"], pack["batch_id"]);
    }
    let seen = scratch.records(scratch.find("notes/seen-", ""));
    let mut asked: Vec<_> = seen
        .iter()
        .filter_map(|message| message["request_id"].as_str())
        .collect();
    asked.sort_unstable();
    assert_eq!(asked, ["1:1", "2:batch:1", "3:1", "3:batch:1", "4:1"]);
}

#[test]
fn a_pack_that_fails_is_one_failure_and_is_sent_again_whole() {
    let endpoint = Endpoint::start(|call| match call.attempt {
        1 => Response::error(503, "busy"),
        2..=5 => Response::rate_limited(0.0),
        6 => Response::text("no JSON"),
        _ => echo(call),
    });
    let scratch = with_rows(20);
    scratch
        .run_against(&endpoint, quickly("--prompt_batch_size 20"))
        .success()
        .lacks("outage");
    assert_eq!(sizes(&endpoint), [20; 7]);
    assert_eq!(scratch.metrics()["token_usage_totals"]["attempts_total"], 7);
    assert_eq!(
        scratch.column("out.csv", "prediction"),
        scratch.column("out.csv", "node")
    );
}

#[test]
fn a_pack_that_is_rejected_or_keeps_failing_is_taken_apart() {
    for (status, tries) in [(400, 1), (500, 3)] {
        let endpoint =
            Endpoint::start(
                move |call| match call.rows.iter().any(|row| row.text == "word2") {
                    true => Response::error(status, "poison"),
                    false => echo(call),
                },
            );
        let scratch = with_rows(3);
        scratch
            .run_against(&endpoint, quickly("--prompt_batch_size 3"))
            .success();
        assert_eq!(
            scratch.column("out.csv", "prediction"),
            ["word1", "unclassified", "word3"]
        );
        assert_eq!(
            endpoint.calls().iter().filter(|call| call.packed).count(),
            tries
        );
    }
}

#[test]
fn a_fault_of_the_settings_still_halts() {
    for (status, why) in [(401, "bad"), (400, "all rejected")] {
        let (scratch, endpoint) = (
            with_rows(200),
            Endpoint::start(move |_| Response::error(status, "bad")),
        );
        scratch
            .run_against(&endpoint, quickly("--prompt_batch_size 7 --threads 2"))
            .exits(1)
            .stderr_has(why);
    }
}

#[test]
fn after_a_kill_no_member_of_an_answered_pack_is_bought_again() {
    let (scratch, endpoint) = (
        with_rows(6),
        Endpoint::start(|_| Response::labels(["fine"; 3])),
    );
    scratch.write(
        "silent.py",
        "import sys\nprint('{\"schema_version\": 1, \"type\": \"init_ok\"}', flush=True)\nsys.stdin.read()\n",
    );
    let run = scratch.spawn_against(
        &endpoint,
        quickly("--prompt_batch_size 3 --validator_cmd silent.py --validator_timeout 60"),
    );
    endpoint.wait_for_calls(2);
    wait_until("both packs in the log", || {
        scratch
            .read(scratch.log_path())
            .matches("batch_result")
            .count()
            == 2
    });
    run.kill();
    scratch.run(resume(validated(&scratch))).success();
    assert_eq!(
        (
            endpoint.count(),
            scratch.column("out.csv", "validatorStatus")
        ),
        (2, vec!["accept".to_owned(); 6])
    );
    assert_eq!(
        scratch.metrics()["token_usage_totals"]["input_tokens_total"],
        200
    );

    let whole = scratch.read("out.csv");
    std::fs::remove_file(scratch.path("out.csv")).unwrap();
    scratch.run(resume("")).success();
    assert_eq!((endpoint.count(), scratch.read("out.csv")), (2, whole));
}

#[test]
fn packs_keep_to_a_budget_and_come_from_the_response_cache() {
    let (scratch, endpoint) = (with_rows(20), Endpoint::start(echo));
    let flags =
        format!("--overwrite --prompt_batch_size 4 --response_cache c.db {DOLLAR} --max_cost 2");
    scratch
        .run_against(&endpoint, quickly(&flags))
        .success()
        .stderr_has("stopped at the budget");
    assert_eq!((endpoint.count(), scratch.rows("out.csv").len()), (2, 8));
    scratch.run_against(&endpoint, quickly(&flags)).success();
    let mut leaders: Vec<_> = endpoint.calls().iter().map(row_number).collect();
    leaders.sort_unstable();
    leaders.dedup();
    let rows = scratch.rows("out.csv").len();
    assert_eq!((endpoint.count(), leaders.len(), rows), (4, 4, 16));
}
