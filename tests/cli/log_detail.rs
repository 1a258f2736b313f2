//! The standard log tells all that a full one does.

use std::collections::HashMap;

use labelmill_endpoint::{Endpoint, Response};
use serde_json::{Value, json};

use crate::support::{Scratch, quickly, row_number, with_rows};

fn label(flags: &str) -> Scratch {
    let endpoint = Endpoint::start(|call| match (row_number(call), call.attempt) {
        (3, 1) => Response::text("no JSON"),
        (4, 1) => Response::error(503, "busy"),
        (5, _) => Response::label("NOUN").cached(40, 0),
        _ => Response::label("NOUN"),
    });
    let scratch = with_rows(8);
    let flags = format!("--threads 1 --few_shot_examples 2 {flags}");
    scratch.run_against(&endpoint, quickly(&flags)).success();
    scratch
}

/// By row, the messages and the reply of each attempt, by the rule of `docs/log-format.md`.
fn exchanges(scratch: &Scratch) -> HashMap<String, Vec<Value>> {
    let (mut prompts, mut rows) = (HashMap::new(), HashMap::new());
    for record in scratch.log() {
        if record["record_type"] == "prompt" {
            prompts.insert(record["prompt"].to_string(), record);
        } else if let Some(attempts) = record["attempts"].as_array() {
            let exchange = |attempt: &Value| {
                let text = |value: &Value| value.as_str().unwrap().to_owned();
                let messages = match prompts.get(&attempt["prompt"].to_string()) {
                    Some(prompt) => json!([
                        {"role": "system", "content": prompt["system"]},
                        {"role": "user", "content": text(&prompt["prefix"]) + &text(&attempt["row"])},
                    ]),
                    None => attempt["request"].clone(),
                };
                let response = &attempt["response"];
                json!([
                    messages,
                    response["text"],
                    response["total_tokens"],
                    attempt["error"]
                ])
            };
            rows.insert(
                record["example_id"].to_string(),
                attempts.iter().map(exchange).collect(),
            );
        }
    }
    rows
}

/// The totals as a reader sums them from the records, with no checkpoint to help.
fn summed_again(scratch: &Scratch) -> Value {
    let records = scratch.log().into_iter();
    let kept = records.filter(|record| record["record_type"] != "checkpoint");
    let lines: Vec<String> = kept.map(|record| format!("{record}\n")).collect();
    scratch.write(scratch.log_path(), lines.concat());
    let rescore = [
        "--metrics_only",
        "--input",
        "out.csv",
        "--no-confusion_heatmap",
    ];
    scratch.run(rescore).success();
    totals(scratch)
}

fn totals(scratch: &Scratch) -> Value {
    let metrics = scratch.metrics();
    let controls = &metrics["request_control_summary"];
    json!([
        metrics["token_usage_totals"],
        metrics["usage_metadata_summary"],
        controls["attempts_with_control_telemetry"],
        metrics["served_models"],
    ])
}

#[test]
fn a_standard_log_gives_the_messages_and_totals_of_a_full_one() {
    let (standard, full) = (label(""), label("--prompt_log_detail full"));
    assert_eq!(exchanges(&full).len(), 8);
    assert_eq!(exchanges(&standard), exchanges(&full));
    assert_eq!(totals(&standard), totals(&full));
    assert_eq!(summed_again(&standard), totals(&full));
    let size = |scratch: &Scratch| {
        let results = scratch
            .log()
            .into_iter()
            .filter(|record| record["attempts"].is_array());
        results
            .map(|record| record.to_string().len())
            .sum::<usize>()
    };
    assert!(2 * size(&standard) < size(&full));
}
