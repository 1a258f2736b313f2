"""A progress bar for a notebook or a terminal."""

import json
import sys
from typing import Any

_BAR_WIDTH = 24


class ProgressBar:
    def __init__(self, is_wanted: bool | None) -> None:
        shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
        self._in_notebook = hasattr(shell, "kernel")
        is_watched = self._in_notebook or sys.stderr is not None and sys.stderr.isatty()
        self._is_shown = is_watched if is_wanted is None else is_wanted
        self._handle: Any = None
        self._width = 0

    def show(self, event: str) -> None:
        if not self._is_shown:
            return
        progress = json.loads(event)
        share = progress["done"] / max(progress["total"], 1)
        filled = round(share * _BAR_WIDTH)
        line = f"[{'#' * filled:<{_BAR_WIDTH}}] {progress['line']}"
        if not self._in_notebook:
            self._width = max(self._width, len(line))
            print(f"\r{line:<{self._width}}", end="", file=sys.stderr, flush=True)
            return
        from html import escape

        shown = {
            "text/plain": line,
            "text/html": f'<progress value="{share}"></progress> {escape(progress["line"])}',
        }
        if self._handle is None:
            self._handle = sys.modules["IPython.display"].display(shown, raw=True, display_id=True)
        else:
            self._handle.update(shown, raw=True)

    def close(self) -> None:
        if self._width:
            print(file=sys.stderr)
