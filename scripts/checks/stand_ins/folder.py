"""A folder with a stand-in for each file that the manual names."""

import csv
import gzip
import json
import os
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from openpyxl import Workbook

ROOT = Path(__file__).resolve().parents[3]
TICKETS = ROOT / "data/input/support_tickets.csv"
# The names that examples use for a finished run.
RUNS = ["out", "a", "b", "c", "small", "large", "baseline", "gpt", "claude", "OUT", "data/output/an_old_run"]

Row = dict[str, str]


def read_rows(path: Path) -> list[Row]:
    with path.open(encoding="utf-8-sig", newline="") as file:
        lines = file.readlines()
    return list(csv.DictReader(lines, delimiter=max(",;", key=lines[0].count)))


def ticket_labels() -> dict[str, str]:
    return {row["text"]: row["label"] for row in read_rows(TICKETS)}


class Folder:
    """Commands run in it with `variables` as their whole environment."""

    def __init__(self, path: Path, variables: dict[str, str]) -> None:
        self.path = path
        self.variables = variables | {"HOME": str(path)}
        self.program = str(Path(os.environ["LABELMILL"]).resolve())

    def copy(self, path: Path) -> "Folder":
        return Folder(shutil.copytree(self.path, path), self.variables)

    def run(self, *words: str, check: bool = True, piped: str = "") -> subprocess.CompletedProcess[str]:
        return subprocess.run(
            [self.program, *words],
            cwd=self.path,
            env=self.variables,
            input=piped,
            capture_output=True,
            text=True,
            timeout=300,
            check=check,
        )

    @contextmanager
    def running(self, *words: str) -> Iterator[None]:
        """Runs a server or a long job while the context lasts, from when it names its address."""
        with subprocess.Popen(
            [self.program, *words],
            cwd=self.path,
            env=self.variables,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        ) as process:
            try:
                said = ""
                while "127.0.0.1:" not in said or "[ERROR]" in said:
                    # Stop here, or the next command could go to whichever program has that port.
                    if not process.stdout or not (line := process.stdout.readline()):
                        raise RuntimeError(f"labelmill {' '.join(words)} ended:\n{said}")
                    said += line
                yield
            finally:
                process.terminate()

    def write(self, name: str, rows: list[Row]) -> None:
        """labelmill knows a table by its content, so CSV does under any name."""
        with (self.path / name).open("w", encoding="utf-8", newline="") as file:
            writer = csv.DictWriter(file, list(rows[0]))
            writer.writeheader()
            writer.writerows(rows)

    def fill(self) -> None:
        self.run("init")
        self.write_inputs()
        for seed, name in enumerate(RUNS):
            self.run(
                "--input=in.csv", f"--output={name}.csv", f"--random_seed={seed}", "--no-confusion_heatmap"
            )
        self.fill_sheets(["review", "out.csv", "--rows", "400", "--output", "sheet.xlsx"])
        (self.path / "bundles").mkdir()
        self.run("bundle", "small.csv", "--output", "bundles/small.zip")

    def write_inputs(self) -> None:
        tickets = read_rows(TICKETS)
        rows = [
            ticket
            | {"ID": f"{ticket['ID']}-{copy}", "label": "" if copy else ticket["label"]}
            | {"genre": ticket["channel"], "region": ticket["channel"]}
            | {"document": str(number % 30), "age": str(20 + number % 47)}
            for copy in range(4)
            for number, ticket in enumerate(tickets)
        ]
        self.write("in.csv", rows)
        self.write("reviews.csv", [row | {"label": ""} for row in rows])
        for name in "big.csv", "rows.csv", "gold.csv", "all.csv", "checked.csv":
            self.write(name, tickets)
        self.write("tags.tsv", [{"gold": row["label"], "tagger": "billing"} for row in tickets])
        self.write("theirs.csv", [row | {"label_prediction": "billing"} for row in tickets])
        self.write("words.csv", [{"text": "returns"}])
        self.write("posts.csv", [{"text": "A screen", "photo": "photo.png"}])
        shutil.copy(ROOT / "docs/web-app.png", self.path / "photo.png")
        write_workbook(self.path / "reviews.xlsx", [row["text"] for row in rows])
        papers = ({"ID": row["ID"], "title": row["channel"], "abstract": row["text"]} for row in tickets)
        (self.path / "papers.jsonl.gz").write_bytes(
            gzip.compress("\n".join(map(json.dumps, papers)).encode())
        )
        labels = sorted({row["label"] for row in tickets})
        (self.path / "letters").mkdir()
        for name, text in {
            "letters/first.txt": tickets[0]["text"],
            "codebook.txt": "\n".join(labels),
            "lemmas.txt": "\n".join(labels),
            "codebook.yaml": f"questions:\n  - {{name: label, type: choice, labels: {labels}}}",
        }.items():
            (self.path / name).write_text(text, encoding="utf-8")

    def fill_sheets(self, review: list[str]) -> None:
        """Stands in for the coders."""
        place = review.index("--output") + 1
        sheet = Path(review[place])
        self.run(*review[:place], "blank.csv", *review[place + 1 :])
        # A run with other labels than the tickets' is agreed with.
        said = {row["text"]: row["prediction"] for row in read_rows(self.path / review[1])}
        gold = ticket_labels() if set(said.values()) <= set(ticket_labels().values()) else said
        for blank in self.path.glob("blank*.csv"):
            rows = [row | {"truth": gold[row["text"]]} for row in read_rows(blank)]
            self.write(blank.stem.replace("blank", sheet.stem) + sheet.suffix, rows)
            blank.unlink()


def write_workbook(path: Path, texts: list[str]) -> None:
    book = Workbook()
    sheet = book.worksheets[0]
    sheet.title = "2024"
    for row in [["text", "Comment"], *([text, text] for text in texts)]:
        sheet.append(row)
    book.save(path)
