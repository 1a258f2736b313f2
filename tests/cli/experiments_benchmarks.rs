//! Registered benchmarks and tables of problems.

use labelmill_endpoint::{Endpoint, Response};
use serde_json::json;

use crate::experiments::{field, solver, with_config};
use crate::support::Scratch;

fn config(benchmark: &str) -> String {
    format!("run_id: b\nagent: {{config: {{model: m}}}}\nbenchmark: {benchmark}\n")
}

#[test]
fn the_registry_is_listed() {
    let scratch = Scratch::new();
    scratch
        .run(["list-benchmarks"])
        .success()
        .stdout_has("gpqa_diamond")
        .stdout_has("Short Answer")
        .stdout_has("SWE-bench");
    let listed = scratch
        .run(["list-benchmarks", "--format", "json"])
        .success()
        .json();
    let scorers: Vec<_> = listed
        .as_array()
        .unwrap()
        .iter()
        .map(|entry| [&entry["name"], &entry["scorer"]])
        .collect();
    let expected = json!([
        ["aime", "numeric"],
        ["gpqa_diamond", "exact_match"],
        ["hle", "llm_judge"],
        ["imo_answerbench", "math_verify"],
        ["mmmu_pro", "exact_match"],
        ["harbor", "reward"],
        ["terminal_bench_2", "reward"],
        ["swe_bench", "reward"],
        ["swe_bench_pro", "reward"]
    ]);
    assert_eq!(json!(scorers), expected);
}

#[test]
fn a_copy_is_found_by_path_or_under_the_data_root() {
    let endpoint = Endpoint::start(solver);
    let mut scratch = with_config(&endpoint, &config("aime"));
    scratch
        .run(["run", "c.yaml"])
        .exits(1)
        .stderr_has("benchmark.config.path")
        .stderr_has("benchmark.config.dataset");
    scratch.write(
        "data/benchmarks/aime/mine.jsonl",
        r#"{"id": 60, "problem": "Find n.", "answer": "042", "solution": "secret"}"#,
    );
    scratch.run(["run", "c.yaml"]).success();
    assert_eq!(
        (
            field(&scratch, "b", "task_id"),
            field(&scratch, "b", "correct")
        ),
        (json!(["aime_60"]), json!([true]))
    );
    let call = &endpoint.calls()[0];
    assert!(call.user == "Find n." && call.system.contains("0 to 999"));

    scratch.write(
        "sets/imo.csv",
        "Problem ID,Problem,Short Answer,Category\ni-1,One,$\\frac{84}{2}$,Algebra\ni-2,Two,7,Geometry\n",
    );
    scratch.write(
        "c.yaml",
        config("{name: imo_answerbench, config: {path: $SETS/imo.csv}}"),
    );
    scratch
        .env("SETS", "sets")
        .run(["run", "c.yaml", "--redo-all"])
        .success();
    assert_eq!(scratch.metrics()["by_category"]["Algebra"]["avg_at_k"], 1.0);
}

#[test]
fn gpqa_options_are_in_a_seeded_order() {
    let endpoint = Endpoint::start(|call| {
        let option = call
            .user
            .lines()
            .find(|line| line.ends_with(") right"))
            .unwrap();
        Response::text(format!("The answer is {}.", &option[..3]))
    });
    let scratch = with_config(&endpoint, &config("gpqa_diamond"));
    let rows: String = (0..12).map(|n| format!("Q{n},right,x,y,z\n")).collect();
    let header =
        "Question,Correct Answer,Incorrect Answer 1,Incorrect Answer 2,Incorrect Answer 3\n";
    scratch.write(
        "data/benchmarks/gpqa_diamond/gpqa_diamond.csv",
        header.to_owned() + &rows,
    );
    scratch.write("data/benchmarks/gpqa_diamond/gpqa_main.csv", header);
    let letters = |seed: u32| {
        scratch
            .run([
                "run",
                "c.yaml",
                "--redo-all",
                "-o",
                &format!("benchmark.config.seed={seed}"),
            ])
            .success();
        assert_eq!(scratch.metrics()["accuracy"], 1.0);
        scratch.column("results/b.csv", "answer").concat()
    };
    // Published scores rest on this order, so it must never change.
    assert_eq!(letters(42), "CCBADAAADDDD");
    assert_ne!(letters(43), letters(42));
}

#[test]
fn hle_keeps_its_text_rows_and_is_judged() {
    let endpoint = Endpoint::start(|call| {
        if call.model == "j" {
            Response::text("correct: yes")
        } else {
            solver(call)
        }
    });
    let scratch = with_config(&endpoint, &(config("hle") + "judge_model: j"));
    let rows = r#"[{"id": "a", "question": "Look", "image": "data:x", "answer": "1"}, {"id": "b", "question": "Think", "image": "", "answer": "2"}]"#;
    scratch.write("data/benchmarks/hle/test.json", rows);
    scratch
        .run(["run", "c.yaml"])
        .success()
        .stderr_has("with an image");
    assert_eq!(
        (
            field(&scratch, "b", "task_id"),
            field(&scratch, "b", "correct")
        ),
        (json!(["b"]), json!([true]))
    );
}

#[test]
fn mmmu_pro_sends_the_pictures_of_its_parquet() {
    let endpoint = Endpoint::start(|_| Response::text(r"\boxed{B}"));
    let scratch = with_config(&endpoint, &config("mmmu_pro"));
    let path = "data/benchmarks/mmmu_pro/standard (10 options)/test-00000-of-00001.parquet";
    scratch.write(path, include_bytes!("../fixtures/pictures.parquet"));
    for _ in 0..2 {
        scratch.run(["run", "c.yaml"]).success();
        assert_eq!(scratch.metrics()["accuracy"], 0.5);
    }
    let mut calls = endpoint.calls();
    calls.sort_by_key(|call| call.attachments().len());
    assert_eq!(
        Vec::from_iter(calls.iter().map(|call| call.attachments().len())),
        [1, 2]
    );
    assert!(
        calls[0].user.contains("(A) it's red\n(B) $\\pi$, blue"),
        "{}",
        calls[0].user
    );
    assert!(calls[0].attachments()[0].bytes.starts_with(b"\x89PNG"));
}

#[test]
fn a_data_set_is_downloaded_once_and_whole() {
    let (endpoint, hub, storage) = (
        Endpoint::start(solver),
        Endpoint::labelling(""),
        Endpoint::labelling(""),
    );
    let stored = storage.origin();
    hub.intercept(move |request| {
        let files = [
            "README.md",
            "I/train-00000.jsonl",
            "I/test-00000.jsonl",
            "I/test-00001.jsonl",
            "II/test-00000.jsonl",
        ];
        Some(match request.path.strip_prefix("/datasets/org/aime/resolve/abc/") {
            _ if request.header("authorization") != Some("Bearer hf_canary") => Response::error(401, "gated"),
            Some(file) => Response::raw(302, "").header("location", format!("{stored}/{file}")),
            None if request.path == "/api/datasets/org/aime" => Response::json(
                200,
                &json!({"sha": "abc", "siblings": files.map(|name| json!({"rfilename": name}))}),
            ),
            None => Response::error(404, "no"),
        })
    });
    storage.intercept(|request| {
        let row = Response::raw(
            200,
            json!({"problem": request.path, "answer": 42}).to_string(),
        );
        Some(if request.path.starts_with("/II/") {
            row.cut()
        } else {
            row
        })
    });
    let mut scratch = with_config(
        &endpoint,
        &config("{name: aime, config: {dataset: org/aime, subset: I, split: test}}"),
    );
    scratch
        .env("HF_ENDPOINT", hub.origin())
        .run(["run", "c.yaml"])
        .exits(1)
        .stderr_has("HF_TOKEN");
    scratch
        .env("HF_TOKEN", "hf_canary")
        .run(["run", "c.yaml", "-o", "benchmark.config.subset=II"])
        .exits(1);
    assert!(
        !scratch
            .files()
            .iter()
            .any(|file| file.contains("benchmarks/")),
        "{:?}",
        scratch.files()
    );

    scratch.run(["run", "c.yaml"]).success().lacks("hf_canary");
    assert_eq!(
        field(&scratch, "b", "problem"),
        json!(["/I/test-00000.jsonl", "/I/test-00001.jsonl"])
    );
    assert!(
        storage
            .requests()
            .iter()
            .all(|request| request.header("authorization").is_none())
    );
    let asked = hub.requests().len();
    scratch.run(["run", "c.yaml", "--redo-all"]).success();
    assert_eq!(hub.requests().len(), asked);
}

#[test]
fn a_table_holds_problems_or_texts_to_label() {
    let endpoint = Endpoint::start(|call| {
        if call.system.contains("boxed") {
            solver(call)
        } else {
            Response::label("SPAM")
        }
    });
    let scratch = with_config(
        &endpoint,
        &(config("{name: table, config: {path: t.csv}}") + "scorer: exact_match"),
    );
    let own_columns = "benchmark.config.columns={problem: q, answer: a}";
    for (table, flags) in [
        ("category,question,answer\nsums,6*7,42\n", &[][..]),
        ("q,a,note\n6*7,42,x\n", &["-o", own_columns]),
        ("text,label\nBuy now,spam\n", &[]),
    ] {
        scratch.write("t.csv", table);
        scratch
            .run([&["run", "c.yaml", "--redo-all"], flags].concat())
            .success();
        assert_eq!(field(&scratch, "b", "correct"), json!([true]), "{table}");
    }
}
