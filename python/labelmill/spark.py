"""Labels a Spark DataFrame, with a journal for each bucket of rows in a folder that all executors share."""

from __future__ import annotations

import json
import os
import time
from collections.abc import Iterator, Mapping
from importlib import import_module
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

from . import _label
from ._errors import InputError, OutputBusyError, UsageError
from ._frames import arrow_type
from ._job import Job

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from ._options import Options

_KEY, _BUCKET, _TASK = "labelmill_key", "labelmill_bucket", "labelmill_task"
#: These would count the rows of each bucket, or act each time that Spark runs a task again.
_NOT_FOR_SPARK = (
    *("limit", "sample", "shard", "max_new", "only", "replace_slot", "split", "gold"),
    *("overwrite", "if_exists", "resume", "data_root", "target_agreement", "few_shot_examples"),
)
_RATES = ("rpm", "tpm", "threads")
#: The rows that the driver reads, to check the job and to learn the columns of its result.
_SAMPLE_ROWS = 100
_BUSY_SECONDS = 1.0


def label(frame: Any, *, buckets: int | None = None, **options: Unpack[Options]) -> Any:
    """A DataFrame with the answers beside the rows of `frame`. Its first action buys them.

    The keywords are those of `labelmill.label`, but `output` is a folder that every executor can write to.
    A row's bucket follows from its `id_column` if one is named, and otherwise from its text, so no retry or
    partitioning buys a row twice. `buckets` is fixed by a folder's first run; by default it is Spark's parallelism.
    Each bucket has an equal share of `max_cost`, and each task of the rate limits.
    """
    sql, types = import_module("pyspark.sql.functions"), import_module("pyspark.sql.pandas.types")
    keywords: dict[str, Any] = {name: value for name, value in options.items() if value is not None}
    for name in keywords.keys() & _NOT_FOR_SPARK:
        if name != "few_shot_examples" or "few_shot_file" not in keywords:
            raise UsageError(f"{name} cannot apply to a Spark job as a whole; leave it out")
    if "output" not in keywords or "://" in os.fspath(keywords["output"]):
        raise UsageError("output must be a folder that the driver and every executor have mounted")
    if "model" not in keywords:
        raise UsageError("name a model: the baseline would learn from each bucket alone")
    folder = os.path.abspath(os.path.expanduser(keywords.pop("output")))
    read, results = _check(frame, keywords)
    buckets = _settle_buckets(folder, buckets, frame.sparkSession)
    # No more tasks than this exist, so their shares of a limit never add up to more than it.
    tasks = min(buckets, *(int(keywords.get(name) or buckets) for name in _RATES))
    for name in keywords.keys() & _RATES:
        keywords[name] = int(keywords[name]) // tasks
    if "max_cost" in keywords:
        keywords["max_cost"] /= buckets
    identity = [keywords["id_column"]] if keywords.get("id_column", "none") != "none" else read
    key = sql.sha2(sql.to_json(sql.struct(*(frame[name] for name in identity))), 256)
    keyed = frame.withColumn(_KEY, key).withColumn(_BUCKET, sql.pmod(sql.xxhash64(_KEY), sql.lit(buckets)))
    keyed = keyed.withColumn(_TASK, (sql.col(_BUCKET) % tasks).cast("int"))
    schema = frame.schema.fromJson(frame.schema.jsonValue())
    for name, kind in results.items():
        schema.add(name, types.from_arrow_type(arrow_type(kind)))
    keywords |= {
        "id_column": _KEY,
        "truth_column": "none",
        "progress": False,
        "no_metrics": True,
        "yes": True,
    }

    def label_task(batches: Iterator[Any]) -> Iterator[Any]:
        return _label_task(batches, folder, keywords, read, results)

    return keyed.repartitionById(tasks, _TASK).mapInArrow(label_task, schema)


def _check(frame: Any, keywords: dict[str, Any]) -> tuple[list[str], dict[str, str]]:
    """The columns that the model reads, and the type of each that it fills. Settles which those are for every bucket."""
    sample = frame.limit(_SAMPLE_ROWS).toArrow()
    with TemporaryDirectory() as scratch:
        job = Job(sample, keywords | {"output": os.path.join(scratch, "sample.csv")}, scratch)
        plan = job.plan(dry_run=True)
        read = [name for name in plan.read_columns() if name in frame.columns]
        results = {column["name"]: column["type"] for column in json.loads(plan.result_columns())}
        cost = _label.Plan(*plan.preview()).cost
    if taken := results.keys() & set(frame.columns):
        raise InputError(f"the answers need the columns {', '.join(sorted(taken))}; rename or drop yours")
    if cost != 0 and "max_cost" not in keywords and not keywords.get("yes"):
        raise UsageError(
            "a Spark job cannot stop to ask about its cost; set max_cost, or yes=True to run without one"
        )
    if len(read) == 1 and not keywords.keys() & {"template", "file_column"}:
        keywords["text_column"] = read[0]
    return read, results


def _settle_buckets(folder: str, wanted: int | None, session: Any) -> int:
    path = os.path.join(folder, "buckets.json")
    if wanted is not None and wanted < 1:
        raise UsageError("buckets must be 1 or more")
    if not os.path.exists(path):
        count = wanted or session.sparkContext.defaultParallelism
        os.makedirs(folder, exist_ok=True)
        with open(path, "x") as file:
            json.dump({"buckets": count}, file)
    with open(path) as file:
        stored = int(json.load(file)["buckets"])
    if wanted not in (None, stored):
        raise UsageError(f"{folder} has {stored} buckets; leave out buckets, or name another output")
    return stored


def _label_task(
    batches: Iterator[Any],
    folder: str,
    keywords: Mapping[str, Any],
    read: list[str],
    results: Mapping[str, str],
) -> Iterator[Any]:
    pyarrow, compute = import_module("pyarrow"), import_module("pyarrow.compute")
    received = list(batches)
    if not received:
        return
    table = pyarrow.Table.from_batches(received)
    for bucket in sorted(table[_BUCKET].unique().to_pylist()):
        rows = table.filter(compute.equal(table[_BUCKET], bucket))
        keys = rows[_KEY].to_pylist()
        # Sorted, so that the same rows make the same input whichever way they came.
        distinct = sorted({key: at for at, key in enumerate(keys)}.items())
        asked = rows.select([_KEY, *read]).take([at for _, at in distinct])
        if len(distinct) != rows.select([_KEY, *read]).group_by([_KEY, *read]).aggregate([]).num_rows:
            raise InputError("rows with different texts share an ID; name another id_column, or none")
        answers = _answers(asked, os.path.join(folder, f"bucket-{bucket:05}"), keywords, read)
        lines: dict[str, list[int]] = {}
        for line, key in enumerate(answers[_KEY]):
            lines.setdefault(key, []).append(line)
        pairs = [(row, line) for row, key in enumerate(keys) for line in lines[key]]
        labelled = rows.drop_columns([_KEY, _BUCKET, _TASK]).take([row for row, _ in pairs])
        for name, kind in results.items():
            values = answers.get(name)
            cells = [values[line] if values else None for _, line in pairs]
            if kind == "label":
                cells = [None if cell is None else str(cell) for cell in cells]
            labelled = labelled.append_column(name, pyarrow.array(cells, arrow_type(kind)))
        yield from labelled.to_batches()


def _answers(rows: Any, root: str, keywords: Mapping[str, Any], read: list[str]) -> dict[str, list[Any]]:
    if not any(cell is not None and str(cell).strip() for name in read for cell in rows[name].to_pylist()):
        return {_KEY: rows[_KEY].to_pylist()}
    options: Any = {**keywords, "data_root": root, "output": os.path.join(root, "output", "labels.csv")}
    while True:
        try:
            return _label.label(rows, **options).to_dict()
        except OutputBusyError:
            # Another attempt at this task holds the bucket, and its answers will be ours.
            time.sleep(_BUSY_SECONDS)
