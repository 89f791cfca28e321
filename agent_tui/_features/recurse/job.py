"""What recurse is asked, and what comes of it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from os import PathLike
from typing import TYPE_CHECKING, Any, Literal

from agent_tui._features.scan.tool import Records
from agent_tui._protocol.text import count, one_line

if TYPE_CHECKING:
    from agent_tui._features.scan.result import Scanned

MOST_PARTS = 50
_NAMED = 70
_GO_ON = " Run the same again to go on from what is finished. Missing:"
Mode = Literal["auto", "fanout", "partition"]
Retrieval = Literal["auto", "scan", "search", "exact", "worker"]
Synthesis = Literal["merge", "concat"]
Blocker = Literal["worker", "budget", "broken_check", "check", "broken_verifier", "verifier", "data", "stopped"]
Predicate = Callable[[str], object]
"""Gets an answer, and returns True, False, or a text that says what is wrong. It may be async."""


@dataclass(frozen=True)
class RecurseJob:
    """`check`, for each leaf, is a shell line or a predicate. `verify`, for the whole, a rubric or a predicate."""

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
    fresh: bool = False


@dataclass(frozen=True)
class Gap:
    part: str
    blocker: Blocker
    reason: str


@dataclass
class Recursed:
    """`best` is the answer as far as it got. `scans` are the counts that code made on the way, by their question."""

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

    def report(self) -> str:
        """As Markdown. What is missing stands before the text that lacks it."""
        gaps = "\n".join(f"- {one_line(gap.part, 160)}: {one_line(gap.reason, 400)}" for gap in self.gaps[:_NAMED])
        gaps += f"\n- and {len(self.gaps) - _NAMED:,} more" * (len(self.gaps) > _NAMED)
        resumes = any(gap.blocker != "verifier" for gap in self.gaps)
        counts = [f'Scan for "{one_line(asked)}": {each.headline}' for asked, each in self.scans.items() if self.agents]
        notes = "\n".join(f"- {note}" for note in (*counts, *self.notes))
        if self.incomplete:
            parts = [f"**{self.headline}**{_GO_ON * resumes}", gaps, "So far:" * bool(self.best), self.best, notes]
        else:
            parts = [self.best, notes, f"*{self.headline}*"]
        return "\n\n".join(filter(None, parts))

    def as_json(self) -> dict[str, Any]:
        return {
            "answer": self.answer, "incomplete": self.incomplete, "best": self.best, "verified": self.verified,
            "missing": [vars(gap) for gap in self.gaps], "notes": self.notes,
            "scans": [{"question": asked, **each.as_json()} for asked, each in self.scans.items()],
        }  # fmt: skip
