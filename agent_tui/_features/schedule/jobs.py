"""A job as it is stored. The fields are a stored format: add them with defaults, and never rename one."""

import secrets
import time
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal

from msgspec import Struct, field

from agent_tui._features.schedule.when import When
from agent_tui._protocol.errors import UsageError
from agent_tui._protocol.messages import Call
from agent_tui._protocol.text import dollars, one_line

JobState = Literal["pending", "running", "waiting", "done", "failed", "cancelled"]
KEPT_CHARACTERS = 500
"""How much of a run's answer is stored with its job."""


def under_gate(command: str | None, prompt: str) -> str:
    """The prompt of a job that has to pass a gate."""
    if command is None:
        return prompt
    if not command.strip() or "\n" in command:
        raise UsageError("--until needs a command, on one line.")
    return f"/until {command}\n{prompt}"


def new_id() -> str:
    return "s" + secrets.token_hex(3)


class Rights(Struct, frozen=True):
    """What the agent that queued a job could do.

    `hooks` is the number of its policy hooks. `guards` is a digest of the settings that have no stricter value.
    """

    settings: dict[str, Any]
    allow: tuple[str, ...]
    deny: tuple[str, ...]
    tools: tuple[str, ...]
    hooks: int
    guards: str
    ask: tuple[str, ...] = ()


class Action(Struct, frozen=True):
    """A queued call. `asks` says why it needs approval. `target_state` is what its target was when it was queued."""

    tool: str
    arguments: dict[str, Any]
    subject: str
    target_state: str = ""
    asks: str = ""

    def matches(self, call: Call) -> bool:
        return call.name == self.tool and call.arguments == self.arguments


class Run(Struct, frozen=True):
    """How one run of a job ended. `text` is the start of its answer, or the cause of its failure."""

    state: Literal["done", "failed", "waiting"]
    text: str
    session: str = ""
    cost: float | None = None
    ended: float = field(default_factory=time.time)
    warnings: tuple[str, ...] = ()


class ScheduledJob(Struct, frozen=True):
    """A prompt or a call (`action`) that is to run later.

    A `waiting` job is in the inbox, and a `cancelled` one was undone. `options` are those that its session is opened
    with, and `resume` is the session that it goes on with. `rights` are set only where a model queued it.
    """

    folder: str
    when: When
    options: dict[str, Any]
    prompt: str = ""
    action: Action | None = None
    rights: Rights | None = None
    resume: str | None = None
    ephemeral: bool = False
    id: str = field(default_factory=new_id)
    state: JobState = "pending"
    due: float | None = None
    last: Run | None = None
    runs: int = 0
    failures: int = 0
    sequel: "ScheduledJob | None" = None
    """For a waiting call: the job that goes on with its conversation once the call has run."""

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
        """The job as a line of a listing."""
        timing = f"due {self.when.shown(self.due)}" if self.due and self.state == "pending" else self.state
        if self.when.repeats:
            timing += f" ({self.when.text})"
        return f"{self.id}  {timing}  {one_line(self.title, 100)}"

    def place(self, *, seen_from: Path) -> str:
        """Words to append that name the job's folder, if it is another."""
        return "" if self.folder == str(seen_from) else f" in {one_line(self.folder)}"

    def outcome(self) -> str:
        """How its last run ended, in one line."""
        run = self.last
        if run is None:
            return ""
        facts = [self.when.shown(run.ended)]
        if run.session:
            facts.append(f"session {run.session}")
        if run.cost:
            facts.append(dollars(run.cost))
        text = one_line(" ".join(run.text.split()), 300)
        warnings = "".join(f" Warning: {one_line(warning, 300)}" for warning in run.warnings)
        return f"{run.state} ({', '.join(facts)}): {text}{warnings}"

    def as_json(self) -> dict[str, Any]:
        """The job as `--json` and the Python API give it."""
        call = None
        if action := self.action:
            call = {"name": action.tool, "arguments": action.arguments}
        last = None
        if run := self.last:
            last = {"state": run.state, "ended": _iso(run.ended), "text": run.text, "session": run.session or None}
        return {
            "id": self.id,
            "state": self.state,
            "when": self.when.text,
            "zone": self.when.zone or None,
            "due": _iso(self.due),
            "folder": self.folder,
            "model": self.options.get("model"),
            "prompt": self.prompt or None,
            "call": call,
            "runs": self.runs,
            "failures": self.failures,
            "last": last,
        }


def _iso(moment: float | None) -> str | None:
    return datetime.fromtimestamp(moment, UTC).isoformat(timespec="seconds") if moment else None
