"""Exceptions, and where notices go."""

import json
import re
import sys
import warnings
from collections.abc import Collection, Iterable
from contextvars import ContextVar
from types import FrameType


class Error(Exception):
    """Anything that labelmill reports. The message gives the cause and the next step."""


class UsageError(Error, ValueError):
    """The keywords are wrong, or do not go together."""


class InputError(Error, ValueError):
    """A table, a codebook or a stored run cannot be used."""


class OutputExistsError(Error, FileExistsError):
    """The output is in the way, or was made with other settings."""


class OutputBusyError(Error):
    """Another run is writing the output."""


class ProviderError(Error):
    """The provider cannot be reached with this key, address and model."""


class HaltedError(Error):
    """The run stopped part of the way. Its answers are kept, and the same call goes on with it."""


class CostNotApprovedError(Error):
    """The run is likely to be expensive, and has no `max_cost`."""


class LabelmillWarning(UserWarning):
    """A notice that may bear on the results."""


_KINDS: dict[str, type[Error]] = {
    "usage": UsageError,
    "input": InputError,
    "output_exists": OutputExistsError,
    "output_busy": OutputBusyError,
    "provider": ProviderError,
    "halted": HaltedError,
    "cost_not_approved": CostNotApprovedError,
}


#: Set while a plan is made whose notices another will repeat.
is_muted = ContextVar("is_muted", default=False)


def _for_caller(message: str) -> str:
    """The caller gave a table, and knows nothing of the file that it was saved in."""
    return re.sub(r"\S*[0-9a-f]{16}[/\\]rows\.jsonl", "the table", message)


def of_kind(kind: str, message: str) -> Error:
    """Called by the native module, with the kind as JSON."""
    return _KINDS.get(json.loads(kind), Error)(_for_caller(message))


def show_notice(level: str, message: str) -> None:
    if is_muted.get():
        return
    message = _for_caller(message)
    if level in ("WARNING", "ERROR"):
        warnings.warn(message, LabelmillWarning, stacklevel=_callers_level())
    else:
        # Imported here, so that the command starts sooner.
        import logging

        logging.getLogger("labelmill").log(logging.INFO if level == "INFO" else logging.DEBUG, message)


def _callers_level() -> int:
    """The `stacklevel` of the first frame outside this package."""
    frame: FrameType | None = sys._getframe(1)
    level = 1
    while frame is not None and frame.f_globals.get("__package__") == __package__:
        frame, level = frame.f_back, level + 1
    return level


def check_keywords(given: Iterable[str], known: Collection[str]) -> None:
    for name in given:
        if name not in known:
            from difflib import get_close_matches

            renamed = {"label_set": "labels", "input": "data", "prompt": "system_prompt"}
            close = [renamed[name]] if name in renamed else get_close_matches(name, known, n=1)
            advice = f"; did you mean '{close[0]}'?" if close else ""
            raise TypeError(f"unexpected keyword argument '{name}'{advice}")
