"""Several questions about each row."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping
from typing import Any

from . import _native


class Codebook:
    """A checked codebook: from a YAML file or a spreadsheet, a dict, or the dict's keys as keywords.

    >>> Codebook(questions=[{"name": "tone", "type": "choice", "labels": ["warm", "cold"]}])
    """

    def __init__(
        self, source: str | os.PathLike[str] | Mapping[str, Any] | Codebook | None = None, /, **keys: Any
    ) -> None:
        if isinstance(source, str | os.PathLike):
            if keys:
                raise TypeError("give a codebook's file or its keys, not both")
            self._json, self._yaml = _native.codebook(source, "")
        else:
            given = source.to_dict() if isinstance(source, Codebook) else source or {}
            text = json.dumps({**given, **keys}, ensure_ascii=False, indent=1)
            self._json, self._yaml = _native.codebook(None, text)

    def to_dict(self) -> dict[str, Any]:
        """The keys of its YAML file."""
        return dict(json.loads(self._json))

    def to_yaml(self) -> str:
        """The text of a file for `--codebook`."""
        return self._yaml

    def __repr__(self) -> str:
        return f"Codebook({self.to_dict()!r})"
