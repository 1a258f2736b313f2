"""Turns the arguments of `label` into a checked plan."""

from __future__ import annotations

import functools
import json
import math
import os
from collections.abc import Callable, Mapping
from contextvars import copy_context
from typing import Any

from . import _native
from ._codebook import Codebook
from ._errors import UsageError, check_keywords, is_muted
from ._frames import Answers
from ._functions import as_scorer, as_validator
from ._results import Sheet
from ._tables import as_frame, as_gold_table, as_identified_table, as_text, column_names, is_a, is_path

#: Options that are whole commands of their own, or that Python has another way to say.
_NOT_KEYWORDS = {"input", "labels", "label_set", "codebook", "scorer", "dry_run", "metrics_only"}
_OWN_KEYWORDS = {"labels", "gold", "codebook", "validator", "scorer", "progress"}


@functools.cache
def job_options() -> dict[str, dict[str, Any]]:
    """The options of a job that are keywords under their own names."""
    return {
        option["name"]: option
        for option in json.loads(_native.options())
        if not option["is_hidden"] and option["heading"] != "Tools" and option["name"] not in _NOT_KEYWORDS
    }


@functools.lru_cache(maxsize=1)
def _engine(_environment: object) -> _native.Engine:
    """Runs share an engine, and so their pace at a provider, for as long as the keys are the same."""
    return _native.Engine()


class Job:
    """Rows that are in memory are saved under `folder`, so that the command line can go on with the run."""

    def __init__(self, data: Any, keywords: Mapping[str, Any], folder: str | None = None) -> None:
        check_keywords(keywords, {*job_options(), *_OWN_KEYWORDS})
        given = {name: value for name, value in keywords.items() if value is not None}
        self._options = {"if_exists": "resume"} | {
            name: _plain(name, value) for name, value in given.items() if name not in _OWN_KEYWORDS
        }
        self._folder = folder or os.path.join(_native.data_root(given.get("data_root")), "input")
        self._frame: Any = None
        self._ids: list[str] = []
        self._labels: dict[str, Any] = {}
        if "labels" in given:
            self._set_labels(given["labels"])
        for name, keyword in (("labels", "gold"), ("few_shot_file", "few_shot_file")):
            if keyword in given:
                self._options[name] = self._file_of(given[keyword])
        if is_path(given.get("codebook")):
            self._options["codebook"] = os.fspath(given["codebook"])
        elif "codebook" in given:
            self._options["codebook"] = self._save(Codebook(given["codebook"]).to_yaml(), "codebook.yaml")
        self._validator = self._function(given.get("validator"), "validator_cmd", as_validator)
        self._scorer = self._function(given.get("scorer"), "scorer", as_scorer)
        if self._options.get("output") == "-":
            raise UsageError("output takes the name of a file; the answers also come back with the run")
        self._set_input(data)

    def plan(self, **orders: Any) -> _native.Plan:
        dotenv = os.stat(".env").st_mtime_ns if os.path.isfile(".env") else None
        engine = _engine((frozenset(os.environ.items()), os.getcwd(), dotenv))
        return engine.plan(json.dumps(self._options | orders), self._validator, self._scorer)

    def answers(self, run: _native.Run) -> Answers:
        # The rows of a split text are its parts.
        frame = None if "split" in self._options else self._frame
        return Answers(json.loads(run.columns(frame is not None)), frame, self._ids, self._labels)

    def _set_input(self, data: Any) -> None:
        if is_path(data):
            self._options["input"] = os.fspath(data)
            return
        if "file_column" in self._options:
            self._options.setdefault("file_root", os.getcwd())
        self._frame = as_frame(data)
        names = column_names(self._frame)
        is_series = is_a(data, "pandas", "Series") or is_a(data, "polars", "Series")
        if is_series and not {"text_column", "template", "file_column"} & self._options.keys():
            self._options["text_column"] = str(names[0])
        # New answers replace old ones, so that `df = label(df).to_pandas()` can be run twice.
        if "validatorStatus" in names:
            for option, column in (("num_samples", "sampleIndex"), ("split", "documentID")):
                if self._options.get(option, 1) != 1 and column in names:
                    raise UsageError(
                        f"these rows are what an earlier call with {option} made, and each would be bought "
                        "again; give the table that they were made from"
                    )
            self._frame = _without(self._frame, copy_context().run(self._result_names))
        self._ids, saved = self._save_rows(self._folder)
        self._options |= saved

    def _save_rows(self, folder: str) -> tuple[list[str], dict[str, str]]:
        """The ID of each row, and the options that name the file."""
        named = self._options.get("id_column")
        path, id_column, ids = as_identified_table(self._frame, named).save(named, folder)
        return ids, {"input": os.fspath(path), "id_column": id_column}

    def _result_names(self) -> list[str]:
        from tempfile import TemporaryDirectory

        is_muted.set(True)
        with TemporaryDirectory() as scratch:
            _, saved = self._save_rows(scratch)
            plan = self.plan(dry_run=True, resume=False, output=os.path.join(scratch, "rows.csv"), **saved)
            return [column["name"] for column in json.loads(plan.result_columns())]

    def _set_labels(self, labels: Any) -> None:
        if is_path(labels):
            self._options["label_set"] = labels if isinstance(labels, str) else f"@{os.fspath(labels)}"
            return
        ordered = sorted(labels, key=str) if isinstance(labels, set | frozenset) else labels
        self._labels = {as_text(label).strip(): label for label in ordered}
        if len(self._labels) != len(labels) or not all(self._labels) or not self._labels:
            raise UsageError(
                "labels must hold some labels, each of them once, and none that is empty or missing"
            )
        is_defined = isinstance(labels, Mapping)
        if (
            not is_defined
            and len(labels) > 1
            and not any("," in name or "@" in name for name in self._labels)
        ):
            self._options["label_set"] = ",".join(self._labels)
            return
        rows = [(name, as_text(labels[label]) if is_defined else "") for name, label in self._labels.items()]
        lines = (",".join('"' + cell.replace('"', '""') + '"' for cell in row) for row in rows)
        self._options["label_set"] = "@" + self._save(
            "\n".join(["\ufefflabel,definition", *lines]), "labels.csv"
        )

    def _file_of(self, table: Any) -> str:
        if is_path(table):
            return os.fsdecode(table)
        frame = as_frame(table.to_dict() if isinstance(table, Sheet) else table)
        return os.fspath(as_gold_table(frame).save_as_it_is(self._folder))

    def _save(self, text: str, name: str) -> str:
        return os.fspath(_native.save_file(text.encode(), name, self._folder))

    def _function(
        self, given: Any, option: str, adapt: Callable[[Callable[..., Any]], _native._Callback]
    ) -> _native._Callback | None:
        if given is not None and option in self._options:
            raise UsageError(f"give validator or {option}, not both")
        if callable(given):
            return adapt(given)
        if given is not None:
            self._options[option] = _plain(option, given)
        return None


def _plain(name: str, value: Any) -> Any:
    """A keyword's value as JSON."""
    option = job_options().get(name, {})
    if name == "few_shot_file":
        return None
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, list | tuple) and option.get("kind") != "json":
        items = [_plain(name, item) for item in value]
        # As in price=(1.25, 10).
        return items if option.get("is_list") else (";" if name == "tags" else ",").join(map(str, items))
    if isinstance(value, float) and not math.isfinite(value):
        raise UsageError(f"{name} must be a finite number; for no limit, leave it out")
    if isinstance(value, float) and value.is_integer() and option.get("kind") == "integer":
        return int(value)
    return value


def _without(frame: Any, names: list[str]) -> Any:
    dropped = [name for name in column_names(frame) if name in names]
    if isinstance(frame, dict):
        return {name: cells for name, cells in frame.items() if name not in dropped}
    return frame.drop(columns=dropped) if hasattr(frame, "iloc") else frame.drop(dropped)
