"""Reading the patch format that GPT models are trained to write."""

import re
from dataclasses import dataclass, field
from typing import Literal

from agent_tui._protocol.errors import ToolError
from agent_tui._protocol.text import one_line
from agent_tui._system.document import unify

GRAMMAR = r"""start: "*** Begin Patch\n" part+ "*** End Patch" "\n"?
part: "*** Add File: " TEXT ("+" LINE)* | "*** Delete File: " TEXT | "*** Update File: " TEXT move? chunk*
move: "*** Move to: " TEXT
chunk: ("@@" | "+" | "-" | " ") LINE | "*** End of File\n"
TEXT: /.+\n/
LINE: /.*\n/
"""
_BEGIN = "*** Begin Patch"
_END = "*** End Patch"
_HEADING = re.compile(r"\*\*\* (Add|Delete|Update) File:(.*)")
_WRAPPED = re.compile(r"""(?:apply_patch *)?<<-? *(["']?)(\w+)\1 *\n(.*)\n\2|```\w*\n(.*)\n```""", re.DOTALL)
_LINE_NUMBERS = re.compile(r"-\d+(?:,\d+)? \+\d+(?:,\d+)? @@")


@dataclass
class Chunk:
    """One place to change. Each of `lines` is a sign (a space, - or +) and its text."""

    anchors: list[str] = field(default_factory=list)
    """Lines of the file, each below the one before, after which the place lies."""
    lines: list[tuple[str, str]] = field(default_factory=list)
    at_end: bool = False

    @property
    def old(self) -> list[str]:
        return [text for sign, text in self.lines if sign != "+"]


@dataclass
class Section:
    """What a patch does to one file."""

    kind: Literal["Add", "Delete", "Update"]
    path: str
    content: str = ""
    move_to: str = ""
    chunks: list[Chunk] = field(default_factory=list)


def parse_patch(text: str) -> list[Section]:
    """Return a patch's sections. Raises `ToolError`, with the line that is wrong."""
    text = unify(text).strip()
    if wrapped := _WRAPPED.fullmatch(text):
        text = (wrapped[3] or wrapped[4] or "").strip()
    lines = text.split("\n")
    if lines[0].strip() != _BEGIN:
        raise _invalid(f"its first line must be `{_BEGIN}`")
    if len(lines) < 2 or lines[-1].strip() != _END:
        raise _invalid(f"its last line must be `{_END}`")
    bodies: list[tuple[re.Match[str], list[tuple[int, str]]]] = []
    for number, line in enumerate(lines[1:-1], 2):
        # Inside an update, a heading with a space before it is a line of the file.
        is_context = line.startswith(" ") and bodies and bodies[-1][0][1] == "Update"
        heading = None if is_context else _HEADING.fullmatch(line.strip())
        if heading:
            bodies.append((heading, []))
        elif bodies:
            bodies[-1][1].append((number, line))
        elif line.strip():
            raise _unexpected(number, line, "`*** Add File: `, `*** Update File: ` or `*** Delete File: `")
    if not bodies:
        raise _invalid("it names no file")
    return [_section(heading[1], heading[2].strip(), body) for heading, body in bodies]


def _section(kind: str, path: str, body: list[tuple[int, str]]) -> Section:
    if not path:
        raise _invalid(f"`*** {kind} File:` has no path")
    while body and not body[-1][1]:  # empty lines between two sections
        body.pop()
    if kind == "Delete":
        if body:
            raise _unexpected(*body[0], "the next file, since a deletion has no lines")
        return Section("Delete", path)
    if kind == "Add":
        for number, line in body:
            if line and not line.startswith("+"):
                raise _unexpected(number, line, "+, as every line of a new file does")
        return Section("Add", path, content="".join(f"{line[1:]}\n" for _, line in body))
    section = Section("Update", path)
    if body and body[0][1].startswith("*** Move to:"):
        section.move_to = body.pop(0)[1].removeprefix("*** Move to:").strip()
    section.chunks = _chunks(body)
    if not section.chunks and not section.move_to:
        raise _invalid(f"the update of {one_line(path)} changes nothing")
    return section


def _chunks(body: list[tuple[int, str]]) -> list[Chunk]:
    chunks = [Chunk()]
    for number, line in body:
        if line.startswith("@@"):
            if chunks[-1].lines:
                chunks.append(Chunk())
            anchor = line[2:].strip()
            if anchor.strip("@") and not _LINE_NUMBERS.match(anchor):
                chunks[-1].anchors.append(anchor)
        elif line.rstrip() == "*** End of File":
            chunks[-1].at_end = True
        elif line[:1] in ("+", "-", " "):
            chunks[-1].lines.append((line[0], line[1:]))
        elif line and not line.startswith("\\ No newline"):
            raise _unexpected(number, line, "a space, -, + or @@")
        elif not line and chunks[-1].lines:
            chunks[-1].lines.append((" ", ""))
    return [chunk for chunk in chunks if chunk.lines]


def _invalid(why: str) -> ToolError:
    return ToolError(f"The patch is not valid, so nothing was changed: {why}.")


def _unexpected(number: int, line: str, expected: str) -> ToolError:
    return _invalid(f"its line {number} is `{one_line(line, 80)}`, but must begin with {expected}")
