"""One command's view of the files. Like `kernel`, this is loaded before every command, and imports next to nothing."""

import os
import stat
import struct

from agent_tui._system.linux import kernel

# Flags of mount(2).
READ_ONLY = 1
NO_SUID = 2
NO_DEVICES = 4
NO_EXEC = 8
BIND = 0x1000
RECURSIVE = 0x4000
PRIVATE = 0x40000
_RECEIVE_ONLY = 0x80000

_MOUNT_SETATTR = 442
_AT_WORKING_FOLDER = -100
_AT_RECURSIVE = 0x8000


def mount(source: str, target: str, kind: str = "", *, flags: int = 0, options: str = "") -> None:
    kernel.call("mount", os.fsencode(source), os.fsencode(target), kind.encode(), flags, options.encode())


def set_flags(target: str, *, add: int = 0, remove: int = 0, recursive: bool = True) -> None:
    """Change the flags of the mount at `target`, and of those below it."""
    attributes = struct.pack("4Q", add, remove, 0, 0)
    how = _AT_RECURSIVE if recursive else 0
    kernel.call("syscall", _MOUNT_SETATTR, _AT_WORKING_FOLDER, os.fsencode(target), how, attributes, len(attributes))


def mount_table() -> list[tuple[str, str]]:
    """Return each mount point with its kind of file system, in the order mounted. Raises `OSError`."""
    found = []
    with open("/proc/self/mounts", "rb") as file:
        for line in file:
            _, escaped, kind = line.split(b" ")[:3]
            place = escaped.decode("unicode_escape").encode("latin-1")  # a space is written as \040
            found.append((os.fsdecode(place), kind.decode()))
    return found


def _held(path: str) -> str:
    """Return a name for what is at a path now, which still leads there when something is mounted over it."""
    return f"/proc/self/fd/{os.open(path, os.O_PATH)}"


def _bind(source: str, target: str) -> None:
    mount(source, target, flags=BIND | RECURSIVE)


def _lies_in(path: str, folders: list[str]) -> bool:
    return any(path.startswith(folder.rstrip("/") + "/") for folder in folders)


class View:
    """Mounts that only this process and its children see."""

    def __init__(self) -> None:
        kernel.call("unshare", kernel.NEW_MOUNTS)
        mount("", "/", flags=RECURSIVE | _RECEIVE_ONLY)

    def replace_tmp(self, own: str, *, shown: list[str], writable: list[str]) -> None:
        """Put `own` in the place of /tmp. Of the real one, the `shown` entries and the `writable` paths stay."""
        others = {path: _held(path) for path in shown if path not in writable and os.path.exists(path)}
        ours = {path: _held(path) for path in sorted(writable) if _lies_in(path, ["/tmp"])}
        source = _held(own)
        mount("tmpfs", "/tmp", "tmpfs", flags=READ_ONLY)
        empty = _held("/tmp")
        mount(source, "/tmp", flags=BIND)
        _open_for_writing("/tmp")
        for path, source in others.items():
            _show(source, path, empty)
        for path, source in ours.items():
            if os.path.isdir(source):
                os.makedirs(path, exist_ok=True)
            _bind(source, path)

    def open_for_writing(self, paths: list[str]) -> None:
        for path in sorted(paths):
            if not os.access(path, os.W_OK):  # else it lies in one that is open, and a rename between them should work
                _bind(path, path)
                _open_for_writing(path)

    def protect(self, *, kept: list[str], hidden: list[str], denied: list[str], writable: list[str]) -> None:
        """Make `kept` read-only, `hidden` empty and `denied` unreadable."""
        # A mount point cannot be renamed, so this keeps a protected path from being moved away with its folder.
        parents = {parent for path in (*kept, *hidden, *denied) for parent in kernel.parents(path)}
        for parent in sorted(parents):
            if _lies_in(parent, writable) and os.path.isdir(parent):
                _bind(parent, parent)
        for path in filter(os.path.exists, kept):
            _bind(path, path)
            set_flags(path, add=READ_ONLY)
        for path in filter(os.path.exists, hidden):
            if os.path.isdir(path):
                mount("tmpfs", path, "tmpfs", flags=READ_ONLY)
            else:
                _bind(os.devnull, path)
                set_flags(path, add=READ_ONLY)
        for path in filter(os.path.exists, denied):
            # An empty folder would tell git that its files were deleted. This one is closed even to root.
            _bind(f"/proc/{os.getppid()}/fdinfo" if os.path.isdir(path) else os.devnull, path)
            set_flags(path, add=READ_ONLY | NO_DEVICES)


def _open_for_writing(path: str) -> None:
    for recursive in (True, False):
        try:
            set_flags(path, remove=READ_ONLY, recursive=recursive)
        except PermissionError:  # it is read-only on the machine too, or holds a mount that is
            continue
        return


def _show(source: str, path: str, empty: str) -> None:
    """Show somebody else's file or folder, read-only."""
    mode = os.stat(source).st_mode
    try:
        if stat.S_ISREG(mode):
            _bind(source, path)
        else:
            # Landlock's rule for /tmp would open the pipes and sockets in it. An overlay's are its own.
            mount("overlay", path, "overlay", flags=READ_ONLY | NO_DEVICES, options=f"lowerdir={source}:{empty}")
    except OSError:  # it stays out of sight
        return
    set_flags(path, add=READ_ONLY)
