//! Input as people and spreadsheets save it.

use calamine::{Data, Reader};
use labelmill_endpoint::{Endpoint, Response};

use crate::support::Scratch;

/// Labels each row with its own text.
fn parrot() -> Endpoint {
    Endpoint::start(|call| Response::label(call.text()))
}

fn utf16(text: &str) -> Vec<u8> {
    format!("\u{feff}{text}")
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect()
}

#[test]
fn a_blank_row_is_skipped() {
    let (endpoint, scratch) = (parrot(), Scratch::new());
    scratch.write(
        "in.csv",
        "ID;leftContext;node;rightContext;truth\n1;;a;;a\n;;\n2;;b;;b\n",
    );
    scratch
        .run_against(&endpoint, ["--input", "in.csv"])
        .success();
    assert_eq!(scratch.column(scratch.output(), "prediction"), ["a", "b"]);
}

#[test]
fn a_table_from_r_is_read_with_its_row_names() {
    let (endpoint, scratch) = (parrot(), Scratch::new());
    scratch.write(
        "in.txt",
        "\"text\" \"label\"\n\"1\" \"a b\" \"a b\"\n\"2\" \"c\" \"d\"\n",
    );
    scratch
        .run_against(&endpoint, ["--input", "in.txt"])
        .success()
        .stderr_has("row name");
    assert!(
        scratch
            .read(scratch.output())
            .contains("ID;column_1;text;label;prediction")
    );
    assert_eq!(scratch.metrics()["accuracy"], 0.5);
}

#[test]
fn an_output_with_a_rare_separator_is_read_again_without_the_flag() {
    for delimiter in [":", " "] {
        let (endpoint, scratch) = (parrot(), Scratch::new());
        scratch.write("in.csv", "text,label\na b,a b\nc: d,e\n");
        scratch
            .run_against(
                &endpoint,
                [
                    "--input",
                    "in.csv",
                    "--delimiter",
                    delimiter,
                    "--max_new",
                    "1",
                ],
            )
            .success();
        let output = scratch.output();
        scratch.run(["--resume", "--output", &output]).success();
        assert_eq!(
            scratch
                .run(["report", &output, "--format", "json"])
                .success()
                .json()["accuracy"],
            0.5
        );
        assert_eq!(endpoint.count(), 2);
    }
}

#[test]
fn the_encoding_flag_reaches_the_few_shot_file() {
    let (endpoint, scratch) = (parrot(), Scratch::new());
    scratch.write("in.csv", "text\na\n");
    scratch.write("shots.csv", b"text,label\ntr\xe8s bon,x\n");
    let args = [
        "--input",
        "in.csv",
        "--few_shot_file",
        "shots.csv",
        "--encoding",
        "cp1250",
    ];
    scratch
        .run_against(&endpoint, args)
        .success()
        .lacks("guessed");
    assert!(endpoint.calls()[0].body.to_string().contains("trčs bon"));
}

#[test]
fn a_labels_file_that_was_never_filled_in_gets_a_notice() {
    let scratch = Scratch::new();
    scratch.write("in.csv", "id,text\n1,a\n");
    scratch.write("gold.csv", "id,truth\n1,\n");
    let args = ["--input", "in.csv", "--labels", "gold.csv"];
    scratch
        .run_against(&parrot(), args)
        .success()
        .stderr_has("\"truth\" holds no labels");
}

#[test]
fn the_fence_around_a_codebook_is_no_label() {
    let (endpoint, scratch) = (parrot(), Scratch::new());
    scratch.write("in.csv", "text\na\n");
    scratch.write("codes.txt", "```text\na\n``\n```\n");
    scratch
        .run_against(
            &endpoint,
            ["--input", "in.csv", "--label_set", "@codes.txt"],
        )
        .success();
    assert!(
        endpoint.calls()[0]
            .user
            .contains(r#"labels: "a", "``", "unclassified""#)
    );
}

#[test]
fn a_codebook_may_be_a_table_with_a_header() {
    let (endpoint, scratch) = (parrot(), Scratch::new());
    scratch.write("in.csv", "text\na\n");
    let prompt = |name: &str, content: &str| {
        scratch.write(name, content);
        let codebook = format!("@{name}");
        scratch
            .run_against(
                &endpoint,
                ["--input", "in.csv", "--overwrite", "--label_set", &codebook],
            )
            .success();
        endpoint.calls().pop().unwrap().user
    };
    let plain = prompt("codes.txt", "a\tthe first, of two\nb\n");
    assert_eq!(
        prompt(
            "codes.csv",
            "Code,Definition\r\na,\"the first,\nof two\"\r\nb,\r\n"
        ),
        plain
    );
    assert_eq!(
        prompt(
            "codes.csv",
            "Meaning;Code;Label;Note\nthe first, of two;1;a;checked\n;2;b;\n"
        ),
        plain
    );
    assert_eq!(prompt("codes.tsv", "a\tthe first, of two\nb\n"), plain);
    assert_eq!(
        prompt("codes.csv", "label\na\nb\n"),
        prompt("codes.csv", "a\nb\n")
    );
    assert_eq!(
        prompt("codes.tsv", "name\tof a person\na\n"),
        prompt("codes.txt", "name\tof a person\na\n")
    );
    scratch.write("codes.csv", "a;the first\nb;the second\n");
    let args = [
        "--input",
        "in.csv",
        "--overwrite",
        "--label_set",
        "@codes.csv",
    ];
    scratch
        .run_against(&endpoint, args)
        .exits(1)
        .stderr_has("no column is called label");
    scratch.write("codes.csv", "code;category\n1;a\n");
    scratch
        .run_against(&endpoint, args)
        .exits(1)
        .stderr_has("could hold the labels");
}

#[test]
fn an_option_of_vertex_is_not_ignored_in_silence() {
    let scratch = Scratch::new();
    scratch.write("in.csv", "text\na\n");
    let args = ["--input", "in.csv", "--no-vertex_auto_adc_login"];
    scratch
        .run_against(&parrot(), args)
        .success()
        .stderr_has("does nothing without --provider vertex");
}

#[test]
fn a_bad_file_is_refused_before_any_request() {
    let endpoint = parrot();
    for (content, cause) in [
        (
            "ID;leftContext;node;rightContext;truth\n1;;a;;a\n2;;b;;b;c\n",
            "line 3 has 6 cells",
        ),
        (
            "ID;node;truth\n7;a;a\n8;b;b\n7;c;c\n",
            "the ID \"7\" is on line 2 and again on line 4",
        ),
        ("ID;node\n1;a\n;b\n", "the ID is blank on line 3"),
        ("text,sentence\na,b\n", "--text_column"),
        ("ID;node\n", "no rows"),
        ("", "is empty"),
    ] {
        let scratch = Scratch::new();
        scratch.write("in.csv", content);
        scratch
            .run_against(&endpoint, ["--input", "in.csv"])
            .exits(1)
            .stderr_has(cause);
        assert!(!scratch.exists("data/output"));
    }
    assert!(endpoint.calls().is_empty());
}

#[test]
fn words_for_missing_values_and_leading_zeros_are_text() {
    let (endpoint, scratch) = (parrot(), Scratch::new());
    scratch.write(
        "in.csv",
        "ID;node;truth\n7;NA;NA\n007;None;None\nNA;null;null\n7.0;nan;nan\n",
    );
    scratch
        .run_against(&endpoint, ["--input", "in.csv"])
        .success();
    assert_eq!(
        scratch.column(scratch.output(), "ID"),
        ["7", "007", "NA", "7.0"]
    );
    assert_eq!(scratch.metrics()["total_examples"], 4);
    assert_eq!(scratch.metrics()["accuracy"], 1.0);
}

#[test]
fn text_is_never_a_formula_and_comes_back_unchanged() {
    let endpoint = Endpoint::start(|_| {
        Response::label("+anim")
            .field("explanation", "=2+3")
            .logprobs(-0.5)
    });
    let scratch = Scratch::new();
    scratch.write("in.csv", "ID;node;truth\n-a;-ing;+anim\n'=b;b;+anim\n");
    scratch
        .run_against(
            &endpoint,
            ["--input", "in.csv", "--logprobs", "--max_new", "1"],
        )
        .success();
    let output = scratch.output();
    scratch
        .run_against(&endpoint, ["--resume", "--output", &output])
        .success();
    assert_eq!(endpoint.calls().len(), 2);
    assert_eq!(scratch.column(&output, "ID"), ["'-a", "''=b"]);
    let row = &scratch.rows(&output)[0];
    assert_eq!(
        [&row["node"], &row["prediction"], &row["explanation"]],
        ["'-ing", "'+anim", "'=2+3"]
    );
    let logprob: f64 = row["labelLogProb"].parse().unwrap();
    assert!(logprob < 0.0);
    assert_eq!(scratch.metrics()["labels"], serde_json::json!(["+anim"]));

    scratch
        .run(["report", &output, "--output", "out.xlsx"])
        .success();
    let mut book = calamine::open_workbook_auto(scratch.path("out.xlsx")).unwrap();
    let sheet = book.worksheet_range_at(0).unwrap().unwrap();
    let cells = sheet.rows().nth(1).unwrap();
    for text in ["-a", "-ing", "+anim", "=2+3"] {
        assert!(
            cells.contains(&Data::String(text.to_owned())),
            "{text} in {cells:?}"
        );
    }
    assert!(cells.contains(&Data::Float(logprob)));
}

#[test]
fn raw_cells_opts_out_of_the_guard() {
    let (endpoint, scratch) = (parrot(), Scratch::new());
    scratch.write("in.csv", "ID;node\n1;-ing\n");
    scratch
        .run_against(&endpoint, ["--input", "in.csv", "--raw_cells"])
        .success();
    assert_eq!(scratch.column(scratch.output(), "node"), ["-ing"]);
}

#[test]
fn every_format_gives_the_same_run() {
    let endpoint = parrot();
    let text = "Survey\r\n\r\nId\tText\r\n7\t\"příliš\nžluťoučký\"\r\n007\t=2+3\r\n";
    let json = r#"[{"id": 7, "text": "příliš\nžluťoučký"}, {"id": "007", "text": "=2+3"}]"#;
    for (name, content) in [
        ("in.txt", utf16(text)),
        ("in.csv.zst", zstd::encode_all(text.as_bytes(), 1).unwrap()),
        ("in.json", json.into()),
        ("in.ods", include_bytes!("../fixtures/table.ods").into()),
    ] {
        let scratch = Scratch::new();
        scratch.write(name, content);
        scratch
            .run_against(
                &endpoint,
                ["--input", name, "--delimiter", ";", "--no_metrics"],
            )
            .success();
        assert_eq!(
            scratch.column(scratch.output(), "ID"),
            ["7", "007"],
            "{name}"
        );
        assert_eq!(
            scratch.column(scratch.output(), "prediction"),
            ["příliš\nžluťoučký", "'=2+3"],
            "{name}"
        );
    }
}

#[test]
fn a_guess_is_announced_once() {
    let (endpoint, scratch) = (parrot(), Scratch::new());
    scratch.write("in.csv", b"Title\nid;text\n1;tr\xe8s bon caf\xe9\n");
    scratch.write("gold.csv", "id,truth\n1,très bon café\n2,x\n");
    let run = scratch
        .run_against(&endpoint, ["--input", "in.csv", "--labels", "gold.csv"])
        .success();
    for notice in [
        "guessed windows-1252",
        "skipped as a title",
        "1 of its 2 labels",
    ] {
        assert_eq!(
            run.stderr.matches(notice).count(),
            1,
            "{notice} in {}",
            run.stderr
        );
    }
    assert_eq!(scratch.metrics()["accuracy"], 1.0);
}

#[test]
fn standard_input_can_be_resumed() {
    let (endpoint, scratch) = (parrot(), Scratch::new());
    let url = endpoint.url();
    let args = [
        "--input",
        "-",
        "--provider",
        "mock",
        "--model",
        "m",
        "--no_auth",
        "--base_url",
        &url,
        "--max_new",
        "1",
    ];
    scratch.pipe("text\nyes, please\nno\n", args).success();
    scratch
        .run_against(&endpoint, ["--resume", "--output", &scratch.output()])
        .success();
    assert_eq!(
        scratch.column(scratch.output(), "prediction"),
        ["yes, please", "no"]
    );
    assert_eq!(endpoint.calls().len(), 2);
}

#[test]
fn an_output_saved_again_by_a_spreadsheet_is_resumed_and_scored() {
    type Save = fn(&str) -> Vec<u8>;
    let saves: [Save; 4] = [
        |text| {
            encoding_rs::WINDOWS_1252
                .encode(&text.replace("0.9000", "0,9"))
                .0
                .into()
        },
        |text| utf16(&text.replace(';', "\t")),
        |text| format!("sep=,\r\n{}", text.replace(';', ",")).into(),
        |text| text.trim_end().into(),
    ];
    for save in saves {
        let endpoint = Endpoint::start(|call| Response::label(call.text()).confidence(0.9));
        let scratch = Scratch::new();
        scratch.write(
            "in.csv",
            "ID;node;truth\n1;très;très\n2;café;café\n3;žluť;žluť\n",
        );
        scratch
            .run_against(&endpoint, ["--input", "in.csv", "--max_new", "2"])
            .success();
        let output = scratch.output();
        scratch.write(
            &output,
            save(scratch.read(&output).trim_start_matches('\u{feff}')),
        );
        scratch
            .run_against(&endpoint, ["--resume", "--output", &output])
            .success();
        assert_eq!(endpoint.calls().len(), 3);
        assert_eq!(
            scratch.column(&output, "prediction"),
            ["très", "café", "žluť"]
        );
        assert_eq!(scratch.metrics()["accuracy"], 1.0);
        assert_eq!(scratch.metrics()["calibration_metrics"]["sample_count"], 3);
    }
}

#[test]
fn the_encoding_flag_also_settles_a_saved_output() {
    let (endpoint, scratch) = (parrot(), Scratch::new());
    scratch.write("in.csv", b"ID;node\n1;\x8eclair\n2;b\n");
    scratch
        .run_against(
            &endpoint,
            [
                "--input",
                "in.csv",
                "--encoding",
                "macintosh",
                "--max_new",
                "1",
            ],
        )
        .success();
    let output = scratch.output();
    scratch.write(
        &output,
        encoding_rs::MACINTOSH
            .encode(scratch.read(&output).trim_start_matches('\u{feff}'))
            .0,
    );
    scratch
        .run_against(&endpoint, ["--resume", "--output", &output])
        .success()
        .lacks("guessed");
    assert_eq!(scratch.column(&output, "prediction"), ["éclair", "b"]);
}

#[test]
fn gold_is_found_wherever_a_spreadsheet_left_it() {
    for content in [
        "ID;text;prediction;validatorStatus;truth\n1;a;x;;x\n2;b;x;;x.\n",
        "validatorStatus;prediction;label;text;ID\n;x;x;a;1\n;x;x.;b;2\n",
    ] {
        let scratch = Scratch::new();
        scratch.write("out.csv", content);
        scratch
            .run(["--metrics_only", "--input", "out.csv"])
            .success()
            .stdout_has("differ only in a full stop");
        assert_eq!(scratch.metrics()["accuracy"], 0.5);
    }
}

#[test]
fn the_baseline_takes_composed_and_decomposed_accents_for_one_label() {
    let confidences = |accent: &str| {
        let scratch = Scratch::new();
        let row = |i| match i % 2 {
            0 => format!("black {i},caf{}\n", if i % 4 == 0 { accent } else { "é" }),
            _ => format!("green {i},tea\n"),
        };
        scratch.write(
            "in.csv",
            format!("text,label\n{}", (0..12).map(row).collect::<String>()),
        );
        scratch.run(["--input", "in.csv", "--no_metrics"]).success();
        scratch.column(scratch.output(), "confidence")
    };
    assert_eq!(confidences("e\u{301}"), confidences("é"));
}

#[test]
fn labels_and_outputs_can_be_piped_too() {
    let (scratch, output) = (Scratch::new(), "ID,prediction,truth\n1,a,a\n2,a,b\n");
    scratch
        .pipe(output, ["--metrics_only", "--input", "-"])
        .success();
    assert_eq!(scratch.metrics()["accuracy"], 0.5);
    scratch
        .pipe(output, ["--metrics_only", "--input", "-", "--labels", "-"])
        .exits(2)
        .stderr_has("only one table");

    let scratch = Scratch::new();
    scratch.write("data/output/out.csv", output);
    scratch
        .pipe(
            "ID,truth\n2,a\n",
            [
                "--metrics_only",
                "--input",
                "data/output/out.csv",
                "--labels",
                "-",
            ],
        )
        .success();
    assert_eq!(scratch.metrics()["accuracy"], 1.0);
}

#[test]
fn a_sheet_that_no_file_has_is_announced() {
    let (endpoint, scratch) = (parrot(), Scratch::new());
    scratch.write("in.csv", "ID,text,truth\n1,a,a\n");
    let notice = "--sheet does not apply";
    scratch
        .run_against(&endpoint, ["--input", "in.csv", "--sheet", "1"])
        .success()
        .stderr_has(notice);
    let output = scratch.output();
    scratch
        .run(["report", &output, "--sheet", "1", "--output", "gold.xlsx"])
        .success()
        .stderr_has(notice);
    scratch
        .run(["report", &output, "--sheet", "1", "--labels", "gold.xlsx"])
        .success()
        .lacks(notice);
    scratch
        .run(["report", "gold.xlsx", "--sheet", "1"])
        .success()
        .lacks(notice);
}

#[cfg(feature = "parquet")]
#[test]
fn damage_that_the_parquet_reader_panics_on_is_a_plain_error() {
    let scratch = Scratch::new();
    let mut bytes = include_bytes!("../fixtures/table.parquet").to_vec();
    bytes[68] = 0;
    scratch.write("in.parquet", bytes);
    scratch
        .run_against(&parrot(), ["--input", "in.parquet"])
        .exits(1)
        .stderr_has("damaged")
        .lacks("panicked");
}
