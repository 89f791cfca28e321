"""What the transcript is made of: plain data that can draw itself at any width."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

from rich.segment import Segment

from agent_tui._frontends.shared.layout import Drawing, Line, clip, fill, indent, width_of, wrap
from agent_tui._frontends.shared.links import Links
from agent_tui._frontends.shared.theme import Palette
from agent_tui._protocol.events import RevertReported
from agent_tui._protocol.text import one_line, sanitise

if TYPE_CHECKING:  # Markdown is loaded with the first answer, since it would hold up the first paint
    from agent_tui._frontends.shared.markdown import Markdown

_MARGIN = [Segment("  ")]
_MESSAGE_LINES = 14
_FIRST_PART_CHARACTERS = 100_000
_SEQUEL_CHARACTERS = 8000


class Block(Protocol):
    """One piece of the transcript."""

    def draw(self, palette: Palette, width: int) -> list[Line]: ...

    def plain(self) -> str:
        """The block as text, for plain mode, searching and export."""


@dataclass(eq=False)
class Drawn:
    """A block that only the app shows, such as the greeting. It has no text."""

    drawing: Drawing

    def plain(self) -> str:
        return ""

    def draw(self, palette: Palette, width: int) -> list[Line]:
        return indent(self.drawing(palette, width - 2), _MARGIN)


@dataclass(eq=False)
class UserMessage:
    """The user's message, or with `!` their command. A long one is cut short unless it is `open`."""

    text: str
    images: tuple[str, ...] = ()
    sign: str = "❯"
    open: bool = False

    def plain(self) -> str:
        return "\n".join([sanitise(self.text), *(f"[image: {one_line(name)}]" for name in self.images)])

    def draw(self, palette: Palette, width: int) -> list[Line]:
        text = self.plain().strip("\n")
        if not self.open:
            text = text[: _MESSAGE_LINES * width * 2]  # a huge paste would be slow to wrap
        lines = wrap([Segment(text, palette.text)], width - 3)
        if len(lines) > _MESSAGE_LINES and not self.open:
            hint = Segment("… a click shows the rest", palette.muted)
            lines[_MESSAGE_LINES - 2 :] = [clip([hint], width - 3)]
        return [fill(line, width, palette.surface) for line in indent(lines, [Segment(f"{self.sign} ", palette.key)])]


class Streamed:
    """Text that grows piece by piece. The pieces are only joined when it is read, so growing takes linear time."""

    def __init__(self, text: str = "", finished: bool = False) -> None:
        self._pieces = [text]
        self.size = len(text)
        self.finished = finished

    @property
    def text(self) -> str:
        if len(self._pieces) > 1:
            self._pieces = ["".join(self._pieces)]
        return self._pieces[0]

    def add(self, piece: str) -> None:
        self._pieces.append(piece)
        self.size += len(piece)

    def plain(self) -> str:
        return sanitise(self.text).strip()


class Prose(Streamed):
    """The model's answer, in Markdown. It keeps what it has drawn, so that only what is new costs anything.

    A very long answer is several of these, so that the parts which fly past are never drawn.
    """

    is_sequel = False
    reopening: str | None = None
    """For a sequel that starts inside a block, the Markdown that opens that block again."""
    _markdown: "Markdown | None" = None
    _safe = ""
    """The whole lines so far, sanitised. No control sequence reaches past a line's end."""
    _safe_until = 0

    def __getstate__(self) -> dict[str, object]:
        """Leave out what was drawn, when the block is paged out."""
        return vars(self) | {"_markdown": None, "_safe": "", "_safe_until": 0}

    def split(self) -> "Prose | None":
        """End this part if it has grown too long, and return the one that goes on."""
        limit = _SEQUEL_CHARACTERS if self.is_sequel else _FIRST_PART_CHARACTERS
        if self.size <= limit:
            return None
        from agent_tui._frontends.shared.outline import part_cut

        opening = self.reopening or ""
        text = self.text
        cut, reopening = part_cut(opening + text[:limit], limit)
        sequel = Prose(text[cut - len(opening) :])
        sequel.is_sequel = True
        sequel.reopening = reopening
        self._pieces = [text[: cut - len(opening)]]
        self.finished = True
        self._safe = ""
        self._safe_until = 0
        return sequel

    def draw(self, palette: Palette, width: int, links: Links | None = None) -> list[Line]:
        markdown = self._markdown
        if markdown is None or (markdown.palette, markdown.width) != (palette, width - 2):
            from agent_tui._frontends.shared.markdown import Markdown

            markdown = Markdown(palette, width - 2, "  ", links)
        text = self.text
        end = max(self._safe_until, text.rfind("\n", self._safe_until) + 1)
        safe = self._safe + sanitise(text[self._safe_until : end])
        self._markdown = None if self.finished else markdown
        self._safe = "" if self.finished else safe
        self._safe_until = 0 if self.finished else end
        return markdown.draw(sanitise(self.reopening or "") + safe + sanitise(text[end:]))


class Thought(Streamed):
    """The model's reasoning. It takes one line unless it is `open`."""

    open = False

    def draw(self, palette: Palette, width: int) -> list[Line]:
        head = [Segment("▾ " if self.open else "▸ ", palette.muted)]
        if self.open:
            return indent(wrap([Segment(sanitise(self.text).strip(), palette.muted)], width - 2), head)
        shown = self.text[: 2 * width] if self.finished else self.text[-(width - 14) :]
        label = "Thought: " if self.finished else "Thinking: "
        return [clip([*head, Segment(label + " ".join(sanitise(shown).split()), palette.muted)], width)]


@dataclass(eq=False)
class Remark:
    """A notice, a warning or an error from the program itself."""

    text: str
    level: str = "info"

    def plain(self) -> str:
        label = "" if self.level == "info" else f"{self.level.capitalize()}: "
        return label + sanitise(self.text)

    def draw(self, palette: Palette, width: int) -> list[Line]:
        looks = {"warning": ("!", palette.warning), "error": ("✗", palette.error)}
        sign, style = looks.get(self.level, ("·", palette.muted))
        return indent(wrap([Segment(sanitise(self.text), style)], width - 2), [Segment(f"{sign} ", style)])


@dataclass(eq=False)
class Divider:
    """A rule across the transcript, with a text in it."""

    text: str

    def plain(self) -> str:
        return sanitise(self.text)

    def draw(self, palette: Palette, width: int) -> list[Line]:
        wrapped = wrap([Segment(f"{self.plain()} ", palette.accent)], width - 3)
        *lines, last = indent(wrapped, [Segment("── ", palette.border)])
        return [*lines, [*last, Segment("─" * (width - width_of(last)), palette.border)]]


@dataclass
class Undoing:
    """How many changes a call or a turn made, and how many of them are taken back."""

    changes: int = 0
    undone: int = 0

    @property
    def is_whole(self) -> bool:
        return 0 < self.changes <= self.undone

    @property
    def state(self) -> str:
        """The word for it: `undone`, `partly undone`, or nothing."""
        if self.is_whole:
            return "undone"
        return "partly undone" if self.undone > 0 else ""


@dataclass(eq=False)
class UndoReport:
    """What an undo or a redo did."""

    report: RevertReported

    def plain(self) -> str:
        return sanitise("\n".join([self.report.headline, *(f"  {text}" for _, text in self.report.lines)]))

    def draw(self, palette: Palette, width: int) -> list[Line]:
        style = palette.success if self.report.complete else palette.warning
        lines = indent(wrap([Segment(self.report.headline, palette.strong)], width - 2), [Segment("↺ ", style)])
        for went_well, text in self.report.lines:
            line = Segment(sanitise(text), palette.muted if went_well else palette.warning)
            lines += indent(wrap([line], width - 4), [Segment("    ")])
        return lines
