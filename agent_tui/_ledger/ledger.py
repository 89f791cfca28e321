"""Recording effects before they happen, and taking them back."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterable, Iterator
from contextlib import ExitStack, asynccontextmanager
from functools import partial
from pathlib import Path

from agent_tui._config.home import locked, private_folder
from agent_tui._ledger.book import Book, Effect
from agent_tui._ledger.report import Report, verb
from agent_tui._ledger.restore import Restorer
from agent_tui._ledger.states import read_state
from agent_tui._protocol.commands import Revert
from agent_tui._protocol.effects import ABSENT, Change, Intent, State, Step
from agent_tui._protocol.errors import StoreError, UsageError
from agent_tui._protocol.events import EffectIntended, EffectRecorded, Reverted, Reverting
from agent_tui._store.copies import Copies
from agent_tui._store.journal import Journal
from agent_tui._workspace import diffs
from agent_tui._workspace.files import missing_parents
from agent_tui._workspace.folder import Folder, real
from agent_tui._workspace.threads import finish, in_thread


class Ledger:
    """`lock` is a file that keeps this session's changes and undos apart, across processes."""

    def __init__(self, folder: Folder, journal: Journal, copies: Copies, lock: Path) -> None:
        self.book = Book()
        self._folder = folder
        self._journal = journal
        self._copies = copies
        self._lock = lock
        journal.watch(self.book.apply)

    @asynccontextmanager
    async def recording(self, call: str, turn: int, intent: Intent) -> AsyncIterator[None]:
        """Save what a call will replace, let it run, and record what it did, however it ends."""
        before = await in_thread(partial(self._read, self._names(intent.writes)))
        effect = f"c{self.book.last_effect + 1}"
        self._journal.record(EffectIntended(effect, call, turn, intent.tool, intent.subject, before, intent.permanent))
        try:
            yield
        finally:
            await finish(self._settle(self.book.effects[effect], uncertain=False))

    async def recover(self) -> None:
        """Record what the effects that a crash interrupted did change."""
        for effect in [effect for effect in self.book.effects.values() if effect.pending is not None]:
            await self._settle(effect, uncertain=True)

    async def _settle(self, effect: Effect, uncertain: bool) -> None:
        before = dict(effect.pending or ())
        try:
            after = await in_thread(partial(self._read, before))
        except StoreError:  # undo needs only the digest of what was written
            after = await in_thread(lambda: tuple((name, read_state(self._path(name), None)) for name in before))
        changes = tuple(Change(name, before[name], state) for name, state in after if state != before[name])
        self._journal.record(EffectRecorded(effect.id, changes, uncertain))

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

    async def revert(self, request: Revert) -> Report:
        private_folder(self._lock.parent)
        with ExitStack() as stack:
            await asyncio.to_thread(stack.enter_context, locked(self._lock))
            self._journal.catch_up()
            return await finish(self._revert(request))

    async def _revert(self, request: Revert) -> Report:
        chosen = self.book.select(request)
        excepted = [self._folder.resolve(path, follow=False) for path in request.excepted]
        for text, path in zip(request.excepted, excepted, strict=True):
            if not any(self._path(name).is_relative_to(path) for effect, _ in chosen for name in effect.entries):
                raise UsageError(f"{text} is not among the files to {request.direction}, so nothing was done.")
        restorer = Restorer(self._folder.root, self._copies, request.force, excepted)
        batch = self.book.last_batch + 1
        report: list[Step] = []

        async def run(planned: list[Step], said: list[Step]) -> None:
            if any(step.change for step in planned):
                self._journal.record(Reverting(request.direction, batch, tuple(planned)))
            if steps := await in_thread(partial(restorer.carry_out, planned)) + said:
                self._journal.record(Reverted(request.direction, batch, tuple(steps)))
                report.extend(steps)

        for effect, entries in chosen:
            planned = await in_thread(partial(restorer.plan, effect.id, entries)) if entries else []
            permanent = effect.permanent if request.direction == "undo" else None
            await run(planned, [Step(effect.id, effect.subject, "permanent", detail=permanent)] if permanent else [])
        while request.direction == "undo" and report and (emptied := self._emptied_folders()):
            await run(emptied, [])
            if not all(step.outcome == "restored" for step in report[-len(emptied) :]):
                break
        return Report(request.direction, tuple(report))

    def _emptied_folders(self) -> list[Step]:
        """Folders that an earlier undo had to leave standing, and that are now empty."""
        return [
            Step(effect.id, name, "restored", Change(name, entry.last.after, ABSENT))
            for effect in self.book.effects.values()
            for name, entry in effect.entries.items()
            if entry.kept and real(path := self._path(name)) == path and path.is_dir() and not any(path.iterdir())
        ]

    def diff(self, effect: Effect, mask: Callable[[str, Path], str], most: int = 200) -> str:
        """What an effect changed, for a person to read. Each file opens with a line that starts with `=`."""
        sections = []
        for entry in list(effect.entries.values())[:most]:
            change = entry.original
            states = (change.before, change.after)
            slash = "/" if "dir" in (state.kind for state in states) else ""
            name = change.path.replace("\n", "\\n")
            sections.append(f"= {verb(change)} {name}{slash}" + (" (undone)" if entry.undone_in else ""))
            sections += [f"\\ Link to {state.content!r}" for state in states if state.kind == "link"]
            if change.before.kind == change.after.kind and change.before.mode != change.after.mode:
                sections.append(f"\\ Mode {change.before.mode:o} → {change.after.mode:o}")
            sections.append(self._hunks(change, mask))
        if len(effect.entries) > most:
            sections.append(f"= and {len(effect.entries) - most:,} more")
        return "\n".join(filter(None, sections))

    def _hunks(self, change: Change, mask: Callable[[str, Path], str]) -> str:
        states = (change.before, change.after)
        if change.before.kind == "unsaved":
            return "\\ No copy was saved"
        try:
            if any((self._copies.size(each.content) or 0) > diffs.MAX_BYTES for each in states if each.kind == "file"):
                return "\\ Too large to compare"
            before, after = (self._copies.read(each.content) if each.kind == "file" else b"" for each in states)
        except StoreError as error:
            return f"\\ Cannot be shown: {error}"
        return diffs.diff(before, after, lambda text: mask(text, self._path(change.path)))
