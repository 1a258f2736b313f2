//! Scorers, in a run and in `regrade`.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use labelmill_endpoint::{Endpoint, Response};
use serde_json::json;

use crate::experiments::{CONFIG, field, solver, with_config};
use crate::support::{Scratch, span_table};

const NUMERIC: &str = "{name: numeric, config: {tolerance: 1e-6}}";

fn judged() -> String {
    CONFIG.replace(NUMERIC, "{name: llm_judge, config: {judge_model: j}}")
}

fn count(endpoint: &Endpoint, model: &str) -> usize {
    endpoint
        .calls()
        .iter()
        .filter(|call| call.model == model)
        .count()
}

#[test]
fn regrade_scores_stored_answers_and_asks_nothing() {
    let endpoint =
        Endpoint::start(|call| Response::text(format!("So it is \\boxed{{{}}}", call.user)));
    let scratch = Scratch::new();
    scratch.write(
        "p.csv",
        "problem;answer\n\\text{Paris};Paris\n0.5;\\frac12\n(x+1)^2;x^2+2x+1\n-3.01;-3\n",
    );
    scratch
        .run_against(
            &endpoint,
            [
                "--input",
                "p.csv",
                "--output",
                "o.csv",
                "--scorer",
                "exact_match",
                "-k",
                "2",
            ],
        )
        .success();
    let correct = |file| {
        scratch
            .column(file, "correct")
            .into_iter()
            .step_by(2)
            .collect::<Vec<_>>()
    };
    assert_eq!(correct("o.csv"), ["true", "false", "false", "false"]);
    let before = scratch.bytes("o.csv");
    std::fs::remove_file(scratch.path("p.csv")).unwrap();

    scratch
        .run(["regrade", "o.csv", "--scorer", "math_verify"])
        .success()
        .stdout_has("pass@");
    assert_eq!(
        correct("o__math_verify.csv"),
        ["true", "true", "true", "false"]
    );
    assert_eq!(
        scratch.column("o__math_verify.csv", "totalTokens"),
        scratch.column("o.csv", "totalTokens")
    );
    let metrics = scratch.json("o__math_verify__metrics.json");
    assert_eq!(
        (&metrics["accuracy"], &metrics["run_config"]["model"]),
        (&json!(0.75), &json!("m"))
    );
    let numeric = [
        "regrade",
        "o.csv",
        "--scorer",
        "numeric",
        "--rel_tolerance",
        "0.01",
        "--format",
        "json",
    ];
    assert_eq!(scratch.run(numeric).success().json()["accuracy"], 0.75);
    assert_eq!(correct("o__numeric.csv"), ["true", "true", "false", "true"]);
    assert_eq!(
        scratch
            .run([
                "regrade", "o.csv", "--scorer", "numeric", "--format", "json"
            ])
            .success()
            .json()["accuracy"],
        0.5
    );

    scratch
        .run([
            "regrade", "o.csv", "--scorer", "numeric", "--output", "o.csv",
        ])
        .exits(1);
    assert_eq!((endpoint.count(), scratch.bytes("o.csv")), (8, before));
}

#[test]
fn labels_can_be_regraded_too() {
    let scratch = Scratch::new();
    scratch.write("in.csv", span_table(2));
    scratch
        .run_against(
            &Endpoint::labelling("noun"),
            ["--input", "in.csv", "--output", "o.csv"],
        )
        .success();
    let report = scratch
        .run([
            "regrade",
            "o.csv",
            "--scorer",
            "exact_match",
            "--format",
            "json",
        ])
        .success()
        .json();
    assert_eq!(report["accuracy"], 0.5);
}

#[test]
fn a_judge_is_retried_and_only_it_sees_the_gold() {
    let endpoint =
        Endpoint::start(
            |call| match (call.model.as_str(), call.user.contains("0.50")) {
                ("m", _) => solver(call),
                (_, true) if call.follow_ups.is_empty() => Response::text("Hard to say."),
                (_, wrong) => {
                    Response::text(json!({"reason": "compared", "correct": !wrong}).to_string())
                }
            },
        );
    let scratch = with_config(&endpoint, &judged());
    scratch.run(["run", "c.yaml"]).success();
    assert_eq!(field(&scratch, "trial", "correct"), json!([true, false]));
    assert_eq!(
        field(&scratch, "trial", "reason"),
        json!(["compared", "compared"])
    );
    assert_eq!(field(&scratch, "trial", "usage")[0]["total_tokens"], 15);
    assert!(
        endpoint
            .calls()
            .iter()
            .all(|call| call.model == "j" || !call.body.to_string().contains("0.50"))
    );
    assert!(scratch.read("results/trial.log").contains("Hard to say."));
    scratch.run(["run", "c.yaml"]).success();
    assert_eq!((count(&endpoint, "m"), count(&endpoint, "j")), (2, 3));
}

#[test]
fn neither_model_is_paid_twice_when_the_judge_fails_or_the_run_is_killed() {
    for kill in [false, true] {
        let mended = Arc::new(AtomicBool::new(false));
        let seen = Arc::clone(&mended);
        let endpoint = Endpoint::start(move |call| match call.model.as_str() {
            "m" => solver(call),
            _ if seen.load(Ordering::SeqCst) || !call.user.contains("Halve") => {
                Response::text("yes")
            }
            _ if kill => Response::hang(),
            _ => Response::error(400, "not today"),
        });
        let scratch = with_config(&endpoint, &judged());
        let running = scratch.spawn(["run", "c.yaml", "--threads", "1"]);
        if kill {
            endpoint.wait_for_calls(4);
            running.kill();
        } else {
            running.wait().success().stderr_has("not today");
            assert_eq!(
                field(&scratch, "trial", "score_status"),
                json!(["valid_scored", "scorer_error"])
            );
        }
        mended.store(true, Ordering::SeqCst);
        scratch.run(["run", "c.yaml", "--strict_report"]).success();
        assert_eq!(field(&scratch, "trial", "correct"), json!([true, true]));
        assert_eq!(
            (count(&endpoint, "m"), count(&endpoint, "j")),
            (2, 3),
            "kill: {kill}"
        );
    }
}

#[test]
fn regrade_with_a_judge_elsewhere_pays_once_and_keeps_the_key_at_home() {
    let (endpoint, judge) = (
        Endpoint::start(solver),
        Endpoint::start(|_| Response::text("yes")),
    );
    let mut scratch = with_config(&endpoint, &CONFIG.replace("$OPENAI_API_KEY,", "$MINE,"));
    scratch
        .env("MINE", "mine-0123456789")
        .run(["run", "c.yaml"])
        .success();
    let url = judge.url();
    for _ in 0..2 {
        let flags = [
            "--scorer",
            "llm_judge",
            "--judge_model",
            "j",
            "--judge_base_url",
            &url,
        ];
        scratch
            .run([&["regrade", "results/trial.csv"][..], &flags].concat())
            .success();
    }
    assert_eq!(
        field(&scratch, "trial__llm_judge", "correct"),
        json!([true, true])
    );
    assert_eq!((endpoint.count(), judge.count()), (2, 2));
    assert!(
        !judge.calls()[0]
            .header("authorization")
            .unwrap()
            .contains("mine")
    );
}

#[test]
fn another_scorer_under_the_same_run_id_is_sent_to_regrade() {
    let endpoint = Endpoint::start(solver);
    let scratch = with_config(&endpoint, CONFIG);
    scratch.run(["run", "c.yaml"]).success();
    scratch
        .run(["run", "c.yaml", "-o", "scorer.config.tolerance=100"])
        .exits(1)
        .stderr_has("regrade");
}

#[cfg(unix)]
#[test]
fn any_program_can_score_and_its_failure_is_no_wrong_answer() {
    let endpoint = Endpoint::start(solver);
    let scratch = with_config(
        &endpoint,
        &CONFIG.replace(
            NUMERIC,
            "{name: command, config: {command: [sh, -e, grade.sh]}}",
        ),
    );
    let statuses = |script: &str, flags: &[&str]| {
        scratch.write(
            "grade.sh",
            format!("read -r line\ncase $line in *Halve*) {script};; *) echo true;; esac"),
        );
        let run = scratch.run([&["run", "c.yaml"], flags].concat()).success();
        (run, field(&scratch, "trial", "score_status"))
    };
    let (run, status) = statuses("echo 'no such module' >&2; exit 3", &[]);
    assert_eq!(
        status,
        json!(["valid_scored", "scorer_error"]),
        "{}",
        run.stderr_has("no such module")
    );
    statuses("sleep 100", &["--scorer_timeout", "0.2"])
        .0
        .stderr_has("--scorer_timeout");
    statuses(
        r#"printf %s "$line" > seen.json; echo "{\"score\": 0.25, \"reason\": \"key: $OPENAI_API_KEY\"}""#,
        &[],
    );
    assert_eq!(field(&scratch, "trial", "score"), json!([1.0, 0.25]));
    assert_eq!(field(&scratch, "trial", "reason")[1], "key:");
    let seen = scratch.json("seen.json");
    assert_eq!(
        json!([seen["task_id"], seen["ground_truth"], seen["predicted"]]),
        json!(["007", "0.50", "42"])
    );
    assert_eq!(
        (endpoint.count(), &scratch.metrics()["mean_score"]),
        (2, &json!(0.625))
    );

    let regrade = |command| {
        scratch.run([
            "regrade",
            "results/trial.csv",
            "--scorer",
            "command",
            "--scorer_command",
            command,
        ])
    };
    regrade("sh -c 'echo 0'").success();
    assert_eq!(
        field(&scratch, "trial__command", "correct"),
        json!([false, false])
    );
    regrade("no-such-scorer")
        .exits(1)
        .stderr_has("cannot start");
}

#[cfg(unix)]
#[test]
fn a_scorer_is_found_here_and_beside_the_config_and_keeps_the_name_of_its_link() {
    let endpoint = Endpoint::start(solver);
    let scratch = with_config(&endpoint, CONFIG);
    scratch.write(
        "study/grade.sh",
        "case $(ps -o args= -p $$) in */linked.sh*) echo true;; esac",
    );
    std::os::unix::fs::symlink("/bin/sh", scratch.path("linked.sh")).unwrap();
    for program in ["linked.sh", "study/../linked.sh"] {
        let scorer = format!("{{name: command, config: {{command: [{program}, grade.sh]}}}}");
        scratch.write("study/c.yaml", CONFIG.replace(NUMERIC, &scorer));
        scratch
            .run(["run", "study/c.yaml", "--overwrite"])
            .success();
        assert_eq!(
            field(&scratch, "trial", "correct"),
            json!([true, true]),
            "{program}"
        );
    }
}

#[test]
fn a_judge_has_its_own_price_and_counts_against_the_budget() {
    let endpoint = Endpoint::start(|call| {
        if call.model == "m" {
            solver(call)
        } else {
            Response::text("yes").usage(1000, 0)
        }
    });
    let scratch = with_config(&endpoint, &format!("{CONFIG}num_samples: 5"));
    scratch.run(["run", "c.yaml"]).success();
    let regrade = |more: &[&str]| {
        scratch.run(
            [
                &[
                    "regrade",
                    "results/trial.csv",
                    "--scorer",
                    "llm_judge",
                    "--judge_model",
                    "j",
                ],
                more,
            ]
            .concat(),
        )
    };
    assert_ne!(
        regrade(&["--max_cost", "3"])
            .stderr_has("--judge_price")
            .code,
        Some(0)
    );
    regrade(&[
        "--judge_price",
        "1000,0",
        "--max_cost",
        "3",
        "--threads",
        "1",
    ])
    .success()
    .stderr_has("--max_cost");
    assert!(
        (1..=3).contains(&count(&endpoint, "j")),
        "{}",
        count(&endpoint, "j")
    );
    regrade(&["--judge_price", "1000,0"])
        .success()
        .stdout_has("10 calls, for a further $10");
}

#[test]
fn a_dry_run_counts_the_judge() {
    let scratch = with_config(&Endpoint::start(solver), &judged());
    let dry = |more: &[&str]| {
        scratch
            .run([&["run", "c.yaml", "--dry_run"], more].concat())
            .success()
    };
    dry(&[])
        .stdout_has("Judge   j (")
        .stdout_has("for the judge, unknown (--judge_price");
    dry(&["--judge_price", "0,100000"]).stdout_has("for the judge, about $6.00");
}
