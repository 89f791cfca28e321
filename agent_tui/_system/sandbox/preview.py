"""What a command would do, for its card: from a trial where the system allows one, else from its arguments."""

import hashlib
import json
import os
import re
import shutil
import subprocess
from base64 import b64decode
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Literal

from msgspec.structs import replace

from agent_tui._config.home import shortened
from agent_tui._protocol.changes import is_cache
from agent_tui._protocol.effects import ShellLine
from agent_tui._protocol.events import Preview
from agent_tui._protocol.text import count, one_line
from agent_tui._system import diffs
from agent_tui._system.files import walk
from agent_tui._system.folder import real
from agent_tui._system.process import Collected, Process
from agent_tui._system.sandbox.helpers import helper
from agent_tui._system.sandbox.sandbox import Sandbox
from agent_tui._system.threads import finish, in_thread

SECONDS, MEMORY_BYTES, DISK_BYTES = 10, 2_000_000_000, 500_000_000
_NAMED, _DIFFS, _DIFF_BYTES, _ESTIMATED, _HASHED_BYTES = 200, 100, 200_000, 50_000, 200_000_000
_STOPPED = {
    "time": "it was still running when its time was up", "memory": "it reached the limit on memory or processes",
    "disk": "it reached the limit on disk space", "count": "it changes more files than are counted",
    "leftover": "it left processes running, which may change more",
}  # fmt: skip
_REPOSITORY = "a repository, with its history"
_OBJECT = re.compile(r"/\.git/objects/(?:../|pack/)[^/]+$")
_State = Literal["complete", "partial", "estimate"]
_Found = list[tuple[str, str]]
"""A verb and an absolute path, which ends in a slash for a folder."""


def _git(root: Path, *arguments: str) -> list[str]:
    """For commands that run nothing of the repository's."""
    git = shutil.which("git")
    command = [git or "", "-c", "core.fsmonitor=false", "--no-optional-locks", *arguments]
    done = subprocess.run(command, cwd=root, stdin=subprocess.DEVNULL, capture_output=True) if git else None
    return os.fsdecode(done.stdout).split("\0")[:-1] if done and done.returncode == 0 else []


@dataclass
class Previewer:
    """For one line. `mask` hides the secrets in a file's text."""

    sandbox: Sandbox
    line: ShellLine
    mask: Callable[[str, Path], str]
    _hashed: int = 0

    async def preview(self, command: Sequence[str], environment: Mapping[str, str], confined: bool) -> Preview:
        """`confined` says whether the real run is as cut off from the outside as the trial."""
        report: dict[str, Any] = (
            await self._trial(command, environment) if self.sandbox.can.namespaces else {"error": ""}
        )
        if "error" in report:
            why = f"the trial failed ({report['error']})" if report["error"] else "this system allows no trial"
            caveat = f"Only what the arguments of well-known commands match, since {why}."
            found = await in_thread(lambda: list(dict.fromkeys(islice(self._estimate(), _ESTIMATED))))
            if not found:
                return Preview("failed", caveat=f"What it changes is not known: {why}.")
            return await in_thread(lambda: self._worded("estimate", found, {}, caveat))
        why = _STOPPED.get(report["stopped"], "")
        if report["renames"]:
            why = "a trial cannot rename a folder"
        elif report["status"] and not why:
            why = f"it exited with status {report['status']}"
        caveat = (
            f"It may do more: {why}." if why else "" if confined else "What it does outside the folder is not shown."
        )
        state: _State = "partial" if caveat else "complete"
        worded = await in_thread(lambda: self._worded(state, report["changes"], report["contents"], caveat))
        return _with_outside(worded, {top: number for top, number in report["outside"].items() if number})

    async def _trial(self, command: Sequence[str], environment: Mapping[str, str]) -> dict[str, Any]:
        sandbox, output = self.sandbox, Collected()
        covered = sandbox.covered()
        with TemporaryDirectory(prefix="agent-tui-") as scratch:
            order = {
                "scratch": real(scratch), "writable": sandbox.writable(), "hidden": sandbox.folder.private,
                "temp": sandbox.temp(),
                "covered": [path for at, path in enumerate(covered) if not any(map(path.is_relative_to, covered[:at]))],
                "seconds": SECONDS, "memory": MEMORY_BYTES, "disk": DISK_BYTES,
            }  # fmt: skip
            arguments = [*helper("trial"), json.dumps(order, default=str), *command]
            process = Process(arguments, sandbox.folder.root, environment, output)
            try:
                await process.wait(3 * SECONDS)
            finally:
                await finish(process.stop())
        try:
            return dict(json.loads(output.tail))
        except ValueError:
            return {"error": "it gave no report"}

    def _estimate(self) -> Iterator[tuple[str, str]]:
        root = self.sandbox.folder.root
        yield from (("changes" if path.exists() else "creates", str(path)) for path in self.line.outputs)
        for part in self.line.parts:
            name, *words = [word or "" for word in part.words]
            name, flags = os.path.basename(name), "".join(word for word in words if word.startswith("-"))
            targets = {real(path) for path in part.touches if path.is_symlink()}
            paths = [path for path in part.touches if path not in targets and os.path.lexists(path)]
            if name in ("rm", "rmdir", "unlink", "shred"):
                trees = (walk(path) if set(flags) & set("rR") else [path] for path in paths)
                yield from (("deletes", str(each)) for tree in trees for each in tree if not _is_folder(each))
            elif name in ("truncate", "tee") or (name == "sed" and "i" in flags):
                yield from (("changes", str(path)) for path in paths if path.is_file())
            elif name in ("mv", "cp") and paths:
                yield from (("changes", str(path)) for path in part.touches[-1:] if path.is_file())
                yield from (("moves", str(path)) for path in part.touches[:-1] if name == "mv")
            elif name == "git" and words[:1] == ["clean"] and "n" not in flags:
                ignored = [] if "x" in flags else ["--exclude-standard", *["--ignored"] * ("X" in flags)]
                names = _git(root, "ls-files", "-z", "--others", *ignored, "--", *map(str, paths))
                yield from (("deletes", str(root / each)) for each in names)
            elif name == "git" and (words[:1] in (["restore"], ["checkout"]) or "--hard" in words):
                named = [each for each in self._tracked if not paths or any(map(Path(each).is_relative_to, paths))]
                if "--hard" in words:
                    self._forget_staged()
                yield from (("changes", each) for each in named if os.path.lexists(each) and self._loss(each))

    @cached_property
    def _tracked(self) -> dict[str, str]:
        root = self.sandbox.folder.root
        rows = (row.partition("\t") for row in _git(root, "ls-files", "-z", "--stage"))
        return {str(root / name): facts.split()[1] for facts, _, name in rows}

    def _forget_staged(self) -> None:
        """For a command that rewrites the index: then only what is committed can be brought back."""
        root = self.sandbox.folder.root
        rows = (row.partition("\t") for row in _git(root, "ls-tree", "-z", "-r", "HEAD"))
        self._tracked = {str(root / name): facts.split()[2] for facts, _, name in rows}

    def _loss(self, path: str) -> str:
        """Why git could not bring a file back, if it could not."""
        if path not in self._tracked:
            return "not in git"
        with suppress(OSError):
            self._hashed += os.lstat(path).st_size
            if self._hashed > _HASHED_BYTES:
                return "may have changes that are not in git"
            data = os.readlink(os.fsencode(path)) if os.path.islink(path) else _read(path, _HASHED_BYTES)
            algorithm = "sha1" if len(self._tracked[path]) == 40 else "sha256"
            for form in (data, data.replace(b"\r\n", b"\n")):
                if hashlib.new(algorithm, b"blob %d\0%s" % (len(form), form)).hexdigest() == self._tracked[path]:
                    return ""
        return "has changes that are not in git"

    def _worded(self, state: _State, found: _Found, contents: Mapping[str, str], caveat: str) -> Preview:
        def name(path: str) -> str:
            return one_line(self.sandbox.folder.name(Path(path)) + "/" * path.endswith("/"), 300)

        records, own = _git_losses(found), str(self.sandbox.folder.root / ".git")
        gone = [path for path, what in records if what == _REPOSITORY]
        if any(path in (f"{own}/", f"{own}/objects/") for path, _ in records):
            self._tracked = {}
        elif any(path == f"{own}/index" for _, path in found):
            self._forget_staged()
        files = [(verb, path) for verb, path in found if "/.git/" not in path]
        caches = {path for _, path in files if is_cache(self.sandbox.folder.name(Path(path)))}
        files = [file for file in files if file[1] not in caches]
        losses = {path: self._loss(path) for verb, path in files if verb in ("deletes", "changes") and path[-1] != "/"}
        order = ("deletes", "changes", "moves", "creates")
        files.sort(key=lambda file: (not losses.get(file[1]), order.index(file[0]), file[1]))
        lines = [(True, f"deletes {name(path)} ({what})") for path, what in records]
        for verb, path in files[:_NAMED]:
            lines.append((bool(loss := losses.get(path)), f"{verb} {name(path)}" + (f" ({loss})" if loss else "")))
        lines += [(False, f"and {len(files) - _NAMED:,} more")] * (len(files) > _NAMED)
        lines += [(False, f"and {count(len(caches), 'path')} in caches")] * bool(caches and files)
        numbers, lost = Counter(verb for verb, _ in files), Counter(verb for verb, path in files if losses.get(path))
        said = [
            f"{verb} {f'{numbers[verb]:,}' if at else count(numbers[verb], 'file')}"
            + (f", {lost[verb]:,} not in git" if lost[verb] else "")
            for at, verb in enumerate(filter(numbers.get, order))
        ]
        if gone:
            said.insert(0, f"deletes {count(len(gone), 'git repository', 'git repositories')}")
        elif any("/.git/" in path and not path.endswith("/index") for _, path in found):
            said.append("deletes from git's records" if records else "changes git's records")
        sections = [f"= {verb} {name(path)}\n{self._hunks(verb, path, contents)}" for verb, path in files[:_DIFFS]]
        diff = "" if state == "estimate" else "\n".join(section.strip("\n") for section in sections)
        nothing = "changes only caches" if caches else "changes no file in the folder"
        return Preview(state, "; ".join(said) or nothing, tuple(lines), diff, caveat)

    def _hunks(self, verb: str, path: str, contents: Mapping[str, str]) -> str:
        if path.endswith("/") or os.path.islink(path) or (verb != "deletes" and path not in contents):
            return ""
        try:
            before = b"" if verb == "creates" else _read(path, _DIFF_BYTES + 1)
        except OSError:
            return ""
        if len(before) > _DIFF_BYTES:
            return "\\ Too large to compare"
        return diffs.diff(
            before, b64decode(contents.get(path, "")) * (verb != "deletes"), lambda text: self.mask(text, Path(path))
        )


def _with_outside(preview: Preview, deleted: Mapping[str, int]) -> Preview:
    if not deleted:
        return preview
    lines = [
        (True, f"deletes {count(number, 'file')} in {one_line(str(shortened(Path(top))), 300)} (cannot be undone)")
        for top, number in deleted.items()
    ]
    summary = f"{preview.summary}; deletes {count(sum(deleted.values()), 'file')} outside it"
    return replace(preview, summary=summary, lines=(*lines, *preview.lines))


def _git_losses(found: _Found) -> list[tuple[str, str]]:
    """What goes from git's own records, and what that is. Packing takes nothing away."""
    deleted = [path for verb, path in found if verb == "deletes" and "/.git/" in path]
    if gone := [path.removesuffix("HEAD") for path in deleted if path.endswith("/.git/HEAD")]:
        return [(path, _REPOSITORY) for path in gone]
    if any(verb != "deletes" and path.endswith(".pack") for verb, path in found):
        return []
    objects = dict.fromkeys(path.partition("/objects/")[0] + "/objects/" for path in deleted if _OBJECT.search(path))
    # The log of a ref goes with it, and stays when the ref is only packed.
    refs = [path.replace("/.git/logs/", "/.git/") for path in deleted if "/.git/logs/refs/" in path and path[-1] != "/"]
    return [*((path, "git's history") for path in objects), *((path, "a branch or stash") for path in refs[:20])]


def _is_folder(path: Path) -> bool:
    return path.is_dir() and not path.is_symlink()


def _read(path: str, most: int) -> bytes:
    if not os.path.isfile(path):  # opening a pipe would disturb it
        return b""
    with open(path, "rb") as file:
        return file.read(min(most, os.fstat(file.fileno()).st_size))
