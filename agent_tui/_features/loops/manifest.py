"""A loop folder in the bounded-loops format: loop.yaml, bounds.yaml and the files that they name."""

import re
import shlex
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from msgspec import Meta, Struct

from agent_tui._features.loops.reading import bad, read_text, read_yaml
from agent_tui._features.loops.scanners import SCANNERS
from agent_tui._protocol.errors import UsageError
from agent_tui._system.folder import real

MAX_LAPS = 1000
GATES = ("command", "pytest", "jsonschema", "composite", *SCANNERS)
_PATTERNS = (
    "augmented-llm", "prompt-chaining", "routing", "parallelization", "orchestrator-workers", "evaluator-optimizer",
    "agents",
)  # fmt: skip
_DEFAULT_RUNNERS = ("stub", "shell", "python_callable")
Text = Annotated[str, Meta(min_length=1)]


class RunnerFields(Struct, frozen=True):
    default: str
    cassette: Text | None = None
    agent_cmd: str = "true"
    module_path: Text | None = None
    function_name: Text = "run_turn"
    image: Text = "python:3.11-slim"
    approve_policy: str | None = None
    env_passthrough: tuple[str, ...] | None = None


class GateFields(Struct, frozen=True):
    kind: str
    run: str | None = None
    mode: str = "all"
    gates: "tuple[GateFields, ...]" = ()
    schema: Text | None = None
    config: Text | None = None
    severity: Text = "HIGH,CRITICAL"
    checkpoint: Text | None = None
    args: tuple[str, ...] = ()


class LoopFields(Struct, frozen=True):
    name: Text
    description: str
    pattern: str
    role: Annotated[tuple[str, ...], Meta(min_length=1)]
    rung: str
    runner: RunnerFields
    gate: GateFields
    spec: Text = "PROMPT.md"
    bounds: Text = "bounds.yaml"
    memory: Text = "STATE.md"
    forbid: tuple[str, ...] | None = None


class Bounds(Struct, frozen=True):
    max_iterations: Annotated[int, Meta(ge=1, le=MAX_LAPS)]
    no_progress_window: int = 3
    max_tokens: Annotated[int, Meta(ge=0)] | None = None
    max_wallclock_s: Annotated[float, Meta(ge=0, le=1e9)] | None = None
    sandbox: bool = True
    quarantine_inputs: bool = True
    schema: Text | None = None
    trace: bool = True
    require_approval: bool | None = None

    @property
    def seconds(self) -> float:
        return 3600 if self.max_wallclock_s is None else self.max_wallclock_s


@dataclass(frozen=True)
class Manifest:
    folder: Path
    fields: LoopFields
    bounds: Bounds
    task: str
    memory: str
    warnings: tuple[str, ...]

    @property
    def file(self) -> Path:
        return self.folder / "loop.yaml"


def find_loops(root: Path) -> list[Path]:
    """The folder itself, or the loops of a catalog: those just below it, or below its `loops/`."""
    if root.name == "loop.yaml" and root.is_file():
        root = root.parent
    if not root.is_dir():
        raise UsageError(f"{root} is not a folder." if root.exists() else f"There is no folder {root}.")
    for pattern in ("loop.yaml", "*/loop.yaml", "loops/*/loop.yaml"):
        if found := sorted(file.parent for file in root.glob(pattern)):
            return found
    raise UsageError(f"{root / 'loop.yaml'} is missing, and no folder below has one. `agent-tui loop new` makes one.")


def load(folder: Path) -> Manifest:
    folder, warnings = real(folder), list[str]()
    fields = read_yaml(file := folder / "loop.yaml", LoopFields, warnings)
    _one_of(file, "pattern", fields.pattern, _PATTERNS)
    _one_of(file, "rung", fields.rung, ("L1", "L2", "L3"))
    _one_of(file, "runner.default", fields.runner.default, _DEFAULT_RUNNERS)
    _one_of(file, "runner.approve_policy", fields.runner.approve_policy or "none", ("none", "plan", "all"))
    if fields.runner.default == "python_callable" and not fields.runner.module_path:
        raise bad(file, "runner.module_path", "is missing, and python_callable needs it")
    for name in fields.runner.env_passthrough or ():
        if not re.fullmatch(r"[A-Z_][A-Z0-9_]*", name):
            raise bad(file, "runner.env_passthrough", f"holds {name!r}, which is not a variable's name")
    _check_gate(file, "gate", fields.gate)
    bounds = read_yaml(inside(file, "bounds", fields.bounds), Bounds, warnings)
    task, memory = read_text(inside(file, "spec", fields.spec)), inside(file, "memory", fields.memory, needed=False)
    return Manifest(folder, fields, bounds, task.strip(), read_text(memory) if memory.exists() else "", (*warnings,))


def listing(folder: Path) -> dict[str, Any]:
    """A row of a catalog. A bad folder has an `error` in place of its fields."""
    try:
        fields = load(folder).fields
    except UsageError as error:
        return {"folder": str(folder), "error": str(error)}
    return {
        "folder": str(folder), "name": fields.name, "description": " ".join(fields.description.split()),
        "role": list(fields.role), "rung": fields.rung, "runner": fields.runner.default, "gate": fields.gate.kind,
    }  # fmt: skip


def inside(file: Path, field: str, name: str, needed: bool = True, folder: Path | None = None) -> Path:
    """The path that a field of `file` names."""
    folder = folder or file.parent
    if "\0" in name or not (path := real(folder / name)).is_relative_to(folder):
        raise bad(file, field, f"names {name}, which is outside the loop's folder")
    if needed and not path.exists():
        raise bad(file, field, f"names {name}, which is missing")
    return path


def words(file: Path | str, field: str, line: str | None) -> tuple[str, ...]:
    try:
        if found := shlex.split(line or ""):
            if "\0" in "".join(found):
                raise ValueError("it holds a NUL character")
            return tuple(found)
    except ValueError as error:
        raise bad(Path(file), field, f"cannot be split into words: {str(error).lower()}") from error
    raise bad(Path(file), field, "is missing or empty")


def _one_of(file: Path, field: str, value: str, choices: Collection[str]) -> None:
    if value not in choices:
        raise bad(file, field, f"is {value!r}, and must be one of {', '.join(choices)}")


def _check_gate(file: Path, field: str, gate: GateFields) -> None:
    _one_of(file, f"{field}.kind", gate.kind, [kind for kind in GATES if kind != "composite" or field == "gate"])
    if gate.kind == "command":
        words(file, f"{field}.run", gate.run)
    elif gate.kind == "composite":
        _one_of(file, "gate.mode", gate.mode, ("all",))
        if not gate.gates:
            raise bad(file, "gate.gates", "is missing or empty")
        for index, child in enumerate(gate.gates):
            _check_gate(file, f"gate.gates[{index}]", child)
