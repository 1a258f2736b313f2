//! Every flag of dhAIBench. Each case runs with and without its flag, and the effect must show only with it.

use std::collections::BTreeSet;
use std::time::Duration;

use labelmill_endpoint::{Call, Endpoint, Response};
use serde_json::{Value, json};

use crate::support::{BINARY, Output, Running, Scratch, shared, with_rows, words};

/// Commands separated by ` ; `, a flag to add to the last of them, and how its effect shows.
type Case = (&'static str, &'static str, fn(&Trial) -> bool);

/// Short names for the commands, expanded in this order.
const COMMANDS: [(&str, &str); 7] = [
    ("GEMINI", "RUN --provider google --model gemini-2.5-flash"),
    ("VERTEX", "RUN --provider vertex --model gemini-2.5-flash"),
    (
        "CHECKED",
        "RUN --limit 1 --validator_cmd check.py --validator_args . --validator_timeout 60",
    ),
    (
        "PROBE",
        "--input in.csv --model m --threads 1 --timeout_probe",
    ),
    ("RUN", "SCORED --no_metrics"),
    ("SCORED", "CHARTED --no-confusion_heatmap"),
    (
        "CHARTED",
        "--input in.csv --output out.csv --model m --retry_delay 0",
    ),
];

#[rustfmt::skip]
const FILES: &[Case] = &[
    ("--model m --no_metrics", "--input in.csv gold.csv", |t| t.endpoint.count() == 4),
    ("--input in.csv --model m --no_metrics", "--output o.csv", |t| t.scratch.exists("o.csv")),
    ("RUN", "--labels gold.csv", |t| t.cell("truth") == "ADJ"),
    ("SCORED", "--task_name nouns", |t| t.metric("/run_config/task_name") == "nouns"),
    ("SCORED", "--task_description why", |t| t.metric("/run_config/task_description") == "why"),
    ("SCORED", "--tags a;b", |t| t.metric("/run_config/tags") == "a;b"),
    ("SCORED", "--no_metrics", |t| !t.has_file("metrics")),
    ("SCORED", "--no-metrics", |t| !t.has_file("metrics")),
    ("SCORED", "--calibration", |t| t.has_file("calibration.png")),
    ("SCORED", "--confusion_heatmap", |t| t.has_file("heatmap.png")),
    ("CHARTED", "--no-confusion_heatmap", |t| !t.has_file("heatmap.png")),
    ("RUN", "--prompt_log_detail compact", |t| !t.scratch.read("out.log").contains("\"row\":")),
    ("RUN", "--log_level ERROR", |t| t.output.stderr.is_empty()),
    ("RUN --threads 1 --flush_seconds 600 --model watching", "--flush_rows 1", |t| t.scratch.exists("seen")),
    ("RUN --threads 1 --flush_seconds 600 --model watching", "--flush_seconds 0", |t| t.scratch.exists("seen")),
];

#[rustfmt::skip]
const AGAIN: &[Case] = &[
    ("RUN --max_new 1 ; RUN", "--resume", |t| t.endpoint.count() == 3),
    ("RUN --model unsure ; RUN --resume", "--unclassified", |t| t.cell("prediction") == "NOUN"),
    ("RUN --model unsure ; RUN --resume", "--unlcassified", |t| t.cell("prediction") == "NOUN"),
    ("RUN --model unsure", "--repeat_unclassified", |t| t.cell("prediction") == "NOUN"),
    ("RUN --model unsure", "--repeat-unclassified", |t| t.cell("prediction") == "NOUN"),
    ("SCORED --top_p 0.5 ; RUN --output o.csv", "--load_params out__metrics.json", |t| t.sent("/top_p") == 0.5),
    ("SCORED --top_p 0.5 ; RUN --output o.csv", "--load-params out__metrics.json", |t| t.sent("/top_p") == 0.5),
    ("RUN ; --input out.csv --no-confusion_heatmap", "--metrics_only", |t| t.metric("/total_examples") == 3),
    ("RUN ; --input out.csv --no-confusion_heatmap", "--metrics-only", |t| t.metric("/total_examples") == 3),
];

#[rustfmt::skip]
const REQUEST: &[Case] = &[
    ("RUN", "--model other", |t| t.sent("/model") == "other"),
    ("RUN", "--provider LAB", |t| t.call().header("authorization") == Some("Bearer key-of-LAB")),
    ("RUN", "--api_key_var LAB_API_KEY", |t| t.call().header("authorization") == Some("Bearer key-of-LAB")),
    ("RUN", "--api_base_var SECOND_URL", |t| t.call().request.path.starts_with("/v2/")),
    ("RUN", "--temperature=0.25", |t| t.sent("/temperature") == 0.25),
    ("RUN", "--top_p 0.5", |t| t.sent("/top_p") == 0.5),
    ("RUN --provider lab", "--top_k 7", |t| t.sent("/top_k") == 7),
    ("RUN", "--service_tier flex", |t| t.sent("/service_tier") == "flex"),
    ("RUN", "--verbosity low", |t| t.sent("/verbosity") == "low"),
    ("RUN", "--reasoning_effort xhigh", |t| t.sent("/reasoning_effort") == "xhigh"),
    ("GEMINI", "--thinking_level low", |t| t.sent("/generationConfig/thinkingConfig/thinkingLevel").is_string()),
    ("RUN --provider anthropic", "--effort max", |t| t.sent("/output_config/effort") == "max"),
    ("RUN", "--logprobs", |t| t.sent("/logprobs") == true && !t.cell("labelLogProb").is_empty()),
    ("RUN --logprobs", "--no-logprobs", |t| t.sent("/logprobs").is_null()),
    ("RUN --model picky --verbosity low", "--strict_control_acceptance", |t| t.output.code == Some(1)),
    ("RUN", r"--system_prompt one\ntwo", |t| t.call().system.starts_with("one\ntwo")),
    ("RUN", "--system_prompt_b64 xb5sdXTDvQ==", |t| t.call().system.starts_with("žlutý")),
    ("RUN --only 3", "--few_shot_examples 1", |t| t.call().user.contains("word1")),
    ("RUN ; RUN --overwrite", "--prompt_layout compact", |t| t.call().user.len() < t.endpoint.calls()[0].user.len()),
    ("RUN", "--enable_cot", |t| t.call().body.to_string().contains("step by step")),
    ("RUN", "--no_explanation", |t| t.cell("explanation").is_empty() && !t.call().user.contains("\"explanation\"")),
];

#[rustfmt::skip]
const CACHES: &[Case] = &[
    ("RUN", "--cache_pad_target_tokens 2000", |t| t.call().system.len() > 5000),
    ("RUN", "--prompt_cache_key mine", |t| t.sent("/prompt_cache_key") == "mine"),
    ("RUN", "--openai_cache_breakpoint", |t| t.sent("/prompt_cache_options/mode") == "explicit"),
    ("RUN --openai_cache_breakpoint", "--no-openai_cache_breakpoint", |t| t.sent("/prompt_cache_options").is_null()),
    ("RUN --provider openrouter --model google/gemini-2.5-flash", "--openrouter_cache_control", |t| t.body_has("ephemeral")),
    ("RUN --provider openrouter --model google/gemini-2.5-flash --openrouter_cache_control", "--no-openrouter_cache_control",
        |t| !t.body_has("ephemeral")),
    ("RUN --provider requesty", "--requesty_auto_cache", |t| t.sent("/requesty/auto_cache") == true),
    ("RUN --provider requesty", "--no-requesty_auto_cache", |t| t.sent("/requesty/auto_cache") == false),
    ("GEMINI", "--gemini_cached_content cachedContents/mine", |t| t.requested("POST", "cachedContents/mine")),
    ("RUN", "--prompt_batch_size 3", |t| t.call().rows.len() == 3),
    ("RUN", "--prompt-batch-size 3", |t| t.call().rows.len() == 3),
    ("RUN --threads 2 --prompt_cache_key k --model writing --cache_warmup_delay_seconds 0", "--cache_warmup_delay_seconds 3",
        |t| t.seconds() >= 3.0),
    ("GEMINI", "--create_gemini_cache", |t| t.sent("/cachedContent").is_string() && t.endpoint.caches().is_empty()),
    ("GEMINI --create_gemini_cache", "--keep_gemini_cache", |t| t.endpoint.caches().len() == 1),
    ("GEMINI --create_gemini_cache", "--gemini_cache_ttl 77", |t| t.requested("POST", "\"77s\"")),
    ("GEMINI --create_gemini_cache --gemini_cache_ttl 1 --model slow --limit 1", "--no-gemini_cache_ttl_autoupdate",
        |t| !t.requested("PATCH", "ttl")),
    ("GEMINI --create_gemini_cache --gemini_cache_ttl 1 --model slow --limit 1 --no-gemini_cache_ttl_autoupdate",
        "--gemini_cache_ttl_autoupdate", |t| t.requested("PATCH", "ttl")),
];

#[rustfmt::skip]
const PACE: &[Case] = &[
    ("RUN --model mute --limit 1", "--max_retries 5", |t| t.endpoint.count() == 5),
    ("RUN --model flaky --limit 1", "--retry_delay 6", |t| t.seconds() >= 3.0),
    ("RUN", "--request_interval_ms 1800", |t| t.seconds() >= 3.0),
    ("RUN --model slow --limit 1", "--request_timeout_seconds 1", |t| t.endpoint.count() > 1),
    ("RUN --model slow --threads 1 --limit 2", "--threads 2", |t| t.endpoint.peak() == 2),
];

#[rustfmt::skip]
const VALIDATORS: &[Case] = &[
    ("RUN --validator_args . --validator_timeout 60", "--validator_cmd check.py", |t| t.cell("validatorStatus") == "accept"),
    ("CHECKED", "--validator_args ..", |t| t.scratch.exists("../env.json")),
    ("CHECKED", "--validator_timeout 0.001", |t| t.says("timed out")),
    ("CHECKED --model retry", "--validator_prompt_max_candidates 2", |t| !t.body_has("choice2")),
    ("CHECKED --model retry", "--validator_prompt_max_chars 300", |t| t.call().follow_ups[0].1.len() <= 300),
    ("CHECKED --model retry", "--validator_exhausted_policy unclassified", |t| t.cell("prediction") == "unclassified"),
    ("CHECKED", "--validator_debug", |t| t.says("\"init_ok\"")),
];

#[rustfmt::skip]
const TOOLS: &[Case] = &[
    ("--models-providers lab", "--update-models", |t| t.scratch.exists("config_models.js")),
    ("--models-providers lab", "-updatemodels", |t| t.scratch.exists("config_models.js")),
    ("--update-models --models-providers lab", "--models-output m.js", |t| t.scratch.exists("m.js")),
    ("--update-models --provider openai", "--models-providers lab", |t| t.scratch.read("config_models.js").contains("LAB_")),
    ("RUN --model flaky ; --log_level INFO", "--summarize-log-errors out.log", |t| t.says("error_attempts=3")),
    ("RUN --model flaky ; --summarize-log-errors out.log", "--summarize-log-errors-top 2", |t| !t.says("3: errors=1")),
    ("--input in.csv --model m --no_metrics --limit 1", "--timeout_probe", |t| t.has_file("timeout_probe_summary")),
    ("PROBE --timeout_probe_repeats 1", "--timeout_probe_size 1", |t| t.endpoint.asked("word2") == 0),
    ("PROBE --timeout_probe_size 1", "--timeout_probe_repeats 1", |t| !t.has_file("__r2__")),
    ("PROBE --timeout_probe_size 1", "--timeout_probe_output_dir here", |t| t.has_file("here/timeout_probe_summary")),
    ("PROBE --timeout_probe_size 1 --request_timeout_seconds 60", "--no-timeout_probe_relaxed", |t| !t.has_file("relaxed")),
    ("PROBE --timeout_probe_size 1 --request_timeout_seconds 60 --no-timeout_probe_relaxed", "--timeout_probe_relaxed",
        |t| t.has_file("relaxed")),
];

/// These need a POSIX shell, and Google's login is offered only on a terminal.
#[rustfmt::skip]
const VERTEX: &[Case] = &[
    ("VERTEX --log_level DEBUG", "--vertex_access_token_refresh_seconds 99", |t| t.says("token lasts 99 s")),
    ("TERMINAL VERTEX", "--no-vertex_auto_adc_login", |t| !t.scratch.exists("logged-in")),
    ("TERMINAL VERTEX --no-vertex_auto_adc_login", "--vertex_auto_adc_login", |t| t.scratch.exists("logged-in")),
];

#[test]
fn files() {
    walk(FILES);
}

#[test]
fn again() {
    walk(AGAIN);
}

#[test]
fn request() {
    walk(REQUEST);
}

#[test]
fn caches() {
    walk(CACHES);
}

#[test]
fn pace() {
    walk(PACE);
}

#[test]
fn validators() {
    walk(VALIDATORS);
}

#[test]
fn tools() {
    walk(TOOLS);
}

#[test]
#[cfg(unix)]
fn vertex() {
    walk(VERTEX);
}

#[test]
#[ignore = "reads ../shared"]
fn no_flag_is_left_out() {
    let specification = shared("compat.md");
    let text = std::fs::read_to_string(specification).unwrap();
    let section = text
        .split("\n## ")
        .find(|section| section.starts_with("1. Flags"))
        .unwrap();
    let mut listed = BTreeSet::new();
    for cell in section
        .lines()
        .filter_map(|line| line.strip_prefix("| `-")?.split(" | ").next())
    {
        let cell = format!("-{cell}");
        let pieces: Vec<_> = cell.split('`').chain([""]).collect();
        for pair in pieces.chunks_exact(2) {
            listed.insert(pair[0].to_owned());
            listed.extend(
                pair[1]
                    .contains('±')
                    .then(|| pair[0].replacen("--", "--no-", 1)),
            );
        }
    }
    let cases = [
        FILES, AGAIN, REQUEST, CACHES, PACE, VALIDATORS, TOOLS, VERTEX,
    ]
    .concat();
    let walked: BTreeSet<_> = cases
        .iter()
        .map(|case| case.1.split([' ', '=']).next().unwrap().to_owned())
        .collect();
    assert!(listed.len() > 70, "{listed:?}");
    assert_eq!(
        listed.difference(&walked).collect::<Vec<_>>(),
        Vec::<&String>::new()
    );
}

/// Several cases wait for seconds, so they run side by side.
fn walk(cases: &[Case]) {
    let fault = |&(commands, flag, shows): &Case| {
        let (without, with) = (
            Trial::run(commands),
            Trial::run(&format!("{commands} {flag}")),
        );
        match (shows(&without), shows(&with) && with.output.code != Some(2)) {
            (false, true) => None,
            (true, _) => Some(format!(
                "{flag} shows where it is not given\n{}",
                without.output
            )),
            (_, false) => Some(format!("{flag} has no effect\n{}", with.output)),
        }
    };
    let mut faults = Vec::new();
    for some in cases.chunks(8) {
        std::thread::scope(|scope| {
            let started: Vec<_> = some
                .iter()
                .map(|case| (case.1, scope.spawn(move || fault(case))))
                .collect();
            faults.extend(
                started
                    .into_iter()
                    .filter_map(|(flag, done)| done.join().unwrap_or(Some(flag.to_owned()))),
            );
        });
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

struct Trial {
    scratch: Scratch,
    endpoint: Endpoint,
    /// Of the last command.
    output: Output,
}

impl Trial {
    fn run(commands: &str) -> Self {
        let mut scratch = with_rows(3);
        let out = scratch.path("out.csv");
        let endpoint = Endpoint::start(move |call| answer(call, &out));
        scratch.write("gold.csv", "ID;node;truth\n1;word1;ADJ\n");
        scratch.write(
            "check.py",
            include_str!("../../validators/tests/scripted.py"),
        );
        for provider in [
            "OPENAI",
            "ANTHROPIC",
            "GOOGLE",
            "OPENROUTER",
            "REQUESTY",
            "LAB",
        ] {
            scratch.env(&format!("{provider}_BASE_URL"), endpoint.url());
            scratch.env(&format!("{provider}_API_KEY"), format!("key-of-{provider}"));
        }
        scratch.env("SECOND_URL", endpoint.origin() + "/v2");
        scratch.env(
            "VERTEX_BASE_URL",
            endpoint.origin() + "/v1/projects/p/locations/l",
        );
        scratch.env(
            "VERTEX_ACCESS_TOKEN_COMMAND",
            "test ! -f on-terminal -o -f logged-in && echo stand-in-token",
        );
        scratch.env("VERTEX_ADC_LOGIN_COMMAND", "touch logged-in");

        let commands = COMMANDS
            .iter()
            .fold(commands.to_owned(), |text, (name, flags)| {
                text.replace(name, flags)
            });
        let run = |command: &str| match command.strip_prefix("TERMINAL") {
            None => scratch.run(words(command)),
            Some(command) => {
                scratch.write("on-terminal", "");
                let terminal = ["-c", "import pty, sys; pty.spawn(sys.argv[1:])", BINARY];
                Running::start(
                    scratch
                        .command("python3")
                        .args(terminal)
                        .args(words(command)),
                    Vec::new(),
                )
                .wait()
            }
        };
        let output = commands
            .split(" ; ")
            .map(run)
            .reduce(|_, last| last)
            .unwrap();
        Self {
            scratch,
            endpoint,
            output,
        }
    }

    fn call(&self) -> Call {
        self.endpoint
            .calls()
            .pop()
            .unwrap_or_else(|| panic!("nothing was asked\n{}", self.output))
    }

    fn sent(&self, pointer: &str) -> Value {
        self.call()
            .body
            .pointer(pointer)
            .cloned()
            .unwrap_or_default()
    }

    fn body_has(&self, text: &str) -> bool {
        self.call().body.to_string().contains(text)
    }

    fn requested(&self, method: &str, text: &str) -> bool {
        let requests = self.endpoint.requests();
        requests
            .iter()
            .any(|request| request.method == method && request.json().to_string().contains(text))
    }

    /// From the first call to the last.
    fn seconds(&self) -> f64 {
        (self.call().request.at - self.endpoint.calls()[0].request.at).as_secs_f64()
    }

    /// Of the first row; empty if there is none.
    fn cell(&self, column: &str) -> String {
        self.scratch
            .column("out.csv", column)
            .into_iter()
            .next()
            .unwrap_or_default()
    }

    fn metric(&self, pointer: &str) -> Value {
        let file = "out__metrics.json";
        let metrics = if self.scratch.exists(file) {
            self.scratch.json(file)
        } else {
            json!({})
        };
        metrics.pointer(pointer).cloned().unwrap_or_default()
    }

    fn has_file(&self, part: &str) -> bool {
        self.scratch.files().iter().any(|file| file.contains(part))
    }

    fn says(&self, text: &str) -> bool {
        self.output.stderr.contains(text)
    }
}

/// The model's name says how it behaves.
fn answer(call: &Call, out: &std::path::Path) -> Response {
    let noun = Response::labels(call.rows.iter().map(|_| "NOUN")).logprobs(-0.1);
    match (call.model.as_str(), call.attempt) {
        ("unsure", 1) => Response::label("unclassified"),
        ("flaky", 1) => Response::error(500, "try again"),
        ("slow", 1) => noun.delay(Duration::from_secs(2)),
        ("mute", _) => Response::text("no answer"),
        ("retry", _) => Response::label("retry"),
        ("writing", _) => noun.usage(2000, 5).cached(0, 1500),
        ("picky", _) if call.body.get("verbosity").is_some() => {
            Response::error(400, "Unsupported parameter: 'verbosity'").param("verbosity")
        }
        ("watching", _) if call.number == 3 => {
            if std::fs::read_to_string(out).is_ok_and(|rows| rows.contains("word1")) {
                std::fs::write(out.with_file_name("seen"), "").unwrap();
            }
            noun
        }
        _ => noun,
    }
}
