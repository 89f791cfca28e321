"""The side pane of a wide terminal: the model's to-do list, the files changed and the running jobs."""

from collections import Counter
from typing import TYPE_CHECKING

from rich.segment import Segment

from agent_tui._frontends.shared.layout import Line, clip, key_hints, progress_bar, shortened_name, spread
from agent_tui._frontends.shared.rich_blocks import draw_exhibit
from agent_tui._frontends.shared.theme import Palette
from agent_tui._frontends.shared.transcript_model import TranscriptModel
from agent_tui._protocol.changes import verb, worth_naming
from agent_tui._protocol.generated import generated
from agent_tui._protocol.text import count, one_line

if TYPE_CHECKING:
    from agent_tui._session.session import Session

_FILES = 20
_FOLDERS = 5


def draw_side(session: "Session | None", transcript_model: TranscriptModel, palette: Palette, width: int) -> list[Line]:
    if session is None:
        return []
    lines: list[Line] = []
    if transcript_model.checklist:
        lines += [*draw_exhibit(transcript_model.checklist, palette, width), []]
    lines += _draw_changes(session, palette, width)
    if jobs := [job for job in session.jobs.all.values() if job.running]:
        lines += [[], [Segment("Running", palette.strong)]]
        for job in jobs:
            line = [Segment(f"{job.capture.id} ", palette.muted), Segment(one_line(job.command), palette.text)]
            lines.append(clip(line, width))
    if window := session.meter.window:
        used = min(width, round(session.meter.context / window * width))
        lines += [[], spread([Segment("Context", palette.strong)], [Segment("/context", palette.muted)], width)]
        lines.append(progress_bar(used, width, palette))
    return lines


def _draw_changes(session: "Session", palette: Palette, width: int) -> list[Line]:
    changes = []
    made: Counter[str] = Counter()
    for change in worth_naming(session.store.changes.net_changes_quickly()):
        found = generated(change.path)
        if found:
            made[found.top] += 1
        else:
            changes.append(change)
    if not (changes or made):
        return []
    lines = [spread([Segment("Changed", palette.strong)], [Segment(count(len(changes), "file"), palette.muted)], width)]
    signs = {
        "created": Segment("+ ", palette.success),
        "deleted": Segment("− ", palette.error),
        "changed": Segment("~ ", palette.warning),
    }
    for change in changes[-_FILES:]:
        path = shortened_name(one_line(change.path, 4096), width - 2)
        lines.append(clip([signs[verb(change)], Segment(path, palette.text)], width))
    for top, files in made.most_common(_FOLDERS):
        lines.append(clip([Segment(f"  {one_line(top)} ({count(files, 'file')})", palette.muted)], width))
    return lines + key_hints([("/diff", "shows"), ("/undo", "takes back")], palette, width)
