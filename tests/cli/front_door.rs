//! What a newcomer meets first: help, hints for slips, and the files that a run leaves.

use labelmill::job::{Job, Mark};
use labelmill_endpoint::{Endpoint, Response};

use crate::support::{Scratch, quickly, with_rows, words};

#[test]
fn help_shows_the_way_through_a_study_in_few_lines() {
    let scratch = Scratch::new();
    for line in ["-h", "run -h", "help", "--help"] {
        scratch
            .run(words(line))
            .success()
            .stdout_has("labelmill run --input")
            .stdout_has("labelmill review out.csv")
            .stdout_has("labelmill estimate out.csv --gold");
    }
    for line in ["--help", "run --help", "help run", "batch --help"] {
        let page = scratch
            .run(words(line))
            .success()
            .stdout_has("--gold <FILE>");
        let page = page.stdout_has("labelmill help TOPIC").stdout;
        assert!(page.lines().count() <= 150, "{page}");
    }
    scratch
        .run(words("help hub serve"))
        .success()
        .stdout_has("labelmill hub serve");
    scratch
        .run(words("help caches"))
        .success()
        .stdout_has("--max_cost")
        .lacks("--input");
    scratch
        .run(words("help top-p"))
        .success()
        .stdout_has("--temperature");
    scratch
        .run(words("help nothing"))
        .exits(2)
        .stderr_has("the topics are input, rows");
}

#[test]
fn every_flag_is_under_a_topic_that_help_lists() {
    let scratch = Scratch::new();
    let contents = scratch.run(["help"]).success().stdout;
    let lines = contents
        .lines()
        .skip_while(|line| !line.starts_with("Topics"))
        .skip(1);
    let topics = lines.map_while(|line| line.split_whitespace().next());
    let pages: String = topics
        .map(|topic| scratch.run(["help", topic]).success().stdout)
        .collect();
    let all = scratch.run(["help", "all"]).success().stdout;
    for option in Job::options()
        .iter()
        .filter(|option| !option.is(Mark::Hidden))
    {
        for text in [&pages, &all] {
            let flag = format!("--{}", option.flag);
            assert!(text.split_whitespace().any(|word| word == flag), "{flag}");
        }
    }
}

#[test]
fn slips_get_the_right_hint() {
    let scratch = with_rows(3);
    scratch.write("my rows.csv", scratch.read("in.csv"));
    for (line, hint) in [
        ("--input in.csv --prompt Label", "--system_prompt TEXT"),
        ("in.csv --model m", "`labelmill --input in.csv`"),
        ("study.yaml", "`labelmill run study.yaml`"),
        ("run in.csv", "--input in.csv"),
        ("--input in.csv --labels a,b", "--label_set \"a,b\""),
        (
            "--input in.csv --label_set a, b, c",
            "write --label_set \"a,b,c\"",
        ),
        (
            "--input in.csv --label_set a b",
            "write --label_set \"a,b\"",
        ),
        (
            "--input in.csv --label_set very good,bad",
            "\"very good,bad\"",
        ),
        ("--input my rows.csv", "quotes: \"my rows.csv\""),
        ("report my rows.csv", "quotes: \"my rows.csv\""),
        (
            "--input in.csv --output my out.csv",
            "--output \"my out.csv\"",
        ),
        (
            "--input in.csv --system_prompt Label this text.",
            "\"Label this text.\"",
        ),
    ] {
        let failed = scratch.run(words(line)).stderr_has(hint);
        assert_ne!(failed.code, Some(0), "{line}");
    }
    for line in [
        "--input gone.csv --label_set a,b",
        "--input in.csv --gold a.csv,b.csv",
    ] {
        scratch.run(words(line)).exits(1).lacks("tip:");
    }
    scratch.write(".env.txt", "MOCK_API_KEY=k");
    let endpoint = Endpoint::start(|_| Response::label("NOUN"));
    scratch
        .run_against(&endpoint, quickly("--provider mock"))
        .exits(1)
        .stderr_has("rename it to .env");
}

#[test]
fn gold_and_labels_are_one_flag() {
    let endpoint = Endpoint::start(|_| Response::label("NOUN"));
    let scratch = Scratch::new();
    scratch.write("in.csv", "ID,text\n1,a\n2,b\n");
    scratch.write("gold.csv", "ID,truth\n1,NOUN\n2,VERB\n");
    scratch.write("other.csv", "ID,truth\n1,NOUN\n2,NOUN\n");
    scratch
        .run_against(&endpoint, quickly("--gold gold.csv"))
        .success();
    assert_eq!(scratch.metrics()["run_config"]["labels"], "gold.csv");
    assert_eq!(scratch.metrics()["accuracy"], 0.5);
    for flag in ["--gold", "--labels"] {
        let report = scratch.run(["report", "out.csv", flag, "other.csv", "--format", "json"]);
        assert_eq!(report.success().json()["accuracy"], 1.0);
    }
}

#[test]
fn a_run_that_got_no_answer_does_not_block_its_corrected_command() {
    for status in [400, 401, 404, 500] {
        let endpoint = Endpoint::start(move |call| match call.model.as_str() {
            "good" => Response::label("NOUN"),
            _ => Response::error(status, "no"),
        });
        let scratch = with_rows(3);
        scratch.run_against(&endpoint, quickly("--outage_patience_seconds 0"));
        scratch
            .run_against(&endpoint, quickly("--model good"))
            .success();
        assert_eq!(scratch.column("out.csv", "prediction"), ["NOUN"; 3]);
        let again = scratch.run_against(&endpoint, quickly("--model good"));
        again.exits(1).stderr_has("--overwrite");
    }
}

#[test]
fn a_run_leaves_no_empty_file() {
    let endpoint = Endpoint::start(|_| Response::label("NOUN"));
    let scratch = with_rows(3);
    scratch
        .run_against(&endpoint, words("--input in.csv --quiet"))
        .success();
    for file in scratch.files() {
        assert!(!scratch.bytes(&file).is_empty(), "{file}");
    }
}

#[test]
#[cfg(unix)]
fn notices_on_a_terminal_have_no_timestamps() {
    let shown = with_rows(3).on_terminal("", words("--input gone.csv"));
    shown
        .stdout_has("error:")
        .stdout_has("gone.csv")
        .lacks("[ERROR]");
}

#[test]
fn the_sample_run_warns_of_no_flag_that_was_not_given() {
    let scratch = Scratch::new();
    scratch.run(["init"]).success();
    let line = "--input data/input/support_tickets.csv --no_metrics";
    scratch.run(words(line)).success().lacks("has no use for");
}

#[test]
fn a_sample_that_is_found_by_its_settings_holds_no_other_rows() {
    let (scratch, endpoint) = (with_rows(20), Endpoint::labelling("x"));
    let rows_after = |flags: &str| {
        let flags = format!("--input in.csv --if_exists resume --format json {flags}");
        let run = scratch.run_against(&endpoint, words(&flags)).success();
        scratch
            .rows(run.json()["source_output_csv"].as_str().unwrap())
            .len()
    };
    assert_eq!([rows_after("--sample 5"), rows_after("")], [5, 20]);
    assert_eq!(endpoint.count(), 20);
    assert_eq!([rows_after("--limit 3"), rows_after("")], [3, 20]);
    assert_eq!(endpoint.count(), 23);
    let other = ["--limit 8", "--sample 5"].map(|rows| rows_after(&format!("--seed 1 {rows}")));
    assert_eq!(other, [8, 5]);
}
