"""Turning changes to files into one action, which writes all of them or none, and reads them back."""

import os
import stat
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from agent_tui._protocol.effects import Intent, Verdict
from agent_tui._protocol.errors import ToolError, describe
from agent_tui._protocol.interfaces import Action, Output, ToolOutcome
from agent_tui._protocol.text import byte_size, count, one_line, some_of
from agent_tui._system import diffs
from agent_tui._system.bytecode import outdate_bytecode
from agent_tui._system.files import digest_of, missing_parents, write_file
from agent_tui._system.syntax import Fault
from agent_tui._system.threads import in_thread
from agent_tui._tools.editing.change import FileChange, digest, stale

_NAMED_FILES = 3
_NAMED_FAULTS = 5


@contextmanager
def aiming_at(tool: str, paths: Sequence[Path], subject: str) -> Iterator[None]:
    """Attach the call's targets to an error, so that policy can deny it rather than let it tell of a closed file."""
    try:
        yield
    except ToolError as error:
        error.intent = Intent(tool, "write", subject, writes=tuple(paths))
        raise


def subject_of(names: Sequence[str]) -> str:
    return some_of(names, _NAMED_FILES)


def action_for(tool: str, changes: Sequence[FileChange], *, note: str = "", opening: str = "") -> Action:
    """Make the action that writes these changes. `note` is for the user too, and `opening` begins its result."""
    shown = [change for change in changes if not (change.is_moved_away and change.after is None)]
    hunks = [change.hunks() for change in shown]
    faults = [(change.name, fault) for change in shown for fault in change.faults()]
    warnings = [change.warning for change in changes if change.warning]

    async def run(output: Output) -> ToolOutcome:
        verdict = await in_thread(lambda: _perform(changes))
        if verdict.state == "failed":
            output.write(f"{intent.subject} was not written as asked.")
            return ToolOutcome(ok=False, summary=verdict.detail, verdict=verdict)
        output.write("\n".join(filter(None, [opening, *map(_report, shown, hunks), note])))
        facts = [diffs.tally("\n".join(hunks)), *warnings]
        if faults and verdict.state == "verified":
            verdict = _broken(faults)
            facts.append(count(len(faults), "new syntax error"))
        # A file that had changed unseen stays stale, so that it is not overwritten whole.
        seen = tuple((each.name, digest(each.after)) for each in shown if each.after is not None and not each.is_stale)
        return ToolOutcome(summary=" · ".join(filter(None, facts)), verdict=verdict, seen=seen)

    also = tuple(_other_work(changes))
    caution = next((change.caution for change in changes if change.caution), None)
    deletes = any(work == "delete" for work, _ in also)
    intent = Intent(
        tool,
        "destructive" if caution or deletes else "write",
        subject_of([change.name for change in changes]),
        writes=tuple(change.path for change in changes),
        summary=" ".join(filter(None, [note, *(f"It {warning}." for warning in warnings)])),
        diff=hunks[0] if len(changes) == 1 else _with_headings(shown, hunks),
        caution=caution,
        target_state=" ".join(digest(change.before) for change in changes),
        also=also,
        contents=tuple((change.path, change.after) for change in changes),
    )
    return Action(intent, run)


def _other_work(changes: Sequence[FileChange]) -> Iterator[tuple[str, Path]]:
    """Yield the moves and deletions among the changes, each as the tool whose rules bear on it, and a path."""
    arrived = [change.moved_from for change in changes if change.after is not None]
    for change in changes:
        if change.moved_from or change in arrived:
            yield "move", change.path
        elif change.after is None and change.before is not None:
            yield "delete", change.path


def _deed(change: FileChange) -> str:
    """Say what happens to a file, in the past tense."""
    if change.after is None:
        return f"Deleted {change.name}"
    if change.moved_from:
        return f"Moved {change.moved_from.name} to {change.name}"
    if change.before is None:
        return f"Created {change.name}"
    if change.after == change.before:
        return f"There was nothing to change in {change.name}"
    return f"Changed {change.name}"


def _with_headings(changes: Sequence[FileChange], hunks: Sequence[str]) -> str:
    sections = []
    for change, each in zip(changes, hunks, strict=True):
        sections += [f"= {one_line(_deed(change), 400)}", each]
    return "\n".join(filter(None, sections))


def _report(change: FileChange, hunks: str) -> str:
    size = diffs.tally(hunks) or byte_size(len(change.after or b""))
    notes = [*(change.moved_from.notes if change.moved_from else ()), *change.notes]
    return " ".join([f"{_deed(change)} ({size}).", *dict.fromkeys(notes)])


def _broken(faults: list[tuple[str, Fault]]) -> Verdict:
    """Return the verdict on a write that has brought in syntax errors."""
    listed = "; ".join(f"{name} {fault}" for name, fault in faults[:_NAMED_FAULTS])
    if not any(fault.is_certain for _, fault in faults):
        listed += "; if that code is right, a build would settle it"
    return Verdict("unverified", f"written, but with {count(len(faults), 'new syntax error')}: {listed}")


def _perform(changes: Sequence[FileChange]) -> Verdict:
    """Write every change, or after a failure put back those that were written."""
    written: list[tuple[FileChange, int | None]] = []
    folders: list[Path] = []
    try:
        for change in changes:
            if (digest_of(change.path) if os.path.lexists(change.path) else "") != digest(change.before):
                raise stale(change.name)
        # Removals come last, so that a crash between the two halves of a move loses nothing.
        for change in sorted(changes, key=lambda each: each.after is None):
            if change.after != change.before:
                mode = None if change.before is None else stat.S_IMODE(change.path.stat().st_mode)
                folders += missing_parents(change.path)
                _put(change.path, change.after, change.mode)
                written.append((change, mode))
    except OSError as error:
        _take_back(written, folders)
        return Verdict("failed", describe(error))
    verdicts = [_read_back(change.path, change.after) for change in changes]
    return min(verdicts, key=lambda verdict: ("failed", "unverified", "verified").index(verdict.state))


def _put(path: Path, content: bytes | None, mode: int | None) -> None:
    if content is None:
        path.unlink()
    else:
        path.parent.mkdir(parents=True, exist_ok=True)
        write_file(path, [content], mode)
        outdate_bytecode(path)


def _take_back(written: list[tuple[FileChange, int | None]], folders: list[Path]) -> None:
    """Put back what can be. The ledger has copies of the rest."""
    for change, mode in reversed(written):
        with suppress(OSError):
            _put(change.path, change.before, mode)
    for folder in reversed(folders):
        with suppress(OSError):
            folder.rmdir()


def _read_back(path: Path, expected: bytes | None) -> Verdict:
    try:
        found = path.read_bytes()
    except FileNotFoundError:
        if expected is not None:
            return Verdict("failed", "the file was gone when it was read back")
        found = None
    except OSError as error:
        return Verdict("unverified", f"it could not be read back ({error.strerror}); reading the file would settle it")
    if found != expected:
        return Verdict("failed", "reading it back showed other content; something else may be writing to it")
    return Verdict("verified", "read back from disk")
