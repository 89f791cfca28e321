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
from agent_tui._protocol.changes import is_cache
from agent_tui._protocol.events import Preview
from agent_tui._protocol.text import count, one_line
from agent_tui._system import diffs
from agent_tui._system.folder import Folder
from agent_tui._system.sandbox.estimate import FileChange
from agent_tui._system.sandbox.tracked import TrackedFiles, read_start

_MAX_NAMED = 200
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
        caches = {path for _, path in files if is_cache(self.folder.name(Path(path)))}
        files = [(verb, path) for verb, path in files if path not in caches]
        losses = self._losses(files)
        files.sort(key=lambda file: (file[1] not in losses, _VERBS.index(file[0]), file[1]))

        lines = [(True, f"deletes {self._name(loss.path)} ({loss.what})") for loss in git_losses]
        lines += self._file_lines(files, losses)
        if caches and files:
            lines.append((False, f"and {count(len(caches), 'path')} in caches"))

        summary = "; ".join(_summary_phrases(found, files, losses, git_losses))
        if not summary:
            summary = "changes only caches" if caches else "changes no file in the folder"
        diff = "" if state == "estimate" else self._diff(files, contents)
        return Preview(state, summary, tuple(lines), diff, caveat)

    def _discount_lost_copies(self, found: Sequence[FileChange], git_losses: list[_GitLoss]) -> None:
        """Git cannot bring a file back from a copy that the same command destroys."""
        own = self.folder.root / ".git"
        if any(loss.path in (f"{own}/", f"{own}/objects/") for loss in git_losses):
            self.tracked.forget_all()
        elif any(path == f"{own}/index" for _, path in found):
            self.tracked.forget_staged()

    def _losses(self, files: list[FileChange]) -> dict[str, str]:
        """Return the files that git could not bring back, each with the reason."""
        at_risk = [path for verb, path in files if verb in ("deletes", "changes") and not path.endswith("/")]
        reasons = {path: self.tracked.loss(path) for path in at_risk}
        return {path: reason for path, reason in reasons.items() if reason}

    def _name(self, path: str) -> str:
        name = self.folder.name(Path(path))
        return one_line(f"{name}/" if path.endswith("/") else name, _NAME_CHARACTERS)

    def _file_lines(self, files: list[FileChange], losses: Mapping[str, str]) -> list[tuple[bool, str]]:
        """Return a line for each file, with whether it is a warning."""
        lines = []
        for verb, path in files[:_MAX_NAMED]:
            if path in losses:
                lines.append((True, f"{verb} {self._name(path)} ({losses[path]})"))
            else:
                lines.append((False, f"{verb} {self._name(path)}"))
        if len(files) > _MAX_NAMED:
            lines.append((False, f"and {len(files) - _MAX_NAMED:,} more"))
        return lines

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
