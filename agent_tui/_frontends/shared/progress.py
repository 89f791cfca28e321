"""Laps, plans, child agents and scans: a titled list that changes in place."""

from dataclasses import dataclass

from rich.segment import Segment

from agent_tui._frontends.shared.code import draw_diff
from agent_tui._frontends.shared.layout import Line, clip, indent, spread, text_of, width_of, wrap
from agent_tui._frontends.shared.theme import Palette
from agent_tui._protocol.events import ProgressView, Row
from agent_tui._protocol.progress import row_line
from agent_tui._protocol.text import one_line, sanitise

_ROWS, _DETAIL_LINES, _BAR = 16, 40, 24
_SIGNS = {
    "pending": ("○", "muted"), "running": ("●", "accent"), "waiting": ("?", "warning"), "done": ("✓", "success"),
    "failed": ("✗", "error"), "cancelled": ("⊘", "warning"),
}  # fmt: skip


@dataclass(eq=False)
class BoardView:
    """Unless it is `open`, a long one leaves out rows that went well, and none shows its detail."""

    board: ProgressView
    open: bool = False

    def plain(self) -> str:
        board = self.board
        return sanitise("\n".join(filter(None, [board.title, *map(row_line, board.rows), board.summary])))

    def draw(self, palette: Palette, width: int) -> list[Line]:
        board, rail = self.board, [Segment("│ ", palette.border)]
        folds = any(row.detail or row.diff for row in board.rows) or len(board.rows) > _ROWS
        hint = [Segment("ctrl+o opens", palette.muted)] * (folds and not self.open)
        title = [Segment("╭ ", palette.border), Segment(one_line(board.title, 400), palette.strong)]
        body = [self._bar(*board.progress, palette)] if board.progress else []
        for row in (shown := self._shown()):
            body += self._row(row, palette, width - 2)
        if hidden := len(board.rows) - len(shown):
            body.append([Segment(f"… and {hidden:,} more", palette.muted)])
        *above, last = wrap([Segment(sanitise(board.summary) or " ", palette.muted)], width - 2)
        lines = [clip([*rail, *line], width) for line in body + above]
        return [spread(title, hint, width), *lines, [Segment("╰ ", palette.border), *last]]

    def _shown(self) -> list[Row]:
        rows, order = self.board.rows, ("waiting", "running", "failed", "cancelled", "pending", "done")
        kept = sorted(range(len(rows)), key=lambda at: (order.index(rows[at].state), -at))
        return [rows[at] for at in sorted(kept if self.open else kept[:_ROWS])]

    def _bar(self, done: int, total: int, palette: Palette) -> Line:
        full = min(_BAR, _BAR * done // max(total, 1))
        bar = [Segment("━" * full, palette.accent), Segment("─" * (_BAR - full), palette.border)]
        return [*bar, Segment(f" {done:,} of {total:,}", palette.muted)]

    def _row(self, row: Row, palette: Palette, width: int) -> list[Line]:
        (sign, style), inset = _SIGNS[row.state], "  " * min(row.depth, 6)
        facts = clip([Segment(one_line(row.facts, 200), palette.muted)], width // 2)
        text = Segment(one_line(row.text, 400), palette.muted if row.state == "pending" else palette.text)
        room, below = max(8, width - len(inset) - 2), list[Line]()
        if self.open or (self.board.finished and len(self.board.rows) <= _ROWS // 2):
            first = text_of(wrap([text], room - width_of(facts) - 2)[0])
            rest = clip([Segment(text.text[len(first) :].strip(), text.style)], 400 if self.open else room)
            text, below = Segment(first, text.style), wrap(rest, room) if text_of(rest) else []
        head = clip([Segment(f"{inset}{sign} ", getattr(palette, style)), text], width - width_of(facts) - 1)
        if self.open and row.detail:
            below += wrap([Segment(sanitise(row.detail).strip().expandtabs(4), palette.muted)], room)[-_DETAIL_LINES:]
        if self.open:
            below += draw_diff(row.diff, "", palette, room)
        return [spread(head, facts, width), *indent(below, [Segment(f"{inset}  ")])]
