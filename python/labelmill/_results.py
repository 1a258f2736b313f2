"""What the study functions give."""

from __future__ import annotations

import json
import os
from importlib import import_module
from typing import Any

from . import _native
from ._errors import OutputExistsError, UsageError

_FORMATS = {
    ".txt": "text",
    ".json": "json",
    ".md": "markdown",
    ".tex": "latex",
    ".docx": "docx",
    ".csv": "csv",
}


class Result:
    """A report, comparison, estimate, regression, agreement or methods section."""

    def __init__(self, document: _native.Document) -> None:
        self._document = document

    def to_dict(self) -> dict[str, Any]:
        """With the keys of the command line's `--format json`."""
        return dict(json.loads(self._document.render("json")))

    def to_pandas(self) -> Any:
        """With the columns of the command line's `--format csv`."""
        header, rows = json.loads(self._document.table())
        return import_module("pandas").DataFrame(rows, columns=header)

    def to_markdown(self) -> str:
        return self._document.render("markdown").decode()

    def to_latex(self) -> str:
        return self._document.render("latex").decode()

    def save(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Write it as .txt, .json, .md, .tex, .docx or .csv, or its chart as .png or .svg."""
        ending = os.path.splitext(path)[1].lower()
        if ending in _FORMATS:
            content: bytes | None = self._document.render(_FORMATS[ending])
        elif ending in (".png", ".svg"):
            content = self._document.chart(ending[1:])
        else:
            raise UsageError(f"give a name that ends in {', '.join(_FORMATS)}, .png or .svg")
        if content is None:
            raise UsageError("this result has no chart")
        try:
            with open(os.path.expanduser(path), "wb" if overwrite else "xb") as file:
                file.write(content)
        except FileExistsError:
            raise OutputExistsError(
                f"{os.fspath(path)} exists; choose another name, or add overwrite=True"
            ) from None

    def __repr__(self) -> str:
        return self._document.render("text").decode()

    def _repr_markdown_(self) -> str:
        from base64 import b64encode

        png = self._document.chart("png")
        chart = f"\n![Chart](data:image/png;base64,{b64encode(png).decode()})\n" if png else ""
        return self.to_markdown() + chart


class Sheet:
    """Rows for a person to label. Fill in its empty gold columns, and give it back as `gold=`."""

    def __init__(self, sheet: _native.Sheet) -> None:
        self._sheet = sheet

    def to_dict(self) -> dict[str, list[Any]]:
        """A list for each column."""
        header, rows = self._sheet.table()
        return {name: [row[at] or None for row in rows] for at, name in enumerate(header)}

    def to_pandas(self) -> Any:
        return import_module("pandas").DataFrame(self.to_dict())

    def save(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Write it as .csv, or as .xlsx with a list of the labels to pick from."""
        self._sheet.save(path, overwrite)

    def split(self, coders: int, *, overlap: float = 1.0) -> list[Sheet]:
        """A sheet for each coder. All get the share `overlap` of the rows; the others go to one each."""
        if coders < 1:
            raise UsageError("coders must be 1 or more")
        return [Sheet(sheet) for sheet in self._sheet.split(coders, overlap)]

    def __len__(self) -> int:
        return len(self._sheet.table()[1])

    def __repr__(self) -> str:
        header, rows = self._sheet.table()
        return f"<Sheet of {len(rows)} rows: {', '.join(header)}>"

    def _repr_html_(self) -> str:
        from html import escape

        header, rows = self._sheet.table()
        lines = ("".join(f"<td>{escape(cell[:200])}</td>" for cell in row) for row in [header, *rows[:10]])
        return f"<table><tr>{'</tr><tr>'.join(lines)}</tr></table><p>{len(rows)} rows</p>"
