"""How long the web app's server takes to answer each screen."""

import json
import subprocess
import time
import urllib.request
from collections.abc import Iterator
from statistics import median
from typing import Any

from .rig import Rig

CODED_ROWS = 50


def serve(rig: Rig) -> Iterator[tuple[str, str, str, str]]:
    """the web app's screens, and the next row to code, on a run of a million rows"""
    rows = rig.size(1_000_000)
    table = rig.folder / "uncoded.csv"
    rig.output.parent.mkdir(parents=True, exist_ok=True)
    # The output is written here and then scored, since no screen depends on how its answers were got.
    with table.open("w", encoding="utf-8") as texts, rig.output.open("w", encoding="utf-8") as answers:
        texts.write("ID;text\n")
        answers.write("ID;text;prediction;explanation;confidence;validatorStatus\n")
        for i in range(rows):
            row = f"{i};On day {i} the committee could not agree, and went home"
            texts.write(f"{row}\n")
            answers.write(f"{row};L{i % 2};It names a thing.;0.9;accept\n")
    rig.labelmill("--metrics_only", "--input", rig.output)
    command = [str(rig.binaries / "labelmill"), "serve", str(rig.folder), "--port", "0", "--no_browser"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as server:
        try:
            assert server.stdout
            link = server.stdout.readline().strip()
            for what, first, again in times(link, table.name):
                yield f"Web app, {rows:,} rows", what, first, again
        finally:
            server.kill()


def times(link: str, table: str) -> Iterator[tuple[str, str, str]]:
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def call(name: str, given: object = None) -> tuple[Any, float]:
        start = time.perf_counter()
        with opener.open(link + name, json.dumps(given).encode()) as reply:
            return json.load(reply), 1000 * (time.perf_counter() - start)

    def twice(what: str, *calls: tuple[str, object]) -> tuple[str, str, str]:
        first, again = (sum(call(name, given)[1] for name, given in calls) for _ in range(2))
        return what, f"{first:,.0f} ms", f"{again:,.0f} ms the next time"

    output, study = "data/output/run.csv", ("api/study", None)
    question = {"name": "label", "type": "choice", "labels": ["L0", "L1"]}
    call(
        "api/options", {"input": table, "provider": "local", "model": "m", "base_url": "http://127.0.0.1/v1"}
    )
    call("api/save_codebook", {"questions": [question]})
    yield twice("Data", study, ("api/table", None))
    yield twice("Codebook", study, ("api/codebook", None), ("api/table", None), ("api/trials", None))
    yield twice("Run", study, ("api/form", None), ("api/runs", None))
    yield twice("Run: the cost, filled in later", ("api/cost", None))
    yield twice("Run: the labels' counts, filled in later", ("api/counts", output))
    draw = {"output": output, "rows": CODED_ROWS + 1, "strategy": "random", "coders": ["a"], "overlap": 1}
    yield "Drawing a sample", f"{call('api/draw', draw)[1]:,.0f} ms", ""
    yield twice("Code by hand", study, ("api/round", None))
    shown, waits = call("coder/step", {"coder": "a", "step": "next"})[0], []
    for _ in range(CODED_ROWS):
        row = shown["row"]["id"]
        answer = {"round": 1, "id": row, "answer": {"cells": {"label": f"L{int(row) % 2}"}}}
        shown, wait = call("coder/step", {"coder": "a", "step": "answer", **answer})
        waits.append(wait)
    yield "The next row to code", f"{median(waits):,.0f} ms", f"{max(waits):,.0f} ms at most"
    yield twice("Results", study, ("api/round", None))
    for what, kind in [("corrected shares", "estimate"), ("accuracy", "views")]:
        query = {"kind": kind, "output": output, "round": 1}
        yield twice(f"Results: {what}, filled in later", ("api/analysis", query))
    yield twice("A label's rows", ("api/rows", {"output": output, "having": ["prediction", "L0"], "skip": 0}))
