"""Panels for reading long text: searching it, and going to a line."""

import asyncio
import io
import re
from collections.abc import Callable
from typing import ClassVar

from textual import work
from textual.app import ComposeResult
from textual.binding import BindingType
from textual.content import Content

from agent_tui._frontends.shared.searching import nearest_match
from agent_tui._frontends.tui.panels.browser import Browser
from agent_tui._frontends.tui.panels.pager import Pager
from agent_tui._frontends.tui.panels.panel import bindings
from agent_tui._protocol.errors import AgentError
from agent_tui._protocol.text import count, one_line
from agent_tui._session.store import Reader


def text_opener(text: str) -> Callable[[], Reader]:
    """What opens a text for a pager."""
    data = text.encode(errors="replace")
    return lambda: Reader(io.BytesIO(data))


class Reading(Browser):
    """A panel with pagers. A search is of the one that has the focus, or else of the first."""

    BINDINGS: ClassVar[list[BindingType]] = bindings("search next_match previous_match line")

    def __init__(self) -> None:
        super().__init__()
        self.sought = ""

    @property
    def pager(self) -> Pager:
        return next(pane for pane in (self.pane, *self.panes) if isinstance(pane, Pager) and pane.display)

    async def load(self, pager: Pager, opener: Callable[[], Reader]) -> None:
        """Show a text in a pager, or say why it cannot be opened."""
        try:
            reader = opener()
        except AgentError as error:
            self.say(str(error), went_well=False)
            opener = text_opener("")
            reader = opener()
        try:
            lines = await asyncio.to_thread(reader.line_count)
        except asyncio.CancelledError:
            reader.close()
            raise
        pager.load(reader, lines, opener)

    def action_line(self) -> None:
        self.ask("Line", "its number", self.go_to_line)

    def go_to_line(self, text: str) -> None:
        number = text.replace(",", "")
        reader = self.pager.reader
        total = reader.line_count() if reader else 0
        if reader and re.fullmatch(r"[1-9][0-9]{0,11}", number) and int(number) <= total:
            self.pager.reveal(reader.offset_of(int(number)), None)
        else:
            self.say(f"There is no line {one_line(text)}: this has {count(total, 'line')}.", went_well=False)

    def action_search(self) -> None:
        self.ask("Search", "text, or a regular expression", self.search)

    def search(self, query: str) -> None:
        self.sought = query or self.sought
        self.pager.match = None
        self._find(forwards=True)

    def action_next_match(self) -> None:
        self._find(forwards=True)

    def action_previous_match(self) -> None:
        self._find(forwards=False)

    @work(group="search", exclusive=True)
    async def _find(self, *, forwards: bool) -> None:
        pager = self.pager
        opener = pager.opener
        if not (self.sought and opener):
            return
        origin = pager.top[0] if pager.match is None else pager.match
        if pager.match is not None and forwards:
            origin += 1  # past the match that is shown
        self.say("Searching…")
        try:
            found = await asyncio.to_thread(nearest_match, opener, self.sought, origin, forwards)
        except AgentError as error:
            self.say(str(error), went_well=False)
            return
        if found is None:
            self.say(f"{one_line(self.sought)} was not found.", went_well=False)
        elif pager.reader and pager.opener is opener:
            offset, pattern = found
            pager.reveal(offset, pattern)
            wrapped = ", after going round" if (offset < origin) == forwards else ""
            self.say(f"Found on line {pager.reader.line_at(min(offset, pager.reader.size)):,}{wrapped}.")


class FilePanel(Reading):
    """A file as it is now, opened at a line."""

    HEADING = ("File", "as it is now")
    KEYS = (("search", "search"), ("next_match previous_match", "next, previous"), ("line", "line"))

    def __init__(self, name: str, text: str, line: int | None) -> None:
        super().__init__()
        self._text = text
        self._line = line
        self.panes = [Pager(Content(one_line(name)))]

    def body(self) -> ComposeResult:
        yield from self.panes

    async def on_mount(self) -> None:
        await self.load(self.pager, text_opener(self._text))
        if self._line is not None:
            self.go_to_line(str(self._line))
