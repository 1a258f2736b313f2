//! Wherever a key is put, rightly or by mistake, it appears in no file and no output.

use labelmill_endpoint::{Endpoint, Response};

use crate::support::{Output, Scratch, span_table};

const CANARY: &str = "c4nary-Zq81xW0pLm27Rt5v";

/// The files in which a test puts the key itself.
const HOLDERS: [&str; 2] = [".env", "key.txt"];

/// Runs with the most talkative settings, and looks for the key everywhere.
#[track_caller]
fn run(scratch: &Scratch, flags: &[&str]) -> Output {
    scratch.write("in.csv", span_table(2));
    let usual = "--input in.csv --output out.csv --provider lab --model m --log_level DEBUG --retry_delay 0 --no-confusion_heatmap";
    search(
        scratch,
        scratch.run(usual.split(' ').chain(flags.iter().copied())),
    )
}

#[track_caller]
fn search(scratch: &Scratch, output: Output) -> Output {
    for file in scratch
        .files()
        .iter()
        .filter(|file| !HOLDERS.contains(&file.as_str()))
    {
        let text = String::from_utf8_lossy(&scratch.bytes(file)).into_owned();
        assert!(
            !(file.clone() + &text).to_lowercase().contains("c4nary"),
            "the key is in {file}:\n{text}\n{output}"
        );
    }
    output.lacks("c4nary")
}

#[test]
fn a_key_in_the_environment_or_a_file() {
    let endpoint = Endpoint::labelling("NOUN");
    let url = endpoint.url();
    let mut scratch = Scratch::new();
    run(scratch.env("LAB_API_KEY", CANARY), &["--base_url", &url]).success();
    run(&scratch, &["--base_url", &url, "--overwrite", "--dry_run"]).success();

    let scratch = Scratch::new();
    scratch.write("key.txt", format!("\u{feff}{CANARY}\r\n"));
    run(&scratch, &["--base_url", &url, "--api_key_file", "key.txt"]).success();
    let bearer = format!("Bearer {CANARY}");
    assert!(
        endpoint.count() == 4
            && endpoint
                .calls()
                .iter()
                .all(|call| call.header("authorization") == Some(&bearer))
    );
}

#[test]
fn a_key_in_a_url_is_sent_but_not_kept() {
    let endpoint = Endpoint::labelling("NOUN");
    let with_login = endpoint.url().replace("://", &format!("://user:{CANARY}@"));
    let with_query = format!("{}?key={CANARY}", endpoint.url());
    for url in [&with_login, &with_query] {
        run(&Scratch::new(), &["--base_url", url]).success();
        run(
            &Scratch::new(),
            &[&format!("--base-url={url}"), "--max_new", "1"],
        )
        .success();
        run(Scratch::new().env("LAB_BASE_URL", url), &[]).success();
    }
    let calls = endpoint.calls();
    assert!(
        calls[0]
            .header("authorization")
            .unwrap()
            .starts_with("Basic ")
    );
    assert_eq!(calls.last().unwrap().request.parameter("key"), Some(CANARY));
}

#[test]
fn a_key_that_the_server_repeats() {
    let said = format!("Incorrect API key provided: {CANARY}");
    for (response, code) in [
        (Response::error(401, &said), 1),
        (
            Response::raw(302, "").header("location", format!("/login?from={CANARY}")),
            1,
        ),
        (Response::error(400, &said).code(CANARY), 0),
        (Response::raw(200, format!("<html>{said}</html>")), 0),
        (
            Response::label("NOUN")
                .field("explanation", said.as_str())
                .model(CANARY),
            0,
        ),
    ] {
        let endpoint = Endpoint::start(move |call| {
            if call.number == 1 {
                response.clone()
            } else {
                Response::label("NOUN")
            }
        });
        run(
            Scratch::new().env("LAB_API_KEY", CANARY),
            &["--base_url", &endpoint.url(), "--threads", "1"],
        )
        .exits(code);
    }
}

#[test]
fn a_key_mistyped_in_dotenv() {
    let endpoint = Endpoint::labelling("NOUN");
    for (line, advice) in [
        ("LAB_API_KEY #", "line 2"),
        ("LAB_API_KEY: #", "line 2"),
        ("#", "line 2"),
        ("#=LAB_API_KEY", "LAB_API_KEY is not set"),
        ("LAB_API_KEY=# and more", "has a space"),
        ("LAB_BASE_URL=#", "LAB_BASE_URL is not a URL"),
    ] {
        let scratch = Scratch::new();
        scratch.write(
            ".env",
            format!(
                "LAB_BASE_URL={}\n{}\n",
                endpoint.url(),
                line.replace('#', CANARY)
            ),
        );
        run(&scratch, &[]).exits(1).stderr_has(advice);
    }
    assert_eq!(endpoint.count(), 0);
}

#[test]
fn two_keys_that_differ() {
    let (endpoint, mut scratch) = (Endpoint::labelling("NOUN"), Scratch::new());
    scratch.write(".env", format!("LAB_API_KEY={CANARY}-old"));
    run(
        scratch.env("LAB_API_KEY", CANARY),
        &["--base_url", &endpoint.url()],
    )
    .success()
    .stderr_has("LAB_API_KEY differs");
    assert!(
        endpoint.calls()[0]
            .header("authorization")
            .unwrap()
            .ends_with(CANARY)
    );
}

#[test]
fn a_key_given_to_the_wrong_flag() {
    let endpoint = Endpoint::labelling("NOUN");
    let url = endpoint.url();
    let extra = format!(r#"{{"api_key":"{CANARY}"}}"#);
    for (flag, value) in [
        ("--api_key_var", CANARY),
        ("--api_base_var", CANARY),
        ("--api_key_file", CANARY),
        ("--extra_body_json", &extra),
    ] {
        run(&Scratch::new(), &["--base_url", &url, flag, value])
            .exits(1)
            .stderr_has(flag);
    }
    run(
        &Scratch::new(),
        &["--base_url", &url, "--api_key_var", CANARY, "--dry_run"],
    )
    .exits(1);
    run(&Scratch::new(), &["--base_url", CANARY])
        .exits(1)
        .stderr_has("--base_url is not a URL");
    assert_eq!(endpoint.count(), 0);
}

#[test]
fn a_key_in_a_flag_that_the_run_has_no_use_for() {
    let endpoint = Endpoint::labelling("NOUN");
    run(
        &Scratch::new(),
        &[
            "--base_url",
            &endpoint.url(),
            "--no_auth",
            "--api_key_file",
            CANARY,
        ],
    )
    .success();

    let scratch = Scratch::new();
    scratch.write("in.csv", span_table(20));
    let flags = [
        "--input",
        "in.csv",
        "--no-confusion_heatmap",
        "--api_key_var",
        CANARY,
    ];
    search(&scratch, scratch.run(flags))
        .success()
        .stderr_has("baseline");
}
