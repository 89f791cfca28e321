"""Recording effects before they happen, and taking them back."""

import asyncio
from collections.abc import AsyncIterator, Iterable, Iterator
from contextlib import AbstractAsyncContextManager, ExitStack, asynccontextmanager
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from agent_tui._config.home import locked, private_folder
from agent_tui._ledger import hunks
from agent_tui._ledger.effect_diff import EffectDiff, Mask
from agent_tui._ledger.effect_index import HUNK_TOOL, Effect, EffectIndex, Entry
from agent_tui._ledger.origins import Origins
from agent_tui._ledger.report import Report
from agent_tui._ledger.restore import Restorer
from agent_tui._ledger.selection import Chosen, Selection
from agent_tui._ledger.states import read_state
from agent_tui._ledger.tracker import Recording, Tracker
from agent_tui._ledger.values import UndoHandler, turn_back
from agent_tui._protocol.changes import in_git, worth_naming
from agent_tui._protocol.commands import Hunk, Revert
from agent_tui._protocol.effects import ABSENT, Change, Intent, RevertStep, State
from agent_tui._protocol.errors import StoreError
from agent_tui._protocol.events import EffectIntended, EffectRecorded, Reverted, Reverting
from agent_tui._store.copies import Copies
from agent_tui._store.journal import Journal
from agent_tui._system.files import missing_parents, remove_leftovers
from agent_tui._system.folder import Folder, real
from agent_tui._system.threads import finish, in_thread

_MOST_IN_NET_DIFF = 1000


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
        journal.watch(self.effect_index.apply)

    async def assessed(self, intent: Intent) -> Intent:
        """A command's intent with what undo does not cover. This waits for the first capture."""
        if not intent.is_command:
            return intent
        gaps = await self.tracker.gaps(intent)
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
        links = await self.tracker.hard_links(intent.writes[0]) if len(intent.writes) == 1 else []
        async with self.tracker.writing() as ours:
            before = await in_thread(partial(self._read, dict.fromkeys([*self._names(intent.writes), *links])))
            ours.update(name for name, _ in before)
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
            if effect.pending is None or effect.tool == "shell" or effect.watched:
                continue  # commands are the tracker's
            remove_leftovers(self._path(name).parent for name, _ in effect.pending)
            await self._settle(effect, uncertain=True)
        await self.tracker.recover()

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
        with self._copies.batch():
            return tuple((name, read_state(self._path(name), self._copies)) for name in names)

    def _path(self, name: str) -> Path:
        return self._folder.root / name

    async def uncertain(self, request: Revert) -> list[str]:
        """The paths of an undo whose changes may be the user's own."""
        if request.hunk:
            return []
        await self.tracker.sync()
        self._journal.read_new()
        selection = Selection(request, self.effect_index, self._folder)
        excepted = selection.excepted
        found: dict[str, str] = {}
        for effect, entries in selection.chosen:
            if not effect.uncertain:
                continue
            changes = [entry.original for entry in entries]
            for git, _ in filter(None, (in_git(change.path) for change in changes)):
                found[git] = f"{git}/ ({'; '.join(effect.refs) or 'commits, branches or staged changes'})"
            found |= {change.path: change.path for change in worth_naming(changes)}
        return [line for name, line in found.items() if not any(map(self._path(name).is_relative_to, excepted))]

    async def revert(self, request: Revert, by_model: bool = False) -> Report:
        """Undo or redo. With `by_model`, the model asked for it, and so needs no telling."""
        private_folder(self._lock.parent)
        with ExitStack() as stack:
            await asyncio.to_thread(stack.enter_context, locked(self._lock))
            await self.tracker.sync()
            self._journal.read_new()
            async with self.tracker.writing() as ours:
                report = await finish(self._revert(request, by_model))
                ours.update(step.path for step in report.steps if step.change)
            return report

    def _restorer(self, request: Revert) -> Restorer:
        excepted = [self._folder.resolve(path, follow=False) for path in request.excepted]
        return Restorer(self._folder.root, self.effect_index, self._copies, force=request.force, excepted=excepted)

    async def _revert(self, request: Revert, by_model: bool) -> Report:
        restorer = self._restorer(request)
        for effect in self.effect_index.unsettled():
            if effect.interrupted and (request.hunk or effect.interrupted.direction != request.direction):
                await self._finish(effect, restorer)
        if request.hunk:
            return await self._take_back_hunk(request.hunk, restorer)
        selection = Selection(request, self.effect_index, self._folder)
        steps = await self._play_back(request, selection, selection.chosen, by_model=by_model)
        # To bring a hunk back is to undo the entry that took it out.
        steps += await self._play_back(
            replace(request, direction="undo"), selection, selection.hunks, by_model=by_model
        )
        return Report(request.direction, tuple(steps))

    async def _take_back_hunk(self, hunk: Hunk, restorer: Restorer) -> Report:
        """Undo one hunk, as an effect of its own in the turn that last changed the file."""
        change = await in_thread(partial(hunks.change_of, hunk, self._copies))
        effect = self.effect_index.next_effect
        steps = await in_thread(partial(restorer.plan, effect, [Entry(change, change)]))
        before = tuple((step.path, step.change.before) for step in steps if step.change)
        if not before:
            return Report("undo", tuple(steps))
        turn = self.effect_index.latest_turn_of(change.path)
        subject = f"a hunk of {change.path}, at line {hunk.new[0] + 1}"
        self._journal.record(EffectIntended(effect, call="", turn=turn, tool=HUNK_TOOL, subject=subject, before=before))
        steps = await in_thread(partial(restorer.carry_out, steps))
        await self._settle(self.effect_index.effects[effect], uncertain=False)
        # This record tells the model. Under the new effect's id, it would mark that effect as undone.
        told = tuple(replace(step, effect="a hunk") for step in steps)
        self._journal.record(Reverted("undo", self.effect_index.last_batch, told))
        return Report("undo", told)

    async def _play_back(
        self, request: Revert, selection: Selection, chosen: Chosen, *, by_model: bool
    ) -> list[RevertStep]:
        restorer = self._restorer(request)
        effects = [effect for effect, _ in chosen]
        batch = self._batch_for(effects)
        report: list[RevertStep] = []

        async def run(planned: list[RevertStep], decided: list[RevertStep], *, unlink: bool = False) -> None:
            """Carry out the planned steps, and record them along with those whose outcome is known already."""
            if any(step.change for step in planned):
                self._journal.record(Reverting(request.direction, batch, tuple(planned)))
            steps = await in_thread(partial(restorer.carry_out, planned, unlink=unlink)) + decided
            if steps:
                self._journal.record(Reverted(request.direction, batch, tuple(steps), by_model))
                report.extend(steps)

        for effect, entries in chosen:
            if effect.interrupted:
                finished = [step for step in await self._finish(effect, restorer) if step.change]
                report.extend(finished)
                done = {step.path for step in finished}
                entries = [entry for entry in entries if entry.original.path not in done]
            files = [entry for entry in entries if not entry.original.is_value]
            planned = await in_thread(partial(restorer.plan, effect.id, files)) if files else []
            decided = [_permanent(effect)] if selection.tells_permanent(effect) else []
            for entry in entries:
                if entry.original.is_value:
                    decided.append(await turn_back(self.undo_handlers, effect.id, entry, request.force))
            await run(planned, decided, unlink=effect.may_relink)
        # Removing one emptied folder can empty the one above it.
        while request.direction == "undo" and report:
            emptied = self._emptied_folders()
            if not emptied:
                break
            await run(emptied, [])
            if not all(step.outcome == "restored" for step in report[-len(emptied) :]):
                break
        return report

    def _batch_for(self, effects: list[Effect]) -> int:
        """The number of this undo or redo. One that was cut short goes on under its own."""
        for effect in effects:
            if effect.interrupted:
                return effect.interrupted.batch
        return self.effect_index.last_batch + 1

    async def _finish(self, effect: Effect, restorer: Restorer) -> list[RevertStep]:
        """Carry out the rest of a plan that a crash cut short. A new one would not know what it had overwritten."""
        plan = effect.interrupted
        assert plan
        remove_leftovers(self._path(step.path).parent for step in plan.steps)
        steps = await in_thread(partial(restorer.carry_out, list(plan.steps), unlink=effect.may_relink, resuming=True))
        self._journal.record(Reverted(plan.direction, plan.batch, tuple(steps)))
        return steps

    def _emptied_folders(self) -> list[RevertStep]:
        """Folders that an earlier undo had to leave standing, and that are now empty."""
        steps = []
        for effect in self.effect_index.unsettled():
            for name, entry in effect.entries.items():
                if entry.kept and _is_empty_folder(self._path(name)):
                    steps.append(RevertStep(effect.id, name, "restored", Change(name, entry.last.after, ABSENT)))
        return steps

    def diff(self, effect: Effect, mask: Mask, most: int = 200) -> str:
        """What an effect changed, for a person to read. Each file opens with a line that starts with `=`."""
        return EffectDiff(self._folder.root, self._copies, mask).text(dict(effect.entries), effect.refs, most)

    def net_diff(self, mask: Mask) -> str:
        """As `diff`, for all that the session's changes still amount to."""
        applied = (effect for effect in self.effect_index.effects.scan() if effect.status == "applied")
        refs = [line for effect in applied for line in effect.refs]
        entries = {change.path: Entry(change, change) for change in self.effect_index.net_changes()}
        return EffectDiff(self._folder.root, self._copies, mask).text(entries, refs, _MOST_IN_NET_DIFF)


def _permanent(effect: Effect) -> RevertStep:
    """The step that says what of an effect cannot be undone."""
    subject_is_enough = effect.lost or effect.tool in ("shell", "job")
    call = effect.subject if subject_is_enough else f"{effect.tool} {effect.subject}"
    return RevertStep(effect.id, call, "permanent", detail=effect.permanent or "")


def _is_empty_folder(path: Path) -> bool:
    return real(path) == path and path.is_dir() and not any(path.iterdir())
