//! Cascades, against an endpoint that plays both models.

use std::collections::{HashMap, HashSet};

use labelmill_endpoint::{Call, Endpoint, Gate, Response};
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};
use serde_json::json;

use crate::support::{Output, Scratch, shared};

const CASCADE: &str =
    "--input in.csv --output out.csv --model small --escalate_model large --no-confusion_heatmap";

/// A text task with no gold labels: `row 0`, `row 1`…
fn input(rows: usize) -> Scratch {
    let scratch = Scratch::new();
    scratch.write(
        "in.csv",
        "ID,text\n".to_owned()
            + &(0..rows)
                .map(|id| format!("{id},row {id}\n"))
                .collect::<String>(),
    );
    scratch
}

fn number(call: &Call) -> u64 {
    call.text().rsplit(' ').next().unwrap().parse().unwrap()
}

/// The large model says `right`. The small one is wrong half the time on its least confident 30%,
/// and 1% of the time elsewhere.
fn both(call: &Call) -> Response {
    if call.model == "large" {
        return Response::label("right").patch("/usage/cost", 0.01);
    }
    let mut random = SmallRng::seed_from_u64(number(call));
    let confidence = f64::from(random.random_range(0..1000)) / 1000.0;
    let wrong = random.random_bool(if confidence < 0.3 { 0.5 } else { 0.01 });
    Response::label(if wrong { "wrong" } else { "right" })
        .confidence(confidence)
        .patch("/usage/cost", 0.001)
}

fn run(scratch: &Scratch, endpoint: &Endpoint, flags: &str) -> Output {
    scratch.run_against(
        endpoint,
        format!("{CASCADE} --prompt_log_detail compact {flags}").split_whitespace(),
    )
}

fn resume(scratch: &Scratch, flags: &str) -> Output {
    scratch.run(crate::support::resume(flags))
}

fn calls_to(endpoint: &Endpoint, model: &str) -> usize {
    endpoint
        .calls()
        .iter()
        .filter(|call| call.model == model)
        .count()
}

fn repeats(endpoint: &Endpoint) -> usize {
    let calls = endpoint.calls();
    calls.len()
        - calls
            .iter()
            .map(|call| (&call.model, call.text()))
            .collect::<HashSet<_>>()
            .len()
}

fn count(scratch: &Scratch, column: &str, value: &str) -> usize {
    scratch
        .column("out.csv", column)
        .iter()
        .filter(|cell| *cell == value)
        .count()
}

#[test]
fn a_fixed_threshold_escalates_the_doubtful_and_the_unusable() {
    let scratch = input(5);
    let endpoint = Endpoint::start(|call| match (call.model.as_str(), number(call)) {
        ("large", _) => Response::label("L").patch("/usage/cost", 1),
        (_, 0) => Response::label("s")
            .confidence(0.8)
            .patch("/usage/cost", 0.25),
        (_, 1) => Response::label("s")
            .confidence(0.79)
            .patch("/usage/cost", 0.25),
        (_, 2) => Response::label("s")
            .confidence("high")
            .patch("/usage/cost", 0.25),
        (_, 3) => Response::label("unclassified").patch("/usage/cost", 0.25),
        _ => Response::label("s").patch("/usage/cost", 0.25),
    });
    run(&scratch, &endpoint, "--escalate_below 0.8")
        .success()
        .stdout_has("labelled by small and large")
        .stdout_has("2 by small, 3 by large");
    assert_eq!(
        scratch.column("out.csv", "prediction"),
        ["s", "L", "L", "L", "s"]
    );
    assert_eq!(
        scratch.column("out.csv", "answeredBy"),
        ["small", "large", "large", "large", "small"]
    );
    let metrics = scratch.metrics();
    let cascade = &metrics["cascade"];
    let tier = |at: usize| {
        ["rows", "requests", "cost_usd"].map(|key| cascade["tiers"][at][key].as_f64().unwrap())
    };
    assert_eq!((tier(0), tier(1)), ([2.0, 5.0, 1.25], [3.0, 3.0, 3.0]));
    assert_eq!(
        (&cascade["threshold"], &cascade["bound"]),
        (&json!(0.8), &json!(null))
    );
    assert_eq!(
        cascade["saving"],
        json!({"rows": 2, "share": 0.4, "usd": 0.75})
    );
    assert_eq!(
        (&metrics["cost"]["usd"], &metrics["state"]),
        (&json!(4.25), &json!("finished"))
    );
}

#[test]
fn a_target_is_met_with_at_most_two_fifths_escalated() {
    let (scratch, endpoint) = (input(4000), Endpoint::start(both));
    run(&scratch, &endpoint, "--target_agreement 0.95")
        .success()
        .stdout_has("With 95% probability");
    let escalated = calls_to(&endpoint, "large");
    assert!(
        escalated <= 1600 && count(&scratch, "prediction", "right") >= 3800,
        "{escalated}"
    );
    // The sample's answers are used.
    assert_eq!(
        (count(&scratch, "answeredBy", "large"), repeats(&endpoint)),
        (escalated, 0)
    );
    let bound = &scratch.metrics()["cascade"]["bound"];
    assert_eq!(
        (&bound["agreement"], &bound["rows_that_may_differ"]),
        (&json!(0.95), &json!(200))
    );
}

#[test]
#[ignore = "reads ../shared"]
fn the_baseline_learns_banking77_from_the_stronger_model_and_saves_40_percent() {
    let banking = shared("data/banking77.csv");
    let scratch = Scratch::new();
    let rows = scratch.rows(&banking);
    let gold: HashMap<_, _> = rows
        .iter()
        .map(|row| (row["text"].trim().to_owned(), row["category"].clone()))
        .collect();
    let endpoint = Endpoint::start(move |call| Response::label(&gold[call.text()]));
    let seed = std::env::var("LABELMILL_TRIAL_SEED")
        .map(|seed| format!("--random_seed {seed}"))
        .unwrap_or_default();
    let flags = format!(
        "--truth_column none --output out.csv --provider baseline --escalate_model large --target_agreement 0.95 \
         --no_auth --prompt_log_detail compact {seed} --base_url {}",
        endpoint.url()
    );
    scratch
        .run(
            ["--input", banking.to_str().unwrap()]
                .into_iter()
                .chain(flags.split_whitespace()),
        )
        .success();
    let labels = scratch.column("out.csv", "prediction");
    let agreement = labels
        .iter()
        .zip(&rows)
        .filter(|(label, row)| **label == row["category"])
        .count() as f64
        / 3080.0;
    let saved = 1.0 - endpoint.calls().len() as f64 / 3080.0;
    println!(
        "banking77: saves {saved:.3}, agrees {agreement:.3}, learns from {}",
        scratch.metrics()["cascade"]["learned_from"]
    );
    assert!(saved >= 0.4 && agreement >= 0.95);
}

#[test]
fn what_cannot_be_certified_is_escalated_whole_after_saying_so() {
    let scratch = input(300);
    let endpoint = Endpoint::start(|call| Response::label(&call.model));
    let said = run(&scratch, &endpoint, "--target_agreement 0.95")
        .success()
        .stderr;
    assert!(said.find("nothing can be certified").unwrap() < said.find("Escalating").unwrap());
    assert!(count(&scratch, "prediction", "large") == 300 && calls_to(&endpoint, "small") < 100);

    let (scratch, endpoint) = (input(10), Endpoint::start(both));
    run(&scratch, &endpoint, "--target_agreement 0.95")
        .success()
        .stderr_has("allows no disagreement");
    assert_eq!(
        (calls_to(&endpoint, "small"), calls_to(&endpoint, "large")),
        (0, 10)
    );
}

/// The output of an unbroken run on 300 rows, and how many calls it took.
fn unbroken(flags: &str) -> (String, usize) {
    let (scratch, endpoint) = (input(300), Endpoint::start(both));
    run(&scratch, &endpoint, flags).success();
    (scratch.read("out.csv"), endpoint.calls().len())
}

#[test]
fn stopping_at_every_stage_changes_nothing_and_buys_nothing_twice() {
    let (whole, calls) = unbroken("--target_agreement 0.9");
    let (scratch, endpoint) = (input(300), Endpoint::start(both));
    run(&scratch, &endpoint, "--target_agreement 0.9 --max_new 20").success();
    for _ in 0..calls / 45 + 1 {
        resume(&scratch, "--max_new 45").success();
    }
    assert_eq!(
        (scratch.read("out.csv"), endpoint.calls().len()),
        (whole, calls)
    );
    let cascade = &scratch.metrics()["cascade"];
    assert_eq!(
        (
            &cascade["tiers"][0]["requests"],
            &cascade["bound"]["agreement"]
        ),
        (&json!(300), &json!(0.9))
    );
}

#[test]
fn a_kill_at_every_stage_costs_only_the_request_in_flight() {
    let (whole, calls) = unbroken("--target_agreement 0.9");
    let (scratch, kills) = (input(300), [20, 60, 200, calls - 5]);
    let never = Gate::new();
    let endpoint = Endpoint::start(move |call| {
        if kills.contains(&call.number) {
            both(call).gate(&never)
        } else {
            both(call)
        }
    });
    let mut running = scratch.spawn_against(
        &endpoint,
        format!("{CASCADE} --target_agreement 0.9 --threads 1").split(' '),
    );
    for at in kills {
        endpoint.wait_for_calls(at);
        running.kill();
        running = scratch.spawn(["--resume", "--output", "out.csv"]);
    }
    running.wait().success();
    assert_eq!(
        (scratch.read("out.csv"), endpoint.calls().len()),
        (whole, calls + kills.len())
    );
}

#[test]
fn a_learning_baseline_resumes_to_the_same_labels() {
    let text = |id: usize| {
        format!(
            "{} row {id}",
            ["warm sunny day", "cold rainy night", "odd"][id % 3]
        )
    };
    let table = "text\n".to_owned() + &(0..600).map(|id| text(id) + "\n").collect::<String>();
    let script = |call: &Call| {
        Response::label(if call.text().starts_with("odd") && number(call) % 7 < 3 {
            "cold"
        } else {
            &call.text()[..3]
        })
    };
    let label = |max_new: usize| {
        let (scratch, endpoint) = (Scratch::new(), Endpoint::start(script));
        scratch.write("in.csv", &table);
        let flags = format!(
            "--input in.csv --output out.csv --escalate_model large --target_agreement 0.95 --provider baseline --no_auth --max_new {max_new}"
        );
        scratch
            .run(flags.split(' ').chain(["--base_url", &endpoint.url()]))
            .success();
        while scratch.metrics()["state"] != "finished" {
            resume(&scratch, &format!("--max_new {max_new}")).success();
        }
        assert!(repeats(&endpoint) == 0 && count(&scratch, "answeredBy", "baseline") > 150);
        (
            scratch.read("out.csv"),
            scratch.metrics()["cascade"].clone(),
        )
    };
    let whole = label(9999);
    assert_eq!(
        (label(110), &whole.1["bound"]["agreement"]),
        (whole.clone(), &json!(0.95))
    );
}

#[test]
fn a_baseline_keeps_the_stronger_models_price_on_resume() {
    let (scratch, endpoint) = (input(20), Endpoint::labelling("x"));
    let flags = "--input in.csv --output out.csv --escalate_model large --escalate_below 0.9 --provider baseline \
                 --no_auth --price 1,1 --max_cost 1 --max_new 2 --base_url";
    scratch
        .run(flags.split(' ').chain([&*endpoint.url()]))
        .success();
    resume(&scratch, "").success();
    assert!(scratch.metrics()["cost"]["usd"].as_f64() > Some(0.0));
}

#[test]
fn equal_texts_are_asked_once_and_gold_teaches_too() {
    // A third of the rows are 40 texts that nothing predicts; the gold covers the easy kinds.
    let line = |id: usize| match id % 3 {
        0 => format!("odd {},\n", id % 120),
        kind => format!(
            "{0} row {id},{1}\n",
            ["warm", "cold"][kind - 1],
            if id < 60 {
                ["warm", "cold"][kind - 1]
            } else {
                ""
            }
        ),
    };
    let scratch = Scratch::new();
    scratch.write(
        "in.csv",
        "text,label\n".to_owned() + &(0..900).map(line).collect::<String>(),
    );
    let label = |text: &str| match text.strip_prefix("odd ") {
        Some(number) => format!("kind {number}"),
        None => text[..4].to_owned(),
    };
    let endpoint =
        Endpoint::start(move |call| Response::label(label(call.text())).patch("/usage/cost", 0.01));
    let flags = "--input in.csv --output out.csv --escalate_model large --target_agreement 0.95 --provider baseline --no_auth";
    scratch
        .run(flags.split(' ').chain(["--base_url", &endpoint.url()]))
        .success();
    let (rows, asked) = (scratch.rows("out.csv"), endpoint.count());
    let agreeing = rows
        .iter()
        .filter(|row| row["prediction"] == label(&row["text"]))
        .count();
    assert!(
        rows.len() == 900 && agreeing >= 855 && repeats(&endpoint) == 0 && asked < 300,
        "{agreeing} {asked}"
    );
    let metrics = scratch.metrics();
    assert_eq!(
        (
            &metrics["cascade"]["saving"]["rows"],
            &metrics["cost"]["usd"]
        ),
        (&json!(900 - asked), &json!(asked as f64 / 100.0))
    );
    assert!(scratch.read("out__cascade.svg").contains("Target: 95"));
    let output = scratch.bytes("out.csv");
    resume(&scratch, "").success();
    assert_eq!(
        (endpoint.count(), scratch.bytes("out.csv")),
        (asked, output)
    );
    assert_eq!(scratch.metrics()["cascade"], metrics["cascade"]);
}

#[test]
fn a_changed_threshold_reuses_the_answers_already_bought() {
    let (scratch, endpoint) = (input(100), Endpoint::start(both));
    run(&scratch, &endpoint, "--escalate_below 0.9 --max_new 100").success();
    for below in [0.2, 0.6] {
        resume(&scratch, &format!("--escalate_below {below}")).success();
        let rows = scratch.rows("out.csv");
        let kept = rows
            .iter()
            .filter(|row| row["answeredBy"] == "small")
            .map(|row| row["confidence"].parse().unwrap());
        assert!((below..below + 0.1).contains(&kept.fold(1.0, f64::min)));
        assert_eq!((rows.len(), repeats(&endpoint)), (100, 0));
    }
}

#[test]
fn changing_a_model_that_has_answered_withdraws_the_guarantee() {
    for (change, withdraws) in [("--model other", true), ("--escalate_model other", false)] {
        let (scratch, endpoint) = (input(100), Endpoint::start(both));
        run(&scratch, &endpoint, "--target_agreement 0.8 --max_new 5").success();
        let said = resume(&scratch, change).success().stderr;
        assert_eq!(said.contains("no longer guaranteed"), withdraws, "{said}");
        assert_eq!(scratch.metrics()["cascade"]["bound"].is_null(), withdraws);
    }
}

#[test]
fn a_budget_holds_at_every_stage() {
    let (whole, calls) = unbroken("--target_agreement 0.9");
    let (scratch, endpoint) = (input(300), Endpoint::start(both));
    let spent =
        || (calls_to(&endpoint, "small") + 10 * calls_to(&endpoint, "large")) as f64 / 1000.0;
    run(
        &scratch,
        &endpoint,
        "--target_agreement 0.9 --price 1,1 --escalate_price 10,10 --max_cost 0.02",
    )
    .success();
    assert!((0.015..=0.02).contains(&spent()), "{}", spent());
    for budget in [0.2, 0.65, 0.9] {
        resume(&scratch, &format!("--max_cost {budget}"))
            .success()
            .stderr_has("stopped at the budget");
        assert!((budget - 0.02..=budget).contains(&spent()), "{}", spent());
    }
    resume(&scratch, "--max_cost 10").success();
    assert_eq!(
        (scratch.read("out.csv"), endpoint.calls().len()),
        (whole, calls)
    );
}

#[test]
fn a_row_that_the_stronger_model_failed_is_asked_again_of_it_alone() {
    let scratch = input(4);
    let endpoint =
        Endpoint::start(
            |call| match (call.model.as_str(), number(call), call.attempt) {
                ("large", 2, 2) => Response::error(400, "no"),
                (model, ..) => Response::label(model),
            },
        );
    run(&scratch, &endpoint, "--escalate_below 1").success();
    assert_eq!(
        scratch.column("out.csv", "validatorStatus")[2],
        "accepted_after_request_rejected"
    );
    resume(&scratch, "--retry_errors").success();
    assert_eq!(
        (
            count(&scratch, "prediction", "large"),
            calls_to(&endpoint, "small"),
            calls_to(&endpoint, "large")
        ),
        (4, 4, 5)
    );
}

#[test]
fn the_stronger_model_has_its_own_provider_key_and_controls() {
    let (mut scratch, cheap, strong) = (input(3), Endpoint::start(both), Endpoint::start(both));
    scratch
        .env("OTHER_API_KEY", "canary-key-0123456789")
        .env("OTHER_BASE_URL", strong.url());
    let flags = "--escalate_below 1 --temperature 0 --top_p 0.5 --seed 7 --escalate_provider other \
                 --escalate_option temperature=1 --escalate_option top_p=";
    run(&scratch, &cheap, &format!("{flags} --max_new 4")).success();
    resume(&scratch, "").success();
    assert_eq!((cheap.calls().len(), strong.calls().len()), (3, 3));
    let sent = |call: &Call| ["temperature", "top_p", "seed"].map(|key| call.body[key].as_f64());
    assert_eq!(sent(&cheap.calls()[0]), [Some(0.0), Some(0.5), Some(7.0)]);
    assert_eq!(sent(&strong.calls()[2]), [Some(1.0), None, Some(7.0)]);
    assert!(
        cheap.calls()[0].header("authorization").is_none()
            && strong.calls()[2].header("authorization").is_some()
    );
    assert!(!scratch.read(scratch.log_path()).contains("canary"));
}

#[test]
fn a_validator_checks_both_tiers() {
    let scratch = Scratch::new();
    scratch.write(
        "in.csv",
        "ID;leftContext;node;rightContext\n1;two;cats;sat\n2;two;dogs;ran\n",
    );
    scratch.write("lexicon.txt", "cat\ndog\n");
    let endpoint =
        Endpoint::start(
            |call| match (call.model.as_str(), call.text(), call.follow_ups.len()) {
                (_, "cats", _) => Response::label("cat"),
                ("large", _, 1..) => Response::label("dog"),
                _ => Response::label("dogz"),
            },
        );
    let flags = "--escalate_below 0.5 --max_retries 2 --validator_cmd builtin:lemma --validator_args=--lexicon=lexicon.txt";
    run(&scratch, &endpoint, flags).success();
    assert_eq!(scratch.column("out.csv", "prediction"), ["cat", "dog"]);
    assert_eq!(
        (calls_to(&endpoint, "small"), calls_to(&endpoint, "large")),
        (3, 2)
    );
}

#[test]
fn a_dry_run_explains_and_wrong_flags_are_refused() {
    let (scratch, endpoint) = (input(4000), Endpoint::start(both));
    run(&scratch, &endpoint, "--target_agreement 0.95 --dry_run")
        .success()
        .stdout_has("lets 200 rows differ");
    for (flags, advice) in [
        ("", "--target_agreement 0.95"),
        (
            "--escalate_below 0.5 --target_agreement 0.9",
            "cannot be used with",
        ),
        ("--target_agreement 95", "0 to 1"),
        ("--escalate_below 0.5 --num_samples 2", "one answer"),
        (
            "--escalate_below 0.5 --escalate_option input=x",
            "reasoning_effort",
        ),
        (
            "--escalate_below 0.5 --escalate_option temperature=hot",
            "give a number",
        ),
    ] {
        run(&scratch, &endpoint, flags).exits(2).stderr_has(advice);
    }
    scratch
        .run(["--input", "in.csv", "--escalate_below", "0.5"])
        .exits(2)
        .stderr_has("--escalate_model");
    assert_eq!(
        (endpoint.calls().len(), scratch.files()),
        (0, vec!["in.csv".to_owned()])
    );
}

#[test]
fn a_cascade_is_not_passed_off_as_its_first_model() {
    let (scratch, endpoint) = (input(120), Endpoint::start(both));
    run(
        &scratch,
        &endpoint,
        "--target_agreement 0.8 --escalate_option temperature=0.3",
    )
    .success();
    scratch
        .run(["bundle", "out.csv", "--output", "b"])
        .success();
    let methods = scratch.read("b/METHODS.md");
    let share = format!(
        "large, which gave {} of the final labels",
        count(&scratch, "answeredBy", "large")
    );
    for fact in [
        &share,
        "at least 80% of the labels",
        "large, which was given temperature = 0.3",
    ] {
        assert!(methods.contains(fact), "{fact} is not in {methods}");
    }
    scratch
        .run_against(
            &endpoint,
            "--input in.csv --output alone.csv --limit 1".split(' '),
        )
        .success();
    scratch
        .run(["bundle", "out.csv", "alone.csv", "--output", "two"])
        .success();
    scratch
        .run(["report", "two"])
        .success()
        .stdout_has("small → large");
    scratch
        .run(["report", "two", "--format", "csv"])
        .success()
        .stdout_has("small → large");
}

#[test]
fn merged_shards_of_a_baseline_that_learnt_buy_no_new_rounds() {
    let scratch = Scratch::new();
    let line = |id: usize| {
        format!(
            "{id},{} {id}\n",
            ["red apple", "green pear", "green pear"][id % 3]
        )
    };
    scratch.write(
        "in.csv",
        "ID,text\n".to_owned() + &(0..160).map(line).collect::<String>(),
    );
    let endpoint = Endpoint::start(|call| {
        Response::label(if number(call).is_multiple_of(3) {
            "a"
        } else {
            "b"
        })
    });
    let url = format!("{}/v1", endpoint.origin());
    for shard in ["1/2", "2/2"] {
        let flags = format!(
            "--input in.csv --output parts/ --shard {shard} --provider baseline --escalate_model large \
             --escalate_below 0.6 --base_url {url} --no_auth"
        );
        scratch.run(flags.split_whitespace()).success();
    }
    let asked = endpoint.count();
    scratch
        .run(["merge", "parts", "--output", "out.csv"])
        .success();
    let (rows, cascade) = (
        scratch.bytes("out.csv"),
        scratch.json("out__metrics.json")["cascade"].clone(),
    );
    assert_eq!(
        (&cascade["learned_from"], &cascade["tiers"][1]["rows"]),
        (&json!(32), &json!(asked))
    );
    assert!(
        asked < 160 && cascade["saving"]["rows"] == 160 - asked,
        "{cascade}"
    );
    scratch.run(["--resume", "--output", "out.csv"]).success();
    assert_eq!((endpoint.count(), scratch.bytes("out.csv")), (asked, rows));
    assert_eq!(scratch.json("out__metrics.json")["cascade"], cascade);
}
