"""A session's stored side: journal, ledger and evidence. It needs no model."""

import json
import sys
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Protocol

import msgspec

from agent_tui._config.home import Home, locked, private_folder
from agent_tui._config.settings import Config
from agent_tui._ledger.effect_diff import EffectDiff
from agent_tui._ledger.effect_index import Effect, EffectIndex
from agent_tui._ledger.ledger import Ledger
from agent_tui._ledger.own_changes import OwnChanges
from agent_tui._ledger.report import Report
from agent_tui._ledger.values import UndoHandler
from agent_tui._protocol.changes import verb
from agent_tui._protocol.effects import Change
from agent_tui._protocol.errors import UsageError
from agent_tui._protocol.events import (
    Compacted,
    Configured,
    Decided,
    Delegated,
    Event,
    Instructed,
    ProjectSummary,
    Replied,
    ToolCalled,
    ToolResult,
    TurnStarted,
    undelegated,
)
from agent_tui._protocol.text import map_strings
from agent_tui._store.authored import Authored
from agent_tui._store.catalog import SessionEntry, find_session, last_conversation, list_sessions
from agent_tui._store.copies import Copies
from agent_tui._store.evidence import Evidence
from agent_tui._store.journal import Journal
from agent_tui._store.paged import PagedDict
from agent_tui._store.reader import Reader, compile_pattern, parse_range
from agent_tui._store.redact import Redactor
from agent_tui._system.folder import Folder
from agent_tui._system.temp import SessionTemp

# Front ends take the ledger's and the store's types from here, since they may not import those packages.
__all__ = [
    "Effect",
    "Reader",
    "Report",
    "Result",
    "SessionStore",
    "compile_pattern",
    "effect_fields",
    "list_sessions",
    "open_store",
    "parse_range",
]


@dataclass(frozen=True, slots=True)
class Result:
    """A call with its result, less the texts, which stay in the journal at `position`."""

    tool: str
    subject: str
    result: ToolResult
    position: int


class StoreView(Protocol):
    """What front ends and features may read of a `SessionStore`."""

    @property
    def entry(self) -> SessionEntry: ...

    @property
    def folder(self) -> Folder: ...

    @property
    def redactor(self) -> Redactor: ...

    @property
    def results(self) -> PagedDict[str, Result]: ...

    @property
    def prompts(self) -> PagedDict[int, str]: ...

    @property
    def tasks(self) -> PagedDict[str, str]: ...

    @property
    def own_changes(self) -> OwnChanges: ...

    @property
    def evidence(self) -> Evidence: ...

    @property
    def effects(self) -> list[Effect]: ...

    @property
    def changes(self) -> EffectIndex: ...

    def seen(self, name: str) -> str: ...

    def diff(self, effect: Effect, most_files: int = ...) -> str: ...

    def file_diff(self, change: Change) -> str: ...

    def audit(self) -> Iterator[str]: ...


class SessionStore:
    """A session's journal, ledger and evidence, opened together."""

    def __init__(self, home: Home, entry: SessionEntry, folder: Folder, redactor: Redactor) -> None:
        self.entry = entry
        self.folder = folder
        self.redactor = redactor
        """For what outlives the conversation or leaves it: titles, memories, exports and logs."""
        self._authored = Authored()
        self.result_redactor = redactor.sparing(self._authored.holds)
        """For results and diffs. It shows what the user or the model wrote in this session."""
        self.results = PagedDict[str, Result](in_memory=entry.path is None)
        """By evidence id."""
        self.prompts = PagedDict[int, str](in_memory=entry.path is None)
        """The start of each turn's message, by the turn's number."""
        self.tasks = PagedDict[str, str](in_memory=entry.path is None)
        """The start of each child agent's task, by the child's id."""
        self._calls: dict[str, tuple[str, str]] = {}
        with ExitStack() as stack:
            if entry.path is None:
                # If this session is killed, a later one removes a folder of this kind, and the copies in it.
                self._place = shared = stack.enter_context(closing(SessionTemp())).path
            else:
                shared = private_folder(home.data)
                self._place = private_folder(entry.path)
            self.journal = Journal(entry.path and entry.path / "journal.db")
            stack.callback(self.journal.close)
            self.copies = Copies(shared / "copies.db")
            stack.callback(self.copies.close)
            self.own_changes = OwnChanges(self.copies)
            self.evidence = Evidence(entry.path and entry.path / "evidence")
            self.ledger = Ledger(folder, self.journal, self.copies, self._place, shared)
            self._cleanup = stack.pop_all()
        self.journal.watch(self._apply)
        self.journal.watch(self._authored.apply)

    def _apply(self, event: Event) -> None:
        match event:
            case Delegated(record=TurnStarted() as started):
                if event.agent not in self.tasks:
                    self.tasks[event.agent] = started.text[:200]
            case Delegated():
                self._apply(event.record)
            case TurnStarted(resumed=False):
                self.prompts[event.turn] = f"!{event.text[:200]}" if event.command else event.text[:200]
            case ToolCalled():
                self._calls[event.id] = event.name, str(next(iter(event.arguments.values()), ""))[:200]
            case Decided() if event.subject and event.id in self._calls:
                self._calls[event.id] = self._calls[event.id][0], event.subject
            case ToolResult():
                self.evidence.reserve(event.evidence)
                tool, subject = self._calls.pop(event.id, ("?", ""))
                bare = ToolResult("", event.status, event.evidence, "", size=event.size, cut=event.cut)
                self.results[event.evidence] = Result(sys.intern(tool), subject, bare, self.journal.position)

    def seen(self, name: str) -> str:
        """Exactly what the model got of a result."""
        records = (undelegated(record) for _, _, record in self.journal.read(self.results[name].position - 1, 1))
        return next((record.content for record in records if isinstance(record, ToolResult)), "")

    def claim(self) -> ExitStack | None:
        """Become the session's one driver until the returned stack is closed. None if it is open elsewhere."""
        stack = ExitStack()
        try:
            stack.enter_context(locked(self._place / "driver.lock", wait=False))
        except BlockingIOError:
            return None
        return stack

    @property
    def effects(self) -> list[Effect]:
        self.journal.read_new()
        return list(self.ledger.effect_index.effects.scan())

    @property
    def changes(self) -> EffectIndex:
        return self.ledger.effect_index

    def diff(self, effect: Effect, most_files: int = 200) -> str:
        return self.ledger.diff(effect, self.result_redactor.file, most_files)

    def file_diff(self, change: Change) -> str:
        """The hunks of one path's change, and remarks on what no hunk can show."""
        return EffectDiff(self.folder.root, self.copies, self.result_redactor.file).of(change)

    def damage(self) -> str | None:
        """A warning for the user, if some of the journal could not be read."""
        if aside := self.journal.set_aside:
            return (
                f"This session's journal was damaged, and is now {aside[-1]}. What could still be read was loaded. "
                "Changes that it no longer lists cannot be undone."
            )
        if lost := len(self.journal.damaged):
            return f"{lost} of this session's records are damaged and were skipped. The others were loaded."
        return None

    def unfinished_undo(self) -> str | None:
        """A warning for the user, if a crash cut an undo or redo short."""
        self.journal.read_new()
        for effect in self.changes.unsettled():
            if plan := effect.interrupted:
                first = plan.steps[0].effect
                again = f"{plan.direction} {first}"
                return f"The {plan.direction} of {first} was cut short. `/{again}` or `agent-tui {again}` finishes it."
        return None

    def audit(self) -> Iterator[str]:
        """Every decision and effect, as lines of JSON."""
        caller: dict[str, str] = {}
        for seq, moment, record in self.journal.read():
            if isinstance(record, TurnStarted):
                caller = {"caller": record.caller} if record.caller else {}
            agent = {}
            if isinstance(record, Delegated):
                agent = {"agent": record.agent}
                record = record.record
            fields = agent | msgspec.to_builtins(record) | caller
            for bulky in _LEFT_OUT_OF_AUDIT.get(type(record), ()):
                del fields[bulky]
            time = datetime.fromtimestamp(moment, UTC).isoformat(timespec="milliseconds")
            redacted = map_strings(fields, lambda text: self.redactor.text(text, "output"))
            yield json.dumps({"seq": seq, "time": time, "session": self.entry.id, **redacted})

    def close(self) -> None:
        self._cleanup.close()


_LEFT_OUT_OF_AUDIT: dict[type, tuple[str, ...]] = {
    Configured: ("system", "tools"),
    Instructed: ("text",),
    ProjectSummary: ("digest",),
    Compacted: ("memory",),
    Replied: ("parts",),
    ToolResult: ("content", "seen"),
}


def pick_session(home: Home, folder: Path, name: str | None) -> SessionEntry | None:
    """The named session, or else this folder's latest."""
    entry = find_session(home, name) if name is not None else next(iter(list_sessions(home, folder)), None)
    if entry and not entry.folder.is_absolute():
        raise UsageError(f"The description of session {entry.id} is damaged: fix {entry.path}/about.json.")
    if entry and entry.has_moved_to(folder):
        entry.attach(folder)
    elif entry and not entry.folder.is_dir():
        raise UsageError(
            f"Session {entry.id} belongs to {entry.folder}, which is gone. If that has moved, run "
            f"`agent-tui sessions --attach {entry.id}` in its new place."
        )
    return entry


def session_to_resume(config: Config) -> SessionEntry | None:
    """The session that `--resume` names, or that `--continue` means."""
    if config.start.resume is not None:
        return pick_session(config.home, config.folder, config.start.resume)
    return last_conversation(config.home, config.folder)


def moved_hint(home: Home, folder: Path) -> str:
    """Say which folder this one may have been before a move. Inodes are reused, so it is only a hint."""
    if moved := next((entry for entry in list_sessions(home) if entry.has_moved_to(folder)), None):
        return f"If it used to be {moved.folder}, `agent-tui sessions --attach {moved.id}` brings its sessions here."
    return ""


def attach_sessions(home: Home, folder: Path, name: str) -> list[SessionEntry]:
    """Move a session here, with all others of the folder that it belonged to."""
    old = find_session(home, name).folder
    if old != folder and old.is_dir() and old.is_absolute():
        raise UsageError(f"That session belongs to {old}, which still exists. Resume it from there.")
    entries = list_sessions(home, old)
    for entry in entries:
        entry.attach(folder)
    return entries


async def open_store(
    home: Home, folder: Path, name: str | None, undo_handlers: Mapping[str, UndoHandler]
) -> SessionStore | None:
    """A saved session, for looking at and undoing. None where the folder has none."""
    entry = pick_session(home, folder, name)
    if entry is None:
        return None
    store = SessionStore(home, entry, Folder(entry.folder), Redactor())
    store.ledger.undo_handlers.update(undo_handlers)
    try:
        store.journal.read_new()
        if claim := store.claim():
            with claim:
                await store.ledger.recover()
    except BaseException:
        store.close()
        raise
    return store


def effect_fields(effect: Effect) -> dict[str, Any]:
    """An effect as JSON data, in the form that scripts and clients rely on."""
    files = [
        {"path": path, "change": verb(entry.original), "undone": bool(entry.undone_in)}
        for path, entry in effect.entries.items()
    ]
    return {
        "id": effect.id,
        "turn": effect.turn,
        "tool": effect.tool,
        "subject": effect.subject,
        "status": effect.status,
        "undoable": bool(effect.todo("undo")),
        "permanent": effect.permanent,
        "uncertain": effect.uncertain,
        "refs": effect.refs,
        "files": files,
    }
