"""Puts a run's answers beside the caller's rows, in the types of each package."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from importlib import import_module
from typing import Any, TypedDict

from ._tables import is_a

#: The status of a row that has no text, was not chosen, or was not reached.
NOT_ASKED = "not_asked"


class Column(TypedDict):
    name: str
    type: str
    labels: list[Any]
    is_result: bool
    values: list[Any]


class Answers:
    """The columns of an output, with the caller's frame where a run was made from one."""

    def __init__(
        self,
        columns: list[Column],
        frame: Any = None,
        ids: Sequence[str] = (),
        labels: Mapping[str, Any] | None = None,
    ) -> None:
        self.frame, self.columns = frame, columns
        #: For each row of the result, its place in `frame`; None if that is its own.
        self.rows: list[int] | None = None
        if frame is not None:
            self._align(ids)
        for column in self.columns:
            if labels and column["name"] == "prediction":
                column["labels"] = list(labels.values())
                column["values"] = [labels.get(value, value) for value in column["values"]]

    def _align(self, ids: Sequence[str]) -> None:
        """A row with no answer stays, and one with several samples is repeated."""
        answered, *results = self.columns
        self.columns = [column for column in results if column["is_result"]]
        if answered["values"] == ids:
            return
        lines: dict[str, list[int | None]] = {}
        for line, row_id in enumerate(answered["values"]):
            lines.setdefault(row_id, []).append(line)
        pairs = [(row, line) for row, row_id in enumerate(ids) for line in lines.get(row_id, [None])]
        self.rows = None if len(pairs) == len(ids) else [row for row, _ in pairs]
        for column in self.columns:
            values, absent = column["values"], NOT_ASKED if column["name"] == "validatorStatus" else None
            column["values"] = [absent if line is None else values[line] for _, line in pairs]

    def to_dict(self) -> dict[str, list[Any]]:
        if is_a(self.frame, "pandas", "DataFrame"):
            own = self.frame.astype(object).where(self.frame.notna(), None).to_dict("list")
        elif is_a(self.frame, "polars", "DataFrame"):
            own = self.frame.to_dict(as_series=False)
        elif self.frame is None or isinstance(self.frame, dict):
            own = self.frame or {}
        else:
            own = import_module("pyarrow").table(self.frame).to_pydict()
        if self.rows is not None:
            own = {name: [cells[row] for row in self.rows] for name, cells in own.items()}
        names = self._names(own)
        return {names[name]: cells for name, cells in own.items()} | {
            c["name"]: c["values"] for c in self.columns
        }

    def _names(self, own: Any) -> dict[Any, Any]:
        """As in the output, a caller's column makes way for a result of the same name."""
        taken = {column["name"] for column in self.columns}
        return {name: f"input_{name}" if name in taken else name for name in own}

    def to_pandas(self) -> Any:
        pandas = import_module("pandas")
        if self.frame is None or isinstance(self.frame, dict):
            frame = pandas.DataFrame(self.frame)
        elif is_a(self.frame, "pandas", "DataFrame"):
            frame = self.frame.copy()
        elif is_a(self.frame, "polars", "DataFrame"):
            frame = self.frame.to_pandas()
        else:
            frame = import_module("pyarrow").table(self.frame).to_pandas()
        frame = (frame if self.rows is None else frame.take(self.rows)).rename(
            columns=self._names(frame.columns)
        )
        for column in self.columns:
            values, categories = column["values"], _categories(column)
            if categories:
                frame[column["name"]] = pandas.Categorical(
                    values, categories, ordered=column["type"] == "scale"
                )
            else:
                dtype = {"number": "float64", "integer": "Int64", "boolean": "boolean"}.get(column["type"])
                is_edited = dtype and str in set(map(type, values))
                frame[column["name"]] = pandas.Series(values, dtype=None if is_edited else dtype).array
        return frame

    def to_polars(self) -> Any:
        polars = import_module("polars")
        if is_a(self.frame, "pandas", "DataFrame"):
            frame = polars.from_pandas(self.frame)
        else:
            frame = polars.DataFrame(self.frame, strict=False)
        frame = (frame if self.rows is None else frame[self.rows]).rename(self._names(frame.columns))
        types = {
            "text": polars.String,
            "number": polars.Float64,
            "integer": polars.Int64,
            "boolean": polars.Boolean,
            "labels": polars.List(polars.String),
        }

        def series(column: Column) -> Any:
            categories = _categories(column)
            is_enum = categories and all(isinstance(name, str) for name in categories)
            dtype = polars.Enum(categories) if is_enum else types.get(column["type"])
            return polars.Series(column["name"], column["values"], dtype=dtype)

        return polars.DataFrame([*frame.get_columns(), *map(series, self.columns)])

    def to_arrow(self) -> Any:
        pyarrow = import_module("pyarrow")
        table = pyarrow.table({} if self.frame is None else self.frame)
        table = table if self.rows is None else table.take(self.rows)
        table = table.rename_columns(list(self._names(table.column_names).values()))
        arrays = list(table.columns)
        for column in self.columns:
            is_text = all(isinstance(label, str) for label in column["labels"])
            array = pyarrow.array(column["values"], arrow_type(column["type"]) if is_text else None)
            arrays.append(array.dictionary_encode() if _categories(column) else array)
        return pyarrow.table(
            arrays, names=[*table.column_names, *(column["name"] for column in self.columns)]
        )


def arrow_type(kind: str) -> Any:
    pyarrow = import_module("pyarrow")
    text, whole = pyarrow.string(), pyarrow.int64()
    span = pyarrow.struct({"start": whole, "end": whole, "label": text, "quote": text})
    types = {
        "number": pyarrow.float64(),
        "integer": whole,
        "boolean": pyarrow.bool_(),
        "labels": pyarrow.list_(text),
        "spans": pyarrow.list_(span),
    }
    return types.get(kind, text)


def _categories(column: Column) -> list[Any]:
    """The listed labels, then any other that the column holds."""
    if column["type"] not in ("label", "scale") or not column["labels"]:
        return []
    return [name for name in dict.fromkeys([*column["labels"], *column["values"]]) if name is not None]
