"""Rows keep their places and their types, in and out."""

import datasets
import labelmill as lm
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

TEXTS = ["go away", None, "=sit, please", "NA"]
LABELS = ["impolite", None, "polite", "impolite"]
pytestmark = pytest.mark.filterwarnings("ignore:.*the text is empty")


def test_pandas_keeps_its_index_and_types(job):
    frame = pd.DataFrame(
        {
            "text": TEXTS,
            "genre": pd.Categorical(["a", None, "b", "a"]),
            "n": pd.array([1, None, 3, 4], "Int64"),
            "tags": [["x"], None, [], ["x", "y"]],
            "mixed": [1, None, "two", 3.5],
            "when": pd.to_datetime(["2020-01-01", None, "2021-01-01", "2022-01-01"], utc=True),
        },
        index=["d", "c", "c", "a"],
    )
    result = lm.label(frame, **job).to_pandas()
    pd.testing.assert_frame_equal(result[frame.columns], frame)
    assert result["prediction"].astype(object).where(result["prediction"].notna(), None).tolist() == LABELS
    assert list(result["prediction"].cat.categories) == job["labels"]
    assert (result["confidence"].dtype, result["promptTokens"].dtype) == ("float64", "Int64")


@pytest.mark.parametrize(
    "rows",
    [
        TEXTS,
        [{"text": text} for text in TEXTS],
        {"text": TEXTS},
        pd.Series(TEXTS),
        pl.DataFrame({"text": TEXTS}),
        pl.DataFrame({"text": TEXTS}, schema={"text": pl.Categorical}).lazy(),
        pa.table({"id": [9, 7, 8, 1], "text": TEXTS}),
        datasets.Dataset.from_dict({"text": ["dropped", *TEXTS]}).select(range(1, 5)),
    ],
    ids=lambda rows: type(rows).__name__,
)
def test_every_kind_of_table_gives_the_same_rows(rows, job, endpoint):
    run = lm.label(rows, **job)
    for columns in run.to_dict(), run.to_arrow().to_pydict(), run.to_polars().to_dict(as_series=False):
        assert (columns["text"], columns["prediction"]) == (TEXTS, LABELS)
    assert len(run.to_pandas()) == 4
    assert len(endpoint.asked) == 3


@pytest.mark.parametrize("package", [pd, pl])
def test_numbers_are_labels_even_beside_a_missing_one(package, endpoint):
    endpoint.reply = lambda user: {"label": "1", "confidence": 1}
    frame = package.DataFrame({"text": ["a b", "c d", "e f"], "label": [1.0, float("nan"), 0.0]})
    run = lm.label(frame, labels=[0, 1], **endpoint.job)
    assert (run.metrics["accuracy"], run.metrics["total_examples"]) == (0.5, 2)
    assert run.to_dict()["prediction"] == [1, 1, 1]


def test_a_data_set_s_classes_go_by_their_names(job):
    features = datasets.Features(
        text=datasets.Value("string"), label=datasets.ClassLabel(names=job["labels"])
    )
    rows = datasets.Dataset.from_dict({"text": ["sit please", "sit", "go"], "label": [0, 1, -1]}, features)
    assert lm.label(rows, **job).metrics["accuracy"] == 1


@pytest.mark.parametrize("package", [pd, pl])
def test_a_codebook_s_answers_have_their_types(package, endpoint):
    codebook = lm.Codebook(
        questions=[
            {"name": "topics", "type": "many", "labels": ["pay", "hours"]},
            {"name": "anger", "type": "scale", "labels": ["low", "high"]},
            {"name": "people", "type": "number", "integer": True},
        ]
    )
    answers = {"topics": ["pay", "hours"], "anger": "high", "people": 3}
    endpoint.reply = lambda user: answers | {f"{name}_confidence": 1 for name in answers}
    frame = package.DataFrame({"text": ["a b", "c d"], "topics": [["hours", "pay"], []]})
    run = lm.label(frame, codebook=codebook, **endpoint.job)
    for result in run.to_pandas(), lm.open(run.output).to_pandas():
        assert [result[f"{name}_prediction"][0] for name in answers] == list(answers.values())
        assert result["anger_prediction"].cat.ordered
    assert run.report(question="topics").to_dict()["questions"]["topics"]["exact_match"] == 0.5


def test_each_sample_repeats_its_row(job):
    result = lm.label(pd.DataFrame({"text": ["a b", "c d"]}, index=[5, 3]), num_samples=2, **job).to_pandas()
    assert (list(result.index), list(result["sampleIndex"])) == ([5, 5, 3, 3], [0, 1, 0, 1])


def test_definitions_reach_the_model(endpoint):
    lm.label(["a b"], labels={"polite": 'says "please", at least', "impolite": "does not"}, **endpoint.job)
    assert 'says "please", at least' in endpoint.asked[0]


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ([], "no rows"),
        (pd.DataFrame([["a", "b"]], columns=["text", "text"]), "two columns are called"),
        ({"text": ["a"], "id": []}, "differ in length"),
        ([{"text": "a"}, "b"], "only strings, or only dicts"),
        ("absent.csv", "absent.csv"),
    ],
)
def test_a_bad_table_is_named(rows, cause, job):
    with pytest.raises(lm.InputError, match=cause):
        lm.label(rows, **job)
