"""read_file."""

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


class Read(Arguments):
    path: str
    offset: Annotated[int, Meta(ge=0, description="First line")] = 0
    limit: Annotated[int, Meta(ge=0, description="Number of lines")] = 0


def redacted_blocks(path: Path, redactor: Redactor) -> Generator[str, None, None]:
    """A text file with LF endings, in blocks that end at a line's end wherever lines are of a sane length."""
    with path.open("rb") as file:
        start = file.read(_BLOCK)
        bom, encoding = sniff(start if len(start) < _BLOCK else start[: start.rfind(b"\n") + 1] or start[:-4])
        if encoding is None:
            raise ToolError(f"{path.name} is a binary file of {byte_size(path.stat().st_size)}, not text.")
        file.seek(len(bom))
        text = io.TextIOWrapper(file, encoding, errors="replace")
        while block := text.read(_BLOCK):
            yield scrub(redactor.file(block + text.readline(_BLOCK), path))


def read_tool(tool_context: ToolContext) -> Tool:
    def prepare(arguments: Read) -> Action:
        path, note = tool_context.folder.find(arguments.path)
        name = tool_context.folder.name(path)
        first = max(1, arguments.offset)
        last = first + arguments.limit - 1 if arguments.limit else None

        async def run(output: Output) -> ToolOutcome:
            editable = require_file(path, name).st_size <= MAX_EDIT_BYTES
            seen = ((name, await in_thread(lambda: digest_of(path))),) if editable else ()
            number, shown, fresh, hidden, ended = 0, 0, True, False, False
            with closing(redacted_blocks(path, tool_context.redactor)) as blocks:
                while not output.full and not ended and (block := await in_thread(lambda: next(blocks, ""))):
                    wanted = []
                    for line in io.StringIO(block):
                        number += fresh
                        if ended := last is not None and number > last:
                            break
                        if number >= first:
                            wanted.append(f"{number}{GUTTER}{line}" if fresh else line)
                            shown += fresh
                        fresh = line.endswith("\n")
                    output.write(text := "".join(wanted))
                    hidden = hidden or MARKER in text
            if first > max(number, 1):
                raise ToolError(f"{name} has only {count(number, 'line')}.")
            notes = [
                note,
                "The file is empty." if not number else "",
                f"The file goes on after line {last}." if ended else "",
                f"{MARKER} stands for a hidden secret." if hidden else "",
            ]
            return ToolOutcome(summary=count(shown, "line"), footer=" ".join(filter(None, notes)), seen=seen)

        return Action(Intent("read_file", "read", name, reads=(path,)), run)

    description = f"Read a text file. Each line comes as NUMBER{GUTTER}TEXT; the number is not part of the file."
    return define("read_file", description, "read", Read, prepare)
