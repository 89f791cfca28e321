"""Boards as lines of text, for output that cannot be redrawn."""

from collections.abc import Iterator

from agent_tui._protocol.events import ProgressView, Row
from agent_tui._protocol.text import one_line

_PROGRESS_LINES = 10


def row_line(row: Row) -> str:
    facts = f" ({row.facts.replace(' ·', ',')})" if row.facts else ""
    state = "" if row.has_verdict else f"{row.state.capitalize()}: "
    return f"{'  ' * row.depth}{state}{one_line(row.text + facts, 400)}"


def news(earlier: ProgressView | None, board: ProgressView) -> Iterator[str]:
    """What has changed that is worth a line."""
    if earlier is None:
        yield one_line(board.title, 400)
    known = {(row.text, row.state) for row in earlier.rows} if earlier else set()
    for row in board.rows:
        if (row.text, row.state) not in known and (row.state not in ("pending", "running") or board.finished):
            yield row_line(row)
    if board.progress and not board.finished and _share(board) != (_share(earlier) if earlier else 0):
        yield "{:,} of {:,}".format(*board.progress)
    if board.summary and (board.finished or (earlier is None and not board.rows)):
        yield board.summary


def _share(board: ProgressView) -> int:
    done, total = board.progress or (0, 0)
    return _PROGRESS_LINES * done // max(total, 1)
