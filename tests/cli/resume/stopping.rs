//! Runs that a signal or a full disk stops.

use rustix::process::Signal;

use super::*;
use crate::support::BINARY;

#[test]
fn an_interrupt_waits_for_what_is_in_flight_and_writes_around_gaps() {
    let gate = Gate::new();
    let held = gate.clone();
    let endpoint = Endpoint::start(move |call| match (row_number(call), call.attempt) {
        (1, 1) => Response::error(503, "busy").header("retry-after", 100),
        _ => Response::label("NOUN").gate(&held),
    });
    let scratch = with_rows(6);
    let running = scratch.spawn_against(&endpoint, quickly("--threads 2"));
    endpoint.wait_for_calls(3);
    running.signal(Signal::TERM);
    running.wait_for_stderr("stopping");
    gate.open();
    running
        .wait()
        .exits(130)
        .stderr_has("labelmill --resume --output out.csv");
    assert_eq!(
        (endpoint.count(), scratch.column("out.csv", "ID")),
        (3, words("2 3"))
    );
    assert_eq!(scratch.metrics()["state"], "stopped");
    scratch.run(resume("")).success();
    assert_eq!(
        (endpoint.count(), scratch.column("out.csv", "ID")),
        (7, words("1 2 3 4 5 6"))
    );
}

#[test]
fn a_second_interrupt_leaves_at_once() {
    let (endpoint, scratch) = (Endpoint::start(|_| Response::hang()), with_rows(2));
    let running = scratch.spawn_against(&endpoint, quickly(""));
    endpoint.wait_for_calls(1);
    running.signal(Signal::INT);
    running.wait_for_stderr("stopping");
    running.signal(Signal::INT);
    running.wait().exits(130);
}

#[test]
fn a_closed_pipe_does_not_hide_a_halt() {
    let endpoint = Endpoint::start(|call| {
        if call.number > 1 {
            Response::error(401, "no")
        } else {
            Response::label("NOUN")
        }
    });
    let scratch = with_rows(3);
    let mut piped = scratch.command("sh");
    piped.args(["-c", "(\"$@\"; echo $? > code) | true", "sh", BINARY]);
    piped.args(words(&format!(
        "--input in.csv in.csv --threads 1 --model m --no_auth --base_url {}",
        endpoint.url()
    )));
    crate::support::Running::start(&mut piped, Vec::new())
        .wait()
        .stderr_has("--resume")
        .stderr_has("not started");
    assert_eq!(scratch.read("code").trim(), "1");
}

#[test]
fn a_full_disk_stops_the_run_resumably() {
    let (endpoint, scratch) = (Endpoint::labelling("NOUN"), with_rows(100));
    let mut limited = scratch.command("sh");
    limited.args(["-c", "ulimit -f 100; exec \"$@\"", "sh", BINARY]);
    limited.args(quickly(&format!(
        "--threads 2 --model m --no_auth --base_url {}",
        endpoint.url()
    )));
    crate::support::Running::start(&mut limited, Vec::new())
        .wait()
        .exits(1)
        .stderr_has("out.log")
        .stderr_has("--resume");
    assert!(endpoint.count() < 100);
    scratch.run(resume("")).success();
    assert!(scratch.rows("out.csv").len() == 100 && endpoint.count() <= 102);
}
