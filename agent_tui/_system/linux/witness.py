"""Noting, in the supervisor, what each path held before a command's processes changed it, and what they left there."""

import os
import stat
import time

from agent_tui._system import write_log
from agent_tui._system.linux import write_calls
from agent_tui._system.linux.notifications import Listener
from agent_tui._system.linux.write_calls import Waiting
from agent_tui._system.linux.writers import is_being_written
from agent_tui._system.stamps import NO_STAMP, Stamp, file_stamp, is_settled
from agent_tui._system.write_log import LogWriter

TYPE_CHECKING = False  # importing `typing` would slow every command
if TYPE_CHECKING:
    from agent_tui._system.linux.refusals import Refusals

_LARGEST_BEFORE = 1_000_000_000
# What the command left is only needed if somebody else writes over it, so it is not worth much room.
_LARGEST_AFTER = 1 << 20
_AFTER_BYTES = 16 << 20
_AFTER_BYTES_A_SECOND = 50_000
_SHORTEST_PAUSE = 0.001
_LONGEST_PAUSE = 0.05
_REST = 30
"""After catching up, wait so many times as long as that took."""
_LONGEST_REST = 5
_MOST_REMEMBERED = 200_000


class _Busy:
    """A path that the command may still be changing."""

    def __init__(self, now: float) -> None:
        self.touched = now
        self.due = now
        self.held: Stamp | None = None
        """Its stamp when it was last found open for writing."""


class Witness:
    """Turns a command's calls into the notes of a write log. It makes none of those calls itself."""

    def __init__(self, listener: Listener, log: LogWriter, refusals: "Refusals | None") -> None:
        self._listener = listener
        self._refusals = refusals
        self._log = log
        self._plan = log.plan()
        self._busy: dict[bytes, _Busy] = {}
        self._running: dict[int, tuple[Waiting, list[bytes]]] = {}
        """By thread, the last call and its paths, until it is known to have run."""
        self._left: dict[bytes, Stamp] = {}
        self._started = time.monotonic()
        self._last_call = self._started
        self._last_round = self._started
        self._rest_until = self._started
        self._kept_bytes = 0
        log.add(write_log.SEEING)
        log.flush()

    def take(self, waiting: Waiting) -> None:
        """Note one call, and let it run."""
        self._last_call = time.monotonic()
        try:
            action, paths = waiting.meaning()
            self._running[waiting.thread] = (waiting, self._note(action, paths))
        except Exception:  # whatever went wrong here, the command has to go on
            action = write_calls.HIDES
        self._log.flush()
        if self._listener.answer(waiting) and action == write_calls.HIDES:
            self._log.add(write_log.BLIND)
            self._log.flush()

    def _note(self, action: str, paths: list[bytes]) -> list[bytes]:
        """Note what a call is about to change, and return the covered paths among that."""
        if action == write_calls.MOVES and paths:
            steps = self._steps_of_move(*paths)
        else:
            steps = [(action, path) for path in paths]
        covered = []
        for step, path in steps:
            info = _look(path)
            if self._refusals:
                self._refusals.see(step, path, exists=info is not None)
            if path.startswith(self._plan.roots):
                covered.append(path)
                self._note_inside(step, path, info)
            else:
                self._note_outside(step, path, info)
        return covered

    def _steps_of_move(self, source: bytes, target: bytes) -> list[tuple[str, bytes]]:
        """Return what a move does to each path. That of a folder moves all that is in it."""
        rests = {b""}
        if self._concerns(source) or self._concerns(target):
            rests.update(_below(source), _below(target))
        steps = []
        for rest in rests:
            steps += [(write_calls.REMOVES, source + rest), (write_calls.MOVES, target + rest)]
            if source + rest in self._busy or not source.startswith(self._plan.roots):
                steps.append((write_calls.MOVES, target + rest))  # it may yet be closed under its new name
        return steps

    def _concerns(self, path: bytes) -> bool:
        """Whether a path lies in a covered folder, or holds one."""
        return any(path.startswith(root) or root.startswith(path + b"/") for root in self._plan.roots)

    def _note_inside(self, action: str, path: bytes, info: os.stat_result | None) -> None:
        if path not in self._busy:
            self._note_before(path, info)
        self._busy[path] = _Busy(self._last_call)
        if action in (write_calls.OPENS, write_calls.MOVES):
            self._log.add(write_log.OPENED, path)
        self._note_links(action, path, info)

    def _note_outside(self, action: str, path: bytes, info: os.stat_result | None) -> None:
        self._note_links(action, path, info)
        is_older = info is not None and stat.S_ISREG(info.st_mode) and info.st_ctime_ns < self._plan.since
        if info and is_older and action == write_calls.REMOVES:
            self._log.add(write_log.TAKEN, path, file_stamp(info))

    def _note_links(self, action: str, path: bytes, info: os.stat_result | None) -> None:
        in_place = action in (write_calls.OPENS, write_calls.ALTERS)
        if in_place and info and info.st_nlink > 1 and stat.S_ISREG(info.st_mode):
            self._log.add(write_log.LINKED, path, file_stamp(info))

    def _note_before(self, path: bytes, info: os.stat_result | None) -> None:
        left = self._left.pop(path, None)
        if info is None or not stat.S_ISREG(info.st_mode):
            self._note_other(write_log.BEFORE, path, info)
            return
        stamp = file_stamp(info)
        with _Reading(path) as file:
            # A write through a mapping can leave the stamp as it was.
            is_shared = self._plan.is_local and is_being_written(file.descriptor)
            is_new = stamp != left and self._may_have_no_copy(path, info)
            if (is_shared or is_new) and file.descriptor >= 0 and info.st_size <= _LARGEST_BEFORE:
                self._log.add_file(write_log.BEFORE, path, stamp, file.descriptor)
            else:
                self._log.add(write_log.BEFORE, path, stamp)
        if is_shared:
            self._log.add(write_log.SHARED, path, stamp)

    def _may_have_no_copy(self, path: bytes, info: os.stat_result) -> bool:
        plan = self._plan
        if info.st_nlink > 1 and info.st_mtime_ns >= plan.links_since:
            return True
        return not is_settled(info, plan.since) or path.startswith(plan.unsaved)

    def _note_other(self, kind: int, path: bytes, info: os.stat_result | None) -> None:
        """Note anything but a plain file."""
        try:
            target = os.readlink(path) if info and stat.S_ISLNK(info.st_mode) else None
        except OSError:
            info = target = None
        self._log.add(kind, path, file_stamp(info) if info else NO_STAMP, target)

    def pause(self) -> float | None:
        """Return the seconds after which `catch_up` has work to do if no call comes, or None for never."""
        if not self._busy:
            return None
        now = time.monotonic()
        return max(_pause_after(now - self._last_call), self._rest_until - now)

    def catch_up(self, *, is_idle: bool) -> None:
        """Note what the command has left at the paths that it has finished with."""
        now = time.monotonic()
        if now < self._rest_until or (not is_idle and now - self._last_round < _LONGEST_PAUSE):
            return
        used = time.process_time()
        self._last_round = now
        self._running = {thread: call for thread, call in self._running.items() if call[1] and not call[0].is_over()}
        changing = {path for _, paths in self._running.values() for path in paths}
        folders: dict[bytes, bool] = {}
        for path, busy in list(self._busy.items()):
            if busy.due <= now and path not in changing:
                self._note_after(path, busy, folders)
                busy.due = now + _pause_after(now - busy.touched)
        self._log.flush()
        # An installer keeps thousands of files open, and asking after each must not take the processor from it.
        self._rest_until = time.monotonic() + min(_REST * (time.process_time() - used), _LONGEST_REST)

    def finish(self) -> None:
        """Note what is at the remaining paths, now that all processes have ended."""
        folders: dict[bytes, bool] = {}
        for path, busy in list(self._busy.items()):
            self._note_after(path, busy, folders, is_last=True)

    def _note_after(self, path: bytes, busy: _Busy, folders: dict[bytes, bool], *, is_last: bool = False) -> None:
        """Note what is at a path, unless it is still open. `folders` remembers which have no link in their path."""
        info = _look(path)
        folder = os.path.dirname(path)
        if info and folder not in folders:
            folders[folder] = write_calls.resolved(folder) == folder
        if info and not folders[folder]:
            info = None
        if busy.held and (info is None or info.st_ino != busy.held[1]):
            self._log.add(write_log.AFTER, path, busy.held)  # somebody else has replaced it
        elif info is None or not stat.S_ISREG(info.st_mode):
            self._note_other(write_log.AFTER, path, info)
        else:
            with _Reading(path) as file:
                if not is_last and not (self._plan.is_local and is_being_written(file.descriptor) is False):
                    busy.held = file_stamp(info)
                    return
                self._note_file_left(path, _look(path) or info, file.descriptor)  # it may have just been closed
        del self._busy[path]

    def _note_file_left(self, path: bytes, info: os.stat_result, descriptor: int) -> None:
        room = _AFTER_BYTES + _AFTER_BYTES_A_SECOND * (time.monotonic() - self._started) - self._kept_bytes
        data = None
        if descriptor >= 0 and info.st_size <= min(room, _LARGEST_AFTER):
            data = _content(descriptor, info.st_size)
            self._kept_bytes += info.st_size
        if len(self._left) > _MOST_REMEMBERED:
            self._left.clear()
        self._left[path] = file_stamp(info)
        self._log.add(write_log.AFTER, path, file_stamp(info), data)


class _Reading:
    """A file, opened to read. The descriptor is negative if it cannot be."""

    def __init__(self, path: bytes) -> None:
        try:
            self.descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
        except OSError:
            self.descriptor = -1

    def __enter__(self) -> "_Reading":
        return self

    def __exit__(self, *_: object) -> None:
        if self.descriptor >= 0:
            os.close(self.descriptor)


def _pause_after(quiet_seconds: float) -> float:
    return min(max(quiet_seconds / 2, _SHORTEST_PAUSE), _LONGEST_PAUSE)


def _look(path: bytes) -> os.stat_result | None:
    try:
        return os.lstat(path)
    except OSError:
        return None


def _content(descriptor: int, size: int) -> bytes | None:
    try:
        data = os.read(descriptor, size + 1)
    except OSError:
        return None
    return data if len(data) == size else None


def _below(top: bytes) -> list[bytes]:
    """Return all that a folder holds, each as what follows the folder's own path."""
    info = _look(top)
    if info is None or not stat.S_ISDIR(info.st_mode):
        return []
    return [folder[len(top) :] + b"/" + name for folder, inner, files in os.walk(top) for name in (*inner, *files)]
