"""Instruction files: AGENTS.md, and Claude Code's files and rules, with what they import."""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from pathspec import GitIgnoreSpec

from agent_tui._agent.context.instruction_text import imports_in, path_patterns, without_comments
from agent_tui._config.claude_settings import claude_home
from agent_tui._protocol.errors import UsageError
from agent_tui._protocol.events import Event, Instructed, Rewound
from agent_tui._protocol.text import scrub
from agent_tui._store.redact import Redactor
from agent_tui._system.document import Document, unify
from agent_tui._system.folder import Folder, real
from agent_tui._system.front_matter import markdown_files, split_front_matter

_MAX_CHARACTERS = 40_000
_MOST_HOPS = 5
_MOST_IMPORTS = 100
_LIKE_A_FILE = re.compile(r"[~.]*/.*|.*\.(?:md|mdc|txt|rst|json|ya?ml|toml)", re.IGNORECASE)


@dataclass(frozen=True)
class _Source:
    """An instruction file. It may not be a link that leads out of `within`, which is None for the user's own."""

    path: Path
    within: Path | None
    is_rule: bool = False


@dataclass(frozen=True)
class _PathRule:
    """A rule that holds only for the paths below `base` that it lists."""

    source: _Source
    base: Path
    patterns: GitIgnoreSpec

    def covers(self, path: Path) -> bool:
        return self.base in path.parents and self.patterns.match_file(path.relative_to(self.base))


class Instructions:
    """Finds and reads the instruction files, and gives each to the model once."""

    def __init__(self, folder: Folder, redactor: Redactor, hides: Callable[[Path], bool]) -> None:
        self._folder = folder
        self._redactor = redactor
        self._hides = hides
        self._top = repository_top(folder.root) or folder.root
        self._given: set[str] = set()
        self._standing: set[Path] = set()
        self._rules: dict[Path, tuple[list[_Source], list[_PathRule]]] = {}
        self.problems: list[str] = []
        """Files that could not be read."""
        self.unhonoured: list[str] = []
        """Files and imports that were left out."""
        self.outside: dict[Path, str] = {}
        """The imports from outside the project, which need the user's leave, each with the file that has it."""

    def apply(self, event: Event) -> None:
        if isinstance(event, Instructed):
            self._given.add(event.path)
        elif isinstance(event, Rewound):
            self._given.clear()

    def standing(self, settings_folder: Path) -> list[str]:
        """The user's files, and then those of each folder from the outermost down to the working folder."""
        own = self._main_files([settings_folder, claude_home()], None)
        sources = [*own, *self._rules_in(claude_home(), self._folder.root, None)[0]]
        for folder in self._chain():
            sources += self._sources_in(folder)
        self._standing = set()
        return [each.text for each in self._read(sources, self._standing)]

    def reached(self, paths: Iterable[Path]) -> list[Instructed]:
        """The files, not yet given, that govern these paths."""
        paths = list(paths)
        if not paths:
            return []
        root = self._folder.root
        nested = sorted({folder for path in paths for folder in (path, *path.parents) if root in folder.parents})
        nested = [
            folder for folder in nested if os.path.isdir(folder) and ".claude" not in folder.relative_to(root).parts
        ]
        sources = [source for folder in nested for source in self._sources_in(folder)]
        rules = list(self._rules_in(claude_home(), self._top, None)[1])
        for folder in (*self._chain(), *nested):
            rules += self._rules_in(folder / ".claude", folder, self._bound(folder))[1]
        sources += [rule.source for rule in rules if any(map(rule.covers, paths))]
        return self._not_given(sources)

    def admitted(self, imports: Iterable[Path]) -> list[Instructed]:
        """These of the `outside` imports, which the user has allowed, unless they were given already."""
        return self._not_given([_Source(path, path) for path in imports])

    def _not_given(self, sources: list[_Source]) -> list[Instructed]:
        return [each for each in self._read(sources, set(self._standing)) if each.path not in self._given]

    # Finding the files.

    def _chain(self) -> list[Path]:
        return [*reversed(self._folder.root.parents), self._folder.root]

    def _bound(self, folder: Path) -> Path:
        return self._top if folder.is_relative_to(self._top) else folder

    def _sources_in(self, folder: Path) -> list[_Source]:
        """A folder's files that hold for all below it. Above the repository, only Claude Code's count."""
        within = self._bound(folder)
        names = ["CLAUDE.local.md"]
        if real(folder / ".claude") != real(claude_home()):
            names.insert(0, ".claude/CLAUDE.md")
        if within == self._top:
            sources = self._main_files([folder], within)
        else:
            sources = []
            names.insert(0, "CLAUDE.md")
        sources += [_Source(folder / name, within) for name in names if os.path.isfile(folder / name)]
        return [*sources, *self._rules_in(folder / ".claude", folder, within)[0]]

    def _main_files(self, folders: list[Path], within: Path | None) -> list[_Source]:
        """The first AGENTS.md or CLAUDE.md. A later one is taken for a copy, unless it imports the first."""
        files = [folder / name for folder in folders for name in ("AGENTS.md", "CLAUDE.md")]
        sources = [_Source(file, within) for file in files if os.path.isfile(file)]
        kept = sources[:1]
        for source in sources[1:]:
            text = self._text(source)
            if real(kept[0].path) in (_imported(source.path, written) for written in imports_in(text)):
                kept.append(source)
            elif text and text != self._text(kept[0]):
                first = os.path.relpath(kept[0].path, source.path.parent)
                _add(
                    self.unhonoured,
                    f"{self._folder.name(source.path)} is not read, since there is {self._folder.name(kept[0].path)}. "
                    f"To have both, put the line @{first} in it.",
                )
        return kept

    def _rules_in(self, place: Path, base: Path, within: Path | None) -> tuple[list[_Source], list[_PathRule]]:
        """The rules in a `.claude` folder: those that always hold, and those for certain paths."""
        if within and real(place) == real(claude_home()):
            return [], []
        if place not in self._rules:
            always: list[_Source] = []
            for_paths: list[_PathRule] = []
            for file in markdown_files(place / "rules"):
                source = _Source(file, within, is_rule=True)
                try:
                    fields, _ = split_front_matter(self._decoded(source), file)
                    patterns = path_patterns(fields.get("paths"))
                except (UsageError, ValueError) as error:
                    _add(self.problems, f"The rule {file.name} holds for every path. {error}")
                    always.append(_Source(file, within))
                    continue
                if patterns:
                    for_paths.append(_PathRule(source, self._top if within is None else base, patterns))
                else:
                    always.append(source)
            self._rules[place] = (always, for_paths)
        return self._rules[place]

    # Reading them.

    def _read(self, sources: Iterable[_Source], seen: set[Path], hops: int = 0) -> Iterator[Instructed]:
        """Each file that is not among those `seen`, followed by what it imports."""
        for source in sources:
            target = real(source.path)
            if target in seen:
                continue
            seen.add(target)
            if text := self._text(source):
                name = self._folder.name(source.path)
                yield Instructed(name, scrub(f"Instructions from {name}:\n\n{text}"))
                yield from self._read(self._imports(source, text, hops), seen, hops + 1)

    def _imports(self, source: _Source, text: str, hops: int) -> Iterator[_Source]:
        name = self._folder.name(source.path)
        for count, written in enumerate(imports_in(text)):
            target = _imported(source.path, written)
            left_out = f"{name}: the import @{written} is left out"
            if not os.path.isfile(target):
                if _LIKE_A_FILE.fullmatch(written):
                    _add(self.unhonoured, f"{left_out}, since there is no such file.")
            elif self._hides(target):
                _add(self.unhonoured, f"{left_out}, since that file is closed to the model.")
            elif hops >= _MOST_HOPS or count >= _MOST_IMPORTS:
                _add(self.unhonoured, f"{left_out}: imports go {_MOST_HOPS} deep, and {_MOST_IMPORTS} to a file.")
            elif source.within is None:
                yield _Source(target, None)
            elif target.is_relative_to(self._top):
                yield _Source(target, self._top)
            else:
                self.outside.setdefault(target, name)

    def _text(self, source: _Source) -> str:
        """What the model gets of a file."""
        text = self._decoded(source)
        if source.is_rule:
            try:
                _, text = split_front_matter(text, source.path)
            except UsageError as error:
                _add(self.problems, str(error))
        if source.is_rule or source.path.name.startswith("CLAUDE."):
            text = without_comments(text)
        if len(text) > _MAX_CHARACTERS:
            _add(self.problems, f"Only the first {_MAX_CHARACTERS:,} characters of {source.path} were read.")
        return self._redactor.file(text, real(source.path))[:_MAX_CHARACTERS].strip()

    def _decoded(self, source: _Source) -> str:
        """A file's text, or "" with a note in `problems`."""
        file = source.path
        target = real(file)
        if self._hides(target) or (source.within and not target.is_relative_to(source.within)):
            _add(self.problems, f"{file} was not read: it leads outside the project or to a closed file.")
            return ""
        try:
            is_above = source.within is not None and source.within in self._top.parents
            if is_above and target.stat().st_uid not in (0, os.getuid()):  # anyone can write to a folder such as /tmp
                _add(self.problems, f"{file} was not read: it is above the project, and belongs to another user.")
                return ""
            with target.open("rb") as stream:
                document = Document.decode(stream.read(8 * _MAX_CHARACTERS))
        except OSError as error:
            _add(self.problems, f"Instructions in {file} could not be read: {error.strerror}.")
            return ""
        if document is None:
            _add(self.problems, f"{file} was not read: it is not text.")
            return ""
        return unify(document.text)


def repository_top(start: Path) -> Path | None:
    """The nearest folder, from `start` upwards, that has a `.git`."""
    for folder in (start, *start.parents):
        if (folder / ".git").exists():
            return folder
    return None


def _imported(file: Path, written: str) -> Path:
    return real(real(file).parent / os.path.expanduser(written))


def _add(lines: list[str], line: str) -> None:
    if line not in lines:
        lines.append(line)
