"""Noting, in the supervisor, the writes that the sandbox is going to refuse. Many programs do not say what failed."""

import os

from agent_tui._system.linux import write_calls

_MOST = 3
_LONGEST_PATH = 300
_NOT_FILES = (b"/dev/", b"/proc/", b"/sys/", b"/memfd:")
# Programs try these writes on most runs, and go on if they fail. Noted, they would use up the few places, and be blamed
# for failures that have other causes. A system call does not show whether its caller needs it, so they go by name.
_OPTIONAL_WRITES = (
    b"__pycache__",  # Python's bytecode
    b"hsperfdata",  # Java's performance counters
    b"telemetry",
    b"configstore",  # the update checks of Node's tools
    b"/.package-cache",  # Cargo's lock, which it then takes for reading
    b"/.global-cache",  # Cargo's record of when it last used each crate
    b"history",  # that of a shell or a REPL
    b"/_tmp",  # these two test whether a folder is writable
    b"/.tmp",
)


class Refusals:
    """The first few paths that a command tried to change outside its writable folders, or in their read-only parts."""

    def __init__(self, confinement: list[str]) -> None:
        """`confinement` is the words that `confine` takes."""
        self.paths: list[bytes] = []
        self._writable = (*_NOT_FILES, *_folders(confinement, "write="))
        self._kept = _folders(confinement, "keep=")
        self._own_tmp = (b"/tmp/",) if _folders(confinement, "tmp=") else ()
        self._others_tmp = _folders(confinement, "show=")

    def _is_open(self, path: bytes) -> bool:
        inside = (path + b"/").startswith
        if inside(self._kept):
            return False
        return inside(self._writable) or (inside(self._own_tmp) and not inside(self._others_tmp))

    def see(self, action: str, path: bytes, *, exists: bool) -> None:
        """Take one path of a call."""
        if len(self.paths) == _MOST or not path.startswith(b"/") or self._is_open(path):
            return
        is_known = any(path.startswith(each) or each.startswith(path) for each in self.paths)
        if not (is_known or _fails_anyway(action, exists=exists) or any(part in path for part in _OPTIONAL_WRITES)):
            self.paths.append(path[:_LONGEST_PATH])


def _fails_anyway(action: str, *, exists: bool) -> bool:
    """Whether a call makes what is there already, or changes what is not there."""
    if action == write_calls.MAKES:
        return exists
    return action != write_calls.OPENS and not exists


def _folders(confinement: list[str], option: str) -> tuple[bytes, ...]:
    paths = (word.removeprefix(option) for word in confinement if word.startswith(option))
    return tuple(os.fsencode(os.path.join(path, "")) for path in paths)
