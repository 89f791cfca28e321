"""All that a run will execute, worked out before anything runs. Consent is given to a plan, and only a plan runs."""

import hashlib
import json
import os
import shlex
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct, structs

from agent_tui._config.rules import LINE_RULES
from agent_tui._config.settings import Config, Settings
from agent_tui._features.checks.checker import Checker, checker_of
from agent_tui._features.checks.patterns import PYTEST, SETTINGS_OF, TESTS
from agent_tui._features.loops.environment import ProjectEnvironment
from agent_tui._features.loops.gates import Check, checks_of
from agent_tui._features.loops.manifest import MAX_LAPS, Bounds, Manifest, load, of_task
from agent_tui._features.loops.programs import ALLOWED, PASSTHROUGH, passable
from agent_tui._features.loops.project import repository_of, survey_project
from agent_tui._features.loops.reading import field_error
from agent_tui._features.loops.runner import Runner
from agent_tui._features.loops.runners import RUNNERS
from agent_tui._features.loops.scanners import SCANNERS
from agent_tui._features.loops.scratch import Files, Protection, Seed, Survey, as_forbidden, difference, in_seed, survey
from agent_tui._features.loops.worksite import confinement_of, sandbox_settings
from agent_tui._protocol.errors import UsageError
from agent_tui._protocol.text import count, one_line
from agent_tui._system.folder import real

_LONGEST_ESCAPE = 8
"""The most characters that `one_line` makes of one."""


class Overrides(Struct, frozen=True, omit_defaults=True):
    """What the user puts in place of the folder's own choices."""

    runner: str | None = None
    gate: str | None = None
    max_iterations: int | None = None
    max_tokens: int | None = None
    max_wallclock_s: float | None = None
    task: str | None = None
    """With a task there is no loop folder: see `of_task`."""
    repository: str | None = None
    """The repository that a run began with, for its resume. A new run takes the current one."""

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
    runner_name: str
    runner: Runner
    checks: tuple[Check, ...]
    files: Files
    """The files of the loop's folder."""
    seed: Seed
    tools: ProjectEnvironment
    withheld: list[str]
    """What quarantine keeps out of the scratch copy."""

    @property
    def name(self) -> str:
        return self.manifest.fields.name

    @property
    def passed_on(self) -> tuple[str, ...]:
        """The further environment variables that the loop asks for."""
        return self.manifest.fields.runner.env_passthrough or ()

    @property
    def start(self) -> Path:
        """Where in the scratch copy the programs start."""
        return self.manifest.folder.relative_to(self.seed.source) if self.manifest.is_task else Path()

    @property
    def sandbox_settings(self) -> Settings:
        return sandbox_settings(self.config.settings, self.manifest)

    @property
    def needs_approval(self) -> bool:
        explicit = self.bounds.require_approval
        return self.manifest.fields.rung != "L1" if explicit is None else explicit

    @cached_property
    def protection(self) -> Protection:
        patterns = list(self.manifest.fields.forbid or ())
        if self._uses_pytest:
            patterns += map(as_forbidden, PYTEST)
        return Protection(tuple(patterns), frozenset(self._checkers()))

    def _checkers(self) -> list[str]:
        """List a repository's files that are protected unasked: a loop's own, or a task's tests and their settings."""
        seed = self.seed
        folder = self.manifest.folder
        if not seed.is_repository:
            return []
        if not self.manifest.is_task:
            return [name for name in seed.files if folder != seed.source and folder in (seed.source / name).parents]
        from pathspec import GitIgnoreSpec

        checker = self.checker_of(self.checks[0])
        settings = [pattern for program in checker.programs for pattern in SETTINGS_OF.get(program, ())]
        spec = GitIgnoreSpec.from_lines([*TESTS, *(pattern.removeprefix("/") for pattern in settings)])
        return [name for name in seed.files if name in checker.scripts or spec.match_file(name)]

    def checker_of(self, check: Check) -> Checker:
        """Find the scripts of the seed, and the programs, that a check runs."""
        source = self.seed.source
        return checker_of(shlex.join(check.command), source, source / self.start)

    @property
    def _uses_pytest(self) -> bool:
        return any("pytest" in word for check in self.checks for word in check.command)

    def facts(self) -> list[tuple[str, str]]:
        """Return the rows of the preview, each a label and a text."""
        protected = list(self.manifest.fields.forbid or ())
        if self._uses_pytest:
            protected.append("pytest's settings")
        if files := self.protection.files:
            what = "existing tests and checkers" if self.manifest.is_task else "the loop's own folder"
            protected.append(f"{what} ({count(len(files), 'file')})")
        seed = self.seed
        given = ["yours, without the models' keys"] if seed.is_repository else ALLOWED
        runner_variables = [f"{name} (runner only)" for name in self.runner.variables if name in os.environ]
        facts = [
            ("folder", str(self.manifest.folder)),
            ("seed", f"a copy of {seed.source} ({count(len(seed.files), 'file')})" if seed.is_repository else ""),
            ("runner", f"{self.runner_name}: {self.runner.shown}"),
            *(("gate", check.shown) for check in self.checks),
            ("tools", self.tools.shown),
            ("sandbox", self._confinement),
            ("bounds", ", ".join(self._limits())),
            ("approval", "a passed result waits for yours" if self.needs_approval else "not needed"),
            ("protected", ", ".join(protected) or "nothing"),
            ("quarantine", ", ".join(self.withheld) if self.bounds.quarantine_inputs else "off"),
            ("variables", ", ".join([*given, *self.passed_on, *runner_variables])),
        ]
        return [(label, text) for label, text in facts if text]

    @cached_property
    def _confinement(self) -> str:
        outside = [check.kind for check in self.checks if check.kind in SCANNERS]
        if not self.runner.is_confined:
            outside.append(self.runner_name)
        return confinement_of(self.sandbox_settings, self.manifest.folder, outside)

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
        files = [sorted(self.files.items()), sorted(self.seed.files.items()), sorted(self.seed.folders)]
        whole = [self.facts(), msgspec.to_builtins(self.bounds), self.manifest.task, *files]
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
        require_not_read_only(self.config)
        self._require_not_denied()
        allowed = passable()
        for name in self.passed_on:
            if name not in allowed or name not in os.environ:
                problem = "is not set" if name in allowed else f"{PASSTHROUGH} does not list"
                raise field_error(self.manifest.file, "runner.env_passthrough", f"asks for {name}, which {problem}")
        own, seed, _ = _take_stock(self.manifest, self.config, self.overrides)
        pairs = ((self.manifest.folder, self.files, own), (seed.source, self.seed.files, seed.files))
        for folder, shown, now in pairs:
            if changed := difference(shown, now):
                raise UsageError(f"{folder / min(changed)} changed after the preview, so nothing ran.")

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


def require_not_read_only(config: Config) -> None:
    if config.settings.read_only:
        raise UsageError("A loop runs programs, which --read-only does not allow.")


def _take_stock(manifest: Manifest, config: Config, overrides: Overrides) -> tuple[Files, Seed, list[str]]:
    """Return the files of the loop's folder, the seed, and what is kept out of the seed."""
    quarantine = manifest.bounds.quarantine_inputs
    own = Survey() if manifest.is_task else survey(manifest.folder, quarantine=quarantine)
    if not manifest.takes_repository:
        files = {name: state for name, state in own.files.items() if in_seed(name)}
        return own.files, Seed(manifest.folder, files, own.folders), own.withheld
    root = Path(overrides.repository or repository_of(config.folder))
    found = survey_project(root, quarantine=quarantine, deny=config.deny, private=real(config.home.data))
    return own.files, Seed(root, found.files, found.folders, is_repository=True, built=found.built), found.withheld


def make_plan(folder: Path, config: Config, overrides: Overrides | None = None) -> Plan:
    """Read a loop's folder, without running anything. Raises `UsageError` for a bad one."""
    overrides = overrides or Overrides()
    manifest = load(folder) if overrides.task is None else of_task(folder, overrides.task, overrides.gate)
    files, seed, withheld = _take_stock(manifest, config, overrides)
    if seed.is_repository:
        overrides = structs.replace(overrides, repository=str(seed.source))
    tools = ProjectEnvironment.find(seed, manifest.folder, config.folder)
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
        runner_name=runner,
        runner=RUNNERS[runner](manifest, config),
        checks=checks_of(manifest, overrides.gate, tools),
        files=files,
        seed=seed,
        tools=tools,
        withheld=withheld,
    )
