"""The closed catalog of blocks that the model can answer with, and the plain-text form of each."""

import math
import re
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from agent_tui._protocol.errors import ToolError
from agent_tui._protocol.text import one_line, sanitise

MAX_ROWS = 1000
MAX_COLUMNS = 12
MAX_CHOICES = 9
MAX_CHARACTERS = 200_000
_CONTENT = {"diff": "diff", "table": "rows", "pairs": "rows", "bars": "rows"}
"""The field that holds a block's content, where that is not `items`."""
_TASK = re.compile(r"(?:\[([ xX>])\] *)?(.*)", re.DOTALL)
_TASK_STATES = {"x": "Done", ">": "Doing", " ": "To do"}
_HUNK = re.compile(r"@@ -(\d{1,9})(?:,\d+)? \+(\d{1,9})(?:,\d+)? @@")


class Exhibit(Struct, forbid_unknown_fields=True):
    # No docstring: it would go into the schema that the model gets.
    kind: Literal["table", "pairs", "bars", "checklist", "diff", "choice", "pick"]
    title: str = ""
    rows: Annotated[list[list[str]], Meta(description="table: head row first; pairs, bars: [label, value]")] = []
    items: Annotated[
        list[str], Meta(description="choice, pick: options; checklist: '[x] done', '[>] doing', '[ ] to do'")
    ] = []
    diff: str = ""

    @property
    def asks(self) -> bool:
        return self.kind in ("choice", "pick")

    def check(self) -> None:
        """Raise `ToolError` if the block cannot be drawn."""
        needs = _CONTENT.get(self.kind, "items")
        if [name for name in ("rows", "items", "diff") if getattr(self, name)] != [needs]:
            raise ToolError(f"A block of kind {self.kind} takes a title and `{needs}`, and nothing else.")
        if max(len(self.rows), len(self.items)) > MAX_ROWS or len(repr(self)) > MAX_CHARACTERS:
            raise ToolError(f"A block holds at most {MAX_ROWS:,} rows or items, and {MAX_CHARACTERS:,} characters.")
        columns = len(self.rows[0]) if self.kind == "table" else 2
        if not 0 < columns <= MAX_COLUMNS:
            raise ToolError(f"A table has 1 to {MAX_COLUMNS} columns.")
        for at, row in enumerate(self.rows, 1):
            if len(row) != columns:
                raise ToolError(f"Row {at} has {len(row)} cells, where every row needs {columns}.")
            if self.kind == "bars" and number(row[1]) is None:
                raise ToolError(f"A bar's value must be a number of 0 or more, and {one_line(row[1], 40)!r} is not.")
        options = {item for item in self.items if item.strip()}
        if self.asks and (not self.title or len(options) < 2 or len(options) != len(self.items)):
            raise ToolError("A question needs a title, and two or more options that differ.")
        if self.kind == "choice" and len(self.items) > MAX_CHOICES:
            raise ToolError(f"A choice has at most {MAX_CHOICES} options. Use pick for more.")

    def tasks(self) -> list[tuple[str, str]]:
        """Each item's mark (x, > or a space) and text."""
        matches = filter(None, map(_TASK.fullmatch, self.items))
        return [((match[1] or " ").lower(), match[2]) for match in matches]

    def hunks(self) -> str:
        """A unified diff, in the form in which ours are drawn."""
        rows = []
        for row in self.diff.removesuffix("\n").split("\n"):
            if hunk := _HUNK.match(row):
                rows.append(f"@@ -{hunk[1]},0 +{hunk[2]},0 @@")
            elif row.startswith("+++ "):
                rows.append(f"= {row[4:].removeprefix('b/')}")
            elif not row.startswith(("--- a/", "--- /dev/null", "diff --git", "index ")):
                rows.append(row if row[:1] in ("+", "-", " ") else f" {row}")
        return "\n".join(rows)

    def plain(self) -> str:
        """The block in words, so that it can be listened to."""
        lines = []
        if self.kind in ("pairs", "bars"):
            lines = [f"{label}: {value}" for label, value in self.rows]
        elif self.kind == "table":
            head, *rows = self.rows
            lines = ["; ".join(f"{name}: {cell}" for name, cell in zip(head, row, strict=True)) for row in rows] or head
        elif self.kind == "checklist":
            lines = [f"{_TASK_STATES[mark]}: {text}" for mark, text in self.tasks()]
        elif self.asks:
            lines = [f"{at}. {item}" for at, item in enumerate(self.items, 1)]
        return sanitise("\n".join(filter(None, [self.title, *lines, self.diff])))


def number(text: str) -> float | None:
    """The number in a cell such as 1,200, $4.50 or 12 ms."""
    match = re.fullmatch(r"[$€£]?\s*([0-9][0-9,]*\.?[0-9]*(?:e[+-]?[0-9]+)?|\.[0-9]+)\s*[^0-9]*", text.strip())
    value = float(match[1].replace(",", "")) if match else math.inf
    return value if math.isfinite(value) else None


def with_text_cells(arguments: dict[str, Any]) -> dict[str, Any]:
    """The arguments with every cell as text, since models write numbers as numbers."""
    rows = arguments.get("rows")
    if not isinstance(rows, list):
        return arguments

    def text(cell: object) -> object:
        if cell is None:
            return ""
        return str(cell) if isinstance(cell, int | float) else cell

    return {**arguments, "rows": [list(map(text, row)) if isinstance(row, list) else row for row in rows]}


def exhibit_in(name: str, arguments: dict[str, Any]) -> Exhibit | None:
    """The block that a call shows, if it is a valid one."""
    if name != "show":
        return None
    given = {key: value for key, value in with_text_cells(arguments).items() if value is not None}
    try:
        exhibit = msgspec.convert(given, Exhibit)
        exhibit.check()
    except (msgspec.ValidationError, ToolError):
        return None
    return exhibit
