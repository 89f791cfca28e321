"""A session's latest plan and the life of its tasks, as a view of the journal."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import msgspec

from agent_tui._features.plans.graph import PlanStep
from agent_tui._ledger.effect_index import Effect, EffectIndex
from agent_tui._protocol.events import Event, FeatureState, RowState

_MOVES: dict[RowState, tuple[RowState, ...]] = {
    "pending": ("running", "cancelled"),
    "running": ("waiting", "done", "failed", "cancelled", "pending"),
    "waiting": ("running", "cancelled", "pending"),
    "failed": ("pending",),
    "cancelled": ("pending",),
    "done": ("pending",),
}
"""The states to which a task may go from each."""


@dataclass
class Task:
    """A step of the plan, and how far it has got.

    `said` is its agent's last message, `why` our reason for its state, and `effects` what it really changed.
    """

    step: PlanStep
    state: RowState = "pending"
    attempts: int = 0
    said: str = ""
    why: str = ""
    effects: list[str] = field(default_factory=list)

    def recorded(self, effect_index: EffectIndex) -> list[Effect]:
        return [effect_index.effects[name] for name in self.effects if name in effect_index.effects]

    def is_undone(self, effect_index: EffectIndex) -> bool:
        """Whether it was done, and all its changes have since been taken back."""
        if self.state != "done":
            return False
        statuses = {effect.status for effect in self.recorded(effect_index) if effect.entries}
        return statuses == {"undone"}


class Tasks:
    """The tasks of the latest plan. They change only through the journal, so a resumed session has them too."""

    def __init__(self, record: Callable[[FeatureState], None]) -> None:
        self.goal = ""
        self.all: dict[str, Task] = {}
        self._record = record

    @property
    def left(self) -> list[Task]:
        return [task for task in self.all.values() if task.state != "done"]

    @property
    def steps(self) -> list[PlanStep]:
        return [task.step for task in self.all.values()]

    def adopt(self, goal: str, steps: tuple[PlanStep, ...]) -> None:
        """Make this the session's plan, in place of any earlier one."""
        self._record(FeatureState("plan", {"goal": goal, "steps": msgspec.to_builtins(steps)}))

    def move(self, task: Task, state: RowState, **facts: Any) -> None:
        """Give a task a new state. `facts` may be its `why`, its `said` and further `effects`."""
        if state not in (task.state, *_MOVES[task.state]):
            raise ValueError(f"A task cannot go from {task.state} to {state}.")
        self._record(FeatureState("task", {"id": task.step.id, "state": state, **facts}))

    def apply(self, event: Event) -> None:
        match event:
            case FeatureState("plan", data):
                self.goal = data["goal"]
                self.all = {step.id: Task(step) for step in msgspec.convert(data["steps"], list[PlanStep])}
            case FeatureState("task", data) if data["id"] in self.all:
                task = self.all[data["id"]]
                if task.state == "pending" and data["state"] == "running":
                    task.attempts += 1
                task.state = data["state"]
                task.said = data.get("said", task.said)
                task.why = data.get("why", "")
                task.effects += data.get("effects", [])
