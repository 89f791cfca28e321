"""The list_files and grep tools."""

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
_NAME_CHARACTERS = 4096
_MAX_BRACES = 4
_KEY_MATERIAL = re.compile(r"[A-Za-z0-9+/=]{40}")
_ONLY_UNICODE = "Letters outside ASCII only match in UTF-8 and UTF-16 files. For others, put (?-u:.) in their place."
_Glob = Annotated[str, Meta(description="Such as *.py or src/**/*.ts")]


# The arguments of list_files.
class ListFiles(Arguments):
    path: str = "."
    glob: _Glob = ""
    include_ignored: bool = False


# The arguments of grep.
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
        self.path, _ = tool_context.folder.find(arguments.path or ".")
        self.name = tool_context.folder.name(self.path)
        self.options = ["--no-ignore"] if arguments.include_ignored else []
        try:
            self._spec = GitIgnoreSpec.from_lines(_alternatives(arguments.glob)) if arguments.glob else None
        except ValueError as error:
            raise ToolError(f"{arguments.glob!r} is not a valid glob.") from error

    def require(self) -> None:
        """Raise `ToolError` unless the path is a file or a folder."""
        if not self.path.exists():
            raise ToolError(f"{self.name} does not exist.")
        if not self.path.is_dir() and not self.path.is_file():
            raise ToolError(f"{self.name} is a device, pipe or socket.")

    def takes(self, file: Path) -> bool:
        """Whether a file matches the glob, from the folder or from the searched path, and may be read."""
        names = (self._tool_context.folder.name(file), os.path.relpath(file, self.path))
        if self._spec and not any(map(self._spec.match_file, names)):
            return False
        return not self._tool_context.hides(file)


def _alternatives(glob: str) -> list[str]:
    """Turn a glob into .gitignore patterns, which have no braces."""
    glob = glob.removeprefix("./")
    match = re.search(r"\{([^{}]*,[^{}]*)\}", glob)
    if not match or glob.count("{") > _MAX_BRACES:
        # An exclusion needs something to exclude from.
        return ["*", glob] if glob.startswith("!") else [glob]
    choices = (glob[: match.start()] + choice + glob[match.end() :] for choice in match[1].split(","))
    return [each for choice in choices for each in _alternatives(choice)]


def list_tool(tool_context: ToolContext) -> Tool:
    """Make `list_files`."""

    def prepare(arguments: ListFiles) -> Action:
        selection = _Selection(tool_context, arguments)

        async def run(output: Output) -> ToolOutcome:
            selection.require()
            names: list[str] = []
            command = ["--files", "--null", *selection.options, "--", str(selection.path)]
            async with aclosing(ripgrep(command, tool_context.folder.root, b"\0")) as records:
                async for record in records:
                    file = Path(os.fsdecode(record))
                    if selection.takes(file):
                        names.append(one_line(tool_context.folder.name(file), _NAME_CHARACTERS))
                    if len(names) == _MAX_FILES:
                        break
            output.write("".join(f"{name}\n" for name in sorted(names)))
            return _outcome(len(names), arguments, limit=_MAX_FILES, noun="file", plural="files")

        subject = os.path.normpath(os.path.join(selection.name, arguments.glob))
        return Action(Intent("list_files", "read", subject, reads=(selection.path,)), run)

    return define("list_files", "List the files below a folder, or those matching a glob.", "read", ListFiles, prepare)


def grep_tool(tool_context: ToolContext) -> Tool:
    """Make `grep`."""

    def prepare(arguments: Grep) -> Action:
        selection = _Selection(tool_context, arguments)
        options = [*selection.options, f"--context={arguments.context}"]
        if arguments.ignore_case:
            options.append("-i")

        async def run(output: Output) -> ToolOutcome:
            selection.require()
            found: dict[Path, list[str]] = {}
            matches = 0
            takes = lru_cache(1)(selection.takes)  # ripgrep reports one file after another
            lines = _Lines(tool_context)
            command = ["--json", "--crlf", *options, "--regexp", arguments.pattern, "--", str(selection.path)]
            async with aclosing(ripgrep(command, tool_context.folder.root, b"\n")) as records:
                async for record in records:
                    event = json.loads(record)
                    if event["type"] not in ("match", "context"):
                        continue
                    file = Path(os.fsdecode(_bytes(event["data"]["path"])))
                    line = lines.show(file, event) if takes(file) else None
                    if line is None:
                        continue
                    found.setdefault(file, []).append(line)
                    if event["type"] == "match":
                        matches += 1
                    if matches == _MAX_MATCHES:
                        break
            output.write("".join(line for file in sorted(found) for line in found[file]))
            outcome = _outcome(matches, arguments, limit=_MAX_MATCHES, noun="match", plural="matches")
            if arguments.pattern.isascii():
                return outcome
            return replace(outcome, footer=f"{outcome.footer} {_ONLY_UNICODE}")

        subject = arguments.pattern if selection.name == "." else f"{arguments.pattern} in {selection.name}"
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
        """Format a line that ripgrep reported, or return None if even its match must stay hidden."""
        data = event["data"]
        raw = _bytes(data["lines"])
        number = data["line_number"]
        shown = self._redacted_line(file, raw.decode(errors="replace").rstrip("\r\n"), number)
        hit = data["submatches"][0] if data["submatches"] else None
        # Saying that a guess matches inside a hidden value would give the value away.
        if hit and self._tool_context.redactor.hides(file) and hit["end"] > len(shown.partition(MARKER)[0].encode()):
            return None
        if len(shown) > _LINE_CHARACTERS:
            matched = raw[hit["start"] : hit["end"]].decode(errors="replace") if hit else ""
            shown = _excerpt(shown, around=matched)
        sign = ":" if event["type"] == "match" else "-"
        return f"{one_line(self._tool_context.folder.name(file), _NAME_CHARACTERS)}{sign}{number}{sign}{shown}\n"

    def _redacted_line(self, file: Path, text: str, number: int) -> str:
        redactor = self._tool_context.redactor
        if redactor.hides(file) or _KEY_MATERIAL.search(text):
            in_context = self._redacted(file)
            if number <= len(in_context) and in_context[number - 1].startswith(MARKER):
                return MARKER
        return redactor.file(text, file)


def _excerpt(line: str, *, around: str) -> str:
    """Cut a long line down to the stretch around a match."""
    start = max(0, line.find(around) - _LINE_CHARACTERS // 4)
    excerpt = line[start : start + _LINE_CHARACTERS]
    return f"…{excerpt}…" if start else f"{excerpt}…"


def _bytes(field: dict[str, str]) -> bytes:
    """Read a field of ripgrep's JSON, which holds base64 where it is not UTF-8."""
    return field["text"].encode() if "text" in field else base64.b64decode(field["bytes"])


def _outcome(found: int, arguments: ListFiles | Grep, *, limit: int, noun: str, plural: str) -> ToolOutcome:
    footer = ""
    if found == limit:
        footer = f"Stopped after {limit:,} {plural}; there may be more. Narrow the search."
    elif not found:
        footer = f"No {plural}."
        if not arguments.include_ignored:
            footer += " Ignored files were left out."
    return ToolOutcome(summary=count(found, noun, plural), footer=footer)
