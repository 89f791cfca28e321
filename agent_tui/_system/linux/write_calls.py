"""Being told of each system call that changes a file, before it runs, through seccomp's user notifications.

Every such call is let through, so the record is no security boundary. The supervisor loads this, so it imports next to
nothing. The numbers are those of the kernel's headers.
"""

import ctypes
import fcntl
import os
import stat
import struct

# What a call does to a path.
OPENS = "opens"
ALTERS = "alters"
MAKES = "makes"
REMOVES = "removes"
MOVES = "moves"
HIDES = "hides"
"""The call lets a process write without further calls."""

_WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
_WORKING_FOLDER = -100
_NO_FOLLOW = 0x100
_LONGEST_PATH = 4096
_OWN = ((b"/proc/self/", b""), (b"/proc/thread-self/", b""), (b"/dev/fd/", b"fd/"))
_STREAMS = {b"/dev/stdin": b"fd/0", b"/dev/stdout": b"fd/1", b"/dev/stderr": b"fd/2"}
_MOST_LINKS = 40

_PR_SET_NO_NEW_PRIVS = 38
_SET_FILTER = 1
_LISTENER_WITHOUT_SLOWDOWN = 8 | 4
_WAIT_KILLABLE = 32
_RECEIVE = 0xC0502100
_SEND = 0xC0182101
_ADD_FILE = 0x40182103
_SET_FLAGS = 0x40082104
_WAKE_ON_SAME_CPU = 1
_CONTINUE = 1
_NOTIFICATION = struct.Struct("QIIiIQ6Q")
_ANSWER = struct.Struct("QqiI")
_ADDITION = struct.Struct("Q4I")

# An instruction is an operation, how many to skip if true and if false, and a value.
_Instruction = tuple[int, int, int, int]
_LOAD = 0x20
_AND = 0x54
_IF_EQUAL = 0x15
_IF_AT_LEAST = 0x35
_IF_ANY_BIT = 0x45
_ALLOW = (0x06, 0, 0, 0x7FFF0000)
_NOTIFY = (0x06, 0, 0, 0x7FC00000)
_FIRST_ARGUMENT = 16
_FIRST_X32_CALL = 0x40000000
_OPENS_OF_32_BITS = (5, 295, 322)

_libc = ctypes.CDLL(None, use_errno=True)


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
    "io_uring_setup": Call(HIDES, x86_64=425, aarch64=425),
}
MOUNTS = {"mount": Call(HIDES, x86_64=165, aarch64=40), "move_mount": Call(HIDES, x86_64=429, aarch64=429)}
"""They can give a file a path by which it is not known. In the sandbox, only its own set-up makes them."""
MACHINES = {"x86_64": 0xC000003E, "aarch64": 0xC00000B7}
"""Seccomp's id of each."""
SECCOMP = {"x86_64": 317, "aarch64": 277}
_KILL = {"x86_64": 62, "aarch64": 129}
_CONNECT = {"x86_64": 42, "aarch64": 203}
_SOCKET = {"x86_64": 41, "aarch64": 198}
_INTERNET = (2, 10)
_TYPE_WITHOUT_FLAGS = 0xF
_DATAGRAMS = 2
OWN_CALL = 0x5AFE0C11
"""As a fourth argument, which `kill`, `connect` and `socket` ignore, marks the listener's own calls."""
_LONGEST_ADDRESS = 128


def filter_program(machine: str, *, is_confined: bool, connects: bool = False) -> list[_Instruction]:
    """Return the filter, which stops the calls above, `kill` in the sandbox, and on request `connect` and UDP."""
    # A 32-bit program has other numbers. It is enough to hear of one, since its writes cannot be followed.
    foreign = [step for number in _OPENS_OF_32_BITS for step in ((_IF_EQUAL, 0, 1, number), _NOTIFY)]
    program = [
        (_LOAD, 0, 0, 4),
        (_IF_EQUAL, len(foreign) + 2, 0, MACHINES[machine]),
        (_LOAD, 0, 0, 0),
        *foreign,
        _ALLOW,
        (_LOAD, 0, 0, 0),
        (_IF_AT_LEAST, 0, 1, _FIRST_X32_CALL),
        _NOTIFY,
    ]
    for call in (CALLS if is_confined else CALLS | MOUNTS).values():
        number = call.numbers[machine]
        then = [_NOTIFY]
        if call.action == OPENS and call.flags is not None:
            then = [(_LOAD, 0, 0, _FIRST_ARGUMENT + 8 * call.flags), (_IF_ANY_BIT, 0, 1, _WRITING), _NOTIFY, _ALLOW]
        if number is not None:
            program += [(_IF_EQUAL, 0, len(then), number), *then]
    unless_own = [(_LOAD, 0, 0, _FIRST_ARGUMENT + 8 * 3), (_IF_EQUAL, 1, 0, OWN_CALL), _NOTIFY, _ALLOW]
    if is_confined:
        program += [(_IF_EQUAL, 0, len(unless_own), _KILL[machine]), *unless_own]
    if connects:
        program += [(_IF_EQUAL, 0, len(unless_own), _CONNECT[machine]), *unless_own]
        if_udp = [
            (_LOAD, 0, 0, _FIRST_ARGUMENT),
            (_IF_EQUAL, 2, 0, _INTERNET[0]),
            (_IF_EQUAL, 1, 0, _INTERNET[1]),
            _ALLOW,
            (_LOAD, 0, 0, _FIRST_ARGUMENT + 8),
            (_AND, 0, 0, _TYPE_WITHOUT_FLAGS),
            (_IF_EQUAL, 1, 0, _DATAGRAMS),
            _ALLOW,
            *unless_own,
        ]
        program += [(_IF_EQUAL, 0, len(if_udp), _SOCKET[machine]), *if_udp]
    return [*program, _ALLOW]


def listen(*, needs_privileges: bool, is_confined: bool = False, connects: bool = False) -> "Listener | None":
    """Put the filter on this thread and all that it starts. The thread must never make one of the calls itself.

    None where that cannot be done: on another machine, under another listener, or where it would break `sudo`.
    """
    machine = os.uname().machine
    if not _is_supported(machine):
        return None
    program = filter_program(machine, is_confined=is_confined, connects=connects)
    descriptor = _install(program, machine, needs_privileges=needs_privileges)
    return Listener(descriptor, machine) if descriptor >= 0 else None


def can_listen() -> bool:
    """Whether a command's calls can be followed here. It leaves a filter that allows all on the calling thread."""
    machine = os.uname().machine
    descriptor = _install([_ALLOW], machine, needs_privileges=False) if _is_supported(machine) else -1
    if descriptor < 0:
        return False
    os.close(descriptor)
    try:
        return int(_text(b"/proc/sys/kernel/yama/ptrace_scope")) < 2  # above that, not even a child can be read
    except OSError:
        return os.path.isdir("/proc/self")


def _is_supported(machine: str) -> bool:
    return machine in MACHINES and struct.calcsize("P") == 8 and _kernel() >= (5, 5)  # which can let a call go on


def _install(program: list[_Instruction], machine: str, *, needs_privileges: bool) -> int:
    """Return the listener's descriptor, or a negative number."""
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *each) for each in program))
    header = struct.pack("HP", len(program), ctypes.addressof(code))
    flags = _LISTENER_WITHOUT_SLOWDOWN
    if _kernel() >= (5, 19):
        flags |= _WAIT_KILLABLE  # a signal then cannot make a call fail while it is looked at
    arguments = [ctypes.c_long(each) for each in (SECCOMP[machine], _SET_FILTER, flags)]
    descriptor: int = _libc.syscall(*arguments, header)
    if descriptor < 0 and (not needs_privileges or os.geteuid() == 0):
        _libc.prctl(*map(ctypes.c_long, (_PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)))
        descriptor = _libc.syscall(*arguments, header)
    return descriptor


def _kernel() -> tuple[int, ...]:
    parts = os.uname().release.replace("-", ".").replace("+", ".").split(".")[:2]
    return tuple(int(part) for part in parts if part.isdigit())


class Listener:
    """Receives the calls, one at a time. Each waits until it is answered."""

    def __init__(self, descriptor: int, machine: str) -> None:
        self.descriptor = descriptor
        self._architecture = MACHINES[machine]
        self._kill = _KILL[machine]
        self._connect = _CONNECT[machine]
        self._socket = _SOCKET[machine]
        self._calls = {call.numbers[machine]: call for call in CALLS.values()}
        if _kernel() >= (6, 6):
            fcntl.ioctl(descriptor, _SET_FLAGS, _WAKE_ON_SAME_CPU)

    def receive(self) -> "Waiting | None":
        """Take the next call, or None if its thread has been interrupted."""
        data = bytearray(_NOTIFICATION.size)
        try:
            fcntl.ioctl(self.descriptor, _RECEIVE, data)
        except OSError:
            return None
        ticket, thread, _, number, architecture, _, *arguments = _NOTIFICATION.unpack(data)
        call = self._calls.get(number) if architecture == self._architecture else None
        waiting = Waiting(ticket, thread, number, call, arguments)
        if number == self._kill:
            waiting.signal = (ctypes.c_int(arguments[0]).value, ctypes.c_int(arguments[1]).value)
        waiting.connects = number == self._connect and architecture == self._architecture
        if number == self._socket and architecture == self._architecture:
            family, kind, protocol = (ctypes.c_int(each).value for each in arguments[:3])
            waiting.datagrams = (family, kind, protocol)
        return waiting

    def answer(self, waiting: "Waiting", *, is_done: bool = False, error: int = 0) -> bool:
        """Let a call run, or say that it `is_done`, perhaps with an `error`. False if its thread has been killed."""
        try:
            fcntl.ioctl(self.descriptor, _SEND, _ANSWER.pack(waiting.ticket, 0, -error, 0 if is_done else _CONTINUE))
        except OSError:
            return False
        return True

    def answer_with_file(self, waiting: "Waiting", descriptor: int, *, closes_on_exec: bool) -> None:
        """Have a call return a copy of one of our descriptors. That takes Linux 5.9."""
        flags = os.O_CLOEXEC if closes_on_exec else 0
        theirs = fcntl.ioctl(
            self.descriptor, _ADD_FILE, bytearray(_ADDITION.pack(waiting.ticket, 0, descriptor, 0, flags))
        )
        fcntl.ioctl(self.descriptor, _SEND, _ANSWER.pack(waiting.ticket, theirs, 0, 0))

    def socket(self, family: int, kind: int) -> int:
        """Make a socket from the listening thread, and return its descriptor."""
        descriptor: int = _libc.syscall(*map(ctypes.c_long, (self._socket, family, kind, 0, OWN_CALL)))
        if descriptor < 0:
            raise OSError(ctypes.get_errno(), "no socket")
        return descriptor

    def send_signal(self, pid: int, number: int) -> bool:
        """Send a signal from the listening thread, which would otherwise wait for its own answer."""
        return bool(_libc.syscall(*map(ctypes.c_long, (self._kill, pid, number, 0, OWN_CALL))) == 0)

    def connect(self, descriptor: int, address: bytes) -> int:
        """Connect a socket from the listening thread, and return the error's number or 0."""
        long = ctypes.c_long
        failed = _libc.syscall(long(self._connect), long(descriptor), address, long(len(address)), long(OWN_CALL))
        return ctypes.get_errno() if failed else 0


class Waiting:
    """One call of one thread."""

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
            return ALTERS if is_node and self._arguments[0] == 256 else HIDES, []
        if call is CALLS["openat2"] and not int.from_bytes(self._read(self._arguments[2], 8), "little") & _WRITING:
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
            doing = _text(self._proc + b"syscall").split()[0]
            if doing != b"running":
                return int(doing) != self._number
            ticks = int(_text(self._proc + b"stat").rpartition(b")")[2].split()[11])  # time outside the kernel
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


def _text(path: bytes) -> bytes:
    with open(path, "rb", buffering=0) as file:
        return file.read(1024)
