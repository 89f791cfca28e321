"""Putting the changes that a command would make into words, with what would be lost first."""

import os
import re
from base64 import b64decode
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from msgspec.structs import replace

from agent_tui._config.home import shortened
from agent_tui._protocol.events import Preview
from agent_tui._protocol.generated import Generated
from agent_tui._protocol.text import count, one_line
from agent_tui._system import diffs
from agent_tui._system.folder import Folder
from agent_tui._system.remade import remade
from agent_tui._system.sandbox.estimate import FileChange
from agent_tui._system.sandbox.tracked import TrackedFiles, read_start

_MAX_NAMED = 200
_MOST_UNGROUPED = 8
_MAX_REFS = 20
_MAX_DIFFS = 100
_MAX_DIFF_BYTES = 200_000
_NAME_CHARACTERS = 300
_VERBS = ("deletes", "changes", "moves", "creates")
_GIT_OBJECT = re.compile(r"/\.git/objects/(?:../|pack/)[^/]+$")


@dataclass(frozen=True)
class _GitLoss:
    """Something that goes from git's own records."""

    path: str
    what: str
    is_repository: bool = False


@dataclass(frozen=True)
class PreviewWriter:
    """Turns a list of changes into a `Preview`."""

    folder: Folder
    tracked: TrackedFiles
    mask: Callable[[str, Path], str]
    """Hides the secrets in a file's text."""

    def write(
        self,
        state: Literal["complete", "partial", "estimate"],
        found: Sequence[FileChange],
        *,
        contents: Mapping[str, str],
        caveat: str,
    ) -> Preview:
        """Describe the changes. `contents` holds the new content of some of the files, in base64."""
        git_losses = _git_losses(found)
        self._discount_lost_copies(found, git_losses)
        files = [(verb, path) for verb, path in found if "/.git/" not in path]
        made = remade(self.folder.root, (path for _, path in files))
        # A file that git tracks is source, wherever it lies.
        made = {path: kind for path, kind in made.items() if path not in self.tracked.blobs}
        caches = [path for _, path in files if path in made and made[path].kind == "cache"]
        output = [(verb, path) for verb, path in files if path in made and made[path].kind != "cache"]
        files = [(verb, path) for verb, path in files if path not in made]
        at_risk = [path for verb, path in files if verb in ("deletes", "changes") and not path.endswith("/")]
        losses = self.tracked.losses(at_risk)
        files.sort(key=lambda file: (file[1] not in losses, _VERBS.index(file[0]), file[1]))

        lines = [(True, f"deletes {self._name(loss.path)} ({loss.what})") for loss in git_losses]
        lines += self._file_lines(files, losses)
        lines += _output_lines(output, made)
        if caches and lines:
            lines.append((False, f"and {count(len(caches), 'path')} in caches"))

        summary = "; ".join(_summary_phrases(found, [*files, *output], losses, git_losses))
        if not summary:
            summary = "changes only caches" if caches else "changes no file in the folder"
        diff = "" if state == "estimate" else self._diff(files, contents)
        return Preview(state, summary, tuple(lines), diff, caveat)

    def _discount_lost_copies(self, found: Sequence[FileChange], git_losses: list[_GitLoss]) -> None:
        """Git cannot bring a file back from a copy that the same command destroys."""
        own = self.tracked.top / ".git"
        if any(loss.path in (f"{own}/", f"{own}/objects/") for loss in git_losses):
            self.tracked.forget_all()
        elif any(path == f"{own}/index" for _, path in found):
            self.tracked.forget_staged()

    def _name(self, path: str) -> str:
        name = self.folder.name(Path(path))
        return one_line(f"{name}/" if path.endswith("/") else name, _NAME_CHARACTERS)

    def _file_lines(self, files: list[FileChange], losses: Mapping[str, str]) -> list[tuple[bool, str]]:
        """Return a line for each file, or for many alike in one folder, with whether it is a warning."""
        groups: dict[tuple[str, str, str], list[str]] = {}
        for verb, path in files:
            groups.setdefault((verb, self._top_folder(path), losses.get(path, "")), []).append(path)
        lines = []
        for (verb, top, loss), paths in groups.items():
            why = f" ({loss})" if loss else ""
            if top and len(paths) > _MOST_UNGROUPED:
                lines.append((bool(loss), f"{verb} {count(len(paths), 'file')} in {self._name(top)}{why}"))
            else:
                lines += [(bool(loss), f"{verb} {self._name(path)}{why}") for path in paths]
        if len(lines) > _MAX_NAMED:
            return [*lines[:_MAX_NAMED], (False, f"and {len(lines) - _MAX_NAMED:,} more")]
        return lines

    def _top_folder(self, path: str) -> str:
        """Return the outermost folder below the working folder that a path lies in, or "" if there is none."""
        top, slash, _ = path.removeprefix(f"{self.folder.root}/").partition("/")
        return f"{self.folder.root}/{top}/" if top and slash else ""

    def _diff(self, files: list[FileChange], contents: Mapping[str, str]) -> str:
        sections = []
        for verb, path in files[:_MAX_DIFFS]:
            sections.append(f"= {verb} {self._name(path)}\n{self._hunks(verb, path, contents)}".strip("\n"))
        return "\n".join(sections)

    def _hunks(self, verb: str, path: str, contents: Mapping[str, str]) -> str:
        if path.endswith("/") or os.path.islink(path) or (verb != "deletes" and path not in contents):
            return ""
        try:
            before = b"" if verb == "creates" else read_start(path, _MAX_DIFF_BYTES + 1)
        except OSError:
            return ""
        if len(before) > _MAX_DIFF_BYTES:
            return "\\ Too large to compare"
        after = b"" if verb == "deletes" else b64decode(contents[path])
        return diffs.diff(before, after, lambda text: self.mask(text, Path(path)))


def _output_lines(output: list[FileChange], made: Mapping[str, Generated]) -> list[tuple[bool, str]]:
    """Return one line for each folder of dependencies or build output, and one for all such files outside those."""
    numbers: Counter[tuple[str, str, str]] = Counter()
    for verb, path in output:
        top = made[path].top
        numbers[verb, top if top.endswith("/") else "", made[path].kind] += 1
    lines = []
    for (verb, top, kind), number in numbers.items():
        where = f" in {one_line(top, _NAME_CHARACTERS)}" if top else ""
        lines.append((False, f"{verb} {count(number, 'file')}{where} ({kind})"))
    return lines[:_MAX_NAMED]


def _summary_phrases(
    found: Sequence[FileChange], files: list[FileChange], losses: Mapping[str, str], git_losses: list[_GitLoss]
) -> list[str]:
    """Return phrases such as "deletes 3 files, 1 not in git" and "creates 2"."""
    numbers = Counter(verb for verb, _ in files)
    lost = Counter(verb for verb, path in files if path in losses)
    phrases: list[str] = []
    for verb in _VERBS:
        if not numbers[verb]:
            continue
        amount = f"{numbers[verb]:,}" if phrases else count(numbers[verb], "file")  # the noun is said once
        phrases.append(f"{verb} {amount}, {lost[verb]:,} not in git" if lost[verb] else f"{verb} {amount}")
    repositories = [loss for loss in git_losses if loss.is_repository]
    if repositories:
        phrases.insert(0, f"deletes {count(len(repositories), 'git repository', 'git repositories')}")
    elif any("/.git/" in path and not path.endswith("/index") for _, path in found):
        phrases.append("deletes from git's records" if git_losses else "changes git's records")
    return phrases


def _git_losses(found: Sequence[FileChange]) -> list[_GitLoss]:
    deleted = [path for verb, path in found if verb == "deletes" and "/.git/" in path]
    repositories = [path.removesuffix("HEAD") for path in deleted if path.endswith("/.git/HEAD")]
    if repositories:
        return [_GitLoss(path, "a repository, with its history", is_repository=True) for path in repositories]
    if any(verb != "deletes" and path.endswith(".pack") for verb, path in found):
        return []  # packing deletes files, but takes nothing away
    stores = dict.fromkeys(path.partition("/objects/")[0] for path in deleted if _GIT_OBJECT.search(path))
    losses = [_GitLoss(f"{store}/objects/", "git's history") for store in stores]
    # The log of a ref goes with it, and stays when the ref is only packed.
    logs = [path for path in deleted if "/.git/logs/refs/" in path and not path.endswith("/")]
    losses += [_GitLoss(log.replace("/.git/logs/", "/.git/"), "a branch or stash") for log in logs[:_MAX_REFS]]
    return losses


def with_outside(preview: Preview, deleted: Mapping[str, int]) -> Preview:
    """Add how many files would go from each writable folder of which the ledger keeps no copies."""
    lines = []
    for top, number in deleted.items():
        if number:
            place = one_line(str(shortened(Path(top))), _NAME_CHARACTERS)
            lines.append((True, f"deletes {count(number, 'file')} in {place} (cannot be undone)"))
    if not lines:
        return preview
    summary = f"{preview.summary}; deletes {count(sum(deleted.values()), 'file')} outside it"
    return replace(preview, summary=summary, lines=(*lines, *preview.lines))
