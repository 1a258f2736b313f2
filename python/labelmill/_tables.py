"""Takes in a caller's rows. No package of data frames is imported, since the caller may have none."""

from __future__ import annotations

import json
import math
import os
import sys
from collections.abc import Iterable, Mapping
from typing import Any

from . import _native
from ._errors import InputError

KINDS = "a data frame, an Arrow table, a data set, a list of strings or dicts, or a path"


def is_a(value: object, package: str, name: str) -> bool:
    return isinstance(value, getattr(sys.modules.get(package), name, ()))


def is_path(value: object) -> bool:
    return isinstance(value, str | os.PathLike)


def as_frame(data: Any) -> Any:
    """A pandas, polars or Arrow table, or else a dict of columns. Later changes to `data` do not reach it."""
    if is_a(data, "pandas", "Series") or is_a(data, "polars", "Series"):
        data = data.to_frame(data.name or "text")
    if is_a(data, "pandas", "DataFrame"):
        return data.copy()
    if is_a(data, "polars", "DataFrame"):
        return data.clone()
    if is_a(data, "polars", "LazyFrame"):
        return data.collect()
    if is_a(data, "datasets", "Dataset"):
        return _arrow_of_dataset(data)
    if is_a(data, "datasets", "DatasetDict"):
        raise InputError(f"this data set has the splits {', '.join(data)}; pick one, as in data['train']")
    if is_a(data, "pyarrow", "Array") or is_a(data, "pyarrow", "ChunkedArray"):
        data = {"text": data.to_pylist()}
    if hasattr(data, "__arrow_c_stream__"):
        return sys.modules["pyarrow"].table(data) if "pyarrow" in sys.modules else data
    if isinstance(data, Mapping):
        if not all(isinstance(cells, Iterable) and not isinstance(cells, str) for cells in data.values()):
            raise InputError("a dict of columns needs a list under each key")
        columns = {name: list(cells) for name, cells in data.items()}
        if len({len(cells) for cells in columns.values()}) > 1:
            raise InputError("the columns of the dict differ in length")
        return columns
    if not isinstance(data, Iterable) or isinstance(data, bytes):
        raise TypeError(f"expected {KINDS}, not {type(data).__name__}")
    rows = list(data)
    if rows and all(isinstance(row, Mapping) for row in rows):
        names = dict.fromkeys(name for row in rows for name in row)
        return {name: [row.get(name) for row in rows] for name in names}
    if any(isinstance(row, Mapping | list | tuple) for row in rows):
        raise InputError("a list must hold only strings, or only dicts")
    return {"text": rows}


def _arrow_of_dataset(dataset: Any) -> Any:
    """With each class's name in place of its number, and -1 as missing."""
    table = dataset.with_format("arrow")[:]
    for name, feature in dataset.features.items():
        if is_a(feature, "datasets", "ClassLabel"):
            names = [None if at is None or at < 0 else feature.names[at] for at in table[name].to_pylist()]
            column = sys.modules["pyarrow"].array(names, "string").dictionary_encode()
            table = table.set_column(table.column_names.index(name), name, column)
    return table


def as_table(frame: Any) -> _native.Table:
    """The cells of what `as_frame` has given, as text."""
    if is_a(frame, "pandas", "DataFrame"):
        # Arrow takes neither mixed nor repeated columns, and pandas gives it only through pyarrow.
        header = [str(name) for name in frame.columns]
        columns = [cells.astype(object).where(cells.notna(), "").tolist() for _, cells in frame.items()]
    elif isinstance(frame, dict):
        header, columns = [str(name) for name in frame], list(frame.values())
    else:
        return _native.Table.from_arrow(frame.__arrow_c_stream__())
    return _native.Table(header, list(zip(*map(_texts, columns), strict=True)))


def _texts(cells: list[Any]) -> list[str]:
    """Most columns hold only texts or only whole numbers, which need no look at each cell."""
    types = set(map(type, cells))
    return cells if types == {str} else list(map(str if types == {int} else as_text, cells))


def as_identified_table(frame: Any, id_column: str | None) -> _native.Table:
    """Rows with no ID column are known as Python knows them: by a pandas index, or by their places from 0."""
    if id_column is None:
        return as_table(frame).identified(_index(frame))
    if is_a(frame, "pandas", "DataFrame") and id_column in frame.index.names and id_column not in frame:
        frame = frame.reset_index(id_column)
    return as_table(frame)


def as_gold_table(frame: Any) -> _native.Table:
    """Its index stands for an ID column only if it has a name: any frame has one that counts its rows."""
    index = _index(frame)
    return as_table(frame).identified(index) if index and frame.index.name else as_table(frame)


def _index(frame: Any) -> list[str] | None:
    """A pandas index that can serve as IDs."""
    if not is_a(frame, "pandas", "DataFrame") or frame.index.nlevels > 1 or frame.index.hasnans:
        return None
    index = list(map(str.strip, _texts(frame.index.tolist())))
    return index if all(index) and len(set(index)) == len(index) else None


def column_names(frame: Any) -> list[Any]:
    return list(
        frame if isinstance(frame, dict) else getattr(frame, "column_names", getattr(frame, "columns", ()))
    )


def as_text(cell: Any) -> str:
    """A missing value is empty, 1.0 is 1, and a list is JSON."""
    if hasattr(cell, "tolist"):
        cell = cell.tolist()
    if cell is None or isinstance(cell, bytes) or cell is getattr(sys.modules.get("pandas"), "NA", None):
        return ""
    if isinstance(cell, float):
        return "" if math.isnan(cell) else str(int(cell) if cell.is_integer() else cell)
    if isinstance(cell, list | tuple | set | frozenset):
        items = sorted(cell, key=str) if isinstance(cell, set | frozenset) else cell
        cell = [item if isinstance(item, dict) else as_text(item) for item in items]
    if isinstance(cell, list | dict):
        return json.dumps(cell, ensure_ascii=False, default=as_text)
    return str(cell)
