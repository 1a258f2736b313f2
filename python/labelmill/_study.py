"""Finished runs, and what can be learnt from them."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypedDict

from . import _native
from ._codebook import Codebook
from ._errors import InputError, UsageError, check_keywords
from ._frames import Answers
from ._results import Result, Sheet
from ._tables import as_frame, as_gold_table, as_identified_table, as_text, is_path

if TYPE_CHECKING:
    from typing_extensions import Unpack

Names = str | Sequence[str]
Family = Literal["linear", "logit"]


class Reading(TypedDict, total=False):
    """How to read a run or a table. Each keyword overrides what a run has stored."""

    gold: Any
    """People's labels: a filled sheet as a table or a path, or a list with each coder's."""
    labels: Sequence[Any] | Mapping[Any, str]
    codebook: str | os.PathLike[str] | Mapping[str, Any] | Codebook
    question: str
    unknown_gold: str
    prediction_column: Names
    confidence_column: Names
    truth_column: str
    id_column: str
    text_column: str
    cluster_by: str
    confidence_from: Literal["stated", "logprobs"]
    random_seed: int
    encoding: str
    delimiter: str
    sheet: str
    header_line: int


def _names(names: Names | None) -> list[str]:
    return [names] if isinstance(names, str) else list(names or ())


def _reading(given: Reading, **more: Any) -> str:
    check_keywords(given, Reading.__annotations__)
    options = {
        name: value for name, value in {**given, **more}.items() if value is not None and name != "gold"
    }
    for name in ("prediction_column", "confidence_column"):
        options[name] = _names(options.get(name))
    if "labels" in options:
        labels = options["labels"]
        options["labels"] = [
            as_text(label) for label in (labels.split(",") if isinstance(labels, str) else labels)
        ]
    if "codebook" in options:
        options["codebook"] = Codebook(options["codebook"]).to_yaml()
    return json.dumps(options)


def _rows(data: Any, name: str) -> _native._Rows:
    if isinstance(data, Run):
        return data._checked().output
    if isinstance(data, Sheet):
        data = data.to_dict()
    return os.fspath(data) if is_path(data) else (as_gold_table(as_frame(data)), name)


def _gold(gold: Any) -> list[_native._Rows]:
    if gold is None:
        return []
    if isinstance(gold, list | tuple) and not any(isinstance(row, Mapping) for row in gold):
        return [_rows(sheet, f"gold {number}") for number, sheet in enumerate(gold, 1)]
    return [_rows(gold, "gold")]


def _coders(tables: Sequence[Any], id_column: str | None) -> list[_native._Rows]:
    """Frames with no IDs are paired by their index. Whether a run or a file counts from 0 or from 1 is unknown."""
    is_frame = [not (is_path(table) or isinstance(table, Run | Sheet)) for table in tables]
    coders = []
    for number, table in enumerate(tables, 1):
        name = f"coder {number}"
        rows = (
            (as_identified_table(as_frame(table), id_column), name) if all(is_frame) else _rows(table, name)
        )
        if isinstance(rows, tuple) and id_column is None and not rows[0].has_ids():
            raise InputError(
                f"{name} has no ID column to pair its rows by; add one, or give its index a name"
            )
        coders.append(rows)
    return coders


def _runs(tables: Sequence[Any], reading: Reading, **more: Any) -> list[_native.Run]:
    options, gold = _reading(reading, **more), _gold(reading.get("gold"))
    runs: list[_native.Run] = []
    for number, table in enumerate(tables, 1):
        name = f"table {number}" if len(tables) > 1 else "the table"
        if isinstance(table, Run):
            opened = [table._checked()]
        elif is_path(table) or isinstance(table, Sheet):
            opened = _native.open(_rows(table, name), None)
        else:
            opened = _native.open(
                (as_identified_table(as_frame(table), reading.get("id_column")), name), None
            )
        runs += [view for run in opened for view in run.read_as(options, gold)]
    return runs


def _only(runs: list[_native.Run]) -> _native.Run:
    if len(runs) != 1:
        raise UsageError(f"this takes one run and one prediction_column, and was given {len(runs)}")
    return runs[0]


def _formula(formula: str, family: Family, fixed_effects: Names | None) -> str:
    return json.dumps({"formula": formula, "family": family, "fixed_effects": _names(fixed_effects)})


def report(run: Any, /, *others: Any, group_by: str | None = None, **reading: Unpack[Reading]) -> Result:
    """The scores of a run or of any table of gold labels and predictions; of several, side by side."""
    return Result(_native.report(_runs([run, *others], reading, group_by=group_by)))


def compare(run: Any, /, *others: Any, allow_partial: bool = False, **reading: Unpack[Reading]) -> Result:
    """Whether one run really beats another. With `allow_partial`, on the rows that they share."""
    runs = _runs([run, *others], reading)
    if len(runs) < 2:
        raise UsageError("compare needs two or more runs, or several names in prediction_column")
    return Result(_native.compare(runs, allow_partial))


def estimate(
    run: Any, /, *others: Any, group_by: Names | None = None, width: float = 0.05, **reading: Unpack[Reading]
) -> Result:
    """Each label's share, corrected with the labels in `gold`, and the gold rows needed for an interval of `width`."""
    if not 0 < width < 1:
        raise UsageError("width must be a share between 0 and 1, such as 0.05")
    first, *rest = _runs([run, *others], reading)
    return Result(_native.estimate(first, rest, _names(group_by), width))


def regress(
    run: Any,
    /,
    formula: str,
    *,
    family: Family = "linear",
    fixed_effects: Names | None = None,
    **reading: Unpack[Reading],
) -> Result:
    """A regression on a model's labels, such as "label[polite] ~ hedge", corrected with those in `gold`."""
    return Result(_only(_runs([run], reading)).regress(_formula(formula, family, fixed_effects)))


def methods(
    run: Any,
    /,
    formula: str | None = None,
    *,
    family: Family = "linear",
    fixed_effects: Names | None = None,
    **reading: Unpack[Reading],
) -> Result:
    """The methods section of a paper, from a run's files."""
    regression = None if formula is None else _formula(formula, family, fixed_effects)
    return Result(_only(_runs([run], reading)).methods(_reading(reading), regression))


def review(
    run: Any,
    /,
    *others: Any,
    rows: int,
    strategy: Literal["random", "uncertain"] = "random",
    stratify_by: str | None = None,
    show_predictions: bool = False,
    **reading: Unpack[Reading],
) -> Sheet:
    """Draw `rows` rows for a person to label. With `gold`, top up that earlier sheet."""
    if rows < 1:
        raise UsageError("rows must be 1 or more")
    first, *rest = _runs([run, *others], reading)
    return Sheet(first.review(rest, json.dumps([rows, strategy, stratify_by, show_predictions])))


def agree(
    table: Any,
    /,
    *others: Any,
    coders: Names | None = None,
    coder_column: str | None = None,
    value_column: str | None = None,
    level: str | None = None,
    model_coder: Names | None = None,
    epsilon: float = 0.1,
    **reading: Unpack[Reading],
) -> Result:
    """Agreement among coders, and whether `model_coder` may replace one.

    Give a wide table and its `coders`, a long one with `coder_column` and `value_column`, or a sheet or
    run for each coder. Files are named after themselves, and frames "coder 1", "coder 2" and so on.
    """
    for name in ("gold", "cluster_by", "confidence_column", "confidence_from"):
        if name in reading:
            raise UsageError(f"agree has no use for {name}")
    tables = _coders([table, *others], reading.get("id_column")) if others else [_rows(table, "coder 1")]
    options = [coder_column, value_column, _names(coders), _names(model_coder), level, epsilon]
    return Result(_native.agree(tables, _reading(reading), json.dumps(options)))


def _written(run: _native.Run) -> int | None:
    return os.stat(run.output).st_mtime_ns if os.path.isfile(run.output) else None


def _has_other_texts(run: _native.Run, later: _native.Run) -> bool:
    """Whether a later call on the same output has given some ID another text, where both had rows in memory."""
    own, other = (json.loads(one.metrics()) for one in (run, later))
    paths = [metrics.get("source_input_csv", "") for metrics in (own, other)]
    if paths[0] == paths[1] or not all(
        path.endswith("rows.jsonl") and os.path.isfile(path) for path in paths
    ):
        return False
    columns, id_column = own["columns"], own["run_config"]["id_column"]
    tables = (map(json.loads, Path(path).read_bytes().splitlines()) for path in paths)
    before, after = ({row.get(id_column): row for row in rows} for rows in tables)
    # Of a template or a span, any column may be shown.
    shown = [columns["text"], *columns["files"]] if columns["text"] else None
    return any(
        row.get(name) != after[key].get(name)
        for key, row in before.items()
        if key in after
        for name in shown or row
    )


class Run:
    """The rows and metrics of a run, as `label` and `open` give them."""

    def __init__(
        self,
        run: _native.Run,
        answers: Callable[[_native.Run], Answers] = lambda run: Answers(json.loads(run.columns(False))),
        stopped: str | None = None,
    ) -> None:
        self._run = run
        self._answers_of = answers
        self._written = _written(run)
        #: Why it stopped with rows left to do, such as at `max_cost`; otherwise None.
        self.stopped = stopped

    def _checked(self) -> _native.Run:
        """The rows are read when they are needed, and by then another run may have the file."""
        if _written(self._run) not in (self._written, None):
            later = _only(_native.open(self.output, None))
            if later.id != self._run.id or _has_other_texts(self._run, later):
                raise InputError(
                    f"a later run has replaced {os.fspath(self.output)}, so this run's answers are gone; "
                    "to keep several runs, give each its own output"
                )
            self._written = _written(self._run)
        return self._run

    def _answers(self) -> Answers:
        return self._answers_of(self._checked())

    @property
    def output(self) -> os.PathLike[str]:
        """The path of its CSV."""
        return self._run.output

    @property
    def metrics(self) -> dict[str, Any]:
        """Its metrics file."""
        return dict(json.loads(self._run.metrics()))

    def to_pandas(self) -> Any:
        """The caller's rows, index and types, with the answers beside them."""
        return self._answers().to_pandas()

    def to_polars(self) -> Any:
        return self._answers().to_polars()

    def to_arrow(self) -> Any:
        return self._answers().to_arrow()

    def to_dict(self) -> dict[str, list[Any]]:
        """A list for each column."""
        return self._answers().to_dict()

    report = report
    compare = compare
    review = review
    estimate = estimate
    regress = regress
    agree = agree
    methods = methods

    def __repr__(self) -> str:
        return f"<Run {os.fspath(self.output)}{', stopped' if self.stopped else ''}>"

    def _repr_markdown_(self) -> str:
        return self.report()._repr_markdown_()


def open(path: str | os.PathLike[str], *, data_root: str | os.PathLike[str] | None = None) -> Run:
    """Read a run of labelmill or dhAIBench by its output, its metrics file or its bundle."""
    return Run(_only(_native.open(os.fspath(path), data_root)))
