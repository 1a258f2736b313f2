//! The agreement files, and what else finishing a run writes beside its metrics.

use labelmill_endpoint::{Endpoint, Response};
use serde_json::{Value, json};

use crate::report::{assert_holds, near};
use crate::support::{Scratch, shared, span_table};

const SUMMARY: &str = "data/metrics/agreement_summary.json";
const CLUSTERS: &str = "data/metrics/agreement_clusters.json";

fn undated(scratch: &Scratch) -> [Value; 2] {
    [SUMMARY, CLUSTERS].map(|path| {
        let mut file = scratch.json(path);
        assert!(
            file.as_object_mut()
                .unwrap()
                .remove("generated_at")
                .unwrap()
                .as_str()
                .unwrap()
                .ends_with('Z')
        );
        file
    })
}

/// An output in `data/output` with the bare bones of a metrics file.
fn add_run(scratch: &Scratch, name: &str, model: &str, predictions: &[&str]) {
    let rows: String = predictions
        .iter()
        .zip(1..)
        .map(|(label, id)| format!("{id};w{id};;{label}\n"))
        .collect();
    scratch.write(
        format!("data/output/{name}.csv"),
        format!("ID;node;truth;prediction\n{rows}"),
    );
    let metrics = json!({
        "model_details": {"provider": "p", "model_requested": model},
        "source_output_csv": format!("data/output/{name}.csv"),
        "prediction_count": predictions.len(),
    });
    scratch.write(
        format!("data/metrics/{name}__metrics.json"),
        metrics.to_string(),
    );
}

/// Rebuilds the files, and names the outputs that this had to read.
fn rebuild(scratch: &Scratch) -> Vec<String> {
    let notices = scratch
        .run(["--metrics_only", "--log_level", "debug"])
        .success()
        .stderr;
    let read = notices.lines().filter_map(|line| {
        line.strip_suffix(".csv for agreement")?
            .rsplit(['/', '\\'])
            .next()
    });
    let mut read: Vec<String> = read.map(Into::into).collect();
    read.sort();
    read
}

#[test]
fn equals_the_files_of_dhaibench_with_and_without_the_cache() {
    let scratch = Scratch::from_dhaibench("agreement");
    let expected = undated(&scratch);
    for outputs_read in [6, 0] {
        [SUMMARY, CLUSTERS]
            .iter()
            .for_each(|path| std::fs::remove_file(scratch.path(path)).unwrap());
        assert_eq!(rebuild(&scratch).len(), outputs_read);
        for (found, expected) in undated(&scratch).iter().zip(&expected) {
            assert_holds(found, expected, "");
            assert_holds(expected, found, "");
        }
    }
}

#[test]
#[ignore = "reads ../shared"]
fn gives_the_alpha_that_krippendorff_published() {
    let path = shared("data/krippendorff_example.csv");
    let scratch = Scratch::new();
    for coder in ["A", "B", "C", "D"] {
        let ratings = scratch.column(&path, coder);
        add_run(
            &scratch,
            coder,
            coder,
            &ratings.iter().map(String::as_str).collect::<Vec<_>>(),
        );
    }
    rebuild(&scratch);
    near(
        &scratch.json(SUMMARY)["cross_model"]["latest"][0]["alpha_nominal"],
        0.743421,
    );
}

#[test]
fn one_shared_row_gives_alpha_1_and_is_marked() {
    let scratch = Scratch::new();
    add_run(&scratch, "one", "m", &["A", "unclassified"]);
    add_run(&scratch, "two", "m", &["A", "B"]);
    rebuild(&scratch);
    let group = json!({"alpha_nominal": 1, "pairable_item_count": 1, "rated_item_count": 2, "too_little_data": true});
    assert_holds(&scratch.json(SUMMARY)["repeat_groups"], &json!([group]), "");
}

#[test]
fn reads_only_outputs_that_are_new_and_could_match() {
    let scratch = Scratch::new();
    add_run(&scratch, "one", "m", &["A", "B", "A"]);
    add_run(&scratch, "other", "m", &["A", "B"]);
    assert_eq!(rebuild(&scratch), [""; 0]);
    add_run(&scratch, "two", "m", &["A", "B", "A"]);
    assert_eq!(rebuild(&scratch), ["one", "two"]);
    add_run(&scratch, "three", "m", &["A", "B", "A"]);
    assert_eq!(rebuild(&scratch), ["three"]);
    assert_holds(
        &scratch.json(SUMMARY),
        &json!({"run_count": 4, "repeat_groups": [{"run_count": 3, "alpha_nominal": 1}]}),
        "",
    );

    add_run(&scratch, "two", "m", &["A", "B", "changed"]);
    assert_eq!(rebuild(&scratch), ["two"]);
    let edited = undated(&scratch);
    assert!(
        edited[0]["repeat_groups"][0]["alpha_nominal"]
            .as_f64()
            .unwrap()
            < 1.0
    );
    for file in scratch
        .files()
        .iter()
        .filter(|file| file.contains(".labelmill-cache"))
    {
        scratch.write(file, "torn");
    }
    assert_eq!(rebuild(&scratch), ["one", "three", "two"]);
    assert_eq!(undated(&scratch), edited);
}

#[test]
fn a_bad_file_is_skipped_with_a_warning() {
    let scratch = Scratch::new();
    for name in ["one", "two", "bad", "gone"] {
        add_run(&scratch, name, "m", &["A", "B"]);
    }
    scratch.write("data/output/bad.csv", "ID;node\n1;w1\n");
    scratch.write("data/metrics/torn__metrics.json", "{\"accu");
    std::fs::remove_file(scratch.path("data/output/gone.csv")).unwrap();
    scratch
        .run(["--metrics_only"])
        .success()
        .stderr_has("bad.csv")
        .stderr_has("torn__metrics.json");
    assert_holds(
        &scratch.json(SUMMARY),
        &json!({"run_count": 2, "repeat_groups": [{"run_stems": ["two", "one"]}]}),
        "",
    );
}

#[test]
fn runs_that_finish_together_all_end_up_in_the_files() {
    let endpoint = Endpoint::start(|_| Response::label("NOUN"));
    let scratch = Scratch::new();
    scratch.write("in.csv", span_table(4));
    let start = |model| {
        scratch.spawn_against(
            &endpoint,
            [
                "--input",
                "in.csv",
                "--model",
                model,
                "--no-confusion_heatmap",
            ],
        )
    };
    for run in ["a", "b", "c", "d"].map(start) {
        run.wait().success();
    }
    for file in undated(&scratch) {
        assert_holds(
            &file,
            &json!({"run_count": 4, "cross_model": {"latest": [{"model_count": 4}]}}),
            "",
        );
    }
}

#[test]
fn samples_get_a_majority_vote() {
    let scratch = Scratch::new();
    let samples = [
        "1;'=a;X;Y;;0\n1;'=a;X;X;;1\n1;'=a;X;X;;2\n",
        "2;b;X;Y;;1\n2;b;X;X;;0\n2;b;X;unclassified;accepted_after_request_timeout;2\n",
        "3;c;X;unclassified;accepted_after_refusal;0\n",
    ];
    scratch.write(
        "out.csv",
        format!(
            "ID;text;truth;prediction;validatorStatus;sampleIndex\n{}",
            samples.concat()
        ),
    );
    scratch
        .run([
            "--metrics_only",
            "--input",
            "out.csv",
            "--no-confusion_heatmap",
        ])
        .success();
    let columns = ["ID", "text", "prediction", "confidence"]
        .map(|name| scratch.column("out__vote.csv", name));
    assert_eq!(
        columns,
        [
            ["1", "2", "3"],
            ["'=a", "b", "c"],
            ["X", "X", "unclassified"],
            ["0.6667", "0.5000", ""]
        ]
    );
    near(
        &scratch
            .run(["report", "out__vote.csv", "--format", "json"])
            .success()
            .json()["accuracy"],
        2.0 / 3.0,
    );
}

#[test]
fn a_chart_that_cannot_be_written_is_only_a_warning() {
    let scratch = Scratch::new();
    scratch.write("out.csv", "ID;text;truth;prediction\n1;a;X;X\n2;b;Y;X\n");
    scratch.write("out__heatmap.png/in the way", "");
    scratch
        .run(["--metrics_only", "--input", "out.csv"])
        .success()
        .stderr_has("the heatmap could not be written");
    assert_eq!(scratch.metrics()["accuracy"], 0.5);
}

#[test]
fn report_repeats_the_metrics_file_by_the_settings_of_the_run() {
    let endpoint = Endpoint::start(|call| {
        Response::label(if call.text().ends_with(['1', '2']) {
            "'+a"
        } else {
            "b"
        })
    });
    let scratch = Scratch::new();
    let rows: String = (0..40)
        .map(|n| format!("say {n},{},d{}\n", ["'+a", "b"][n % 3 % 2], n / 4))
        .collect();
    scratch.write("in.csv", format!("words,verdict,doc\n{rows}"));
    let flags = "--input in.csv --text_column words --truth_column verdict --raw_cells --random_seed 5 --cluster_by doc --group_by doc --no-confusion_heatmap";
    scratch
        .run_against(&endpoint, flags.split(' '))
        .success()
        .stdout_has("40 calls")
        .stdout_has("labelmill report data/output/");
    let reported = scratch
        .run(["report", &scratch.output(), "--format", "json"])
        .success()
        .json();
    assert_eq!(reported, scratch.metrics());
    assert_eq!(reported["labels"], json!(["'+a", "b"]));
}

#[test]
fn the_summary_counts_every_call_and_names_every_model() {
    let endpoint = Endpoint::start(|call| match call.text() {
        "word4" => Response::error(400, "no"),
        _ => Response::label("NOUN"),
    });
    let scratch = Scratch::new();
    scratch.write("in.csv", span_table(4));
    let run = |flags: &str| scratch.run_against(&endpoint, flags.split(' ')).success();
    run("--input in.csv --output out.csv --model m1 --max_new 1 --no-confusion_heatmap")
        .stdout_has("Stopped: 1 of 4 rows labelled by m1")
        .stdout_has("labelmill --resume --output out.csv");
    run("--resume --output out.csv --model m2")
        .stdout_has("4 rows labelled by m1 and m2")
        .stdout_has(&format!("{} calls", endpoint.calls().len()))
        .stdout_has("1 row (request rejected: 1)")
        .stdout_has("labelmill --resume --retry_errors --output out.csv");
}
