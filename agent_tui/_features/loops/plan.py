"""All that a run will execute, worked out before anything runs. Consent is given to a plan, and only a plan runs."""

import hashlib
import json
import os
import shlex
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct, structs

from agent_tui._config.rules import LINE_RULES
from agent_tui._config.settings import Config
from agent_tui._features.loops.gates import Check, checks_of
from agent_tui._features.loops.manifest import MAX_LAPS, Bounds, Manifest, load
from agent_tui._features.loops.programs import ALLOWED, PASSTHROUGH, passable
from agent_tui._features.loops.reading import bad
from agent_tui._features.loops.runners import RUNNERS, Runner
from agent_tui._features.loops.scratch import PYTEST_FILES, Files, difference, in_seed, survey
from agent_tui._protocol.errors import UsageError
from agent_tui._protocol.text import count, one_line


class Overrides(Struct, frozen=True, omit_defaults=True):
    """What the user puts in place of the folder's own choices."""

    runner: str | None = None
    gate: str | None = None
    max_iterations: int | None = None
    max_tokens: int | None = None
    max_wallclock_s: float | None = None

    def then(self, later: "Overrides") -> "Overrides":
        return structs.replace(self, **msgspec.to_builtins(later))


@dataclass(frozen=True)
class Plan:
    manifest: Manifest
    config: Config
    overrides: Overrides
    bounds: Bounds
    runner: Runner
    checks: tuple[Check, ...]
    files: Files
    folders: list[str]
    withheld: list[str]

    @property
    def name(self) -> str:
        return self.manifest.fields.name

    @property
    def runner_name(self) -> str:
        return self.overrides.runner or self.manifest.fields.runner.default

    @property
    def passed_on(self) -> tuple[str, ...]:
        return self.manifest.fields.runner.env_passthrough or ()

    @property
    def seed(self) -> Files:
        return {name: state for name, state in self.files.items() if in_seed(name)}

    @property
    def needs_approval(self) -> bool:
        explicit = self.bounds.require_approval
        return self.manifest.fields.rung != "L1" if explicit is None else explicit

    @property
    def guarded(self) -> tuple[str, ...]:
        uses_pytest = any("pytest" in word for check in self.checks for word in check.command)
        return (*(self.manifest.fields.forbid or ()), *PYTEST_FILES * uses_pytest)

    def facts(self) -> list[tuple[str, str]]:
        bounds, forbid = self.bounds, self.manifest.fields.forbid or ()
        limits = [count(bounds.max_iterations, "lap"), f"{bounds.seconds:g} s"]
        limits += [count(bounds.max_tokens, "token")] if bounds.max_tokens is not None else []
        limits += [f"${cost:g} of reported cost"] if (cost := self.config.settings.max_cost) is not None else []
        limits += [f"{count(bounds.no_progress_window, 'lap')} without a change"] * (bounds.no_progress_window > 0)
        own = [f"{name} (runner only)" for name in self.runner.variables if name in os.environ]
        facts = [
            ("folder", str(self.manifest.folder)),
            ("runner", f"{self.runner_name}: {self.runner.shown}"),
            *(
                ("gate", f"{each.kind}: {shlex.join(each.command) or f'output.json against {each.source}'}")
                for each in self.checks
            ),
            ("bounds", ", ".join(limits)),
            ("approval", "a passed result waits for yours" if self.needs_approval else "not needed"),
            ("protected", ", ".join([*forbid, *["pytest's settings"] * (self.guarded != forbid)]) or "nothing"),
            ("quarantine", ", ".join(self.withheld) if bounds.quarantine_inputs else "off"),
            ("variables", ", ".join([*ALLOWED, *self.passed_on, *own])),
        ]
        return [(label, text) for label, text in facts if text]

    @property
    def digest(self) -> str:
        """Covers all that is shown, and every byte of the folder that could be run or copied."""
        whole = [self.facts(), msgspec.to_builtins(self.bounds), sorted(self.files.items()), sorted(self.folders)]
        return hashlib.sha256(json.dumps(whole).encode()).hexdigest()

    def fields(self) -> dict[str, Any]:
        return {
            "name": self.name, "preview": self.text(), "task": self.manifest.task, "runner": self.runner_name,
            "gates": [{"kind": each.kind, "command": list(each.command)} for each in self.checks],
            "bounds": msgspec.to_builtins(self.bounds), "needs_approval": self.needs_approval, "digest": self.digest,
        }  # fmt: skip

    def text(self) -> str:
        """Nothing is cut, and nothing in a command can hide from the reader."""
        lines = [f"{self.name}: {' '.join(self.manifest.fields.description.split())}"]
        lines += [f"  {label:<11}{text}" for label, text in self.facts()]
        lines += [f"  {'warning':<11}{text}" for text in self.manifest.warnings]
        return "\n".join(one_line(line, len(line) * 8) for line in lines)

    def require_runnable(self) -> None:
        """What is checked at the last moment. Raises `UsageError`."""
        if self.config.settings.read_only:
            raise UsageError("A loop runs programs, which --read-only does not allow.")
        self._require_not_denied()
        allowed = passable()
        for name in self.passed_on:
            if name not in allowed or name not in os.environ:
                problem = "is not set" if name in allowed else f"{PASSTHROUGH} does not list"
                raise bad(self.manifest.file, "runner.env_passthrough", f"asks for {name}, which {problem}")
        if changed := difference(self.files, survey(self.manifest.folder, self.bounds.quarantine_inputs)[0]):
            raise UsageError(f"{self.manifest.folder / next(iter(changed))} changed after the preview, so nothing ran.")

    def _require_not_denied(self) -> None:
        for rule in (rule for rule in self.config.deny if rule.tool in LINE_RULES):
            from agent_tui._policy.matching import denies_line
            from agent_tui._policy.shell import parse_line

            for line in filter(None, map(shlex.join, (self.runner.command, *(each.command for each in self.checks)))):
                if denies_line(rule, parse_line(line, self.manifest.folder)):
                    raise UsageError(f"The deny rule {rule} from {rule.origin} forbids `{line}`, so nothing ran.")


def make_plan(folder: Path, config: Config, overrides: Overrides | None = None) -> Plan:
    """Reads the folder and executes nothing. Raises `UsageError` for a bad one."""
    overrides, manifest = overrides or Overrides(), load(folder)
    files, folders, withheld = survey(manifest.folder, manifest.bounds.quarantine_inputs)
    if (name := overrides.runner or manifest.fields.runner.default) not in RUNNERS:
        raise UsageError(f"There is no runner {name!r}. The runners are {', '.join(RUNNERS)}.")
    if overrides.max_iterations is not None and not 1 <= overrides.max_iterations <= MAX_LAPS:
        raise UsageError(f"max_iterations must be from 1 to {MAX_LAPS}.")
    given = {key: value for key, value in msgspec.to_builtins(overrides).items() if key in Bounds.__struct_fields__}
    bounds, runner = structs.replace(manifest.bounds, **given), RUNNERS[name](manifest, config)
    checks = checks_of(manifest, overrides.gate)
    return Plan(manifest, config, overrides, bounds, runner, checks, files, folders, withheld)
