"""Widgets that show styled lines through Textual's line API."""

from rich.cells import cell_len
from rich.segment import Segment
from rich.style import Style
from textual.geometry import Region, Size
from textual.scroll_view import ScrollView
from textual.selection import Selection
from textual.strip import Strip
from textual.widget import Widget

from agent_tui._frontends.shared.layout import Drawing, Line, text_of, width_of
from agent_tui._frontends.shared.theme import Palette
from agent_tui._frontends.tui.driver import paint

WHEEL_ROWS = 3
_NARROWEST = 10


def palette_of(widget: Widget) -> Palette:
    palette: Palette = getattr(widget.app, "palette")  # noqa: B009  (the App imports the widgets)
    return palette


def to_strip(line: Line, style: Style, width: int) -> Strip:
    segments = [Segment(text, style + own) for text, own, _ in line]
    room = width - width_of(line)
    if room < 0:
        return Strip(segments).adjust_cell_length(width, style)
    return Strip([*segments, Segment(" " * room, style)], width)


def covered(crop: Region) -> list[Strip]:
    """Blank strips for a widget that its children hide completely, which Textual would draw for every frame."""
    blank = Strip.blank(crop.width)
    return [blank] * crop.height


class Row(Widget):
    """A horizontal container that its children fill completely."""

    DEFAULT_CSS = "Row { layout: horizontal; }"

    def render_lines(self, crop: Region) -> list[Strip]:
        return covered(crop)


class Label(Widget):
    """A few lines, as tall as they need to be."""

    DEFAULT_CSS = "Label { height: auto; width: 1fr; }"
    ALLOW_SELECT = False

    def __init__(self, drawing: Drawing = lambda *_: [], *, id: str | None = None) -> None:
        super().__init__(id=id)
        self._drawing = drawing
        self._drawn: tuple[Palette, int, list[Line]] | None = None

    def redraw(self, drawing: Drawing | None = None) -> None:
        """Draw the lines again. The screen is only laid out again if the height changes."""
        self._drawing = drawing or self._drawing
        self._drawn = None
        self.refresh(layout=not self.is_mounted or len(self._lines(self.size.width)) != self.size.height)

    def repaint(self) -> None:
        """Like `redraw`, but at once and at less cost where the height stays."""
        self._drawn = None
        width, height = self.size
        self._styles_cache.clear()
        if len(self._lines(width)) != height or not paint(self, dict(enumerate(self.render_lines(self.size.region)))):
            self.redraw()

    def _lines(self, width: int) -> list[Line]:
        palette = palette_of(self)
        if self._drawn is None or self._drawn[:2] != (palette, width):
            self._drawn = palette, width, self._drawing(palette, max(width, _NARROWEST))
        return self._drawn[2]

    def get_content_height(self, container: Size, viewport: Size, width: int) -> int:
        return len(self._lines(width))

    def render_line(self, y: int) -> Strip:
        lines = self._lines(self.size.width)
        return to_strip(lines[y] if y < len(lines) else [], self.rich_style, self.size.width)


class Lines(ScrollView, can_focus=True):
    """Any number of lines, which scroll and can be selected. Only those in view cost anything to show."""

    DEFAULT_CSS = "Lines { overflow-x: hidden; overflow-y: scroll; scrollbar-size-vertical: 1; }"
    ALLOW_SELECT = True

    def __init__(self, *, id: str | None = None) -> None:
        super().__init__(id=id)
        self.lines: list[Line] = []
        self._drawing: Drawing = lambda *_: []

    @property
    def line_width(self) -> int:
        return max(_NARROWEST, self.size.width - 2)

    def show(self, drawing: Drawing) -> None:
        """Replace the content, and scroll to its top."""
        self._drawing = drawing
        self.redraw()
        self.scroll_home(animate=False, immediate=True)

    def redraw(self) -> None:
        self.lines = self._drawing(palette_of(self), self.line_width) if self.size.width else []
        self.lines_changed()

    def lines_changed(self) -> None:
        self.virtual_size = Size(self.line_width, len(self.lines))
        self.refresh()

    def on_resize(self) -> None:
        self.redraw()

    def render_line(self, y: int) -> Strip:
        y += self.scroll_offset.y
        strip = to_strip(self.lines[y] if y < len(self.lines) else [], self.rich_style, self.size.width)
        span = self.text_selection.get_span(y) if self.text_selection else None
        if span:
            text = strip.text
            start, end = (cell_len(text[: each if each >= 0 else None]) for each in span)
            chosen = Strip(Segment.apply_style(strip.crop(start, end), post_style=palette_of(self).selection))
            strip = Strip.join([strip.crop(0, start), chosen, strip.crop(end)])
        return strip.apply_offsets(0, y)

    def get_selection(self, selection: Selection) -> tuple[str, str] | None:
        text = "\n".join(text_of(line).rstrip() for line in self.lines)
        return selection.extract(text), "\n"

    def selection_updated(self, selection: Selection | None) -> None:
        self.refresh()
