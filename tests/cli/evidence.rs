//! `bundle`, `verify` and `download`, and reading bundles.

use std::fs;
use std::io::{Cursor, Write};

use labelmill_endpoint::{Endpoint, Response};
use serde_json::json;
use sha2::{Digest, Sha256};
use zip::write::SimpleFileOptions;

use crate::support::{Output, Scratch, span_table};

fn sha256(bytes: &[u8]) -> String {
    Sha256::digest(bytes)
        .iter()
        .map(|byte| format!("{byte:02x}"))
        .collect()
}

fn label(scratch: &Scratch, answer: &'static str, input: &str, output: &str, more: &[&str]) {
    let endpoint = Endpoint::start(move |_| Response::label(answer).model("m-2026-01"));
    let flags = [
        "--input",
        input,
        "--output",
        output,
        "--no-confusion_heatmap",
    ];
    scratch
        .run_against(&endpoint, [&flags, more].concat())
        .success();
}

/// `o.csv`, which is right on three rows of five.
fn with_run() -> Scratch {
    let scratch = Scratch::new();
    scratch.write("in.csv", span_table(5));
    label(
        &scratch,
        "NOUN",
        "in.csv",
        "o.csv",
        &["--temperature", "0.5"],
    );
    scratch
}

#[track_caller]
fn is_invalid(scratch: &Scratch, args: &[&str], error: &str) {
    let verdict = scratch
        .run([&["verify", "--format", "json"], args].concat())
        .exits(1)
        .json();
    assert!(
        verdict["valid"] == false && verdict["errors"].to_string().contains(error),
        "{verdict}"
    );
}

#[test]
fn a_moved_bundle_verifies_and_reports() {
    let scratch = Scratch::new();
    scratch.write("tables/in.csv", span_table(5));
    scratch.write(
        "gold/in.csv",
        "ID;truth\n1;NOUN\n2;NOUN\n3;NOUN\n4;NOUN\n5;VERB\n",
    );
    scratch.write("book.txt", "NOUN\nVERB\n");
    let flags = [
        "--labels",
        "gold/in.csv",
        "--label_set",
        "@book.txt",
        "--temperature",
        "0.5",
    ];
    label(
        &scratch,
        "NOUN",
        "tables/in.csv",
        "data/output/o.csv",
        &flags,
    );
    scratch
        .run(["bundle", "data/output/o.csv", "--output", "b"])
        .success();
    let printed = scratch
        .run(["bundle", "data/output/o.csv", "--output", "b.zip"])
        .success()
        .stdout;
    assert_eq!(
        printed,
        format!("{}  b.zip\n", sha256(&scratch.bytes("b.zip")))
    );
    scratch
        .run(["bundle", "data/output/o.csv", "--output", "b"])
        .exits(1)
        .stderr_has("exists");

    let manifest = scratch.json("b/manifest.json");
    let names: Vec<_> = manifest["files"]
        .as_array()
        .unwrap()
        .iter()
        .map(|file| &file["path"])
        .collect();
    let own = [
        "METHODS.md",
        "o.csv",
        "o__metrics.json",
        "o__settings.json",
        "o.log",
    ];
    assert_eq!(
        names,
        [&own[..], &["in.csv", "files-2/in.csv", "book.txt"]].concat()
    );
    assert_eq!(
        manifest["files"][1]["sha256"],
        sha256(&scratch.bytes("data/output/o.csv"))
    );
    let methods = scratch.read("b/METHODS.md");
    let today = scratch.json("b/o__metrics.json")["first_prompt_timestamp"]
        .as_str()
        .unwrap()[..10]
        .to_owned();
    for fact in [
        "m-2026-01 (5 responses)",
        "accepted: temperature = 0.5",
        "accuracy was 0.800",
        &today,
    ] {
        assert!(methods.contains(fact), "{fact} is not in {methods}");
    }

    let elsewhere = Scratch::new();
    elsewhere.copy(&scratch.path("b"), "moved");
    elsewhere.copy(&scratch.path("b.zip"), "moved.zip");
    drop(scratch);
    for bundle in ["moved", "moved.zip"] {
        let report = elsewhere
            .run(["report", bundle, "--format", "json"])
            .success()
            .json();
        assert_eq!(
            (&report["accuracy"], &report["run_config"]["model"]),
            (&json!(0.8), &json!("m")),
            "{report}"
        );
        elsewhere
            .run(["dashboard", bundle])
            .success()
            .stderr_has("moved.html with 1 run");
        let verdict = elsewhere
            .run(["verify", bundle, "--full", "--format", "json"])
            .success()
            .json();
        assert_eq!(
            (&verdict["valid"], &verdict["errors"]),
            (&json!(true), &json!([]))
        );
    }
}

#[test]
fn one_changed_byte_fails() {
    let scratch = with_run();
    scratch.run(["bundle", "o.csv", "--output", "b"]).success();
    scratch
        .run(["bundle", "o.csv", "--output", "b.zip"])
        .success();
    for file in scratch
        .files()
        .iter()
        .filter(|file| file.starts_with("b/") || *file == "b.zip")
    {
        let (whole, mut changed) = (scratch.bytes(file), scratch.bytes(file));
        changed[if file == "b.zip" {
            100
        } else {
            whole.len() / 2
        }] ^= 1;
        scratch.write(file, changed);
        let named = file
            .strip_prefix("b/")
            .filter(|name| *name != "manifest.json")
            .unwrap_or("");
        is_invalid(&scratch, &[file.split('/').next().unwrap()], named);
        if named == "o.csv" {
            scratch
                .run(["report", "b"])
                .exits(1)
                .stderr_has("o.csv has changed");
        }
        scratch.write(file, whole);
    }
    scratch
        .run(["verify", "b"])
        .success()
        .stdout_has("is valid");
    scratch.write("b/extra.txt", "");
    fs::remove_file(scratch.path("b/o.log")).unwrap();
    is_invalid(&scratch, &["b"], "extra.txt is not in the manifest");
    is_invalid(&scratch, &["b"], "o.log is missing");
    is_invalid(&scratch, &["in.csv"], "not a readable zip");
}

#[test]
fn a_change_to_the_zip_itself_fails() {
    let scratch = with_run();
    scratch
        .run(["bundle", "o.csv", "--output", "b.zip"])
        .success();
    let whole = scratch.bytes("b.zip");
    let directory = memchr::memmem::find(&whole, b"PK\x01\x02").unwrap();
    // A time in an entry's header and in the directory, the seal's words, and its digest.
    for at in [10, directory + 12, whole.len() - 80, whole.len() - 1] {
        let mut changed = whole.clone();
        changed[at] ^= 1;
        scratch.write("b.zip", changed);
        is_invalid(&scratch, &["b.zip"], "the zip file has changed");
    }
    scratch.write("b.zip", [&whole[..], b"x"].concat());
    is_invalid(&scratch, &["b.zip"], "");

    let mut unsealed = zip::ZipWriter::new_append(Cursor::new(whole)).unwrap();
    unsealed.set_comment("").unwrap();
    let unsealed = unsealed.finish().unwrap();
    scratch.write("b.zip", &unsealed.get_ref()[..unsealed.position() as usize]);
    scratch.run(["verify", "b.zip"]).success();
}

#[test]
fn full_finds_metrics_that_the_rows_do_not_give() {
    let scratch = with_run();
    let mut metrics = scratch.json("o__metrics.json");
    metrics["accuracy"] = json!(0.9);
    scratch.write("o__metrics.json", metrics.to_string());
    scratch
        .run(["bundle", "o.csv", "--output", "b"])
        .success()
        .stderr_has("--metrics_only");
    scratch.run(["verify", "b"]).success();
    is_invalid(
        &scratch,
        &["b", "--full"],
        "accuracy is 0.9, but the rows give 0.6",
    );

    fs::remove_file(scratch.path("o__metrics.json")).unwrap();
    scratch.run(["bundle", "o.csv", "--output", "c"]).success();
    scratch.run(["verify", "c", "--full"]).success();
    assert_eq!(scratch.json("c/o__metrics.json")["accuracy"], 0.6);
}

#[test]
fn a_folder_of_bundles_is_a_leaderboard() {
    let scratch = Scratch::new();
    scratch.write("in.csv", span_table(5));
    label(&scratch, "NOUN", "in.csv", "a/o.csv", &["--model", "first"]);
    label(
        &scratch,
        "VERB",
        "in.csv",
        "b/o.csv",
        &["--model", "second"],
    );
    scratch
        .run(["bundle", "a/o.csv", "b/o.csv", "--output", "both"])
        .success();
    assert_eq!(scratch.bytes("both/run-2/o.csv"), scratch.bytes("b/o.csv"));
    scratch
        .run(["verify", "both", "--full"])
        .success()
        .stdout_has("2 runs");

    scratch
        .run(["bundle", "a/o.csv", "--output", "board/a.zip"])
        .success();
    scratch
        .run(["bundle", "a/o.csv", "--output", "board/copy.zip"])
        .success();
    scratch
        .run(["bundle", "b/o.csv", "--output", "board/b"])
        .success();
    scratch.write("board/broken.zip", "no zip");
    let report = scratch
        .run(["report", "board", "--format", "json"])
        .success()
        .stderr_has("broken.zip")
        .json();
    let mut scores: Vec<_> = report["runs"]
        .as_array()
        .unwrap()
        .iter()
        .map(|run| run["accuracy"].to_string())
        .collect();
    scores.sort();
    assert_eq!(scores, ["0.4", "0.6"]);
    scratch
        .run(["compare", "board/a.zip", "board/b"])
        .success()
        .stdout_has("board/a.zip")
        .lacks("labelmill-");
    scratch
        .run(["dashboard", "board"])
        .success()
        .stderr_has("with 2 runs");
    assert!(scratch.read("board/dashboard.html").contains("word3"));
    scratch.run(["verify", "board/b"]).success();
}

#[test]
fn a_file_that_holds_a_key_is_refused() {
    let scratch = with_run();
    scratch.write(".env", "OPENAI_API_KEY=sk-canary-0123456789\n");
    scratch.write(
        "o/artifacts/1/0/notes.txt",
        "my key is sk-canary-0123456789",
    );
    let refused = scratch.run(["bundle", "o.csv", "--output", "b"]).exits(1);
    refused
        .stderr_has("notes.txt")
        .stderr_has("OPENAI_API_KEY")
        .lacks("canary");
    assert!(
        !scratch
            .files()
            .iter()
            .any(|file| file.ends_with("METHODS.md"))
    );
    scratch
        .run(["bundle", "o.csv", "--output", "b", "--no_artifacts"])
        .success();

    scratch.write("o/artifacts/1/0/notes.txt", "nothing");
    #[cfg(unix)]
    std::os::unix::fs::symlink(scratch.path(".env"), scratch.path("o/artifacts/1/0/link")).unwrap();
    scratch.run(["bundle", "o.csv", "--output", "c"]).success();
    assert!(
        scratch.exists("c/o/artifacts/1/0/notes.txt") && !scratch.exists("c/o/artifacts/1/0/link")
    );
}

#[test]
fn a_run_of_dhaibench_can_be_bundled() {
    let scratch = Scratch::from_dhaibench("finished");
    scratch
        .run(["bundle", &scratch.output(), "--output", "b.zip"])
        .success();
    scratch.run(["verify", "b.zip", "--full"]).success();
}

fn download(scratch: &Scratch, zip: &[u8], hash: &str) -> Output {
    let (endpoint, body) = (Endpoint::labelling(""), zip.to_vec());
    endpoint.intercept(move |request| {
        Some(match request.path.as_str() {
            "/study.zip" => Response::raw(302, "").header("location", "/file"),
            _ => Response::raw(200, body.clone()),
        })
    });
    scratch.run([
        "download",
        &format!("{}/study.zip", endpoint.origin()),
        "--sha256",
        hash,
    ])
}

#[test]
fn download_checks_before_it_keeps_anything() {
    let (made, scratch) = (with_run(), Scratch::new());
    made.run(["bundle", "o.csv", "--output", "b.zip"]).success();
    let good = made.bytes("b.zip");
    download(&scratch, &good, &"0".repeat(64))
        .exits(1)
        .stderr_has(&sha256(&good));
    download(&scratch, &good, "abc").exits(2);

    let with = |name: &str, is_link: bool| {
        let mut zip = zip::ZipWriter::new_append(Cursor::new(good.clone())).unwrap();
        if is_link {
            zip.add_symlink(name, "o.csv", SimpleFileOptions::default())
                .unwrap();
        } else {
            zip.start_file(name, SimpleFileOptions::default()).unwrap();
            zip.write_all(b"x").unwrap();
        }
        zip.finish().unwrap().into_inner()
    };
    let mut twice = with("o.csX", false);
    memchr::memmem::find_iter(&twice.clone(), "o.csX").for_each(|at| twice[at + 4] = b'v');
    // Each entry of the directory now states a size of 3.75 GiB.
    let mut huge = good.clone();
    memchr::memmem::find_iter(&good, b"PK\x01\x02").for_each(|at| huge[at + 27] = 0xF0);
    for (zip, why) in [
        (with("../../outside.txt", false), "leads out"),
        (
            with(&scratch.path("outside.txt").to_string_lossy(), false),
            "absolute",
        ),
        (with("link", true), "link"),
        (with("O.CSV", false), "duplicate"),
        (twice, "duplicate"),
        (huge, "8 GiB"),
        (with("extra.txt", false), "not in the manifest"),
    ] {
        download(&scratch, &zip, &sha256(&zip))
            .exits(1)
            .stderr_has(why);
    }
    assert_eq!(fs::read_dir(scratch.path("")).unwrap().count(), 0);

    download(&scratch, &good, &sha256(&good).to_uppercase())
        .success()
        .stdout_has("study");
    scratch.run(["verify", "study", "--full"]).success();
    download(&scratch, &good, &sha256(&good))
        .exits(1)
        .stderr_has("exists");
}

#[test]
fn a_list_of_runs_gives_no_macro_f1_to_a_scorers_answers() {
    let scratch = with_run();
    label(
        &scratch,
        "NOUN",
        "in.csv",
        "graded.csv",
        &["--scorer", "exact_match"],
    );
    scratch
        .run(["bundle", "o.csv", "graded.csv", "--output", "b"])
        .success();
    let list = scratch.run(["report", "b"]).success().stdout;
    let has_it = |run: &str| {
        list.lines()
            .find(|line| line.trim().starts_with(run))
            .unwrap()
            .contains("0.375")
    };
    assert_eq!((has_it("o "), has_it("graded ")), (true, false), "{list}");
}
