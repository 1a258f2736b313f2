//! `labelmill report`

use serde_json::{Value, json};

use crate::support::Scratch;

/// The metrics of a table.
fn scored(table: &str, flags: &[&str]) -> Value {
    let scratch = Scratch::new();
    scratch.write("t.csv", table);
    scratch
        .run([&["report", "t.csv", "--format", "json"], flags].concat())
        .success()
        .json()
}

fn text(table: &str) -> String {
    let scratch = Scratch::new();
    scratch.write("t.csv", table);
    scratch.run(["report", "t.csv"]).success().stdout
}

#[track_caller]
pub fn near(found: &Value, expected: f64) {
    assert!(
        found
            .as_f64()
            .is_some_and(|found| (found - expected).abs() < 1e-4),
        "{found} is not {expected}"
    );
}

/// Everything in `expected` is in `found`, numbers up to rounding.
#[track_caller]
pub fn assert_holds(found: &Value, expected: &Value, path: &str) {
    match expected {
        Value::Object(members) => {
            for (key, value) in members {
                assert!(found.get(key).is_some(), "{path}.{key} is missing");
                assert_holds(&found[key], value, &format!("{path}.{key}"));
            }
        }
        Value::Array(items) => {
            assert_eq!(found.as_array().map(Vec::len), Some(items.len()), "{path}");
            for (place, item) in items.iter().enumerate() {
                assert_holds(&found[place], item, &format!("{path}[{place}]"));
            }
        }
        Value::Number(number) => {
            assert!(
                found
                    .as_f64()
                    .is_some_and(|found| (found - number.as_f64().unwrap()).abs() < 1e-12),
                "{path}: {found} is not {number}"
            );
        }
        _ => assert_eq!(found, expected, "{path}"),
    }
}

#[test]
fn gives_the_figures_of_dhaibench_from_the_rows_alone() {
    let scratch = Scratch::from_dhaibench("finished");
    let (output, stored) = (scratch.output(), scratch.metrics());
    assert_holds(
        &scratch
            .run(["report", &output, "--format", "json"])
            .success()
            .json(),
        &stored,
        "",
    );

    scratch.write("alone.csv", scratch.bytes(&output));
    let fresh = scratch
        .run(["report", "alone.csv", "--format", "json"])
        .success()
        .json();
    let from_rows = stored
        .as_object()
        .unwrap()
        .iter()
        .filter(|(key, _)| fresh.get(key).is_some() && *key != "source_output_csv");
    assert_eq!(from_rows.clone().count(), 15);
    from_rows.for_each(|(key, value)| assert_holds(&fresh[key], value, key));
}

#[test]
fn scores_come_anew_from_edited_rows_and_the_rest_stays_as_stored() {
    let scratch = Scratch::from_dhaibench("finished");
    let output = scratch.output();
    scratch.write(
        &output,
        scratch
            .read(&output)
            .replace("NOUN;spoken;VERB", "NOUN;spoken;NOUN"),
    );
    let metrics = scratch
        .run(["report", &output, "--format", "json"])
        .success()
        .json();
    near(&metrics["accuracy"], 17.0 / 21.0);
    assert_eq!(metrics["token_usage_totals"]["attempts_total"], 28);
    scratch
        .run(["report", &output])
        .success()
        .stdout_has("28 calls, 10,638 tokens");
}

#[test]
fn one_class_gives_kappa_1_with_a_note_and_no_nan() {
    let metrics = scored("truth,prediction\nA,A\nA,A\nA,A\n", &[]);
    assert_holds(
        &metrics,
        &json!({"accuracy": 1, "cohen_kappa": 1, "mcc": null, "intervals": {"cohen_kappa": null}}),
        "",
    );
    assert!(
        metrics["warnings"][0]
            .as_str()
            .unwrap()
            .contains("kappa is undefined")
    );
}

#[test]
fn a_label_that_is_only_predicted_is_explained() {
    let table = "truth,prediction\nA,A\nA,A\nB,B\nB,X\n";
    let metrics = scored(table, &[]);
    near(&metrics["macro_f1"], 0.5556);
    near(&metrics["macro_f1_gold_labels"], 0.8333);
    assert!(text(table).contains(
        "\"X\", which is predicted but is never the gold label; over gold labels alone it is 0.833"
    ));
}

#[test]
fn failed_rows_are_shown_both_ways() {
    let rows = [
        "A,A,\n".repeat(6),
        "A,B,\n".into(),
        "B,unclassified,accepted_after_parse_error\n".into(),
        "B,unclassified,accepted_after_provider_server_error\n".repeat(2),
    ];
    let table = format!("truth,prediction,validatorStatus\n{}", rows.concat());
    let expected = json!({
        "accuracy": 0.6,
        "answered_only": {"accuracy": 0.75, "total_examples": 8},
        "outcomes": {"total": 10, "answered": 8, "errors": {"accepted_after_provider_server_error": 2}, "unusable": {"accepted_after_parse_error": 1}},
    });
    assert_holds(&scored(&table, &[]), &expected, "");
    let shown = text(&table);
    for part in [
        "0.600",
        "On the 8 rows answered, accuracy is 0.750",
        "2 rows (provider server error: 2)",
    ] {
        assert!(shown.contains(part), "{shown}");
    }
}

#[test]
fn labels_are_text_and_compare_after_nfc() {
    let metrics = scored(
        "truth,prediction\nNA,NA\nNone,None\nnull,null\nnan,nan\nku\u{30a}n\u{30c},kůň\n",
        &[],
    );
    assert_holds(
        &metrics,
        &json!({"accuracy": 1, "labels": ["NA", "None", "kůň", "nan", "null"]}),
        "",
    );
    assert!(text("truth,prediction\nNoun,noun\nverb,verb\n").contains("differ only in case"));
}

#[test]
fn the_last_of_a_repeated_id_counts() {
    let metrics = scored(
        "ID,truth,prediction\n7,A,B\n007,B,B\n7,A,C\n7,A,A\n,A,A\n,B,B\n",
        &[],
    );
    assert_holds(
        &metrics,
        &json!({"accuracy": 1, "total_examples": 4, "labels": ["A", "B"]}),
        "",
    );
}

#[test]
fn blank_and_unreadable_confidences_are_counted_and_left_out() {
    let table = "truth;prediction;confidence;labelProbability\nA;A;;0.5\nA;A;high;\nA;A;-0.2;\nA;A;250;\nA;A;85%;\nA;B;0,25;\n";
    let expected = json!({"confidence": {"blank_count": 4}, "calibration_metrics": {"sample_count": 2, "ece": 0.2}, "risk_coverage": {"auroc": 1}});
    assert_holds(&scored(table, &[]), &expected, "");
    assert!(text(table).contains("blank in 4 rows"));
    near(
        &scored(table, &["--confidence_from", "logprobs"])["calibration_metrics"]["ece"],
        0.5,
    );
}

#[test]
fn tied_confidences_are_never_parted_and_make_one_sentence() {
    let table = format!(
        "truth,prediction,confidence\n{}{}",
        "A,A,0.9\n".repeat(6),
        "B,B,0.6\nB,A,0.6\n".repeat(2)
    );
    let curve = json!([{"threshold": 0.9, "coverage": 0.6, "accuracy": 1}, {"threshold": 0.6, "coverage": 1, "accuracy": 0.8}]);
    assert_holds(
        &scored(&table, &[])["risk_coverage"],
        &json!({"curve": curve, "aurc": 0.08, "auroc": 0.875}),
        "",
    );
    assert!(text(&table).contains(
        "The 60% of rows with confidence 0.9 or more are 100% right; the rest are 50% right."
    ));
}

#[test]
fn the_order_of_the_rows_changes_nothing_and_the_seed_only_the_bootstrap() {
    let mut rows: Vec<String> = (0..300)
        .map(|n| {
            format!(
                "{n},d{},L{},L{}\n",
                n / 10,
                n % 20,
                if n % 7 < 2 { n % 3 } else { n % 20 }
            )
        })
        .collect();
    let table = |rows: &[String]| format!("ID,doc,truth,prediction\n{}", rows.concat());
    let (forward, flags) = (table(&rows), ["--cluster_by", "doc"]);
    let first = scored(&forward, &flags);
    rows.reverse();
    assert_eq!(first, scored(&table(&rows), &flags));
    let reseeded = scored(&forward, &["--cluster_by", "doc", "--random_seed", "1"]);
    assert_eq!(
        first["intervals"]["accuracy"],
        reseeded["intervals"]["accuracy"]
    );
    assert_ne!(
        first["intervals"]["macro_f1"],
        reseeded["intervals"]["macro_f1"]
    );
    assert_eq!(first["confusion_matrix_format"], "sparse_triplets");
    assert_eq!(first["interval_method"]["units"], 30);
}

#[test]
fn thousands_of_rare_labels_keep_their_score_inside_its_interval() {
    let rows: String = (0..3000)
        .map(|n| {
            format!(
                "w{},w{}\n",
                n % 2000,
                if n % 5 == 0 { 5000 + n } else { n % 2000 }
            )
        })
        .collect();
    let metrics = scored(&format!("truth,prediction\n{rows}"), &[]);
    let [low, high] = [0, 1].map(|end| metrics["intervals"]["macro_f1"][end].as_f64().unwrap());
    assert!(
        (low + 0.005..high - 0.005).contains(&metrics["macro_f1"].as_f64().unwrap()),
        "{low} {high}"
    );
    assert!(metrics.get("confusion_matrix").is_none());
}

#[test]
fn any_table_can_be_scored_and_grouped() {
    let table = "word\tgold\ttagger\tgenre\na\tN\tN\tnews\nb\tV\tN\tnews\nc\tV\tV\tpoem\n";
    let metrics = scored(
        table,
        &["--prediction_column", "tagger", "--group_by", "genre"],
    );
    assert_holds(
        &metrics["by_group"],
        &json!({"news": {"accuracy": 0.5, "total_examples": 2}, "poem": {"accuracy": 1}}),
        "",
    );
    let scratch = Scratch::new();
    scratch.write("t.tsv", table);
    scratch
        .run(["report", "t.tsv"])
        .exits(1)
        .stderr_has("--prediction_column")
        .stderr_has("word, gold, tagger, genre");
    scratch
        .run([
            "report",
            "t.tsv",
            "--prediction_column",
            "tagger",
            "--group_by",
            "year",
        ])
        .exits(1)
        .stderr_has("--group_by");
    scratch
        .run(["report", "absent.csv"])
        .exits(1)
        .stderr_has("absent.csv");
}

#[test]
fn labels_override_and_an_uneven_sheet_is_weighted() {
    let scratch = Scratch::new();
    scratch.write("t.csv", "ID,truth,prediction\n1,B,A\n2,,A\n3,,A\n4,A,A\n");
    let with = |sheet: &str| {
        scratch.write("sheet.csv", sheet);
        scratch
            .run([
                "report",
                "t.csv",
                "--labels",
                "sheet.csv",
                "--format",
                "json",
            ])
            .success()
            .json()
    };
    let expected =
        json!({"accuracy": 0.75, "truth_source": "labels_csv_override_with_output_fallback"});
    assert_holds(&with("ID,truth\n1,A\n2,A\n3,B\n"), &expected, "");
    let expected = json!({"accuracy": 20.0 / 21.0, "total_examples": 3, "weighting": {"effective_rows": 441.0 / 201.0}});
    assert_holds(
        &with("ID,truth,samplingProbability\n1,A,0.1\n2,A,0.1\n3,B,1\n"),
        &expected,
        "",
    );
}

#[test]
fn a_scorer_decides_and_samples_give_pass_rates() {
    let table = "ID,category,answer,prediction,validatorStatus,sampleIndex,correct,score\n\
        a,algebra,1/2,0.5,,0,true,1\na,algebra,1/2,2,,1,false,0.5\n\
        b,logic,7,7,,0,TRUE,1\nb,logic,7,unclassified,accepted_after_request_timeout,1,,\n";
    let expected = json!({
        "scored_by": "scorer", "accuracy": 2.0 / 3.0, "avg_at_k": 0.75, "mean_score": 0.875,
        "pass_at_k": {"1": 0.75, "2": 1}, "pass_hat_k": {"1": 0.75, "2": 0},
        "samples": {"k": 2, "tasks": 2, "tasks_at_k": {"2": 1}}, "interval_method": {"unit": "task"},
        "by_category": {"algebra": {"avg_at_k": 0.5}, "logic": {"pass_at_k": {"1": 1, "2": null}}},
    });
    assert_holds(&scored(table, &["--truth_column", "answer"]), &expected, "");
}

#[test]
fn labels_stay_text_in_every_format() {
    let scratch = Scratch::new();
    scratch.write(
        "t.csv",
        "truth,prediction\n=2+3,=2+3\n<b>|*x*,<b>|*x*\n\"\x1b[31mred\nline\",+anim\n",
    );
    let shown = |format| {
        scratch
            .run(["report", "t.csv", "--format", format])
            .success()
            .lacks("\x1b")
    };
    shown("text").stdout_has("[31mred line");
    shown("markdown")
        .stdout_has(r"| &lt;b&gt;\|\*x\* |")
        .lacks("<b>");
    shown("csv")
        .stdout_has("label,'=2+3,f1,1.0")
        .stdout_has("label,'+anim,");
    assert!(shown("json").json()["per_label"]["=2+3"].is_object());
    scratch
        .run(["report", "t.csv", "--format", "csv", "--raw_cells"])
        .success()
        .stdout_has("label,=2+3,f1");
}

#[test]
fn the_guard_comes_off_our_outputs_only() {
    assert_eq!(
        scored("truth,prediction,validatorStatus\n'+a,'+a,\n", &[])["labels"],
        json!(["+a"])
    );
    assert_eq!(
        scored("truth,prediction\n'+a,'+a\n", &[])["labels"],
        json!(["'+a"])
    );
}

#[test]
fn the_output_takes_its_format_from_its_name_and_never_replaces_a_run() {
    let scratch = Scratch::new();
    let table = "ID;truth;prediction;confidence;validatorStatus\n007;'=A;'=A;0.9000;\n8;B;'=A;;\n";
    scratch.write("t.csv", table);
    scratch.write("other.csv", table);
    for name in ["r.json", "r.md", "r.xlsx"] {
        assert_eq!(
            scratch
                .run(["report", "t.csv", "--output", name])
                .success()
                .stdout,
            ""
        );
    }
    assert_eq!(scratch.json("r.json")["accuracy"], 0.5);
    assert!(scratch.read("r.md").starts_with("# 2 rows"));
    for name in ["t.csv", "other.csv"] {
        scratch
            .run(["report", "t.csv", "--output", name])
            .exits(1)
            .stderr_has("would be lost");
        assert_eq!(scratch.read(name), table);
    }

    use calamine::{Data, Reader};
    let mut book: calamine::Xlsx<_> = calamine::open_workbook(scratch.path("r.xlsx")).unwrap();
    let word = |text: &str| Data::String(text.into());
    let rows = book.worksheet_range("Rows").unwrap();
    assert_eq!(
        rows.rows().nth(1).unwrap()[..4],
        [word("007"), word("=A"), word("=A"), Data::Float(0.9)]
    );
    assert!(
        book.worksheet_range("Metrics")
            .unwrap()
            .rows()
            .any(|row| row[2..4] == [word("accuracy"), Data::Float(0.5)])
    );
}

#[test]
fn a_folder_lists_its_runs_best_first_and_skips_a_bad_file() {
    let scratch = Scratch::from_dhaibench("agreement");
    scratch.write("data/metrics/torn__metrics.json", "{\"accu");
    let listed = scratch
        .run(["report", "data", "--format", "json"])
        .success()
        .stderr_has("torn__metrics.json")
        .json();
    assert_eq!(listed["runs"].as_array().unwrap().len(), 6);
    near(&listed["runs"][0]["accuracy"], 0.9048);
    for folder in ["data/output", "data/metrics"] {
        scratch
            .run(["report", folder])
            .success()
            .stdout_has("6 runs")
            .stdout_has("Tiny-B.2");
    }
    scratch
        .run(["report", "data/input"])
        .exits(1)
        .stderr_has("no run was found");
}

#[test]
fn a_doubtful_table_is_not_scored_in_silence() {
    let marks = scored(
        "truth,prediction,confidence\nA,A,7\nA,B,1.5\nB,B,85\nB,B,5%\n",
        &[],
    );
    assert_eq!(marks["confidence"]["blank_count"], 2);
    assert!(text("truth,prediction\n1,1.0\n2,2\n").contains("1.000"));
    assert!(text("prediction,correct\n1,0\n0,0\n").contains("--truth_column correct"));
    near(
        &scored(
            "prediction,correct\n1,0\n0,0\n",
            &["--truth_column", "correct"],
        )["accuracy"],
        0.5,
    );

    let scratch = Scratch::new();
    scratch.write("t.csv", "id,prediction\n1,A\n");
    scratch
        .run(["report", "t.csv", "--truth_column", "prediction"])
        .exits(1)
        .stderr_has("against itself");
}

#[test]
fn the_groups_of_a_graded_run_have_no_f1() {
    let scratch = Scratch::new();
    scratch.write(
        "t.csv",
        "ID,kind,truth,prediction,correct\n1,a,2,two,true\n2,b,3,four,false\n",
    );
    scratch
        .run(["report", "t.csv", "--group_by", "kind"])
        .success()
        .stdout_has("By kind")
        .lacks("Macro-F1");
}

#[cfg(target_os = "linux")]
#[test]
fn regrading_takes_a_name_that_is_not_unicode() {
    use std::os::unix::ffi::OsStrExt;
    let scratch = Scratch::new();
    scratch.write("t.csv", "ID,text,truth,prediction\n1,one and one,2,2\n");
    let root = std::ffi::OsStr::from_bytes(b"r\xe9sultats");
    let words =
        ["regrade", "t.csv", "--scorer", "exact_match", "--data_root"].map(std::ffi::OsStr::new);
    scratch.run(words.into_iter().chain([root])).success();
}
