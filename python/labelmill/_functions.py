"""A Python function as a validator or a scorer."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping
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
    """With a digest of its code, so that a run notices when the function has been edited."""
    from zlib import crc32

    def parts(code: Any) -> list[Any]:
        constants = [
            parts(value)
            if hasattr(value, "co_code")
            else sorted(value, key=repr)
            if type(value) is frozenset
            else value
            for value in code.co_consts
        ]
        return [code.co_code, code.co_names, constants]

    name = getattr(function, "__name__", type(function).__name__).strip("<>")
    code = getattr(function, "__code__", None)
    return name if code is None else f"{name}-{crc32(repr(parts(code)).encode()):08x}"
