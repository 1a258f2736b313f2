"""The study functions give what the command line gives."""

import json
import subprocess
import sys
from pathlib import Path

import labelmill as lm
import nbclient
import nbformat
import pandas as pd
import pytest

FRAME = pd.DataFrame(
    {
        "text": [f"row {number}{' please' * (number % 3 == 0)}" for number in range(120)],
        "genre": ["mail", "chat"] * 60,
        "hedge": [number % 5 for number in range(120)],
    }
)


def command(*words):
    words = [sys.executable, "-m", "labelmill", *words, "--format", "json"]
    return json.loads(subprocess.run(words, check=True, capture_output=True).stdout)


def truth(text):
    return "polite" if "please" in text or text.endswith("7") else "impolite"


def test_a_study_has_the_figures_of_the_command_line(job):
    run = lm.label(FRAME, output="run.csv", max_cost=5, **job)
    filled = run.review(rows=60).to_pandas()
    filled["truth"] = filled["text"].map(truth)
    filled.to_csv("filled.csv", index=False)

    estimate = run.estimate(gold=filled, group_by="genre")
    expected = command("estimate", "run.csv", "--labels", "filled.csv", "--group_by", "genre")
    assert estimate.to_dict()["shares"] == expected["shares"]
    assert estimate.to_dict().keys() == expected.keys()
    assert "data:image/png" in estimate._repr_markdown_()
    assert pd.api.types.is_float_dtype(estimate.to_pandas().iloc[:, -1])

    formula = "label[polite] ~ hedge"
    expected = command(
        "regress", "run.csv", "--labels", "filled.csv", "--formula", formula, "--family", "logit"
    )
    assert run.regress(formula, family="logit", gold=filled).to_dict()["terms"] == expected["terms"]

    assert (
        run.report(gold=filled).to_dict()["accuracy"]
        == command("report", "run.csv", "--labels", "filled.csv")["accuracy"]
    )
    assert lm.agree(filled, filled).to_dict()
    run.methods(gold="filled.csv").save("methods.md")
    assert "60" in Path("methods.md").read_text()
    with pytest.raises(lm.OutputExistsError):
        estimate.save("methods.md")
    assert run.metrics == json.loads(next(Path().rglob("run_*metrics.json")).read_text())


def test_plain_frames_can_be_studied():
    frame = FRAME.assign(human=FRAME["text"].map(truth), lazy="impolite")
    frame["good"] = frame["human"]
    columns = {"truth_column": "human"}
    assert lm.report(frame, prediction_column="good", **columns).to_dict()["accuracy"] == 1
    assert "good" in repr(lm.compare(frame, prediction_column=["good", "lazy"], **columns))
    assert len(lm.agree(frame, coders=["human", "good", "lazy"]).to_pandas()) > 0
    with pytest.raises(lm.InputError, match="with prediction_column"):
        lm.report(frame)
    with pytest.raises(TypeError, match="did you mean 'gold'"):
        lm.estimate(frame, golds=frame)


def test_the_example_notebook_runs():
    notebook = nbformat.read(Path(__file__).parents[2] / "examples" / "study.ipynb", as_version=4)
    nbclient.execute(notebook)
    shown = [output.get("data", {}) for cell in notebook.cells for output in cell.get("outputs", [])]
    assert any("<progress" in data.get("text/html", "") for data in shown)
    assert any("data:image/png" in data.get("text/markdown", "") for data in shown)


def test_a_codebook_is_compared_question_by_question(endpoint):
    questions = [
        {"name": "tone", "type": "choice", "labels": ["polite", "impolite"]},
        {"name": "topics", "type": "many", "labels": ["a", "b"]},
    ]
    frame = FRAME.assign(tone=FRAME["text"].map(truth), topics=[["a"]] * len(FRAME))
    runs = []
    for name, topics in {"one.csv": ["a"], "both.csv": ["a", "b"]}.items():
        endpoint.reply = lambda _, topics=topics: {"tone": "polite", "topics": topics}
        runs.append(lm.label(frame, codebook={"questions": questions}, output=name, **endpoint.job))
    assert lm.compare(*runs).to_dict() == command("compare", "one.csv", "both.csv")
    with pytest.raises(lm.UsageError, match="pick it with question"):
        runs[0].report(truth_column="genre")


def test_an_output_may_be_parquet(job, endpoint):
    for _ in range(2):
        run = lm.label(FRAME, output="run.parquet", **job)
    assert list(pd.read_parquet("run.parquet")["prediction"]) == list(run.to_pandas()["prediction"])
    assert len(endpoint.asked) == len(FRAME)


@pytest.mark.parametrize("labels", [2, 40])
def test_a_report_shows_its_confusion_matrix_however_many_labels_there_are(labels):
    names = [f"class {row % labels}" for row in range(120)]
    frame = pd.DataFrame({"text": [f"text {row}" for row in range(120)], "truth": names, "prediction": names})
    assert "data:image/png" in lm.report(frame)._repr_markdown_()
