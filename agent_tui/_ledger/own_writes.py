"""Telling a command's own changes from everybody else's, by the notes of its write logs."""

import os
import stat
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise

from agent_tui._ledger.index import STAMP, digest_in, mode_of, state_of, version_of
from agent_tui._ledger.merge import merge_copies, read_copies
from agent_tui._ledger.snapshot import FolderSnapshot
from agent_tui._ledger.trail import CONTINUED, Note
from agent_tui._protocol.changes import in_git
from agent_tui._protocol.effects import Change, State
from agent_tui._protocol.errors import StoreError
from agent_tui._store.copies import Copies
from agent_tui._system import write_log
from agent_tui._system.git_formats import staged

_SHA1 = 20
"""The length of an object's name, in bytes."""


@dataclass
class _Period:
    """A stretch of time in which the command was changing a path. It has no `after` while that goes on."""

    before: Note
    after: Note | None = None


@dataclass
class History:
    """What a command's logs say of one path."""

    periods: list[_Period] = field(default_factory=list)
    openings: int = 0
    shared_inode: int | None = None
    """The file that another process had open for writing."""

    def add(self, note: Note) -> None:
        if note.kind in (write_log.BEFORE, CONTINUED) and not self.goes_on:
            self.periods.append(_Period(note))
        elif note.kind == write_log.AFTER and self.periods:
            self.periods[-1].after = note
        elif note.kind == write_log.OPENED:
            self.openings += 1
        elif note.kind == write_log.SHARED:
            self.shared_inode = note.inode

    @property
    def goes_on(self) -> bool:
        return bool(self.periods) and self.periods[-1].after is None


def histories(notes: list[Note]) -> dict[str, History]:
    """Sort notes by their absolute path."""
    found: dict[str, History] = {}
    for note in notes:
        if note.path not in found:
            found[note.path] = History()
        found[note.path].add(note)
    return {path: history for path, history in found.items() if history.periods}


class OwnWrites:
    """Works out the command's part in each path's changes. It serves one look of the snapshot."""

    def __init__(self, snapshot: FolderSnapshot, copies: Copies) -> None:
        self._snapshot = snapshot
        self._copies = copies
        self.shared: set[str] = set()
        """Of the paths that were asked about, those that somebody else changed too."""

    def change(self, name: str, history: History) -> tuple[Change | None, bool]:
        """Return what the command did to a path, and whether somebody else's writing is mixed up in that."""
        was, now = self._snapshot.listing.entries(name)
        # A call that failed, or a file that was opened and not written, has changed nothing.
        periods = [period for period in history.periods if not self._is_idle(period, now)]
        if not periods:
            return None, False
        first = periods[0].before
        last = periods[-1].after
        before = state_of(was) if first.kind == CONTINUED else self._found(first, was)
        others_seen = first.kind != CONTINUED and version_of(first.entry) != version_of(was)
        is_mixed = False
        for earlier, later in pairwise(periods):
            assert earlier.after
            if version_of(earlier.after.entry) != version_of(later.before.entry):
                others_seen = True
                found = self._found(later.before, None)
                rebased = self._rebased(name, before, self._found(earlier.after, None), found)
                is_mixed = is_mixed or rebased is None
                before = rebased or found
        after = state_of(now)
        if last and version_of(last.entry) != version_of(now):
            others_seen = True
            after = self._found(last, None)
            is_mixed = is_mixed or (after.kind == "unsaved" and now is not None)
        if not others_seen and self._snapshot.writes_seen(name) > history.openings:
            is_mixed = True
        if last and last.inode == history.shared_inode:
            is_mixed = True
        if others_seen or is_mixed:
            self.shared.add(name)
        return (Change(name, before, after), is_mixed) if before != after else (None, False)

    def _is_idle(self, period: _Period, now: bytes | None) -> bool:
        if period.before.kind == CONTINUED:
            return False
        end = period.after.entry if period.after else now
        # Data was kept because the file had only just changed, or was mapped. Its stamp then proves nothing.
        is_proof = period.before.size < 0 or (period.after is not None and version_of(end) != version_of(now))
        return is_proof and (end or b"")[:STAMP] == (period.before.entry or b"")

    def _found(self, note: Note, likely: bytes | None) -> State:
        """The state that a note tells of. `likely` is an entry that may have the copy."""
        entry = note.entry
        if entry is None:
            return state_of(None)
        if note.size >= 0:
            try:
                with note.data() as data:
                    if stat.S_ISLNK(mode_of(entry)):
                        return State("link", os.fsdecode(data.read()))
                    return state_of(entry + bytes.fromhex(self._copies.save(data)))
            except (OSError, StoreError):
                pass  # the snapshot may still have it
        if version_of(likely) == version_of(entry) and digest_in(likely):
            return state_of(likely)
        return state_of(self._versions.get(version_of(entry), entry))

    @cached_property
    def _versions(self) -> dict[bytes, bytes]:
        return self._snapshot.listing.versions()

    def _rebased(self, name: str, before: State, left: State, found: State) -> State | None:
        """Somebody changed what the command had `left` to what it later `found`. Return `before` with that edit."""
        if before == left:
            return found
        if left == found:
            return before
        states = (found, left, before)
        if any(state.kind != "file" for state in states):
            return None
        digests = [state.content for state in states]
        try:
            if in_git(name):
                # A shell's prompt or an editor rewrites the index at any time, without changing what it stages.
                indexes = read_copies(self._copies, digests) if name.endswith("/index") else None
                return before if indexes and staged(indexes[0], _SHA1) == staged(indexes[1], _SHA1) else None
            merged = merge_copies(self._copies, digests)
        except StoreError:
            return None
        mode = before.mode if found.mode == left.mode else found.mode
        return State("file", merged, mode) if merged else None
