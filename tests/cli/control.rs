//! `status`, `cancel` and `doctor`.

use labelmill_endpoint::{Endpoint, Gate, Response, wait_until};
use serde_json::{Value, json};

use crate::support::{Running, Scratch, span_table};

fn status(scratch: &Scratch) -> Value {
    scratch
        .run(["status", "o.csv", "--format", "json"])
        .success()
        .json()
}

fn extent(status: &Value) -> Value {
    json!([
        status["state"],
        status["done"],
        status["total"],
        status["errors"]
    ])
}

/// A run of six rows that has answered two, failed on one and is held at the fourth.
fn held() -> (Scratch, Endpoint, Gate, Running) {
    let (scratch, gate) = (Scratch::new(), Gate::new());
    let closed = gate.clone();
    let endpoint = Endpoint::start(move |call| match call.text() {
        "word2" => Response::error(400, "no"),
        "word4" => Response::label("NOUN").gate(&closed),
        _ => Response::label("NOUN"),
    });
    scratch.write("in.csv", span_table(6));
    let run = scratch.spawn_against(
        &endpoint,
        ["--input", "in.csv", "--output", "o.csv", "--threads", "1"],
    );
    endpoint.wait_for_calls(4);
    wait_until("the progress file", || {
        scratch.json(".o.csv.progress")["done"] == 3
    });
    (scratch, endpoint, gate, run)
}

#[test]
fn a_run_is_watched_cancelled_and_finished() {
    let (scratch, endpoint, gate, run) = held();
    let running = status(&scratch);
    assert_eq!(extent(&running), json!(["running", 3, 6, 1]));
    assert!(running["rows_per_second"].as_f64().unwrap() > 0.0);
    scratch
        .run(["bundle", "o.csv", "--output", "b"])
        .exits(1)
        .stderr_has("still being written");

    let cancel = scratch.spawn(["cancel", "o.csv", "--wait"]);
    run.wait_for_stderr("cancelled");
    gate.open();
    run.wait().exits(130).stderr_has("--resume");
    cancel.wait().success().stderr_has("has stopped");
    assert_eq!(
        (extent(&status(&scratch)), endpoint.count()),
        (json!(["stopped", 4, 6, 1]), 4)
    );
    scratch
        .run(["status", "o.csv"])
        .success()
        .stdout_has("stopped (interrupted)")
        .stdout_has("4 of 6");

    scratch.run(["--resume", "--output", "o.csv"]).success();
    assert_eq!(extent(&status(&scratch)), json!(["finished", 6, 6, 1]));
    scratch
        .run(["cancel", "o.csv"])
        .exits(1)
        .stderr_has("nothing to cancel");
    assert!(
        !scratch
            .files()
            .iter()
            .any(|file| file.starts_with(".o.csv")),
        "{:?}",
        scratch.files()
    );
}

#[test]
fn a_killed_run_has_crashed_and_its_request_stops_no_other() {
    let (scratch, _endpoint, gate, run) = held();
    let request = scratch.bytes(".o.csv.holder");
    run.kill();
    assert_eq!(extent(&status(&scratch)), json!(["crashed", 3, 6, 1]));
    std::fs::remove_file(scratch.path(".o.csv.progress")).unwrap();
    assert_eq!(status(&scratch)["state"], "crashed");

    scratch.write(".o.csv.cancel", request);
    gate.open();
    scratch
        .run(["--resume", "--output", "o.csv"])
        .success()
        .lacks("cancelled");
    assert_eq!(extent(&status(&scratch)), json!(["finished", 6, 6, 1]));
}

#[test]
fn status_needs_a_run() {
    let scratch = Scratch::new();
    scratch.write("in.csv", span_table(2));
    scratch
        .run(["status", "none.csv"])
        .exits(1)
        .stderr_has("there is no run");
    scratch
        .run(["status", "in.csv"])
        .exits(1)
        .stderr_has("not the output of a run");
}

#[test]
fn doctor_shows_no_secret_and_calls_only_when_asked() {
    let (mut scratch, endpoint) = (Scratch::new(), Endpoint::labelling("NOUN"));
    endpoint.set_models(["a", "b"]);
    scratch.write(
        ".env",
        format!(
            "OPENAI_API_KEY=sk-canary-0123456789\nOPENAI_BASE_URL={}\n",
            endpoint.url()
        ),
    );
    scratch.env(
        "HTTPS_PROXY",
        endpoint.origin().replace("//", "//me:canary@"),
    );
    scratch
        .run(["doctor"])
        .success()
        .stdout_has("has a key (OPENAI_API_KEY)")
        .stdout_has("***@")
        .lacks("canary");
    let found = scratch
        .run(["env", "--format", "json"])
        .success()
        .lacks("canary")
        .json();
    let keyed = found["providers"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|provider| provider["has_key"] == true);
    assert_eq!(
        keyed
            .map(|provider| &provider["provider"])
            .collect::<Vec<_>>(),
        ["openai"]
    );
    assert_eq!(found["version"], env!("CARGO_PKG_VERSION"));
    assert!(
        found["sandboxes"]["bubblewrap"]["installed"].is_boolean() && found.get("python").is_some()
    );
    assert!(endpoint.requests().is_empty());

    scratch
        .run(["doctor", "--check", "openai"])
        .success()
        .stdout_has("lists 2 models");
    endpoint.intercept(|_| Some(Response::error(401, "sk-canary-0123456789 is wrong")));
    scratch
        .run(["doctor", "--check", "openai"])
        .exits(1)
        .stdout_has("failed")
        .lacks("canary");
}

#[test]
fn doctor_refuses_flags_that_it_would_not_use() {
    let scratch = Scratch::new();
    scratch
        .run(["doctor", "--base_url", "http://127.0.0.1:9/v1"])
        .exits(2)
        .stderr_has("--check");
    scratch
        .run(["doctor", "--format", "json", "--output", "found.xlsx"])
        .exits(2)
        .stderr_has("workbook");
}
