"""Evidence: any result in full and, where the model got less of it, exactly what it saw."""

import asyncio
import re
from functools import partial
from typing import ClassVar

from rich.segment import Segment
from textual import work
from textual.app import ComposeResult
from textual.binding import BindingType
from textual.containers import Container
from textual.content import Content

from agent_tui._frontends.shared.checks import find_check
from agent_tui._frontends.shared.layout import Line, clip
from agent_tui._frontends.shared.searching import (
    CHILD_ID,
    Hit,
    Pattern,
    failure_in,
    hits_summary,
    search_all,
    with_matches,
)
from agent_tui._frontends.shared.text_views import child_transcript, evidence_names
from agent_tui._frontends.shared.theme import Palette
from agent_tui._frontends.tui.panels.pager import Pager
from agent_tui._frontends.tui.panels.panel import bindings
from agent_tui._frontends.tui.panels.reading import Reading, text_opener
from agent_tui._frontends.tui.panels.rows import Rows
from agent_tui._protocol.errors import AgentError
from agent_tui._protocol.text import byte_size, one_line
from agent_tui._session.session import Session


class EvidencePanel(Reading):
    """A list of results, or of the hits of a search, over the one that is chosen.

    With `chosen` it opens on that result, where `wanted` is a line's number or text to find. Without, `wanted` is text
    to find in all results.
    """

    HEADING = ("Evidence", "every result in full")
    KEYS = (
        ("next previous", "result"),
        ("search", "search"),
        ("next_match previous_match", "match"),
        ("line", "line"),
        ("pane", "pane"),
    )
    BINDINGS: ClassVar[list[BindingType]] = bindings("next previous")

    def __init__(self, session: Session, chosen: str = "", wanted: str = "") -> None:
        super().__init__()
        self._session = session
        self._store = session.store
        self._names = evidence_names(session.store, also=(chosen, *session.jobs.all))
        self._chosen = chosen
        self._wanted = wanted
        self._pattern: Pattern | None = None
        """What found the hits, while those are listed."""
        self._list: Rows[str | Hit] = Rows(self._draw_row, self._show_current, id="list")
        self._full = Pager("")
        self._seen = Pager("What the model saw")
        self._seen.display = False
        self.panes = [self._list, self._full, self._seen]

    def body(self) -> ComposeResult:
        yield self._list
        yield Container(self._full, self._seen, id="panes")

    def on_mount(self) -> None:
        self.set_focus(self._full if self._chosen else self._list)
        if self._wanted and not self._chosen:
            self._search_all(self._wanted)
        else:
            self._list_results()

    # The list.

    def _list_results(self) -> None:
        self._pattern = None
        rows: list[str | Hit] = [*self._store.tasks, *self._names]
        self._fill(rows, rows.index(self._chosen) if self._chosen else len(rows), "Results")
        if not rows:
            self.say("No tool has run yet.", went_well=False)

    def _fill(self, rows: list[str | Hit], cursor: int, title: str) -> None:
        self._list.border_title = Content(title)
        self._list.styles.height = len(rows) + self._list.styles.gutter.height
        self._list.set_class(self._pattern is not None, "-hits")
        self._list.show(rows, cursor)
        self._show_current()

    def _draw_row(self, row: str | Hit, palette: Palette, width: int) -> list[Line]:
        if not isinstance(row, Hit):
            return [clip([Segment(f"{row:<5}", palette.muted), *self._about(row, palette)], width)]
        place = Segment(f"{row.evidence}:{row.line}".ljust(9) + " ", palette.accent)
        source = Segment(f"{one_line(self._subject(row.evidence), width // 4):<{width // 4 + 1}} ", palette.muted)
        return [clip([place, source, *with_matches([Segment(row.text, palette.text)], self._pattern, palette)], width)]

    def _about(self, name: str, palette: Palette) -> Line:
        call = self._store.results.get(name)
        if call is None:
            return [Segment(self._subject(name), palette.text)]
        result = call.result
        return [
            Segment(f"{result.status:<10}", palette.success if result.ok else palette.warning),
            Segment(f"{byte_size(result.size):>8} {'cut' if result.cut else '':<4}", palette.muted),
            Segment(f"{one_line(call.tool)} ", palette.strong),
            Segment(one_line(call.subject), palette.text),
        ]

    def _subject(self, name: str) -> str:
        if call := self._store.results.get(name):
            return one_line(f"{call.tool} {call.subject}")
        if name in self._store.tasks:
            return f"child agent: {one_line(self._store.tasks[name])}"
        return one_line(str(self._session.jobs.all.get(name, "")).removeprefix(name).lstrip(": "))

    def action_next(self) -> None:
        self._list.go(self._list.cursor + 1)

    def action_previous(self) -> None:
        self._list.go(self._list.cursor - 1)

    def open(self) -> None:
        row = self._list.current
        if isinstance(row, str) and CHILD_ID.fullmatch(row):
            from agent_tui._frontends.tui.panels.child import ChildPanel

            self.app.push_screen(ChildPanel(self._session, row))
        else:
            self.set_focus(self.pager)

    # Searching all results.

    def action_search(self) -> None:
        if self.pane is self._list:
            self.ask("Search all results", "text, or a regular expression; nothing lists them all", self._ask_all)
        else:
            super().action_search()

    def _ask_all(self, query: str) -> None:
        if query:
            self._search_all(query)
        else:
            self._list_results()

    @work(group="search", exclusive=True)
    async def _search_all(self, query: str) -> None:
        self.say("Searching…")
        try:
            hits, pattern = await asyncio.to_thread(search_all, self._store, self._names, query)
        except AgentError as error:
            self.say(str(error), went_well=False)
            return
        self.sought = query
        self._wanted = ""
        if hits:
            self._pattern = pattern
            self._fill([*hits], 0, hits_summary(hits, query).removesuffix("."))
            self.say("")
        else:
            self._list_results()
            self.say(hits_summary(hits, query), went_well=False)

    def action_next_match(self) -> None:
        if self._pattern and self.pane is self._list:
            self.action_next()
        else:
            super().action_next_match()

    def action_previous_match(self) -> None:
        if self._pattern and self.pane is self._list:
            self.action_previous()
        else:
            super().action_previous_match()

    # The chosen result.

    def _show_current(self) -> None:
        if (row := self._list.current) is not None:
            self._list.border_subtitle = f"{self._list.cursor + 1:,} of {len(self._list.items):,}"
            self._show(row)

    @work(group="load", exclusive=True)
    async def _show(self, row: str | Hit) -> None:
        name = row.evidence if isinstance(row, Hit) else row
        call = self._store.results.get(name)
        self._full.border_title = Content(f"{name} {self._subject(name)}")
        self._full.numbered = self._seen.numbered = not (call and call.tool == "read_file")
        if name in self._store.tasks:
            opener = text_opener(child_transcript(self._session.past(), name).markdown())
        elif call and not call.result.size:  # such as a denial, which is all in what the model was told
            opener = text_opener(self._store.seen(name))
        else:
            opener = partial(self._store.evidence.open, name)
        await self._show_models_copy(name)
        await self.load(self._full, opener)
        wanted = self._wanted
        self._wanted = ""
        if isinstance(row, Hit):
            self._full.reveal(row.offset, self._pattern)
        elif lines := re.fullmatch(r"([0-9]+)(?:[:-][0-9]*)?", wanted):
            self.go_to_line(lines[1])
        elif wanted:
            self.search(wanted)
        elif call and not call.result.ok and self._full.opener is opener:
            with opener() as reader:
                self._full.reveal(await asyncio.to_thread(failure_in, reader), None)
        elif call and call.tool == "shell" and find_check(call.subject):  # a test run ends with its verdict
            self._full.reveal(max(0, call.result.size - 1), None)

    async def _show_models_copy(self, name: str) -> None:
        """Open the second pane if the model got, or still has, less than the whole result."""
        call = self._store.results.get(name)
        seen = self._store.seen(name) if call else ""
        held = self._session.model_copy(name) or seen
        was_shrunk = len(held) < len(seen)
        differs = was_shrunk or (call is not None and call.result.cut)
        if self.focused is self._seen and not differs:
            self.set_focus(self._full)
        self._seen.display = differs
        if differs:
            self._seen.border_title = "What the model has of it now" if was_shrunk else "What the model saw"
            await self.load(self._seen, text_opener(held))
            self._seen.reveal(held.encode(errors="replace").find(b"\n[Cut: ") + 1, None)
        if was_shrunk:
            sizes = f"{byte_size(len(held.encode()))} of the {byte_size(len(seen.encode()))}"
            self.say(f"It was cut further to make room: the model has {sizes} that it was given.", went_well=False)
        elif self._pattern or not self.sought:
            self.say("")
