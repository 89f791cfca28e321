"""What is kept of a job. The fields are a stored format: add them with defaults, and never rename one."""

import secrets
import time
from datetime import UTC, datetime
from typing import Any, Literal

from msgspec import Struct, field

from agent_tui._features.schedule.when import When
from agent_tui._protocol.messages import Call
from agent_tui._protocol.text import dollars, one_line

JobState = Literal["pending", "running", "waiting", "done", "failed", "cancelled"]
KEPT_CHARACTERS = 500
"""How much of a run's answer is stored with its job."""


class Rights(Struct, frozen=True):
    """What the agent that queued a job could do. `hooks` counts its policy hooks.

    `guards` is a digest of the settings of which neither of two values is plainly the stricter.
    """

    settings: dict[str, Any]
    allow: tuple[str, ...]
    deny: tuple[str, ...]
    tools: tuple[str, ...]
    hooks: int
    guards: str


class Action(Struct, frozen=True):
    """One call. `asks` says why it needs approval, and `target_state` is what its target was when it was queued."""

    tool: str
    arguments: dict[str, Any]
    subject: str
    target_state: str = ""
    asks: str = ""

    def matches(self, call: Call) -> bool:
        return call.name == self.tool and call.arguments == self.arguments


class Run(Struct, frozen=True):
    """How a firing ended. `text` is the start of its answer, or the cause of its failure."""

    state: Literal["done", "failed", "waiting"]
    text: str
    session: str = ""
    cost: float | None = None
    ended: float = field(default_factory=time.time)
    warnings: tuple[str, ...] = ()


class ScheduledJob(Struct, frozen=True):
    """A prompt or an `action`. One that is `waiting` is in the inbox, and one that is `cancelled` was undone.

    `rights` are set where a model queued it. `resume` is the session that it goes on with.
    """

    folder: str
    when: When
    options: dict[str, Any]
    prompt: str = ""
    action: Action | None = None
    rights: Rights | None = None
    resume: str | None = None
    ephemeral: bool = False
    id: str = field(default_factory=lambda: "s" + secrets.token_hex(3))
    state: JobState = "pending"
    due: float | None = None
    last: Run | None = None
    runs: int = 0
    failures: int = 0

    @property
    def title(self) -> str:
        return f"{self.action.tool} {self.action.subject}" if self.action else self.prompt

    @property
    def is_due(self) -> bool:
        return self.state == "pending" and self.due is not None and self.due <= time.time()

    @property
    def is_over(self) -> bool:
        return self.state in ("done", "failed", "cancelled")

    @property
    def has_failed(self) -> bool:
        return self.last is not None and self.last.state == "failed"

    def line(self) -> str:
        timing = f"due {self.when.shown(self.due)}" if self.due and self.state == "pending" else self.state
        return f"{self.id}  {timing}{f' ({self.when.text})' * self.when.repeats}  {one_line(self.title, 100)}"

    def outcome(self) -> str:
        """Of its last firing, in a line."""
        if (run := self.last) is None:
            return ""
        facts = [self.when.shown(run.ended), run.session and f"session {run.session}", run.cost and dollars(run.cost)]
        text = one_line(" ".join(run.text.split()), 300)
        warnings = "".join(f" Warning: {one_line(warning, 300)}" for warning in run.warnings)
        return f"{run.state} ({', '.join(fact for fact in facts if fact)}): {text}{warnings}"

    def as_json(self) -> dict[str, Any]:
        def iso(moment: float | None) -> str | None:
            return datetime.fromtimestamp(moment, UTC).isoformat(timespec="seconds") if moment else None

        run, action = self.last, self.action
        return {
            "id": self.id,
            "state": self.state,
            "when": self.when.text,
            "zone": self.when.zone or None,
            "due": iso(self.due),
            "folder": self.folder,
            "model": self.options.get("model"),
            "prompt": self.prompt or None,
            "call": action and {"name": action.tool, "arguments": action.arguments},
            "runs": self.runs,
            "failures": self.failures,
            "last": run
            and {"state": run.state, "ended": iso(run.ended), "text": run.text, "session": run.session or None},
        }
