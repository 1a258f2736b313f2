//! `review` and `estimate`, on a corpus whose truth is known.

use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};
use serde_json::Value;

use crate::support::{Row, Scratch};

const ROWS: usize = 2000;

/// A tenth of the news and three tenths of the blogs are complaints: a fifth in all.
fn truth(id: usize) -> &'static str {
    if id / 2 % 10 < [1, 3][id % 2] {
        "complaint"
    } else {
        "other"
    }
}

/// An output that is wrong on about `error` of the rows, and mostly unsure when it is.
fn write_run(scratch: &Scratch, name: &str, error: f64, gold_rows: usize) {
    let mut random = SmallRng::seed_from_u64(1);
    let mut table =
        "ID,genre,text,truth,prediction,explanation,confidence,validatorStatus\n".to_owned();
    for id in 0..ROWS {
        let wrong = random.random_bool(error);
        let label = if wrong == (truth(id) == "other") {
            "complaint"
        } else {
            "other"
        };
        let confidence = if random.random_bool(if wrong { 0.7 } else { 0.1 }) {
            0.55
        } else {
            0.97
        };
        let (genre, gold) = (
            ["news", "blog"][id % 2],
            if id < gold_rows { truth(id) } else { "" },
        );
        table +=
            &format!("{id:04},{genre},'=text {id},{gold},{label},because,{confidence},accept\n");
    }
    scratch.write(name, table);
}

fn corpus() -> Scratch {
    let scratch = Scratch::new();
    write_run(&scratch, "out.csv", 0.1, 0);
    scratch
}

fn run(scratch: &Scratch, line: &str) -> crate::support::Output {
    scratch.run(line.split_whitespace())
}

/// Draws a sheet, and labels the first `filled` rows of it rightly in `filled.csv`.
fn review(scratch: &Scratch, flags: &str, filled: usize) -> Vec<Row> {
    run(
        scratch,
        &format!("review out.csv {flags} --output sheet.csv --overwrite"),
    )
    .success();
    let rows = scratch.rows("sheet.csv");
    let line = |(place, row): (usize, &Row)| {
        let label = if place < filled {
            truth(row["ID"].parse().unwrap())
        } else {
            ""
        };
        format!("{};{label};{}\n", row["ID"], row["samplingProbability"])
    };
    let lines: String = rows.iter().enumerate().map(line).collect();
    scratch.write(
        "filled.csv",
        format!("ID;truth;samplingProbability\n{lines}"),
    );
    rows
}

fn estimate(scratch: &Scratch, flags: &str) -> Value {
    run(scratch, &format!("estimate out.csv {flags} --format json"))
        .success()
        .json()
}

fn ends(interval: &Value) -> (f64, f64) {
    (interval[0].as_f64().unwrap(), interval[1].as_f64().unwrap())
}

fn covers(figures: &Value, value: f64) -> bool {
    let (low, high) = ends(&figures["interval"]);
    low < value && value < high
}

#[test]
fn a_sheet_is_blind_seeded_and_never_overwritten() {
    let scratch = corpus();
    let rows = review(&scratch, "--rows 100", 0);
    assert!(
        scratch
            .read("sheet.csv")
            .starts_with("\u{feff}ID,text,truth,samplingProbability\r\n")
    );
    assert_eq!(rows.len(), 100);
    for row in &rows {
        assert_eq!(
            row["text"],
            format!("'=text {}", row["ID"].parse::<usize>().unwrap())
        );
        assert_eq!((&*row["truth"], &*row["samplingProbability"]), ("", "0.05"));
    }
    run(&scratch, "review out.csv --rows 5 --output sheet.csv")
        .exits(1)
        .stderr_has("--overwrite");
    run(
        &scratch,
        "review out.csv --rows 5 --output out.csv --overwrite",
    )
    .exits(1)
    .stderr_has("would be lost");
    assert_eq!(review(&scratch, "--rows 100", 0), rows);
    assert_ne!(review(&scratch, "--rows 100 --random_seed 2", 0), rows);
    let shown = review(&scratch, "--rows 9999 --show_predictions", 0);
    assert_eq!(
        (
            shown.len(),
            &*shown[0]["explanation"],
            &*shown[0]["samplingProbability"]
        ),
        (ROWS, "because", "1")
    );
}

#[test]
fn a_span_sheet_shows_the_context_once_for_each_row() {
    let scratch = Scratch::new();
    let rows = "ID;leftContext;node;rightContext;prediction;sampleIndex\n7;a;cat;sat;NOUN;0\n7;a;cat;sat;VERB;1\n";
    scratch.write("out.csv", rows);
    let sheet = review(&scratch, "--rows 5 --strategy uncertain", 0);
    assert_eq!(sheet.len(), 1);
    assert_eq!(
        ["leftContext", "node", "rightContext"].map(|name| &sheet[0][name]),
        ["a", "cat", "sat"]
    );
}

#[test]
fn both_strategies_correct_the_count_even_from_a_partly_filled_sheet() {
    let scratch = corpus();
    for (flags, method) in [
        ("--rows 400", "PPI++"),
        ("--rows 500 --strategy uncertain", "weighted PPI++"),
    ] {
        review(&scratch, flags, 400);
        let found = estimate(&scratch, "--labels filled.csv --width 0.05");
        assert_eq!(
            (&found["labelled"], &found["unlabelled"]),
            (&400.into(), &1600.into())
        );
        assert_eq!(
            (found["method"].as_str(), &found["assumptions"]),
            (Some(method), &Value::Array(vec![]))
        );
        let share = &found["shares"]["complaint"];
        assert!(
            covers(share, 0.2) && !covers(share, share["naive"].as_f64().unwrap()),
            "{share}"
        );
        let width = |key| ends(&share[key]).1 - ends(&share[key]).0;
        assert!(
            width("interval") < 0.8 * width("gold_only_interval"),
            "{share}"
        );
        assert!(
            share["model_worth_gold_rows"].as_u64() > Some(200)
                && share["more_gold_rows_needed"].as_u64() > Some(0)
        );
    }
}

#[test]
fn uncertain_favours_doubt_and_scores_from_it_are_weighted() {
    let scratch = corpus();
    let rows = review(
        &scratch,
        "--rows 600 --strategy uncertain --show_predictions",
        600,
    );
    let unsure = rows
        .iter()
        .filter(|row| row["confidence"] == "0.55")
        .count();
    assert!(
        unsure > 200,
        "a random sheet would hold about 96, not {unsure}"
    );
    assert!(
        rows.iter()
            .all(|row| row["samplingProbability"].parse::<f64>().unwrap() >= 0.15)
    );
    let scores = run(&scratch, "report out.csv --labels filled.csv --format json")
        .success()
        .json();
    assert!(
        (scores["accuracy"].as_f64().unwrap() - 0.9).abs() < 0.03,
        "{}",
        scores["accuracy"]
    );
}

#[test]
fn disagreement_between_runs_raises_a_rows_chance() {
    let scratch = Scratch::new();
    for (name, odd_one) in [("out.csv", "a"), ("other.csv", "b")] {
        let rows: String = (0..100)
            .map(|id| format!("{id},t,{}\n", if id == 5 { odd_one } else { "a" }))
            .collect();
        scratch.write(name, format!("ID,text,prediction\n{rows}"));
    }
    let rows = review(&scratch, "other.csv --rows 10 --strategy uncertain", 0);
    assert!(
        rows.iter()
            .any(|row| row["ID"] == "5" && row["samplingProbability"] == "1")
    );
    run(
        &scratch,
        "review out.csv --rows 10 --strategy uncertain -o s.csv",
    )
    .success()
    .stderr_has("same chance");
}

#[test]
fn labels_carry_over_into_a_larger_workbook_that_is_read_back() {
    let scratch = corpus();
    review(&scratch, "--rows 100", 100);
    run(
        &scratch,
        "review out.csv --rows 150 --labels filled.csv --output larger.xlsx",
    )
    .success();
    assert_eq!(
        estimate(&scratch, "--labels larger.xlsx")["shares"],
        estimate(&scratch, "--labels filled.csv")["shares"]
    );
}

#[test]
fn the_final_dataset_says_whose_each_label_is() {
    let scratch = corpus();
    let sheet = review(&scratch, "--rows 100", 60);
    run(
        &scratch,
        "review out.csv --apply filled.csv --output final.csv",
    )
    .success()
    .stderr_has("60 labelled by a person");
    let rows = scratch.rows("final.csv");
    assert_eq!(rows.len(), ROWS);
    for (id, row) in rows.iter().enumerate() {
        let checked = sheet[..60].iter().any(|drawn| drawn["ID"] == row["ID"]);
        let expected = if checked {
            (truth(id), "person")
        } else {
            (&*row["prediction"], "model")
        };
        assert_eq!((&*row["finalLabel"], &*row["labelSource"]), expected);
    }
    run(
        &scratch,
        "review out.csv --apply sheet.csv --output none.csv",
    )
    .exits(1)
    .stderr_has("fill in its truth");
}

#[test]
fn groups_are_estimated_and_compared_in_every_format() {
    let scratch = corpus();
    review(&scratch, "--rows 400", 400);
    let found = estimate(
        &scratch,
        "--labels filled.csv --group_by genre --chart shares.png",
    );
    assert!(covers(
        &found["by_group"]["news"]["shares"]["complaint"],
        0.1
    ));
    assert!(covers(
        &found["by_group"]["blog"]["shares"]["complaint"],
        0.3
    ));
    let gap = &found["differences"][0];
    assert_eq!(
        ["label", "a", "b"].map(|key| &gap[key]),
        ["complaint", "blog", "news"]
    );
    assert!(
        covers(gap, 0.2) && gap["holm_p"].as_f64() < Some(0.001),
        "{gap}"
    );
    assert!(
        scratch.bytes("shares.png").starts_with(b"\x89PNG")
            && scratch.read("shares.svg").contains("blog")
    );

    let line = "estimate out.csv --labels filled.csv --group_by genre";
    run(&scratch, line).success().stdout_has("blog minus news");
    run(&scratch, &format!("{line} --format markdown"))
        .success()
        .stdout_has("| complaint | blog minus news |");
    run(&scratch, &format!("{line} --output shares.csv")).success();
    let rows = scratch.rows("shares.csv");
    assert_eq!(
        (rows.len(), &rows[0]["estimate"]),
        (8, &found["shares"]["complaint"]["estimate"].to_string())
    );
}

#[test]
fn several_runs_show_whether_a_conclusion_holds() {
    let scratch = corpus();
    write_run(&scratch, "worse.csv", 0.2, 0);
    review(&scratch, "--rows 400", 400);
    let found = estimate(&scratch, "worse.csv --labels filled.csv --group_by genre");
    assert_eq!(
        (
            &found["across_runs"]["holds"],
            found["runs"].as_array().unwrap().len()
        ),
        (&true.into(), 2)
    );

    // A useless model with little gold cannot show the difference.
    write_run(&scratch, "out.csv", 0.01, 400);
    write_run(&scratch, "useless.csv", 0.5, 40);
    let found = estimate(&scratch, "useless.csv --group_by genre");
    assert_eq!(
        found["across_runs"]["disputed_differences"][0]["verdicts"],
        serde_json::json!(["higher", "unclear"])
    );
    run(&scratch, "estimate out.csv useless.csv --group_by genre")
        .success()
        .stdout_has("do not hold")
        .lacks("In useless.csv: The gold labels come from");
}

#[test]
fn thin_or_doubtful_gold_is_refused_or_flagged() {
    let scratch = corpus();
    run(&scratch, "estimate out.csv")
        .exits(1)
        .stderr_has("labelmill review out.csv --rows");
    write_run(&scratch, "out.csv", 0.1, 30);
    let said = run(&scratch, "estimate out.csv --group_by genre")
        .success()
        .stdout_has("assumed to be a random sample");
    said.stdout_has("which get no estimate: blog, news");
    run(&scratch, "estimate out.csv --group_by ID")
        .exits(1)
        .stderr_has("more than 100 values");
    run(&scratch, "estimate out.csv --width 5").exits(2);

    let rows = review(&scratch, "--rows 100", 99);
    scratch.write(
        "typo.csv",
        scratch.read("filled.csv") + &format!("{};Othre;0.05\n", rows[99]["ID"]),
    );
    run(&scratch, "estimate out.csv --labels typo.csv")
        .success()
        .stdout_has("check their spelling: Othre.");
    scratch.write(
        "picked.csv",
        scratch.read("filled.csv") + &format!("{};other;\n", rows[99]["ID"]),
    );
    run(&scratch, "estimate out.csv --labels picked.csv")
        .exits(1)
        .stderr_has("picked by hand");
}

#[test]
fn a_label_that_the_gold_never_met_is_not_ruled_out() {
    let scratch = Scratch::new();
    let rows: String = (0..1000)
        .map(|id| match id {
            ..100 => "t,a,a\n",
            100 => "t,,b\n",
            _ => "t,,a\n",
        })
        .collect();
    scratch.write("out.csv", format!("text,truth,prediction\n{rows}"));
    let (low, high) = ends(&estimate(&scratch, "")["shares"]["b"]["interval"]);
    assert!(low == 0.0 && (0.03..0.04).contains(&high), "{high}");
}

#[test]
fn a_label_typed_with_a_separate_accent_is_no_slip() {
    let scratch = Scratch::new();
    scratch.write("t.csv", "ID,text,prediction\n1,one,caf\u{e9}\n");
    scratch.write("gold.csv", "ID,truth\n1,cafe\u{301}\n");
    scratch
        .run(["review", "t.csv", "--apply", "gold.csv", "-o", "final.csv"])
        .success()
        .lacks("spelling");
}
