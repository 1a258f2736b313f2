"""A scratch folder with a copy of the tasks, in which labelmill is run."""

import csv
import json
import os
import shutil
import subprocess
import tempfile
import time
import unittest
from pathlib import Path

from mocks import podman

BASE = "localhost/labelmill-base"
KEY = "sk-scripted-0123456789abcdef"
TOOLS = Path(os.environ["TOOLS"])


def containers():
    return set(podman("ps", "--all", "--quiet").stdout.split())


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.2)


class Trial(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        shutil.copytree(Path(__file__).parent / "tasks", self.folder / "tasks")
        self.before = containers()
        self.variables = {name: value for name, value in os.environ.items() if not name.startswith("OPENAI_")}
        self.variables["OPENAI_API_KEY"] = KEY
        self.variables["DOCKER_HOST"] = f"unix://{self.folder}/docker.sock"

    def tearDown(self):
        self.assertEqual(containers(), self.before)

    def write(self, name, text):
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / name).write_text(text)

    def read(self, name):
        return (self.folder / name).read_text()

    def edit(self, name, old, new):
        self.write(name, self.read(name).replace(old, new))

    def config(self, run_id, agent, only=(), benchmark="harbor", **more):
        tasks = {"name": benchmark, "config": {"path": "tasks", "task_ids": list(only)}}
        self.write(
            f"{run_id}.yaml", json.dumps({"run_id": run_id, "agent": agent, "benchmark": tasks, **more})
        )
        return f"{run_id}.yaml"

    def start(self, *words):
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "stdin": subprocess.DEVNULL}
        command = [os.environ["LABELMILL"], *words]
        return subprocess.Popen(command, cwd=self.folder, env=self.variables, text=True, **options)

    def labelmill(self, *words, code=0):
        process = self.start(*words)
        said = process.communicate()[0]
        self.assertEqual(process.returncode, code, said)
        return said

    def rows(self, run_id):
        with open(self.folder / f"results/{run_id}.csv", encoding="utf-8-sig") as table:
            delimiter = ";" if ";" in table.readline() else ","
            table.seek(0)
            return list(csv.DictReader(table, delimiter=delimiter))

    def assert_answers(self, run_id, expected):
        rows = self.rows(run_id)
        self.assertEqual([row["prediction"] for row in rows], expected, rows)
        return rows

    def metrics(self, run_id):
        return json.loads(self.read(f"results/{run_id}__metrics.json"))


def shell(script, **more):
    return {"name": "command", "config": {"command": ["sh", "-c", script], **more}}


def model(name, chat, **more):
    return {"name": name, "config": {"model": "scripted", "api_base": f"{chat.url}/v1", **more}}
