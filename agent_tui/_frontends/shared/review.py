"""What there is to review: the changed files with their hunks, and what can be done about one."""

import os
import re
import sys
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from weakref import WeakKeyDictionary

from agent_tui._frontends.shared.hunks import DiffLine, Hunk, parse
from agent_tui._protocol import commands
from agent_tui._protocol.changes import in_git, verb
from agent_tui._protocol.effects import ABSENT, Change
from agent_tui._protocol.errors import UsageError
from agent_tui._protocol.text import count, one_line, reveal
from agent_tui._session.generated_groups import Group, grouped
from agent_tui._session.store import Effect, StoreView

_MIXED = "\\ The file was also edited between two calls, and some of these lines are from that"
_LONGEST_NAME = 4096
_LONGEST_QUOTE = 400
_NEAR_LINES = 8
_VIEWED: WeakKeyDictionary[StoreView, set[Change]] = WeakKeyDictionary()
"""Each session's viewed files. A mark is on the change, so it goes when the file changes again."""


@dataclass(frozen=True)
class Scope:
    """Which changes to review: those of one effect, of one turn or of the session, and only under `paths` if any."""

    turn: int | None = None
    paths: tuple[str, ...] = ()
    effect: str = ""

    @property
    def period(self) -> str:
        """The turn or the session, in words."""
        return "this session" if self.turn is None else f"turn {self.turn}"

    def switched(self, store: StoreView) -> "Scope":
        """The same paths in the latest turn in place of the session, or the other way round."""
        return replace(self, turn=_latest_turn(store) if self.turn is None else None)


@dataclass(eq=False)
class Part:
    """One row of the list of files: a file, or a `group` of generated ones, of which `change` is the first."""

    change: Change
    group: Group | None = None
    moved_from: str = ""
    undone: bool = False
    is_mixed: bool = False
    """Its diff has edits in it that no call made."""
    pieces: list[Hunk | str] | None = None
    """Its hunks and remarks, once they have been read."""
    added: int = 0
    removed: int = 0
    shorten: Callable[[str], str] = str
    """Gives a path the form in which it is shown."""

    @property
    def paths(self) -> tuple[str, ...]:
        if self.group:
            return tuple(top.removesuffix("/") for top in self.group.tops)
        return (self.change.path, self.moved_from) if self.moved_from else (self.change.path,)

    @cached_property
    def name(self) -> str:
        if self.group is None:
            slash = "/" if _is_folder(self.change) else ""
            return self._shown(self.change.path) + slash
        first = self._shown(next(iter(self.group.tops)))
        others = len(self.group.tops) - 1
        return f"{first} and {others:,} more" if others else first

    @property
    def what(self) -> str:
        """What happened to a file, or what a group is."""
        if self.group:
            return self.group.kind
        return f"moved from {self._shown(self.moved_from)}" if self.moved_from else verb(self.change)

    @property
    def figures(self) -> str:
        return self._group_size if self.group else line_counts(self.added, self.removed)

    def _shown(self, path: str) -> str:
        return one_line(self.shorten(path), _LONGEST_NAME)

    @cached_property
    def _group_size(self) -> str:
        changes = self.group.changes if self.group else []
        files = count(sum(not _is_folder(change) for change in changes), "file")
        return f"{files} deleted" if all(change.after.kind == "absent" for change in changes) else files

    @property
    def hunks(self) -> list[Hunk]:
        return [piece for piece in self.pieces or () if isinstance(piece, Hunk)]


def line_counts(added: int, removed: int) -> str:
    return " ".join(f"{sign}{number:,}" for sign, number in (("+", added), ("−", removed)) if number)


@dataclass(eq=False)
class Review:
    """The changes of a scope, source first. Making one and reading its diffs can take a while, so use a thread."""

    store: StoreView
    scope: Scope
    parts: list[Part] = field(default_factory=list)
    refs: list[str] = field(default_factory=list)
    """Commits and moves of branches, in words."""

    @classmethod
    def of(cls, store: StoreView, scope: Scope, earlier: "Review | None" = None) -> "Review":
        """List the changes. The diffs that an `earlier` review has read are not read again."""
        review = cls(store, scope)
        effects = review.effects()
        undone: set[str] = set()
        if scope.effect:
            entries = [entry for effect in effects for entry in list(effect.entries.values())]
            changes = [entry.original for entry in entries]
            undone = {entry.original.path for entry in entries if entry.undone_in}
        else:
            changes = store.changes.net_changes(scope.turn)
        if not scope.paths:
            for effect in effects:
                if effect.refs and (scope.effect or effect.status == "applied"):
                    review.refs += map(store.folder.shortened, effect.refs)
        source, groups = grouped(_files(changes, scope.paths), store.folder.root, scope.paths)
        known = {part.change: part for part in earlier.parts if not part.group} if earlier else {}
        mixed: set[str] = set()
        if not scope.effect:
            source, mixed = _own(store, source, effects)
        for part in _with_moves(source):
            part.is_mixed = part.change.path in mixed
            part.undone = part.change.path in undone
            same = known.get(part.change)
            if same and (same.moved_from, same.undone) == (part.moved_from, part.undone):
                review.parts.append(same)
            else:
                review.parts.append(part)
        review.parts += [Part(group.changes[0], group, pieces=[]) for group in groups]
        for part in review.parts:
            part.shorten = store.folder.shortened
        return review

    def effects(self) -> list[Effect]:
        """The effects of the scope, oldest first."""
        effects = self.store.changes.effects
        if self.scope.effect:
            return [effects[self.scope.effect]]
        return [effect for effect in effects.scan() if self.scope.turn in (None, effect.turn)]

    def read(self, parts: Iterable[Part], seconds: float = sys.float_info.max) -> None:
        """Read the diffs of these parts that have none yet, until the time is up. At least one is read."""
        deadline = time.monotonic() + seconds
        for part in parts:
            if part.pieces is None:
                diff = self.store.file_diff(part.change)
                part.added = diff.count("\n+")
                part.removed = diff.count("\n-")
                part.pieces = [_MIXED, *parse(diff)] if part.is_mixed else parse(diff)
                if time.monotonic() > deadline:
                    return

    @property
    def files(self) -> list[Part]:
        return [part for part in self.parts if not part.group]

    @property
    def viewed(self) -> set[Change]:
        return _VIEWED.setdefault(self.store, set())

    @property
    def title(self) -> str:
        """The scope, in words."""
        title = self.scope.period
        if len(self.scope.paths) > 1:
            return f"{title}, in {len(self.scope.paths):,} places"
        return f"{title}, in {one_line(self.scope.paths[0])}" if self.scope.paths else title

    @property
    def nothing(self) -> str:
        """What to say where there are no changes."""
        where = f" in {one_line(', '.join(self.scope.paths))}" if self.scope.paths else ""
        return f"Nothing that {self.scope.period} changed{where} is still in place."

    @property
    def summary(self) -> str:
        """The number of source files and, once all are read, of their lines."""
        files = self.files
        summary = count(len(files), "file")
        if all(part.pieces is not None for part in files):
            summary += " " + line_counts(sum(part.added for part in files), sum(part.removed for part in files))
        return summary.strip()

    def undo_of(self, part: Part, hunk: Hunk | None = None) -> commands.Revert:
        """What takes back a hunk or, without one, the whole part."""
        change = part.change
        if change.is_value:
            raise UsageError(f"{part.name} is not a file. Take it back in /ledger.")
        if hunk and change.before.kind == change.after.kind == "file":
            return commands.Revert("undo", hunk=commands.Hunk(change, hunk.old, hunk.new))
        paths = tuple(str(self.store.folder.root / path) for path in part.paths)
        if self.scope.turn is None:
            return commands.Revert("undo", everything=True, paths=paths)
        return commands.Revert("undo", (f"t{self.scope.turn}",), paths=paths)

    def origin(self, part: Part, hunk: Hunk | None, line: DiffLine | None) -> Effect | None:
        """The call that made a line or, failing that, most of its hunk. Of equals, the latest."""
        path = part.change.path
        standing = [
            effect
            for effect in reversed(self.effects())
            if effect.call and path in effect.entries and not effect.entries[path].undone_in
        ]
        if hunk is None or len(standing) < 2:
            return next(iter(standing), None)
        wanted = {each.sign + each.text for each in hunk.lines if each.sign != " "}

        def likeness(effect: Effect) -> tuple[bool, int]:
            shared = wanted.intersection(self.store.file_diff(effect.entries[path].original).split("\n"))
            return line is not None and line.sign + line.text in shared, len(shared)

        return max(standing, key=likeness)


def _latest_turn(store: StoreView) -> int | None:
    """The last turn of which a change still stands."""
    return max((effect.turn for effect in store.changes.effects.scan() if effect.todo("undo")), default=None)


def scope_of(store: StoreView, argument: str) -> tuple[Scope, int | None]:
    """Read the argument of `/diff [--turn] [PATH[:LINE]]`. Returns the scope and the line."""
    turn = None
    if argument.split()[:1] == ["--turn"]:
        turn = _latest_turn(store)
        argument = argument.removeprefix("--turn")
    if not argument.strip():
        return Scope(turn), None
    name, line = place_named(store, argument)
    return Scope(turn, () if name == "." else (name,)), line


def place_named(store: StoreView, text: str) -> tuple[str, int | None]:
    """The ledger's name for the path of `PATH[:LINE]`, and the line. A column or a last line after it is dropped."""
    text = text.strip().removeprefix("@").strip("\"'")
    line = None
    place = re.fullmatch(r"(.+?):([0-9]{1,12})(?:[:–-][0-9]+)?", text)
    if place and not os.path.lexists(store.folder.root / text):
        text = place[1]
        line = int(place[2])
    return store.folder.name(store.folder.resolve(text, follow=False)), line


def comment_on(part: Part, line: DiffLine | None, text: str) -> str:
    """A comment as the model gets it: the place, the quoted code, and the user's words."""
    if line is None:
        return f"{part.name}\n{text}"
    place = f"{part.name}:{line.number}"
    if line.sign == "-":
        place += " (a removed line, by its old number)"
    return f"{place}\n> {reveal(line.text[:_LONGEST_QUOTE])}\n{text}"


def first_change(hunk: Hunk) -> DiffLine:
    """The line of a hunk to start at: its first added one with text, unless that is far below its first removed one."""
    first = next((line for line in hunk.lines if line.sign != " "), hunk.lines[0])
    near = hunk.lines[first.position : first.position + _NEAR_LINES]
    return next((line for line in near if line.sign == "+" and line.text.strip()), first)


def _is_folder(change: Change) -> bool:
    return change.before.kind in ("dir", "absent") and change.after.kind in ("dir", "absent")


def _files(changes: list[Change], paths: tuple[str, ...]) -> list[Change]:
    """The changes under some paths, without git's own files, and without folders that their files imply."""
    if paths:
        named = set(paths)
        changes = [change for change in changes if _lies_in(change.path, named)]
    changes = [change for change in changes if not in_git(change.path)]
    parents = {change.path.rpartition("/")[0] for change in changes}
    return [each for each in changes if not (_is_folder(each) and (each.path in parents or each.path.endswith(".git")))]


def _own(store: StoreView, changes: list[Change], effects: list[Effect]) -> tuple[list[Change], set[str]]:
    """Net changes without the edits made between two calls, and the paths where those could not be left out."""
    steps: dict[str, list[Change]] = {change.path: [] for change in changes}
    for effect in effects:
        for path in steps.keys() & effect.entries.keys():
            if not effect.entries[path].undone_in:
                steps[path].append(effect.entries[path].original)
    joined = [store.own_changes.joined(steps[change.path] or [change]) for change in changes]
    own = [change for change, _ in joined if change.before != change.after]
    return own, {change.path for change, is_pure in joined if not is_pure}


def _lies_in(path: str, places: set[str]) -> bool:
    while path and path not in places:
        path = path.rpartition("/")[0]
    return bool(path)


def _with_moves(changes: list[Change]) -> list[Part]:
    """A part for each change, by name. A file that went and one that came with the same content are one move."""
    gone = {each.before.content: each for each in changes if each.after == ABSENT and each.before.kind == "file"}
    parts = {change.path: Part(change) for change in changes}
    for change in changes:
        if change.before == ABSENT and change.after.kind == "file" and change.after.content in gone:
            source = gone.pop(change.after.content)
            del parts[source.path]
            parts[change.path] = Part(Change(change.path, source.before, change.after), moved_from=source.path)
    return [parts[path] for path in sorted(parts)]
