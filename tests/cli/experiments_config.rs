//! Reading configs: keys, variables and overrides.

use labelmill_endpoint::Endpoint;

use crate::experiments::{CONFIG, KEY, solver, with_config};
use crate::support::{Scratch, with_rows, words};

#[test]
fn validate_names_the_key_and_the_likely_spelling() {
    let scratch = Scratch::new();
    scratch.write("c.yaml", CONFIG);
    assert_eq!(
        scratch.run(["validate", "c.yaml"]).success().stdout,
        "Config is valid.\n"
    );
    for (right, wrong, complaint) in [
        (
            "max_concurrent",
            "max_concurent",
            "line 16: max_concurent is not a known key; did you mean max_concurrent?",
        ),
        (
            "temperature",
            "temprature",
            "agent.config.temprature is not a known key; did you mean temperature?",
        ),
        ("benchmark:", "benchmrk:", "did you mean benchmark?"),
        ("  version", "  verison", "did you mean version?"),
        (
            "answer: \"42\"",
            "anser: 42",
            "problems.0.anser is not a known key; did you mean answer?",
        ),
        (
            "sandbox: null",
            "max_tokens: 5",
            "belongs under agent.config",
        ),
        ("numeric", "numerc", "did you mean numeric?"),
        ("direct_llm", "direct-lm", "did you mean direct_llm?"),
        ("name: custom", "name: aimee", "did you mean aime?"),
        ("name: custom", "name: swe_bnch", "did you mean swe_bench?"),
        ("name: custom", "name: mmmu_por", "mmmu_pro"),
        (
            "max_concurrent: 4",
            "max_concurrent: many",
            "line 16: max_concurrent: invalid value 'many'",
        ),
        (
            "sandbox: null",
            "strict_report: perhaps",
            "strict_report must be true or false",
        ),
        ("sandbox: null", "threads: 2", "sets the same thing"),
        (
            "sandbox: null",
            "matrix: {agent.config.modle: [a]}",
            "did you mean model?",
        ),
        (
            "sandbox: null",
            "matrix: {agent.config.model: a}",
            "must be a list",
        ),
        ("id: 007", "id: p1", "the id p1"),
        ("\"42\"", "\"\\frac{1}{2}\"", "single quotes"),
        ("./results", "$NOWHERE/results", "NOWHERE"),
        (
            "numeric, config: {tolerance: 1e-6}",
            "llm_judge",
            "judge_model",
        ),
        ("sandbox: null", "sandbox: [", "not valid YAML"),
    ] {
        scratch.write("c.yaml", CONFIG.replacen(right, wrong, 1));
        scratch
            .run(["validate", "c.yaml"])
            .exits(1)
            .stderr_has("c.yaml")
            .stderr_has(complaint)
            .lacks("Config is valid");
    }
    scratch.write(
        "c.yaml",
        "benchmark: {name: table, config: {path: gone.csv}}",
    );
    scratch
        .run(["validate", "c.yaml"])
        .exits(1)
        .stderr_has("gone.csv");
    assert_eq!(scratch.files(), ["c.yaml"]);
}

#[test]
fn overrides_win_and_take_the_type_of_their_field() {
    let endpoint = Endpoint::start(solver);
    let scratch = with_config(&endpoint, CONFIG);
    let sets = [
        "run_id=a/b",
        "agent.config.model=3.10",
        "temperature=1",
        "benchmark.config.max_tasks=1",
        "agent.config.extra_body={x: [1]}",
    ];
    scratch
        .run(
            ["run", "c.yaml"]
                .into_iter()
                .chain(sets.into_iter().flat_map(|set| ["-o", set])),
        )
        .success();
    let [call] = &endpoint.calls()[..] else {
        panic!("one task was to be asked")
    };
    assert_eq!(
        (
            &*call.model,
            call.body["temperature"].as_f64(),
            call.body["x"][0].as_u64()
        ),
        ("3.10", Some(1.0), Some(1))
    );
    assert!(scratch.exists("results/a_b.jsonl"));
    scratch
        .run(["validate", "c.yaml", "-o", "num_samples=0"])
        .exits(1)
        .stderr_has("-o num_samples");
    scratch
        .run(["validate", "c.yaml", "-o", "num_samples"])
        .exits(2);
}

#[test]
fn blanks_come_from_the_environment() {
    let endpoint = Endpoint::start(solver);
    let blank =
        r#"{api_base: "", api_key: EMPTY, model: "${NOT_SET}", max_tokens: , stream: true}"#;
    let lines = CONFIG.lines().map(|line| {
        if line.contains("api_base") {
            format!("  config: {blank}")
        } else {
            line.replace("trial", "")
        }
    });
    let mut scratch = with_config(&endpoint, &lines.collect::<Vec<_>>().join("\n"));
    scratch
        .run(["run", "c.yaml"])
        .exits(1)
        .stderr_has("OPENAI_MODEL_NAME");
    scratch
        .env("OPENAI_MODEL_NAME", "from-env")
        .run(["run", "c.yaml"])
        .success()
        .stderr_has("-o run_id=");
    let call = &endpoint.calls()[0];
    assert_eq!(
        (&*call.model, call.header("authorization")),
        ("from-env", Some(&*format!("Bearer {KEY}")))
    );
    let id = scratch
        .find("results/", ".jsonl")
        .replace("results/", "")
        .replace(".jsonl", "");
    assert!(
        id.len() == 12 && id.chars().all(|c| c.is_ascii_hexdigit()),
        "{id}"
    );

    scratch
        .env("OPENAI_API_KEY", "")
        .run(["run", "c.yaml"])
        .success();
    assert_eq!(endpoint.calls()[2].header("authorization"), None);
}

#[test]
fn no_key_is_stored_however_it_is_given() {
    let endpoint = Endpoint::start(solver);
    let secret = "canary-9876543210";
    for (index, key) in ["$MINE", "sk-${MINE}", secret].into_iter().enumerate() {
        let mut scratch = with_config(&endpoint, CONFIG);
        let set = format!("agent.config.api_key={key}");
        scratch
            .env("MINE", secret)
            .run(["run", "c.yaml", "-o", &set, "--log_level", "DEBUG"])
            .success()
            .lacks(secret);
        assert!(
            endpoint.calls()[2 * index]
                .header("authorization")
                .unwrap()
                .ends_with(secret)
        );
        for file in scratch.files() {
            assert!(
                !String::from_utf8_lossy(&scratch.bytes(&file)).contains(secret),
                "{key} is in {file}"
            );
        }
    }
}

#[test]
fn a_dry_run_of_a_config_sends_and_writes_nothing() {
    let endpoint = Endpoint::start(solver);
    let scratch = with_config(&endpoint, CONFIG);
    scratch
        .run(["run", "c.yaml", "--dry_run"])
        .success()
        .stdout_has("What is 6 times 7?");
    assert_eq!((endpoint.requests().len(), scratch.files().len()), (0, 1));
}

#[test]
fn an_option_that_does_nothing_is_named() {
    let scratch = with_rows(3);
    let endpoint = Endpoint::labelling("NOUN");
    scratch.write(
        "c.yaml",
        "run_id: c\ninput: in.csv\ntask_retry_on_recoverable_only: false",
    );
    let dry = |more: &str| scratch.run_against(&endpoint, words(&format!("run --dry_run {more}")));
    dry("c.yaml")
        .success()
        .lacks("does nothing")
        .lacks("no effect");
    for (more, notice) in [
        (
            "--input in.csv --strict_isolation",
            "--strict_isolation does nothing without --sandbox",
        ),
        (
            "c.yaml -o strict_isolation=true",
            "--strict_isolation does nothing without --sandbox",
        ),
        (
            "c.yaml -o sandbox.config.memory_mb=99",
            "--sandbox_memory_mb does nothing without --sandbox",
        ),
        (
            "c.yaml -o task_retry_on_recoverable_only=true",
            "does nothing without --task_retries",
        ),
        (
            "c.yaml --acknowledge_code_execution",
            "does nothing without --scorer_command",
        ),
        (
            "c.yaml --judge_prompt Judge.",
            "--judge_prompt has no effect",
        ),
    ] {
        dry(more).success().stderr_has(notice);
    }
    dry("--input in.csv --scorer command --scorer_command grade --strict_isolation")
        .exits(2)
        .stderr_has("no sandbox is named");
    dry("--input in.csv --agent_command 'agent")
        .exits(2)
        .stderr_has("--agent_command: a quotation");
}
