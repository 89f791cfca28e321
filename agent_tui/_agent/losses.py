"""Finding what a finished command destroyed of the user's work, that git cannot bring back."""

import os
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from agent_tui._ledger.effect_index import Effect
from agent_tui._ledger.origins import Origins
from agent_tui._policy.chores import edits_in_place, is_chore
from agent_tui._policy.git_lines import is_only_git
from agent_tui._protocol.changes import in_git
from agent_tui._protocol.effects import ABSENT, Change, ShellLine
from agent_tui._protocol.generated import generated
from agent_tui._store.secret_files import is_secret_file
from agent_tui._system.folder import work_tree_of
from agent_tui._system.remade import held_by_git, ignored, is_compiled, relative, remade

_DOCUMENTS = (".md", ".doc", ".docx", ".odt", ".xls", ".xlsx", ".ods", ".pptx", ".ipynb", ".tex", ".psd")
_WORD = re.compile(rb"[\w\x80-\xff]+")
_COMPARED_BYTES = 2_000_000
_LEAST_KEPT = 0.3
"""A file that keeps less than this share of its words was overwritten, and not edited."""


class Losses:
    """Looks at one command's effect. Its methods belong in a thread."""

    def __init__(self, effect: Effect, line: ShellLine, root: Path, origins: Origins) -> None:
        self._effect = effect
        self._line = line
        self._root = root
        self._origins = origins
        self._changes = [entry.original for entry in effect.entries.values()]

    def found(self) -> list[Change]:
        """Return the changes that deleted, emptied or overwrote such work. A whole repository shows as its HEAD."""
        if is_only_git(self._line):  # what git does without a card, it does without losing work
            return []
        candidates = self._of_the_user()
        if is_chore(self._line):
            candidates = self._beyond_a_chore(candidates)
        earlier = self._origins.traced({each.path: each.before for each in candidates}, before=self._effect.number)
        candidates = [each for each in candidates if earlier[each.path][-1:] != [ABSENT]]

        def versions() -> Iterator[tuple[Path, bytes]]:
            for change in candidates:
                for data in self._origins.contents([change.before, *earlier[change.path]]):
                    yield self._path(change), data

        held = held_by_git(versions())
        at_risk = [each for each in candidates if self._path(each) not in held or in_git(each.path)]
        # Going back to git's copy may lose only a few lines, but those are all that the user had added.
        results = ((self._path(each), self._origins.content(each.after)) for each in at_risk)
        reset = held_by_git((path, data) for path, data in results if data)
        return [each for each in at_risk if self._is_destroyed(each, was_reset=self._path(each) in reset)]

    def _path(self, change: Change) -> Path:
        return self._root / change.path

    def _of_the_user(self) -> list[Change]:
        """Return the changes that took away content which is now nowhere, and which no tool makes."""
        kept = {each.after.content for each in self._changes}
        changes = [each for each in self._changes if each.before.kind == "file" and each.before.content not in kept]
        changes = [each for each in changes if not in_git(each.path) or _ends_a_repository(each)]
        made = remade(self._root, (str(self._path(each)) for each in changes))
        return [each for each in changes if str(self._path(each)) not in made]

    def _beyond_a_chore(self, changes: list[Change]) -> list[Change]:
        """Leave out what building, testing and formatting are there to do: to rewrite files, and to replace output."""
        names = {each.path: relative(str(self._path(each)), self._root) for each in changes}
        unwanted = ignored(self._root, names.values()) if work_tree_of(self._root) else set(names.values())
        successors = {_family(each.path) for each in self._changes if each.before == ABSENT}
        found = []
        for change in changes:
            is_removed = change.after == ABSENT
            if self._path(change) in self._line.outputs:
                is_suspect = True
            elif is_secret_file(change.path) or _ends_a_repository(change):
                is_suspect = is_removed or self._origins.size(change.after) == 0
            elif change.path.endswith(_DOCUMENTS):
                is_suspect = is_removed and _family(change.path) not in successors
            else:
                is_output = names[change.path] in unwanted or _family(change.path) in successors
                is_suspect = is_removed and not is_output and not generated(names[change.path])
            if is_suspect:
                found.append(change)
        return found

    def _is_destroyed(self, change: Change, *, was_reset: bool) -> bool:
        old = self._origins.content(change.before)
        if old is not None and (not old.strip() or is_compiled(old)):
            return False
        if change.after.kind not in ("file", "unsaved") or was_reset:
            return True
        new = self._origins.content(change.after)
        if old is None or new is None:
            return 0 <= self._origins.size(change.after) < _LEAST_KEPT * self._origins.size(change.before)
        if new.strip() and edits_in_place(self._line):
            return False
        words = Counter(_WORD.findall(old[:_COMPARED_BYTES]))
        left = words & Counter(_WORD.findall(new[:_COMPARED_BYTES]))
        return not new.strip() or left.total() < _LEAST_KEPT * words.total()


def _ends_a_repository(change: Change) -> bool:
    return change.after == ABSENT and f"/{change.path}".endswith("/.git/HEAD")


def _family(path: str) -> tuple[str, str]:
    """Return a file's folder and suffix, which it shares with the one that takes its place under another hash."""
    return os.path.dirname(path), os.path.splitext(path)[1]
