"""Recording effects before they happen, and taking them back."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterable, Iterator
from contextlib import AbstractAsyncContextManager, ExitStack, asynccontextmanager
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from agent_tui._config.home import locked, private_folder
from agent_tui._ledger.effect_index import Effect, EffectIndex, Entry
from agent_tui._ledger.report import Report
from agent_tui._ledger.restore import Restorer
from agent_tui._ledger.states import read_state
from agent_tui._ledger.tracker import Recording, Tracker
from agent_tui._ledger.values import UndoHandler, turn_back
from agent_tui._protocol.changes import in_git, is_cache, verb, worth_naming
from agent_tui._protocol.commands import Revert
from agent_tui._protocol.effects import ABSENT, Change, Intent, RevertStep, State
from agent_tui._protocol.errors import StoreError, UsageError
from agent_tui._protocol.events import EffectIntended, EffectRecorded, Reverted, Reverting
from agent_tui._store.copies import Copies
from agent_tui._store.journal import Journal
from agent_tui._system import diffs
from agent_tui._system.files import missing_parents, remove_leftovers
from agent_tui._system.folder import Folder, real
from agent_tui._system.threads import finish, in_thread


class Ledger:
    """`place` is the session's own folder, and `shared` is where sessions meet."""

    def __init__(self, folder: Folder, journal: Journal, copies: Copies, place: Path, shared: Path) -> None:
        self.effect_index = EffectIndex(in_memory=journal.in_memory)
        self.undo_handlers: dict[str, UndoHandler] = {}
        self.tracker = Tracker(folder, journal, self.effect_index, copies, place, shared)
        self._folder = folder
        self._journal = journal
        self._copies = copies
        self._lock = place / "undo.lock"
        journal.watch(self.effect_index.apply)

    async def assessed(self, intent: Intent) -> Intent:
        """A command's intent with what undo does not cover. This waits for the first capture."""
        if not intent.is_command:
            return intent
        gaps = await self.tracker.gaps()
        return replace(intent, gaps=gaps, permanent=self.tracker.off or intent.permanent)

    def recording(self, call: str, turn: int, intent: Intent) -> AbstractAsyncContextManager[Recording]:
        """Save what a call will replace, let it run, and record what it did, however it ends."""
        return (self.tracker.command if intent.is_command else self._recording_paths)(call, turn, intent)

    @asynccontextmanager
    async def _recording_paths(self, call: str, turn: int, intent: Intent) -> AsyncIterator[Recording]:
        await self.tracker.sync()
        links = await self.tracker.hard_links(intent.writes[0]) if len(intent.writes) == 1 else []
        async with self.tracker.writing() as ours:
            before = await in_thread(partial(self._read, dict.fromkeys([*self._names(intent.writes), *links])))
            ours.update(name for name, _ in before)
            effect = self.effect_index.next_effect
            self._journal.record(
                EffectIntended(effect, call, turn, intent.tool, intent.subject, before, intent.permanent)
            )
            recording = Recording(effect)
            try:
                with self.tracker.neighbours.changing():
                    yield recording
            finally:
                await finish(self._settle(self.effect_index.effects[effect], False, recording.values))

    async def recover(self) -> None:
        """Record what the effects that a crash interrupted did change."""
        for effect in [
            each
            for each in self.effect_index.unsettled()
            if each.pending is not None and each.tool != "shell" and not each.watched
        ]:
            remove_leftovers(self._path(name).parent for name, _ in effect.pending or ())
            await self._settle(effect, uncertain=True)
        await self.tracker.recover()

    async def _settle(self, effect: Effect, uncertain: bool, values: tuple[Change, ...] = ()) -> None:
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
        if not (names := list(names)):
            return ()
        with self._copies.batch():
            return tuple((name, read_state(self._path(name), self._copies)) for name in names)

    def _path(self, name: str) -> Path:
        return self._folder.root / name

    async def uncertain(self, request: Revert) -> list[str]:
        """The paths of an undo whose changes may be the user's own."""
        await self.tracker.sync()
        self._journal.read_new()
        excepted = [self._folder.resolve(path, follow=False) for path in request.excepted]
        found: dict[str, str] = {}
        for effect, entries in self.effect_index.select(request):
            changes = [entry.original for entry in entries if effect.uncertain]
            for git, _ in filter(None, (in_git(change.path) for change in changes)):
                found[git] = f"{git}/ ({'; '.join(effect.refs) or 'commits, branches or staged changes'})"
            found |= {change.path: change.path for change in worth_naming(changes)}
        return [line for name, line in found.items() if not any(map(self._path(name).is_relative_to, excepted))]

    async def revert(self, request: Revert, by_model: bool = False) -> Report:
        """`by_model` is for an undo of which the model needs no telling."""
        private_folder(self._lock.parent)
        with ExitStack() as stack:
            await asyncio.to_thread(stack.enter_context, locked(self._lock))
            await self.tracker.sync()
            self._journal.read_new()
            stack.enter_context(self.tracker.neighbours.changing())
            async with self.tracker.writing() as ours:
                report = await finish(self._revert(request, by_model))
                ours.update(step.path for step in report.steps if step.change)
            return report

    async def _revert(self, request: Revert, by_model: bool) -> Report:
        excepted = [self._folder.resolve(path, follow=False) for path in request.excepted]
        restorer = Restorer(self._folder.root, self.effect_index, self._copies, request.force, excepted)
        for effect in self.effect_index.unsettled():
            if effect.interrupted and effect.interrupted.direction != request.direction:
                await self._finish(effect, restorer)
        chosen = self.effect_index.select(request)
        named = {
            place for effect, _ in chosen if excepted for name in effect.entries for place in self._and_above(name)
        }
        for text, path in zip(request.excepted, excepted, strict=True):
            if path not in named:
                raise UsageError(f"{text} is not among the files to {request.direction}, so nothing was done.")
        batch = next(
            (each.interrupted.batch for each, _ in chosen if each.interrupted), self.effect_index.last_batch + 1
        )
        report: list[RevertStep] = []

        async def run(planned: list[RevertStep], said: list[RevertStep], unlink: bool = False) -> None:
            if any(step.change for step in planned):
                self._journal.record(Reverting(request.direction, batch, tuple(planned)))
            if steps := await in_thread(partial(restorer.carry_out, planned, unlink)) + said:
                self._journal.record(Reverted(request.direction, batch, tuple(steps), by_model))
                report.extend(steps)

        for effect, entries in chosen:
            if effect.interrupted:
                report += (finished := [step for step in await self._finish(effect, restorer) if step.change])
                done = {step.path for step in finished}
                entries = [entry for entry in entries if entry.original.path not in done]
            files = [entry for entry in entries if not entry.original.is_value]
            planned = await in_thread(partial(restorer.plan, effect.id, files)) if files else []
            permanent = effect.permanent if request.direction == "undo" else None
            call = (
                effect.subject if effect.lost or effect.tool in ("shell", "job") else f"{effect.tool} {effect.subject}"
            )
            said = [RevertStep(effect.id, call, "permanent", detail=permanent)] if permanent else []
            for entry in (entry for entry in entries if entry.original.is_value):
                said.append(await turn_back(self.undo_handlers, effect.id, entry, request.force))
            await run(planned, said, effect.may_relink)
        while request.direction == "undo" and report and (emptied := self._emptied_folders()):
            await run(emptied, [])
            if not all(step.outcome == "restored" for step in report[-len(emptied) :]):
                break
        return Report(request.direction, tuple(report))

    def _and_above(self, name: str) -> tuple[Path, ...]:
        return self._path(name), *self._path(name).parents

    async def _finish(self, effect: Effect, restorer: Restorer) -> list[RevertStep]:
        """Carry out the rest of a plan that a crash cut short. A new one would not know what it had overwritten."""
        plan = effect.interrupted
        assert plan
        remove_leftovers(self._path(step.path).parent for step in plan.steps)
        steps = await in_thread(partial(restorer.carry_out, list(plan.steps), effect.may_relink, resuming=True))
        self._journal.record(Reverted(plan.direction, plan.batch, tuple(steps)))
        return steps

    def _emptied_folders(self) -> list[RevertStep]:
        """Folders that an earlier undo had to leave standing, and that are now empty."""
        return [
            RevertStep(effect.id, name, "restored", Change(name, entry.last.after, ABSENT))
            for effect in self.effect_index.unsettled()
            for name, entry in effect.entries.items()
            if entry.kept and real(path := self._path(name)) == path and path.is_dir() and not any(path.iterdir())
        ]

    def diff(self, effect: Effect, mask: Callable[[str, Path], str], most: int = 200) -> str:
        """What an effect changed, for a person to read. Each file opens with a line that starts with `=`."""
        return self._diff(dict(effect.entries), effect.refs, mask, most)

    def net_diff(self, mask: Callable[[str, Path], str]) -> str:
        refs = [
            line for effect in self.effect_index.effects.scan() if effect.status == "applied" for line in effect.refs
        ]
        return self._diff({each.path: Entry(each, each) for each in self.effect_index.net_changes()}, refs, mask, 1000)

    def _diff(self, every: dict[str, Entry], refs: Iterable[str], mask: Callable[[str, Path], str], most: int) -> str:
        sections = [f"\\ git: {line}" for line in refs]
        entries = [entry for name, entry in every.items() if not in_git(name)]
        for entry in sorted(entries, key=lambda entry: is_cache(entry.original.path))[:most]:
            change = entry.original
            states = (change.before, change.after)
            slash = "/" if "dir" in (state.kind for state in states) else ""
            name = change.path.replace("\n", "\\n")
            sections.append(f"= {verb(change)} {name}{slash}" + (" (undone)" if entry.undone_in else ""))
            sections += [f"\\ Link to {state.content!r}" for state in states if state.kind == "link"]
            if change.before.kind == change.after.kind and change.before.mode != change.after.mode:
                sections.append(f"\\ Mode {change.before.mode:o} → {change.after.mode:o}")
            sections.append(self._hunks(change, mask))
        if len(entries) > most:
            sections.append(f"= and {len(entries) - most:,} more")
        if inside_git := len(every) - len(entries):
            sections.append(f"= and {inside_git:,} of git's own files")
        return "\n".join(filter(None, sections))

    def _hunks(self, change: Change, mask: Callable[[str, Path], str]) -> str:
        states = (change.before, change.after)
        if "unsaved" in (change.before.kind, change.after.kind):
            return "\\ No copy was saved"
        if change.is_value:
            before, after = (each.content.encode(errors="replace") + b"\n" * bool(each.content) for each in states)
            return diffs.diff(before, after, lambda text: mask(text, self._path(change.path)))
        try:
            if any((self._copies.size(each.content) or 0) > diffs.MAX_BYTES for each in states if each.kind == "file"):
                return "\\ Too large to compare"
            before, after = (self._copies.read(each.content) if each.kind == "file" else b"" for each in states)
        except StoreError as error:
            return f"\\ Cannot be shown: {error}"
        return diffs.diff(before, after, lambda text: mask(text, self._path(change.path)))
