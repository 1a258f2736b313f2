//! Files that a release wrote must open in every later one. Those in `tests/fixtures/format-1` never change.

use labelmill_endpoint::{Endpoint, Response};

use crate::pinned::{DIALECTS, answer, with_tables};
use crate::support::{Scratch, fixture, words};

fn version_1() -> Scratch {
    let scratch = Scratch::new();
    scratch.copy(&fixture("format-1"), "");
    scratch
}

#[test]
fn a_stopped_run_of_version_1_resumes_with_its_unused_reply() {
    let (endpoint, scratch) = (
        Endpoint::start(|_| Response::label("good").usage(100, 20)),
        version_1(),
    );
    let before = scratch.bytes("stopped.csv");
    scratch
        .run([
            "--resume",
            "--output",
            "stopped.csv",
            "--base_url",
            &endpoint.url(),
        ])
        .success()
        .lacks("differs");
    let asked: Vec<_> = endpoint
        .calls()
        .iter()
        .map(|call| (call.text().to_owned(), call.follow_ups.len()))
        .collect();
    assert_eq!(
        asked,
        [("Slow but sure".to_owned(), 1), ("Výborné".to_owned(), 0)]
    );
    assert!(scratch.bytes("stopped.csv").starts_with(&before));
    let metrics = scratch.json("stopped__metrics.json");
    assert_eq!(metrics["token_usage_totals"]["input_tokens_total"], 600);
    assert!((metrics["cost"]["usd"].as_f64().unwrap() - 6.0 * 140e-6).abs() < 1e-12);
    assert_eq!(metrics["segments"].as_array().unwrap().len(), 1);
}

#[test]
fn a_finished_run_of_version_1_is_read_and_rebuilt_from_its_log() {
    let (endpoint, scratch) = (Endpoint::labelling("good"), version_1());
    for run in ["finished.csv", "finished__metrics.json"] {
        assert_eq!(
            scratch
                .run(["report", run, "--format", "json"])
                .success()
                .json()["accuracy"],
            0.8
        );
    }
    scratch.run(words("verify finished.zip --full")).success();
    let csv = scratch.bytes("finished.csv");
    std::fs::remove_file(scratch.path("finished.csv")).unwrap();
    scratch
        .run([
            "--resume",
            "--output",
            "finished.csv",
            "--base_url",
            &endpoint.url(),
        ])
        .success();
    assert_eq!((scratch.bytes("finished.csv"), endpoint.count()), (csv, 0));
    // This opens the stored response cache, whose replies came from another address.
    scratch
        .run(words("--resume --output finished.csv --replace_slot 2"))
        .success();
    assert_eq!(endpoint.count(), 1);
}

#[test]
fn a_response_cache_of_version_1_answers_in_every_dialect() {
    // A reply is stored under its address, so this is the port on which the cache was filled.
    let endpoint = Endpoint::start_on(18731, answer);
    for (dialect, connection) in DIALECTS {
        // A budget adds an output limit to the request, which must not change the key.
        for budget in ["", "--max_cost 5 --price 1,10"] {
            let scratch = with_tables();
            scratch.copy(&fixture("format-1/dialects.sqlite"), "cache.sqlite");
            let line = format!(
                "--input spans.csv --output out.csv --label_set good,bad --response_cache cache.sqlite \
                 --no_auth --no-confusion_heatmap {connection} {budget}"
            );
            scratch.run_against(&endpoint, words(&line)).success();
            assert_eq!(endpoint.count(), 0, "{dialect} {budget}");
            assert_eq!(
                scratch.column("out.csv", "prediction"),
                ["good", "bad", "good"]
            );
            assert_eq!(scratch.metrics()["response_cache_hits"], 3);
        }
    }
}
