"""The gates. Each passes or fails; one that cannot tell raises, and is never taken as a pass."""

import importlib.util
import re
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from msgspec import Struct

from agent_tui._features.loops.manifest import GateFields, Manifest, inside, words
from agent_tui._features.loops.programs import TAIL, LapError, execute, installed, locate
from agent_tui._features.loops.reading import bad, read_json
from agent_tui._features.loops.scanners import PAGES, REPORT, SCANNERS
from agent_tui._protocol.errors import UsageError, describe
from agent_tui._protocol.text import count, one_line

_NAMED = 20


class Verdict(Struct, frozen=True):
    passed: bool
    detail: str
    output: str = ""


@dataclass(frozen=True)
class Check:
    """One gate that is not composite. It has a `command`, or else a `schema` that came from the file `source`."""

    kind: str
    command: tuple[str, ...] = ()
    schema: Any = None
    source: str = ""

    def require(self, root: Path) -> None:
        """Raises where its tool is missing, so that no lap is paid for in vain."""
        if self.kind == "pytest" and not available("pytest"):
            raise LapError(f"pytest is not installed for {sys.executable}")
        if self.command and "/" not in self.command[0]:
            locate(self.command[0], root)


def available(kind: str) -> bool:
    if kind == "pytest":
        return importlib.util.find_spec("pytest") is not None
    return kind not in SCANNERS or installed(SCANNERS[kind].program) is not None


def kinds() -> list[dict[str, Any]]:
    runs = {
        "command": "`run`, without a shell", "pytest": "python -m pytest -q",
        "jsonschema": "output.json against `schema`", "composite": "all of `gates`",
    }  # fmt: skip
    runs |= {kind: scanner.command for kind, scanner in SCANNERS.items()}
    return [{"kind": kind, "available": available(kind), "runs": text} for kind, text in runs.items()]


def checks_of(manifest: Manifest, override: str | None) -> tuple[Check, ...]:
    """The schema of bounds.yaml holds whatever the gate is."""
    gate = manifest.fields.gate
    if override is not None:
        checks = [Check("command", words("The command line", "--gate", override))]
    elif gate.kind == "composite":
        checks = [_check(manifest, f"gate.gates[{index}]", child) for index, child in enumerate(gate.gates)]
    else:
        checks = [_check(manifest, "gate", gate)]
    if manifest.bounds.schema and (bound := _check(manifest, "", GateFields("jsonschema"))) not in checks:
        checks.append(bound)
    return tuple(checks)


def _check(manifest: Manifest, field: str, gate: GateFields) -> Check:
    if gate.kind == "command":
        return Check("command", words(manifest.file, f"{field}.run", gate.run))
    if gate.kind == "pytest":
        return Check("pytest", (sys.executable, "-m", "pytest", "-q", *gate.args))
    if scanner := SCANNERS.get(gate.kind):
        values = {"config": gate.config or scanner.config, "severity": gate.severity, "checkpoint": gate.checkpoint}
        command = []
        for word in scanner.command.split():
            if not (named := re.search("{(config|severity|checkpoint)}", word)):
                command.append(word)
            elif value := values[named[1]]:
                command.append(word.replace(named[0], value))
        return Check(gate.kind, (*command, *gate.args))
    bounds_file = manifest.folder / manifest.fields.bounds
    if not (name := gate.schema or manifest.bounds.schema):
        raise bad(bounds_file, "schema", "is missing, and a jsonschema gate needs it")
    file, field = (manifest.file, f"{field}.schema") if gate.schema else (bounds_file, "schema")
    path = inside(file, field, name, folder=manifest.folder)
    return Check("jsonschema", schema=_read_schema(path), source=str(path.relative_to(manifest.folder)))


def _read_schema(path: Path) -> Any:
    from jsonschema import SchemaError, validators

    schema = read_json(path)
    if type(schema) not in (dict, bool):
        raise UsageError(f"{path} is not a JSON Schema: it must hold an object.")
    try:
        validators.validator_for(schema).check_schema(schema)
    except SchemaError as error:
        raise bad(path, error.json_path.removeprefix("$."), f"is not valid in a schema: {error.message}") from error
    except (TypeError, AttributeError) as error:
        raise bad(path, "$schema", "must be text") from error
    return schema


async def judge(checks: Sequence[Check], root: Path, variables: Mapping[str, str]) -> Verdict:
    """All are run, so that the runner learns of every failure at once."""
    verdicts = [await _judge(check, root, variables) for check in checks]
    if len(verdicts) == 1:
        return verdicts[0]
    if not (failed := [each for each in verdicts if not each.passed]):
        return Verdict(True, f"all {len(verdicts)} checks passed")
    detail = f"{len(failed)} of {len(verdicts)} checks failed: {'; '.join(each.detail for each in failed)}"
    return Verdict(False, detail, "\n\n".join(f"{each.detail}\n{each.output}".strip() for each in failed))


async def _judge(check: Check, root: Path, variables: Mapping[str, str]) -> Verdict:
    if check.kind == "jsonschema":
        return _validate(check, root / "output.json")
    if check.kind in SCANNERS:
        return await _scan(check, root, variables)
    done, name = await execute(check.command, root, variables), "pytest" if check.kind == "pytest" else "the command"
    if done.code not in (0, 1):
        raise LapError(f"{name} ended with status {done.code}, which is neither a pass (0) nor a fail (1)\n{done.tail}")
    return Verdict(done.code == 0, f"{name} {'failed' if done.code else 'passed'}", done.tail)


def _validate(check: Check, file: Path) -> Verdict:
    from jsonschema import validators
    from referencing import Registry
    from referencing.exceptions import Unresolvable

    try:
        value = read_json(file)
    except UsageError as error:
        return Verdict(False, str(error).replace(str(file), file.name).removesuffix("."))
    validator = validators.validator_for(check.schema)(check.schema, registry=Registry())
    try:
        errors = [
            f"{each.json_path}: {one_line(each.message)}" for each in islice(validator.iter_errors(value), _NAMED)
        ]
    except Unresolvable as error:
        raise LapError(f"{check.source} refers to {error.ref}, and no reference is fetched") from error
    return Verdict(not errors, f"output.json {'does not fit' if errors else 'fits'} {check.source}", "\n".join(errors))


async def _scan(check: Check, root: Path, variables: Mapping[str, str]) -> Verdict:
    scanner = SCANNERS[check.kind]
    with TemporaryDirectory(prefix="agent-tui-") as place:
        file = Path(place, "report.json")
        stand_ins = {REPORT: [str(file)]}
        if PAGES in check.command:
            stand_ins[PAGES] = [page.as_uri() for page in sorted(root.glob("seed/**/*.html"))]
        command = [each for word in check.command for each in stand_ins.get(word, [word])]
        done = await execute(command, root, variables, report=True)
        if REPORT in check.command:
            written = file.read_text(errors="replace") if file.exists() else ""
            done = replace(done, log=done.log + done.report, report=written)
    if done.code not in (0, *scanner.failing):
        raise LapError(f"{scanner.program} ended with status {done.code}\n{done.tail}")
    try:
        found = scanner.read(scanner.parse(done.report))
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        why = str(error) if type(error) is ValueError else describe(error)
        raise LapError(f"the report of {scanner.program} cannot be used: {why}\n{done.tail}") from error
    if done.code and not found:
        raise LapError(f"{scanner.program} ended with status {done.code}, but reported no finding\n{done.tail}")
    listed = "\n".join(one_line(each) for each in found[:_NAMED])
    return Verdict(not found, f"{scanner.program}: {count(len(found), 'finding')}", listed[: 2 * TAIL])
