"""Carrying out a plan on the files, and checking each step by looking afterwards."""

import errno
import os
from pathlib import Path

from msgspec.structs import replace

from agent_tui._ledger.effect_index import ALREADY, Effect
from agent_tui._ledger.file_times import FileTimes
from agent_tui._ledger.path_plan import BELOW_A_LINK
from agent_tui._ledger.plan import Plan, alters, blocks, held_back
from agent_tui._ledger.renames import renames, respellings
from agent_tui._ledger.states import has_stamp, permitted, put_state, read_own_state
from agent_tui._protocol.changes import in_git
from agent_tui._protocol.effects import ABSENT, Change, RevertStep, State
from agent_tui._protocol.errors import StoreError, describe
from agent_tui._store.copies import Copies
from agent_tui._system.attributes import copy_attributes
from agent_tui._system.folder import real
from agent_tui._system.open_files import OpenFiles

_SYNCED_ONE_BY_ONE = 50
"""With more steps than this, one sync of everything at the end is quicker."""
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT)
_LINKS_NOT_REACHED = "it was changed through a hard link, and its other names are no longer linked to it"


def _order(step: RevertStep) -> tuple[int, int, bool]:
    """Sort key for steps. A moved file arrives before it leaves, and a folder is emptied before it is replaced."""
    assert step.change
    after = step.change.after
    depth = step.path.count("/")
    if step.change.before.kind == "dir" and after.kind not in ("dir", "absent"):
        return (3, -depth, False)
    if after == ABSENT:
        return (2, -depth, False)
    return (1, depth, step.path.endswith("/tables.list"))  # git's list of reftables comes after the tables


def _not_empty(step: RevertStep, current: State, inside: RevertStep | None) -> RevertStep:
    """The outcome for a folder that should go, but still holds files. `inside` is a step in it that was not done."""
    assert step.change
    if inside:
        return RevertStep(step.effect, step.path, inside.outcome, detail="the folder is not empty")
    if step.change.after != ABSENT:
        return _failed(step, "the folder is not empty")
    return RevertStep(step.effect, step.path, "kept", Change(step.path, current, current))


def _failed(step: RevertStep, why: str) -> RevertStep:
    return RevertStep(step.effect, step.path, "failed", detail=why)


def _is_half_done(change: Change, current: State) -> bool:
    """Whether a crash in the middle of this change can have left a path as it is."""
    if current == ABSENT:
        return change.before.kind != change.after.kind or change.after.kind == "link"
    return current.kind == change.after.kind == "dir"


class Restorer:
    """Applies the plan for one effect. With `resuming`, a crash has cut that plan short."""

    def __init__(self, root: Path, effect: Effect, plan: Plan, copies: Copies, *, resuming: bool = False) -> None:
        self._root = root
        self._effect = effect
        self._plan = plan
        self._copies = copies
        self._resuming = resuming
        self._sync = len(plan.steps) <= _SYNCED_ONE_BY_ONE
        self._open_files = OpenFiles()
        self._done: list[RevertStep] = []
        self._unfinished = [step for step in plan.steps if not step.change]
        self._unfinished_in: dict[str, RevertStep] = {}
        """For each folder, the first unfinished step below it."""
        self._written_through: set[int] = set()
        self._short_of_room: list[RevertStep] = []

    def carry_out(self) -> list[RevertStep]:
        """Apply the planned steps, and return what really happened."""
        planned = sorted((step for step in self._plan.steps if step.change), key=_order)
        changes = [step.change for step in planned if step.change]
        sources = renames(changes)
        # Where two names are one file, the old one has to go first, or removing it would take the restored file.
        backwards = [Change(change.path, change.after, change.before) for change in changes]
        twins = respellings(self._root, backwards)
        leaving_first = set(twins.values())
        planned.sort(key=lambda step: step.path not in leaving_first)
        self._apply_all(planned, sources)
        if self._short_of_room:  # the removals may have made some
            again = self._short_of_room
            self._short_of_room = []
            names = {step.path for step in again}
            self._unfinished = [step for step in self._unfinished if step.path not in names]
            self._apply_all(again, {})
        for group in (*self._plan.groups, {*twins, *leaving_first}):
            self._keep_whole(group)
        self._settle_times()
        if not self._sync:
            os.sync()
        return [self._finish_folder(step) for step in reversed(self._done)] + self._unfinished

    def _apply_all(self, steps: list[RevertStep], sources: dict[str, str]) -> None:
        arrivals = {source: target for target, source in sources.items()}
        left = {step.path for step in self._unfinished}
        self._unfinished_in = {}
        for step in self._unfinished:
            self._note_in_folders(step)
        for step in steps:
            is_stuck = arrivals.get(step.path) in left
            step = _failed(step, "it could not be moved back") if is_stuck else self._apply(step)
            if not step.change:
                self._unfinished.append(step)
                self._note_in_folders(step)
                left.add(step.path)
                continue
            self._done.append(step)
            if step.path in sources and alters(step):
                copy_attributes(self._root / sources[step.path], self._root / step.path)

    def _note_in_folders(self, step: RevertStep) -> None:
        folder = os.path.dirname(step.path)
        while folder not in self._unfinished_in:  # the top is its own folder, which ends this
            self._unfinished_in[folder] = step
            folder = os.path.dirname(folder)

    def _keep_whole(self, group: set[str]) -> None:
        """Where one of a group failed after all, put the others as they were."""
        blocker = next((step for step in self._unfinished if step.path in group and blocks(step)), None)
        if blocker is None:
            return
        stays = []
        for step in reversed(self._done):
            assert step.change
            if step.path not in group:
                stays.append(step)
                continue
            back = replace(step, change=Change(step.path, step.change.after, step.change.before))
            if alters(step) and (step.change.before.kind == "unsaved" or not self._apply(back).change):
                stays.append(step)
            else:
                self._unfinished.append(held_back(step, blocker))
        self._done = stays[::-1]

    def _apply(self, step: RevertStep) -> RevertStep:
        assert step.change
        path = self._root / step.path
        try:
            if real(path.parent) != path.parent:
                return _failed(step, BELOW_A_LINK)
            current = read_own_state(path, None)
            if current == step.change.after:
                return step
            if step.detail == ALREADY or not self._is_expected(step.change, current):
                return RevertStep(step.effect, step.path, "conflict", detail="it changed just now")
            if current.kind == "dir" and step.change.after.kind != "dir" and any(path.iterdir()):
                return _not_empty(step, current, self._unfinished_in.get(step.path))
            writer = self._open_files.writer(path) if self._resuming and current.kind == "file" else None
            if writer:
                return _failed(step, f"{writer} has it open for writing")
            return self._put(step, current)
        except (OSError, StoreError) as error:
            if isinstance(error, OSError) and error.errno in _NO_ROOM:
                self._short_of_room.append(step)
            return _failed(step, describe(error))

    def _is_expected(self, change: Change, current: State) -> bool:
        if current.kind == "file" and self._is_name_of_restored(change.path):
            return True
        if change.before.kind == "unsaved" and current.kind == "file":
            return has_stamp(self._root / change.path, change.before)
        return current == change.before or (self._resuming and _is_half_done(change, current))

    def _is_name_of_restored(self, name: str) -> bool:
        """Whether a file has changed because another of its names has just been restored."""
        return (self._root / name).lstat().st_ino in self._written_through

    def _put(self, step: RevertStep, current: State) -> RevertStep:
        assert step.change
        path = self._root / step.path
        after = step.change.after
        # A folder stays writable until its files are back.
        interim = replace(after, mode=after.mode | 0o700) if after.kind == "dir" else after
        # A command may have hard-linked another file to this path, and that one must not change with it.
        through_links = step.path in self._effect.linked or not self._effect.may_relink
        if step.path in self._effect.linked and current.kind == "file":
            info = path.lstat()
            self._written_through.add(info.st_ino)
            if info.st_nlink == 1:
                step = replace(step, detail=_LINKS_NOT_REACHED)
        with permitted(path.parent, 0o300):
            try:
                put_state(path, current, interim, self._copies, unlink=not through_links, sync=self._sync)
            except OSError as error:
                if error.errno not in _NO_ROOM or not self._makes_room(path, interim):
                    raise
                self._copies.check(interim.content)
                path.unlink()
                put_state(path, ABSENT, interim, self._copies, unlink=True, sync=self._sync)
        if read_own_state(path, None) != interim:
            return _failed(step, "reading it back showed something else")
        return step

    def _makes_room(self, path: Path, wanted: State) -> bool:
        """Whether a file that is to be replaced is large enough for the new one to fit, once it is gone."""
        if wanted.kind != "file" or not path.is_file():
            return False
        info = path.lstat()
        return info.st_nlink == 1 and info.st_blocks * 512 >= (self._copies.size(wanted.content) or 0)

    def _settle_times(self) -> None:
        times = FileTimes(self._root)
        for step in self._done:
            assert step.change
            is_written = step.change.after.kind == "file" and step.change.after.content != step.change.before.content
            if is_written and alters(step) and not in_git(step.path):
                times.settle(step.path)

    def _finish_folder(self, step: RevertStep) -> RevertStep:
        """Give a folder that was kept writable its real mode."""
        if step.change and step.change.after.kind == "dir" and step.change.after.mode & 0o700 != 0o700:
            try:
                (self._root / step.path).chmod(step.change.after.mode)
            except OSError as error:
                return _failed(step, describe(error))
        return step
