"""Tracing a file back through the agent's changes, to tell the agent's work from the user's."""

import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from agent_tui._ledger.effect_index import Effect, EffectIndex
from agent_tui._ledger.states import read_state
from agent_tui._protocol.effects import ABSENT, State
from agent_tui._protocol.errors import StoreError
from agent_tui._store.copies import Copies
from agent_tui._system.folder import Folder

_MOST_BYTES = 50_000_000
_MOST_VERSIONS = 20


class Origins:
    """Knows what the files were before the agent changed them. Its methods belong in a thread."""

    def __init__(self, folder: Folder, effect_index: EffectIndex, copies: Copies) -> None:
        self._folder = folder
        self._effect_index = effect_index
        self._copies = copies

    def traced(self, states: Mapping[str, State], *, before: int | None = None) -> dict[str, list[State]]:
        """For files in these states, the earlier states from which the agent alone led there, newest first.

        The last is absent if the agent made the file. With `before`, only the effects below that number count.
        """
        earlier: dict[str, list[State]] = {name: [] for name in states}
        trails = {name: (name, state) for name, state in states.items()}
        for effect in self._effect_index.effects.scan(backwards=True):
            if before is not None and effect.number >= before:
                continue
            gone = _gone(effect) if trails.keys() & effect.entries.keys() else {}
            for place in trails.keys() & effect.entries.keys():
                entry = effect.entries[place]
                if entry.undone_in:
                    continue
                name, state = trails.pop(place)
                change = entry.original
                if effect.uncertain or (change.after.kind, change.after.content) != (state.kind, state.content):
                    continue  # somebody else has written it
                if state.content in gone:  # it was moved here
                    trails[gone[state.content]] = (name, state)
                    continue
                earlier[name].append(change.before)
                if change.before != ABSENT:
                    trails[place] = (name, change.before)
            if not trails:
                break
        return earlier

    def earlier_contents(self, paths: Iterable[str]) -> dict[str, list[bytes]]:
        """As `traced`, for files as they are now, by absolute path. A file that the agent made was empty before."""
        known = self._effect_index.paths()
        names = {self._folder.name(Path(path)): path for path in paths}
        states = {}
        for name in names.keys() & known:
            with suppress(OSError):
                states[name] = read_state(Path(names[name]), None)
        return {names[name]: self.contents(earlier) for name, earlier in self.traced(states).items() if earlier}

    def contents(self, states: list[State]) -> list[bytes]:
        """Return the known contents of the oldest of some traced states. A file that the agent made was just empty."""
        if states[-1:] == [ABSENT]:
            return [b""]
        return [data for data in map(self.content, states[-_MOST_VERSIONS:]) if data]

    def content(self, state: State) -> bytes | None:
        """Return a file's bytes or a link's target, unless it is very large or has no copy."""
        if state.kind == "link":
            return os.fsencode(state.content)
        if state.kind != "file" or not 0 <= self.size(state) <= _MOST_BYTES:
            return None
        with suppress(StoreError):
            return self._copies.read(state.content)
        return None

    def size(self, state: State) -> int:
        """Return a file's size, or -1 if it has no copy."""
        size = self._copies.size(state.content)
        return -1 if size is None else size


def _gone(effect: Effect) -> dict[str, str]:
    """Return the files that an effect deleted, by their content."""
    changes = (entry.original for entry in list(effect.entries.values()))
    return {each.before.content: each.path for each in changes if each.after == ABSENT and each.before.kind == "file"}
