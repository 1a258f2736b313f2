//! `labelmill compare`

use serde_json::{Value, json};

use crate::report::{assert_holds, near};
use crate::support::{Scratch, shared, words};

/// `rows` rows in documents of ten, wrong where `wrong` says so.
fn table(rows: usize, wrong: impl Fn(usize) -> bool) -> String {
    let label = |n: usize| ["A", "B"][n % 2];
    let line = |n| {
        format!(
            "{n},text {n},d{},{},{}\n",
            n / 10,
            label(n),
            label(n + usize::from(wrong(n)))
        )
    };
    format!(
        "ID,text,doc,truth,prediction\n{}",
        (0..rows).map(line).collect::<String>()
    )
}

fn with(tables: &[(&str, String)]) -> Scratch {
    let scratch = Scratch::new();
    tables
        .iter()
        .for_each(|(name, table)| drop(scratch.write(name, table)));
    scratch
}

fn compared(scratch: &Scratch, args: &[&str]) -> Value {
    scratch
        .run([&["compare", "--format", "json"], args].concat())
        .success()
        .json()
}

#[test]
fn says_who_wins_or_that_the_data_cannot_tell() {
    let scratch = with(&[
        ("a.csv", table(100, |n| n < 20)),
        ("b.csv", table(100, |n| n < 5 || n == 99)),
        ("c.csv", table(100, |n| (3..21).contains(&n))),
    ]);
    let found = compared(&scratch, &["a.csv", "b.csv", "c.csv"]);
    let first = json!({
        "a": "a", "b": "b", "winner": "b", "accuracy_difference": 0.14, "only_a_correct": 1, "only_b_correct": 15,
        "mcnemar_p": 34.0 / 65536.0, "holm_p": 102.0 / 65536.0, "gold_rows_needed": null,
    });
    let second = json!({"a": "a", "b": "c", "winner": null, "mcnemar_p": 0.625, "holm_p": 0.625});
    assert_holds(
        &found,
        &json!({"rows": 100, "matched_subset": false, "pairs": [first, second, {}]}),
        "",
    );
    assert!(found["pairs"][1]["gold_rows_needed"].as_u64().unwrap() > 700);
    assert!(found["pairs"][0]["macro_f1_interval"][0].as_f64().unwrap() > 0.0);
    near(&found["runs"][1]["accuracy"], 0.94);
    scratch
        .run(["compare", "a.csv", "b.csv", "c.csv"])
        .stdout_has("b beats a by 14.0 points")
        .stdout_has("The data cannot tell whether a or c is better");
    scratch
        .run(["compare", "a.csv", "b.csv", "--format", "csv"])
        .stdout_has("\na,b,0.14,");
    scratch
        .run(["compare", "a.csv", "b.csv", "--format", "markdown"])
        .stdout_has("| a | b | 0.140 |");
}

#[test]
fn a_gap_that_comes_from_two_documents_is_no_win() {
    let scratch = with(&[
        ("a.csv", table(100, |n| n < 20)),
        ("b.csv", table(100, |_| false)),
    ]);
    assert_eq!(
        compared(&scratch, &["a.csv", "b.csv"])["pairs"][0]["winner"],
        "b"
    );
    let pair = &compared(&scratch, &["a.csv", "b.csv", "--cluster_by", "doc"])["pairs"][0];
    assert_holds(
        pair,
        &json!({"winner": null, "test": "paired_t", "accuracy_difference": 0.2}),
        "",
    );
    assert!(pair["interval"][0].as_f64().unwrap() < 0.0);
}

#[test]
fn a_run_ties_with_itself_in_any_order() {
    let rows = table(30, |n| n < 4);
    let mut lines: Vec<&str> = rows.lines().collect();
    lines[1..].reverse();
    let scratch = with(&[("x/out.csv", rows.clone()), ("y/out.csv", lines.join("\n"))]);
    let found = compared(&scratch, &["x/out.csv", "y/out.csv"]);
    let pair = json!({"a": "x/out.csv", "accuracy_difference": 0, "mcnemar_p": 1, "holm_p": 1, "gold_rows_needed": null});
    assert_holds(
        &found,
        &json!({"pairs": [pair], "agreement": {"alpha_nominal": 1}}),
        "",
    );
    scratch
        .run(["compare", "x/out.csv"])
        .exits(2)
        .stderr_has("two or more");
}

#[test]
fn runs_must_hold_the_same_rows() {
    let rows = table(20, |n| n < 4);
    let scratch = with(&[
        ("a.csv", rows.clone()),
        ("fewer.csv", table(10, |_| false)),
        ("text.csv", rows.replace("text 7", "other")),
        ("gold.csv", rows.replace("text 7,d0,B", "text 7,d0,C")),
        ("blank.csv", rows.replace("text 7,d0,B", "text 7,d0,")),
        (
            "graded.csv",
            rows.replace("\n", ",true\n").replacen("true", "correct", 1),
        ),
    ]);
    for (other, cause) in [
        ("fewer.csv", "of which 10 are in both; --allow_partial"),
        ("text.csv", "the ID 7 has one text"),
        ("gold.csv", "the ID 7 has the gold label B in a.csv but C"),
        ("blank.csv", "the ID 7 has a gold label in only one"),
        ("graded.csv", "same scorer"),
    ] {
        scratch
            .run(["compare", "a.csv", other])
            .exits(1)
            .stderr_has(cause);
    }
    let found = compared(&scratch, &["a.csv", "fewer.csv", "--allow_partial"]);
    assert_holds(
        &found,
        &json!({"rows": 10, "matched_subset": true, "runs": [{"accuracy": 0.6}, {"accuracy": 1}]}),
        "",
    );
    assert_eq!(
        compared(&scratch, &["a.csv", "blank.csv", "--allow_partial"])["rows"],
        19
    );
    scratch
        .run(["compare", "a.csv", "fewer.csv", "--allow_partial"])
        .stdout_has("only the 10 rows that they share");
    scratch
        .run(["compare", "a.csv", "text.csv", "--allow_partial"])
        .exits(1);
}

#[test]
fn samples_are_averaged_within_a_task_and_the_scorer_decides() {
    let head = "ID,text,truth,prediction,sampleIndex,correct\n";
    let scratch = with(&[
        (
            "a.csv",
            format!(
                "{head}1,p,4,4.0,0,true\n1,p,4,5,1,false\n2,q,6,7,0,false\n2,q,6,7,1,false\n3,r,1,1,0,true\n"
            ),
        ),
        (
            "b.csv",
            format!("{head}1,p,4,four,0,true\n2,q,6,six,0,true\n3,r,1,unclassified,0,\n"),
        ),
    ]);
    let pair = json!({"accuracy_difference": 0.75, "mcnemar_p": null, "test": "paired_t", "only_b_correct": 2});
    let expected = json!({"rows": 2, "matched_subset": true, "pairs": [pair], "runs": [{"pass_at_k": {"2": 0.5}}, {}]});
    assert_holds(&compared(&scratch, &["a.csv", "b.csv"]), &expected, "");
}

#[test]
fn lists_the_disagreements() {
    let [a, b] = [3, 5].map(|wrong| table(8, |n| n == wrong || n == 0).replace("text 3", "=3"));
    let scratch = with(&[("a.csv", a), ("b.csv", b)]);
    scratch
        .run(["compare", "a.csv", "b.csv", "--disagreements", "d.csv"])
        .success()
        .stderr_has("2 disagreements");
    let columns = ["ID", "text", "truth", "a", "b"].map(|name| scratch.column("d.csv", name));
    assert_eq!(
        columns,
        [
            ["3", "5"],
            ["'=3", "text 5"],
            ["B", "B"],
            ["A", "B"],
            ["B", "A"]
        ]
    );
    scratch
        .run(["compare", "a.csv", "b.csv", "--disagreements", "b.csv"])
        .exits(1)
        .stderr_has("would be lost");
}

#[test]
#[ignore = "reads ../shared"]
fn without_gold_labels_gives_the_alpha_that_krippendorff_published() {
    let path = shared("data/krippendorff_example.csv");
    let scratch = Scratch::new();
    for coder in ["A", "B", "C", "D"] {
        let rows: String = scratch
            .rows(&path)
            .iter()
            .map(|row| format!("{},{}\n", row["ID"], row[coder]))
            .collect();
        scratch.write(
            format!("coders/{coder}.csv"),
            format!("ID,prediction\n{rows}"),
        );
    }
    let found = compared(&scratch, &["coders"]);
    near(&found["agreement"]["alpha_nominal"], 0.743421);
    assert_holds(
        &found,
        &json!({"rows": 0, "pairs": [], "agreement": {"pairable_item_count": 11, "rated_item_count": 12}}),
        "",
    );
}

#[test]
fn alpha_on_one_shared_row_is_marked() {
    let scratch = with(&[
        ("a.csv", "ID,prediction\n1,A\n2,\n".into()),
        ("b.csv", "ID,prediction\n1,A\n2,B\n".into()),
    ]);
    scratch
        .run(["compare", "a.csv", "b.csv"])
        .success()
        .stdout_has("alpha 1.000 on 1 shared row, which is too little");
}

#[test]
fn runs_that_barely_differ_do_not_look_certain() {
    let scratch = with(&[
        ("a.csv", table(200, |n| n < 20)),
        ("b.csv", table(200, |n| n < 19)),
    ]);
    let pair = &compared(&scratch, &["a.csv", "b.csv"])["pairs"][0];
    assert_eq!(pair["mcnemar_p"], 1.0);
    for key in ["interval", "macro_f1_interval", "cohen_kappa_interval"] {
        assert!(
            pair[key][0].as_f64().unwrap() < -0.002,
            "{key}: {}",
            pair[key]
        );
    }
}

#[test]
fn the_name_of_the_output_is_honoured() {
    use calamine::{Data, Reader};
    let scratch = with(&[
        ("1.csv", table(20, |n| n < 5)),
        ("2.csv", table(20, |_| false)),
    ]);
    let write =
        |flags: &[&str]| scratch.run([&["compare", "1.csv", "2.csv", "--output"], flags].concat());
    write(&["pairs.tsv"]).success();
    assert!(scratch.read("pairs.tsv").contains("1\t2\t0.25\t"));
    write(&["pairs.xlsx", "--format", "json"])
        .exits(2)
        .stderr_has("--format");
    write(&["pairs.xlsx"]).success();
    let mut book = calamine::open_workbook_auto(scratch.path("pairs.xlsx")).unwrap();
    let sheet = book.worksheet_range("Rows").unwrap();
    assert_eq!(
        [&sheet[(1, 0)], &sheet[(1, 2)]],
        [&Data::String("1".into()), &Data::Float(0.25)]
    );
}

#[test]
fn a_flag_or_a_sheet_that_changes_nothing_is_named() {
    let scratch = with(&[
        ("a.csv", table(30, |n| n < 5)),
        ("b.csv", table(30, |n| n < 9)),
    ]);
    scratch.write("gold.csv", "ID,truth\nx1,A\nx2,B\n");
    scratch
        .run(words("compare a.csv b.csv --labels gold.csv"))
        .success()
        .stderr_has("2 of its 2 labels");
    scratch
        .run(words("compare a.csv b.csv --confidence_from logprobs"))
        .exits(2)
        .stderr_has("no part");
}

#[test]
fn a_tilde_in_the_name_to_write_is_the_home_folder() {
    let scratch = with(&[
        ("a.csv", table(30, |n| n < 5)),
        ("b.csv", table(30, |n| n < 9)),
    ]);
    scratch
        .run(words(
            "compare a.csv b.csv --output ~/found.md --disagreements ~/differ.csv",
        ))
        .success();
    assert!(
        scratch.exists("../found.md") && scratch.exists("../differ.csv") && !scratch.exists("~")
    );
}

#[test]
fn what_review_wrote_in_a_folder_is_no_run() {
    let scratch = with(&[
        ("a.csv", table(30, |n| n < 5)),
        ("b.csv", table(30, |n| n < 9)),
    ]);
    scratch
        .run(words(
            "review a.csv --truth_column none --rows 5 --show_predictions --output sheet.csv",
        ))
        .success();
    scratch.write("gold.csv", "ID,truth\n1,A\n");
    scratch
        .run(words("review a.csv --apply gold.csv --output final.csv"))
        .success();
    assert_eq!(
        compared(&scratch, &["."])["runs"].as_array().unwrap().len(),
        2
    );
}
