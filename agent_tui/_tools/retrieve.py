"""retrieve."""

from collections.abc import Iterator
from typing import Annotated

from msgspec import Meta

from agent_tui._protocol.effects import Intent
from agent_tui._protocol.interfaces import Action, Output, Tool, ToolOutcome
from agent_tui._protocol.text import count, sanitise
from agent_tui._store.reader import Reader, compile_pattern, parse_range
from agent_tui._system.threads import in_thread
from agent_tui._tools.define import Arguments, ToolContext, define

_PAGE = 22_000


class Retrieve(Arguments):
    id: Annotated[str, Meta(description="Such as e3")]
    grep: Annotated[str, Meta(description="Regular expression")] = ""
    lines: Annotated[str, Meta(description="Such as 100:150")] = ""
    offset: Annotated[int, Meta(ge=0, description="Byte offset, for very long lines")] = 0


def retrieve_tool(tool_context: ToolContext) -> Tool:
    def prepare(arguments: Retrieve) -> Action:
        first, last = parse_range(arguments.lines) if arguments.lines else (1, None)
        pattern = compile_pattern(arguments.grep) if arguments.grep else None

        def fetch(reader: Reader) -> tuple[str, str]:
            total = f"{arguments.id} has {count(reader.line_count(), 'line')}."
            if pattern:
                text, more = _fill(reader.grep(pattern, first, last))
                return text, "There are more matches: narrow grep or lines." if more else "" if text else "No matches."
            start = arguments.offset or reader.offset_of(first)
            end = reader.size if last is None else reader.offset_of(last + 1)
            data = reader.read(start, min(_PAGE, end - start))
            if start + len(data) >= end:
                return data.decode(errors="replace"), total
            if whole := data.rfind(b"\n") + 1:
                onward = f'lines="{reader.line_at(start + whole)}:{last or ""}"'
            else:
                whole = len(data.rstrip(bytes(range(0x80, 0xC0)))) - 1 if data[-1] > 0x7F else len(data)
                whole = max(whole, len(data) - 4)
                onward = f"offset={start + whole}"
            return data[:whole].decode(errors="replace"), f"{total} Go on with {onward}."

        async def run(output: Output) -> ToolOutcome:
            with tool_context.evidence.open(arguments.id) as reader:
                text, footer = await in_thread(lambda: fetch(reader))
            output.write(sanitise(text))
            return ToolOutcome(summary=count(len(text.splitlines()), "line"), footer=footer)

        subject = " ".join(filter(None, (arguments.id, arguments.lines, arguments.grep and f"/{arguments.grep}/")))
        return Action(Intent("retrieve", "read", subject), run)

    return define("retrieve", "Read or search the whole of an earlier result.", "read", Retrieve, prepare)


def _fill(lines: Iterator[str]) -> tuple[str, bool]:
    """As many lines as fit on a page, and whether more were left."""
    text = ""
    for line in lines:
        if text and len(text) + len(line) > _PAGE:
            return text, True
        text += line + "\n"
    return text, False
