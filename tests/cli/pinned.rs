//! What must not move by accident: the bytes of requests and outputs, and the keys and values of results.
//!
//! A changed request changes users' results, and can empty their caches. Where that is meant, run these
//! tests with `LABELMILL_UPDATE_SNAPSHOTS=1`, read the difference, and say so in the changelog.

use std::fmt::Write as _;
use std::fs;

use labelmill_endpoint::{Call, Endpoint, Response};
use serde_json::Value;

use crate::support::{Scratch, fixture, words};

/// The flags that choose each dialect.
pub const DIALECTS: [(&str, &str); 5] = [
    ("compatible", "--provider mock"),
    ("chat", "--provider openai"),
    ("responses", "--provider openai --dialect responses"),
    ("anthropic", "--provider anthropic"),
    ("gemini", "--provider google"),
];

/// Keys whose values follow the clock, the port or the machine.
const VOLATILE: [&str; 13] = [
    "api_base_url",
    "base_url",
    "chat_completions_endpoint",
    "elapsed_human",
    "elapsed_seconds",
    "fingerprint",
    "first_prompt_timestamp",
    "generated_at",
    "last_prompt_timestamp",
    "latency_seconds",
    "overall_time_human",
    "overall_time_seconds",
    "rows_per_second",
];

/// A scratch folder with `texts.csv` and `spans.csv`.
pub fn with_tables() -> Scratch {
    let scratch = Scratch::new();
    for table in ["texts.csv", "spans.csv"] {
        scratch.copy(&fixture("pinned").join(table), table);
    }
    scratch
}

/// Answers by the row alone: right for most, wrong for one, and one at its second attempt.
pub fn answer(call: &Call) -> Response {
    let label = |text: &str| match text {
        "Slow but sure" if call.follow_ups.is_empty() && !call.packed => "so-so",
        "Broke in a day" | "=2+3 is what I paid" | "Never again" | "bark" => "bad",
        _ => "good",
    };
    let confidence = 0.5 + (call.text().len() % 5) as f64 / 10.0;
    Response::labels(call.rows.iter().map(|row| label(&row.text)))
        .confidence(confidence)
        .usage(100, 20)
}

/// The snapshot of this name, having written `fresh` to it if that was asked for.
fn snapshot(name: &str, fresh: &str) -> String {
    let path = fixture("pinned").join(name);
    if std::env::var_os("LABELMILL_UPDATE_SNAPSHOTS").is_some() {
        fs::write(&path, fresh).unwrap();
    }
    fs::read_to_string(path).unwrap()
}

#[track_caller]
fn assert_same_bytes(name: &str, fresh: &str) {
    let pinned = snapshot(name, fresh);
    for (number, (fresh, pinned)) in fresh.lines().zip(pinned.lines()).enumerate() {
        assert_eq!(fresh, pinned, "line {} of {name}", number + 1);
    }
    assert_eq!(fresh, pinned, "{name}");
}

/// Every pinned key must keep its value. New keys are welcome.
#[track_caller]
fn assert_keeps_keys(name: &str, mut fresh: Value) {
    blank_volatile(&mut fresh);
    let pinned = serde_json::from_str(&snapshot(name, &format!("{fresh:#}\n"))).unwrap();
    let mut changes = Vec::new();
    list_changes(&pinned, Some(&fresh), "", &mut changes);
    assert!(changes.is_empty(), "{name}:\n{}", changes.join("\n"));
}

fn blank_volatile(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(blank_volatile),
        Value::Object(fields) => {
            for (key, value) in fields {
                if VOLATILE.contains(&key.as_str()) {
                    *value = "volatile".into();
                } else {
                    blank_volatile(value);
                }
            }
        }
        _ => {}
    }
}

fn list_changes(pinned: &Value, fresh: Option<&Value>, path: &str, changes: &mut Vec<String>) {
    // The last digits of a float differ between systems' maths libraries.
    let is_close = |a: &Value, b: &Value| {
        a.is_f64() && b.is_f64() && (a.as_f64().unwrap() - b.as_f64().unwrap()).abs() < 1e-12
    };
    match (pinned, fresh) {
        (Value::Object(pinned), Some(Value::Object(fresh))) => {
            for (key, value) in pinned {
                list_changes(value, fresh.get(key), &format!("{path}/{key}"), changes);
            }
        }
        (Value::Array(pinned), Some(Value::Array(fresh))) if pinned.len() == fresh.len() => {
            for (index, value) in pinned.iter().enumerate() {
                list_changes(value, fresh.get(index), &format!("{path}/{index}"), changes);
            }
        }
        (_, Some(fresh)) if fresh == pinned || is_close(fresh, pinned) => {}
        (_, Some(fresh)) => changes.push(format!("{path} was {pinned}, and is {fresh}")),
        (_, None) => changes.push(format!("{path} is gone")),
    }
}

fn label(scratch: &Scratch, endpoint: &Endpoint, flags: &str) {
    let line = format!("{flags} --no_auth --threads 1 --retry_delay 0 --no-confusion_heatmap");
    scratch.run_against(endpoint, words(&line)).success();
}

#[test]
fn requests_keep_their_bytes_in_every_dialect() {
    let cases = [
        "--input texts.csv --limit 2 --label_set good,bad --system_prompt Judge.",
        "--input texts.csv --limit 1 --label_set truth --few_shot_examples 2 --enable_cot",
        "--input texts.csv --limit 3 --label_set good,bad --prompt_batch_size 3",
        "--input spans.csv --limit 1 --temperature 0 --max_output_tokens 300 --seed 7",
        "--input spans.csv --limit 1 --prompt_layout compact --no_explanation",
    ];
    for (dialect, connection) in DIALECTS {
        let mut sent = String::new();
        for case in cases {
            let (scratch, endpoint) = (with_tables(), Endpoint::start(answer));
            label(
                &scratch,
                &endpoint,
                &format!("{case} {connection} --no_metrics"),
            );
            writeln!(sent, "# {case}").unwrap();
            let calls = endpoint.calls();
            for call in &calls {
                let body = String::from_utf8_lossy(&call.request.bytes);
                writeln!(sent, "{} {body}", call.request.path).unwrap();
            }
        }
        assert_same_bytes(&format!("requests-{dialect}.txt"), &sent);
    }
}

#[test]
fn outputs_keep_their_bytes_and_metrics_their_keys() {
    for (name, flags) in [
        (
            "texts",
            "--input texts.csv --label_set good,bad --group_by shop --price 1,2",
        ),
        (
            "samples",
            "--input texts.csv --label_set good,bad --num_samples 2 --cluster_by shop",
        ),
        ("spans", "--input spans.csv --temperature 0 --tags demo"),
    ] {
        let (scratch, endpoint) = (with_tables(), Endpoint::start(answer));
        label(&scratch, &endpoint, &format!("{flags} --output out.csv"));
        assert_same_bytes(&format!("{name}-output.csv"), &scratch.read("out.csv"));
        assert_keeps_keys(&format!("{name}-metrics.json"), scratch.metrics());
    }
}

#[test]
fn report_and_compare_keep_their_keys() {
    let scratch = with_tables();
    let flags = "--input texts.csv --label_set good,bad";
    let (varied, constant) = (Endpoint::start(answer), Endpoint::labelling("good"));
    label(&scratch, &varied, &format!("{flags} --output a.csv"));
    label(
        &scratch,
        &constant,
        &format!("{flags} --output b.csv --model n"),
    );
    for (name, command) in [
        ("report", "report a.csv"),
        ("compare", "compare a.csv b.csv"),
    ] {
        let printed = scratch.run(words(&format!("{command} --format json")));
        assert_keeps_keys(&format!("{name}.json"), printed.success().json());
    }
}
