//! A run whose `--output` is a workbook, JSON Lines, Parquet or standard output.

use labelmill_endpoint::{Endpoint, Response};
use labelmill_tables::{Row, Table};
use serde_json::{Value, json};

use crate::support::{Scratch, words};

const ROWS: &str = "ID,text,truth\n007,=1+1,NOUN\n2,b,VERB\n3,c,NOUN\n";

fn prepared() -> (Scratch, Endpoint) {
    let scratch = Scratch::new();
    scratch.write("in.csv", ROWS);
    (scratch, Endpoint::start(|_| Response::label("NOUN")))
}

fn to(output: &str) -> Vec<String> {
    words(&format!(
        "--input in.csv --no-confusion_heatmap --output {output}"
    ))
}

#[test]
fn each_format_is_written_resumed_and_read_back() {
    for output in ["in.xlsx", "in.jsonl", "in.parquet"] {
        let (scratch, endpoint) = prepared();
        let resume = format!("--resume --output {output}");
        let stopped = scratch.run_against(&endpoint, to(&format!("{output} --max_new 1")));
        stopped.success().stderr_has(&resume);
        scratch
            .run_against(&endpoint, to(output))
            .exits(1)
            .stderr_has(&resume);
        scratch.run(words(&resume)).success();
        scratch
            .run(["status", output])
            .success()
            .stdout_has("finished");
        assert_eq!(
            (endpoint.count(), scratch.read("in.csv")),
            (3, ROWS.to_owned())
        );
        let report = scratch
            .run(["report", output, "--format", "json"])
            .success()
            .json();
        assert_eq!(report["accuracy"], 2.0 / 3.0, "{output}");
    }
}

#[test]
fn json_lines_have_numbers_as_numbers_and_text_as_typed() {
    let (scratch, endpoint) = prepared();
    scratch.run_against(&endpoint, to("out.jsonl")).success();
    let rows: Vec<Value> = scratch.records("out.jsonl");
    assert_eq!(
        json!([rows[0]["ID"], rows[0]["text"], rows[0]["prediction"]]),
        json!(["007", "=1+1", "NOUN"])
    );
    assert!(rows[0]["confidence"].is_f64() && rows[0]["totalTokens"].is_u64());
}

#[test]
fn no_input_and_no_edit_is_written_over() {
    let (scratch, endpoint) = prepared();
    scratch.write("mine.jsonl", "{\"text\": \"a\"}\n");
    scratch
        .run_against(&endpoint, to("mine.jsonl"))
        .exits(1)
        .stderr_has("--overwrite");
    scratch
        .run_against(
            &endpoint,
            words("--input mine.jsonl --output mine.jsonl --overwrite"),
        )
        .exits(1)
        .stderr_has("another --output");
    scratch
        .run_against(&endpoint, to("out.xlsx --shard 1/2"))
        .exits(2);
    assert_eq!(endpoint.count(), 0);

    scratch.run_against(&endpoint, to("out.jsonl")).success();
    scratch.write("out.jsonl", "edited");
    scratch
        .run(words("--resume --output out.jsonl"))
        .exits(1)
        .stderr_has("rename it");
    assert_eq!(scratch.read("out.jsonl"), "edited");
}

#[test]
fn a_run_with_no_rows_exports_nothing() {
    let (scratch, _) = prepared();
    let endpoint = Endpoint::start(|_| Response::error(401, "wrong key"));
    scratch.run_against(&endpoint, to("out.jsonl")).exits(1);
    assert!(!scratch.exists("out.jsonl"));
}

#[test]
fn a_hyphen_is_standard_output() {
    let (scratch, endpoint) = prepared();
    let piped = scratch
        .run_against(&endpoint, to("-"))
        .success()
        .stderr_has("Accuracy");
    assert!(piped.stdout.starts_with("ID"), "{}", piped.stdout);
    assert_eq!(piped.stdout.lines().count(), 4);
    assert!(scratch.read(scratch.output()).ends_with(&piped.stdout) && !scratch.exists("-"));
    scratch
        .run_against(&endpoint, to("- --format json"))
        .exits(2);
}

#[test]
fn parquet_holds_several_labels_as_a_list() {
    let (scratch, _) = prepared();
    scratch.write(
        "cb.yaml",
        "questions:\n  - {name: tags, type: many, labels: [x, y]}\n",
    );
    let endpoint = Endpoint::start(|call| {
        let tags = if call.text() == "b" {
            json!([])
        } else {
            json!(["x", "y"])
        };
        Response::text(
            json!({"tags": tags, "tags_confidence": 0.5, "explanation": "e"}).to_string(),
        )
    });
    scratch
        .run_against(&endpoint, to("out.parquet --codebook cb.yaml"))
        .success();
    let mut table = Table::open(scratch.path("out.parquet"), &Default::default()).unwrap();
    let (column, mut row) = (table.column("tags_prediction").unwrap(), Row::default());
    for expected in [r#"["x","y"]"#, "[]", r#"["x","y"]"#] {
        assert!(table.read(&mut row).unwrap());
        assert_eq!(row.get(column), expected);
    }
}

#[test]
fn an_export_that_is_the_only_copy_is_not_replaced() {
    let (scratch, endpoint) = prepared();
    scratch.run_against(&endpoint, to("out.jsonl")).success();
    for file in ["out_jsonl.csv", "out_jsonl.log"] {
        std::fs::remove_file(scratch.path(file)).unwrap();
    }
    let again = scratch.run_against(&endpoint, to("out.jsonl"));
    again.exits(1).stderr_has("--overwrite");
    assert_eq!(endpoint.count(), 3);
}
