"""Turning what commands and background jobs do to the folder into effects."""

import asyncio
import json
import os
import time
from collections.abc import AsyncIterator, Callable, Collection, Container, Iterable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from stat import S_ISREG

from msgspec.structs import replace

from agent_tui._ledger import gitdirs, limits
from agent_tui._ledger.attribution import Attribution, Share
from agent_tui._ledger.capture import Capture
from agent_tui._ledger.effect_index import EffectIndex
from agent_tui._ledger.log_folder import LogFolder
from agent_tui._ledger.neighbours import Neighbours
from agent_tui._ledger.runs import Run, is_harmless
from agent_tui._ledger.snapshot import FolderSnapshot
from agent_tui._protocol.effects import Change, Intent
from agent_tui._protocol.errors import StoreError, ToolError
from agent_tui._protocol.events import EffectIntended, EffectRecorded, Notice
from agent_tui._store.copies import Copies
from agent_tui._store.journal import Journal
from agent_tui._system.folder import Folder
from agent_tui._system.linux.writers import mapped_for_writing
from agent_tui._system.threads import finish, in_thread
from agent_tui._system.witnessing import Witnessing, current_witnessing, will_see
from agent_tui._system.write_log import Plan

_QUIET_SECONDS = 0.05


@dataclass
class Recording:
    """An effect while its call runs. The caller sets the other fields from the call's outcome."""

    effect: str
    left: asyncio.Future[None] | None = None
    """Done when the processes that the call left running have ended."""
    left_daemon: bool = False
    """As in `ToolOutcome`."""
    values: tuple[Change, ...] = ()
    """Its changes to things that are not files."""
    reached: Callable[[], str] = str
    """Says which hosts it has reached since this was last called."""


class Tracker:
    """Looks at the folder before and after each command, and records the changes that the command made.

    `place` is the session's own data folder, and `shared` is the one that all sessions use.
    """

    def __init__(
        self, folder: Folder, journal: Journal, effect_index: EffectIndex, copies: Copies, *, place: Path, shared: Path
    ) -> None:
        self._folder = folder
        self._journal = journal
        self._effect_index = effect_index
        self._copies = copies
        self._capture = Capture(folder, journal, copies, place=place, shared=shared)
        self._logs = LogFolder(place / "writes")
        self._neighbours = Neighbours(shared / "running")
        self._first: asyncio.Task[None] | None = None
        self._catching_up: asyncio.Task[None] | None = None
        self._looked = 0.0
        self._lock = asyncio.Lock()
        self.jobs_at_crash: list[str] = []
        """The commands of the jobs that were running when the session was last killed."""
        self._jobs: list[Run] = []
        self._unrecorded: list[EffectIntended | EffectRecorded] = []
        """What the journal had no room for. Until it is stored, all stays as a crash would leave it."""
        self._tasks: set[asyncio.Task[None]] = set()

    @property
    def off(self) -> str | None:
        """Why no change can be recorded."""
        return self._capture.off

    def start(self) -> None:
        """Begin the first capture, in the background."""
        if self._first is None:
            self._first = asyncio.create_task(self.sync(always=True))

    @property
    def ready(self) -> bool:
        """Whether the first capture is over, apart from large dependency trees."""
        return self._first is not None and self._first.done()

    async def gaps(self, intent: Intent | None = None) -> str:
        """Bring the copies up to date, and say what has none that the command could change."""
        self.start()
        assert self._first
        await asyncio.shield(self._first)
        await self.sync(always=True)
        return limits.word_gaps(self._gaps(intent))

    def uncovered(self, intent: Intent | None = None) -> tuple[Path, ...]:
        """The files and folders that had no copy at the last look, and that the command could change."""
        return tuple(self._folder.root / name for name in limits.places(self._gaps(intent)))

    def _gaps(self, intent: Intent | None) -> dict[str, str]:
        snapshot = self._capture.snapshot
        if snapshot is None:
            return {}
        waiting = snapshot.backlog.trees
        if waiting and _will_see(intent):  # then each file is saved just before it is changed
            waiting = []
        gaps = {f"{tree}/": limits.NOT_YET for tree in waiting}
        if self._capture.given_up:
            gaps[f"{self._capture.given_up}/"] = "too large"
        return gaps | snapshot.gaps

    async def hard_links(self, paths: Iterable[Path]) -> list[str]:
        """All names of those of these files that have several. A write in place changes each of them."""
        inodes = set()
        for path in paths:
            with suppress(OSError):
                info = path.lstat()
                if info.st_nlink > 1 and S_ISREG(info.st_mode):
                    inodes.add(info.st_ino)
        if not inodes:
            return []
        await self.gaps()
        async with self._lock:
            snapshot = self._capture.snapshot
            return snapshot.listing.names_of(inodes) if snapshot else []

    async def sync(self, always: bool = False) -> None:
        """Record what jobs have changed. With no job, a change is the user's."""
        if self._jobs or self._unrecorded or always:
            async with self._lock:
                await finish(self._sync())

    @asynccontextmanager
    async def command(self, call: str, turn: int, intent: Intent) -> AsyncIterator[Recording]:
        """Bring the copies up to date, let a command run, and record what it changed, however it ends."""
        run = Run.of(call, turn, intent)
        async with self._lock:
            # Where its writes will not be seen, nothing can be saved at the last moment.
            suspects = [] if _will_see(intent) else [*run.named, *await in_thread(mapped_for_writing)]
            await finish(self._sync(suspects=suspects))
            if self.off and not intent.permanent:
                raise ToolError(f"It did not run, since it could no longer be undone: {self.off}. Try again.")
            recording = Recording(self._effect_index.next_effect)
            gaps = self._gaps(intent)
            run.witnessing = Witnessing(self._logs.begin(recording.effect), self._plan(), is_harmless(intent))
            run.started = time.time_ns()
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
            self._neighbours.listen(self._capture.roots)
            outer = current_witnessing.get()
            current_witnessing.set(run.witnessing)
            try:
                yield recording
            finally:
                current_witnessing.set(outer)
                run.witnessing.is_over = True
                run.reached = recording.reached
                run.gone = recording.left
                run.is_daemon = recording.left_daemon
                await finish(self._record({run: recording.effect}, gaps=gaps))

    def _plan(self) -> Plan:
        """What a command's supervisor has to know. With no snapshot, it has nothing to look out for."""
        snapshot = self._capture.snapshot
        if snapshot is None:
            return Plan(roots=[], unsaved=[], since=0, links_since=0, is_local=False)
        return Plan(
            roots=[os.fsencode(os.path.join(root, "")) for root in self._capture.roots],
            unsaved=[os.fsencode(f"{snapshot.path(tree)}/") for tree in snapshot.backlog.trees],
            since=snapshot.looked,
            links_since=snapshot.links_looked,
            is_local=snapshot.copier.is_local,
        )

    @asynccontextmanager
    async def writing(self) -> AsyncIterator[set[str]]:
        """Keep a file tool's or an undo's writes from being taken for a job's. The caller adds them to the set."""
        ours: set[str] = set()
        try:
            if not self._jobs:
                yield ours
                return
            async with self._lock:
                try:
                    yield ours
                finally:
                    await finish(self._sync(ours=ours))
        finally:
            self._neighbours.tell(str(self._folder.root / name) for name in ours)

    def _job_ended(self, _: object) -> None:
        if not self._capture.is_closed:
            task = asyncio.create_task(self._sync_quietly())
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)

    async def _sync_quietly(self) -> None:
        try:
            await self.sync()
        except StoreError as error:
            self._journal.emit(Notice(f"What a command changed is not recorded yet. {error}", "error"))

    async def _sync(self, *, ours: Container[str] = (), suspects: Collection[str] = ()) -> None:
        if self._unrecorded:
            await self._store(())
        await self._capture.renew()
        await self._record({}, ours=ours, suspects=suspects)

    async def _record(
        self,
        commands: dict[Run, str],
        *,
        gaps: dict[str, str] | None = None,
        ours: Container[str] = (),
        suspects: Collection[str] = (),
        died: int | None = None,
    ) -> None:
        """Look at the folder, and record what the jobs have changed, and the `commands`, each given with its effect.

        `gaps` are the paths that had no copy when those started, and `suspects` are absolute paths to read again.
        """
        runs = [*self._jobs, *commands]
        over = [run for run in runs if run.gone is None or run.gone.done()]
        outcomes: dict[Run, EffectRecorded] = {}
        unsettled: set[str] = set()

        def look(snapshot: FolderSnapshot) -> None:
            attribution = Attribution(snapshot, self._copies, runs)
            attribution.look(thorough=bool(commands), suspects=list(filter(None, map(snapshot.name, suspects))))
            attribution.share_out(ours=ours, neighbours=self._neighbours.heard(), died=died)
            for command in commands:
                attribution.hand_over_to(command)
            unsettled.update(attribution.unsettled)
            for run, share in attribution.shares.items():
                outcomes[run] = self._outcome(share, snapshot.gaps if gaps is None else gaps)
                self._neighbours.tell(map(snapshot.path, share.changes.keys() - share.doubtful))

        await self._capture.work(look)
        unknown = EffectRecorded("", (), permanent=f"what it changed is not known: {self.off}")
        for run, effect in commands.items():
            self._unrecorded.append(_completed(outcomes.get(run, unknown), effect, run))
        self._unrecorded += self._job_records(outcomes)
        self._jobs = [run for run in runs if run not in over]
        for run in commands:
            if run.gone and run not in over:
                run.gone.add_done_callback(self._job_ended)
        await self._store(unsettled)

    def _job_records(self, outcomes: dict[Run, EffectRecorded]) -> list[EffectIntended | EffectRecorded]:
        """The records of a new effect for each job that has changed something, or has reached a host."""
        records: list[EffectIntended | EffectRecorded] = []
        number = self._effect_index.last_effect
        for run in self._jobs:
            effect = f"c{number + 1}"
            recorded = _completed(outcomes.get(run, EffectRecorded("", ())), effect, run)
            if recorded.changes or recorded.permanent:
                number += 1
                intended = EffectIntended(effect, run.call, run.turn, tool="job", subject=run.subject, before=())
                records += [intended, recorded]
        return records

    def _outcome(self, share: Share, gaps: dict[str, str]) -> EffectRecorded:
        """A command's share as a record, which still lacks its effect's id."""
        changes = sorted(share.changes.values(), key=lambda change: os.path.split(change.path))
        kept, refs = gitdirs.sifted(self._folder.root, changes, self._copies)
        repositories = gitdirs.git_dirs(self._folder.root, kept, self._copies).values()
        lost = dict(limits.reason_for(each.path, gaps) for each in kept if each.before.kind == "unsaved")
        names = {change.path for change in kept}
        mixed = share.mixed | gitdirs.mixed_up(repositories, share.others)
        doubtful = tuple(sorted(share.doubtful & names))
        return EffectRecorded(
            effect="",
            changes=kept,
            uncertain=bool(doubtful),
            refs=refs,
            git_context=gitdirs.contexts(self._folder, repositories),
            permanent=f"there is no copy of {limits.word_gaps(lost)}" if lost else None,
            doubtful=doubtful,
            mixed=tuple(sorted(mixed & names)),
            linked=tuple(sorted(share.linked & names)),
            moved_in=tuple(sorted(share.moved_in & names)),
        )

    async def _store(self, unsettled: Container[str]) -> None:
        """Put the outcomes in the journal, and only then let go of what they could be worked out from again."""
        while self._unrecorded:
            self._journal.record(self._unrecorded[0])
            del self._unrecorded[0]
        await self._capture.commit(unsettled, jobs=json.dumps([job.stored() for job in self._jobs]))
        self._logs.keep_only([log for job in self._jobs for log in job.trail.offsets], is_idle=not self._jobs)
        if not self._jobs:
            self._neighbours.stop_listening()
        self._looked = time.monotonic()
        if self._has_backlog and (self._catching_up is None or self._catching_up.done()):
            self._catching_up = asyncio.create_task(self._catch_up())

    @property
    def _has_backlog(self) -> bool:
        snapshot = self._capture.snapshot
        return snapshot is not None and bool(snapshot.backlog.trees) and not self._capture.is_closed

    async def _catch_up(self) -> None:
        """Copy the large dependency trees, a little at a time, so that calls get their turn."""
        while self._has_backlog:
            if time.monotonic() < self._looked + _QUIET_SECONDS:  # a command's other looks follow at once
                await asyncio.sleep(_QUIET_SECONDS)
                continue
            async with self._lock:
                if not self._has_backlog or self._unrecorded:
                    return
                await self._capture.work(FolderSnapshot.catch_up)

    async def recover(self) -> None:
        """After a crash: record what the command or the jobs that were running did change."""
        commands = {
            Run(each.call, each.turn, each.subject, is_watched=each.watched): each.id
            for each in self._effect_index.unsettled()
            if each.is_running_command
        }
        async with self._capture.as_left(is_needed=bool(commands)) as jobs:
            self._jobs = [Run.from_stored(job) for job in json.loads(jobs or "[]")]
            self.jobs_at_crash = [job.subject for job in self._jobs if not job.is_daemon]
            if commands or self._jobs:
                for run, effect in commands.items():
                    run.trail.follow(self._logs.logs_of(effect))
                died = await in_thread(partial(self._logs.wait_for_supervisors, [*self._jobs, *commands]))
                await self._record(commands, gaps={}, died=died)
        self._logs.keep_only([], is_idle=True)

    async def close(self) -> None:
        """Record the last of what jobs changed, and let go of the snapshot. Jobs must have been stopped."""
        self._capture.close(is_hurried=not self.ready)
        waited = filter(None, [self._first, self._catching_up])
        await asyncio.gather(*self._tasks, *waited, return_exceptions=True)
        await self._sync_quietly()
        self._logs.stop_beating()
        self._neighbours.stop_listening()
        self._capture.let_go(as_crashed=bool(self._unrecorded))


def _will_see(intent: Intent | None) -> bool:
    """Whether a command's writes will be seen. With no intent, it is one in the sandbox."""
    if intent is None:
        return will_see(is_harmless=True)
    return not intent.watched and will_see(is_harmless=is_harmless(intent))


def _completed(recorded: EffectRecorded, effect: str, run: Run) -> EffectRecorded:
    """Add to an outcome its effect's id, and the hosts that the run has reached."""
    permanent = "; ".join(filter(None, [recorded.permanent, run.reached()]))
    return replace(recorded, effect=effect, permanent=permanent or None)
