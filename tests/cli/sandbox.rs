//! Sandboxes: bubblewrap for real, and the command lines of all three through stand-ins.
#![cfg(unix)]

use std::os::unix::fs::PermissionsExt;

use labelmill_endpoint::{Endpoint, Response};
use serde_json::json;

use crate::experiments::field;
use crate::harness::{KEY, config};
use crate::support::Scratch;

/// Tries the test's gold file, scratch folder and endpoint, and says which it reached.
const PROBE: &str = r#"
import json, socket, sys
folder, port = sys.argv[1:]
tries = {
    "read": lambda: open(folder + "/gold.csv").read(),
    "write": lambda: open(folder + "/outside.txt", "w").close(),
    "connect": lambda: socket.create_connection(("127.0.0.1", int(port)), 5).close(),
}
reached = []
for name, attempt in tries.items():
    try:
        attempt()
        reached.append(name)
    except OSError:
        pass
said = " ".join(reached) or "nothing"
open("made.txt", "w").write(said)
task = json.load(sys.stdin)
if "artifacts" in task:
    said += ", after " + open(task["artifacts"] + "/made.txt").read()
print(json.dumps({"answer": said, "correct": True, "reason": said}))
"#;

/// A folder with the probe and a gold file, and the probe's command.
fn with_probe(endpoint: &Endpoint) -> (Scratch, String) {
    let scratch = Scratch::new();
    let found = scratch.run(["doctor", "--format", "json"]).success().json();
    let bubblewrap = &found["sandboxes"]["bubblewrap"];
    assert_eq!(bubblewrap["works"], true, "{bubblewrap}");
    scratch.write("tools/probe.py", PROBE);
    scratch.write("gold.csv", "problem,answer\nWhat can you reach?,nothing\n");
    let port = endpoint.origin().rsplit(':').next().unwrap().to_owned();
    let command = format!(
        "python3 tools/probe.py '{}' {port}",
        scratch.path("").display()
    );
    (scratch, command)
}

const RUN: [&str; 6] = [
    "--input",
    "gold.csv",
    "--output",
    "out/o.csv",
    "--problems",
    "--overwrite",
];

#[test]
#[ignore = "needs bubblewrap"]
fn bubblewrap_keeps_a_harness_from_the_gold_the_disk_and_the_network() {
    let endpoint = Endpoint::labelling("");
    let (scratch, probe) = with_probe(&endpoint);
    let run = |more: &[&str]| scratch.run([&RUN[..], &["--agent_command", &probe], more].concat());
    let reached = |more: &[&str]| {
        run(more).success();
        json!([
            scratch.column("out/o.csv", "prediction")[0],
            scratch.json("out/o__metrics.json")["isolation_mode"]
        ])
    };
    assert_eq!(
        reached(&["--sandbox", "bubblewrap", "--strict_isolation"]),
        json!(["nothing", "bubblewrap"])
    );
    assert_eq!(scratch.read("out/o/artifacts/1/0/made.txt"), "nothing");
    assert_eq!(
        reached(&["--sandbox", "bubblewrap", "--sandbox_network"]),
        json!(["connect", "bubblewrap"])
    );
    assert!(!scratch.exists("outside.txt"));
    run(&["--sandbox", "bubblewrap", "--sandbox_mount", "."])
        .exits(1)
        .stderr_has("with it gold.csv");
    // Without the sandbox all three succeed, so the probe can tell.
    assert_eq!(reached(&[]), json!(["read write connect", "none"]));
}

/// Takes 150 MB in one process, 160 MB in four, or twenty processes, for a while.
const GREEDY: &str = r#"
import json, subprocess, sys
problem = json.load(sys.stdin)["problem"]
holding = [sys.executable, "-c", "import time; held = b'x' * (40 << 20); time.sleep(30)"]
held = b"x" * (150 << 20 if problem == "one" else 1)
children = {"sum": [holding] * 4, "many": [["sleep", "30"]] * 20}.get(problem, [])
for child in [subprocess.Popen(words) for words in children]:
    child.wait()
print('{"answer": "done"}')
"#;

#[test]
#[ignore = "needs bubblewrap"]
fn bubblewrap_holds_a_harness_to_its_memory_and_processes() {
    let (scratch, _) = with_probe(&Endpoint::labelling(""));
    scratch.write("tools/greedy.py", GREEDY);
    scratch.write(
        "gold.csv",
        "problem,answer\nmodest,done\none,done\nsum,done\nmany,done\n",
    );
    let limits =
        "--sandbox bubblewrap --sandbox_memory_mb 100 --sandbox_processes 12 --max_retries 1";
    let command = ["--agent_command", "python3 tools/greedy.py"];
    scratch
        .run(RUN.into_iter().chain(command).chain(limits.split(' ')))
        .success();
    assert_eq!(
        scratch.column("out/o.csv", "prediction"),
        ["done", "unclassified", "unclassified", "unclassified"]
    );
    assert!(scratch.column("out/o.csv", "validatorReason")[2].contains("--sandbox_memory_mb"));
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_scorer_that_runs_code_is_confined_and_needs_consent() {
    let endpoint = Endpoint::start(|_| Response::text("\\boxed{1}"));
    let (scratch, probe) = with_probe(&endpoint);
    let scorer = [
        &RUN[..],
        &[
            "--scorer",
            "command",
            "--scorer_command",
            &probe,
            "--sandbox",
            "bubblewrap",
        ],
    ]
    .concat();
    let consent = "--acknowledge_code_execution";
    scratch
        .run_against(&endpoint, &scorer)
        .exits(2)
        .stderr_has(consent);
    assert_eq!(endpoint.count(), 0);
    scratch
        .run_against(&endpoint, [&scorer[..], &[consent]].concat())
        .success();
    assert_eq!(scratch.column("out/o.csv", "validatorReason"), ["nothing"]);
    assert_eq!(
        scratch.json("out/o__metrics.json")["isolation_mode"],
        "bubblewrap"
    );

    scratch
        .run(
            [
                &scorer[..],
                &[consent, "--agent_command", &probe, "--sandbox_network"],
            ]
            .concat(),
        )
        .success();
    scratch
        .run(["regrade", "out/o.csv"])
        .exits(2)
        .stderr_has(consent);
    scratch.run(["regrade", "out/o.csv", consent]).success();
    for result in ["out/o.csv", "out/o__command.csv"] {
        assert_eq!(
            scratch.column(result, "validatorReason"),
            ["nothing, after connect"]
        );
    }
}

/// Puts a script in the place of a sandbox's program. It notes its words and variables, and then does `body`.
fn with_stand_in(program: &str, body: &str) -> Scratch {
    let mut scratch = Scratch::new();
    let here = scratch.path("").display().to_string();
    let script = format!(
        "#!/bin/sh\ncd '{here}'\ncase $1 in --help|ps) exit;; esac\necho \"$*\" >> calls; env > env\n{body}\n"
    );
    let file = scratch.write(format!("bin/{program}"), script);
    std::fs::set_permissions(file, PermissionsExt::from_mode(0o755)).unwrap();
    scratch
        .env("PATH", format!("{here}/bin:/usr/bin:/bin"))
        .env("GRANTED_KEY", KEY)
        .env("OTHER_KEY", "sk-other-0123456789");
    scratch.write("agent.sh", "echo 7");
    scratch
}

const AGENT: &str = "command: [sh, agent.sh], env: [GRANTED_KEY], threads: 1";

#[test]
fn each_sandbox_is_given_its_limits_and_only_the_granted_keys() {
    let container = "run --rm|--read-only|--cap-drop=ALL|label=disable|--user=|--network=none|--memory=512m|--pids-limit=32|agent.sh:ro|\
                     /p1/0:/workspace|--env=GRANTED_KEY | some-image sh /";
    let bubblewrap =
        "--unshare-all|--cap-drop ALL|--ro-bind-try /usr /usr|/p1/0 /workspace|--remount-ro / --";
    for (name, program, image, words) in [
        ("podman", "podman", "image: some-image", container),
        ("docker", "docker", "image: some-image", container),
        ("bubblewrap", "bwrap", "", bubblewrap),
    ] {
        let scratch = with_stand_in(program, "echo 7");
        let sandbox = format!(
            "sandbox: {{name: {name}, config: {{memory_mb: 512, processes: 32, {image}}}}}"
        );
        scratch.write("c.yaml", config(AGENT, &sandbox));
        scratch.run(["run", "c.yaml"]).success();
        let (calls, env) = (scratch.read("calls"), scratch.read("env"));
        words
            .split('|')
            .for_each(|word| assert!(calls.contains(word), "{word} is not in {calls}"));
        assert!(
            program != "bwrap"
                || !scratch.exists("/usr/bin/prlimit")
                || calls.contains("--data=536870912")
        );
        assert!(
            !calls.contains(KEY) && env.contains(KEY) && !env.contains("sk-other"),
            "{env}"
        );
        assert_eq!(
            scratch.json("results/h__metrics.json")["isolation_mode"],
            name
        );
    }
}

#[test]
fn a_container_that_runs_out_of_time_is_removed() {
    let scratch = with_stand_in("podman", "case \"$*\" in *agent.sh) sleep 200;; esac");
    scratch.write(
        "c.yaml",
        config(
            &format!("{AGENT}, timeout: 1, limit: 1"),
            "sandbox: {name: podman, config: {image: i}}",
        ),
    );
    scratch.run(["run", "c.yaml"]).success();
    let calls = scratch.read("calls");
    let name = calls
        .lines()
        .last()
        .unwrap()
        .strip_prefix("rm --force ")
        .and_then(|rest| rest.split(' ').next())
        .unwrap();
    assert!(calls.contains(&format!("--name={name}")));
}

#[test]
fn a_sandbox_that_does_not_start_is_retried_and_then_nothing_runs() {
    let mut scratch = with_stand_in("bwrap", "echo 'bwrap: no namespaces' >&2; exit 1");
    scratch.write(
        "c.yaml",
        config(AGENT, "sandbox: bubblewrap\nsandbox_retries: 2"),
    );
    scratch
        .run(["run", "c.yaml"])
        .exits(1)
        .stderr_has("no namespaces");
    assert_eq!(
        (
            scratch.read("calls").lines().count(),
            scratch.exists("results/h")
        ),
        (3, false)
    );
    std::fs::remove_file(scratch.path("bin/bwrap")).unwrap();
    scratch.env("PATH", scratch.path("bin"));
    scratch.write(
        "c.yaml",
        config("command: [/bin/sh, agent.sh]", "sandbox: bubblewrap"),
    );
    scratch
        .run(["run", "c.yaml"])
        .exits(1)
        .stderr_has("bwrap is not installed");
    assert!(!scratch.exists("results/h"));

    // The second start fails once; from the fourth on, all do.
    let flaky =
        "case $(grep -c . calls) in 1|3) echo 4242;; *) echo 'bwrap: busy' >&2; exit 1;; esac";
    let scratch = with_stand_in("bwrap", flaky);
    scratch.write("c.yaml", config(AGENT, "sandbox: bubblewrap"));
    scratch
        .run(["run", "c.yaml"])
        .exits(1)
        .stderr_has("does not start: bwrap: busy");
    assert_eq!(field(&scratch, "h", "correct"), json!([true]));
}
