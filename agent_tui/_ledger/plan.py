"""Planning the reversal of one effect: each path, and then the paths that can only go back together."""

import os
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from msgspec.structs import replace

from agent_tui._ledger import databases, gitdirs
from agent_tui._ledger.effect_index import ALREADY, NOT_DONE, Effect, EffectIndex, Entry
from agent_tui._ledger.path_plan import PathPlanner
from agent_tui._ledger.renames import renames
from agent_tui._ledger.repository import Repository
from agent_tui._ledger.states import read_own_state
from agent_tui._protocol.changes import in_git, is_cache, worth_naming
from agent_tui._protocol.effects import ABSENT, Change, RevertStep, StepOutcome
from agent_tui._protocol.errors import StoreError, describe
from agent_tui._protocol.generated import generated
from agent_tui._store.copies import Copies
from agent_tui._system.files import missing_parents
from agent_tui._system.folder import Folder
from agent_tui._system.open_files import OpenFiles


@dataclass
class Plan:
    """The steps for one effect. Those with a change are yet to be carried out."""

    steps: list[RevertStep]
    groups: list[set[str]] = field(default_factory=list)
    """Paths of which either all go back or none."""
    clashes: list[Change] = field(default_factory=list)
    """What force would do to the paths that conflict."""


def alters(step: RevertStep) -> bool:
    """Whether a step makes a difference on disk."""
    return step.change is not None and step.change.before != step.change.after and step.detail != ALREADY


def blocks(step: RevertStep) -> bool:
    """Whether a step that did not work holds back the others of its group. What a tool can make again does not."""
    is_expendable = not in_git(step.path) and generated(step.path) is not None
    is_expendable = is_expendable and databases.main_name(step.path) == step.path
    return step.outcome in NOT_DONE and not is_expendable


def held_back(step: RevertStep, blocker: RevertStep) -> RevertStep:
    """The outcome of a step whose group cannot go back."""
    why = blocker.detail if in_git(blocker.path) else f"it can only go back together with {blocker.path}"
    return RevertStep(step.effect, step.path, "failed", detail=why)


def _redo_brought_more(entry: Entry) -> bool:
    """Whether a redo brought back an edit that a forced undo had overwritten. It takes force to do that again."""
    first = entry.original
    last = entry.last
    if entry.undone_in or first.after.kind == "unsaved":
        return False
    return last.before == first.before and last.after != first.after


class Planner:
    """Plans how to play some entries of an effect backwards. It saves copies, and changes nothing in the folder."""

    def __init__(
        self,
        folder: Folder,
        effect: Effect,
        entries: list[Entry],
        *,
        effect_index: EffectIndex,
        copies: Copies,
        force: bool,
        excepted: list[Path],
    ) -> None:
        self._folder = folder
        self._root = folder.root
        self._effect = effect
        self._entries = entries
        self._copies = copies
        self._force = force
        self._excepted = excepted
        self._open_files = OpenFiles()
        self._steps: dict[str, RevertStep] = {}
        self._groups: list[set[str]] = []
        self._lasts = {last.path: last for last in self._changes_to_reverse()}
        self._renames = renames(list(self._lasts.values()))
        self._paths = PathPlanner(
            self._root,
            effect.id,
            list(self._lasts.values()),
            effect_index=effect_index,
            copies=copies,
            force=force,
            reasons=self._reasons_to_keep(),
        )

    def plan(self) -> Plan:
        try:
            with self._copies.batch():
                self._plan_each()
        except StoreError:  # there is no room for all copies, so find out which do fit
            self._plan_each()
        self._leave_live_files()
        self._join_databases()
        for target, source in self._renames.items():
            self._hold_rename(target, source)
        for git in self._paths.git.values():
            self._join_repository(git)
        for group in (*self._groups, *self._groups):  # twice, since a database may be part of a repository
            self._hold_together(group)
        clashes = [change for name, change in self._paths.clashes.items() if self._steps[name].outcome == "conflict"]
        return Plan([*self._steps.values(), *self._folders_needed()], self._groups, clashes)

    def _changes_to_reverse(self) -> list[Change]:
        entries = self._entries
        firsts = {
            entry.original.path for entry in entries if _redo_brought_more(entry) or self._is_as_first_left(entry)
        }
        moved = renames([entry.original for entry in entries])
        firsts |= {source for target, source in moved.items() if target in firsts}
        return [entry.original if entry.original.path in firsts else entry.last for entry in entries]

    def _is_as_first_left(self, entry: Entry) -> bool:
        """Whether a path is just as this effect first left it, as it can be again once other effects are undone."""
        first = entry.original
        last = entry.last
        if not entry.undone_in and (last.after != first.after or last.before == last.after):
            with suppress(OSError):
                return read_own_state(self._root / first.path, None) == first.after
        return False

    def _reasons_to_keep(self) -> dict[str, str]:
        """The paths that may hold something which exists nowhere else, though they are as the effect left them."""
        effect = self._effect
        lost = effect.lost
        reasons = {}
        for entry in self._entries:
            change = entry.original
            if entry.undone_in or change.after.kind == "dir":
                continue
            arrived = change.after.kind == "unsaved" or (change.after.kind == "file" and change.before == ABSENT)
            if change.path in effect.moved_in:
                reasons[change.path] = "it was moved here from outside the folder, and may be the only copy"
            elif change.path in effect.mixed:
                reasons[change.path] = "somebody else wrote to it while the command ran"
            elif lost and arrived and worth_naming([change]):  # as after `gzip big.sql`
                reasons[change.path] = f"it may be all that is left of {lost}"
        return {name: why for name, why in reasons.items() if not in_git(name)}

    def _plan_each(self) -> None:
        for name, last in self._lasts.items():
            if any(map((self._root / name).is_relative_to, self._excepted)):
                self._steps[name] = RevertStep(self._effect.id, name, "excepted")
            else:
                self._steps[name] = self._paths.plan(last)
        for target, source in self._renames.items():
            self._carry_edit(target, source)

    def _carry_edit(self, target: str, source: str) -> None:
        """A moved file that was edited since goes back with its edit."""
        if self._steps[target].outcome in ("conflict", "forced") and self._steps[source].outcome == "restored":
            current = self._paths.current(target)
            if current.kind == "file" and not os.path.lexists(self._root / source):
                self._steps[target] = self._paths.step(target, "merged", current, ABSENT)
                self._steps[source] = self._paths.step(source, "merged", ABSENT, current)

    def _hold_rename(self, target: str, source: str) -> None:
        """A moved file that cannot go back stays where it is."""
        arriving = self._steps[source]
        if self._steps[target].change and not arriving.change:
            why = f"{source}, where it came from, was left as it is"
            self._steps[target] = replace(arriving, path=target, detail=why)

    def _leave(self, names: Iterable[str], why: str, outcome: StepOutcome = "failed") -> None:
        for name in names:
            if name in self._steps and self._steps[name].outcome != "excepted":
                self._steps[name] = RevertStep(self._effect.id, name, outcome, detail=why)

    def _in_use(self, name: str) -> str | None:
        path = self._root / name
        writer = self._open_files.writer(path) if path.is_file() and not path.is_symlink() else None
        return f"{writer} has it open for writing. Stop that, and try again" if writer else None

    def _leave_live_files(self) -> None:
        """A program that holds a file would write to the one that is replaced, or into the middle of the old bytes."""
        for name, step in self._steps.items():
            if is_cache(name) or not (alters(step) or step.outcome == "conflict"):
                continue
            if why := self._in_use(name):
                self._leave([name], why)

    def _join_databases(self) -> None:
        for main in dict.fromkeys(map(databases.main_name, self._lasts)):
            sides = [main + side for side in databases.SIDES]
            has_sides = any(side in self._lasts or os.path.lexists(self._root / side) for side in sides)
            if not has_sides or not databases.is_database(self._root / main, self._lasts.get(main), self._copies):
                continue
            try:
                self._join_database(main, sides)
            except (OSError, StoreError) as error:
                self._leave([main, *sides], describe(error))

    def _join_database(self, main: str, sides: list[str]) -> None:
        members = [main, *sides]
        steps = [self._steps[name] for name in members if name in self._steps]
        if excepted := next((step for step in steps if step.outcome == "excepted"), None):
            self._steps.update({step.path: replace(excepted, path=step.path) for step in steps})
            return
        if why := next(filter(None, map(self._in_use, members)), None):
            self._leave(members, why)
            return
        shared_memory = main + databases.SHARED_MEMORY
        if shared_memory in self._steps and self._steps[shared_memory].outcome == "conflict":
            current = self._paths.current(shared_memory)
            self._steps[shared_memory] = self._paths.step(shared_memory, "restored", current, current)
        logs = [side for side in sides if side != shared_memory]
        if main not in self._steps:
            if any(self._was_applied(log, main) for log in logs if log in self._steps):
                self._leave(members, f"{main} has taken these changes in since, and there is no copy from before")
        elif alters(self._steps[main]):
            for log in logs:
                self._plan_log(log, main)
        self._groups.append({name for name in members if name in self._steps})

    def _was_applied(self, log: str, main: str) -> bool:
        """Whether the database may have been brought up to date from a log, of which an effect changed only the log."""
        step = self._steps[log]
        if step.outcome != "restored" or step.detail == ALREADY:
            return True
        path = self._root / log
        return path.exists() and (self._root / main).stat().st_mtime_ns > path.stat().st_mtime_ns

    def _plan_log(self, log: str, main: str) -> None:
        """A log with newer content would be applied to the older database."""
        if log not in self._steps and databases.holds_data(self._root / log):
            why = f"it holds newer changes to {main}"
            self._steps[log] = self._paths.clash(log, self._paths.current(log), ABSENT, why)

    def _join_repository(self, git: gitdirs.GitDir) -> None:
        effect = self._effect
        context = next((each for each in effect.git_context if each.git == git.name), None)
        if context:
            part = context.part
        else:  # an older session covered no more than its folder
            is_wider = any(name.startswith("/") and not in_git(name) for name in effect.entries)
            part = "" if is_wider else gitdirs.part_of(self._folder, git)
        records = {change.path for change in git.changes.values()}
        is_redo = any(effect.entries[name].undone_in for name in records)
        repository = Repository(git, context, part=part, redo=is_redo)
        files = {name for name in effect.entries if not in_git(name) and repository.holds(name)}
        incomplete = self._incomplete(git)
        if not incomplete and not repository.binds_files:
            files = set()
        if any(self._steps[name].outcome == "excepted" for name in records):
            self._leave(records, "", "excepted")
        elif objection := incomplete or repository.objection():
            self._leave(records, objection)
            self._leave(files, f"it can only go back together with {git.name}/, where {objection}")
        elif objection := repository.unseen_stash() or self._stash_is_needed(repository, files, is_redo):
            self._leave(records, objection)
        else:
            self._groups.append(records | (files & self._steps.keys()))

    def _incomplete(self, git: gitdirs.GitDir) -> str | None:
        for name, entry in self._effect.entries.items():
            if not name.startswith(f"{git.name}/") or gitdirs.is_scratch(name.removeprefix(f"{git.name}/")):
                continue
            if name in self._effect.mixed:
                return "somebody else used git while the command ran"
            if not entry.reversible:
                return f"there is no copy of {name}"
        return None

    def _stash_is_needed(self, repository: Repository, files: set[str], is_redo: bool) -> str | None:
        """A stash that is dropped has to be back in the working files, all of it."""
        if not repository.dropped_stashes:
            return None
        for name in sorted(files):
            step = self._steps.get(name)
            is_done = bool(self._effect.entries[name].undone_in) != is_redo
            stays = step.outcome == "excepted" if step else not is_done
            if stays:
                return f"the stash holds changes to {name}, which stays as it is"
        return None

    def _hold_together(self, group: set[str]) -> None:
        steps = [self._steps[name] for name in sorted(group)]
        if blocker := next(filter(blocks, steps), None):
            self._steps.update({step.path: held_back(step, blocker) for step in steps if step.change})

    def _folders_needed(self) -> list[RevertStep]:
        """Folders that have gone since are made by steps of their own, so that the way back removes them again."""
        arriving = (step.change for step in self._steps.values() if step.change and step.change.before == ABSENT)
        paths = (Path(change.path) for change in arriving if change.after != ABSENT and not in_git(change.path))
        needed: dict[str, RevertStep] = {}
        one_for_each_folder = {path.parent: path for path in paths}.values()
        for path in one_for_each_folder:
            gone = missing_parents(self._root / path)
            if not gone:
                continue
            with suppress(OSError):
                above = read_own_state(gone[0].parent, None)  # the new folders take its mode
                if above.kind == "dir":
                    for name in set(map(str, path.parents[: len(gone)])) - self._steps.keys():
                        needed[name] = self._paths.step(name, "restored", ABSENT, above)
        return [needed[name] for name in sorted(needed)]
