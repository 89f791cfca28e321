"""The plan and the finished parts of a run that is not yet complete."""

import os
from dataclasses import replace
from pathlib import Path

import msgspec
from msgspec import Struct

from agent_tui._agent.subagents import Child
from agent_tui._features.plans.graph import PlanStep
from agent_tui._features.scan.saved import Saved
from agent_tui._protocol.changes import worth_naming
from agent_tui._protocol.effects import Intent, State
from agent_tui._protocol.interfaces import ToolOutcome
from agent_tui._protocol.messages import Call
from agent_tui._system.files import digest_of
from agent_tui._system.stamps import stored_stamp


class Part(Struct):
    """A finished part, as it is saved.

    `before` has what each file that it changed held until then. `read` are the other files that its calls named.
    """

    title: str
    answer: str
    leaf: bool
    before: dict[str, State] = {}
    read: tuple[str, ...] = ()


class _State(Struct):
    """All that is saved of a run."""

    plan: tuple[PlanStep, ...] = ()
    parts: dict[str, Part] = {}
    stamps: dict[str, str] = {}
    """The stamps of the files that were read, as the run left them, so that its own changes outdate no part."""


class Progress:
    """A run's plan and finished parts, starting with those of an earlier run that still hold."""

    def __init__(self, saved: Saved, folder: Path) -> None:
        self._saved = saved
        self._folder = folder
        self._named: dict[str, set[str]] = {}
        """The files that each agent's calls have named."""
        state = msgspec.json.decode(saved.get("") or "{}", type=_State)
        self.plan = state.plan
        self.parts = {key: part for key, part in state.parts.items() if self._still_holds(part, state.stamps)}
        self.outdated = len(state.parts) - len(self.parts)

    def _still_holds(self, part: Part, stamps: dict[str, str]) -> bool:
        """Whether none of a part's changes has been taken back, and no file that it read has changed."""
        if any(_is_back(self._folder / path, before) for path, before in part.before.items()):
            return False
        return all(stored_stamp(Path(path)) == stamps.get(path) for path in part.read)

    def follow(self, child: Child) -> None:
        """Keep track of the files that a worker's calls name. Its children inherit the hook, so theirs count too."""
        named = self._named.setdefault(child.agent.id, set())
        tool_runner = child.agent.tool_runner

        async def note(_: Call, intent: Intent, __: ToolOutcome) -> str:
            named.update(str(path) for path in intent.paths if str(path).isprintable() and not os.path.isdir(path))
            return ""

        tool_runner.hooks = replace(tool_runner.hooks, after=[*tool_runner.hooks.after, note])

    def finish(self, key: str, title: str, answer: str, *, leaf: bool, agents: list[Child]) -> None:
        """Save a finished part. `agents` are the part's own, and then those below it."""
        effects = (effect for agent in agents for effect in agent.effects)
        changes = worth_naming([entry.original for effect in effects for entry in effect.entries.values()])
        first = {change.path: change.before for change in reversed(changes) if change.path.isprintable()}
        last = {change.path: change.after for change in changes}
        before = {path: was for path, was in first.items() if was != last[path]}
        read = self._named[agents[0].agent.id] - {str(self._folder / path) for path in last}
        self.parts[key] = Part(title, answer, leaf, before, tuple(sorted(read)))
        self.save()

    def save(self) -> None:
        stamps = {path: stored_stamp(Path(path)) for part in self.parts.values() for path in part.read}
        self._saved.put([("", msgspec.json.encode(_State(self.plan, self.parts, stamps)).decode())])


def _is_back(path: Path, before: State) -> bool:
    """Whether a file is as it was before a part changed it."""
    if before.kind == "absent":
        return not os.path.lexists(path)
    return before.kind == "file" and path.is_file() and digest_of(path) == before.content
