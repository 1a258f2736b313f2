//! `--codebook`: several questions in one request.

use labelmill_endpoint::{Call, Endpoint, Gate, Response};
use serde_json::{Value, json};

use crate::support::{Scratch, quickly, resume, words};

pub const CODEBOOK: &str = "\
instructions: You are coding messages.
questions:
  - name: topic
    type: choice
    labels:
      billing: charges and refunds
      delivery: {definition: the parcel, examples: [still waiting]}
  - {name: problems, type: many, labels: [late, wrong item]}
  - {name: anger, type: scale, labels: {1: calm, 2: annoyed, 3: angry}}
  - {name: refund, type: number, min: 0, only_if: {topic: billing}}
  - {name: product, type: text, optional: true}
  - {name: evidence, type: spans, labels: [complaint]}
";

fn with_messages(rows: usize) -> Scratch {
    let scratch = Scratch::new();
    let row = |id: usize| format!("{id},{} message {id}\n", ["parcel", "bill"][id % 2]);
    let rows: String = (1..=rows).map(row).collect();
    scratch.write("in.csv", format!("ID,text\n{rows}"));
    scratch.write("cb.yaml", CODEBOOK);
    scratch
}

fn answers(text: &str) -> Value {
    json!({
        "topic": if text.starts_with("bill") { "billing" } else { "delivery" }, "topic_confidence": 0.9,
        "problems": ["wrong item", "late"], "problems_confidence": 0.8, "anger": 2, "anger_confidence": 0.7,
        "refund": 20.5, "refund_confidence": 0.9, "product": null, "product_confidence": 0.9,
        "evidence": [{"quote": "message", "label": "complaint"}], "evidence_confidence": 0.9,
        "explanation": "because",
    })
}

fn reply(call: &Call) -> Response {
    if !call.packed {
        return Response::text(answers(call.text()).to_string());
    }
    let part = |row: &labelmill_endpoint::Row| {
        let mut part = answers(&row.text);
        part["example_id"] = row.example_id.clone().unwrap();
        part
    };
    let results: Vec<Value> = call.rows.iter().map(part).collect();
    Response::text(json!({ "results": results }).to_string())
}

fn coded(more: &str) -> Vec<String> {
    quickly(&format!("--codebook cb.yaml {more}"))
}

#[test]
fn all_six_types_are_asked_in_one_request_and_get_their_columns() {
    let (scratch, endpoint) = (with_messages(2), Endpoint::start(reply));
    scratch.run_against(&endpoint, coded("")).success();
    let span = |start| {
        format!(
            r#""[{{""start"":{start},""end"":{},""label"":""complaint"",""quote"":""message""}}]""#,
            start + 7
        )
    };
    let expected = [
        "\u{feff}ID,text,topic_prediction,topic_confidence,problems_prediction,problems_confidence,anger_prediction,\
         anger_confidence,refund_prediction,refund_confidence,product_prediction,product_confidence,\
         evidence_prediction,evidence_confidence,explanation,validatorStatus".to_owned(),
        format!("1,bill message 1,billing,0.9000,late;wrong item,0.8000,2,0.7000,20.5,0.9000,,0.9000,{},0.9000,because,accept", span(5)),
        format!("2,parcel message 2,delivery,0.9000,late;wrong item,0.8000,2,0.7000,,,,0.9000,{},0.9000,because,accept", span(7)),
    ];
    assert_eq!(
        scratch.read("out.csv").lines().collect::<Vec<_>>(),
        expected
    );
    assert_eq!(endpoint.count(), 2);
    let schema = &endpoint.calls()[0].body["response_format"]["json_schema"]["schema"];
    assert_eq!(schema["properties"]["anger"]["enum"], json!([1, 2, 3]));
    assert_eq!(schema["required"].as_array().unwrap().len(), 13);
}

#[test]
fn packs_the_cache_and_batch_jobs_give_the_same_output() {
    let (scratch, endpoint) = (with_messages(4), Endpoint::start(reply));
    scratch
        .run_against(&endpoint, coded("--response_cache c.db"))
        .success();
    let plain = scratch.read("out.csv");
    for (flags, calls) in [
        ("--response_cache c.db", 4),
        ("--prompt_batch_size 4", 5),
        ("--batch_api", 9),
    ] {
        scratch
            .run_against(&endpoint, coded(&format!("--overwrite {flags}")))
            .success();
        assert_eq!(
            (scratch.read("out.csv"), endpoint.count()),
            (plain.clone(), calls),
            "{flags}"
        );
    }
}

#[test]
fn a_bad_answer_is_named_in_the_follow_up_and_the_good_ones_stay() {
    let endpoint = Endpoint::start(|call| {
        let mut given = answers(call.text());
        if call.attempt == 1 || call.text().ends_with('2') {
            given["anger"] = json!(9);
        } else {
            given["topic"] = json!("delivery");
        }
        Response::text(given.to_string())
    });
    let scratch = with_messages(2);
    scratch.run_against(&endpoint, coded("")).success();
    assert_eq!(
        scratch.column("out.csv", "topic_prediction"),
        ["billing", "delivery"]
    );
    assert_eq!(scratch.column("out.csv", "anger_prediction"), ["2", ""]);
    assert_eq!(
        scratch.column("out.csv", "validatorStatus"),
        ["accept", "accepted_after_invalid_label"]
    );
    let last = endpoint.calls().pop().unwrap().body.to_string();
    assert!(
        last.contains("is not one of its labels") && !last.contains("topic"),
        "{last}"
    );
}

#[test]
fn a_killed_run_resumes_to_the_same_output_also_without_its_csv() {
    let (scratch, gate) = (with_messages(6), Gate::new());
    let held = gate.clone();
    let endpoint = Endpoint::start(move |call| match call.number {
        4 => reply(call).gate(&held),
        _ => reply(call),
    });
    let run = scratch.spawn_against(&endpoint, coded("--threads 1"));
    endpoint.wait_for_calls(4);
    run.kill();
    gate.open();
    scratch.run(resume("")).success();
    let whole = scratch.read("out.csv");
    assert_eq!((scratch.rows("out.csv").len(), endpoint.count()), (6, 7));
    std::fs::remove_file(scratch.path("out.csv")).unwrap();
    scratch.run(resume("")).success();
    assert_eq!((scratch.read("out.csv"), endpoint.count()), (whole, 7));
}

#[test]
fn a_dry_run_shows_and_counts_only_the_changed_question() {
    let (scratch, endpoint) = (with_messages(4), Endpoint::start(reply));
    let packed = coded("--prompt_batch_size 4");
    scratch.run_against(&endpoint, packed).success();
    scratch.write("cb.yaml", CODEBOOK.replace("min: 0", "min: 1"));
    let dry = scratch.run(resume("--dry_run --format json"));
    let dry: Value = serde_json::from_str(&dry.success().stdout).unwrap();
    scratch.run(resume("--threads 1")).success();

    let sent = &endpoint.calls()[1..];
    assert_eq!(dry["estimate"]["rows"], sent.len());
    assert_eq!(dry["request"]["user"], sent[0].user);
    let chars = sent.iter().map(|call| call.system.len() + call.user.len());
    let estimated = dry["estimate"]["input_tokens"].as_f64().unwrap();
    let ratio = 4.0 * estimated / chars.sum::<usize>() as f64;
    assert!((0.95..1.05).contains(&ratio), "{ratio}");
}

#[test]
fn only_a_changed_or_new_question_is_asked_again() {
    let scratch = with_messages(4);
    let endpoint = Endpoint::start(|call| {
        let mut given = answers(call.text());
        if call.number > 4 {
            given = json!({"topic": "delivery", "refund": 7, "polite": "no"});
        }
        Response::text(given.to_string())
    });
    scratch.run_against(&endpoint, coded("")).success();
    scratch.write("cb.yaml", CODEBOOK.replace("min: 0", "min: 1"));
    scratch
        .run(resume("--max_new 1"))
        .success()
        .stderr_has("only refund is asked again");
    scratch.run(resume("")).success();
    assert_eq!(
        scratch.column("out.csv", "refund_prediction"),
        ["7", "", "7", ""]
    );
    assert_eq!(
        endpoint.count(),
        6,
        "a row that the question does not apply to costs nothing"
    );
    assert!(!endpoint.calls()[5].user.contains("anger"));

    let added = "  - {name: polite, type: choice, labels: [yes, no]}\n";
    scratch.write("cb.yaml", CODEBOOK.replace("min: 0", "min: 1") + added);
    for _ in 0..2 {
        scratch.run(resume("")).success();
    }
    assert_eq!(scratch.column("out.csv", "polite_prediction"), ["no"; 4]);
    assert_eq!(
        scratch.column("out.csv", "topic_prediction"),
        ["billing", "delivery", "billing", "delivery"]
    );
    assert!(scratch.column("out.csv", "evidence_prediction")[0].contains(r#""quote":"message""#));
    assert_eq!(endpoint.count(), 10);
}

#[test]
fn a_spreadsheet_asks_what_the_same_yaml_asks() {
    let scratch = with_messages(1);
    scratch.write(
        "cb.csv",
        "Name;Type;Question;Label;Definition;only_if\ntopic;choice;About?;01;first\n;;;no;\nsize;Number;;;;topic: no\n",
    );
    scratch.write(
        "cb.yaml",
        "questions:\n- {name: topic, type: choice, question: About?, labels: {01: first, no: }}\n\
         - {name: size, type: number, only_if: {topic: no}}",
    );
    let endpoint = Endpoint::start(reply);
    let dry = |flags| {
        scratch
            .run_against(&endpoint, coded(flags))
            .success()
            .stdout
    };
    assert_eq!(dry("--dry_run --codebook cb.csv"), dry("--dry_run"));
    assert!(dry("--dry_run").contains("- \"01\": first\n  - \"no\"\n"));
}

#[test]
fn a_mistake_in_the_codebook_is_named_with_its_line_before_any_request() {
    let (scratch, endpoint) = (with_messages(1), Endpoint::start(reply));
    for (right, wrong, message) in [
        ("type: many", "type: multi", "line 8: \"multi\" is no type"),
        (
            "labels: [complaint]",
            "lables: [complaint]",
            "line 12: a question has no key \"lables\"; did you mean `labels`?",
        ),
        (
            "{topic: billing}",
            "{topic: bills}",
            "line 10: the question \"refund\": only_if names the label \"bills\"",
        ),
        (
            "{topic: billing}",
            "{evidence: complaint}",
            "no earlier question",
        ),
        (
            "name: anger",
            "name: Topic",
            "line 9: the question \"Topic\": its name cannot be told",
        ),
        ("[late, wrong item]", "[late, late]", "is there twice"),
    ] {
        scratch.write("cb.yaml", CODEBOOK.replace(right, wrong));
        scratch
            .run_against(&endpoint, coded(""))
            .exits(1)
            .stderr_has(message);
    }
    assert!(endpoint.count() == 0 && !scratch.exists("out.csv"));
}

#[test]
fn gold_comes_from_the_input_or_the_labels_and_reaches_only_other_rows() {
    let (scratch, endpoint) = (with_messages(0), Endpoint::start(reply));
    scratch.write(
        "in.csv",
        "ID,message,topic\n1,bill message,Billing\n2,parcel message,\n",
    );
    scratch.write(
        "gold.csv",
        "ID,anger,problems\n1,3.0,late|wrong item\n2,NA,lost\n",
    );
    let flags = "--labels gold.csv --few_shot_examples 1";
    scratch
        .run_against(&endpoint, coded(flags))
        .exits(1)
        .stderr_has("\"lost\" for problems (1 row)");
    scratch
        .run_against(
            &endpoint,
            coded(&format!("{flags} --unknown_gold skip --threads 1")),
        )
        .success();
    assert_eq!(scratch.column("out.csv", "anger"), ["3.0", "NA"]);
    let shown = r#""answers":{"topic":"billing","problems":["late","wrong item"],"anger":3}"#;
    let calls = endpoint.calls();
    assert!(!calls[0].user.contains("\"answers\"") && calls[1].user.contains(shown));
}

#[test]
fn the_baseline_answers_choice_many_and_scale() {
    let scratch = with_messages(0);
    let row = |id: usize| match id % 2 {
        0 => format!("my bill is wrong {id},billing,wrong item,3\n"),
        _ => format!("the parcel came late {id},delivery,late,1\n"),
    };
    let rows: String = (0..30).map(row).collect();
    scratch.write("in.csv", format!("text,topic,problems,anger\n{rows}"));
    scratch
        .run(coded(""))
        .exits(2)
        .stderr_has("refund is a number question");
    scratch.write(
        "cb.yaml",
        CODEBOOK.split("  - {name: refund").next().unwrap(),
    );
    scratch.run(coded("")).success();
    for name in ["topic", "problems", "anger"] {
        let predicted = scratch.column("out.csv", &format!("{name}_prediction"));
        assert_eq!(predicted, scratch.column("out.csv", name));
    }
}

#[test]
fn a_cascade_escalates_a_row_on_its_least_sure_question() {
    let endpoint = Endpoint::start(|call| {
        let mut given = answers(call.text());
        if call.text().ends_with('2') {
            given["evidence_confidence"] = json!(0.3);
        }
        Response::text(given.to_string())
    });
    let scratch = with_messages(3);
    scratch
        .run_against(
            &endpoint,
            coded("--escalate_model big --escalate_below 0.6"),
        )
        .success();
    assert_eq!(scratch.column("out.csv", "answeredBy"), ["m", "big", "m"]);
}

#[cfg(unix)]
#[test]
fn a_validator_gets_all_answers() {
    let (scratch, endpoint) = (with_messages(1), Endpoint::start(reply));
    scratch.write(
        "check.py",
        "import json, sys\nfor line in sys.stdin:\n    m = json.loads(line)\n    \
         if m['type'] == 'validate':\n        \
         print(json.dumps({'type': 'result', 'schema_version': 1, 'request_id': m['request_id'], 'action': 'accept', \
         'reason': m['prediction']['label'] + ' ' + str(m['answers']['refund'])}), flush=True)\n    \
         else:\n        print(json.dumps({'type': 'init_ok', 'schema_version': 1}), flush=True)\n",
    );
    scratch
        .run_against(&endpoint, coded("--validator_cmd check.py"))
        .success();
    assert_eq!(
        scratch.column("out.csv", "validatorReason"),
        ["billing 20.5"]
    );
}

#[test]
fn a_question_that_is_half_asked_again_gives_no_figure() {
    let scratch = with_messages(0);
    let rows: String = (1..=30)
        .map(|id| format!("{id},bill message {id},2\n"))
        .collect();
    scratch.write("in.csv", format!("ID,text,anger\n{rows}"));
    let gate = Gate::new();
    let held = gate.clone();
    let endpoint = Endpoint::start(move |call| match call.number {
        35 => reply(call).gate(&held),
        _ => reply(call),
    });
    scratch
        .run_against(&endpoint, coded("--threads 1"))
        .success();
    let scored = || {
        let report = scratch.run(words("report out.csv --format json")).success();
        report.json()["questions"]["anger"]["scored"].clone()
    };
    let estimate = || scratch.run(words("estimate out.csv --question anger"));
    scratch.write(
        "cb.yaml",
        CODEBOOK.replace("3: angry", "3: angry, 4: furious"),
    );

    let run = scratch.spawn(resume(""));
    endpoint.wait_for_calls(35);
    run.kill();
    gate.open();
    for _ in 0..2 {
        assert_eq!(scored(), 0);
        estimate().exits(1).stderr_has("anger has changed");
        scratch.run(resume("--max_new 5")).success();
        scratch.run(words("status out.csv")).stdout_has("stopped");
    }
    scratch.run(resume("--limit 20")).success();
    assert_eq!(scored(), 0);
    scratch.run(resume("--limit 30")).success();
    assert_eq!(scored(), 30);
    estimate().success();
}

#[test]
fn a_question_that_always_fails_costs_no_other_answers() {
    let endpoint = Endpoint::start(|call| {
        let mut given = answers(call.text());
        given["evidence"][0]["quote"] = json!("nowhere in the text");
        Response::text(given.to_string())
    });
    let scratch = with_messages(40);
    scratch.run_against(&endpoint, coded("")).success();
    assert_eq!(scratch.column("out.csv", "anger_prediction"), ["2"; 40]);
}

#[test]
fn shards_that_asked_other_questions_are_not_merged() {
    let (scratch, endpoint) = (with_messages(4), Endpoint::start(reply));
    for (shard, calm) in [(1, "calm"), (2, "bored")] {
        scratch.write("cb.yaml", CODEBOOK.replace("calm", calm));
        let flags = format!("--input in.csv --codebook cb.yaml --shard {shard}/2 --output parts/");
        scratch.run_against(&endpoint, words(&flags)).success();
    }
    let merged = scratch.run(words("merge parts --output all.csv"));
    merged.exits(1).stderr_has("the question anger");
}

#[test]
fn a_final_dataset_is_gold_where_a_person_answered() {
    let (scratch, endpoint) = (with_messages(4), Endpoint::start(reply));
    scratch.run_against(&endpoint, coded("")).success();
    scratch.write("gold.csv", "ID,anger\n1,2\n2,3\n");
    let apply = words("review out.csv --apply gold.csv --output final.csv");
    scratch.run(apply).success();
    let report = scratch.run(words("report out.csv --gold final.csv --format json"));
    let anger = &report.success().json()["questions"]["anger"];
    assert_eq!(
        (&anger["scored"], &anger["accuracy"]),
        (&json!(2), &json!(0.5))
    );
}
