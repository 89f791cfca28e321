"""What a wide terminal has room for: the model's to-do list, the files changed and the running jobs."""

from typing import TYPE_CHECKING

from rich.segment import Segment

from agent_tui._frontends.shared.layout import Line, clip, key_hints, spread
from agent_tui._frontends.shared.rich_blocks import draw_exhibit
from agent_tui._frontends.shared.theme import Palette
from agent_tui._frontends.shared.transcript_model import TranscriptModel
from agent_tui._protocol.changes import verb, worth_naming
from agent_tui._protocol.text import count, one_line

if TYPE_CHECKING:
    from agent_tui._session.session import Session

_FILES = 20


def draw_side(session: "Session | None", transcript_model: TranscriptModel, palette: Palette, width: int) -> list[Line]:
    if session is None:
        return []
    lines: list[Line] = (
        [*draw_exhibit(transcript_model.checklist, palette, width), []] if transcript_model.checklist else []
    )
    changes = worth_naming(session.store.changes.net_changes_quickly())
    lines.append(
        spread([Segment("Changed", palette.strong)], [Segment(count(len(changes), "file"), palette.muted)], width)
    )
    signs = {"created": ("+ ", palette.success), "deleted": ("− ", palette.error), "changed": ("~ ", palette.warning)}
    for change in changes[-_FILES:]:
        path = one_line(change.path, 4096)
        path = path if len(path) < width - 2 else "…" + path[4 - width :]
        lines.append(clip([Segment(*signs[verb(change)]), Segment(path, palette.text)], width))
    lines += key_hints([("/diff", "shows"), ("/undo", "takes back")], palette, width) * bool(changes)
    if jobs := [job for job in session.jobs.all.values() if job.running]:
        lines += [[], [Segment("Running", palette.strong)]]
        lines += [
            clip([Segment(f"{job.capture.id} ", palette.muted), Segment(one_line(job.command), palette.text)], width)
            for job in jobs
        ]
    if window := session.meter.window:
        used = min(width, round(session.meter.context / window * width))
        lines += [[], spread([Segment("Context", palette.strong)], [Segment("/context", palette.muted)], width)]
        lines.append([Segment("━" * used, palette.accent), Segment("─" * (width - used), palette.border)])
    return lines
