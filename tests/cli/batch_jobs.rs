//! `--batch_api`. The endpoint gives a job's results last first.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use labelmill_endpoint::{Endpoint, Fate, Gate, Response, wait_until};
use serde_json::json;

#[cfg(unix)]
use crate::caches::validated;
use crate::cost::{DOLLAR, usd};
use crate::support::{quickly, resume, row_number, with_rows};

#[test]
fn what_failed_expired_or_was_rejected_goes_into_one_more_job() {
    for dialect in ["chat", "responses", "anthropic"] {
        let endpoint = Endpoint::start(|call| match (row_number(call), call.attempt) {
            (1..=6, 1) => Response::error(500, "oops"),
            (7, 1) => Response::dropped(),
            (8, 1) => Response::text("no JSON"),
            (9, _) => Response::error(400, "too long"),
            _ => Response::label(call.text()),
        });
        let scratch = with_rows(12);
        scratch.write("prices.toml", "[mock]\nm = { standard = [5000, 25000] }\n");
        let flags = format!("--batch_api --dialect {dialect} --prices prices.toml");
        scratch
            .run_against(&endpoint, quickly(&flags))
            .success()
            .lacks("outage")
            .lacks("is left at the provider");
        assert_eq!(endpoint.jobs(), [12, 8], "{dialect}");
        let mut expected = scratch.column("out.csv", "node");
        expected[8] = "unclassified".to_owned();
        assert_eq!(scratch.column("out.csv", "prediction"), expected);
        assert_eq!(usd(&scratch), 6.0, "twelve replies at half price");
    }
}

#[test]
fn a_resume_attaches_to_the_job_of_a_killed_run() {
    let (scratch, endpoint, gate) = (
        with_rows(5),
        Endpoint::start(|call| Response::label(call.text())),
        Gate::new(),
    );
    endpoint.set_fates([Fate::Held(gate.clone())]);
    let run = scratch.spawn_against(&endpoint, quickly(&format!("--batch_api {DOLLAR}")));
    run.wait_for_stderr("holds 5 requests");
    run.kill();
    gate.open();
    scratch
        .run(resume("--max_new 2"))
        .success()
        .stderr_has("Attaching to batch job");
    scratch
        .run(resume("--limit 3"))
        .success()
        .stderr_has("is left at the provider");
    scratch
        .run(resume("--limit 5"))
        .success()
        .lacks("is left at the provider");
    assert_eq!((endpoint.jobs(), usd(&scratch)), (vec![5], json!(5.0)));
    assert_eq!(
        scratch.column("out.csv", "prediction"),
        scratch.column("out.csv", "node")
    );
}

#[test]
fn a_job_whose_id_never_came_back_is_found_and_not_bought_again() {
    for (dialect, instead) in [
        ("chat", Response::error(502, "bad gateway")),
        ("anthropic", Response::dropped()),
    ] {
        let (scratch, endpoint) = (
            with_rows(3),
            Endpoint::start(|call| Response::label(call.text())),
        );
        endpoint.set_fates([Fate::Unconfirmed(instead.into())]);
        scratch
            .run_against(
                &endpoint,
                quickly(&format!("--batch_api --dialect {dialect}")),
            )
            .success();
        assert_eq!(endpoint.jobs(), [3], "{dialect}");
        assert_eq!(
            scratch.column("out.csv", "prediction"),
            scratch.column("out.csv", "node")
        );
    }
}

#[test]
fn after_a_kill_during_submission_a_run_finds_its_own_job_and_not_its_twins() {
    for dialect in ["chat", "anthropic"] {
        let flags = format!("--batch_api --dialect {dialect}");
        let endpoint = Endpoint::start(|call| Response::label(format!("ask{}", call.attempt)));
        endpoint.set_fates([
            Fate::Done,
            Fate::Unconfirmed(Response::hang().into()),
            Fate::Done,
        ]);
        let (before, scratch, after) = (with_rows(2), with_rows(2), with_rows(2));
        before.run_against(&endpoint, quickly(&flags)).success();
        let run = scratch.spawn_against(&endpoint, quickly(&flags));
        wait_until("the second job", || endpoint.jobs().len() == 2);
        run.kill();
        after.run_against(&endpoint, quickly(&flags)).success();
        scratch.run(resume("--limit 1")).success();
        scratch
            .run(resume("--limit 2"))
            .success()
            .lacks("is left at the provider");
        assert_eq!(
            (endpoint.jobs(), scratch.column("out.csv", "prediction")),
            (vec![2; 3], vec!["ask2".to_owned(); 2])
        );
    }
}

#[test]
fn a_job_that_the_list_shows_late_is_not_bought_again() {
    let (scratch, endpoint, looks) = (
        with_rows(2),
        Endpoint::labelling("NOUN"),
        AtomicUsize::new(0),
    );
    endpoint.set_fates([Fate::Unconfirmed(Response::error(504, "too slow").into())]);
    endpoint.intercept(move |request| {
        let is_look = request.method == "GET" && request.path.ends_with("/batches");
        (is_look && looks.fetch_add(1, Ordering::Relaxed) < 4)
            .then(|| Response::json(200, &json!({"data": []})))
    });
    scratch
        .run_against(&endpoint, quickly("--batch_api"))
        .success();
    assert_eq!(endpoint.jobs(), [2]);
}

#[test]
fn a_job_that_was_never_confirmed_is_not_left_in_silence() {
    for leave in [quickly("--overwrite"), resume("--no-batch_api")] {
        let (scratch, endpoint) = (with_rows(2), Endpoint::labelling("NOUN"));
        endpoint.set_fates([Fate::Unconfirmed(Response::hang().into())]);
        let run = scratch.spawn_against(&endpoint, quickly("--batch_api"));
        wait_until("the job", || endpoint.jobs().len() == 1);
        run.kill();
        scratch
            .run_against(&endpoint, leave)
            .success()
            .stderr_has("batch job of 2 requests");
    }
}

#[test]
fn a_submission_that_made_no_job_goes_again_unless_that_cannot_be_known() {
    for has_list in [true, false] {
        let (scratch, endpoint, failed) = (
            with_rows(2),
            Endpoint::labelling("NOUN"),
            AtomicBool::new(false),
        );
        endpoint.intercept(move |request| {
            match (&*request.method, request.path.ends_with("/batches")) {
                ("POST", true) if !failed.swap(true, Ordering::Relaxed) => {
                    Some(Response::error(500, "oops"))
                }
                ("GET", true) if !has_list => Some(Response::error(404, "no such route")),
                _ => None,
            }
        });
        let run = scratch.run_against(&endpoint, quickly("--batch_api"));
        if has_list {
            run.success();
        } else {
            run.exits(1)
                .stderr_has("may have made a batch job of 2 requests");
            scratch.run(resume("")).success();
        }
        assert_eq!(endpoint.jobs(), [2]);
    }
}

#[test]
fn a_job_that_is_listed_late_is_not_bought_twice() {
    let (scratch, endpoint) = (with_rows(2), Endpoint::labelling("NOUN"));
    endpoint.set_fates([Fate::Unconfirmed(Response::error(504, "gateway").into())]);
    let looks = std::sync::atomic::AtomicUsize::new(0);
    endpoint.intercept(move |request| {
        let is_list = request.method == "GET" && request.path.ends_with("/batches");
        (is_list && looks.fetch_add(1, Ordering::Relaxed) < 4)
            .then(|| Response::json(200, &json!({"data": [], "has_more": false})))
    });
    scratch
        .run_against(&endpoint, quickly("--batch_api"))
        .success()
        .stderr_has("so that it is not bought twice");
    assert_eq!(endpoint.jobs(), [2]);
}

#[test]
fn a_job_is_deleted_at_the_provider_once_its_answers_are_logged() {
    for (provider, deleted) in [("openai", 2), ("anthropic", 1)] {
        let (scratch, endpoint) = (with_rows(2), Endpoint::labelling("NOUN"));
        let flags = format!("--batch_api --provider {provider} --no_auth");
        scratch.run_against(&endpoint, quickly(&flags)).success();
        scratch.run(resume("")).success();
        let requests = endpoint.requests();
        let deletions = requests.iter().filter(|request| request.method == "DELETE");
        assert_eq!(deletions.count(), deleted, "{provider}");
    }
}

#[test]
fn starting_over_names_the_job_that_is_left_behind() {
    let (scratch, endpoint) = (with_rows(2), Endpoint::labelling("NOUN"));
    endpoint.set_fates([Fate::Held(Gate::new())]);
    let run = scratch.spawn_against(&endpoint, quickly("--batch_api"));
    run.wait_for_stderr("holds 2 requests");
    run.kill();
    scratch
        .run_against(&endpoint, quickly("--overwrite"))
        .success()
        .stderr_has("left batch job batch_1");
}

#[test]
fn the_job_of_another_model_is_not_taken_for_this_ones() {
    let (scratch, endpoint) = (
        with_rows(2),
        Endpoint::start(|call| Response::label(&call.model)),
    );
    endpoint.set_fates([Fate::Held(Gate::new())]);
    let run = scratch.spawn_against(&endpoint, quickly("--batch_api"));
    run.wait_for_stderr("holds 2 requests");
    run.kill();
    scratch
        .run(resume("--model other"))
        .success()
        .stderr_has("submitted under other settings");
    assert_eq!(scratch.column("out.csv", "prediction"), ["other"; 2]);
}

#[cfg(unix)]
#[test]
fn ctrl_c_leaves_the_job_running_and_says_so() {
    let endpoint = Endpoint::start(|call| match (row_number(call), call.attempt) {
        (2, 1) => Response::label("retry"),
        _ => Response::label("fine"),
    });
    let (scratch, gate) = (with_rows(3), Gate::new());
    endpoint.set_fates([Fate::Done, Fate::Held(gate.clone())]);
    let run = scratch.spawn_against(
        &endpoint,
        quickly(&format!("--batch_api {}", validated(&scratch))),
    );
    run.wait_for_stderr("holds 1 request;");
    run.signal(rustix::process::Signal::INT);
    run.wait().exits(130).stderr_has("is left at the provider");
    assert!(
        endpoint
            .requests()
            .iter()
            .all(|request| !request.path.ends_with("cancel"))
    );
    gate.open();
    scratch.run(resume("")).success();
    assert_eq!(
        (endpoint.jobs(), scratch.column("out.csv", "prediction")),
        (vec![3, 1], vec!["fine".to_owned(); 3])
    );
}

#[test]
fn a_job_that_fails_whole_halts_and_an_expired_one_is_submitted_again() {
    let (scratch, endpoint) = (with_rows(3), Endpoint::labelling("NOUN"));
    endpoint.set_fates([Fate::Failed("no such model".to_owned()), Fate::Expired]);
    scratch
        .run_against(&endpoint, quickly("--batch_api"))
        .exits(1)
        .stderr_has("no such model");
    scratch.run(resume("")).success().lacks("Attaching");
    assert_eq!(
        (endpoint.jobs(), scratch.column("out.csv", "prediction")),
        (vec![3; 3], vec!["NOUN".to_owned(); 3])
    );
}

#[test]
fn a_job_too_large_for_the_providers_queue_is_split() {
    let (scratch, endpoint, refused) = (
        with_rows(4),
        Endpoint::labelling("NOUN"),
        AtomicBool::new(false),
    );
    let full = json!({"status": "failed", "errors": {"data": [{"code": "token_limit_exceeded", "message": "full"}]}});
    endpoint.intercept(move |request| {
        (request.method == "GET" && !refused.swap(true, Ordering::Relaxed))
            .then(|| Response::json(200, &full))
    });
    scratch
        .run_against(&endpoint, quickly("--batch_api --max_retries 1"))
        .success()
        .stderr_has("smaller jobs");
    assert_eq!(
        (endpoint.jobs(), scratch.column("out.csv", "prediction")),
        (vec![4, 2, 2], vec!["NOUN".to_owned(); 4])
    );
}

#[test]
fn jobs_keep_to_a_budget_and_the_rest_can_go_as_requests() {
    let (scratch, endpoint) = (with_rows(10), Endpoint::labelling("NOUN"));
    let run = scratch
        .run_against(
            &endpoint,
            quickly(&format!("--batch_api {DOLLAR} --max_cost 4")),
        )
        .success();
    run.stderr_has("stopped at the budget")
        .lacks("is left at the provider");
    assert_eq!(endpoint.jobs(), [1; 4]);
    scratch
        .run(resume("--no-batch_api --max_cost 10"))
        .success();
    assert_eq!(
        (endpoint.jobs().len(), endpoint.count(), usd(&scratch)),
        (4, 10, json!(10.0))
    );
}

#[test]
fn a_provider_without_batch_jobs_gives_the_way_on() {
    let (scratch, endpoint) = (with_rows(2), Endpoint::labelling("NOUN"));
    endpoint.intercept(|_| Some(Response::error(404, "no such route")));
    scratch
        .run_against(&endpoint, quickly("--batch_api"))
        .exits(1)
        .stderr_has("--no-batch_api");
}

/// More than wait in memory at once.
const MANY_ROWS: usize = 5_100;

#[test]
fn a_large_run_orders_all_its_jobs_before_it_waits_and_buys_each_text_once() {
    let endpoint = Endpoint::start(|call| match (call.text(), call.attempt) {
        ("text 7", 1) => Response::text("no JSON"),
        ("text 8", _) => Response::error(400, "too long"),
        (text, _) => Response::label(text),
    });
    let (scratch, gate) = (crate::support::Scratch::new(), Gate::new());
    let texts: Vec<_> = (0..MANY_ROWS)
        .map(|row| format!("text {}", row % 5_050))
        .collect();
    scratch.write("in.csv", format!("text\n{}\n", texts.join("\n")));
    scratch.write("long.txt", "Label it. ".repeat(250));
    endpoint.set_fates([Fate::Held(gate.clone())]);
    let flags =
        format!("--batch_api --system_prompt_file long.txt --response_cache c.db {DOLLAR} --yes");
    let run = scratch.spawn_against(&endpoint, quickly(&flags));
    wait_until("both jobs", || endpoint.jobs().len() == 2);
    gate.open();
    run.wait().success().lacks("is left at the provider");
    let mut expected = texts;
    (expected[8], expected[5_058]) = ("unclassified".into(), "unclassified".into());
    assert_eq!(scratch.column("out.csv", "prediction"), expected);
    assert_eq!(endpoint.jobs()[..2].iter().sum::<usize>(), 5_050);
    assert_eq!((endpoint.asked("text 9"), endpoint.asked("text 8")), (1, 2));
    let replies = endpoint.count() - endpoint.asked("text 8");
    assert_eq!(usd(&scratch), replies as f64, "each is in the log");
}

#[test]
fn a_large_run_keeps_to_its_budget_across_a_kill() {
    let (scratch, gate) = (with_rows(MANY_ROWS + 900), Gate::new());
    let endpoint = Endpoint::start(|call| Response::label("NOUN").within_limit(call));
    endpoint.set_fates([Fate::Held(gate.clone())]);
    let flags = format!("--batch_api {DOLLAR} --max_output_tokens 25 --max_cost 5500");
    let run = scratch.spawn_against(&endpoint, quickly(&flags));
    run.wait_for_stderr("holds 4,400 requests");
    run.kill();
    gate.open();
    scratch
        .run(resume(""))
        .success()
        .stderr_has("stopped at the budget");
    let asked = endpoint.count();
    assert!((5_498..=5_500).contains(&asked), "{asked}");
    assert_eq!(
        (scratch.rows("out.csv").len(), usd(&scratch)),
        (asked, json!(asked as f64))
    );
}

#[test]
fn answers_that_are_paid_for_are_written_whatever_they_cost() {
    let endpoint = Endpoint::start(|call| match (row_number(call), call.attempt) {
        (20, 1) => Response::text("no JSON"),
        _ => Response::label("NOUN").usage(10, 5_000),
    });
    let scratch = with_rows(MANY_ROWS);
    scratch
        .run_against(&endpoint, quickly("--batch_api --price 0,10"))
        .exits(1)
        .stderr_has("nothing more was sent");
    assert_eq!(
        (endpoint.count(), scratch.rows("out.csv").len()),
        (MANY_ROWS, MANY_ROWS - 1)
    );
}

#[test]
fn replies_with_no_usage_do_not_give_a_large_run_its_budget_back() {
    let (scratch, endpoint) = (
        with_rows(MANY_ROWS),
        Endpoint::start(|_| Response::label("NOUN").no_usage()),
    );
    let flags = format!("--batch_api {DOLLAR} --max_output_tokens 20 --max_cost 50");
    scratch
        .run_against(&endpoint, quickly(&flags))
        .success()
        .stderr_has("stopped at the budget");
    scratch.run(resume("")).success();
    assert_eq!(endpoint.count(), 50);
}
