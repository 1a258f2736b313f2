//! A fresh run: its files, its flags and its refusals.

use labelmill_endpoint::{Endpoint, Response};
use serde_json::json;

use crate::support::{Scratch, quickly, resume, row_number, span_table, with_rows, words};

const RESULTS: &str = "prediction;explanation;confidence;nodeEcho;spanSource;promptTokens;completionTokens;\
                       totalTokens;labelLogProb;labelProbability;validatorStatus;validatorReason";

#[test]
fn a_span_run_writes_its_three_files_under_the_data_root() {
    let (endpoint, mut scratch) = (
        Endpoint::start(|_| {
            Response::label("NOUN")
                .field("explanation", "a; b")
                .usage(100, 20)
        }),
        with_rows(4),
    );
    scratch
        .env("MY_LAB_API_KEY", "k-12345678")
        .env("MY_LAB_BASE_URL", endpoint.url());
    let flags = "--input in.csv --provider My-Lab --model Tiny/B.2 --temperature=0.5 --top-p 0.9 --tags a;b";
    scratch
        .run(words(flags))
        .success()
        .stderr_has("127.0.0.1")
        .stdout_has("0.500");

    let output = scratch.output();
    let stem = output
        .strip_prefix("data/output/in__mylab__tinyb2__")
        .unwrap()
        .strip_suffix(".csv")
        .unwrap();
    assert!(scratch.exists(format!("data/logs/in__mylab__tinyb2__{stem}.log")));
    assert!(scratch.exists(format!(
        "data/metrics/in__mylab__tinyb2__{stem}__heatmap.png"
    )));
    let start = format!(
        "\u{feff}ID;leftContext;node;rightContext;info;truth;{RESULTS}\r\n\
         1;the;word1;is here;;NOUN;NOUN;\"a; b\";0.9000;word1;node;100;20;120;;;;\r\n2;"
    );
    assert!(
        scratch.read(&output).starts_with(&start),
        "{}",
        scratch.read(&output)
    );

    let call = &endpoint.calls()[0];
    assert_eq!(call.header("authorization"), Some("Bearer k-12345678"));
    assert_eq!(
        (&call.body["temperature"], &call.body["top_p"]),
        (&json!(0.5), &json!(0.9))
    );
    assert!(
        !call.user.contains("VERB"),
        "gold labels must not reach the model"
    );

    let log = scratch.log();
    assert_eq!(
        (&log[0]["record_type"], &log[0]["format_version"]),
        (&json!("run_metadata"), &json!(1))
    );
    assert_eq!(log[1]["reason"], "initial_run");
    let result = log
        .iter()
        .find(|record| record["example_id"] == "1")
        .unwrap();
    assert_eq!(result["final_prediction"]["truth"], "NOUN");
    assert_eq!(result["attempts"][0]["prompt"], 1);
    assert_eq!(log.last().unwrap()["reason"], "finished");

    let metrics = scratch.metrics();
    assert_eq!(
        (&metrics["accuracy"], &metrics["state"]),
        (&json!(0.5), &json!("finished"))
    );
    assert_eq!(metrics["run_config"]["task_name"], "in");
    assert_eq!(metrics["run_config"]["api_key_var"], "MY_LAB_API_KEY");
    assert_eq!(metrics["token_usage_totals"]["input_tokens_total"], 400);
    assert_eq!(metrics["segments"][0]["rows"], 4);
    assert!(metrics["latency_seconds"]["p50"].as_f64().unwrap() > 0.0);
}

#[test]
fn the_metrics_have_every_key_of_dhaibench() {
    let scratch = Scratch::from_dhaibench("finished");
    let theirs = scratch.metrics();
    let endpoint = Endpoint::labelling("NOUN");
    scratch
        .run_against(
            &endpoint,
            words("--input data/input/pos.csv --output new/out.csv --data_root new"),
        )
        .success();
    let ours = scratch.json("new/metrics/out__metrics.json");
    let nested = [
        "run_config",
        "model_details",
        "cache_padding",
        "cache_warmup",
        "usage_metadata_summary",
        "token_usage_totals",
    ];
    let pointers = nested.iter().map(|key| format!("/{key}")).chain([
        String::new(),
        "/request_control_summary/per_control/effort".into(),
    ]);
    for pointer in pointers {
        for key in theirs
            .pointer(&pointer)
            .unwrap()
            .as_object()
            .unwrap()
            .keys()
        {
            assert!(
                ours.pointer(&format!("{pointer}/{key}")).is_some(),
                "{pointer}/{key} is missing"
            );
        }
    }
}

#[test]
fn metrics_only_gives_the_figures_of_dhaibench() {
    let scratch = Scratch::from_dhaibench("finished");
    let theirs = scratch.metrics();
    std::fs::remove_file(scratch.path(scratch.find("", "__metrics.json"))).unwrap();
    scratch
        .run([
            "--metrics_only",
            "--input",
            &scratch.output(),
            "--tags",
            "x",
            "--no-confusion_heatmap",
        ])
        .success();
    let ours = scratch.metrics();
    for key in [
        "accuracy",
        "cohen_kappa",
        "macro_f1",
        "overall_time_seconds",
    ] {
        assert!(
            (ours[key].as_f64().unwrap() - theirs[key].as_f64().unwrap()).abs() < 1e-9,
            "{key}"
        );
    }
    for key in [
        "confusion_matrix",
        "usage_metadata_summary",
        "model_details",
        "first_prompt_timestamp",
    ] {
        assert_eq!(ours[key], theirs[key], "{key}");
    }
    for (key, total) in theirs["token_usage_totals"].as_object().unwrap() {
        assert_eq!(&ours["token_usage_totals"][key], total, "{key}");
    }
    assert_eq!(
        ours["request_control_summary"]["per_control"],
        theirs["request_control_summary"]["per_control"]
    );
    assert_eq!(
        (&ours["mode"], &ours["run_config"]["tags"]),
        (&json!("metrics_only"), &json!("x"))
    );
}

#[test]
fn a_text_task_keeps_its_columns_and_separator_and_takes_gold_from_a_file() {
    let (endpoint, scratch) = (Endpoint::labelling("good"), Scratch::new());
    scratch.write(
        "in.csv",
        "title,body,stars\nFine,\"Works, mostly\",4\nBad,Broke,1\n",
    );
    scratch.write("gold.csv", "ID;verdict\n1;good\n2;bad\n");
    let mut args = quickly("--labels gold.csv --truth_column verdict --template");
    args.push("{title}: {body}".into());
    scratch.run_against(&endpoint, args).success();
    assert_eq!(endpoint.asked("Fine: Works, mostly"), 1);
    assert!(
        scratch
            .read("out.csv")
            .starts_with("\u{feff}ID,title,body,stars,truth,prediction,")
    );
    assert_eq!(scratch.metrics()["accuracy"], 0.5);
    scratch
        .run(words(
            "--metrics_only --input out.csv --no-confusion_heatmap",
        ))
        .success();
    assert_eq!(scratch.metrics()["accuracy"], 0.5);
    scratch.run(resume("")).success();
    assert_eq!(endpoint.count(), 2);
}

#[test]
fn all_inputs_are_checked_before_any_is_sent() {
    let (endpoint, scratch) = (Endpoint::labelling("NOUN"), with_rows(2));
    scratch.write("twice.csv", "ID;node\n7;a\n7;b\n");
    scratch
        .run_against(&endpoint, words("--input in.csv twice.csv"))
        .exits(1)
        .stderr_has("line 3");
    assert_eq!((endpoint.count(), scratch.files().len()), (0, 2));

    scratch.write("other/in.csv", span_table(3));
    scratch
        .run_against(
            &endpoint,
            words("--input in.csv other/in.csv --output results --no_metrics"),
        )
        .success();
    let outputs: Vec<_> = scratch
        .files()
        .into_iter()
        .filter(|file| file.starts_with("results/") && file.ends_with(".csv"))
        .collect();
    assert_eq!(
        outputs
            .iter()
            .map(|output| scratch.rows(output).len())
            .sum::<usize>(),
        5
    );
    assert!(!scratch.files().iter().any(|file| file.contains("metrics")));
}

#[test]
fn mistakes_are_named_before_any_request() {
    let (endpoint, scratch) = (Endpoint::labelling("NOUN"), with_rows(2));
    scratch.write("odd.csv", "a;b\n1;2\n");
    for (flags, code, message) in [
        ("--input in.csv --threads 0", 2, "--threads"),
        ("--input in.csv --thread 2", 2, "--threads"),
        ("--input in.csv --unclassified", 2, "--resume"),
        ("--input in.csv --resume", 2, "--output"),
        (
            "--input in.csv --metrics_only --no_metrics",
            2,
            "--no_metrics",
        ),
        (
            "--input in.csv --logprobs --prompt_batch_size 2",
            2,
            "--logprobs",
        ),
        ("--input in.csv --system_prompt_b64 !!", 2, "base64"),
        ("--input in.csv --load_params none.json", 2, "none.json"),
        ("--input in.csv --output out.pdf", 2, ".csv"),
        ("--temperature 1", 2, "--input"),
        ("--input gone.csv", 1, "gone.csv"),
        ("--input odd.csv", 1, "--text_column"),
        ("--input in.csv --group_by genre", 1, "genre"),
        ("--input in.csv --only 9", 1, "--only 9"),
        (
            "--input in.csv --output in.csv --overwrite",
            1,
            "another --output",
        ),
        ("--input in.csv --provider mock", 1, "MOCK_API_KEY"),
    ] {
        scratch
            .run_against(&endpoint, words(flags))
            .exits(code)
            .stderr_has(message);
    }
    scratch
        .run(words("--input in.csv --provider nowhere --model m"))
        .exits(1)
        .stderr_has("NOWHERE_BASE_URL");
    assert_eq!((endpoint.requests().len(), scratch.files().len()), (0, 2));
}

#[test]
fn an_existing_output_is_refused_unless_overwritten() {
    let (endpoint, scratch) = (Endpoint::labelling("NOUN"), with_rows(2));
    scratch.run_against(&endpoint, quickly("")).success();
    let first = scratch.bytes("out.csv");
    scratch
        .run_against(&endpoint, quickly("--limit 1"))
        .exits(1)
        .stderr_has("--resume")
        .stderr_has("--overwrite");
    assert_eq!((scratch.bytes("out.csv"), endpoint.count()), (first, 2));
    scratch
        .run_against(&endpoint, quickly("--limit 1 --overwrite"))
        .success();
    assert_eq!(
        (
            scratch.rows("out.csv").len(),
            &scratch.metrics()["token_usage_totals"]["attempts_total"]
        ),
        (1, &json!(1))
    );
    assert!(scratch.exists("out.log.old"));
}

#[test]
fn outputs_of_one_name_keep_logs_of_their_own() {
    let (endpoint, mut scratch) = (Endpoint::labelling("NOUN"), with_rows(4));
    scratch.env("LABELMILL_DATA_ROOT", "root");
    scratch
        .run_against(
            &endpoint,
            quickly("--output a/out.csv --model one --max_new 1"),
        )
        .success();
    scratch
        .run_against(
            &endpoint,
            quickly("--output b/out.csv --model two --max_new 1"),
        )
        .success();
    scratch.run(words("--resume --output b/out.csv")).success();
    assert!(endpoint.calls()[1..].iter().all(|call| call.model == "two"));
    assert_eq!(
        scratch.json("root/metrics/out__metrics.json")["state"],
        "stopped"
    );
    assert_eq!(
        scratch.json("root/metrics/out-2__metrics.json")["state"],
        "finished"
    );
}

#[test]
fn a_dry_run_needs_no_key_and_writes_nothing() {
    let (endpoint, scratch) = (Endpoint::labelling("NOUN"), with_rows(3));
    let shown = scratch.run_against(
        &endpoint,
        words(r"--input in.csv --provider mock --dry_run --system_prompt Tag\nit"),
    );
    shown
        .success()
        .stdout_has("3 rows")
        .stdout_has("Tag\nit")
        .stdout_has("word1")
        .stdout_has("Tokens");
    assert_eq!(
        (endpoint.requests().len(), scratch.files()),
        (0, vec!["in.csv".to_owned()])
    );
}

#[test]
fn the_system_prompt_comes_from_base64_or_a_file_and_survives_resume() {
    let (endpoint, scratch) = (Endpoint::labelling("NOUN"), with_rows(2));
    scratch.write("prompt.txt", "\u{feff}See C:\\new\r\nnow\r\n");
    scratch
        .run_against(
            &endpoint,
            quickly("--system_prompt_file prompt.txt --max_new 1"),
        )
        .success();
    std::fs::remove_file(scratch.path("prompt.txt")).unwrap();
    scratch.run(resume("")).success().lacks("differs");
    scratch
        .run_against(
            &endpoint,
            quickly("--overwrite --limit 1 --system_prompt_b64 U2VlIEM6XG5ldwpub3c="),
        )
        .success();
    assert_eq!(endpoint.count(), 3);
    assert!(
        endpoint
            .calls()
            .iter()
            .all(|call| call.system.starts_with("See C:\\new\nnow\n"))
    );
}

#[test]
fn a_sample_is_seeded_spread_and_nested() {
    let (endpoint, scratch) = (Endpoint::labelling("NOUN"), with_rows(200));
    let ids = |flags: &str| {
        scratch
            .run_against(
                &endpoint,
                quickly(&format!("--overwrite --no_metrics {flags}")),
            )
            .success();
        scratch
            .column("out.csv", "ID")
            .iter()
            .map(|id| id.parse().unwrap())
            .collect::<Vec<usize>>()
    };
    let ten = ids("--sample 10");
    assert!(ten.len() == 10 && ten.is_sorted() && ten[9] > 100);
    assert_ne!(ids("--sample 10 --random_seed 1"), ten);
    let twenty = ids("--sample 20");
    assert!(ten.iter().all(|id| twenty.contains(id)));
    assert_eq!(ids("--limit 3"), [1, 2, 3]);
}

#[test]
fn threads_are_a_ceiling_and_the_output_stays_in_order() {
    let endpoint = Endpoint::start(|call| {
        Response::label("NOUN").delay(std::time::Duration::from_millis(
            60 - row_number(call) as u64 % 4 * 15,
        ))
    });
    let scratch = with_rows(24);
    scratch
        .run_against(
            &endpoint,
            quickly("--threads 4 --prompt_log_detail compact --log_level nonsense"),
        )
        .success();
    assert_eq!(endpoint.peak(), 4);
    let seconds = |key: &str| scratch.metrics()[key].as_f64().unwrap();
    assert!(seconds("elapsed_seconds") >= seconds("overall_time_seconds") + 0.015);
    assert_eq!(
        scratch.column("out.csv", "ID"),
        (1..=24).map(|id| id.to_string()).collect::<Vec<_>>()
    );
    let result = scratch
        .log()
        .into_iter()
        .find(|record| record["example_id"] == "1")
        .unwrap();
    let attempt = &result["attempts"][0];
    assert!(
        attempt["request"].is_null()
            && attempt["response"]["text"].is_string()
            && attempt["request_hash"].is_string()
    );
}

#[test]
fn more_samples_cost_only_the_missing_ones() {
    let (endpoint, scratch) = (Endpoint::labelling("NOUN"), with_rows(2));
    scratch
        .run_against(&endpoint, quickly("--seed 5"))
        .success();
    scratch.run(resume("-k 3")).success().lacks("differs");
    assert_eq!(
        scratch.column("out.csv", "sampleIndex"),
        ["0", "1", "2", "0", "1", "2"]
    );
    assert_eq!(
        endpoint
            .calls()
            .iter()
            .map(|call| call.body["seed"].as_u64().unwrap())
            .sum::<u64>(),
        2 * (5 + 6 + 7)
    );
    scratch.run(resume("--replace_slot 2:1")).success();
    assert_eq!(
        (
            endpoint.count(),
            endpoint.calls()[6].text(),
            scratch.rows("out.csv").len()
        ),
        (7, "word2", 6)
    );
}

#[test]
fn stored_parameters_start_a_new_run() {
    let (endpoint, scratch) = (Endpoint::labelling("NOUN"), with_rows(2));
    scratch
        .run_against(&endpoint, quickly("--temperature 0.3 --top_p 0.5"))
        .success();
    scratch
        .run(words(
            "--load-params out__metrics.json --output again.csv --top_p 1",
        ))
        .success();
    let body = &endpoint.calls()[3].body;
    assert_eq!(
        (&body["temperature"], &body["top_p"]),
        (&json!(0.3), &json!(1.0))
    );
}

#[test]
fn a_dry_run_finds_what_the_real_one_would() {
    let scratch = with_rows(3);
    let dry = scratch.run(words("--input in.csv --dry_run --validator_processes 2"));
    dry.exits(1)
        .stderr_has("at least 10 rows")
        .stderr_has("--validator_processes does nothing without --validator_cmd");
}

#[test]
fn help_and_version_work_without_a_subcommand() {
    let scratch = Scratch::new();
    scratch
        .run(["--version"])
        .success()
        .stdout_has(env!("CARGO_PKG_VERSION"));
    assert!(
        scratch
            .run(["-h"])
            .success()
            .stdout_has("--input")
            .stdout
            .lines()
            .count()
            <= 40
    );
    scratch
        .run(["--help"])
        .success()
        .stdout_has("--temperature")
        .stdout_has("Examples:");
}
