"""list_files and grep."""

import base64
import json
import os
import re
from contextlib import aclosing
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Any

from msgspec import Meta
from pathspec import GitIgnoreSpec

from agent_tui._protocol.effects import Intent
from agent_tui._protocol.errors import ToolError
from agent_tui._protocol.interfaces import Action, Output, Tool, ToolOutcome
from agent_tui._protocol.text import count, one_line
from agent_tui._store.secret_files import MARKER
from agent_tui._system.ripgrep import ripgrep
from agent_tui._tools.define import Arguments, ToolContext, define
from agent_tui._tools.read import redacted_blocks

_MAX_FILES = 100_000
_MAX_MATCHES = 20_000
_LINE_CHARACTERS = 400
_KEY_MATERIAL = re.compile(r"[A-Za-z0-9+/=]{40}")
_ONLY_UNICODE = "Letters outside ASCII only match in UTF-8 and UTF-16 files. For others, put (?-u:.) in their place."
_Glob = Annotated[str, Meta(description="Such as *.py or src/**/*.ts")]


class ListFiles(Arguments):
    path: str = "."
    glob: _Glob = ""
    include_ignored: bool = False


class Grep(Arguments):
    pattern: str
    path: str = "."
    glob: _Glob = ""
    ignore_case: bool = False
    context: Annotated[int, Meta(ge=0, le=20, description="Lines around each match")] = 0
    include_ignored: bool = False


class _Selection:
    """The files of a search. Globs are applied here, since ripgrep lets its own override ignore files."""

    def __init__(self, tool_context: ToolContext, arguments: ListFiles | Grep) -> None:
        self._tool_context = tool_context
        self.path = tool_context.folder.find(arguments.path or ".")[0]
        self.name = tool_context.folder.name(self.path)
        self.options = ["--no-ignore"] if arguments.include_ignored else []
        try:
            self._spec = GitIgnoreSpec.from_lines(_alternatives(arguments.glob)) if arguments.glob else None
        except ValueError as error:
            raise ToolError(f"{arguments.glob!r} is not a valid glob.") from error

    def require(self) -> None:
        if not self.path.exists():
            raise ToolError(f"{self.name} does not exist.")
        if not self.path.is_dir() and not self.path.is_file():
            raise ToolError(f"{self.name} is a device, pipe or socket.")

    def takes(self, file: Path) -> bool:
        names = (self._tool_context.folder.name(file), os.path.relpath(file, self.path))
        return (not self._spec or any(map(self._spec.match_file, names))) and not self._tool_context.hides(file)


def _alternatives(glob: str) -> list[str]:
    glob = glob.removeprefix("./")
    if not (match := re.search(r"\{([^{}]*,[^{}]*)\}", glob)) or glob.count("{") > 4:
        return ["*", glob] if glob.startswith("!") else [glob]
    choices = (glob[: match.start()] + choice + glob[match.end() :] for choice in match[1].split(","))
    return [each for choice in choices for each in _alternatives(choice)]


def list_tool(tool_context: ToolContext) -> Tool:
    def prepare(arguments: ListFiles) -> Action:
        selection = _Selection(tool_context, arguments)

        async def run(output: Output) -> ToolOutcome:
            selection.require()
            names: list[str] = []
            command = ["--files", "--null", *selection.options, "--", str(selection.path)]
            async with aclosing(ripgrep(command, tool_context.folder.root, b"\0")) as records:
                async for record in records:
                    if selection.takes(file := Path(os.fsdecode(record))):
                        names.append(one_line(tool_context.folder.name(file), 4096))
                    if len(names) == _MAX_FILES:
                        break
            output.write("".join(f"{name}\n" for name in sorted(names)))
            return _outcome(len(names), _MAX_FILES, "file", "files", arguments)

        subject = os.path.normpath(os.path.join(selection.name, arguments.glob))
        return Action(Intent("list_files", "read", subject, reads=(selection.path,)), run)

    return define("list_files", "List the files below a folder, or those matching a glob.", "read", ListFiles, prepare)


def grep_tool(tool_context: ToolContext) -> Tool:
    def prepare(arguments: Grep) -> Action:
        selection = _Selection(tool_context, arguments)
        options = [*selection.options, f"--context={arguments.context}", *(["-i"] if arguments.ignore_case else [])]

        async def run(output: Output) -> ToolOutcome:
            selection.require()
            found: dict[Path, list[str]] = {}
            matches, takes, lines = 0, lru_cache(1)(selection.takes), _Lines(tool_context)
            command = ["--json", "--crlf", *options, "--regexp", arguments.pattern, "--", str(selection.path)]
            async with aclosing(ripgrep(command, tool_context.folder.root, b"\n")) as records:
                async for record in records:
                    event = json.loads(record)
                    if event["type"] not in ("match", "context"):
                        continue
                    file = Path(os.fsdecode(_bytes(event["data"]["path"])))
                    if takes(file) and (line := lines.show(file, event)) is not None:
                        found.setdefault(file, []).append(line)
                        matches += event["type"] == "match"
                    if matches == _MAX_MATCHES:
                        break
            output.write("".join(line for file in sorted(found) for line in found[file]))
            outcome = _outcome(matches, _MAX_MATCHES, "match", "matches", arguments)
            return (
                outcome if arguments.pattern.isascii() else replace(outcome, footer=f"{outcome.footer} {_ONLY_UNICODE}")
            )

        subject = arguments.pattern + ("" if selection.name == "." else f" in {selection.name}")
        return Action(Intent("grep", "read", subject, reads=(selection.path,)), run)

    return define("grep", "Search the content of files with a regular expression.", "read", Grep, prepare)


class _Lines:
    """Shows a line found by ripgrep as read_file would: some secrets can only be told from the lines around them."""

    def __init__(self, tool_context: ToolContext) -> None:
        self._tool_context = tool_context
        self._redacted = lru_cache(1)(self._redact)

    def _redact(self, file: Path) -> list[str]:
        try:
            return next(redacted_blocks(file, self._tool_context.redactor), "").split("\n")
        except (ToolError, OSError):
            return []

    def show(self, file: Path, event: dict[str, Any]) -> str | None:
        data, redactor = event["data"], self._tool_context.redactor
        raw, number = _bytes(data["lines"]), data["line_number"]
        text = raw.decode(errors="replace").rstrip("\r\n")
        hits = [raw[hit["start"] : hit["end"]].decode(errors="replace") for hit in data["submatches"][:20]]
        whole = self._redacted(file) if redactor.hides(file) or _KEY_MATERIAL.search(text) else []
        all_hidden = number <= len(whole) and whole[number - 1].startswith(MARKER)
        shown = MARKER if all_hidden else redactor.file(text, file)
        # Saying that a guess matches inside a hidden value would give the value away.
        if hits and redactor.hides(file) and data["submatches"][0]["end"] > len(shown.partition(MARKER)[0].encode()):
            return None
        if len(shown) > _LINE_CHARACTERS:
            start = max(0, shown.find(hits[0]) - _LINE_CHARACTERS // 4) if hits else 0
            shown = ("…" if start else "") + shown[start : start + _LINE_CHARACTERS] + "…"
        sign = ":" if event["type"] == "match" else "-"
        return f"{one_line(self._tool_context.folder.name(file), 4096)}{sign}{number}{sign}{shown}\n"


def _bytes(field: dict[str, str]) -> bytes:
    return field["text"].encode() if "text" in field else base64.b64decode(field["bytes"])


def _outcome(found: int, limit: int, noun: str, plural: str, arguments: ListFiles | Grep) -> ToolOutcome:
    footer = ""
    if found == limit:
        footer = f"Stopped after {limit:,} {plural}; there may be more. Narrow the search."
    elif not found:
        footer = f"No {plural}." + ("" if arguments.include_ignored else " Ignored files were left out.")
    return ToolOutcome(summary=count(found, noun, plural), footer=footer)
