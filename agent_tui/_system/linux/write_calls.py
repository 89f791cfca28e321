"""The system calls that change files, and reading from a waiting one which paths it names.

The supervisor loads this, so it imports next to nothing. The numbers are those of the kernel's headers.
"""

import ctypes
import os
import stat

from agent_tui._system.descendants import stat_fields
from agent_tui._system.linux.seccomp import IO_URING_SETUP

# What a call does to a path.
OPENS = "opens"
ALTERS = "alters"
MAKES = "makes"
REMOVES = "removes"
MOVES = "moves"
HIDES = "hides"
"""The call lets a process write without further calls."""

WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
_WORKING_FOLDER = -100
_NO_FOLLOW = 0x100
_LONGEST_PATH = 4096
_OWN = ((b"/proc/self/", b""), (b"/proc/thread-self/", b""), (b"/dev/fd/", b"fd/"))
_STREAMS = {b"/dev/stdin": b"fd/0", b"/dev/stdout": b"fd/1", b"/dev/stderr": b"fd/2"}
_MOST_LINKS = 40
_LONGEST_ADDRESS = 128
_NODE_RING_ENTRIES = 256


class Call:
    """A system call's number on each machine, and which of its arguments say what it changes.

    Each of `paths` is the position of a folder's descriptor and of a name. `follows`: a link at the end is followed.
    """

    def __init__(
        self,
        action: str,
        *paths: tuple[int | None, int | None],
        x86_64: int,
        aarch64: int | None = None,
        follows: bool = False,
        flags: int | None = None,
    ) -> None:
        self.action = action
        self.paths = paths
        self.numbers = {"x86_64": x86_64, "aarch64": aarch64}
        self.follows = follows
        self.flags = flags


_NAME = (None, 0)
_NAME_AT = (0, 1)
_DESCRIPTOR = (0, None)
CALLS = {
    "openat": Call(OPENS, _NAME_AT, x86_64=257, aarch64=56, follows=True, flags=2),
    "open": Call(OPENS, _NAME, x86_64=2, follows=True, flags=1),
    "openat2": Call(OPENS, _NAME_AT, x86_64=437, aarch64=437, follows=True),
    "creat": Call(OPENS, _NAME, x86_64=85, follows=True),
    "truncate": Call(ALTERS, _NAME, x86_64=76, aarch64=45, follows=True),
    "chmod": Call(ALTERS, _NAME, x86_64=90, follows=True),
    "fchmod": Call(ALTERS, _DESCRIPTOR, x86_64=91, aarch64=52),
    "fchmodat": Call(ALTERS, _NAME_AT, x86_64=268, aarch64=53, follows=True),
    "fchmodat2": Call(ALTERS, _NAME_AT, x86_64=452, aarch64=452, follows=True, flags=3),
    # An access list sets the mode too.
    "setxattr": Call(ALTERS, _NAME, x86_64=188, aarch64=5, follows=True),
    "lsetxattr": Call(ALTERS, _NAME, x86_64=189, aarch64=6),
    "fsetxattr": Call(ALTERS, _DESCRIPTOR, x86_64=190, aarch64=7),
    "setxattrat": Call(ALTERS, _NAME_AT, x86_64=463, aarch64=463, follows=True, flags=2),
    # Times are not restored, but a new one would look like somebody else's write.
    "utime": Call(ALTERS, _NAME, x86_64=132, follows=True),
    "utimes": Call(ALTERS, _NAME, x86_64=235, follows=True),
    "futimesat": Call(ALTERS, _NAME_AT, x86_64=261, follows=True),
    "utimensat": Call(ALTERS, _NAME_AT, x86_64=280, aarch64=88, follows=True, flags=3),
    "mkdir": Call(MAKES, _NAME, x86_64=83),
    "mkdirat": Call(MAKES, _NAME_AT, x86_64=258, aarch64=34),
    "mknod": Call(MAKES, _NAME, x86_64=133),
    "mknodat": Call(MAKES, _NAME_AT, x86_64=259, aarch64=33),
    "symlink": Call(MAKES, (None, 1), x86_64=88),
    "symlinkat": Call(MAKES, (1, 2), x86_64=266, aarch64=36),
    "link": Call(MAKES, (None, 1), x86_64=86),
    "linkat": Call(MAKES, (2, 3), x86_64=265, aarch64=37),
    "unlink": Call(REMOVES, _NAME, x86_64=87),
    "unlinkat": Call(REMOVES, _NAME_AT, x86_64=263, aarch64=35),
    "rmdir": Call(REMOVES, _NAME, x86_64=84),
    "rename": Call(MOVES, _NAME, (None, 1), x86_64=82),
    "renameat": Call(MOVES, _NAME_AT, (2, 3), x86_64=264, aarch64=38),
    "renameat2": Call(MOVES, _NAME_AT, (2, 3), x86_64=316, aarch64=276),
    "io_uring_setup": Call(HIDES, x86_64=IO_URING_SETUP, aarch64=IO_URING_SETUP),
}
MOUNTS = {"mount": Call(HIDES, x86_64=165, aarch64=40), "move_mount": Call(HIDES, x86_64=429, aarch64=429)}
"""They can give a file a path by which it is not known. In the sandbox, only its own set-up makes them."""


class Waiting:
    """One call of one thread, which is stopped until the supervisor answers."""

    def __init__(self, ticket: int, thread: int, number: int, call: Call | None, arguments: list[int]) -> None:
        self.ticket = ticket
        self.thread = thread
        self.signal: tuple[int, int] | None = None
        """For a `kill`, the process and the signal."""
        self.connects = False
        self.datagrams: tuple[int, int, int] | None = None
        """For the making of a UDP socket, its family, type and protocol."""
        self._number = number
        self._call = call
        self._arguments = arguments
        self._proc = b"/proc/%d/" % thread
        self._ticks: int | None = None

    def meaning(self) -> tuple[str, list[bytes]]:
        """Return what it does, and to which real paths. Raises `OSError` if its process cannot be looked into."""
        call = self._call
        if call is None:
            return HIDES, []
        if call.action == HIDES:
            # Node makes a ring at every start, and uses it only to wait for sockets.
            is_node = os.path.basename(os.readlink(self._proc + b"exe")) == b"node"
            return ALTERS if is_node and self._arguments[0] == _NODE_RING_ENTRIES else HIDES, []
        if call is CALLS["openat2"] and not int.from_bytes(self._read(self._arguments[2], 8), "little") & WRITING:
            return OPENS, []
        follows = call.follows
        if call.action == ALTERS and call.flags is not None and self._arguments[call.flags] & _NO_FOLLOW:
            follows = False
        paths = [self._path(folder, name, follows=follows) for folder, name in call.paths]
        return call.action, paths if all(paths) else []

    def destination(self) -> tuple[int, bytes]:
        """For a `connect`, return the socket's descriptor and the address, which is empty if it cannot be read."""
        descriptor, address, size, *_ = self._arguments
        try:
            return descriptor, self._read(address, min(size, _LONGEST_ADDRESS))
        except (OSError, OverflowError):
            return descriptor, b""

    def _read(self, address: int, size: int) -> bytes:
        memory = os.open(self._proc + b"mem", os.O_RDONLY)
        try:
            return os.pread(memory, size, address)
        finally:
            os.close(memory)

    def _path(self, folder_at: int | None, name_at: int | None, *, follows: bool) -> bytes:
        """Return the real path that two arguments name, or nothing if it leads nowhere, so that the call will fail."""
        name = b""
        if name_at is not None and self._arguments[name_at]:
            name = self._read(self._arguments[name_at], _LONGEST_PATH).partition(b"\0")[0]
        if name == b"/dev/null":
            return b""
        if name.startswith(b"/"):
            return self._real(self._rooted(name), follows=follows)
        folder = _WORKING_FOLDER if folder_at is None else ctypes.c_int(self._arguments[folder_at]).value
        start = self._proc + (b"cwd" if folder == _WORKING_FOLDER else b"fd/%d" % folder)
        return self._real(start + b"/" + name, follows=follows) if name else resolved(start)

    def _rooted(self, name: bytes) -> bytes:
        """Return the way from here to an absolute path as the thread sees it."""
        if name in _STREAMS:
            return self._proc + _STREAMS[name]
        for prefix, within in _OWN:
            if name.startswith(prefix):
                return self._proc + within + name.removeprefix(prefix)
        return self._proc + b"root" + name

    def _real(self, path: bytes, *, follows: bool) -> bytes:
        for _ in range(_MOST_LINKS):
            parent, _, name = path.rstrip(b"/").rpartition(b"/")
            if name in (b".", b".."):
                return resolved(path)
            # A folder that is missing now may be made by another thread before the call runs.
            parent = parent and (resolved(parent) or self._real(parent, follows=False))
            if not parent:
                return b""
            path = parent.rstrip(b"/") + b"/" + name
            if not follows or not _is_link(path):
                return path
            target = os.readlink(path)
            path = self._rooted(target) if target.startswith(b"/") else parent + b"/" + target
        return b""

    def is_over(self) -> bool:
        """Whether the call has run, now that it was let through. A busy machine may keep a thread waiting."""
        try:
            with open(self._proc + b"syscall", "rb", buffering=0) as file:
                doing = file.read(1024).split()[0]
            if doing != b"running":
                return int(doing) != self._number
            ticks = int(stat_fields(self.thread)[11])  # time outside the kernel
        except (FileNotFoundError, ProcessLookupError):
            return True
        except (OSError, IndexError, ValueError):
            return not os.path.exists(self._proc + b"exe")  # one that has ended shows nothing
        if self._ticks is None:
            self._ticks = ticks
        return ticks > self._ticks + 1


def resolved(path: bytes) -> bytes:
    """Return a path with no link in it, or nothing if there is no such path."""
    try:
        descriptor = os.open(path, os.O_PATH)
    except OSError:
        return b""
    try:
        return os.readlink(b"/proc/self/fd/%d" % descriptor)
    finally:
        os.close(descriptor)


def _is_link(path: bytes) -> bool:
    try:
        return stat.S_ISLNK(os.lstat(path).st_mode)
    except OSError:
        return False
