//! `labelmill dashboard`: the data in the page. What the page does with it is tested in a browser, by
//! `scripts/checks/dashboard`.

use labelmill_endpoint::Endpoint;
use serde_json::{Value, json};

use crate::support::{Scratch, words};

/// Makes the page, and gives its text and its data.
fn page(scratch: &Scratch, more: &[&str]) -> (String, Value) {
    scratch
        .run([&["dashboard", "--output", "page.html"], more].concat())
        .success();
    let html = scratch.read("page.html");
    let data = html
        .split_once("id=\"data\">")
        .unwrap()
        .1
        .split_once("</script>")
        .unwrap()
        .0;
    let data = serde_json::from_str(data).unwrap();
    (html, data)
}

/// An output of `rows` rows of the task `t`, of which the first `right` are right.
fn write_run(scratch: &Scratch, model: &str, rows: usize, right: usize) -> String {
    let line = |row: usize| {
        let prediction = (row + usize::from(row >= right)) % 2;
        format!(
            "private{row};private text </script>;L{};L{prediction};private reason\n",
            row % 2
        )
    };
    let path = format!("data/output/t__p__{model}__2026-01-05-10-00.csv");
    scratch.write(
        &path,
        format!(
            "ID;text;truth;prediction;explanation\n{}",
            (0..rows).map(line).collect::<String>()
        ),
    );
    path
}

fn each(list: &Value, key: &str) -> Vec<Value> {
    list.as_array()
        .unwrap()
        .iter()
        .map(|item| item[key].clone())
        .collect()
}

#[test]
fn ties_rest_on_the_tests_of_compare_and_other_rows_get_another_board() {
    let scratch = Scratch::new();
    let runs = [("a", 90), ("b", 88), ("c", 60)]
        .map(|(model, right)| write_run(&scratch, model, 100, right));
    write_run(&scratch, "trial", 10, 10);
    let (_, data) = page(&scratch, &[]);
    let compared = scratch
        .run(["compare", &runs[0], &runs[1], &runs[2], "--format", "json"])
        .success()
        .json();
    assert_eq!(
        each(&data["boards"][0]["pairs"], "p"),
        each(&compared["pairs"], "holm_p")
    );
    assert!((data["boards"][0]["pairs"][0]["p"].as_f64().unwrap() - 0.5).abs() < 1e-9);
    assert_eq!(
        data["boards"][1]["runs"],
        json!(["t__p__trial__2026-01-05-10-00"])
    );
}

#[test]
fn no_rows_leaves_out_texts_prompts_and_paths() {
    let scratch = Scratch::new();
    let output = write_run(&scratch, "a", 100, 90);
    let config = json!({"system_prompt": "private prompt", "input": ["/home/private/in.csv"], "temperature": 0.5});
    let metrics =
        json!({"source_output_csv": output, "run_config": config, "later_key": "private"});
    scratch.write(
        "data/metrics/t__p__a__2026-01-05-10-00__metrics.json",
        metrics.to_string(),
    );

    let (html, data) = page(&scratch, &[]);
    assert!(html.contains("private prompt") && html.matches("</script>").count() == 2);
    assert_eq!(
        data["runs"][0]["rows"].as_array().unwrap().len(),
        5 + 5 + 25 + 25
    );
    assert_eq!(data["runs"][0]["files"][0]["href"], output);

    let (html, data) = page(&scratch, &["--no_rows"]);
    assert!(!html.contains("private") && !data["runs"].to_string().contains(".csv"));
    assert_eq!(data["runs"][0]["config"], json!({"temperature": 0.5}));
    assert_eq!(data["runs"][0]["metrics"]["accuracy"], 0.9);
}

#[test]
fn a_scorers_answers_are_not_published_as_labels() {
    let scratch = Scratch::new();
    let rows = "1;x;private;Private;;true;1\n2;y;private a;private b;;false;0\n";
    scratch.write(
        "data/out.csv",
        format!("ID;text;truth;prediction;validatorStatus;correct;score\n{rows}"),
    );
    let (html, data) = page(&scratch, &["--no_rows"]);
    assert!(!html.to_lowercase().contains("private"));
    let metrics = &data["runs"][0]["metrics"];
    assert_eq!(
        (&metrics["accuracy"], &metrics["macro_f1"]),
        (&json!(0.5), &Value::Null)
    );
}

#[test]
fn thousands_of_cells_stay_within_the_cap_and_keep_the_commonest_confusion() {
    let scratch = Scratch::new();
    let rows: String = (0..2300).map(|row| format!("{row};x;a{row};b\n")).collect();
    scratch.write(
        "data/out.csv",
        format!("ID;text;truth;prediction\n{rows}y;x;z;b\nz;x;z;b\n"),
    );
    let truths = each(&page(&scratch, &[]).1["runs"][0]["rows"], "truth");
    assert!(truths.len() == 2000 && truths.contains(&json!("z")));
}

#[test]
fn trials_give_a_letter_for_each_sample() {
    let scratch = Scratch::new();
    let rows =
        "q;x;a;a;;0\nq;x;a;b;;1\nq;x;a;unclassified;accepted_after_request_timeout;2\nr;y;a;a;;1\n";
    scratch.write(
        "data/out.csv",
        format!("ID;text;truth;prediction;validatorStatus;sampleIndex\n{rows}"),
    );
    assert_eq!(
        page(&scratch, &[]).1["runs"][0]["trials"]["tasks"],
        json!([["q", "rwe"], ["r", "-r-"]])
    );
}

#[test]
fn dhaibench_runs_get_intervals_and_agreement_even_without_their_outputs() {
    let scratch = Scratch::from_dhaibench("agreement");
    let (_, with_rows) = page(&scratch, &[]);
    let stored = scratch.json("data/metrics/agreement_summary.json");
    let groups = |summary: &Value| each(&summary["repeat_groups"], "group_id");
    assert_eq!(groups(&with_rows["agreement"]["summary"]), groups(&stored));

    std::fs::remove_dir_all(scratch.path("data/output")).unwrap();
    let (_, without) = page(&scratch, &[]);
    assert_eq!(without["boards"][0]["runs"].as_array().unwrap().len(), 6);
    assert_eq!(
        without["runs"][0]["metrics"]["intervals"],
        with_rows["runs"][0]["metrics"]["intervals"]
    );
    let [cautious, exact] =
        [&without, &with_rows].map(|data| each(&data["boards"][0]["pairs"], "p"));
    assert!(
        cautious
            .iter()
            .zip(&exact)
            .all(|(cautious, exact)| cautious.as_f64() >= exact.as_f64())
    );
}

#[test]
fn a_killed_dhaibench_run_is_not_ranked() {
    let scratch = Scratch::from_dhaibench("partial");
    let (_, data) = page(&scratch, &[]);
    assert_eq!(
        (&data["runs"][0]["finished"], &data["boards"]),
        (&json!(false), &json!([]))
    );
    let run = &data["runs"][0];
    assert_eq!(
        (&run["model"], &run["config"]["temperature"]),
        (&json!("tiny-a"), &json!(0.2))
    );
    assert_eq!(
        (
            &run["metrics"]["prediction_count"],
            &run["metrics"]["rows_total"]
        ),
        (&json!(12), &json!(24))
    );
}

#[test]
fn a_bad_file_is_skipped_and_a_bad_path_is_refused() {
    let scratch = Scratch::new();
    let output = write_run(&scratch, "a", 10, 9);
    scratch.write("data/metrics/torn__metrics.json", "{\"accuracy\": 0.");
    scratch
        .run(["dashboard"])
        .success()
        .stderr_has("torn__metrics.json")
        .stderr_has("with 1 run");
    assert!(scratch.exists("data/dashboard.html"));
    scratch
        .run(["dashboard", "nowhere"])
        .exits(1)
        .stderr_has("nowhere");
    scratch
        .run(["dashboard", "--output", &output])
        .exits(1)
        .stderr_has("would be lost");
}

#[test]
fn a_run_without_metrics_is_read_by_the_columns_and_the_plan_in_its_log() {
    let (scratch, endpoint) = (Scratch::new(), Endpoint::labelling("NOUN"));
    scratch.write("in.csv", "said,verdict\none,NOUN\ntwo,VERB\n");
    let flags = "--input in.csv --text_column said --truth_column verdict --no_metrics";
    scratch.run_against(&endpoint, words(flags)).success();
    std::fs::remove_file(scratch.path("in.csv")).unwrap();
    let (_, data) = page(&scratch, &[]);
    let run = &data["runs"][0];
    assert_eq!(
        (&run["metrics"]["total_examples"], &run["finished"]),
        (&json!(2), &json!(true))
    );
}
