"""Making a session's snapshot, working on it in a thread, and doing without one where that fails."""

import asyncio
import hashlib
import json
import time
from collections.abc import AsyncIterator, Callable, Container
from contextlib import asynccontextmanager, suppress
from functools import partial
from pathlib import Path

from agent_tui._ledger.index import Index, Tree
from agent_tui._ledger.snapshot import FolderSnapshot, TooManyPaths
from agent_tui._protocol.errors import StoreError, describe
from agent_tui._protocol.events import Capturing, Notice
from agent_tui._store.copies import Copies
from agent_tui._store.journal import Journal
from agent_tui._system.folder import Folder, outermost
from agent_tui._system.threads import in_thread

_PROGRESS_SECONDS = 0.2
_FINISHED = -1
"""As the total in a report of progress, says that the capture is over."""


class Capture:
    """Holds the session's snapshot, if there is one. Calls must not overlap."""

    def __init__(self, folder: Folder, journal: Journal, copies: Copies, *, place: Path, shared: Path) -> None:
        self.snapshot: FolderSnapshot | None = None
        self.off: str | None = None
        """Why there is none."""
        self.given_up: Path | None = None
        """The repository around the folder, if that has turned out too large to cover."""
        self.is_closed = False
        self._folder = folder
        self._journal = journal
        self._copies = copies
        self._left_out = (*folder.private, shared)
        self._beyond = [str(path) for path in folder.beyond()]
        cache = shared / "folders" / f"{hashlib.sha256(bytes(folder.root)).hexdigest()[:16]}.db"
        self._index = Index(place / "index.db", cache)
        self._generation = 0
        self._hopeless = False
        """Set where another attempt would fail too."""

    @property
    def roots(self) -> list[str]:
        """The working folder, and then the others that are covered."""
        return [str(self._folder.root), *self._beyond]

    async def renew(self) -> None:
        """Make the snapshot, if there is none and there can be one."""
        if self._folder.holds_home:
            self.off = "no copies are kept of a whole home folder"
            self._hopeless = True
        if self.snapshot and self._generation != self._copies.generation:  # some of its copies may be lost
            self.let_go(as_crashed=False)
        if not (self.snapshot or self._hopeless or self.is_closed):
            given_up = self.given_up
            await self._guarded(partial(self._make, self._reporter()))
            if self.given_up != given_up and self.snapshot:
                rest = f"the rest of the repository at {self.given_up}"
                self._journal.emit(Notice(f"Undo covers this folder, but not {rest}: it is too large.", "warning"))

    async def work(self, work: Callable[[FolderSnapshot], None]) -> None:
        """Work on the snapshot, if there is one."""
        if self.snapshot:
            await self._guarded(partial(work, self.snapshot))

    async def commit(self, unsettled: Container[str], *, jobs: str) -> None:
        """Save all that `as_left` would need after a crash."""

        def commit(snapshot: FolderSnapshot) -> None:
            replaced = snapshot.listing.commit(unsettled)
            self._index.set_note("roots", json.dumps(self._beyond))
            self._index.set_note("jobs", jobs)
            self._copies.release(replaced)

        await self.work(commit)

    @asynccontextmanager
    async def as_left(self, *, is_needed: bool) -> AsyncIterator[str]:
        """Load the snapshot that a crash left, if it `is_needed` or jobs were running, and yield those jobs as JSON.

        The snapshot is thrown away afterwards, unless there is an error.
        """
        beyond = self._beyond
        jobs = ""
        self.off = "the agent stopped, and the list of the folder's files was lost"
        with suppress(StoreError):
            if self._index.path.exists() and self._index.note("roots"):
                self._beyond = json.loads(self._index.note("roots"))
                jobs = self._index.note("jobs")
                if is_needed or json.loads(jobs or "[]"):
                    self.snapshot = self._new_snapshot(await in_thread(self._index.load))
        try:
            yield jobs
        except BaseException:
            self.let_go(as_crashed=True)
            raise
        self._drop()
        self.off = None
        self._beyond = beyond

    def close(self, *, is_hurried: bool) -> None:
        """Make no new snapshot. If `is_hurried`, stop the work on this one too."""
        self.is_closed = True
        if is_hurried and self.snapshot:
            self.snapshot.stop.set()

    def let_go(self, *, as_crashed: bool) -> None:
        """Close the snapshot. Its index goes to the folder's next session or, `as_crashed`, stays for a recovery."""
        if self.snapshot:
            self.snapshot.close()
            self.snapshot = None
            if as_crashed:
                self._index.close()
            else:
                self._index.retire()

    def _new_snapshot(self, tree: Tree) -> FolderSnapshot:
        root = self._folder.root
        # An added folder may hold the working folder, whose files must keep their one name.
        roots = [root, *(each for each in outermost([root, *map(Path, self._beyond)]) if each != root)]
        return FolderSnapshot(roots, (*self._left_out, root), self._copies, self._index, tree)

    def _make(self, progress: Callable[[int, int], None]) -> None:
        try:
            self._copy_all(progress)
        except TooManyPaths:
            if str(self._folder.repository) not in self._beyond:
                raise
            self._drop()
            self._beyond.remove(str(self._folder.repository))
            self.given_up = self._folder.repository
            self._copy_all(progress)
        finally:
            progress(0, _FINISHED)

    def _copy_all(self, progress: Callable[[int, int], None]) -> None:
        snapshot = self._new_snapshot(self._index.load_cache())
        self.snapshot = snapshot
        if self.is_closed:
            snapshot.stop.set()
        self._copies.sweep()
        self._generation = self._copies.generation
        snapshot.check_copies()
        snapshot.look(progress)
        self._copies.release(snapshot.listing.commit())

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

    async def _guarded(self, work: Callable[[], None]) -> None:
        """Work on the snapshot in a thread. If that fails it is thrown away whole, so nothing is restored from it."""
        try:
            await in_thread(work)
            self.off = None
        except (StoreError, OSError) as error:
            self._drop()
            self._hopeless = isinstance(error, TooManyPaths)
            off = describe(error)
            if self.off != off and not self.is_closed:
                self._journal.emit(Notice(f"Commands cannot be undone for now: {off}.", "warning"))
            self.off = off

    def _drop(self) -> None:
        if self.snapshot:
            self.snapshot.close()
        self.snapshot = None
        with suppress(OSError):
            self._index.discard()
