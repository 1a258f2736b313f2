//! What the model is shown, and what is made of its replies.

use labelmill_endpoint::{Endpoint, Finish, Response};
use serde_json::json;

use crate::support::{Scratch, span_table};

/// A text task whose rows have these texts and the gold label `NOUN`.
fn texts(texts: &[&str]) -> Scratch {
    let scratch = Scratch::new();
    scratch.write(
        "in.csv",
        texts.iter().fold("text,label\n".to_owned(), |csv, text| {
            csv + text + ",NOUN\n"
        }),
    );
    scratch
}

fn column(scratch: &Scratch, name: &str) -> Vec<String> {
    scratch.column(scratch.output(), name)
}

#[test]
fn an_answer_in_any_shape_is_paid_for_once() {
    const SHAPES: [&str; 9] = [
        r#"{"label":"NOUN","explanation":"not </think> yet"}"#,
        r#"<think>{"label":"VERB"}? no</think>{"label":"NOUN"}"#,
        r#"{"label":"VERB"}? no</think>{"label":"NOUN"}"#,
        "Here you are:\n```json\n{\"Label\": \"noun.\",}\n```\nAnything else?",
        r#"[{"label":"NOUN"}]"#,
        "{\"explanation\":\"one\ntwo \\x \\ud83d\",\"label\":\"NOUN\"}",
        r#"{"label":"NOUN","explanation":"it is cut he"#,
        "Noun",
        r#"{"label":"NOUN"} {"label":"noun"}"#,
    ];
    let endpoint =
        Endpoint::start(|call| Response::text(SHAPES[call.text().parse::<usize>().unwrap()]));
    let scratch = texts(&["0", "1", "2", "3", "4", "5", "6", "7", "8"]);
    scratch
        .run_against(&endpoint, ["--input", "in.csv", "--label_set", "NOUN,VERB"])
        .success();
    assert_eq!(column(&scratch, "prediction"), ["NOUN"; SHAPES.len()]);
    assert_eq!(endpoint.count(), SHAPES.len());
    assert_eq!(column(&scratch, "explanation")[0], "not </think> yet");
    assert_eq!(column(&scratch, "explanation")[5], "one\ntwo \\x \u{fffd}");
}

#[test]
fn a_reply_without_an_answer_is_asked_again_and_then_named() {
    let endpoint = Endpoint::start(|call| match call.text() {
        "null" => Response::text(r#"{"label":null}"#),
        "list" => Response::text(r#"{"label":["NOUN","VERB"]}"#),
        "two" => Response::text(r#"{"label":"NOUN"} or {"label":"VERB"}"#),
        "cut" => Response::text(r#"{"label":"NO"#).finish(Finish::Length),
        _ => Response::text("{\"a\":".repeat(50_000)),
    });
    let scratch = texts(&["null", "list", "two", "cut", "deep"]);
    scratch
        .run_against(
            &endpoint,
            [
                "--input",
                "in.csv",
                "--max_retries",
                "2",
                "--retry_delay",
                "0",
            ],
        )
        .success();
    assert_eq!(column(&scratch, "prediction"), ["unclassified"; 5]);
    let causes = [
        "empty_label",
        "invalid_label",
        "parse_error",
        "truncation",
        "parse_error",
    ];
    assert_eq!(
        column(&scratch, "validatorStatus"),
        causes.map(|cause| format!("accepted_after_{cause}"))
    );
    assert_eq!(endpoint.count(), 10);
    assert!(
        endpoint
            .calls()
            .iter()
            .any(|call| call.text() == "two" && call.follow_ups.len() == 1)
    );
}

#[test]
fn reasoning_that_uses_up_the_budget_fails_only_its_row() {
    let endpoint = Endpoint::start(|call| match call.text() {
        "b" => Response::empty().thinking("hmm", 20).finish(Finish::Length),
        _ => Response::label("NOUN"),
    });
    let scratch = texts(&["a", "b", "c"]);
    scratch
        .run_against(&endpoint, ["--input", "in.csv", "--retry_delay", "0"])
        .success();
    assert_eq!(
        column(&scratch, "prediction"),
        ["NOUN", "unclassified", "NOUN"]
    );
    assert_eq!(
        column(&scratch, "validatorStatus")[1],
        "accepted_after_truncation"
    );
    assert!(column(&scratch, "validatorReason")[1].contains("--max_output_tokens"));
    assert_eq!(column(&scratch, "totalTokens")[1], "120");
    assert_eq!(
        scratch.metrics()["token_usage_totals"]["input_tokens_total"],
        100 * endpoint.count()
    );
}

#[test]
fn an_answer_off_the_list_is_never_the_label() {
    let endpoint = Endpoint::start(|call| match (call.text(), call.attempt) {
        ("a", 2) => Response::label("NOUN"),
        _ => Response::label("thing"),
    });
    let scratch = texts(&["a", "b"]);
    let flags = [
        "--input",
        "in.csv",
        "--label_set",
        "NOUN,VERB",
        "--prompt_log_detail",
        "compact",
    ];
    scratch.run_against(&endpoint, flags).success();
    assert_eq!(column(&scratch, "prediction"), ["NOUN", "unclassified"]);
    assert_eq!(
        column(&scratch, "validatorStatus"),
        ["", "accepted_after_invalid_label"]
    );
    assert!(scratch.read(scratch.log_path()).contains("thing"));
    assert!(
        endpoint.calls().last().unwrap().follow_ups[0]
            .1
            .contains("\"thing\"")
    );
}

#[test]
fn a_label_set_comes_from_a_list_a_codebook_or_the_gold_labels() {
    for (label_set, named) in [
        ("NOUN, VERB", "\"VERB\""),
        ("@book.txt", "names an action"),
        ("truth", "\"VERB\""),
    ] {
        let endpoint = Endpoint::start(|_| Response::label("verb."));
        let scratch = Scratch::new();
        scratch.write("in.csv", span_table(2));
        let book = "\u{feff}NOUN\r\nVERB\tnames an action\r\n";
        scratch.write(
            "book.txt",
            book.encode_utf16()
                .flat_map(u16::to_le_bytes)
                .collect::<Vec<u8>>(),
        );
        scratch
            .run_against(&endpoint, ["--input", "in.csv", "--label_set", label_set])
            .success();
        assert_eq!(column(&scratch, "prediction"), ["VERB"; 2]);
        let call = &endpoint.calls()[0];
        let format = &call.body["response_format"]["json_schema"];
        assert_eq!(
            format["schema"]["properties"]["label"]["enum"],
            json!(["NOUN", "VERB", "unclassified"])
        );
        assert!(
            format["strict"] == true && call.user.contains(named),
            "{}",
            call.user
        );
    }
}

#[test]
fn a_doubtful_confidence_is_blank_and_counted() {
    let endpoint = Endpoint::start(|call| match call.text() {
        "absent" => Response::label("NOUN").without("confidence"),
        text => {
            Response::label("NOUN").confidence(serde_json::from_str(text).unwrap_or(json!(text)))
        }
    });
    let scratch = texts(&["absent", "high", "-0.2", "250", "85%"]);
    scratch
        .run_against(&endpoint, ["--input", "in.csv"])
        .success();
    assert_eq!(column(&scratch, "prediction"), ["NOUN"; 5]);
    assert_eq!(column(&scratch, "confidence"), ["", "", "", "", "0.8500"]);
    assert_eq!(scratch.metrics()["calibration_metrics"]["sample_count"], 1);
    assert_eq!(scratch.metrics()["confidence"]["blank_count"], 4);
}

#[test]
fn the_label_logprob_survives_split_characters_and_a_dropped_fence() {
    let endpoint = Endpoint::start(|call| {
        let halves: [&[u8]; 2] = if call.text() == "bytes" {
            [b"\xc5", b"\xaf"]
        } else {
            ["\u{fffd}".as_bytes(); 2]
        };
        let label = [b"k", halves[0], halves[1], b"\xc5", b"\x88"].map(|bytes| (bytes, -0.1));
        let tokens = [
            &[(&b"```json\n{\"label\": \""[..], -7.0)][..],
            &label,
            &[(b"\"}\n```", -7.0)],
        ]
        .concat();
        Response::text(r#"{"label": "kůň"}"#).tokens(tokens)
    });
    let scratch = texts(&["bytes", "none"]);
    scratch
        .run_against(&endpoint, ["--input", "in.csv", "--logprobs"])
        .success();
    assert_eq!(column(&scratch, "prediction"), ["kůň"; 2]);
    assert_eq!(column(&scratch, "labelLogProb"), ["-0.500000", ""]);
    assert_eq!(column(&scratch, "labelProbability"), ["0.606531", ""]);
}

#[test]
fn a_bad_echo_is_asked_again_and_at_last_costs_the_confidence() {
    let endpoint = Endpoint::start(|call| match (call.text(), call.attempt) {
        ("word1", 1) => Response::label("VERB").without("node_echo"),
        ("word2", _) => Response::label("VERB").field("node_echo", "other"),
        _ => Response::label("NOUN"),
    });
    let scratch = Scratch::new();
    scratch.write("in.csv", span_table(2));
    scratch
        .run_against(&endpoint, ["--input", "in.csv", "--max_retries", "5"])
        .success();
    assert_eq!(column(&scratch, "prediction"), ["NOUN", "VERB"]);
    assert_eq!(column(&scratch, "confidence"), ["0.9000", ""]);
    assert_eq!(column(&scratch, "validatorStatus"), ["", ""]);
    assert_eq!(endpoint.count(), 2 + 3);
}

#[test]
fn the_prompt_flags_shape_the_request() {
    let run = |flags: &[&str]| {
        let endpoint = Endpoint::start(|_| Response::label("VERB").field("explanation", "why"));
        let scratch = Scratch::new();
        scratch.write(
            "in.csv",
            "ID;leftContext;node;rightContext;truth;note\n1;She;⟦gave⟧ it up;.;GOLD;private\n",
        );
        scratch
            .run_against(&endpoint, [&["--input", "in.csv"], flags].concat())
            .success();
        let call = endpoint.calls().remove(0);
        assert!(!call.user.contains("GOLD") && !call.user.contains("private"));
        assert!(call.body["response_format"].is_null());
        (call, scratch.rows(scratch.output()).remove(0))
    };
    let (call, row) = run(&["--system_prompt", r"Tag it.\nBriefly.", "--enable_cot"]);
    assert!(call.system.starts_with("Tag it.\nBriefly.\n\n") && call.user.contains("step by step"));
    assert_eq!(call.rows[0].json["marked_example"], "She ⟦gave⟧ it up .");
    assert_eq!(
        [&row["nodeEcho"], &row["spanSource"], &row["explanation"]],
        ["gave", "marked_subspan", "why"]
    );

    let (call, row) = run(&[
        "--prompt_layout",
        "compact",
        "--no_explanation",
        "--cache_pad_target_tokens",
        "1024",
    ]);
    assert!(
        call.user
            .ends_with(r#""classification_target":{"focus":"marked_subspan","text":"gave"}}"#)
    );
    assert!(!call.user.contains("explanation") && row["explanation"].is_empty());
    assert!(call.system.len() + call.user.len() > 4 * 1024);
}

#[test]
fn few_shot_rows_never_give_a_row_away() {
    let shown = |flags: &[&str]| {
        let endpoint = Endpoint::start(|_| Response::label("A"));
        let scratch = Scratch::new();
        scratch.write("in.csv", "text,label\nant,A\nbee,A\ncat,A\ndog,B\nant,\n");
        scratch.write("other.csv", "text,label\nelk,A\ndog,B\nfox,B\n");
        let common = [
            "--input",
            "in.csv",
            "--few_shot_examples",
            "2",
            "--prompt_layout",
            "compact",
            "--threads",
            "1",
        ];
        scratch
            .run_against(&endpoint, [&common, flags].concat())
            .success();
        let demos = |user: &str| {
            let array = user.lines().find(|line| line.starts_with('[')).unwrap();
            let demos: Vec<serde_json::Value> = serde_json::from_str(array).unwrap();
            demos
                .iter()
                .map(|demo| demo["text"].as_str().unwrap())
                .collect::<Vec<_>>()
                .join(" ")
        };
        endpoint
            .calls()
            .iter()
            .map(|call| demos(&call.user))
            .collect::<Vec<_>>()
    };
    assert_eq!(
        shown(&[]),
        ["cat bee", "ant cat", "ant bee", "ant bee", "cat bee"]
    );
    assert_eq!(
        shown(&["--few_shot_balanced"]),
        ["bee dog", "ant dog", "ant dog", "ant bee", "bee dog"]
    );
    assert_eq!(
        shown(&["--few_shot_file", "other.csv"]),
        ["elk dog", "elk dog", "elk dog", "elk fox", "elk dog"]
    );
}
