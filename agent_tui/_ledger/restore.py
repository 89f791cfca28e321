"""Planning and carrying out the reversal of one effect, without losing anything that was done since."""

import io
import os
from collections import Counter
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from agent_tui._ledger import gitdirs, merge
from agent_tui._ledger.effect_index import EffectIndex, Entry
from agent_tui._ledger.states import has_stamp, permitted, put_state
from agent_tui._ledger.states import read_own_state as read_state
from agent_tui._protocol.changes import in_git, is_cache, worth_naming
from agent_tui._protocol.effects import ABSENT, Change, RevertStep, State, StepOutcome
from agent_tui._protocol.errors import StoreError, describe
from agent_tui._store.copies import Copies
from agent_tui._system.files import missing_parents
from agent_tui._system.folder import real

_SYNCED_ONE_BY_ONE = 50


def renames(changes: list[Change]) -> dict[str, str]:
    """For each file that arrived, the one path that the same content left."""
    left = [change for change in changes if change.before.kind == "file" and change.after == ABSENT]
    came = [change for change in changes if change.after.kind == "file" and change.before == ABSENT]
    sources = {change.before.content: change.path for change in left}
    departures = Counter(change.before.content for change in left)
    arrivals = Counter(change.after.content for change in came)
    return {
        change.path: sources[change.after.content]
        for change in came
        if departures[change.after.content] == arrivals[change.after.content] == 1
    }


class Restorer:
    def __init__(
        self, root: Path, effect_index: EffectIndex, copies: Copies, force: bool, excepted: list[Path]
    ) -> None:
        self._effect_index = effect_index
        self._root = root
        self._copies = copies
        self._force = force
        self._excepted = excepted
        self._git: dict[str, gitdirs.GitDir] = {}
        self._held: dict[str, str | None] = {}
        self._unlink = self._sync = self._resuming = False

    def plan(self, effect: str, entries: list[Entry]) -> list[RevertStep]:
        """Decide each path, and save what will be overwritten. Nothing in the folder changes."""
        firsts = {entry.original.path for entry in entries if self._is_as_first_left(entry)}
        firsts |= {
            source for target, source in renames([each.original for each in entries]).items() if target in firsts
        }
        lasts = [entry.original if entry.original.path in firsts else entry.last for entry in entries]
        # Below a link or file that the effect put in a folder's place there is nothing, whatever a lookup finds.
        replaced = {last.path for last in lasts if last.before.kind == "dir" and last.after.kind != "dir"}
        self._git = gitdirs.git_dirs(self._root, lasts, self._copies)
        self._held = {name: git.objection() for name, git in self._git.items()}
        with self._copies.batch():
            steps = {last.path: self._plan_path(effect, last, replaced) for last in lasts}
            for target, source in renames(lasts).items():
                self._follow_rename(steps, target, source)
        lost = None if self._force else self._effect_index.effects[effect].lost
        for entry in entries if lost else ():
            path, after = entry.original.path, entry.original.after
            arrived = after.kind == "unsaved" or (after.kind == "file" and entry.original.before == ABSENT)
            if arrived and not entry.undone_in and steps[path].change and worth_naming([entry.original]):
                steps[path] = RevertStep(effect, path, "conflict", detail=f"it may be all that is left of {lost}")
        return [*steps.values(), *self._folders_needed(effect, steps)]

    def _folders_needed(self, effect: str, steps: dict[str, RevertStep]) -> list[RevertStep]:
        """Folders that have gone since are made by steps of their own, so that the way back removes them again."""
        arriving = (step.change for step in steps.values() if step.change and step.change.before == ABSENT)
        paths = (Path(change.path) for change in arriving if change.after != ABSENT and not in_git(change.path))
        needed: dict[str, RevertStep] = {}
        for path in {path.parent: path for path in paths}.values():
            gone = missing_parents(self._root / path)
            with suppress(OSError):
                if gone and (above := read_state(gone[0].parent, None)).kind == "dir":
                    for name in set(map(str, path.parents[: len(gone)])) - steps.keys():
                        needed[name] = RevertStep(effect, name, "restored", Change(name, ABSENT, above))
        return [needed[name] for name in sorted(needed)]

    def _is_as_first_left(self, entry: Entry) -> bool:
        """Undoing other effects can bring a path back to just how this one first left it, whatever was done since."""
        first, last = entry.original, entry.last
        if not entry.undone_in and (last.after != first.after or last.before == last.after):
            with suppress(OSError):
                return read_state(self._root / first.path, None) == first.after
        return False

    def _plan_path(self, effect: str, last: Change, replaced: set[str]) -> RevertStep:
        path, base, wanted = self._root / last.path, last.after, last.before

        def step(outcome: StepOutcome, before: State, after: State, detail: str = "") -> RevertStep:
            return RevertStep(effect, last.path, outcome, Change(last.path, before, after), detail)

        if any(path.is_relative_to(excepted) for excepted in self._excepted):
            return RevertStep(effect, last.path, "excepted")
        name, inner = in_git(last.path) or (last.path, "")
        git = self._git[name] if inner else None
        if objection := self._held.get(name):
            return RevertStep(effect, last.path, "failed", detail=objection)
        try:
            if real(path.parent) == path.parent:
                current = read_state(path, self._copies)
            elif replaced.intersection(map(str, Path(last.path).parents)):
                current = ABSENT
            else:
                return RevertStep(effect, last.path, "failed", detail="a folder above it is now a link")
            if wanted.kind == "file" and self._copies.size(wanted.content) is None and current != wanted:
                return RevertStep(effect, last.path, "failed", detail="its saved copy is missing")
            if current.kind == "unsaved":
                return RevertStep(effect, last.path, "failed", detail="no copy can be saved of what is there now")
            # Where a later effect happens to have put it back, undoing that one will need this one again.
            is_back = current == wanted and (git or not self._effect_index.left_by_later(effect, last.path, current))
            if (current == base or is_back) and not (git and git.must_stay(inner)):
                return step("restored", base, wanted)
            if git and git.must_stay(inner):
                return step("restored", current, current)
            unchanged = base.kind == "unsaved" and current.kind == "file" and has_stamp(path, base)
            if unchanged or (git and git.is_as_left(inner, current)):
                return step("restored", current, wanted)
            if current.kind != "dir" and (is_cache(last.path) or (git and git.is_scratch(inner))):
                return step("restored", current, current)  # written anew since, and of no worth to anybody
            if current.kind == "dir" and "dir" in (base.kind, wanted.kind):
                return step("restored", current, current if wanted.kind == "dir" else wanted)
            if (not git or inner == "config") and current != wanted and (merged := self._merge(current, base, wanted)):
                return step("merged", current, merged)
        except (OSError, StoreError) as error:
            return RevertStep(effect, last.path, "failed", detail=describe(error))
        if self._force:
            return step("forced", current, wanted)
        happened = "deleted" if current == ABSENT else "created again" if base == ABSENT else "changed"
        return RevertStep(effect, last.path, "conflict", detail=f"it was {happened} since")

    def _merge(self, current: State, base: State, wanted: State) -> State | None:
        if not current.kind == base.kind == wanted.kind == "file":
            return None
        mode = wanted.mode if current.mode == base.mode else current.mode
        if current.content in (base.content, wanted.content):
            return State("file", wanted.content, mode)
        if base.content == wanted.content:
            return State("file", current.content, mode)
        sizes = [self._copies.size(state.content) for state in (current, base, wanted)]
        if any(size is None or size > merge.MAX_BYTES for size in sizes):
            return None
        merged = merge.merge(*(self._copies.read(state.content) for state in (current, base, wanted)))
        return None if merged is None else State("file", self._copies.save(io.BytesIO(merged)), mode)

    def _follow_rename(self, steps: dict[str, RevertStep], target: str, source: str) -> None:
        """A moved file that was edited since goes back with its edit; one that cannot go back stays where it is."""
        leaving, arriving = steps[target], steps[source]
        if leaving.outcome in ("conflict", "forced") and arriving.outcome == "restored":
            current = read_state(self._root / target, self._copies)
            if current.kind == "file" and not os.path.lexists(self._root / source):
                steps[target] = RevertStep(leaving.effect, target, "merged", Change(target, current, ABSENT))
                steps[source] = RevertStep(leaving.effect, source, "merged", Change(source, ABSENT, current))
        elif leaving.change and not arriving.change:
            steps[target] = replace(arriving, path=target, detail=f"{source}, where it came from, was left as it is")

    def carry_out(self, steps: list[RevertStep], unlink: bool = False, resuming: bool = False) -> list[RevertStep]:
        """Apply planned steps, check each, and return what really happened.

        A command may have hard-linked one file to another, so with `unlink` nothing is written through a link.
        """
        self._unlink, self._resuming, self._sync = unlink, resuming, len(steps) <= _SYNCED_ONE_BY_ONE

        def order(step: RevertStep) -> tuple[int, int]:
            # What stands in a folder's way is cleared first, and a moved file arrives before it leaves.
            assert step.change
            before, after, depth = step.change.before, step.change.after, step.path.count("/")
            if before.kind == "dir" and after.kind not in ("dir", "absent"):
                return (3, -depth)
            return (2, -depth) if after == ABSENT else (1, depth)

        planned = sorted((step for step in steps if step.change), key=order)
        sources = renames([step.change for step in planned if step.change])
        unfinished = [step for step in steps if not step.change]
        arrivals = {source: target for target, source in sources.items()}
        done: list[RevertStep] = []
        left = {step.path for step in unfinished}
        for step in planned:
            if arrivals.get(step.path) in left:
                step = RevertStep(step.effect, step.path, "failed", detail="it could not be moved back")
            else:
                step = self._apply(step, unfinished)
            (done if step.change else unfinished).append(step)
            left |= set() if step.change else {step.path}
        if not self._sync:
            os.sync()
        return [self._finish_folder(step) for step in reversed(done)] + unfinished

    def _apply(self, step: RevertStep, unfinished: list[RevertStep]) -> RevertStep:
        assert step.change
        path, before, after = self._root / step.path, step.change.before, step.change.after
        try:
            if real(path.parent) != path.parent:
                return RevertStep(step.effect, step.path, "failed", detail="a folder above it is now a link")
            current = read_state(path, None)
            if current == after:
                return step
            half_done = current == ABSENT if before.kind != after.kind or after.kind == "link" else False
            if current != before and not (self._resuming and (half_done or current.kind == after.kind == "dir")):
                return RevertStep(step.effect, step.path, "conflict", detail="it changed just now")
            if current.kind == "dir" and after.kind != "dir" and any(path.iterdir()):
                inner = next((other for other in unfinished if other.path.startswith(step.path + "/")), None)
                if inner or after != ABSENT:
                    outcome = inner.outcome if inner else "failed"
                    return RevertStep(step.effect, step.path, outcome, detail="the folder is not empty")
                return RevertStep(step.effect, step.path, "kept", Change(step.path, current, current))
            # A folder stays writable until its files are back.
            interim = replace(after, mode=after.mode | 0o700) if after.kind == "dir" else after
            with permitted(path.parent, 0o300):
                put_state(path, current, interim, self._copies, self._unlink, self._sync)
            if read_state(path, None) != interim:
                return RevertStep(step.effect, step.path, "failed", detail="reading it back showed something else")
        except (OSError, StoreError) as error:
            return RevertStep(step.effect, step.path, "failed", detail=describe(error))
        return step

    def _finish_folder(self, step: RevertStep) -> RevertStep:
        if step.change and step.change.after.kind == "dir" and step.change.after.mode & 0o700 != 0o700:
            try:
                (self._root / step.path).chmod(step.change.after.mode)
            except OSError as error:
                return RevertStep(step.effect, step.path, "failed", detail=describe(error))
        return step
