//! Running configs: files, resuming, samples, batches and matrices.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use labelmill_endpoint::{Call, Endpoint, Finish, Response};
use serde_json::{Value, json};

use crate::support::{Scratch, span_table};

/// The answer to the first is 42, and the second has dollars that are not variables.
pub const CONFIG: &str = r#"
run_id: trial
agent:
  name: direct_llm
  version: v1
  config: {api_base: "${OPENAI_BASE_URL}", api_key: $OPENAI_API_KEY, model: m, temperature: 0.6, max_tokens: 512}
benchmark:
  name: custom
  config:
    max_tasks: 10
    problems:
      - {id: p1, problem: "What is 6 times 7?", answer: "42"}
      - {id: 007, problem: 'Halve $OPENAI_API_KEY$ if it is 1.', answer: 0.50}
sandbox: null
scorer: {name: numeric, config: {tolerance: 1e-6}}
max_concurrent: 4
output_dir: ./results
"#;
pub const KEY: &str = "sk-canary-0123456789abcdef";

/// Right on the first problem of [`CONFIG`], wrong on the second.
pub fn solver(_: &Call) -> Response {
    Response::text("Six sevens: $\\boxed{42}$.").usage(10, 5)
}

/// A folder with `c.yaml`, and the `OPENAI_` variables set for `endpoint`.
pub fn with_config(endpoint: &Endpoint, config: &str) -> Scratch {
    let mut scratch = Scratch::new();
    scratch
        .env("OPENAI_BASE_URL", endpoint.url())
        .env("OPENAI_API_KEY", KEY)
        .write("c.yaml", config);
    scratch
}

pub fn field(scratch: &Scratch, run_id: &str, name: &str) -> Value {
    scratch
        .records(format!("results/{run_id}.jsonl"))
        .iter()
        .map(|line| line[name].clone())
        .collect()
}

/// Fails on the second problem until the flag is set.
fn flaky(failure: fn() -> Response) -> (Endpoint, Arc<AtomicBool>) {
    let mended = Arc::new(AtomicBool::new(false));
    let seen = Arc::clone(&mended);
    let script =
        move |call: &Call| match call.user.starts_with("Halve") && !seen.load(Ordering::SeqCst) {
            true => failure(),
            false => solver(call),
        };
    (Endpoint::start(script), mended)
}

#[test]
fn a_config_runs_into_its_own_folder() {
    let endpoint = Endpoint::start(solver);
    let mut scratch = with_config(
        &endpoint,
        &format!("{CONFIG}num_samples: 2\nmetadata: {{note: first, n: 1}}"),
    );
    scratch.env("LABELMILL_DATA_ROOT", "elsewhere");
    scratch
        .run(["run", "c.yaml", "-o", "agent.config.enable_thinking=false"])
        .success();

    let calls = endpoint.calls();
    assert_eq!(calls.len(), 4);
    assert!(
        calls
            .iter()
            .any(|call| call.user == "Halve $OPENAI_API_KEY$ if it is 1.")
    );
    assert!(calls[0].system.contains("\\boxed{}"));
    assert_eq!(
        calls[0].header("authorization"),
        Some(&*format!("Bearer {KEY}"))
    );
    let body = &calls[0].body;
    assert_eq!(
        (&body["temperature"], &body["chat_template_kwargs"]),
        (&json!(0.6), &json!({"enable_thinking": false}))
    );
    assert_eq!(body["max_tokens"], 512);

    assert_eq!(
        scratch.column("results/trial.csv", "correct"),
        ["true", "true", "false", "false"]
    );
    assert!(scratch.exists("results/trial.log"));
    let lines = scratch.records("results/trial.jsonl");
    let expected = json!({
        "run_id": "trial", "task_id": "007", "sample_index": 1, "problem": "Halve $OPENAI_API_KEY$ if it is 1.",
        "ground_truth": "0.50", "predicted": "42", "correct": false, "score": 0.0, "score_status": "valid_scored",
        "response": "Six sevens: $\\boxed{42}$.", "usage": {"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 15},
    });
    assert_eq!((lines.len(), &lines[3]), (4, &expected));
    let metrics = scratch.json("results/trial__metrics.json");
    assert_eq!(
        (&metrics["avg_at_k"], &metrics["pass_at_k"]["2"]),
        (&json!(0.5), &json!(0.5))
    );
    let config = &metrics["run_config"];
    assert_eq!(
        (&config["metadata"], &config["agent_version"]),
        (&json!({"note": "first", "n": 1}), &json!("v1"))
    );
    scratch
        .run(["report", "results/trial.csv"])
        .success()
        .stdout_has("pass@");
}

#[test]
fn running_again_asks_only_what_is_missing_or_failed() {
    let (endpoint, mended) = flaky(|| Response::error(400, "no"));
    let scratch = with_config(&endpoint, CONFIG);
    scratch.run(["run", "c.yaml"]).success();
    assert_eq!(
        field(&scratch, "trial", "score_status"),
        json!(["valid_scored", "provider_error"])
    );
    assert_eq!(field(&scratch, "trial", "correct"), json!([true, null]));
    assert_eq!(scratch.metrics()["accuracy"], 0.5);
    mended.store(true, Ordering::SeqCst);

    let mut asked = endpoint.count();
    for (flags, new) in [
        (&[][..], 1),
        (&[], 0),
        (&["-k", "3"], 4),
        (&["-o", "num_samples=3"], 0),
        (&["--redo-all"], 2),
        (&["-o", "redo_all=yes"], 2),
    ] {
        scratch.run([&["run", "c.yaml"], flags].concat()).success();
        asked += new;
        assert_eq!(endpoint.count(), asked, "{flags:?}");
    }
    assert_eq!(field(&scratch, "trial", "correct"), json!([true, false]));
}

#[test]
fn a_changed_model_or_prompt_is_refused() {
    let endpoint = Endpoint::start(solver);
    let scratch = with_config(&endpoint, CONFIG);
    scratch.run(["run", "c.yaml"]).success();
    let before = scratch.bytes("results/trial.csv");
    for (change, named) in [
        ("model=other", "other"),
        ("system_prompt=Be brief", "system_prompt"),
        ("temperature=", "temperature"),
    ] {
        scratch
            .run(["run", "c.yaml", "-o", &format!("agent.config.{change}")])
            .exits(1)
            .stderr_has(named)
            .stderr_has("--redo-all");
    }
    assert_eq!(
        (endpoint.count(), scratch.bytes("results/trial.csv")),
        (2, before)
    );
    scratch
        .run(["run", "c.yaml", "--model", "other", "--redo-all"])
        .success();
    assert_eq!(endpoint.calls()[3].model, "other");
}

#[test]
fn a_replaced_answer_stays_under_previous() {
    let endpoint =
        Endpoint::start(|call| Response::text(format!("\\boxed{{{}}}", 40 + call.number)));
    let scratch = with_config(&endpoint, CONFIG);
    scratch.run(["run", "c.yaml", "--only", "p1"]).success();
    assert_eq!(field(&scratch, "trial", "predicted"), json!(["41"]));
    scratch
        .run(["run", "c.yaml", "--only", "p1", "--replace_slot", "p1:0"])
        .success();
    scratch.run(["run", "c.yaml"]).success();
    let lines = scratch.records("results/trial.jsonl");
    assert_eq!(
        (&lines[0]["predicted"], &lines[0]["correct"]),
        (&json!("42"), &json!(true))
    );
    let previous = lines[0]["previous"].as_array().unwrap();
    assert_eq!(
        (
            previous.len(),
            &previous[0]["predicted"],
            &previous[0]["correct"]
        ),
        (1, &json!("41"), &json!(false))
    );
    assert!(lines[1].get("previous").is_none());
}

#[test]
fn strict_report_wants_every_row_scored_under_one_configuration() {
    let (endpoint, mended) = flaky(|| Response::text("Half of 1 is").finish(Finish::Length));
    let scratch = with_config(&endpoint, &format!("{CONFIG}strict_report: true"));
    scratch.run(["run", "c.yaml"]).exits(1).stderr_has("1 of 2");
    assert_eq!(
        field(&scratch, "trial", "score_status"),
        json!(["valid_scored", "truncated"])
    );
    mended.store(true, Ordering::SeqCst);
    scratch.run(["run", "c.yaml"]).success();

    let endpoint = Endpoint::labelling("NOUN");
    scratch.write("in.csv", span_table(2));
    scratch
        .run_against(
            &endpoint,
            [
                "--input",
                "in.csv",
                "--output",
                "o.csv",
                "--max_new",
                "1",
                "--strict_report",
            ],
        )
        .exits(1);
    scratch
        .run(["--resume", "--output", "o.csv", "--temperature", "1"])
        .exits(1)
        .stderr_has("2 configurations");
}

#[test]
fn task_retries_go_over_failed_rows_again() {
    for (recoverable_only, calls) in [(false, 4), (true, 2)] {
        let (endpoint, _) = flaky(|| Response::error(400, "no"));
        let more = format!("task_retries: 2\ntask_retry_on_recoverable_only: {recoverable_only}");
        with_config(&endpoint, &(CONFIG.to_owned() + &more))
            .run(["run", "c.yaml"])
            .success();
        assert_eq!(endpoint.count(), calls);
    }
    let endpoint = Endpoint::start(|call| {
        if call.number == 2 {
            Response::error(500, "oops")
        } else {
            solver(call)
        }
    });
    let scratch = with_config(
        &endpoint,
        &format!("{CONFIG}task_retries: 1\ntask_retry_on_recoverable_only: true"),
    );
    scratch
        .run([
            "run",
            "c.yaml",
            "--max_retries",
            "1",
            "--threads",
            "1",
            "--strict_report",
        ])
        .success();
}

#[test]
fn one_failure_does_not_stop_a_batch() {
    let endpoint = Endpoint::start(|call| {
        if call.model == "gone" {
            Response::error(401, "no")
        } else {
            solver(call)
        }
    });
    for flags in [&[][..], &["--parallel"]] {
        let scratch = with_config(&endpoint, CONFIG);
        scratch.write("typo.yaml", format!("{CONFIG}num_sample: 2"));
        scratch.write(
            "halts.yaml",
            CONFIG
                .replace("trial", "halts")
                .replace("model: m", "model: gone"),
        );
        let run = scratch.run([&["batch", "typo.yaml", "halts.yaml", "c.yaml"], flags].concat());
        run.exits(1).stderr_has("num_samples").stderr_has("2 of 3");
        assert_eq!(field(&scratch, "trial", "correct"), json!([true, false]));
    }
    with_config(&endpoint, CONFIG)
        .run(["batch", "c.yaml", "c.yaml"])
        .exits(1)
        .stderr_has("run_id");
}

#[test]
fn parallel_runs_on_one_provider_share_its_limit() {
    let endpoint = Endpoint::start(|call| solver(call).delay(std::time::Duration::from_millis(40)));
    let scratch = with_config(
        &endpoint,
        &CONFIG.replace("max_concurrent: 4", "max_concurrent: 3\nnum_samples: 4"),
    );
    scratch.write(
        "d.yaml",
        scratch
            .read("c.yaml")
            .replace("trial", "second")
            .replace("model: m", "model: n"),
    );
    scratch
        .run(["batch", "c.yaml", "d.yaml", "--parallel"])
        .success();
    let models: Vec<_> = endpoint
        .calls()
        .into_iter()
        .map(|call| call.model)
        .collect();
    assert_eq!(models.len(), 16);
    assert!(endpoint.peak() <= 3, "{}", endpoint.peak());
    assert!(
        models.windows(2).filter(|pair| pair[0] != pair[1]).count() > 1,
        "{models:?}"
    );
}

#[test]
fn a_classification_matrix_ends_in_one_comparison() {
    let endpoint = Endpoint::start(|call| match call.model.as_str() {
        "gone" => Response::error(401, "no"),
        "org/good" if call.text().ends_with(['2', '4']) => Response::label("VERB"),
        _ => Response::label("NOUN"),
    });
    let config = "run_id: pos\nagent: {config: {label_set: [NOUN, VERB]}}\nbenchmark: {name: table, config: {path: in.csv}}\n\
                  matrix:\n  agent.config.model: [org/good, poor]\n  agent.config.temperature: [0, 0.5]\n";
    let scratch = with_config(&endpoint, config);
    scratch.write("in.csv", span_table(4));
    let run = scratch
        .run(["run", "c.yaml"])
        .success()
        .stdout_has("4 runs compared");
    assert_eq!(run.stdout.matches("compared on").count(), 1, "{run}");
    assert_eq!(endpoint.count(), 16);
    assert_eq!(
        scratch.json("results/pos__org_good__temperature-0.5__metrics.json")["accuracy"],
        1.0
    );
    assert_eq!(
        field(&scratch, "pos__poor__temperature-0", "correct"),
        json!([true, false, true, false])
    );
    assert!(scratch.read("results/pos__comparison.md").contains("poor"));

    let longer = "matrix.agent.config.model=[gone, poor, org/good]";
    scratch
        .run(["run", "c.yaml", "-o", longer])
        .exits(1)
        .stdout_has("4 runs compared")
        .stderr_has("2 of 6");
    assert!(
        endpoint.calls()[16..]
            .iter()
            .all(|call| call.model == "gone")
    );
}

#[test]
fn the_examples_run() {
    let endpoint = Endpoint::start(|call| match call.user.contains("reference_answer") {
        true => Response::text(r#"{"correct": true}"#),
        false if call.system.contains("boxed") => solver(call),
        false => Response::label("billing"),
    });
    let mut scratch = with_config(&endpoint, "");
    scratch.env("OPENAI_MODEL_NAME", "m");
    let found = scratch.run(["doctor", "--format", "json"]).success().json();
    let has_bubblewrap = found["sandboxes"]["bubblewrap"]["works"].as_bool().unwrap();
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("data/experiments");
    let files = std::fs::read_dir(folder)
        .unwrap()
        .map(|entry| entry.unwrap().path());
    for example in files.filter(|file| {
        file.extension()
            .is_some_and(|extension| extension == "yaml")
    }) {
        scratch
            .run([Path::new("validate"), &example])
            .success()
            .stdout_has("Config is valid.");
        if has_bubblewrap || !scratch.read(&example).contains("bubblewrap") {
            scratch
                .run([Path::new("run"), &example, Path::new("--strict_report")])
                .success();
        }
    }
    assert_eq!(
        scratch.json("results/arithmetic__metrics.json")["by_category"]["two steps"]["avg_at_k"],
        0.0
    );
    assert_eq!(
        scratch.json("results/judged__metrics.json")["accuracy"],
        1.0
    );
    assert!(scratch.exists("results/tickets__comparison.md"));
}

#[test]
fn results_that_another_tool_left_are_not_replaced_unasked() {
    let endpoint = Endpoint::start(solver);
    let scratch = with_config(&endpoint, CONFIG);
    scratch.write("results/trial.jsonl", "{}\n");
    scratch
        .run(["run", "c.yaml"])
        .exits(1)
        .stderr_has("trial.jsonl exists");
    assert_eq!(
        (
            endpoint.count(),
            scratch.read("results/trial.jsonl").as_str()
        ),
        (0, "{}\n")
    );
}

#[test]
fn a_mistyped_model_binds_nobody_and_a_mended_answer_is_scored_anew() {
    let endpoint = Endpoint::start(|call| {
        if call.model == "m" {
            solver(call)
        } else {
            Response::error(404, "no such model")
        }
    });
    let scratch = with_config(&endpoint, CONFIG);
    scratch.run(["run", "c.yaml", "--model", "n"]).exits(1);
    scratch.run(["run", "c.yaml", "--strict_report"]).success();
    let asked = endpoint.count();
    scratch
        .run([
            "run",
            "c.yaml",
            "-o",
            "benchmark.config.problems.1.answer=42",
        ])
        .success();
    assert_eq!(
        (field(&scratch, "trial", "correct"), endpoint.count()),
        (json!([true, true]), asked)
    );
    assert_eq!(field(&scratch, "trial", "previous"), json!([null, null]));
}

#[test]
fn the_printed_resume_command_goes_on_with_a_config() {
    let endpoint = Endpoint::start(solver);
    let mut scratch = with_config(&endpoint, &format!("{CONFIG}top_k: 5"));
    scratch.env("LABELMILL_DATA_ROOT", "elsewhere");
    let stopped = scratch
        .run(["run", "c.yaml", "--max_new", "1"])
        .success()
        .lacks("has an effect only");
    stopped.stderr_has("labelmill --resume --output");
    scratch
        .run([
            "--resume",
            "--output",
            "results/trial.csv",
            "--strict_report",
        ])
        .success();
    assert_eq!(field(&scratch, "trial", "correct"), json!([true, false]));
    let last = &endpoint.calls()[1];
    assert_eq!(
        (&last.body["top_k"], last.header("authorization")),
        (&json!(5), Some(&*format!("Bearer {KEY}")))
    );
}

#[test]
fn a_changed_problem_never_keeps_its_old_answer() {
    let endpoint = Endpoint::start(solver);
    let scratch = with_config(&endpoint, CONFIG);
    scratch.run(["run", "c.yaml"]).success();
    scratch.write("c.yaml", CONFIG.replace("6 times 7", "6 times 8"));
    scratch
        .run(["run", "c.yaml"])
        .exits(1)
        .stderr_has("--redo_changed");
    scratch.run(["run", "c.yaml", "--redo_changed"]).success();
    assert_eq!(endpoint.count(), 3);
    assert_eq!(
        scratch.column("results/trial.csv", "problem")[0],
        "What is 6 times 8?"
    );
}

#[test]
fn problems_without_ids_keep_their_answers_when_one_is_inserted() {
    let endpoint = Endpoint::start(|call| Response::text(format!("\\boxed{{{}}}", call.user)));
    let scratch = Scratch::new();
    scratch.write("p.csv", "problem;answer\n10;10\n20;20\n");
    let flags = [
        "--input", "p.csv", "--output", "o.csv", "--scorer", "numeric",
    ];
    scratch.run_against(&endpoint, flags).success();
    scratch.write("p.csv", "problem;answer\n5;5\n10;10\n20;20\n");
    scratch.run(["--resume", "--output", "o.csv"]).success();
    assert_eq!(scratch.column("o.csv", "prediction"), ["5", "10", "20"]);
    assert_eq!(endpoint.count(), 3);
}

#[test]
fn an_unset_variable_is_named_before_another_stands_in() {
    let scratch = with_config(&Endpoint::start(solver), CONFIG);
    scratch
        .run(["validate", "c.yaml"])
        .success()
        .lacks("is not set");
    let check = scratch
        .run(["validate", "c.yaml", "-o", "agent.config.api_base=$LAB_URL"])
        .success();
    check.stderr_has("api_base counts as blank, since LAB_URL is not set");
}

#[test]
fn a_box_in_the_thinking_is_no_answer() {
    let endpoint = Endpoint::start(|call| match call.user.contains("times") {
        true => Response::text("<think>Is it \\boxed{41}?</think>The answer is 42."),
        false => Response::text("<think>Perhaps \\boxed{0.5}, but").finish(Finish::Length),
    });
    let scratch = with_config(&endpoint, CONFIG);
    scratch.run(["run", "c.yaml"]).success();
    assert_eq!(
        scratch.column("results/trial.csv", "prediction"),
        ["42", "unclassified"]
    );
    assert_eq!(
        scratch.column("results/trial.csv", "validatorStatus")[1],
        "accepted_after_truncation"
    );
}
