"""The retrieve tool, which reads or searches the stored output of an earlier call."""

from collections.abc import Iterator
from typing import Annotated

from msgspec import Meta

from agent_tui._protocol.effects import Intent
from agent_tui._protocol.interfaces import Action, Output, Tool, ToolOutcome
from agent_tui._protocol.text import count, sanitise
from agent_tui._store.reader import CONTINUATION_BYTES, Reader, compile_pattern, parse_range
from agent_tui._system.threads import in_thread
from agent_tui._tools.define import Arguments, ToolContext, define

_PAGE = 22_000
_LONGEST_CHARACTER = 4


# The arguments of retrieve.
class Retrieve(Arguments):
    id: Annotated[str, Meta(description="Such as e3")]
    grep: str = ""
    lines: Annotated[str, Meta(description="Such as 100:150")] = ""
    offset: Annotated[int, Meta(ge=0, description="In bytes")] = 0


def retrieve_tool(tool_context: ToolContext) -> Tool:
    """Make `retrieve`."""

    def prepare(arguments: Retrieve) -> Action:
        first, last = parse_range(arguments.lines) if arguments.lines else (1, None)
        pattern = compile_pattern(arguments.grep) if arguments.grep else None

        def fetch(reader: Reader) -> tuple[str, str]:
            if pattern:
                return _page_of_matches(reader.grep(pattern, first, last))
            text, onward = _page_of_text(reader, start=arguments.offset or reader.offset_of(first), last=last)
            footer = f"{arguments.id} has {count(reader.line_count(), 'line')}."
            return text, f"{footer} Go on with {onward}." if onward else footer

        async def run(output: Output) -> ToolOutcome:
            with tool_context.evidence.open(arguments.id) as reader:
                text, footer = await in_thread(lambda: fetch(reader))
            output.write(sanitise(text))
            return ToolOutcome(summary=count(len(text.splitlines()), "line"), footer=footer)

        search = f"/{arguments.grep}/" if arguments.grep else ""
        subject = " ".join(filter(None, (arguments.id, arguments.lines, search)))
        return Action(Intent("retrieve", "read", subject), run)

    return define("retrieve", "Read or search the whole of an earlier result.", "read", Retrieve, prepare)


def _page_of_matches(lines: Iterator[str]) -> tuple[str, str]:
    """Return as many lines as fit on a page, and the footer."""
    text = ""
    for line in lines:
        if text and len(text) + len(line) > _PAGE:
            return text, "There are more matches: narrow grep or lines."
        text += line + "\n"
    return text, "" if text else "No matches."


def _page_of_text(reader: Reader, *, start: int, last: int | None) -> tuple[str, str]:
    """Return a page from byte `start` up to line `last`, and the argument that fetches the next, if there is one."""
    end = reader.size if last is None else reader.offset_of(last + 1)
    data = reader.read(start, min(_PAGE, end - start))
    if start + len(data) >= end:
        return data.decode(errors="replace"), ""
    if length := data.rfind(b"\n") + 1:
        onward = f'lines="{reader.line_at(start + length)}:{last or ""}"'
    else:
        length = _whole_characters(data)
        onward = f"offset={start + length}"
    return data[:length].decode(errors="replace"), onward


def _whole_characters(data: bytes) -> int:
    """Return a length at which UTF-8 can be cut without splitting the last character."""
    if data[-1:].isascii():
        return len(data)
    last_start = len(data.rstrip(CONTINUATION_BYTES)) - 1
    return max(last_start, len(data) - _LONGEST_CHARACTER)
