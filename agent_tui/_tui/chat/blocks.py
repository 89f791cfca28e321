"""What the transcript is made of: plain data that can draw itself at any width."""

from dataclasses import dataclass, field
from typing import Protocol

from rich.segment import Segment

from agent_tui._protocol.events import Decided, Done, RevertReported, ToolCalled, ToolResult
from agent_tui._protocol.text import count, dollars, one_line, sanitise
from agent_tui._tui.draw.code import draw_diff
from agent_tui._tui.draw.layout import Line, clip, fill, indent, spread, width_of, wrap
from agent_tui._tui.draw.markdown import Markdown
from agent_tui._tui.lines import Drawing
from agent_tui._tui.theme import Palette

_MARGIN = [Segment("  ")]
_DIFF_LINES = 14
_TAIL_LINES = 4
# A tool's name as it is asked for, under way, and done.
_VERBS = {
    "read_file": ("Read", "Reading", "Read"), "list_files": ("List", "Listing", "Listed"),
    "grep": ("Search for", "Searching for", "Searched for"), "write_file": ("Write", "Writing", "Wrote"),
    "edit_file": ("Edit", "Editing", "Edited"), "delete": ("Delete", "Deleting", "Deleted"),
    "move": ("Move", "Moving", "Moved"), "shell": ("Run", "Running", "Ran"),
    "retrieve": ("Look in", "Looking in", "Looked in"), "job": ("Job", "Job", "Job"),
}  # fmt: skip
_NOT_DONE = {
    "failed": "Failed", "denied": "Denied", "declined": "Declined", "cancelled": "Stopped", "skipped": "Not run",
    "interrupted": "Interrupted",
}  # fmt: skip
_STOPS = {
    "cancelled": "Stopped.", "max_tokens": "Cut short.", "refusal": "Refused.", "context_exceeded": "Out of context.",
    "max_steps": "Out of steps.", "max_time": "Out of time.", "budget": "Out of budget.", "stuck": "Stuck.",
    "denied": "Blocked.",
}  # fmt: skip


class Block(Protocol):
    def draw(self, palette: Palette, width: int) -> list[Line]: ...


@dataclass(eq=False)
class Drawn:
    drawing: Drawing

    def draw(self, palette: Palette, width: int) -> list[Line]:
        return indent(self.drawing(palette, width - 2), _MARGIN)


@dataclass(eq=False)
class Said:
    """The user's message."""

    text: str

    def draw(self, palette: Palette, width: int) -> list[Line]:
        lines = wrap([Segment(sanitise(self.text).strip("\n"), palette.text)], width - 3)
        return [fill(line, width, palette.surface) for line in indent(lines, [Segment("❯ ", palette.key)])]


@dataclass(eq=False)
class Prose:
    text: str = ""
    _markdown: Markdown | None = None

    def draw(self, palette: Palette, width: int) -> list[Line]:
        if self._markdown is None or (self._markdown.palette, self._markdown.width) != (palette, width - 2):
            self._markdown = Markdown(palette, width - 2)
        return indent(self._markdown.draw(sanitise(self.text)), _MARGIN)


@dataclass(eq=False)
class Thought:
    """Folded to one line unless it is `open`."""

    text: str = ""
    finished: bool = False
    open: bool = False

    def draw(self, palette: Palette, width: int) -> list[Line]:
        head = [Segment("▾ " if self.open else "▸ ", palette.muted)]
        if self.open:
            return indent(wrap([Segment(sanitise(self.text).strip(), palette.muted)], width - 2), head)
        shown = self.text[: 2 * width] if self.finished else self.text[-(width - 14) :]
        label = "Thought: " if self.finished else "Thinking: "
        return [clip([*head, Segment(label + " ".join(sanitise(shown).split()), palette.muted)], width)]


@dataclass(eq=False)
class Remark:
    text: str
    level: str = "info"

    def draw(self, palette: Palette, width: int) -> list[Line]:
        sign, style = {"warning": ("!", palette.warning), "error": ("✗", palette.error)}.get(
            self.level, ("·", palette.muted)
        )
        return indent(wrap([Segment(sanitise(self.text), style)], width - 2), [Segment(f"{sign} ", style)])


@dataclass(eq=False)
class CallRow:
    """A call, from being asked for to its result. The past tense is only used of what happened."""

    call: ToolCalled
    decided: Decided | None = None
    running: bool = False
    tail: str = ""
    result: ToolResult | None = None

    @property
    def subject(self) -> str:
        given = next((value for value in self.call.arguments.values() if isinstance(value, str)), "")
        return one_line(self.decided.subject if self.decided and self.decided.subject else given, 400)

    def draw(self, palette: Palette, width: int) -> list[Line]:
        result = self.result
        asked, doing, did = _VERBS.get(self.call.name) or (one_line(self.call.name, 64),) * 3
        facts: Line = []
        below: list[Line] = []
        if result is None:
            sign, verb = Segment("● " if self.running else "○ ", palette.accent), doing if self.running else asked
            below = _tail(self.tail, palette, width - 4)
        elif result.ok or (result.status == "failed" and self.call.name == "shell" and result.content.endswith("]")):
            sign, verb = Segment("✓ ", palette.success) if result.ok else Segment("✗ ", palette.error), did
            if result.summary:
                facts.append(
                    Segment(f" · {one_line(result.summary, 60)}", palette.muted if result.ok else palette.error)
                )
            below = self._details(result, palette, width - 4)
        else:
            style = palette.error if result.status == "failed" else palette.warning
            sign, verb = (
                Segment("✗ " if result.status == "failed" else "⊘ ", style),
                f"{_NOT_DONE[result.status]}: {asked.lower()}",
            )
            below = wrap([Segment(one_line(result.summary, 600), style)], width - 4) if result.summary else []
        if result and result.verdict:
            styles = {"verified": palette.success, "unverified": palette.warning, "failed": palette.error}
            facts += [Segment(" · ", palette.muted), Segment(result.verdict.state, styles[result.verdict.state])]
            if result.verdict.state == "unverified":
                below += wrap([Segment(one_line(result.verdict.detail), palette.muted)], width - 4)
        evidence = [Segment(("cut · " if result.cut else "") + result.evidence, palette.muted)] if result else []
        title = [sign, Segment(f"{verb} ", palette.strong), Segment(self.subject, palette.text)]
        title = clip(title, max(20, width - width_of(facts) - width_of(evidence) - 2))
        return [spread(title + facts, evidence, width), *indent(below, [Segment("    ")])]

    def _details(self, result: ToolResult, palette: Palette, width: int) -> list[Line]:
        if self.call.name == "shell" and not (result.ok and self.decided and self.decided.effect == "read"):
            return _tail(result.content.rpartition("[")[0], palette, width)
        if self.call.name == "delete":
            return []
        rows = result.diff.split("\n")
        lines = draw_diff("\n".join(rows[: _DIFF_LINES + 1]), self.subject, palette, width)
        if len(rows) > _DIFF_LINES + 1 or len(lines) > 2 * _DIFF_LINES:
            return [*lines[: 2 * _DIFF_LINES], [Segment("… the rest is in /ledger", palette.muted)]]
        return lines


def _tail(output: str, palette: Palette, width: int) -> list[Line]:
    rows = [row.expandtabs(4) for row in sanitise(output[-2000:]).split("\n") if row.strip()]
    return [clip([Segment(row, palette.muted)], width) for row in rows[-_TAIL_LINES:]]


@dataclass(eq=False)
class Receipt:
    """The end of a turn, from what the engine recorded."""

    done: Done
    files: set[str] = field(default_factory=set)
    permanent: int = 0

    def draw(self, palette: Palette, width: int) -> list[Line]:
        done, lines = self.done, []
        if done.stop != "end" or done.detail:
            text = f"{_STOPS.get(done.stop, '')} {done.detail}".strip()
            lines = Remark(text, "error" if done.stop == "error" else "warning").draw(palette, width)
        facts = [f"{count(len(self.files), 'file')} changed"] if self.files else []
        facts += [f"{count(self.permanent, 'call')} that cannot be undone"] if self.permanent else []
        facts += [f"{done.seconds:.1f} s", "cost unknown" if done.cost is None else dollars(done.cost)]
        receipt = wrap([Segment(" · ".join(facts), palette.muted)], width - 2)
        return lines if done.unanswered else lines + indent(receipt, _MARGIN)


@dataclass(eq=False)
class Reversal:
    report: RevertReported

    def draw(self, palette: Palette, width: int) -> list[Line]:
        style = palette.success if self.report.complete else palette.warning
        lines = indent(wrap([Segment(self.report.headline, palette.strong)], width - 2), [Segment("↺ ", style)])
        for went_well, text in self.report.lines:
            line = Segment(sanitise(text), palette.muted if went_well else palette.warning)
            lines += indent(wrap([line], width - 4), [Segment("    ")])
        return lines
