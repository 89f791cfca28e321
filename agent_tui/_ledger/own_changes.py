"""Joining several changes to a file into one, without the edits that someone else made between them."""

from collections.abc import Sequence
from contextlib import suppress
from itertools import pairwise

from agent_tui._ledger.merge import merge_copies
from agent_tui._protocol.effects import Change, State
from agent_tui._protocol.errors import StoreError
from agent_tui._store.copies import Copies
from agent_tui._system.diffs import MAX_BYTES


class OwnChanges:
    """Moves each edit made between two changes into the first state, so that a diff has it on both sides."""

    def __init__(self, copies: Copies) -> None:
        self._copies = copies
        self._merged: dict[tuple[State, State, State], State | None] = {}

    def joined(self, changes: Sequence[Change]) -> tuple[Change, bool]:
        """One change for those to a path, oldest first, and whether it is free of other edits."""
        before = changes[0].before
        is_pure = True
        for earlier, later in pairwise(changes):
            if earlier.after.content != later.before.content:
                versions = (before, earlier.after, later.before)
                if versions not in self._merged:
                    self._merged[versions] = self._merge(versions)
                before = self._merged[versions] or before
                is_pure = is_pure and self._merged[versions] is not None
        return Change(changes[0].path, before, changes[-1].after), is_pure

    def _merge(self, versions: tuple[State, State, State]) -> State | None:
        """The first version with the edit from the second to the third, or None where they touch the same lines."""
        if any(each.kind != "file" for each in versions):
            return None
        with suppress(StoreError):
            if merged := merge_copies(self._copies, [each.content for each in versions], MAX_BYTES):
                return State("file", merged, versions[0].mode)
        return None
