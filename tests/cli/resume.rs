//! Going on with an earlier run, whatever has happened to its files.

#[cfg(windows)]
mod held_by_excel;
#[cfg(unix)]
mod stopping;

use labelmill_endpoint::{Endpoint, Gate, Response, wait_until};
use serde_json::{Value, json};

use crate::support::{Scratch, quickly, resume, row_number, span_table, with_rows, words};

/// A finished run of `rows` rows, all labelled NOUN.
fn finished(rows: usize) -> (Endpoint, Scratch) {
    let endpoint =
        Endpoint::start(|_| Response::label("NOUN").field("explanation", "říká \"ano\";\nne"));
    let scratch = with_rows(rows);
    scratch
        .run_against(&endpoint, quickly("--threads 1"))
        .success();
    (endpoint, scratch)
}

fn edit(scratch: &Scratch, path: &str, from: &str, to: &str) {
    let text = scratch.read(path);
    assert!(text.contains(from), "{path} lacks {from}");
    scratch.write(path, text.replacen(from, to, 1));
}

fn texts(endpoint: &Endpoint, from: usize) -> Vec<String> {
    let mut texts: Vec<_> = endpoint.calls()[from..]
        .iter()
        .map(|call| call.text().to_owned())
        .collect();
    texts.sort();
    texts
}

#[test]
fn a_run_of_dhaibench_is_finished_with_its_own_settings() {
    for as_array in [false, true] {
        let mut scratch = Scratch::from_dhaibench("partial");
        let (endpoint, output, log) = (
            Endpoint::labelling("ADV"),
            scratch.output(),
            scratch.log_path(),
        );
        scratch
            .env("OPENAI_API_KEY", "k-12345678")
            .env("OPENAI_BASE_URL", endpoint.url());
        if as_array {
            let array = serde_json::to_string_pretty(&scratch.log()).unwrap();
            scratch.write(&log, &array[..array.len() - 40]);
        }
        let before = scratch.bytes(&output);
        scratch
            .run(["--resume", "--output", &output])
            .success()
            .lacks("differs");
        assert!(scratch.bytes(&output).starts_with(&before));
        assert_eq!((scratch.rows(&output).len(), endpoint.count()), (24, 12));
        let call = &endpoint.calls()[0];
        assert_eq!(
            (call.model.as_str(), &call.body["temperature"]),
            ("tiny-a", &json!(0.2))
        );
        assert!(call.system.starts_with("Give the UD") && !call.user.contains("explanation"));
        assert_eq!(scratch.exists(format!("{log}.legacy.json")), as_array);

        scratch
            .run(["--resume", "--output", &output, "--unlcassified"])
            .success();
        assert_eq!(
            (
                texts(&endpoint, 12),
                scratch.rows(&output)[8]["prediction"].as_str()
            ),
            (words("late"), "ADV")
        );
        assert_eq!(scratch.metrics()["segments"].as_array().unwrap().len(), 1);
    }
}

#[test]
fn a_torn_end_of_either_file_is_mended_at_any_byte() {
    let (endpoint, scratch) = finished(3);
    let (csv, log) = (scratch.bytes("out.csv"), scratch.read("out.log"));
    let last_row = scratch.read("out.csv").find("3;the").unwrap();
    let result = log
        .find(r#"{"record_type":"example_result","example_id":"3""#)
        .unwrap();
    let result_end = result + log[result..].find('\n').unwrap();
    let in_a_letter = result + log[result..].find('ř').unwrap() + 1;
    let check = |csv_len: usize, log_len: usize, cost: usize| {
        scratch.write("out.csv", &csv[..csv_len]);
        scratch.write("out.log", &log.as_bytes()[..log_len]);
        let before = endpoint.count();
        scratch.run(resume("--no_metrics")).success();
        assert_eq!(
            (scratch.bytes("out.csv"), endpoint.count() - before),
            (csv.clone(), cost),
            "cut at {csv_len} and {log_len}"
        );
        assert_eq!(
            scratch.records("out.log").last().unwrap()["reason"],
            "finished"
        );
    };
    for csv_len in (last_row + 1..csv.len()).chain([0, 2, 40]) {
        check(csv_len, log.len(), 0);
    }
    for log_len in [result, result + 1, in_a_letter, result_end - 1] {
        check(last_row + 9, log_len, 1);
        check(csv.len(), log_len, 0);
    }
    for log_len in [result_end, result_end + 1, result_end + 50] {
        check(last_row, log_len, 0);
    }
}

#[test]
fn a_lost_output_comes_back_from_the_log() {
    let (endpoint, scratch) = finished(3);
    let csv = scratch.bytes("out.csv");
    std::fs::remove_file(scratch.path("out.csv")).unwrap();
    scratch.run(resume("")).success();
    assert_eq!((scratch.bytes("out.csv"), endpoint.count()), (csv, 3));
}

#[test]
fn a_deleted_row_is_asked_again_and_an_edited_or_sorted_one_kept() {
    let (endpoint, scratch) = (Endpoint::labelling("NOUN"), with_rows(4));
    scratch.run_against(&endpoint, quickly("")).success();
    let text = scratch.read("out.csv").replace("VERB;NOUN", "VERB;VERB");
    let lines: Vec<_> = text.lines().collect();
    scratch.write(
        "out.csv",
        format!(
            "{};note\n{};mine\n{};\n{};\n",
            lines[0], lines[4], lines[1], lines[2]
        ),
    );
    scratch.run(resume("")).success();
    assert_eq!(texts(&endpoint, 4), ["word3"]);
    assert_eq!(scratch.column("out.csv", "ID"), ["1", "2", "3", "4"]);
    assert_eq!(scratch.column("out.csv", "note"), ["", "", "", "mine"]);
    assert_eq!(scratch.metrics()["accuracy"], 1.0);
}

#[test]
fn changed_settings_win_with_a_warning_and_are_counted_apart() {
    let endpoint =
        Endpoint::start(|call| Response::label(if call.model == "m1" { "NOUN" } else { "VERB" }));
    let scratch = with_rows(5);
    scratch
        .run_against(&endpoint, quickly("--model m1 --max_new 3"))
        .success()
        .stderr_has("--resume --output out.csv");
    scratch
        .run(resume("--model=m2 --temperature 1 --replace_slot 1"))
        .success()
        .stderr_has(r#"model from "m1" to "m2""#);
    assert_eq!(
        scratch.column("out.csv", "prediction"),
        ["VERB", "NOUN", "NOUN", "VERB", "VERB"]
    );
    let metrics = scratch.metrics();
    let segments: Vec<_> = metrics["segments"]
        .as_array()
        .unwrap()
        .iter()
        .map(|one| json!([one["model"], one["rows"]]))
        .collect();
    assert_eq!(Value::from(segments), json!([["m1", 2], ["m2", 3]]));
}

#[test]
fn a_changed_input_costs_only_what_is_new() {
    let (endpoint, scratch) = finished(3);
    edit(
        &scratch,
        "in.csv",
        "2;the;word2;is here;VERB\n",
        "9;a;new;one;X\n2;the;word2;is here;NOUN\n",
    );
    scratch.run(resume("")).success();
    assert_eq!(
        (texts(&endpoint, 3), scratch.column("out.csv", "ID")),
        (words("new"), words("1 9 2 3"))
    );
    assert_eq!(scratch.metrics()["accuracy"], 0.75);

    edit(&scratch, "in.csv", "word3", "other");
    let before = scratch.bytes("out.csv");
    scratch
        .run(resume(""))
        .exits(1)
        .stderr_has("ID 3")
        .stderr_has("--redo_changed");
    assert_eq!(scratch.bytes("out.csv"), before);
    scratch.run(resume("--redo_changed")).success();
    assert_eq!(
        (texts(&endpoint, 4), scratch.column("out.csv", "node")),
        (words("other"), words("word1 new word2 other"))
    );

    edit(&scratch, "in.csv", "9;a;new;one;X\n", "");
    scratch.run(resume("")).success().stderr_has("ID 9");
    assert_eq!((endpoint.count(), scratch.rows("out.csv").len()), (5, 4));
}

#[test]
fn rows_without_ids_are_matched_by_their_text() {
    let (endpoint, scratch) = (
        Endpoint::start(|call| Response::label(call.text().to_uppercase())),
        Scratch::new(),
    );
    scratch.write("in.csv", "text\na\nb\na\nc\n");
    scratch.run_against(&endpoint, quickly("")).success();
    scratch.write("in.csv", "text\nnew\na\nb\na\nc\n");
    scratch.run(resume("")).success();
    assert_eq!(
        (texts(&endpoint, 4), scratch.column("out.csv", "prediction")),
        (words("new"), words("NEW A B A C"))
    );
    assert_eq!(scratch.column("out.csv", "ID"), words("1 2 3 4 5"));
    scratch.write("in.csv", "text\nnew\na\nbe\na\nc\n");
    scratch.run(resume("")).exits(1).stderr_has("ID 3");
    scratch.write("in.csv", "text\nnew\na\na\nc\n");
    scratch.run(resume("")).success();
    assert_eq!(scratch.column("out.csv", "ID"), words("1 2 was-3 3 4"));
    scratch.write("in.csv", "text\nnew\na\nb\na\nc\n");
    scratch.run(resume("")).success();
    assert_eq!(
        (endpoint.count(), scratch.column("out.csv", "ID")),
        (5, words("1 2 3 4 5"))
    );
    scratch.write("in.csv", "text\nfirst\nnew\na\nbe\na\nc\n");
    scratch
        .run(resume(""))
        .exits(1)
        .stderr_has("--redo_changed");
    scratch.run(resume("--redo_changed")).success();
    assert_eq!(
        (endpoint.count(), scratch.column("out.csv", "prediction")),
        (7, words("FIRST NEW A BE A C"))
    );
}

#[test]
fn what_a_spreadsheet_spoils_is_matched_through_the_log() {
    let (endpoint, scratch) = (
        Endpoint::start(|call| Response::label(format!("is {}", call.text()))),
        Scratch::new(),
    );
    scratch.write("in.csv", "ID;node\n007;café\n7;b\n08;1-2\n9;3-4\n10;e\n");
    scratch
        .run_against(&endpoint, quickly("--max_new 4"))
        .success();
    let spoiled = scratch
        .read("out.csv")
        .replace("007;", "7;")
        .replace("08;;1-2", "8;;2-Jan")
        .replace("9;;3-4", "9;;4-Mar");
    let utf16 = spoiled
        .replace(';', "\t")
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect::<Vec<_>>();
    scratch.write("out.csv", utf16);
    scratch.run(resume("")).success();
    assert_eq!(
        (texts(&endpoint, 4), scratch.column("out.csv", "ID")),
        (words("e"), words("007 7 08 9 10"))
    );
    assert_eq!(
        scratch.column("out.csv", "prediction")[..2],
        ["is café", "is b"]
    );
}

#[test]
fn failed_and_unclassified_rows_are_redone_only_when_asked() {
    let endpoint = Endpoint::start(|call| match (row_number(call), call.attempt) {
        (2, 1) => Response::error(500, "oops"),
        (3, 1..=2) | (4, _) => Response::label("unclassified"),
        _ => Response::label("NOUN"),
    });
    let scratch = with_rows(5);
    scratch
        .run_against(&endpoint, quickly("--max_retries 1"))
        .success();
    scratch.run(resume("")).success();
    scratch.run(resume("--retry_errors")).success();
    assert_eq!(texts(&endpoint, 5), ["word2"]);
    scratch
        .run(resume("--unclassified --repeat-unclassified"))
        .success();
    assert_eq!((endpoint.asked("word3"), endpoint.asked("word4")), (3, 4));
    assert_eq!(
        scratch.column("out.csv", "prediction"),
        words("NOUN NOUN NOUN unclassified NOUN")
    );
    let asked = endpoint.count();
    scratch.run(resume("")).success();
    assert_eq!(endpoint.count(), asked);
}

#[test]
fn an_old_row_stays_until_its_replacement_is_safe() {
    let gate = Gate::new();
    let held = gate.clone();
    let endpoint = Endpoint::start(move |call| match (row_number(call), call.attempt) {
        (_, 1) => Response::label("unclassified"),
        (1, _) => Response::label("NOUN").gate(&held),
        _ => Response::label("VERB"),
    });
    let scratch = with_rows(2);
    scratch
        .run_against(&endpoint, quickly("--threads 2"))
        .success();
    let running = scratch.spawn(resume("--unclassified"));
    wait_until("row 2 is logged", || {
        scratch.read("out.log").contains(r#""replaces":true"#)
    });
    running.kill();
    assert_eq!(scratch.column("out.csv", "prediction"), ["unclassified"; 2]);
    scratch.run(resume("")).success();
    assert_eq!(
        (endpoint.count(), scratch.column("out.csv", "prediction")),
        (4, words("unclassified VERB"))
    );
}

#[test]
fn a_slow_row_holds_back_the_file_but_nothing_is_bought_twice() {
    let long = "x".repeat(100_000);
    let endpoint = Endpoint::start(move |call| match (row_number(call), call.attempt) {
        (1, 1) => Response::hang(),
        (2, 1) => Response::text("no JSON"),
        (2, 2) => Response::hang(),
        _ => Response::label("NOUN").field("explanation", long.as_str()),
    });
    let scratch = with_rows(110);
    let running = scratch.spawn_against(
        &endpoint,
        quickly("--threads 4 --prompt_log_detail compact"),
    );
    wait_until("the last row is logged", || {
        endpoint.count() == 111 && endpoint.in_flight() == 2
    });
    wait_until("all are logged", || {
        scratch
            .read("out.log")
            .matches("\"example_result\"")
            .count()
            == 108
    });
    scratch
        .run(resume(""))
        .exits(1)
        .stderr_has(&format!("process {}", running.id()));
    running.kill();
    scratch.run(resume("")).success();
    assert_eq!(
        (texts(&endpoint, 111), scratch.rows("out.csv").len()),
        (words("word1 word2"), 110)
    );
    let retried = endpoint
        .calls()
        .into_iter()
        .rfind(|call| call.text() == "word2")
        .unwrap();
    assert_eq!(
        retried.follow_ups.len(),
        1,
        "the bad reply is replayed, not bought again"
    );
}

#[test]
fn a_copy_saved_over_a_running_output_loses_nothing() {
    let gate = Gate::new();
    let held = gate.clone();
    let endpoint = Endpoint::start(move |call| {
        if row_number(call) < 4 {
            Response::label("NOUN")
        } else {
            Response::label("NOUN").gate(&held)
        }
    });
    let scratch = with_rows(5);
    let running = scratch.spawn_against(&endpoint, quickly("--threads 1 --flush_rows 1"));
    wait_until("three rows are written", || {
        scratch.exists("out.csv") && scratch.read("out.csv").contains("word3")
    });
    let text = scratch
        .read("out.csv")
        .replacen("NOUN;NOUN", "NOUN;MINE", 1);
    scratch.write("out.csv", &text[..text.find("2;the").unwrap()]);
    gate.open();
    running.wait().success();
    assert_eq!(
        (endpoint.count(), scratch.column("out.csv", "prediction")),
        (5, words("MINE NOUN NOUN NOUN NOUN"))
    );
}

#[test]
fn a_moved_project_resumes_from_any_folder() {
    let (endpoint, scratch) = (Endpoint::labelling("NOUN"), with_rows(2));
    scratch
        .run_against(
            &endpoint,
            words("--input in.csv --output data/output/a.csv --max_new 1 --no_metrics"),
        )
        .success();
    scratch.write("moved/in.csv", span_table(2));
    std::fs::remove_file(scratch.path("in.csv")).unwrap();
    std::fs::rename(scratch.path("data"), scratch.path("moved/data")).unwrap();
    scratch
        .run(words("--resume --output moved/data/output/a.csv"))
        .success();
    assert_eq!(
        (
            endpoint.count(),
            &scratch.json("moved/data/metrics/a__metrics.json")["prediction_count"]
        ),
        (2, &json!(2))
    );
}

#[test]
fn after_a_crash_equal_texts_do_not_share_an_answer() {
    let endpoint = Endpoint::start(|call| {
        if call.number == 7 {
            Response::hang()
        } else {
            Response::label("X")
        }
    });
    let (scratch, rows) = (Scratch::new(), "a\nb\n".repeat(8));
    scratch.write("in.csv", format!("text\n{rows}"));
    let running = scratch.spawn_against(&endpoint, quickly("--threads 1 --flush_rows 4"));
    endpoint.wait_for_calls(7);
    running.kill();
    scratch.write("in.csv", format!("text\nnew\n{rows}"));
    scratch.run(resume("")).success();
    assert_eq!((endpoint.count(), scratch.rows("out.csv").len()), (18, 17));
}

#[test]
fn a_quote_left_open_is_refused_and_costs_nothing() {
    let (endpoint, scratch) = (
        Endpoint::start(|_| Response::label("NOUN").field("explanation", "why")),
        with_rows(6),
    );
    scratch.run_against(&endpoint, quickly("")).success();
    edit(&scratch, "out.csv", "VERB;NOUN;why", "VERB;NOUN;\"why");
    let before = scratch.bytes("out.csv");
    scratch.run(resume("")).exits(1).stderr_has("line 3");
    assert_eq!((endpoint.count(), scratch.bytes("out.csv")), (6, before));
}

#[test]
fn the_code_page_of_a_saved_output_is_the_one_that_fits_the_input() {
    let (endpoint, scratch) = (Endpoint::labelling("kůň"), Scratch::new());
    scratch.write("in.csv", "ID,text,truth\n1,a,kůň\n2,b,kůň\n");
    scratch
        .run_against(&endpoint, quickly("--max_new 1"))
        .success();
    let text = scratch.read("out.csv");
    scratch.write(
        "out.csv",
        encoding_rs::WINDOWS_1250
            .encode(text.trim_start_matches('\u{feff}'))
            .0,
    );
    scratch.run(resume("")).success();
    assert_eq!(
        (endpoint.count(), scratch.column("out.csv", "prediction")),
        (2, words("kůň kůň"))
    );
    assert!(scratch.exists("out.csv.bak"));
}

#[test]
fn notes_and_edits_outlive_a_redo_and_a_missing_line_end() {
    let (endpoint, scratch) = (Endpoint::labelling("NOUN"), with_rows(2));
    scratch.run_against(&endpoint, quickly("")).success();
    let text = scratch.read("out.csv").replace("VERB;NOUN", "VERB;MINE");
    let lines: Vec<_> = text.lines().collect();
    scratch.write(
        "out.csv",
        format!(
            "{};note\r\n{};\"a;b\"\r\n{};c",
            lines[0], lines[1], lines[2]
        ),
    );
    scratch.run(resume("--replace_slot 1")).success();
    assert_eq!(
        (endpoint.count(), scratch.column("out.csv", "note")),
        (3, words("a;b c"))
    );
    assert_eq!(scratch.column("out.csv", "prediction"), words("NOUN MINE"));
}

#[test]
fn gold_follows_the_input_unless_it_was_typed_into_the_output() {
    let (endpoint, scratch) = (Endpoint::labelling("A"), Scratch::new());
    scratch.write("in.csv", "ID;text;truth\n1;x;A\n2;y;B\n3;z;\n");
    scratch.run_against(&endpoint, quickly("")).success();
    edit(&scratch, "in.csv", "y;B", "y;");
    edit(&scratch, "out.csv", "z;;", "z;A;");
    scratch.run(resume("")).success();
    assert_eq!(scratch.column("out.csv", "truth"), ["A", "", "A"]);
}

#[test]
fn other_examples_or_another_column_are_another_configuration() {
    let (endpoint, scratch) = (Endpoint::labelling("A"), Scratch::new());
    scratch.write("in.csv", "title,body\na,b\nc,d\ne,f\n");
    scratch.write("shots.csv", "title,body,label\nx,y,A\n");
    scratch
        .run_against(
            &endpoint,
            quickly("--text_column title --few_shot_file shots.csv --max_new 1"),
        )
        .success();
    edit(&scratch, "shots.csv", ",A", ",B");
    scratch
        .run(resume("--max_new 1"))
        .success()
        .stderr_has("the examples in --few_shot_file");
    scratch
        .run(resume("--text_column body"))
        .success()
        .stderr_has("text_column");
    assert_eq!(scratch.metrics()["segments"].as_array().unwrap().len(), 3);
}

#[test]
fn a_file_of_the_same_name_in_the_working_folder_is_not_the_input() {
    let (endpoint, scratch) = (Endpoint::labelling("NOUN"), with_rows(2));
    scratch
        .run_against(&endpoint, quickly("--max_new 1"))
        .success();
    scratch.write("other/in.csv", span_table(9));
    let mut elsewhere = scratch.command(crate::support::BINARY);
    elsewhere
        .current_dir(scratch.path("other"))
        .args(words("--resume --output ../out.csv"));
    crate::support::Running::start(&mut elsewhere, Vec::new())
        .wait()
        .success();
    assert_eq!(endpoint.count(), 2);
}
