"""Guessing what a line would change from the arguments of well-known commands, where no trial is possible."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from agent_tui._protocol.effects import ShellLine, ShellPart
from agent_tui._system.files import is_real_folder, walk
from agent_tui._system.folder import real
from agent_tui._system.sandbox.tracked import TrackedFiles, git_records

FileChange = tuple[str, str]
"""A verb (deletes, changes, moves or creates) and an absolute path, which ends in a slash for a folder."""


def estimate(line: ShellLine, root: Path, tracked: TrackedFiles) -> Iterator[FileChange]:
    """Yield the changes that the line's redirects and arguments suggest. One may come more than once."""
    for path in line.outputs:
        yield "changes" if path.exists() else "creates", str(path)
    for part in line.parts:
        yield from _estimate_part(part, root, tracked)


def _estimate_part(part: ShellPart, root: Path, tracked: TrackedFiles) -> Iterator[FileChange]:
    program, *words = [word or "" for word in part.words]
    name = os.path.basename(program)
    flags = "".join(word for word in words if word.startswith("-"))
    # Policy lists a link together with its target, but these commands act on the link alone.
    link_targets = {real(path) for path in part.touches if path.is_symlink()}
    paths = [path for path in part.touches if path not in link_targets and os.path.lexists(path)]
    if name in ("rm", "rmdir", "unlink", "shred"):
        yield from _deleted(paths, recursive="r" in flags or "R" in flags)
    elif name in ("truncate", "tee") or (name == "sed" and "i" in flags):
        yield from _each("changes", filter(Path.is_file, paths))
    elif name in ("mv", "cp") and paths:
        *sources, destination = part.touches
        if destination.is_file():
            yield "changes", str(destination)
        if name == "mv":
            yield from _each("moves", sources)
    elif name == "git" and words[:1] == ["clean"] and "n" not in flags:
        yield from _each("deletes", _cleaned(root, flags, paths))
    elif name == "git" and (words[:1] in (["restore"], ["checkout"]) or "--hard" in words):
        yield from _restored(tracked, paths, hard="--hard" in words)


def _each(verb: str, paths: Iterable[Path]) -> Iterator[FileChange]:
    return ((verb, str(path)) for path in paths)


def _deleted(paths: list[Path], *, recursive: bool) -> Iterator[FileChange]:
    for top in paths:
        for path in walk(top) if recursive else [top]:
            if not is_real_folder(path):
                yield "deletes", str(path)


def _cleaned(root: Path, flags: str, paths: list[Path]) -> list[Path]:
    """Return the files that `git clean` would delete."""
    options = ["-z", "--others"]
    if "x" not in flags:
        options.append("--exclude-standard")
        if "X" in flags:
            options.append("--ignored")
    return [root / name for name in git_records(root, "ls-files", *options, "--", *map(str, paths))]


def _restored(tracked: TrackedFiles, paths: list[Path], *, hard: bool) -> Iterator[FileChange]:
    """Yield the files that git would set back to its own copies."""
    named = [name for name in tracked.blobs if not paths or any(map(Path(name).is_relative_to, paths))]
    if hard:
        tracked.forget_staged()
    for name in named:
        if os.path.lexists(name) and tracked.loss(name):
            yield "changes", name
