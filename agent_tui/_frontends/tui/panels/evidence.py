"""Evidence: any result in full, beside exactly what the model saw of it."""

import asyncio
import io
import re
from collections.abc import Callable
from functools import partial
from typing import ClassVar

import regex
from rich.segment import Segment
from textual import work
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Container
from textual.widgets import Input, OptionList

from agent_tui._frontends.shared.layout import Line
from agent_tui._frontends.tui.fields import Field
from agent_tui._frontends.tui.lines import palette_of
from agent_tui._frontends.tui.panels.pager import Pager
from agent_tui._frontends.tui.panels.panel import Panel, option_text
from agent_tui._protocol.errors import AgentError
from agent_tui._protocol.text import byte_size, one_line
from agent_tui._session.session import Session
from agent_tui._session.store import Reader, compile_pattern

_BACKWARD_STRIDE = 1 << 18
"""A search backwards reads this many bytes at a time."""


class EvidencePanel(Panel):
    """The list of results and jobs, over two pagers: the full result, and what the model saw."""

    HEADING = ("Evidence", "every result in full, beside what the model saw")
    KEYS = (("/", "search"), ("n N", "next, previous"), (":", "line"), ("g G", "ends"), ("tab", "pane"))
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("slash", "ask('/')"),
        Binding("colon", "ask(':')"),
        Binding("n", "search(True)"),
        Binding("N", "search(False)"),
        Binding("escape", "back"),
    ]

    def __init__(self, session: Session, chosen: str) -> None:
        super().__init__()
        self._store = session.store
        self._jobs = session.jobs.all
        self._model_copy = session.model_copy
        results = sorted(self._store.results, key=lambda name: int(name[1:]))
        unlisted = [chosen] if chosen and chosen not in results else []
        self._names = list(dict.fromkeys([*unlisted, *self._jobs, *results]))
        self._chosen = chosen
        self._list = OptionList()
        self._input = Field(compact=True)
        self._full = Pager("Full result")
        self._seen = Pager("What the model saw")
        self._target = self._full
        """The pager that the input is for."""
        self._openers: dict[Pager, Callable[[], Reader]] = {}
        self._asking = ""
        """What the input is for: `/` for a search, `:` for a line."""
        self._query = ""
        self._input.display = False

    def body(self) -> ComposeResult:
        yield from (self._list, Container(self._full, self._seen, id="panes"), self._input)

    def on_mount(self) -> None:
        self._list.set_options([option_text(self._row(name)) for name in self._names])
        if not self._names:
            self.say("No tool has run yet.", went_well=False)
            return
        self._list.highlighted = self._names.index(self._chosen) if self._chosen else len(self._names) - 1
        self.set_focus(self._full if self._chosen else self._list)

    def _row(self, name: str) -> Line:
        palette = palette_of(self)
        call = self._store.results.get(name)
        if call is None:
            job = str(self._jobs.get(name, ""))[3:]  # without its id
            return [Segment(f"{name:<5}", palette.muted), Segment(one_line(job), palette.text)]
        result = call.result
        return [
            Segment(f"{name:<5}", palette.muted),
            Segment(f"{result.status:<10}", palette.success if result.ok else palette.warning),
            Segment(f"{byte_size(result.size):>8} {'cut' if result.cut else '':<4} ", palette.muted),
            Segment(f"{one_line(call.tool)} ", palette.strong),
            Segment(one_line(call.subject), palette.text),
        ]

    def on_option_list_option_highlighted(self, message: OptionList.OptionHighlighted) -> None:
        self._load(self._names[message.option_index])

    def on_option_list_option_selected(self) -> None:
        self.set_focus(self._full)

    @work(group="load", exclusive=True)
    async def _load(self, name: str) -> None:
        call = self._store.results.get(name)
        seen = (self._store.seen(name) if call else "The model reads a job's output with the job tool.").encode()
        self._openers = {
            self._seen: lambda: Reader(io.BytesIO(seen)),
            self._full: partial(self._store.evidence.open, name),
        }
        held = len((self._model_copy(name) or "").encode())
        warning = ""
        if 0 < held < len(seen):
            warning = (
                f"It was cut further to make room: the model has {byte_size(held)} of these {byte_size(len(seen))}."
            )
        self.say(warning, went_well=False)
        for pager, opener in self._openers.items():
            try:
                reader = opener()
            except AgentError as error:
                self.say(str(error), went_well=False)
                reader = Reader(io.BytesIO())
            pager.load(reader, await asyncio.to_thread(reader.line_count))

    def action_ask(self, kind: str) -> None:
        self._target = self._seen if self.focused is self._seen else self._full
        self._asking = kind
        self._input.value = ""
        self._input.display = True
        self._input.placeholder = "Search (a regular expression)" if kind == "/" else "Go to line"
        self.set_focus(self._input)

    async def action_back(self) -> None:
        if self._input.display:
            self._close_input()
        else:
            await self.action_dismiss()

    def _close_input(self) -> None:
        self.set_focus(self._target)
        self._input.display = False

    def on_input_submitted(self, message: Input.Submitted) -> None:
        self._close_input()
        pager = self._target
        number = message.value.replace(",", "").strip()
        if self._asking == "/":
            self._query = message.value or self._query
            pager.match = None
            self.action_search(forwards=True)
        elif pager.reader and re.fullmatch(r"[1-9][0-9]{0,11}", number) and int(number) <= pager.reader.line_count():
            pager.reveal(pager.reader.offset_of(int(number)), None)
        else:
            self.say(f"There is no line {message.value}.", went_well=False)

    def action_search(self, forwards: bool) -> None:
        pager = self.focused if isinstance(self.focused, Pager) else self._target
        if self._query and pager in self._openers:
            self._search(pager, forwards)

    @work(group="search", exclusive=True)
    async def _search(self, pager: Pager, forwards: bool) -> None:
        opener = self._openers[pager]
        ignore_case = self._query.islower()
        try:
            needle = compile_pattern(self._query, ignore_case)
        except AgentError:  # what is no regular expression is looked for as it stands
            needle = compile_pattern(re.escape(self._query), ignore_case)
        origin = pager.top[0] if pager.match is None else pager.match
        if pager.match is not None and forwards:
            origin += 1  # past the match that is shown
        self.say("Searching…")
        try:
            found = await asyncio.to_thread(_find, opener, needle, origin, forwards)
        except AgentError as error:
            self.say(str(error), went_well=False)
            return
        if found is None:
            self.say(f"{one_line(self._query)} was not found.", went_well=False)
        elif pager.reader and self._openers.get(pager) is opener:
            pager.reveal(found, needle)
            wrapped = ", after going round" if (found < origin) == forwards else ""
            self.say(f"Found on line {pager.reader.line_at(min(found, pager.reader.size)):,}{wrapped}.")


def _find(opener: Callable[[], Reader], pattern: "regex.Pattern[str]", origin: int, forwards: bool) -> int | None:
    """The nearest match in one direction, going round at the end. It has a reader of its own, being in a thread."""
    with opener() as reader:
        after = (origin, reader.size)
        before = (0, origin)
        for start, end in (after, before) if forwards else (before, after):
            if forwards:
                found = next(reader.matches(pattern, start, end), None)
            else:
                found = _last_match(reader, pattern, start, end)
            if found is not None:
                return found
    return None


def _last_match(reader: Reader, pattern: "regex.Pattern[str]", start: int, end: int) -> int | None:
    while end > start:
        low = reader.piece_around(max(start, end - _BACKWARD_STRIDE))[0]
        high = reader.piece_around(end - 1)[1]
        if earlier := [offset for offset in reader.matches(pattern, low, high) if offset < end]:
            return earlier[-1]
        end = low
    return None
