//! One suite of behaviours, which all four dialects must pass.

use labelmill_endpoint::{Call, Dialect, Endpoint, Finish, Response};
use serde_json::json;

use crate::support::{Output, Scratch, shared, span_table};

/// Makes each behaviour a test for each dialect.
macro_rules! for_every_dialect {
    ($($behaviour:ident),* $(,)?) => {$(
        mod $behaviour {
            use super::Dialect;

            #[test]
            fn chat() {
                super::$behaviour(Dialect::Chat);
            }
            #[test]
            fn responses() {
                super::$behaviour(Dialect::Responses);
            }
            #[test]
            fn anthropic() {
                super::$behaviour(Dialect::Anthropic);
            }
            #[test]
            fn gemini() {
                super::$behaviour(Dialect::Gemini);
            }
        }
    )*};
}

for_every_dialect!(
    answers_and_usage_come_out_the_same,
    each_ending_gets_its_status,
    passing_faults_are_retried,
    a_bad_key_halts_at_once,
    a_refused_control_is_dropped_once,
    strict_mode_halts_on_a_refused_control,
    a_refused_schema_falls_back,
    logprobs_cover_the_label_alone,
);

struct Trial {
    endpoint: Endpoint,
    scratch: Scratch,
    output: Output,
}

impl Trial {
    /// Labels `rows` rows, one at a time.
    fn run(
        dialect: Dialect,
        rows: usize,
        flags: &str,
        script: impl Fn(&Call) -> Response + Send + Sync + 'static,
    ) -> Self {
        let connection = match dialect {
            Dialect::Chat => "--provider openai",
            Dialect::Responses => "--provider openai --dialect responses",
            Dialect::Anthropic => "--provider anthropic",
            Dialect::Gemini => "--provider google",
        };
        let (endpoint, scratch) = (Endpoint::start(script), Scratch::new());
        scratch.write("in.csv", span_table(rows));
        let line = format!(
            "--input in.csv --no_auth --threads 1 --retry_delay 0 --no-confusion_heatmap {connection} {flags}"
        );
        let output = scratch.run_against(&endpoint, line.split_whitespace());
        assert!(
            endpoint
                .calls()
                .first()
                .is_none_or(|call| call.dialect == dialect)
        );
        Self {
            endpoint,
            scratch,
            output,
        }
    }

    #[track_caller]
    fn column(&self, name: &str) -> Vec<String> {
        assert_eq!(self.output.code, Some(0), "{}", self.output);
        self.scratch.column(self.scratch.output(), name)
    }
}

fn answers_and_usage_come_out_the_same(dialect: Dialect) {
    let trial = Trial::run(
        dialect,
        2,
        "--label_set NOUN,VERB --system_prompt Tag.",
        |call| match call.attempt {
            1 if call.text() == "word2" => Response::label("thing"),
            _ => Response::label("NOUN")
                .thinking(r#"{"label":"VERB"}"#, 5)
                .cached(40, 10)
                .model("m-2026"),
        },
    );
    assert_eq!(trial.column("prediction"), ["NOUN", "NOUN"]);
    let calls = trial.endpoint.calls();
    assert!(
        calls[0].system.starts_with("Tag.")
            && calls[0]
                .body
                .to_string()
                .contains(r#""enum":["NOUN","VERB""#)
    );
    assert_eq!(calls[2].follow_ups.len(), 1);

    let metrics = trial.scratch.metrics();
    let totals = ["input", "cached_input", "output", "thinking"]
        .map(|kind| &metrics["token_usage_totals"][format!("{kind}_tokens_total")]);
    assert_eq!(totals, [300, 80, 60, 10]);
    // Gemini does not report what it writes to its cache.
    let written = if dialect == Dialect::Gemini { 0 } else { 20 };
    assert_eq!(
        metrics["usage_metadata_summary"]["cache_write_tokens_total"],
        written
    );
    assert!(metrics["served_models"].to_string().contains("m-2026"));
}

fn each_ending_gets_its_status(dialect: Dialect) {
    let trial = Trial::run(dialect, 6, "", |call| match call.text() {
        "word2" => Response::empty().thinking("hmm", 20).finish(Finish::Length),
        "word3" => Response::refusal("I would rather not."),
        "word4" => Response::empty().finish(Finish::Filtered),
        "word5" => Response::error(400, "this row is too long"),
        _ => Response::label("NOUN").no_usage(),
    });
    // Gemini reports a refusal as a block, and Anthropic a block as a refusal.
    let refused = if dialect == Dialect::Gemini {
        "content_filter"
    } else {
        "refusal"
    };
    let blocked = if dialect == Dialect::Anthropic {
        "refusal"
    } else {
        "content_filter"
    };
    let statuses = trial.column("validatorStatus");
    let statuses: Vec<_> = statuses
        .iter()
        .map(|status| status.trim_start_matches("accepted_after_"))
        .collect();
    assert_eq!(
        statuses,
        ["", "truncation", refused, blocked, "request_rejected", ""]
    );
    assert_eq!(trial.endpoint.asked("word5"), 1);
}

fn passing_faults_are_retried(dialect: Dialect) {
    let trial = Trial::run(dialect, 1, "--max_retries 5", |call| match call.attempt {
        1 => Response::error(502, "upstream busy").http_status(200),
        2 => Response::raw(503, "<html><h1>Service Unavailable</h1></html>"),
        3 => Response::empty(),
        4 => Response::label("VERB").cut(),
        5 => Response::rate_limited(0.01),
        _ => Response::label("NOUN"),
    });
    assert_eq!(trial.column("prediction"), ["NOUN"]);
    assert!(
        trial
            .scratch
            .read(trial.scratch.log_path())
            .contains("upstream busy")
    );
}

fn a_bad_key_halts_at_once(dialect: Dialect) {
    let trial = Trial::run(dialect, 5, "", |_| Response::error(401, "who are you"));
    assert_eq!(trial.endpoint.count(), 1);
    trial
        .output
        .exits(1)
        .stderr_has("who are you")
        .stderr_has("_API_KEY");
}

fn refuse_effort(call: &Call) -> Response {
    match call.body.to_string().to_lowercase().contains("\"low\"") {
        true if call.dialect == Dialect::Gemini => {
            Response::error(400, "Thinking level is not supported.")
        }
        true => Response::error(400, "The effort is not supported: reasoning_effort"),
        false => Response::label("NOUN"),
    }
}

fn a_refused_control_is_dropped_once(dialect: Dialect) {
    let trial = Trial::run(
        dialect,
        3,
        "--reasoning_effort low --temperature 0.25 --max_retries 1",
        refuse_effort,
    );
    assert_eq!(trial.column("prediction"), ["NOUN"; 3]);
    assert_eq!(trial.endpoint.count(), 4);
    assert!(
        trial.endpoint.calls()[3]
            .body
            .to_string()
            .contains(r#""temperature":0.25"#)
    );
    assert_eq!(
        trial
            .output
            .stderr
            .matches("refused --reasoning_effort")
            .count(),
        1
    );
    let summary =
        &trial.scratch.metrics()["request_control_summary"]["per_control"]["reasoning_effort"];
    assert_eq!(
        summary["rejected_reasons"],
        json!({ "api_rejected": 1, "previously_rejected": 2 })
    );
}

fn strict_mode_halts_on_a_refused_control(dialect: Dialect) {
    let trial = Trial::run(
        dialect,
        3,
        "--reasoning_effort low --strict_control_acceptance",
        refuse_effort,
    );
    assert_eq!(trial.endpoint.count(), 1);
    trial
        .output
        .exits(1)
        .stderr_has("refused --reasoning_effort");
}

fn a_refused_schema_falls_back(dialect: Dialect) {
    let trial = Trial::run(
        dialect,
        2,
        "--label_set NOUN,VERB --max_retries 1",
        |call| {
            let body = call.body.to_string();
            match ["json_schema", "json_object", "application/json"]
                .iter()
                .any(|format| body.contains(format))
            {
                true => Response::error(400, "JSON mode is not supported."),
                false => Response::label("noun."),
            }
        },
    );
    assert_eq!(trial.column("prediction"), ["NOUN"; 2]);
    // Anthropic has no JSON mode to try.
    assert_eq!(
        trial.endpoint.count(),
        if dialect == Dialect::Anthropic { 3 } else { 4 }
    );
    trial.output.stderr_has("the prompt alone");
}

fn logprobs_cover_the_label_alone(dialect: Dialect) {
    let trial = Trial::run(dialect, 1, "--logprobs", |_| {
        Response::label("NOUN").logprobs(-0.25)
    });
    let logprob = trial.column("labelLogProb")[0].parse::<f64>().ok();
    assert_eq!(logprob, (dialect != Dialect::Anthropic).then_some(-0.25));
    assert_eq!(
        trial.output.stderr.contains("--logprobs cannot be sent"),
        dialect == Dialect::Anthropic
    );
}

#[test]
fn a_responses_only_model_switches_over() {
    let trial = Trial::run(
        Dialect::Chat,
        3,
        "--max_retries 1 --reasoning_effort high",
        |call| match call.dialect {
            Dialect::Chat => Response::error(404, "This model is only supported in v1/responses."),
            _ => Response::label("NOUN"),
        },
    );
    assert_eq!(trial.column("prediction"), ["NOUN"; 3]);
    let calls = trial.endpoint.calls();
    assert_eq!(
        (
            calls.len(),
            &calls[3].body["store"],
            &calls[3].body["reasoning"]["effort"]
        ),
        (4, &json!(false), &json!("high"))
    );
}

#[test]
fn strict_mode_stops_before_any_request_for_a_control_with_no_field() {
    let trial = Trial::run(
        Dialect::Anthropic,
        1,
        "--verbosity low --strict_control_acceptance",
        |_| Response::label("NOUN"),
    );
    assert_eq!(trial.endpoint.count(), 0);
    trial
        .output
        .exits(1)
        .stderr_has("--verbosity cannot be sent");
}

#[test]
#[ignore = "reads ../shared"]
fn llama_cpps_recorded_replies_give_text_and_usage() {
    let folder = shared("local-model/replies");
    for (dialect, file, said) in [
        (
            Dialect::Chat,
            "chat_plain.json",
            "/choices/0/message/content",
        ),
        (
            Dialect::Responses,
            "responses_schema_ignored.json",
            "/output/0/content/0/text",
        ),
        (
            Dialect::Anthropic,
            "messages_anthropic.json",
            "/content/0/text",
        ),
    ] {
        let body = Scratch::new().json(folder.join(file))["response"].take();
        let said = body.pointer(said).unwrap().to_string();
        let trial = Trial::run(dialect, 1, "--max_retries 1", move |_| {
            Response::json(200, &body)
        });
        assert_eq!(trial.column("prediction"), ["unclassified"]);
        assert!(
            trial.scratch.read(trial.scratch.log_path()).contains(&said),
            "{file}"
        );
        assert!(
            trial.scratch.metrics()["token_usage_totals"]["input_tokens_total"].as_u64() > Some(0)
        );
    }
}
