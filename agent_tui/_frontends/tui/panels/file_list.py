"""The review's list of files, with their counts and marks."""

import re
from collections.abc import Callable, Container

from rich.segment import Segment

from agent_tui._frontends.shared.layout import Line, clip, shortened_name, spread, width_of
from agent_tui._frontends.shared.review import Part
from agent_tui._frontends.shared.theme import Palette
from agent_tui._frontends.tui.panels.diff_view import draw_figures
from agent_tui._frontends.tui.panels.panel import WIDE
from agent_tui._frontends.tui.panels.rows import Rows
from agent_tui._protocol.effects import Change

_LETTERS = {"created": "A", "deleted": "D", "changed": "M", "moved": "R"}
_MARGIN = 18
"""What a row and the border take besides the name."""
_GROUP_MARGIN = 22
_NARROWEST = 28


class FileList(Rows[Part]):
    """Whole paths where they fit, and otherwise the files' own names under their folders."""

    def __init__(self, viewed: Container[Change], moved: Callable[[], None]) -> None:
        super().__init__(self._draw_part, moved, id="files")
        self.border_title = "Files"
        self._viewed = viewed
        self._by_folder = False

    def fit(self, screen_width: int) -> None:
        """Take the room that the names need, and leave most to the diff."""
        if screen_width < WIDE:
            self._by_folder = False
            self.styles.width = "100%"
            self.styles.height = len(self.items) + 2
            return
        most = screen_width // 4 + 6
        needed = max((_width(part, whole=True) for part in self.items), default=0)
        self._by_folder = needed > most
        if self._by_folder:
            needed = max(_width(part, whole=False) for part in self.items)
        self.styles.width = max(_NARROWEST, min(needed, most))
        self.styles.height = "100%"

    def lines(self, position: int, palette: Palette, width: int) -> list[Line]:
        lines = super().lines(position, palette, width)
        folder = _folder(self.items[position])
        if not self._by_folder or folder == (_folder(self.items[position - 1]) if position else ""):
            return lines
        return [[Segment(f"  {shortened_name(folder or './', width - 2)}", palette.muted)], *lines]

    def _draw_part(self, part: Part, palette: Palette, width: int) -> list[Line]:
        figures = draw_figures(part, palette)
        if part.group:
            label = _label(part, whole=not self._by_folder)
            if len(label) + width_of(figures) + 6 > width:  # the name says more than the word "files"
                figures = [Segment(re.sub(r" files?", "", part.figures), palette.muted)]
            has_room = len(label + part.what) + width_of(figures) + 8 <= width
            kind = f"  {part.what}" if has_room and label != part.what else ""
            name = shortened_name(label, max(4, width - width_of(figures) - 6))
            return [spread([Segment(f"  ▸ {name}{kind}", palette.muted)], figures, width)]
        is_viewed = part.change in self._viewed
        letter = _LETTERS[part.what.split()[0]]
        room = max(4, width - width_of(figures) - 4)
        folder, slash, file = shortened_name(_label(part, whole=not self._by_folder), room).rpartition("/")
        line = [
            Segment("✓ " if is_viewed else "  ", palette.success),
            Segment(f"{letter} ", {"A": palette.success, "D": palette.error}.get(letter, palette.warning)),
            Segment(folder + slash, palette.muted),
            Segment(file, palette.muted if is_viewed else palette.text),
        ]
        gap = Segment(" " * (width - width_of(line) - width_of(figures)))
        return [clip([*line, gap, *figures], width)]


def _is_scattered(part: Part) -> bool:
    """Whether it is a group that lies in several places."""
    return part.group is not None and len(part.group.tops) > 1


def _folder(part: Part) -> str:
    if _is_scattered(part):
        return ""
    return part.name[: part.name.removesuffix("/").rfind("/") + 1]


def _width(part: Part, *, whole: bool) -> int:
    return len(_label(part, whole=whole)) + (_GROUP_MARGIN if part.group else _MARGIN)


def _label(part: Part, *, whole: bool) -> str:
    if whole:
        return part.name
    return part.what if _is_scattered(part) else part.name.removeprefix(_folder(part))
