"""The programs under measurement, their inputs, and what a run of one costs."""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

COMPACT = ("--prompt_layout", "compact", "--prompt_log_detail", "compact")


@dataclass
class Cost:
    seconds: float
    cpu: float
    megabytes: float


@dataclass
class Endpoint:
    """The counts are known once it has stopped."""

    url: str
    accepted: int = 0
    refused: int = 0


@dataclass
class Rig:
    binaries: Path
    folder: Path
    quick: bool
    rounds: int
    #: The CA of the endpoint that is running, and the most open files that a program gets.
    variables: dict[str, str] = field(default_factory=dict)
    open_files: int | None = None

    @property
    def root(self) -> Path:
        return self.folder / "data"

    @property
    def output(self) -> Path:
        return self.root / "output" / "run.csv"

    def size(self, rows: int) -> int:
        return max(100, rows // 1000) if self.quick else rows

    def in_turn(self, programs: Mapping[str, Callable[[], Cost]]) -> dict[str, list[Cost]]:
        """Runs them one after another in each round, so that a slow spell hits all alike."""
        rounds = [{name: program() for name, program in programs.items()} for _ in range(self.rounds)]
        return {name: [costs[name] for costs in rounds] for name in programs}

    def endpoint(
        self, delay_ms: int = 0, rate: int = 0, stall_ms: int = 0, reply: str = "", http2: bool = False
    ) -> AbstractContextManager[Endpoint]:
        variables = ({"REPLY": reply} if reply else {}) | ({"HTTP2": "1"} if http2 else {})
        return self.serving("free_endpoint", delay_ms, rate, stall_ms, variables=variables)

    @contextmanager
    def serving(self, example: str, *words: object, variables: Mapping[str, str]) -> Iterator[Endpoint]:
        command = [str(word) for word in (self.binaries / "examples" / example, *words)]
        pipe = subprocess.PIPE
        with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True, env=variables) as process:
            assert process.stdout
            url, _, authority = process.stdout.readline().strip().partition(" ")
            self.variables = {"SSL_CERT_FILE": authority} if authority else {}
            endpoint = Endpoint(url)
            yield endpoint
            self.variables = {}
            endpoint.accepted, endpoint.refused = map(int, process.communicate()[0].split())

    def clear(self) -> None:
        shutil.rmtree(self.root, ignore_errors=True)

    def table(self, rows: int, labels: int = 16) -> Path:
        """A span task whose node is always `word`, so that one fixed reply has the right echo."""
        path = self.folder / f"rows{rows}-labels{labels}.csv"
        if not path.exists():
            with path.open("w", encoding="utf-8") as file:
                file.write("ID;leftContext;node;rightContext;info;truth\n")
                left, right = (
                    "the committee could not agree on which",
                    "should open the report, and went home",
                )
                file.writelines(f"{i};On day {i} {left};word;{right};;L{i % labels}\n" for i in range(rows))
        return path

    def label(self, url: str, table: Path, *flags: object, earlier: Path | None = None) -> Cost:
        """A new run, in a data root that is empty or a copy of `earlier`."""
        self.clear()
        if earlier:
            shutil.copytree(earlier, self.root)
        model = ("--provider", "bench", "--model", "m", "--base_url", url, "--no_auth")
        return self.labelmill("--input", table, "--output", self.output, *model, *flags)

    def labelmill(self, *flags: object) -> Cost:
        return self.run(
            self.binaries / "labelmill", *flags, "--data_root", self.root, "--no-confusion_heatmap"
        )

    def bare_loop(self, url: str, rows: int, in_flight: int) -> Cost:
        return self.run(self.binaries / "examples/bare_loop", url, rows, in_flight)

    def aiohttp(self, url: str, table: Path, in_flight: int) -> Cost:
        peer = Path(__file__).with_name("peer.py")
        return self.run(sys.executable, peer, url, table, self.folder / "peer.csv", in_flight)

    def frame(self, url: str, table: Path, in_flight: int) -> Cost:
        """The Python package that is installed. Its CPU leaves out importing pandas and reading the table."""
        self.clear()
        cost = self.run(
            sys.executable, Path(__file__).with_name("frame.py"), url, table, self.root, in_flight
        )
        return replace(cost, cpu=float((self.root / "cpu").read_text()))

    def sdk_loop(self, url: str, table: Path, in_flight: int) -> Cost:
        return self.run(sys.executable, Path(__file__).with_name("sdk_peer.py"), url, table, in_flight)

    def csv_read(self) -> Cost:
        """Python's csv module only reading the last output."""
        program = "import csv, sys\nfile = open(sys.argv[1], encoding='utf-8', newline='')\n"
        return self.run(
            sys.executable, "-c", program + "for _ in csv.reader(file, delimiter=';'): pass", self.output
        )

    def run(self, *command: object) -> Cost:
        words = [str(word) for word in command]
        if self.open_files:
            words = ["sh", "-c", f'ulimit -n {self.open_files} && exec "$@"', "sh", *words]
        with tempfile.TemporaryFile("w+") as said:
            start = time.perf_counter()
            bare = {"PATH": os.environ["PATH"]} | self.variables
            process = subprocess.Popen(words, cwd=self.folder, env=bare, stdout=said, stderr=said)
            _, status, usage = os.wait4(process.pid, 0)
            seconds = time.perf_counter() - start
            process.returncode = os.waitstatus_to_exitcode(status)
            if process.returncode:
                said.seek(0)
                sys.exit(f"{' '.join(words)} ended with {process.returncode}:\n{said.read()[-2000:]}")
        peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
        return Cost(seconds, usage.ru_utime + usage.ru_stime, peak / 1e6)
