//! `labelmill tune`, against an endpoint that plays the annotator and the reflecting model.

use std::collections::HashSet;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use labelmill_endpoint::{Call, Endpoint, Gate, Response};
use serde_json::{Value, json};

use crate::support::{Output, Scratch, words};

const RULE: &str = "A text about a voucher is billing.";
const TUNE: &str = "tune --input in.csv --label_set billing,other --output tuned.yaml --provider test --model small --no_auth \
    --reflect_model large --price 1,1 --reflect_price 1,1 --cluster_by customer";

/// A third of the rows are about vouchers. Rows come in clusters of two, and every tenth text occurs twice.
fn input(rows: usize) -> Scratch {
    let line = |id: usize| {
        let number = if id % 10 == 9 { id - 3 } else { id };
        let (topic, label) = [
            ("voucher", "billing"),
            ("invoice", "billing"),
            ("parcel", "other"),
        ][id % 3];
        format!("{id},my {topic} no {number}.,{label},{}\n", id / 2)
    };
    let scratch = Scratch::new();
    scratch.write(
        "in.csv",
        "ID,text,category,customer\n".to_owned() + &(0..rows).map(line).collect::<String>(),
    );
    scratch
}

fn reply(answer: Value) -> Response {
    Response::text(answer.to_string()).usage(100, 0)
}

/// The annotator gets vouchers wrong until it is told the rule, which is proposed once such a mistake is shown.
fn planted(call: &Call) -> Response {
    if call.model == "large" {
        let mistakes = call
            .text()
            .split("got wrong")
            .nth(1)
            .unwrap()
            .split("got right")
            .next()
            .unwrap();
        return reply(
            json!({"instructions": mistakes.contains("voucher").then_some(RULE), "definition_1": "money", "definition_2": null, "label": "renamed"}),
        );
    }
    let is_billing = call.text().contains("invoice")
        || call.text().contains("voucher") && call.system.contains(RULE);
    reply(json!({"label": if is_billing { "billing" } else { "other" }}))
}

/// Each wording of the instructions gives other answers, all by chance.
fn noise(call: &Call) -> Response {
    let mut hasher = DefaultHasher::new();
    (&call.system, call.text()).hash(&mut hasher);
    match call.model.as_str() {
        "large" => reply(
            json!({"instructions": format!("Wording {}.", hasher.finish()), "definition_1": null, "definition_2": null}),
        ),
        _ => reply(json!({"label": (["billing", "other"][hasher.finish() as usize % 2])})),
    }
}

fn command(endpoint: &Endpoint, more: &str) -> Vec<String> {
    words(&format!("{TUNE} --base_url {} {more}", endpoint.url()))
}

fn tune(scratch: &Scratch, endpoint: &Endpoint, more: &str) -> Output {
    scratch.run(command(endpoint, more))
}

fn ids(result: &Value, key: &str) -> Vec<usize> {
    result[key]
        .as_array()
        .unwrap()
        .iter()
        .map(|id| id.as_str().unwrap().parse().unwrap())
        .collect()
}

#[test]
fn a_planted_rule_is_found_and_the_test_rows_are_held_out() {
    let (scratch, endpoint) = (input(150), Endpoint::start(planted));
    let result = tune(
        &scratch,
        &endpoint,
        "--max_cost 1 --format json --few_shot_similar 2",
    )
    .success()
    .json();
    assert_eq!(
        (&result["improved"], &result["after"]),
        (&json!(true), &json!(1.0))
    );
    assert!(
        result["before"].as_f64() < Some(0.8)
            && result["difference_interval"][0].as_f64() > Some(0.0)
    );
    let codebook = labelmill::read_codebook(&scratch.path("tuned.yaml")).unwrap();
    let question = &codebook.questions[0];
    assert_eq!(
        (&*codebook.instructions, &*question.labels[0].definition),
        (RULE, "money")
    );
    assert_eq!(
        question.label_names().collect::<Vec<_>>(),
        ["billing", "other"]
    );

    // Once a test row is seen, nothing but test rows is asked, each once under each codebook.
    let (rows, test) = (scratch.rows("in.csv"), ids(&result, "test_ids"));
    let texts: HashSet<&str> = test.iter().map(|&id| &*rows[id]["text"]).collect();
    let calls = endpoint.calls();
    let first = calls
        .iter()
        .position(|call| texts.iter().any(|text| call.user.contains(text)))
        .unwrap();
    assert!(
        calls.len() - first == 2 * test.len()
            && calls[first..]
                .iter()
                .all(|call| texts.contains(call.text()))
    );
    let customers: HashSet<&str> = test.iter().map(|&id| &*rows[id]["customer"]).collect();
    let learnt = [ids(&result, "training_ids"), ids(&result, "validation_ids")].concat();
    assert!(
        learnt
            .iter()
            .all(|&id| !customers.contains(&*rows[id]["customer"]))
    );

    tune(&scratch, &endpoint, "--max_cost 1 --few_shot_similar 2")
        .success()
        .stdout_has(&format!("+ {RULE}"))
        .stdout_has("a real gain");
    assert_eq!(endpoint.count(), calls.len());

    // A run with the tuned codebook is scored on the other rows alone.
    scratch
        .run_against(
            &endpoint,
            words("--input in.csv --codebook tuned.yaml --output out.csv --no-confusion_heatmap"),
        )
        .success();
    let scored = &scratch.json("out__metrics.json")["questions"]["label"]["scored"];
    assert_eq!(*scored, test.len());
    let flags = words("--input in.csv --label_set billing,other --output first.csv");
    scratch.run_against(&endpoint, flags).success();
    let compared = scratch.run(words("compare first.csv out.csv")).success();
    compared.stdout_has("was tuned on");
    scratch
        .run(words("methods out.csv"))
        .success()
        .stdout_has("rewrote");
}

#[test]
fn noise_gives_no_gain_and_the_original_is_kept() {
    let (scratch, endpoint) = (input(150), Endpoint::start(noise));
    tune(
        &scratch,
        &endpoint,
        "--max_cost 1 --max_proposals 8 --system_prompt First.",
    )
    .success()
    .stdout_has("no real gain");
    let codebook = labelmill::read_codebook(&scratch.path("tuned.yaml")).unwrap();
    assert_eq!(
        (&*codebook.instructions, codebook.tuned_on.len()),
        ("First.", 0)
    );
    assert_eq!(
        endpoint
            .calls()
            .iter()
            .filter(|call| call.model == "large")
            .count(),
        8
    );
}

#[test]
fn the_budget_is_a_ceiling_that_leaves_room_for_the_test() {
    let (scratch, endpoint) = (input(150), Endpoint::start(noise));
    let spent = || endpoint.count() as f64 * 100e-6;
    for (budget, says) in [
        (0.003, "stopped at the budget"),
        (0.01, "one rewriting and the test"),
        (0.05, "kept for the test"),
    ] {
        tune(
            &scratch,
            &endpoint,
            &format!("--max_cost {budget} --max_output_tokens 50"),
        )
        .success()
        .stderr_has(says);
        assert!(
            spent() <= budget && scratch.exists("tuned.yaml") == (budget == 0.05),
            "{}",
            spent()
        );
    }
}

#[test]
fn a_kill_costs_only_the_request_in_flight() {
    let flags = "--max_cost 1 --max_proposals 3 --threads 1 --format json";
    let (scratch, endpoint) = (input(60), Endpoint::start(noise));
    let (whole, calls) = (
        tune(&scratch, &endpoint, flags).success().json(),
        endpoint.count(),
    );
    let (scratch, never, kills) = (input(60), Gate::new(), [5, 40, calls - 3]);
    let endpoint = Endpoint::start(move |call| {
        if kills.contains(&call.number) {
            noise(call).gate(&never)
        } else {
            noise(call)
        }
    });
    for at in kills {
        let running = scratch.spawn(command(&endpoint, flags));
        endpoint.wait_for_calls(at);
        running.kill();
    }
    assert_eq!(
        (
            tune(&scratch, &endpoint, flags).success().json(),
            endpoint.count()
        ),
        (whole, calls + kills.len())
    );
    tune(&scratch, &endpoint, "--max_cost 1 --temperature 1")
        .exits(1)
        .stderr_has("--overwrite");
    tune(
        &scratch,
        &endpoint,
        "--max_cost 1 --temperature 1 --max_proposals 1 --overwrite",
    )
    .success();
}

#[test]
fn what_cannot_be_tuned_is_refused_before_any_request() {
    let (scratch, endpoint) = (input(15), Endpoint::start(planted));
    tune(&scratch, &endpoint, "")
        .exits(2)
        .stderr_has("--max_cost");
    tune(&scratch, &endpoint, "--max_cost 1 --output out.csv")
        .exits(2)
        .stderr_has("tuned.yaml");
    tune(&scratch, &endpoint, "--max_cost 1")
        .exits(1)
        .stderr_has("label more rows");
    let scratch = input(60);
    tune(&scratch, &endpoint, "--max_cost 1 --dry_run")
        .success()
        .stdout_has("Dry run");
    tune(&scratch, &endpoint, "--max_cost 1 --reflect_price free")
        .exits(2)
        .stderr_has("reflect");
    assert_eq!(
        (endpoint.count(), scratch.files()),
        (0, vec!["in.csv".to_owned()])
    );
}

#[test]
fn rows_with_files_are_refused() {
    let (scratch, endpoint) = (input(0), Endpoint::start(planted));
    scratch.write("letter.txt", "Dear shop");
    scratch.write("in.csv", "file,category,customer\nletter.txt,other,1\n");
    let refused = tune(&scratch, &endpoint, "--max_cost 1 --file_column file");
    refused.exits(2).stderr_has("texts alone");
}

#[test]
fn any_table_that_is_read_with_a_tuned_codebook_leaves_out_what_it_learnt_from() {
    let (scratch, endpoint) = (input(200), Endpoint::start(planted));
    let tuned = tune(&scratch, &endpoint, "--max_cost 1 --format json");
    let test_rows = tuned.success().json()["test_ids"].as_array().unwrap().len();
    let table = scratch.read("in.csv").replace('\n', ",other\n");
    scratch.write("theirs.csv", table.replacen("other", "label_prediction", 1));
    let report = scratch.run(words(
        "report theirs.csv --codebook tuned.yaml --format json",
    ));
    assert_eq!(report.success().json()["total_examples"], test_rows);
}

#[test]
fn a_file_of_examples_shows_no_test_row() {
    let (scratch, endpoint) = (input(90), Endpoint::start(planted));
    let flags = "--max_cost 1 --format json --few_shot_file in.csv --few_shot_similar 3";
    tune(&scratch, &endpoint, &format!("{flags} --dry_run")).success();
    let tuned = tune(&scratch, &endpoint, flags).success();
    let result = tuned.lacks("WARNING").json();
    let rows = scratch.rows("in.csv");
    for call in endpoint.calls() {
        for text in ids(&result, "test_ids")
            .iter()
            .map(|&id| &*rows[id]["text"])
        {
            assert!(!call.user.contains(text) || call.text() == text);
        }
    }
}

#[test]
fn a_failure_is_asked_again_and_not_taken_for_no_gain() {
    let (scratch, is_down) = (input(150), Arc::new(AtomicBool::new(true)));
    let seen = Arc::clone(&is_down);
    let endpoint = Endpoint::start(
        move |call| match call.model == "large" && seen.load(Relaxed) {
            true => Response::error(500, "down"),
            false => planted(call),
        },
    );
    let flags = "--max_cost 1 --retry_delay 0.01 --outage_patience_seconds 1";
    tune(&scratch, &endpoint, flags)
        .exits(1)
        .stderr_has("the same command");
    is_down.store(false, Relaxed);
    tune(&scratch, &endpoint, flags)
        .success()
        .stdout_has("a real gain");

    // The codebook takes its gold from `category`, which a corpus lacks.
    scratch.write("corpus.csv", "text\nmy voucher\n");
    let flags = words("--input corpus.csv --codebook tuned.yaml --output out.csv");
    scratch.run_against(&endpoint, flags).success();
    assert_eq!(scratch.column("out.csv", "label_prediction"), ["billing"]);
}

#[test]
fn more_rewritings_buy_no_answer_twice_and_the_cost_is_the_total() {
    let (scratch, endpoint) = (input(60), Endpoint::start(noise));
    let cost = |proposals: usize| {
        let flags = format!("--max_cost 1 --format json --max_proposals {proposals}");
        tune(&scratch, &endpoint, &flags).success().json()["cost_usd"]
            .as_f64()
            .unwrap()
    };
    cost(1);
    let total = cost(4);
    assert!((total - endpoint.count() as f64 * 100e-6).abs() < 1e-9);
    let (fresh, at_once) = (input(60), Endpoint::start(noise));
    tune(&fresh, &at_once, "--max_cost 1 --max_proposals 4").success();
    // At most, the first call's best codebook was tested in vain.
    assert!(endpoint.count() <= at_once.count() + 26);
}
