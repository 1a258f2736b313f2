//! Rows that a person passed over in a sheet, and a sheet's chances, reach every later figure.

use serde_json::{Value, json};

use crate::gold::{covers, echo, fill, json, label, score, truth, with_output};
use crate::support::{Scratch, words};

fn is_wrong(row: usize) -> bool {
    row % 2 == 1 && row / 2 % 5 < 2
}

fn apply(scratch: &Scratch) {
    let command = "review out.csv --apply sheet.csv -o final.csv";
    scratch.run(words(command)).success();
}

fn covers_accuracy(scores: &Value) -> bool {
    covers(&json!({"interval": scores["intervals"]["accuracy"]}), 0.8)
}

#[test]
fn the_intervals_of_scores_allow_for_skipped_rows() {
    let scratch = with_output(|_| false);
    let easy_ones = |row| if is_wrong(row) { "" } else { truth(row) };
    fill(&scratch, "out.csv --rows 400", easy_ones);
    apply(&scratch);
    for gold in [
        "out.csv --gold sheet.csv",
        "out.csv --gold final.csv",
        "final.csv --truth_column finalLabel",
    ] {
        let found = json(&scratch, &format!("report {gold}"));
        assert!(
            found["accuracy"] == 1.0 && covers_accuracy(&found),
            "{gold}: {found}"
        );
        assert!(
            found["warnings"]
                .to_string()
                .contains("Skipped in the sheet")
        );
    }
    let compared = json(&scratch, "compare out.csv out.csv --gold sheet.csv");
    assert!(covers_accuracy(&compared["runs"][0]), "{compared}");
    assert!(covers(&compared["pairs"][0], 0.15), "{compared}");
}

#[test]
fn a_sheet_that_was_only_left_unfinished_has_no_skipped_rows() {
    let scratch = with_output(|_| false);
    fill(&scratch, "out.csv --rows 400", truth);
    let sheet = scratch.read("sheet.csv");
    let blank = |line: &str| line.replace(",yes,", ",,").replace(",no,", ",,");
    let top: Vec<String> = sheet.lines().take(201).map(str::to_owned).collect();
    let rest: Vec<String> = sheet.lines().skip(201).map(blank).collect();
    let mut intervals = Vec::new();
    for lines in [top.clone(), [top, rest].concat()] {
        scratch.write("sheet.csv", lines.join("\n"));
        assert_eq!(
            json(&scratch, "estimate out.csv --gold sheet.csv")["skipped"],
            0
        );
        intervals.push(json(&scratch, "report out.csv --gold sheet.csv")["intervals"].clone());
    }
    assert_eq!(intervals[0], intervals[1]);
}

#[test]
fn skipped_rows_stay_unknown_in_a_final_dataset_and_cannot_be_deleted() {
    let scratch = with_output(|_| false);
    fill(&scratch, "out.csv --rows 400", |row| ["yes", ""][row % 2]);
    apply(&scratch);
    let by_sheet = json(&scratch, "estimate out.csv --gold sheet.csv");
    for gold in [
        "final.csv --truth_column finalLabel",
        "out.csv --gold final.csv",
    ] {
        let found = json(&scratch, &format!("estimate {gold}"));
        assert_eq!(found["skipped"], by_sheet["skipped"]);
        assert!(covers(&found["shares"]["yes"], 0.5), "{found}");
    }

    let sheet = scratch.read("sheet.csv");
    let filled: Vec<&str> = sheet.lines().filter(|line| !line.contains(",,")).collect();
    scratch.write("sheet.csv", filled.join("\n"));
    let refused = scratch.run(words("estimate out.csv --gold sheet.csv"));
    refused.exits(1).stderr_has("put them back");
}

#[test]
fn a_final_dataset_gives_all_of_its_gold_and_its_weights() {
    let scratch = with_output(|row| row < 100);
    fill(
        &scratch,
        "out.csv --rows 200 --stratify_by prediction",
        truth,
    );
    apply(&scratch);
    let expected = score(&scratch, "final.csv --truth_column finalLabel");
    assert_eq!(expected.0, 300);
    let named = "out.csv --gold final.csv --truth_column finalLabel";
    assert_eq!(score(&scratch, named), expected);

    // The same answers again, from a run that has `truth` as its column of gold, and from one on the final labels.
    let said = |row: &crate::support::Row| format!("{} {}", row["prediction"], row["ID"]);
    let mut writer = csv::Writer::from_path(scratch.path("t.csv")).unwrap();
    let kept = [
        "ID",
        "truth",
        "finalLabel",
        "labelSource",
        "samplingProbability",
    ];
    writer
        .write_record(kept.into_iter().chain(["text"]))
        .unwrap();
    for row in scratch.rows("final.csv") {
        let cells = kept.into_iter().map(|name| row[name].clone());
        writer.write_record(cells.chain([said(&row)])).unwrap();
    }
    writer.flush().unwrap();
    let endpoint = echo();
    label(&scratch, &endpoint, "--truth_column truth --output a.csv").success();
    assert_eq!(score(&scratch, "a.csv --gold t.csv"), expected);
    label(
        &scratch,
        &endpoint,
        "--truth_column finalLabel --output b.csv",
    )
    .success();
    assert_eq!(score(&scratch, "b.csv"), expected);
}

#[test]
fn gold_that_is_set_aside_is_not_said_to_lack_its_rows() {
    let scratch = with_output(|_| false);
    fill(&scratch, "out.csv --rows 100", |row| {
        ["yes", "?", "NA"][row % 3]
    });
    let command = "report out.csv --gold sheet.csv --label_set yes,no --unknown_gold skip";
    scratch.run(words(command)).success().lacks("does not have");
}

#[test]
fn an_input_may_have_chances_for_only_some_of_its_gold() {
    let (scratch, endpoint) = (Scratch::new(), echo());
    let rows = "ID,text,truth,samplingProbability\n1,yes 1,yes,0.25\n2,no 2,yes,\n";
    scratch.write("t.csv", rows);
    label(&scratch, &endpoint, "--output out.csv").success();
    assert_eq!(score(&scratch, "out.csv"), (2, 0.8));
}

#[test]
fn a_sheet_stands_only_for_the_rows_that_it_was_drawn_from() {
    let scratch = with_output(|_| false);
    let whole = scratch.read("out.csv");
    let write_part = |is_kept: fn(usize) -> bool| {
        let lines = whole.lines().enumerate();
        let kept = lines.filter(|(line, _)| *line == 0 || is_kept(*line));
        scratch.write(
            "part.csv",
            Vec::from_iter(kept.map(|(_, line)| line)).join("\n"),
        );
    };
    write_part(|line| line <= 1200);
    for design in ["", "--stratify_by prediction", "--strategy uncertain"] {
        fill(&scratch, &format!("part.csv --rows 150 {design}"), truth);
        for command in ["estimate out.csv", "review out.csv --rows 200 -o more.csv"] {
            let refused = scratch.run(words(&format!("{command} --gold sheet.csv")));
            refused.exits(1).stderr_has("a run has grown");
        }
    }

    // As after --sample, the part is spread over the table.
    write_part(|line| line % 3 == 0);
    fill(
        &scratch,
        "part.csv --rows 150 --stratify_by prediction",
        truth,
    );
    let found = json(&scratch, "estimate out.csv --gold sheet.csv");
    assert!(covers(&found["shares"]["yes"], 0.5), "{found}");
    assert!(found["warnings"].to_string().contains("666 of the 2,000"));

    fill(
        &scratch,
        "out.csv --rows 300 --stratify_by prediction",
        |row| ["", "no"][row % 2],
    );
    let sheet = scratch.read("sheet.csv");
    let filled: Vec<&str> = sheet.lines().filter(|line| !line.contains(",,")).collect();
    scratch.write("sheet.csv", filled.join("\n"));
    let refused = scratch.run(words("estimate out.csv --gold sheet.csv"));
    refused.exits(1).stderr_has("put them back");
}
