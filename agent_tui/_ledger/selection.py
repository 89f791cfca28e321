"""Which effects, and which of their paths, an undo or redo means."""

import os
from collections.abc import Iterable, Iterator
from itertools import count, takewhile

from agent_tui._ledger.databases import main_name
from agent_tui._ledger.effect_index import Effect, EffectIndex, Entry
from agent_tui._ledger.renames import renames
from agent_tui._protocol.changes import in_git
from agent_tui._protocol.commands import Revert
from agent_tui._protocol.errors import UsageError
from agent_tui._system.folder import Folder

Chosen = list[tuple[Effect, list[Entry]]]


class Selection:
    """A request, read against the ledger. Raises `UsageError` for an id or a path that the ledger does not have."""

    def __init__(self, request: Revert, effect_index: EffectIndex, folder: Folder) -> None:
        self.excepted = [folder.resolve(path, follow=False) for path in request.excepted]
        self._request = request
        self._effect_index = effect_index
        self._folder = folder
        # Paths are kept as text: after an install the ledger has tens of thousands, and `Path` would take seconds.
        self._paths = {str(folder.resolve(path, follow=False)): path for path in request.paths}
        """The request's paths, resolved, each with the way that it was written."""
        self._latest_only = not request.targets and not request.everything
        among = self._among()
        self.hunks: Chosen = []
        """The entries that took a hunk back, and that a redo has to reverse."""
        self.chosen: Chosen = self._to_undo(among) if request.direction == "undo" else self._to_redo(among)
        """What to work on, in order."""
        self._check_excepted()

    def tells_permanent(self, effect: Effect) -> bool:
        """Whether the report has to say what of an effect cannot be undone."""
        if not effect.permanent or self._request.direction != "undo":
            return False
        lost = (name for name, entry in effect.entries.items() if not entry.reversible)
        return not self._paths or any(map(self._is_named, lost))

    def _among(self) -> list[Effect]:
        """The effects that the request's ids and paths leave to choose from, oldest first."""
        named = {effect.number: effect for target in self._request.targets for effect in self._named(target)}
        effects = [named[number] for number in sorted(named)] if named else list(self._effect_index.effects.scan())
        if not self._paths:
            return effects
        touched = self._touched(self._effect_index.effects.scan() if self._request.force else effects)
        for path, text in self._paths.items():
            if path not in touched:
                where = ", ".join(self._request.targets) or "The ledger"
                raise UsageError(f"{where} has no change to {text}, so nothing was done.")
        return [effect for effect in effects if any(map(self._is_named, effect.entries))]

    def _named(self, target: str) -> list[Effect]:
        effects = self._effect_index.effects
        name = f"c{target}" if target.isdecimal() else target.lower()
        if effect := effects.get(name):
            return with_hooks(effect, self._effect_index)
        found = [effect for effect in effects.scan() if name == f"t{effect.turn}"]
        if not found:
            raise UsageError(f"The ledger has no {target!r}. Name a change (c1) or a turn that made one (t1).")
        return found

    def _to_undo(self, among: list[Effect]) -> Chosen:
        chosen = []
        for effect in among:
            entries = self._todo(effect, "undo")
            has_news = self.tells_permanent(effect) and not (self._latest_only and effect.passed)
            if effect.pending is None and (entries or has_news):
                chosen.append((effect, entries))
        if self._latest_only and chosen:
            # It need not come last: a job's effects belong to the turn that started it.
            turn = max(effect.turn for effect, _ in chosen)
            chosen = [(effect, entries) for effect, entries in chosen if effect.turn == turn]
        return chosen[::-1]

    def _to_redo(self, among: list[Effect]) -> Chosen:
        undone = [(effect, self._todo(effect, "redo")) for effect in among if effect.todo("redo")]
        # A hunk's entry that was undone by itself has brought the hunk back, which a redo must not take out again.
        ordinary = (entries for effect, entries in undone if not effect.hunk_in)
        # Redo goes back through the undos in the opposite order.
        batches = sorted({entry.undone_in for entries in ordinary for entry in entries}, reverse=True)
        self.hunks = [(effect, effect.todo("undo")) for effect in among[::-1] if effect.hunk_in and effect.todo("undo")]
        if self._latest_only:
            batches = batches[:1]
            self.hunks = [hunk for hunk in self.hunks[:1] if hunk[0].hunk_in > max(batches, default=0)]
            if self.hunks:
                return []
        chosen = []
        for batch in batches:
            for effect, entries in undone:
                if of_batch := [entry for entry in entries if entry.undone_in == batch]:
                    chosen.append((effect, of_batch))
        return chosen

    def _todo(self, effect: Effect, direction: str) -> list[Entry]:
        """An effect's entries under the request's paths, with those that cannot be parted from them."""
        entries = effect.todo(direction)
        if not self._paths:
            return entries
        names = {entry.last.path for entry in entries if self._is_named(entry.last.path)}
        # A moved file goes back to where it came from, and is not just removed.
        names |= {source for target, source in renames([entry.last for entry in entries]).items() if target in names}
        repositories = {inside[0] for inside in map(in_git, names) if inside}
        names |= {entry.last.path for entry in entries if (in_git(entry.last.path) or ("",))[0] in repositories}
        databases = set(map(main_name, names))
        names |= {entry.last.path for entry in entries if main_name(entry.last.path) in databases}
        above = _folders_above(names)
        still_needed = _folders_above({entry.last.path for entry in entries} - names - above)
        for entry in entries:
            if entry.last.path in above and (entry.last.before.kind == "dir" or entry.last.path not in still_needed):
                names.add(entry.last.path)
        return [entry for entry in entries if entry.last.path in names]

    def _absolute(self, name: str) -> str:
        return os.path.join(self._folder.root, name)

    def _is_named(self, name: str) -> bool:
        path = self._absolute(name)
        return path in self._paths or not self._paths.keys().isdisjoint(_parents(path))

    def _touched(self, effects: Iterable[Effect]) -> set[str]:
        """The absolute paths of some effects, and all folders above them."""
        paths = {self._absolute(name) for effect in effects for name in effect.entries}
        return paths | _folders_above(paths)

    def _check_excepted(self) -> None:
        """Refuse an exception that matches nothing: after a slip in its name, the file would be overwritten."""
        if not self.excepted:
            return
        chosen = (effect for effect, _ in (*self.chosen, *self.hunks))
        is_second_round = self._request.force and self._request.targets  # which keeps the first round's exceptions
        touched = self._touched(self._effect_index.effects.scan() if is_second_round else chosen)
        for text, path in zip(self._request.excepted, self.excepted, strict=True):
            if str(path) not in touched:
                raise UsageError(f"{text} is not among the files to {self._request.direction}, so nothing was done.")


def with_hooks(effect: Effect, effect_index: EffectIndex) -> list[Effect]:
    """An effect, and those of the hooks that ran after its call. They are undone together."""
    following = (effect_index.effects.get(f"c{number}") for number in count(effect.number + 1))
    of_the_call = takewhile(lambda each: each is not None and each.call == effect.call, following)
    return [effect, *(each for each in of_the_call if each and each.tool == "hook")]


def _parents(name: str) -> Iterator[str]:
    """The folders above a path, nearest first. The last is `/` or, for a relative path, `.`."""
    while name not in ("/", "."):
        folder, slash, _ = name.rpartition("/")
        name = folder or slash or "."
        yield name


def _folders_above(names: set[str]) -> set[str]:
    folders: set[str] = set()
    for name in names:
        folders.update(takewhile(lambda folder: folder not in folders, _parents(name)))
    return folders
