"""What the transcript is made of: plain data that can draw itself at any width."""

from dataclasses import dataclass, field
from typing import Protocol

from rich.segment import Segment

from agent_tui._frontends.shared.layout import Drawing, Line, clip, fill, indent, width_of, wrap
from agent_tui._frontends.shared.markdown import Markdown
from agent_tui._frontends.shared.theme import Palette
from agent_tui._protocol.events import Done, RevertReported
from agent_tui._protocol.text import count, dollars, one_line, sanitise

_MARGIN = [Segment("  ")]
_MESSAGE_LINES = 14
_STOPS = {
    "cancelled": "Stopped.",
    "max_tokens": "Cut short.",
    "refusal": "Refused.",
    "context_exceeded": "Out of context.",
    "max_steps": "Out of steps.",
    "max_time": "Out of time.",
    "budget": "Out of budget.",
    "stuck": "Stuck.",
    "denied": "Blocked.",
}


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
            hint = Segment("… a click or ctrl+o shows the rest", palette.muted)
            lines[_MESSAGE_LINES - 2 :] = [clip([hint], width - 3)]
        return [fill(line, width, palette.surface) for line in indent(lines, [Segment(f"{self.sign} ", palette.key)])]


@dataclass(eq=False)
class Prose:
    """The model's answer, in Markdown. While it streams, it keeps what it has drawn so far."""

    text: str = ""
    finished: bool = False
    _markdown: Markdown | None = None

    def __getstate__(self) -> dict[str, object]:
        """Leave out what was drawn, when the block is paged out."""
        return vars(self) | {"_markdown": None}

    def plain(self) -> str:
        return sanitise(self.text).strip()

    def draw(self, palette: Palette, width: int) -> list[Line]:
        markdown = self._markdown
        if markdown is None or (markdown.palette, markdown.width) != (palette, width - 2):
            markdown = Markdown(palette, width - 2, "  ")
        self._markdown = None if self.finished else markdown
        return markdown.draw(sanitise(self.text))


@dataclass(eq=False)
class Thought:
    """The model's reasoning. It takes one line unless it is `open`."""

    text: str = ""
    finished: bool = False
    open: bool = False

    def plain(self) -> str:
        return sanitise(self.text).strip()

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


@dataclass(eq=False)
class Receipt:
    """The end of a turn, from what the engine recorded."""

    done: Done
    files: set[str] = field(default_factory=set)
    permanent: int = 0

    def _remark(self) -> Remark | None:
        done = self.done
        text = f"{_STOPS.get(done.stop, '')} {done.detail}".strip()
        return Remark(text, "error" if done.stop == "error" else "warning") if text else None

    def _facts(self) -> str:
        done = self.done
        if done.unanswered:
            return ""
        facts = []
        if self.files:
            facts.append(f"{count(len(self.files), 'file')} changed")
        if self.permanent:
            facts.append(f"{count(self.permanent, 'call')} that cannot be undone in full")
        if done.seconds:
            facts.append(f"{done.seconds:.1f} s")
        facts.append("cost unknown" if done.cost is None else dollars(done.cost))
        return " · ".join(facts)

    def plain(self) -> str:
        lines = []
        if remark := self._remark():
            lines.append(remark.plain())
        if facts := self._facts():
            lines.append(facts.replace(" ·", ","))
        return "\n".join(lines)

    def draw(self, palette: Palette, width: int) -> list[Line]:
        lines = []
        if remark := self._remark():
            lines += remark.draw(palette, width)
        if facts := self._facts():
            lines += indent(wrap([Segment(facts, palette.muted)], width - 2), _MARGIN)
        return lines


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
