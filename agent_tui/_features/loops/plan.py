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
from agent_tui._features.checks.patterns import PYTEST
from agent_tui._features.loops.gates import Check, checks_of
from agent_tui._features.loops.manifest import MAX_LAPS, Bounds, Manifest, load
from agent_tui._features.loops.programs import ALLOWED, PASSTHROUGH, passable
from agent_tui._features.loops.reading import field_error
from agent_tui._features.loops.runner import Runner
from agent_tui._features.loops.runners import RUNNERS
from agent_tui._features.loops.scratch import Files, as_forbidden, difference, in_seed, survey
from agent_tui._protocol.errors import UsageError
from agent_tui._protocol.text import count, one_line

_LONGEST_ESCAPE = 8
"""The most characters that `one_line` makes of one."""


class Overrides(Struct, frozen=True, omit_defaults=True):
    """What the user puts in place of the folder's own choices."""

    runner: str | None = None
    gate: str | None = None
    max_iterations: int | None = None
    max_tokens: int | None = None
    max_wallclock_s: float | None = None

    def then(self, later: "Overrides") -> "Overrides":
        """Return these overrides, with those that `later` sets in their place."""
        return structs.replace(self, **msgspec.to_builtins(later))


@dataclass(frozen=True, kw_only=True)
class Plan:
    """A loop with its overrides, ready to be previewed and run."""

    manifest: Manifest
    config: Config
    overrides: Overrides
    bounds: Bounds
    runner: Runner
    checks: tuple[Check, ...]
    files: Files
    folders: list[str]
    """The folders of the seed."""
    withheld: list[str]
    """What quarantine keeps out of the scratch copy."""

    @property
    def name(self) -> str:
        return self.manifest.fields.name

    @property
    def runner_name(self) -> str:
        return self.overrides.runner or self.manifest.fields.runner.default

    @property
    def passed_on(self) -> tuple[str, ...]:
        """The further environment variables that the loop asks for."""
        return self.manifest.fields.runner.env_passthrough or ()

    @property
    def seed(self) -> Files:
        return {name: state for name, state in self.files.items() if in_seed(name)}

    @property
    def needs_approval(self) -> bool:
        explicit = self.bounds.require_approval
        return self.manifest.fields.rung != "L1" if explicit is None else explicit

    @property
    def protected(self) -> tuple[str, ...]:
        """The patterns of the files that no lap may change, add or remove."""
        patterns = list(self.manifest.fields.forbid or ())
        if self._uses_pytest:
            patterns += map(as_forbidden, PYTEST)
        return tuple(patterns)

    @property
    def _uses_pytest(self) -> bool:
        return any("pytest" in word for check in self.checks for word in check.command)

    def facts(self) -> list[tuple[str, str]]:
        """Return the rows of the preview, each a label and a text."""
        protected = list(self.manifest.fields.forbid or ())
        if self._uses_pytest:
            protected.append("pytest's settings")
        runner_variables = [f"{name} (runner only)" for name in self.runner.variables if name in os.environ]
        facts = [
            ("folder", str(self.manifest.folder)),
            ("runner", f"{self.runner_name}: {self.runner.shown}"),
            *(("gate", check.shown) for check in self.checks),
            ("bounds", ", ".join(self._limits())),
            ("approval", "a passed result waits for yours" if self.needs_approval else "not needed"),
            ("protected", ", ".join(protected) or "nothing"),
            ("quarantine", ", ".join(self.withheld) if self.bounds.quarantine_inputs else "off"),
            ("variables", ", ".join([*ALLOWED, *self.passed_on, *runner_variables])),
        ]
        return [(label, text) for label, text in facts if text]

    def _limits(self) -> list[str]:
        bounds = self.bounds
        max_cost = self.config.settings.max_cost
        limits = [count(bounds.max_iterations, "lap"), f"{bounds.seconds:g} s"]
        if bounds.max_tokens is not None:
            limits.append(count(bounds.max_tokens, "token"))
        if max_cost is not None:
            limits.append(f"${max_cost:g} of reported cost")
        if bounds.no_progress_window > 0:
            limits.append(f"{count(bounds.no_progress_window, 'lap')} without a change")
        return limits

    @property
    def digest(self) -> str:
        """A hash of all that is shown, and of every byte of the folder that could be run or copied."""
        whole = [self.facts(), msgspec.to_builtins(self.bounds), sorted(self.files.items()), sorted(self.folders)]
        return hashlib.sha256(json.dumps(whole).encode()).hexdigest()

    def fields(self) -> dict[str, Any]:
        """Return the plan as `--json` prints it."""
        return {
            "name": self.name,
            "preview": self.text(),
            "task": self.manifest.task,
            "runner": self.runner_name,
            "gates": [{"kind": check.kind, "command": list(check.command)} for check in self.checks],
            "bounds": msgspec.to_builtins(self.bounds),
            "needs_approval": self.needs_approval,
            "digest": self.digest,
        }

    def text(self) -> str:
        """Write the preview. Nothing is cut, and control characters are shown, so that no command can hide."""
        lines = [f"{self.name}: {' '.join(self.manifest.fields.description.split())}"]
        lines += [f"  {label:<11}{text}" for label, text in self.facts()]
        lines += [f"  {'warning':<11}{text}" for text in self.manifest.warnings]
        return "\n".join(one_line(line, len(line) * _LONGEST_ESCAPE) for line in lines)

    def require_runnable(self) -> None:
        """Raise `UsageError` if the settings forbid the run, or the folder has changed since the preview."""
        if self.config.settings.read_only:
            raise UsageError("A loop runs programs, which --read-only does not allow.")
        self._require_not_denied()
        allowed = passable()
        for name in self.passed_on:
            if name not in allowed or name not in os.environ:
                problem = "is not set" if name in allowed else f"{PASSTHROUGH} does not list"
                raise field_error(self.manifest.file, "runner.env_passthrough", f"asks for {name}, which {problem}")
        now = survey(self.manifest.folder, quarantine=self.bounds.quarantine_inputs)
        if changed := difference(self.files, now.files):
            raise UsageError(f"{self.manifest.folder / min(changed)} changed after the preview, so nothing ran.")

    def _require_not_denied(self) -> None:
        rules = [rule for rule in self.config.deny if rule.tool in LINE_RULES]
        if not rules:
            return
        # The shell parser is slow to load, and most runs have no such rule.
        from agent_tui._policy.matching import denies_line
        from agent_tui._policy.shell import parse_line

        commands = [self.runner.command, *(check.command for check in self.checks)]
        lines = [shlex.join(command) for command in commands if command]
        for rule in rules:
            for line in lines:
                if denies_line(rule, parse_line(line, self.manifest.folder)):
                    raise UsageError(f"The deny rule {rule} from {rule.origin} forbids `{line}`, so nothing ran.")


def make_plan(folder: Path, config: Config, overrides: Overrides | None = None) -> Plan:
    """Read a loop's folder, without running anything. Raises `UsageError` for a bad one."""
    overrides = overrides or Overrides()
    manifest = load(folder)
    found = survey(manifest.folder, quarantine=manifest.bounds.quarantine_inputs)
    runner = overrides.runner or manifest.fields.runner.default
    if runner not in RUNNERS:
        raise UsageError(f"There is no runner {runner!r}. The runners are {', '.join(RUNNERS)}.")
    if overrides.max_iterations is not None and not 1 <= overrides.max_iterations <= MAX_LAPS:
        raise UsageError(f"max_iterations must be from 1 to {MAX_LAPS}.")
    given = {key: value for key, value in msgspec.to_builtins(overrides).items() if key in Bounds.__struct_fields__}
    return Plan(
        manifest=manifest,
        config=config,
        overrides=overrides,
        bounds=structs.replace(manifest.bounds, **given),
        runner=RUNNERS[runner](manifest, config),
        checks=checks_of(manifest, overrides.gate),
        files=found.files,
        folders=found.folders,
        withheld=found.withheld,
    )
