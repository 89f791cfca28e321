"""Turning what commands and background jobs do to the folder into effects."""

import asyncio
import hashlib
import json
import stat
import time
from collections.abc import AsyncIterator, Callable, Container
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

from agent_tui._ledger import gitdirs, limits
from agent_tui._ledger.effect_index import EffectIndex
from agent_tui._ledger.index import Index, Tree
from agent_tui._ledger.overlap_lock import OverlapLock
from agent_tui._ledger.snapshot import FolderSnapshot, TooManyPaths
from agent_tui._protocol.effects import Change, Intent
from agent_tui._protocol.errors import StoreError, ToolError, describe
from agent_tui._protocol.events import Capturing, EffectIntended, EffectRecorded, Notice
from agent_tui._store.copies import Copies
from agent_tui._store.journal import Journal
from agent_tui._system.folder import Folder
from agent_tui._system.threads import finish, in_thread

LONG_SECONDS = 5
"""In this time the user may well have saved a file of their own."""
_PROGRESS_SECONDS = 0.2
_FINISHED = -1
"""As the total in a report of progress, says that the capture is over."""


@dataclass
class Recording:
    """An effect while its call runs. The caller sets `left` and `values` from the call's outcome."""

    effect: str
    left: asyncio.Future[None] | None = None
    """Done when the processes that the call left running have ended."""
    values: tuple[Change, ...] = ()
    """Its changes to things that are not files."""


class _Job(NamedTuple):
    """The call that left a process running. The index stores it as a list."""

    call: str
    turn: int
    subject: str


class Tracker:
    """Looks at the folder before and after each command, and records the difference.

    `place` is the session's own data folder, and `shared` is the one that all sessions use.
    """

    def __init__(
        self, folder: Folder, journal: Journal, effect_index: EffectIndex, copies: Copies, *, place: Path, shared: Path
    ) -> None:
        self.off: str | None = None
        """Why no change can be recorded."""
        ours = shared / "folders" / hashlib.sha256(bytes(folder.root)).hexdigest()[:16]
        self.overlap_lock = OverlapLock(ours.with_suffix(".busy"))
        self._folder = folder
        self._journal = journal
        self._effect_index = effect_index
        self._copies = copies
        self._left_out = (*folder.private, shared)
        self._roots = [str(path) for path in (*folder.further, *folder.outer_git())]
        self._index = Index(place / "index.db", ours.with_suffix(".db"))
        self._snapshot: FolderSnapshot | None = None
        self._first: asyncio.Task[None] | None = None
        self._lock = asyncio.Lock()
        self._jobs: dict[asyncio.Future[None], _Job] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        self._closed = False
        self._hopeless = False
        """Set where another attempt at a capture would fail too."""

    def start(self) -> None:
        """Begin the first capture, in the background."""
        if self._first is None:
            self._first = asyncio.create_task(self.sync(always=True))

    @property
    def ready(self) -> bool:
        """Whether the first capture is over."""
        return self._first is not None and self._first.done()

    async def gaps(self) -> str:
        """Bring the copies up to date, and say what has none."""
        self.start()
        assert self._first
        await asyncio.shield(self._first)
        await self.sync(always=True)
        return limits.word_gaps(self._snapshot.gaps) if self._snapshot else ""

    def uncovered(self) -> tuple[Path, ...]:
        """The files and folders that had no copy at the last look."""
        gaps = self._snapshot.gaps if self._snapshot else {}
        return tuple(self._folder.root / name for name in limits.places(gaps))

    async def hard_links(self, path: Path) -> list[str]:
        """The names of a file that has several, all of which a write in place changes."""
        try:
            info = path.lstat()
        except OSError:
            return []
        if info.st_nlink == 1 or not stat.S_ISREG(info.st_mode):
            return []
        await self.gaps()
        async with self._lock:
            return self._snapshot.names_of(info.st_ino) if self._snapshot else []

    async def sync(self, always: bool = False) -> None:
        """Record what jobs have changed. With no job, a change is the user's."""
        if self._jobs or always:
            async with self._lock:
                await finish(self._sync())

    async def _sync(self, ours: Container[str] = ()) -> None:
        jobs = list(self._jobs.values())
        ended = [gone for gone in self._jobs if gone.done()]
        known = self._snapshot is not None
        try:
            snapshot = await self._look()
            if snapshot and jobs and known:
                await self._record_job(jobs, [change for change in snapshot.changes() if change.path not in ours])
        finally:  # only now, since a write waits for this look only while a job is listed
            self._jobs = {gone: job for gone, job in self._jobs.items() if gone not in ended}
        await self._commit()

    async def _record_job(self, jobs: list[_Job], changes: list[Change]) -> None:
        """Record one effect for all running jobs, since nothing tells which of them made a change."""
        recorded = await self._outcome(self._effect_index.next_effect, changes, uncertain=True, gaps={})
        if recorded.changes:
            subject = "; ".join(job.subject for job in jobs)
            self._journal.record(
                EffectIntended(
                    effect=recorded.effect,
                    call=jobs[-1].call,
                    turn=jobs[-1].turn,
                    tool="job",
                    subject=subject,
                    before=(),
                )
            )
            self._journal.record(recorded)

    @asynccontextmanager
    async def command(self, call: str, turn: int, intent: Intent) -> AsyncIterator[Recording]:
        """Bring the copies up to date, let a command run, and record what it changed, however it ends."""
        async with self._lock:
            await finish(self._sync())
            if self.off and not intent.permanent:
                raise ToolError(f"It did not run, since it could no longer be undone: {self.off}. Try again.")
            recording = Recording(self._effect_index.next_effect)
            gaps = dict(self._snapshot.gaps) if self._snapshot else {}
            self._journal.record(
                EffectIntended(
                    effect=recording.effect,
                    call=call,
                    turn=turn,
                    tool=intent.tool,
                    subject=intent.subject,
                    before=(),
                    permanent=intent.permanent,
                    watched=intent.watched,
                )
            )
            started = time.monotonic()
            with self.overlap_lock.changing() as overlapped:
                try:
                    yield recording
                finally:
                    uncertain = bool(self._jobs) or time.monotonic() - started > LONG_SECONDS or overlapped()
                    if recording.left:
                        self._jobs[recording.left] = _Job(call, turn, intent.subject)
                        recording.left.add_done_callback(self._job_ended)
                    await finish(self._settle(recording.effect, uncertain=uncertain, gaps=gaps))

    @asynccontextmanager
    async def writing(self) -> AsyncIterator[set[str]]:
        """Keeps what a file tool or an undo writes, which the caller adds to the set, from being taken for a job's."""
        ours: set[str] = set()
        if not self._jobs:
            yield ours
            return
        async with self._lock:
            try:
                yield ours
            finally:
                await finish(self._sync(ours))

    def _job_ended(self, _: object) -> None:
        if not self._closed:
            task = asyncio.create_task(self._sync_quietly())
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)

    async def _sync_quietly(self) -> None:
        try:
            await self.sync()
        except StoreError as error:
            self._journal.emit(Notice(f"What a job changed was not recorded. {error}", "error"))

    async def _settle(self, effect: str, *, uncertain: bool, gaps: dict[str, str]) -> None:
        """Record a command's outcome. `gaps` are the paths that had no copy when it started."""
        snapshot = await self._look() if self._snapshot else None
        if snapshot:
            self._journal.record(await self._outcome(effect, list(snapshot.changes()), uncertain=uncertain, gaps=gaps))
        else:
            self._journal.record(EffectRecorded(effect, (), permanent=f"what it changed is not known: {self.off}"))
        await self._commit()

    async def _outcome(
        self, effect: str, changes: list[Change], *, uncertain: bool, gaps: dict[str, str]
    ) -> EffectRecorded:
        kept, refs = await in_thread(partial(gitdirs.sifted, self._folder.root, changes, self._copies))
        lost = {each.path: gaps.get(each.path, "not covered") for each in kept if each.before.kind == "unsaved"}
        permanent = f"there is no copy of {limits.word_gaps(lost)}" if lost else None
        return EffectRecorded(effect, kept, uncertain=uncertain, refs=refs, permanent=permanent)

    async def recover(self) -> None:
        """After a crash: record what the command or the jobs that were running did change."""
        pending = [
            each.id
            for each in self._effect_index.unsettled()
            if each.pending is not None and (each.tool == "shell" or each.watched)
        ]
        jobs: list[_Job] = []
        roots = self._roots
        self.off = "the agent stopped, and the list of the folder's files was lost"
        with suppress(StoreError):
            if self._index.path.exists() and self._index.note("roots"):
                self._roots = json.loads(self._index.note("roots"))
                jobs = [_Job(*job) for job in json.loads(self._index.note("jobs") or "[]")]
                if pending or jobs:
                    self._snapshot = self._new_snapshot(await in_thread(self._index.load))
        for effect in pending:
            await self._settle(effect, uncertain=True, gaps={})
        if jobs and not pending and self._snapshot:
            snapshot = await self._look()
            if snapshot:
                await self._record_job(jobs, list(snapshot.changes()))
        self._drop_snapshot()
        self.off = None
        self._roots = roots

    def _new_snapshot(self, tree: Tree) -> FolderSnapshot:
        folder = self._folder
        roots = dict.fromkeys((folder.root, *map(Path, self._roots)))
        apart = [root for root in roots if root == folder.root or not any(other in root.parents for other in roots)]
        # An added folder may hold the working folder, whose files must keep their one name.
        return FolderSnapshot(apart, (*self._left_out, folder.root), self._copies, self._index, tree)

    async def _look(self) -> FolderSnapshot | None:
        """Bring the snapshot up to date, making it first if need be. None where there can be none, as `off` says."""
        if self._folder.holds_home:
            self.off = "no copies are kept of a whole home folder"
            self._hopeless = True
        if self._hopeless or (self._closed and not self._snapshot):
            return None
        if self._snapshot:
            return await self._guarded(self._snapshot.look)
        return await self._guarded(partial(self._capture, self._reporter()))

    def _capture(self, progress: Callable[[int, int], None]) -> None:
        try:
            snapshot = self._new_snapshot(self._index.load_cache())
            self._snapshot = snapshot
            if self._closed:
                snapshot.stop.set()
            self._copies.sweep()
            snapshot.check_copies()
            snapshot.look(progress)
        finally:
            progress(0, _FINISHED)

    def _reporter(self) -> Callable[[int, int], None]:
        """Make the callback by which a capture's thread shows progress. One that is over at once is never shown."""
        loop = asyncio.get_running_loop()
        due = time.monotonic() + _PROGRESS_SECONDS
        shown = False

        def report(done: int, total: int) -> None:
            nonlocal due, shown
            if total == _FINISHED:
                if shown:
                    loop.call_soon_threadsafe(self._journal.emit, Capturing(done, 0, finished=True))
            elif time.monotonic() > due:
                due = time.monotonic() + _PROGRESS_SECONDS
                shown = True
                loop.call_soon_threadsafe(self._journal.emit, Capturing(done, total))

        return report

    async def _commit(self) -> None:
        """Save all that `recover` would need after a crash."""

        def commit(snapshot: FolderSnapshot, jobs: str) -> None:
            snapshot.commit()
            self._index.set_note("roots", json.dumps(self._roots))
            self._index.set_note("jobs", jobs)

        if self._snapshot:
            await self._guarded(partial(commit, self._snapshot, json.dumps(list(self._jobs.values()))))

    async def _guarded(self, work: Callable[[], None]) -> FolderSnapshot | None:
        """Work on the snapshot in a thread. If that fails it is thrown away whole, so nothing is restored from it."""
        try:
            await in_thread(work)
            self.off = None
        except (StoreError, OSError) as error:
            self._drop_snapshot()
            self._hopeless = isinstance(error, TooManyPaths)
            off = describe(error)
            if self.off != off and not self._closed:
                self._journal.emit(Notice(f"Commands cannot be undone for now: {off}.", "warning"))
            self.off = off
        return self._snapshot

    def _drop_snapshot(self) -> None:
        if self._snapshot:
            self._snapshot.close()
        self._snapshot = None
        with suppress(OSError):
            self._index.discard()

    async def close(self) -> None:
        """Record the last of what jobs changed, and let go of the snapshot. Jobs must have been stopped."""
        self._closed = True
        if self._first and not self._first.done() and self._snapshot:
            self._snapshot.stop.set()
        await asyncio.gather(*self._tasks, *filter(None, [self._first]), return_exceptions=True)
        await self._sync_quietly()
        if self._snapshot:
            self._index.retire()
            self._drop_snapshot()
