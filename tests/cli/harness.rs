//! The `command` agent, without a sandbox.
#![cfg(unix)]

use labelmill_endpoint::{Endpoint, Response, wait_until};
use rustix::process::{Pid, Signal, test_kill_process};
use serde_json::{Value, json};

use crate::experiments::field;
use crate::support::{Scratch, span_table};

pub const KEY: &str = "sk-canary-0123456789abcdef";

/// A config with two problems, whose agent has `settings`, and `rest` at its end.
pub fn config(settings: &str, rest: &str) -> String {
    let problems = "[{id: p1, problem: 'Six sevens; $HOME {model}', answer: 4242}, {id: ../P 2, problem: Two, answer: 7}]";
    format!(
        "run_id: h\nretry_delay: 0\nagent: {{name: command, config: {{{settings}}}}}\n\
         benchmark: {{name: custom, config: {{problems: {problems}}}}}\n{rest}\n"
    )
}

fn with_agent(script: &str, settings: &str, rest: &str) -> Scratch {
    let scratch = Scratch::new();
    scratch.write("study/agent.sh", script);
    scratch.write(
        "study/c.yaml",
        config(
            &format!("command: [sh, agent.sh, '{{problem}}', '{{model}}'], model: m1, {settings}"),
            rest,
        ),
    );
    scratch
}

#[test]
fn a_harness_gets_the_problem_and_a_folder_but_no_gold_and_no_keys() {
    let script = r#"ls > before; cat > input; printf '%s\n' "$@" > words; env > env; echo "$GRANTED_KEY" >&2
echo thinking; echo '{"answer": 4242, "usage": {"prompt_tokens": 5, "completion_tokens": 2}, "trajectory": [{"step": 1}]}'"#;
    let mut scratch = with_agent(script, "env: [GRANTED_KEY]", "num_samples: 2");
    scratch.env("OPENAI_API_KEY", "sk-other-0123456789");
    scratch
        .run(["run", "study/c.yaml"])
        .exits(1)
        .stderr_has("GRANTED_KEY, which is not set");
    scratch.write(".env", format!("GRANTED_KEY={KEY}"));
    scratch
        .run(["run", "study/c.yaml"])
        .success()
        .stderr_has("with no sandbox");

    let read = |name: &str| scratch.read(format!("results/h/artifacts/p1/{name}"));
    assert_eq!(read("1/input"), "");
    assert_eq!(
        (&*read("1/words"), &*read("1/before")),
        ("Six sevens; $HOME {model}\nm1\n", "before\n")
    );
    assert!(read("1/env").contains(KEY) && !read("1/env").contains("sk-other"));
    assert_eq!(read("1.stderr.txt"), "***\n");
    assert!(
        read("1.trajectory.json").contains("step") && !scratch.read("results/h.log").contains(KEY)
    );
    scratch.find("results/h/artifacts/___P_2~", "/0/input");
    assert_eq!(
        field(&scratch, "h", "correct"),
        json!([true, true, false, false])
    );
    let metrics = scratch.json("results/h__metrics.json");
    assert_eq!(
        (
            &metrics["isolation_mode"],
            &metrics["token_usage_totals"]["input_tokens_total"]
        ),
        (&json!("none"), &json!(20))
    );
    scratch
        .run(["run", "study/c.yaml"])
        .success()
        .stderr_has("Nothing is left");
    scratch
        .run(["run", "study/c.yaml", "-o", "agent.config.command=[echo]"])
        .exits(1)
        .stderr_has("agent_command");
}

#[test]
fn a_command_without_the_problem_reads_it_from_standard_input() {
    let scratch = with_agent("", "", "");
    let command = "agent.config.command=[sh, -c, 'cat > input; echo 7']";
    scratch
        .run(["run", "study/c.yaml", "-o", command])
        .success();
    let input: Value = scratch.json("results/h/artifacts/p1/0/input");
    assert_eq!(
        input,
        json!({"id": "p1", "sample_index": 0, "problem": "Six sevens; $HOME {model}"})
    );
}

#[test]
fn plain_text_is_an_answer_and_compare_takes_it() {
    let scratch = with_agent(r"printf '%s\n' 'It is \boxed{7}.' 'Done.'", "", "");
    scratch.run(["run", "study/c.yaml"]).success();
    assert_eq!(field(&scratch, "h", "predicted"), json!(["7", "7"]));
    let endpoint = Endpoint::start(|_| Response::text("\\boxed{1}"));
    scratch.write(
        "d.yaml",
        config("", "").replace("name: command", "name: direct_llm"),
    );
    scratch
        .run_against(&endpoint, ["run", "d.yaml", "-o", "run_id=direct"])
        .success();
    scratch
        .run(["compare", "results/direct.csv", "results/h.csv"])
        .success()
        .stdout_has("0.500");
}

#[test]
fn a_harness_labels_spans_too() {
    let scratch = Scratch::new();
    scratch.write("in.csv", span_table(2));
    scratch.write(
        "a.sh",
        r#"grep -q 'the ⟦word1⟧ is' && echo '{"answer": "NOUN", "confidence": 0.8}' || echo ADJ"#,
    );
    scratch
        .run([
            "--input",
            "in.csv",
            "--output",
            "o.csv",
            "--agent_command",
            "sh a.sh",
            "--label_set",
            "truth",
        ])
        .success();
    assert_eq!(
        scratch.column("o.csv", "prediction"),
        ["NOUN", "unclassified"]
    );
    assert_eq!(scratch.column("o.csv", "confidence")[0], "0.8000");
    assert_eq!(
        scratch.column("o.csv", "validatorStatus")[1],
        "accepted_after_invalid_label"
    );
}

fn wait_for_end(scratch: &Scratch, file: &str) {
    let id = scratch.read(file).trim().parse().unwrap();
    // Where nobody reaps orphans, one that has ended stays listed.
    let is_zombie = || {
        std::fs::read_to_string(format!("/proc/{id}/stat")).is_ok_and(|stat| stat.contains(") Z"))
    };
    wait_until("the helper's end", || {
        test_kill_process(Pid::from_raw(id).unwrap()).is_err() || is_zombie()
    });
}

#[test]
fn a_timeout_ends_the_whole_group_and_scores_zero() {
    let scratch = with_agent(
        "sleep 200 & echo $! > helper; echo 4242; wait",
        "timeout: 2",
        "",
    );
    scratch.run(["run", "study/c.yaml"]).success();
    wait_for_end(&scratch, "results/h/artifacts/p1/0/helper");
    assert_eq!(
        scratch.column("results/h.csv", "validatorStatus"),
        ["accepted_after_agent_timeout"; 2]
    );
    assert_eq!(field(&scratch, "h", "score"), json!([0.0, 0.0]));
    assert_eq!(
        scratch.json("results/h__metrics.json")["answered_only"]["total_examples"],
        2
    );
    scratch
        .run(["run", "study/c.yaml"])
        .success()
        .stderr_has("Nothing is left");
    assert!(!scratch.exists("results/h/artifacts/p1/0.earlier-1"));
}

#[test]
fn no_helper_outlives_an_answer_or_a_second_interrupt() {
    let scratch = with_agent("sleep 200 & echo $! > helper; echo 7", "", "");
    scratch.run(["run", "study/c.yaml"]).success();
    wait_for_end(&scratch, "results/h/artifacts/p1/0/helper");

    scratch.write(
        "study/agent.sh",
        "sleep 200 & echo $! > new; mv new helper; wait",
    );
    let run = scratch.spawn(["run", "study/c.yaml", "-o", "run_id=i"]);
    wait_until("the helper", || {
        scratch.exists("results/i/artifacts/p1/0/helper")
    });
    run.signal(Signal::INT);
    run.wait_for_stderr("Ctrl-C again");
    run.signal(Signal::INT);
    run.wait().exits(130);
    wait_for_end(&scratch, "results/i/artifacts/p1/0/helper");
}

#[test]
fn a_crash_is_an_error_and_is_tried_again() {
    let scratch = with_agent(
        "touch tried; [ \"$1\" = Two ] && { echo 'out of tools' >&2; exit 3; }; echo 4242",
        "max_retries: 2",
        "",
    );
    scratch.run(["run", "study/c.yaml"]).success();
    assert_eq!(field(&scratch, "h", "score"), json!([1.0, null]));
    assert!(scratch.column("results/h.csv", "validatorReason")[1].contains("3): out of tools"));
    scratch.find("results/h/artifacts/", "0.earlier-1/tried");
    scratch.write("study/agent.sh", "echo 7");
    scratch.run(["run", "study/c.yaml"]).success();
    assert_eq!(field(&scratch, "h", "score"), json!([1.0, 1.0]));

    scratch.write("in.csv", span_table(200));
    scratch
        .run(["--input", "in.csv", "--agent_command", "false"])
        .exits(1)
        .stderr_has("the first 10 tasks all failed");
}

#[test]
fn a_command_scorer_is_handed_the_folder_on_regrade_too() {
    let scorer = "scorer: {name: command, config: {command: [sh, grade.sh]}}";
    let scratch = with_agent("echo \"$1\" > made; echo done", "", scorer);
    let grade = |word| {
        format!(
            r#"cd "$(sed 's/.*"artifacts":"\(.*\)".*/\1/')" || exit; grep -q {word} made && echo 1 || echo 0"#
        )
    };
    scratch.write("grade.sh", grade("Six"));
    scratch.run(["run", "study/c.yaml"]).success();
    assert_eq!(field(&scratch, "h", "correct"), json!([true, false]));
    scratch.write("grade.sh", grade("Two"));
    scratch.run(["regrade", "results/h.csv"]).success();
    scratch
        .run(["regrade", "results/h__command.csv", "--output", "again.csv"])
        .success();
    for result in ["results/h__command.csv", "again.csv"] {
        assert_eq!(scratch.column(result, "correct"), ["false", "true"]);
    }
    scratch
        .run(["bundle", "results/h.csv", "--output", "b"])
        .success();
    scratch
        .run(["regrade", "b/h.csv", "--output", "theirs.csv"])
        .exits(2)
        .stderr_has("in a bundle");
    scratch
        .run([
            "regrade",
            "b/h.csv",
            "--output",
            "theirs.csv",
            "--scorer",
            "command",
            "--scorer_command",
            "sh grade.sh",
        ])
        .success();
    assert_eq!(scratch.column("theirs.csv", "correct"), ["false", "true"]);
    scratch.run(["verify", "b", "--full"]).success();
    assert!(scratch.exists("b/h/artifacts/p1/0/made") && scratch.exists("b/h__tasks.csv"));
}

#[test]
fn what_cannot_work_is_refused_before_any_task() {
    let mut scratch = Scratch::new();
    scratch.env("OPENAI_API_KEY", KEY);
    scratch.write(
        "c.yaml",
        config("command: [sh, '{model}', '{base_url}']", ""),
    );
    scratch
        .run(["validate", "c.yaml"])
        .success()
        .stderr_has("no --base_url");
    let code = "scorer: {name: command, config: {command: [sh], executes_code: true}}";
    for (settings, rest, why) in [
        ("", "", "needs agent.config.command"),
        (
            "command: [no-such-agent]",
            "",
            "no program called no-such-agent",
        ),
        ("command: [sh, '{model}']", "", "no model is named"),
        (
            &*format!("command: [sh, {KEY}]"),
            "",
            "the value of OPENAI_API_KEY",
        ),
        (
            "command: [sh]",
            "sandbox: {name: rock, config: {admin_base_url: x, image: i}}",
            "ROCK",
        ),
        ("command: [sh]", "sandbox: docker", "image"),
        (
            "command: [sh]",
            "strict_isolation: true",
            "no sandbox is named",
        ),
        ("command: [sh]", code, "needs a sandbox"),
        (
            "command: [sh]",
            "acknowledge_code_execution: true",
            "on the command line",
        ),
    ] {
        scratch.write("c.yaml", config(settings, rest));
        scratch
            .run(["run", "c.yaml"])
            .exits(1)
            .stderr_has(why)
            .lacks(KEY);
        assert!(!scratch.exists("results/h.csv"), "{why}");
    }
}
