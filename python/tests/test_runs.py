"""Resuming, stopping, keywords and functions."""

import asyncio
import functools
import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import labelmill as lm
import pandas as pd
import pytest

ROWS = [f"row {number}{' please' * (number % 2)}" for number in range(12)]


@pytest.mark.filterwarnings("error::labelmill.LabelmillWarning")
@pytest.mark.parametrize("output", [None, "run.csv"])
def test_a_cell_that_is_run_again_buys_nothing(output, job, endpoint):
    frame = pd.DataFrame({"text": ROWS})
    first = frame = lm.label(frame, output=output, **job).to_pandas()
    frame = lm.label(frame, output=output, max_cost=3, **job).to_pandas()
    pd.testing.assert_frame_equal(frame, first)
    assert lm.plan(frame, output=output, **job).rows == 0
    assert len(endpoint.asked) == 12


def test_other_settings_need_overwrite(job, endpoint):
    lm.label(ROWS, output="run.csv", **job)
    with pytest.raises(lm.OutputExistsError, match="temperature.*overwrite=True"):
        lm.label(ROWS, output="run.csv", temperature=0.5, **job)
    lm.label(ROWS, output="run.csv", temperature=0.5, overwrite=True, **job)
    assert len(endpoint.asked) == 24


def test_a_file_that_is_no_run_is_left_alone(job):
    Path("mine.csv").write_text("a,b\n1,2\n")
    with pytest.raises(lm.OutputExistsError):
        lm.label(ROWS, output="mine.csv", **job)
    assert Path("mine.csv").read_text() == "a,b\n1,2\n"


def test_the_command_goes_on_with_a_run_of_python(job, endpoint):
    with pytest.warns(lm.LabelmillWarning, match="max_new"):
        assert lm.label(ROWS, output="run.csv", max_new=5, **job).stopped
    subprocess.run([sys.executable, "-m", "labelmill", "--resume", "--output", "run.csv"], check=True)
    assert lm.open("run.csv").to_dict()["text"] == ROWS
    assert len(endpoint.asked) == 12
    assert subprocess.run([sys.executable, "-m", "labelmill", "--no_such_flag"], check=False).returncode == 2


def test_ctrl_c_is_prompt_and_loses_nothing(job, endpoint):
    endpoint.delay, pressed = 2, []

    def press():
        while not endpoint.asked:
            time.sleep(0.01)
        pressed.append(time.monotonic())
        signal.raise_signal(signal.SIGINT)

    threading.Thread(target=press).start()
    with pytest.raises(KeyboardInterrupt):
        lm.label(ROWS, **job)
    assert time.monotonic() - pressed[0] < endpoint.delay, "it waited for the reply"
    endpoint.delay = 0
    assert None not in lm.label(ROWS, **job).to_dict()["prediction"]
    assert len(endpoint.asked) == 12


def test_runs_can_be_awaited_together_and_cancelled(job, endpoint):
    async def main():
        endpoint.delay = 0.3
        task = asyncio.create_task(lm.alabel(ROWS[:6], **job))
        while not endpoint.asked:
            await asyncio.sleep(0.01)
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
        return await asyncio.gather(lm.alabel(ROWS[:6], **job), lm.alabel(ROWS[6:], **job))

    assert [len(run.to_pandas()) for run in asyncio.run(main())] == [6, 6]
    assert len(endpoint.asked) == 12


def test_the_cost_question_is_an_exception(job, endpoint):
    with pytest.raises(lm.CostNotApprovedError, match="max_cost") as raised:
        lm.label(ROWS, **job | {"price": (1e6, 1e6)})
    assert "--" not in str(raised.value)
    assert endpoint.asked == []


def test_a_plan_has_the_cost_and_the_prompt_and_keeps_nothing(job, endpoint):
    plan = lm.plan(ROWS, **job)
    assert (plan.rows, plan.cost > 0, ROWS[0] in plan.prompt) == (12, True, True)
    assert (os.listdir(), endpoint.asked) == ([], [])


def test_mistakes_name_keywords(job):
    with pytest.raises(TypeError, match="did you mean 'max_cost'"):
        lm.label(ROWS, max_costs=1, **job)
    with pytest.raises(lm.UsageError, match="'0' for threads"):
        lm.label(ROWS, threads=0, **job)


def test_a_function_validates(job, endpoint):
    endpoint.reply = lambda user: {"label": "polite" if "Look again" in user else "impolite", "confidence": 1}
    run = lm.label(ROWS[:2], validator=lambda answer: answer["label"] == "polite" or "Look again", **job)
    assert run.to_dict()["prediction"] == ["polite", "polite"]
    with pytest.raises(lm.HaltedError, match="ZeroDivisionError"):
        lm.label(ROWS[:2], validator=lambda answer: 1 / 0, **job)


def test_a_function_scores(job):
    run = lm.label(ROWS[:2], scorer=lambda case: case["predicted"] == "polite", **job)
    assert run.to_dict()["correct"] == [False, True]


def test_the_progress_bar_reaches_the_end(job, capsys):
    lm.label(ROWS, progress=True, **job)
    assert "12/12" in capsys.readouterr().err


def test_the_keywords_for_editors_are_current():
    script = Path(__file__).parents[2] / "scripts" / "python-options"
    made = subprocess.run([sys.executable, script], check=True, capture_output=True, encoding="utf-8").stdout
    assert made == Path(lm.__file__).with_name("_options.py").read_text("utf-8")


def test_labelling_again_keeps_the_callers_columns(job):
    frame = pd.DataFrame({"bert_prediction": "x", "text": ROWS, "score": 1, "prediction": "mine"})
    first = lm.label(frame, **job).to_pandas()
    pd.testing.assert_frame_equal(lm.label(first, **job).to_pandas(), first)
    renamed = first.rename(columns={"prediction": "gpt_prediction"})
    assert set(lm.label(renamed, **job).to_pandas()) == {*renamed, "prediction"}


@pytest.mark.parametrize("output", [None, "run.csv"])
def test_a_frame_that_is_sorted_buys_nothing(output, job, endpoint):
    frame = pd.DataFrame({"text": ROWS})
    first = lm.label(frame, output=output, **job).to_pandas()
    turned = lm.label(frame.iloc[::-1], output=output, **job).to_pandas()
    pd.testing.assert_frame_equal(turned.iloc[::-1], first)
    assert len(endpoint.asked) == len(ROWS)


@pytest.mark.parametrize("name", [None, "ID", "category"])
def test_gold_is_joined_by_the_index(name, job):
    frame = pd.DataFrame({"text": ROWS}).sample(frac=1, random_state=1).rename_axis(name)
    truth = frame["text"].str.contains("please").map({True: "polite", False: "impolite"})
    gold = pd.DataFrame({"ID": frame.index, "truth": truth.tolist()})
    run = lm.label(frame, **job)
    assert run.report(gold=gold).to_dict()["accuracy"] == 1
    assert run.report(gold=gold.set_index("ID")).to_dict()["accuracy"] == 1
    assert lm.report(run.to_pandas(), gold=gold).to_dict()["accuracy"] == 1


def test_a_run_whose_output_was_replaced_gives_no_answers(job):
    with pytest.warns(lm.LabelmillWarning):
        first = lm.label(ROWS, output="run.csv", max_new=3, **job)
    assert first.to_dict()["validatorStatus"][-1] == "not_asked"
    lm.label(ROWS, output="run.csv", **job)
    assert None not in first.to_dict()["prediction"]
    lm.label(ROWS[::-1], output="run.csv", overwrite=True, **job)
    for use in first.to_pandas, first.report:
        with pytest.raises(lm.InputError, match="a later run has replaced"):
            use()


def with_closure(limit):
    return lambda case: len(case["predicted"]) > limit


def with_default(limit):
    return lambda case, limit=limit: len(case["predicted"]) > limit


def with_partial(limit):
    return functools.partial(with_default(0), limit=limit)


def with_global(limit):
    return eval("lambda case: all(len(word) > limit for word in [case['predicted']])", {"limit": limit})


@pytest.mark.parametrize("scorer", [with_closure, with_default, with_partial, with_global])
def test_a_function_with_other_values_is_another_function(scorer, job):
    for _ in range(2):
        assert lm.label(ROWS[:2], scorer=scorer(1), output="run.csv", **job).to_dict()["correct"][0]
    with pytest.raises(lm.Error, match="the scorer has changed"):
        lm.label(ROWS[:2], scorer=scorer(20), output="run.csv", **job)


def test_a_function_that_keeps_state_stays_the_same_function(job, endpoint):
    seen, cache, calls = [], {}, 0

    def check(answer):
        nonlocal calls
        calls += 1
        seen.append(answer["id"])
        cache[answer["text"]] = True
        return True

    for _ in range(2):
        lm.label(ROWS, validator=check, **job)
    assert len(endpoint.asked) == len(ROWS)


def test_a_series_is_the_text_and_a_limit_is_finite(job):
    assert list(lm.label(pd.Series(["please"], name="body"), **job).to_pandas()["prediction"]) == ["polite"]
    with pytest.raises(lm.UsageError, match="max_cost must be a finite number"):
        lm.label(ROWS, max_cost=float("inf"), **job)


def test_agree_pairs_frames_by_their_index(job):
    frame = pd.DataFrame({"truth": ["polite" if "please" in text else "impolite" for text in ROWS]})
    assert lm.agree(frame, frame.iloc[::-1]).to_dict()["alpha"] == 1
    run = lm.label(ROWS, **job)
    with pytest.raises(lm.InputError, match="no ID column"):
        run.agree(frame)
    assert run.agree(frame.rename_axis("row")).to_dict()["alpha"] == 1


def test_a_run_gives_no_answers_once_its_rows_were_changed(job):
    first = lm.label(ROWS, output="run.csv", **job)
    lm.label([*ROWS, "one more"], output="run.csv", **job)
    assert len(first.to_pandas()) == len(ROWS)
    lm.label(ROWS[::-1], output="run.csv", redo_changed=True, **job)
    with pytest.raises(lm.InputError, match="a later run has replaced"):
        first.to_pandas()


def test_samples_are_not_taken_for_new_rows(job, endpoint):
    frame = lm.label(ROWS, num_samples=2, **job).to_pandas()
    with pytest.raises(lm.UsageError, match="num_samples"):
        lm.label(frame, num_samples=2, **job)
    assert len(endpoint.asked) == 2 * len(ROWS)


def test_the_frame_of_a_sample_gives_the_runs_estimate(job):
    texts = [f"row {number}{' please' * (number % 3 == 0)}" for number in range(120)]
    run = lm.label(texts, sample=60, **job)
    gold = run.review(rows=30).to_pandas()
    gold["truth"] = ["polite" if "please" in text else "impolite" for text in gold["text"]]
    of_frame = lm.estimate(run.to_pandas(), gold=gold, labels=job["labels"]).to_dict()
    assert of_frame["shares"] == run.estimate(gold=gold).to_dict()["shares"]


def test_the_baseline_learns_again_from_corrected_gold():
    frame = pd.DataFrame({"text": [f"row {number}{' please' * (number % 2)}" for number in range(40)]})
    for labels in ["b", "a"], ["a", "b"]:
        assert lm.label(frame.assign(truth=labels * 20)).metrics["accuracy"] == 1
