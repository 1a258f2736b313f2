//! What each kind of failure costs: a retry, a pause, a row, or the run.

use std::sync::OnceLock;
use std::time::{Duration, Instant};

use labelmill_endpoint::{Endpoint, Response};
use serde_json::json;

use crate::support::{Scratch, quickly, resume, row_number, with_rows, words};

fn statuses(scratch: &Scratch) -> Vec<String> {
    scratch
        .column("out.csv", "validatorStatus")
        .iter()
        .map(|status| status.replace("accepted_after_", ""))
        .collect()
}

#[test]
fn a_gateway_that_sends_no_answer_is_asked_again() {
    let endpoint = Endpoint::start(|call| match call.attempt {
        1 => Response::json(
            200,
            &json!({"error": {"code": 502, "message": "upstream busy"}}),
        ),
        2 => Response::json(200, &json!({"choices": []})),
        3 => Response::raw(502, "<html>Bad Gateway</html>"),
        4 => Response::label("VERB").cut(),
        5 => Response::dropped(),
        _ => Response::label("NOUN"),
    });
    let scratch = with_rows(1);
    scratch
        .run_against(&endpoint, quickly("--max_retries 6"))
        .success();
    assert_eq!(
        (endpoint.count(), scratch.column("out.csv", "prediction")),
        (6, words("NOUN"))
    );
    assert!(scratch.read("out.log").contains("upstream busy"));
    let summary = scratch
        .run(words(
            "--summarize-log-errors out.log --summarize-log-errors-top 1",
        ))
        .success();
    summary
        .stderr_has("examples=1 attempts=6 error_attempts=5")
        .stderr_has("1: errors=5 max_attempt=6 final_status=success");
}

#[test]
fn each_lasting_fault_ends_its_own_row_under_its_own_name() {
    let endpoint = Endpoint::start(|call| match row_number(call) {
        2 => Response::error(503, "busy"),
        4 => Response::error(400, "no").code("content_filter"),
        6 => Response::error(413, "too long"),
        8 => Response::label("NOUN").stalled(),
        10 => Response::error(499, "cancelled"),
        12 => Response::dropped(),
        14 => Response::raw(200, "<html>"),
        16 => Response::refusal("I cannot"),
        _ => Response::label("NOUN"),
    });
    let scratch = with_rows(17);
    scratch
        .run_against(
            &endpoint,
            quickly("--threads 1 --max_retries 2 --request_timeout_seconds 1"),
        )
        .success();
    let named: Vec<_> = statuses(&scratch)
        .into_iter()
        .filter(|status| !status.is_empty())
        .collect();
    let expected = "provider_server_error content_filter request_rejected request_timeout provider_cancellation \
                    connection_error provider_response_error refusal";
    assert_eq!(named, words(expected));
    assert_eq!(
        [2, 4, 6, 8, 16].map(|row| endpoint.asked(&format!("word{row}"))),
        [2, 1, 1, 2, 1]
    );
    assert_eq!(scratch.metrics()["outcomes"]["answered"], 10);
    let asked = endpoint.count();
    scratch.run(resume("")).success();
    assert_eq!(endpoint.count(), asked);
}

#[test]
fn an_endless_body_fails_its_row() {
    let (endpoint, scratch) = (Endpoint::start(|_| Response::endless()), with_rows(1));
    scratch
        .run_against(&endpoint, quickly("--max_retries 1"))
        .success();
    assert!(scratch.rows("out.csv")[0]["validatorReason"].contains("64 MiB"));
}

#[test]
fn failed_rows_are_scored_both_ways_and_failed_attempts_are_counted() {
    let endpoint = Endpoint::start(|call| match (row_number(call), call.attempt) {
        (1, 1..=2) => Response::text("hmm").usage(100, 20),
        (1, _) => Response::label("NOUN").usage(100, 20),
        (9 | 10, _) => Response::error(503, "busy"),
        (7 | 8, _) => Response::label("X").no_usage(),
        (row, _) => Response::label(["VERB", "NOUN"][row % 2]).no_usage(),
    });
    let scratch = with_rows(10);
    scratch
        .run_against(&endpoint, quickly(""))
        .success()
        .stdout_has("360 tokens");
    let metrics = scratch.metrics();
    assert_eq!(
        (&metrics["accuracy"], &metrics["answered_only"]["accuracy"]),
        (&json!(0.6), &json!(0.75))
    );
    assert_eq!(
        metrics["outcomes"]["errors"],
        json!({"accepted_after_provider_server_error": 2})
    );
    assert_eq!(
        metrics["token_usage_totals"]["attempts_total"],
        endpoint.count()
    );
    assert_eq!(scratch.rows("out.csv")[0]["totalTokens"], "120");
}

#[test]
fn a_refused_row_waits_as_long_as_it_is_told_and_keeps_its_attempts() {
    let endpoint = Endpoint::start(|call| match (row_number(call), call.attempt) {
        (1, 1) => Response::error(429, "slow down").header("retry-after-ms", 250),
        (1, 2) => Response::error(429, "slow down").header("retry-after", -1),
        (1, 3) => Response::rate_limited(0.5),
        _ => Response::label("NOUN"),
    });
    let scratch = with_rows(2);
    scratch
        .run_against(&endpoint, quickly("--threads 1 --max_retries 1"))
        .success();
    assert_eq!(statuses(&scratch), ["", ""]);
    let times: Vec<_> = endpoint
        .calls()
        .iter()
        .filter(|call| row_number(call) == 1)
        .map(|call| call.request.at)
        .collect();
    assert!(
        times[1] - times[0] >= Duration::from_millis(250)
            && times[3] - times[2] >= Duration::from_millis(500)
    );
}

#[test]
fn pauses_grow_and_a_waiting_row_holds_no_place() {
    let endpoint = Endpoint::start(|call| {
        if row_number(call) == 1 {
            Response::error(500, "oops")
        } else {
            Response::label("NOUN")
        }
    });
    let scratch = with_rows(2);
    scratch
        .run_against(&endpoint, quickly("--threads 1 --retry_delay 0.2"))
        .success();
    let calls = endpoint.calls();
    assert_eq!(
        calls.iter().map(row_number).collect::<Vec<_>>(),
        [1, 2, 1, 1]
    );
    assert!(calls[3].request.at - calls[2].request.at >= Duration::from_millis(400));
}

#[test]
fn what_only_the_user_can_mend_halts_at_once() {
    type Halt = fn() -> Response;
    let halts: [(Halt, &str); 5] = [
        (|| Response::error(401, "bad key"), "bad key"),
        (|| Response::error(404, "no such model"), "no such model"),
        (
            || Response::error(429, "empty").code("insufficient_quota"),
            "empty",
        ),
        (|| Response::rate_limited(86_400.0), "Come back after 20"),
        (
            || Response::raw(307, "").header("location", "/elsewhere"),
            "redirect",
        ),
    ];
    for (halt, message) in halts {
        let endpoint = Endpoint::start(move |call| {
            if (4..=5).contains(&call.number) {
                halt()
            } else {
                Response::label("NOUN")
            }
        });
        let scratch = with_rows(9);
        scratch
            .run_against(&endpoint, quickly("--threads 1"))
            .exits(1)
            .stderr_has(message)
            .stderr_has("--resume");
        assert_eq!((endpoint.count(), scratch.rows("out.csv").len()), (4, 3));
        assert!(
            scratch
                .log()
                .iter()
                .any(|record| record["example_id"] == "4" && record["attempt"]["status"] == "error")
        );
    }
}

#[test]
fn ten_rejections_before_any_answer_are_the_settings_fault() {
    let endpoint = Endpoint::start(|call| match call.model.as_str() {
        "good" if row_number(call) > 20 || call.number <= 11 => Response::label("NOUN"),
        _ => Response::error(400, "unknown thing"),
    });
    let scratch = with_rows(30);
    scratch
        .run_against(&endpoint, quickly("--threads 1"))
        .exits(1)
        .stderr_has("unknown thing");
    assert_eq!((endpoint.count(), scratch.rows("out.csv").len()), (10, 0));
    scratch.run(resume("--model good")).success();
    assert_eq!(
        statuses(&scratch)
            .iter()
            .filter(|status| *status == "request_rejected")
            .count(),
        19
    );
    scratch.run(resume("--retry_errors")).success();
}

#[test]
fn an_outage_is_waited_out_and_costs_no_row() {
    for threads in [1, 16] {
        let began = OnceLock::new();
        let endpoint = Endpoint::start(move |call| {
            match call.number > 20 && began.get_or_init(Instant::now).elapsed().as_millis() < 1200 {
                true => Response::error(503, "down"),
                false => Response::label("NOUN"),
            }
        });
        let scratch = with_rows(100);
        scratch
            .run_against(&endpoint, quickly(&format!("--threads {threads}")))
            .success()
            .stderr_has("outage");
        assert_eq!(statuses(&scratch), vec![""; 100]);
        assert!(endpoint.count() < 190, "{} requests", endpoint.count());
    }
}

#[test]
fn a_long_outage_halts_without_failing_a_row() {
    let endpoint = Endpoint::start(|call| {
        if call.number > 3 {
            Response::error(503, "down")
        } else {
            Response::label("NOUN")
        }
    });
    let scratch = with_rows(30);
    let halted = scratch.run_against(
        &endpoint,
        quickly("--threads 1 --outage_patience_seconds 0.5"),
    );
    halted.exits(1).stderr_has("--outage_patience_seconds");
    assert_eq!(statuses(&scratch), ["", "", ""]);
}

#[test]
fn a_run_of_bad_rows_is_no_outage() {
    let endpoint = Endpoint::start(|call| {
        if (3..=9).contains(&row_number(call)) {
            Response::error(500, "oops")
        } else {
            Response::label("NOUN")
        }
    });
    let scratch = with_rows(40);
    scratch
        .run_against(
            &endpoint,
            quickly("--threads 1 --outage_patience_seconds 30"),
        )
        .success();
    assert_eq!(
        statuses(&scratch)
            .iter()
            .filter(|status| !status.is_empty())
            .count(),
        7
    );
}

#[test]
fn an_address_that_never_answers_is_reported() {
    let closed = std::net::TcpListener::bind("127.0.0.1:0")
        .unwrap()
        .local_addr()
        .unwrap();
    for rows in [1, 50] {
        let scratch = with_rows(rows);
        let flags = quickly(&format!("--model m --no_auth --base_url http://{closed}"));
        scratch
            .run(flags)
            .exits(1)
            .stderr_has("never answered")
            .stderr_has(&closed.to_string());
        assert!(scratch.rows("out.csv").is_empty());
    }
}

#[test]
fn the_probe_finds_a_time_limit_that_is_too_short() {
    let endpoint = Endpoint::start(|call| {
        Response::label("NOUN").delay(Duration::from_millis(if row_number(call) < 3 {
            700
        } else {
            0
        }))
    });
    let scratch = with_rows(9);
    let flags = "--input in.csv --timeout_probe --timeout_probe_size 3 --timeout_probe_repeats 1 \
                 --timeout_probe_output_dir probe --request_timeout_seconds 0.4 --max_retries 1 --threads 3";
    scratch
        .run_against(&endpoint, words(flags))
        .success()
        .stdout_has("too short");
    let summary = scratch.json(scratch.find("probe/timeout_probe_summary__in__mock__m__", ".json"));
    let timeouts = |name: &str| {
        summary["scenario_summary"][name]["avg_timeout_examples"]
            .as_f64()
            .unwrap()
    };
    assert_eq!(
        ["low_pressure", "current", "relaxed_timeout"].map(timeouts),
        [0.0, 2.0, 0.0]
    );
    assert_eq!(
        summary["runs"][1]["timed_out_example_ids"],
        json!(["1", "2"])
    );
    assert_eq!(
        scratch
            .rows(summary["probe_subset_path"].as_str().unwrap())
            .len(),
        3
    );
}
