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
from agent_tui._features.loops import catalog
from agent_tui._features.loops.plan import Overrides
from agent_tui._features.loops.scratch import SPECIAL, Changes, Files, digest_in
from agent_tui._protocol.errors import StoreError, UsageError, describe
from agent_tui._system.files import digest_of, write_file

FORMAT = 1
Status = Literal["DONE", "HALT", "PAUSE", "KILLED", "ERROR"]


class Start(Struct, frozen=True, tag="start"):
    """The receipt for the start of a run, or of a resume. `plan` is what was shown, and `consent` its digest."""

    run: str
    loop: str
    folder: str
    plan: list[tuple[str, str]]
    consent: str
    overrides: Overrides
    seed: Files

    @property
    def target(self) -> Path:
        """The folder that the seed was copied from, and that a result is applied to."""
        return Path(self.overrides.repository or self.folder)


class Verdict(Struct, frozen=True):
    """What the gate said of a lap, redacted."""

    passed: bool
    detail: str
    output: str = ""


class Lap(Struct, frozen=True, tag="lap"):
    """The receipt for a lap.

    `verdict` is None where the gate gave none. `decision` is "continue", or a status in lower case.
    """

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
    """The receipt for the end of a run. `workspace` is the scratch copy, if that was kept."""

    status: Status
    reason: str
    output: str = ""
    workspace: str | None = None
    idle: bool = False
    """Whether it halted because its laps changed nothing."""
    tampered: str = ""
    """The protected file whose change ended it."""


Receipt = Start | Lap | End


def _hash(fields: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps(fields, sort_keys=True).encode()).hexdigest()


def _line(fields: dict[str, Any]) -> bytes:
    return json.dumps({**fields, "hash": _hash(fields)}).encode() + b"\n"


class Run:
    """A run's folder, and the receipts that it holds.

    `problem` is the first thing wrong with the chain. The receipts from there on are not loaded.
    `head` is the hash of the last receipt, and `time` that at which the first was written.
    """

    def __init__(self, path: Path) -> None:
        self.id = path.name
        self.path = path
        self.file = path / "receipts.jsonl"
        self.reload()

    @classmethod
    def new(cls, home: Home) -> "Run":
        return cls(private_folder(private_folder(home.data) / "loops" / secrets.token_hex(4)))

    def reload(self) -> None:
        """Read the receipts from the disk."""
        self.receipts: list[Receipt] = []
        self.head = ""
        self.time = ""
        self._folder = ""
        self._size = 0
        try:
            self.problem = self._load()
        except (StoreError, OSError) as error:
            self.problem = describe(error)

    def _load(self) -> str:
        """Load receipts for as long as they are sound, and return what is wrong, if anything."""
        anchor = read_json(self.path / "head.json")
        self._folder = str(anchor.get("folder", ""))
        if anchor.get("format", FORMAT) != FORMAT:
            return f"it has format {anchor['format']}, and this version reads only {FORMAT}"
        content = self.file.read_bytes() if self.file.exists() else b""
        *lines, torn = content.split(b"\n")
        previous = ""
        for number, line in enumerate(lines, 1):
            previous = self.head
            if problem := self._load_line(line + b"\n"):
                return f"line {number} {problem}"
        # The head is written second, so a crash can leave it one line behind, or leave half a line.
        # Where it has moved on meanwhile, the run is still writing.
        if anchor.get("head", "") not in (previous, self.head) and anchor == read_json(self.path / "head.json"):
            return f"its end is missing or was rewritten: line {len(lines)} is not the last that head.json names"
        if torn and self.end:
            return f"line {len(lines) + 1} is not a receipt"
        if self.receipts and not isinstance(self.receipts[0], Start):
            return "line 1 is not the start of a run"
        return ""

    def _load_line(self, line: bytes) -> str:
        try:
            fields = {key: value for key, value in json.loads(line).items() if key != "hash"}
            if _line(fields) != line:
                return "was changed"
            if fields["previous"] != self.head:
                return "does not follow the one before: a line was removed, moved or rewritten"
            self._advance(msgspec.convert(fields, Receipt), fields, len(line))
        except (ValueError, KeyError, AttributeError):
            return "is not a receipt"
        return ""

    def _advance(self, receipt: Receipt, fields: dict[str, Any], size: int) -> None:
        """Take in a receipt that is in the file as these `fields`, in a line of `size` bytes."""
        self.time = self.time or fields["time"]
        self.receipts.append(receipt)
        self.head = _hash(fields)
        self._size += size

    def verify(self, head: str | None = None) -> str:
        """Check the receipts and the stored files, and return what is wrong. `head` is a hash noted elsewhere."""
        if self.problem or not self.receipts:
            return self.problem or "it has no receipts"
        if head is not None and head != self.head:
            return f"its last hash is {self.head}, not {head}"
        for lap in self.laps:
            for name, state in lap.changes.items():
                if state and state != SPECIAL and not _is_intact(self.stored(state)):
                    return f"the copy of {name} from lap {lap.lap} is missing or was changed"
        return ""

    def require_sound(self) -> None:
        if problem := self.verify():
            raise StoreError(f"The receipts of run {self.id} cannot be trusted: {problem}.")

    def append(self, receipt: Receipt) -> None:
        """Add a receipt to the chain. It is on the disk when this returns."""
        now = datetime.now(UTC).isoformat(timespec="milliseconds")
        fields = {**msgspec.to_builtins(receipt), "time": now, "previous": self.head}
        line = _line(fields)
        try:
            with open(os.open(self.file, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600), "ab") as file:
                file.truncate(self._size)  # half a line, which a crash left
                file.write(line)
                file.flush()
                os.fsync(file.fileno())
            self._advance(receipt, fields, len(line))
            anchor = {"format": FORMAT, "head": self.head, "folder": self.start.folder}
            write_file(self.path / "head.json", [json.dumps(anchor).encode()], 0o600)
        except OSError as error:
            raise StoreError(f"Cannot write the receipts: {describe(error)}") from error

    def stored(self, state: str) -> Path:
        """Return the path of the copy of a file that had this state."""
        return self.path / "files" / digest_in(state)

    def store_files(self, root: Path, changes: Changes) -> None:
        """Keep a copy of each file that a lap wrote in `root`."""
        for name, state in changes.items():
            if not state or state == SPECIAL:
                continue
            copy = self.stored(state)
            if not copy.exists():
                partial = private_folder(copy.parent) / "partial"
                shutil.copyfile(root / name, partial)
                partial.chmod(0o600)
                partial.rename(copy)

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Hold the run's lock, so as to be its one writer."""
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
        """The file that another process makes in order to stop the run."""
        return self.path / "kill"

    @property
    def start(self) -> Start:
        """The latest start receipt, or a blank one for a run that is too damaged to have any."""
        for receipt in reversed(self.receipts):
            if isinstance(receipt, Start):
                return receipt
        return Start(run=self.id, loop="?", folder=self._folder, plan=[], consent="", overrides=Overrides(), seed={})

    @property
    def laps(self) -> list[Lap]:
        return [each for each in self.receipts if isinstance(each, Lap)]

    @property
    def end(self) -> End | None:
        last = self.receipts[-1] if self.receipts else None
        return last if isinstance(last, End) else None

    @property
    def status(self) -> str:
        if self.problem:
            return "DAMAGED"
        if self.end:
            return self.end.status
        return "RUNNING" if self.running else "INTERRUPTED"

    @property
    def tokens(self) -> int:
        return sum(lap.tokens for lap in self.laps)

    @property
    def cost(self) -> float:
        """The cost of the laps that reported one."""
        return sum(lap.cost_usd or 0.0 for lap in self.laps)

    @property
    def seconds(self) -> float:
        return sum(lap.seconds for lap in self.laps)

    @property
    def changes(self) -> Changes:
        """What all laps together did to the seed."""
        total: Changes = {}
        for lap in self.laps:
            total |= lap.changes
        seed = self.start.seed
        return {name: state for name, state in sorted(total.items()) if state != seed.get(name)}

    def summary(self) -> dict[str, Any]:
        """Return the run as `--json` prints it."""
        laps = self.laps
        end = self.end
        is_priced = bool(laps) and all(lap.cost_usd is not None for lap in laps)
        return {
            "status": self.status,
            "reason": self.problem or (end.reason if end else ""),
            "laps": len(laps),
            "run": self.id,
            "loop": self.start.loop,
            "folder": self.start.folder,
            "started": self.time,
            "tokens": self.tokens,
            "cost_usd": self.cost if is_priced else None,
            "seconds": round(self.seconds, 3),
            "changed": list(self.changes),
            "receipts": str(self.file),
            "head": self.head,
            "workspace": end.workspace if end else None,
        }

    def details(self) -> dict[str, Any]:
        """Return the summary, with every lap's receipt and what `verify` finds."""
        return self.summary() | {"lap_receipts": msgspec.to_builtins(self.laps), "problem": self.verify() or None}


def _is_intact(copy: Path) -> bool:
    return copy.is_file() and digest_of(copy) == copy.name


def list_runs(home: Home, under: Path | None = None) -> list[Run]:
    """List the runs of the loops `under` a folder, or all runs, latest first.

    A damaged run is not to be missed: it comes first if its time is lost, and is always listed if its folder is.
    """
    runs = [Run(path) for path in (home.data / "loops").glob("*/")]
    runs = [run for run in runs if run.receipts or run.problem]
    if under:
        runs = [run for run in runs if not run.start.folder or _belongs_under(run.start, under)]
    return sorted(runs, key=lambda run: run.time or "?", reverse=True)  # "?" sorts after every digit


def _belongs_under(start: Start, folder: Path) -> bool:
    return Path(start.folder).is_relative_to(folder) or start.target.is_relative_to(folder)


def find_run(home: Home, name: str) -> Run:
    """Find a run by its id or the start of that. A folder stands for the latest run of the loops in it."""
    name = str(catalog.named(Path(name)) or name)
    named = [path for path in (home.data / "loops").glob("*/") if name and path.name.startswith(name)]
    if Path(name).is_dir() and not any(path.name == name for path in named):
        folder = Path(name).resolve()
        for run in list_runs(home, folder):
            if run.start.folder:
                return run
        raise UsageError(f"No loop in {folder} has been run.")
    if len(named) != 1:
        problem = "Several runs have an id that starts with" if named else "No run has the id"
        raise UsageError(f"{problem} {name!r}. `agent-tui loop runs --all` lists them.")
    return Run(named[0])
