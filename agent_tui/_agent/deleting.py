"""Looking at what a deletion would take, where policy's decision rests on that."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path

from msgspec import structs

from agent_tui._policy.decision import UNDOABLE, Decision
from agent_tui._protocol.events import Preview
from agent_tui._protocol.text import count, one_line
from agent_tui._system.files import is_real_folder
from agent_tui._system.folder import Folder
from agent_tui._system.remade import is_compiled, relative, remade
from agent_tui._system.sandbox.preview_text import PreviewWriter
from agent_tui._system.sandbox.tracked import Earlier, TrackedFiles, git_records, read_start

_MOST_FILES = 20_000
_MAGIC_BYTES = 8


def weighed(decision: Decision, root: Path, earlier: Earlier | None, *, attended: bool) -> Decision:
    """Settle a decision that has `deletes`.

    A command needs no card if all that it deletes is expendable. A tool, whose paths are exact, needs one only for
    work that git cannot bring back, and only if there is somebody to ask.
    """
    if decision.action == "ask":
        is_expendable = all(map(os.path.lexists, _unexplained(decision.deletes, root)))
        if is_expendable and not _work_in(decision.deletes, root, earlier):
            return replace(UNDOABLE, reason="it deletes only what tools or the agent made (--approve undoable)")
        return decision
    if not attended:
        return decision
    tracked = TrackedFiles(root, earlier)
    files = [path for path in _work_in(decision.deletes, root, earlier) if _has_content(path)]
    lost = list(tracked.losses(files))
    if not lost:
        return decision
    more = f" and {count(len(lost) - 1, 'more file')}" if len(lost) > 1 else ""
    return Decision("ask", f"git cannot bring back {one_line(relative(lost[0], root))}{more}")


def preview_of_deleting(paths: Sequence[Path], folder: Folder, earlier: Earlier) -> Preview:
    """Say what would be lost with exactly these paths, as a command's preview does."""
    found = [("deletes", str(path)) for path in paths if not is_real_folder(path)]
    writer = PreviewWriter(folder, TrackedFiles(folder.root, earlier), lambda text, _: text)
    # An estimate has no diff, which the card shows already.
    return structs.replace(writer.write("estimate", found, contents={}, caveat=""), state="complete")


def _has_content(path: str) -> bool:
    with suppress(OSError):
        return not os.path.islink(path) and os.path.getsize(path) > 0
    return False


def _unexplained(paths: Sequence[Path], root: Path) -> list[Path]:
    """Leave out the paths whose names are those of generated files. One that is not there may yet be made or moved."""
    made = remade(root, [form for path in paths for form in (str(path), f"{path}/")])
    return [path for path in paths if str(path) not in made and f"{path}/" not in made]


def _work_in(paths: Sequence[Path], root: Path, earlier: Earlier | None) -> list[str]:
    """Return the files at or below some paths that neither tools nor the agent made."""
    named = set(paths)
    tops = [path for path in dict.fromkeys(paths) if named.isdisjoint(path.parents) and os.path.lexists(path)]
    folders = {f"{path}/": path for path in tops if is_real_folder(path)}
    whole = {folders[name] for name in remade(root, folders)}
    files = list(islice((file for top in tops if top not in whole for file in _files(top)), _MOST_FILES + 1))
    if len(files) > _MOST_FILES:
        return files
    made = remade(root, files)
    work = [file for file in files if file not in made and not _is_program(file)]
    # What git tracks is somebody's work, whatever it is called.
    if inside := [f":(literal){top}" for top in tops if top.is_relative_to(root)]:
        work += [str(root / name) for name in git_records(root, "ls-files", "-z", "--", *inside)]
    before = earlier(work) if earlier else {}
    return [file for file in dict.fromkeys(work) if before.get(file) != [b""]]


def _files(top: Path) -> Iterator[str]:
    if not is_real_folder(top):
        yield str(top)
        return
    for parent, _, names in os.walk(top):
        yield from (os.path.join(parent, name) for name in names)


def _is_program(path: str) -> bool:
    with suppress(OSError):
        return is_compiled(read_start(path, _MAGIC_BYTES))
    return False
