"""Progress views as lines of text, for output that cannot be redrawn."""

from collections.abc import Iterator

from agent_tui._protocol.events import ProgressView, Row
from agent_tui._protocol.text import one_line

_PROGRESS_LINES = 10


def row_line(row: Row) -> str:
    facts = f" ({row.facts.replace(' ·', ',')})" if row.facts else ""
    state = "" if row.has_verdict else f"{row.state.capitalize()}: "
    return f"{'  ' * row.depth}{state}{one_line(row.text + facts, 400)}"


def news(earlier: ProgressView | None, view: ProgressView) -> Iterator[str]:
    """The lines that say what has changed since `earlier`."""
    if earlier is None:
        yield one_line(view.title, 400)
    known = {(row.text, row.state) for row in earlier.rows} if earlier else set()
    for row in view.rows:
        if (row.text, row.state) not in known and (row.state not in ("pending", "running") or view.finished):
            yield row_line(row)
    if view.progress and not view.finished and _share(view) != (_share(earlier) if earlier else 0):
        yield "{:,} of {:,}".format(*view.progress)
    if view.summary and (view.finished or (earlier is None and not view.rows)):
        yield view.summary


def _share(view: ProgressView) -> int:
    """How many of the `_PROGRESS_LINES` are due by now."""
    done, total = view.progress or (0, 0)
    return _PROGRESS_LINES * done // max(total, 1)
