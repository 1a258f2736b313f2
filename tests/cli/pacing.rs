//! What limits the requests in flight: each model's own refusals, and open files.

use labelmill_endpoint::{Authority, Endpoint, Gate, Response, wait_until};

use crate::support::{quickly, with_rows};

#[test]
fn a_model_that_must_wait_does_not_hold_up_another() {
    let endpoint = Endpoint::start(|call| match call.model.as_str() {
        "spent" => Response::rate_limited(600.0),
        _ => Response::label("NOUN"),
    });
    let scratch = with_rows(40);
    let config = format!(
        "run_id: pos\nbenchmark: {{name: table, config: {{path: in.csv}}}}\n\
         agent: {{config: {{api_base: '{}', label_set: [NOUN, VERB]}}}}\n\
         matrix:\n  agent.config.model: [spent, free]\n",
        endpoint.url()
    );
    scratch.write("c.yaml", config);
    let run = scratch.spawn(["batch", "c.yaml", "--parallel"]);
    run.wait_for_stderr("holds all requests for 600 s");
    let asked_of = |model| {
        endpoint
            .calls()
            .iter()
            .filter(|call| call.model == model)
            .count()
    };
    wait_until("the free model's rows", || asked_of("free") == 40);
    assert!(asked_of("spent") <= 8);
    run.kill();
}

#[cfg(unix)]
#[test]
fn over_http2_a_thousand_requests_are_in_flight_under_a_limit_of_256_files() {
    let (gate, authority) = (Gate::new(), Authority::offering(&["h2"]));
    let held = Response::label("NOUN").gate(&gate);
    let endpoint = Endpoint::start(move |call| match call.text() {
        "word1" => Response::label("NOUN"),
        _ => held.clone(),
    });
    let (scratch, url) = (with_rows(1001), endpoint.secure_url(&authority));
    let mut command = scratch.command("/bin/sh");
    command
        .args([
            "-c",
            r#"ulimit -n 256 && exec "$@""#,
            "sh",
            env!("CARGO_BIN_EXE_labelmill"),
        ])
        .args(quickly(&format!(
            "--provider mock --no_auth --model m --threads 1000 --base_url {url}"
        )))
        .envs([authority.variable()]);
    let run = crate::support::Running::start(&mut command, Vec::new());
    wait_until("all requests", || endpoint.in_flight() == 1000);
    gate.open();
    run.wait().success().lacks("open-file limit");
    assert_eq!(endpoint.count(), 1001);
}
