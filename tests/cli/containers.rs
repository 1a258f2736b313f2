//! What is said of tasks in containers before any starts. `scripts/checks/containers` runs them.

use crate::support::Scratch;

#[test]
fn a_config_that_cannot_work_says_what_to_do() {
    let scratch = Scratch::new();
    scratch.write("tasks/one/task.toml", "[environment]\nmemory = \"2G\"\n");
    scratch.write("tasks/one/instruction.md", "Do it.");
    scratch.write("broken/one/task.toml", "[environment]\nmemory = \"much\"\n");
    let (tasks, sum) = (
        "{name: harbor, config: {path: tasks}}",
        "{name: custom, config: {problems: [{problem: p, answer: 1}]}}",
    );
    for (agent, benchmark, more, advice) in [
        (
            "nop",
            "terminal_bench2",
            "",
            "harbor datasets download terminal-bench@2.0",
        ),
        ("nop", "swebench_pro_os", "", "no copy of SWE-bench Pro"),
        (
            "nop",
            "{name: swe_bench, config: {split: test}}",
            "",
            "read from a folder",
        ),
        (
            "nop",
            "{name: harbor, config: {path: tasks, exclude: onee}}",
            "",
            "did you mean one?",
        ),
        (
            "nop",
            "{name: harbor, config: {path: broken}}",
            "",
            "task.toml: much is no size",
        ),
        ("nop", tasks, "sandbox: bubblewrap", "need their images"),
        ("nop", tasks, "max_steps: 3", "is for direct_llm"),
        ("direct_llm", tasks, "batch_api: true", "step by step"),
        ("oracle", sum, "", "for tasks in containers"),
        ("opencode", sum, "model: m", "such as bubblewrap"),
        (
            "opencode",
            sum,
            "model: m\nsandbox: bubblewrap",
            "could not reach its model",
        ),
    ] {
        let config = format!("run_id: r\nagent: {agent}\nbenchmark: {benchmark}\n{more}");
        scratch.write("c.yaml", config);
        scratch.run(["run", "c.yaml"]).exits(1).stderr_has(advice);
        assert!(!scratch.exists("results/r.csv"));
    }
}
