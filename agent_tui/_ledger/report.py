"""Wording what an undo or redo did."""

from dataclasses import dataclass

from agent_tui._protocol.changes import in_git, is_cache
from agent_tui._protocol.effects import ABSENT, RevertStep
from agent_tui._protocol.text import count, one_line

_LEFT = ("conflict", "failed", "permanent")
_SHOWN = 40
_NAMED_EFFECTS = 6
_LONGEST_PATH = 4096


@dataclass(frozen=True)
class Report:
    """What an undo or redo did, step by step."""

    direction: str
    steps: tuple[RevertStep, ...]

    @property
    def complete(self) -> bool:
        return not any(step.outcome in _LEFT for step in self.steps)

    @property
    def conflicts(self) -> list[RevertStep]:
        return [step for step in self.steps if step.outcome == "conflict"]

    @property
    def headline(self) -> str:
        done = list(dict.fromkeys(step.effect for step in self.steps if step.change))
        if not done:
            return f"Nothing was {self.direction}ne." if self.steps else f"Nothing to {self.direction}."
        names = ", ".join(done) if len(done) <= _NAMED_EFFECTS else count(len(done), "change")
        past = "Undid" if self.direction == "undo" else "Redid"
        return f"{past} {names}." if self.complete else f"{past} {names}, but not everything."

    def lines(self, limit: int | None = _SHOWN) -> list[tuple[bool, str]]:
        """For each path, whether it went well and a line that says how. Those that were left come first."""
        steps = sorted(self.steps, key=lambda step: (step.outcome not in _LEFT, is_cache(step.path), step.path))
        lines = list(dict.fromkeys((step.outcome not in _LEFT, _line(step)) for step in steps))
        if limit is None or len(lines) <= limit:
            return lines
        return [*lines[:limit], (lines[limit][0], f"and {len(lines) - limit:,} more")]

    def text(self, limit: int | None = _SHOWN) -> str:
        return "\n".join([self.headline, *(f"  {line}" for _, line in self.lines(limit))])


def _line(step: RevertStep) -> str:
    path = one_line(step.path, _LONGEST_PATH)
    inside = in_git(step.path)
    if inside and step.outcome not in ("permanent", "conflict"):
        git = one_line(inside[0], _LONGEST_PATH)
        return f"restored git's records in {git}/" if step.change else f"left {git}/: {step.detail or 'as asked'}"
    if step.outcome in ("restored", "kept") and is_cache(step.path):
        return "restored or kept caches such as __pycache__"
    if step.change and step.change.before == step.change.after and step.outcome != "kept":
        return f"kept {path} as it is now"
    match step.outcome:
        case "permanent":
            return f"permanent {step.effect} {one_line(step.path, 80)}: {step.detail}"
        case "conflict" | "failed":
            return f"left {path}: {step.detail}"
        case "excepted":
            return f"left {path}, as asked"
        case "kept":
            return f"kept {path}/, which holds other files"
    assert step.change
    folder = "/" if "dir" in (step.change.before.kind, step.change.after.kind) else ""
    if step.change.after == ABSENT:
        return f"removed {path}{folder}" + (", saving a copy first" if step.outcome == "forced" else "")
    how = {"merged": ", keeping the later edit", "forced": ", saving a copy of what it overwrote"}
    return f"restored {path}{folder}{how.get(step.outcome, '')}"
