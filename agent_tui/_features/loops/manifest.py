"""A loop folder in the bounded-loops format: loop.yaml, bounds.yaml and the files that they name."""

import re
import shlex
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from msgspec import Meta, Struct

from agent_tui._features.checks.checker import require_able_to_fail
from agent_tui._features.loops import catalog
from agent_tui._features.loops.reading import field_error, read_text, read_yaml
from agent_tui._features.loops.scanners import SCANNERS
from agent_tui._protocol.errors import UsageError
from agent_tui._system.folder import real

MAX_LAPS = 1000
GATES = ("command", "pytest", "jsonschema", "composite", *SCANNERS)
_PATTERNS = (
    "augmented-llm",
    "prompt-chaining",
    "routing",
    "parallelization",
    "orchestrator-workers",
    "evaluator-optimizer",
    "agents",
)
_DEFAULT_SECONDS = 3600
_TASK_LAPS = 5
_REPOSITORY = "repository"
_NEEDS_SHELL = re.compile(r"""[^\w .,:=@%+/'"-]|^ *\w+=""")
"""Finds what makes a line more than a program and its arguments."""
_DEFAULT_RUNNERS = ("stub", "shell", "python_callable")
Text = Annotated[str, Meta(min_length=1)]


class RunnerFields(Struct, frozen=True):
    """The `runner` of loop.yaml."""

    default: str
    cassette: Text | None = None
    agent_cmd: str = "true"
    module_path: Text | None = None
    function_name: Text = "run_turn"
    image: Text = "python:3.11-slim"
    approve_policy: str | None = None
    env_passthrough: tuple[str, ...] | None = None


class GateFields(Struct, frozen=True):
    """The `gate` of loop.yaml, or one of the gates of a composite."""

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
    """The fields of loop.yaml."""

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
    seed: Any = None
    """Only "repository" means something. Folders of the original format may have any other value here."""


class Bounds(Struct, frozen=True):
    """The fields of bounds.yaml."""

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
        return _DEFAULT_SECONDS if self.max_wallclock_s is None else self.max_wallclock_s


@dataclass(frozen=True)
class Manifest:
    """A loop folder, read and checked. `task` and `memory` are the texts of its prompt and its notes."""

    folder: Path
    fields: LoopFields
    bounds: Bounds
    task: str
    memory: str
    warnings: tuple[str, ...]
    is_task: bool = False
    """It was typed, and `folder` is only where that was."""

    @property
    def takes_repository(self) -> bool:
        return bool(self.fields.seed == _REPOSITORY)

    @property
    def file(self) -> Path:
        return self.folder / "loop.yaml"


def of_task(folder: Path, task: str, gate: str | None) -> Manifest:
    """Make a loop of a task and a gate that the user typed in `folder`. Its seed is their repository."""
    if not task.strip() or not gate or not gate.strip():
        raise UsageError('A loop on your repository needs a task, and a gate such as --gate "pytest -q".')
    require_able_to_fail(gate)
    line = shlex.join(["bash", "-c", gate]) if _NEEDS_SHELL.search(gate) else gate
    split_words("The command line", "--gate", line)
    fields = LoopFields(
        name=folder.name,
        description=task.strip().partition("\n")[0],
        pattern="agents",
        role=("software",),
        rung="L1",
        runner=RunnerFields("agent"),
        gate=GateFields("command", line),
        seed=_REPOSITORY,
    )
    return Manifest(folder, fields, Bounds(_TASK_LAPS), task.strip(), memory="", warnings=(), is_task=True)


def find_loops(root: Path) -> list[Path]:
    """Return the folder itself, or the loops of a catalog: those just below it, or below its `loops/`.

    A name that is no path here may be that of one of our own loops.
    """
    root = catalog.named(root) or root
    if root.name == "loop.yaml" and root.is_file():
        root = root.parent
    if not root.is_dir():
        missing = f"There is no folder {root}. `agent-tui loop list --catalog` lists the loops that run by name."
        raise UsageError(f"{root} is not a folder." if root.exists() else missing)
    for pattern in ("loop.yaml", "*/loop.yaml", "loops/*/loop.yaml"):
        if found := sorted(file.parent for file in root.glob(pattern)):
            return found
    raise UsageError(f"{root / 'loop.yaml'} is missing, and no folder below has one. `agent-tui loop new` makes one.")


def load(folder: Path) -> Manifest:
    """Read a loop's folder. Raises `UsageError`, which names the file and the field."""
    folder = real(folder)
    file = folder / "loop.yaml"
    warnings: list[str] = []
    fields = read_yaml(file, LoopFields, warnings)
    _check_fields(file, fields)
    if fields.seed not in (None, _REPOSITORY):
        warnings.append(f"{file}: `seed` is ignored, since it can only be {_REPOSITORY}.")
    bounds = read_yaml(path_inside(file, "bounds", fields.bounds), Bounds, warnings)
    task = read_text(path_inside(file, "spec", fields.spec)).strip()
    if not task:
        warnings.append(f"{folder / fields.spec} is empty.")
    notes = path_inside(file, "memory", fields.memory, needed=False)
    memory = read_text(notes) if notes.exists() else ""
    return Manifest(folder=folder, fields=fields, bounds=bounds, task=task, memory=memory, warnings=tuple(warnings))


def _check_fields(file: Path, fields: LoopFields) -> None:
    _one_of(file, "pattern", fields.pattern, _PATTERNS)
    _one_of(file, "rung", fields.rung, ("L1", "L2", "L3"))
    runners = (*_DEFAULT_RUNNERS, "agent") if fields.seed == _REPOSITORY else _DEFAULT_RUNNERS
    _one_of(file, "runner.default", fields.runner.default, runners)
    _one_of(file, "runner.approve_policy", fields.runner.approve_policy or "none", ("none", "plan", "all"))
    if fields.runner.default == "python_callable" and not fields.runner.module_path:
        raise field_error(file, "runner.module_path", "is missing, and python_callable needs it")
    for name in fields.runner.env_passthrough or ():
        if not re.fullmatch(r"[A-Z_][A-Z0-9_]*", name):
            raise field_error(file, "runner.env_passthrough", f"holds {name!r}, which is not a variable's name")
    _check_gate(file, "gate", fields.gate)


def listing(folder: Path) -> dict[str, Any]:
    """Describe a loop as a row of a catalog. A bad folder has an `error` in place of its fields."""
    try:
        fields = load(folder).fields
    except UsageError as error:
        return {"folder": str(folder), "error": str(error)}
    return {
        "folder": str(folder),
        "name": fields.name,
        "description": " ".join(fields.description.split()),
        "role": list(fields.role),
        "rung": fields.rung,
        "runner": fields.runner.default,
        "gate": fields.gate.kind,
    }


def path_inside(file: Path, field: str, name: str, *, needed: bool = True, folder: Path | None = None) -> Path:
    """Resolve the path that a field of `file` names. It has to be in `folder`, which by default is the file's own."""
    folder = folder or file.parent
    path = None if "\0" in name else real(folder / name)
    if path is None or not path.is_relative_to(folder):
        raise field_error(file, field, f"names {name}, which is outside the loop's folder")
    if needed and not path.exists():
        raise field_error(file, field, f"names {name}, which is missing")
    return path


def split_words(file: Path | str, field: str, line: str | None) -> tuple[str, ...]:
    """Split a field's command line into words, as a shell would."""
    try:
        words = shlex.split(line or "")
    except ValueError as error:
        raise field_error(Path(file), field, f"cannot be split into words: {str(error).lower()}") from error
    if not words:
        raise field_error(Path(file), field, "is missing or empty")
    if any("\0" in word for word in words):
        raise field_error(Path(file), field, "cannot be split into words: it holds a NUL character")
    return tuple(words)


def _one_of(file: Path, field: str, value: str, choices: Collection[str]) -> None:
    if value not in choices:
        raise field_error(file, field, f"is {value!r}, and must be one of {', '.join(choices)}")


def _check_gate(file: Path, field: str, gate: GateFields) -> None:
    kinds = list(GATES)
    if field != "gate":
        kinds.remove("composite")  # composites do not nest
    _one_of(file, f"{field}.kind", gate.kind, kinds)
    if gate.kind == "command":
        split_words(file, f"{field}.run", gate.run)
    elif gate.kind == "composite":
        _one_of(file, "gate.mode", gate.mode, ("all",))
        if not gate.gates:
            raise field_error(file, "gate.gates", "is missing or empty")
        for index, child in enumerate(gate.gates):
            _check_gate(file, f"gate.gates[{index}]", child)
