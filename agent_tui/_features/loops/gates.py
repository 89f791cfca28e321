"""The gates of a loop. Each passes or fails; one that cannot tell raises, and is never taken as a pass."""

import importlib.util
import re
import shlex
import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from agent_tui._features.checks.driver import Ruling
from agent_tui._features.loops.environment import ProjectEnvironment
from agent_tui._features.loops.manifest import GateFields, Manifest, path_inside, split_words
from agent_tui._features.loops.programs import TAIL, Finished, LapError, installed, locate
from agent_tui._features.loops.reading import field_error, read_json
from agent_tui._features.loops.scanners import PAGES, REPORT, SCANNERS, Scanner
from agent_tui._features.loops.worksite import Site
from agent_tui._protocol.errors import UsageError, describe
from agent_tui._protocol.text import count, one_line

_LISTED_FINDINGS = 20
_NOT_RUN = (126, 127)
# pytest has these statuses for a wrong call too, so its words tell that it was the code that could not be imported.
_NOT_IMPORTED = {
    2: re.compile(r"Interrupted: \d+ errors? during collection"),
    4: re.compile(r"ImportError while loading conftest|ERROR: found no collectors for"),
}


@dataclass(frozen=True)
class Check:
    """One gate that is not composite. It has a `command`, or else a `schema` that came from the file `source`."""

    kind: str
    command: tuple[str, ...] = ()
    schema: Any = None
    source: str = ""
    on_repository: bool = False
    """The seed is a repository, whose own commands may fail with any status, as make and Cargo do."""

    @property
    def shown(self) -> str:
        """What it does, for the preview and the runner's prompt."""
        action = shlex.join(self.command) or f"output.json against {self.source}"
        return f"{self.kind}: {action}"

    def require_installed(self, site: Site) -> None:
        """Raise `LapError` if its tool is missing, so that no lap is paid for in vain."""
        if self.kind == "pytest" and self.command[0] == sys.executable and not available("pytest"):
            raise LapError(f"pytest is not installed for {sys.executable}")
        if self.command and "/" not in self.command[0]:
            locate(self.command[0], site.folder, site.variables)


def available(kind: str) -> bool:
    """Whether the tool for this kind of gate is installed."""
    if kind == "pytest":
        return importlib.util.find_spec("pytest") is not None
    return kind not in SCANNERS or installed(SCANNERS[kind].program) is not None


def kinds() -> list[dict[str, Any]]:
    """List the kinds of gate, with what each runs and whether that is installed."""
    runs = {
        "command": "`run`, without a shell",
        "pytest": "python -m pytest -q",
        "jsonschema": "output.json against `schema`",
        "composite": "all of `gates`",
    }
    runs |= {kind: scanner.command for kind, scanner in SCANNERS.items()}
    return [{"kind": kind, "available": available(kind), "runs": text} for kind, text in runs.items()]


def checks_of(manifest: Manifest, override: str | None, tools: ProjectEnvironment) -> tuple[Check, ...]:
    """List what has to pass: the gate, or the command that overrides it, and the schema of bounds.yaml."""
    gate = manifest.fields.gate
    if override is not None and not manifest.is_task:
        checks = [Check("command", split_words("The command line", "--gate", override))]
    elif gate.kind == "composite":
        checks = [_check(manifest, f"gate.gates[{index}]", child, tools) for index, child in enumerate(gate.gates)]
    else:
        checks = [_check(manifest, "gate", gate, tools)]
    if manifest.bounds.schema:
        bound = _schema_check(manifest, "", GateFields("jsonschema"))
        if bound not in checks:
            checks.append(bound)
    return tuple(replace(check, on_repository=manifest.takes_repository) for check in checks)


def _check(manifest: Manifest, field: str, gate: GateFields, tools: ProjectEnvironment) -> Check:
    if gate.kind == "command":
        return Check("command", split_words(manifest.file, f"{field}.run", gate.run))
    if gate.kind == "pytest":
        return Check("pytest", (tools.python_with_pytest, "-m", "pytest", "-q", *gate.args))
    if scanner := SCANNERS.get(gate.kind):
        return Check(gate.kind, (*_scanner_command(scanner, gate), *gate.args))
    return _schema_check(manifest, field, gate)


def _scanner_command(scanner: Scanner, gate: GateFields) -> list[str]:
    """Put the gate's fields into a scanner's command. A word whose field is not set is left out."""
    values = {"config": gate.config or scanner.config, "severity": gate.severity, "checkpoint": gate.checkpoint}
    command = []
    for word in scanner.command.split():
        placeholder = re.search("{(config|severity|checkpoint)}", word)
        if placeholder is None:
            command.append(word)
        elif value := values[placeholder[1]]:
            command.append(word.replace(placeholder[0], value))
    return command


def _schema_check(manifest: Manifest, field: str, gate: GateFields) -> Check:
    bounds_file = manifest.folder / manifest.fields.bounds
    if gate.schema:
        path = path_inside(manifest.file, f"{field}.schema", gate.schema)
    elif manifest.bounds.schema:
        path = path_inside(bounds_file, "schema", manifest.bounds.schema, folder=manifest.folder)
    else:
        raise field_error(bounds_file, "schema", "is missing, and a jsonschema gate needs it")
    return Check("jsonschema", schema=_read_schema(path), source=str(path.relative_to(manifest.folder)))


def _read_schema(path: Path) -> Any:
    from jsonschema import SchemaError, validators

    schema = read_json(path)
    if type(schema) not in (dict, bool):
        raise UsageError(f"{path} is not a JSON Schema: it must hold an object.")
    try:
        validators.validator_for(schema).check_schema(schema)
    except SchemaError as error:
        field = error.json_path.removeprefix("$.")
        raise field_error(path, field, f"is not valid in a schema: {error.message}") from error
    except (TypeError, AttributeError) as error:
        raise field_error(path, "$schema", "must be text") from error
    return schema


async def judge(checks: Sequence[Check], site: Site) -> Ruling:
    """Run every check, even after one has failed, so that the runner learns of all failures at once."""
    rulings = [await _judge(check, site) for check in checks]
    if len(rulings) == 1:
        return rulings[0]
    failed = [each for each in rulings if not each.passed]
    if not failed:
        return Ruling(True, f"all {len(rulings)} checks passed")
    detail = f"{len(failed)} of {len(rulings)} checks failed: {'; '.join(each.detail for each in failed)}"
    return Ruling(False, detail, "\n\n".join(f"{each.detail}\n{each.output}".strip() for each in failed))


async def _judge(check: Check, site: Site) -> Ruling:
    if check.kind == "jsonschema":
        return _validate(check, site.root / "output.json")
    if check.kind in SCANNERS:
        return await _scan(check, site)
    done = await site.run(check.command, further=site.for_pytest if check.kind == "pytest" else None)
    name = "pytest" if check.kind == "pytest" else "the command"
    if done.code and not _is_failure(check, done):
        raise LapError(f"{name} ended with status {done.code}, which is neither a pass (0) nor a fail (1)\n{done.tail}")
    return Ruling(done.code == 0, f"{name} {'failed' if done.code else 'passed'}", done.tail)


def _is_failure(check: Check, done: Finished) -> bool:
    """Whether a status other than 0 speaks of the work, and not of a broken gate."""
    if check.on_repository:
        return done.code not in _NOT_RUN
    words = _NOT_IMPORTED.get(done.code)
    return done.code == 1 or bool(words and words.search(done.log))


def _validate(check: Check, file: Path) -> Ruling:
    from jsonschema import validators
    from referencing import Registry
    from referencing.exceptions import Unresolvable

    try:
        value = read_json(file)
    except UsageError as error:
        return Ruling(False, str(error).replace(str(file), file.name).removesuffix("."))
    # With an empty registry, no reference is fetched from the network.
    validator = validators.validator_for(check.schema)(check.schema, registry=Registry())
    try:
        errors = list(islice(validator.iter_errors(value), _LISTED_FINDINGS))
    except Unresolvable as error:
        raise LapError(f"{check.source} refers to {error.ref}, and no reference is fetched") from error
    if not errors:
        return Ruling(True, f"output.json fits {check.source}")
    listed = "\n".join(f"{each.json_path}: {one_line(each.message)}" for each in errors)
    return Ruling(False, f"output.json does not fit {check.source}", listed)


async def _run_scanner(check: Check, site: Site) -> Finished:
    """Run a scanner. Its report is in `report`, whether it printed it or wrote it to a file."""
    with TemporaryDirectory(prefix="agent-tui-") as temporary:
        file = Path(temporary, "report.json")
        command = []
        for word in check.command:
            if word == REPORT:
                command.append(str(file))
            elif word == PAGES:
                seed = site.root if check.on_repository else site.root / "seed"
                command += [page.as_uri() for page in sorted(seed.rglob("*.html"))]
            else:
                command.append(word)
        done = await site.run(command, report=True, confined=False)
        if REPORT not in check.command:
            return done
        written = file.read_text(errors="replace") if file.exists() else ""
        return replace(done, log=done.log + done.report, report=written)


async def _scan(check: Check, site: Site) -> Ruling:
    scanner = SCANNERS[check.kind]
    done = await _run_scanner(check, site)
    if done.code not in (0, *scanner.failing):
        raise LapError(f"{scanner.program} ended with status {done.code}\n{done.tail}")
    try:
        found = scanner.read(scanner.parse(done.report))
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        why = str(error) if type(error) is ValueError else describe(error)
        raise LapError(f"the report of {scanner.program} cannot be used: {why}\n{done.tail}") from error
    if done.code and not found:
        raise LapError(f"{scanner.program} ended with status {done.code}, but reported no finding\n{done.tail}")
    listed = "\n".join(one_line(each) for each in found[:_LISTED_FINDINGS])
    return Ruling(not found, f"{scanner.program}: {count(len(found), 'finding')}", listed[: 2 * TAIL])
