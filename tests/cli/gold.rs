//! Gold as people really have it gives the right figure, or a refusal that names the cause.

use labelmill::study::{self, EstimateOptions, ReadOptions, Run, SheetOptions, Source};
use labelmill_endpoint::{Call, Endpoint, Response};
use serde_json::Value;

use crate::support::{Output, Scratch, words};

/// A model that answers with the first word of the text.
pub fn echo() -> Endpoint {
    Endpoint::start(|call: &Call| Response::label(call.text().split(' ').next().unwrap()))
}

pub fn table(header: &str, rows: usize, line: impl Fn(usize) -> String) -> String {
    (0..rows).fold(format!("{header}\n"), |all, row| all + &line(row) + "\n")
}

pub fn label(scratch: &Scratch, endpoint: &Endpoint, flags: &str) -> Output {
    scratch.run_against(
        endpoint,
        words(&format!("--input t.csv --no-confusion_heatmap {flags}")),
    )
}

pub fn json(scratch: &Scratch, line: &str) -> Value {
    scratch
        .run(words(&format!("{line} --format json")))
        .success()
        .json()
}

pub fn score(scratch: &Scratch, line: &str) -> (u64, f64) {
    let found = json(scratch, &format!("report {line}"));
    (
        found["total_examples"].as_u64().unwrap(),
        found["accuracy"].as_f64().unwrap(),
    )
}

pub fn truth(row: usize) -> &'static str {
    ["yes", "no"][row % 2]
}

/// 2,000 rows, half `yes`; the model calls two fifths of the others `yes` too.
pub fn with_output(has_gold: impl Fn(usize) -> bool) -> Scratch {
    let scratch = Scratch::new();
    let line = |row| {
        let gold = if has_gold(row) { truth(row) } else { "" };
        let said = if row / 2 % 5 < 2 { "yes" } else { truth(row) };
        format!(
            "{row},text {row},{},{gold},{said},0.{},accept",
            row / 100,
            999 - row / 4
        )
    };
    scratch.write(
        "out.csv",
        table(
            "ID,text,doc,truth,prediction,confidence,validatorStatus",
            2000,
            line,
        ),
    );
    scratch
}

/// Draws `sheet.csv`, and fills it by the number that ends each text.
pub fn fill(scratch: &Scratch, flags: &str, cell: impl Fn(usize) -> &'static str) {
    scratch
        .run(words(&format!("review {flags} -o sheet.csv --overwrite")))
        .success();
    let sheet = scratch.read("sheet.csv");
    let filled = sheet.lines().map(|line| match line.split_once(",,") {
        Some((start, chance)) => format!(
            "{start},{},{chance}\n",
            cell(start.rsplit(' ').next().unwrap().parse().unwrap())
        ),
        None => format!("{line}\n"),
    });
    scratch.write("sheet.csv", filled.collect::<String>());
}

pub fn covers(share: &Value, value: f64) -> bool {
    share["interval"][0].as_f64() < Some(value) && share["interval"][1].as_f64() > Some(value)
}

#[test]
fn marks_for_missing_values_are_no_gold_and_respellings_are_labels() {
    let marks = [
        "NA", ".", ".a", "#N/A", "#NULL!", "nan", "<NA>", "NULL", "[]", "NASK",
    ];
    for (set, spellings) in [
        (["yes", "no"], ["Yes", "['no']", "\"[\"\"yes\"\"]\"", "NO"]),
        (["1", "0"], ["1.0", "0.0", "TRUE", "[0]"]),
        (["NA", "EU"], ["NA", "EU", "NA", "eu"]),
    ] {
        let scratch = Scratch::new();
        let gold = |row: usize| {
            if row < 40 {
                spellings[row % 4]
            } else {
                marks[(row % 10).max(usize::from(set[0] == "NA"))]
            }
        };
        scratch.write(
            "t.csv",
            table("text,label", 100, |row| {
                format!("{} {row},{}", set[row % 2], gold(row))
            }),
        );
        label(
            &scratch,
            &echo(),
            &format!("--output out.csv --label_set {}", set.join(",")),
        )
        .success();
        assert_eq!(score(&scratch, "out.csv"), (40, 1.0), "{set:?}");
        assert_eq!(
            json(&scratch, "estimate out.csv")["shares"]
                .as_object()
                .unwrap()
                .len(),
            2
        );
    }
}

#[test]
fn a_table_of_another_program_has_gaps_and_numbers() {
    let scratch = Scratch::new();
    let line = |row: usize| {
        if row < 40 {
            format!("{}.0,{}", row % 2, (row + usize::from(row < 8)) % 2)
        } else {
            "NA,NA".into()
        }
    };
    scratch.write("t.csv", table("truth,prediction", 60, line));
    let found = json(&scratch, "report t.csv");
    assert!((found["cohen_kappa"].as_f64().unwrap() - 0.6).abs() < 1e-9);
    assert!(
        found["warnings"]
            .to_string()
            .contains(r#"\"NA\" (20 rows)"#)
    );
    assert_eq!(score(&scratch, "t.csv --label_set 0,1,NA").0, 60);
}

#[test]
fn gold_outside_the_label_set_stops_the_run_before_any_request() {
    let (scratch, endpoint) = (Scratch::new(), echo());
    let line = |row: usize| {
        format!(
            "{} {row},{}",
            row % 2,
            if row < 30 { row as i32 % 2 } else { -1 }
        )
    };
    scratch.write("t.csv", table("text,label", 40, line));
    for flags in ["--output out.csv", "--dry_run"] {
        label(&scratch, &endpoint, &format!("--label_set 0,1 {flags}"))
            .exits(1)
            .stderr_has("\"-1\" (10 rows)")
            .stderr_has("--unknown_gold");
    }
    assert!(endpoint.calls().is_empty());
    for (how, scored) in [("skip", (30, 1.0)), ("wrong", (40, 0.75))] {
        label(
            &scratch,
            &endpoint,
            &format!("--label_set 0,1 --output {how}.csv --unknown_gold {how}"),
        )
        .success();
        assert_eq!(score(&scratch, &format!("{how}.csv")), scored);
    }
}

#[test]
fn later_commands_read_the_very_files_of_the_run() {
    let scratch = Scratch::new();
    scratch.write(
        "t.csv",
        table("ID,text", 30, |row| format!("{row},{} {row}", truth(row))),
    );
    scratch.write("gold.csv", table("ID,truth", 30, |row| format!("{row},no")));
    scratch.write(
        "round2/gold.csv",
        table("ID,truth", 30, |row| {
            format!("{row},{}", truth(row + usize::from(row < 3)))
        }),
    );
    label(
        &scratch,
        &echo(),
        "--labels round2/gold.csv --output out.csv",
    )
    .success();
    assert_eq!(score(&scratch, "out.csv"), (30, 0.9));
    assert_eq!(
        json(&scratch, "compare out.csv out.csv")["runs"][0]["accuracy"],
        0.9
    );
    assert_eq!(
        json(&scratch, "estimate out.csv")["source_labels_csv"],
        "round2/gold.csv"
    );
    scratch
        .run(words("--metrics_only --input out.csv"))
        .success()
        .stdout_has("0.900");
    std::fs::remove_file(scratch.path("round2/gold.csv")).unwrap();
    assert_eq!(score(&scratch, "out.csv"), (30, 0.9));
}

#[test]
fn outputs_of_one_name_are_two_runs() {
    let scratch = Scratch::new();
    scratch.write(
        "t.csv",
        table("text,label", 10, |row| format!("{0} {row},{0}", truth(row))),
    );
    label(
        &scratch,
        &echo(),
        "--model A --output data/output/monday/out.csv",
    )
    .success();
    let constant = Endpoint::start(|_: &Call| Response::label("yes"));
    label(
        &scratch,
        &constant,
        "--model B --output data/output/out.csv",
    )
    .success();
    let found = json(&scratch, "report data");
    let runs = found["runs"].as_array().unwrap();
    let shown: Vec<_> = runs
        .iter()
        .map(|run| {
            (
                run["model_details"]["model_requested"].as_str().unwrap(),
                run["accuracy"].as_f64().unwrap(),
            )
        })
        .collect();
    assert_eq!(shown, [("A", 1.0), ("B", 0.5)]);
    assert_ne!(runs[0]["id"], runs[1]["id"]);
    label(&scratch, &echo(), "--model A --output two/x/out.csv").success();
    label(&scratch, &constant, "--model B --output two/y/out.csv").success();
    let page = scratch.run(words("dashboard two --output -")).success();
    page.stdout_has(r#""representative_run_stems":["out","out (2)"]"#);
    assert_eq!(runs[1]["intervals"]["cohen_kappa"], Value::Null);
}

#[test]
fn a_sheet_follows_its_texts_or_is_refused() {
    let scratch = Scratch::new();
    let write = |first: usize, word: &str| {
        scratch.write(
            "t.csv",
            table("text,prediction", 300, |row| {
                format!("{word} {},{}", row + first, truth(row + first))
            }),
        );
    };
    write(0, "text");
    fill(&scratch, "t.csv --rows 100", truth);
    write(1, "text");
    assert!(matches!(
        score(&scratch, "t.csv --labels sheet.csv"),
        (99..=100, 1.0)
    ));
    write(0, "other");
    scratch
        .run(words("report t.csv --labels sheet.csv"))
        .exits(1)
        .stderr_has("another table");
}

#[test]
fn earlier_gold_is_not_asked_again_nor_scored_with_a_sheet_nor_overruled() {
    // Every earlier label is `no`, so the other rows are not like the whole.
    let is_earlier = |row: usize| row < 600 && row % 2 == 1;
    let scratch = with_output(is_earlier);
    fill(&scratch, "out.csv --rows 200", truth);
    assert!(
        scratch
            .column("sheet.csv", "ID")
            .iter()
            .all(|id| !is_earlier(id.parse().unwrap()))
    );
    assert_eq!(score(&scratch, "out.csv --labels sheet.csv").0, 200);
    assert_eq!(
        json(&scratch, "compare out.csv out.csv --labels sheet.csv")["rows"],
        200
    );
    let found = json(&scratch, "estimate out.csv --labels sheet.csv");
    assert!(
        found["known"] == 300 && covers(&found["shares"]["yes"], 0.5),
        "{found}"
    );
    scratch
        .run(words("review out.csv --apply sheet.csv -o final.csv"))
        .success();
    let rows = scratch.rows("final.csv");
    assert!(
        (0..2000)
            .filter(|&row| is_earlier(row))
            .all(|row| rows[row]["finalLabel"] == "no" && rows[row]["labelSource"] == "person")
    );
    assert_eq!(
        score(&scratch, "final.csv --truth_column finalLabel").0,
        500
    );
}

#[test]
fn a_sheet_may_be_typed_loosely_or_have_gaps() {
    let scratch = with_output(|_| false);
    let estimate = || json(&scratch, "estimate out.csv --labels sheet.csv");
    fill(&scratch, "out.csv --rows 400", truth);
    let clean = estimate();
    fill(&scratch, "out.csv --rows 400", |row| {
        ["Yes", "no", "yes", "NO "][row % 4]
    });
    assert_eq!(estimate()["shares"], clean["shares"]);
    scratch
        .run(words("review out.csv --apply sheet.csv -o final.csv"))
        .success();
    assert_eq!(
        json(&scratch, "estimate final.csv --truth_column finalLabel")["shares"],
        clean["shares"]
    );
    fill(&scratch, "out.csv --rows 400", |row| ["yes", ""][row % 2]);
    let found = estimate();
    assert!(
        found["skipped"].as_u64() > Some(150) && covers(&found["shares"]["yes"], 0.5),
        "{found}"
    );
}

#[test]
fn gold_that_is_no_sample_is_refused_with_the_evidence() {
    type Pick = fn(usize) -> bool;
    let picks: [(Pick, &str); 2] = [
        (|row| row >= 1600, "mean confidence"),
        (|row| row % 10 == 0, "the model said"),
    ];
    for (has_gold, evidence) in picks {
        with_output(has_gold)
            .run(words("estimate out.csv"))
            .exits(1)
            .stderr_has(evidence)
            .stderr_has("labelmill review");
    }
}

#[test]
fn clusters_widen_an_estimate_and_shares_add_up() {
    let scratch = Scratch::new();
    let line = |row: usize| {
        let truth = ["a", "b", "c"][row / 100 % 3];
        format!(
            "{},{},{}",
            row / 100,
            if row.is_multiple_of(11) { truth } else { "" },
            if row.is_multiple_of(7) { "a" } else { truth }
        )
    };
    scratch.write("t.csv", table("doc,truth,prediction", 3000, line));
    let [plain, clustered] =
        ["", "--cluster_by doc"].map(|flags| json(&scratch, &format!("estimate t.csv {flags}")));
    let low = |found: &Value| found["shares"]["b"]["interval"][0].as_f64().unwrap();
    assert!(low(&clustered) < low(&plain) - 0.05);
    let sum: f64 = ["a", "b", "c"]
        .iter()
        .map(|label| plain["shares"][label]["estimate"].as_f64().unwrap())
        .sum();
    assert!((sum - 1.0).abs() < 1e-12);
}

#[test]
fn an_uncertain_sheet_says_when_it_did_worse() {
    let scratch = Scratch::new();
    // The model is unsure only where it is right.
    let line = |row: usize| {
        format!(
            "text {row},{},{}",
            truth(row + usize::from(row % 7 == 1)),
            if row.is_multiple_of(7) { 0.3 } else { 0.99 }
        )
    };
    scratch.write("t.csv", table("text,prediction,confidence", 4000, line));
    fill(&scratch, "t.csv --rows 400 --strategy uncertain", truth);
    scratch
        .run(words("estimate t.csv --labels sheet.csv"))
        .success()
        .stdout_has("worse than a random");
}

#[test]
fn rows_without_text_are_not_sent_drawn_or_counted() {
    let (scratch, endpoint) = (Scratch::new(), echo());
    let text = |row: usize| {
        if row % 4 < 2 {
            format!("{} {row}", truth(row))
        } else {
            String::new()
        }
    };
    scratch.write(
        "t.csv",
        table("ID,text", 100, |row| format!("{row},{}", text(row))),
    );
    label(&scratch, &endpoint, "--output out.csv")
        .success()
        .stdout_has("50 rows, not sent");
    assert_eq!(endpoint.calls().len(), 50);
    scratch.write(
        "old.csv",
        table("ID,text,prediction", 100, |row| {
            format!(
                "{row},{},{}",
                text(row),
                if row % 4 < 2 { truth(row) } else { "no" }
            )
        }),
    );
    fill(&scratch, "old.csv --rows 100", truth);
    let found = json(&scratch, "estimate old.csv --labels sheet.csv");
    assert_eq!(
        (&found["labelled"], &found["shares"]["yes"]["naive"]),
        (&50.into(), &0.5.into())
    );
}

#[test]
fn too_many_groups_are_refused_at_once() {
    let (scratch, endpoint) = (with_output(|_| true), echo());
    scratch.write("t.csv", table("ID,text", 1001, |row| format!("{row},a b")));
    label(&scratch, &endpoint, "--group_by ID")
        .exits(1)
        .stderr_has("more than 1,000 values");
    assert!(endpoint.calls().is_empty());
    for command in ["report out.csv", "--metrics_only --input out.csv"] {
        scratch
            .run(words(&format!("{command} --group_by text")))
            .exits(1)
            .stderr_has("more than 1,000 values");
    }
}

#[test]
fn a_study_can_be_done_in_memory() {
    let rows = (0..500).map(|row| [format!("text {row}"), truth(row).to_owned()]);
    let run = Run::from_table(Source::from_rows(["text", "prediction"], rows));
    let mut sheet = study::draw_sheet(
        &run,
        &[],
        &SheetOptions {
            rows: 100,
            ..SheetOptions::default()
        },
    )
    .unwrap();
    for row in &mut sheet.rows {
        row[2] = truth(row[0].parse::<usize>().unwrap() - 1).to_owned();
    }
    let run = run.read_as(&ReadOptions {
        labels: Some(Source::from_rows(sheet.header, sheet.rows)),
        ..ReadOptions::default()
    });
    let overall = run.score().unwrap().label.overall.unwrap();
    assert_eq!((overall.total_examples, overall.accuracy), (100, Some(1.0)));
    let [low, high] = study::estimate(&run, &[], &EstimateOptions::default())
        .unwrap()
        .all
        .shares["yes"]
        .interval
        .unwrap();
    assert!(low < 0.5 && 0.5 < high);
}

#[test]
fn ids_that_a_program_took_for_numbers_find_their_rows() {
    let scratch = Scratch::new();
    scratch.write("p.csv", "ID,prediction\n1,a\n007,a\n1.10,a\n100000,b\n");
    scratch.write("g.csv", "ID,truth\n1.0,a\n7.0,b\n1e+05,b\n");
    assert_eq!(score(&scratch, "p.csv --gold g.csv"), (2, 1.0));
    scratch.write("p.csv", "ID,prediction\n1,a\n1.0,b\n1.1,b\n");
    scratch.write("g.csv", "ID,truth\n1.0,b\n1.1,b\n");
    assert_eq!(
        score(&scratch, "p.csv --gold g.csv"),
        (2, 1.0),
        "these are sections"
    );
}

#[test]
fn a_line_of_totals_is_no_outcome() {
    let scratch = Scratch::new();
    scratch.write(
        "p.csv",
        "ID,truth,prediction,confidence\n1,a,a,0.5\n2,a,b,0.4\nTotal,,,0.9\n",
    );
    assert_eq!(json(&scratch, "report p.csv")["outcomes"]["answered"], 2);
}

#[test]
fn true_and_false_are_one_and_zero_in_any_case() {
    let scratch = Scratch::new();
    for predictions in [["1", "0"], ["true", "false"]] {
        let line = |row: usize| format!("{},{}", ["TRUE", "FALSE"][row % 2], predictions[row % 2]);
        scratch.write("p.csv", table("truth,prediction", 4, line));
        assert_eq!(score(&scratch, "p.csv"), (4, 1.0));
    }
}

#[test]
fn gold_that_was_corrected_in_the_output_is_not_lost_on_resume() {
    let (scratch, endpoint) = (Scratch::new(), echo());
    scratch.write("t.csv", "ID,text,truth\n1,yes 1,slip\n2,no 2,no\n");
    label(&scratch, &endpoint, "--output out.csv --max_new 1").success();
    let corrected = scratch.read("out.csv").replace("slip", "yes");
    scratch.write("out.csv", &corrected);
    let resumed = scratch.run(words("--resume --output out.csv"));
    resumed.success().stderr_has("correct them there");
    assert_eq!(scratch.read(scratch.find("out", ".bak")), corrected);
}

/// `yes` or `no`, with no pattern from row to row.
pub fn by_chance(row: usize) -> &'static str {
    truth((xxhash_rust::xxh3::xxh3_64(&row.to_le_bytes()) % 2) as usize)
}

#[test]
fn every_table_of_a_run_keeps_its_clusters_for_gold_that_comes_later() {
    let (scratch, endpoint) = (Scratch::new(), echo());
    let line = |row: usize| format!("{row},{} {row},{}", by_chance(row / 4), row / 4);
    scratch.write("t.csv", table("ID,text,doc", 60, line));
    scratch.write(
        "g.csv",
        table("ID,truth", 60, |row| {
            format!("{row},{}", by_chance(row / 12))
        }),
    );
    for (flags, read) in [
        ("--output a.csv", "a.csv"),
        ("--output b.csv --no_metrics", "b.csv"),
        ("--output c.xlsx", "c.xlsx"),
        ("--output d.parquet", "d.parquet"),
        ("--output e.csv --num_samples 2", "e__vote.csv"),
    ] {
        label(&scratch, &endpoint, &format!("--cluster_by doc {flags}")).success();
        let found = json(&scratch, &format!("report {read} --gold g.csv"));
        assert_eq!(found["interval_method"]["units"], 15, "{read}");
    }
    scratch
        .run(words("review a.csv --apply g.csv --output final.csv"))
        .success();
    scratch
        .run(words("--metrics_only --input e__vote.csv --gold g.csv"))
        .success();
    scratch
        .run(words("--metrics_only --input final.csv"))
        .success();
    scratch
        .run(words(
            "regrade final.csv --scorer exact_match --output r.csv",
        ))
        .success();
    for name in ["final", "r"] {
        let stored = scratch.json(format!("{name}__metrics.json"));
        assert_eq!(stored["interval_method"]["units"], 15, "{name}");
    }
    for read in ["final.csv", "e__vote.csv"] {
        let found = json(&scratch, &format!("report {read}"));
        assert_eq!(found["interval_method"]["units"], 15, "{read}");
    }
    let rescored = scratch.run(words("--metrics_only --input c.xlsx"));
    rescored.exits(1).stderr_has("c_xlsx.csv");
    label(&scratch, &endpoint, "--output e.csv --overwrite").success();
    assert!(!scratch.exists("e__vote.csv"));
}

#[test]
fn a_regrading_and_a_final_dataset_keep_a_sheets_weights() {
    let (scratch, endpoint) = (Scratch::new(), echo());
    scratch.write(
        "t.csv",
        "ID,text\n1,yes 1\n2,yes 2\n3,yes 3\n4,yes 4\n5,yes 5\n",
    );
    scratch.write(
        "s.csv",
        "ID,truth,samplingProbability\n1,yes,0.25\n2,no,1\n",
    );
    label(&scratch, &endpoint, "--output o.csv --gold s.csv").success();
    scratch
        .run(words("regrade o.csv --scorer exact_match --output r.csv"))
        .success();
    assert_eq!(scratch.json("r__metrics.json")["accuracy"], 0.8);
    scratch
        .run(words("review o.csv --apply s.csv --output final.csv"))
        .success();
    assert_eq!(score(&scratch, "final.csv"), (2, 0.8));
    scratch
        .run(words("review final.csv --rows 3 --output more.csv"))
        .success();
    assert!(
        scratch
            .column("more.csv", "ID")
            .iter()
            .all(|id| id.as_str() > "2")
    );
    scratch.write("g.csv", "ID,truth\n1,yes\n2,no\n3,no\n4,yes\n5,yes\n");
    let of_final = "final.csv --prediction_column finalLabel --gold g.csv";
    assert_eq!(score(&scratch, of_final), (5, 0.8));
}
