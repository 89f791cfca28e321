"""A Jupyter notebook as text: the source of each cell, under a line that names the cell."""

import json
import re
import secrets
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import PurePath
from typing import Any

from agent_tui._protocol.errors import ToolError
from agent_tui._protocol.text import strip_controls
from agent_tui._system.document import unify

_HEADING = re.compile(r"^=== cell(?: (\d{1,9}))?: (code|markdown|raw) ===(?:\n|\Z)", re.MULTILINE)
_FIRST_VERSION_WITH_IDS = 5
_EMPTY = {"cells": [], "metadata": {}, "nbformat": 4, "nbformat_minor": _FIRST_VERSION_WITH_IDS}
HOW_TO_EDIT = "Edit the numbered lines like any text. A line `=== cell: code ===` (or markdown) starts a new cell."


def is_notebook(path: PurePath) -> bool:
    return path.suffix.lower() == ".ipynb"


def is_cells(text: str) -> bool:
    """Whether a text has the form in which a notebook is shown."""
    return _HEADING.match(unify(text)) is not None


@dataclass(frozen=True)
class Notebook:
    """A notebook's JSON, as it was saved and as data."""

    saved: str
    data: dict[str, Any]

    @classmethod
    def parse(cls, text: str) -> "Notebook | None":
        """Return the notebook, or None if the text is none that could be shown as cells and put together again."""
        try:
            notebook = cls(text, json.loads(text))
            headings = _HEADING.findall(notebook.text)
        except (ValueError, TypeError, KeyError, RecursionError):
            return None
        return notebook if headings and len(headings) == len(notebook.data["cells"]) else None

    @classmethod
    def empty(cls) -> "Notebook":
        return cls(json.dumps(_EMPTY, indent=1) + "\n", _EMPTY)

    @property
    def cells(self) -> list[str]:
        """Each cell's heading and source."""
        return [
            f"=== cell {number}: {cell['cell_type']} ===\n{_source(cell)}\n"
            for number, cell in enumerate(self.data["cells"], 1)
        ]

    @property
    def text(self) -> str:
        return "".join(self.cells)

    def outputs(self, index: int) -> str:
        """Return what a cell printed or showed. Pictures and the like are only named."""
        try:
            return "\n".join(text.rstrip("\n") for text in _output_texts(self.data["cells"][index].get("outputs", [])))
        except (TypeError, KeyError, AttributeError):
            return "[outputs of an unknown form]"

    def with_text(self, text: str) -> str:
        """Return the JSON of the notebook that has these cells. What did not change stays as it was saved."""
        before, *parts = _HEADING.split(unify(text))
        if before.strip():
            raise ToolError(f"There would be text before the first cell, so nothing was changed. {HOW_TO_EDIT}")
        unused = {str(number): cell for number, cell in enumerate(self.data["cells"], 1)}
        given = list(zip(parts[0::3], parts[1::3], (source.removesuffix("\n") for source in parts[2::3]), strict=True))
        # A model that inserts a cell may number the later ones afresh, so a cell is first known by its source.
        cells = [_claim_unchanged(unused, *each) for each in given]
        for index, (number, kind, source) in enumerate(given):
            if cells[index] is None:
                cells[index] = _changed(unused.pop(number, None) or self._new_cell(), kind, source)
        return self._saved_alike({**self.data, "cells": cells})

    def _new_cell(self) -> dict[str, Any]:
        minor = self.data.get("nbformat_minor")
        has_ids = isinstance(minor, int) and minor >= _FIRST_VERSION_WITH_IDS
        identity = {"id": secrets.token_hex(4)} if has_ids else {}
        return {"cell_type": "", **identity, "metadata": {}, "source": []}

    def _saved_alike(self, data: dict[str, Any]) -> str:
        """Write JSON in the layout of the saved text."""
        indent = re.match(r"\s*\{[\r\n]+([ \t]*)", self.saved)
        is_tight = not indent and '": ' not in self.saved[:20]
        text = json.dumps(
            data,
            indent=indent[1] if indent else None,
            separators=(",", ":") if is_tight else None,
            ensure_ascii=self.saved.isascii() and not json.dumps(self.data, ensure_ascii=False).isascii(),
        )
        return text + unify(self.saved[len(self.saved.rstrip()) :])


def _source(cell: dict[str, Any]) -> str:
    return unify("".join(cell["source"]))


def _claim_unchanged(unused: dict[str, Any], number: str | None, kind: str, source: str) -> dict[str, Any] | None:
    """Take the cell with this kind and source out of `unused`, preferring the one with this number."""
    if number is None:
        return None
    for key in (number, *unused) if number in unused else list(unused):
        if unused[key]["cell_type"] == kind and _source(unused[key]) == source:
            return dict(unused.pop(key))
    return None


def _changed(cell: dict[str, Any], kind: str, source: str) -> dict[str, Any]:
    """Return a cell with a new source. Its outputs go, since they came from other code."""
    lines = source if isinstance(cell["source"], str) else re.findall(r".*\n|.+", source)
    changed = {**cell, "cell_type": kind, "source": lines, "execution_count": None, "outputs": []}
    unwanted = ("attachments",) if kind == "code" else ("execution_count", "outputs")
    keys = list(changed) if kind == cell["cell_type"] else sorted(changed)
    return {key: changed[key] for key in keys if key not in unwanted}


def _output_texts(outputs: list[dict[str, Any]]) -> Iterator[str]:
    for output in outputs:
        if "text" in output:
            yield strip_controls("".join(output["text"]))
        if "ename" in output:
            yield strip_controls("\n".join(output.get("traceback") or [f"{output['ename']}: {output['evalue']}"]))
        forms = output.get("data", {})
        if "text/plain" in forms:
            yield strip_controls("".join(forms["text/plain"]))
        yield from (f"[{form}, not shown]" for form in forms if form.startswith("image/") or "text/plain" not in forms)
