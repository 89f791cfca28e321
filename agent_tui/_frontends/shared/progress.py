"""Laps, plans, child agents and scans: a titled list that changes in place."""

import re
from dataclasses import dataclass

from rich.segment import Segment

from agent_tui._frontends.shared.code import draw_diff
from agent_tui._frontends.shared.layout import Line, clip, indent, progress_bar, spread, text_of, width_of, wrap
from agent_tui._frontends.shared.links import link
from agent_tui._frontends.shared.theme import Palette
from agent_tui._protocol.events import ProgressView, Row
from agent_tui._protocol.progress import row_line
from agent_tui._protocol.text import one_line, sanitise

_MOST_ROWS = 16
_DETAIL_LINES = 40
_BAR_WIDTH = 24
_DEEPEST = 6
_CHILD = re.compile(r"(?:^|(?<=· ))(a[0-9]+)(?= |$)")
_URGENT_FIRST = ("waiting", "running", "failed", "cancelled", "pending", "done")
_SIGNS = {
    "pending": ("○", "muted"),
    "running": ("●", "accent"),
    "waiting": ("?", "warning"),
    "done": ("✓", "success"),
    "failed": ("✗", "error"),
    "cancelled": ("⊘", "warning"),
}


@dataclass(eq=False)
class ProgressBlock:
    """A progress view in the transcript. Unless `open`, it shows no details, and a long one only its urgent rows."""

    view: ProgressView
    open: bool = False

    def plain(self) -> str:
        view = self.view
        return sanitise("\n".join(filter(None, [view.title, *map(row_line, view.rows), view.summary])))

    def draw(self, palette: Palette, width: int) -> list[Line]:
        view = self.view
        has_more = any(row.detail or row.diff for row in view.rows) or len(view.rows) > _MOST_ROWS
        hint = [Segment("a click opens", palette.muted)] if has_more and not self.open else []
        title = [Segment("╭ ", palette.border), Segment(one_line(view.title, 400), palette.strong)]
        body = [self._bar(*view.progress, palette)] if view.progress else []
        shown = self._shown()
        for row in shown:
            body += self._row(row, palette, width - 2)
        if hidden := len(view.rows) - len(shown):
            body.append([Segment(f"… and {hidden:,} more", palette.muted)])
        *above, last = wrap([Segment(sanitise(view.summary) or " ", palette.muted)], width - 2)
        lines = [clip([Segment("│ ", palette.border), *line], width) for line in body + above]
        return [spread(title, hint, width), *lines, [Segment("╰ ", palette.border), *last]]

    def _shown(self) -> list[Row]:
        """The most urgent rows and, among equals, the latest, in their own order."""
        rows = self.view.rows
        if self.open:
            return list(rows)
        ranked = sorted(range(len(rows)), key=lambda at: (_URGENT_FIRST.index(rows[at].state), -at))
        return [rows[at] for at in sorted(ranked[:_MOST_ROWS])]

    def _bar(self, done: int, total: int, palette: Palette) -> Line:
        full = min(_BAR_WIDTH, _BAR_WIDTH * done // max(total, 1))
        return [*progress_bar(full, _BAR_WIDTH, palette), Segment(f" {done:,} of {total:,}", palette.muted)]

    def _row(self, row: Row, palette: Palette, width: int) -> list[Line]:
        sign, style = _SIGNS[row.state]
        inset = "  " * min(row.depth, _DEEPEST)
        facts = clip(_linked(Segment(one_line(row.facts, 200), palette.muted), palette), width // 2)
        text = Segment(one_line(row.text, 400), palette.muted if row.state == "pending" else palette.text)
        room = max(8, width - len(inset) - 2)
        below: list[Line] = []
        if self.open or (self.view.finished and len(self.view.rows) <= _MOST_ROWS // 2):  # long text may go on below
            first = text_of(wrap([text], room - width_of(facts) - 2)[0])
            rest = clip([Segment(text.text[len(first) :].strip(), text.style)], 400 if self.open else room)
            text = Segment(first, text.style)
            if text_of(rest):
                below = wrap(rest, room)
        head = clip(
            [Segment(f"{inset}{sign} ", getattr(palette, style)), *_linked(text, palette)], width - width_of(facts) - 1
        )
        if self.open and row.detail:
            detail = Segment(sanitise(row.detail).strip().expandtabs(4), palette.muted)
            below += wrap([detail], room)[-_DETAIL_LINES:]
        if self.open:
            below += draw_diff(row.diff, "", palette, room)
        return [spread(head, facts, width), *indent(below, [Segment(f"{inset}  ")])]


def _linked(segment: Segment, palette: Palette) -> Line:
    """Make a child agent's id, at the start of some text or among its facts, a link to its transcript."""
    before, *found = _CHILD.split(segment.text, maxsplit=1)
    if not found:
        return [segment]
    child, after = found
    return [Segment(before, segment.style), link(child, child, palette), Segment(after, segment.style)]
