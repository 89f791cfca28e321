"""Planning and carrying out the reversal of one effect, without losing anything that was done since."""

import io
import os
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from agent_tui._ledger import gitdirs, merge
from agent_tui._ledger.effect_index import EffectIndex, Entry
from agent_tui._ledger.renames import renames
from agent_tui._ledger.states import has_stamp, permitted, put_state
from agent_tui._ledger.states import read_own_state as read_state
from agent_tui._protocol.changes import in_git, is_cache, worth_naming
from agent_tui._protocol.effects import ABSENT, Change, RevertStep, State, StepOutcome
from agent_tui._protocol.errors import StoreError, describe
from agent_tui._store.copies import Copies
from agent_tui._system.files import missing_parents
from agent_tui._system.folder import real

_SYNCED_ONE_BY_ONE = 50
"""With more steps than this, one sync of everything at the end is quicker."""


def _order(step: RevertStep) -> tuple[int, int]:
    """Sort key for steps. A moved file arrives before it leaves, and a folder is emptied before it is replaced."""
    assert step.change
    after = step.change.after
    depth = step.path.count("/")
    if step.change.before.kind == "dir" and after.kind not in ("dir", "absent"):
        return (3, -depth)
    return (2, -depth) if after == ABSENT else (1, depth)


def _conflict(effect: str, last: Change, current: State) -> RevertStep:
    if current == ABSENT:
        happened = "deleted"
    elif last.after == ABSENT:
        happened = "created again"
    else:
        happened = "changed"
    return RevertStep(effect, last.path, "conflict", detail=f"it was {happened} since")


def _not_empty(step: RevertStep, current: State, unfinished: list[RevertStep]) -> RevertStep:
    """The outcome for a folder that should go, but still holds files."""
    assert step.change
    for other in unfinished:
        if other.path.startswith(step.path + "/"):
            return RevertStep(step.effect, step.path, other.outcome, detail="the folder is not empty")
    if step.change.after != ABSENT:
        return RevertStep(step.effect, step.path, "failed", detail="the folder is not empty")
    return RevertStep(step.effect, step.path, "kept", Change(step.path, current, current))


def _is_half_done(change: Change, current: State) -> bool:
    """Whether a crash in the middle of this change can have left a path as it is."""
    if current == ABSENT:
        return change.before.kind != change.after.kind or change.after.kind == "link"
    return current.kind == change.after.kind == "dir"


class Restorer:
    """Works on the files for one undo or redo: first `plan`, then `carry_out`, an effect at a time."""

    def __init__(
        self, root: Path, effect_index: EffectIndex, copies: Copies, *, force: bool, excepted: list[Path]
    ) -> None:
        self._effect_index = effect_index
        self._root = root
        self._copies = copies
        self._force = force
        self._excepted = excepted
        self._git: dict[str, gitdirs.GitDir] = {}
        self._objections: dict[str, str | None] = {}
        """For each git folder, why it has to be left alone."""
        self._unlink = False
        self._sync = False
        self._resuming = False

    def plan(self, effect: str, entries: list[Entry]) -> list[RevertStep]:
        """Decide each path, and save what will be overwritten. Nothing in the folder changes."""
        firsts = {entry.original.path for entry in entries if self._is_as_first_left(entry)}
        moved = renames([entry.original for entry in entries])
        firsts |= {source for target, source in moved.items() if target in firsts}
        lasts = [entry.original if entry.original.path in firsts else entry.last for entry in entries]
        # Below a link or file that the effect put in a folder's place there is nothing, whatever a lookup finds.
        replaced = {last.path for last in lasts if last.before.kind == "dir" and last.after.kind != "dir"}
        self._git = gitdirs.git_dirs(self._root, lasts, self._copies)
        self._objections = {name: git.objection() for name, git in self._git.items()}
        with self._copies.batch():
            steps = {last.path: self._plan_path(effect, last, replaced) for last in lasts}
            for target, source in renames(lasts).items():
                self._follow_rename(steps, target, source)
        if not self._force:
            self._keep_remains(effect, entries, steps)
        return [*steps.values(), *self._folders_needed(effect, steps)]

    def _keep_remains(self, effect: str, entries: list[Entry], steps: dict[str, RevertStep]) -> None:
        """Where an effect destroyed a file that has no copy, leave the files that it made (`gzip big.sql`)."""
        known = self._effect_index.effects.get(effect)
        lost = known.lost if known else None
        if not lost:
            return
        for entry in entries:
            change = entry.original
            arrived = change.after.kind == "unsaved" or (change.after.kind == "file" and change.before == ABSENT)
            if arrived and not entry.undone_in and steps[change.path].change and worth_naming([change]):
                detail = f"it may be all that is left of {lost}"
                steps[change.path] = RevertStep(effect, change.path, "conflict", detail=detail)

    def _folders_needed(self, effect: str, steps: dict[str, RevertStep]) -> list[RevertStep]:
        """Folders that have gone since are made by steps of their own, so that the way back removes them again."""
        arriving = (step.change for step in steps.values() if step.change and step.change.before == ABSENT)
        paths = (Path(change.path) for change in arriving if change.after != ABSENT and not in_git(change.path))
        needed: dict[str, RevertStep] = {}
        one_for_each_folder = {path.parent: path for path in paths}.values()
        for path in one_for_each_folder:
            gone = missing_parents(self._root / path)
            if not gone:
                continue
            with suppress(OSError):
                above = read_state(gone[0].parent, None)  # the new folders take its mode
                if above.kind == "dir":
                    for name in set(map(str, path.parents[: len(gone)])) - steps.keys():
                        needed[name] = RevertStep(effect, name, "restored", Change(name, ABSENT, above))
        return [needed[name] for name in sorted(needed)]

    def _is_as_first_left(self, entry: Entry) -> bool:
        """Whether a path is just as this effect first left it, as it can be again once other effects are undone."""
        first = entry.original
        last = entry.last
        if not entry.undone_in and (last.after != first.after or last.before == last.after):
            with suppress(OSError):
                return read_state(self._root / first.path, None) == first.after
        return False

    def _plan_path(self, effect: str, last: Change, replaced: set[str]) -> RevertStep:
        """Decide how to play `last` backwards, given what is at its path now."""
        path = self._root / last.path
        base = last.after
        wanted = last.before

        def step(outcome: StepOutcome, before: State, after: State, detail: str = "") -> RevertStep:
            return RevertStep(effect, last.path, outcome, Change(last.path, before, after), detail)

        if any(path.is_relative_to(excepted) for excepted in self._excepted):
            return RevertStep(effect, last.path, "excepted")
        name, inner = in_git(last.path) or (last.path, "")
        git = self._git[name] if inner else None
        if objection := self._objections.get(name):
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
            if git and git.must_stay(inner):
                return step("restored", current, current)
            if current == base or is_back:
                return step("restored", base, wanted)
            unchanged = base.kind == "unsaved" and current.kind == "file" and has_stamp(path, base)
            if unchanged or (git and git.is_as_left(inner, current)):
                return step("restored", current, wanted)
            if current.kind != "dir" and (is_cache(last.path) or (git and git.is_scratch(inner))):
                return step("restored", current, current)  # written anew since, and of no worth to anybody
            if current.kind == "dir" and "dir" in (base.kind, wanted.kind):
                return step("restored", current, current if wanted.kind == "dir" else wanted)
            may_merge = (not git or inner == "config") and current != wanted
            merged = self._merge(current, base, wanted) if may_merge else None
            if merged:
                return step("merged", current, merged)
        except (OSError, StoreError) as error:
            return RevertStep(effect, last.path, "failed", detail=describe(error))
        if self._force:
            return step("forced", current, wanted)
        return _conflict(effect, last, current)

    def _merge(self, current: State, base: State, wanted: State) -> State | None:
        """The state that has both the reversal and the later edit, or None where they clash."""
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
        leaving = steps[target]
        arriving = steps[source]
        if leaving.outcome in ("conflict", "forced") and arriving.outcome == "restored":
            current = read_state(self._root / target, self._copies)
            if current.kind == "file" and not os.path.lexists(self._root / source):
                steps[target] = RevertStep(leaving.effect, target, "merged", Change(target, current, ABSENT))
                steps[source] = RevertStep(leaving.effect, source, "merged", Change(source, ABSENT, current))
        elif leaving.change and not arriving.change:
            steps[target] = replace(arriving, path=target, detail=f"{source}, where it came from, was left as it is")

    def carry_out(self, steps: list[RevertStep], *, unlink: bool = False, resuming: bool = False) -> list[RevertStep]:
        """Apply planned steps, check each, and return what really happened.

        A command may have hard-linked one file to another, so with `unlink` nothing is written through a link.
        """
        self._unlink = unlink
        self._resuming = resuming
        self._sync = len(steps) <= _SYNCED_ONE_BY_ONE
        planned = sorted((step for step in steps if step.change), key=_order)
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
            if step.change:
                done.append(step)
            else:
                unfinished.append(step)
                left.add(step.path)
        if not self._sync:
            os.sync()
        return [self._finish_folder(step) for step in reversed(done)] + unfinished

    def _apply(self, step: RevertStep, unfinished: list[RevertStep]) -> RevertStep:
        assert step.change
        path = self._root / step.path
        after = step.change.after
        try:
            if real(path.parent) != path.parent:
                return RevertStep(step.effect, step.path, "failed", detail="a folder above it is now a link")
            current = read_state(path, None)
            if current == after:
                return step
            if current != step.change.before and not (self._resuming and _is_half_done(step.change, current)):
                return RevertStep(step.effect, step.path, "conflict", detail="it changed just now")
            if current.kind == "dir" and after.kind != "dir" and any(path.iterdir()):
                return _not_empty(step, current, unfinished)
            # A folder stays writable until its files are back.
            interim = replace(after, mode=after.mode | 0o700) if after.kind == "dir" else after
            with permitted(path.parent, 0o300):
                put_state(path, current, interim, self._copies, unlink=self._unlink, sync=self._sync)
            if read_state(path, None) != interim:
                return RevertStep(step.effect, step.path, "failed", detail="reading it back showed something else")
        except (OSError, StoreError) as error:
            return RevertStep(step.effect, step.path, "failed", detail=describe(error))
        return step

    def _finish_folder(self, step: RevertStep) -> RevertStep:
        """Give a folder that was kept writable its real mode."""
        if step.change and step.change.after.kind == "dir" and step.change.after.mode & 0o700 != 0o700:
            try:
                (self._root / step.path).chmod(step.change.after.mode)
            except OSError as error:
                return RevertStep(step.effect, step.path, "failed", detail=describe(error))
        return step
