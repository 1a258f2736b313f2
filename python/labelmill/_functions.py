"""A Python function as a validator or a scorer."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping
from typing import Any

from . import _native
from ._digest import name_with_digest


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

    return name_with_digest(function), check


def as_scorer(function: Callable[[dict[str, Any]], Any]) -> _native._Callback:
    def grade(text: str) -> str:
        verdict = _plain(function(json.loads(text)))
        if not isinstance(verdict, int | float | Mapping):
            raise TypeError(f"a scorer must return True, False, a score or a dict, not {verdict!r}")
        return json.dumps(verdict, default=_plain, allow_nan=False)

    return name_with_digest(function), grade


def _plain(value: Any) -> Any:
    """NumPy's numbers as Python's."""
    return value.tolist() if hasattr(value, "tolist") else value
