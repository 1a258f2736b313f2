"""Names a function by what it does, so that a run notices when it has been edited or given other values."""

from __future__ import annotations

import dis
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from itertools import pairwise
from types import CodeType, FunctionType, MethodType
from typing import Any
from zlib import crc32

#: Methods that change a list, a dict or a set.
_CHANGING = {"add", "append", "clear", "discard", "extend", "insert", "pop", "remove", "setdefault", "update"}


def name_with_digest(function: Callable[..., Any]) -> str:
    walk = _Walk(with_containers=True)
    contents = walk.contents(function)
    # A function that keeps a cache or a list of its calls is the same function afterwards.
    if any(isinstance(value, CodeType) and _keeps_state(value) for value in walk.seen.values()):
        contents = _Walk(with_containers=False).contents(function)
    name = getattr(function, "__name__", type(function).__name__).strip("<>")
    return f"{name}-{crc32(repr(contents).encode()):08x}"


class _Walk:
    def __init__(self, with_containers: bool) -> None:
        self.with_containers = with_containers
        #: By id. They are kept alive, so that no other value gets one of those.
        self.seen: dict[int, Any] = {}

    def contents(self, value: Any) -> Any:
        """The code and plain data that a value reaches, in a form that is the same in every process."""
        if value is None or isinstance(value, str | bytes | int | float | re.Pattern):
            return getattr(value, "pattern", value)
        if id(value) in self.seen or isinstance(value, list | dict | set) and not self.with_containers:
            return None
        self.seen[id(value)] = value
        if isinstance(value, set | frozenset):
            return sorted(repr(_Walk(self.with_containers).contents(item)) for item in value)
        parts = _parts(value)
        return type(value).__name__ if parts is None else [self.contents(part) for part in parts]


def _parts(value: Any) -> Iterable[Any] | None:
    if isinstance(value, list | tuple):
        return value
    if isinstance(value, dict):
        return value.items()
    if isinstance(value, CodeType):
        return [value.co_code, value.co_names, value.co_consts]
    if isinstance(value, partial):
        return [value.func, value.args, *value.keywords.items()]
    if isinstance(value, MethodType):
        return [value.__func__, getattr(value.__self__, "__dict__", None)]
    if isinstance(value, FunctionType):
        return [value.__code__, value.__defaults__, *(value.__kwdefaults__ or {}).items(), *_outer(value)]
    is_callable_object = callable(value) and isinstance(type(value).__call__, FunctionType)
    return [value.__call__] if is_callable_object else None


def _outer(function: FunctionType) -> list[Any]:
    """The values that it reads from outside, apart from those that it sets and the functions of other modules."""
    code = function.__code__
    values = {name: function.__globals__.get(name) for name in _names(code, "LOAD_GLOBAL")}
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        # A variable that is not yet set has an empty cell.
        with suppress(ValueError):
            values[name] = cell.cell_contents
    is_set = {*_names(code, "STORE_GLOBAL"), *_names(code, "STORE_DEREF")}
    return [
        value
        for name, value in values.items()
        if name not in is_set
        and (not callable(value) or getattr(value, "__module__", None) == function.__module__)
    ]


def _names(code: CodeType, operation: str) -> list[str]:
    """The variables of an operation, also in the functions and comprehensions inside `code`."""
    own = [step.argval for step in dis.get_instructions(code) if step.opname == operation]
    inner = (constant for constant in code.co_consts if isinstance(constant, CodeType))
    return own + [name for constant in inner for name in _names(constant, operation)]


def _keeps_state(code: CodeType) -> bool:
    own_variables = code.co_varnames[code.co_argcount + code.co_kwonlyargcount :]
    return any(
        step.opname in ("STORE_SUBSCR", "STORE_ATTR")
        or step.opname in ("LOAD_ATTR", "LOAD_METHOD")
        and step.argval in _CHANGING
        and before.argval not in own_variables
        for before, step in pairwise(dis.get_instructions(code))
    )
