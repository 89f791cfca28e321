"""A session's latest plan and the life of its tasks, as a view of the journal."""

from dataclasses import dataclass, field
from typing import Any

import msgspec

from agent_tui._features.plans.graph import PlanStep
from agent_tui._ledger.effect_index import Effect, EffectIndex
from agent_tui._protocol.events import Event, FeatureState, RowState
from agent_tui._protocol.interfaces import Log

_MOVES: dict[RowState, tuple[RowState, ...]] = {
    "pending": ("running", "cancelled"),
    "running": ("waiting", "done", "failed", "cancelled", "pending"),
    "waiting": ("running", "cancelled", "pending"),
    "failed": ("pending",),
    "cancelled": ("pending",),
    "done": ("pending",),
}


@dataclass
class Task:
    """`said` is its agent's last message, `why` our reason for its state, and `effects` what it really changed."""

    step: PlanStep
    state: RowState = "pending"
    attempts: int = 0
    said: str = ""
    why: str = ""
    effects: list[str] = field(default_factory=list)

    def recorded(self, effect_index: EffectIndex) -> list[Effect]:
        return [effect_index.effects[name] for name in self.effects if name in effect_index.effects]

    def is_undone(self, effect_index: EffectIndex) -> bool:
        return self.state == "done" and {each.status for each in self.recorded(effect_index) if each.entries} == {
            "undone"
        }


class Tasks:
    def __init__(self, log: Log) -> None:
        self.goal = ""
        self.all: dict[str, Task] = {}
        self._log = log

    @property
    def left(self) -> list[Task]:
        return [task for task in self.all.values() if task.state != "done"]

    @property
    def steps(self) -> list[PlanStep]:
        return [task.step for task in self.all.values()]

    def adopt(self, goal: str, steps: tuple[PlanStep, ...]) -> None:
        self._log.record(FeatureState("plan", {"goal": goal, "steps": msgspec.to_builtins(steps)}))

    def move(self, task: Task, state: RowState, **facts: Any) -> None:
        if state not in (task.state, *_MOVES[task.state]):
            raise ValueError(f"A task cannot go from {task.state} to {state}.")
        self._log.record(FeatureState("task", {"id": task.step.id, "state": state, **facts}))

    def apply(self, event: Event) -> None:
        match event:
            case FeatureState("plan", data):
                self.goal = data["goal"]
                self.all = {step.id: Task(step) for step in msgspec.convert(data["steps"], list[PlanStep])}
            case FeatureState("task", data) if task := self.all.get(data["id"]):
                task.attempts += (task.state, data["state"]) == ("pending", "running")
                task.state, task.said, task.why = data["state"], data.get("said", task.said), data.get("why", "")
                task.effects += data.get("effects", [])
