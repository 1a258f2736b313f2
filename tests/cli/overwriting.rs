//! No command loses a file, and a page for publishing holds no text.

use labelmill_endpoint::{Endpoint, Response};

use crate::support::{Scratch, quickly, with_rows, words};

fn two_runs() -> Scratch {
    let scratch = with_rows(40);
    for (name, label) in [("a", "NOUN"), ("b", "VERB")] {
        let line = format!("--input in.csv --output {name}.csv --no-confusion_heatmap");
        scratch
            .run_against(&Endpoint::labelling(label), words(&line))
            .success();
    }
    scratch
}

#[test]
fn a_command_replaces_only_its_own_unedited_result() {
    let scratch = two_runs();
    for (command, file) in [
        ("report a.csv --output", "report.md"),
        ("report a.csv --output", "report.xlsx"),
        ("compare a.csv b.csv --output", "compare.tsv"),
        ("compare a.csv b.csv --disagreements", "differ.csv"),
        ("estimate a.csv --output", "shares.json"),
        ("estimate a.csv --chart", "shares.svg"),
        ("dashboard . --output", "page.html"),
    ] {
        let run = |more: &str| scratch.run(words(&format!("{command} {file} {more}")));
        scratch.write(file, "mine");
        run("").exits(1).stderr_has("--overwrite");
        assert_eq!(scratch.read(file), "mine");
        run("--overwrite").success();
        run("").success();
        scratch.write(file, [scratch.bytes(file), b"my note".to_vec()].concat());
        run("").exits(1);
    }
    scratch.run(words("report a.csv -o r.txt")).success();
    scratch.run(words("compare a.csv b.csv -o r.txt")).exits(1);
    let input = scratch.read("in.csv");
    scratch.run(words("dashboard . --output in.csv")).exits(1);
    assert_eq!(scratch.read("in.csv"), input);
}

#[test]
fn regrade_keeps_the_result_of_another_source() {
    let scratch = two_runs();
    let regrade = |source: &str| {
        scratch.run(words(&format!(
            "regrade {source} --scorer exact_match --output res.csv"
        )))
    };
    regrade("a.csv").success();
    regrade("a.csv").success();
    regrade("b.csv").exits(1).stderr_has("--overwrite");
    assert_eq!(scratch.column("res.csv", "prediction")[0], "NOUN");
    regrade("b.csv --overwrite").success();
    assert_eq!(scratch.column("res.csv", "prediction")[0], "VERB");
}

#[test]
fn a_format_that_cannot_be_written_is_refused() {
    let scratch = two_runs();
    for command in [
        "report a.csv",
        "dashboard .",
        "review a.csv --rows 5",
        "regrade a.csv --scorer exact_match",
        "--input in.csv",
    ] {
        scratch
            .run(words(&format!("{command} --output t.pdf")))
            .exits(2);
    }
    scratch
        .run(words("report a.csv -o t.odt"))
        .exits(2)
        .stderr_has(".odt");
    assert!(!scratch.exists("t.pdf") && !scratch.exists("t.odt"));
}

#[test]
fn a_page_without_rows_holds_no_answer_and_no_group_name() {
    let endpoint = Endpoint::start(|call| {
        Response::label(if call.text().ends_with('0') {
            "yes"
        } else {
            call.text()
        })
    });
    for rows in [6, 40] {
        let scratch = Scratch::new();
        let lines: String = (0..rows).map(|n| format!("canary {n},yes\n")).collect();
        scratch.write("in.csv", format!("text,truth\n{lines}"));
        scratch
            .run_against(&endpoint, quickly("--group_by text"))
            .success();
        scratch.run(words("dashboard . --no_rows")).success();
        let page = scratch.read("dashboard.html");
        assert!(!page.contains("canary"));
        assert!(
            page.contains("(answer 5)") && page.contains("(group 6)") && page.contains("\"yes\"")
        );
    }
}

#[cfg(unix)]
#[test]
fn deleting_the_lock_file_lets_no_second_run_start() {
    let gate = labelmill_endpoint::Gate::default();
    let held = gate.clone();
    let (endpoint, scratch) = (
        Endpoint::start(move |_| Response::label("NOUN").gate(&held)),
        with_rows(1),
    );
    let first = scratch.spawn_against(&endpoint, quickly(""));
    labelmill_endpoint::wait_until("the request", || endpoint.count() == 1);
    std::fs::remove_file(scratch.path(".out.csv.lock")).unwrap();
    for flag in ["--resume", "--overwrite"] {
        scratch
            .run_against(&endpoint, quickly(flag))
            .exits(1)
            .stderr_has("another labelmill is writing");
    }
    gate.open();
    first.wait().success();
    assert_eq!((scratch.rows("out.csv").len(), endpoint.count()), (1, 1));
}
