//! The library, used in this process as a client would use it.

use labelmill::{Engine, Env, Environment, ErrorKind, Event, Job, Reason, Source, Storage};
use labelmill_endpoint::{Endpoint, Gate, Response};
use serde_json::json;

use crate::support::{quickly, with_rows};

fn engine() -> Engine {
    Engine::new(Environment::new(Env::default()))
}

fn job(endpoint: &Endpoint, model: &str) -> Job {
    let options = json!({"provider": "mock", "model": model, "no_auth": true, "base_url": endpoint.url(), "threads": 2});
    serde_json::from_value(options).unwrap()
}

fn rows(count: usize) -> Source {
    let row = |number: usize| [format!("text {number}"), ["a", "b"][number % 2].to_owned()];
    Source::from_rows(["text", "label"], (0..count).map(row))
}

#[test]
fn two_jobs_run_at_once_one_is_cancelled_and_a_third_follows() {
    let gate = Gate::new();
    let held = gate.clone();
    let slow = Endpoint::start(move |_| Response::label("a").gate(&held));
    let (quick, engine) = (Endpoint::labelling("a"), engine());
    let start = |endpoint, model, count| {
        let plan = engine.plan(job(endpoint, model), rows(count)).unwrap();
        plan.start(Storage::Memory).unwrap()
    };
    let (first, mut second) = (start(&slow, "one", 50), start(&quick, "two", 10));
    slow.wait_for_calls(2);

    let events: Vec<Event> = second.events().collect();
    let mentions = |model: &str| {
        let names = |event: &Event| matches!(event, Event::Notice(notice) if notice.message.contains(model));
        events.iter().any(names)
    };
    assert!(mentions("to two") && !mentions("to one"));
    assert!(
        events
            .iter()
            .any(|event| matches!(event, Event::Progress(progress) if progress.done == 10))
    );
    assert_eq!(
        second.wait().unwrap().run.score().unwrap().accuracy(),
        Some(0.5)
    );

    first.cancel();
    gate.open();
    let cancelled = std::thread::spawn(|| first.wait()).join().unwrap().unwrap();
    assert_eq!(cancelled.stopped, Some(Reason::Interrupted));
    assert_eq!(cancelled.metrics.unwrap()["total_examples"], slow.count());
    assert!(slow.count() < 50);

    assert_eq!(start(&slow, "three", 4).wait().unwrap().stopped, None);
}

#[test]
fn an_expensive_run_that_nobody_approves_sends_nothing() {
    let endpoint = Endpoint::labelling("a");
    let mut job = job(&endpoint, "m");
    job.spending.price = Some("0,50000".to_owned());
    let plan = engine().plan(job, rows(5)).unwrap();
    assert_eq!(plan.estimate().unwrap().usd, Some(20.0));
    let error = plan.start(Storage::Memory).unwrap().wait().unwrap_err();
    assert_eq!(error.kind(), ErrorKind::CostNotApproved);
    assert_eq!(
        (error.options()[0].as_str(), endpoint.count()),
        ("max_cost", 0)
    );
}

#[test]
fn a_run_prints_its_result_as_json() {
    let (scratch, endpoint) = (with_rows(4), Endpoint::labelling("NOUN"));
    let printed = |flags| {
        scratch
            .run_against(&endpoint, quickly(flags))
            .success()
            .json()
    };
    assert_eq!(printed("--format json --dry_run")["estimate"]["rows"], 4);
    assert_eq!(printed("--format json")["accuracy"], 0.5);
    assert_eq!(
        printed("--format json --overwrite --no_metrics")["state"],
        "finished"
    );
}
