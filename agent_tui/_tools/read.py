"""The read_file tool."""

import io
from collections.abc import Generator
from contextlib import closing
from pathlib import Path
from typing import Annotated

from msgspec import Meta

from agent_tui._protocol.effects import Intent
from agent_tui._protocol.errors import ToolError
from agent_tui._protocol.interfaces import Action, Output, Tool, ToolOutcome
from agent_tui._protocol.text import byte_size, count, scrub
from agent_tui._store.redact import Redactor
from agent_tui._store.secret_files import MARKER
from agent_tui._system.document import MAX_EDIT_BYTES, sniff
from agent_tui._system.files import digest_of
from agent_tui._system.threads import in_thread
from agent_tui._tools.define import Arguments, ToolContext, define, require_file

GUTTER = "│"
_BLOCK = 4 << 20
_LONGEST_CHARACTER = 4


# The arguments of read_file.
class Read(Arguments):
    path: str
    offset: Annotated[int, Meta(ge=0, description="First line")] = 0
    limit: Annotated[int, Meta(ge=0, description="Number of lines")] = 0


def redacted_blocks(path: Path, redactor: Redactor) -> Generator[str, None, None]:
    """Yield a text file with LF endings and its secrets hidden. A block ends with a line, unless that is huge."""
    with path.open("rb") as file:
        start = file.read(_BLOCK)
        if len(start) == _BLOCK:  # half a character at the end would look like another encoding
            start = start[: start.rfind(b"\n") + 1] or start[:-_LONGEST_CHARACTER]
        bom, encoding = sniff(start)
        if encoding is None:
            raise ToolError(f"{path.name} is a binary file of {byte_size(path.stat().st_size)}, not text.")
        file.seek(len(bom))
        text = io.TextIOWrapper(file, encoding, errors="replace")
        while block := text.read(_BLOCK):
            yield scrub(redactor.file(block + text.readline(_BLOCK), path))


class _LineRange:
    """Picks the lines from `first` to `last` out of a file's blocks, and numbers them."""

    def __init__(self, first: int, last: int | None) -> None:
        self._first = first
        self._last = last
        self._at_line_start = True
        self.number = 0
        """The number of the latest line that was looked at."""
        self.shown = 0
        self.passed_last = False

    def take(self, block: str) -> str:
        """Return what is to be shown of the next block."""
        wanted = []
        for line in io.StringIO(block):
            if self._at_line_start:
                self.number += 1
            if self._last is not None and self.number > self._last:
                self.passed_last = True
                break
            if self.number >= self._first:
                if self._at_line_start:
                    wanted.append(f"{self.number}{GUTTER}")
                    self.shown += 1
                wanted.append(line)
            self._at_line_start = line.endswith("\n")
        return "".join(wanted)


def read_tool(tool_context: ToolContext) -> Tool:
    """Make `read_file`."""

    def prepare(arguments: Read) -> Action:
        path, note = tool_context.folder.find(arguments.path)
        name = tool_context.folder.name(path)
        first = max(1, arguments.offset)
        last = first + arguments.limit - 1 if arguments.limit else None

        async def run(output: Output) -> ToolOutcome:
            editable = require_file(path, name).st_size <= MAX_EDIT_BYTES
            seen = ((name, await in_thread(lambda: digest_of(path))),) if editable else ()
            lines = _LineRange(first, last)
            has_secret = False
            with closing(redacted_blocks(path, tool_context.redactor)) as blocks:
                while not output.full and not lines.passed_last:
                    block = await in_thread(lambda: next(blocks, ""))
                    if not block:
                        break
                    text = lines.take(block)
                    output.write(text)
                    has_secret = has_secret or MARKER in text
            if first > max(lines.number, 1):
                raise ToolError(f"{name} has only {count(lines.number, 'line')}.")
            notes = [note] if note else []
            if not lines.number:
                notes.append("The file is empty.")
            if lines.passed_last:
                notes.append(f"The file goes on after line {last}.")
            if has_secret:
                notes.append(f"{MARKER} stands for a hidden secret.")
            return ToolOutcome(summary=count(lines.shown, "line"), footer=" ".join(notes), seen=seen)

        return Action(Intent("read_file", "read", name, reads=(path,)), run)

    description = f"Read a text file. Each line comes as NUMBER{GUTTER}TEXT; the number is not part of the file."
    return define("read_file", description, "read", Read, prepare)
