"""Noting, in the supervisor, the writes that the sandbox is going to refuse. Many programs do not say what failed."""

import os

from agent_tui._system.linux import write_calls

_MOST = 3
_LONGEST_PATH = 300
_NOT_FILES = (b"/dev/", b"/proc/", b"/sys/", b"/memfd:")
_DONE_WITHOUT = (b"__pycache__", b"hsperfdata", b"telemetry", b"configstore", b"history", b"/_tmp", b"/.tmp")
"""Parts of the paths that programs try to write in passing, or to find a writable place, and work without."""


class Refusals:
    """The first few paths that a command tried to change outside its writable folders."""

    def __init__(self, confinement: list[str]) -> None:
        """`confinement` is the words that `confine` takes."""
        self.paths: list[bytes] = []
        self._writable = (*_NOT_FILES, *_folders(confinement, "write="))
        self._own_tmp = (b"/tmp/",) if _folders(confinement, "tmp=") else ()
        self._others_tmp = _folders(confinement, "show=")

    def _is_open(self, path: bytes) -> bool:
        inside = (path + b"/").startswith
        return inside(self._writable) or (inside(self._own_tmp) and not inside(self._others_tmp))

    def see(self, action: str, path: bytes, *, exists: bool) -> None:
        """Take one path of a call."""
        if len(self.paths) == _MOST or not path.startswith(b"/") or self._is_open(path):
            return
        changes_nothing = exists if action == write_calls.MAKES else action != write_calls.OPENS and not exists
        is_known = any(path.startswith(each) or each.startswith(path) for each in self.paths)
        if not (changes_nothing or is_known or any(part in path for part in _DONE_WITHOUT)):
            self.paths.append(path[:_LONGEST_PATH])


def _folders(confinement: list[str], option: str) -> tuple[bytes, ...]:
    paths = (word.removeprefix(option) for word in confinement if word.startswith(option))
    return tuple(os.fsencode(os.path.join(path, "")) for path in paths)
