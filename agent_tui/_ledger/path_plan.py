"""Deciding how to take back the change to one path, without losing anything that was done to it since."""

from pathlib import Path

from agent_tui._ledger import gitdirs
from agent_tui._ledger.effect_index import ALREADY, EffectIndex
from agent_tui._ledger.merge import merge_copies
from agent_tui._ledger.renames import respellings
from agent_tui._ledger.states import has_stamp, read_own_state, unsaved_state
from agent_tui._protocol.changes import in_git, is_cache
from agent_tui._protocol.effects import ABSENT, Change, RevertStep, State, StepOutcome
from agent_tui._protocol.errors import StoreError, describe
from agent_tui._store.copies import Copies
from agent_tui._system.folder import real

BELOW_A_LINK = "a folder above it is now a link"
NO_REDO = "no copy could be saved of what was there, so that cannot be brought back"


class PathPlanner:
    """Plans the paths of one effect, each by itself. `lasts` are the changes to play backwards.

    `reasons` has the paths that only force may touch, each with why.
    """

    def __init__(
        self,
        root: Path,
        effect: str,
        lasts: list[Change],
        *,
        effect_index: EffectIndex,
        copies: Copies,
        force: bool,
        reasons: dict[str, str],
    ) -> None:
        self.git = gitdirs.git_dirs(root, lasts, copies)
        self.clashes: dict[str, Change] = {}
        """For each conflict, what force would do."""
        self._root = root
        self._effect = effect
        self._effect_index = effect_index
        self._copies = copies
        self._force = force
        self._reasons = reasons
        # Below a link or file that the effect put in a folder's place there is nothing, whatever a lookup finds.
        self._replaced = {last.path for last in lasts if last.before.kind == "dir" and last.after.kind != "dir"}
        self._old_spellings = set(respellings(root, lasts))

    def plan(self, last: Change) -> RevertStep:
        """Decide how to play `last` backwards, and save what is at its path now."""
        path = self._root / last.path
        try:
            if last.path in self._old_spellings:
                return self._decide(last, ABSENT)
            if real(path.parent) == path.parent:
                return self._decide(last, self.current(last.path))
            if self._replaced.intersection(map(str, Path(last.path).parents)):
                return self._decide(last, ABSENT)
        except (OSError, StoreError) as error:
            if self._copies.in_batch and isinstance(error, StoreError):
                raise
            return RevertStep(self._effect, last.path, "failed", detail=describe(error))
        return RevertStep(self._effect, last.path, "failed", detail=BELOW_A_LINK)

    def current(self, name: str) -> State:
        """What is at a path, with a copy saved if there is room. Within a batch, having no room is an error."""
        path = self._root / name
        try:
            return read_own_state(path, self._copies)
        except StoreError:
            if self._copies.in_batch:  # the failure may have taken the batch's earlier copies with it
                raise
        state = read_own_state(path, None)
        return unsaved_state(path) if self._copies.size(state.content) is None else state

    def step(self, name: str, outcome: StepOutcome, before: State, after: State, detail: str = "") -> RevertStep:
        return RevertStep(self._effect, name, outcome, Change(name, before, after), detail)

    def clash(self, name: str, current: State, wanted: State, why: str) -> RevertStep:
        """The step for a path where going back would overwrite something."""
        if self._force:
            return self.step(name, "forced", current, wanted, NO_REDO if current.kind == "unsaved" else "")
        self.clashes[name] = Change(name, current, wanted)
        return RevertStep(self._effect, name, "conflict", detail=why)

    def _decide(self, last: Change, current: State) -> RevertStep:
        name = last.path
        base = last.after
        wanted = last.before
        if wanted.kind == "unsaved":
            return RevertStep(self._effect, name, "permanent", detail="no copy could be saved of it")
        if wanted.kind == "file" and current != wanted and self._copies.size(wanted.content) is None:
            return RevertStep(self._effect, name, "failed", detail="its saved copy is missing")
        git_name, inner = in_git(name) or ("", "")
        git = self.git.get(git_name)
        if git and git.must_stay(inner):
            return self.step(name, "restored", current, current)
        # Where a later effect happens to have put it back, undoing that one will need this one again.
        if current == wanted != base and (git or not self._effect_index.left_by_later(self._effect, name, current)):
            return self.step(name, "restored", base, wanted, ALREADY)
        if current.kind == "unsaved":
            return self._over_unsaved(last, current)
        if name in self._reasons and current != ABSENT and not is_cache(name):
            return self.clash(name, current, wanted, self._reasons[name])
        unchanged = base.kind == "unsaved" and current.kind == "file" and has_stamp(self._root / name, base)
        if current == base or unchanged or (git and git.is_as_left(inner, current)):
            return self.step(name, "restored", current, wanted)
        if git and git.is_back(inner):
            return self.step(name, "restored", base, current, ALREADY)
        if current.kind != "dir" and (is_cache(name) or (git and gitdirs.is_scratch(inner))):
            return self.step(name, "restored", current, current)  # written anew since, and of no worth to anybody
        if current.kind == "dir" and "dir" in (base.kind, wanted.kind):
            return self.step(name, "restored", current, current if wanted.kind == "dir" else wanted)
        if git and not gitdirs.is_setting(inner):
            if "dir" in (base.kind, wanted.kind):
                return self.step(name, "restored", current, current)
            return RevertStep(self._effect, name, "failed", detail=f"git has changed {inner} since")
        merged = self._merge(current, base, wanted) if current != wanted else None
        if merged:
            return self.step(name, "merged", current, merged)
        return self.clash(name, current, wanted, f"it was {_what_happened(base, current)} since")

    def _over_unsaved(self, last: Change, current: State) -> RevertStep:
        """Decide about a path of which no copy can be saved for a redo."""
        path = self._root / last.path
        if current == last.after and not path.is_file():  # a pipe or a device has no content to lose
            return self.step(last.path, "restored", current, last.before)
        why = "no copy can be saved of what is there now, so it could not be brought back"
        return self.clash(last.path, current, last.before, why)

    def _merge(self, current: State, base: State, wanted: State) -> State | None:
        """The state that has both the reversal and the later edit, or None where they clash."""
        if not current.kind == base.kind == wanted.kind == "file":
            return None
        mode = wanted.mode if current.mode == base.mode else current.mode
        if current.content in (base.content, wanted.content):
            return State("file", wanted.content, mode)
        if base.content == wanted.content:
            return State("file", current.content, mode)
        merged = merge_copies(self._copies, (current.content, base.content, wanted.content))
        return State("file", merged, mode) if merged else None


def _what_happened(base: State, current: State) -> str:
    if current == ABSENT:
        return "deleted"
    return "created again" if base == ABSENT else "changed"
