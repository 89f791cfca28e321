"""AGENTS.md, or CLAUDE.md where there is none: the user's own, the project's, and nested ones."""

from collections.abc import Callable, Iterable
from pathlib import Path

from agent_tui._protocol.events import Event, Instructed, Rewound
from agent_tui._protocol.text import scrub
from agent_tui._store.redact import Redactor
from agent_tui._system.document import Document, unify
from agent_tui._system.folder import Folder, real

_NAMES = ("AGENTS.md", "CLAUDE.md")
_MAX_CHARACTERS = 40_000


class Instructions:
    """Finds and reads the instruction files, and gives each to the model once."""

    def __init__(self, folder: Folder, redactor: Redactor, hides: Callable[[Path], bool]) -> None:
        self._folder = folder
        self._redactor = redactor
        self._hides = hides
        self._given: set[str] = set()
        self.problems: list[str] = []

    def apply(self, event: Event) -> None:
        if isinstance(event, Instructed):
            self._given.add(event.path)
        elif isinstance(event, Rewound):
            self._given.clear()

    def standing(self, settings_folder: Path) -> list[str]:
        """The user's file, then the project's from the top of its repository down to the folder."""
        root = self._folder.root
        top = repository_top(root) or root
        chain = [folder for folder in (*reversed(root.parents), root) if folder.is_relative_to(top)]
        own = self._read([settings_folder], None) or self._read([Path.home() / ".claude"], None)
        return [each.text for each in (*own, *self._read(chain, top))]

    def reached(self, paths: Iterable[Path]) -> list[Instructed]:
        """The files, not yet given, that govern these paths."""
        root = self._folder.root
        folders = {folder for path in paths for folder in (path, *path.parents) if root in folder.parents}
        return [each for each in self._read(sorted(folders), root) if each.path not in self._given]

    def _read(self, folders: list[Path], within: Path | None) -> list[Instructed]:
        found = []
        for folder in folders:
            try:
                file = _file_in(folder)
                text = self._text(file, within) if file else ""
                if file and text:
                    name = self._folder.name(file)
                    found.append(Instructed(name, scrub(f"Instructions from {name}:\n\n{text}")))
            except OSError as error:
                self.problems.append(f"Instructions in {folder} could not be read: {error.strerror}.")
        return found

    def _text(self, file: Path, within: Path | None) -> str:
        """The file's redacted text, or "" with a note in `problems`. A link must not lead out of `within`."""
        target = real(file)
        if self._hides(target) or (within and not target.is_relative_to(within)):
            self.problems.append(f"{file} was not read: it leads outside the project or to a closed file.")
            return ""
        with target.open("rb") as stream:
            document = Document.decode(stream.read(8 * _MAX_CHARACTERS))
        if document is None:
            self.problems.append(f"{file} was not read: it is not text.")
            return ""
        if len(document.text) > _MAX_CHARACTERS:
            self.problems.append(f"Only the first {_MAX_CHARACTERS:,} characters of {file} were read.")
        return self._redactor.file(unify(document.text), target)[:_MAX_CHARACTERS].strip()


def repository_top(start: Path) -> Path | None:
    """The nearest folder, from `start` upwards, that has a `.git`."""
    for folder in (start, *start.parents):
        if (folder / ".git").exists():
            return folder
    return None


def _file_in(folder: Path) -> Path | None:
    for name in _NAMES:
        if (folder / name).is_file():
            return folder / name
    return None
