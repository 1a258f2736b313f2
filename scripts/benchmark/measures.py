"""Each measure yields lines of the table: what is measured, of what, the result, and a comparison."""

import json
import os
import random
import struct
import subprocess
import sys
import zlib
from collections.abc import Callable, Iterator
from dataclasses import replace
from datetime import datetime
from functools import partial
from itertools import product
from pathlib import Path
from statistics import median

from .cascade import cascade
from .rig import COMPACT, Cost, Rig
from .web import serve

Lines = Iterator[tuple[str, str, str, str]]

MILLION = 1_000_000
STEADY = (*COMPACT, "--threads", 64)


def seconds(costs: list[Cost]) -> float:
    return median(cost.seconds for cost in costs)


def ratio(costs: list[Cost], others: list[Cost], of: str = "seconds") -> float:
    """The median of the ratios within each round."""
    return median(float(getattr(a, of) / getattr(b, of)) for a, b in zip(costs, others, strict=True))


def over(http2: bool) -> str:
    return ", over TLS and HTTP/2" if http2 else ""


def race(rig: Rig, rows: int, in_flight: int, delay_ms: int, http2: bool = False) -> dict[str, list[Cost]]:
    table = rig.table(rows)
    with rig.endpoint(delay_ms, http2=http2) as endpoint:
        label = partial(rig.label, endpoint.url, table)
        programs: dict[str, Callable[[], Cost]] = {
            "bare loop": partial(rig.bare_loop, endpoint.url, rows, in_flight),
            "labelmill, compact": partial(label, *COMPACT, "--threads", in_flight),
            "labelmill, default prompt and log": partial(label, "--threads", in_flight),
            "labelmill, no flags": label,
        }
        if not http2:
            programs["aiohttp"] = partial(rig.aiohttp, endpoint.url, table, in_flight)
        costs = rig.in_turn(programs)
    if endpoint.accepted != rows * len(programs) * rig.rounds:
        sys.exit(f"{endpoint.accepted} requests were made, which is not one for each row")
    return costs


def cpu(rig: Rig, http2: bool = False) -> Lines:
    """CPU for a row with 64 in flight, journal and metrics on"""
    rows = rig.size(100_000)
    costs = race(rig, rows, 64, 0, http2)
    for name, own in costs.items():
        each = median(cost.cpu for cost in own) / rows * 1e6
        beside = f"{ratio(own, costs['bare loop'], 'cpu'):.2f} times the bare loop"
        yield f"CPU for a row, 64 in flight{over(http2)}", name, f"{each:.1f} µs", beside


def python(rig: Rig) -> Lines:
    """CPU for a row from pandas, beside the command and OpenAI's SDK; needs `maturin develop --release`"""
    rows, few = rig.size(100_000), rig.size(2_000)
    with rig.endpoint() as endpoint:
        job = (endpoint.url, rig.table(rows))
        programs: dict[str, Callable[[], Cost]] = {
            "the command": partial(rig.label, *job, "--threads", 64),
            "from pandas": partial(rig.frame, *job, 64),
            "asyncio and the SDK": partial(rig.sdk_loop, endpoint.url, rig.table(few), 64),
        }
        costs = rig.in_turn(programs)
    for name, own in costs.items():
        count = few if "SDK" in name else rows
        beside = f"{ratio(own, costs['the command'], 'cpu') * rows / count:.2f} times the command"
        yield (
            f"CPU for each of {count:,} rows",
            name,
            f"{median(cost.cpu for cost in own) / count * 1e6:.1f} µs",
            beside,
        )


def questions(rig: Rig) -> Lines:
    """CPU for a row with a codebook of five questions, beside one"""
    rows, labels = rig.size(100_000), [f"L{number}" for number in range(16)]

    def label(count: int) -> Cost:
        names, codebook = [f"q{number}" for number in range(count)], rig.folder / "codebook.yaml"
        asked = [{"name": name, "type": "choice", "labels": labels} for name in names]
        codebook.write_text(json.dumps({"questions": asked}))
        reply: dict[str, object] = dict.fromkeys(names, "L0") | {f"{name}_confidence": 0.9 for name in names}
        with rig.endpoint(reply=json.dumps(reply | {"explanation": "It names a thing."})) as endpoint:
            flags = ("--codebook", codebook, "--text_column", "leftContext", "--threads", 64)
            cost = rig.label(endpoint.url, rig.table(rows), *flags)
        if endpoint.accepted != rows:
            sys.exit(f"{endpoint.accepted} requests were made, which is not one for each row")
        return cost

    costs = rig.in_turn({"one": partial(label, 1), "five": partial(label, 5)})
    each = median(cost.cpu for cost in costs["five"]) / rows * 1e6
    yield (
        "CPU for a row",
        "five questions",
        f"{each:.1f} µs",
        f"{ratio(costs['five'], costs['one'], 'cpu'):.2f} times one",
    )


def pictures(rig: Rig) -> Lines:
    """peak memory for 10,000 rows with a picture of 1 MB, with no flags, once"""

    def chunk(kind: bytes, data: bytes) -> bytes:
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    rows, side, table = rig.size(10_000), 580, rig.folder / "pictures.csv"
    noise = b"".join(b"\0" + os.urandom(3 * side) for _ in range(side))
    chunks = {
        b"IHDR": struct.pack(">IIBBBBB", side, side, 8, 2, 0, 0, 0),
        b"IDAT": zlib.compress(noise),
        b"IEND": b"",
    }
    (rig.folder / "noise.png").write_bytes(
        b"\x89PNG\r\n\x1a\n" + b"".join(map(chunk, chunks, chunks.values()))
    )
    table.write_text("ID,photo\n" + "".join(f"{row},noise.png\n" for row in range(rows)))
    with rig.endpoint(200) as endpoint:
        cost = rig.label(endpoint.url, table, "--file_column", "photo")
    yield (
        f"Peak memory, {rows:,} pictures",
        "200 ms replies",
        f"{cost.megabytes:.0f} MB",
        f"in {cost.seconds:.0f} s",
    )


def rate(rig: Rig) -> Lines:
    """rows a second with 1,000 and 10,000 in flight at 200 ms"""
    for rows, in_flight in [(200, 50)] if rig.quick else [(50_000, 1000), (100_000, 10_000)]:
        yield from rates(rig, rows, in_flight)


def rates(rig: Rig, rows: int, in_flight: int, http2: bool = False) -> Lines:
    costs = race(rig, rows, in_flight, 200, http2)
    for name, own in costs.items():
        beside = f"{ratio(costs['bare loop'], own):.1%} of the bare loop"
        measure = f"Rate, {in_flight:,} in flight at 200 ms{over(http2)}"
        yield measure, name, f"{rows / seconds(own):,.0f} rows/s", beside


def http2(rig: Rig) -> Lines:
    """CPU for a row over TLS and HTTP/2, and the rate with 2,000 in flight under 256 open files"""
    yield from cpu(rig, http2=True)
    yield from rates(replace(rig, open_files=256), rig.size(100_000), 2000, http2=True)


def batch(rig: Rig) -> Lines:
    """peak memory of --batch_api at 105,000 rows and at four times that, once each"""
    for rows in rig.size(105_000), rig.size(420_000):
        with rig.serving("job_endpoint", variables={}) as endpoint:
            cost = rig.label(endpoint.url, rig.table(rows), "--batch_api")
        if endpoint.accepted != rows:
            sys.exit(f"{endpoint.accepted} requests were made, which is not one for each row")
        yield (
            "Peak memory of --batch_api",
            f"{rows:,} rows",
            f"{cost.megabytes:.0f} MB",
            f"in {cost.seconds:.0f} s",
        )


def log(rig: Rig) -> Lines:
    """the size of the log beside the output's, for a span task and a text task"""
    text = ("--template", "{leftContext} {node} {rightContext}")
    reply = json.dumps({"label": "L0", "explanation": "It names a thing.", "confidence": 0.9})
    for task, flags, answer in ("spans", (), ""), ("texts", text, reply):
        for detail in "standard", "full", "compact":
            with rig.endpoint(reply=answer) as endpoint:
                rig.label(
                    endpoint.url, rig.table(rows := rig.size(100_000)), *flags, "--prompt_log_detail", detail
                )
            size = (rig.root / "logs/run.log").stat().st_size
            beside = f"{size / rig.output.stat().st_size:.1f} times the output"
            yield f"Log of {task}", detail, f"{size / rows:,.0f} bytes a row", beside


def compare(rig: Rig) -> Lines:
    """peak memory of compare for two runs of a million rows, once"""
    rows, other = rig.size(MILLION), rig.folder / "other.csv"
    with rig.endpoint() as endpoint:
        rig.label(endpoint.url, rig.table(rows), *STEADY)
    with rig.output.open("rb") as file, other.open("wb") as copy:
        copy.writelines(line.replace(b";L1;L0;", b";L1;L1;") for line in file)
    cost = rig.run(rig.binaries / "labelmill", "compare", rig.output, other)
    yield (
        "Peak memory of compare",
        f"two runs of {rows:,} rows",
        f"{cost.megabytes:.0f} MB",
        f"in {cost.seconds:.1f} s",
    )


def peaks(rig: Rig, rows: int, settings: dict[str, tuple[object, ...]]) -> Lines:
    table = rig.table(rows)
    with rig.endpoint() as endpoint:
        runs = {name: partial(rig.label, endpoint.url, table, *flags) for name, flags in settings.items()}
        costs = rig.in_turn(runs)
    for name, own in costs.items():
        sizes = [cost.megabytes for cost in own]
        beside = f"at most {max(sizes):.0f} MB, in {seconds(own):.1f} s"
        yield f"Peak memory, {rows:,} rows", name, f"{median(sizes):.0f} MB", beside


def memory(rig: Rig) -> Lines:
    """peak memory for a million rows"""
    return peaks(rig, rig.size(MILLION), {"compact": STEADY, "default": ("--threads", 64), "no flags": ()})


def memory10(rig: Rig) -> Lines:
    """the same for ten million, once; it needs some 15 GB of disk"""
    return peaks(replace(rig, rounds=1), rig.size(10 * MILLION), {"compact": STEADY})


def reading(rig: Rig) -> Lines:
    """--metrics_only and --resume of a million rows, beside Python's csv module"""
    rows = rig.size(MILLION)
    for settings, flags in {"compact": STEADY, "no flags": ()}.items():
        with rig.endpoint() as endpoint:
            rig.label(endpoint.url, rig.table(rows), *flags)
            costs = rig.in_turn(
                {
                    "Python's csv": rig.csv_read,
                    "--metrics_only": partial(rig.labelmill, "--metrics_only", "--input", rig.output),
                    "--resume": partial(rig.labelmill, "--resume", "--output", rig.output, "--no_metrics"),
                }
            )
        read = costs["Python's csv"]
        for name, own in costs.items():
            beside = f"{ratio(own, read):.2f} times the read, {max(cost.megabytes for cost in own):.0f} MB"
            yield (f"Reading a run of {rows:,} rows, {settings}", name, f"{seconds(own):.2f} s", beside)


def regress(rig: Rig) -> Lines:
    """regress on a million rows with 10 covariates, beside report"""
    rows, chance, table = rig.size(MILLION), random.Random(1), rig.folder / "covariates.csv"
    names = [f"x{number}" for number in range(10)]
    with table.open("w", encoding="utf-8") as file:
        file.write(f"ID,text,{','.join(names)},truth,prediction,confidence\n")
        for row in range(rows):
            x = [chance.random() for _ in names]
            truth = chance.random() < 0.2 + 0.4 * x[0]
            gold = int(truth) if row % (rows // 500) == 0 else ""
            answer = f"{int(truth != (chance.random() < 0.1))},{chance.randint(5, 9) / 10}"
            file.write(f"{row},text {row},{','.join(f'{value:.3f}' for value in x)},{gold},{answer}\n")
    binary, formula = rig.binaries / "labelmill", f"truth ~ {' + '.join(names)}"
    fit = partial(rig.run, binary, "regress", table, "--formula", formula, "--family")
    programs: dict[str, Callable[[], Cost]] = {"report": partial(rig.run, binary, "report", table)}
    costs = rig.in_turn(programs | {family: partial(fit, family) for family in ("linear", "logit")})
    for family in ("linear", "logit"):
        own, report = costs[family], costs["report"]
        beside = f"{ratio(own, report):.1f} times report ({ratio(own, report, 'cpu'):.1f} in CPU)"
        yield f"Regression on {rows:,} rows", family, f"{seconds(own):.1f} s", beside


def start(rig: Rig) -> Lines:
    """a one-row run, beside the aiohttp script"""
    with rig.endpoint() as endpoint:
        job = (endpoint.url, rig.table(1))
        costs = rig.in_turn({"labelmill": partial(rig.label, *job), "aiohttp": partial(rig.aiohttp, *job, 1)})
    for name, own in costs.items():
        yield (
            "A one-row run",
            name,
            f"{seconds(own) * 1000:.0f} ms",
            f"{ratio(own, costs['aiohttp']):.2f} of aiohttp",
        )


def scaling(rig: Rig) -> Lines:
    """time from 100,000 rows to a million, also under hard conditions"""
    few, many = rig.size(MILLION // 10), rig.size(MILLION)
    earlier = earlier_runs(rig, 5 if rig.quick else 500)
    validator = ("--validator_cmd", Path(__file__).with_name("validator.py"))

    def label(
        rows: int, *flags: object, labels: int = 16, stall_ms: int = 0, root: Path | None = None
    ) -> Cost:
        with rig.endpoint(stall_ms=stall_ms) as endpoint:
            return rig.label(endpoint.url, rig.table(rows, labels), *STEADY, *flags, earlier=root)

    cases: dict[str, Callable[[int], Cost]] = {
        "plain": label,
        "a validator": lambda rows: label(rows, *validator),
        # 50 µs for each row is about as long as all the others take.
        "a stalled first row": lambda rows: label(rows, stall_ms=rows // 20),
        "5,000 labels": partial(label, labels=5000),
        "earlier runs in the data root": partial(label, root=earlier),
    }
    for name, case in cases.items():
        costs = rig.in_turn({"few": partial(case, few), "many": partial(case, many)})
        growth, cpu_growth = (ratio(costs["many"], costs["few"], of) for of in ("seconds", "cpu"))
        beside = f"{growth:.1f} times {few:,} rows ({cpu_growth:.1f} in CPU)"
        yield f"Time for {many:,} rows", name, f"{seconds(costs['many']):.1f} s", beside


def earlier_runs(rig: Rig, count: int) -> Path:
    """A data root with this many finished runs of small tasks."""
    rig.clear()
    with rig.endpoint() as endpoint:
        for run in range(count):
            model = ("--provider", "bench", "--model", f"m{run}", "--base_url", endpoint.url, "--no_auth")
            rig.labelmill("--input", rig.table(100 + run % 50), *model, *STEADY)
    return rig.root.rename(rig.folder / "earlier")


def pacing(rig: Rig, length: int = 30) -> Lines:
    """30-second jobs with no flags under unannounced limits, once each"""
    length = 3 if rig.quick else length
    for delay_ms, limit in product([200] if rig.quick else [200, 3000], [23, 90]):
        with rig.endpoint(delay_ms, limit) as endpoint:
            cost = rig.label(endpoint.url, rig.table(limit * length))
        refused = f"{endpoint.refused / (endpoint.accepted + endpoint.refused):.1%} refused"
        job = f"{limit} a second, {delay_ms} ms replies"
        yield (f"Pace of a {length} s job", job, f"{length / cost.seconds:.1%} of the limit", refused)


def pacing5(rig: Rig) -> Lines:
    """the same with 5-minute jobs"""
    return pacing(rig, 300)


def slow(rig: Rig) -> Lines:
    """the requests of each 10 s of a first minute, with 5 s replies and an unannounced limit of 100 a second"""
    with rig.endpoint(5000, 100) as endpoint:
        rig.label(endpoint.url, rig.table(rig.size(6500)))
    records = map(json.loads, (rig.root / "logs/run.log").read_text(encoding="utf-8").splitlines())
    answered = (record["attempts"][-1] for record in records if "attempts" in record)
    sent = sorted(datetime.fromisoformat(attempt["timestamp"][:-1]).timestamp() for attempt in answered)
    shares = (sum(start <= time - sent[0] < start + 10 for time in sent) / 1000 for start in range(0, 60, 10))
    refused = f"{endpoint.refused / (endpoint.accepted + endpoint.refused):.1%} refused"
    yield (
        "Pace of each 10 s",
        "100 a second, 5 s replies",
        ", ".join(f"{share:.0%}" for share in shares),
        refused,
    )


def embedding(rig: Rig) -> Lines:
    """all-MiniLM-L6-v2 beside onnxruntime's Python package; downloads the model in both forms"""
    from huggingface_hub import hf_hub_download, snapshot_download

    model = snapshot_download(
        "sentence-transformers/all-MiniLM-L6-v2", allow_patterns=["*.json", "model.safetensors"]
    )
    onnx = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    sentence = "my card was declined at the shop, and I would like to know why it is still pending"
    words = sentence.split()
    rows, draw = rig.size(3000), random.Random(1)
    table, vectors = rig.folder / "texts.csv", rig.folder / "vectors.f32"
    texts = (" ".join(draw.choices(words, k=draw.randint(4, 24))) for _ in range(rows))
    table.write_text("text\n" + "".join(f'"{text}"\n' for text in texts), encoding="utf-8")

    def figures(*command: object) -> list[float]:
        return [float(word) for word in subprocess.check_output([str(word) for word in command]).split()]

    peer = (sys.executable, Path(__file__).with_name("onnx_peer.py"), onnx, Path(model, "tokenizer.json"))
    ours = (rig.binaries / "examples/embed", model)
    rounds = [figures(*ours, table, vectors) + figures(*peer, table, vectors) for _ in range(rig.rounds)]
    own, theirs, cosine = (median(column) for column in zip(*rounds, strict=True))
    beside = f"onnxruntime: {rows / theirs:,.0f}; lowest cosine {cosine:.6f}"
    yield ("Texts embedded a second", f"{rows:,} short texts", f"{rows / own:,.0f}", beside)


MEASURES: dict[str, Callable[[Rig], Lines]] = {
    measure.__name__: measure
    for measure in (
        cpu,
        python,
        questions,
        pictures,
        rate,
        http2,
        log,
        memory,
        memory10,
        batch,
        compare,
        reading,
        regress,
        start,
        scaling,
        pacing,
        pacing5,
        slow,
        embedding,
        cascade,
        serve,
    )
}
