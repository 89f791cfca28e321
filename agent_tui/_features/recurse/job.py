"""What recurse is asked, and what comes of it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from os import PathLike
from typing import TYPE_CHECKING, Any, Literal

from agent_tui._features.scan.query import Mark
from agent_tui._features.scan.tool import Records
from agent_tui._protocol.errors import BudgetError
from agent_tui._protocol.text import count, one_line

if TYPE_CHECKING:
    from agent_tui._features.scan.result import Scanned

MOST_PARTS = 50
_MOST_GAPS_SHOWN = 70
_GO_ON = " Run the same again to go on from what is finished. Missing:"
Mode = Literal["auto", "fanout", "partition"]
Retrieval = Literal["auto", "scan", "search", "exact", "worker"]
Synthesis = Literal["merge", "concat"]
Blocker = Literal["worker", "budget", "broken_check", "check", "broken_verifier", "verifier", "data", "stopped"]
Predicate = Callable[[str], object]
"""Gets an answer, and returns True, False, or a text that says what is wrong. It may be async."""


@dataclass(frozen=True)
class RecurseJob:
    """A task, and how to work on it.

    `check`, a shell line or a predicate, is for the answer of each leaf, which is a worker that did not split its
    task. `verify`, a standard in words or a predicate, is for the whole answer.
    """

    task: str
    mode: Mode = "auto"
    count: int | None = None
    source: str | PathLike[str] | Records | None = None
    retrieval: Retrieval = "auto"
    persona: str = ""
    context: str = ""
    check: str | Predicate = ""
    verify: str | Predicate = ""
    rounds: int = 3
    synthesis: Synthesis | Callable[[Sequence[str]], str] = "merge"
    header: int | None = None
    encoding: str = ""
    decimal: Mark | None = None
    fresh: bool = False

    @property
    def goal(self) -> str:
        """The task with its context."""
        return f"{self.task}\n\nContext: {self.context}" if self.context else self.task


@dataclass(frozen=True)
class Gap:
    """A part of the answer that is missing, and why."""

    part: str
    blocker: Blocker
    reason: str

    @classmethod
    def stopped(cls, part: str) -> "Gap":
        return cls(part, "stopped", "it was stopped")


@dataclass
class Recursed:
    """A run's result. `best` is the answer as far as it got, and `scans` are the counts made for it, by question."""

    best: str = ""
    verified: bool = False
    gaps: list[Gap] = field(default_factory=list)
    scans: dict[str, "Scanned"] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    agents: int = 0

    @property
    def incomplete(self) -> bool:
        return bool(self.gaps)

    @property
    def answer(self) -> str | None:
        return None if self.incomplete else self.best

    @property
    def headline(self) -> str:
        if self.incomplete:
            return "Incomplete."
        if not self.agents and self.scans:
            return "Counted in code."
        return f"{'Verified' if self.verified else 'Not verified'}. {count(self.agents, 'agent')} worked on it."

    def add_stop(self) -> None:
        """Record that the run was stopped, unless a part says so already."""
        if all(gap.blocker != "stopped" for gap in self.gaps):
            self.gaps.append(Gap.stopped("The task"))

    def add_failure(self, part: str, error: Exception, reason: str) -> None:
        self.gaps.append(Gap(part, "budget" if isinstance(error, BudgetError) else "worker", reason))

    def forget_gaps(self, part: str) -> None:
        """Remove the gaps of a part that is tried again."""
        self.gaps[:] = [gap for gap in self.gaps if gap.part != part]

    @property
    def can_go_on(self) -> bool:
        """Whether another run could fill a gap. Parts that the verifier turned down would be turned down again."""
        return any(gap.blocker != "verifier" for gap in self.gaps)

    def report(self) -> str:
        """The result as Markdown. What is missing stands before the text that lacks it."""
        if self.incomplete:
            headline = f"**{self.headline}**{_GO_ON if self.can_go_on else ''}"
            so_far = f"So far:\n\n{self.best}" if self.best else ""
            paragraphs = [headline, self._gap_list(), so_far, self._note_list()]
        else:
            paragraphs = [self.best, self._note_list(), f"*{self.headline}*"]
        return "\n\n".join(filter(None, paragraphs))

    def _gap_list(self) -> str:
        lines = [f"- {one_line(gap.part, 160)}: {one_line(gap.reason, 400)}" for gap in self.gaps[:_MOST_GAPS_SHOWN]]
        if more := len(self.gaps) - len(lines):
            lines.append(f"- and {more:,} more")
        return "\n".join(lines)

    def _note_list(self) -> str:
        counts = []
        if self.agents:  # otherwise the scan's own report is the answer
            counts = [f'Scan for "{one_line(asked)}": {each.headline}' for asked, each in self.scans.items()]
        return "\n".join(f"- {note}" for note in (*counts, *self.notes))

    def as_json(self) -> dict[str, Any]:
        return {
            "answer": self.answer,
            "incomplete": self.incomplete,
            "best": self.best,
            "verified": self.verified,
            "missing": [vars(gap) for gap in self.gaps],
            "notes": self.notes,
            "scans": [{"question": asked, **each.as_json()} for asked, each in self.scans.items()],
        }
