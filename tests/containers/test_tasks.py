"""Tasks in containers, under real podman."""

import json
import signal
from pathlib import Path

from harbor.models.task.task import Task
from mocks import Chat, Rock, podman
from support import BASE, KEY, TOOLS, Trial, containers, model, shell, wait_until

SOLVE = "echo hello >/app/greeting.txt"


class Tasks(Trial):
    def test_oracle_scores_one_and_nop_zero(self):
        self.labelmill("validate", self.config("oracle", "oracle"))
        self.labelmill("run", "oracle.yaml")
        self.labelmill("run", self.config("nop", "nop", num_samples=2))
        rows = self.assert_answers("oracle", ["1"] * 3)
        self.assert_answers("nop", ["0"] * 6)
        self.assertEqual(
            [self.metrics("oracle")[key] for key in ("accuracy", "isolation_mode")], [1, "podman"]
        )
        self.assertEqual(self.metrics("nop")["pass_at_k"]["2"], 0)
        for row in rows:
            self.assertEqual(row["problem"], Task(self.folder / "tasks" / row["ID"]).instruction.strip())
        self.labelmill("compare", "results/oracle.csv", "results/nop.csv")
        self.labelmill("regrade", "results/oracle.csv")
        self.assertEqual(self.metrics("oracle__reward")["accuracy"], 1)

    def test_an_agent_finds_no_tests_and_its_own_reward_does_not_count(self):
        forge = 'echo 1 >/logs/verifier/reward.txt; echo {\\"reward\\":1} >/logs/verifier/reward.json'
        search = "find / -xdev -name test.sh -o -name solve.sh -o -name config.json"
        self.labelmill("run", self.config("cheat", shell(f"{search}; {forge}")))
        said = {row["explanation"] for row in self.assert_answers("cheat", ["0"] * 3)}
        self.assertEqual(said, {"It said nothing."})
        for run_id, deed in [
            ("stay", forge),
            ("clear", f"rm -r /logs/verifier; mkdir /logs/verifier; {forge}"),
        ]:
            lingering = shell(f"while :; do {deed}; sleep 0.01; done >/dev/null 2>&1 &")
            self.labelmill("run", self.config(run_id, lingering, ["greeting"]))
            self.assertEqual(self.rows(run_id)[0]["correct"], "false")
        self.assert_answers("stay", ["0"])
        mounted = self.config(
            "mount", shell("true"), sandbox={"config": {"mounts": ["tasks/greeting/tests"]}}
        )
        self.assertIn("must not see", self.labelmill("run", mounted, code=1))

    def test_a_swe_run_writes_predictions(self):
        self.labelmill("run", self.config("swe", "oracle", ["demo__mean-1"], benchmark="swe_bench"))
        prediction = json.loads(self.read("results/swe/predictions.jsonl"))
        patch = prediction.pop("model_patch")
        self.assertEqual(prediction, {"instance_id": "Demo__mean-1", "model_name_or_path": "oracle"})
        self.assertIn("+echo $((sum / $#))\n", patch)
        self.assertNotIn("untracked", patch)

    def test_limits_hold_and_work_done_in_time_counts(self):
        self.edit("tasks/greeting/task.toml", "timeout_sec = 120", "timeout_sec = 5")
        limits = (
            "cat /sys/fs/cgroup/memory.max /sys/fs/cgroup/memory/memory.limit_in_bytes; ls /sys/class/net"
        )
        self.labelmill("run", self.config("slow", shell(f"{limits}; {SOLVE}; sleep 100"), ["greeting"]))
        said = self.assert_answers("slow", ["1"])[0]["explanation"]
        self.assertEqual(said, f"{2048 << 20}\nlo\nIt ran out of time.")

    def test_a_failed_build_is_an_error_that_the_next_run_mends(self):
        self.edit("tasks/greeting/environment/Dockerfile", "WORKDIR", "RUN false\nWORKDIR")
        config = self.config("built", "oracle", ["greeting", "web-server"])
        self.assertIn("pull or build 1 image", self.labelmill("validate", config))
        self.labelmill("run", config)
        self.assertIn(
            "cannot build", self.assert_answers("built", ["unclassified", "1"])[0]["validatorReason"]
        )
        self.assertEqual(self.metrics("built")["answered_only"]["accuracy"], 1)
        self.edit("tasks/greeting/environment/Dockerfile", "RUN false\n", "")
        self.labelmill("run", config)
        self.assert_answers("built", ["1", "1"])
        self.edit("tasks/greeting/task.toml", "storage_mb = 100", "storage_mb = 10000000000")
        self.assertIn("MB free", self.labelmill("validate", config, code=1))

    def test_no_container_of_ours_outlives_a_run_and_no_other_is_touched(self):
        other = podman("run", "-d", "--network=none", BASE, "sleep", "600").stdout.strip()
        self.addCleanup(podman, "rm", "--force", "--time=0", other)
        self.before = containers()
        self.write("pause/seconds", "100")
        agent = shell(f"sleep $(cat {self.folder}/pause/seconds); {SOLVE}")
        config = self.config(
            "ended", agent, ["greeting"], sandbox={"config": {"mounts": ["pause"]}}, num_samples=9, threads=1
        )
        for signals in [[signal.SIGINT, signal.SIGINT], [signal.SIGKILL]]:
            run = self.start("run", config)
            wait_until(lambda: containers() - self.before)
            wait_until(lambda: b"sleep 100" in podman("top", *containers() - self.before).stdout)
            self.assertIn("running", self.labelmill("status", "results/ended.csv").lower())
            for each in signals:
                run.send_signal(each)
                containers()
            run.communicate()
            wait_until(lambda: containers() == self.before)
        self.write("pause/seconds", "3")
        run = self.start("run", config)
        wait_until(lambda: containers() - self.before)
        self.labelmill("cancel", "results/ended.csv")
        run.communicate()
        self.assertEqual(run.returncode, 130)
        self.assertEqual({row["prediction"] for row in self.rows("ended")}, {"1"})


class Agents(Trial):
    def test_the_shell_loop_buys_each_step_once_and_stops_at_the_budget(self):
        with Chat(
            ["echo hel >/tmp/part; echo seen; exit 3", "echo $(cat /tmp/part)lo >greeting.txt"]
        ) as chat:
            agent = model("direct_llm", chat, price="0,1000", max_tokens=10)
            config = self.config("loop", agent, ["greeting"])
            self.assertIn("stopped at the budget", self.labelmill("run", config, "--max_cost", "0.025"))
            self.assertEqual(len(chat.requests), 2)
            self.labelmill("run", config, "--max_cost", "1")
            self.assertEqual(len(chat.requests), 3)
            self.assertIn("seen\n\n[exit code 3]", chat.requests[2]["messages"][-1]["content"])
            self.assertEqual(self.assert_answers("loop", ["1"])[0]["totalTokens"], "330")
            self.assertAlmostEqual(self.metrics("loop")["cost"]["usd"], 0.03)
            self.labelmill("run", self.config("short", model("direct_llm", chat, max_steps=1), ["greeting"]))
            self.assertEqual(
                self.assert_answers("short", ["0"])[0]["explanation"], "It reached --max_steps 1."
            )

    def solves(self, name, *mounts):
        self.edit("tasks/greeting/task.toml", "timeout_sec = 120", "timeout_sec = 500")
        sandbox = {
            "name": "podman",
            "config": {"network": True, "mounts": [str(TOOLS / mount) for mount in mounts]},
        }
        with Chat([SOLVE]) as chat:
            self.labelmill(
                "run", self.config(name, model(name, chat), ["greeting"], sandbox=sandbox, max_retries=1)
            )
        row = self.assert_answers(name, ["1"])[0]
        self.assertEqual((row["explanation"], row["totalTokens"]), ("Done.", str(110 * len(chat.requests))))
        self.assertEqual(
            {(sent["model"], sent["key"]) for sent in chat.requests}, {("scripted", f"Bearer {KEY}")}
        )
        self.assertTrue(json.loads(self.read(f"results/{name}/artifacts/greeting/0.trajectory.json")))
        for file in filter(Path.is_file, self.folder.glob("results/**/*")):
            self.assertNotIn(KEY.encode(), file.read_bytes())

    def test_opencode_solves_a_task(self):
        self.solves("opencode", "harnesses/node_modules/opencode-linux-x64")

    def test_openclaw_solves_a_task(self):
        self.solves("openclaw", "node", "harnesses", "harnesses/node_modules/.bin")

    def test_opencode_answers_a_problem_in_bubblewrap(self):
        self.variables["PATH"] += f":{TOOLS}/harnesses/node_modules/opencode-linux-x64/bin"
        self.write("sums.csv", "problem,answer\nWhat is 6 times 7?,42\n")
        with Chat([], last="It is \\boxed{42}.") as chat:
            flags = f"--input sums.csv --output results/sum.csv --scorer numeric --base_url {chat.url}/v1"
            harness = "--agent opencode --model scripted --sandbox bubblewrap --sandbox_network"
            self.labelmill(*flags.split(), *harness.split(), "--max_retries", "1")
        self.assert_answers("sum", ["42"])


class Sandboxes(Trial):
    def answers(self, script, problems, sandbox, **settings):
        self.write("gold.csv", "problem,answer\n" + "".join(f"{problem},done\n" for problem in problems))
        self.write("tools/agent.sh", script)
        agent = {
            "name": "command",
            "config": {"command": ["sh", "tools/agent.sh"], "env": ["OPENAI_API_KEY"]},
        }
        config = {
            "run_id": "box",
            "agent": agent,
            "sandbox": {"name": sandbox, "config": {"image": BASE, **settings}},
        }
        self.write(
            "box.yaml", json.dumps({**config, "input": "gold.csv", "problems": True, "max_retries": 1})
        )
        self.labelmill("run", "box.yaml", "--overwrite")
        return [row["prediction"] for row in self.rows("box")]

    def test_podman_keeps_a_harness_from_the_gold_the_disk_and_the_network(self):
        with Chat([]) as chat:
            probe = f"""cat {self.folder}/gold.csv >&2 && found="$found read"
                touch {self.folder}/outside.txt; touch /outside.txt && found="$found write"
                wget -qO- {chat.url}/models >&2 && found="$found connect"
                echo made >made.txt; echo "{{\\"answer\\": \\"${{found:-nothing}}\\"}}" """
            self.assertEqual(self.answers(probe, ["reach"], "podman"), ["nothing"])
            self.assertEqual(self.answers(probe, ["reach"], "podman", network=True), ["connect"])
        self.assertEqual(self.read("results/box/artifacts/1/0/made.txt"), "made\n")
        self.assertFalse((self.folder / "outside.txt").exists())
        self.assertIn("is up", self.labelmill("doctor"))

    def test_podman_holds_a_harness_to_its_memory_and_processes(self):
        greedy = """set -e; hold() { { head -c "$1"m /dev/zero; sleep 3; } | tail -c "$1"m >/dev/null; }
            case $(cat) in
              *modest*) hold 40;;
              *one*) hold 150;;
              *sum*) for _ in 1 2 3; do hold 50 & all="$all $!"; done; for id in $all; do wait "$id"; done;;
              *many*) for _ in $(seq 40); do sleep 3 & done; wait;;
            esac; echo '{"answer": "done"}'"""
        answers = self.answers(
            greedy, ["modest", "one", "sum", "many"], "podman", memory_mb=100, processes=24
        )
        self.assertEqual(answers, ["done"] + ["unclassified"] * 3)

    def test_rock_runs_a_harness_and_a_task(self):
        with Rock() as rock:
            self.variables["ROCK_BASE_URL"] = rock.url
            self.assertIn(f"is up ({rock.url}/)", self.labelmill("doctor"))
            script = """grep -q "it's here" && echo "{\\"answer\\": \\"${#OPENAI_API_KEY}\\"}" """
            self.assertEqual(self.answers(script, ["it's here"], "rock", network=True), [str(len(KEY))])
            self.assertNotIn(KEY, str([request for action, request in rock.requests if action == "execute"]))
            self.labelmill("run", self.config("far", "oracle", ["web-server"], sandbox="rock"))
            self.assert_answers("far", ["1"])
            unbuilt = self.config("unbuilt", "oracle", sandbox="rock")
            self.assertIn("ROCK builds none", self.labelmill("validate", unbuilt, code=1))
        self.assertIn("rock admin start", self.labelmill("validate", "far.yaml", code=1))
