"""A session's latest plan and the life of its tasks, as a view of the journal."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import msgspec
from msgspec import Struct

from agent_tui._features.checks.gate import Terms
from agent_tui._features.plans.graph import PlanStep
from agent_tui._ledger.effect_index import Effect, EffectIndex
from agent_tui._protocol.events import Event, FeatureState, RowState

_MOVES: dict[RowState, tuple[RowState, ...]] = {
    "pending": ("running", "cancelled", "done"),
    "running": ("waiting", "done", "failed", "cancelled", "pending"),
    "waiting": ("running", "cancelled", "pending"),
    "failed": ("pending",),
    "cancelled": ("pending",),
    "done": ("pending",),
}
"""The states to which a task may go from each."""


class Plan(Struct, frozen=True):
    """A plan as the journal keeps it."""

    goal: str = ""
    steps: tuple[PlanStep, ...] = ()
    notes: str = ""
    """The sections of its text that are no steps."""
    findings: str = ""
    """What the planner found."""
    is_written: bool = False
    """The user wrote it, so its checks are the user's own commands."""
    asks_outcomes: bool = False
    """False in a plan of version 0.1, where a step was done if its agent stopped without giving up."""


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
    proof: str = ""
    """The check that it passed, in words. Without one, that it is done is its agent's word."""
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
        self.plan = Plan()
        self.gate = ""
        """The shell line that has to pass for the plan to be done, until it has passed."""
        self.terms = Terms()
        self.all: dict[str, Task] = {}
        self._record = record

    @property
    def left(self) -> list[Task]:
        return [task for task in self.all.values() if task.state != "done"]

    @property
    def steps(self) -> list[PlanStep]:
        return [task.step for task in self.all.values()]

    def adopt(self, plan: Plan) -> None:
        """Make this the session's plan, in place of any earlier one."""
        self._record(FeatureState("plan", msgspec.json.decode(msgspec.json.encode(plan))))

    def set_gate(self, command: str, terms: Terms) -> None:
        self._record(FeatureState("plan_gate", {"command": command, "terms": msgspec.to_builtins(terms)}))

    def move(self, task: Task, state: RowState, **facts: Any) -> None:
        """Give a task a new state. `facts` may be its `why`, `said` and `proof`, and further `effects`."""
        if state not in (task.state, *_MOVES[task.state]):
            raise ValueError(f"A task cannot go from {task.state} to {state}.")
        self._record(FeatureState("task", {"id": task.step.id, "state": state, **facts}))

    def apply(self, event: Event) -> None:
        match event:
            case FeatureState("plan", data):
                self.plan = msgspec.convert(data, Plan)
                self.gate = ""
                self.all = {step.id: Task(step) for step in self.plan.steps}
            case FeatureState("plan_gate", data):
                self.gate = data["command"]
                self.terms = msgspec.convert(data.get("terms", {}), Terms)
            case FeatureState("task", data) if data["id"] in self.all:
                task = self.all[data["id"]]
                if task.state == "pending" and data["state"] == "running":
                    task.attempts += 1
                task.state = data["state"]
                task.said = data.get("said", task.said)
                task.why = data.get("why", "")
                task.proof = data.get("proof", "")
                task.effects += data.get("effects", [])
