"""One look at the folder, with each change given to the command that made it, or to none."""

import os
import stat
from collections.abc import Collection, Container, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from agent_tui._ledger.index import inode_of, mode_of, state_of, version_of
from agent_tui._ledger.listing import key_of
from agent_tui._ledger.own_writes import OwnWrites, histories
from agent_tui._ledger.runs import Run
from agent_tui._ledger.snapshot import FolderSnapshot
from agent_tui._ledger.trail import CONTINUED, Note
from agent_tui._protocol.changes import in_git, is_cache
from agent_tui._protocol.effects import ABSENT, Change
from agent_tui._store.copies import Copies
from agent_tui._system import write_log

BRIEF_NS = 1_000_000_000
"""A file that a line names is taken to be the command's alone only if the command was over within this time."""
_TICK_NS = 10_000_000
"""A file's time can lag the clock by this much."""


@dataclass
class Share:
    """What one command changed. `doubtful`, `mixed`, `linked` and `moved_in` are as in `EffectRecorded`."""

    changes: dict[str, Change] = field(default_factory=dict)
    doubtful: set[str] = field(default_factory=set)
    mixed: set[str] = field(default_factory=set)
    linked: set[str] = field(default_factory=set)
    moved_in: set[str] = field(default_factory=set)
    others: set[str] = field(default_factory=set)
    """The paths that somebody else changed meanwhile."""


class Attribution:
    """Looks at the folder and shares out the changes among `runs`, of which the last has started last. It blocks."""

    def __init__(self, snapshot: FolderSnapshot, copies: Copies, runs: Sequence[Run]) -> None:
        self.shares = {run: Share() for run in runs}
        self.unsettled: set[str] = set()
        """The paths that a job came to during the look. They are left for the next one."""
        self._snapshot = snapshot
        self._own_writes = OwnWrites(snapshot, copies)
        self._late: dict[Run, list[Note]] = {}
        self._explained: set[str] = set()

    def look(self, *, thorough: bool, suspects: Collection[str] = ()) -> None:
        # The logs are read before the look, to know what is finished, and after it, to know what has begun.
        inodes = set()
        for run in self.shares:
            if run.witnessing:
                run.trail.follow(run.witnessing.logs)
            run.trail.notes += run.trail.read()
            inodes |= {note.inode for note in run.trail.notes if note.kind == write_log.LINKED}
        self._snapshot.look(thorough=thorough, suspects=suspects, inodes=inodes)
        self._late = {run: run.trail.read() for run in self.shares}

    def share_out(self, *, ours: Container[str], neighbours: Mapping[str, bytes], died: int | None) -> None:
        """Fill in the shares.

        `ours` were written by the agent itself, and `neighbours` by other instances. After a crash, `died` is when
        the agent last showed signs of life.
        """
        if not self.shares:
            return
        changes = [change for change in self._snapshot.listing.changes() if change.path not in ours]
        for run in self.shares:
            self._take_logged(run, changes, ours, died)
        unseen = [run for run in self.shares if not run.is_seen]
        for change in changes:
            if unseen and change.path not in self._explained:
                self._guess(change, unseen, neighbours, died)
        changed = {change.path for change in changes}
        for share in self.shares.values():
            share.linked = {name for name in share.changes if self._was_changed_through_link(name)}
            share.others = (changed - share.changes.keys()) | self._own_writes.shared

    def hand_over_to(self, command: Run) -> None:
        """Give a command what a daemon did for it, so that this is in its result and is undone with it."""
        share = self.shares[command]
        for run, daemons in self.shares.items():
            if run is not command and run.works_for(command):
                for name in daemons.changes.keys() - share.changes.keys():
                    share.changes[name] = daemons.changes.pop(name)
                share.doubtful |= daemons.doubtful
                share.mixed |= daemons.mixed
                share.linked |= daemons.linked
                share.moved_in |= daemons.moved_in
                share.others -= share.changes.keys() - self._own_writes.shared

    def _take_logged(self, run: Run, changes: list[Change], ours: Container[str], died: int | None) -> None:
        """Give a run the changes that its logs tell of, and keep the notes that are needed again."""
        share = self.shares[run]
        notes = run.trail.notes
        begun = {note.path for note in self._late[run] if note.kind == write_log.BEFORE}
        kept = [note for note in notes if note.path in begun]
        begun_names = set(filter(None, map(self._snapshot.name, begun)))
        self.unsettled |= begun_names
        named = set(begun_names)
        going_on = set()
        found = histories(notes)
        respelt = self._respelt(found)
        for path, history in found.items():
            name = self._snapshot.name(path)
            if name is None or path in begun:
                continue
            named.add(name)
            if path in respelt:
                change = self._as_the_snapshot_saw(name)
                is_mixed = False
            else:
                change, is_mixed = self._own_writes.change(name, history)
            if change and name not in ours:
                share.changes[name] = change
                if died is not None and history.goes_on and _came_after(died, path, change):
                    is_mixed = True  # the log broke off before it said what the command had left there
                if is_mixed and not is_cache(name):
                    share.mixed.add(name)
            if history.goes_on:
                going_on.add(path)
                openings = max(history.openings - self._snapshot.writes_seen(name), 1)
                kept += [Note(CONTINUED, path), *(Note(write_log.OPENED, path) for _ in range(openings))]
        links = {note.path: note for note in notes if note.kind == write_log.LINKED}
        kept += [note for path, note in links.items() if path in going_on]
        self._take_other_names(share, [each for each in changes if each.path not in named], links.values())
        self._explained |= named | share.changes.keys()
        share.moved_in = self._moved_in(share, [note for note in notes if note.kind == write_log.TAKEN])
        run.trail.notes = kept + self._late[run]

    def _respelt(self, paths: Collection[str]) -> set[str]:
        """The paths that are spellings of one name, on a disk that ignores case. A log cannot tell those apart."""
        spellings: dict[str, list[str]] = {}
        for path in paths:
            spellings.setdefault(path.casefold(), []).append(path)
        respelt = set()
        for group in (group for group in spellings.values() if len(group) > 1):
            unlisted = (path for path in group if not self._entry_now(self._snapshot.name(path) or path))
            if any(map(os.path.lexists, unlisted)):
                respelt.update(group)
        return respelt

    def _entry_now(self, name: str) -> bytes | None:
        return self._snapshot.listing.get(key_of(name))

    def _as_the_snapshot_saw(self, name: str) -> Change | None:
        before, after = map(state_of, self._snapshot.listing.entries(name))
        return Change(name, before, after) if before != after else None

    def _take_other_names(self, share: Share, changes: list[Change], links: Collection[Note]) -> None:
        """Add the changes to other names of the files that the command wrote in place."""
        inodes = {note.inode for note in links}
        if not inodes:
            return
        for change in changes:
            was, now = self._snapshot.listing.entries(change.path)
            if was and inode_of(was) in inodes and now and inode_of(now) == inode_of(was):
                share.changes[change.path] = change

    def _moved_in(self, share: Share, taken: list[Note]) -> set[str]:
        """The files that came from outside the folder. They are known by size and time, which any move keeps."""
        gone = {(note.stamp[2], note.stamp[3]) for note in taken if not os.path.lexists(note.path)}
        if not gone:
            return set()
        found = set()
        for name, change in share.changes.items():
            with suppress(OSError):
                info = os.lstat(self._snapshot.path(name))
                if change.after != ABSENT and (info.st_size, info.st_mtime_ns) in gone:
                    found.add(name)
        return found

    def _guess(self, change: Change, runs: list[Run], neighbours: Mapping[str, bytes], died: int | None) -> None:
        """Give a change that no log tells of to one of the runs that may have made it, unless evidence says no."""
        path = self._snapshot.path(change.path)
        naming = [run for run in runs if run.names(path)]
        run = (naming or runs)[-1]
        is_claimed = neighbours.get(path) == version_of(self._entry_now(change.path))
        if is_claimed and (not naming or in_git(path)):
            return
        with suppress(OSError):
            if not run.is_watched and os.lstat(path).st_ctime_ns < run.trail.seen_until - _TICK_NS:
                return
        ended = died
        if died is not None and run.trail.has_ended and not run.is_watched:
            ended = max(run.trail.ended.values())
        if ended is not None and _came_after(ended, path, change):
            return
        share = self.shares[run]
        share.changes[change.path] = change
        is_brief = died is None and self._snapshot.looked - run.started < BRIEF_NS
        is_certain = naming and is_brief and path not in neighbours
        if not is_certain and not is_cache(change.path):
            share.doubtful.add(change.path)
        if self._looks_moved_in(run, change):
            share.moved_in.add(change.path)

    def _looks_moved_in(self, run: Run, change: Change) -> bool:
        """Whether a file is older than the command, while something outside that the line named has gone."""
        gone = [path for path in run.named if self._snapshot.name(path) is None and not os.path.lexists(path)]
        if not gone or change.after.kind not in ("file", "unsaved"):
            return False
        with suppress(OSError):
            return os.lstat(self._snapshot.path(change.path)).st_mtime_ns < run.started
        return False

    def _was_changed_through_link(self, name: str) -> bool:
        was, now = self._snapshot.listing.entries(name)
        if not (was and now and stat.S_ISREG(mode_of(now)) and inode_of(was) == inode_of(now)):
            return False
        with suppress(OSError):
            return os.lstat(self._snapshot.path(name)).st_nlink > 1
        return False


def _came_after(ended: int, path: str, change: Change) -> bool:
    """Whether a path was changed after a time. Of a removal, only the folder above can tell, and only sometimes."""
    try:
        info = os.lstat(path)
    except OSError:
        folder = os.path.dirname(path)
        while not os.path.isdir(folder):
            folder = os.path.dirname(folder)
        # A file that comes back does no harm, but a ref that does can hide a commit.
        return bool(in_git(path)) and os.stat(folder).st_mtime_ns > ended
    if stat.S_ISDIR(info.st_mode) and change.before == ABSENT and not in_git(path):
        return False  # its time is that of the last file put in it, and undo removes it only if it is empty
    return info.st_ctime_ns > ended
