"""What a run leaves behind: an append-only chain of receipts, and the files that its laps wrote.

Each line holds the hash of the one before. head.json names the last, so that a missing end is noticed too.
"""

import hashlib
import json
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal

import msgspec
from msgspec import Struct

from agent_tui._config.home import Home, locked, private_folder, read_json
from agent_tui._features.loops.gates import Verdict
from agent_tui._features.loops.plan import Overrides
from agent_tui._features.loops.scratch import ODD, Changes, Files
from agent_tui._protocol.errors import StoreError, UsageError, describe
from agent_tui._system.files import digest_of, write_file

FORMAT = 1
Status = Literal["DONE", "HALT", "PAUSE", "KILLED", "ERROR"]


class Start(Struct, frozen=True, tag="start"):
    """A run begins or is resumed. `plan` is what was shown, and `consent` its digest."""

    run: str
    loop: str
    folder: str
    plan: list[tuple[str, str]]
    consent: str
    overrides: Overrides
    seed: Files


class Lap(Struct, frozen=True, tag="lap"):
    """`verdict` is None where the gate gave none. `decision` is "continue", or a status in lower case."""

    lap: int
    verdict: Verdict | None
    claim: bool | None
    said: str
    changes: Changes
    tokens: int
    cost_usd: float | None
    seconds: float
    decision: str
    span: str | None


class End(Struct, frozen=True, tag="end"):
    status: Status
    reason: str
    output: str = ""
    workspace: str | None = None


Receipt = Start | Lap | End


def _hash(fields: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps(fields, sort_keys=True).encode()).hexdigest()


def _line(fields: dict[str, Any]) -> bytes:
    return json.dumps({**fields, "hash": _hash(fields)}).encode() + b"\n"


class Run:
    """`problem` is the first thing wrong with the chain. The receipts from there on are not loaded."""

    def __init__(self, path: Path) -> None:
        self.id, self.path, self.file = path.name, path, path / "receipts.jsonl"
        self.reload()

    @classmethod
    def new(cls, home: Home) -> "Run":
        return cls(private_folder(private_folder(home.data) / "loops" / secrets.token_hex(4)))

    def reload(self) -> None:
        self.receipts: list[Receipt] = []
        self.head = self.time = self.problem = self._folder = ""
        self._size = 0
        try:
            self.problem = self._load()
        except (StoreError, OSError) as error:
            self.problem = describe(error)

    def _load(self) -> str:
        anchor, hashes = read_json(self.path / "head.json"), [""]
        self._folder = str(anchor.get("folder", ""))
        if anchor.get("format", FORMAT) != FORMAT:
            return f"it has format {anchor['format']}, and this version reads only {FORMAT}"
        *lines, torn = (self.file.read_bytes() if self.file.exists() else b"").split(b"\n")
        for number, line in enumerate(lines, 1):
            try:
                fields = {key: value for key, value in json.loads(line).items() if key != "hash"}
                if _line(fields) != line + b"\n":
                    return f"line {number} was changed"
                if fields["previous"] != self.head:
                    return f"line {number} does not follow the one before: a line was removed, moved or rewritten"
                self.receipts.append(msgspec.convert(fields, Receipt))
                self.head, self.time, self._size = (
                    _hash(fields),
                    self.time or fields["time"],
                    self._size + len(line) + 1,
                )
            except (ValueError, KeyError, AttributeError):
                return f"line {number} is not a receipt"
            hashes.append(self.head)
        # The head is written second, so a crash can leave it one line behind, or leave half a line.
        # Where it has moved on meanwhile, the run is still writing.
        if anchor.get("head", "") not in hashes[-2:] and anchor == read_json(self.path / "head.json"):
            return f"its end is missing or was rewritten: line {len(lines)} is not the last that head.json names"
        if torn and isinstance(self.receipts[-1] if lines else None, End):
            return f"line {len(lines) + 1} is not a receipt"
        return "" if not lines or isinstance(self.receipts[0], Start) else "line 1 is not the start of a run"

    def verify(self, head: str | None = None) -> str:
        """What is wrong, if anything. `head` is a hash that was noted elsewhere."""
        if self.problem or not self.receipts:
            return self.problem or "it has no receipts"
        if head is not None and head != self.head:
            return f"its last hash is {self.head}, not {head}"
        for lap in self.laps:
            for name, state in lap.changes.items():
                if state and state != ODD and not ((copy := self.stored(state)).is_file() and _fits(copy)):
                    return f"the copy of {name} from lap {lap.lap} is missing or was changed"
        return ""

    def require_sound(self) -> None:
        if problem := self.verify():
            raise StoreError(f"The receipts of run {self.id} cannot be trusted: {problem}.")

    def append(self, receipt: Receipt) -> None:
        now = datetime.now(UTC).isoformat(timespec="milliseconds")
        fields = {**msgspec.to_builtins(receipt), "time": now, "previous": self.head}
        try:
            with open(os.open(self.file, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600), "ab") as file:
                file.truncate(self._size)  # half a line, which a crash left
                file.write(line := _line(fields))
                file.flush()
                os.fsync(file.fileno())
            self.receipts.append(receipt)
            self.head, self.time, self._size = _hash(fields), self.time or now, self._size + len(line)
            anchor = {"format": FORMAT, "head": self.head, "folder": self.start.folder}
            write_file(self.path / "head.json", [json.dumps(anchor).encode()], 0o600)
        except OSError as error:
            raise StoreError(f"Cannot write the receipts: {describe(error)}") from error

    def stored(self, state: str) -> Path:
        return self.path / "files" / state.removesuffix("x")

    def keep(self, root: Path, changes: Changes) -> None:
        for name, state in changes.items():
            if state and state != ODD and not (copy := self.stored(state)).exists():
                shutil.copyfile(root / name, partial := private_folder(copy.parent) / "partial")
                partial.chmod(0o600)
                partial.rename(copy)

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Be the run's one writer."""
        with ExitStack() as stack:
            if self.running:
                raise UsageError(f"Run {self.id} is still running. `agent-tui loop kill {self.id}` stops it.")
            stack.enter_context(locked(self.path / "lock"))
            self.kill_file.unlink(missing_ok=True)
            self.reload()
            yield

    @property
    def running(self) -> bool:
        with suppress(BlockingIOError), locked(self.path / "lock", wait=False):
            return False
        return True

    @property
    def kill_file(self) -> Path:
        return self.path / "kill"

    @property
    def start(self) -> Start:
        unknown = Start(self.id, "?", self._folder, [], "", Overrides(), {})
        return next((each for each in reversed(self.receipts) if isinstance(each, Start)), unknown)

    @property
    def laps(self) -> list[Lap]:
        return [each for each in self.receipts if isinstance(each, Lap)]

    @property
    def end(self) -> End | None:
        return last if self.receipts and isinstance(last := self.receipts[-1], End) else None

    @property
    def status(self) -> str:
        if self.problem:
            return "DAMAGED"
        return self.end.status if self.end else "RUNNING" if self.running else "INTERRUPTED"

    @property
    def tokens(self) -> int:
        return sum(lap.tokens for lap in self.laps)

    @property
    def cost(self) -> float:
        """Of the laps that reported one."""
        return sum(lap.cost_usd or 0.0 for lap in self.laps)

    @property
    def seconds(self) -> float:
        return sum(lap.seconds for lap in self.laps)

    @property
    def changes(self) -> Changes:
        """What all laps together did to the seed."""
        total, seed = {name: state for lap in self.laps for name, state in lap.changes.items()}, self.start.seed
        return {name: state for name, state in sorted(total.items()) if state != seed.get(name)}

    def summary(self) -> dict[str, Any]:
        costs, end = [lap.cost_usd for lap in self.laps], self.end
        return {
            "status": self.status, "reason": self.problem or (end.reason if end else ""), "laps": len(self.laps),
            "run": self.id, "loop": self.start.loop, "folder": self.start.folder, "started": self.time,
            "tokens": self.tokens, "cost_usd": self.cost if costs and None not in costs else None,
            "seconds": round(self.seconds, 3), "changed": list(self.changes), "receipts": str(self.file),
            "head": self.head, "workspace": end.workspace if end else None,
        }  # fmt: skip

    def details(self) -> dict[str, Any]:
        return self.summary() | {"lap_receipts": msgspec.to_builtins(self.laps), "problem": self.verify() or None}


def _fits(copy: Path) -> bool:
    return digest_of(copy) == copy.name


def list_runs(home: Home, under: Path | None = None) -> list[Run]:
    """Latest first, after any too damaged to tell its time. One whose folder cannot be told is always listed."""
    runs = [Run(path) for path in (home.data / "loops").glob("*/")]
    runs = [run for run in runs if run.receipts or run.problem]
    kept = [run for run in runs if not (under and run.start.folder) or Path(run.start.folder).is_relative_to(under)]
    return sorted(kept, key=lambda run: run.time or "?", reverse=True)


def find_run(home: Home, name: str) -> Run:
    """By its id or the start of it; or the latest of the loops in a folder."""
    named = [path for path in (home.data / "loops").glob("*/") if name and path.name.startswith(name)]
    if Path(name).is_dir() and not any(path.name == name for path in named):
        if runs := [run for run in list_runs(home, Path(name).resolve()) if run.start.folder]:
            return runs[0]
        raise UsageError(f"No loop in {Path(name).resolve()} has been run.")
    if len(named) != 1:
        problem = "Several runs have an id that starts with" if named else "No run has the id"
        raise UsageError(f"{problem} {name!r}. `agent-tui loop runs --all` lists them.")
    return Run(named[0])
