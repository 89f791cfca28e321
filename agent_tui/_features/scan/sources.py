"""The files that the paths of a scan stand for."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from agent_tui._features.scan.reading import JSON_SUFFIXES, PROSE_SUFFIXES
from agent_tui._protocol.errors import ToolError
from agent_tui._protocol.generated import generated
from agent_tui._protocol.text import count
from agent_tui._tools.define import ToolContext, require_file

_DATA_SUFFIXES = (".csv", ".tsv", *JSON_SUFFIXES)
_MOST_NAMED = 5


def files_of(context: ToolContext, paths: Sequence[Path], notes: list[str]) -> list[Path]:
    """List the files to read, each once. What a folder holds besides is added to `notes`. Raises `ToolError`."""
    files: dict[Path, Path] = {}
    for path in paths:
        name = context.folder.name(path)
        if path.is_dir():
            found = _in_folder(context, path, notes)
        elif not path.exists():
            raise ToolError(f"{name} does not exist.")
        else:
            require_file(path, name)
            if context.redactor.hides(path):
                raise ToolError(f"{name} is a file of secrets, so its records are not sent to a model.")
            found = [path]
        for file in found:
            files.setdefault(file.resolve(), file)
    return list(files.values())


def _in_folder(context: ToolContext, folder: Path, notes: list[str]) -> list[Path]:
    """A folder's tables and JSON or, if it has none, its text files. A README beside the data holds no records."""
    name = context.folder.name(folder)
    present = list(_below(context, folder))
    closed = {path for path in present if context.hides(path) or context.redactor.hides(path)}
    usable = [path for path in present if path not in closed and path.is_file() and not path.is_symlink()]
    taken = [path for path in usable if path.suffix.lower() in _DATA_SUFFIXES]
    taken = taken or [path for path in usable if path.suffix.lower() in PROSE_SUFFIXES]
    if not taken:
        raise ToolError(f"{name} holds no CSV, JSON or text file that may be read.")
    if closed:
        notes.append(f"Left out of {name}, as secret or denied by a rule: {count(len(closed), 'file')}.")
    if others := sorted(set(present) - closed - set(taken)):
        examples = ", ".join(str(path.relative_to(folder)) for path in others[:_MOST_NAMED])
        notes.append(f"Left out of {name}, as links or of another type: {count(len(others), 'file')} ({examples}).")
    return taken


def _below(context: ToolContext, folder: Path) -> Iterator[Path]:
    """The files and links below a folder in order, without hidden ones, dependencies and caches."""

    def refuse(error: OSError) -> None:
        raise ToolError(f"{context.folder.name(Path(error.filename))} cannot be read: {error.strerror}.")

    for parent, folders, names in os.walk(folder, onerror=refuse):
        folders[:] = sorted(filter(_may_hold_data, folders))
        links = [name for name in folders if Path(parent, name).is_symlink()]
        yield from (Path(parent, name) for name in sorted(names + links) if not name.startswith("."))


def _may_hold_data(folder: str) -> bool:
    made = generated(f"{folder}/")
    return not folder.startswith(".") and (made is None or made.kind == "build output")
