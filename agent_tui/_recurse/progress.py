"""The plan and the finished parts of a run that is not yet complete."""

import os
from pathlib import Path

import msgspec
from msgspec import Struct

from agent_tui._kit.family import Child
from agent_tui._plans.graph import Step
from agent_tui._protocol.changes import worth_naming
from agent_tui._protocol.effects import State
from agent_tui._scan.saved import Saved
from agent_tui._workspace.files import digest_of


class Part(Struct):
    """`before` has what each file that it changed held until then."""

    title: str
    answer: str
    leaf: bool
    before: dict[str, State] = {}


class _State(Struct):
    plan: tuple[Step, ...] = ()
    parts: dict[str, Part] = {}


class Progress:
    """A part whose changes have been taken back since is not finished."""

    def __init__(self, saved: Saved, folder: Path) -> None:
        self._saved, state = saved, msgspec.json.decode(saved.get("") or "{}", type=_State)
        self.plan = state.plan
        self.parts = {
            key: part
            for key, part in state.parts.items()
            if not any(_is_back(folder / path, before) for path, before in part.before.items())
        }

    def finish(self, key: str, title: str, answer: str, leaf: bool, agents: list[Child]) -> None:
        effects = (effect for agent in agents for effect in agent.effects)
        changes = worth_naming([entry.original for effect in effects for entry in effect.entries.values()])
        first = {change.path: change.before for change in reversed(changes) if change.path.isprintable()}
        last = {change.path: change.after for change in changes}
        self.parts[key] = Part(title, answer, leaf, {path: was for path, was in first.items() if was != last[path]})
        self.save()

    def save(self) -> None:
        self._saved.put([("", msgspec.json.encode(_State(self.plan, self.parts)).decode())])


def _is_back(path: Path, before: State) -> bool:
    if before.kind == "absent":
        return not os.path.lexists(path)
    return before.kind == "file" and path.is_file() and digest_of(path) == before.content
