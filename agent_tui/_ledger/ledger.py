"""Recording effects before they happen, and taking them back."""

import asyncio
from collections.abc import AsyncIterator, Iterable, Iterator
from contextlib import AbstractAsyncContextManager, ExitStack, asynccontextmanager
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from agent_tui._config.home import locked, private_folder
from agent_tui._ledger import statuses
from agent_tui._ledger.effect_diff import EffectDiff, Mask
from agent_tui._ledger.effect_index import Effect, EffectIndex, Entry
from agent_tui._ledger.origins import Origins
from agent_tui._ledger.report import Report
from agent_tui._ledger.selection import Selection
from agent_tui._ledger.states import read_state
from agent_tui._ledger.tracker import Recording, Tracker
from agent_tui._ledger.undoing import Undoing
from agent_tui._ledger.values import UndoHandler
from agent_tui._protocol.changes import in_git, worth_naming
from agent_tui._protocol.commands import Revert
from agent_tui._protocol.effects import Change, Intent, State
from agent_tui._protocol.errors import StoreError
from agent_tui._protocol.events import EffectIntended, EffectRecorded, Notice
from agent_tui._store.copies import Copies
from agent_tui._store.damage import is_damage
from agent_tui._store.database import use_reserve
from agent_tui._store.journal import Journal
from agent_tui._system.files import missing_parents, remove_leftovers
from agent_tui._system.folder import Folder
from agent_tui._system.threads import finish, in_thread

_MOST_IN_CLASH_DIFF = 20


class Ledger:
    """Records what each call of a session changes, and undoes and redoes it.

    `place` is the session's own data folder, and `shared` is the one that all sessions use.
    """

    def __init__(self, folder: Folder, journal: Journal, copies: Copies, place: Path, shared: Path) -> None:
        self.effect_index = EffectIndex(in_memory=journal.in_memory)
        self.undo_handlers: dict[str, UndoHandler] = {}
        self.tracker = Tracker(folder, journal, self.effect_index, copies, place=place, shared=shared)
        self.origins = Origins(folder, self.effect_index, copies)
        self._folder = folder
        self._journal = journal
        self._copies = copies
        self._lock = place / "undo.lock"
        self._generation = copies.generation
        copies.holds.holder = place.name
        journal.watch(self.effect_index.apply)
        journal.watch(partial(statuses.hold_copies, copies))

    async def assessed(self, intent: Intent) -> Intent:
        """A command's intent with what undo does not cover. This waits for the first capture."""
        if not intent.is_command:
            return intent
        gaps = await self.tracker.gaps(intent)
        await self._notice_losses()
        uncovered = self.tracker.uncovered(intent)
        return replace(intent, gaps=gaps, uncovered=uncovered, permanent=self.tracker.off or intent.permanent)

    def recording(self, call: str, turn: int, intent: Intent) -> AbstractAsyncContextManager[Recording]:
        """Save what a call will replace, let it run, and record what it did, however it ends."""
        if intent.is_command:
            return self.tracker.command(call, turn, intent)
        return self._recording_paths(call, turn, intent)

    @asynccontextmanager
    async def _recording_paths(self, call: str, turn: int, intent: Intent) -> AsyncIterator[Recording]:
        """Record a call that names what it writes, so that only those paths need to be read."""
        await self.tracker.sync()
        # A tree that is deleted or moved is not written in place, so the other names of its files stay as they are.
        overwritten = intent.writes if len(intent.writes) == 1 else [path for path, _ in intent.contents]
        links = await self.tracker.hard_links(overwritten)
        async with self.tracker.writing() as ours:
            before = await in_thread(partial(self._read, dict.fromkeys([*self._names(intent.writes), *links])))
            ours.update(name for name, _ in before)
            await self._notice_losses()
            effect = self.effect_index.next_effect
            self._journal.record(
                EffectIntended(
                    effect=effect,
                    call=call,
                    turn=turn,
                    tool=intent.tool,
                    subject=intent.subject,
                    before=before,
                    permanent=intent.permanent,
                )
            )
            recording = Recording(effect)
            try:
                yield recording
            finally:
                await finish(self._settle(self.effect_index.effects[effect], uncertain=False, values=recording.values))

    async def recover(self) -> None:
        """Record what the effects that a crash interrupted did change."""
        for effect in self.effect_index.unsettled():
            if effect.pending is None or effect.is_running_command:
                continue
            remove_leftovers(self._path(name).parent for name, _ in effect.pending)
            await self._settle(effect, uncertain=True)
        await self.tracker.recover()
        await statuses.check_copies(self.effect_index, self._copies)
        await statuses.check_found_undone(self.effect_index, self._folder.root)

    async def _settle(self, effect: Effect, *, uncertain: bool, values: tuple[Change, ...] = ()) -> None:
        """Read an effect's paths again, and record those that differ."""
        before = dict(effect.pending or ())
        try:
            after = await in_thread(partial(self._read, before))
        except StoreError:  # undo needs only the digest of what was written
            after = await in_thread(lambda: tuple((name, read_state(self._path(name), None)) for name in before))
        changes = tuple(Change(name, before[name], state) for name, state in after if state != before[name])
        self._journal.record(EffectRecorded(effect.id, changes + values, uncertain))

    def _names(self, writes: tuple[Path, ...]) -> Iterator[str]:
        """The paths that a call names, and the folders that it has to create for them."""
        named = set(writes)
        parents = [parent for path in writes if path.parent not in named for parent in missing_parents(path)]
        yield from map(self._folder.name, dict.fromkeys([*parents, *writes]))

    def _read(self, names: Iterable[str]) -> tuple[tuple[str, State], ...]:
        """The state of each path, with a copy saved of each file."""
        names = list(names)
        if not names:
            return ()
        try:
            return self._save(names)
        except StoreError as error:
            if not is_damage(error):
                raise
        return self._save(names)  # the damaged store has been replaced

    def _save(self, names: list[str]) -> tuple[tuple[str, State], ...]:
        with self._copies.batch():
            return tuple((name, read_state(self._path(name), self._copies)) for name in names)

    def _path(self, name: str) -> Path:
        return self._folder.root / name

    async def doubtful(self, request: Revert) -> dict[str, str]:
        """The paths of an undo whose changes may be the user's own, each with a line to show."""
        if request.hunk:
            return {}
        await self._catch_up()
        selection = Selection(request, self.effect_index, self._folder)
        found: dict[str, str] = {}
        for effect, entries in selection.chosen:
            changes = [entry.original for entry in entries if entry.original.path in effect.doubtful]
            for git, _ in filter(None, (in_git(change.path) for change in changes)):
                found[git] = f"{git}/ ({'; '.join(effect.refs) or 'commits, branches or staged changes'})"
            found |= {change.path: change.path for change in worth_naming(changes)}
        excepted = selection.excepted
        return {name: line for name, line in found.items() if not any(map(self._path(name).is_relative_to, excepted))}

    async def _catch_up(self) -> None:
        """Bring the ledger up to date with jobs, other processes, the disk and the store."""
        await self.tracker.sync()
        self._journal.read_new()
        await statuses.check_found_undone(self.effect_index, self._folder.root)
        await self._notice_losses()

    async def _notice_losses(self) -> None:
        """If the store has lost copies, say so, and find out which entries that concerns."""
        if self._generation != self._copies.generation:
            self._generation = self._copies.generation
            await statuses.check_copies(self.effect_index, self._copies)
            for _, _, record in self._journal.read():  # the holds may have been lost too
                statuses.hold_copies(self._copies, record)
        while self._copies.news:
            self._journal.emit(Notice(self._copies.news.pop(0), "warning"))

    async def revert(self, request: Revert, by_model: bool = False) -> Report:
        """Undo or redo. With `by_model`, the model asked for it, and so needs no telling."""
        use_reserve(private_folder(self._lock.parent))
        undoing = Undoing(
            request,
            folder=self._folder,
            journal=self._journal,
            effect_index=self.effect_index,
            copies=self._copies,
            handlers=self.undo_handlers,
            by_model=by_model,
        )
        with ExitStack() as stack:
            await asyncio.to_thread(stack.enter_context, locked(self._lock))
            await self._catch_up()
            async with self.tracker.writing() as ours:
                report = await finish(undoing.run())
                ours.update(step.path for step in report.steps if step.change)
        if not report.complete:
            await statuses.check_copies(self.effect_index, self._copies)
            await self._notice_losses()
        return report

    def clash_diff(self, report: Report, mask: Mask) -> str:
        """As `diff`, for what force would do to the paths that conflict."""
        entries = {change.path: Entry(change, change) for change in report.clashes}
        return EffectDiff(self._folder.root, self._copies, mask).text(entries, (), _MOST_IN_CLASH_DIFF)

    def diff(self, effect: Effect, mask: Mask, most: int = 200) -> str:
        """What an effect changed, for a person to read. Each file opens with a line that starts with `=`."""
        return EffectDiff(self._folder.root, self._copies, mask).text(dict(effect.entries), effect.refs, most)
