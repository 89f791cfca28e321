"""Which files are nobody's work: what tools make again, and what git holds a copy of."""

import hashlib
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path

from agent_tui._protocol.generated import Generated, generated
from agent_tui._system.folder import work_tree_of
from agent_tui._system.git import run_git

_TEMP_FILE = re.compile(r".*(\.(tmp|temp|sw[op]|pid)|~)|(.*/)?nohup\.out", re.DOTALL)
_TEMP_IF_IGNORED = re.compile(r"(.*?/)??\.?te?mp/|.*\.log\Z", re.DOTALL)
# How programs, libraries and object files begin: ELF, Mach-O, Java, WebAssembly, ar and Windows.
_COMPILED = (b"\x7fELF", b"\xcf\xfa\xed\xfe", b"\xca\xfe\xba\xbe", b"\0asm", b"!<arch>\n", b"MZ\x90\0")
_ARGUMENTS_AT_ONCE = 500
_MOST_ASKED = 20_000


def is_compiled(start: bytes) -> bool:
    """Whether a file that begins like this is a compiler's output."""
    return start.startswith(_COMPILED)


def remade(root: Path, paths: Iterable[str]) -> dict[str, Generated]:
    """Return those of some absolute paths that are dependencies, build output, caches or temp files.

    A folder's path ends in a slash. One called `build` or `tmp` counts only if git ignores it, or if there is no git.
    """
    found = {}
    doubtful = {}
    for path in paths:
        name = relative(path, root)
        made = generated(name)
        if made and not (made.kind == "build output" and made.top.endswith("/")):
            found[path] = made
        elif made:
            doubtful[path] = made
        elif _TEMP_FILE.fullmatch(name):
            found[path] = Generated("cache", name)
        elif temp := _TEMP_IF_IGNORED.match(name):
            doubtful[path] = Generated("cache", temp[0])
    if work_tree_of(root) is None:
        return found | {path: made for path, made in doubtful.items() if made.kind == "build output"}
    tops = ignored(root, {made.top for made in doubtful.values()})
    singles = ignored(root, [relative(path, root) for path, made in doubtful.items() if made.top not in tops])
    for path, made in doubtful.items():
        if made.top in tops or relative(path, root) in singles or generated(os.path.basename(path)):
            found[path] = made
    return found


def relative(path: str, root: Path) -> str:
    """Return a path as seen from the folder. A folder's keeps its last slash."""
    inside = path.removeprefix(f"{root}/")
    if inside != path:
        return inside
    return os.path.relpath(path, root) + ("/" if path.endswith("/") else "")


def ignored(root: Path, names: Iterable[str]) -> set[str]:
    """Return those of some relative paths that git ignores. They need not exist."""
    asked = [name for name in names if name][:_MOST_ASKED]
    found = set()
    for some in _batches([f"./{name}" for name in asked]):
        result = run_git("check-ignore", "--", *some, cwd=root, settings=["core.quotePath=false"])
        found |= {line.removeprefix("./") for line in os.fsdecode(result.output).splitlines()}
    return found


def blob_ids(data: bytes, algorithm: str) -> set[str]:
    """Return the ids under which git would keep a file's content. It may have converted the line endings."""
    forms = {data, data.replace(b"\r\n", b"\n")}
    return {hashlib.new(algorithm, b"blob %d\0%s" % (len(form), form)).hexdigest() for form in forms}


def held_by_git(contents: Iterable[tuple[Path, bytes]]) -> set[Path]:
    """Return the paths for which one of these contents is in the repository: on any branch, staged or stashed."""
    top_of = cache(work_tree_of)
    algorithm_of = cache(_algorithm)
    wanted: dict[Path, dict[str, set[Path]]] = defaultdict(lambda: defaultdict(set))
    for path, data in contents:
        if top := top_of(path.parent):
            for blob in blob_ids(data, algorithm_of(top)):
                wanted[top][blob].add(path)
    return {path for top, blobs in wanted.items() for blob in _existing(top, blobs) for path in blobs[blob]}


def _algorithm(top: Path) -> str:
    return "sha256" if b"sha256" in run_git("rev-parse", "--show-object-format", cwd=top).output else "sha1"


def _existing(top: Path, blobs: Mapping[str, object]) -> Iterator[str]:
    options = ("--objects", "--no-walk", "--ignore-missing", "--missing=allow-any")
    for some in _batches(list(blobs)):
        listed = run_git("rev-list", *options, *some, cwd=top).output.decode().split()
        yield from (blob for blob in listed if blob in blobs)


def _batches(items: Sequence[str]) -> Iterator[Sequence[str]]:
    for start in range(0, len(items), _ARGUMENTS_AT_ONCE):
        yield items[start : start + _ARGUMENTS_AT_ONCE]
