"""A Python function as a validator or a scorer."""

from __future__ import annotations

import dis
import json
import re
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import partial
from types import CodeType, FunctionType, MethodType
from typing import Any

from . import _native


def as_validator(function: Callable[[dict[str, Any]], Any]) -> _native._Callback:
    def check(text: str) -> str:
        message = json.loads(text)
        example = message["example"]
        verdict = _plain(
            function({**message, **message["prediction"], "id": example["id"], "text": example["node"]})
        )
        if isinstance(verdict, bool):
            verdict = {"action": "accept" if verdict else "retry"}
        elif isinstance(verdict, str):
            verdict = {"action": "retry", "reason": verdict, "retry": {"instruction": verdict}}
        elif not isinstance(verdict, Mapping):
            raise TypeError(
                f"a validator must return True, False, advice for the model or a dict, not {verdict!r}"
            )
        return json.dumps(verdict, default=_plain)

    return _name(function), check


def as_scorer(function: Callable[[dict[str, Any]], Any]) -> _native._Callback:
    def grade(text: str) -> str:
        verdict = _plain(function(json.loads(text)))
        if not isinstance(verdict, int | float | Mapping):
            raise TypeError(f"a scorer must return True, False, a score or a dict, not {verdict!r}")
        return json.dumps(verdict, default=_plain, allow_nan=False)

    return _name(function), grade


def _plain(value: Any) -> Any:
    """NumPy's numbers as Python's."""
    return value.tolist() if hasattr(value, "tolist") else value


def _name(function: Callable[..., Any]) -> str:
    """With a digest of what it does, so that a run notices when the function has been edited."""
    from zlib import crc32

    name = getattr(function, "__name__", type(function).__name__).strip("<>")
    return f"{name}-{crc32(repr(_contents(function, {})).encode()):08x}"


def _contents(value: Any, seen: dict[int, Any]) -> Any:
    """Code and plain data that a function can reach, in a form that is the same in every process."""
    if value is None or isinstance(value, str | bytes | int | float | re.Pattern):
        return getattr(value, "pattern", value)
    if id(value) in seen:
        return None
    # Kept alive, so that no other value gets its id.
    seen[id(value)] = value
    if isinstance(value, set | frozenset):
        return sorted(repr(_contents(item, {})) for item in value)
    parts = _parts(value)
    return type(value).__name__ if parts is None else [_contents(part, seen) for part in parts]


def _parts(value: Any) -> Iterable[Any] | None:
    if isinstance(value, list | tuple):
        return value
    if isinstance(value, dict):
        return value.items()
    if isinstance(value, CodeType):
        return [value.co_code, value.co_names, value.co_consts]
    if isinstance(value, partial):
        return [value.func, value.args, value.keywords]
    if isinstance(value, MethodType):
        return [value.__func__, getattr(value.__self__, "__dict__", None)]
    if isinstance(value, FunctionType):
        outer = [value.__globals__.get(name) for name in _names(value.__code__)]
        for cell in value.__closure__ or ():
            # A variable that is not yet set has an empty cell.
            with suppress(ValueError):
                outer.append(cell.cell_contents)
        # The functions of other modules do not change while a notebook is open.
        reached = [
            found
            for found in outer
            if not callable(found) or getattr(found, "__module__", None) == value.__module__
        ]
        return [value.__code__, value.__defaults__, value.__kwdefaults__, reached]
    is_callable_object = callable(value) and isinstance(type(value).__call__, FunctionType)
    return [value.__call__] if is_callable_object else None


def _names(code: CodeType) -> list[str]:
    """The global variables that code reads, also in the functions and comprehensions inside it."""
    own = [step.argval for step in dis.get_instructions(code) if step.opname == "LOAD_GLOBAL"]
    return own + [name for inner in code.co_consts if isinstance(inner, CodeType) for name in _names(inner)]
