"""On real PySpark, with two worker processes."""

import os
import signal
import sys
from collections import Counter
from pathlib import Path

import labelmill as lm
import labelmill.spark
import pytest
from pyspark.sql import SparkSession

ROWS = [(number, f"row {number % 40}{' please' * (number % 2)}") for number in range(50)] + [(50, None)]


@pytest.fixture(scope="module")
def spark():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYSPARK_PYTHON", sys.executable)
        patch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
        patch.setenv("OPENAI_API_KEY", "sk-of-the-executors")
        # Two workers, and three attempts at a task.
        with (
            SparkSession.builder.master("local[2,3]")
            .config("spark.ui.enabled", "false")
            .getOrCreate() as session
        ):
            yield session


def test_no_retry_action_or_partitioning_buys_a_row_twice(spark, job, endpoint, tmp_path):
    frame, mark = spark.createDataFrame(ROWS, "n int, text string"), str(tmp_path / "killed")

    def kill_a_worker_once(answer):
        if answer["text"].startswith("row 20") and not os.path.exists(mark):
            open(mark, "w").close()
            os.kill(os.getpid(), signal.SIGKILL)
        return True

    job |= {"output": "shared", "max_cost": 5, "threads": 2, "validator": kill_a_worker_once}
    labelled = labelmill.spark.label(frame, **job)
    expected = [(n, text and ("polite" if n % 2 else "impolite")) for n, text in ROWS]
    assert sorted((row.n, row.prediction) for row in labelled.collect()) == expected
    assert os.path.exists(mark)
    # The one reply that the worker held when it was killed had not reached its journal.
    bought = len(endpoint.asked)
    assert len(Counter(endpoint.asked)) == 40
    assert bought <= 41
    assert labelled.where("confidence > 0.5").count() == 50
    assert labelmill.spark.label(frame.repartition(5), **job).where("prediction = 'polite'").count() == 25
    assert len(endpoint.asked) == bought
    assert not any(b"sk-" in file.read_bytes() for file in Path("shared").rglob("*") if file.is_file())


def test_the_budget_is_the_whole_job_s(spark, job, endpoint):
    frame = spark.createDataFrame(ROWS, "n int, text string")
    job |= {"output": "shared", "price": (1000, 1000), "max_output_tokens": 20}
    with pytest.raises(lm.UsageError, match="max_cost"):
        labelmill.spark.label(frame, **job)
    assert len(labelmill.spark.label(frame, max_cost=3, **job).collect()) == len(ROWS)
    assert 0 < len(endpoint.asked) * 0.12 <= 3
