"""One undo or redo, from the request to its report."""

from functools import partial
from pathlib import Path
from typing import Literal

from agent_tui._ledger import hunks
from agent_tui._ledger.effect_index import HUNK_TOOL, Effect, EffectIndex, Entry
from agent_tui._ledger.plan import Plan, Planner, alters
from agent_tui._ledger.report import Report
from agent_tui._ledger.restore import Restorer
from agent_tui._ledger.selection import Chosen, Selection
from agent_tui._ledger.values import UndoHandler, turn_back
from agent_tui._protocol.commands import Hunk, Revert
from agent_tui._protocol.effects import ABSENT, Change, RevertStep
from agent_tui._protocol.events import EffectIntended, EffectRecorded, Reverted, Reverting
from agent_tui._store.copies import Copies
from agent_tui._store.journal import Journal
from agent_tui._system.files import remove_leftovers
from agent_tui._system.folder import Folder, real
from agent_tui._system.threads import in_thread


class Undoing:
    """Carries out one request, recording each plan before it touches a file. `by_model`: the model knows already."""

    def __init__(
        self,
        request: Revert,
        *,
        folder: Folder,
        journal: Journal,
        effect_index: EffectIndex,
        copies: Copies,
        handlers: dict[str, UndoHandler],
        by_model: bool,
    ) -> None:
        self._request = request
        self._folder = folder
        self._journal = journal
        self._effect_index = effect_index
        self._copies = copies
        self._handlers = handlers
        self._by_model = by_model
        self._steps: list[RevertStep] = []
        self._clashes: list[Change] = []
        self._hunks: list[str] = []

    async def run(self) -> Report:
        request = self._request
        for effect in self._effect_index.unsettled():
            if effect.interrupted and (request.hunk or effect.interrupted.direction != request.direction):
                await self._finish(effect)
        if request.hunk:
            await self._take_back_hunk(request.hunk)
        else:
            selection = Selection(request, self._effect_index, self._folder)
            await self._play_back(request.direction, selection, selection.chosen)
            # To bring a hunk back is to undo the entry that took it out.
            await self._play_back("undo", selection, selection.hunks)
        return Report(request.direction, tuple(self._steps), tuple(self._clashes), tuple(self._hunks))

    async def _plan(self, effect: Effect, entries: list[Entry]) -> Plan:
        if not entries:
            return Plan([])
        make_planner = partial(
            Planner,
            self._folder,
            effect,
            entries,
            effect_index=self._effect_index,
            copies=self._copies,
            force=self._request.force,
            excepted=[self._folder.resolve(path, follow=False) for path in self._request.excepted],
        )
        plan = await in_thread(lambda: make_planner().plan())
        self._clashes += plan.clashes
        return plan

    async def _carry_out(self, effect: Effect, plan: Plan, *, resuming: bool = False) -> list[RevertStep]:
        return await in_thread(Restorer(self._folder.root, effect, plan, self._copies, resuming=resuming).carry_out)

    async def _take_back_hunk(self, hunk: Hunk) -> None:
        """Undo one hunk, as an effect of its own in the turn that last changed the file."""
        change = await in_thread(partial(hunks.change_of, hunk, self._copies))
        index = self._effect_index
        entry = Entry(change, change)
        # The steps' label is no effect's id, or the record that tells the model would mark that effect as undone.
        draft = Effect("a hunk", call="", turn=0, tool=HUNK_TOOL, subject="", permanent=None, pending=None)
        draft.entries[change.path] = entry
        if change.before == ABSENT:  # removing the file may cost its only copy
            draft.moved_in = frozenset(path for effect in index.effects.scan() for path in effect.moved_in)
        plan = await self._plan(draft, [entry])
        before = tuple((step.path, step.change.before) for step in plan.steps if step.change and alters(step))
        if not before:
            self._steps += plan.steps
            return
        effect = index.next_effect
        subject = f"a hunk of {self._folder.shortened(change.path)}, from line {hunk.new[0] + 1}"
        turn = index.latest_turn_of(change.path)
        self._journal.record(EffectIntended(effect, call="", turn=turn, tool=HUNK_TOOL, subject=subject, before=before))
        self._steps += await self._carry_out(draft, plan)
        self._journal.record(EffectRecorded(effect, tuple(step.change for step in self._steps if step.change)))
        self._journal.record(Reverted("undo", index.last_batch, tuple(self._steps), self._by_model))

    async def _play_back(self, direction: Literal["undo", "redo"], selection: Selection, chosen: Chosen) -> None:
        """Reverse the chosen entries as one batch, and then remove the folders that an undo has emptied."""
        batch = self._batch_for([effect for effect, _ in chosen])

        async def run(effect: Effect, plan: Plan, decided: list[RevertStep]) -> list[RevertStep]:
            """Carry out a plan, and record it along with the steps whose outcome is known already."""
            if any(step.change for step in plan.steps):
                self._journal.record(Reverting(direction, batch, tuple(plan.steps)))
            steps = await self._carry_out(effect, plan) + decided
            if steps:
                self._journal.record(Reverted(direction, batch, tuple(steps), self._by_model))
            self._steps += steps
            return steps

        for effect, entries in chosen:
            if effect.tool == HUNK_TOOL and direction == "undo":
                self._hunks.append(effect.id)
            if effect.interrupted:
                finished = [step for step in await self._finish(effect) if step.change]
                self._steps += finished
                done = {step.path for step in finished}
                entries = [entry for entry in entries if entry.original.path not in done]
            plan = await self._plan(effect, [entry for entry in entries if not entry.original.is_value])
            decided = [_permanent(effect)] if selection.tells_permanent(effect) else []
            for entry in entries:
                if entry.original.is_value:
                    decided.append(await turn_back(self._handlers, effect.id, entry, self._request.force))
            await run(effect, plan, decided)
        # Removing one emptied folder can empty the one above it.
        goes_on = direction == "undo" and bool(chosen)
        while goes_on:
            steps = []
            for effect in self._effect_index.unsettled():
                steps += await run(effect, Plan(self._emptied_folders(effect)), [])
            goes_on = bool(steps) and all(step.outcome == "restored" for step in steps)

    def _batch_for(self, effects: list[Effect]) -> int:
        """The number of this undo or redo. One that was cut short goes on under its own."""
        for effect in effects:
            if effect.interrupted:
                return effect.interrupted.batch
        return self._effect_index.last_batch + 1

    async def _finish(self, effect: Effect) -> list[RevertStep]:
        """Carry out the rest of a plan that a crash cut short. A new one would not know what it had overwritten."""
        begun = effect.interrupted
        assert begun
        remove_leftovers((self._folder.root / step.path).parent for step in begun.steps)
        steps = await self._carry_out(effect, Plan(list(begun.steps)), resuming=True)
        self._journal.record(Reverted(begun.direction, begun.batch, tuple(steps)))
        return steps

    def _emptied_folders(self, effect: Effect) -> list[RevertStep]:
        """Folders that an earlier undo had to leave standing, and that are now empty."""
        return [
            RevertStep(effect.id, name, "restored", Change(name, entry.last.after, ABSENT))
            for name, entry in effect.entries.items()
            if entry.kept and _is_empty_folder(self._folder.root / name)
        ]


def _permanent(effect: Effect) -> RevertStep:
    """The step that says what of an effect cannot be undone."""
    subject_is_enough = effect.lost or effect.tool in ("shell", "job")
    call = effect.subject if subject_is_enough else f"{effect.tool} {effect.subject}"
    return RevertStep(effect.id, call, "permanent", detail=effect.permanent or "")


def _is_empty_folder(path: Path) -> bool:
    return real(path) == path and path.is_dir() and not any(path.iterdir())
