//! Runs with a validator: scripted, bundled, and the example that users copy.

use std::collections::HashSet;

use labelmill_endpoint::{Endpoint, Response};
use serde_json::{Value, json};

use crate::support::{Output, Running, Scratch, shared};

const SCRIPTED: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/validators/tests/scripted.py");
const EXAMPLE: &str = concat!(
    env!("CARGO_MANIFEST_DIR"),
    "/validators/examples/word_list.py"
);

/// A run in which the model's label is the row's node, which is an order to the scripted validator.
struct Scripted {
    scratch: Scratch,
    endpoint: Endpoint,
}

impl Scripted {
    fn new(orders: &[&str]) -> Self {
        let scratch = Scratch::new();
        let rows = orders
            .iter()
            .zip(1..)
            .map(|(order, id)| format!("{id};left {id};{order};fine\n"));
        scratch.write(
            "in.csv",
            "ID;leftContext;node;truth\n".to_owned() + &rows.collect::<String>(),
        );
        scratch.write("the notes/.keep", "");
        scratch.copy(SCRIPTED.as_ref(), "check.py");
        Self {
            scratch,
            endpoint: Endpoint::start(|call| Response::label(call.text())),
        }
    }

    fn spawn(&self, flags: &[&str]) -> Running {
        let mut args = vec![
            "--input",
            "in.csv",
            "--output",
            "out.csv",
            "--retry_delay",
            "0",
            "--no_metrics",
        ];
        args.extend([
            "--validator_cmd",
            "check.py",
            "--validator_args",
            "'the notes'",
        ]);
        if !flags.contains(&"--validator_timeout") {
            args.extend(["--validator_timeout", "60"]);
        }
        self.scratch
            .spawn_against(&self.endpoint, [&args, flags].concat())
    }

    fn run(&self, flags: &[&str]) -> Output {
        self.spawn(flags).wait()
    }

    fn column(&self, name: &str) -> Vec<String> {
        self.scratch.column("out.csv", name)
    }

    /// The messages that each process received.
    fn seen(&self) -> Vec<Vec<Value>> {
        let files = self
            .scratch
            .files()
            .into_iter()
            .filter(|file| file.contains("/seen-"));
        files.map(|file| self.scratch.records(file)).collect()
    }
}

#[test]
fn a_pool_speaks_the_protocol_and_shares_the_rows() {
    let run = Scripted::new(&["fine"; 12]);
    let flags = ["--validator_processes", "3", "--validator_debug"];
    run.run(&flags)
        .success()
        .stderr_has("\"init_ok\"")
        .stderr_has("\"request_id\":\"12:1\"");
    assert_eq!(run.column("validatorStatus"), ["accept"; 12]);
    assert_eq!(run.column("validatorReason"), ["fine"; 12]);
    let seen = run.seen();
    assert!(seen.len() == 3 && seen.iter().all(|messages| messages.len() > 1));

    let keys = "provider model include_explanation enable_cot prompt_layout reasoning_effort thinking_level effort \
        verbosity cache_pad_target_tokens prompt_cache_key openai_cache_breakpoint openrouter_cache_control \
        cache_warmup_delay_seconds gemini_cached_content requesty_auto_cache max_retries";
    let init = &seen[0][0]["run"];
    assert!(
        init["model"] == "m" && keys.split(' ').all(|key| init.get(key).is_some()),
        "{init}"
    );
    let first = seen
        .iter()
        .flatten()
        .find(|message| message["request_id"] == "1:1")
        .unwrap();
    assert_eq!(first["attempt"], json!({"index": 1, "max": 3}));
    let example = json!({
        "id": "1", "left_context": "left 1", "node": "fine", "right_context": "", "info": "", "truth": "fine",
        "classification_target": {"focus": "node", "text": "fine"},
    });
    assert_eq!(first["example"], example);
    assert_eq!(first["prediction"]["confidence"], 0.9);
    assert!(
        first["prediction"]["raw_response"]
            .as_str()
            .unwrap()
            .starts_with('{')
    );
}

#[test]
fn a_rejection_is_passed_on_within_its_caps_until_the_policy_decides() {
    let run = Scripted::new(&["retry"]);
    run.run(&["--validator_prompt_max_candidates", "2"])
        .success();
    let calls = run.endpoint.calls();
    assert_eq!(
        calls
            .iter()
            .map(|call| call.follow_ups.len())
            .collect::<Vec<_>>(),
        [0, 1, 1]
    );
    assert!(
        calls[2].follow_ups[0]
            .1
            .ends_with(r#"["choice0","choice1"]"#)
    );
    let result =
        ["prediction", "confidence", "validatorStatus"].map(|name| run.column(name).remove(0));
    assert_eq!(result, ["retry", "", "accepted_after_validator"]);

    let run = Scripted::new(&["retry"]);
    run.run(&[
        "--validator_prompt_max_chars",
        "300",
        "--validator_exhausted_policy",
        "unclassified",
    ])
    .success();
    let follow_up = run.endpoint.calls()[1].follow_ups[0].1.clone();
    assert!(
        follow_up.len() <= 300 && follow_up.ends_with("\"]"),
        "{follow_up}"
    );
    assert_eq!(run.column("prediction"), ["unclassified"]);

    Scripted::new(&["retry"])
        .run(&["--validator_exhausted_policy", "error"])
        .exits(1)
        .stderr_has("validator");
}

#[test]
fn a_crash_a_hang_or_junk_costs_no_request() {
    for (order, seconds, cause) in [
        ("crash-once", "60", ": 3)"),
        ("junk-once", "60", "loading model"),
        ("hang-once", "4", "timed out"),
    ] {
        let run = Scripted::new(&["a", order, "b"]);
        run.run(&["--validator_timeout", seconds])
            .success()
            .stderr_has("restarting")
            .stderr_has(cause);
        assert_eq!(run.column("prediction"), ["a", order, "b"]);
        assert_eq!(run.column("validatorStatus"), ["accept"; 3]);
        assert_eq!(run.endpoint.count(), 3);
    }
}

#[test]
fn a_halt_shows_stderr_and_resumes_without_paying_again() {
    for order in ["abort", "crash"] {
        let run = Scripted::new(&["a", order, "b", "c"]);
        run.run(&[])
            .exits(1)
            .stderr_has("trace 19999")
            .lacks("trace 19949");
        let mended = run
            .scratch
            .read("check.py")
            .replace(&format!("order == \"{order}\""), "False");
        run.scratch.write("check.py", mended);
        run.scratch
            .run(["--resume", "--output", "out.csv"])
            .success();
        assert_eq!(run.column("prediction"), ["a", order, "b", "c"]);
        assert_eq!(run.column("validatorStatus"), ["accept"; 4]);
        assert_eq!(run.endpoint.count(), 4, "{order}");
        let log = run.scratch.log();
        let abort = log
            .iter()
            .find(|record| record["attempt"]["status"] == "validator_abort")
            .unwrap();
        assert!(
            abort["attempt"]["error"]
                .as_str()
                .unwrap()
                .contains("the validator")
        );
        run.scratch
            .run(["--metrics_only", "--input", "out.csv"])
            .success();
        assert_eq!(
            run.scratch.metrics()["token_usage_totals"]["attempts_total"],
            4
        );
    }
}

#[test]
fn a_validator_that_cannot_start_stops_the_run_before_any_request() {
    let run = Scripted::new(&["a"]);
    run.scratch.write("check.py", "import no_such_module");
    run.run(&[]).exits(1).stderr_has("no_such_module");
    let builtin = |name, args| {
        let flags = [
            "--input",
            "in.csv",
            "--validator_cmd",
            name,
            "--validator_args",
            args,
        ];
        run.scratch.run_against(&run.endpoint, flags)
    };
    builtin("builtin:lemma", r"--lexicon C:\no\such.txt")
        .exits(1)
        .stderr_has(r"C:\no\such.txt");
    builtin("builtin:lemma", "")
        .exits(1)
        .stderr_has("builtin:lemma")
        .stderr_has("--lexicon");
    builtin("builtin:latin", "")
        .exits(2)
        .stderr_has("builtin:old-english");
    assert!(run.endpoint.calls().is_empty());
    assert!(!run.scratch.exists("out.csv"));
}

#[test]
fn credentials_are_not_inherited() {
    let mut run = Scripted::new(&["a"]);
    for name in [
        "MY_PASS",
        "OPENAI_API_KEY",
        "HF_TOKEN",
        "VERTEX_ACCESS_TOKEN",
    ] {
        run.scratch.env(name, "canary-0123456789");
    }
    run.scratch.env("LEXICON_HOME", "kept");
    run.run(&["--provider", "mock", "--api_key_var", "MY_PASS"])
        .success();
    let env = run.scratch.read("the notes/env.json");
    assert!(
        env.contains("LEXICON_HOME") && !env.contains("canary"),
        "{env}"
    );
}

#[cfg(target_os = "linux")]
mod lifetime {
    use std::os::unix::process::CommandExt;

    use labelmill_endpoint::{Gate, wait_until};
    use rustix::process::{Pid, Signal, kill_process_group};

    use super::*;
    use crate::support::BINARY;

    #[test]
    fn a_stuck_validator_and_its_own_child_die_with_a_killed_run() {
        let run = Scripted::new(&["hang"]);
        let running = run.spawn(&[]);
        wait_until("the validator hangs", || {
            run.scratch.exists("the notes/hanging")
        });
        let files = run.scratch.files();
        let pids: Vec<&str> = files
            .iter()
            .filter_map(|file| file.strip_prefix("the notes/pid-"))
            .collect();
        let lives = |pid: &&str| {
            std::fs::read(format!("/proc/{pid}/cmdline")).is_ok_and(|line| !line.is_empty())
        };
        assert!(pids.len() == 2 && lives(&pids[0]));
        running.kill();
        wait_until("both are gone", || !pids.iter().any(lives));
    }

    #[test]
    fn ctrl_c_spares_the_validator_for_answers_in_flight() {
        let gate = Gate::new();
        let held = gate.clone();
        let endpoint = Endpoint::start(move |_| Response::label("fine").gate(&held));
        let run = Scripted {
            endpoint,
            ..Scripted::new(&["a"])
        };
        let mut command = run.scratch.command(BINARY);
        command.args([
            "--input",
            "in.csv",
            "--output",
            "out.csv",
            "--provider",
            "mock",
            "--model",
            "m",
        ]);
        command.args([
            "--no_auth",
            "--base_url",
            &run.endpoint.url(),
            "--validator_timeout",
            "60",
        ]);
        command.args([
            "--validator_cmd",
            "check.py",
            "--validator_args",
            "'the notes'",
        ]);
        // A terminal signals the whole foreground group.
        let running = Running::start(command.process_group(0), Vec::new());
        run.endpoint.wait_for_calls(1);
        kill_process_group(Pid::from_raw(running.id() as i32).unwrap(), Signal::INT).unwrap();
        gate.open();
        running.wait().lacks("restarted").lacks("restarting");
        assert_eq!(run.column("validatorStatus"), ["accept"]);
    }
}

#[test]
fn the_python_example_corrects_and_rejects() {
    let endpoint = Endpoint::start(|call| match (call.text(), call.follow_ups.is_empty()) {
        ("kůň", true) => Response::label("NUON"),
        _ => Response::label("noun"),
    });
    let scratch = Scratch::new();
    scratch.write("in.csv", "text\npes\nkůň\n");
    let flags = [
        "--validator_cmd",
        EXAMPLE,
        "--validator_args",
        "VERB NOUN",
        "--validator_timeout",
        "60",
    ];
    scratch
        .run_against(&endpoint, [&["--input", "in.csv"], &flags[..]].concat())
        .success();
    assert_eq!(scratch.column(scratch.output(), "prediction"), ["NOUN"; 2]);
    let follow_up = endpoint.calls()[2].follow_ups[0].1.clone();
    assert!(
        follow_up.contains("\"kůň\"") && follow_up.ends_with(r#"["NOUN","VERB"]"#),
        "{follow_up}"
    );
}

#[test]
fn a_bundled_validator_runs_on_its_own() {
    let scratch = Scratch::new();
    let lexicon = "\u{feff}lemma;pos\r\ncweðan;VB\r\n";
    scratch.write(
        "oe.csv",
        lexicon
            .encode_utf16()
            .flat_map(u16::to_le_bytes)
            .collect::<Vec<u8>>(),
    );
    let question = r#"{"type":"validate","schema_version":1,"request_id":"1:1","prediction":{"label":"Cweþan"}}"#;
    let args = [
        "validator",
        "old-english",
        "--lexicon",
        "oe.csv",
        "--max-distance",
        "1",
    ];
    let result = scratch.pipe(question, args).success().json();
    assert_eq!(
        (&result["request_id"], &result["normalized"]["label"]),
        (&json!("1:1"), &json!("cweðan"))
    );
    scratch.pipe("\nhello", args).exits(1).stderr_has("line 2");
    scratch
        .run(["validator", "modern-english"])
        .exits(1)
        .stderr_has("--lexicon");
    scratch
        .run([
            "validator",
            "lemma",
            "--lexicon",
            "oe.csv",
            "--max_distance",
            "nan",
        ])
        .exits(2);
}

/// The model answers with the word form, and then with the first suggestion.
#[test]
#[ignore = "reads ../shared"]
fn the_lemma_validator_improves_czech_lemmas() {
    let (input, lexicon) = (shared("data/lemma_cs.csv"), shared("data/lexicon_cs.txt"));
    let endpoint = Endpoint::start(|call| {
        let Some((_, follow_up)) = call.follow_ups.first() else {
            return Response::label(call.text());
        };
        let list = follow_up
            .split_once("\nallowed_labels: ")
            .map_or("[]", |(_, list)| list);
        let suggestions: Vec<String> = serde_json::from_str(list).unwrap();
        Response::label(suggestions.first().map_or("unclassified", String::as_str))
    });
    let scratch = Scratch::new();
    scratch.copy(&input, "in.csv");
    scratch.copy(&lexicon, "lemmas.txt");
    let flags = [
        "--validator_cmd",
        "builtin:lemma",
        "--validator_args",
        "--lexicon lemmas.txt",
    ];
    let rest = [
        "--input",
        "in.csv",
        "--validator_timeout",
        "60",
        "--no-confusion_heatmap",
    ];
    scratch
        .run_against(&endpoint, [&flags[..], &rest].concat())
        .success();

    let lemmas = scratch.read("lemmas.txt");
    let lemmas: HashSet<&str> = lemmas.lines().chain(["unclassified"]).collect();
    for row in scratch.rows(scratch.output()) {
        assert!(
            row["validatorStatus"] == "accept" && lemmas.contains(&*row["prediction"]),
            "{row:?}"
        );
    }
    // The word form alone scores 0.47.
    let accuracy = scratch.metrics()["accuracy"].as_f64().unwrap();
    assert!(accuracy > 0.7, "{accuracy}");
}

#[test]
fn the_nan_and_infinity_that_python_writes_are_no_junk() {
    let run = Scripted::new(&["a"]);
    let script = r#"
import json, math, sys
for line in sys.stdin:
    asked = json.loads(line)
    kind = "init_ok" if asked["type"] == "init" else "result"
    print(json.dumps({
        "type": kind, "schema_version": 1, "request_id": asked.get("request_id"), "action": "accept",
        "reason": 'is "NaN"', "distances": [math.nan, math.inf, -math.inf],
    }))
"#;
    run.scratch.write("check.py", script);
    run.run(&[]).success();
    assert_eq!(run.column("validatorReason"), ["is \"NaN\""]);
}
