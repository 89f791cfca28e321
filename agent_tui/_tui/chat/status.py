"""The lines around the composer: what the session is doing, and the meter."""

import time
from typing import TYPE_CHECKING

from rich.segment import Segment
from textual.timer import Timer

from agent_tui._protocol.text import dollars, one_line
from agent_tui._tui.draw.layout import Line, clip, spread, width_of
from agent_tui._tui.lines import Label
from agent_tui._tui.theme import Palette

if TYPE_CHECKING:
    from agent_tui._host.session import Session, Tally

_SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"
_TICK_SECONDS = 0.1


class Doing(Label):
    """Its timer runs only while there is work, and never while a card waits."""

    def __init__(self) -> None:
        super().__init__(self._draw)
        self.waiting: list[str] = []
        """Messages that will be sent when the session is free."""
        self._hint = ""
        self._since = 0.0
        self._timer: Timer | None = None

    def set_working(self, working: bool) -> None:
        if working and self._timer is None:
            self._since, self._timer = time.monotonic(), self.set_interval(_TICK_SECONDS, self.redraw)
        elif not working and self._timer:
            self._timer.stop()
            self._timer = None
        self.redraw()

    def hint(self, text: str, seconds: float = 2) -> None:
        self._hint = text
        self.redraw()
        if text:
            self.set_timer(seconds, lambda: self.hint(""))

    def _draw(self, palette: Palette, width: int) -> list[Line]:
        line: Line = []
        if self._hint:
            line = [Segment(f"  {self._hint}", palette.warning)]
        elif self._timer:
            elapsed = time.monotonic() - self._since
            spinner = _SPINNER[int(elapsed / _TICK_SECONDS) % len(_SPINNER)]
            line = [
                Segment(f"{spinner} Working", palette.accent),
                Segment(f" {elapsed:.0f} s · esc stops", palette.muted),
            ]
        queued = [clip([Segment(f"  next: {one_line(text)}", palette.muted)], width) for text in self.waiting[:3]]
        return [line, *queued]


def tokens(number: int) -> str:
    if number < 1000:
        return str(number)
    return f"{number / 1e6:.2f}M" if number >= 999_500 else f"{number / 1000:.{1 if number < 99_950 else 0}f}k"


def _cost(tally: "Tally") -> str:
    if not tally.unpriced:
        return dollars(tally.priced)
    return f"≥{dollars(tally.priced)}" if tally.priced else "unknown"


def draw_meter(session: "Session | None", palette: Palette, width: int) -> list[Line]:
    """Tokens are the session's totals; context is the size of the conversation now."""
    if session is None:
        return [[Segment("No model yet", palette.muted)], []]
    meter, settings = session.meter, session.config.settings

    def figures(*pairs: tuple[str, str]) -> Line:
        spans = [(Segment(f"  {label} ", palette.muted), Segment(value, palette.text)) for label, value in pairs]
        first, *rest = [segment for pair in spans for segment in pair]
        return [Segment(first.text.lstrip(), first.style), *rest]

    usage = meter.session.usage
    classes = figures(
        ("in", tokens(usage.input)), ("cache read", tokens(usage.cache_read)),
        ("cache write", tokens(usage.cache_write)), ("out", tokens(usage.output)),
    )  # fmt: skip
    share = f" of {tokens(meter.window)} ({meter.context / meter.window:.0%})" if meter.window else ""
    context = figures(("context", "~" * meter.context_is_estimate + tokens(meter.context) + share))
    if width_of(classes) + width_of(context) + 2 > width and meter.window:
        context = figures(("context", f"{meter.context / meter.window:.0%}"))
    costs = figures(("turn", _cost(meter.turn)), ("session", _cost(meter.session)))
    if not meter.has_price:
        costs = figures(("cost", "unknown"))
    modes = ["read-only"] if settings.read_only else [f"approve {settings.approve}"] * (settings.approve != "ask")
    modes += ["not saved"] * session.config.start.ephemeral
    who = [
        *(Segment(f"{mode} · ", palette.warning) for mode in modes),
        Segment(one_line(session.model), palette.accent),
    ]
    who.append(Segment(f" · {one_line(session.config.folder.name)}", palette.muted))
    return [spread(who, costs, width), spread(classes, context, width)]
